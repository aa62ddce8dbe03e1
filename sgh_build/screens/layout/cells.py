"""An image as a grid of square cells, each described by its colour, texture and *grain* (edge direction)."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from math import ceil
from typing import TypeAlias, TypeVar, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import Mask, magnitude
from sgh_build.parts.interfaces import Rgb
from sgh_build.parts.turns import TURNS, turned

_T = TypeVar("_T", bound=np.generic)
Maps: TypeAlias = NDArray[np.float32]
Region: TypeAlias = tuple[slice, slice]
"""Rows and columns of cells."""
Cell: TypeAlias = tuple[int, int]
"""A row and a column, or a count of each."""

_LEVELS = 25
"""How many `describe` gives each cell."""
_SAMPLES_PER_CELL = 16
"""A cell's side at the finest size that is read."""
_FLAT_GRADIENT = 0.5
"""Grey levels per sample. Bare glass stays under it, JPEG noise included."""
_NOISE = 0.3
"""Grey levels per sample, added to a gradient so that the noise on glass does not count."""
_SURROUNDINGS = 1.5
"""The Gaussian, in samples, over which a sample's surroundings reach."""


@dataclass(frozen=True)
class Cells:
    """The features of each cell of an image."""

    levels: Maps
    """Rows × columns × features that do not change when the image is turned."""
    grain: Maps
    """Rows × columns × 2 × scales: the cosine and sine of twice the direction of the edges."""
    textured: Mask
    """Rows × columns: the cells that are not bare glass."""

    @property
    def shape(self) -> Cell:
        return self.textured.shape[0], self.textured.shape[1]

    @property
    def screenable(self) -> Mask:
        """Tissue and the glass just beside it, which gives the tissue its outline."""
        return cv2.dilate(self.textured.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0

    def __getitem__(self, region: Region) -> "Cells":
        return Cells(self.levels[region], self.grain[region], self.textured[region])

    def as_array(self) -> NDArray[np.float16]:
        """Return rows × columns × channels to store: the levels, the grain, and whether it is textured."""
        channels = [self.levels, self.grain.reshape(*self.shape, -1), self.textured[..., None]]
        return np.concatenate(channels, axis=-1, dtype=np.float16)

    @classmethod
    def from_array(cls, stored: NDArray[np.float16]) -> "Cells":
        maps = stored.astype(np.float32)
        return cls(
            maps[..., :_LEVELS], maps[..., _LEVELS:-1].reshape(*maps.shape[:2], 2, -1), maps[..., -1] > 0
        )

    def essentials(self) -> "Cells":
        """Return only the few features that carry most of an arrangement."""
        return Cells(self.levels[..., :5], self.grain[..., :1], self.textured)


@dataclass(frozen=True, order=True)
class CellOrientation:
    """One of the eight orientations of a grid of cells: transposed first, then flipped.

    Unlike turning pixels, turning cells also changes the signs of their grain. A grid so turned is called a
    *view*.
    """

    transposed: bool
    flips_rows: bool
    flips_columns: bool

    def of(self, cells: Cells) -> Cells:
        """Return the cells in this orientation."""
        grain = self._apply(cells.grain) * self._grain_signs[:, None]
        return Cells(self._apply(cells.levels), grain, self._apply(cells.textured))

    def of_sketch(self, sketch: Maps) -> Maps:
        """Turn rows × columns × channels, of which the last two are the grain's cosine and sine."""
        result = self._apply(sketch).copy()
        result[..., -2:] *= self._grain_signs
        return result

    def corner(self, corner: Cell, size: Cell, shape: Cell) -> Cell:
        """Return the first cell, in the view, of a rectangle of an image that has `shape`."""
        order = -1 if self.transposed else 1
        (y, x), (height, width), (rows, columns) = corner[::order], size[::order], shape[::order]
        return rows - height - y if self.flips_rows else y, columns - width - x if self.flips_columns else x

    def undo(self, mask: Mask) -> Mask:
        """Bring a mask of the view back to the image's orientation."""
        return self._flip(mask).T if self.transposed else self._flip(mask)

    @property
    def turn(self) -> int:
        """The `Match.turn` that undoes this view."""
        probe = np.array([[True, True, False], [True, False, False]])
        return next(turn for turn in range(TURNS) if np.array_equal(turned(probe, turn), self.undo(probe)))

    @property
    def _grain_signs(self) -> Maps:
        # Transposing swaps horizontal and vertical edges; a mirror swaps the two diagonals.
        return np.array([(-1) ** self.transposed, (-1) ** (self.flips_rows + self.flips_columns)], np.float32)

    def _apply(self, array: NDArray[_T]) -> NDArray[_T]:
        return self._flip(array.swapaxes(0, 1) if self.transposed else array)

    def _flip(self, array: NDArray[_T]) -> NDArray[_T]:
        return array[:: -1 if self.flips_rows else 1, :: -1 if self.flips_columns else 1]


ORIENTATIONS = tuple(CellOrientation(*flags) for flags in product((False, True), repeat=3))


def starts(length: int, side: int, stride: int) -> list[int]:
    """Return the starts of squares that cover a length, at most `stride` apart. A longer one is centred."""
    if length <= side:
        return [(length - side) // 2]
    count = ceil((length - side) / stride) + 1
    return [round(start) for start in np.linspace(0, length - side, count).tolist()]


def _within(corner: Cell, side: int) -> Region:
    """Return the cells of a square, which may hang over the edges."""
    y, x = corner
    return slice(max(y, 0), max(y + side, 0)), slice(max(x, 0), max(x + side, 0))


def square(maps: Maps, corner: Cell, side: int) -> Maps:
    """Cut a square from rows × columns × channels, with zeros where it hangs over the edges."""
    held, cut = maps[_within(corner, side)], np.zeros((side, side, maps.shape[-1]), np.float32)
    cut[max(-corner[0], 0) :, max(-corner[1], 0) :][: held.shape[0], : held.shape[1]] = held
    return cut


def describe(rgb: Rgb, cell_px: int) -> Cells:
    """Describe the whole cells of an RGB image, counted from the top left. It must hold at least one."""
    rows, columns = rgb.shape[0] // cell_px, rgb.shape[1] // cell_px

    def sampled(image: Rgb | Maps, per_cell: int = 1) -> Maps:
        size = (columns * per_cell, rows * per_cell)
        return cast(Maps, cv2.resize(image, size, interpolation=cv2.INTER_AREA))

    whole = sampled(rgb[: rows * cell_px, : columns * cell_px], _SAMPLES_PER_CELL)
    lab = [channel.astype(np.float32) for channel in cv2.split(cv2.cvtColor(whole, cv2.COLOR_RGB2Lab))]
    fine = _Texture(lab[0])
    middle = [_Texture(sampled(channel, _SAMPLES_PER_CELL // 2)) for channel in lab]
    coarse = [_Texture(sampled(each.image, _SAMPLES_PER_CELL // 4)) for each in middle]
    strengths = [sampled(each.strength) for each in (fine, *coarse, *middle)]
    levels = [  # `Cells.essentials` and `without_stain` rely on this order
        *(sampled(each.image) for each in coarse),
        *(np.log(strength + _NOISE) for strength in strengths),
        *(sampled(each.lighter_than_surroundings()) for each in (fine, middle[0], coarse[0])),
        *(sampled(shape) for each in (middle[0], coarse[0]) for shape in each.shapes()),
        *(
            sampled(one.gradient_cosine(other))
            for size in (middle, coarse)
            for one, other in combinations(size, 2)
        ),
    ]
    grain = [np.dstack([sampled(part) for part in each.grain]) for each in (fine, middle[0], coarse[0])]
    return Cells(np.dstack(levels), np.stack(grain, axis=-1), strengths[0] > _FLAT_GRADIENT)


def without_stain(levels: Maps) -> Maps:
    """Reduce N × levels to what recolouring leaves: the balance of fine and coarse edges, and shapes."""
    strengths, shapes = levels[:, [3, 4, 7]], levels[:, 10:19]
    return np.hstack([strengths - strengths.mean(axis=1, keepdims=True), shapes])


class _Texture:
    """One channel at one size. Its measures are ratios, so that the depth of the stain matters little."""

    def __init__(self, image: Maps) -> None:
        self.image = image
        self.across = cast(Maps, cv2.Scharr(image, -1, 1, 0, scale=1 / 32))
        self.down = cast(Maps, cv2.Scharr(image, -1, 0, 1, scale=1 / 32))
        self.strength = magnitude(self.across, self.down)

    @cached_property
    def grain(self) -> tuple[Maps, Maps]:
        """The cosine and sine of twice an edge's direction. All edges above the noise have an equal vote."""
        weight = 1 / (self.strength**2 + 1)
        return (self.across**2 - self.down**2) * weight, 2 * self.across * self.down * weight

    def lighter_than_surroundings(self) -> Maps:
        """Return a soft sign, whose mean tells dark specks on light from light gaps in dark."""
        return cast(Maps, np.tanh((self.image - _surroundings(self.image)) / 2))

    def shapes(self) -> tuple[Maps, Maps, Maps]:
        """Return how parallel the edges are, how round the spots, and whether the round ones are dark."""
        across, down, diagonal = (
            cast(Maps, cv2.Sobel(self.image, -1, *orders, scale=1 / 4)) for orders in ((2, 0), (0, 2), (1, 1))
        )
        curvature = across**2 + down**2 + 2 * diagonal**2 + 2
        roundness = (across * down - diagonal**2) / curvature
        parallel = magnitude(_surroundings(self.grain[0]), _surroundings(self.grain[1]))
        return parallel, roundness, roundness * (across + down) / np.sqrt(curvature)

    def gradient_cosine(self, other: "_Texture") -> Maps:
        """Return the cosine between two channels' gradients, which tells what colour small things have."""
        together = self.across * other.across + self.down * other.down
        return cast(Maps, together / (self.strength * other.strength + _NOISE))


def _surroundings(image: Maps) -> Maps:
    return cast(Maps, cv2.GaussianBlur(image, (0, 0), _SURROUNDINGS))
