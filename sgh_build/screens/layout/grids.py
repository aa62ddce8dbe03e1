"""An image at each size of cell, and how well it fits where it is laid on a reference."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from heapq import nlargest

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sgh_build.instruments.pixels import Mask
from sgh_build.parts.interfaces import Reference, Rgb
from sgh_build.screens.layout.agreement import TINY, arrangements, matrix_blur, rough_score, score
from sgh_build.screens.layout.cells import Cell, CellOrientation, Cells, Maps, Region, describe
from sgh_build.screens.layout.fitting import SKETCH_UNIT

MIN_CELLS = 6
"""The shortest side that holds an arrangement."""
STEPS = {1: MIN_CELLS, 2: 12}
"""Each size of cell, in the finest cells, with the shortest side that is searched at it.

Larger cells find a likeness that is too broad for a window of small ones. Each size is compared with each, so
an arrangement is also found at half and at twice its size.
"""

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
class ReferenceGrid:
    """A reference at one size of cell. It holds no copy of its data, so that a search can keep thousands."""

    reference: Reference
    step: int
    stored_sketch: NDArray[np.int8]

    @property
    def shape(self) -> Cell:
        return self.stored_sketch.shape[0], self.stored_sketch.shape[1]

    def sketch(self, region: Region) -> Maps:
        return self.stored_sketch[region].astype(np.float32) / SKETCH_UNIT

    def cells(self, region: Region) -> Cells:
        return Cells.from_array(self.reference.description[f"cells-{self.step}"][region])


def make_grids(rgb: Rgb, cell_px: int) -> list[Grid]:
    """Describe an image at each size of cell, finest first. One that is flat or too small has no grids."""
    steps = [step for step, shortest in STEPS.items() if min(rgb.shape[:2]) >= shortest * step * cell_px]
    found = []
    for step in steps:
        cells = describe(rgb, step * cell_px)
        if not cells.textured.any():
            break
        found.append(make_grid(step, cells))
    return found


def make_grid(step: int, cells: Cells) -> Grid:
    return Grid(step, cells, arrangements(cells.essentials())[0])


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
                self.offset, corner, self.oriented.cells.shape, self.target.shape, strict=True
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
        return arrangements(self.oriented.cells[region], self.target.cells(self.beneath(region)))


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
            placement.oriented.sketch[region], placement.target.sketch(placement.beneath(region))
        )

    large = (each for each in proposals if all(part.stop - part.start >= MIN_CELLS for part in each.region))
    return nlargest(count, large, key=promise)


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
