"""What an evaluation finds."""

import statistics
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from typing import Literal, TypeAlias, TypeVar

from pydantic import Field

from sgh_build.base.values import Model
from sgh_build.parts.declaration import FittedPart, InstrumentPart
from sgh_build.study import catalog
from sgh_build.study.loading import Study
from sgh_build.study.manifest.value_origins import uses
from sgh_build.study.records.step_results import MatchRecord
from sgh_build.study.rule.pool import Value

Section: TypeAlias = Literal[
    "features", "differences", "layout", "similarity", "screens", "realism", "front", "sheets"
]
Lacks: TypeAlias = list[tuple[Section, str]]
Values: TypeAlias = dict[str, float]
"""By metric. A missing value has no entry."""


class LeftOut(Model):
    """A record or a candidate that could not be used."""

    name: str = Field(description="Its id, or its file and line.")
    problem: str


class SweepFinding(Model):
    """What one screen found in one image."""

    hits: int = Field(description="Places at or over the screen's line.")
    fails: bool = Field(description="Whether a final with these hits would fail a build.")
    copied: bool = Field(description="Whether any is confirmed as copied pixels.")
    references: list[str] = Field(description="Those that were hit.")
    evidence: str = Field("", description="Why it would fail, in words.")
    match: MatchRecord | None = Field(None, description="The clearest place that would fail it.")


class SweepRow(Model):
    """One image of the sweep, or one real field."""

    id: str
    category: str
    arm: str = Field("", description="Empty for a real field.")
    split: Literal["train", "heldout"] | None = Field(None, description="Of a real field.")
    file: str = ""
    slide: str = Field("", description="A real field's slide, or the one slide of an image's donors.")
    donors: list[str] = []
    label_map: str = Field("", description="The digest of its label map's file.")
    fields: dict[str, str] = Field({}, description="What its record says besides.")
    values: Values = {}
    nearest: str = Field("", description="The image of its arm that looks most like it.")
    twin: str = Field("", description="An image of its arm that shows the same tissue, by the copy screen.")
    findings: dict[str, SweepFinding] = Field({}, description="By screen, where there was a hit.")
    not_measurable: list[str] = Field([], description="The screens that give it no value.")

    @property
    def cut(self) -> str:
        return self.fields.get("cut", "")

    def faults(self) -> str:
        """The screens that it fails."""
        return ", ".join(name for name, finding in self.findings.items() if finding.fails)


class Medians(Model):
    """Of one arm's images of a category, or of that category's held-out fields."""

    category: str
    cut: str | None = Field(description="Null for all cuts together.")
    arm: str | None = Field(description="Null for the held-out fields.")
    images: int
    values: Values


class Estimate(Model):
    """A figure with its 95% bootstrap interval, which is null for too few units."""

    value: float
    low: float | None
    high: float | None
    units: int = Field(description="How many independent things were resampled.")

    def side(self, of: float = 0) -> int:
        """1 if the whole interval is above a value, −1 if below, and 0 otherwise."""
        return 0 if self.low is None or self.high is None else (self.low > of) - (self.high < of)


class ArmComparison(Model):
    """The median difference of an arm's images from their counterparts in another."""

    arm: str
    against: str = Field(description="The other arm.")
    kind: Literal["baseline", "parent", "runner-up"]
    paired: int = Field(description="Images that have a parent, or a counterpart on the same cartoon.")
    by_median: int = Field(description="Images that have none, and were set against their group's median.")
    unmatched: int = Field(description="Images whose category the other arm lacks.")
    differences: dict[str, Estimate] = Field(description="By metric.")


class MapOverlap(Model):
    """Median overlaps of found lumina with a map, and with the same map turned by half."""

    own: float
    turned: float
    gain: Estimate = Field(description="Own less turned, image by image.")


class LayoutResult(Model):
    drawing: MapOverlap | None
    ceiling: float | None = Field(description="The overlap of a flat drawing of the label map.")
    donor: MapOverlap | None = Field(description="Against the lumina found in an image's one donor.")
    traced: int | None = Field(description="Images in which the layout screen found a real arrangement.")
    follows: Literal["drawing", "donor", "both", "neither"] | None = Field(description="Null if untested.")


class NearCopies(Model):
    """SSIM of each image with the one of its own group that looks most like it."""

    median: float
    highest: float
    near_copies: list[str]


class ScreenTally(Model):
    """How many of an arm's images one screen found something in."""

    hit: int
    failing: int
    copied: int
    not_measurable: int


class Realism(Model):
    auc: Estimate | None = Field(description="0.5 if a classifier cannot tell it from real, and 1 if always.")
    precision: float | None = Field(description="The share of its images that lie among real fields.")
    recall: float | None = Field(description="The share of real fields that lie among its images.")


class ArmResult(Model):
    name: str
    images: int
    categories: list[str]
    medians: Values
    within_envelope: float | None = Field(description="The share no further out than the held-out fields.")
    failing: int = Field(description="Images that fail a screen.")
    screens: dict[str, ScreenTally]
    layout: LayoutResult
    similarity: NearCopies | None
    realism: Realism
    on_front: bool = Field(description="Whether no other arm's medians beat its own on every axis.")
    images_on_front: list[str] = Field(description="Those that no image of their category beats.")
    set_aside: list[str] = Field(description="Why it ranks last, whatever its medians.")


class Evaluation(Model):
    """The arms of a sweep, compared."""

    name: str
    declared: bool = Field(description="Whether the values were read from tables, there being no images.")
    arms: list[ArmResult] = Field(description="The best first.")
    preferred: str | None
    preferred_by_category: dict[str, str]
    lead: ArmComparison | None = Field(description="The preferred arm against the next.")
    axes: list[str] = Field(description="Those of the Pareto front, in the order that ranks the arms.")
    baseline: str | None
    compared: list[str] = Field(description="The metrics of the medians and the differences.")
    medians: list[Medians]
    comparisons: list[ArmComparison]
    layout_control: MapOverlap | None = Field(description="Repainted real fields against their own lumina.")
    real_similarity: NearCopies | None = Field(description="Among the held-out fields.")
    real_realism: Realism = Field(description="Of the held-out fields against the training ones.")
    images: list[SweepRow]
    real: list[SweepRow]
    left_out: list[LeftOut]
    notes: list[str] = Field(description="Faults in records that were kept.")
    lacks: dict[Section, list[str]]
    could_not_run: list[str] = Field(description="Arms and screens that lack a model, an extra or leave.")
    report: str | None = Field(None, description="The page, if one was written.")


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


def column(rows: Iterable[SweepRow], metric: str) -> list[float]:
    return [row.values[metric] for row in rows if metric in row.values]


def median_of(rows: Iterable[SweepRow], metric: str) -> float | None:
    values = column(rows, metric)
    return round(statistics.median(values), decimals(metric)) if values else None


def medians_of(rows: Sequence[SweepRow], metrics: Iterable[str]) -> Values:
    return {metric: value for metric in metrics if (value := median_of(rows, metric)) is not None}


def share(flags: Sequence[bool]) -> float | None:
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


@dataclass
class Sweep:
    name: str
    categories: list[str]
    metrics: list[str]
    """Those to compare, where any image has them."""
    declared: bool = False
    images: list[SweepRow] = field(default_factory=list)
    real: list[SweepRow] = field(default_factory=list)
    screens: list[str] = field(default_factory=list)
    """Those that ran."""
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lacks: Lacks = field(default_factory=list)
    could_not_run: list[str] = field(default_factory=list)


def empty_sweep(study: Study) -> Sweep:
    """It will compare the usual metrics, and those of the rule that an instrument gives."""
    of_rule = [
        use.name
        for use in uses(study.manifest)
        if (found := catalog.find_metric(use.name)) and isinstance(found[0], InstrumentPart | FittedPart)
    ]
    metrics = list(dict.fromkeys([*BETTER, *SHOWN, *of_rule]))
    return Sweep(study.manifest.name, list(study.manifest.categories), metrics)


def declared_sweep(study: Study) -> Sweep:
    """For a study of tables alone."""
    sweep = empty_sweep(study)
    sweep.declared = True
    sweep.metrics = list(dict.fromkeys([*sweep.metrics, *study.origins.declared]))
    sweep.images = [
        SweepRow(id=it.id, category=it.category, arm=it.arm, fields=it.fields, values=numbers(it.declared))
        for it in study.candidates.values()
    ]
    sweep.real = [
        SweepRow(id=it.id, category=it.category, split=it.split, slide=it.slide, values=numbers(it.declared))
        for it in study.references.values()
        if it.category in sweep.categories
    ]
    for section in ("layout", "similarity", "screens", "realism", "sheets"):
        sweep.lacks.append((section, "The tables name no image. Add a `file` column."))
    return sweep


def numbers(values: Mapping[str, Value]) -> Values:
    return {name: float(value) for name, value in values.items() if isinstance(value, Decimal)}
