"""The *look* of each patch of an image, its mean colour and texture, and an index of such looks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from math import isqrt
from typing import Any, TypeAlias

import cv2
import faiss
import numpy as np
from numpy.typing import NDArray

from sgh_build.base.statistics import spread
from sgh_build.instruments.pixels import Mask
from sgh_build.parts.interfaces import Arrays
from sgh_build.screens.layout.cells import ORIENTATIONS, Cell, Cells, Maps, starts, without_stain

Numbers: TypeAlias = NDArray[np.integer]

PATCH = 16
"""A patch's side in cells."""
REACH = 2
"""Cells by which a patch is moved on its look-alike. Patches lie twice that apart, so none is skipped."""
_LEAST_DEVIATION = 0.01
"""Keeps a feature in which the references do not differ from deciding the look."""
_COMPARED = 12_000
"""A patch is compared with at least so many of the references' patches, or with all."""


@dataclass(frozen=True)
class Look:
    """A way to rank patches by their mean levels."""

    name: str
    of: Callable[[Maps], Maps]
    share: float
    """Its share of the false-alarm rate."""

    def places_at(self, rank: float | Numbers) -> Any:
        """Return the number of comparisons to correct for, on a look-alike of each rank (from 1).

        The ranks' parts of the false-alarm rate add up to `share`, however many ranks there are.
        """
        return len(ORIENTATIONS) * (2 * REACH + 1) ** 2 / (self.share * (rank**-0.5 - (rank + 1) ** -0.5))


STAINED, UNSTAINED = LOOKS = (Look("stained", np.asarray, 1 / 2), Look("unstained", without_stain, 1 / 4))
"""The first finds a donor best. The second finds one that was also recoloured."""


def find_patches(cells: Cells) -> tuple[Numbers, Maps]:
    """Return the corner and the mean levels of each patch of a grid that holds tissue."""
    corners, (top, left), (bottom, right) = _patches_in(cells.shape)
    sums = cv2.integral(np.dstack([cells.levels, cells.textured]), sdepth=cv2.CV_64F)
    totals = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    means = totals / ((bottom - top) * (right - left))[:, None]
    textured = means[:, -1] > 0
    return corners[textured], means[textured, :-1].astype(np.float32)


@lru_cache(16)
def _patches_in(shape: Cell) -> tuple[Numbers, Numbers, Numbers]:
    """Return the patches' corners, and the rows and columns at which they start and end within the grid."""
    corners = np.array(list(product(*(starts(side, PATCH, 2 * REACH) for side in shape))), np.int32)
    return corners, np.maximum(corners, 0).T, np.minimum(corners + PATCH, shape).T


def index_looks(look: Look, levels: Maps) -> Arrays:
    """Index patches × levels: their standardised looks, each in the list of the nearest of some centres.

    The centres are evenly spaced patches. Those that k-means finds would differ between processors.
    """
    looks = look.of(levels)
    standard = np.array([looks.mean(axis=0, dtype=float), looks.std(axis=0, dtype=float) + _LEAST_DEVIATION])
    looks = _standardised(looks, standard)
    centres = looks[spread(len(looks), 2 * isqrt(len(looks)))]
    lists = _nearest(looks, centres, 1)[:, 0]
    members = np.argsort(lists, kind="stable").astype(np.int32)
    return {
        f"{look.name}-standard": standard,
        f"{look.name}-centres": centres,
        f"{look.name}-starts": np.searchsorted(lists[members], np.arange(len(centres) + 1)),
        f"{look.name}-members": members,
        f"{look.name}-looks": looks[members],
    }


def look_alikes(
    look: Look, levels: Maps, count: int, index: Arrays, allowed: Mask | None
) -> Iterator[Numbers]:
    """Yield for each of patches × levels the `count` nearest patches of an index, nearest first.

    Only the lists of the nearest centres are searched. `allowed` marks the patches that count, if not all do.
    """
    standard, centres, bounds, members, looks = (
        np.asarray(index[f"{look.name}-{name}"])
        for name in ("standard", "centres", "starts", "members", "looks")
    )
    if allowed is not None:
        kept = np.flatnonzero(allowed[members])
        bounds, members, looks = np.searchsorted(kept, bounds), members[kept], looks[kept]
    asked, sizes = _standardised(look.of(levels), standard), np.diff(bounds)
    if len(members) <= _COMPARED:
        yield from members[_nearest(asked, looks, count)]
        return
    for patch in asked:
        order = np.square(centres - patch).sum(axis=1).argsort(kind="stable")
        lists = order[: np.searchsorted(sizes[order].cumsum(), _COMPARED) + 1]
        parts = list(map(slice, bounds[lists].tolist(), bounds[lists + 1].tolist()))
        [found] = _nearest(patch[None], np.concatenate([looks[part] for part in parts]), count)
        yield np.concatenate([members[part] for part in parts])[found]


def _standardised(looks: Maps, standard: NDArray[np.float64]) -> Maps:
    mean, deviation = standard.astype(np.float32)
    result: Maps = (looks - mean) / deviation
    return result


def _nearest(asked: Maps, among: Maps, count: int) -> Numbers:
    faiss.omp_set_num_threads(1)
    found: Numbers = faiss.knn(asked, among, min(count, len(among)))[1]
    return found
