"""`freeze`, `amend` and `protocol`."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.base.errors import CheckFailed
from sgh_build.base.project import Project
from sgh_build.base.text import counted, show
from sgh_build.cli.common import command_line, heading, json_option, print_json, print_table, say
from sgh_build.cli.gates import DefaultCommandGroup
from sgh_build.protocol.result import (
    EXPLORATORY,
    STANDING,
    GateResult,
    ProtocolResult,
    StudyResult,
    coverage_text,
    figure,
    finals_text,
    interval_text,
)

if TYPE_CHECKING:
    from sgh_build.protocol.freezing import DecisionLog
    from sgh_build.protocol.history.log import LogEntry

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
        print_result(result, file)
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
    exception_request = exception_signing.plea_for(file, gate, clause)
    signer = exception_signing.signer_of(exception_request, key)
    for result in exception_request.gates:
        print_gate(result)
    heading(exception_request.claim.asked.question)
    for topic, finding in exception_request.claim.asked.findings.items():
        say(f"  {topic}: {finding}")
    folder = exception_signing.sign_exception(exception_request, click.prompt("Reason"), signer, key)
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
    signer = key_changes.list_key(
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


_frozen_file_argument = click.argument("file", metavar="MANIFEST|PROTOCOL", type=click.Path(path_type=Path))


@click.command()
@_frozen_file_argument
@click.option("--reason", default="", help="A note for the log.")
@click.option("--log", "log_only", is_flag=True, help="Only show the decision log. Nothing is written.")
@json_option
def freeze(file: Path, reason: str, log_only: bool, as_json: bool) -> None:
    """Fix what a manifest or a protocol means, before the results are seen.

    From then on, a change is refused until `amend` puts it on record. Comments, layout, candidates, rejects
    and swaps stay free.
    """
    from sgh_build.protocol import freezing

    log = freezing.decision_log(file) if log_only else freezing.freeze(file, reason)
    _show(log, file, as_json)
    if log.unrecorded:
        raise CheckFailed(f"{file}: it has changes that are not on record:", *log.unrecorded)


@click.command()
@_frozen_file_argument
@click.option("--reason", required=True, help="Why it changed.")
@json_option
def amend(file: Path, reason: str, as_json: bool) -> None:
    """Put a change to a frozen manifest or protocol on record. Edit the file first.

    The entry holds the diff, the reason, and whether a build or a result existed by then.
    """
    from sgh_build.protocol import freezing

    _show(freezing.amend(file, reason), file, as_json)


def _show(log: "DecisionLog", file: Path, as_json: bool) -> None:
    if as_json:
        print_json(log)
        return
    print_log(log.log, log.amendments_left)
    print_log(log.protocol, None, "Decision log of its protocol")
    if log.head is None:
        say(f"\n{file} is not frozen. To freeze it: {command_line('freeze', file)}")
        return
    say(f"\n{'Wrote' if log.written else 'Unchanged:'} {log.history}. The head of its chain is")
    say(f"  {log.head}", "bold")
    if log.written:
        say("A chain proves order, not date. To date it, publish this digest where you cannot edit it.")
        say(f"Next: {command_line('build' if log.kind == 'manifest' else 'protocol', file)}")


def print_log(log: "Sequence[LogEntry]", amendments_left: int | None, title: str = "Decision log") -> None:
    from sgh_build.base.text import counted
    from sgh_build.protocol.history import SHORT

    if log:
        heading(title)
    margin = " " * (SHORT + 4)
    for decision in log:
        what = ", ".join(filter(None, (decision.title, decision.afterwards)))
        why = f": {decision.reason}" if decision.reason else ""
        say(
            f"  {(decision.sha256 or '')[:SHORT]:{SHORT}}  {what}{why}",
            "yellow" if decision.afterwards else None,
        )
        for line in decision.details:
            say(f"{margin}  {line}")
    if amendments_left is not None:
        say(f"  {counted(amendments_left, 'amendment')} left.")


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
