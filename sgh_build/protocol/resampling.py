"""Seeded bootstrap draws, and the ends of a percentile interval."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sgh_build.protocol.model import Bootstrap

_CELLS_AT_ONCE = 2**23


def draws(units: int, plan: Bootstrap) -> Iterator[NDArray[np.int64]]:
    """Batches of rows, each row one resample as indices of units."""
    # NumPy keeps this generator's stream fixed for good, and makes no such promise for `default_rng`.
    random, batch = np.random.RandomState(plan.seed), max(1, _CELLS_AT_ONCE // units)
    for done in range(0, plan.draws, batch):
        yield random.randint(units, size=(min(batch, plan.draws - done), units), dtype=np.int64)


def ends(count: int, plan: Bootstrap) -> tuple[int, int]:
    """The places of the interval's ends among `count` sorted values. Nothing is interpolated."""
    tail = (1 - plan.confidence) / 2
    return math.ceil(tail * count) - 1, math.ceil((1 - tail) * count) - 1
