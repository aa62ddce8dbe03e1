"""Brings a field to the one scale and orientation in which it is segmented."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.interfaces import Rgb

Image = TypeVar("Image", bound=NDArray[Any])

VIEW_UM = 0.5
"""The pixel size at which nuclei are traced."""
MAP_UM = 1.0
"""The pixel size of the map of glands, lumina and stroma."""


@dataclass(frozen=True)
class Orientation:
    """The flip or quarter turn that sets a field upright: mirrored first, then transposed.

    Unlike `parts.turns.turned`, it makes contiguous copies with OpenCV, and can be undone.
    """

    mirror_x: bool
    mirror_y: bool
    transpose: bool

    @classmethod
    def upright(cls, rgb: Rgb) -> "Orientation":
        """Return the orientation that lays a field on its long side, brighter half to the lower right.

        All eight versions of a field come to the same pixels, so no tie is broken by how it was saved.
        """
        height, width = rgb.shape[:2]
        rows = rgb.reshape(height, -1)
        across = _first_moment(
            cv2.reduce(rows, 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S).reshape(width, 3).sum(axis=1)
        )
        down = _first_moment(cv2.reduce(rows, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel())
        return cls(across < 0, down < 0, (height, abs(down)) > (width, abs(across)))

    def apply(self, image: Image) -> Image:
        return self._transposed(self._mirrored(image))

    def undo(self, image: Image) -> Image:
        return self._mirrored(self._transposed(image))

    def undo_angle(self, degrees: float) -> float:
        """Convert the angle of an axis, from 0 to 180°, from the upright field to the original."""
        turned = 90 - degrees if self.transpose else degrees
        return (-turned if self.mirror_x != self.mirror_y else turned) % 180

    def _mirrored(self, image: Image) -> Image:
        code = {(True, True): -1, (True, False): 1, (False, True): 0}.get((self.mirror_x, self.mirror_y))
        return image if code is None else cast("Image", cv2.flip(image, code))

    def _transposed(self, image: Image) -> Image:
        return cast("Image", cv2.transpose(image)) if self.transpose else image


def _first_moment(profile: NDArray[Any]) -> int:
    """Return the first moment about the middle, in integers so that mirroring negates it exactly."""
    return int(profile.astype(np.int64) @ np.arange(1 - len(profile), len(profile), 2))


def resampled(image: Image, from_um: float, to_um: float) -> Image:
    """Resample an integer image to another pixel size. Both steps are exact, and so alike on every CPU."""
    width, height = (max(1, round(side * from_um / to_um)) for side in image.shape[1::-1])
    factor = math.ceil(to_um / from_um)
    fine: Any = image
    if image.shape[:2] != (height * factor, width * factor):
        fine = cv2.resize(image, (width * factor, height * factor), interpolation=cv2.INTER_LINEAR_EXACT)
    return cast("Image", cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA))
