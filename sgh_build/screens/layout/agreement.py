"""Scores how well two grids of cells agree, against how well they might by chance.

Arrays of `Maps` are rows × columns × channels, float32, with one entry for each cell. Lengths are in cells.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from sgh_build.instruments.pixels import Mask
from sgh_build.screens.layout.cells import Cells, Maps

Matrix: TypeAlias = NDArray[np.float64]

_LEAST_DEVIATION = 1e-3
"""Keeps the rounding errors of a constant feature, such as the hue of a grey image, from counting."""
_SHRINKAGE = 0.1
"""Added to a correlation matrix, so that small differences between like features are not blown up."""

# Seams
_SEAM_LENGTH = 8.0
"""The Gaussian, in cells, over which a step must persist along a row or column."""
_SEAM_HEIGHT = 1.8
"""How many times higher than the median step it must be: in all the tissue, and beside it."""
_SEAM_SURROUNDINGS = 11
"""The rows or columns that count as beside it. Boldly patterned tissue has high steps in all of them."""

# Arrangements
_FINE_SIGMA, _BROAD_SIGMA = 1.3, 16.0
"""The Gaussians, in cells, whose difference keeps what a generator inherits. It invents anything finer, and
anything broader is common to unrelated fields."""
_CONTRAST_REACH = 4.0
"""In cells. Evening out the contrast over this distance keeps one bold edge from deciding a match."""
_CONTRAST_FLOOR = 0.1
"""The share of the mean energy below which a quiet area is raised no further."""
_CLEAR_VARIANCE = 0.5
"""The variance in the band, against that from cell to cell, above which a mix of features counts in full."""
_GRAIN_WEIGHT = 0.7
"""Against colour and texture. Unrelated fields share their grain more often."""
TINY = 1e-12


def matrix_blur(maps: Maps, sigma: float) -> Maps:
    """Blur along rows and columns with a Gaussian, as two matrix products.

    It takes any number of channels. Unlike `pixels.gaussian_blur`, it reaches four sigma, and its mirrored
    border repeats the outermost cell.
    """
    return _matrix_blur_along(_matrix_blur_along(maps, sigma, 0), sigma, 1)


def _matrix_blur_along(maps: Maps, sigma: float, axis: int) -> Maps:
    """Smooth down the columns (axis 0) or along the rows (axis 1)."""
    stacked = maps if axis else maps.reshape(len(maps), -1)
    return (_gaussian(maps.shape[axis], sigma) @ stacked).reshape(maps.shape)


@lru_cache(256)
def _gaussian(length: int, sigma: float) -> Maps:
    return cast(Maps, ndimage.gaussian_filter1d(np.eye(length, dtype=np.float32), sigma, axis=0))


def _covariance(maps: Maps) -> Matrix:
    """Return the channels × channels covariance, taken about zero and not about the mean."""
    samples = maps.reshape(-1, maps.shape[-1])
    return (samples.T @ samples).astype(np.float64) / len(samples)


def _deviation_and_correlation(maps: Maps) -> tuple[Maps, Matrix]:
    """Return each channel's root mean square, and the channels' correlation matrix."""
    together = _covariance(maps)
    deviation = np.sqrt(np.diag(together) + _LEAST_DEVIATION**2)
    return deviation.astype(np.float32), together / np.outer(deviation, deviation)


def _inverse_root(matrix: Matrix, added: float = _SHRINKAGE) -> Matrix:
    """Return (matrix + added · I)^(−½), the symmetric root, which keeps each channel nearest its feature."""
    values, vectors = np.linalg.eigh(matrix)
    return cast(Matrix, (vectors / np.sqrt(values + added)) @ vectors.T)


def _mix_channels(maps: Maps, mixing: Matrix) -> Maps:
    """Multiply each cell's channels by a matrix."""
    return (maps.reshape(-1, len(mixing)) @ mixing.astype(np.float32)).reshape(maps.shape)


def _without_seams(maps: Maps, tissue: Mask) -> Maps:
    """Level out long straight steps, such as the seams of a mosaic or of a stitched scan.

    Any two seams match, and a seam is so bold that it drowns the tissue on either side of it.
    """
    if not tissue.any():
        return maps
    steps = np.stack([np.diff(maps, axis=axis, append=maps.take([-1], axis)) for axis in (0, 1)])
    deviation, correlation = _deviation_and_correlation(steps)
    white = _mix_channels(steps, _inverse_root(correlation) / deviation[:, None])
    heights = np.stack(
        [np.square(_matrix_blur_along(white[axis], _SEAM_LENGTH, 1 - axis)).mean(axis=-1) for axis in (0, 1)]
    )
    usual = np.median(heights[:, tissue]) + np.float32(1e-6)
    if heights.max() <= _SEAM_HEIGHT**2 * usual:
        return maps
    divergence = np.zeros_like(maps)
    for axis in (0, 1):
        beside = ndimage.median_filter(heights[axis], _SEAM_SURROUNDINGS, axes=[axis])
        limit = _SEAM_HEIGHT**2 * np.maximum(usual, beside)
        # A seam is an edge too, so it also marks the cells on either side.
        height = ndimage.maximum_filter1d(heights[axis], 3, axis)
        # Nothing is taken from a step up to the limit, and nearly all from one of twice that.
        excess = steps[axis] * (1 - np.square(limit / np.maximum(height, limit)))[..., None]
        divergence += np.diff(excess, axis=axis, prepend=np.float32(0))
    return maps - _integrated(divergence)


def _integrated(divergence: Maps) -> Maps:
    """Return the maps whose steps best fit those given: Poisson's equation, solved by cosine transform."""
    down, across = (2 * np.cos(np.pi * np.arange(side) / side) - 2 for side in divergence.shape[:2])
    laplacian = np.add.outer(down, across).astype(np.float32)
    laplacian[0, 0] = np.inf  # the mean is free
    return cast(Maps, fft.idctn(fft.dctn(divergence, axes=(0, 1)) / laplacian[..., None], axes=(0, 1)))


def arrangements(*images: Cells) -> list[Maps]:
    """Return each image's *arrangement*: band-passed features of even contrast, which are zero where flat.

    Each image's features are standardised, which removes any recolouring. Then all are mixed in one way, so
    that their channels can be compared. The grain's cosines and sines are the last channels.
    """
    levels, grain = zip(*map(_banded, images), strict=True)
    # The grain's cosines and sines share one mixing, which then holds in every orientation.
    both = zip(_mix_bands(levels), _mix_bands(grain), strict=True)
    return [
        _evened(np.dstack([own, _GRAIN_WEIGHT * turning.reshape(*own.shape[:2], -1)]))
        for own, turning in both
    ]


class _Band:
    """Features on the last axis: their part in the band, in units of their noise from cell to cell."""

    def __init__(self, band: Maps, noise: Maps) -> None:
        deviation, self.noise = _deviation_and_correlation(noise)
        self.maps = band / deviation


def _banded(cells: Cells) -> tuple[_Band, _Band]:
    """Band-pass the levels and the grain, without seams."""
    screenable, count = cells.screenable, cells.levels.shape[-1]
    features = _without_seams(np.dstack([cells.levels, cells.grain.reshape(*cells.shape, -1)]), screenable)
    smooth = matrix_blur(features, _FINE_SIGMA)
    parts = [
        each * screenable[..., None]
        for each in (smooth - matrix_blur(features, _BROAD_SIGMA), features - smooth)
    ]
    return (
        _Band(*(each[..., :count] for each in parts)),
        _Band(*(each[..., count:].reshape(cells.grain.shape) for each in parts)),
    )


def _mix_bands(bands: Sequence[_Band]) -> list[Maps]:
    """Mix the features, so that all patterns that stand clear of the noise count alike, and others little.

    These are maximum autocorrelation factors.
    """
    first = _inverse_root(np.mean([band.noise for band in bands], axis=0))
    signal = np.mean([_covariance(band.maps) for band in bands], axis=0)
    both = first @ _inverse_root(first @ signal @ first, _CLEAR_VARIANCE)
    return [_mix_channels(band.maps, both) for band in bands]


def _evened(maps: Maps) -> Maps:
    """Divide by the local contrast."""
    contrast = matrix_blur(_energy(maps)[..., None] / maps.shape[-1], _CONTRAST_REACH)
    return cast(Maps, maps / np.sqrt(contrast + _CONTRAST_FLOOR * contrast.mean() + TINY))


def _energy(maps: Maps) -> Maps:
    return cast(Maps, np.einsum("yxc,yxc->yx", maps, maps))


def score(first: Maps, second: Maps) -> float:
    """Return the correlation of two arrangements of one shape, in standard deviations of its value by chance.

    Chance does better where both vary in the same channels, at the same wavelengths or in the same cells,
    as stripes, lattices and tissue borders do. Each of the three overlaps multiplies the variance.
    """
    in_cells = _energy_overlap(first, second)
    if in_cells < TINY:
        return 0.0
    in_channels = float(np.vdot(_channel_shares(first), _channel_shares(second)))
    in_wavelengths = float(np.vdot(_spectrum(first), _spectrum(second))) * len(first) * len(first[0])
    return float(np.vdot(first, second)) / float(np.sqrt(in_cells * in_channels * in_wavelengths))


def rough_score(first: Maps, second: Maps) -> float:
    """Approximate `score` quickly, well enough to rank places of any size."""
    return float(np.vdot(first, second)) / float(np.sqrt(_energy_overlap(first, second) + TINY))


def _energy_overlap(first: Maps, second: Maps) -> float:
    return float(np.vdot(_energy(first), _energy(second)))


def _channel_shares(maps: Maps) -> Matrix:
    together = _covariance(maps)
    return cast(Matrix, together / np.trace(together))


def _spectrum(maps: Maps) -> Maps:
    power = np.square(np.abs(fft.fft2(maps, axes=(0, 1)))).sum(axis=-1)
    return cast(Maps, power / power.sum())
