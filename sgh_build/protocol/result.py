"""The result of a protocol, as `protocol --json` prints it, and its numbers and sentences for people."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import ClassVar, Literal, TypeAlias

from pydantic import Field

from sgh_build.base.text import counted, show
from sgh_build.base.values import EXACT, Model, Number, Sha256
from sgh_build.gates.result import Fault, Signature
from sgh_build.protocol import PANEL
from sgh_build.protocol.history.log import LogEntry

Verdict: TypeAlias = Literal["passed", "failed", "failed, excepted", "no scores yet"]
STANDING: tuple[Verdict, ...] = ("passed", "failed, excepted")
"""The verdicts with which a candidate goes on."""

_DIGITS = 3
_SMALLEST_SHOWN = 6  # decimal places, unless more are needed to tell a value from zero or from a bound
EXPLORATORY = " (exploratory)"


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
    evidence: Sha256 = Field(
        description="The digest of the clauses, the panel, the bootstrap's settings and both sides' scores."
    )
    exploratory: bool = Field(
        False, description="Whether it was added or changed after outcomes were opened."
    )


class ProtocolFinal(Model):
    """The final of one slot."""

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
    """A candidate's worst verdict over its evidence gates."""

    id: str
    verdict: Verdict | None = Field(description="Null if no evidence gate judges it.")
    advisory: dict[str, Number | None]


class CoverageResult(Model):
    """How many fields and patients are usable, against how many are needed. No outcome is read for it."""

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
    coverage: CoverageResult | None
    analyses: list[AnalysisResult]


class ProtocolResult(Model):
    """The verdicts of a protocol, as `run_protocol` returns them.

    Attributes
    ----------
    name, note : str
        As the protocol states them. The note may be None.
    passed : bool
        Whether there is no obstacle.
    summary : str
        The verdict in a sentence or two, with any exceptions and late amendments.
    obstacles : list of str
        Why it has not passed.
    frozen, on_record : bool
        Whether the protocol is frozen, and whether this result is the last one in its history.
    amendments_left : int or None
        How many more amendments are allowed. None if there is no limit.
    gates : list of GateResult
        Each evidence gate, with the value and verdict of each clause.
    candidates : list of CandidateResult
        Each candidate's worst verdict and its advisory values.
    anomalies : list of Anomaly
        Falls in advisory columns.
    finals : list of ProtocolFinal
        The candidate in each slot.
    risks : list of Risk
        The risks that the finals carry.
    study : StudyResult or None
        The coverage and analyses of the sealed study, if there is one.
    faults : list of Fault
        Exceptions that are damaged, or signed by unlisted keys.
    log : list of LogEntry
        The decision log.
    """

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
    finals: list[ProtocolFinal]
    risks: list[Risk]
    study: StudyResult | None
    faults: list[Fault] = Field(description="Exceptions that are damaged, or by unlisted keys.")
    log: list[LogEntry]

    rows_field: ClassVar[str] = "gates"


def total(values: Iterable[Decimal]) -> Decimal:
    """Return the exact sum."""
    result = Decimal(0)
    for value in values:
        result = EXACT.add(result, value)
    return result


def mean(values: list[Decimal]) -> Decimal:
    return EXACT.divide(total(values), len(values))


def to_decimal(value: Fraction) -> Decimal:
    return EXACT.divide(value.numerator, value.denominator)


def rounded(value: Decimal, judge: Callable[[Decimal], object] = bool) -> Decimal:
    """Round to three digits, or to as many more as it takes for `judge` to say the same as of `value`."""
    first = max(0, min(_DIGITS - 1 - value.adjusted(), _SMALLEST_SHOWN))
    for places in range(first, EXACT.prec // 2):
        figure = value.quantize(Decimal(1).scaleb(-places), context=EXACT)
        if judge(figure) == judge(value) and bool(figure) == bool(value):
            return figure.normalize(EXACT) if figure else Decimal(0)
    return value


def signed(value: Decimal | None) -> str:
    """Return a value as text, with a plus sign if it is positive."""
    return f"+{show(value)}" if value and value > 0 else show(value)


def result_lines(gates: Sequence[GateResult], study: StudyResult | None) -> Iterator[str]:
    """Yield a result's sentences. Stored histories hold them, so their wording must not change."""
    yield from (gate_line(gate) for gate in gates if gate.verdict != "no scores yet")
    if study and study.coverage:
        yield f"Coverage: {coverage_text(study.coverage)}"
    yield from map(analysis_line, study.analyses if study else ())


def gate_line(gate: GateResult) -> str:
    failed = [
        f"{clause.name} is {value_text(clause)}, and needs {clause.bar}"
        for clause in gate.clauses
        if clause.verdict == "failed"
    ]
    label = gate.name + (EXPLORATORY if gate.exploratory else "")
    line = f"{label}: {gate.candidate} against {gate.comparator}: {gate.verdict}"
    return f"{line} ({'; '.join(failed)})" if failed else line


def value_text(clause: ClauseResult) -> str:
    """Return a clause's value as text: a count for the panel, and otherwise a gain with its sign."""
    return show(clause.value) if clause.name == PANEL else signed(clause.value)


def coverage_text(coverage: CoverageResult) -> str:
    return (
        f"{coverage.covered_patients:,} of {counted(coverage.patients, 'patient')} have at least "
        f"{counted(coverage.fields_needed, 'accepted field')}, and it takes {coverage.patients_needed:,}"
    )


def analysis_line(analysis: AnalysisResult) -> str:
    label = analysis.name + (EXPLORATORY if analysis.exploratory else "")
    return f"{label}: {analysis.reading}, at C = {interval_text(analysis.result)}"


def interval_text(found: Concordance) -> str:
    return f"{show(found.c)} ({show(found.lower)} to {show(found.upper)})"


def finals_text(finals: Sequence[ProtocolFinal], risks: Sequence[Risk]) -> str:
    """Return the finals in words, as in `v93, with v92 as the hedge of v93, sharing 2 of 3 risks`."""
    names = [
        f"{final.candidate} as the hedge of {final.hedge_of}" if final.hedge_of else final.candidate
        for final in finals
        if final.candidate
    ]
    shared = f", sharing {sum(risk.shared for risk in risks)} of {counted(len(risks), 'risk')}"
    return ", with ".join(names) + (shared if risks and len(names) > 1 else "")
