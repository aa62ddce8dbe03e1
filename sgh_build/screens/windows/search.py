"""Finds each window's best place in a reference."""

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.screens.confirmation import Grey


class WindowSearch:
    def __init__(self, windows: NDArray[np.uint8], threshold: float) -> None:
        self._windows = windows

    def best_places(self, reference: Grey) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        best = [cv2.minMaxLoc(cv2.matchTemplate(reference, w, cv2.TM_CCOEFF_NORMED)) for w in self._windows]
        return np.array([b[1] for b in best]), np.array([b[3] for b in best])
