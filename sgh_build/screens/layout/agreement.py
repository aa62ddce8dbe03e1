"""How well two grids of cells agree, and how well they might by chance."""

from typing import cast

import cv2
import numpy as np
from scipy import fft

from sgh_build.screens.layout.cells import Cells, Maps
from sgh_build.screens.layout.seams import without_seams

FINE, BROAD = 1.2, 6.0
"""The Gaussians, in cells, whose difference keeps what a generator inherits. It invents anything finer, and
anything broader is common to unrelated fields."""
CONTRAST_REACH = 4.0
"""In cells. Evening out the contrast over this distance keeps one bold edge from deciding a match."""
CONTRAST_FLOOR = 0.1
"""The share of the mean energy below which a quiet area is raised no further."""
SHRINKAGE = 0.02
"""Added to the features' correlation matrix, so that their small differences are not blown up."""
LEAST_DEVIATION = 1e-3
"""Keeps the rounding errors of a constant feature, such as the hue of a grey image, from counting."""
TINY = 1e-12


def blur(maps: Maps, sigma: float) -> Maps:
    """Smooth along the rows and columns of an array with any further axes."""
    flat = np.ascontiguousarray(maps).reshape(*maps.shape[:2], -1)
    return cast(Maps, cv2.GaussianBlur(flat, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)).reshape(
        maps.shape
    )


def arrangement(cells: Cells) -> Maps:
    """Rows × columns × channels of band-passed, decorrelated features of even contrast, and zero where flat.

    Each feature is standardised, which removes any recolouring. The grain's sines come last.
    """
    screenable, count = cells.screenable, cells.levels.shape[-1]
    features = np.dstack([cells.levels, cells.grain.reshape(*cells.shape, -1)])
    if not screenable.any():
        return np.zeros_like(features)
    features = without_seams(features, screenable)
    band = (blur(features, FINE) - blur(features, BROAD)) * screenable[..., None]
    # The grain's cosines and sines share one whitening, which then holds in every orientation.
    groups = band[:, :, None, :count], band[..., count:].reshape(cells.grain.shape)
    return np.dstack([_whitened(group).reshape(*cells.shape, -1) for group in groups])


def _whitened(band: Maps) -> Maps:
    samples = band.reshape(-1, band.shape[-1])
    covariance = (samples.T @ samples).astype(np.float64) / len(samples)
    deviation = np.sqrt(np.diag(covariance) + LEAST_DEVIATION**2)
    values, vectors = np.linalg.eigh(covariance / np.outer(deviation, deviation))
    # Symmetric whitening keeps each channel nearest to its feature, so that two images stay comparable.
    mixing = (vectors / np.sqrt(values + SHRINKAGE)) @ vectors.T / deviation[:, None]
    white = (samples @ mixing.astype(np.float32)).reshape(band.shape)
    contrast = blur(np.square(white).mean(axis=(2, 3), keepdims=True), CONTRAST_REACH)
    return cast(Maps, white / np.sqrt(contrast + CONTRAST_FLOOR * contrast.mean() + TINY))


def score(first: Maps, second: Maps) -> float:
    """The correlation of two arrangements of one shape, in standard deviations of its value by chance.

    Chance does better where both vary in the same channels, at the same wavelengths or in the same cells,
    as stripes, lattices and tissue borders do. Each of the three overlaps multiplies the variance.
    """
    energies = [np.square(maps).sum(axis=-1) for maps in (first, second)]
    in_cells = float(np.vdot(*energies))
    if in_cells < TINY:
        return 0.0
    in_channels = float(np.vdot(_channel_shares(first), _channel_shares(second)))
    in_wavelengths = float(np.vdot(_spectrum(first), _spectrum(second))) * energies[0].size
    return float(np.vdot(first, second)) / float(np.sqrt(in_cells * in_channels * in_wavelengths))


def _channel_shares(maps: Maps) -> Maps:
    samples = maps.reshape(-1, maps.shape[-1])
    covariance = samples.T @ samples
    return cast(Maps, covariance / np.trace(covariance))


def _spectrum(maps: Maps) -> Maps:
    power = np.square(np.abs(fft.fft2(maps, axes=(0, 1)))).sum(axis=-1)
    return cast(Maps, power / power.sum())
