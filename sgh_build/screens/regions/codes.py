"""A landmark's code: one bit for each of some fixed planes, saying on which side of it the samples lie.

Like landmarks differ in few bits. The first bits are the steadiest, and number the list of the index that
holds the code, so an index needs no training. `python -m benchmarks.landmark_planes` fits the planes.
"""

import json
from functools import cache
from importlib.resources import files
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Codes: TypeAlias = NDArray[np.uint8]
"""A row of packed bits for each landmark."""

BITS = 256
LIST_BITS = 15
"""The most bits that number a list."""
_FLIPS = (0, 1, 2, 4, 3, 8, 5, 16, 6, 9, 32, 10, 7, 17, 64, 12)
"""Which bits to flip for each list to search. The lowest bit of each mask stands for the least sure one."""
_ROWS_AT_ONCE = 2**14


def encode(samples: NDArray[np.int8]) -> Codes:
    """Return the code of each row of samples."""
    parts = np.split(samples, range(_ROWS_AT_ONCE, len(samples), _ROWS_AT_ONCE))
    return np.concatenate(
        [np.packbits(_heights(part, BITS) > 0, axis=1, bitorder="little") for part in parts]
    )


def list_of(codes: Codes, bits: int) -> NDArray[np.uint16]:
    """Return the list that holds each code, in an index of 2**`bits` lists."""
    return np.asarray(codes.view("<u2")[:, 0] & (2**bits - 1))


def likely_lists(samples: NDArray[np.int8], bits: int) -> NDArray[np.int64]:
    """Return a row for each landmark: the lists that may hold its copy, likeliest first."""
    heights, values = _heights(samples, bits).astype(np.int64), 1 << np.arange(bits)
    # Each bit's value is the low part of its sort key, which also settles ties.
    least_sure = np.sort(np.abs(heights) << bits | values, axis=1) & (2**bits - 1)
    flips = np.array([mask for mask in _FLIPS if mask < 2**bits]) >> np.arange(bits)[:, None] & 1
    return np.asarray(((heights > 0) @ values)[:, None] ^ (least_sure @ flips))


def _heights(samples: NDArray[np.int8], count: int) -> NDArray[np.float32]:
    """Return how far each row lies above the first planes.

    All terms and sums are whole numbers under 2**24, so every processor gives the same result.
    """
    planes = _planes()[:count]
    return np.asarray(samples.astype(np.float32) @ planes[:, :-1].T + planes[:, -1])


@cache
def _planes() -> NDArray[np.float32]:
    """Return a row for each plane: its normal, and then its offset."""
    return np.array(json.loads((files(__package__) / "planes.json").read_bytes()), np.float32)
