"""`gates` and `sign`."""

from collections.abc import Sequence
from datetime import datetime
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
    from sgh_build.gates.pending import pending_text, save_pending

    project, stated, lock = _open(manifest)
    report = review_gates(project, stated, lock, signers=signers)
    if as_json:
        print_json(report)
    elif markdown:
        click.echo(pending_text(report, stated, manifest.as_posix()), nl=False)
    else:
        _print_report(report, manifest)
        try:
            if not signers:
                save_pending(project, stated, report)
        except BadInput as error:  # a read-only copy still has a state to show
            click.echo(f"Note: {error}", err=True)
    status = CheckFailed.exit_code if report.faults else 0 if report.all_signed else GatesOpen.exit_code
    click.get_current_context().exit(status)


@gates.command("add-signer")
@manifest_argument
@click.option("--name", required=True, help="The signer, such as an e-mail address. One person has one name.")
@click.option("--key", required=True, type=_PATH, help="Their .pub file, or the answers that they signed.")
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
def sign(manifest: Path, gate: str | None, key: Path, slots: tuple[int, ...], answers: Path | None) -> None:
    """Approve or reject, at a terminal.

    You are asked about each image that you have not yet approved, or about the package. With --from, you are
    shown that file's answers, for GATE or else for each gate in turn. Nothing is signed until you type the
    gate's name.
    """
    from sgh_build.gates import keygen, requests_of
    from sgh_build.gates.returned import read_replies

    if not (gate or answers):
        raise click.UsageError("Name a GATE, or a file of answers with --from.")
    keygen.require_terminal()
    project, stated, lock = _open(manifest)
    if lock is None:
        raise BadInput(f"There is no current build to sign for. Run: {command_line('build', manifest)}")
    if gate and not answers:
        _sit(project, lock, gate, key, slots, ())
    elif answers:
        given = read_replies(answers, requests_of(lock), stated.name, gate, slots)
        for name, replies in given.items():
            _sit(project, lock, name, key, [it.request.slot for it in replies if it.request.slot], replies)


def _sit(
    project: Project, lock: "Lock", gate: str, key: Path, slots: Sequence[int], given: Sequence["Reply"]
) -> None:
    from sgh_build.gates import signing, write_pending

    sitting = signing.open_sitting(project, lock, gate, key, slots)
    if not sitting.asked:
        say(f"You have approved every image for {gate}. To change an answer, name its image with --slot.")
    elif replies := interview(sitting, given):
        signing.sign(sitting, replies)
        say(f"Signed. {write_pending(project, lock.manifest, lock).summary}.")
    else:
        say("Nothing was signed.")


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
                it.gate.name,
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
    print_list("Evidence for clinical-review", [line for it in report.gates for line in it.evidence])
    print_list("Keys", [f"{signer.name}  {signer.fingerprint}" for signer in report.signers])
    print_list("Faults", report.faults)
    print_list("Set aside", report.set_aside)
    say(f"\n{report.summary}.", "bold")
    waiting = next((it for it in report.gates if it.state != "signed"), None)
    if not report.built:
        say(f"There is no current build to sign for. Next: {command_line('build', manifest)}")
    elif report.all_signed:
        say(f"Next: {command_line('package', manifest, '-o', 'package.zip')}")
    elif waiting and not waiting.may_sign:
        say(f"For signers who have only a browser: {command_line('review', manifest, '-o', 'review')}")
        adding = ["--name", "NAME", "--key", "KEY.pub", "--gate", waiting.gate.name]
        say(f"Next: {command_line('gates', 'add-signer', manifest, *adding)}")
    elif waiting and not waiting.obstacles and waiting.state != "rejected":
        say(f"Next: {command_line('sign', manifest, waiting.gate.name, '--key', 'KEY')}")
    print_swaps(report, manifest)
