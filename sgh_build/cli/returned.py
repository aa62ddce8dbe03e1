"""`gates import`, and the swaps that `gates` proposes for rejected images."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.cli.common import command_line, heading, json_option, manifest_argument, print_json, say
from sgh_build.cli.interview import print_list
from sgh_build.errors import BadInput, SghError
from sgh_build.options import Options
from sgh_build.project import Project

if TYPE_CHECKING:
    from sgh_build.gates.replacing import Replacements
    from sgh_build.gates.report import GateReport


@click.command("import")
@manifest_argument
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--partial", is_flag=True, help="Record the answers that would count, and pass over the rest.")
@json_option
def import_answers(manifest: Path, file: Path, partial: bool, as_json: bool) -> None:
    """Record the file that a signer sent back from the review page, or from a blind test.

    If it answers for other pixels, or its key is not listed, no approval is recorded and the exit code is 1.
    """
    from sgh_build.audit.current import current_lock
    from sgh_build.gates import write_pending
    from sgh_build.gates.importing import Imported, import_file
    from sgh_build.values import counted

    project = Project(manifest)
    lock = current_lock(project)
    if lock is None:
        raise BadInput(f"There is no current build to answer for. Run: {command_line('build', manifest)}")
    result = import_file(project, lock, file, partial=partial)
    report = write_pending(project, lock.manifest, lock)
    if as_json:
        print_json(result)
    elif isinstance(result, Imported):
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
    from sgh_build.gates.replacing import rejected_slots
    from sgh_build.rule.pasting import flow_mapping, yaml_scalar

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
    from sgh_build.gates.replacing import replacements
    from sgh_build.manifest.study import load_study
    from sgh_build.pipeline.choosing import choose

    with choose(load_study(manifest), Options()) as choice:
        return replacements(choice.study.manifest.rule, choice.pool, reasons, choice.would_fail)
