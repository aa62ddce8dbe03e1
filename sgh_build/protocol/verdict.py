"""Whether a protocol has passed, and what stands in the way if not."""

from collections.abc import Iterator, Sequence

from sgh_build.history.chain import only
from sgh_build.history.log import afterwards, revised
from sgh_build.history.recording import Freezable
from sgh_build.protocol.opening import planned_analyses
from sgh_build.protocol.result import STANDING, Final, GateResult, StudyResult
from sgh_build.protocol.telling import analysis_line, coverage_text, gate_line
from sgh_build.records.history import Entry
from sgh_build.values import counted


def evidence_obstacles(gates: Sequence[GateResult], finals: Sequence[Final]) -> Iterator[str]:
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


def summary(obstacles: Sequence[str], gates: Sequence[GateResult], entries: Sequence[Entry]) -> str:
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


def _is_late(entry: Entry) -> bool:
    return entry.known.scores_existed or entry.known.result_seen or entry.known.outcomes_opened
