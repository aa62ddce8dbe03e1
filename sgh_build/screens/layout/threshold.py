"""The score that unrelated tissue seldom reaches, and whether a redrawn field could have reached it.

The threshold is that of a standard normal variable, corrected for the number of places (Bonferroni), times
a `spread`. Regular tissue, such as rows of like glands, resembles itself more than most does. So the
references are also searched for in one another, and may raise the spread above 1. They never lower it.

Finding nothing counts only if the search could have found four in five redrawn fields.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from statistics import NormalDist
from typing import Self

import cv2
import numpy as np

from sgh_build.base.statistics import spread as evenly
from sgh_build.instruments.pixels import Mask
from sgh_build.screens.layout.grids import Grid, make_grid
from sgh_build.screens.layout.library import Library
from sgh_build.screens.layout.looks import STAINED
from sgh_build.screens.layout.search import WINDOW, SearchResult, score_places
from sgh_build.screens.layout.shortlist import DEEPEST_RANK

_WIDEST_SPREAD = 1.6
"""References that agree more closely than this share tissue, whoever their patients are said to be."""
_PROBES, _FEWEST_PROBES = 24, 8
"""References to search for. The quartile of fewer than eight says little."""
_PROBES_CONSIDERED = 256
_PROBE_RATE = 0.002
_HEADROOM = 1.33
"""In unrelated tissue, scores at that rate were this many times the upper quartile of the best scores."""

# The power of a search, from the table of sizes in `benchmarks.layout`
_COUNTED_CELL_PX = 32
"""Tissue is counted in cells of this side. A generator keeps nothing much finer, so a smaller cell counts for
its share of one."""
_MOST_WORTH = 2
"""What a larger cell counts for, at most."""
_CALIBRATED_THRESHOLD = 4.94
_ENOUGH_CELLS, _ENOUGH_CELLS_AMONG_TILES = 325, 245
"""With this much tissue, four in five redrawings reach that threshold. It takes less where the image
and the references are one patch each, since no patch then has neighbours to crowd it from the shortlist."""
_GROWTH = 2.35
"""The tissue that is needed grows as this power of the threshold."""


def score_threshold(places: float, false_alarm_rate: float, spread: float = 1.0) -> float:
    """Return the score that the best of so many unrelated places reaches at the false-alarm rate."""
    return round(-spread * NormalDist().inv_cdf(false_alarm_rate / places), 2)


def estimate_spread(library: Library) -> float:
    """Estimate the spread, by searching for a window of some references in those of other patients."""
    finest = np.flatnonzero(library.index["grids"][:, 1] == 1)
    corners = {
        number: grid.cells(np.s_[:WINDOW, :WINDOW])
        for number in finest[evenly(len(finest), _PROBES_CONSIDERED)].tolist()
        if (grid := library.grid(number)).reference.to_canvas == 1
    }
    probes = [number for number, cells in corners.items() if cells.textured.any()]
    if len(probes) < _FEWEST_PROBES:
        return 1.0
    probes = list(dict.fromkeys(probes[number * len(probes) // _PROBES] for number in range(_PROBES)))
    windows = [[make_grid(1, corners[probe])] for probe in probes]
    patients = library.index["groups"]
    results = score_places(windows, [patients != patients[probe] for probe in probes], library)
    ratios = [
        max(fit.score / score_threshold(fit.places, _PROBE_RATE) for fit in each.fits)
        for each in results
        if each.fits
    ]
    unrelated = [ratio for ratio in ratios if ratio < _WIDEST_SPREAD]
    if len(unrelated) < _FEWEST_PROBES:
        return 1.0
    return round(float(np.clip(_HEADROOM * np.quantile(unrelated, 0.75), 1, _WIDEST_SPREAD)), 2)


@dataclass(frozen=True)
class SearchPower:
    """What one image's search can find."""

    threshold: float
    """The threshold for a place of the usual rank on the shortlist."""
    among_tiles: bool
    """Whether the image and the references are about one patch each."""
    crowded: bool
    """Whether the library is so large that look-alikes may keep a donor off the shortlist."""

    @classmethod
    def of(cls, searched: SearchResult, library: Library, threshold_for: Callable[[float], float]) -> Self:
        """Return the power of a search, given the threshold for each number of places."""
        patches = len(library.index["numbers"])
        among_tiles = searched.squares == 1 and patches < 2 * len(library.index["named"])
        rank = library.usual_rank
        return cls(
            threshold_for(searched.squares * STAINED.places_at(rank)), among_tiles, rank > DEEPEST_RANK
        )

    @property
    def needed(self) -> float:
        """The cells of tissue that both the image and its donor must hold."""
        return float(
            (_ENOUGH_CELLS_AMONG_TILES if self.among_tiles else _ENOUGH_CELLS)
            * (self.threshold / _CALIBRATED_THRESHOLD) ** _GROWTH
        )

    def shortfall(self, held: float, too_small: Mask, donors: Sequence[int], library: Library) -> str:
        """Return a clause that says why the search lacked the power, or an empty string if it had it.

        `held` is the image's tissue, `too_small` marks the references with less than is needed, and `donors`
        are the numbers of the image's own among them.
        """
        if self.crowded:
            return "the references hold too much tissue for its shortlist to find four in five redrawn fields"
        if self.needed > _MOST_WORTH * WINDOW**2:
            return "its line is too high to find four in five redrawn fields"
        if held < self.needed:
            culprit = "the image holds"
        elif too_small[list(donors)].any():
            culprit = "its donor holds"
        elif too_small.all():
            culprit = "every reference holds"
        elif _share_of_donors(too_small, library) > 1 / 5:
            culprit = "over a fifth of the references hold"
        else:
            return ""
        side = ceil(sqrt(self.needed)) * _COUNTED_CELL_PX
        return (
            f"{culprit} too little tissue to find four in five redrawn fields, "
            f"which takes at least {side}×{side} px in one piece"
        )


def _share_of_donors(marked: Mask, library: Library) -> float:
    """Return the marked references' share. A slide's field counts by its tissue, as many are mostly glass."""
    weights = np.where(
        library.index["of-slide"], np.minimum(library.index["tissue"] / WINDOW**2, 1), 1
    ).astype(float)
    return float(weights[marked].sum() / weights.sum())


def count_tissue(grids: Iterable[Grid], cell_px: int) -> float:
    """Return the most cells of tissue that one window of an image holds."""
    worths = ((grid, min(_MOST_WORTH, (grid.step * cell_px / _COUNTED_CELL_PX) ** 2)) for grid in grids)
    return max((_most_in_a_window(grid) * worth for grid, worth in worths), default=0)


def _most_in_a_window(grid: Grid) -> float:
    screenable = grid.cells.screenable.astype(np.float32)
    sums = cv2.boxFilter(screenable, -1, (WINDOW, WINDOW), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return float(sums.max())
