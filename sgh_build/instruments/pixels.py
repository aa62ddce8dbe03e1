"""Basic operations on images, and the tests that an image must pass before it is measured.

An image can be measured if it is large enough and not blank. Tissue features also need an H&E stain.
"""

from typing import Any, TypeAlias, TypeVar, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.declaration import Part
from sgh_build.parts.interfaces import Missing, Rgb, Values

Grey: TypeAlias = NDArray[np.uint8]
"""Height × width, grey levels from 0 to 255."""
Mask: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
_Image = TypeVar("_Image", bound=NDArray[Any])

MIN_SIDE_PX = 32
_MIN_SPREAD = 3.0
"""The standard deviation, in 8-bit levels, that scanner noise on empty glass stays under."""
_MIN_CHROMA = 3
"""Channels that all stay within this many levels of each other hold no stain colour."""
_SAMPLED_SIDE_PX = 256
NOISE_STEP = 0.5
"""Grey levels added to both of two steps before dividing them, so that empty glass reads 1 and not 0/0."""

# Ruifrok and Johnston (2001): each dye's red, green and blue densities.
HAEMATOXYLIN, EOSIN, DAB = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_PINK = np.cross(DAB, HAEMATOXYLIN) / np.linalg.norm(np.cross(DAB, HAEMATOXYLIN))
"""The direction of density that no mixture of haematoxylin and DAB has. Eosin has most of its own there."""

_LEAST_PINK = 0.025
"""In H&E, the pinkest tenth of the stained pixels have at least this share of density in that direction."""
_BLUE_RATIO = 1.2
"""Red density over green from which a pixel is bluer than haematoxylin."""
_MOST_BLUE = 1 / 3
"""The largest share of the stained pixels that may be so blue."""
_CELL_PX = 8
"""Hues are taken from means over cells, since JPEG makes those of single pixels wrong."""
_FAINTEST_DENSITY = 0.001


def to_grey(rgb: Rgb) -> Grey:
    """Convert an RGB image to ITU-R 601 luma: height × width, uint8."""
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))


def gaussian_blur(image: _Image, sigma_px: float) -> _Image:
    """Blur each channel with a Gaussian that is cut off at three sigma. Shape and dtype are kept.

    The borders are reflected. For uint8 and uint16, every CPU gives the same bits.
    """
    side = 2 * round(3 * sigma_px) + 1
    return cast(_Image, cv2.GaussianBlur(image, (side, side), sigma_px))


def magnitude(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """Return √(x² + y²) for each element. The last bits of `cv2.magnitude` differ from call to call."""
    return np.asarray(np.sqrt(x * x + y * y))


def unmeasurable(rgb: Rgb) -> Missing | None:
    """Return why an image is too small or too blank to measure, or None if it can be measured."""
    height, width = rgb.shape[:2]
    if min(height, width) < MIN_SIDE_PX:
        return Missing(f"the image is {width}×{height} px, and each side needs {MIN_SIDE_PX}")
    if cv2.meanStdDev(rgb)[1].max() < _MIN_SPREAD:
        return Missing("the image is blank")
    return None


def is_greyscale(rgb: Rgb) -> bool:
    """Return whether red and blue are within a few levels of green in every pixel."""
    step = max(1, min(rgb.shape[:2]) // _SAMPLED_SIDE_PX)
    # Nearly every image shows its colour in a sample, which spares a pass over all the pixels.
    return _channels_agree(rgb[::step, ::step]) and _channels_agree(rgb)


def _channels_agree(rgb: Rgb) -> bool:
    red, green, blue = cv2.split(rgb)
    return max(cv2.norm(red, green, cv2.NORM_INF), cv2.norm(blue, green, cv2.NORM_INF)) <= _MIN_CHROMA


def all_missing(part: Part, missing: Missing) -> Values:
    """Return the same missing value for every metric of a part."""
    return {metric.name: missing for metric in part.metrics}


def other_stain(rgb: Rgb) -> Missing | None:
    """Return why a colour image does not look like H&E, or None if it does.

    Only hues count, so fading changes little.
    """
    width, height = (side // _CELL_PX for side in rgb.shape[1::-1])
    whole = rgb[: height * _CELL_PX, : width * _CELL_PX]
    cells = _sample(np.asarray(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)))
    chroma = np.ptp(cells, axis=1)
    stained = cells[chroma >= np.percentile(chroma, 99.9) / 3]
    # The palest pixels may be tissue, or glass with the scanner's tint. Either reading may show H&E.
    return _other_hues(stained, np.full(3, 255.0)) and _other_hues(stained, _palest(_sample(rgb)))


def _other_hues(colours: NDArray[np.uint8], white: Floats) -> Missing | None:
    """Judge N × 3 stained colours by their optical densities against `white`."""
    density = np.maximum(np.log((white + 1) / (colours + 1.0)), _FAINTEST_DENSITY)
    if np.percentile(density @ _PINK / np.linalg.norm(density, axis=1), 90) < _LEAST_PINK:
        return Missing("it needs H&E, and the image shows no eosin")
    if np.mean(density[:, 0] > _BLUE_RATIO * density[:, 1]) > _MOST_BLUE:
        return Missing("it needs H&E, and much of the image is blue or green")
    return None


def _sample(rgb: Rgb) -> NDArray[np.uint8]:
    """Return an evenly spaced sample of the pixels, N × 3."""
    step = max(1, min(rgb.shape[:2]) // _SAMPLED_SIDE_PX)
    return rgb[::step, ::step].reshape(-1, 3)


def _palest(colours: NDArray[np.uint8]) -> Floats:
    """Return the mean colour of the 1% of N × 3 colours that have the most green."""
    green = colours[:, 1]
    return np.asarray(colours[green >= np.percentile(green, 99)].mean(axis=0))
