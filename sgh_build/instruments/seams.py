"""The `seams` instrument: the step in grey across each window border, over the steps beside it."""

import cv2
import numpy as np

from sgh_build.instruments import SEAMS, SeamParameters
from sgh_build.instruments.pixels import NOISE_STEP, Grey, all_missing, to_grey, unmeasurable
from sgh_build.parts.interfaces import LabelMap, Missing, Rgb, Values

_BESIDE_PX = np.array([-16, -8, 8, 16])
"""Multiples of 8, so that JPEG's blocks and a VAE's cells raise the border and its neighbours alike."""


class Seams:
    def __init__(self, parameters: SeamParameters, um_per_px: float) -> None:
        self._period = parameters.period_px

    def measure(self, rgb: Rgb, label_map: LabelMap | None = None) -> Values:
        if missing := unmeasurable(rgb):
            return all_missing(SEAMS, missing)
        plane = to_grey(rgb)
        values: dict[str, float | Missing] = {}
        for name, shift in (("seam_ratio", 0), ("seam_null", self._period // 2)):
            across, down = self._highest_ratio(plane.T, shift), self._highest_ratio(plane, shift)
            found = [ratio for ratio in (across, down) if not isinstance(ratio, Missing)]
            values |= {name: max(found) if found else across, f"{name}_x": across, f"{name}_y": down}
        return values

    def _highest_ratio(self, plane: Grey, shift: int) -> float | Missing:
        """Return the highest ratio among the rows that lie `shift` pixels before a border."""
        borders = np.arange(self._period, len(plane) - _BESIDE_PX.max(), self._period)
        if not borders.size:
            return Missing(f"no window border lies inside the image at a period of {self._period} px")
        return max(
            _step(plane, row)
            / float(np.mean([_step(plane, beside) for beside in row + _BESIDE_PX if beside]))
            for row in borders - shift
        )


def _step(plane: Grey, row: int) -> float:
    """Return the mean absolute difference, in grey levels, between a row and the one above, plus noise."""
    return cv2.norm(plane[row], plane[row - 1], cv2.NORM_L1) / len(plane[row]) + NOISE_STEP
