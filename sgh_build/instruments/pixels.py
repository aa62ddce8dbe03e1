"""What every instrument first asks of an image."""

from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.declaration import Part
from sgh_build.parts.interfaces import Missing, Rgb, Values

Plane: TypeAlias = NDArray[np.uint8]

MIN_SIDE_PX = 32
MIN_SPREAD = 3.0
"""The standard deviation, in 8-bit levels, that scanner noise on empty glass stays under."""
MIN_CHROMA = 3
"""Channels that all stay within this many levels of each other hold no stain colour."""
SAMPLED_SIDE_PX = 256
NOISE_STEP = 0.5
"""Grey levels added to both of two steps before dividing them, so that empty glass reads 1 and not 0/0."""


def grey(rgb: Rgb) -> Plane:
    """ITU-R 601 luma, 0 to 255."""
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))


def magnitude(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """Not `cv2.magnitude`, whose last bits differ from one call to the next."""
    return np.asarray(np.sqrt(x * x + y * y))


def unmeasurable(rgb: Rgb) -> Missing | None:
    """Why a tiny or blank image has no values, or None for any other image."""
    height, width = rgb.shape[:2]
    if min(height, width) < MIN_SIDE_PX:
        return Missing(f"the image is {width}×{height} px, and each side needs {MIN_SIDE_PX}")
    if cv2.meanStdDev(rgb)[1].max() < MIN_SPREAD:
        return Missing("the image is blank")
    return None


def is_greyscale(rgb: Rgb) -> bool:
    step = max(1, min(rgb.shape[:2]) // SAMPLED_SIDE_PX)
    # Nearly every image shows its colour in a sample, which spares a pass over all the pixels.
    return _channels_agree(rgb[::step, ::step]) and _channels_agree(rgb)


def _channels_agree(rgb: Rgb) -> bool:
    red, green, blue = cv2.split(rgb)
    return max(cv2.norm(red, green, cv2.NORM_INF), cv2.norm(blue, green, cv2.NORM_INF)) <= MIN_CHROMA


def all_missing(part: Part, missing: Missing) -> Values:
    return {metric.name: missing for metric in part.metrics}
