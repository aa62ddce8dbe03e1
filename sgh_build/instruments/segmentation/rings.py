"""Finds closed gland rings: compact holes in the network of haematoxylin.

Whether a ring is closed depends on how dark a wall must be, and on how wide a gap may be bridged. So holes
are found at many settings of both, and a ring's weight grows with the number at which it is closed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.segmentation.masks import Mask, disc
from sgh_build.instruments.segmentation.stains import UNIT, ZERO, Fixed, Floats, Stains, blurred, ramp
from sgh_build.instruments.segmentation.view import VIEW_UM, resampled

GRID_UM = 2.0
SMOOTHING_UM = 1.5
BRIDGES_UM = (4.0, 6.0, 8.0)
"""Walls are thickened by each of these, which closes gaps of twice that between a gland's nuclei."""
LEVELS = tuple(level / 1000 for level in range(200, 725, 25))
"""Of haematoxylin, where 1 is the darkest nuclei."""
SETTINGS_RAMP = (0.5, 8.0)
"""At how many settings a hole must be closed to count at all, and to count as one whole ring."""
DEPTH_RAMP = (0.5, 1.5)
"""A hole's radius inside the thickened walls, in bridges. Scattered nuclei leave shallow holes by chance."""
AREA_RAMP_UM2 = (300.0, 800.0)
SOLIDITY_RAMP = (0.65, 0.92)
WALL = disc(4.0, GRID_UM)
WALL_CONTRAST_RAMP = (0.04, 0.16)
"""How much more haematoxylin the wall holds than the hole."""
WALL_COVER_RAMP = (0.33, 0.63)
"""The share of the wall that reaches the level without being thickened. A few stray nuclei make no wall."""
LUMEN_RAMP_UM2 = (10.0, 70.0)


@dataclass(frozen=True)
class Rings:
    """One entry for each hole at each setting."""

    weights: Floats
    """The entries of one sure ring add up to about 1."""
    lumen: Floats
    """How surely it encloses a pale lumen, from 0 to 1."""
    areas_um2: Floats
    solidity: Floats
    interior: Mask
    """On the map: inside a ring of weight one half or more."""


@dataclass(frozen=True)
class _Hole:
    box: tuple[slice, slice]
    inside: Mask
    weight: float
    solidity: float


def find_rings(stains: Stains, paleness: Floats) -> Rings:
    plane = blurred(resampled(stains.haematoxylin, VIEW_UM, GRID_UM), SMOOTHING_UM / GRID_UM)
    holes: list[_Hole] = []
    for bridge_um in BRIDGES_UM:
        bridge = disc(bridge_um, GRID_UM)
        thickened = cv2.dilate(plane, bridge)
        for level in LEVELS:
            holes += _holes(plane, thickened, bridge, round((ZERO + level) * UNIT))

    closed = np.zeros(plane.shape)
    for hole in holes:
        closed[hole.box] += hole.weight * hole.inside
    # A hole shares its ring with those at other settings, whose weights have added up in its pixels.
    settings = np.array([closed[hole.box][hole.inside].mean() for hole in holes])
    pale = _resized(paleness, plane.shape)
    return Rings(
        weights=np.array([hole.weight for hole in holes]) / settings * ramp(settings, *SETTINGS_RAMP),
        lumen=ramp(np.array([pale[h.box][h.inside].sum() for h in holes]) * GRID_UM**2, *LUMEN_RAMP_UM2),
        areas_um2=np.array([np.count_nonzero(hole.inside) for hole in holes]) * GRID_UM**2,
        solidity=np.array([hole.solidity for hole in holes]),
        interior=_resized(closed >= sum(SETTINGS_RAMP) / 2, paleness.shape) > 0.5,
    )


def _holes(plane: Fixed, thickened: NDArray[Any], bridge: NDArray[np.uint8], level: int) -> Iterator[_Hole]:
    """Each gap that the thickened walls enclose and that could be a gland, grown back to the real walls."""
    gaps = thickened < level
    _, labels, stats, _ = cv2.connectedComponentsWithStats(gaps.view(np.uint8), connectivity=4)
    left, top, width, height, pixels = stats.T
    enclosed = (left > 0) & (top > 0) & (left + width < gaps.shape[1]) & (top + height < gaps.shape[0])
    reach, radius = len(bridge) // 2, np.sqrt(pixels / np.pi)
    size = ramp(radius / reach, *DEPTH_RAMP) * ramp(np.pi * ((radius + reach) * GRID_UM) ** 2, *AREA_RAMP_UM2)
    margin = reach + len(WALL) // 2
    for label in np.flatnonzero((size * enclosed)[1:]) + 1:
        box = np.s_[
            max(top[label] - margin, 0) : top[label] + height[label] + margin,
            max(left[label] - margin, 0) : left[label] + width[label] + margin,
        ]
        inside = cv2.dilate((labels[box] == label).view(np.uint8), bridge)
        solidity = _solidity(inside)
        if weight := float(size[label] * ramp(solidity, *SOLIDITY_RAMP) * _walled(plane[box], inside, level)):
            yield _Hole(box, np.asarray(inside).view(np.bool_), weight, solidity)


def _walled(plane: Fixed, inside: NDArray[Any], level: int) -> float:
    wall = plane[cv2.dilate(inside, WALL) > inside]
    contrast = (wall.sum() / len(wall) - cv2.mean(plane, inside)[0]) / UNIT
    cover = np.count_nonzero(wall >= level) / len(wall)
    return float(ramp(contrast, *WALL_CONTRAST_RAMP) * ramp(cover, *WALL_COVER_RAMP))


def _solidity(region: NDArray[Any]) -> float:
    """A connected region's area, less any islands in it, over that of its convex hull."""
    hull = cv2.convexHull(cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0])
    # The hull joins pixel centres, so half a pixel is added all round it.
    return cv2.countNonZero(region) / (cv2.contourArea(hull) + sum(cv2.boundingRect(hull)[2:]) - 1)


def _resized(shares: Floats | Mask, shape: tuple[int, ...]) -> Floats:
    levels = (shares * 255).astype(np.uint8)
    return np.asarray(cv2.resize(levels, shape[::-1], interpolation=cv2.INTER_LINEAR_EXACT) / 255)
