"""The compiled loops of the window search: the three tests of `bound`, then the exact score of what is left.

Where `fastmath` is on, every product and sum is of whole numbers that float32 holds, so it changes no result.
The shapes of the innermost loops are those that LLVM vectorises: time any change to them.
Numba's cache notices a change only in a function's own file, so touch this one after editing `bound`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sgh_build.base.compiling import Function, compiled
from sgh_build.instruments.pixels import Floats, Grey
from sgh_build.screens.windows.bound import (
    LENGTH,
    MOST_CROPS,
    ROUNDING,
    UNIT,
    Crops,
    Groups,
    Integers,
    Integrals,
    Sketches,
)

RUN = 128
"""The grid points that take the first test together."""
_PART = 12
"""This many terms of two centres stay in the vector registers."""
_PARTS = LENGTH // _PART
_SORTED_TERMS = 9

_GROUPS_IN_CACHE = 256
_ROWS_AT_ONCE = 8
_RIM_ERROR = 2e-3
"""Allows for a rim in float32, whose error of 1e-6 becomes its square root near 0 and 1."""


def _inner_loop(*, fastmath: bool) -> Callable[[Function], Function]:
    """Compile a function that allocates nothing, and spare it an atomic count for each array on each call."""
    return compiled(fastmath=fastmath, _nrt=False)


def order_by_signs(sketches: Sketches) -> NDArray[np.intp]:
    """Return an order in which neighbours mostly agree in the signs of their lowest terms."""
    signs = np.packbits(sketches[:, 1 : 1 + _SORTED_TERMS] > 0, axis=1)
    return np.argsort(signs[:, 0].astype(np.uint16) << 8 | signs[:, 1], kind="stable")


@compiled(fastmath=True)
def lay_out(sketches: Sketches, order: NDArray[np.intp], run: int) -> Sketches:
    """Arrange sketches for the first test: runs × parts × (the terms and a tail, each for a whole run).

    The last run is filled up with zeros.
    """
    runs = np.zeros(((len(order) + run - 1) // run, _PARTS, (_PART + 1) * run), np.float32)
    for number in range(len(order)):
        sketch, target, column, tail = sketches[order[number]], runs[number // run], number % run, 0.0
        for part in range(_PARTS - 1, -1, -1):
            target[part, _PART * run + column] = np.ceil(np.sqrt(tail))
            for term in range(_PART):
                value = sketch[part * _PART + term]
                target[part, term * run + column] = value
                tail += value * value
    return runs


@_inner_loop(fastmath=True)
def _first_test(
    centres: Sketches, run: Sketches, least: tuple[int, int], products: Sketches
) -> tuple[int, int]:
    """Return the highest product of each of two centres with a run of grid points.

    A peak is exact if it reaches `least`, and then `products` are too.

    This test takes most of the time. The terms are added part by part. What the later parts can still add
    is at most the product of their norms, the *tails*, so the test stops once that cannot lift any point to
    its limit. Sorting puts like points in one run and like centres in one pair, so that most runs stop
    after the first part.
    """
    for column in range(2 * RUN):
        products[column] = 0
    peak, next_peak = np.int32(0), np.int32(0)
    for part in range(len(run)):
        centre, next_centre, values = centres[0, part], centres[1, part], run[part]
        peak, next_peak = np.int32(0), np.int32(0)
        for column in range(RUN):
            product, next_product = products[column], products[RUN + column]
            for term in range(_PART):
                product += values[term * RUN + column] * centre[term]
                next_product += values[term * RUN + column] * next_centre[term]
            products[column], products[RUN + column] = product, next_product
            tail = values[_PART * RUN + column]
            peak = max(peak, np.int32(product + tail * centre[_PART]))
            next_peak = max(next_peak, np.int32(next_product + tail * next_centre[_PART]))
        if peak < least[0] and next_peak < least[1]:
            break
    return int(peak), int(next_peak)


class Tile(NamedTuple):
    """A part of a reference, with a sketch and rims for each point of its grid, row by row."""

    pixels: Grey
    left: int
    top: int
    integrals: Integrals
    step: int
    columns: int
    sketches: Sketches
    rims: Sketches
    order: NDArray[np.intp]
    runs: Sketches
    """The sketches in that order, laid out for the first test."""


class Windows(NamedTuple):
    """The windows, with their sums and spreads as `Integrals.boxes` gives them."""

    pixels: NDArray[np.uint8]
    sums: Floats
    spreads: Floats
    crops: Crops
    threshold: float


class BestPlaces(NamedTuple):
    """Each window's best score so far in one reference, and its place as y and x."""

    scores: Floats
    places: Integers


class Scratch(NamedTuple):
    """Room for the products of two groups with a run, and for the points that pass."""

    products: Sketches
    passed: Integers

    @classmethod
    def new(cls) -> "Scratch":
        return cls(np.empty(2 * RUN, np.float32), np.empty(RUN + 1, np.int32))


@_inner_loop(fastmath=False)
def sweep(
    windows: Windows,
    groups: Groups,
    tile: Tile,
    best: BestPlaces,
    highest: Integers,
    allowance: Integers,
    scratch: Scratch,
) -> None:
    """Raise `best` to any place in the tile that reaches the threshold.

    A point that beats a group's `highest` product so far is scored too, for a fair bound below the threshold.
    Each exact score is taken from the group's `allowance`, and the group is given up once that is below zero.
    The groups are even in number, and their centres are laid out for the first test.
    """
    count, limits = len(groups.members), groups.limits
    products, passed = scratch
    for first in range(0, count, _GROUPS_IN_CACHE):
        for run in range(len(tile.runs)):
            points = tile.order[run * RUN : (run + 1) * RUN]
            for pair in range(first, min(first + _GROUPS_IN_CACHE, count), 2):
                least = min(limits[pair], highest[pair] + 1), min(limits[pair + 1], highest[pair + 1] + 1)
                peaks = _first_test(groups.centres[pair : pair + 2], tile.runs[run], least, products)
                for second in range(2):
                    group, peak = pair + second, peaks[second]
                    if peak < least[second] or allowance[group] < 0:
                        continue
                    found, cutoff = 0, np.float32(min(peak, limits[group]))
                    for column in range(len(points)):
                        passed[np.uint64(found)] = points[column]
                        found += products[np.uint64(second * RUN + column)] >= cutoff
                    members, closer = groups.members[group], peak > highest[group]
                    allowance[group] -= _second_test(windows, members, tile, passed[:found], closer, best)
                    highest[group] = max(peak, highest[group])


@_inner_loop(fastmath=True)
def _second_test(
    windows: Windows, members: Integers, tile: Tile, points: Integers, closer: bool, best: BestPlaces
) -> int:
    """Score the places that pass both later tests, and count them. If `closer`, also score the likeliest."""
    window, crops, sketches = members[0], windows.crops, tile.sketches
    scored, highest, likeliest = 0, np.float32(-2 * UNIT**2), (0, 0)
    all_at_once = members[2] - members[1] > 1 and not closer
    for point in points:
        if all_at_once and not _any_crop_passes(crops.interleaved[window], sketches[point]):
            continue
        for crop in range(members[1], members[2]):
            product = np.float32(0)
            for term in range(sketches.shape[1]):
                product += crops.sketches[window, np.uint64(crop), term] * sketches[np.uint64(point), term]
            if closer and product > highest:
                highest, likeliest = product, (point, crop)
            if product < crops.limits[window, crop]:
                continue
            if _third_test(crops.norms[window, crop], tile.rims[point, crop], product, windows.threshold):
                _score(windows, window, tile, point, crop, best)
                scored += 1
    if closer:
        _score(windows, window, tile, likeliest[0], likeliest[1], best)
    return scored


@_inner_loop(fastmath=True)
def _any_crop_passes(interleaved: Sketches, sketch: Sketches) -> bool:
    """Run the second test on all of a window's crops at once, which is all that most points need."""
    room = np.int32(-1)
    for crop in range(MOST_CROPS):
        product = -interleaved[crop]
        for term in range(1, LENGTH):
            product += interleaved[term * MOST_CROPS + crop] * sketch[term]
        room = max(room, np.int32(product))
    return bool(room >= 0)


@_inner_loop(fastmath=False)
def _third_test(norm: float, rim: float, product: np.float32, threshold: float) -> bool:
    inside = norm * np.sqrt(1 - rim * rim) * (product + ROUNDING) / UNIT**2
    return bool(rim >= 0 and inside + np.sqrt(1 - norm * norm) * rim >= threshold - _RIM_ERROR)


@_inner_loop(fastmath=False)
def _score(windows: Windows, window: int, tile: Tile, point: int, crop: int, best: BestPlaces) -> None:
    """Score the place that puts a crop on a point, or the nearest one in the tile."""
    size = windows.pixels.shape[1]
    x = min(max(point % tile.columns * tile.step - crop % tile.step, 0), tile.pixels.shape[1] - size)
    y = min(max(point // tile.columns * tile.step - crop // tile.step, 0), tile.pixels.shape[0] - size)
    total = _box(tile.integrals.sums, x, y, size)
    spread = size * size * _box(tile.integrals.squares, x, y, size) - total * total
    pixels, whole = windows.pixels[window], size - size % _ROWS_AT_ONCE
    product = 0.0
    for row in range(0, whole, _ROWS_AT_ONCE):
        product += _rows_product(pixels[row:], tile.pixels[y + row :], x, _ROWS_AT_ONCE)
    for row in range(whole, size):
        product += _rows_product(pixels[row:], tile.pixels[y + row :], x, 1)
    covariance = size * size * product - total * windows.sums[window]
    score = covariance / np.sqrt(max(spread, 1.0) * windows.spreads[window])
    keep_best(best, window, score, tile.left + x, tile.top + y)


@njit(inline="always")
def _rows_product(window: Grey, pixels: Grey, x: int, rows: int) -> np.uint32:
    product = np.uint32(0)
    for column in range(window.shape[1]):
        for row in range(rows):
            pixel = pixels[row, np.uint64(x + column)]
            product = np.uint32(product + np.uint32(pixel) * np.uint32(window[row, column]))
    return product


@_inner_loop(fastmath=False)
def keep_best(best: BestPlaces, window: int, score: float, x: int, y: int) -> None:
    """Record a place if it is the window's best. Of equal scores, the first in reading order wins."""
    earlier = (y, x) < (best.places[window, 0], best.places[window, 1])
    if score > best.scores[window] or (score == best.scores[window] and earlier):
        best.scores[window], best.places[window, 0], best.places[window, 1] = score, y, x


@_inner_loop(fastmath=False)
def _box(table: Floats, x: int, y: int, size: int) -> float:
    return float(table[y + size, x + size] - table[y, x + size] - table[y + size, x] + table[y, x])
