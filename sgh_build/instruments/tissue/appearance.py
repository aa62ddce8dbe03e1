"""Stain colour and texture. Unlike the segmentation these are absolute, so that fading and blur do show."""

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import NOISE_STEP, Plane, grey
from sgh_build.instruments.segmentation import Segmentation
from sgh_build.instruments.segmentation.stains import Floats, darkest_level
from sgh_build.instruments.segmentation.view import MAP_UM, VIEW_UM, resampled
from sgh_build.instruments.staining import EOSIN, HAEMATOXYLIN
from sgh_build.instruments.tissue import BANDS_UM, CHANNELS
from sgh_build.instruments.tissue.summaries import too_few, too_little, unless
from sgh_build.parts.interfaces import Rgb, Values

_BASIS = np.array([HAEMATOXYLIN, EOSIN, np.cross(HAEMATOXYLIN, EOSIN)])
UNMIX = np.linalg.inv(_BASIS / np.linalg.norm(_BASIS, axis=1, keepdims=True))
DENSITY = -np.log10(np.maximum(np.arange(256), 1) / 255)

ROUNDING_VARIANCE = 1 / 12
"""What rounding to 8 bits alone gives. Added to every variance, it keeps the logarithms finite."""
BESIDE_PX = (-3, -2, 2, 3)
STRAIGHTEST_LINES = 4


def stain_features(field: Segmentation) -> Values:
    colours = resampled(field.view, VIEW_UM, MAP_UM)
    # Every other pixel each way is plenty for means and spreads.
    tissue = colours[::2, ::2][field.tissue[::2, ::2]]
    haematoxylin, eosin, residual = _unmixed(tissue)
    centres = field.nuclei.where(field.nuclei.likely).at(colours, MAP_UM)
    missing = too_little(field.tissue, "tissue")
    brightest = np.maximum(np.maximum(tissue[:, 0], tissue[:, 1]), tissue[:, 2])
    dimmest = np.minimum(np.minimum(tissue[:, 0], tissue[:, 1]), tissue[:, 2])
    saturation = (brightest - dimmest) / np.maximum(brightest, 1)
    return {
        **unless(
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
        **unless(
            too_few(len(centres), "nuclei"), nuclear_haematoxylin=lambda: np.median(_unmixed(centres)[0])
        ),
        **{
            f"peak_ink_{colour}": _decibels((255 - darkest_level(field.view[::2, ::2, channel])) ** 2, 255**2)
            for channel, colour in enumerate(CHANNELS)
        },
    }


def texture_features(field: Segmentation, rgb: Rgb) -> Values:
    native, plane = grey(rgb), grey(field.view)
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
    return np.asarray(UNMIX.T @ DENSITY[colours].T)


def _variance(plane: cv2.typing.MatLike) -> float:
    return float(cv2.meanStdDev(plane)[1][0, 0] ** 2)


def _decibels(variance: float, reference: float) -> float:
    return float(10 * np.log10((variance + ROUNDING_VARIANCE) / (reference + ROUNDING_VARIANCE)))


def _straight_edges(plane: Plane) -> float:
    ratios = []
    for axis, steps in enumerate(
        (cv2.absdiff(plane[:, 1:], plane[:, :-1]), cv2.absdiff(plane[1:], plane[:-1]))
    ):
        lines = (
            cv2.reduce(steps, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel() / steps.shape[axis] + NOISE_STEP
        )
        inner = np.arange(max(BESIDE_PX), len(lines) - max(BESIDE_PX))
        ratios.append(lines[inner] / lines[inner[:, None] + BESIDE_PX].mean(axis=1))
    return float(np.sort(np.concatenate(ratios))[-STRAIGHTEST_LINES:].mean())
