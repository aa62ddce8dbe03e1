"""Proposes places among the patches of the references that look most like a patch of the image.

A redrawing keeps its donor's *look*: the mean colour and texture of each part. The look is no evidence of
an arrangement, but it says where to search, and a search of few places needs only a low threshold. That
threshold depends on a patch's rank by look, and not on how many references there are.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import dist, log
from typing import Any

import cv2
import faiss
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import Mask
from sgh_build.parts.interfaces import Arrays
from sgh_build.screens.layout.cells import ORIENTATIONS, Cell, Cells, Maps, square, starts, without_stain
from sgh_build.screens.layout.grids import (
    Grid,
    Placement,
    Proposal,
    ReferenceGrid,
    best_nearby,
    most_promising,
)

_PATCH = 16
"""A patch's side in cells."""
_REACH = 2
"""Cells by which a patch is moved on its look-alike. Patches lie twice that apart, so none is skipped."""
_SIDES = (16, 24, 32)
"""The squares around a patch, of which the most promising is scored."""
_LEAST_DEVIATION = 0.01
"""Keeps a feature in which the references do not differ from deciding the look."""
_FEWEST_RANKS, _PAIRS = 3, 48
"""Look-alikes that are tried for each patch, and for all of a grid's patches together, at least."""
_FEWEST_PROPOSED, _PATCHES_PER_PROPOSAL = 10, 12
"""How many places are scored."""
_LEADS_PER_PROPOSAL = 3
_FREEDOM = 50
"""About how many independent numbers a patch of a sketch holds."""


@dataclass(frozen=True)
class PatchRanking:
    """A way to rank patches by their mean levels."""

    name: str
    of: Callable[[Maps], Maps]
    share: float
    """Its share of the false-alarm rate."""

    def places_at(self, rank: int) -> float:
        """Return the number of comparisons to correct for, on a look-alike of this rank (from 1).

        The ranks' parts of the false-alarm rate add up to `share`, however many ranks there are.
        """
        part = self.share * float(rank**-0.5 - (rank + 1) ** -0.5)
        return len(ORIENTATIONS) * (2 * _REACH + 1) ** 2 / part


STAINED, UNSTAINED = LOOKS = (
    PatchRanking("stained", np.asarray, 1 / 2),
    PatchRanking("unstained", without_stain, 1 / 4),
)
"""The first finds a donor best. The second finds one that was also recoloured."""


@dataclass(frozen=True)
class _Patches:
    """The patches of a grid that hold tissue."""

    corners: NDArray[np.int32]
    levels: Maps
    """Patches × levels: the mean over each patch."""


def _find_patches(cells: Cells) -> _Patches:
    corners = np.array(list(product(*(starts(side, _PATCH, 2 * _REACH) for side in cells.shape))), np.int32)
    (top, left), (bottom, right) = corners.clip(0).T, (corners + _PATCH).clip(0, cells.shape).T
    sums = cv2.integral(np.dstack([cells.levels, cells.textured]), sdepth=cv2.CV_64F)
    totals = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    means = totals / ((bottom - top) * (right - left))[:, None]
    textured = means[:, -1] > 0
    return _Patches(corners[textured], means[textured, :-1].astype(np.float32))


def build_index(references: Sequence[ReferenceGrid]) -> Arrays:
    """Index every patch of the references: the number of its grid, its corner, and its standardised looks."""
    found = [_find_patches(reference.cells) for reference in references]
    index: dict[str, NDArray[Any]] = {
        "numbers": np.repeat(np.arange(len(found), dtype=np.int32), [len(each.corners) for each in found]),
        "corners": np.concatenate([each.corners for each in found]),
    }
    for look in LOOKS:
        looks = look.of(np.concatenate([each.levels for each in found]))
        mean, deviation = looks.mean(axis=0), looks.std(axis=0) + np.float32(_LEAST_DEVIATION)
        index |= {look.name: (looks - mean) / deviation, f"{look.name}-standard": np.stack([mean, deviation])}
    return index


@dataclass(frozen=True)
class _PatchLead:
    """A patch where it fits best on one look-alike."""

    cosine: float
    placement: Placement
    corner: Cell
    """The patch's first cell in the view."""
    places: float

    @property
    def log_odds(self) -> float:
        """Roughly the logarithm of the odds against chance."""
        return _FREEDOM * self.cosine * abs(self.cosine) / 2 - log(self.places)

    def repeats(self, other: "_PatchLead") -> bool:
        """Return whether the patches overlap, and the image lies in nearly the same way."""
        return (
            (self.placement.target, self.placement.orientation)
            == (other.placement.target, other.placement.orientation)
            and dist(self.placement.offset, other.placement.offset) < _REACH + 1
            and dist(self.corner, other.corner) <= _PATCH
        )

    def squares(self) -> Iterator[Proposal]:
        y, x = self.corner
        for side in _SIDES:
            margin = (side - _PATCH) // 2
            yield Proposal(
                self.placement, self.placement.overlap((y - margin, x - margin), side), self.places
            )


class Shortlist:
    """One grid's patches, each to be tried on its look-alikes. Only `allowed` references count."""

    def __init__(self, image: Grid, allowed: Mask) -> None:
        self._image, self._allowed = image, allowed
        self._patches = _find_patches(image.cells)
        sides = len({min(side, max(image.cells.shape)) for side in _SIDES})
        self.squares = sides * len(self._patches.corners)
        """How many parts of the image may be scored."""

    def proposals(self, references: Sequence[ReferenceGrid], index: Arrays, squares: float) -> list[Proposal]:
        """Return the most promising places. `squares` is how many share the false-alarm rate."""
        count = _FEWEST_PROPOSED + len(self._patches.corners) // _PATCHES_PER_PROPOSAL
        distinct: list[_PatchLead] = []
        for lead in sorted(self._leads(references, index, squares), key=lambda lead: -lead.log_odds):
            if len(distinct) < _LEADS_PER_PROPOSAL * count and not any(map(lead.repeats, distinct)):
                distinct.append(lead)
        return most_promising(
            (each for lead in distinct for each in most_promising(lead.squares(), 1)), count
        )

    def _leads(
        self, references: Sequence[ReferenceGrid], index: Arrays, squares: float
    ) -> Iterator[_PatchLead]:
        numbers, corners = np.asarray(index["numbers"]), np.asarray(index["corners"])
        every = self._look_alikes(index)
        for corner, alike in zip(self._patches.corners.tolist(), every, strict=True):
            patch = square(self._image.sketch, corner, _PATCH)
            views = np.stack([orientation.of_sketch(patch) for orientation in ORIENTATIONS])
            for other, places in alike.items():
                reference = references[numbers[other]]
                cosine, orientation, (row, column) = best_nearby(
                    views, reference.sketch, corners[other].tolist(), _REACH
                )
                y, x = ORIENTATIONS[orientation].corner(corner, (_PATCH, _PATCH), self._image.cells.shape)
                placement = Placement(
                    self._image, ORIENTATIONS[orientation], reference, (row - y, column - x)
                )
                yield _PatchLead(cosine, placement, (y, x), squares * places)

    def _look_alikes(self, index: Arrays) -> list[dict[int, float]]:
        """Map each patch's nearest rows of the index to their `places_at`."""
        rows = np.flatnonzero(self._allowed[index["numbers"]])
        ranks = min(len(rows), max(_FEWEST_RANKS, _PAIRS // len(self._patches.corners)))
        every: list[dict[int, float]] = [{} for _ in self._patches.corners]
        faiss.omp_set_num_threads(1)
        for look in LOOKS:
            mean, deviation = index[f"{look.name}-standard"]
            asked = (look.of(self._patches.levels) - mean) / deviation
            _, found = faiss.knn(asked, index[look.name][rows], ranks)
            for alike, ranked in zip(every, rows[found].tolist(), strict=True):
                for rank, row in enumerate(ranked, 1):
                    alike[row] = min(look.places_at(rank), alike.get(row, np.inf))
        return every
