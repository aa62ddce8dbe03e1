"""Running a protocol, and judging whether it has passed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from sgh_build.base.errors import Problems
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.base.text import counted
from sgh_build.protocol.candidates import ProtocolCandidate, anomalies, fill, read_candidates, risks_of
from sgh_build.protocol.evidence_gates import judge_gate, read_scores, worst
from sgh_build.protocol.exceptions import Exceptions, read_exceptions
from sgh_build.protocol.history import Freezable, append, only, require_unchanged
from sgh_build.protocol.history.log import afterwards, decisions, revised
from sgh_build.protocol.plan import ProtocolPlan, load_plan
from sgh_build.protocol.result import (
    STANDING,
    CandidateResult,
    GateResult,
    ProtocolFinal,
    ProtocolResult,
    StudyResult,
    analysis_line,
    coverage_text,
    gate_line,
    result_lines,
)
from sgh_build.protocol.unsealing import exploratory_gates, planned_analyses, run_study
from sgh_build.study.records.history import ChainEntry


def evidence_obstacles(gates: Sequence[GateResult], finals: Sequence[ProtocolFinal]) -> Iterator[str]:
    """With finals, a candidate that is none of them only stays out."""
    chosen = {final.candidate for final in finals}
    binding = (gate for gate in gates if not finals or gate.candidate in chosen)
    yield from (f"{gate_line(gate)}." for gate in binding if gate.verdict not in STANDING)
    for final in finals:
        if final.problem and (final.verdict is None or final.verdict in STANDING):
            yield f"Slot {final.slot}: {final.problem}."


def study_obstacles(study: StudyResult | None, file: Freezable) -> Iterator[str]:
    """Only what was planned before the opening counts, and dropping it afterwards does not lift it."""
    entries = file.entries
    if study and study.state == "untested" and study.coverage:
        closed = "closes as untested" if file.amendments_left == 0 else "is untested"
        seal = "are not read, though they were opened before" if file.known.outcomes_opened else "stay sealed"
        yield f"The study {closed}, and its outcomes {seal}: {coverage_text(study.coverage)}."
        return
    if study and study.state == "sealed":
        yield "The outcomes are still sealed. They open when the protocol is frozen and then run."
        return
    standing = {it.name: it for it in (study.analyses if study else ()) if not it.exploratory}
    for name in planned_analyses(entries):
        if name not in standing:
            yield f"{name}: it was changed or dropped after the outcomes were opened, so it cannot pass."
        elif standing[name].reading != "transports":
            yield f"{analysis_line(standing[name])}: {standing[name].why}."
    if study and not planned_analyses(entries):
        yield "Every analysis was fixed after the outcomes were opened, so all are exploratory."


def summary(obstacles: Sequence[str], gates: Sequence[GateResult], entries: Sequence[ChainEntry]) -> str:
    parts = ["NOT PASSED" if obstacles else "PASSED"]
    parts += [
        f"{it.candidate} on {it.name}: {it.verdict}" for it in gates if it.verdict == "failed, excepted"
    ]
    if entries and _is_late(entries[0]):
        parts.append(f"Frozen {afterwards(entries[0].known)}")
    late = list(filter(_is_late, only("amend", entries)))
    parts += [f"{counted(len(late), 'amendment')} made after a result"] if late else []
    changed = sorted({key for index, it in enumerate(entries) for key in revised(it, entries[:index])})
    parts += [f"Changed after it was first judged: {', '.join(changed)}"] if changed else []
    parts += [] if entries else ["Not frozen, so nothing shows that its bars came first"]
    return ". ".join(parts) + "."


def _is_late(entry: ChainEntry) -> bool:
    return entry.known.scores_existed or entry.known.result_seen or entry.known.outcomes_opened


@dataclass(frozen=True)
class ProtocolFindings:
    """All that the machine can say. No signature has a part in it."""

    plan: ProtocolPlan
    candidates: Mapping[str, ProtocolCandidate]
    gates: Sequence[GateResult]
    study: StudyResult | None

    @property
    def lines(self) -> list[str]:
        return list(result_lines(self.gates, self.study))

    @property
    def digests(self) -> dict[str, str]:
        scored = [it for it in self.gates if it.verdict != "no scores yet"]
        judged = {name for it in scored for name in (it.candidate, it.comparator)}
        return {f"gate {it.name}": it.evidence for it in scored} | {
            f"candidate {name}": it.sha256 for name, it in self.candidates.items() if name in judged
        }

    @property
    def on_record(self) -> bool:
        results = only("result", self.plan.record.entries)
        last = (results[-1].lines, results[-1].digests) if results else ([], {})
        return self.plan.record.chain is not None and last == (self.lines, self.digests)


def run_protocol(
    path: Path | str,
    options: Options | None = None,
    *,
    record: bool = True,
    signers: Path | None = None,
    at: Literal["now", "recorded"] = "now",
) -> ProtocolResult:
    """Work out every verdict of a protocol. One that has changed since it was frozen raises `CheckFailed`.

    If it is frozen, its outcomes are opened once their coverage holds, and a new result joins its chain.
    With `record=False` nothing is written, and so nothing is opened. `signers` and `at` say whose keys may
    sign an exception and when they must be valid, as they do for the human gates.
    """
    found = find(Path(path), options or Options(), record=record)
    protocol, file = found.plan.file.protocol, found.plan.record
    time = datetime.now(UTC) if at == "now" else None
    signed, faults = read_exceptions(Project(file.path), protocol.name, signers, time)
    exceptions = Exceptions(signed, found.gates, found.candidates)
    gates = exceptions.applied()
    verdicts = {
        name: worst(it.verdict for it in gates if it.candidate == name)
        for name in {it.candidate for it in gates}
    }
    finals = fill(protocol, found.candidates, verdicts)
    obstacles = [
        *evidence_obstacles(gates, finals),
        *study_obstacles(found.study, file),
        *map(str, faults),
    ]
    return ProtocolResult(
        name=protocol.name,
        note=protocol.note,
        passed=not obstacles,
        summary=summary(obstacles, gates, file.entries),
        obstacles=obstacles,
        frozen=file.chain is not None,
        on_record=found.on_record,
        amendments_left=file.amendments_left,
        gates=gates,
        candidates=[
            CandidateResult(id=it.id, verdict=verdicts.get(it.id), advisory=dict(it.advisory))
            for it in found.candidates.values()
        ],
        anomalies=list(anomalies(protocol, found.candidates)),
        finals=finals,
        risks=risks_of(protocol, finals, found.candidates),
        study=found.study,
        faults=faults,
        log=exceptions.woven_into(decisions(file.entries)),
    )


def find(path: Path, options: Options, *, record: bool) -> ProtocolFindings:
    plan, problems = load_plan(path, options.jobs), Problems()
    require_unchanged(plan.record)
    with problems.gathered():
        candidates = read_candidates(plan.file)
    with problems.gathered():
        scores = read_scores(plan.file, plan.panels)
    problems.raise_any()  # Before the outcomes, since an opening cannot be taken back.
    plan, study = run_study(plan, may_open=record)
    protocol, late = plan.file.protocol, exploratory_gates(plan)
    gates = [
        judge_gate(name, gate, scores[name], protocol.bootstrap).model_copy(
            update={"exploratory": name in late}
        )
        for name, gate in protocol.evidence.items()
    ]
    found = ProtocolFindings(plan, candidates, gates, study)
    if record and plan.record.chain and not found.on_record:
        longer = append(plan.record, "result", lines=found.lines, digests=found.digests)
        return replace(found, plan=replace(plan, record=longer))
    return found
