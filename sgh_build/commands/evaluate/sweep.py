"""A sweep's values before they are analysed, and the ways to group and sum up its rows."""

import statistics
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TypeVar

from sgh_build.commands.evaluate.metrics import ALWAYS_COMPARED, AXES, SHARE_DECIMALS, sweep_metric
from sgh_build.commands.evaluate.result import LeftOut, Section, SweepRow, Values
from sgh_build.parts.declaration import FittedPart, InstrumentPart
from sgh_build.pipeline.stages.realism import SetsRealism
from sgh_build.study import catalog
from sgh_build.study.loading import Study
from sgh_build.study.manifest.value_origins import uses
from sgh_build.study.rule.pool import Value

K = TypeVar("K", bound=Hashable)


@dataclass
class Sweep:
    """The measured or declared values of every usable image and real field."""

    name: str
    categories: list[str]
    metrics: list[str]
    """The metrics to compare, where any image has them."""
    declared: bool = False
    images: list[SweepRow] = field(default_factory=list)
    real: list[SweepRow] = field(default_factory=list)
    screens: list[str] = field(default_factory=list)
    """The screens that ran."""
    realism: SetsRealism | None = None
    """The arms against real tissue, if there are images."""
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    not_measured: list[tuple[Section, str]] = field(default_factory=list)
    """What could not be measured and why, each with the section of the page that says so."""
    could_not_run: list[str] = field(default_factory=list)


def empty_sweep(study: Study) -> Sweep:
    """Return a sweep without rows, which compares the usual metrics and the rule's measured ones."""
    of_rule = [
        use.name
        for use in uses(study.manifest)
        if (found := catalog.find_metric(use.name)) and isinstance(found[0], InstrumentPart | FittedPart)
    ]
    metrics = list(dict.fromkeys([*AXES, *ALWAYS_COMPARED, *of_rule]))
    return Sweep(study.manifest.name, list(study.manifest.categories), metrics)


def declared_sweep(study: Study) -> Sweep:
    """Return the sweep of a study that has tables and no images."""
    sweep = empty_sweep(study)
    sweep.declared = True
    sweep.metrics = list(dict.fromkeys([*sweep.metrics, *study.origins.declared]))
    sweep.images = [
        SweepRow(
            id=row.id, category=row.category, arm=row.arm, fields=row.fields, values=numbers(row.declared)
        )
        for row in study.candidates.values()
    ]
    sweep.real = [
        SweepRow(
            id=row.id,
            category=row.category,
            split=row.split,
            slide=row.slide,
            patient=row.patient,
            values=numbers(row.declared),
        )
        for row in study.references.values()
        if row.category in sweep.categories
    ]
    for section in ("layout", "similarity", "screens", "realism", "sheets"):
        sweep.not_measured.append((section, "The tables name no image. Add a `file` column."))
    return sweep


def numbers(values: Mapping[str, Value]) -> Values:
    """Return the numeric values as floats, without texts and missing values."""
    return {name: float(value) for name, value in values.items() if isinstance(value, Decimal)}


def column(rows: Iterable[SweepRow], metric: str) -> list[float]:
    """Return a metric's values, from the rows that have one."""
    return [row.values[metric] for row in rows if metric in row.values]


def median_of(rows: Iterable[SweepRow], metric: str) -> float | None:
    """Return a metric's median, rounded to its decimals, or None if no row has a value."""
    values = column(rows, metric)
    return round(statistics.median(values), sweep_metric(metric).decimals) if values else None


def medians_of(rows: Sequence[SweepRow], metrics: Iterable[str]) -> Values:
    return {metric: value for metric in metrics if (value := median_of(rows, metric)) is not None}


def share(flags: Sequence[bool]) -> float | None:
    """Return the share of flags that are true, or None if there are none."""
    return round(sum(flags) / len(flags), SHARE_DECIMALS) if flags else None


def grouped(rows: Iterable[SweepRow], key: Callable[[SweepRow], K]) -> dict[K, list[SweepRow]]:
    groups: dict[K, list[SweepRow]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def by_category(rows: Iterable[SweepRow]) -> dict[str, list[SweepRow]]:
    return grouped(rows, lambda row: row.category)


def by_arm(rows: Iterable[SweepRow]) -> dict[str, list[SweepRow]]:
    return grouped(rows, lambda row: row.arm)


def held_out(real: Iterable[SweepRow]) -> list[SweepRow]:
    return [row for row in real if row.split == "heldout"]
