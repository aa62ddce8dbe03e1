"""The `similarity` instrument: the structural similarity (SSIM) of two images, in grey at a fixed width."""

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from sgh_build.instruments import WIDTH_PX
from sgh_build.instruments.pixels import Grey, to_grey
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Missing, Rgb, Values

_WINDOW_PX = 7


class Similarity:
    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        pass

    def compare(self, first: Rgb, second: Rgb) -> Values:
        if first.shape != second.shape:
            return {"ssim": Missing("the two images differ in size")}
        planes = _shrunk(first), _shrunk(second)
        if min(planes[0].shape) < _WINDOW_PX:
            return {"ssim": Missing(f"the images are smaller than one {_WINDOW_PX}-px window")}
        return {"ssim": float(structural_similarity(*planes, win_size=_WINDOW_PX, data_range=255))}


def _shrunk(rgb: Rgb) -> Grey:
    """Convert to grey, and reduce to `WIDTH_PX` if the image is wider."""
    height, width = rgb.shape[:2]
    if width <= WIDTH_PX:
        return to_grey(rgb)
    size = WIDTH_PX, max(1, round(height * WIDTH_PX / width))
    return np.asarray(cv2.resize(to_grey(rgb), size, interpolation=cv2.INTER_AREA))
