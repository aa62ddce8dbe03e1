"""Proposes places among the patches of the references that look most like a patch of the image.

A redrawing keeps its donor's look: the mean colour and texture of each part. The look is no evidence of an
arrangement, but it says where to search, and a search of few places needs only a low line. That line depends
on a patch's rank by look, and not on how many references there are.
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

from sgh_build.parts.interfaces import Arrays
from sgh_build.screens.layout.cells import VIEWS, Cell, Cells, Maps, Mask, square, starts, without_stain
from sgh_build.screens.layout.grids import (
    Grid,
    Placement,
    Proposal,
    ReferenceGrid,
    best_nearby,
    most_promising,
)

PATCH = 16
"""A patch's side in cells."""
REACH = 2
"""Cells by which a patch is moved on its look-alike. Patches lie twice that apart, so none is skipped."""
SIDES = (16, 24, 32)
"""The squares around a patch, of which the most promising is scored."""
LEAST_DEVIATION = 0.01
"""Keeps a feature in which the references do not differ from deciding the look."""
FEWEST_RANKS, PAIRS = 3, 48
"""Look-alikes that are tried for each patch, and for all of a grid's patches together, at least."""
FEWEST_PROPOSED, PATCHES_PER_PROPOSAL = 10, 12
"""How many places are scored."""
LEADS_PER_PROPOSAL = 3
FREEDOM = 50
"""About how many independent numbers a patch of a sketch holds."""


@dataclass(frozen=True)
class PatchRanking:
    """A way to rank patches by their mean levels."""

    name: str
    of: Callable[[Maps], Maps]
    share: float
    """Its share of the false-alarm rate."""

    def places_at(self, rank: int) -> float:
        """How many places one place stands for, on a patch's look-alike of this rank, counted from 1.

        The ranks' parts add up to the look's share, however many ranks there are.
        """
        part = self.share * float(rank**-0.5 - (rank + 1) ** -0.5)
        return len(VIEWS) * (2 * REACH + 1) ** 2 / part


STAINED, UNSTAINED = LOOKS = (
    PatchRanking("stained", np.asarray, 1 / 2),
    PatchRanking("unstained", without_stain, 1 / 4),
)
"""The first finds a donor best. The second finds one that was also recoloured."""


@dataclass(frozen=True)
class Patches:
    """Those that hold tissue."""

    corners: NDArray[np.int32]
    levels: Maps
    """The mean of each."""


def patches(cells: Cells) -> Patches:
    corners = np.array(list(product(*(starts(side, PATCH, 2 * REACH) for side in cells.shape))), np.int32)
    (top, left), (bottom, right) = corners.clip(0).T, (corners + PATCH).clip(0, cells.shape).T
    sums = cv2.integral(np.dstack([cells.levels, cells.textured]), sdepth=cv2.CV_64F)
    totals = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    means = totals / ((bottom - top) * (right - left))[:, None]
    textured = means[:, -1] > 0
    return Patches(corners[textured], means[textured, :-1].astype(np.float32))


def build_index(references: Sequence[ReferenceGrid]) -> Arrays:
    """Every patch of the references: the number of its grid, its corner, and its standardised looks."""
    found = [patches(reference.cells) for reference in references]
    index: dict[str, NDArray[Any]] = {
        "numbers": np.repeat(np.arange(len(found), dtype=np.int32), [len(each.corners) for each in found]),
        "corners": np.concatenate([each.corners for each in found]),
    }
    for look in LOOKS:
        looks = look.of(np.concatenate([each.levels for each in found]))
        mean, deviation = looks.mean(axis=0), looks.std(axis=0) + np.float32(LEAST_DEVIATION)
        index |= {look.name: (looks - mean) / deviation, f"{look.name}-standard": np.stack([mean, deviation])}
    return index


@dataclass(frozen=True)
class _PatchLead:
    """A patch where it fits best on one look-alike."""

    cosine: float
    laid: Placement
    corner: Cell
    """In the view."""
    places: float

    @property
    def promise(self) -> float:
        """Roughly the logarithm of the odds against chance."""
        return FREEDOM * self.cosine * abs(self.cosine) / 2 - log(self.places)

    def repeats(self, other: "_PatchLead") -> bool:
        """Whether the patches overlap, and the image lies in nearly the same way."""
        return (
            (self.laid.on, self.laid.view) == (other.laid.on, other.laid.view)
            and dist(self.laid.offset, other.laid.offset) < REACH + 1
            and dist(self.corner, other.corner) <= PATCH
        )

    def squares(self) -> Iterator[Proposal]:
        y, x = self.corner
        for side in SIDES:
            margin = (side - PATCH) // 2
            yield Proposal(self.laid, self.laid.overlap((y - margin, x - margin), side), self.places)


class Shortlist:
    """One grid's patches, each to be tried on its look-alikes. Only `allowed` references count."""

    def __init__(self, image: Grid, allowed: Mask) -> None:
        self._image, self._allowed = image, allowed
        self._patches = patches(image.cells)
        sides = len({min(side, max(image.cells.shape)) for side in SIDES})
        self.squares = sides * len(self._patches.corners)
        """How many parts of the image may be scored."""

    def proposals(self, references: Sequence[ReferenceGrid], index: Arrays, squares: float) -> list[Proposal]:
        """The most promising places. `squares` is how many share the false-alarm rate."""
        count = FEWEST_PROPOSED + len(self._patches.corners) // PATCHES_PER_PROPOSAL
        distinct: list[_PatchLead] = []
        for lead in sorted(self._leads(references, index, squares), key=lambda lead: -lead.promise):
            if len(distinct) < LEADS_PER_PROPOSAL * count and not any(map(lead.repeats, distinct)):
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
            patch = square(self._image.sketch, corner, PATCH)
            views = np.stack([view.of_sketch(patch) for view in VIEWS])
            for other, places in alike.items():
                reference = references[numbers[other]]
                cosine, view, (row, column) = best_nearby(
                    views, reference.sketch, corners[other].tolist(), REACH
                )
                y, x = VIEWS[view].corner(corner, (PATCH, PATCH), self._image.cells.shape)
                laid = Placement(self._image, VIEWS[view], reference, (row - y, column - x))
                yield _PatchLead(cosine, laid, (y, x), squares * places)

    def _look_alikes(self, index: Arrays) -> list[dict[int, float]]:
        """For each patch: rows of the index, each with the places that one on it stands for."""
        rows = np.flatnonzero(self._allowed[index["numbers"]])
        ranks = min(len(rows), max(FEWEST_RANKS, PAIRS // len(self._patches.corners)))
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
