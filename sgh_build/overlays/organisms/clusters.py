"""Where clusters of rods can lie.

The sites do not depend on the seed, and each is kept only once a full cluster has been fitted into it.
That is what makes an image's capacity a promise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray

from sgh_build.overlays.organisms import OrganismParameters
from sgh_build.overlays.organisms.rods import Axis, between, curved_axis
from sgh_build.overlays.organisms.spaces import Space, Spaces, find_spaces
from sgh_build.parts.interfaces import Rgb

_EDGE_DOUBT_UM = 0.3
"""Rods keep this far inside the band, since the tissue's edge is known no better."""
_ROD_GAP_UM = 1.0
"""Between the axes of two rods, so that each can be seen and counted."""
_REACH_UM_PER_ROD = 1.6
_TRIES_PER_ROD = 40
_FRAME_UM = 3.0
"""Kept clear along the image's border, beyond which there may be anything."""


@dataclass(frozen=True)
class Placed:
    axis: Axis
    length_um: float


@dataclass(frozen=True)
class Site:
    x: int
    y: int
    spots: NDArray[np.intp]
    """x and y of the pixels near by where the middle of a rod may lie."""
    fitted: tuple[Placed, ...] = ()
    """A cluster that is known to fit."""


@dataclass(frozen=True)
class Lumen:
    space: Space
    sites: tuple[Site, ...]


class Ground:
    """One image, surveyed for rods."""

    def __init__(self, rgb: Rgb, um_per_px: float, parameters: OrganismParameters) -> None:
        self._um_per_px, self._parameters = um_per_px, parameters
        self.spaces: Spaces = find_spaces(rgb, um_per_px, parameters)
        self._band = self._find_band()
        taken: list[Site] = []
        lumina = (Lumen(space, tuple(self._sites(space, taken))) for space in self.spaces.qualifying)
        self.lumina = tuple(lumen for lumen in lumina if lumen.sites)

    @property
    def capacity(self) -> int:
        return sum(len(lumen.sites) for lumen in self.lumina) * self._parameters.cluster_size

    def arrange(self, site: Site, random: Random) -> tuple[Placed, ...]:
        """A full cluster at the site: a new one if it fits in a fair number of tries, or else the known one."""
        wanted = self._parameters.cluster_size
        placed: list[Placed] = []
        for _ in range(wanted * _TRIES_PER_ROD):
            x, y = site.spots[int(random.random() * len(site.spots))].tolist()
            length_um = between(random, self._parameters.min_length_um, self._parameters.max_length_um)
            axis = curved_axis(random, x, y, length_um / self._um_per_px)
            if self._fits(axis, site, placed):
                placed.append(Placed(axis, length_um))
                if len(placed) == wanted:
                    return tuple(placed)
        return site.fitted

    def _find_band(self) -> NDArray[np.bool_]:
        to_tissue = self.spaces.to_tissue
        band = to_tissue >= self._parameters.min_distance_um + _EDGE_DOUBT_UM
        band &= to_tissue <= self._parameters.max_distance_um - _EDGE_DOUBT_UM
        frame = round(_FRAME_UM / self._um_per_px)
        band[:frame] = band[-frame:] = band[:, :frame] = band[:, -frame:] = False
        return band

    def _sites(self, space: Space, taken: list[Site]) -> Iterator[Site]:
        """Go down the space's band in reading order, and add to `taken` each site that is clear of the others."""
        left, top, width, height = space.box
        window = slice(top, top + height), slice(left, left + width)
        spots = np.argwhere(self._band[window] & (self.spaces.labels[window] == space.label))[:, ::-1] + (
            left,
            top,
        )
        spacing = self._parameters.cluster_spacing_um / self._um_per_px
        reach = _REACH_UM_PER_ROD * max(self._parameters.cluster_size, 3) / self._um_per_px
        free = spots
        for site in taken:
            free = free[~_within(free, site.x, site.y, spacing)]
        while len(free):
            x, y = free[0].tolist()
            site = Site(x, y, spots[_within(spots, x, y, reach)])
            if fitted := self.arrange(site, Random(0)):
                taken.append(Site(x, y, site.spots, fitted))
                yield taken[-1]
            free = free[~_within(free, x, y, spacing if fitted else reach / 2)]

    def _fits(self, axis: Axis, site: Site, others: list[Placed]) -> bool:
        columns, rows = np.rint(axis).astype(np.intp).T
        height, width = self._band.shape
        if not self._band[rows.clip(0, height - 1), columns.clip(0, width - 1)].all():
            return False
        gap = _ROD_GAP_UM / self._um_per_px
        # Each cluster keeps to its own half of the spacing, so that two never touch.
        own_half = (self._parameters.cluster_spacing_um / self._um_per_px - gap) / 2
        if not _within(axis, site.x, site.y, own_half).all():
            return False
        return not any(_within(other.axis, axis[:, :1], axis[:, 1:], gap).any() for other in others)


def _within(
    points: NDArray[np.intp] | Axis, x: float | Axis, y: float | Axis, distance: float
) -> NDArray[np.bool_]:
    off_x, off_y = points[:, 0] - x, points[:, 1] - y
    return off_x * off_x + off_y * off_y < distance * distance
