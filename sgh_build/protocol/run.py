"""Running a protocol, and judging whether it has passed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from sgh_build.base.errors import Problems
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.base.text import counted
from sgh_build.protocol.candidates import ProtocolCandidate, anomalies, fill_slots, read_candidates, risks_of
from sgh_build.protocol.evidence_gates import judge_gate, read_scores, worst
from sgh_build.protocol.exceptions import Exceptions, read_exceptions
from sgh_build.protocol.history import Freezable, append, require_unchanged, with_action
from sgh_build.protocol.history.log import afterwards, log_entries, revised_evidence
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


@dataclass(frozen=True)
class ProtocolFindings:
    """What a protocol's tables give, before any signed exception is applied."""

    plan: ProtocolPlan
    candidates: Mapping[str, ProtocolCandidate]
    gates: Sequence[GateResult]
    study: StudyResult | None

    @property
    def lines(self) -> list[str]:
        return list(result_lines(self.gates, self.study))

    @property
    def digests(self) -> dict[str, str]:
        """The digests of the evidence and the candidates that were judged, as a history records them."""
        scored = [gate for gate in self.gates if gate.verdict != "no scores yet"]
        judged = {name for gate in scored for name in (gate.candidate, gate.comparator)}
        return {f"gate {gate.name}": gate.evidence for gate in scored} | {
            f"candidate {name}": candidate.sha256
            for name, candidate in self.candidates.items()
            if name in judged
        }

    @property
    def on_record(self) -> bool:
        """Whether these findings are the last result in the protocol's history."""
        results = with_action("result", self.plan.record.entries)
        last = (results[-1].lines, results[-1].digests) if results else ([], {})
        return self.plan.record.chain is not None and last == (self.lines, self.digests)


def run_protocol(
    path: AnyPath,
    options: Options | None = None,
    *,
    record: bool = True,
    signers: AnyPath | None = None,
    at: Literal["now", "recorded"] = "now",
) -> ProtocolResult:
    """Work out every verdict of a protocol.

    If it is frozen, its sealed outcomes are opened as soon as their coverage holds, which cannot be taken
    back, and a new result is added to its history.

    Parameters
    ----------
    path : str or os.PathLike
        The protocol.
    options : Options, optional
        How many workers to use.
    record : bool, optional
        If False, nothing is written, and sealed outcomes stay sealed.
    signers : str or os.PathLike, optional
        An `allowed_signers` file of the keys that may sign exceptions, trusted in place of the folder's.
    at : {"now", "recorded"}, optional
        Whether a signer's key must be valid now, or at the time that its statement records.

    Returns
    -------
    ProtocolResult
        The verdicts. A protocol that fails raises nothing: see `passed` and `obstacles`.

    Raises
    ------
    BadInput
        If the protocol or one of its tables is not valid.
    CheckFailed
        If it has changed since it was frozen, or its history is damaged.
    """
    found = compute_findings(Path(path), options or Options(), record=record)
    protocol, file = found.plan.file.protocol, found.plan.record
    time = datetime.now(UTC) if at == "now" else None
    signed, faults = read_exceptions(
        Project(file.path), protocol.name, Path(signers) if signers else None, time
    )
    exceptions = Exceptions(signed, found.gates, found.candidates)
    gates = exceptions.applied()
    verdicts = {
        name: worst(gate.verdict for gate in gates if gate.candidate == name)
        for name in {gate.candidate for gate in gates}
    }
    finals = fill_slots(protocol, found.candidates, verdicts)
    obstacles = [
        *_evidence_obstacles(gates, finals),
        *_study_obstacles(found.study, file),
        *map(str, faults),
    ]
    return ProtocolResult(
        name=protocol.name,
        note=protocol.note,
        passed=not obstacles,
        summary=_summary(obstacles, gates, file.entries),
        obstacles=obstacles,
        frozen=file.chain is not None,
        on_record=found.on_record,
        amendments_left=file.amendments_left,
        gates=gates,
        candidates=[
            CandidateResult(
                id=candidate.id, verdict=verdicts.get(candidate.id), advisory=dict(candidate.advisory)
            )
            for candidate in found.candidates.values()
        ],
        anomalies=list(anomalies(protocol, found.candidates)),
        finals=finals,
        risks=risks_of(protocol, finals, found.candidates),
        study=found.study,
        faults=faults,
        log=exceptions.merged_into(log_entries(file.entries)),
    )


def compute_findings(path: Path, options: Options, *, record: bool) -> ProtocolFindings:
    """Judge a protocol's evidence gates and sealed study. With `record`, add a new result to its history."""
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


def _evidence_obstacles(gates: Sequence[GateResult], finals: Sequence[ProtocolFinal]) -> Iterator[str]:
    """Yield the failed evidence gates and slots. With finals, only their own evidence gates count."""
    chosen = {final.candidate for final in finals}
    binding = (gate for gate in gates if not finals or gate.candidate in chosen)
    yield from (f"{gate_line(gate)}." for gate in binding if gate.verdict not in STANDING)
    for final in finals:
        if final.problem and (final.verdict is None or final.verdict in STANDING):
            yield f"Slot {final.slot}: {final.problem}."


def _study_obstacles(study: StudyResult | None, file: Freezable) -> Iterator[str]:
    """Yield what keeps a sealed study from passing.

    Only the analyses that were planned before the opening count, and dropping one afterwards does not help.
    """
    entries = file.entries
    if study and study.state == "untested" and study.coverage:
        closed = "closes as untested" if file.amendments_left == 0 else "is untested"
        seal = "are not read, though they were opened before" if file.known.outcomes_opened else "stay sealed"
        yield f"The study {closed}, and its outcomes {seal}: {coverage_text(study.coverage)}."
        return
    if study and study.state == "sealed":
        yield "The outcomes are still sealed. They open when the protocol is frozen and then run."
        return
    standing = {
        analysis.name: analysis for analysis in (study.analyses if study else ()) if not analysis.exploratory
    }
    for name in planned_analyses(entries):
        if name not in standing:
            yield f"{name}: it was changed or dropped after the outcomes were opened, so it cannot pass."
        elif standing[name].reading != "transports":
            yield f"{analysis_line(standing[name])}: {standing[name].why}."
    if study and not planned_analyses(entries):
        yield "Every analysis was fixed after the outcomes were opened, so all are exploratory."


def _summary(obstacles: Sequence[str], gates: Sequence[GateResult], entries: Sequence[ChainEntry]) -> str:
    parts = ["NOT PASSED" if obstacles else "PASSED"]
    parts += [
        f"{gate.candidate} on {gate.name}: {gate.verdict}"
        for gate in gates
        if gate.verdict == "failed, excepted"
    ]
    if entries and _is_late(entries[0]):
        parts.append(f"Frozen {afterwards(entries[0].known)}")
    late = list(filter(_is_late, with_action("amend", entries)))
    parts += [f"{counted(len(late), 'amendment')} made after a result"] if late else []
    changed = sorted(
        {key for index, entry in enumerate(entries) for key in revised_evidence(entry, entries[:index])}
    )
    parts += [f"Changed after it was first judged: {', '.join(changed)}"] if changed else []
    parts += [] if entries else ["Not frozen, so nothing shows that its bars came first"]
    return ". ".join(parts) + "."


def _is_late(entry: ChainEntry) -> bool:
    return entry.known.scores_existed or entry.known.result_seen or entry.known.outcomes_opened
