"""Traces and fills star-shaped outlines: a centre, and a radius along each of `RAYS` directions.

The loops are compiled without fast-math and call no maths library, so every CPU gives the same bits.
"""

from typing import TypeAlias

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sgh_build.instruments.segmentation.stains import UNIT, ZERO, Fixed, Floats

Integers: TypeAlias = NDArray[np.int32]

RAYS = 16
_ANGLES = np.arange(RAYS) * 2 * np.pi / RAYS
DIRECTIONS = np.round(np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1), 6)
"""x and y of each ray."""

MIN_RADIUS, MAX_RADIUS = 2, 19
"""In pixels of the view: 1 to 9.5 µm."""
OUTSIDE = 2
"""How far beyond an outline its surroundings are read."""
SAMPLES = MAX_RADIUS + OUTSIDE + 1
MAX_STEP = 3
"""The most that the radii of neighbouring rays may differ."""
BEND_COST = 0.08
RISE_COST = 0.5
"""An edge counts for less where the ray has already left one nucleus and climbed into the next."""

_RADII = np.arange(MAX_RADIUS + 1)
_BENDS = BEND_COST * (_RADII[:, None] - _RADII) ** 2 / np.maximum(_RADII[:, None] + _RADII, 1)


def trace(plane: Fixed, centres: Floats) -> tuple[Integers, NDArray[np.float32]]:
    """Around each centre, the smooth closed outline along which the `padded` plane falls most steeply.

    Returns the radii (centres × rays) and the plane's profile along each ray (centres × rays × `SAMPLES`).
    """
    radii = np.empty((len(centres), RAYS), np.int32)
    profiles = np.empty((len(centres), RAYS, SAMPLES), np.float32)
    _sample(plane, centres + SAMPLES, profiles)
    _follow_edges(profiles, np.empty((2 * RAYS, MAX_RADIUS + 1)), radii)
    return radii, profiles


def spread_inside(radii: Integers, profiles: NDArray[np.float32]) -> Floats:
    """The standard deviation of the plane within each outline."""
    spreads = np.empty(len(radii))
    _spread(radii, profiles, spreads)
    return spreads


def padded(plane: Fixed) -> Fixed:
    """The plane as `trace` takes it, with room for rays that leave the field."""
    return np.pad(plane, SAMPLES, mode="symmetric")


def corners(centres: Floats, radii: NDArray[np.generic]) -> Floats:
    """Outlines × rays × (x, y)."""
    return np.asarray(centres[:, None] + np.multiply(radii[..., None], DIRECTIONS))


def fill(polygons: Floats, shape: tuple[int, ...], max_overlap: float = 1.0) -> tuple[Integers, Integers]:
    """Paint polygons in order with their numbers from 1, each only where no earlier one is.

    One that earlier polygons cover by more than `max_overlap` is left out. Returns the labels and the
    number of pixels that each polygon got.
    """
    labels, areas = np.zeros(shape, np.int32), np.zeros(len(polygons), np.int32)
    reach = int(np.ptp(polygons, axis=1).max(initial=0)) + 2
    spans = np.empty((reach * RAYS, 3), np.int32)
    _fill(np.ascontiguousarray(polygons), max_overlap, labels, areas, np.empty(RAYS, np.int32), spans)
    return labels, areas


@njit(nogil=True, cache=True)
def _sample(plane: Fixed, centres: Floats, profiles: NDArray[np.float32]) -> None:
    for index in range(len(centres)):
        for ray in range(RAYS):
            for step in range(SAMPLES):
                x = centres[index, 0] + step * DIRECTIONS[ray, 0]
                y = centres[index, 1] + step * DIRECTIONS[ray, 1]
                left, top = np.uint32(x), np.uint32(y)
                across, down = x - left, y - top
                upper = plane[top, left] * (1 - across) + plane[top, left + 1] * across
                lower = plane[top + 1, left] * (1 - across) + plane[top + 1, left + 1] * across
                profiles[index, ray, step] = (upper * (1 - down) + lower * down) * (1 / UNIT) - ZERO


@njit(nogil=True, cache=True)
def _follow_edges(profiles: NDArray[np.float32], totals: Floats, radii: Integers) -> None:
    """Viterbi's algorithm over two laps. The middle lap is kept, since it depends on neither loose end."""
    for index in range(len(profiles)):
        for turn in range(2 * RAYS):
            profile = profiles[index, turn % RAYS]
            lowest = profile[0]
            for radius in range(MIN_RADIUS, MAX_RADIUS + 1):
                inner = profile[radius - 1]
                lowest = min(lowest, inner)
                gain = inner - profile[radius + 1] - RISE_COST * (inner - lowest)
                totals[turn, radius] = gain + (_best_before(totals, turn, radius)[0] if turn else 0.0)
        radius = MIN_RADIUS
        for other in range(MIN_RADIUS, MAX_RADIUS + 1):
            if totals[-1, other] > totals[-1, radius]:
                radius = other
        for turn in range(2 * RAYS - 1, RAYS // 2 - 1, -1):
            radii[index, turn % RAYS] = radius
            radius = _best_before(totals, turn, radius)[1]


@njit(nogil=True, cache=True)
def _best_before(totals: Floats, turn: int, radius: int) -> tuple[float, int]:
    best, chosen = -np.inf, radius
    for step in range(-MAX_STEP, MAX_STEP + 1):
        other = np.uint32(min(max(radius + step, MIN_RADIUS), MAX_RADIUS))
        total = totals[np.uint32(turn - 1), other] - _BENDS[np.uint32(radius), other]
        if total > best:
            best, chosen = total, int(other)
    return best, chosen


@njit(nogil=True, cache=True)
def _spread(radii: Integers, profiles: NDArray[np.float32], spreads: Floats) -> None:
    for index in range(len(radii)):
        area = total = squares = 0.0
        for ray in range(RAYS):
            for step in range(radii[index, ray]):
                value, weight = profiles[index, ray, step], step + 0.5
                area += weight
                total += weight * value
                squares += weight * value * value
        spreads[index] = np.sqrt(max(squares / area - total * total / (area * area), 0.0))


@njit(nogil=True, cache=True)
def _fill(
    polygons: Floats, max_overlap: float, labels: Integers, areas: Integers, cuts: Integers, spans: Integers
) -> None:
    for index in range(len(polygons)):
        count = _spans(polygons[index], labels.shape[0], labels.shape[1], cuts, spans)
        covered = free = 0
        for span in range(count):
            for x in range(spans[span, 1], spans[span, 2]):
                covered += 1
                free += labels[spans[span, 0], x] == 0
        if covered - free > max_overlap * covered:
            continue
        areas[index] = free
        for span in range(count):
            for x in range(spans[span, 1], spans[span, 2]):
                if labels[spans[span, 0], x] == 0:
                    labels[spans[span, 0], x] = index + 1


@njit(nogil=True, cache=True)
def _spans(polygon: Floats, height: int, width: int, cuts: Integers, spans: Integers) -> int:
    """Write the row, start and stop of each run of pixel centres inside a polygon. Returns how many."""
    top = bottom = polygon[0, 1]
    for corner in range(RAYS):
        top, bottom = min(top, polygon[corner, 1]), max(bottom, polygon[corner, 1])
    count = 0
    for y in range(max(int(top), 0), min(int(bottom) + 1, height)):
        found = 0
        for corner in range(RAYS):
            x0, y0 = polygon[corner - 1, 0], polygon[corner - 1, 1]
            x1, y1 = polygon[corner, 0], polygon[corner, 1]
            if (y0 <= y) != (y1 <= y):
                cut = min(max(int(x0 + (y - y0) * (x1 - x0) / (y1 - y0) + 1), 0), width)
                place = found
                while place and cuts[place - 1] > cut:
                    cuts[place] = cuts[place - 1]
                    place -= 1
                cuts[place] = cut
                found += 1
        for first in range(0, found, 2):
            spans[count, 0], spans[count, 1], spans[count, 2] = y, cuts[first], cuts[first + 1]
            count += 1
    return count
