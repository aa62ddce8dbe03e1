"""Finds nuclei: an outline is traced around every blob of haematoxylin, and the convincing ones are kept.

An outline is star-shaped: a centre, and a radius along each of `_RAYS` directions. Coordinates are x and y
in pixels of the view. The loops that trace and fill outlines are compiled without fast-math and call no
maths library, so every CPU gives the same bits.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.base.compiling import compiled
from sgh_build.instruments.pixels import Floats, gaussian_blur
from sgh_build.instruments.segmentation.stains import UNIT, ZERO, Fixed, Stains, ramp
from sgh_build.instruments.segmentation.view import VIEW_UM
from sgh_build.parts.interfaces import Rgb

Integers: TypeAlias = NDArray[np.int32]
Evidence: TypeAlias = dict[str, Floats]
"""Measurements by name, each with a number for every outline."""

# Tracing an outline
_RAYS = 16
_ANGLES = np.arange(_RAYS) * 2 * np.pi / _RAYS
_DIRECTIONS = np.round(np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1), 6)
"""x and y of each ray."""

_MIN_RADIUS, _MAX_RADIUS = 2, 19
"""In pixels of the view: 1 to 9.5 µm."""
_OUTSIDE = 2
"""How far beyond an outline its surroundings are read."""
_SAMPLES = _MAX_RADIUS + _OUTSIDE + 1
_MAX_STEP = 3
"""The most that the radii of neighbouring rays may differ."""
_BEND_COST = 0.08
_RISE_COST = 0.5
"""An edge counts for less where the ray has already left one nucleus and climbed into the next."""

_RADII = np.arange(_MAX_RADIUS + 1)
_BENDS = _BEND_COST * (_RADII[:, None] - _RADII) ** 2 / np.maximum(_RADII[:, None] + _RADII, 1)

# Seeding outlines, and weighing them
_BLOB_SCALES_UM = ((1.0, 1.7), (1.4, 2.4))
"""The two widths of each difference of Gaussians whose peaks seed an outline."""
_MIN_BLOB_CONTRAST = 0.02
_MIN_BLOB_LEVEL = 0.05
_BATCH = 2048
"""Outlines traced at once, so that their profiles stay in the CPU's cache."""
_MARGIN_PX = 0.25
"""People draw an outline a little outside the steepest edge."""
_MAX_OVERLAP = 0.28
_LARGE_RADIUS_PX = 9
_FAINT_EDGE = 0.4
_PALEST_NUCLEUS = 0.5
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
"""The log odds that an outline is a nucleus, once overlaps are resolved."""
_MIN_LOG_ODDS = -2.5
"""Outlines with no higher log odds are dropped before overlaps are resolved."""
_DOUBTFUL_LOG_ODDS = 1.5
"""Within this many log odds of even, an outline counts as part of a nucleus."""


@dataclass(frozen=True)
class Nuclei:
    """Outlines in pixels of the view, the most convincing first."""

    polygons: Floats
    """Nuclei × corners × (x, y)."""
    certainty: Floats
    """How much of a nucleus each counts as, from 0 to 1."""
    edge: Floats
    """The mean fall in haematoxylin across each outline."""
    mottling: Floats
    """The standard deviation of haematoxylin inside each outline."""

    def __len__(self) -> int:
        return len(self.certainty)

    def where(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "Nuclei":
        """Return the nuclei that a mask or an array of indices selects."""
        return Nuclei(self.polygons[chosen], self.certainty[chosen], self.edge[chosen], self.mottling[chosen])

    @property
    def likely(self) -> NDArray[np.bool_]:
        """Which outlines are more likely nuclei than not. Only these are labelled, and measured for shape."""
        return self.certainty >= 0.5

    @cached_property
    def centres(self) -> Floats:
        return np.asarray(self.polygons.mean(axis=1))

    @cached_property
    def areas_um2(self) -> Floats:
        return _areas_um2(self.polygons)

    def at(self, plane: NDArray[Any], um_per_px: float) -> NDArray[Any]:
        """Return the value under each centre, in a plane of the field that has the given pixel size."""
        return _nearest(plane, (self.centres + 0.5) * VIEW_UM / um_per_px - 0.5)


def find_nuclei(view: Rgb, stains: Stains) -> Nuclei:
    """Find the nuclei in a view, each with a certainty above 0."""
    polygons, evidence = candidates(view, stains)
    kept, context = survivors(polygons, log_odds(evidence, WEIGHTS), view.shape[:2])
    certainty = ramp(log_odds(context, CONTEXT_WEIGHTS), -_DOUBTFUL_LOG_ODDS, _DOUBTFUL_LOG_ODDS)
    return Nuclei(polygons[kept], certainty, evidence["edge"][kept], evidence["mottling"][kept]).where(
        certainty > 0
    )


def log_odds(evidence: Evidence, weights: Mapping[str, float]) -> Floats:
    """Return the weighted sum of the evidence, plus the bias, for each outline."""
    return np.asarray(weights["bias"] + sum(weights[name] * values for name, values in evidence.items()))


def survivors(polygons: Floats, odds: Floats, shape: tuple[int, ...]) -> tuple[NDArray[np.intp], Evidence]:
    """Drop the outlines that better ones cover.

    Returns the indices of the rest, best first, and their evidence under the names of `CONTEXT_WEIGHTS`.
    """
    order = np.argsort(-odds, kind="stable")[: np.count_nonzero(odds > _MIN_LOG_ODDS)]
    own_pixels = fill(polygons[order], shape, _MAX_OVERLAP)[1]
    kept = order[own_pixels > 0]
    areas_um2, trust = (
        _areas_um2(polygons[kept]),
        ramp(odds[kept], -_DOUBTFUL_LOG_ODDS, _DOUBTFUL_LOG_ODDS) ** 2 + 1e-6,
    )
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
    """Trace every blob. Return the polygons, and their evidence under the names of `WEIGHTS`."""
    seeds = _blobs(stains.haematoxylin)
    plane, colours, density = _padded(stains.haematoxylin), gaussian_blur(view, 1.0), stains.density()
    polygons, evidence = [], []
    for batch in np.array_split(seeds, len(seeds) // _BATCH + 1):
        centres = np.clip(_centroids(batch, _trace(plane, batch)[0]), 0, np.array(view.shape[1::-1]) - 1)
        radii, profiles = _trace(plane, centres)
        smooth = (2 * radii + np.roll(radii, 1, axis=1) + np.roll(radii, -1, axis=1)) / 4
        inside = density[_nearest(colours, corners(centres, 0.6 * radii)[:, ::2])].mean(axis=1)
        outside = density[_nearest(colours, corners(centres, radii + _OUTSIDE)[:, ::2])].mean(axis=1)
        polygons.append(corners(centres, smooth + _MARGIN_PX))
        evidence.append(_shape_evidence(radii, smooth, profiles) | _colour_evidence(inside, outside))
    return np.concatenate(polygons), {
        name: np.concatenate([part[name] for part in evidence]) for name in evidence[0]
    }


def _blobs(plane: Fixed) -> Floats:
    """Return the peaks of the differences of Gaussians, as N × (x, y)."""
    peaks = np.zeros(plane.shape, np.bool_)
    for narrow_um, wide_um in _BLOB_SCALES_UM:
        narrow = gaussian_blur(plane, narrow_um / VIEW_UM)
        contrast = cv2.subtract(narrow, gaussian_blur(plane, wide_um / VIEW_UM))
        highest = contrast == cv2.dilate(contrast, np.ones((3, 3), np.uint8))
        peaks |= (
            highest
            & (contrast > int(_MIN_BLOB_CONTRAST * UNIT))
            & (narrow > int((ZERO + _MIN_BLOB_LEVEL) * UNIT))
        )
    rows, columns = np.divmod(np.flatnonzero(peaks), plane.shape[1])
    return np.stack([columns, rows], axis=1).astype(np.float64)


def _centroids(centres: Floats, radii: Integers) -> Floats:
    moments = ((radii**3)[..., None] * _DIRECTIONS).sum(axis=1)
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
        "surroundings": beyond(_OUTSIDE).mean(axis=1),
        "smallness": 1 / size,
        "largeness": np.maximum(size - _LARGE_RADIUS_PX, 0),
        "faintness": np.maximum(_FAINT_EDGE - all_round, 0),
        "roughness": 4 * np.abs(smooth - radii).mean(axis=1) / size,
        "mottling": _spread_inside(radii, profiles),
    }


def _colour_evidence(inside: Floats, outside: Floats) -> Evidence:
    """Compare N × 3 densities in and around outlines. Red blood cells absorb more blue than nuclei."""
    return {
        "yellowness": inside[:, 2] / (inside.sum(axis=1) + 0.05),
        "darkness": inside[:, 1] - outside[:, 1],
        "emptiness": np.maximum(_PALEST_NUCLEUS - inside[:, 1], 0),
    }


def _nearest(image: NDArray[Any], points: Floats) -> NDArray[Any]:
    """Return the pixel nearest to each point (x, y)."""
    height, width = image.shape[:2]
    x = np.clip(points[..., 0] + 0.5, 0, width - 1).astype(np.intp)
    y = np.clip(points[..., 1] + 0.5, 0, height - 1).astype(np.intp)
    return np.asarray(image.reshape(height * width, *image.shape[2:]).take(y * width + x, axis=0))


def _trace(plane: Fixed, centres: Floats) -> tuple[Integers, NDArray[np.float32]]:
    """Find the smooth closed outline around each centre along which the `_padded` plane falls most steeply.

    `centres` is N × 2. Returns the radii in pixels (N × `_RAYS`, int32), and the plane's profile along each
    ray (N × `_RAYS` × `_SAMPLES`, float32).
    """
    radii = np.empty((len(centres), _RAYS), np.int32)
    profiles = np.empty((len(centres), _RAYS, _SAMPLES), np.float32)
    _sample(plane, centres + _SAMPLES, profiles)
    _follow_edges(profiles, np.empty((2 * _RAYS, _MAX_RADIUS + 1)), radii)
    return radii, profiles


def _spread_inside(radii: Integers, profiles: NDArray[np.float32]) -> Floats:
    """Return the standard deviation of the plane within each outline."""
    spreads = np.empty(len(radii))
    _spread(radii, profiles, spreads)
    return spreads


def _padded(plane: Fixed) -> Fixed:
    """Mirror a plane past its borders, so that `_trace` has room for rays that leave the field."""
    return np.pad(plane, _SAMPLES, mode="symmetric")


def corners(centres: Floats, radii: NDArray[np.generic]) -> Floats:
    """Convert centres and radii to polygons: outlines × rays × (x, y)."""
    return np.asarray(centres[:, None] + np.multiply(radii[..., None], _DIRECTIONS))


def fill(polygons: Floats, shape: tuple[int, ...], max_overlap: float = 1.0) -> tuple[Integers, Integers]:
    """Paint polygons in order with their numbers from 1, each only where no earlier one is.

    One that earlier polygons cover by more than `max_overlap` is left out. Returns the labels and the
    number of pixels that each polygon got.
    """
    labels, areas = np.zeros(shape, np.int32), np.zeros(len(polygons), np.int32)
    reach = int(np.ptp(polygons, axis=1).max(initial=0)) + 2
    spans = np.empty((reach * _RAYS, 3), np.int32)
    _fill(np.ascontiguousarray(polygons), max_overlap, labels, areas, np.empty(_RAYS, np.int32), spans)
    return labels, areas


@compiled()
def _sample(plane: Fixed, centres: Floats, profiles: NDArray[np.float32]) -> None:
    """Fill `profiles` with the plane's bilinear values along each ray of each centre."""
    for index in range(len(centres)):
        for ray in range(_RAYS):
            for step in range(_SAMPLES):
                x = centres[index, 0] + step * _DIRECTIONS[ray, 0]
                y = centres[index, 1] + step * _DIRECTIONS[ray, 1]
                left, top = np.uint32(x), np.uint32(y)
                across, down = x - left, y - top
                upper = plane[top, left] * (1 - across) + plane[top, left + 1] * across
                lower = plane[top + 1, left] * (1 - across) + plane[top + 1, left + 1] * across
                profiles[index, ray, step] = (upper * (1 - down) + lower * down) * (1 / UNIT) - ZERO


@compiled()
def _follow_edges(profiles: NDArray[np.float32], totals: Floats, radii: Integers) -> None:
    """Viterbi's algorithm over two laps. The middle lap is kept, since it depends on neither loose end."""
    for index in range(len(profiles)):
        for position in range(2 * _RAYS):
            profile = profiles[index, position % _RAYS]
            lowest = profile[0]
            for radius in range(_MIN_RADIUS, _MAX_RADIUS + 1):
                inner = profile[radius - 1]
                lowest = min(lowest, inner)
                gain = inner - profile[radius + 1] - _RISE_COST * (inner - lowest)
                totals[position, radius] = gain + (
                    _best_before(totals, position, radius)[0] if position else 0.0
                )
        radius = _MIN_RADIUS
        for other in range(_MIN_RADIUS, _MAX_RADIUS + 1):
            if totals[-1, other] > totals[-1, radius]:
                radius = other
        for position in range(2 * _RAYS - 1, _RAYS // 2 - 1, -1):
            radii[index, position % _RAYS] = radius
            radius = _best_before(totals, position, radius)[1]


@compiled()
def _best_before(totals: Floats, position: int, radius: int) -> tuple[float, int]:
    """Return the best total with which the previous ray leads to this radius, and that ray's radius."""
    best, chosen = -np.inf, radius
    for step in range(-_MAX_STEP, _MAX_STEP + 1):
        other = np.uint32(min(max(radius + step, _MIN_RADIUS), _MAX_RADIUS))
        total = totals[np.uint32(position - 1), other] - _BENDS[np.uint32(radius), other]
        if total > best:
            best, chosen = total, int(other)
    return best, chosen


@compiled()
def _spread(radii: Integers, profiles: NDArray[np.float32], spreads: Floats) -> None:
    for index in range(len(radii)):
        area = total = squares = 0.0
        for ray in range(_RAYS):
            for step in range(radii[index, ray]):
                value, weight = profiles[index, ray, step], step + 0.5
                area += weight
                total += weight * value
                squares += weight * value * value
        spreads[index] = np.sqrt(max(squares / area - total * total / (area * area), 0.0))


@compiled()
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


@compiled()
def _spans(polygon: Floats, height: int, width: int, cuts: Integers, spans: Integers) -> int:
    """Write the row, start and stop of each run of pixel centres inside a polygon. Returns how many."""
    top = bottom = polygon[0, 1]
    for corner in range(_RAYS):
        top, bottom = min(top, polygon[corner, 1]), max(bottom, polygon[corner, 1])
    count = 0
    for y in range(max(int(top), 0), min(int(bottom) + 1, height)):
        found = 0
        for corner in range(_RAYS):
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
