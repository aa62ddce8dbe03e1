"""Draws a segmentation over its field, so that a user can see what was counted."""

import cv2
import numpy as np

from sgh_build.instruments.segmentation import Segmentation
from sgh_build.parts.interfaces import Rgb

COLOURS = np.array(
    [
        (200, 200, 200),
        (86, 180, 233),
        (230, 159, 0),
        (0, 158, 115),
        (240, 228, 66),
        (213, 94, 0),
        (0, 80, 200),
    ],
    np.uint8,
)


def draw_segmentation(rgb: Rgb, segmentation: Segmentation) -> Rgb:
    return np.asarray(cv2.addWeighted(rgb, 0.6, COLOURS[segmentation.label_map()], 0.4, 0))
