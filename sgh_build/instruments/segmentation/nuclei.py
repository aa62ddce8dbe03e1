"""Finds nuclei: an outline is traced around every blob of haematoxylin, and the convincing ones are kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.segmentation import outlines
from sgh_build.instruments.segmentation.outlines import DIRECTIONS, OUTSIDE, Integers, corners
from sgh_build.instruments.segmentation.stains import UNIT, ZERO, Fixed, Floats, Stains, blurred, ramp
from sgh_build.instruments.segmentation.view import VIEW_UM
from sgh_build.parts.interfaces import Rgb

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
    own_pixels = outlines.fill(polygons[order], shape, MAX_OVERLAP)[1]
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
    plane, colours, density = outlines.padded(stains.haematoxylin), blurred(view, 1.0), stains.density()
    polygons, evidence = [], []
    for batch in np.array_split(seeds, len(seeds) // BATCH + 1):
        centres = np.clip(
            _centroids(batch, outlines.trace(plane, batch)[0]), 0, np.array(view.shape[1::-1]) - 1
        )
        radii, profiles = outlines.trace(plane, centres)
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
        "mottling": outlines.spread_inside(radii, profiles),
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
