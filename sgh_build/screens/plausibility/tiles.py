"""Finds where an image shows anything, and cuts tiles there."""

import math
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import grey
from sgh_build.parts.interfaces import Rgb

TILE_PX = 256
CELL_PX = 4
"""Averaging over a cell leaves a quarter of the sensor's noise."""
SURROUNDING_CELLS = 15
LEAST_CONTRAST = 6
"""In grey levels. Scanner noise and JPEG's blocks on empty glass stay under it."""
LEAST_TEXTURED = 0.05
"""An image with a smaller share of textured cells is blank. Dust and mottled glass come close to it."""


def textured_cells(rgb: Rgb) -> NDArray[np.bool_]:
    """Which cells stand out from their surroundings.

    The surroundings are a median, which follows a gradient or a step, and which a speck does not move.
    """
    width, height = (max(1, side // CELL_PX) for side in rgb.shape[1::-1])
    plane = grey(rgb)[: height * CELL_PX, : width * CELL_PX]
    cells = cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.absdiff(cells, cv2.medianBlur(cells, SURROUNDING_CELLS)) >= LEAST_CONTRAST)


def cut_tiles(rgb: Rgb, textured: NDArray[np.bool_], most: int) -> list[Rgb]:
    """Up to `most` tiles, spread over those with at least half the usual texture. A blank has none."""
    if textured.mean() < LEAST_TEXTURED:
        return []
    side = TILE_PX // CELL_PX
    shares = {
        (top, left): textured[top : top + side, left : left + side].mean()
        for top, left in product(*(_starts(length, side) for length in textured.shape))
    }
    least = sum(shares.values()) / len(shares) / 2
    corners = [(top * CELL_PX, left * CELL_PX) for (top, left), share in shares.items() if share >= least]
    count = min(most, len(corners))
    chosen = (corners[(2 * number + 1) * len(corners) // (2 * count)] for number in range(count))
    return [rgb[top : top + TILE_PX, left : left + TILE_PX] for top, left in chosen]


def mirrored(rgb: Rgb, side: int = TILE_PX) -> Rgb:
    """Grown to at least this side with its own mirror images."""
    return np.pad(rgb, [*((0, max(side - length, 0)) for length in rgb.shape[:2]), (0, 0)], "symmetric")


def _starts(length: int, side: int) -> list[int]:
    """Of tiles that cover a length, overlapping as they must."""
    return [int(start) for start in np.linspace(0, max(length - side, 0), math.ceil(length / side))]
