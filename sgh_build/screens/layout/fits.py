"""An image laid on a reference: how well the two agree there, and over what area."""

from collections.abc import Iterable
from dataclasses import dataclass
from heapq import nlargest

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from sgh_build.screens.layout.agreement import TINY, arrangements, rough_score, score
from sgh_build.screens.layout.cells import Cell, Maps, Mask, Region, View, square
from sgh_build.screens.layout.grids import MIN_CELLS, Grid, ReferenceGrid
from sgh_build.screens.layout.smoothing import blur

QUIET = 0.1
"""A floor for the deviation in a square of a sketch, so that a nearly empty one fits nothing."""
OUTLINE_REACH = 5.0
"""The Gaussian, in cells, over which local agreement is measured."""
FAINTEST = 0.1
"""The least local correlation that continues an outline."""


@dataclass(frozen=True)
class Laid:
    """A view of the image, laid on a reference with its first cell at `offset`."""

    image: Grid
    view: View
    on: ReferenceGrid
    offset: Cell

    @property
    def seen(self) -> Grid:
        return self.image.seen(self.view)

    def overlap(self, corner: Cell = (0, 0), side: int | None = None) -> Region:
        """The cells of the view, or of a square of it, that lie on the reference."""
        rows, columns = (
            slice(max(0, -offset, start), min(own, other - offset, start + (side or own)))
            for offset, start, own, other in zip(
                self.offset, corner, self.seen.cells.shape, self.on.cells.shape, strict=True
            )
        )
        return rows, columns

    def beneath(self, region: Region) -> Region:
        """The reference's cells under a region of the view."""
        (rows, columns), (down, across) = region, self.offset
        return slice(rows.start + down, rows.stop + down), slice(
            columns.start + across, columns.stop + across
        )

    def arrangements(self, region: Region) -> list[Maps]:
        return arrangements(self.seen.cells[region], self.on.cells[self.beneath(region)])


@dataclass(frozen=True)
class Proposal:
    """A place that is worth scoring."""

    laid: Laid
    region: Region
    """In the view."""
    places: float
    """The place is given one part in this many of the false-alarm rate."""

    def scored(self) -> "Fit":
        """Weigh it with all the features, and against its own odds."""
        return Fit(self.laid, self.region, self.places, score(*self.laid.arrangements(self.region)))


@dataclass(frozen=True)
class Fit(Proposal):
    score: float

    @property
    def reference(self) -> str:
        return self.laid.on.reference.name

    def cover(self) -> Mask:
        mask = np.zeros(self.laid.seen.cells.shape, bool)
        mask[self.region] = True
        return mask

    def outline(self) -> Mask:
        """The cells of the view that agree with the reference, and are joined to the fit's best cell."""
        whole, cover = self.laid.overlap(), self.cover()
        local = np.zeros(cover.shape, np.float32)
        local[whole] = _local_correlation(*self.laid.arrangements(whole))
        seed = cover & (local == local[cover].max())
        # Blurring spreads a likeness past its border, which lies where it has fallen to half.
        level = float(np.median(local[_joined(local >= FAINTEST, seed) & cover]))
        return _joined(ndimage.binary_fill_holes(local >= max(FAINTEST, level / 2)), seed)


def most_promising(proposals: Iterable[Proposal], count: int) -> list[Proposal]:
    """The best few by their sketches, of those that are large enough to score."""

    def promise(proposal: Proposal) -> float:
        laid, region = proposal.laid, proposal.region
        return rough_score(laid.seen.sketch[region], laid.on.sketch[laid.beneath(region)])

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
        blur((left * right).sum(axis=-1, keepdims=True), OUTLINE_REACH)[..., 0]
        for left, right in ((first, second), (first, first), (second, second))
    )
    return (both / np.sqrt(one * other + TINY)).astype(np.float32)


def _joined(mask: Mask, seed: Mask) -> Mask:
    joined: Mask = ndimage.binary_propagation(seed, mask=mask | seed)
    return joined
