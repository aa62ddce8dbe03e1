"""The `plausibility` screen's verdict."""

from collections.abc import Sequence

import cv2
import numpy as np

from sgh_build.instruments.pixels import grey
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Arrays, Reference, Rgb, Screen, Screened, Subject

MOST_EMPTY = 0.95
DETAIL_FLOOR = 1.5
LEAST_COARSE_SHARE = 0.25


class PlausibilityScreen(Screen):
    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        """The screen has no settings, and the references arrive at the images' scale."""

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        return [_screened(subject.pixels()) for subject in subjects]


def _screened(rgb: Rgb) -> Screened:
    plane = grey(rgb).astype(np.float32)
    coarse = cv2.blur(plane, (4, 4))
    detail = coarse - cv2.blur(coarse, (15, 15))
    empty = float(np.mean(cv2.blur(detail**2, (15, 15)) < DETAIL_FLOOR**2))
    failure = ""
    if empty > MOST_EMPTY:
        failure = "it is blank"
    elif coarse.var() < LEAST_COARSE_SHARE * plane.var():
        failure = "it is noise"
    return Screened({"empty_share": empty}, (), 1.0, failure=failure)
