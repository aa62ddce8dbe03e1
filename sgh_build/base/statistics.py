"""Seeded bootstrap draws, the ends of a percentile interval, and the jackknife's interval."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.values import Bootstrap

_CELLS_AT_ONCE = 2**14  # so that a batch stays in the processor's cache

JACKKNIFE_FOLDS = 20
_STUDENT_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228,
              2.201, 2.179, 2.160, 2.145, 2.131, 2.120, 2.110, 2.101, 2.093)  # fmt: skip
"""The 97.5th percentile, from one degree of freedom up. SciPy has it too, and is slow to import."""


def draws(units: int, plan: Bootstrap) -> Iterator[NDArray[np.int64]]:
    """Yield the bootstrap's resamples in batches. Each row is one resample, as indices of `units` units.

    An index is the top half of the next word of PCG64, times `units`, over 2³². NumPy keeps that stream
    fixed for good, and makes no such promise for `Generator.integers`.
    """
    words, batch = np.random.PCG64(plan.seed), max(1, _CELLS_AT_ONCE // units)
    for done in range(0, plan.draws, batch):
        drawn = (words.random_raw((min(batch, plan.draws - done), units)) >> np.uint64(32)).view(np.int64)
        drawn *= units
        drawn >>= 32
        yield drawn


def ends(count: int, plan: Bootstrap) -> tuple[int, int]:
    """Return the indices of the interval's ends among `count` sorted values. Nothing is interpolated."""
    tail = (1 - plan.confidence) / 2
    return math.ceil(tail * count) - 1, math.ceil((1 - tail) * count) - 1


def spread(count: int, most: int) -> NDArray[np.int64]:
    """Return up to `most` of the numbers below `count`, evenly spaced."""
    taken = min(count, most)
    return (2 * np.arange(taken, dtype=np.int64) + 1) * count // max(1, 2 * taken)


def jackknife_margin(without_each: Sequence[float], units: int) -> float:
    """Return half the width of a 95% interval, from a figure's values without each fold in turn.

    `units` is the number of independent things, two or more, that were dealt into the `JACKKNIFE_FOLDS`.
    """
    error = math.sqrt((len(without_each) - 1) * np.var(without_each))
    return _STUDENT_T[min(units, JACKKNIFE_FOLDS) - 2] * error
