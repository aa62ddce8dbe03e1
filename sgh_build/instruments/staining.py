"""Whether an image shows H&E, which the segmentation and the stain features assume."""

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import SAMPLED_SIDE_PX
from sgh_build.parts.interfaces import Missing, Rgb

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
