"""`gates` and `sign`."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.base.errors import BadInput, CheckFailed, GatesOpen, SghError
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.cli.common import (
    command_line,
    heading,
    json_option,
    manifest_argument,
    print_json,
    print_table,
    say,
)
from sgh_build.cli.prompts import interview, print_list

if TYPE_CHECKING:
    from sgh_build.gates.rejections import Replacements
    from sgh_build.gates.result import GateReport
    from sgh_build.gates.signing import Reply
    from sgh_build.study.manifest import Manifest
    from sgh_build.study.records.lock import Lock


@click.command("import")
@manifest_argument
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--partial", is_flag=True, help="Record the answers that would count, and pass over the rest.")
@json_option
def import_answers(manifest: Path, file: Path, partial: bool, as_json: bool) -> None:
    """Record the file that a signer sent back from the review page, or from a blind test.

    If it answers for other pixels, or its key is not listed, no approval is recorded and the exit code is 1.
    """
    from sgh_build.base.text import counted
    from sgh_build.commands.verify.integrity import current_lock
    from sgh_build.gates import write_pending
    from sgh_build.gates.importing import ImportResult, import_file

    project = Project(manifest)
    lock = current_lock(project)
    if lock is None:
        raise BadInput(f"There is no current build to answer for. Run: {command_line('build', manifest)}")
    result = import_file(project, lock, file, partial=partial)
    report = write_pending(project, lock.manifest, lock)
    if as_json:
        print_json(result)
    elif isinstance(result, ImportResult):
        print_list("Left out", result.left_out)
        print_list("Notes from the signer, unsigned", result.notes)
        print_list("Not enough yet", result.falls_short)
        if result.restored:
            say(f"Put back {counted(result.restored, 'statement')} that had gone from {project.gates}.")
        known = f", beside {result.already_recorded} already on record" if result.already_recorded else ""
        new = f"{counted(result.approvals, 'approval')} and {counted(result.rejections, 'rejection')}"
        say(f"Recorded {new}{known}.")
        say(f"{report.summary}.", "bold")
        if (release := report.gates[-1]).state == "stale":
            say("\n".join(release.refusals))
        print_swaps(report, manifest)
    else:
        say("\n".join(result.summary))
        say("Those who sign clinical-review are shown this, by `sign` and on any new review page.")


def print_swaps(report: "GateReport", manifest: Path) -> None:
    from sgh_build.gates.rejections import rejected_slots
    from sgh_build.study.rule import flow_mapping, yaml_scalar

    if not (reasons := rejected_slots(report)):
        return
    try:
        found = _replacements(manifest, reasons)
    except SghError as error:  # the state of the gates stands without it
        say(f"No swap could be worked out: {error.problems[0]}")
        return
    if found.swaps:
        heading(f"To replace what was rejected, add this to {manifest} and build again")
        if found.relaxations:
            say("relaxations:")
        for name, relaxation in found.relaxations.items():
            say(f"  {yaml_scalar(name)}: {flow_mapping(**relaxation.model_dump(exclude_defaults=True))}")
        say("swaps:")
        for swap in found.swaps:
            say(f"  - {flow_mapping(**swap.model_dump())}")
        explaining = command_line("explain", manifest, "--slot", found.swaps[0].slot)
        say(f"\nFor a swap's cost, and other choices: {explaining}")
    for slot in found.unfilled:
        say(
            f"No candidate can take slot {slot}, even with one bound relaxed. Add candidates of its category."
        )


def _replacements(manifest: Path, reasons: dict[int, str]) -> "Replacements":
    from sgh_build.commands.select import choose
    from sgh_build.gates.rejections import replacements
    from sgh_build.study.loading import load_study

    with choose(load_study(manifest), Options()) as choice:
        return replacements(choice.study.manifest.rule, choice.pool, reasons, choice.would_fail)


_PATH = click.Path(path_type=Path)


class DefaultCommandGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_bare = (
            args and args[0] not in (*self.commands, *ctx.help_option_names) and not ctx.resilient_parsing
        )
        return super().parse_args(ctx, ["show", *args] if is_bare else args)


@click.group(cls=DefaultCommandGroup, subcommand_metavar="MANIFEST | COMMAND [ARGS]...")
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
    from sgh_build.gates.pending_file import pending_text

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
    from sgh_build.gates import key_changes, write_pending

    project, stated, lock = _open(manifest)
    public = key_changes.read_public_key(key)
    signer = key_changes.add_signer(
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
    from sgh_build.gates import key_changes, write_pending

    project, stated, lock = _open(manifest)
    for signer in key_changes.revoke(project, who):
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
    from sgh_build.gates import ssh
    from sgh_build.gates.result import MAX_NOTE

    if not (gate or answers):
        raise click.UsageError("Name a GATE, or a file of answers with --from.")
    if skip_note is not None and not 0 < len(skip_note.strip()) <= MAX_NOTE:
        raise click.UsageError(f"--skip-note takes 1 to {MAX_NOTE:,} characters.")
    ssh.require_terminal()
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
    from sgh_build.gates import ssh
    from sgh_build.gates.answer_file import AnswerFile, read_answer_file
    from sgh_build.gates.importing import record_notes, replies_in
    from sgh_build.gates.state import standings
    from sgh_build.gates.verification import ledger_for

    answers, now = read_answer_file(path), datetime.now(UTC)
    if not isinstance(answers, AnswerFile):
        raise BadInput(f"{path}: a blind test is not signed. Pass it to `gates import`.")
    ledger = ledger_for(project, lock, now)
    requests = [standing.request for standing in standings(lock, ledger, now) if standing.is_asked]
    given = replies_in(answers, path, requests, lock.manifest.name, gate, slots)
    print_list("Notes for the author", record_notes(project, answers.notes, requests))
    fingerprint = ssh.fingerprint_of(key)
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
    from sgh_build.gates.result import Note

    session = signing.open_sitting(project, lock, gate, key, slots)
    if not session.asked:
        say(f"You have approved every image for {gate}. To change an answer, name its image with --slot.")
        return
    replies = interview(session, given)
    answered = {reply.request.claim.digest for reply in replies}
    skipped = [standing.request for standing in session.asked if standing.claim.digest not in answered]
    if skip_note:
        notes = [
            Note(question=request.claim.digest, signer=session.signer.name, note=skip_note)
            for request in skipped
        ]
        print_list("Notes for the author", record_notes(project, notes, skipped))
    if not replies:
        say("Nothing was signed.")
        return
    print_list("Not enough yet", signing.sign(session, replies))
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
    from sgh_build.commands.verify.integrity import current_lock
    from sgh_build.study.manifest.reading import read_manifest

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
    from sgh_build.gates.definition import AUTHORITY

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
