"""The `tissue` instrument: features of nuclei, glands, stroma, stain and texture, from one segmentation.

The declaration `instruments.TISSUE` gives the meaning and the unit of each feature.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from sgh_build.instruments import BANDS_UM, CHANNELS, TISSUE
from sgh_build.instruments.pixels import (
    EOSIN,
    HAEMATOXYLIN,
    NOISE_STEP,
    Floats,
    Grey,
    Mask,
    all_missing,
    gaussian_blur,
    other_stain,
    to_grey,
)
from sgh_build.instruments.segmentation import Segmentation, segment, unsegmentable
from sgh_build.instruments.segmentation.compartments import dilated, neighbourhood_mean
from sgh_build.instruments.segmentation.stains import darkest_level
from sgh_build.instruments.segmentation.view import MAP_UM, VIEW_UM, resampled
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import LabelMap, Missing, Rgb, Tissue, Values

_MIN_COMPARTMENT_UM2 = 500
_MIN_NUCLEI = 3

# Nuclei
_SPINDLE_ELONGATION = 1.7
_SMALL_UM2, _ROUND_ELONGATION = 25.0, 1.4
_WALL_REACH_UM = 8.0
_MIN_WALL_SLOPE = 0.005
"""The slope, per µm, of the blurred mask of glands that marks a wall within about 17 µm."""

# Glands
_LINING_UM = 3.0
_COMPARTMENTS = (Tissue.BACKGROUND, Tissue.LUMEN, Tissue.EPITHELIUM, Tissue.STROMA, Tissue.VACUOLE)

# Stroma
_CELL_PX = round(8 / MAP_UM)
_MIN_ALIGNMENT = 0.02
"""Below this the fibres' mean direction is chance."""

# Stain and texture
_BASIS = np.array([HAEMATOXYLIN, EOSIN, np.cross(HAEMATOXYLIN, EOSIN)])
_UNMIX = np.linalg.inv(_BASIS / np.linalg.norm(_BASIS, axis=1, keepdims=True))
"""Takes optical densities to amounts of haematoxylin, eosin and a residual (Ruifrok and Johnston, 2001)."""
_DENSITY = -np.log10(np.maximum(np.arange(256), 1) / 255)

_ROUNDING_VARIANCE = 1 / 12
"""What rounding to 8 bits alone gives. Added to every variance, it keeps the logarithms finite."""
_BESIDE_PX = (-3, -2, 2, 3)
_STRAIGHTEST_LINES = 4


def _compute_unless(missing: Missing | None, **features: Callable[[], Any]) -> Values:
    """Compute each feature, or give them all the value `missing` if there is one."""
    return {name: missing or float(compute()) for name, compute in features.items()}


def _too_few(count: int, what: str) -> Missing | None:
    return Missing(f"fewer than {_MIN_NUCLEI} {what} were found") if count < _MIN_NUCLEI else None


def _too_little(mask: Mask, what: str) -> Missing | None:
    if area_um2(mask) >= _MIN_COMPARTMENT_UM2:
        return None
    return Missing(f"less than {_MIN_COMPARTMENT_UM2} µm² of {what} was found")


def area_um2(mask: Mask) -> float:
    return float(np.count_nonzero(mask) * MAP_UM**2)


def _per_mm2(count: Any, um2: float) -> float:
    return float(count * 1e6 / um2)


def _perimeter_um(mask: Mask) -> float:
    """Estimate a mask's perimeter by Crofton's formula. It is at least one pixel's side."""
    crossings = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    return float(max(np.pi / 4 * crossings, 1) * MAP_UM)


def _region_areas_um2(mask: Mask) -> Floats:
    stats = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)[2]
    return np.asarray(stats[1:, cv2.CC_STAT_AREA] * MAP_UM**2)


def _long_axes(polygons: Floats) -> tuple[Floats, NDArray[np.complex128]]:
    """Return the elongation (long axis over short) and the long axis of each of N polygons.

    An axis is a complex number at twice the axis's angle. Its modulus runs from 0 for a circle to 1 for a
    line.
    """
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


def _nuclear_features(field: Segmentation) -> Values:
    epithelium = field.compartments == Tissue.EPITHELIUM
    epithelial = field.nuclei.certainty[field.in_epithelium].sum()
    return {
        "nuclei_per_mm2": _per_mm2(field.nuclei.certainty.sum(), field.area_um2),
        **_compute_unless(
            _too_little(epithelium, "epithelium"),
            epithelial_nuclei_per_mm2=lambda: _per_mm2(epithelial, area_um2(epithelium)),
        ),
        **_size_and_shape(field),
        **_spacing(field),
        "nuclear_wall_alignment": _wall_alignment(field),
    }


def _size_and_shape(field: Segmentation) -> Values:
    nuclei = field.nuclei.where(field.nuclei.likely)
    areas, elongation = nuclei.areas_um2, _long_axes(nuclei.polygons)[0]
    sides = np.linalg.norm(nuclei.polygons - np.roll(nuclei.polygons, 1, axis=1), axis=2) * VIEW_UM
    return _compute_unless(
        _too_few(len(nuclei), "nuclei"),
        nuclear_area=lambda: np.median(areas),
        nuclear_area_p10=lambda: np.percentile(areas, 10),
        nuclear_area_p90=lambda: np.percentile(areas, 90),
        nuclear_area_cv=lambda: areas.std() / areas.mean(),
        nuclear_elongation=lambda: np.median(elongation),
        nuclear_circularity=lambda: np.median(4 * np.pi * areas / sides.sum(axis=1) ** 2),
        spindle_nuclei_share=lambda: np.mean(elongation >= _SPINDLE_ELONGATION),
        small_round_nuclei_share=lambda: np.mean((areas < _SMALL_UM2) & (elongation < _ROUND_ELONGATION)),
        nuclear_edge=nuclei.edge.mean,
        nuclear_mottling=nuclei.mottling.mean,
    )


def _spacing(field: Segmentation) -> Values:
    nuclei = field.nuclei.where(field.nuclei.likely)
    distances, neighbours = KDTree(nuclei.centres).query(nuclei.centres, k=[2])
    spacing, axes = distances[:, 0] * VIEW_UM, _long_axes(nuclei.polygons)[1]
    return _compute_unless(
        _too_few(len(nuclei), "nuclei") or _too_little(field.tissue, "tissue"),
        nuclear_spacing=lambda: np.median(spacing),
        nuclear_spacing_cv=lambda: spacing.std() / spacing.mean(),
        nuclear_dispersion=lambda: 2 * spacing.mean() * np.sqrt(len(nuclei) / area_um2(field.tissue)),
        nuclear_neighbour_alignment=lambda: _axis_agreement(axes, axes[neighbours[:, 0]]),
    )


def _wall_alignment(field: Segmentation) -> float | Missing:
    """Return how well epithelial nuclei lie along the nearest gland wall: 1 along it, −1 across it."""
    nuclei = field.nuclei.where(field.nuclei.likely & field.in_epithelium)
    inside = neighbourhood_mean(field.rings.interior | (field.compartments == Tissue.LUMEN), _WALL_REACH_UM)
    dx, dy = (cv2.Sobel(inside, -1, *axis, scale=1 / (8 * MAP_UM)) for axis in ((1, 0), (0, 1)))
    normals = nuclei.at(dx, MAP_UM) + 1j * nuclei.at(dy, MAP_UM)
    near = abs(normals) > _MIN_WALL_SLOPE
    if missing := _too_few(int(near.sum()), "nuclei beside a lumen or a gland ring"):
        return missing
    return _axis_agreement(_long_axes(nuclei.polygons[near])[1], -((normals[near] / abs(normals[near])) ** 2))


def _axis_agreement(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return the weighted mean cosine, −1 to 1, between two sets of `_long_axes`. Circles add nothing."""
    return float((first * second.conj()).real.sum() / (abs(first * second).sum() + 1e-6))


def _gland_features(field: Segmentation, um_per_px: float) -> Values:
    rings = field.rings
    lumen, epithelium = field.compartments == Tissue.LUMEN, field.compartments == Tissue.EPITHELIUM
    lumina = _region_areas_um2(lumen)
    return {
        "rings_per_mm2": _per_mm2(rings.weights.sum(), field.area_um2),
        **_compute_unless(
            None if rings.interior.any() else Missing("no closed gland ring was found"),
            ring_fraction=lambda: np.average(rings.lumen, weights=rings.weights),
            ring_diameter=lambda: np.average(2 * np.sqrt(rings.areas_um2 / np.pi), weights=rings.weights),
            ring_solidity=lambda: np.average(rings.solidity, weights=rings.weights),
        ),
        "lumina_per_mm2": _per_mm2(len(lumina), field.area_um2),
        "largest_lumen_px": float(lumina.max(initial=0) / um_per_px**2),
        **_compute_unless(
            None if lumina.size else Missing("no lumen was found"),
            lumen_diameter=lambda: 2 * np.sqrt(np.median(lumina) / np.pi),
            lumen_width=lambda: 4 * lumina.sum() / _perimeter_um(lumen),
            lumen_lining=lambda: epithelium[dilated(lumen, _LINING_UM) & ~lumen].mean(),
        ),
        "vacuoles_per_mm2": _per_mm2(
            len(_region_areas_um2(field.compartments == Tissue.VACUOLE)), field.area_um2
        ),
        **_compute_unless(
            _too_little(epithelium, "epithelium"),
            epithelium_thickness=lambda: 2 * area_um2(epithelium) / _perimeter_um(np.pad(epithelium, 1)),
        ),
    }


def _composition_features(field: Segmentation) -> Values:
    return {
        **{
            f"{kind.name.lower()}_fraction": float(
                np.count_nonzero(field.compartments == kind) / field.compartments.size
            )
            for kind in _COMPARTMENTS
        },
        "nuclear_fraction": float((field.nuclei.certainty * field.nuclei.areas_um2).sum() / field.area_um2),
    }


def _stroma_features(field: Segmentation) -> Values:
    stroma = field.compartments == Tissue.STROMA
    count = field.nuclei.certainty[~field.in_epithelium].sum()
    nuclei = field.nuclei.where(field.nuclei.likely & ~field.in_epithelium)
    return {
        **_compute_unless(
            _too_little(stroma, "stroma"), stromal_nuclei_per_mm2=lambda: _per_mm2(count, area_um2(stroma))
        ),
        **_compute_unless(
            _too_few(len(nuclei), "stromal nuclei"),
            stromal_nuclear_area=lambda: np.median(nuclei.areas_um2),
            stromal_nuclear_elongation=lambda: np.median(_long_axes(nuclei.polygons)[0]),
        ),
        **_fibres(field, stroma),
    }


def _fibres(field: Segmentation, stroma: Mask) -> Values:
    """Measure the direction of the stroma's fibres, from the structure tensor of each cell of a grid."""
    plane = gaussian_blur(resampled(to_grey(field.view), VIEW_UM, MAP_UM), 0.6)
    dx, dy = (cv2.Scharr(plane, cv2.CV_16S, *axis).astype(np.int32) * stroma for axis in ((1, 0), (0, 1)))

    def cells(values: NDArray[Any]) -> NDArray[np.int64]:
        rows = np.add.reduceat(values, np.arange(0, values.shape[1], _CELL_PX), axis=1, dtype=np.int64)
        return np.asarray(np.add.reduceat(rows, np.arange(0, len(rows), _CELL_PX)))

    # The gradient at twice its angle, negated, points along a fibre. The 1 keeps a flat cell from 0/0.
    axes = (cells(dy * dy - dx * dx) - 2j * cells(dx * dy)) / (cells(dx * dx + dy * dy) + 1)
    weights = cells(stroma)
    overall = (axes * weights).sum() / max(weights.sum(), 1)
    missing = _too_little(stroma, "stroma")
    return {
        **_compute_unless(
            missing,
            fibre_coherence=lambda: np.average(abs(axes), weights=weights),
            fibre_alignment=lambda: abs(overall),
        ),
        **_compute_unless(
            missing or (Missing("the fibres have no direction") if abs(overall) < _MIN_ALIGNMENT else None),
            fibre_angle=lambda: field.orientation.undo_angle(float(np.angle(overall, deg=True)) / 2),
        ),
    }


def _stain_features(field: Segmentation) -> Values:
    colours = resampled(field.view, VIEW_UM, MAP_UM)
    # Every other pixel each way is plenty for means and spreads.
    tissue = colours[::2, ::2][field.tissue[::2, ::2]]
    haematoxylin, eosin, residual = _unmixed(tissue)
    centres = field.nuclei.where(field.nuclei.likely).at(colours, MAP_UM)
    missing = _too_little(field.tissue, "tissue")
    brightest = np.maximum(np.maximum(tissue[:, 0], tissue[:, 1]), tissue[:, 2])
    dimmest = np.minimum(np.minimum(tissue[:, 0], tissue[:, 1]), tissue[:, 2])
    saturation = (brightest - dimmest) / np.maximum(brightest, 1)
    return {
        **_compute_unless(
            missing,
            haematoxylin_mean=haematoxylin.mean,
            haematoxylin_sd=haematoxylin.std,
            eosin_mean=eosin.mean,
            eosin_sd=eosin.std,
            residual_stain=residual.mean,
            stain_correlation=lambda: (
                np.cov(haematoxylin, eosin)[0, 1] / (haematoxylin.std() * eosin.std() + 1e-6)
            ),
            tissue_red=tissue[:, 0].mean,
            tissue_green=tissue[:, 1].mean,
            tissue_blue=tissue[:, 2].mean,
            saturation_mean=saturation.mean,
            saturation_sd=saturation.std,
            peak_saturation=lambda: np.percentile(saturation, 99),
        ),
        **_compute_unless(
            _too_few(len(centres), "nuclei"), nuclear_haematoxylin=lambda: np.median(_unmixed(centres)[0])
        ),
        **{
            f"peak_ink_{colour}": _decibels((255 - darkest_level(field.view[::2, ::2, channel])) ** 2, 255**2)
            for channel, colour in enumerate(CHANNELS)
        },
    }


def _texture_features(field: Segmentation, rgb: Rgb) -> Values:
    native, plane = to_grey(rgb), to_grey(field.view)
    shares = np.bincount(plane[::2].ravel()) / plane[::2].size
    shares = shares[shares > 0]
    pooled = [plane]
    for band_um in BANDS_UM:
        pooled.append(resampled(pooled[-1], band_um / 2, band_um))
    variances = [_variance(level) for level in pooled]
    return {
        "laplacian_energy": _decibels(_variance(cv2.Laplacian(plane, cv2.CV_16S)), variances[0]),
        "high_frequency_energy": _decibels(_variance(cv2.Laplacian(native, cv2.CV_16S)), _variance(native)),
        **{
            f"band_energy_{band_um}um": _decibels(max(finer - coarser, 0), variances[0])
            for band_um, finer, coarser in zip(BANDS_UM, variances, variances[1:], strict=False)
        },
        "contrast": variances[0] ** 0.5,
        "entropy": float(-(shares * np.log2(shares)).sum()),
        "straight_edge_ratio": _straight_edges(native),
    }


def _unmixed(colours: NDArray[np.uint8]) -> Floats:
    """Convert N × 3 uint8 colours to 3 × N amounts: haematoxylin, eosin and the residual."""
    return np.asarray(_UNMIX.T @ _DENSITY[colours].T)


def _variance(plane: cv2.typing.MatLike) -> float:
    return float(cv2.meanStdDev(plane)[1][0, 0] ** 2)


def _decibels(variance: float, reference: float) -> float:
    return float(10 * np.log10((variance + _ROUNDING_VARIANCE) / (reference + _ROUNDING_VARIANCE)))


def _straight_edges(plane: Grey) -> float:
    """Return how far the grey steps across the boldest rows and columns exceed those beside them."""
    ratios = []
    for axis, steps in enumerate(
        (cv2.absdiff(plane[:, 1:], plane[:, :-1]), cv2.absdiff(plane[1:], plane[:-1]))
    ):
        lines = (
            cv2.reduce(steps, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel() / steps.shape[axis] + NOISE_STEP
        )
        inner = np.arange(max(_BESIDE_PX), len(lines) - max(_BESIDE_PX))
        ratios.append(lines[inner] / lines[inner[:, None] + _BESIDE_PX].mean(axis=1))
    return float(np.sort(np.concatenate(ratios))[-_STRAIGHTEST_LINES:].mean())


class TissueFeatures:
    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        self._um_per_px = um_per_px

    def measure(self, rgb: Rgb, label_map: LabelMap | None = None) -> Values:
        if missing := unsegmentable(rgb, self._um_per_px) or other_stain(rgb):
            return all_missing(TISSUE, missing)
        field = segment(rgb, self._um_per_px)
        values = {
            **_nuclear_features(field),
            **_gland_features(field, self._um_per_px),
            **_stroma_features(field),
            **_stain_features(field),
            **_texture_features(field, rgb),
            **_composition_features(field),
        }
        return {metric.name: values[metric.name] for metric in TISSUE.metrics}
