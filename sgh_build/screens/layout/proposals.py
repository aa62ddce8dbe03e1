"""Slides every window of an image over every reference, in eight orientations, and keeps the best fits.

Windows are compared by their lowest cosine (DCT) terms, so the search is a matrix product. A flip only
changes the sign of the odd terms: with the terms in four groups by parity, one product scores four flips.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import ceil

import numpy as np
from scipy import fft, linalg

from sgh_build.screens.layout.agreement import arrangement
from sgh_build.screens.layout.cells import VIEWS, Cells, Maps, View

WINDOW = 32
"""A window's side in cells."""
TERMS = 10
"""Cosine terms along each side. The last has a wavelength of seven cells."""
KEPT = 12
"""Fits kept for each window."""
BLOCK = 144
"""Positions along each side, and windows, handled at once. It bounds the memory."""
QUIET = 0.1 * WINDOW
"""A floor for the norm of a window, so that a nearly empty one fits nothing."""

_BASIS: Maps = fft.dct(np.eye(WINDOW, dtype=np.float32), axis=0, norm="ortho")[:TERMS]
_FLIP_SIGNS: Maps = linalg.hadamard(4).astype(np.float32)


@dataclass(frozen=True, order=True)
class Proposal:
    """A window that fits when a view of the image is laid on a reference. Cells are (row, column)."""

    cosine: float
    reference: str
    view: View
    offset: tuple[int, int]
    """Where the view's first cell lies in the reference."""
    window: tuple[int, int]
    """The window's first cell, in the view."""


@dataclass(frozen=True)
class Block:
    """The windows at a rectangle of positions in a reference."""

    terms: Maps
    """Groups × terms × positions."""
    origin: tuple[int, int]
    columns: int

    def corner(self, position: int) -> tuple[int, int]:
        row, column = divmod(position, self.columns)
        return self.origin[0] + row, self.origin[1] + column


def blocks(reference: Cells) -> Iterator[Block]:
    """Every position of a window. It may hang half over an edge, or hold a small reference anywhere."""
    top, left = (max(WINDOW // 2, WINDOW - side) for side in reference.shape)
    padded = np.pad(arrangement(reference.essentials()), ((top, top), (left, left), (0, 0)))
    for y, x in product(*(range(0, side - WINDOW + 1, BLOCK) for side in padded.shape[:2])):
        part = padded[y : y + BLOCK + WINDOW - 1, x : x + BLOCK + WINDOW - 1]
        yield Block(_terms(part), (y - top, x - left), part.shape[1] - WINDOW + 1)


class Windows:
    """An image's windows, and the best fits found for each so far."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.places = 0
        """How many windows, orientations and positions have been compared."""
        self._corners = list(product(_starts(cells.shape[0]), _starts(cells.shape[1])))
        self._best: list[list[Proposal]] = [[] for _ in self._corners]
        self._terms = [self._describe(View(transposed, False, False)) for transposed in (False, True)]

    def compare(self, reference: str, block: Block) -> None:
        for start in range(0, len(self._corners), BLOCK):
            terms = np.concatenate([each[:, start : start + BLOCK] for each in self._terms], axis=1)
            cosines = _FLIP_SIGNS @ (terms @ block.terms).reshape(4, -1)
            cosines = cosines.reshape(4, 2, -1, block.terms.shape[-1])
            self.places += cosines.size
            positions = cosines.argmax(axis=-1)
            peaks = np.take_along_axis(cosines, positions[..., None], axis=-1)[..., 0]
            for (flips, transposed, index), cosine in np.ndenumerate(peaks):
                best = self._best[start + index]
                if len(best) < KEPT or cosine > best[-1].cosine:
                    view = VIEWS[4 * transposed + flips]
                    y, x = self._corner_in(view, self._corners[start + index])
                    row, column = block.corner(int(positions[flips, transposed, index]))
                    best.append(Proposal(float(cosine), reference, view, (row - y, column - x), (y, x)))
                    best.sort(reverse=True)
                    del best[KEPT:]

    def proposals(self) -> list[Proposal]:
        return [proposal for best in self._best for proposal in best]

    def _describe(self, view: View) -> Maps:
        """Groups × windows × terms."""
        maps = arrangement(view.of(self.cells.essentials()))
        padded = np.pad(maps, ((WINDOW, WINDOW), (WINDOW, WINDOW), (0, 0)))
        corners = [self._corner_in(view, corner) for corner in self._corners]
        windows = [padded[y + WINDOW :, x + WINDOW :][:WINDOW, :WINDOW] for y, x in corners]
        return np.stack([_terms(window)[..., 0] for window in windows], axis=1)

    def _corner_in(self, view: View, corner: tuple[int, int]) -> tuple[int, int]:
        order = -1 if view.transposed else 1
        (y, x), (rows, columns) = corner[::order], self.cells.shape[::order]
        return rows - WINDOW - y if view.flips_rows else y, columns - WINDOW - x if view.flips_columns else x


def _starts(side: int) -> list[int]:
    """Windows overlap by at least half. One that is longer than the side is centred on it."""
    if side <= WINDOW:
        return [(side - WINDOW) // 2]
    count = ceil((side - WINDOW) / (WINDOW // 2)) + 1
    return [round(start) for start in np.linspace(0, side - WINDOW, count).tolist()]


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
    grouped /= np.sqrt(np.einsum("gtp,gtp->p", grouped, grouped) + QUIET**2)
    return grouped


def _sliding_basis(side: int) -> Maps:
    """Terms × positions × side: the basis, shifted to each position along a side."""
    positions = np.arange(side - WINDOW + 1)[:, None]
    shifted = np.zeros((TERMS, len(positions), side), np.float32)
    shifted[:, positions, positions + np.arange(WINDOW)] = _BASIS[:, None]
    return shifted
