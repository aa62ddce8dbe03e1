"""The compiled loop that shortlists references for a mask. It is apart because Numba is slow to import."""

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.compiling import compiled


@compiled()
def agreements(
    signs: NDArray[np.uint64], counted: NDArray[np.uint64], references: NDArray[np.uint64]
) -> NDArray[np.float64]:
    """Return how far each reference's signs are from chance, on the cells that count in the best view."""
    best = np.zeros(len(references))
    totals = [sum([_ones(word) for word in view]) for view in counted]
    for place in range(len(references)):
        for view, total in enumerate(totals):
            differing = 0
            for word in range(signs.shape[1]):
                differing += _ones((signs[view, word] ^ references[place, word]) & counted[view, word])
            best[place] = max(best[place], abs(total - 2 * differing) / np.sqrt(total + 1))
    return best


@compiled(inline="always")
def _ones(word: np.uint64) -> int:
    """Count the bits that are set, in the way that the compiler knows and makes one instruction of."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56)))
