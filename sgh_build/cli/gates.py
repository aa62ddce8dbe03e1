"""`gates`: showing who must still sign, managing signers, and importing their answers."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.base.errors import BadInput, CheckFailed, GatesOpen, SghError
from sgh_build.base.project import Project
from sgh_build.base.text import counted, first_and_rest, slots
from sgh_build.cli.common import (
    DefaultCommandGroup,
    command_line,
    heading,
    json_option,
    manifest_argument,
    print_json,
    print_list,
    print_table,
    say,
)

if TYPE_CHECKING:
    from sgh_build.gates.result import GateReport
    from sgh_build.study.manifest import Manifest
    from sgh_build.study.records.lock import Lock
    from sgh_build.study.rule.explanation import Replacements


_PATH = click.Path(path_type=Path)
_LINES_SHOWN = 30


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
    from sgh_build.gates.pending_file import pending_markdown

    project, parsed, lock = open_project(manifest)
    if signers or markdown or as_json:
        report = review_gates(project, parsed, lock, signers=signers)
    else:
        report = _refresh_pending(project, parsed, lock)
    if as_json:
        print_json(report)
    elif markdown:
        click.echo(pending_markdown(report, parsed, manifest.as_posix()), nl=False)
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

    project, parsed, lock = open_project(manifest)
    public = key_changes.read_public_key(key)
    signer = key_changes.add_signer(
        project, parsed, name=name, key=public, gates=chosen, until=until and until.date()
    )
    say(f"{signer.name} may sign {', '.join(dict.fromkeys(chosen))}.")
    say(f"Ask them to confirm the key's fingerprint: {signer.fingerprint}")
    say(f"The review page shows it as the check number {public.check_number}.")
    write_pending(project, parsed, lock)


@gates.command()
@manifest_argument
@click.argument("who")
def revoke(manifest: Path, who: str) -> None:
    """Revoke a key, so that its approvals stop counting.

    WHO is a key's fingerprint, or a signer's name for all of their keys.
    """
    from sgh_build.gates import key_changes, write_pending

    project, parsed, lock = open_project(manifest)
    for signer in key_changes.revoke(project, who):
        say(f"Revoked the key {signer.fingerprint} of {signer.name}.")
    say(f"{write_pending(project, parsed, lock).summary}.")


@gates.command("import")
@manifest_argument
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--partial", is_flag=True, help="Record the answers that would count, and pass over the rest.")
@json_option
def import_answers(manifest: Path, file: Path, partial: bool, as_json: bool) -> None:
    """Record the file that a signer sent back from the review page, or from a blind test.

    If it answers for other pixels, or its key is not listed, no approval is recorded and the exit code is 1.
    """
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
        print_first("Left out", result.left_out)
        print_first("Notes from the signer, unsigned", result.notes)
        print_first("Not enough yet", result.falls_short)
        if result.restored:
            say(f"Put back {counted(result.restored, 'statement')} that had gone from {project.gates}.")
        known = f", beside {result.already_recorded} already on record" if result.already_recorded else ""
        new = f"{counted(result.approvals, 'approval')} and {counted(result.rejections, 'rejection')}"
        if result.draws:
            new = counted(result.draws, "draw") + (
                f", {new}" if result.approvals or result.rejections else ""
            )
        say(f"Recorded {new}{known}.")
        print_samples(report)
        say(f"{report.summary}.", "bold")
        if (release := report.gates[-1]).state == "stale":
            say("\n".join(release.refusals))
        _print_reservations(project, lock, report)
        _print_swaps(report, manifest)
        if report.all_signed:
            say("\n".join(_next_steps(report, manifest)))
        elif report.samples:
            order = "\nThen" if any(state.state == "rejected" for state in report.gates) else "Next"
            say(f"{order}: {command_line('review', manifest, '-o', 'review')}")
    else:
        say("\n".join(result.summary))
        say("Those who sign clinical-review are shown this, by `sign` and on any new review page.")


def open_project(manifest: Path) -> tuple[Project, "Manifest", "Lock | None"]:
    """Return a manifest's project, the parsed manifest, and the lock if there is a current build."""
    from sgh_build.commands.verify.integrity import current_lock
    from sgh_build.study.manifest.reading import read_manifest

    project = Project(manifest)
    return project, read_manifest(manifest).manifest, current_lock(project)


def print_first(title: str, lines: Sequence[object]) -> None:
    """Print a list that may have a line for each of thousands of images, up to a screenful."""
    shown, rest = first_and_rest(lines, _LINES_SHOWN)
    print_list(title, [*shown, rest] if rest else shown)


def print_samples(report: "GateReport") -> None:
    """Print how far each sample has come."""
    for title, lines in report.samples:
        print_list(title, lines)


def _print_reservations(project: Project, lock: "Lock", report: "GateReport") -> None:
    from sgh_build.package.identifiers import reservation_leaks

    print_list("For the recipient", [line for state in report.gates for line in state.reservations])
    reservations = {
        f"The reservation '{approval.reservation}'": approval.reservation
        for state in report.gates
        for item in state.items
        for approval in item.approvals
        if approval.reservation
    }
    print_list(
        "No package can be written until these are approved again, in other words",
        reservation_leaks(project, lock, reservations),
    )


def _refresh_pending(project: Project, manifest: "Manifest", lock: "Lock | None") -> "GateReport":
    from sgh_build.gates import review_gates, write_pending

    try:
        return write_pending(project, manifest, lock)
    except BadInput as error:  # A read-only copy still has a state to show.
        report = review_gates(project, manifest, lock)
        click.echo(f"Note: {error}", err=True)
        return report


def _print_report(report: "GateReport", manifest: Path) -> None:
    print_table(
        ["gate", "state", "signed", "by"],
        [
            [
                state.gate.name + (" (not in the manifest)" if state.gate.dropped else ""),
                state.state,
                f"{sum(item.state == 'signed' for item in state.items):,} of {len(state.items):,}"
                + " shown" * bool(state.sample)
                if state.items
                else "",
                ", ".join(signer.name for signer in state.approvers),
            ]
            for state in report.gates
        ],
    )
    # With no build, one line below says so for all of them.
    unsigned = (
        report.refusals if report.built else [line for state in report.gates for line in state.obstacles]
    )
    print_first("Still to do", unsigned)
    print_samples(report)
    print_list(
        "To lift a rejection", list(dict.fromkeys(line for state in report.gates for line in state.ways_out))
    )
    print_list(
        "Notes from signers, unsigned",
        [f"{state.gate.name}: {line}" for state in report.gates for line in state.notes],
    )
    print_list("For the recipient", [line for state in report.gates for line in state.reservations])
    print_list("Evidence for clinical-review", [line for state in report.gates for line in state.evidence])
    print_list("Keys", [f"{signer.name}  {signer.fingerprint}" for signer in report.signers])
    print_first("Faults", report.faults)
    print_first("Set aside", report.set_aside)
    say(f"\n{report.summary}.", "bold")
    for line in _next_steps(report, manifest):
        say(line)
    _print_swaps(report, manifest)


def _next_steps(report: "GateReport", manifest: Path) -> Iterator[str]:
    from sgh_build.gates.definition import AUTHORITY

    waiting = [state for state in report.gates if state.state != "signed"]
    ready = [
        state
        for state in waiting
        if (not state.obstacles or state.sample) and (state.gate.name != AUTHORITY or len(waiting) == 1)
    ]
    if not report.built:
        yield f"There is no current build to sign for. Next: {command_line('build', manifest)}"
    elif report.all_signed:
        yield f"Next: {command_line('package', manifest, '-o', 'package.zip')}"
    elif ready:
        needs_images = any(state.gate.signed_for == "image" for state in ready)
        only = [] if needs_images else [word for state in ready for word in ("--gate", state.gate.name)]
        reviewing = command_line("review", manifest, "-o", "review", *only)
        first = ready[0]
        if first.sample and first.sample.draw_is_due and not first.may_sign:
            yield f"Next, for the page on which a signer draws: {reviewing}"
            return
        yield f"For signers who have only a browser: {reviewing}"
        if not first.may_sign:
            adding = ["--name", "NAME", "--key", "KEY.pub", "--gate", first.gate.name]
            yield f"Next: {command_line('gates', 'add-signer', manifest, *adding)}"
        elif first.state != "rejected" or first.gate.dropped:
            yield f"Next: {command_line('sign', manifest, first.gate.name, '--key', 'KEY')}"


def _print_swaps(report: "GateReport", manifest: Path) -> None:
    """Print the manifest entries that would replace or remove the rejected images."""
    from sgh_build.gates.rejections import awaited_slots, rejected_slots

    if not (reasons := rejected_slots(report)):
        return
    try:
        found = _replacements(manifest, reasons)
    except SghError as error:  # The gates' state is already shown, and does not depend on a swap.
        say(f"No swap could be worked out: {error.problems[0]}")
        return
    if found.paste:
        verb = "replace" if found.swaps else "remove"
        heading(f"To {verb} what was rejected, add this to {manifest} and build again")
        say(found.paste)
    for gate, awaited in awaited_slots(report, reasons).items():
        say(
            f"\nFirst send out the page for {gate}, whose sample awaits an answer for {slots(awaited)}. "
            "A drawn image that is never answered counts as faulty."
        )
    if found.swaps:
        explaining = command_line("explain", manifest, "--slot", found.swaps[0].slot)
        say(f"\nFor a swap's cost, and other choices: {explaining}")
    for slot in found.unfilled:
        say(
            f"No candidate can take slot {slot}, even with one bound relaxed. Add candidates of its category."
        )


def _replacements(manifest: Path, reasons: dict[int, str]) -> "Replacements":
    from sgh_build.commands.explain import replace_slots

    return replace_slots(manifest, reasons)
