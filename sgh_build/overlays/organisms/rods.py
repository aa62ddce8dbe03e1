"""The shape and the look of one rod.

Only arithmetic and square roots are used, which round alike on every machine, and of Python's random numbers
only `random()`, whose sequence is promised not to change.
"""

from dataclasses import dataclass
from random import Random
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.interfaces import Box, Rgb

Axis: TypeAlias = NDArray[np.float64]
"""Points × 2: x and y in pixels, from one end of a rod to the other."""

MIDDLE = 4
"""The index of an axis's middle point."""
_THICKNESS_UM = (0.5, 0.9)
_BLUR_UM = (0.1, 0.5)
_STAIN = (0.2, 0.5)
_BEND = (0.15, 0.45)
_TWIST = (-0.45, 0.45)
"""Together they give commas, gull wings and shallow spirals."""


def between(random: Random, span: tuple[float, float], count: int) -> NDArray[np.float64]:
    low, high = span
    return np.array([low + (high - low) * random.random() for _ in range(count)])


def curved_axes(random: Random, lengths_px: NDArray[np.float64]) -> NDArray[np.float64]:
    """An `Axis` of each length, with its middle at the origin, pointing any way."""
    bend, twist, bearing = (
        between(random, span, len(lengths_px))[:, None] for span in (_BEND, _TWIST, (-1, 1))
    )
    # Doubling the angle of (1, bearing) twice goes once round the circle, with no trigonometry.
    run, rise = 1 - bearing * bearing, 2 * bearing
    run, rise = run * run - rise * rise, 2 * run * rise
    along = np.arange(-MIDDLE, MIDDLE + 1) / MIDDLE
    aside = along * (bend * along + twist * (along * along - 0.6))
    x, y = along * run - aside * rise, along * rise + aside * run
    arcs = np.sqrt(np.diff(x) * np.diff(x) + np.diff(y) * np.diff(y)).cumsum(axis=1)[:, -1]  # summed in order
    return np.asarray(np.stack([x, y], axis=-1) * (lengths_px / arcs)[:, None, None])


@dataclass(frozen=True)
class Look:
    thickness_um: float
    blur_um: float
    stain: float
    eosin: float
    """From 0, the blue-grey of haematoxylin, to 1, pink."""

    @classmethod
    def pick(cls, random: Random) -> "Look":
        spans = _THICKNESS_UM, _BLUR_UM, _STAIN, (0, 1)
        return cls(*(round(between(random, span, 1).item(), 3) for span in spans))


def paint_rod(rgb: Rgb, axis: Axis, look: Look, um_per_px: float) -> Box:
    """Darken `rgb` in place, as a stained body in the light's path would. Return the box of the change."""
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
    share: NDArray[np.float64] = position.clip(-1, 1)
    return 0.5 + share * (0.75 - 0.25 * share * share)


def _distance_to_axis(x: NDArray[np.int64], y: NDArray[np.int64], axis: Axis) -> NDArray[np.float64]:
    run, rise = np.diff(axis, axis=0).T
    off_x, off_y = x[..., None] - axis[:-1, 0], y[..., None] - axis[:-1, 1]
    along = ((off_x * run + off_y * rise) / (run * run + rise * rise)).clip(0, 1)
    off_x, off_y = off_x - along * run, off_y - along * rise
    distance: NDArray[np.float64] = np.sqrt((off_x * off_x + off_y * off_y).min(axis=-1))
    return distance
