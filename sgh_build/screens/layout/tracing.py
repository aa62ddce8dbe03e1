"""Scores a proposed placement, and outlines the part of the image that it explains."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from sgh_build.screens.layout.agreement import TINY, arrangement, blur, score
from sgh_build.screens.layout.cells import MIN_CELLS, VIEWS, Cells, Maps, Mask, Region, View
from sgh_build.screens.layout.proposals import WINDOW, Proposal

OUTLINE_REACH = 5.0
"""The Gaussian, in cells, over which local agreement is measured."""
FAINTEST = 0.08
"""The least local correlation that continues an outline."""


@dataclass(frozen=True)
class Laid:
    """A view of the image, laid on a reference with its first cell at `offset`."""

    view: View
    image: Cells
    reference: Cells
    offset: tuple[int, int]

    def overlap(self, window: tuple[int, int] | None = None) -> Region:
        """The cells of the view, or of one window of it, that lie on the reference."""
        offset = np.array(self.offset)
        start, stop = np.maximum(0, -offset), np.minimum(self.image.shape, self.reference.shape - offset)
        if window is not None:
            start, stop = np.maximum(start, window), np.minimum(stop, np.add(window, WINDOW))
        return slice(int(start[0]), int(stop[0])), slice(int(start[1]), int(stop[1]))

    def beneath(self, region: Region) -> Region:
        """The reference's cells under a region of the view."""
        (rows, columns), (down, across) = region, self.offset
        return slice(rows.start + down, rows.stop + down), slice(
            columns.start + across, columns.stop + across
        )

    def arrangements(self, region: Region) -> tuple[Maps, Maps]:
        return arrangement(self.image[region]), arrangement(self.reference[self.beneath(region)])


@dataclass(frozen=True)
class Fit:
    score: float
    reference: str
    laid: Laid
    region: Region
    """What was scored, in the view."""

    def cover(self) -> Mask:
        mask = np.zeros(self.laid.image.shape, bool)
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


def scored(proposals: Sequence[Proposal], image: Cells, references: dict[str, Cells]) -> list[Fit]:
    """Weigh each proposal with all the features, and against its own odds. The best comes first."""
    views = {view: view.of(image) for view in VIEWS}
    fits = []
    for each in proposals:
        laid = Laid(each.view, views[each.view], references[each.reference], each.offset)
        region = laid.overlap(each.window)
        if min(part.stop - part.start for part in region) >= MIN_CELLS:
            fits.append(Fit(round(score(*laid.arrangements(region)), 2), each.reference, laid, region))
    return sorted(fits, key=lambda fit: -fit.score)


def _local_correlation(first: Maps, second: Maps) -> Maps:
    both, one, other = (
        blur((left * right).sum(axis=-1), OUTLINE_REACH)
        for left, right in ((first, second), (first, first), (second, second))
    )
    return (both / np.sqrt(one * other + TINY)).astype(np.float32)


def _joined(mask: Mask, seed: Mask) -> Mask:
    joined: Mask = ndimage.binary_propagation(seed, mask=mask | seed)
    return joined
