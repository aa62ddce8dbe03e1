"""How well two grids of cells agree, and how well they might by chance."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy import fft

from sgh_build.screens.layout.cells import Cells, Maps
from sgh_build.screens.layout.seams import without_seams
from sgh_build.screens.layout.smoothing import blur
from sgh_build.screens.layout.whitening import (
    Matrix,
    covariance,
    deviation_and_correlation,
    inverse_root,
    mixed,
)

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
