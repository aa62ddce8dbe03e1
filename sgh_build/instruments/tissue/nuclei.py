"""Count, size, shape, spacing and alignment of nuclei."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from sgh_build.instruments.segmentation import Segmentation
from sgh_build.instruments.segmentation.masks import neighbourhood_mean
from sgh_build.instruments.segmentation.view import MAP_UM, VIEW_UM
from sgh_build.instruments.tissue.summaries import area_um2, long_axes, per_mm2, too_few, too_little, unless
from sgh_build.parts.interfaces import Missing, Tissue, Values

SPINDLE_ELONGATION = 1.7
SMALL_UM2, ROUND_ELONGATION = 25.0, 1.4
WALL_REACH_UM = 8.0
MIN_WALL_SLOPE = 0.005
"""Per µm, of the blurred inside of glands. It is reached within about 17 µm of a wall."""


def nuclear_features(field: Segmentation) -> Values:
    epithelium = field.compartments == Tissue.EPITHELIUM
    epithelial = field.nuclei.certainty[field.in_epithelium].sum()
    return {
        "nuclei_per_mm2": per_mm2(field.nuclei.certainty.sum(), field.area_um2),
        **unless(
            too_little(epithelium, "epithelium"),
            epithelial_nuclei_per_mm2=lambda: per_mm2(epithelial, area_um2(epithelium)),
        ),
        **_size_and_shape(field),
        **_spacing(field),
        "nuclear_wall_alignment": _wall_alignment(field),
    }


def _size_and_shape(field: Segmentation) -> Values:
    nuclei = field.nuclei.where(field.nuclei.likely)
    areas, elongation = nuclei.areas_um2, long_axes(nuclei.polygons)[0]
    sides = np.linalg.norm(nuclei.polygons - np.roll(nuclei.polygons, 1, axis=1), axis=2) * VIEW_UM
    return unless(
        too_few(len(nuclei), "nuclei"),
        nuclear_area=lambda: np.median(areas),
        nuclear_area_p10=lambda: np.percentile(areas, 10),
        nuclear_area_p90=lambda: np.percentile(areas, 90),
        nuclear_area_cv=lambda: areas.std() / areas.mean(),
        nuclear_elongation=lambda: np.median(elongation),
        nuclear_circularity=lambda: np.median(4 * np.pi * areas / sides.sum(axis=1) ** 2),
        spindle_nuclei_share=lambda: np.mean(elongation >= SPINDLE_ELONGATION),
        small_round_nuclei_share=lambda: np.mean((areas < SMALL_UM2) & (elongation < ROUND_ELONGATION)),
        nuclear_edge=nuclei.edge.mean,
        nuclear_mottling=nuclei.mottling.mean,
    )


def _spacing(field: Segmentation) -> Values:
    nuclei = field.nuclei.where(field.nuclei.likely)
    distances, neighbours = KDTree(nuclei.centres).query(nuclei.centres, k=[2])
    spacing, axes = distances[:, 0] * VIEW_UM, long_axes(nuclei.polygons)[1]
    return unless(
        too_few(len(nuclei), "nuclei") or too_little(field.tissue, "tissue"),
        nuclear_spacing=lambda: np.median(spacing),
        nuclear_spacing_cv=lambda: spacing.std() / spacing.mean(),
        nuclear_dispersion=lambda: 2 * spacing.mean() * np.sqrt(len(nuclei) / area_um2(field.tissue)),
        nuclear_neighbour_alignment=lambda: _agreement(axes, axes[neighbours[:, 0]]),
    )


def _wall_alignment(field: Segmentation) -> float | Missing:
    nuclei = field.nuclei.where(field.nuclei.likely & field.in_epithelium)
    inside = neighbourhood_mean(field.rings.interior | (field.compartments == Tissue.LUMEN), WALL_REACH_UM)
    dx, dy = (cv2.Sobel(inside, -1, *axis, scale=1 / (8 * MAP_UM)) for axis in ((1, 0), (0, 1)))
    normals = nuclei.at(dx, MAP_UM) + 1j * nuclei.at(dy, MAP_UM)
    near = abs(normals) > MIN_WALL_SLOPE
    if missing := too_few(int(near.sum()), "nuclei beside a lumen or a gland ring"):
        return missing
    return _agreement(long_axes(nuclei.polygons[near])[1], -((normals[near] / abs(normals[near])) ** 2))


def _agreement(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Of axes written as complex numbers at twice their angle. Perfect circles agree with nothing."""
    return float((first * second.conj()).real.sum() / (abs(first * second).sum() + 1e-6))
