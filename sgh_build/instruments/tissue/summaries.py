"""What several families of features share."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.segmentation.masks import Mask
from sgh_build.instruments.segmentation.stains import Floats
from sgh_build.instruments.segmentation.view import MAP_UM
from sgh_build.parts.interfaces import Missing, Values

MIN_COMPARTMENT_UM2 = 500
MIN_NUCLEI = 3


def unless(missing: Missing | None, **features: Callable[[], Any]) -> Values:
    """Compute each feature, or give them all the one reason for which they cannot be."""
    return {name: missing or float(compute()) for name, compute in features.items()}


def too_few(count: int, what: str) -> Missing | None:
    return Missing(f"fewer than {MIN_NUCLEI} {what} were found") if count < MIN_NUCLEI else None


def too_little(mask: Mask, what: str) -> Missing | None:
    if area_um2(mask) >= MIN_COMPARTMENT_UM2:
        return None
    return Missing(f"less than {MIN_COMPARTMENT_UM2} µm² of {what} was found")


def area_um2(mask: Mask) -> float:
    return float(np.count_nonzero(mask) * MAP_UM**2)


def per_mm2(count: Any, um2: float) -> float:
    return float(count * 1e6 / um2)


def perimeter_um(mask: Mask) -> float:
    """By Crofton's formula, from the crossings along rows and columns. At least one pixel's side."""
    crossings = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    return float(max(np.pi / 4 * crossings, 1) * MAP_UM)


def region_areas_um2(mask: Mask) -> Floats:
    stats = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)[2]
    return np.asarray(stats[1:, cv2.CC_STAT_AREA] * MAP_UM**2)


def long_axes(polygons: Floats) -> tuple[Floats, NDArray[np.complex128]]:
    """Each polygon's elongation, and its long axis at twice the angle with a length of 0 (round) to 1."""
    points = polygons[..., 0] + 1j * polygons[..., 1]
    here = points - points.mean(axis=1, keepdims=True)
    after = np.roll(here, -1, axis=1)
    triangles = (here.conj() * after).imag
    centroid = (triangles * (here + after)).sum(axis=1) / (3 * triangles.sum(axis=1))
    squares = (triangles * (here**2 + after**2 + here * after)).sum(axis=1)
    norms = (triangles * (abs(here) ** 2 + abs(after) ** 2 + (here.conj() * after).real)).sum(axis=1)
    mass = 6 * triangles.sum(axis=1)
    axes = (squares - mass * centroid**2) / (norms - mass * abs(centroid) ** 2)
    return np.sqrt((1 + abs(axes)) / (1 - abs(axes))), axes
