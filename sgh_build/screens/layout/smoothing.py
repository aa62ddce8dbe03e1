"""Gaussian smoothing of cells. On grids this small, a matrix product is several times as fast as a filter."""

from functools import lru_cache
from typing import cast

import numpy as np
from scipy import ndimage

from sgh_build.screens.layout.cells import Maps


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
