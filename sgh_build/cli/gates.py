"""`gates` and `sign`."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.cli.common import (
    command_line,
    json_option,
    manifest_argument,
    print_json,
    print_table,
    say,
)
from sgh_build.cli.interview import interview, print_list
from sgh_build.cli.returned import import_answers, print_swaps
from sgh_build.errors import BadInput, CheckFailed, GatesOpen
from sgh_build.project import Project

if TYPE_CHECKING:
    from sgh_build.gates.report import GateReport
    from sgh_build.gates.signing import Reply
    from sgh_build.manifest.model import Manifest
    from sgh_build.records.lock import Lock

_PATH = click.Path(path_type=Path)


class ShowsByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_bare = (
            args and args[0] not in (*self.commands, *ctx.help_option_names) and not ctx.resilient_parsing
        )
        return super().parse_args(ctx, ["show", *args] if is_bare else args)


@click.group(cls=ShowsByDefault, subcommand_metavar="MANIFEST | COMMAND [ARGS]...")
def gates() -> None:
    """Show who must still sign, and manage signers. `gates MANIFEST` is short for `gates show MANIFEST`."""


@gates.command()
@manifest_argument
@click.option("--signers", type=_PATH, help="Trust this list of keys in place of the project's.")
@click.option("--markdown", is_flag=True, help="Print the text of PENDING_HUMAN_GATES.md.")
@json_option
def show(manifest: Path, signers: Path | None, markdown: bool, as_json: bool) -> None:
    """Show the state of every gate.

    Exits 3 while any is not signed, and 1 if a signature has a fault. With no options, it also brings
    PENDING_HUMAN_GATES.md up to date.
    """
    from sgh_build.gates import review_gates
    from sgh_build.gates.pending import pending_text

    project, stated, lock = _open(manifest)
    if signers or markdown or as_json:
        report = review_gates(project, stated, lock, signers=signers)
    else:
        report = _refreshed(project, stated, lock)
    if as_json:
        print_json(report)
    elif markdown:
        click.echo(pending_text(report, stated, manifest.as_posix()), nl=False)
    else:
        _print_report(report, manifest)
    status = CheckFailed.exit_code if report.faults else 0 if report.all_signed else GatesOpen.exit_code
    click.get_current_context().exit(status)


@gates.command("add-signer")
@manifest_argument
@click.option("--name", required=True, help="The signer, such as an e-mail address. One person has one name.")
@click.option(
    "--key", required=True, type=_PATH, help="Their public key's file, or the answers that they signed."
)
@click.option("--gate", "chosen", required=True, multiple=True, help="A gate that they may sign. Repeat it.")
@click.option(
    "--until", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="The key's last day, in UTC."
)
def add_signer(manifest: Path, name: str, key: Path, chosen: tuple[str, ...], until: datetime | None) -> None:
    """List a public key, and the gates that it may sign."""
    from sgh_build.gates import keys, write_pending

    project, stated, lock = _open(manifest)
    public = keys.read_public_key(key)
    signer = keys.add_signer(
        project, stated, name=name, key=public, gates=chosen, until=until and until.date()
    )
    say(f"{signer.name} may sign {', '.join(dict.fromkeys(chosen))}.")
    say(f"Ask them to confirm the key's fingerprint: {signer.fingerprint}")
    say(f"The review page shows it as the check number {public.check_number}.")
    write_pending(project, stated, lock)


@gates.command()
@manifest_argument
@click.argument("who")
def revoke(manifest: Path, who: str) -> None:
    """Revoke a key, so that its approvals stop counting.

    WHO is a key's fingerprint, or a signer's name for all of their keys.
    """
    from sgh_build.gates import keys, write_pending

    project, stated, lock = _open(manifest)
    for signer in keys.revoke(project, who):
        say(f"Revoked the key {signer.fingerprint} of {signer.name}.")
    say(f"{write_pending(project, stated, lock).summary}.")


gates.add_command(import_answers)


@click.command()
@manifest_argument
@click.argument("gate", required=False)
@click.option("--key", required=True, type=_PATH, help="Your private key, or its .pub if an agent holds it.")
@click.option("--slot", "slots", type=int, multiple=True, help="Ask only about this image. Repeat it.")
@click.option("--from", "answers", type=_PATH, help="Take the answers from this file of the review page.")
@click.option("--skip-note", metavar="TEXT", help="Leave this note for the author on whatever you skip.")
def sign(
    manifest: Path,
    gate: str | None,
    key: Path,
    slots: tuple[int, ...],
    answers: Path | None,
    skip_note: str | None,
) -> None:
    """Approve or reject, at a terminal.

    You are asked about each image that you have not yet approved, or about the package. With --from, you are
    shown that file's answers, for GATE or else for each gate in turn. Nothing is signed until you type the
    gate's name.
    """
    from sgh_build.gates import keygen
    from sgh_build.gates.report import MAX_NOTE

    if not (gate or answers):
        raise click.UsageError("Name a GATE, or a file of answers with --from.")
    if skip_note is not None and not 0 < len(skip_note.strip()) <= MAX_NOTE:
        raise click.UsageError(f"--skip-note takes 1 to {MAX_NOTE:,} characters.")
    keygen.require_terminal()
    project, _, lock = _open(manifest)
    if lock is None:
        raise BadInput(f"There is no current build to sign for. Run: {command_line('build', manifest)}")
    if answers:
        _sign_file(project, lock, answers, gate, key, slots)
    elif gate:
        _sit(project, lock, gate, key, slots, (), (skip_note or "").strip())


def _sign_file(
    project: Project, lock: "Lock", path: Path, gate: str | None, key: Path, slots: Sequence[int]
) -> None:
    from sgh_build.gates import keygen
    from sgh_build.gates.answer_file import Answers, read_answer_file
    from sgh_build.gates.importing import record_notes
    from sgh_build.gates.returned import replies_in
    from sgh_build.gates.review import ledger_for
    from sgh_build.gates.standing import standings

    answers, now = read_answer_file(path), datetime.now(UTC)
    if not isinstance(answers, Answers):
        raise BadInput(f"{path}: a blind test is not signed. Pass it to `gates import`.")
    ledger = ledger_for(project, lock, now)
    requests = [standing.request for standing in standings(lock, ledger, now) if standing.is_asked]
    given = replies_in(answers, path, requests, lock.manifest.name, gate, slots)
    print_list("Notes for the author", record_notes(project, answers.notes, requests))
    fingerprint = keygen.fingerprint_of(key)
    lines = [line for line in ledger.signers.listed if line.key.fingerprint == fingerprint]
    listed = [name for name in given if any(line.may_sign(name) for line in lines)]
    for name, replies in given.items():
        if listed and name not in listed:
            say(f"Your answers for {name} are left out, since this key is not listed for it.")
        else:
            _sit(project, lock, name, key, [it.request.slot for it in replies if it.request.slot], replies)


def _sit(
    project: Project,
    lock: "Lock",
    gate: str,
    key: Path,
    slots: Sequence[int],
    given: Sequence["Reply"],
    skip_note: str = "",
) -> None:
    from sgh_build.gates import signing, write_pending
    from sgh_build.gates.importing import record_notes
    from sgh_build.gates.report import Note

    sitting = signing.open_sitting(project, lock, gate, key, slots)
    if not sitting.asked:
        say(f"You have approved every image for {gate}. To change an answer, name its image with --slot.")
        return
    replies = interview(sitting, given)
    answered = {reply.request.claim.digest for reply in replies}
    skipped = [standing.request for standing in sitting.asked if standing.claim.digest not in answered]
    if skip_note:
        notes = [
            Note(question=request.claim.digest, signer=sitting.signer.name, note=skip_note)
            for request in skipped
        ]
        print_list("Notes for the author", record_notes(project, notes, skipped))
    if not replies:
        say("Nothing was signed.")
        return
    print_list("Not enough yet", signing.sign(sitting, replies))
    say(f"Signed. {write_pending(project, lock.manifest, lock).summary}.")


def _refreshed(project: Project, manifest: "Manifest", lock: "Lock | None") -> "GateReport":
    from sgh_build.gates import review_gates, write_pending

    try:
        return write_pending(project, manifest, lock)
    except BadInput as error:  # A read-only copy still has a state to show.
        report = review_gates(project, manifest, lock)
        click.echo(f"Note: {error}", err=True)
        return report


def _open(manifest: Path) -> tuple[Project, "Manifest", "Lock | None"]:
    from sgh_build.audit.current import current_lock
    from sgh_build.manifest.load import read_manifest

    project = Project(manifest)
    return project, read_manifest(manifest).manifest, current_lock(project)


def _print_report(report: "GateReport", manifest: Path) -> None:
    print_table(
        ["gate", "state", "signed", "by"],
        [
            [
                it.gate.name + (" (not in the manifest)" if it.gate.dropped else ""),
                it.state,
                f"{sum(item.state == 'signed' for item in it.items)} of {len(it.items)}" if it.items else "",
                ", ".join(signer.name for signer in it.approvers),
            ]
            for it in report.gates
        ],
    )
    # With no build, one line below says so for all of them.
    unsigned = [line for it in report.gates for line in (it.refusals if report.built else it.obstacles)]
    print_list("Still to do", unsigned)
    print_list(
        "To lift a rejection", list(dict.fromkeys(line for state in report.gates for line in state.ways_out))
    )
    print_list(
        "Notes from signers, unsigned",
        [f"{state.gate.name}: {line}" for state in report.gates for line in state.notes],
    )
    print_list("Evidence for clinical-review", [line for it in report.gates for line in it.evidence])
    print_list("Keys", [f"{signer.name}  {signer.fingerprint}" for signer in report.signers])
    print_list("Faults", report.faults)
    print_list("Set aside", report.set_aside)
    say(f"\n{report.summary}.", "bold")
    for line in _next_steps(report, manifest):
        say(line)
    print_swaps(report, manifest)


def _next_steps(report: "GateReport", manifest: Path) -> Iterator[str]:
    from sgh_build.gates.gate import AUTHORITY

    waiting = [state for state in report.gates if state.state != "signed"]
    ready = [
        state
        for state in waiting
        if not state.obstacles and (state.gate.name != AUTHORITY or len(waiting) == 1)
    ]
    if not report.built:
        yield f"There is no current build to sign for. Next: {command_line('build', manifest)}"
    elif report.all_signed:
        yield f"Next: {command_line('package', manifest, '-o', 'package.zip')}"
    elif ready:
        needs_images = any(state.gate.signed_for == "image" for state in ready)
        only = [] if needs_images else [word for state in ready for word in ("--gate", state.gate.name)]
        reviewing = command_line("review", manifest, "-o", "review", *only)
        yield f"For signers who have only a browser: {reviewing}"
        first = ready[0]
        if not first.may_sign:
            adding = ["--name", "NAME", "--key", "KEY.pub", "--gate", first.gate.name]
            yield f"Next: {command_line('gates', 'add-signer', manifest, *adding)}"
        elif first.state != "rejected" or first.gate.dropped:
            yield f"Next: {command_line('sign', manifest, first.gate.name, '--key', 'KEY')}"
