"""The compiled loops of the window search: the three tests of `bound`, then the exact score of what is left.

Where `fastmath` is on, every product and sum is of whole numbers that float32 holds, so it changes no result.
The shapes of the innermost loops are those that LLVM vectorises: time any change to them.
Numba's cache notices a change only in a function's own file, so touch this one after editing `bound`.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sgh_build.base.compiling import Function, compiled
from sgh_build.instruments.pixels import Floats, Grey
from sgh_build.screens.windows.bound import (
    LENGTH,
    MOST_CROPS,
    PART,
    PARTS,
    ROUNDING,
    UNIT,
    Crops,
    Groups,
    Integers,
    Integrals,
    Sketches,
    rim_of,
)

RUN = 128
"""The grid points that take the first test together."""
_STRIP = 8
"""A run spans this many rows of the grid."""

_RULED_OUT = -(2**30)
"""Below every product of two sketches."""
_GROUPS_IN_CACHE = 256
_ROWS_AT_ONCE = 8
_RIM_ERROR = 2e-3
"""Allows for a rim in float32, whose error of 1e-6 becomes its square root near 0 and 1."""


def _inner_loop(*, fastmath: bool) -> Callable[[Function], Function]:
    """Compile a function that allocates nothing, and spare it an atomic count for each array on each call."""
    return compiled(fastmath=fastmath, _nrt=False)


@lru_cache(maxsize=16)
def order_by_patches(rows: int, columns: int) -> NDArray[np.intp]:
    """Return an order of a grid's points in which each run is a compact patch, whose sketches are alike."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    return np.lexsort((column, row // _STRIP))


@compiled(fastmath=True)
def lay_out(sketches: Sketches, order: NDArray[np.intp], run: int) -> Sketches:
    """Arrange sketches for the first test: runs × parts × (the terms and a tail, each for a whole run).

    The last run is filled up with zeros.
    """
    runs = np.zeros(((len(order) + run - 1) // run, PARTS, (PART + 1) * run), np.float32)
    tails = np.empty(run, np.float32)
    for number in range(len(runs)):
        target, points = runs[number], order[number * run : (number + 1) * run]
        for column in range(len(points)):
            point = np.uint64(points[column])
            for part in range(PARTS):
                for term in range(PART):
                    target[part, np.uint64(term * run + column)] = sketches[point, part * PART + term]
        tails[:] = 0
        for part in range(PARTS - 1, 0, -1):
            for term in range(PART):
                for column in range(run):
                    tails[column] += target[part, np.uint64(term * run + column)] ** 2
            for column in range(run):
                target[part - 1, np.uint64(PART * run + column)] = np.ceil(np.sqrt(np.float64(tails[column])))
    return runs


@_inner_loop(fastmath=True)
def _first_test(centre: Sketches, run: Sketches, limits: Integers, highest: int, products: Sketches) -> int:
    """Return a centre's highest product with a run of grid points, and fill `products`; or `_RULED_OUT`.

    Until some point has passed the `limits`, it is enough to beat the `highest` product so far.

    This test takes most of the time. The terms are added part by part. What the later parts can still add
    is at most the product of their norms, the *tails*, so the test stops once that cannot lift any point to
    its limit. A run holds like points, so that most runs stop after the first part.
    """
    for column in range(RUN):
        products[column] = 0
    peak = np.int32(0)
    for part in range(len(run)):
        terms, values = centre[part], run[part]
        peak = np.int32(0)
        for column in range(RUN):
            product = products[column]
            for term in range(PART):
                product += values[term * RUN + column] * terms[term]
            products[column] = product
            peak = max(peak, np.int32(product + values[PART * RUN + column] * terms[PART]))
        if peak < limits[part] and (peak <= highest or highest >= limits[PARTS - 1]):
            return _RULED_OUT
    return int(peak)


class Tile(NamedTuple):
    """A part of a reference, with a sketch and a norm for each point of its grid, row by row."""

    pixels: Grey
    left: int
    top: int
    integrals: Integrals
    step: int
    columns: int
    sketches: Sketches
    norms: Floats
    energies: Sketches
    """Each place's sum of squared deviations."""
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
    """Room for a group's products with a run, the points that pass, and a point's products with crops."""

    products: Sketches
    passed: Integers
    by_crop: Sketches

    @classmethod
    def new(cls) -> "Scratch":
        return cls(np.empty(RUN, np.float32), np.empty(RUN + 1, np.int32), np.empty(MOST_CROPS, np.float32))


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
    The centres are laid out for the first test.
    """
    count, limits = len(groups.members), groups.limits
    products, passed, by_crop = scratch
    for first in range(0, count, _GROUPS_IN_CACHE):
        for run in range(len(tile.runs)):
            points = tile.order[run * RUN : (run + 1) * RUN]
            for group in range(first, min(first + _GROUPS_IN_CACHE, count)):
                peak = _first_test(
                    groups.centres[group], tile.runs[run], limits[group], highest[group], products
                )
                if peak == _RULED_OUT or allowance[group] < 0:
                    continue
                found, cutoff = 0, np.float32(min(peak, limits[group, PARTS - 1]))
                for column in range(len(points)):
                    passed[np.uint64(found)] = points[column]
                    found += products[column] >= cutoff
                members, closer = groups.members[group], peak > highest[group]
                allowance[group] -= _second_test(
                    windows, members, tile, passed[:found], closer, best, by_crop
                )
                highest[group] = max(peak, highest[group])


@_inner_loop(fastmath=True)
def _second_test(
    windows: Windows,
    members: Integers,
    tile: Tile,
    points: Integers,
    closer: bool,
    best: BestPlaces,
    by_crop: Sketches,
) -> int:
    """Score the places that pass both later tests, and count them. If `closer`, also score the likeliest."""
    window, first, crops, sketches = members[0], members[1], windows.crops, tile.sketches
    scored, highest, likeliest = 0, np.float32(-2 * UNIT**2), (0, 0)
    for point in points:
        if members[2] - first == 1:
            product = np.float32(0)
            for term in range(sketches.shape[1]):
                product += crops.sketches[window, np.uint64(first), term] * sketches[np.uint64(point), term]
            by_crop[first] = product
        elif not _any_crop_passes(crops.interleaved[window], sketches[point], by_crop) and not closer:
            continue
        for crop in range(first, members[2]):
            product = by_crop[np.uint64(crop)]
            if closer and product > highest:
                highest, likeliest = product, (point, crop)
            if product >= crops.limits[window, crop] and _third_test(
                windows, window, tile, point, crop, product
            ):
                _score(windows, window, tile, point, crop, best)
                scored += 1
    if closer:
        _score(windows, window, tile, likeliest[0], likeliest[1], best)
    return scored


@_inner_loop(fastmath=True)
def _any_crop_passes(interleaved: Sketches, sketch: Sketches, products: Sketches) -> bool:
    """Run the second test on all of a window's crops at once, and fill `products`."""
    room = np.int32(-1)
    for crop in range(MOST_CROPS):
        product = np.float32(0)
        for term in range(1, LENGTH):
            product += interleaved[term * MOST_CROPS + crop] * sketch[term]
        products[crop] = product
        room = max(room, np.int32(product - interleaved[crop]))
    return bool(room >= 0)


@_inner_loop(fastmath=False)
def _third_test(
    windows: Windows, window: int, tile: Tile, point: int, crop: int, product: np.float32
) -> bool:
    x, y = _place(tile, point, crop)
    if not (0 <= y < tile.energies.shape[0] and 0 <= x < tile.energies.shape[1]):
        return False
    norm, rim = windows.crops.norms[window, crop], rim_of(tile.norms[point], tile.energies[y, x])
    inside = norm * np.sqrt(1 - rim * rim) * (product + ROUNDING) / UNIT**2
    return bool(inside + np.sqrt(1 - norm * norm) * rim >= windows.threshold - _RIM_ERROR)


@njit(inline="always")
def _place(tile: Tile, point: int, crop: int) -> tuple[int, int]:
    """Return x and y of the place that puts a crop on a point. It may lie outside the tile."""
    row, down = point // tile.columns, crop // tile.step
    return (point - row * tile.columns + down) * tile.step - crop, row * tile.step - down


@_inner_loop(fastmath=False)
def _score(windows: Windows, window: int, tile: Tile, point: int, crop: int, best: BestPlaces) -> None:
    """Score the place that puts a crop on a point, or the nearest one in the tile."""
    size = windows.pixels.shape[1]
    x, y = _place(tile, point, crop)
    x, y = min(max(x, 0), tile.pixels.shape[1] - size), min(max(y, 0), tile.pixels.shape[0] - size)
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
