"""Levels out long straight steps, such as the seams of a mosaic or of a stitched scan.

Any two seams match, and a seam is so bold that it drowns the tissue on either side of it.
"""

from typing import cast

import numpy as np
from scipy import fft, ndimage

from sgh_build.screens.layout.cells import Maps, Mask
from sgh_build.screens.layout.smoothing import blur_along
from sgh_build.screens.layout.whitening import deviation_and_correlation, inverse_root, mixed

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
