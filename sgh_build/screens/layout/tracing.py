"""Scores proposed placements, and outlines the part of the image that each one explains."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import ndimage

from sgh_build.screens.layout.agreement import TINY, arrangement, blur, score
from sgh_build.screens.layout.cells import MIN_CELLS, VIEWS, Cells, Maps, Mask, Region
from sgh_build.screens.layout.proposals import WINDOW, Placement, Proposal

WIDENED = 4
"""How many placements are also scored over all that they overlap. A faint likeness of the whole image may
reach the line in no one window."""
OUTLINE_REACH = 5.0
"""The Gaussian, in cells, over which local agreement is measured."""
FAINTEST = 0.08
"""The least local correlation that continues an outline."""


@dataclass(frozen=True)
class Fit:
    score: float
    placement: Placement
    region: Region
    """What was scored, in the view."""


class Tracer:
    """Holds one image in its eight views, and the references."""

    def __init__(self, cells: Cells, references: Sequence[Cells]) -> None:
        self._views = {view: view.of(cells) for view in VIEWS}
        self._references = references

    def fits(self, proposals: Sequence[Proposal]) -> list[Fit]:
        """The proposals' scores, best first."""
        windows = [(each.placement, self._overlap(each.placement, each.window)) for each in proposals]
        fits = _ranked([self._fit(*each) for each in windows if min(_shape(each[1])) >= MIN_CELLS])
        wholes = [(placement, self._overlap(placement)) for placement in _best_supported(fits)]
        return _ranked(fits + [self._fit(*each) for each in wholes if each not in windows])

    def outline(self, fit: Fit) -> Mask:
        """The cells of the view that agree with the reference, and are joined to the best cell of the fit."""
        whole = self._overlap(fit.placement)
        local = np.zeros(self._views[fit.placement.view].shape, np.float32)
        local[whole] = _local_correlation(*self._arrangements(fit.placement, whole))
        seed = np.zeros(local.shape, bool)
        seed[fit.region] = local[fit.region] == local[fit.region].max()
        # Blurring spreads a likeness past its border, which lies where it has fallen to half.
        level = np.median(local[_joined(local >= FAINTEST, seed) & self.cover(fit)])
        return _joined(ndimage.binary_fill_holes(local >= max(FAINTEST, float(level) / 2)), seed)

    def cover(self, fit: Fit) -> Mask:
        """The cells of the view that were scored."""
        mask = np.zeros(self._views[fit.placement.view].shape, bool)
        mask[fit.region] = True
        return mask

    def _fit(self, placement: Placement, region: Region) -> Fit:
        return Fit(score(*self._arrangements(placement, region)), placement, region)

    def _arrangements(self, placement: Placement, region: Region) -> tuple[Maps, Maps]:
        image, reference = self._views[placement.view], self._references[placement.reference]
        return arrangement(image[region]), arrangement(reference[shifted(region, placement.offset)])

    def _overlap(self, placement: Placement, window: tuple[int, int] | None = None) -> Region:
        """The cells of the view, or of one window of it, that lie on the reference."""
        image, reference = self._views[placement.view], self._references[placement.reference]
        offset = np.array(placement.offset)
        start, stop = np.maximum(0, -offset), np.minimum(image.shape, reference.shape - offset)
        if window is not None:
            start, stop = np.maximum(start, window), np.minimum(stop, np.add(window, WINDOW))
        return slice(int(start[0]), int(stop[0])), slice(int(start[1]), int(stop[1]))


def shifted(region: Region, offset: tuple[int, int]) -> Region:
    rows, columns = (slice(part.start + by, part.stop + by) for part, by in zip(region, offset, strict=True))
    return rows, columns


def _shape(region: Region) -> list[int]:
    return [part.stop - part.start for part in region]


def _ranked(fits: list[Fit]) -> list[Fit]:
    return sorted(fits, key=lambda fit: (-fit.score, fit.placement))


def _best_supported(fits: Sequence[Fit]) -> list[Placement]:
    """The placements with the highest sum of scores, counting those of placements one cell away."""
    support = dict.fromkeys((fit.placement for fit in fits), 0.0)
    for fit in fits:
        row, column = fit.placement.offset
        for offset in product(range(row - 1, row + 2), range(column - 1, column + 2)):
            if (near := replace(fit.placement, offset=offset)) in support:
                support[near] += fit.score
    return sorted(support, key=lambda placement: -support[placement])[:WIDENED]


def _local_correlation(first: Maps, second: Maps) -> Maps:
    both, one, other = (
        blur((left * right).sum(axis=-1), OUTLINE_REACH)
        for left, right in ((first, second), (first, first), (second, second))
    )
    return both / np.sqrt(one * other + TINY)


def _joined(mask: Mask, seed: Mask) -> Mask:
    joined: Mask = ndimage.binary_propagation(seed, mask=mask | seed)
    return joined
