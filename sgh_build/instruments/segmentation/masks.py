"""Small operations on masks and planes of the map, with sizes in micrometres."""

from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.segmentation.stains import blurred
from sgh_build.instruments.segmentation.view import MAP_UM, resampled

Mask: TypeAlias = NDArray[np.bool_]

COARSE_UM = 4.0
"""Wide blurs are done on a grid of this size."""


def disc(radius_um: float, um_per_px: float = MAP_UM) -> NDArray[np.uint8]:
    radius = radius_um / um_per_px
    y, x = np.ogrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1]
    return np.asarray(x * x + y * y <= radius * (radius + 0.5), np.uint8)


def grown(mask: Mask, radius_um: float) -> Mask:
    return np.asarray(cv2.dilate(mask.view(np.uint8), disc(radius_um))).view(np.bool_)


def opened(mask: Mask, radius_um: float) -> Mask:
    """Without the parts that a disc of this radius cannot enter."""
    return grown(~grown(~mask, radius_um), radius_um)


def neighbourhood_mean(shares: NDArray[Any], sigma_um: float) -> NDArray[np.float32]:
    """The Gaussian average of a mask, or of a plane of values from 0 to 1."""
    coarse = resampled((shares * np.float32(65535)).astype(np.uint16), MAP_UM, COARSE_UM)
    smooth = blurred(coarse, sigma_um / COARSE_UM)
    return np.asarray(
        cv2.resize(smooth, shares.shape[::-1], interpolation=cv2.INTER_LINEAR_EXACT) / np.float32(65535)
    )
