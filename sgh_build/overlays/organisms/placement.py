"""The shape of a rod, and where in an image's bright spaces clusters of them can lie.

Every machine gives the same result. Spaces are found in whole numbers. Rods use only arithmetic and square
roots, and of Python's random numbers only `random()`, whose sequence is promised not to change.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import Mask
from sgh_build.overlays.organisms import OrganismParameters
from sgh_build.overlays.organisms.morphology import dilate, erode, large_pieces, opened
from sgh_build.parts.interfaces import Box, Rgb

Axis: TypeAlias = NDArray[np.float64]
"""Points × 2: x and y in pixels, from one end of a rod to the other."""

# Tissue and spaces
_DIMMEST_GLASS = 205
"""The green of empty glass is taken as no lower, so that a field full of tissue shows no space."""
_TINTED, _STAINED, _DARK = 0.935, 0.91, 0.62
"""Shares of the glass's green, under which a pixel may be the soft edge of a cell, has stain, and is dark."""
_NUCLEAR = 0.72
"""The share of the glass's red under which a pixel may be a nucleus. Eosin lets red through."""
_SMOOTHING_UM = 0.45
_WISP_UM = 5.5
_NUCLEUS_UM = 1.2
"""Radii: of the noise that is averaged, of a disc too wide for mucus, and of one that a nucleus holds."""
_PINHOLE_UM2 = 6.0
"""Pale cytoplasm has clear specks up to this size."""
_CLEARING_UM = 2.5
"""A rod lies only where a disc of this radius fits between stained things, and so not between fibres."""
_MOST_CRAMPED = 0.45
"""A space in more of which that disc does not fit is loose stroma, or a plug of mucus."""
_CELL_HEIGHT_UM = 48.0
"""The apex of a tall columnar cell is up to this far from a nucleus."""
_SMALLEST_TISSUE_UM2 = 600.0
"""A shed cell or a clump of debris is smaller."""
_NEAR_DOUBT_UM, _FAR_DOUBT_UM = 0.15, 0.6
"""Rods keep this far inside the band. The edge is found where stain starts to show, a little outside it."""
_FRAME_UM = 3.0
"""Kept clear along the image's border, beyond which there may be anything."""

MIDDLE = 4
"""The index of an axis's middle point."""
# The ranges from which a rod's look is drawn
_THICKNESS_UM = (0.5, 0.9)
_BLUR_UM = (0.1, 0.5)
_STAIN = (0.2, 0.5)
_BEND = (0.15, 0.45)
_TWIST = (-0.45, 0.45)
"""Together they give commas, gull wings and shallow spirals."""

# Clusters
_ROD_GAP_UM = 0.9
"""Between the axes of two rods, so that each can be seen and counted."""
_REACH_UM_PER_ROD = 2.1
"""A cluster spreads this far each way along the tissue, for each rod in it."""
_TRIES_PER_ROD = 130


@dataclass(frozen=True)
class Space:
    """One bright space: its number in `Spaces.labels`, its box in pixels, and its unstained area."""

    label: int
    box: Box
    area_um2: float


@dataclass(frozen=True)
class Spaces:
    """The bright spaces that qualify, in reading order, and where in them a rod may lie."""

    qualifying: tuple[Space, ...]
    labels: NDArray[np.int32]
    tissue: Mask
    band: Mask
    """Where a rod's axis may pass."""


def _find_spaces(rgb: Rgb, um_per_px: float, parameters: OrganismParameters) -> Spaces:
    """Find the tissue in an RGB image, and the bright spaces beside it.

    Mucus and debris also take up stain, so darkness alone does not make tissue. Tissue is thick, comes in
    large pieces, and has nuclei near by.
    """
    green = _box_mean(rgb[..., 1], um_per_px)
    glass = _glass(green)
    stained = green < _STAINED * glass
    px_um2 = um_per_px * um_per_px
    solid = opened(~large_pieces(~stained, _PINHOLE_UM2 / px_um2), _WISP_UM / um_per_px)
    tissue = large_pieces(solid, _SMALLEST_TISSUE_UM2 / px_um2)
    clear = opened(~stained, _CLEARING_UM / um_per_px)

    gaps = opened(~tissue, _CLEARING_UM / um_per_px)  # a crack does not join a cleft to a lumen
    count, found, boxes, _ = cv2.connectedComponentsWithStats(gaps.view(np.uint8), connectivity=4)
    labels = np.asarray(found, np.int32)
    area = boxes[:, cv2.CC_STAT_AREA]
    stained_px, hole_px, cramped_px = (
        np.bincount(labels[mask & gaps], minlength=count)
        for mask in (stained, solid | (green < _DARK * glass), ~clear)
    )
    bright_um2 = (area - stained_px) * px_um2
    qualifies = bright_um2 >= parameters.min_lumen_um2
    qualifies &= (hole_px <= parameters.max_dark_share * area) & (cramped_px <= _MOST_CRAMPED * area)
    qualifies[0] = False  # all that is no gap
    spaces = [
        Space(int(n), tuple(boxes[n, :4].tolist()), float(bright_um2[n])) for n in np.flatnonzero(qualifies)
    ]
    spaces.sort(key=lambda space: (space.box[1], space.box, space.area_um2))
    if not spaces:
        return Spaces((), labels, tissue, np.zeros_like(gaps))

    band = _beside(tissue, parameters.max_distance_um - _FAR_DOUBT_UM, um_per_px)
    near_px = (parameters.min_distance_um + _NEAR_DOUBT_UM) / um_per_px + 0.5
    band &= erode(clear & (green >= _TINTED * glass), near_px)
    nuclei = erode(_box_mean(rgb[..., 0], um_per_px) < _NUCLEAR * glass, _NUCLEUS_UM / um_per_px) & tissue
    band &= _near(nuclei, _CELL_HEIGHT_UM, um_per_px)
    frame = round(_FRAME_UM / um_per_px)
    band[:frame] = band[-frame:] = band[:, :frame] = band[:, -frame:] = False
    return Spaces(tuple(spaces), labels, tissue, band)


def _to_edge_um(squared_px: NDArray[np.float32], um_per_px: float) -> NDArray[np.float32]:
    """The tissue's edge lies half a pixel short of its nearest pixel's centre."""
    return (np.sqrt(squared_px) - np.float32(0.5)) * np.float32(um_per_px)


def _beside(tissue: Mask, distance_um: float, um_per_px: float) -> Mask:
    """Return the tissue, and all within this distance of its edge."""
    squares = np.arange(int(distance_um / um_per_px + 2) ** 2, dtype=np.float32)
    return dilate(tissue, _radius(_to_edge_um(squares, um_per_px) <= distance_um))


def _radius(within: Mask) -> float:
    """Return the radius that takes in just those of the squared distances 0, 1, 2, … that are `within`.

    Dividing by the scale would round otherwise, and so move the rods of stored builds.
    """
    return float(np.sqrt(np.count_nonzero(within) - 0.5))


def _box_mean(channel: NDArray[np.uint8], um_per_px: float) -> NDArray[np.uint8]:
    """Average over a small square, in integers."""
    side = 2 * int(_SMOOTHING_UM / um_per_px) + 1
    total = cv2.boxFilter(np.ascontiguousarray(channel), cv2.CV_32S, (side, side), normalize=False)
    return (np.asarray(total, np.int32) // (side * side)).astype(np.uint8)


def _glass(green: NDArray[np.uint8]) -> int:
    """Return the green of the empty slide: the level that the brightest 0.5% of the image reaches."""
    sample = green[::2, ::2].ravel()
    below = np.cumsum(np.bincount(sample, minlength=256))
    return max(_DIMMEST_GLASS, int(np.searchsorted(below, 0.995 * len(sample))))


def _near(mask: Mask, distance_um: float, um_per_px: float) -> Mask:
    """Dilate a mask by a long distance, to within a µm."""
    step = max(1, int(1 / um_per_px))
    squares = np.arange(int(distance_um / (step * um_per_px) + 2) ** 2, dtype=np.float32)
    within = squares * (step * um_per_px * step * um_per_px) <= distance_um * distance_um
    near = dilate(mask[::step, ::step], _radius(within))
    return near.repeat(step, axis=0).repeat(step, axis=1)[: mask.shape[0], : mask.shape[1]]


def _uniform(random: Random, span: tuple[float, float], count: int) -> NDArray[np.float64]:
    """Draw `count` numbers uniformly from a span."""
    low, high = span
    return np.array([low + (high - low) * random.random() for _ in range(count)])


def _curved_axes(random: Random, lengths_px: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return an `Axis` of each length, with its middle at the origin, pointing any way."""
    bend, twist, bearing = (
        _uniform(random, span, len(lengths_px))[:, None] for span in (_BEND, _TWIST, (-1, 1))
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
class RodLook:
    """How one rod is drawn."""

    thickness_um: float
    blur_um: float
    stain: float
    """The share of the green light that the rod absorbs."""
    eosin: float
    """From 0, the blue-grey of haematoxylin, to 1, pink."""

    @classmethod
    def pick(cls, random: Random) -> "RodLook":
        spans = _THICKNESS_UM, _BLUR_UM, _STAIN, (0, 1)
        return cls(*(round(_uniform(random, span, 1).item(), 3) for span in spans))


def paint_rod(rgb: Rgb, axis: Axis, look: RodLook, um_per_px: float) -> Box:
    """Darken `rgb` in place, as a stained body in the light's path would. Return the box of the change."""
    radius = look.thickness_um / 2 / um_per_px
    soft = look.blur_um / um_per_px + 0.5  # a pixel's own width blurs too
    left, top = np.maximum(np.floor(axis.min(axis=0) - radius - soft), 0).astype(int).tolist()
    ends = np.minimum(np.ceil(axis.max(axis=0) + radius + soft) + 1, rgb.shape[1::-1])
    right, bottom = ends.astype(int).tolist()
    y, x = np.mgrid[top:bottom, left:right]
    distance = _distance_to_axis(x, y, axis)
    # The blurred profile of a bar is the difference of two soft edges, so defocus spreads and fades it.
    cover = _soft_step((distance + radius) / soft) - _soft_step((distance - radius) / soft)
    absorbed = np.array([0.9 - 0.4 * look.eosin, 1.0, 0.5 + 0.1 * look.eosin]) * look.stain
    patch = rgb[top:bottom, left:right]
    patch[...] = np.rint(patch * (1 - cover[..., None] * absorbed))
    return left, top, right - left, bottom - top


def _soft_step(position: NDArray[np.float64]) -> NDArray[np.float64]:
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


@dataclass(frozen=True)
class PlacedRod:
    axis: Axis
    length_um: float


@dataclass(frozen=True)
class Site:
    """A place for one cluster. `centre` is its x and y in pixels."""

    centre: NDArray[np.intp]
    spots: NDArray[np.intp]
    """x and y of the pixels near by where the middle of a rod may lie."""
    fitted: tuple[PlacedRod, ...] = ()
    """A cluster that is known to fit."""


@dataclass(frozen=True)
class Lumen:
    space: Space
    sites: tuple[Site, ...]


@dataclass(frozen=True)
class _Tries:
    """Rods to try at a site, each with its middle at the origin."""

    places: NDArray[np.float64]
    """Where each goes among the site's spots, from 0 to 1."""
    lengths_um: NDArray[np.float64]
    axes: NDArray[np.float64]


class SurveyedImage:
    """An image's lumina, and the sites in them where clusters of rods can lie.

    The sites do not depend on the seed, and each is kept only once a full cluster has been fitted into it.
    So any seed can draw as many rods as `capacity` says.
    """

    def __init__(self, rgb: Rgb, um_per_px: float, parameters: OrganismParameters) -> None:
        self._um_per_px, self._parameters = um_per_px, parameters
        self.spaces: Spaces = _find_spaces(rgb, um_per_px, parameters)
        taken: list[Site] = []
        lumina = (Lumen(space, tuple(self._sites(space, taken))) for space in self.spaces.qualifying)
        self.lumina = tuple(lumen for lumen in lumina if lumen.sites)

    @property
    def capacity(self) -> int:
        return sum(len(lumen.sites) for lumen in self.lumina) * self._parameters.cluster_size

    def to_tissue_um(self, x: int, y: int) -> float:
        """Return the distance to the tissue's edge from a pixel in the band, or next to it."""
        reach = int(self._parameters.max_distance_um / self._um_per_px) + 3
        left, top = max(0, x - reach), max(0, y - reach)
        rows, columns = np.nonzero(self.spaces.tissue[top : y + reach + 1, left : x + reach + 1])
        squares = (rows + top - y) ** 2 + (columns + left - x) ** 2
        return float(_to_edge_um(squares.astype(np.float32), self._um_per_px).min())

    def arrange(self, site: Site, random: Random) -> tuple[PlacedRod, ...]:
        """Place a full cluster at a site: a new one if enough of the tries fit, or else the known one."""
        return self._arrange(site, self._draw_tries(random))

    def _draw_tries(self, random: Random) -> _Tries:
        count = self._parameters.cluster_size * _TRIES_PER_ROD
        places = _uniform(random, (0, 1), count)
        lengths_um = _uniform(random, (self._parameters.min_length_um, self._parameters.max_length_um), count)
        return _Tries(places, lengths_um, _curved_axes(random, lengths_um / self._um_per_px))

    @cached_property
    def _survey_tries(self) -> _Tries:
        """The tries that every site is tested with."""
        return self._draw_tries(Random(0))

    def _arrange(self, site: Site, tries: _Tries) -> tuple[PlacedRod, ...]:
        wanted, gap = self._parameters.cluster_size, _ROD_GAP_UM / self._um_per_px
        axes = tries.axes + site.spots[(len(site.spots) * tries.places).astype(np.intp), None]
        left = np.flatnonzero(self._fit(axes, site))
        placed: list[PlacedRod] = []
        while len(left) and len(placed) < wanted:
            placed.append(PlacedRod(axes[left[0]], float(tries.lengths_um[left[0]])))
            left = left[~_within(axes[left, :, None], placed[-1].axis, gap).any(axis=(1, 2))]
        return tuple(placed) if len(placed) == wanted else site.fitted

    def _sites(self, space: Space, taken: list[Site]) -> Iterator[Site]:
        """Go down the space's band, and add to `taken` each site that is clear of the others."""
        left, top, width, height = space.box
        window = slice(top, top + height), slice(left, left + width)
        own_band = self.spaces.band[window] & (self.spaces.labels[window] == space.label)
        spots = np.argwhere(own_band)[:, ::-1] + (left, top)
        spacing = self._parameters.cluster_spacing_um / self._um_per_px
        reach = _REACH_UM_PER_ROD * max(self._parameters.cluster_size, 3) / self._um_per_px
        free = spots
        for site in taken:
            free = free[~_within(free, site.centre, spacing)]
        while len(free):
            site = Site(free[0].copy(), spots[_within(spots, free[0], reach)])
            if fitted := self._arrange(site, self._survey_tries):
                taken.append(replace(site, fitted=fitted))
                yield taken[-1]
            free = free[~_within(free, site.centre, spacing if fitted else reach / 2)]

    def _fit(self, axes: NDArray[np.float64], site: Site) -> Mask:
        """Return which axes lie wholly in the band, and keep to the site's half of the way to the next."""
        height, width = self.spaces.band.shape
        columns, rows = np.moveaxis(np.rint(axes).astype(np.intp), -1, 0)
        own_half = (self._parameters.cluster_spacing_um - _ROD_GAP_UM) / 2 / self._um_per_px
        in_band = self.spaces.band[rows.clip(0, height - 1), columns.clip(0, width - 1)]
        return np.asarray((in_band & _within(axes, site.centre, own_half)).all(axis=1))


def _within(points: NDArray[Any], others: NDArray[Any], distance: float) -> Mask:
    """Return which points are nearer than `distance` to the others. Both hold x and y on their last axis."""
    off_x, off_y = points[..., 0] - others[..., 0], points[..., 1] - others[..., 1]
    near: Mask = off_x * off_x + off_y * off_y < distance * distance
    return near
