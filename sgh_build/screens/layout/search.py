"""Slides every window of an image over the references, and scores the best places and the shortlist's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import fft, linalg

from sgh_build.parts.interfaces import Arrays
from sgh_build.screens.layout.cells import VIEWS, Cell, CellOrientation, Maps, Mask, square, starts
from sgh_build.screens.layout.grids import (
    QUIET,
    Grid,
    Placement,
    Proposal,
    ReferenceGrid,
    ScoredPlacement,
    best_nearby,
    most_promising,
)
from sgh_build.screens.layout.shortlist import LOOKS, Shortlist

# JOINED: Slides every window of an image over every reference, in eight orientations, and proposes the best places.
#
# Windows are compared by their lowest cosine (DCT) terms, so the search is a matrix product. A flip only
# changes the sign of the odd terms: with the terms in four groups by parity, one product scores four flips.

WINDOW = 32
"""A window's side in cells."""
STRIDE = 2
"""Cells between the positions that are tried first. The best of them are then moved cell by cell."""
TERMS = 8
"""Cosine terms along each side. The last has a wavelength of nine cells."""
KEPT, PROPOSED = 8, 2
"""Places that are kept for each window, and how many of those are scored."""
BLOCK = 48
"""Positions along each side, and windows, handled at once. It bounds the memory."""

_BASIS: Maps = fft.dct(np.eye(WINDOW, dtype=np.float32), axis=0, norm="ortho")[:TERMS]
_FLIP_SIGNS: Maps = linalg.hadamard(4).astype(np.float32)


@dataclass(frozen=True)
class WindowBlock:
    """The windows at a rectangle of positions in a reference."""

    number: int
    """The reference grid's."""
    terms: Maps
    """Groups × terms × positions."""
    origin: Cell
    columns: int

    def corner(self, position: int) -> Cell:
        row, column = divmod(position, self.columns)
        return self.origin[0] + STRIDE * row, self.origin[1] + STRIDE * column


class Batch:
    """Blocks side by side, so that small references do not take a product each."""

    def __init__(self, blocks: Sequence[WindowBlock]) -> None:
        self.blocks = blocks
        self.terms = np.concatenate([block.terms for block in blocks], axis=-1)
        self.bounds: NDArray[np.intp] = np.cumsum([0, *(block.terms.shape[-1] for block in blocks)])
        self.numbers = np.array([block.number for block in blocks])


def batches(references: Sequence[ReferenceGrid]) -> Iterator[Batch]:
    held: list[WindowBlock] = []
    for number, reference in enumerate(references):
        for block in _blocks(number, reference):
            held.append(block)
            if sum(each.terms.shape[-1] for each in held) >= BLOCK**2 // 2:
                yield Batch(held)
                held = []
    if held:
        yield Batch(held)


def _blocks(number: int, reference: Grid) -> Iterator[WindowBlock]:
    """Every position of a window. It may hang half over an edge, or hold a small reference anywhere."""
    (rows, columns), span = reference.cells.shape, STRIDE * BLOCK
    top, left = (max(WINDOW // 2, WINDOW - side) for side in (rows, columns))
    padded = np.zeros((rows + 2 * top, columns + 2 * left, reference.sketch.shape[-1]), np.float32)
    padded[top:-top, left:-left] = reference.sketch
    for y, x in product(*(range(0, side - WINDOW + 1, span) for side in padded.shape[:2])):
        part = padded[y : y + span + WINDOW - 1, x : x + span + WINDOW - 1]
        yield WindowBlock(number, _terms(part), (y - top, x - left), (part.shape[1] - WINDOW) // STRIDE + 1)


class WindowSweep:
    """One grid's windows, and the best places found for each so far. Only `allowed` references count."""

    def __init__(self, image: Grid, allowed: Mask) -> None:
        self._image, self._allowed = image, allowed
        self.places = 0
        """How many windows, orientations and positions have been covered."""
        tops, lefts = (starts(side, WINDOW, WINDOW // 2) for side in image.cells.shape)
        self._corners = list(product(tops, lefts))
        self._best: list[list[tuple[float, int, CellOrientation, Cell]]] = [[] for _ in self._corners]
        self._to_beat = np.full(len(self._corners), -np.inf)
        self._terms = np.stack(  # groups × windows × transposed or not × terms
            [
                np.stack([_terms(self._window(view, corner))[..., 0] for view in VIEWS[::4]], axis=1)
                for corner in self._corners
            ],
            axis=1,
        )

    def compare(self, batch: Batch) -> None:
        allowed = self._allowed[batch.numbers]
        self.places += len(self._corners) * len(VIEWS) * STRIDE**2 * int(np.diff(batch.bounds)[allowed].sum())
        for first in range(0, len(self._corners), BLOCK):
            terms = self._terms[:, first : first + BLOCK]
            products = terms.reshape(4, -1, terms.shape[-1]) @ batch.terms
            cosines = (_FLIP_SIGNS @ products.reshape(4, -1)).reshape(4, -1, 2, batch.bounds[-1])
            peaks = np.maximum.reduceat(cosines, batch.bounds[:-1], axis=-1)
            better = (peaks > self._to_beat[first : first + BLOCK, None, None]) & allowed
            for flips, window, transposed, part in np.argwhere(better).tolist():
                block, (start, stop) = batch.blocks[part], batch.bounds[part : part + 2]
                corner = block.corner(int(cosines[flips, window, transposed, start:stop].argmax()))
                cosine = float(peaks[flips, window, transposed, part])
                self._best[first + window].append(
                    (cosine, block.number, VIEWS[4 * transposed + flips], corner)
                )
        for window, best in enumerate(self._best):
            if len(best) > KEPT:
                best.sort(reverse=True)
                del best[KEPT:]
                self._to_beat[window] = best[-1][0]

    def proposals(self, references: Sequence[ReferenceGrid], places: float) -> Iterator[Proposal]:
        for corner, best in zip(self._corners, self._best, strict=True):
            found = []
            for _, number, view, near in best:
                window, reference = self._window(view, corner), references[number]
                _, _, (row, column) = best_nearby(window[None], reference.sketch, near, STRIDE // 2)
                y, x = self._corner_in(view, corner)
                laid = Placement(self._image, view, reference, (row - y, column - x))
                found.append(Proposal(laid, laid.overlap((y, x), WINDOW), places))
            yield from most_promising(found, PROPOSED)

    def _window(self, view: CellOrientation, corner: Cell) -> Maps:
        return square(self._image.seen(view).sketch, self._corner_in(view, corner), WINDOW)

    def _corner_in(self, view: CellOrientation, corner: Cell) -> Cell:
        return view.corner(corner, (WINDOW, WINDOW), self._image.cells.shape)


def _terms(maps: Maps) -> Maps:
    """The terms of the window at each position, scaled to unit norm: groups × terms × positions."""
    down, across = _sliding_basis(maps.shape[0]), _sliding_basis(maps.shape[1])
    channels = np.ascontiguousarray(maps.transpose(2, 0, 1))
    rows = channels[:, None] @ across.transpose(0, 2, 1)
    half = TERMS // 2
    terms = np.empty((2, 2, len(channels), half, half, down.shape[1], across.shape[1]), np.float32)
    for odd_down, odd_across in product((0, 1), repeat=2):
        left, right = down[odd_down::2, None], rows[:, None, odd_across::2]
        np.matmul(left, right[:-1], out=terms[odd_down, odd_across, :-1])
        # The grain's sine changes sign in either mirror, so its terms have the opposite parities.
        np.matmul(left, right[-1], out=terms[1 - odd_down, 1 - odd_across, -1])
    grouped = terms.reshape(4, len(channels) * half * half, -1)
    grouped /= np.sqrt(np.einsum("gtp,gtp->p", grouped, grouped) + (QUIET * WINDOW) ** 2)
    return grouped


@lru_cache(16)
def _sliding_basis(side: int) -> Maps:
    """Terms × positions × side: the basis, shifted to each position along a side."""
    firsts = np.arange(0, side - WINDOW + 1, STRIDE)[:, None]
    shifted = np.zeros((TERMS, len(firsts), side), np.float32)
    shifted[:, firsts // STRIDE, firsts + np.arange(WINDOW)] = _BASIS[:, None]
    return shifted


SWEEP_SHARE = 1 - sum(look.share for look in LOOKS)
"""Of the false-alarm rate."""
CROWDING = 1.75
"""The power to which the shortlist's number of squares is raised. Among many look-alikes, a few share a
simple border, such as that of fat, and score higher than a normal variable would."""


@dataclass(frozen=True)
class SearchResult:
    """One image's result."""

    fits: list[ScoredPlacement]
    places: int
    """How many places one in the sweep stands for."""
    squares: float
    """How many parts of the image one on the shortlist stands for."""


def search(
    images: Sequence[Sequence[Grid]],
    allowed: Sequence[Mask],
    references: Sequence[ReferenceGrid],
    index: Arrays,
) -> list[SearchResult]:
    """Search each image's grids in the references that its mask allows."""
    asked = [(image if mask.any() else [], mask) for image, mask in zip(images, allowed, strict=True)]
    sweeps = [[WindowSweep(grid, mask) for grid in image] for image, mask in asked]
    for batch in batches(references) if any(sweeps) else ():
        for own in sweeps:
            for sweep in own:
                sweep.compare(batch)
    results = []
    for (image, mask), own in zip(asked, sweeps, strict=True):
        shortlists = [Shortlist(grid, mask) for grid in image]
        places = round(sum(sweep.places for sweep in own) / SWEEP_SHARE)
        squares = sum(shortlist.squares for shortlist in shortlists) ** CROWDING
        proposals = [each for sweep in own for each in sweep.proposals(references, places)]
        proposals += [each for part in shortlists for each in part.proposals(references, index, squares)]
        results.append(SearchResult([proposal.scored() for proposal in proposals], places, squares))
    return results
