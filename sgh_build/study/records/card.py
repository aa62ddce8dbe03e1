"""The figures of a package's card. They name nobody, and none is the value of one real field or patient."""

from typing import Annotated, Self, TypeAlias

from pydantic import Field, model_validator

from sgh_build.base.values import Model
from sgh_build.study.records.realism import LabelAccuracy

LEAST_PATIENTS = 5
"""A real range takes this many held-out patients whose values differ, so that it shows none of them."""

MAX_METRICS = 40

Estimate: TypeAlias = Annotated[
    tuple[float, float, float], Field(description="A value, then both ends of its 95% interval.")
]


class MetricTerm(Model):
    """What a reader is told of one metric."""

    title: str
    unit: str
    meaning: str
    decimals: int = Field(ge=0, le=20)


class ScreenTerm(Model):
    """What a reader is told of one screen."""

    summary: str
    cannot_show: str


class CardTerms(Model):
    """The parts' own words, by name. They are kept, so that a later release writes the same card."""

    metrics: dict[str, MetricTerm]
    screens: dict[str, ScreenTerm]


class RealSpread(Model):
    """The held-out fields' mean, plus or minus two standard deviations. Each patient weighs the same."""

    low: float
    high: float
    fields: int
    patients: int

    def side(self, value: float) -> str:
        """Return where a value lies: `below`, `within` or `above`."""
        return "below" if value < self.low else "above" if value > self.high else "within"


class Comparison(Model):
    """One metric of some finals, against the real range."""

    metric: str
    group: str | None = Field(description="The label or category that ships. Null for all finals together.")
    real: RealSpread | None = Field(description="Null with too few held-out patients.")
    images: int = Field(ge=1, description="The finals that have a value.")
    mean: float | None = Field(description="Null for a single final.")
    below: int
    above: int

    @property
    def within(self) -> int:
        return self.images - self.below - self.above


class SetFigure(Model):
    """One figure of the finals as a set, and of the held-out fields, against the training references."""

    metric: str
    finals: Estimate | None
    heldout: Estimate | None
    missing: str = Field(description="Why the finals have none.")


class SetComparison(Model):
    """The finals against the training references, beside the held-out references."""

    figures: list[SetFigure] = Field(max_length=MAX_METRICS)
    images: int
    heldout_fields: int
    by_encoder: bool = Field(description="Whether an encoder's features stand in for the tissue features.")
    is_chosen_on: bool = Field(description="Whether the rule chose on those very features.")
    is_like_for_like: bool = Field(description="Whether the held-out fields are of the same categories.")
    is_further: bool = Field(description="Whether the finals lie clearly further than the held-out fields.")


class LabelTally(Model):
    """Whether the finals look like their own categories, over all categories that can be told apart."""

    images: int
    flagged: int
    accuracy: LabelAccuracy


class ScreenTally(Model):
    """What one screen searched and found in the finals."""

    screen: str
    images: int = Field(description="The finals for which it gives a value or a finding.")
    references: int = Field(description="The fewest real fields that one of those was compared with.")
    with_findings: int


class CardFigures(Model):
    """What a build measured, as far as its card tells it."""

    metrics: list[str] = Field(max_length=MAX_METRICS, description="Those that are given for each final.")
    chosen_on: list[str] = Field(description="Those of them that the rule names.")
    comparisons: list[Comparison]
    as_a_set: SetComparison
    labels: LabelTally | None
    screens: list[ScreenTally]
    not_run: dict[str, int] = Field(
        {},
        exclude_if=lambda screens: not screens,
        description="Screens that did not run, each with the most pairs of images that it runs on.",
    )
    candidates: int
    arms: int
    declared_metrics: int = Field(description="How many of the rule's were read from tables.")
    rejects: int
    kept_out: int = Field(description="Candidates that are known to fail a check.")
    with_heldout_donor: int = Field(description="Finals that a held-out patient's field conditioned.")
    changed_after_results: bool = Field(description="Whether a frozen rule or protocol was set in hindsight.")
    terms: CardTerms

    @model_validator(mode="after")
    def _check_terms(self) -> Self:
        named = {*self.metrics, *self.chosen_on}
        named |= {each.metric for each in self.comparisons} | {each.metric for each in self.as_a_set.figures}
        if not named <= self.terms.metrics.keys():
            raise ValueError("a metric is named that `terms` does not list")
        return self
