"""An image as rows and columns of described cells, and its eight orientations."""

from dataclasses import dataclass
from itertools import product
from math import ceil
from typing import TypeAlias, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

_T = TypeVar("_T", bound=np.generic)

Maps: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]
Region: TypeAlias = tuple[slice, slice]
"""Rows and columns of cells."""
Cell: TypeAlias = tuple[int, int]
"""A row and a column, or a count of each."""


@dataclass(frozen=True)
class Cells:
    levels: Maps
    """Rows × columns × features that do not change when the image is turned."""
    grain: Maps
    """Rows × columns × 2 × scales: the cosine and sine of twice the direction of the edges."""
    textured: Mask

    @property
    def shape(self) -> Cell:
        return self.textured.shape[0], self.textured.shape[1]

    @property
    def screenable(self) -> Mask:
        """Tissue and the glass just beside it, which gives the tissue its outline."""
        return cv2.dilate(self.textured.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0

    def __getitem__(self, region: Region) -> "Cells":
        return Cells(self.levels[region], self.grain[region], self.textured[region])

    def essentials(self) -> "Cells":
        """The few features that carry most of an arrangement."""
        return Cells(self.levels[..., :5], self.grain[..., :1], self.textured)


@dataclass(frozen=True, order=True)
class View:
    """One of the eight orientations: transposed first, then flipped."""

    transposed: bool
    flips_rows: bool
    flips_columns: bool

    def of(self, cells: Cells) -> Cells:
        grain = self._apply(cells.grain) * self._grain_signs[:, None]
        return Cells(self._apply(cells.levels), grain, self._apply(cells.textured))

    def of_sketch(self, sketch: Maps) -> Maps:
        """Turn rows × columns × channels, of which the last two are the grain's cosine and sine."""
        turned = self._apply(sketch).copy()
        turned[..., -2:] *= self._grain_signs
        return turned

    def corner(self, corner: Cell, size: Cell, shape: Cell) -> Cell:
        """The first cell, in the view, of a rectangle of an image that has `shape`."""
        order = -1 if self.transposed else 1
        (y, x), (height, width), (rows, columns) = corner[::order], size[::order], shape[::order]
        return rows - height - y if self.flips_rows else y, columns - width - x if self.flips_columns else x

    def undo(self, mask: Mask) -> Mask:
        return self._flip(mask).T if self.transposed else self._flip(mask)

    @property
    def turn(self) -> int:
        """The `Match.turn` that undoes this view."""
        probe = np.array([[True, True, False], [True, False, False]])
        turned = [np.rot90(probe, quarters) for quarters in range(4)]
        turned += [np.fliplr(mask) for mask in turned]
        return next(turn for turn, mask in enumerate(turned) if np.array_equal(mask, self.undo(probe)))

    @property
    def _grain_signs(self) -> Maps:
        # Transposing swaps horizontal and vertical edges; a mirror swaps the two diagonals.
        return np.array([(-1) ** self.transposed, (-1) ** (self.flips_rows + self.flips_columns)], np.float32)

    def _apply(self, array: NDArray[_T]) -> NDArray[_T]:
        return self._flip(array.swapaxes(0, 1) if self.transposed else array)

    def _flip(self, array: NDArray[_T]) -> NDArray[_T]:
        return array[:: -1 if self.flips_rows else 1, :: -1 if self.flips_columns else 1]


VIEWS = tuple(View(*flags) for flags in product((False, True), repeat=3))


def starts(length: int, side: int, stride: int) -> list[int]:
    """Where squares begin that cover a length, at most `stride` apart. A longer square is centred on it."""
    if length <= side:
        return [(length - side) // 2]
    count = ceil((length - side) / stride) + 1
    return [round(start) for start in np.linspace(0, length - side, count).tolist()]


def within(corner: Cell, side: int) -> Region:
    """The cells of a square, which may hang over the edges."""
    y, x = corner
    return slice(max(y, 0), max(y + side, 0)), slice(max(x, 0), max(x + side, 0))


def square(maps: Maps, corner: Cell, side: int) -> Maps:
    """Cut a square from rows × columns × channels, with zeros where it hangs over the edges."""
    held, cut = maps[within(corner, side)], np.zeros((side, side, maps.shape[-1]), np.float32)
    cut[max(-corner[0], 0) :, max(-corner[1], 0) :][: held.shape[0], : held.shape[1]] = held
    return cut
