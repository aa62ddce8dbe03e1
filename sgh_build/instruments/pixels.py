"""What every instrument first asks of an image: is it large enough, not blank, and stained with H&E?"""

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


# Ruifrok and Johnston (2001): each dye's red, green and blue densities.
HAEMATOXYLIN, EOSIN, DAB = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_PINK = np.cross(DAB, HAEMATOXYLIN) / np.linalg.norm(np.cross(DAB, HAEMATOXYLIN))
"""The direction of density that no mixture of haematoxylin and DAB has. Eosin has most of its own there."""

LEAST_PINK = 0.025
"""The share of their density that the pinkest tenth of the stained pixels have in that direction."""
BLUE_RATIO = 1.2
"""Red density over green from which a pixel is bluer than haematoxylin."""
MOST_BLUE = 1 / 3
CELL_PX = 8
"""Hues are taken from means over cells, since JPEG makes those of single pixels wrong."""
FAINTEST_DENSITY = 0.001


def other_stain(rgb: Rgb) -> Missing | None:
    """Why a colour image does not look like H&E, or None. Only hues count, so fading changes little."""
    width, height = (side // CELL_PX for side in rgb.shape[1::-1])
    whole = rgb[: height * CELL_PX, : width * CELL_PX]
    cells = _sample(np.asarray(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)))
    chroma = np.ptp(cells, axis=1)
    stained = cells[chroma >= np.percentile(chroma, 99.9) / 3]
    # The palest pixels may be tissue, or glass with the scanner's tint. Either reading may show H&E.
    return _other_hues(stained, np.full(3, 255.0)) and _other_hues(stained, _palest(_sample(rgb)))


def _other_hues(colours: NDArray[np.uint8], white: NDArray[np.float64]) -> Missing | None:
    density = np.maximum(np.log((white + 1) / (colours + 1.0)), FAINTEST_DENSITY)
    if np.percentile(density @ _PINK / np.linalg.norm(density, axis=1), 90) < LEAST_PINK:
        return Missing("it needs H&E, and the image shows no eosin")
    if np.mean(density[:, 0] > BLUE_RATIO * density[:, 1]) > MOST_BLUE:
        return Missing("it needs H&E, and much of the image is blue or green")
    return None


def _sample(rgb: Rgb) -> NDArray[np.uint8]:
    step = max(1, min(rgb.shape[:2]) // SAMPLED_SIDE_PX)
    return rgb[::step, ::step].reshape(-1, 3)


def _palest(colours: NDArray[np.uint8]) -> NDArray[np.float64]:
    green = colours[:, 1]
    return np.asarray(colours[green >= np.percentile(green, 99)].mean(axis=0))
