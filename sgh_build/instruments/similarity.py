"""Structural similarity at a fixed width."""

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from sgh_build.instruments import WIDTH_PX
from sgh_build.instruments.pixels import Plane, grey
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Missing, Rgb, Values

WINDOW_PX = 7


class Similarity:
    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        pass

    def compare(self, first: Rgb, second: Rgb) -> Values:
        if first.shape != second.shape:
            return {"ssim": Missing("the two images differ in size")}
        planes = _shrunk(first), _shrunk(second)
        if min(planes[0].shape) < WINDOW_PX:
            return {"ssim": Missing(f"the images are smaller than one {WINDOW_PX}-px window")}
        return {"ssim": float(structural_similarity(*planes, win_size=WINDOW_PX, data_range=255))}


def _shrunk(rgb: Rgb) -> Plane:
    height, width = rgb.shape[:2]
    if width <= WIDTH_PX:
        return grey(rgb)
    size = WIDTH_PX, max(1, round(height * WIDTH_PX / width))
    return np.asarray(cv2.resize(grey(rgb), size, interpolation=cv2.INTER_AREA))
