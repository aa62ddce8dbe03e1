"""Where clusters of rods can lie.

The sites do not depend on the seed, and each is kept only once a full cluster has been fitted into it.
That is what makes an image's capacity a promise.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgh_build.overlays.organisms import OrganismParameters
from sgh_build.overlays.organisms.rods import Axis, between, curved_axes
from sgh_build.overlays.organisms.spaces import Mask, Space, Spaces, find_spaces
from sgh_build.parts.interfaces import Rgb

_ROD_GAP_UM = 0.9
"""Between the axes of two rods, so that each can be seen and counted."""
_REACH_UM_PER_ROD = 2.1
"""A cluster spreads this far each way along the tissue, for each rod in it."""
_TRIES_PER_ROD = 130


@dataclass(frozen=True)
class Placed:
    axis: Axis
    length_um: float


@dataclass(frozen=True)
class Site:
    centre: NDArray[np.intp]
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
        taken: list[Site] = []
        lumina = (Lumen(space, tuple(self._sites(space, taken))) for space in self.spaces.qualifying)
        self.lumina = tuple(lumen for lumen in lumina if lumen.sites)

    @property
    def capacity(self) -> int:
        return sum(len(lumen.sites) for lumen in self.lumina) * self._parameters.cluster_size

    def arrange(self, site: Site, random: Random) -> tuple[Placed, ...]:
        """A full cluster at the site: a new one if enough of the tries fit, or else the known one."""
        wanted, gap = self._parameters.cluster_size, _ROD_GAP_UM / self._um_per_px
        tries = wanted * _TRIES_PER_ROD
        middles = site.spots[between(random, (0, len(site.spots)), tries).astype(np.intp)]
        lengths_um = between(random, (self._parameters.min_length_um, self._parameters.max_length_um), tries)
        axes = curved_axes(random, lengths_um / self._um_per_px) + middles[:, None]
        left = np.flatnonzero(self._fit(axes, site))
        placed: list[Placed] = []
        while len(left) and len(placed) < wanted:
            placed.append(Placed(axes[left[0]], float(lengths_um[left[0]])))
            left = left[~_within(axes[left, :, None], placed[-1].axis, gap).any(axis=(1, 2))]
        return tuple(placed) if len(placed) == wanted else site.fitted

    def _sites(self, space: Space, taken: list[Site]) -> Iterator[Site]:
        """Go down the space's band, and add to `taken` each site that is clear of the others."""
        left, top, width, height = space.box
        window = slice(top, top + height), slice(left, left + width)
        spots = np.argwhere(self.spaces.band[window] & (self.spaces.labels[window] == space.label))[
            :, ::-1
        ] + (
            left,
            top,
        )
        spacing = self._parameters.cluster_spacing_um / self._um_per_px
        reach = _REACH_UM_PER_ROD * max(self._parameters.cluster_size, 3) / self._um_per_px
        free = spots
        for site in taken:
            free = free[~_within(free, site.centre, spacing)]
        while len(free):
            site = Site(free[0].copy(), spots[_within(spots, free[0], reach)])
            if fitted := self.arrange(site, Random(0)):
                taken.append(replace(site, fitted=fitted))
                yield taken[-1]
            free = free[~_within(free, site.centre, spacing if fitted else reach / 2)]

    def _fit(self, axes: NDArray[np.float64], site: Site) -> Mask:
        """Which axes lie wholly in the band, and keep to the site's half of the way to the next."""
        height, width = self.spaces.band.shape
        columns, rows = np.moveaxis(np.rint(axes).astype(np.intp), -1, 0)
        own_half = (self._parameters.cluster_spacing_um - _ROD_GAP_UM) / 2 / self._um_per_px
        fit = self.spaces.band[rows.clip(0, height - 1), columns.clip(0, width - 1)] & _within(
            axes, site.centre, own_half
        )
        return np.asarray(fit.all(axis=1))


def _within(points: NDArray[Any], others: NDArray[Any], distance: float) -> Mask:
    """Both hold x and y on their last axis."""
    off_x, off_y = points[..., 0] - others[..., 0], points[..., 1] - others[..., 1]
    near: Mask = off_x * off_x + off_y * off_y < distance * distance
    return near
