"""The score that unrelated tissue seldom reaches, given how many places were searched.

The line is that of a standard normal variable (Bonferroni), times a `spread`. Regular tissue, such as rows of
like glands, resembles itself more than most does. So the references are also searched for in one another, and
may raise the spread above 1. They never lower it.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from sgh_build.parts.interfaces import Arrays
from sgh_build.screens.layout.grids import ReferenceGrid, sketched
from sgh_build.screens.layout.search import search
from sgh_build.screens.layout.sweep import WINDOW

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
