"""Cuts an image into the square tiles that are worth embedding."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from sgh_build.parts.interfaces import Box, Rgb

PATCH = 16
"""Flatness is judged in squares of this many pixels."""
FLAT_DEVIATION = 2.0
"""In grey levels. Bare glass varies less."""
LEAST_TISSUE = 0.1
"""A tile with a smaller share of textured patches looks like any other empty tile, whoever's it is."""


def tile_boxes(rgb: Rgb, tile_px: int) -> list[Box]:
    """A grid from the top left, whose last row and column are moved in to end at the border.

    Tiles shrink to the shorter side of an image that is too small for them.
    """
    height, width = rgb.shape[:2]
    side = min(tile_px, height, width)
    if side < PATCH:
        return []
    tops, lefts = ([*range(0, length - side, side), length - side] for length in (height, width))
    boxes = [(left, top, side, side) for top, left in product(tops, lefts)]
    return [box for box in boxes if _textured_share(crop(rgb, box)) >= LEAST_TISSUE]


def crop(rgb: Rgb, box: Box) -> Rgb:
    x, y, width, height = box
    return rgb[y : y + height, x : x + width]


def covered_share(rgb: Rgb, boxes: Sequence[Box]) -> float:
    covered = np.zeros(rgb.shape[:2], np.uint8)
    for box in boxes:
        crop(covered, box)[:] = 1
    return float(covered.mean())


def _textured_share(tile: Rgb) -> float:
    count = len(tile) // PATCH
    grey = cv2.cvtColor(tile[: count * PATCH, : count * PATCH], cv2.COLOR_RGB2GRAY)
    deviations = grey.reshape(count, PATCH, count, PATCH).std(axis=(1, 3), dtype=np.float32)
    return float(np.mean(deviations >= FLAT_DEVIATION))
