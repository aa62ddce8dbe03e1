"""The first test of the bound, which takes most of the time: two centres against a run of grid points.

The terms are added part by part. What the later parts can still add is at most the product of their norms,
the *tails*, so the test stops once that cannot lift any point to its limit. Sorting puts like points in one
run and like centres in one pair, so that most runs stop after the first part.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sgh_build.screens.windows.bound import LENGTH, Sketches
from sgh_build.screens.windows.compiling import inner_loop

RUN = 128
PART = 12
"""This many terms of two centres stay in the vector registers."""
PARTS = LENGTH // PART
SORTED_TERMS = 9


def like_together(sketches: Sketches) -> NDArray[np.intp]:
    """An order in which neighbours mostly agree in the signs of their lowest terms."""
    signs = np.packbits(sketches[:, 1 : 1 + SORTED_TERMS] > 0, axis=1)
    return np.argsort(signs[:, 0].astype(np.uint16) << 8 | signs[:, 1], kind="stable")


@njit(nogil=True, cache=True, fastmath=True)
def lay_out(sketches: Sketches, order: NDArray[np.intp], run: int) -> Sketches:
    """Runs × PARTS × (PART terms and a tail, each for a whole run). The last run is filled up with zeros."""
    runs = np.zeros(((len(order) + run - 1) // run, PARTS, (PART + 1) * run), np.float32)
    for number in range(len(order)):
        sketch, target, column, tail = sketches[order[number]], runs[number // run], number % run, 0.0
        for part in range(PARTS - 1, -1, -1):
            target[part, PART * run + column] = np.ceil(np.sqrt(tail))
            for term in range(PART):
                value = sketch[part * PART + term]
                target[part, term * run + column] = value
                tail += value * value
    return runs


@inner_loop(fastmath=True)
def first_test(
    centres: Sketches, run: Sketches, least: tuple[int, int], products: Sketches
) -> tuple[int, int]:
    """Each of two centres' peak over the run: exact if it reaches `least`, and then `products` are too."""
    for column in range(2 * RUN):
        products[column] = 0
    peak, next_peak = np.int32(0), np.int32(0)
    for part in range(len(run)):
        centre, next_centre, values = centres[0, part], centres[1, part], run[part]
        peak, next_peak = np.int32(0), np.int32(0)
        for column in range(RUN):
            product, next_product = products[column], products[RUN + column]
            for term in range(PART):
                product += values[term * RUN + column] * centre[term]
                next_product += values[term * RUN + column] * next_centre[term]
            products[column], products[RUN + column] = product, next_product
            tail = values[PART * RUN + column]
            peak = max(peak, np.int32(product + tail * centre[PART]))
            next_peak = max(next_peak, np.int32(next_product + tail * next_centre[PART]))
        if peak < least[0] and next_peak < least[1]:
            break
    return int(peak), int(next_peak)
