"""A protocol's result on a terminal."""

from pathlib import Path

from sgh_build.cli.common import command_line, heading, print_table, say
from sgh_build.cli.history import print_log
from sgh_build.protocol.result import STANDING, GateResult, ProtocolResult, StudyResult
from sgh_build.protocol.telling import EXPLORATORY, coverage_text, figure, finals_text, interval_text
from sgh_build.values import counted, show


def print_result(result: ProtocolResult, file: Path) -> None:
    say(f"Protocol {result.name}", "bold")
    if result.note:
        say(result.note.strip())
    for gate in result.gates:
        print_gate(gate)
    _print_candidates(result)
    _print_finals(result)
    if result.study:
        _print_study(result.study)
    print_log(result.log, result.amendments_left)
    say(f"\n{result.summary}", "bold green" if result.passed else "bold red")
    for obstacle in result.obstacles:
        say(f"- {obstacle}")
    if not result.frozen:
        say(f"Next: {command_line('freeze', file)}")
    elif not result.passed:
        _print_exceptable(result, file)


def print_gate(gate: GateResult) -> None:
    label = gate.name + (EXPLORATORY if gate.exploratory else "")
    heading(f"{label}: {gate.candidate} against {gate.comparator}: {_loud(gate.verdict)}")
    print_table(
        ["clause", "verdict", "value", "needs", "what"],
        [
            [
                it.name,
                _loud(it.verdict),
                figure(it),
                it.bar,
                ": ".join(filter(None, (it.measures, it.detail))),
            ]
            for it in gate.clauses
        ],
    )
    for clause in gate.clauses:
        for signature in clause.exceptions:
            say(f"{signature.signer.name} excepted {clause.name}: {signature.note}")


def _loud(verdict: str | None) -> str | None:
    return "FAILED" if verdict == "failed" else verdict


def _print_candidates(result: ProtocolResult) -> None:
    columns = list(result.candidates[0].advisory) if result.candidates else []
    if not columns and not result.finals:
        return
    slots = {final.candidate: final.slot for final in result.finals}
    heading("Candidates")
    print_table(
        ["candidate", "evidence", "slot", *(f"{column} (advisory)" for column in columns)],
        [
            [it.id, _loud(it.verdict) or "no gate", slots.get(it.id), *map(show, it.advisory.values())]
            for it in result.candidates
        ],
    )
    for it in result.anomalies:
        fall = f"{it.candidate} is {show(it.drop)} under its parent {it.parent} in {it.column}"
        say(f"Anomaly: {fall}. Look into it. It changes no verdict.", "yellow")


def _print_finals(result: ProtocolResult) -> None:
    if not result.finals:
        return
    heading(f"Finals: {finals_text(result.finals, result.risks) or 'none'}")
    for final in result.finals:
        hedge = f", the hedge against {final.against}" if final.against else ""
        state = f"Does not stand: {final.problem}" if final.problem else f"Evidence: {final.verdict}"
        say(f"Slot {final.slot}: {final.candidate or 'empty'}{hedge}. {state}.")
    if result.risks:
        say()
        print_table(
            ["risk", "is", "carried by", "what"],
            [
                [it.name, "shared" if it.shared else "split", ", ".join(it.carried_by), it.means]
                for it in result.risks
            ],
        )


def _print_study(study: StudyResult) -> None:
    if coverage := study.coverage:
        heading(f"Coverage: {'holds' if coverage.holds else 'FAILS'}")
        say(f"{coverage_text(coverage)}.")
        say(f"{coverage.accepted_fields:,} of {counted(coverage.fields, 'field')} were accepted.")
    if study.state != "opened":
        heading("Outcomes: not read")
    for it in study.analyses:
        heading(f"{it.name}{EXPLORATORY if it.exploratory else ''}: {it.reading}")
        print_table(
            ["", "score", "Harrell's C (interval)"],
            [
                [role, found.score, interval_text(found)]
                for role, found in (("tested", it.result), ("positive control", it.control))
            ],
        )
        left_out = f", and {it.without_outcome:,} left out with no outcome" if it.without_outcome else ""
        say(f"{counted(it.patients, 'patient')} with {counted(it.events, 'event')} by the horizon{left_out}.")
        say(f"{it.why[0].upper()}{it.why[1:]}.")


def _print_exceptable(result: ProtocolResult, file: Path) -> None:
    """Only for a named final, so that an exception is not offered as the answer to every failure."""
    held_back = {final.candidate for final in result.finals if final.verdict not in STANDING}
    for gate in (it for it in result.gates if it.candidate in held_back):
        for clause in (it for it in gate.clauses if it.verdict == "failed"):
            command = command_line("protocol", "except", file, gate.name, clause.name, "--key", "KEY")
            say(f"{gate.candidate} goes on only under an exception, which a person must sign: {command}")
