"""An image at each size of cell, and how well it fits where it is laid on a reference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from heapq import nlargest

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from sgh_build.instruments.pixels import Mask
from sgh_build.parts.interfaces import Arrays, Reference, Rgb
from sgh_build.screens.layout.agreement import TINY, arrangements, matrix_blur, rough_score, score
from sgh_build.screens.layout.cells import Cell, CellOrientation, Cells, Maps, Region, describe, square

MIN_CELLS = 6
"""The shortest side that holds an arrangement."""
_STEPS = {1: MIN_CELLS, 2: 12}
"""Each size of cell, in the finest cells, with the shortest side that is searched at it.

Larger cells find a likeness that is too broad for a window of small ones. Each size is compared with each, so
an arrangement is also found at half and at twice its size.
"""
_LEVELS, _GRAINS, _SKETCHED = 25, 3, 7
"""How many channels of each kind a cell has."""

QUIET = 0.1
"""A floor for the deviation in a square of a sketch, so that a nearly empty one fits nothing."""
_OUTLINE_REACH = 5.0
"""The Gaussian, in cells, over which local agreement is measured."""
_FAINTEST = 0.1
"""The least local correlation that continues an outline."""


@dataclass(frozen=True, eq=False)
class Grid:
    """An image at one size of cell."""

    step: int
    """The side of a cell, in the finest cells."""
    cells: Cells
    sketch: Maps
    """The arrangement of the cells' essentials, by which places are proposed."""
    _orientations: dict[CellOrientation, "Grid"] = field(default_factory=dict, init=False)

    def oriented(self, orientation: CellOrientation) -> "Grid":
        """Return this grid in another orientation."""
        if orientation not in self._orientations:
            self._orientations[orientation] = Grid(
                self.step, orientation.of(self.cells), orientation.of_sketch(self.sketch)
            )
        return self._orientations[orientation]


@dataclass(frozen=True, eq=False)
class ReferenceGrid(Grid):
    """A reference at one size of cell."""

    reference: Reference

    @property
    def finest_on_canvas(self) -> bool:
        return self.step == 1 and self.reference.to_canvas == 1


def make_grids(rgb: Rgb, cell_px: int) -> list[Grid]:
    """Describe an image at each size of cell, finest first. One that is flat or too small has no grids."""
    steps = [step for step, shortest in _STEPS.items() if min(rgb.shape[:2]) >= shortest * step * cell_px]
    found = []
    for step in steps:
        cells = describe(rgb, step * cell_px)
        if not cells.textured.any():
            break
        found.append(make_grid(step, cells))
    return found


def make_grid(step: int, cells: Cells) -> Grid:
    return Grid(step, cells, arrangements(cells.essentials())[0])


def to_arrays(grids: Sequence[Grid]) -> Arrays:
    """Join each grid's channels into one array, because each array is a file to open."""
    return {
        str(grid.step): np.dstack(
            [
                grid.cells.levels,
                grid.cells.grain.reshape(*grid.cells.shape, -1),
                grid.sketch,
                grid.cells.textured,
            ]
        )
        for grid in grids
    }


def pack_grids(references: Sequence[Reference]) -> Arrays:
    """Join all the references' grids into one array, which every worker then maps from one file."""
    grids = [
        (number, int(step), np.array(reference.description[step]))
        for number, reference in enumerate(_in_order(references))
        for step in sorted(reference.description)
    ]
    if not grids:
        return {}
    return {
        "cells": np.concatenate([maps.reshape(-1, maps.shape[-1]) for _, _, maps in grids]),
        "grids": np.array([(number, step, *maps.shape[:2]) for number, step, maps in grids]),
    }


def unpack_grids(references: Sequence[Reference], arrays: Arrays) -> list[ReferenceGrid]:
    """Return the grids of the references, as views of the arrays that `pack_grids` made."""
    if not arrays:
        return []
    in_order, every_cell, start, found = _in_order(references), arrays["cells"], 0, []
    for number, step, rows, columns in arrays["grids"].tolist():
        maps = every_cell[start : (start := start + rows * columns)].reshape(rows, columns, -1)
        levels, grain, sketch, textured = np.split(
            maps, np.cumsum([_LEVELS, 2 * _GRAINS, _SKETCHED]), axis=-1
        )
        cells = Cells(levels, grain.reshape(rows, columns, 2, _GRAINS), textured[..., 0] > 0)
        found.append(ReferenceGrid(step, cells, sketch, in_order[number]))
    return found


def _in_order(references: Sequence[Reference]) -> list[Reference]:
    """Sort the references, so that no result depends on the order in which they are given."""
    return sorted(references, key=lambda reference: (reference.name, reference.to_canvas))


@dataclass(frozen=True)
class Placement:
    """A view of the image, laid on a reference with its first cell at `offset`."""

    image: Grid
    orientation: CellOrientation
    target: ReferenceGrid
    offset: Cell

    @property
    def oriented(self) -> Grid:
        return self.image.oriented(self.orientation)

    def overlap(self, corner: Cell = (0, 0), side: int | None = None) -> Region:
        """Return the cells of the view, or of a square of it, that lie on the reference."""
        rows, columns = (
            slice(max(0, -offset, start), min(own, other - offset, start + (side or own)))
            for offset, start, own, other in zip(
                self.offset, corner, self.oriented.cells.shape, self.target.cells.shape, strict=True
            )
        )
        return rows, columns

    def beneath(self, region: Region) -> Region:
        """Return the reference's cells under a region of the view."""
        (rows, columns), (down, across) = region, self.offset
        return slice(rows.start + down, rows.stop + down), slice(
            columns.start + across, columns.stop + across
        )

    def arrangements(self, region: Region) -> list[Maps]:
        return arrangements(self.oriented.cells[region], self.target.cells[self.beneath(region)])


@dataclass(frozen=True)
class Proposal:
    """A place that is worth scoring."""

    placement: Placement
    region: Region
    """The cells of the view that are compared."""
    places: float
    """The place is given one part in this many of the false-alarm rate."""

    def scored(self) -> "ScoredPlacement":
        """Score the place with all the features."""
        return ScoredPlacement(
            self.placement, self.region, self.places, score(*self.placement.arrangements(self.region))
        )


@dataclass(frozen=True)
class ScoredPlacement(Proposal):
    """A proposal with its score, in standard deviations of chance agreement."""

    score: float

    @property
    def reference(self) -> str:
        return self.placement.target.reference.name

    def cover(self) -> Mask:
        """Return the scored region as a mask of the view."""
        mask = np.zeros(self.placement.oriented.cells.shape, bool)
        mask[self.region] = True
        return mask

    def outline(self) -> Mask:
        """Return the cells of the view that agree with the reference and are joined to the best cell."""
        whole, cover = self.placement.overlap(), self.cover()
        local = np.zeros(cover.shape, np.float32)
        local[whole] = _local_correlation(*self.placement.arrangements(whole))
        seed = cover & (local == local[cover].max())
        # Blurring spreads a likeness past its border, which lies where it has fallen to half.
        level = float(np.median(local[_connected_to(local >= _FAINTEST, seed) & cover]))
        return _connected_to(ndimage.binary_fill_holes(local >= max(_FAINTEST, level / 2)), seed)


def most_promising(proposals: Iterable[Proposal], count: int) -> list[Proposal]:
    """Return the `count` proposals whose sketches agree best, of those large enough to score."""

    def promise(proposal: Proposal) -> float:
        placement, region = proposal.placement, proposal.region
        return rough_score(
            placement.oriented.sketch[region], placement.target.sketch[placement.beneath(region)]
        )

    large = (each for each in proposals if all(part.stop - part.start >= MIN_CELLS for part in each.region))
    return nlargest(count, large, key=promise)


def best_nearby(squares: Maps, sketch: Maps, corner: Cell, reach: int) -> tuple[float, int, Cell]:
    """Try each of several squares on a sketch, up to `reach` cells from a corner.

    Returns the highest cosine, the number of that square, and its corner.
    """
    side, (y, x) = squares.shape[1], corner
    around = square(sketch, (y - reach, x - reach), side + 2 * reach)
    beneath = sliding_window_view(around, squares.shape[1:]).reshape((2 * reach + 1) ** 2, -1)
    flat = squares.reshape(len(squares), -1)
    norms = [np.sqrt(np.einsum("ij,ij->i", each, each) + (QUIET * side) ** 2) for each in (flat, beneath)]
    cosines = flat @ beneath.T / np.outer(*norms)
    number, position = divmod(int(cosines.argmax()), len(beneath))
    down, across = divmod(position, 2 * reach + 1)
    return float(cosines[number, position]), number, (y + down - reach, x + across - reach)


def _local_correlation(first: Maps, second: Maps) -> Maps:
    both, one, other = (
        matrix_blur((left * right).sum(axis=-1, keepdims=True), _OUTLINE_REACH)[..., 0]
        for left, right in ((first, second), (first, first), (second, second))
    )
    return (both / np.sqrt(one * other + TINY)).astype(np.float32)


def _connected_to(mask: Mask, seed: Mask) -> Mask:
    """Return the seed, and the part of a mask that is connected to it."""
    joined: Mask = ndimage.binary_propagation(seed, mask=mask | seed)
    return joined
