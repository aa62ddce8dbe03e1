"""`protocol`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from sgh_build.errors import Problems
from sgh_build.history.chain import only
from sgh_build.history.log import decisions
from sgh_build.history.recording import append, require_unchanged
from sgh_build.options import Options
from sgh_build.project import Project
from sgh_build.protocol.candidates import Candidate, anomalies, read_candidates
from sgh_build.protocol.clauses import judge_gate, worst
from sgh_build.protocol.exceptions import Exceptions, read_exceptions
from sgh_build.protocol.finals import fill, risks_of
from sgh_build.protocol.opening import exploratory_gates, run_study
from sgh_build.protocol.plan import Plan, load_plan
from sgh_build.protocol.result import CandidateResult, GateResult, ProtocolResult, StudyResult
from sgh_build.protocol.scores import read_scores
from sgh_build.protocol.telling import result_lines
from sgh_build.protocol.verdict import evidence_obstacles, study_obstacles, summary


@dataclass(frozen=True)
class Findings:
    """All that the machine can say. No signature has a part in it."""

    plan: Plan
    candidates: Mapping[str, Candidate]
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


def find(path: Path, options: Options, *, record: bool) -> Findings:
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
    found = Findings(plan, candidates, gates, study)
    if record and plan.record.chain and not found.on_record:
        longer = append(plan.record, "result", lines=found.lines, digests=found.digests)
        return replace(found, plan=replace(plan, record=longer))
    return found
