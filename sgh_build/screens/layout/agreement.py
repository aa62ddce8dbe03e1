"""How well two grids of cells agree, and how well they might by chance."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from sgh_build.screens.layout.cells import Cells, Maps, Mask


def blur(maps: Maps, sigma: float) -> Maps:
    """Smooth along both axes of rows × columns × channels."""
    return blur_along(blur_along(maps, sigma, 0), sigma, 1)


def blur_along(maps: Maps, sigma: float, axis: int) -> Maps:
    """Smooth down the columns (axis 0) or along the rows (axis 1)."""
    stacked = maps if axis else maps.reshape(len(maps), -1)
    return (_gaussian(maps.shape[axis], sigma) @ stacked).reshape(maps.shape)


@lru_cache(256)
def _gaussian(length: int, sigma: float) -> Maps:
    return cast(Maps, ndimage.gaussian_filter1d(np.eye(length, dtype=np.float32), sigma, axis=0))


Matrix: TypeAlias = NDArray[np.float64]

LEAST_DEVIATION = 1e-3
"""Keeps the rounding errors of a constant feature, such as the hue of a grey image, from counting."""
SHRINKAGE = 0.1
"""Added to a correlation matrix, so that small differences between like features are not blown up."""


def covariance(maps: Maps) -> Matrix:
    """About zero."""
    samples = maps.reshape(-1, maps.shape[-1])
    return (samples.T @ samples).astype(np.float64) / len(samples)


def deviation_and_correlation(maps: Maps) -> tuple[Maps, Matrix]:
    together = covariance(maps)
    deviation = np.sqrt(np.diag(together) + LEAST_DEVIATION**2)
    return deviation.astype(np.float32), together / np.outer(deviation, deviation)


def inverse_root(matrix: Matrix, added: float = SHRINKAGE) -> Matrix:
    """The symmetric one, which keeps each channel nearest to its feature."""
    values, vectors = np.linalg.eigh(matrix)
    return cast(Matrix, (vectors / np.sqrt(values + added)) @ vectors.T)


def mixed(maps: Maps, mixing: Matrix) -> Maps:
    return (maps.reshape(-1, len(mixing)) @ mixing.astype(np.float32)).reshape(maps.shape)


# JOINED: Levels out long straight steps, such as the seams of a mosaic or of a stitched scan.
#
# Any two seams match, and a seam is so bold that it drowns the tissue on either side of it.

ALONG = 8.0
"""The Gaussian, in cells, over which a step must persist along a row or column."""
BOLD = 1.8
"""How many times higher than the median step it must be: in all the tissue, and beside it."""
BESIDE = 11
"""The rows or columns that count as beside it. Boldly patterned tissue has high steps in all of them."""


def without_seams(maps: Maps, tissue: Mask) -> Maps:
    """Subtract the bold steps from rows × columns × features."""
    if not tissue.any():
        return maps
    steps = np.stack([np.diff(maps, axis=axis, append=maps.take([-1], axis)) for axis in (0, 1)])
    deviation, correlation = deviation_and_correlation(steps)
    white = mixed(steps, inverse_root(correlation) / deviation[:, None])
    heights = np.stack([np.square(blur_along(white[axis], ALONG, 1 - axis)).mean(axis=-1) for axis in (0, 1)])
    usual = np.median(heights[:, tissue]) + np.float32(1e-6)
    if heights.max() <= BOLD**2 * usual:
        return maps
    divergence = np.zeros_like(maps)
    for axis in (0, 1):
        beside = ndimage.median_filter(heights[axis], BESIDE, axes=[axis])
        limit = BOLD**2 * np.maximum(usual, beside)
        # A seam is an edge too, so it also marks the cells on either side.
        height = ndimage.maximum_filter1d(heights[axis], 3, axis)
        # Nothing is taken from a step up to the limit, and nearly all from one of twice that.
        excess = steps[axis] * (1 - np.square(limit / np.maximum(height, limit)))[..., None]
        divergence += np.diff(excess, axis=axis, prepend=np.float32(0))
    return maps - _integrated(divergence)


def _integrated(divergence: Maps) -> Maps:
    """The maps whose steps are nearest to those given: Poisson's equation, solved by cosine transform."""
    down, across = (2 * np.cos(np.pi * np.arange(side) / side) - 2 for side in divergence.shape[:2])
    laplacian = np.add.outer(down, across).astype(np.float32)
    laplacian[0, 0] = np.inf  # the mean is free
    return cast(Maps, fft.idctn(fft.dctn(divergence, axes=(0, 1)) / laplacian[..., None], axes=(0, 1)))


FINE, BROAD = 1.3, 16.0
"""The Gaussians, in cells, whose difference keeps what a generator inherits. It invents anything finer, and
anything broader is common to unrelated fields."""
CONTRAST_REACH = 4.0
"""In cells. Evening out the contrast over this distance keeps one bold edge from deciding a match."""
CONTRAST_FLOOR = 0.1
"""The share of the mean energy below which a quiet area is raised no further."""
CLEAR = 0.5
"""The variance in the band, against that from cell to cell, above which a mix of features counts in full."""
GRAIN_WEIGHT = 0.7
"""Against colour and texture. Unrelated fields share their grain more often."""
TINY = 1e-12


def arrangements(*images: Cells) -> list[Maps]:
    """For each: rows × columns × channels of band-passed features of even contrast, and zero where flat.

    Each image's features are standardised, which removes any recolouring. Then all are mixed in one way, so
    that their channels can be compared. The grain's cosines and sines come last.
    """
    levels, grain = zip(*map(_banded, images), strict=True)
    # The grain's cosines and sines share one mixing, which then holds in every orientation.
    both = zip(_mixed(levels), _mixed(grain), strict=True)
    return [
        _evened(np.dstack([own, GRAIN_WEIGHT * turning.reshape(*own.shape[:2], -1)])) for own, turning in both
    ]


class _Band:
    """Features on the last axis: their part in the band, in units of their noise from cell to cell."""

    def __init__(self, band: Maps, noise: Maps) -> None:
        deviation, self.noise = deviation_and_correlation(noise)
        self.maps = band / deviation


def _banded(cells: Cells) -> tuple[_Band, _Band]:
    """The levels, and the grain."""
    screenable, count = cells.screenable, cells.levels.shape[-1]
    features = without_seams(np.dstack([cells.levels, cells.grain.reshape(*cells.shape, -1)]), screenable)
    smooth = blur(features, FINE)
    parts = [each * screenable[..., None] for each in (smooth - blur(features, BROAD), features - smooth)]
    return (
        _Band(*(each[..., :count] for each in parts)),
        _Band(*(each[..., count:].reshape(cells.grain.shape) for each in parts)),
    )


def _mixed(bands: Sequence[_Band]) -> list[Maps]:
    """Mix the features, so that all patterns that stand clear of the noise count alike, and others little.

    These are maximum autocorrelation factors.
    """
    first = inverse_root(np.mean([band.noise for band in bands], axis=0))
    signal = np.mean([covariance(band.maps) for band in bands], axis=0)
    both = first @ inverse_root(first @ signal @ first, CLEAR)
    return [mixed(band.maps, both) for band in bands]


def _evened(maps: Maps) -> Maps:
    contrast = blur(_energy(maps)[..., None] / maps.shape[-1], CONTRAST_REACH)
    return cast(Maps, maps / np.sqrt(contrast + CONTRAST_FLOOR * contrast.mean() + TINY))


def _energy(maps: Maps) -> Maps:
    return cast(Maps, np.einsum("yxc,yxc->yx", maps, maps))


def score(first: Maps, second: Maps) -> float:
    """The correlation of two arrangements of one shape, in standard deviations of its value by chance.

    Chance does better where both vary in the same channels, at the same wavelengths or in the same cells,
    as stripes, lattices and tissue borders do. Each of the three overlaps multiplies the variance.
    """
    in_cells = _in_cells(first, second)
    if in_cells < TINY:
        return 0.0
    in_channels = float(np.vdot(_channel_shares(first), _channel_shares(second)))
    in_wavelengths = float(np.vdot(_spectrum(first), _spectrum(second))) * len(first) * len(first[0])
    return float(np.vdot(first, second)) / float(np.sqrt(in_cells * in_channels * in_wavelengths))


def rough_score(first: Maps, second: Maps) -> float:
    """A quick stand-in for `score`, good for ranking places of any size."""
    return float(np.vdot(first, second)) / float(np.sqrt(_in_cells(first, second) + TINY))


def _in_cells(first: Maps, second: Maps) -> float:
    return float(np.vdot(_energy(first), _energy(second)))


def _channel_shares(maps: Maps) -> Matrix:
    together = covariance(maps)
    return cast(Matrix, together / np.trace(together))


def _spectrum(maps: Maps) -> Maps:
    power = np.square(np.abs(fft.fft2(maps, axes=(0, 1)))).sum(axis=-1)
    return cast(Maps, power / power.sum())
