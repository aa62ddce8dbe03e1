"""Protocols: checks that are written down before their results exist, and are run on tables.

This module holds a protocol's keys. Their descriptions are the reference page and editors' tooltips.
"""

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
"""The name of the clause that is added to every evidence gate: each unit of its panel must be scored."""

CHANCE = Decimal("0.5")

Check: TypeAlias = Literal["pooled", "every_stratum", "bootstrap", "count", "helped_minus_harmed"]
Share: TypeAlias = Annotated[Number, Field(ge=0, le=1)]


class Bounds(Model):
    """Bounds on a value. A missing value keeps none."""

    min: Number | None = Field(None, description="The value must be at least this.")
    max: Number | None = Field(None, description="The value must be at most this.")
    above: Number | None = Field(None, description="The value must be more than this.")
    below: Number | None = Field(None, description="The value must be less than this.")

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
    def requirement(self) -> str:
        """The bounds in words, such as `≥ 0 and < 1`."""
        return " and ".join(f"{SYMBOLS[side]} {show(bound.normalize())}" for side, bound in self.bounds())


class Clause(Bounds):
    """Bounds on one statistic of the gains. A unit's gain is the candidate's score less the comparator's."""

    check: Check = Field(
        description="The statistic: the mean gain (`pooled`), the mean gain in each stratum "
        "(`every_stratum`), the lower confidence bound of the mean gain (`bootstrap`), the "
        "total gain (`count`), or the units that gain less those that lose "
        "(`helped_minus_harmed`)."
    )
    metric: Text = Field("score", description="The column of the scores' table to compare.")
    better: Literal["higher", "lower"] = Field(
        "higher", description="Which direction is better. With `lower`, a fall is a gain."
    )


class EvidenceGate(Model):
    """An evidence gate: an automatic check that one candidate scores well enough against another."""

    candidate: Text = Field(description="The name, in the scores' table, of the candidate that is judged.")
    comparator: Text = Field(
        description="The name, in the scores' table, of the one that it is compared with."
    )
    scores: Text = Field(
        description="The path of a table with `unit`, `candidate` and a column for each metric. It need "
        "not exist yet when the protocol is frozen."
    )
    panel: Text = Field(
        description="The path of a table of every `unit` (test case) to be scored, with its `stratum` "
        "(group). It is frozen with the protocol."
    )
    clauses: dict[Text, Clause] = Field(min_length=1, description="The conditions, by name. All must hold.")


class Advisory(Model):
    """A column that is shown and may raise a warning, but must not decide anything."""

    drop: Number | None = Field(
        None,
        gt=0,
        description="Report an anomaly when a candidate's value is at least this far under its parent's.",
    )


class Slot(Model):
    """The place of one final. Without `candidate`, the best-ranked candidate that passes takes it."""

    candidate: Text | None = Field(None, description="The id of the candidate that takes the slot.")
    hedge_of: int | None = Field(
        None, ge=1, description="The number of an earlier slot, for whose final this one is the fallback."
    )
    against: Text | None = Field(
        None,
        description="With `hedge_of`: a risk that the earlier final carries, and that this one must not.",
    )

    @model_validator(mode="after")
    def _names_its_risk(self) -> Self:
        if (self.hedge_of is None) != (self.against is None):
            raise ValueError("hedge_of and against go together, as in {hedge_of: 1, against: drift}")
        return self


class Pinned(Model):
    """A file with its digest, so that it cannot be changed unnoticed."""

    file: Text = Field(description="The file's path.")
    sha256: Sha256 = Field(description="The file's SHA-256, as `sha256sum` prints it.")


class Acceptance(Bounds):
    """Bounds that a field (one image of a patient's tissue) must keep to be used."""

    metric: Text = Field(
        description="A column of the fields' tables, a metric under `fitted`, or a metric to measure."
    )


class CoverageRule(Model):
    """How much usable data there must be before the outcomes are read."""

    fields: int = Field(ge=1, description="How many accepted fields a patient needs in order to be analysed.")
    patients: int = Field(ge=1, description="How many such patients the study needs.")


class Predictor(Model):
    """A score whose direction is fixed beforehand."""

    score: Text = Field(
        description="A column of the patients' table, or a metric of fields, which is averaged over each "
        "patient's accepted fields."
    )
    higher_is: Literal["worse", "better"] = Field(
        description="What a higher score means. `worse` expects an earlier event."
    )


class ReadingRule(Model):
    """The thresholds for reading Harrell's C.

    The score transports (it predicts in these patients too), its claim ends, or the result is inconclusive.
    """

    transports_from: Share = Field(
        Decimal("0.55"), description="The score transports only if C is at least this."
    )
    lower_above: Share = Field(
        CHANCE,
        description="The lower confidence bound of C must be above this, for the score to transport and "
        "for the control to count.",
    )
    ends_at: Share = Field(CHANCE, description="The score's claim ends if C is at most this.")

    @model_validator(mode="after")
    def _has_one_meaning(self) -> Self:
        if self.ends_at >= self.transports_from:
            raise ValueError("ends_at must be less than transports_from")
        return self


class Analysis(Predictor):
    """Harrell's C of one score: the share of pairs of patients whose order of events it gets right."""

    horizon: Number = Field(gt=0, description="Follow-up is cut here, in the unit of the outcomes' `time`.")
    control: Predictor = Field(
        description="The positive control: a score already known to predict, which shows that prediction "
        "is possible in these patients."
    )
    reading: ReadingRule = Field(default_factory=ReadingRule)

    @model_validator(mode="after")
    def _has_another_control(self) -> Self:
        if self.control.score == self.score:
            raise ValueError("a score cannot be its own control. Name one that is already known to predict")
        return self


class Sealed(Model):
    """A study whose outcomes stay unread until its coverage holds."""

    patients: Text = Field(
        description="The path of a table of every `patient`, with any scores. It is frozen with the protocol."
    )
    fields: Names = Field(
        [],
        description="The paths of tables of `field`, `patient` and metrics. They are frozen with the "
        "protocol.",
    )
    um_per_px: float | None = Field(
        None,
        ge=0.01,
        le=100,
        description="The scale of the fields' image files in micrometres a pixel. It is needed if a "
        "metric must be measured.",
    )
    fitted: dict[Text, Pinned] = Field(
        {},
        description="Metrics that are computed from a field's embedding, by name, each with the file of "
        "its logistic layer.",
    )
    accept: dict[Text, Acceptance] = Field(
        {}, description="The bounds that a field must keep to be accepted, by name."
    )
    coverage: CoverageRule | None = Field(
        None, description="The data needed to open the outcomes. Without it, every patient is analysed."
    )
    outcomes: Pinned = Field(
        description="The sealed table of `patient`, `time` and `event` (1, or 0 if censored)."
    )
    analyses: dict[Text, Analysis] = Field(
        min_length=1, description="The analyses to run on the outcomes, by name."
    )


class Protocol(Model):
    """What will count as success, written before the result. Paths are relative to this file."""

    format: Literal["sgh-build/protocol/1"] = Field(
        alias="schema", description="The version of the protocol's format."
    )
    name: Text = Field(description="The protocol's name. Exceptions are signed for this name.")
    note: Text | None = Field(None, description="Text that is shown above every result.")
    max_amendments: int | None = Field(
        None,
        ge=0,
        description="How often it may be amended once frozen. No amendment can raise this. Default: no "
        "limit.",
    )
    bootstrap: Bootstrap = Field(default_factory=Bootstrap)
    evidence: dict[Text, EvidenceGate] = Field({}, description="The evidence gates, by name.")
    candidates: Text | None = Field(
        None,
        description="The path of a table of candidates: `id`, and any of `file`, `parent`, `risks` and "
        "columns of your own.",
    )
    advisory: dict[Text, Advisory] = Field(
        {}, description="Columns that must not decide anything, by their name in the candidates' table."
    )
    risks: dict[Text, Text] = Field(
        {}, description="The risks that a candidate may carry, by name, each with a description."
    )
    rank: list[RankStep] = Field(
        [],
        description="The order in which candidates fill slots, by columns of their table. The id breaks "
        "the last tie.",
    )
    finals: list[Slot] = Field(
        [], description="The slots to fill. If there are any, only the finals' evidence gates must pass."
    )
    sealed: Sealed | None = None

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not self.evidence and not self.sealed:
            raise ValueError("a protocol needs `evidence` or `sealed`, or it would pass whatever happened")
        return self
