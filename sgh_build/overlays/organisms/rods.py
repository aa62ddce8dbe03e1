"""The shape and the look of one rod.

Only arithmetic and square roots are used, which round alike on every machine, and of Python's random numbers
only `random()`, whose sequence is promised not to change.
"""

import math
from dataclasses import dataclass
from random import Random
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.interfaces import Box, Rgb

Axis: TypeAlias = NDArray[np.float64]
"""Points × 2: x and y in pixels, from one end of a rod to the other."""

AXIS_POINTS = 9
MIDDLE = AXIS_POINTS // 2
_THICKNESS_UM = (0.5, 0.9)
_BLUR_UM = (0.1, 0.5)
_STAIN = (0.2, 0.5)
_BEND = (0.15, 0.45)
_TWIST = (-0.45, 0.45)
"""Together they give commas, gull wings and shallow spirals."""


def between(random: Random, low: float, high: float) -> float:
    return low + (high - low) * random.random()


def curved_axis(random: Random, x: float, y: float, length_px: float) -> Axis:
    """A curve of this length with its middle at x and y, pointing any way."""
    bend, twist = between(random, *_BEND), between(random, *_TWIST)
    run, rise = _direction(random)
    points = []
    for step in range(-MIDDLE, MIDDLE + 1):
        along = step / MIDDLE
        aside = along * (bend * along + twist * (along * along - 0.6))
        points.append((along * run - aside * rise, along * rise + aside * run))
    curve = np.array(points)
    steps = np.diff(curve, axis=0)
    arc = math.fsum(np.sqrt(steps[:, 0] * steps[:, 0] + steps[:, 1] * steps[:, 1]))
    return curve * (length_px / arc) + (x, y)


def _direction(random: Random) -> tuple[float, float]:
    """A vector of any length, equally likely to point each way."""
    while True:
        run, rise = between(random, -1, 1), between(random, -1, 1)
        if 0.01 < run * run + rise * rise < 1:
            return run, rise


@dataclass(frozen=True)
class Look:
    thickness_um: float
    blur_um: float
    stain: float
    eosin: float
    """From 0, the blue-grey of haematoxylin, to 1, pink."""

    @classmethod
    def pick(cls, random: Random) -> "Look":
        return cls(*(round(between(random, *span), 3) for span in (_THICKNESS_UM, _BLUR_UM, _STAIN, (0, 1))))


def paint_rod(rgb: Rgb, axis: Axis, look: Look, um_per_px: float) -> Box:
    """Darken `rgb` in place, as a stained body in the light's path would. Return the box that holds the change."""
    radius = look.thickness_um / 2 / um_per_px
    soft = look.blur_um / um_per_px + 0.5  # a pixel's own width blurs too
    left, top = np.maximum(np.floor(axis.min(axis=0) - radius - soft), 0).astype(int).tolist()
    ends = np.minimum(np.ceil(axis.max(axis=0) + radius + soft) + 1, rgb.shape[1::-1])
    right, bottom = ends.astype(int).tolist()
    y, x = np.mgrid[top:bottom, left:right]
    distance = _distance_to_axis(x, y, axis)
    # The blurred profile of a bar is the difference of two soft edges, so defocus spreads and fades it.
    cover = _edge((distance + radius) / soft) - _edge((distance - radius) / soft)
    absorbed = np.array([0.9 - 0.4 * look.eosin, 1.0, 0.5 + 0.1 * look.eosin]) * look.stain
    patch = rgb[top:bottom, left:right]
    patch[...] = np.rint(patch * (1 - cover[..., None] * absorbed))
    return left, top, right - left, bottom - top


def _edge(position: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rises smoothly from 0 at −1 to 1 at 1."""
    share = position.clip(-1, 1)
    return 0.5 + share * (0.75 - 0.25 * share * share)


def _distance_to_axis(x: NDArray[np.int64], y: NDArray[np.int64], axis: Axis) -> NDArray[np.float64]:
    run, rise = np.diff(axis, axis=0).T
    off_x, off_y = x[..., None] - axis[:-1, 0], y[..., None] - axis[:-1, 1]
    along = ((off_x * run + off_y * rise) / (run * run + rise * rise)).clip(0, 1)
    off_x, off_y = off_x - along * run, off_y - along * rise
    distance: NDArray[np.float64] = np.sqrt((off_x * off_x + off_y * off_y).min(axis=-1))
    return distance
