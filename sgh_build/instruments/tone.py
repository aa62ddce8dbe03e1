"""The `tone` instrument: the share of pale pixels, and the mean absolute Laplacian of the grey image."""

import cv2

from sgh_build.instruments import PALE_LEVEL, TONE
from sgh_build.instruments.pixels import all_missing, to_grey, unmeasurable
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import LabelMap, Rgb, Values


class Tone:
    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        pass

    def measure(self, rgb: Rgb, label_map: LabelMap | None = None) -> Values:
        if missing := unmeasurable(rgb):
            return all_missing(TONE, missing)
        pale = cv2.inRange(rgb, (PALE_LEVEL,) * 3, (255,) * 3)
        laplacian = cv2.Laplacian(to_grey(rgb), cv2.CV_16S)
        return {
            "pale_fraction": cv2.countNonZero(pale) / pale.size,
            "detail": cv2.norm(laplacian, cv2.NORM_L1) / laplacian.size,
        }
