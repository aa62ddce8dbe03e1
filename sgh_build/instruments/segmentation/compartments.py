"""Divides a field into background, lumina, epithelium and stroma, and finds its gland rings.

Masks and planes are on the map, at `MAP_UM` µm/px, unless a docstring says otherwise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import Floats, Mask, gaussian_blur
from sgh_build.instruments.segmentation.nuclei import Nuclei, fill
from sgh_build.instruments.segmentation.stains import UNIT, ZERO, Fixed, Stains, fixed, ramp
from sgh_build.instruments.segmentation.view import MAP_UM, VIEW_UM, resampled
from sgh_build.parts.interfaces import LabelMap, Rgb, Tissue

_COARSE_UM = 4.0
"""Wide blurs are done on a grid of this size."""

# Pale spaces
_SPACE_SMOOTHING_UM = 1.0
_GLASS_PERCENTILE = 1
_DARKEST_GLASS = 0.15
"""As a share of the darkest ink. A field whose palest pixels are darker than this shows no glass."""
_PADDING_RIM_UM = 5.0
"""Pure white is padding or an unscanned area. Neither it nor its blurred rim shows the slide's own glass."""
_TISSUE_INK = 0.12
"""Pixels this far beyond the glass set the tissue's typical ink."""
_PALE_RANGE = (0.42, 0.28)
"""From tissue to pale, as a share of the way from the glass to the typical tissue."""
_THINNEST_SPACE_UM = 2.0
"""A radius. Narrower clefts belong to the tissue around them."""

# Epithelium
_WALL_UM = 7.0
"""The thickness of a row of nuclei."""

_ROW_UM = 6.0
_MIN_ROW_COVER = 0.3
_NUCLEAR_GAP_UM = 5.0
"""A radius. Gaps between nuclei that are narrower than twice this are no way through a row."""
_TALLEST_CELL_UM = 26.0
_STEP_UM = 2.0
_WIDE_SPACE_UM = 4.0

_SHEET_UM = 10.0
_LARGE_NUCLEUS_UM2 = (25.0, 45.0)
_SMALL_NUCLEUS_WEIGHT = -0.6
_BLUE_WEIGHT = 0.5
_MIN_SHEET_SCORE = 0.17
_LEAST_EXCESS = 0.008
"""Above 0, so that the middle of a wide space, where the excess is 0, is no sheet."""
_THINNEST_SHEET_UM = 5.0

# Lumina
_MIN_LUMEN_UM2 = 100.0
_MIN_LINING = 0.5
_MAX_CUT_UM, _MAX_CUT_SHARE = 200.0, 0.35
"""A space that the field's edge cuts is a lumen if epithelium lines it and the cut is this short, in itself
and as a share of the space's outline."""

# Gland rings
_GRID_UM = 2.0
"""The pixel size at which rings are found."""
_RING_SMOOTHING_UM = 1.5
_BRIDGES_UM = (4.0, 6.0, 8.0)
"""Walls are thickened by each of these, which closes gaps of twice that between a gland's nuclei."""
_LEVELS = tuple(level / 1000 for level in range(200, 725, 25))
"""The haematoxylin that a wall must reach, where 1 is that of the darkest nuclei."""
_SETTINGS_RAMP = (0.5, 8.0)
"""At how many settings a hole must be closed to count at all, and to count as one whole ring."""
_DEPTH_RAMP = (0.5, 1.5)
"""A hole's radius inside the thickened walls, in bridges. Scattered nuclei leave shallow holes by chance."""
_AREA_RAMP_UM2 = (300.0, 800.0)
_SOLIDITY_RAMP = (0.65, 0.92)
_WALL_CONTRAST_RAMP = (0.04, 0.16)
"""How much more haematoxylin the wall holds than the hole."""
_WALL_COVER_RAMP = (0.33, 0.63)
"""The share of the wall that reaches the level without being thickened. A few stray nuclei make no wall."""
_LUMEN_RAMP_UM2 = (10.0, 70.0)


@cache
def _disc(radius_um: float, um_per_px: float = MAP_UM) -> NDArray[np.uint8]:
    """Return a disc as a uint8 structuring element."""
    radius = radius_um / um_per_px
    y, x = np.ogrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1]
    return np.asarray(x * x + y * y <= radius * (radius + 0.5), np.uint8)


_RING_WALL = _disc(4.0, _GRID_UM)
"""Dilating a hole by this gives its wall."""


def dilated(mask: Mask, radius_um: float) -> Mask:
    """Dilate a mask by a disc."""
    return np.asarray(cv2.dilate(mask.view(np.uint8), _disc(radius_um))).view(np.bool_)


def _opened(mask: Mask, radius_um: float) -> Mask:
    """Remove the parts of a mask that a disc of this radius cannot enter."""
    return dilated(~dilated(~mask, radius_um), radius_um)


def neighbourhood_mean(shares: NDArray[Any], sigma_um: float) -> NDArray[np.float32]:
    """Return the Gaussian average, as float32 from 0 to 1, of a mask or of values in that range."""
    coarse = resampled((shares * np.float32(65535)).astype(np.uint16), MAP_UM, _COARSE_UM)
    smooth = gaussian_blur(coarse, sigma_um / _COARSE_UM)
    return np.asarray(
        cv2.resize(smooth, shares.shape[::-1], interpolation=cv2.INTER_LINEAR_EXACT) / np.float32(65535)
    )


def paleness(view: Rgb, stains: Stains) -> Floats:
    """Return a plane that is 0 in tissue and 1 in a space, judged by the field's own glass and tissue."""
    levels = fixed((255 - np.arange(256)) / stains.darkest_ink)
    green = resampled(np.ascontiguousarray(view[..., 1]), VIEW_UM, MAP_UM)
    ink = gaussian_blur(levels.take(green), _SPACE_SMOOTHING_UM / MAP_UM)
    sample = ink[::2, ::2] / UNIT
    scanned = np.where(dilated(ink == 0, _PADDING_RIM_UM)[::2, ::2], _DARKEST_GLASS, sample)
    glass = min(float(np.percentile(scanned, _GLASS_PERCENTILE)), _DARKEST_GLASS)
    tissue = sample[sample > glass + _TISSUE_INK]
    if not tissue.size:
        return np.ones(ink.shape)
    return ramp((ink / UNIT - glass) / (np.median(tissue) - glass), *_PALE_RANGE)


def find_spaces(pale: Floats) -> Mask:
    """Return the mask of pale spaces, without thin clefts."""
    return _opened(pale > 0.5, _THINNEST_SPACE_UM)


def find_epithelium(stains: Stains, nuclei: Nuclei, spaces: Mask, ring_interior: Mask) -> Mask:
    """Return the mask of epithelium: gland walls, the lining of spaces, and sheets of large nuclei."""
    labels = fill((nuclei.polygons + 0.5) * VIEW_UM / MAP_UM - 0.5, spaces.shape)[0]
    cytoplasm = ring_interior | _lining(_painted(labels, nuclei.certainty), spaces)
    return dilated(cytoplasm, _WALL_UM) | _sheets(stains, nuclei, labels, spaces)


def _painted(labels: NDArray[np.int32], values: Floats) -> NDArray[np.float32]:
    """Give each labelled pixel its outline's value, and the others 0."""
    return np.concatenate([[0], values]).astype(np.float32).take(labels)


def _lining(cover: NDArray[np.float32], spaces: Mask) -> Mask:
    """Return the band without nuclei between a space and a row of nuclei, at most one cell high."""
    clear = ~dilated(cover >= 0.5, _NUCLEAR_GAP_UM)
    rows = dilated(neighbourhood_mean(cover, _ROW_UM) > _MIN_ROW_COVER, _NUCLEAR_GAP_UM)
    band = _reachable(_opened(spaces, _WIDE_SPACE_UM), clear) & ~spaces
    return dilated(band & _reachable(rows, ~spaces), _NUCLEAR_GAP_UM)


def _reachable(start: Mask, through: Mask) -> Mask:
    """Return what can be reached from `start` within one cell's height, without leaving `through`."""
    reached, step = start.view(np.uint8), _disc(_STEP_UM)
    for _ in range(round(_TALLEST_CELL_UM / _STEP_UM)):
        reached = np.asarray(cv2.dilate(reached, step) & through.view(np.uint8))
    return reached.view(np.bool_)


def _sheets(stains: Stains, nuclei: Nuclei, labels: NDArray[np.int32], spaces: Mask) -> Mask:
    """Return where large nuclei crowd and the tissue is blue. Small nuclei suggest inflamed stroma."""
    large = ramp(nuclei.areas_um2, *_LARGE_NUCLEUS_UM2)
    score = _painted(labels, nuclei.certainty * (large + _SMALL_NUCLEUS_WEIGHT * (1 - large)))
    blue = resampled(stains.haematoxylin, VIEW_UM, MAP_UM) / np.float32(UNIT) - ZERO
    excess = (score + _BLUE_WEIGHT * np.clip(blue, 0, 1) - _MIN_SHEET_SCORE) * ~spaces
    # The excess lies between −2 and 2, and `neighbourhood_mean` takes 0 to 1.
    return _opened(
        neighbourhood_mean(0.5 + excess / 4, _SHEET_UM) > 0.5 + _LEAST_EXCESS / 4, _THINNEST_SHEET_UM
    )


def compartments(epithelium: Mask, spaces: Mask) -> LabelMap:
    """Return the uint8 `Tissue` of each pixel, without nuclei.

    A small space is a vacuole if epithelium lines it, and otherwise stroma. A larger one is a lumen if it
    is enclosed, and otherwise background.
    """
    count, labels, stats, _ = cv2.connectedComponentsWithStats(spaces.view(np.uint8), connectivity=4)
    border = spaces & dilated(~spaces, MAP_UM)
    border_length = np.bincount(labels[border], minlength=count)
    lined = np.bincount(labels[border & epithelium], minlength=count) > _MIN_LINING * border_length
    cut = np.bincount(np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]), minlength=count)
    small = stats[:, cv2.CC_STAT_AREA] * MAP_UM**2 < _MIN_LUMEN_UM2
    short_cut = cut < np.minimum(_MAX_CUT_UM / MAP_UM, _MAX_CUT_SHARE * (cut + border_length))
    enclosed = (cut == 0) | (lined & short_cut)
    kinds = np.select(
        [small & lined, small, enclosed], [Tissue.VACUOLE, Tissue.STROMA, Tissue.LUMEN], Tissue.BACKGROUND
    )
    tissue = np.where(epithelium, np.uint8(Tissue.EPITHELIUM), np.uint8(Tissue.STROMA))
    return np.where(spaces, kinds.astype(np.uint8).take(np.asarray(labels, np.intp)), tissue)


@dataclass(frozen=True)
class GlandRings:
    """The gland rings of a field. Each array but `interior` has an entry for each hole at each setting."""

    weights: Floats
    """The entries of one sure ring add up to about 1."""
    lumen: Floats
    """How surely the hole holds a pale lumen, from 0 to 1."""
    areas_um2: Floats
    solidity: Floats
    interior: Mask
    """The pixels of the map that lie inside a ring of weight one half or more."""


@dataclass(frozen=True)
class _Hole:
    box: tuple[slice, slice]
    inside: Mask
    weight: float
    solidity: float


def find_rings(stains: Stains, paleness: Floats) -> GlandRings:
    """Find closed gland rings, which are compact holes in the network of haematoxylin.

    Whether a ring is closed depends on how dark a wall must be, and on how wide a gap may be bridged. So
    holes are found at many settings of both, and a ring's weight grows with the number at which it is
    closed.
    """
    plane = gaussian_blur(resampled(stains.haematoxylin, VIEW_UM, _GRID_UM), _RING_SMOOTHING_UM / _GRID_UM)
    holes: list[_Hole] = []
    for bridge_um in _BRIDGES_UM:
        bridge = _disc(bridge_um, _GRID_UM)
        thickened = cv2.dilate(plane, bridge)
        for level in _LEVELS:
            holes += _holes(plane, thickened, bridge, round((ZERO + level) * UNIT))

    closed = np.zeros(plane.shape)
    for hole in holes:
        closed[hole.box] += hole.weight * hole.inside
    # A hole shares its ring with those at other settings, whose weights have added up in its pixels.
    settings = np.array([closed[hole.box][hole.inside].mean() for hole in holes])
    pale = _resized(paleness, plane.shape)
    return GlandRings(
        weights=np.array([hole.weight for hole in holes]) / settings * ramp(settings, *_SETTINGS_RAMP),
        lumen=ramp(
            np.array([pale[hole.box][hole.inside].sum() for hole in holes]) * _GRID_UM**2, *_LUMEN_RAMP_UM2
        ),
        areas_um2=np.array([np.count_nonzero(hole.inside) for hole in holes]) * _GRID_UM**2,
        solidity=np.array([hole.solidity for hole in holes]),
        interior=_resized(closed >= sum(_SETTINGS_RAMP) / 2, paleness.shape) > 0.5,
    )


def _holes(plane: Fixed, thickened: NDArray[Any], bridge: NDArray[np.uint8], level: int) -> Iterator[_Hole]:
    """Yield each gap that the thickened walls enclose and that could be a gland, grown back to the walls."""
    gaps = _enclosed(thickened < level)
    reach = len(bridge) // 2
    if not _size_score(cv2.countNonZero(gaps), reach):  # Even all together are too small.
        return
    _, labels, stats, _ = cv2.connectedComponentsWithStats(gaps, connectivity=4)
    left, top, width, height, pixels = stats.T
    size = _size_score(pixels, reach)
    margin = reach + len(_RING_WALL) // 2
    for label in np.flatnonzero(size[1:]) + 1:
        box = np.s_[
            max(top[label] - margin, 0) : top[label] + height[label] + margin,
            max(left[label] - margin, 0) : left[label] + width[label] + margin,
        ]
        inside = cv2.dilate((labels[box] == label).view(np.uint8), bridge)
        solidity = _solidity(inside)
        if weight := float(
            size[label] * ramp(solidity, *_SOLIDITY_RAMP) * _wall_score(plane[box], inside, level)
        ):
            yield _Hole(box, np.asarray(inside).view(np.bool_), weight, solidity)


def _enclosed(mask: Mask) -> NDArray[np.uint8]:
    """Return the regions of a mask that do not touch its border, as ones."""
    framed = cv2.copyMakeBorder(mask.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=1)
    cv2.floodFill(framed, None, (0, 0), 0)
    return np.asarray(framed[1:-1, 1:-1], np.uint8)


def _size_score(pixels: Any, reach: int) -> Floats:
    """Score gaps of so many pixels from 0 to 1, by their depth and by their area once grown back."""
    radius = np.sqrt(pixels / np.pi)
    area_um2 = np.pi * ((radius + reach) * _GRID_UM) ** 2
    return ramp(radius / reach, *_DEPTH_RAMP) * ramp(area_um2, *_AREA_RAMP_UM2)


def _wall_score(plane: Fixed, inside: NDArray[Any], level: int) -> float:
    """Score a hole's wall from 0 to 1, by its contrast with the hole and by how complete it is."""
    wall = plane[cv2.dilate(inside, _RING_WALL) > inside]
    contrast = (wall.sum() / len(wall) - cv2.mean(plane, inside)[0]) / UNIT
    cover = np.count_nonzero(wall >= level) / len(wall)
    return float(ramp(contrast, *_WALL_CONTRAST_RAMP) * ramp(cover, *_WALL_COVER_RAMP))


def _solidity(region: NDArray[Any]) -> float:
    """Return a connected region's area, less any islands in it, over that of its convex hull."""
    hull = cv2.convexHull(cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0])
    # The hull joins pixel centres, so half a pixel is added all round it.
    return cv2.countNonZero(region) / (cv2.contourArea(hull) + sum(cv2.boundingRect(hull)[2:]) - 1)


def _resized(shares: Floats | Mask, shape: tuple[int, ...]) -> Floats:
    """Resize values from 0 to 1 in 8-bit steps, which every CPU interpolates alike."""
    levels = (shares * 255).astype(np.uint8)
    return np.asarray(cv2.resize(levels, shape[::-1], interpolation=cv2.INTER_LINEAR_EXACT) / 255)
