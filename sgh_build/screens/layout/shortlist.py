"""Proposes places among the patches of the references that look most like a patch of the image.

A redrawing keeps its donor's *look*: the mean colour and texture of each part. The look is no evidence of
an arrangement, but it says where to search, and a search of few places needs only a low threshold. That
threshold depends on a patch's rank by look, and not on how many references there are.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import dist, prod

import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import Mask
from sgh_build.screens.layout.cells import ORIENTATIONS, Cell, square
from sgh_build.screens.layout.grids import Grid, Placement, Proposal, most_promising
from sgh_build.screens.layout.library import Library
from sgh_build.screens.layout.looks import LOOKS, PATCH, REACH, Numbers, find_patches, look_alikes

_SIDES = (16, 24, 32)
"""The squares around a patch, of which the most promising is scored."""
_FEWEST_RANKS, _PAIRS = 3, 48
"""Look-alikes that are tried for each patch, and for all of a grid's patches together, at least."""
_FEWEST_RANKS_ALONE, _PAIRS_ALONE = 12, 256
"""The same in a library that is not swept whole. A grid of fewer cells gets only a pair for each."""
_PAIRS_PER_RANK = 4
"""More pairs are tried as the donor's usual rank rises."""
DEEPEST_RANK = 300
"""The highest usual rank that the shortlist keeps up with, and at which its recall is measured."""
_FEWEST_PROPOSED, _PATCHES_PER_PROPOSAL = 10, 12
"""How many places are scored."""
_CELLS_PER_PROPOSAL = 20
"""A small tile gets fewer. Only a close likeness can reach its threshold, and that is among the first."""
_LEADS_PER_PROPOSAL = 3
_FREEDOM = 50
"""About how many independent numbers a patch of a sketch holds."""


@dataclass(frozen=True)
class _PatchLead:
    """A patch where it fits best on one look-alike."""

    placement: Placement
    corner: Cell
    """The patch's first cell in the view."""
    places: float

    def repeats(self, other: "_PatchLead") -> bool:
        """Return whether the patches overlap, and the image lies in nearly the same way."""
        return (
            self.placement.target is other.placement.target
            and self.placement.orientation == other.placement.orientation
            and dist(self.placement.offset, other.placement.offset) < REACH + 1
            and dist(self.corner, other.corner) <= PATCH
        )

    def squares(self) -> Iterator[Proposal]:
        (y, x), last = self.corner, None
        for side in _SIDES:
            margin = (side - PATCH) // 2
            if (region := self.placement.overlap((y - margin, x - margin), side)) != last:
                yield Proposal(self.placement, last := region, self.places)


class Shortlist:
    """One grid's patches, each with its look-alikes. Only the `allowed` grids of the library count."""

    def __init__(self, image: Grid, library: Library, allowed: Mask) -> None:
        self._image, self._library = image, library
        self._corners, levels = find_patches(image.cells)
        sides = len({min(side, max(image.cells.shape)) for side in _SIDES})
        self.squares = sides * len(levels)
        """How many parts of the image may be scored."""

        ranks = _ranks_to_try(prod(image.cells.shape), len(levels), library)
        patches = None if allowed.all() else allowed[library.index["numbers"]]
        by_look = [look_alikes(look, levels, ranks, library.index, patches) for look in LOOKS]
        self._alike = [_merged(ranked) for ranked in zip(*by_look, strict=True)]

    def votes(self) -> tuple[Numbers, NDArray[np.float64]]:
        """Return the number of each look-alike's grid, and its part of the false-alarm rate."""
        patches, places = map(np.concatenate, zip(*self._alike, strict=True))
        return self._library.index["numbers"][patches], 1 / places

    def proposals(self, squares: float) -> list[Proposal]:
        """Return the most promising places. `squares` is how many share the false-alarm rate."""
        count = _FEWEST_PROPOSED + len(self._corners) // _PATCHES_PER_PROPOSAL
        count = min(count, max(1, prod(self._image.cells.shape) // _CELLS_PER_PROPOSAL))
        leads = islice(_distinct(self._leads(squares)), _LEADS_PER_PROPOSAL * count)
        return most_promising((each for lead in leads for each in most_promising(lead.squares(), 1)), count)

    def _leads(self, squares: float) -> Iterator[_PatchLead]:
        """Fit each patch on each of its look-alikes, and yield the least likely to be chance first."""
        index, found = self._library.index, []
        for corner, (alike, places) in zip(self._corners, self._alike, strict=True):
            patch = square(self._image.sketch, corner.tolist(), PATCH)
            views = np.stack([orientation.of_sketch(patch) for orientation in ORIENTATIONS])
            numbers = index["numbers"][alike]
            cosines, fits = self._library.best_nearby(views, numbers, index["corners"][alike], REACH)
            found.append(
                (cosines, places, np.column_stack([np.tile(corner, (len(alike), 1)), numbers, fits]))
            )
        cosines, places, table = map(np.concatenate, zip(*found, strict=True))
        log_odds = _FREEDOM * cosines * abs(cosines) / 2 - np.log(places)
        for lead in np.argsort(-log_odds, kind="stable"):
            top, left, number, turn, row, column = table[lead].tolist()
            y, x = ORIENTATIONS[turn].corner((top, left), (PATCH, PATCH), self._image.cells.shape)
            placement = Placement(
                self._image, ORIENTATIONS[turn], self._library.grid(number), (row - y, column - x)
            )
            yield _PatchLead(placement, (y, x), squares * float(places[lead]))


def _ranks_to_try(cells: int, patches: int, library: Library) -> int:
    """Return how many look-alikes each patch of a grid gets, in each look."""
    if library.swept_whole:
        return max(_FEWEST_RANKS, _PAIRS // patches)
    pairs = max(_PAIRS_ALONE, round(_PAIRS_PER_RANK * min(library.usual_rank, DEEPEST_RANK)))
    return max(_FEWEST_RANKS_ALONE, (cells if cells < _PAIRS_ALONE else pairs) // patches)


def _merged(by_look: Sequence[Numbers]) -> tuple[Numbers, NDArray[np.float64]]:
    """Return each look-alike of some rankings once, with the least `places_at` that a rank gives it."""
    patches = np.concatenate(by_look)
    places = np.concatenate(
        [look.places_at(np.arange(len(ranked)) + 1) for look, ranked in zip(LOOKS, by_look, strict=True)]
    )
    order = places.argsort(kind="stable")
    distinct, firsts = np.unique(patches[order], return_index=True)
    return distinct, places[order[firsts]]


def _distinct(leads: Iterable[_PatchLead]) -> Iterator[_PatchLead]:
    earlier: list[_PatchLead] = []
    for lead in leads:
        if not any(map(lead.repeats, earlier)):
            earlier.append(lead)
            yield lead
