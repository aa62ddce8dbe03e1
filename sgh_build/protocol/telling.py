"""Verdicts as sentences. Those that enter the chain never depend on a signature."""

from collections.abc import Iterator, Sequence

from sgh_build.protocol.figures import signed
from sgh_build.protocol.model import PANEL
from sgh_build.protocol.result import (
    AnalysisResult,
    ClauseResult,
    Concordance,
    Covered,
    Final,
    GateResult,
    Risk,
    StudyResult,
)
from sgh_build.values import counted, show

EXPLORATORY = " (exploratory)"


def result_lines(gates: Sequence[GateResult], study: StudyResult | None) -> Iterator[str]:
    yield from (gate_line(gate) for gate in gates if gate.verdict != "no scores yet")
    if study and study.coverage:
        yield f"Coverage: {coverage_text(study.coverage)}"
    yield from map(analysis_line, study.analyses if study else ())


def gate_line(gate: GateResult) -> str:
    failed = [
        f"{it.name} is {figure(it)}, and needs {it.bar}" for it in gate.clauses if it.verdict == "failed"
    ]
    label = gate.name + (EXPLORATORY if gate.exploratory else "")
    line = f"{label}: {gate.candidate} against {gate.comparator}: {gate.verdict}"
    return f"{line} ({'; '.join(failed)})" if failed else line


def figure(clause: ClauseResult) -> str:
    return show(clause.value) if clause.name == PANEL else signed(clause.value)


def coverage_text(coverage: Covered) -> str:
    return (
        f"{coverage.covered_patients:,} of {counted(coverage.patients, 'patient')} have at least "
        f"{counted(coverage.fields_needed, 'accepted field')}, and it takes {coverage.patients_needed:,}"
    )


def analysis_line(analysis: AnalysisResult) -> str:
    label = analysis.name + (EXPLORATORY if analysis.exploratory else "")
    return f"{label}: {analysis.reading}, at C = {interval_text(analysis.result)}"


def interval_text(found: Concordance) -> str:
    return f"{show(found.c)} ({show(found.lower)} to {show(found.upper)})"


def finals_text(finals: Sequence[Final], risks: Sequence[Risk]) -> str:
    """As in `v93, with v92 as the hedge of v93, sharing 2 of 3 risks`."""
    names = [
        f"{it.candidate} as the hedge of {it.hedge_of}" if it.hedge_of else it.candidate
        for it in finals
        if it.candidate
    ]
    shared = f", sharing {sum(it.shared for it in risks)} of {counted(len(risks), 'risk')}"
    return ", with ".join(names) + (shared if risks and len(names) > 1 else "")
