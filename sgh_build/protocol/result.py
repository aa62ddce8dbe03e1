"""What a protocol found, as `protocol --json` prints it."""

from typing import Literal, TypeAlias

from pydantic import Field

from sgh_build.gates.report import Fault, Signature
from sgh_build.history.log import Decision
from sgh_build.values import Model, Number, Sha256

Verdict: TypeAlias = Literal["passed", "failed", "failed, excepted", "no scores yet"]
STANDING: tuple[Verdict, ...] = ("passed", "failed, excepted")
"""The verdicts with which a candidate goes on."""


class ClauseResult(Model):
    """One clause, with its value."""

    name: str
    measures: str
    value: Number | None = Field(description="Rounded for reading. The verdict is on the exact value.")
    bar: str
    detail: str
    verdict: Verdict
    exceptions: list[Signature] = []


class GateResult(Model):
    """One evidence gate."""

    name: str
    candidate: str
    comparator: str
    verdict: Verdict
    clauses: list[ClauseResult]
    evidence: Sha256 = Field(description="Of the clauses, the panel, the draws and the scores of both.")
    exploratory: bool = Field(
        False, description="Whether it was added or changed after outcomes were opened."
    )


class Final(Model):
    """One slot."""

    slot: int
    candidate: str | None = Field(description="Null if nothing could fill it.")
    verdict: Verdict | None
    hedge_of: str | None
    against: str | None
    problem: str = Field(description="Why it does not stand. Empty if it does.")


class Risk(Model):
    """A risk that at least one final carries."""

    name: str
    means: str
    carried_by: list[str]
    shared: bool = Field(description="Whether every final carries it. If not, they split it.")


class Anomaly(Model):
    """A fall in an advisory column. It calls for a look, and changes no verdict."""

    candidate: str
    parent: str
    column: str
    drop: Number


class CandidateResult(Model):
    """Where a candidate stands on all of its gates."""

    id: str
    verdict: Verdict | None = Field(description="Null if no gate judges it.")
    advisory: dict[str, Number | None]


class Covered(Model):
    """The coverage. It is worked out without the outcomes."""

    fields: int
    accepted_fields: int
    patients: int
    covered_patients: int
    fields_needed: int
    patients_needed: int
    holds: bool


class Concordance(Model):
    """Harrell's C with its bootstrap interval. Null where no pair of patients can be compared."""

    score: str
    c: Number | None
    lower: Number | None
    upper: Number | None


class AnalysisResult(Model):
    """One analysis of opened outcomes."""

    name: str
    patients: int
    without_outcome: int = Field(description="Covered patients who are left out for lack of one.")
    events: int = Field(description="Within the horizon.")
    result: Concordance
    control: Concordance
    reading: Literal["transports", "ends", "inconclusive"]
    why: str
    exploratory: bool = Field(description="Whether it was added or changed after the outcomes were opened.")


class StudyResult(Model):
    """A study of sealed outcomes. Unless `state` is `opened`, nothing here comes from an outcome."""

    state: Literal["sealed", "untested", "opened"]
    coverage: Covered | None
    analyses: list[AnalysisResult]


class ProtocolResult(Model):
    """The verdicts of a protocol."""

    format: Literal["sgh-build/protocol-result/1"] = Field("sgh-build/protocol-result/1", alias="schema")
    name: str
    note: str | None
    passed: bool
    summary: str
    obstacles: list[str] = Field(description="Why it has not passed.")
    frozen: bool
    on_record: bool = Field(description="Whether the chain's last result is this one.")
    amendments_left: int | None = Field(description="Null if there is no limit.")
    gates: list[GateResult]
    candidates: list[CandidateResult]
    anomalies: list[Anomaly]
    finals: list[Final]
    risks: list[Risk]
    study: StudyResult | None
    faults: list[Fault] = Field(description="Exceptions that are damaged, or by unlisted keys.")
    log: list[Decision]
