"""Protocols: checks that are written before their results, on tables alone. These are a protocol's keys."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from sgh_build.base.text import show
from sgh_build.base.values import Bootstrap, Model, Number, Sha256, Text
from sgh_build.study.rule import SIDES, Names, RankStep, Side
from sgh_build.study.rule.bounds import SYMBOLS, within

FORMAT = "sgh-build/protocol/1"
PANEL = "panel"
"""The clause that every evidence gate has, unasked."""

CHANCE = Decimal("0.5")

Check: TypeAlias = Literal["pooled", "every_stratum", "bootstrap", "count", "helped_minus_harmed"]
Share: TypeAlias = Annotated[Number, Field(ge=0, le=1)]


class Bounds(Model):
    """The rule's four bounds. A missing value keeps none."""

    min: Number | None = Field(None, description="At least this.")
    max: Number | None = Field(None, description="At most this.")
    above: Number | None = Field(None, description="More than this.")
    below: Number | None = Field(None, description="Less than this.")

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if not any(self.bounds()):
            raise ValueError("it needs at least one of min, max, above and below")
        return self

    def bounds(self) -> Iterator[tuple[Side, Decimal]]:
        return ((side, bound) for side in SIDES if (bound := getattr(self, side)) is not None)

    def keeps(self, value: Decimal | None) -> bool:
        return all(within(value, side, bound) for side, bound in self.bounds())

    @property
    def bar(self) -> str:
        return " and ".join(f"{SYMBOLS[side]} {show(bound.normalize())}" for side, bound in self.bounds())


class Clause(Bounds):
    """Bounds on one statistic of the gains: each unit's value for the candidate less the comparator's."""

    check: Check = Field(description="The statistic.")
    metric: Text = Field("score", description="A column of the scores' table.")
    better: Literal["higher", "lower"] = Field("higher", description="With `lower`, a fall is a gain.")


class EvidenceGate(Model):
    """A machine's check of one candidate against another."""

    candidate: Text = Field(description="Its name in the scores' table.")
    comparator: Text = Field(description="What it must do better than.")
    scores: Text = Field(description="A table of `unit`, `candidate` and the metrics. It may come later.")
    panel: Text = Field(description="A table of every `unit` to be scored, with its `stratum`. It is frozen.")
    clauses: dict[Text, Clause] = Field(min_length=1, description="All must hold.")


class Advisory(Model):
    """A column that may raise an anomaly, and decides nothing."""

    drop: Number | None = Field(None, gt=0, description="A fall of this much from the parent is an anomaly.")


class Slot(Model):
    """One final. Without `candidate`, the best by rank of those that may stand takes it."""

    candidate: Text | None = Field(None, description="Name it outright.")
    hedge_of: int | None = Field(None, ge=1, description="The earlier slot that this one hedges.")
    against: Text | None = Field(None, description="A risk that slot carries, and this one must not.")

    @model_validator(mode="after")
    def _names_its_risk(self) -> Self:
        if (self.hedge_of is None) != (self.against is None):
            raise ValueError("hedge_of and against go together, as in {hedge_of: 1, against: drift}")
        return self


class Pinned(Model):
    """A file, held to the digest of its bytes."""

    file: Text = Field(description="Its path.")
    sha256: Sha256 = Field(description="As `sha256sum` prints it.")


class Acceptance(Bounds):
    """Bounds that a field must keep to be accepted."""

    metric: Text = Field(description="A column of the fields' tables, a fitted metric or an instrument's.")


class CoverageRule(Model):
    """What must hold before the outcomes are read."""

    fields: int = Field(ge=1, description="The accepted fields that a patient needs to be analysed.")
    patients: int = Field(ge=1, description="How many such patients it takes.")


class Predictor(Model):
    """A score whose direction is fixed beforehand."""

    score: Text = Field(
        description="A column of the patients' table, or a metric of fields, as the mean of those accepted."
    )
    higher_is: Literal["worse", "better"] = Field(description="`worse` expects an earlier event.")


class ReadingRule(Model):
    """How C will be read. Whatever is neither of these is inconclusive."""

    transports_from: Share = Field(Decimal("0.55"), description="The score transports with C at least this,")
    lower_above: Share = Field(CHANCE, description="and a lower bound above this. So must the control's be.")
    ends_at: Share = Field(CHANCE, description="The claim ends with C at most this.")

    @model_validator(mode="after")
    def _has_one_meaning(self) -> Self:
        if self.ends_at >= self.transports_from:
            raise ValueError("ends_at must be less than transports_from")
        return self


class Analysis(Predictor):
    """Harrell's C of one score."""

    horizon: Number = Field(gt=0, description="Follow-up is cut here, in the unit of the outcomes' `time`.")
    control: Predictor = Field(description="A score known to predict, which shows that these patients can.")
    reading: ReadingRule = Field(default_factory=ReadingRule)

    @model_validator(mode="after")
    def _has_another_control(self) -> Self:
        if self.control.score == self.score:
            raise ValueError("a score cannot be its own control. Name one that is already known to predict")
        return self


class Sealed(Model):
    """A study whose outcomes stay unread until its coverage holds."""

    patients: Text = Field(description="A table of every `patient`, with any scores. It is frozen.")
    fields: Names = Field([], description="Tables of `field`, `patient` and metrics. They are frozen.")
    um_per_px: float | None = Field(None, ge=0.01, le=100, description="Of the fields' files, if measured.")
    fitted: dict[Text, Pinned] = Field({}, description="Metrics that a logistic layer's file defines.")
    accept: dict[Text, Acceptance] = Field({}, description="A field must keep them all.")
    coverage: CoverageRule | None = Field(None, description="Without it, every patient is analysed.")
    outcomes: Pinned = Field(description="A table of `patient`, `time` and `event` (1, or 0 if censored).")
    analyses: dict[Text, Analysis] = Field(min_length=1, description="By name.")


class Protocol(Model):
    """What will count as success, written before the result. Paths are relative to this file."""

    format: Literal["sgh-build/protocol/1"] = Field(alias="schema", description="The format's version.")
    name: Text = Field(description="Exceptions are signed for this name.")
    note: Text | None = Field(None, description="Shown above every result.")
    max_amendments: int | None = Field(None, ge=0, description="No amendment can raise it.")
    bootstrap: Bootstrap = Field(default_factory=Bootstrap)
    evidence: dict[Text, EvidenceGate] = Field({}, description="By name.")
    candidates: Text | None = Field(
        None, description="A table of `id`, and any of `file`, `parent`, `risks` and columns of your own."
    )
    advisory: dict[Text, Advisory] = Field({}, description="By column of the candidates' table.")
    risks: dict[Text, Text] = Field({}, description="Each risk that a candidate may carry, in words.")
    rank: list[RankStep] = Field([], description="By columns of the candidates' table, then by id.")
    finals: list[Slot] = Field([], description="With any, only the finals' gates must pass.")
    sealed: Sealed | None = None

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not self.evidence and not self.sealed:
            raise ValueError("a protocol needs `evidence` or `sealed`, or it would pass whatever happened")
        return self
