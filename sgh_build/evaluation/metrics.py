"""The values that an evaluation adds to the instruments' own, and how each is rounded."""

import statistics
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from typing import TypeVar

from sgh_build import catalog
from sgh_build.evaluation.result import Row, Values

K = TypeVar("K", bound=Hashable)

BETTER = {"envelope_d": -1, "ring_gap": -1, "copy_margin": 1}
"""The axes of the Pareto front in the order that ranks arms, each with the direction that is better."""

SHOWN = ("ring_fraction", "pale_fraction", "detail", "nuclei_per_mm2", "stromal_nuclei_per_mm2", "seam_ratio")
"""Compared whatever the rule names."""

SHARE_DECIMALS = 3
_ROUNDED_LIKE = {"ring_gap": "ring_fraction", "nearest_ssim": "ssim"}


@cache
def decimals(metric: str) -> int:
    found = catalog.find_metric(_ROUNDED_LIKE.get(metric, metric))
    return found[1].decimals if found else SHARE_DECIMALS


def column(rows: Iterable[Row], metric: str) -> list[float]:
    return [row.values[metric] for row in rows if metric in row.values]


def median_of(rows: Iterable[Row], metric: str) -> float | None:
    values = column(rows, metric)
    return round(statistics.median(values), decimals(metric)) if values else None


def medians_of(rows: Sequence[Row], metrics: Iterable[str]) -> Values:
    return {metric: value for metric in metrics if (value := median_of(rows, metric)) is not None}


def share(flags: Sequence[bool]) -> float | None:
    return round(sum(flags) / len(flags), SHARE_DECIMALS) if flags else None


def grouped(rows: Iterable[Row], key: Callable[[Row], K]) -> dict[K, list[Row]]:
    groups: dict[K, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def by_category(rows: Iterable[Row]) -> dict[str, list[Row]]:
    return grouped(rows, lambda row: row.category)


def by_arm(rows: Iterable[Row]) -> dict[str, list[Row]]:
    return grouped(rows, lambda row: row.arm)


def held_out(real: Iterable[Row]) -> list[Row]:
    return [row for row in real if row.split == "heldout"]
