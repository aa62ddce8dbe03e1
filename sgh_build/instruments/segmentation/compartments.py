"""Divides a field into background, lumina, epithelium and stroma, and finds its gland rings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.segmentation import nuclei as outlines
from sgh_build.instruments.segmentation.nuclei import Nuclei
from sgh_build.instruments.segmentation.stains import UNIT, ZERO, Fixed, Floats, Stains, blurred, fixed, ramp
from sgh_build.instruments.segmentation.view import MAP_UM, VIEW_UM, resampled
from sgh_build.parts.interfaces import LabelMap, Rgb, Tissue

Mask: TypeAlias = NDArray[np.bool_]

COARSE_UM = 4.0
"""Wide blurs are done on a grid of this size."""


def disc(radius_um: float, um_per_px: float = MAP_UM) -> NDArray[np.uint8]:
    radius = radius_um / um_per_px
    y, x = np.ogrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1]
    return np.asarray(x * x + y * y <= radius * (radius + 0.5), np.uint8)


def grown(mask: Mask, radius_um: float) -> Mask:
    return np.asarray(cv2.dilate(mask.view(np.uint8), disc(radius_um))).view(np.bool_)


def opened(mask: Mask, radius_um: float) -> Mask:
    """Without the parts that a disc of this radius cannot enter."""
    return grown(~grown(~mask, radius_um), radius_um)


def neighbourhood_mean(shares: NDArray[Any], sigma_um: float) -> NDArray[np.float32]:
    """The Gaussian average of a mask, or of a plane of values from 0 to 1."""
    coarse = resampled((shares * np.float32(65535)).astype(np.uint16), MAP_UM, COARSE_UM)
    smooth = blurred(coarse, sigma_um / COARSE_UM)
    return np.asarray(
        cv2.resize(smooth, shares.shape[::-1], interpolation=cv2.INTER_LINEAR_EXACT) / np.float32(65535)
    )


SPACE_SMOOTHING_UM = 1.0
GLASS_PERCENTILE = 1
DARKEST_GLASS = 0.15
"""As a share of the darkest ink. A field whose palest pixels are darker than this shows no glass."""
PADDING_RIM_UM = 5.0
"""Pure white is padding or an unscanned area. Neither it nor its blurred rim shows the slide's own glass."""
TISSUE_INK = 0.12
"""Pixels this far beyond the glass set the tissue's typical ink."""
PALE_RANGE = (0.42, 0.28)
"""From tissue to pale, as a share of the way from the glass to the typical tissue."""
THINNEST_SPACE_UM = 2.0
"""A radius. Narrower clefts belong to the tissue around them."""


def paleness(view: Rgb, stains: Stains) -> Floats:
    """On the map, from 0 in tissue to 1 in a space, judged against the field's own glass and tissue."""
    levels = fixed((255 - np.arange(256)) / stains.darkest_ink)
    green = resampled(np.ascontiguousarray(view[..., 1]), VIEW_UM, MAP_UM)
    ink = blurred(levels.take(green), SPACE_SMOOTHING_UM / MAP_UM)
    sample = ink[::2, ::2] / UNIT
    scanned = np.where(grown(ink == 0, PADDING_RIM_UM)[::2, ::2], DARKEST_GLASS, sample)
    glass = min(float(np.percentile(scanned, GLASS_PERCENTILE)), DARKEST_GLASS)
    tissue = sample[sample > glass + TISSUE_INK]
    if not tissue.size:
        return np.ones(ink.shape)
    return ramp((ink / UNIT - glass) / (np.median(tissue) - glass), *PALE_RANGE)


def find_spaces(pale: Floats) -> Mask:
    return opened(pale > 0.5, THINNEST_SPACE_UM)


WALL_UM = 7.0
"""The thickness of a row of nuclei."""

ROW_UM = 6.0
MIN_ROW_COVER = 0.3
NUCLEAR_GAP_UM = 5.0
"""A radius. Gaps between nuclei that are narrower than twice this are no way through a row."""
TALLEST_CELL_UM = 26.0
STEP_UM = 2.0
WIDE_SPACE_UM = 4.0

SHEET_UM = 10.0
LARGE_NUCLEUS_UM2 = (25.0, 45.0)
SMALL_NUCLEUS_WEIGHT = -0.6
BLUE_WEIGHT = 0.5
MIN_SHEET_SCORE = 0.17
LEAST_EXCESS = 0.008
"""Above 0, so that the middle of a wide space, where the excess is 0, is no sheet."""
THINNEST_SHEET_UM = 5.0


def find_epithelium(stains: Stains, nuclei: Nuclei, spaces: Mask, ring_interior: Mask) -> Mask:
    labels = outlines.fill((nuclei.polygons + 0.5) * VIEW_UM / MAP_UM - 0.5, spaces.shape)[0]
    cytoplasm = ring_interior | _lining(_painted(labels, nuclei.certainty), spaces)
    return grown(cytoplasm, WALL_UM) | _sheets(stains, nuclei, labels, spaces)


def _painted(labels: NDArray[np.int32], values: Floats) -> NDArray[np.float32]:
    return np.concatenate([[0], values]).astype(np.float32).take(labels)


def _lining(cover: NDArray[np.float32], spaces: Mask) -> Mask:
    """The band without nuclei that lies between a space and a row of them, at most one cell's height."""
    clear = ~grown(cover >= 0.5, NUCLEAR_GAP_UM)
    rows = grown(neighbourhood_mean(cover, ROW_UM) > MIN_ROW_COVER, NUCLEAR_GAP_UM)
    band = _spread(opened(spaces, WIDE_SPACE_UM), clear) & ~spaces
    return grown(band & _spread(rows, ~spaces), NUCLEAR_GAP_UM)


def _spread(start: Mask, through: Mask) -> Mask:
    """What can be reached from `start` within one cell's height, without leaving `through`."""
    reached, step = start.view(np.uint8), disc(STEP_UM)
    for _ in range(round(TALLEST_CELL_UM / STEP_UM)):
        reached = np.asarray(cv2.dilate(reached, step) & through.view(np.uint8))
    return reached.view(np.bool_)


def _sheets(stains: Stains, nuclei: Nuclei, labels: NDArray[np.int32], spaces: Mask) -> Mask:
    """Where large nuclei crowd together and the tissue is blue. Small ones speak for inflamed stroma."""
    large = ramp(nuclei.areas_um2, *LARGE_NUCLEUS_UM2)
    score = _painted(labels, nuclei.certainty * (large + SMALL_NUCLEUS_WEIGHT * (1 - large)))
    blue = resampled(stains.haematoxylin, VIEW_UM, MAP_UM) / np.float32(UNIT) - ZERO
    excess = (score + BLUE_WEIGHT * np.clip(blue, 0, 1) - MIN_SHEET_SCORE) * ~spaces
    # The excess lies between −2 and 2, and `neighbourhood_mean` takes 0 to 1.
    return opened(neighbourhood_mean(0.5 + excess / 4, SHEET_UM) > 0.5 + LEAST_EXCESS / 4, THINNEST_SHEET_UM)


MIN_LUMEN_UM2 = 100.0
MIN_LINING = 0.5
MAX_CUT_UM, MAX_CUT_SHARE = 200.0, 0.35
"""A space that the field's edge cuts is a lumen if epithelium lines it and the cut is this short, in itself
and as a share of the space's outline."""


def compartments(epithelium: Mask, spaces: Mask) -> LabelMap:
    count, labels, stats, _ = cv2.connectedComponentsWithStats(spaces.view(np.uint8), connectivity=4)
    shore = spaces & grown(~spaces, MAP_UM)
    shore_length = np.bincount(labels[shore], minlength=count)
    lined = np.bincount(labels[shore & epithelium], minlength=count) > MIN_LINING * shore_length
    cut = np.bincount(np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]), minlength=count)
    small = stats[:, cv2.CC_STAT_AREA] * MAP_UM**2 < MIN_LUMEN_UM2
    short_cut = cut < np.minimum(MAX_CUT_UM / MAP_UM, MAX_CUT_SHARE * (cut + shore_length))
    enclosed = (cut == 0) | (lined & short_cut)
    kinds = np.select(
        [small & lined, small, enclosed], [Tissue.VACUOLE, Tissue.STROMA, Tissue.LUMEN], Tissue.BACKGROUND
    )
    tissue = np.where(epithelium, np.uint8(Tissue.EPITHELIUM), np.uint8(Tissue.STROMA))
    return np.where(spaces, kinds.astype(np.uint8).take(np.asarray(labels, np.intp)), tissue)


# JOINED: Finds closed gland rings: compact holes in the network of haematoxylin.
#
# Whether a ring is closed depends on how dark a wall must be, and on how wide a gap may be bridged. So holes
# are found at many settings of both, and a ring's weight grows with the number at which it is closed.

GRID_UM = 2.0
RING_SMOOTHING_UM = 1.5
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
class GlandRings:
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


def find_rings(stains: Stains, paleness: Floats) -> GlandRings:
    plane = blurred(resampled(stains.haematoxylin, VIEW_UM, GRID_UM), RING_SMOOTHING_UM / GRID_UM)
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
    return GlandRings(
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
