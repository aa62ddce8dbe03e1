"""`freeze` and `amend`: fixing a manifest or a protocol, and putting later changes on record."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.base.errors import CheckFailed
from sgh_build.base.text import counted
from sgh_build.cli.common import command_line, heading, json_option, print_json, say

if TYPE_CHECKING:
    from sgh_build.protocol.freezing import DecisionLog
    from sgh_build.protocol.history.log import LogEntry

_file_argument = click.argument("file", metavar="MANIFEST|PROTOCOL", type=click.Path(path_type=Path))


@click.command()
@_file_argument
@click.option("--reason", default="", help="A note for the log.")
@click.option("--log", "log_only", is_flag=True, help="Only show the decision log. Nothing is written.")
@json_option
def freeze(file: Path, reason: str, log_only: bool, as_json: bool) -> None:
    """Fix what a manifest or a protocol means, before the results are seen.

    From then on, a change is refused until `amend` puts it on record. Comments, spacing, candidates, rejects
    and swaps stay free.
    """
    from sgh_build.protocol import freezing

    log = freezing.decision_log(file) if log_only else freezing.freeze(file, reason)
    _print_decision_log(log, file, as_json)
    if log.unrecorded:
        raise CheckFailed(f"{file}: it has changes that are not on record:", *log.unrecorded)


@click.command()
@_file_argument
@click.option("--reason", required=True, help="Why it changed.")
@json_option
def amend(file: Path, reason: str, as_json: bool) -> None:
    """Put a change to a frozen manifest or protocol on record. Edit the file first.

    The entry holds the diff, the reason, and whether a build or a result existed by then.
    """
    from sgh_build.protocol import freezing

    _print_decision_log(freezing.amend(file, reason), file, as_json)


def _print_decision_log(log: "DecisionLog", file: Path, as_json: bool) -> None:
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
    """Print the entries of a decision log, each beside the start of its digest."""

    from sgh_build.protocol.history import SHORT_DIGEST

    if log:
        heading(title)
    margin = " " * (SHORT_DIGEST + 4)
    for decision in log:
        what = ", ".join(filter(None, (decision.title, decision.afterwards)))
        why = f": {decision.reason}" if decision.reason else ""
        say(
            f"  {(decision.sha256 or '')[:SHORT_DIGEST]:{SHORT_DIGEST}}  {what}{why}",
            "yellow" if decision.afterwards else None,
        )
        for line in decision.details:
            say(f"{margin}  {line}")
    if amendments_left is not None:
        say(f"  {counted(amendments_left, 'amendment')} left.")
