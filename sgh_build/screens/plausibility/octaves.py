"""How strong a tile's edges and spots are at each of five scales, each twice the last."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import grey, magnitude
from sgh_build.parts.interfaces import Rgb

OCTAVES = 5
FLOOR = 0.02
"""Grey levels added to each strength, so that a flat tile has ratios and logarithms."""


class Strength(NamedTuple):
    """Of one kind of detail, in grey levels. The two are close where the detail is spread evenly."""

    mean: float
    rms: float


class Octave(NamedTuple):
    edges: Strength
    """The gradient's length."""
    lines: Strength
    """The difference between the two principal curvatures."""
    dark_spots: Strength
    """The lesser curvature, where both are upward."""
    pale_spots: Strength
    """The same where both are downward."""


def octaves(rgb: Rgb) -> list[Octave]:
    """The levels of the grey tile's Gaussian pyramid, finest first."""
    levels = [grey(rgb).astype(np.float32)]
    while len(levels) < OCTAVES:
        levels.append(np.asarray(cv2.pyrDown(levels[-1])))
    return [_octave(level) for level in levels]


def _octave(plane: NDArray[np.float32]) -> Octave:
    x, y, xx, yy, xy = (
        cv2.Sobel(plane, cv2.CV_32F, *order, scale=0.25) for order in ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
    )
    total, difference = xx + yy, magnitude(xx - yy, 2 * xy)
    return Octave(
        edges=_strength(magnitude(x, y)),
        lines=_strength(difference),
        dark_spots=_strength(np.maximum(total - difference, 0)),
        pale_spots=_strength(np.maximum(-total - difference, 0)),
    )


def _strength(plane: NDArray[Any]) -> Strength:
    return Strength(float(plane.mean()) + FLOOR, float(np.square(plane).mean()) ** 0.5 + FLOOR)
