"""The score that unrelated tissue seldom reaches, and whether a redrawn field could have reached it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from statistics import NormalDist

import cv2
import numpy as np

from sgh_build.parts.interfaces import Arrays, Reference
from sgh_build.screens.layout.grids import Grid, ReferenceGrid, sketched
from sgh_build.screens.layout.search import WINDOW, search

# JOINED: The score that unrelated tissue seldom reaches, given how many places were searched.
#
# The line is that of a standard normal variable (Bonferroni), times a `spread`. Regular tissue, such as rows of
# like glands, resembles itself more than most does. So the references are also searched for in one another, and
# may raise the spread above 1. They never lower it.

WIDEST_SPREAD = 1.6
"""References that agree more closely than this share tissue, whatever their slides are called."""
PROBES, FEWEST_PROBES = 24, 8
"""References to search for. The quartile of fewer than eight says little."""
PROBE_RATE = 0.002
HEADROOM = 1.33
"""In unrelated tissue, scores at that rate were this many times the upper quartile of the best scores."""


def line(places: float, false_alarm_rate: float, spread: float = 1.0) -> float:
    return round(-spread * NormalDist().inv_cdf(false_alarm_rate / places), 2)


def spread_among(references: Sequence[ReferenceGrid], index: Arrays) -> float:
    """Search for a window of some references in those of other slides, and see how high the scores run."""
    finest = [each for each in references if each.finest_on_canvas]
    probes = [each for each in finest if each.cells.textured[:WINDOW, :WINDOW].any()]
    if len(probes) < FEWEST_PROBES:
        return 1.0
    probes = list(dict.fromkeys(probes[number * len(probes) // PROBES] for number in range(PROBES)))
    windows = [[sketched(1, probe.cells[:WINDOW, :WINDOW])] for probe in probes]
    slides = np.array([each.reference.group for each in references])
    results = search(windows, [slides != probe.reference.group for probe in probes], references, index)
    ratios = [
        max(fit.score / line(fit.places, PROBE_RATE) for fit in each.fits) for each in results if each.fits
    ]
    unrelated = [ratio for ratio in ratios if ratio < WIDEST_SPREAD]
    if len(unrelated) < FEWEST_PROBES:
        return 1.0
    return round(float(np.clip(HEADROOM * np.quantile(unrelated, 0.75), 1, WIDEST_SPREAD)), 2)


# JOINED: Whether a search could have found four in five redrawn fields. Only then does finding none mean anything.
#
# The constants come from the table of sizes in `benchmarks.layout`.

TELLING_PX = 32
"""Tissue is counted in cells of this side. A generator keeps nothing much finer, so a smaller cell counts for
its share of one."""
MOST_WORTH = 2
"""What a larger cell counts for, at most."""
USUAL_RANK = 3
"""Where a donor stands on the shortlist."""
AT_LINE = 4.94
ENOUGH, ENOUGH_AMONG_TILES = 325, 245
"""With this much tissue, four in five redrawings reach that line. It takes less where the image and the
references are one patch each, since no patch then has neighbours to crowd it from the shortlist."""
GROWTH = 2.35
"""The tissue that is needed grows as this power of the line."""


@dataclass(frozen=True)
class Power:
    """What one image's search can find."""

    line: float
    """The line for a place of the usual rank on the shortlist."""
    among_tiles: bool

    @property
    def needed(self) -> float:
        """The cells of tissue that both the image and its donor must hold."""
        return float((ENOUGH_AMONG_TILES if self.among_tiles else ENOUGH) * (self.line / AT_LINE) ** GROWTH)

    def too_small(self, references: Mapping[str, float]) -> list[str]:
        return [name for name, held in references.items() if held < self.needed]

    def doubt(self, held: float, references: Mapping[str, float], donors: Collection[str]) -> str:
        """Why finding nothing says nothing, as a clause. It is empty where the search had the power."""
        if self.needed > MOST_WORTH * WINDOW**2:
            return "its line is too high to find four in five redrawn fields"
        too_small = self.too_small(references)
        if held < self.needed:
            culprit = "the image holds"
        elif any(donor in too_small for donor in donors):
            culprit = "its donor holds"
        elif len(too_small) == len(references):
            culprit = "every reference holds"
        elif 5 * len(too_small) > len(references):
            culprit = "over a fifth of the references hold"
        else:
            return ""
        side = ceil(sqrt(self.needed)) * TELLING_PX
        return (
            f"{culprit} too little tissue to find four in five redrawn fields, "
            f"which takes at least {side}×{side} px in one piece"
        )


def tissue(grids: Iterable[Grid], cell_px: int) -> float:
    """The most cells of tissue that one window of an image holds."""
    worths = ((grid, min(MOST_WORTH, (grid.step * cell_px / TELLING_PX) ** 2)) for grid in grids)
    return max((_fullest(grid) * worth for grid, worth in worths), default=0)


def tissue_by_name(
    references: Sequence[Reference], grids: Sequence[ReferenceGrid], cell_px: int
) -> dict[str, float]:
    """The same for each reference, at the canvas's scale."""
    own: dict[str, list[Grid]] = {reference.name: [] for reference in references}
    for grid in grids:
        if grid.reference.to_canvas == 1:
            own[grid.reference.name].append(grid)
    return {name: tissue(own[name], cell_px) for name in sorted(own)}


def _fullest(grid: Grid) -> float:
    screenable = grid.cells.screenable.astype(np.float32)
    sums = cv2.boxFilter(screenable, -1, (WINDOW, WINDOW), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return float(sums.max())
