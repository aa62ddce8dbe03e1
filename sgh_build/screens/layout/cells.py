"""An image as a grid of cells, each described by its colour, texture and grain."""

from dataclasses import dataclass
from itertools import product
from typing import TypeAlias, TypeVar, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.interfaces import Rgb

_T = TypeVar("_T", bound=np.generic)

Maps: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]
Region: TypeAlias = tuple[slice, slice]
"""Rows and columns of cells."""

SAMPLES_PER_CELL = 16
"""A cell's side at the finest level that is read."""
MIN_CELLS = 6
"""The shortest side that holds an arrangement."""
FLAT_GRADIENT = 0.5
"""Grey levels per sample. Bare glass stays under it, JPEG noise included."""
NOISE = 0.3
"""Grey levels per sample, added to a gradient so that its logarithm ignores the noise on glass."""


@dataclass(frozen=True)
class Cells:
    levels: Maps
    """Rows × columns × features that do not change when the image is turned."""
    grain: Maps
    """Rows × columns × 2 × scales: the cosine and sine of twice the direction of the edges."""
    textured: Mask

    @property
    def shape(self) -> tuple[int, int]:
        return self.textured.shape[0], self.textured.shape[1]

    @property
    def usable(self) -> bool:
        return min(self.shape) >= MIN_CELLS and bool(self.textured.any())

    @property
    def screenable(self) -> Mask:
        """Tissue and the glass just beside it, which gives the tissue its outline."""
        return cv2.dilate(self.textured.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0

    def __getitem__(self, region: Region) -> "Cells":
        return Cells(self.levels[region], self.grain[region], self.textured[region])

    def essentials(self) -> "Cells":
        """The few features that carry most of an arrangement."""
        return Cells(self.levels[..., :5], self.grain[..., :1], self.textured)

    def pooled(self, step: int) -> "Cells":
        """With cells `step` times as large."""
        if step == 1:
            return self
        rows, columns = (side // step for side in self.shape)
        whole = self[: rows * step, : columns * step]
        levels, grain, textured = (
            maps.reshape(rows, step, columns, step, *maps.shape[2:]).mean(axis=(1, 3))
            for maps in (whole.levels, whole.grain, whole.textured)
        )
        return Cells(levels, grain, textured > 0)


@dataclass(frozen=True, order=True)
class View:
    """One of the eight orientations: transposed first, then flipped."""

    transposed: bool
    flips_rows: bool
    flips_columns: bool

    def of(self, cells: Cells) -> Cells:
        # Transposing swaps horizontal and vertical edges; a mirror swaps the two diagonals.
        signs = np.array([[(-1) ** self.transposed], [(-1) ** (self.flips_rows + self.flips_columns)]], "f4")
        return Cells(self._apply(cells.levels), self._apply(cells.grain) * signs, self._apply(cells.textured))

    def undo(self, mask: Mask) -> Mask:
        return self._flip(mask).T if self.transposed else self._flip(mask)

    @property
    def turn(self) -> int:
        """The `Match.turn` that undoes this view."""
        probe = np.array([[True, True, False], [True, False, False]])
        turned = [np.rot90(probe, quarters) for quarters in range(4)]
        turned += [np.fliplr(mask) for mask in turned]
        return next(turn for turn, mask in enumerate(turned) if np.array_equal(mask, self.undo(probe)))

    def _apply(self, array: NDArray[_T]) -> NDArray[_T]:
        return self._flip(array.swapaxes(0, 1) if self.transposed else array)

    def _flip(self, array: NDArray[_T]) -> NDArray[_T]:
        return array[:: -1 if self.flips_rows else 1, :: -1 if self.flips_columns else 1]


VIEWS = tuple(View(*flags) for flags in product((False, True), repeat=3))


def describe(rgb: Rgb, cell_px: int) -> Cells:
    """Describe the whole cells, counted from the top left. An image too small to screen has none."""
    rows, columns = rgb.shape[0] // cell_px, rgb.shape[1] // cell_px
    if min(rows, columns) < MIN_CELLS:
        return Cells(np.zeros((0, 0, 0), "f4"), np.zeros((0, 0, 2, 0), "f4"), np.zeros((0, 0), bool))

    def sampled(image: Rgb | Maps, per_cell: int = 1) -> Maps:
        size = (columns * per_cell, rows * per_cell)
        return cast(Maps, cv2.resize(image, size, interpolation=cv2.INTER_AREA))

    lab = cv2.cvtColor(
        sampled(rgb[: rows * cell_px, : columns * cell_px], SAMPLES_PER_CELL), cv2.COLOR_RGB2Lab
    )
    fine, red, blue = (channel.astype(np.float32) for channel in cv2.split(lab))
    middle, coarse = sampled(fine, SAMPLES_PER_CELL // 2), sampled(fine, SAMPLES_PER_CELL // 4)
    fine_edges, middle_edges, coarse_edges = _Edges(fine), _Edges(middle), _Edges(coarse)
    edges = (fine_edges, coarse_edges, middle_edges, _Edges(red), _Edges(blue))
    strengths = [sampled(each.strength) for each in edges]
    levels = [  # the essentials come first
        *(sampled(channel) for channel in (coarse, red, blue)),
        *(np.log(strength + NOISE) for strength in strengths),
        *(sampled(_lighter_than_surroundings(lightness)) for lightness in (fine, coarse)),
    ]
    grain = [np.dstack([sampled(part) for part in each.grain()]) for each in (fine_edges, coarse_edges)]
    return Cells(np.dstack(levels), np.stack(grain, axis=-1), strengths[0] > FLAT_GRADIENT)


class _Edges:
    def __init__(self, image: Maps) -> None:
        self.across = cast(Maps, cv2.Scharr(image, -1, 1, 0, scale=1 / 32))
        self.down = cast(Maps, cv2.Scharr(image, -1, 0, 1, scale=1 / 32))
        self.strength = cast(Maps, cv2.magnitude(self.across, self.down))

    def grain(self) -> tuple[Maps, Maps]:
        """Every edge above one grey level per sample has an equal vote, so that staining does not matter."""
        weight = 1 / (self.strength**2 + 1)
        return (self.across**2 - self.down**2) * weight, 2 * self.across * self.down * weight


def _lighter_than_surroundings(lightness: Maps) -> Maps:
    """A soft sign, whose mean tells dark specks on a light ground from light gaps in a dark one."""
    return cast(Maps, np.tanh((lightness - cv2.GaussianBlur(lightness, (0, 0), 1.5)) / 2))
