"""Slides every window of an image over the references, and scores the best places and the shortlist's.

This *sweep* covers all eight orientations. Windows are compared by their lowest cosine (DCT) terms, so it
is a matrix product. A flip only changes the sign of the odd terms: with the terms in four groups by parity,
one product scores four flips.

A small library is swept whole. In a large one, an image is swept over the references most like it in look.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, product
from math import prod

import numpy as np
from numpy.typing import NDArray
from scipy import fft, linalg

from sgh_build.instruments.pixels import Mask
from sgh_build.screens.layout.cells import ORIENTATIONS, Cell, CellOrientation, Maps, square, starts
from sgh_build.screens.layout.fitting import QUIET
from sgh_build.screens.layout.grids import (
    Grid,
    Placement,
    Proposal,
    ReferenceGrid,
    ScoredPlacement,
    most_promising,
)
from sgh_build.screens.layout.library import Library
from sgh_build.screens.layout.looks import LOOKS, STAINED
from sgh_build.screens.layout.shortlist import Shortlist

WINDOW = 32
"""A window's side in cells."""
_STRIDE = 2
"""Cells between the positions that are tried first. The best of them are then moved cell by cell."""
_TERMS = 8
"""Cosine terms along each side. The last has a wavelength of nine cells."""
_KEPT, _PROPOSED = 8, 2
"""Places that are kept for each window, and how many of those are scored."""
_BLOCK = 48
"""Positions along each side, and windows, handled at once. It bounds the memory."""
_CELLS_PER_GRID_SWEPT, _MOST_GRIDS_SWEPT = 128, 64
"""How many grids of a large library an image is swept over. A 256-px tile gets only the shortlist."""

_BASIS: Maps = fft.dct(np.eye(WINDOW, dtype=np.float32), axis=0, norm="ortho")[:_TERMS]
_FLIP_SIGNS: Maps = linalg.hadamard(4).astype(np.float32)

_SWEEP_SHARE = 1 - sum(look.share for look in LOOKS)
"""The sweep's share of the false-alarm rate."""
_CROWDING = 1.75
"""The power to which the shortlist's number of squares is raised. Among many look-alikes, a few share a
simple border, such as that of fat, and score higher than a normal variable would."""


@dataclass(frozen=True)
class _WindowBlock:
    """The windows at a rectangle of positions in a reference."""

    number: int
    """The index of the reference's grid."""
    terms: Maps
    """Groups × terms × positions."""
    origin: Cell
    columns: int

    def corner(self, position: int) -> Cell:
        row, column = divmod(position, self.columns)
        return self.origin[0] + _STRIDE * row, self.origin[1] + _STRIDE * column


class _Batch:
    """Blocks side by side, so that small references do not take a product each."""

    def __init__(self, blocks: Sequence[_WindowBlock]) -> None:
        self.blocks = blocks
        self.terms = np.concatenate([block.terms for block in blocks], axis=-1)
        self.bounds: NDArray[np.intp] = np.cumsum([0, *(block.terms.shape[-1] for block in blocks)])
        self.numbers = np.array([block.number for block in blocks])


def _batches(library: Library, numbers: Iterable[int]) -> Iterator[_Batch]:
    held: list[_WindowBlock] = []
    for number in numbers:
        for block in _blocks(number, library.grid(number)):
            held.append(block)
            if sum(each.terms.shape[-1] for each in held) >= _BLOCK**2 // 2:
                yield _Batch(held)
                held = []
    if held:
        yield _Batch(held)


def _blocks(number: int, reference: ReferenceGrid) -> Iterator[_WindowBlock]:
    """Yield every position of a window. It may hang half over an edge, or hold a small reference anywhere."""
    (rows, columns), span = reference.shape, _STRIDE * _BLOCK
    top, left = (max(WINDOW // 2, WINDOW - side) for side in (rows, columns))
    sketch = reference.sketch(np.s_[:, :])
    padded = np.zeros((rows + 2 * top, columns + 2 * left, sketch.shape[-1]), np.float32)
    padded[top:-top, left:-left] = sketch
    for y, x in product(*(range(0, side - WINDOW + 1, span) for side in padded.shape[:2])):
        part = padded[y : y + span + WINDOW - 1, x : x + span + WINDOW - 1]
        yield _WindowBlock(number, _terms(part), (y - top, x - left), (part.shape[1] - WINDOW) // _STRIDE + 1)


class _WindowSweep:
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
                np.stack(
                    [_terms(self._window(orientation, corner))[..., 0] for orientation in ORIENTATIONS[::4]],
                    axis=1,
                )
                for corner in self._corners
            ],
            axis=1,
        )

    def compare(self, batch: _Batch) -> None:
        """Compare every window with a batch of positions, and keep each window's best places."""
        allowed = self._allowed[batch.numbers]
        self.places += (
            len(self._corners) * len(ORIENTATIONS) * _STRIDE**2 * int(np.diff(batch.bounds)[allowed].sum())
        )
        for first in range(0, len(self._corners), _BLOCK):
            terms = self._terms[:, first : first + _BLOCK]
            products = terms.reshape(4, -1, terms.shape[-1]) @ batch.terms
            cosines = (_FLIP_SIGNS @ products.reshape(4, -1)).reshape(4, -1, 2, batch.bounds[-1])
            peaks = np.maximum.reduceat(cosines, batch.bounds[:-1], axis=-1)
            better = (peaks > self._to_beat[first : first + _BLOCK, None, None]) & allowed
            for flips, window, transposed, part in np.argwhere(better).tolist():
                block, (start, stop) = batch.blocks[part], batch.bounds[part : part + 2]
                corner = block.corner(int(cosines[flips, window, transposed, start:stop].argmax()))
                cosine = float(peaks[flips, window, transposed, part])
                self._best[first + window].append(
                    (cosine, block.number, ORIENTATIONS[4 * transposed + flips], corner)
                )
        for window, best in enumerate(self._best):
            if len(best) > _KEPT:
                best.sort(reverse=True)
                del best[_KEPT:]
                self._to_beat[window] = best[-1][0]

    def proposals(self, library: Library, places: float) -> Iterator[Proposal]:
        """Refine each window's best places cell by cell, and yield the most promising."""
        for corner, best in zip(self._corners, self._best, strict=True):
            found = []
            for _, number, orientation, near in best:
                window = self._window(orientation, corner)[None]
                _, fits = library.best_nearby(window, np.array([number]), np.array([near]), _STRIDE // 2)
                _, row, column = fits[0].tolist()
                y, x = self._corner_in(orientation, corner)
                placement = Placement(self._image, orientation, library.grid(number), (row - y, column - x))
                found.append(Proposal(placement, placement.overlap((y, x), WINDOW), places))
            yield from most_promising(found, _PROPOSED)

    def _window(self, orientation: CellOrientation, corner: Cell) -> Maps:
        return square(self._image.oriented(orientation).sketch, self._corner_in(orientation, corner), WINDOW)

    def _corner_in(self, orientation: CellOrientation, corner: Cell) -> Cell:
        return orientation.corner(corner, (WINDOW, WINDOW), self._image.cells.shape)


def _terms(maps: Maps) -> Maps:
    """Return the cosine terms of the window at each position, of unit norm: groups × terms × positions."""
    down, across = _sliding_basis(maps.shape[0]), _sliding_basis(maps.shape[1])
    channels = np.ascontiguousarray(maps.transpose(2, 0, 1))
    rows = channels[:, None] @ across.transpose(0, 2, 1)
    half = _TERMS // 2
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
    """Return the basis shifted to each position along a side: terms × positions × side."""
    firsts = np.arange(0, side - WINDOW + 1, _STRIDE)[:, None]
    shifted = np.zeros((_TERMS, len(firsts), side), np.float32)
    shifted[:, firsts // _STRIDE, firsts + np.arange(WINDOW)] = _BASIS[:, None]
    return shifted


@dataclass(frozen=True)
class SearchResult:
    """The scored places of one image."""

    fits: list[ScoredPlacement]
    places: int
    """The number of comparisons that a place of the sweep is corrected for, or with no sweep, the first
    place of the shortlist. It is 0 if the image could be laid on no reference."""
    squares: float
    """The number of parts of the image that a place of the shortlist is corrected for."""


def score_places(
    images: Sequence[Sequence[Grid]], allowed: Sequence[Mask], library: Library
) -> list[SearchResult]:
    """Search each image's grids in the library's grids that its mask allows."""
    asked = [(image if mask.any() else [], mask) for image, mask in zip(images, allowed, strict=True)]
    shortlists = [[Shortlist(grid, library, mask) for grid in image] for image, mask in asked]
    if any(shortlists) and library.swept_whole:
        sweeps = _swept(asked, library, range(len(library)))
    else:
        sweeps = [
            _swept([(image, mask)], library, _most_alike(image, own))[0]
            for (image, mask), own in zip(asked, shortlists, strict=True)
        ]
    return [_scored(*searches, library) for searches in zip(sweeps, shortlists, strict=True)]


def _most_alike(image: Sequence[Grid], shortlists: Sequence[Shortlist]) -> list[int]:
    """Return the numbers of the grids to sweep an image over: those with the most and nearest look-alikes."""
    if not image:
        return []
    count = min(_MOST_GRIDS_SWEPT, prod(image[0].cells.shape) // _CELLS_PER_GRID_SWEPT)
    numbers, votes = map(np.concatenate, zip(*(shortlist.votes() for shortlist in shortlists), strict=True))
    distinct, inverse = np.unique(numbers, return_inverse=True)
    return sorted(distinct[np.argsort(-np.bincount(inverse, votes), kind="stable")[:count]].tolist())


def _swept(
    images: Sequence[tuple[Sequence[Grid], Mask]], library: Library, numbers: Sequence[int]
) -> list[list[_WindowSweep]]:
    """Sweep some images, each with its mask, over the same grids of the library."""
    sweeps = [[_WindowSweep(grid, mask) for grid in image if numbers] for image, mask in images]
    for batch in _batches(library, numbers):
        for sweep in chain.from_iterable(sweeps):
            sweep.compare(batch)
    return sweeps


def _scored(
    sweeps: Sequence[_WindowSweep], shortlists: Sequence[Shortlist], library: Library
) -> SearchResult:
    squares = sum(shortlist.squares for shortlist in shortlists) ** _CROWDING
    places = round(sum(sweep.places for sweep in sweeps) / _SWEEP_SHARE or squares * STAINED.places_at(1))
    proposals = [each for sweep in sweeps for each in sweep.proposals(library, places)]
    proposals += [each for shortlist in shortlists for each in shortlist.proposals(squares)]
    return SearchResult([proposal.scored() for proposal in proposals], places, squares)
