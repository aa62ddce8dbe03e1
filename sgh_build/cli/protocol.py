"""`protocol`."""

from datetime import datetime
from pathlib import Path

import click

from sgh_build.cli.common import command_line, heading, json_option, print_json, say
from sgh_build.cli.gates import ShowsByDefault
from sgh_build.errors import CheckFailed
from sgh_build.project import Project

_PATH = click.Path(path_type=Path)
_file_argument = click.argument("file", type=_PATH)


@click.group(cls=ShowsByDefault, subcommand_metavar="FILE | COMMAND [ARGS]...")
def protocol() -> None:
    """Run evidence gates and sealed outcomes. `protocol FILE` is short for `protocol show FILE`.

    Once a protocol is frozen, running it opens its outcomes if their coverage holds. --dry-run does not.
    """


@protocol.command()
@_file_argument
@click.option("--dry-run", is_flag=True, help="Record nothing, and leave sealed outcomes sealed.")
@click.option("--signers", type=_PATH, help="Trust this list of keys in place of the folder's.")
@json_option
def show(file: Path, dry_run: bool, signers: Path | None, as_json: bool) -> None:
    """Show every verdict, and the decision log. Exits 1 unless the protocol passes.

    If it is frozen, a new result goes on record, and its outcomes are opened as soon as their coverage
    holds. An opening cannot be taken back.
    """
    from sgh_build.cli.protocol_view import print_result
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
    from sgh_build.cli.protocol_view import print_gate
    from sgh_build.gates import keygen
    from sgh_build.protocol import excepting

    keygen.require_terminal()
    plea = excepting.plea_for(file, gate, clause)
    signer = excepting.signer_of(plea, key)
    for result in plea.gates:
        print_gate(result)
    heading(plea.claim.asked.question)
    for topic, finding in plea.claim.asked.findings.items():
        say(f"  {topic}: {finding}")
    folder = excepting.sign_exception(plea, click.prompt("Reason"), signer, key)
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
    from sgh_build.gates import keys
    from sgh_build.gates.gate import EXCEPTION
    from sgh_build.protocol.load import read_protocol

    read_protocol(file)
    public, last_day = keys.read_public_key(key), until and until.date()
    signer = keys.list_key(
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
    from sgh_build.gates import keys

    for signer in keys.revoke(Project(file), who):
        say(f"Revoked the key {signer.fingerprint} of {signer.name}.")
