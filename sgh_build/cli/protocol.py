"""`protocol` and its sub-commands: running a protocol, and signing exceptions to it."""

from datetime import datetime
from pathlib import Path

import click

from sgh_build.base.errors import CheckFailed
from sgh_build.base.project import Project
from sgh_build.base.text import counted, show
from sgh_build.cli.common import (
    DefaultCommandGroup,
    command_line,
    heading,
    json_option,
    print_json,
    print_table,
    say,
)
from sgh_build.cli.freeze import print_log
from sgh_build.protocol.result import (
    EXPLORATORY,
    STANDING,
    GateResult,
    ProtocolResult,
    StudyResult,
    coverage_text,
    finals_text,
    interval_text,
    value_text,
)

_PATH = click.Path(path_type=Path)
_file_argument = click.argument("file", type=_PATH)


@click.group(cls=DefaultCommandGroup, subcommand_metavar="FILE | COMMAND [ARGS]...")
def protocol() -> None:
    """Run evidence gates and sealed outcomes. `protocol FILE` is short for `protocol show FILE`.

    Once a protocol is frozen, running it opens its outcomes if their coverage holds. --dry-run does not.
    """


@protocol.command("show")
@_file_argument
@click.option("--dry-run", is_flag=True, help="Record nothing, and leave sealed outcomes sealed.")
@click.option("--signers", type=_PATH, help="Trust this list of keys in place of the folder's.")
@json_option
def show_protocol(file: Path, dry_run: bool, signers: Path | None, as_json: bool) -> None:
    """Show every verdict, and the decision log. Exits 1 unless the protocol passes.

    If it is frozen, a new result goes on record, and its outcomes are opened as soon as their coverage
    holds. An opening cannot be taken back.
    """
    from sgh_build.protocol.run import run_protocol

    result = run_protocol(file, record=not dry_run, signers=signers)
    if as_json:
        print_json(result)
    else:
        _print_result(result, file)
    click.get_current_context().exit(0 if result.passed else CheckFailed.exit_code)


@protocol.command("except")
@_file_argument
@click.argument("gate")
@click.argument("clause")
@click.option("--key", required=True, type=_PATH, help="Your private key, or its .pub if an agent holds it.")
def except_clause(file: Path, gate: str, clause: str, key: Path) -> None:
    """Override one failed clause for one candidate, at a terminal.

    You are shown its evidence and asked for a reason. It lapses if the candidate or the evidence changes.
    """
    from sgh_build.gates import ssh
    from sgh_build.protocol import exception_signing

    ssh.require_terminal()
    request = exception_signing.request_exception(file, gate, clause)
    signer = exception_signing.signer_of(request, key)
    for result in request.gates:
        _print_gate(result)
    heading(request.claim.asked.question)
    for topic, finding in request.claim.asked.findings.items():
        say(f"  {topic}: {finding}")
    folder = exception_signing.sign_exception(request, click.prompt("Reason"), signer, key)
    say(f"Signed, in {folder}. The verdict will read 'failed, excepted'.")
    say(f"Next: {command_line('protocol', file)}")


@protocol.command("add-signer")
@_file_argument
@click.option("--name", required=True, help="The signer, such as an e-mail address.")
@click.option("--key", required=True, type=_PATH, help="Their public key: a .pub file.")
@click.option(
    "--until", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="The key's last day, in UTC."
)
def add_signer(file: Path, name: str, key: Path, until: datetime | None) -> None:
    """List a public key that may sign exceptions."""
    from sgh_build.gates import key_changes
    from sgh_build.gates.definition import EXCEPTION
    from sgh_build.protocol.loading import read_protocol

    read_protocol(file)
    public, last_day = key_changes.read_public_key(key), until and until.date()
    signer = key_changes.add_key(
        Project(file), [EXCEPTION], name=name, key=public, gates=[EXCEPTION], until=last_day
    )
    say(f"{signer.name} may sign exceptions. Ask them to confirm the key's fingerprint: {signer.fingerprint}")


@protocol.command()
@_file_argument
@click.argument("who")
def revoke(file: Path, who: str) -> None:
    """Revoke a key, so that its approvals stop counting.

    WHO is a key's fingerprint, or a signer's name for all of their keys.
    """
    from sgh_build.gates import key_changes

    for signer in key_changes.revoke(Project(file), who):
        say(f"Revoked the key {signer.fingerprint} of {signer.name}.")


def _print_result(result: ProtocolResult, file: Path) -> None:
    say(f"Protocol {result.name}", "bold")
    if result.note:
        say(result.note.strip())
    for gate in result.gates:
        _print_gate(gate)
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
        _print_exception_commands(result, file)


def _print_gate(gate: GateResult) -> None:
    label = gate.name + (EXPLORATORY if gate.exploratory else "")
    heading(f"{label}: {gate.candidate} against {gate.comparator}: {_emphasised(gate.verdict)}")
    print_table(
        ["clause", "verdict", "value", "needs", "what"],
        [
            [
                clause.name,
                _emphasised(clause.verdict),
                value_text(clause),
                clause.bar,
                ": ".join(filter(None, (clause.measures, clause.detail))),
            ]
            for clause in gate.clauses
        ],
    )
    for clause in gate.clauses:
        for signature in clause.exceptions:
            say(f"{signature.signer.name} excepted {clause.name}: {signature.note}")


def _emphasised(verdict: str | None) -> str | None:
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
            [
                candidate.id,
                _emphasised(candidate.verdict) or "no evidence gate",
                slots.get(candidate.id),
                *map(show, candidate.advisory.values()),
            ]
            for candidate in result.candidates
        ],
    )
    for anomaly in result.anomalies:
        parent = f"its parent {anomaly.parent} in {anomaly.column}"
        fall = f"{anomaly.candidate} is {show(anomaly.drop)} under {parent}"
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
                [risk.name, "shared" if risk.shared else "split", ", ".join(risk.carried_by), risk.means]
                for risk in result.risks
            ],
        )


def _print_study(study: StudyResult) -> None:
    if coverage := study.coverage:
        heading(f"Coverage: {'holds' if coverage.holds else 'FAILS'}")
        say(f"{coverage_text(coverage)}.")
        say(f"{coverage.accepted_fields:,} of {counted(coverage.fields, 'field')} were accepted.")
    if study.state != "opened":
        heading("Outcomes: not read")
    for analysis in study.analyses:
        heading(f"{analysis.name}{EXPLORATORY if analysis.exploratory else ''}: {analysis.reading}")
        print_table(
            ["", "score", "Harrell's C (interval)"],
            [
                [role, found.score, interval_text(found)]
                for role, found in (("tested", analysis.result), ("positive control", analysis.control))
            ],
        )
        summary = f"{counted(analysis.patients, 'patient')} with {counted(analysis.events, 'event')}"
        missing = analysis.without_outcome
        left_out = f", and {missing:,} left out with no outcome" if missing else ""
        say(f"{summary} by the horizon{left_out}.")
        say(f"{analysis.why[0].upper()}{analysis.why[1:]}.")


def _print_exception_commands(result: ProtocolResult, file: Path) -> None:
    """Print how to sign an exception, but only for named finals: it is not the answer to every failure."""
    held_back = {final.candidate for final in result.finals if final.verdict not in STANDING}
    for gate in result.gates:
        if gate.candidate not in held_back:
            continue
        for clause in (clause for clause in gate.clauses if clause.verdict == "failed"):
            command = command_line("protocol", "except", file, gate.name, clause.name, "--key", "KEY")
            say(f"{gate.candidate} goes on only under an exception, which a person must sign: {command}")
