"""Finds nuclei: an outline is traced around every blob of haematoxylin, and the convincing ones are kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from sgh_build.instruments.segmentation.stains import UNIT, ZERO, Fixed, Floats, Stains, blurred, ramp
from sgh_build.instruments.segmentation.view import VIEW_UM
from sgh_build.parts.interfaces import Rgb

# JOINED: Traces and fills star-shaped outlines: a centre, and a radius along each of `RAYS` directions.
#
# The loops are compiled without fast-math and call no maths library, so every CPU gives the same bits.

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


Evidence: TypeAlias = dict[str, Floats]
"""For each name, a number for each outline."""

BLOB_SCALES_UM = ((1.0, 1.7), (1.4, 2.4))
"""The two widths of each difference of Gaussians whose peaks seed an outline."""
MIN_BLOB_CONTRAST = 0.02
MIN_BLOB_LEVEL = 0.05
BATCH = 2048
"""Outlines traced at once, so that their profiles stay in the CPU's cache."""
MARGIN_PX = 0.25
"""People draw an outline a little outside the steepest edge."""
MAX_OVERLAP = 0.28
LARGE_RADIUS_PX = 9
FAINT_EDGE = 0.4
PALEST_NUCLEUS = 0.5
"""In green density. A clear hole in eosin has a nucleus's edge, since eosin reads as less than no stain."""

WEIGHTS = {
    "edge": -14.5,
    "edge_all_round": 26.0,
    "surroundings": 3.2,
    "smallness": -14.5,
    "largeness": -0.4,
    "faintness": -7.5,
    "roughness": -4.6,
    "mottling": -6.7,
    "yellowness": -10.1,
    "darkness": 2.1,
    "emptiness": -20.0,
    "bias": -2.92,
}
"""The log odds that an outline is a nucleus, judged alone. `benchmarks.nuclei_weights` derives these,
but for `emptiness`, which is a veto."""
CONTEXT_WEIGHTS = {"alone": 1.14, "uncovered": 5.05, "typical_size": 0.99, "bias": -7.96}
"""The same, once overlaps are settled."""
HOPELESS = -2.5
DOUBT = 1.5
"""Within this many log odds of even, an outline counts as part of a nucleus."""


@dataclass(frozen=True)
class Nuclei:
    """Outlines in pixels of the view, the most convincing first."""

    polygons: Floats
    """Nuclei × corners × (x, y)."""
    certainty: Floats
    """How much of a nucleus each counts as, from 0 to 1."""
    edge: Floats
    mottling: Floats

    def __len__(self) -> int:
        return len(self.certainty)

    def where(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "Nuclei":
        return Nuclei(self.polygons[chosen], self.certainty[chosen], self.edge[chosen], self.mottling[chosen])

    @property
    def likely(self) -> NDArray[np.bool_]:
        """Those more likely than not are the ones labelled, and measured for size and shape."""
        return self.certainty >= 0.5

    @cached_property
    def centres(self) -> Floats:
        return np.asarray(self.polygons.mean(axis=1))

    @cached_property
    def areas_um2(self) -> Floats:
        return _areas_um2(self.polygons)

    def at(self, plane: NDArray[Any], um_per_px: float) -> NDArray[Any]:
        """The value under each centre, of a plane of the field with the given pixel size."""
        return _nearest(plane, (self.centres + 0.5) * VIEW_UM / um_per_px - 0.5)


def find_nuclei(view: Rgb, stains: Stains) -> Nuclei:
    polygons, evidence = candidates(view, stains)
    kept, context = survivors(polygons, log_odds(evidence, WEIGHTS), view.shape[:2])
    certainty = ramp(log_odds(context, CONTEXT_WEIGHTS), -DOUBT, DOUBT)
    return Nuclei(polygons[kept], certainty, evidence["edge"][kept], evidence["mottling"][kept]).where(
        certainty > 0
    )


def log_odds(evidence: Evidence, weights: Mapping[str, float]) -> Floats:
    return np.asarray(weights["bias"] + sum(weights[name] * values for name, values in evidence.items()))


def survivors(polygons: Floats, odds: Floats, shape: tuple[int, ...]) -> tuple[NDArray[np.intp], Evidence]:
    """The outlines that no better one covers, best first, and the evidence that their company gives."""
    order = np.argsort(-odds, kind="stable")[: np.count_nonzero(odds > HOPELESS)]
    own_pixels = fill(polygons[order], shape, MAX_OVERLAP)[1]
    kept = order[own_pixels > 0]
    areas_um2, trust = _areas_um2(polygons[kept]), ramp(odds[kept], -DOUBT, DOUBT) ** 2 + 1e-6
    typical_size = np.round(np.average(np.log(areas_um2), weights=trust), 6) if kept.size else 0.0
    return kept, {
        "alone": odds[kept],
        "uncovered": own_pixels[own_pixels > 0] * VIEW_UM**2 / areas_um2,
        # Large nuclei tend to be pale and mottled, so in a field of them a weak outline deserves more trust.
        "typical_size": np.full(len(kept), typical_size),
    }


def _areas_um2(polygons: Floats) -> Floats:
    x, y = np.moveaxis(polygons - polygons[:, :1], 2, 0)
    twice = (x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)).sum(axis=1)
    return np.asarray(twice / 2 * VIEW_UM**2)


def candidates(view: Rgb, stains: Stains) -> tuple[Floats, Evidence]:
    """An outline around every blob, and the evidence for each, under the names of `WEIGHTS`."""
    seeds = _blobs(stains.haematoxylin)
    plane, colours, density = padded(stains.haematoxylin), blurred(view, 1.0), stains.density()
    polygons, evidence = [], []
    for batch in np.array_split(seeds, len(seeds) // BATCH + 1):
        centres = np.clip(_centroids(batch, trace(plane, batch)[0]), 0, np.array(view.shape[1::-1]) - 1)
        radii, profiles = trace(plane, centres)
        smooth = (2 * radii + np.roll(radii, 1, axis=1) + np.roll(radii, -1, axis=1)) / 4
        inside = density[_nearest(colours, corners(centres, 0.6 * radii)[:, ::2])].mean(axis=1)
        outside = density[_nearest(colours, corners(centres, radii + OUTSIDE)[:, ::2])].mean(axis=1)
        polygons.append(corners(centres, smooth + MARGIN_PX))
        evidence.append(_shape_evidence(radii, smooth, profiles) | _colour_evidence(inside, outside))
    return np.concatenate(polygons), {
        name: np.concatenate([e[name] for e in evidence]) for name in evidence[0]
    }


def _blobs(plane: Fixed) -> Floats:
    peaks = np.zeros(plane.shape, np.bool_)
    for narrow_um, wide_um in BLOB_SCALES_UM:
        narrow = blurred(plane, narrow_um / VIEW_UM)
        contrast = cv2.subtract(narrow, blurred(plane, wide_um / VIEW_UM))
        highest = contrast == cv2.dilate(contrast, np.ones((3, 3), np.uint8))
        peaks |= (
            highest
            & (contrast > int(MIN_BLOB_CONTRAST * UNIT))
            & (narrow > int((ZERO + MIN_BLOB_LEVEL) * UNIT))
        )
    rows, columns = np.divmod(np.flatnonzero(peaks), plane.shape[1])
    return np.stack([columns, rows], axis=1).astype(np.float64)


def _centroids(centres: Floats, radii: Integers) -> Floats:
    moments = ((radii**3)[..., None] * DIRECTIONS).sum(axis=1)
    return np.asarray(centres + 2 / 3 * moments / (radii**2).sum(axis=1, keepdims=True))


def _shape_evidence(radii: Integers, smooth: Floats, profiles: NDArray[np.float32]) -> Evidence:
    def beyond(offset: int) -> Floats:
        return np.take_along_axis(profiles, radii[..., None] + offset, axis=2)[..., 0].astype(np.float64)

    fall = beyond(-1) - beyond(1)
    # The root rewards an edge on every side over a steep one on a few.
    all_round = np.sqrt(np.maximum(fall, 0)).mean(axis=1)
    size = np.sqrt((radii**2).mean(axis=1))
    return {
        "edge": fall.mean(axis=1),
        "edge_all_round": all_round,
        "surroundings": beyond(OUTSIDE).mean(axis=1),
        "smallness": 1 / size,
        "largeness": np.maximum(size - LARGE_RADIUS_PX, 0),
        "faintness": np.maximum(FAINT_EDGE - all_round, 0),
        "roughness": 4 * np.abs(smooth - radii).mean(axis=1) / size,
        "mottling": spread_inside(radii, profiles),
    }


def _colour_evidence(inside: Floats, outside: Floats) -> Evidence:
    """From red, green and blue densities. Red blood cells are as dark as nuclei, and absorb more blue."""
    return {
        "yellowness": inside[:, 2] / (inside.sum(axis=1) + 0.05),
        "darkness": inside[:, 1] - outside[:, 1],
        "emptiness": np.maximum(PALEST_NUCLEUS - inside[:, 1], 0),
    }


def _nearest(image: NDArray[Any], points: Floats) -> NDArray[Any]:
    height, width = image.shape[:2]
    x = np.clip(points[..., 0] + 0.5, 0, width - 1).astype(np.intp)
    y = np.clip(points[..., 1] + 0.5, 0, height - 1).astype(np.intp)
    return np.asarray(image.reshape(height * width, *image.shape[2:]).take(y * width + x, axis=0))
