"""Percentile bootstrap intervals, from the same seeded draws as a protocol's."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import median
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sgh_build.evaluation.result import Estimate
from sgh_build.protocol.model import Bootstrap
from sgh_build.protocol.resampling import draws, ends

Floats: TypeAlias = NDArray[np.float64]

LEAST_UNITS = 5
"""Even the whole range of four values misses their population's median one time in eight."""

_PLAN = Bootstrap()


@lru_cache(maxsize=64)
def resamples(units: int, stream: int = 0) -> NDArray[np.int64]:
    """Draws × units, each row a resample. Different streams are independent."""
    return np.concatenate(list(draws(units, Bootstrap(seed=stream))))


def estimate(value: float, resampled: Floats, units: int, decimals: int) -> Estimate:
    low = high = None
    if units >= LEAST_UNITS and len(resampled):
        ordered = np.sort(resampled)
        low, high = (round(float(ordered[end]), decimals) + 0.0 for end in ends(len(ordered), _PLAN))
    return Estimate(value=round(value, decimals) + 0.0, low=low, high=high, units=units)


def median_difference(
    paired: Sequence[float],
    unpaired: Sequence[tuple[Sequence[float], Sequence[float]]] = (),
    *,
    decimals: int,
) -> Estimate:
    """The median of paired differences, and of unpaired values less the median of their group.

    `unpaired` holds some values with the group that they are set against. A group's median is itself
    uncertain, so the groups are resampled too: without that, equal arms would often seem to differ.
    """
    differences = np.array([*paired, *(it - median(group) for own, group in unpaired for it in own)])
    drawn = resamples(len(differences))
    resampled = differences[drawn]
    start = len(paired)
    for stream, (own, group) in enumerate(unpaired, 1):
        error = _medians(np.array(group)[resamples(len(group), stream)]) - median(group)
        resampled -= error[:, None] * ((drawn >= start) & (drawn < start + len(own)))
        start += len(own)
    # Twenty images that all lean on the same two are no more sure than those two.
    units = len(paired) + sum(min(len(own), len(group)) for own, group in unpaired)
    return estimate(median(differences.tolist()), _medians(resampled), units, decimals)


def _medians(rows: Floats) -> Floats:
    """Sorting short rows is several times quicker than `np.median`."""
    ordered, middle = np.sort(rows, axis=1), rows.shape[1] // 2
    return np.asarray((ordered[:, middle] + ordered[:, ~middle]) / 2)
