"""Levels out long straight steps, such as the seams of a mosaic or of a stitched scan.

Any two seams match, and a seam is so bold that it drowns the tissue on either side of it.
"""

from typing import cast

import numpy as np
from scipy import fft, ndimage

from sgh_build.screens.layout.cells import Maps, Mask

ALONG = 4.0
"""The Gaussian, in cells, over which a step must persist along a row or column."""
BOLD = 2.5
"""How many times higher than the median step in tissue it must be."""


def without_seams(maps: Maps, tissue: Mask) -> Maps:
    """Subtract the bold steps from rows × columns × features."""
    steps = [
        ndimage.gaussian_filter1d(
            np.diff(maps, axis=axis, append=maps.take([-1], axis)), ALONG, axis=1 - axis
        )
        for axis in (0, 1)
    ]
    usual = np.abs(steps).mean(axis=(0, 1, 2)) + np.float32(1e-6)
    heights = np.square(steps / usual).mean(axis=-1)
    limit = BOLD**2 * np.median(heights[:, tissue]) + np.float32(1e-6)
    # Nothing is taken from a step up to the limit, and nearly all from one of twice that.
    excess = steps * (1 - np.square(limit / np.maximum(heights, limit)))[..., None]
    divergence = sum(np.diff(excess[axis], axis=axis, prepend=np.float32(0)) for axis in (0, 1))
    return maps - _integrated(cast(Maps, divergence))


def _integrated(divergence: Maps) -> Maps:
    """The maps whose steps are nearest to those given: Poisson's equation, solved by cosine transform."""
    down, across = (2 * np.cos(np.pi * np.arange(side) / side) - 2 for side in divergence.shape[:2])
    laplacian = np.add.outer(down, across).astype(np.float32)
    laplacian[0, 0] = np.inf  # the mean is free
    return cast(Maps, fft.idctn(fft.dctn(divergence, axes=(0, 1)) / laplacian[..., None], axes=(0, 1)))
