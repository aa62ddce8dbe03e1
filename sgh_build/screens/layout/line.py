"""The score that unrelated tissue seldom reaches, given how many places were searched.

The line is that of a standard normal variable (Bonferroni), times a `spread` for how much higher real scores
run. Regular tissue, such as rows of like glands, resembles itself more than most does. So the references are
also searched for in one another, and may raise the spread. They never lower it.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from sgh_build.parts.interfaces import Reference
from sgh_build.screens.layout.cells import Cells
from sgh_build.screens.layout.passes import run_pass
from sgh_build.screens.layout.proposals import WINDOW

USUAL_SPREAD = 1.05
"""Calibrated on unrelated fields of many organs. `benchmarks.layout` counts the false alarms left."""
WIDEST_SPREAD = 1.5
"""References that agree more closely than this share tissue, whatever their slides are called."""
PROBES, FEWEST_PROBES = 24, 8
"""References to search for. The quartile of fewer than eight says little."""
PROBE_RATE = 0.002
HEADROOM = 1.25
"""In the unrelated fields, scores at that rate lay this far above the upper quartile of the best scores."""


def line(places: int, false_alarm_rate: float, spread: float = 1.0) -> float:
    return round(-spread * NormalDist().inv_cdf(false_alarm_rate / places), 2)


def spread_among(references: Sequence[Reference]) -> float:
    """Search for a window of some references in those of other slides, and see how high the scores run."""
    ordered = sorted(references, key=lambda reference: reference.name)
    described = {each.name: Cells(**each.description) for each in ordered}
    slides = {each.name: (each.slide, "" if each.slide else each.name) for each in ordered}
    usable = [name for name, cells in described.items() if cells[:WINDOW, :WINDOW].usable]
    if len(usable) < FEWEST_PROBES:
        return USUAL_SPREAD
    probes = list(dict.fromkeys(usable[index * len(usable) // PROBES] for index in range(PROBES)))
    windows = [described[name][:WINDOW, :WINDOW] for name in probes]
    passes = run_pass(windows, described, 1, lambda index, name: slides[probes[index]] != slides[name])
    ratios = [each.fits[0].score / line(each.places, PROBE_RATE) for each in passes if each.fits]
    unrelated = [ratio for ratio in ratios if ratio < WIDEST_SPREAD]
    if len(unrelated) < FEWEST_PROBES:
        return USUAL_SPREAD
    return round(float(np.clip(HEADROOM * np.quantile(unrelated, 0.75), USUAL_SPREAD, WIDEST_SPREAD)), 2)
