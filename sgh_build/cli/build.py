"""`build`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.cli.common import (
    command_line,
    heading,
    json_option,
    manifest_argument,
    print_json,
    print_table,
    say,
    with_options,
)
from sgh_build.errors import CheckFailed
from sgh_build.options import Options

if TYPE_CHECKING:
    from sgh_build.building.build import Built


@click.command()
@manifest_argument
@click.option("--dry-run", is_flag=True, help="Only list the work, and what is missing for it.")
@json_option
@with_options
def build(manifest: Path, dry_run: bool, as_json: bool, options: Options) -> None:
    """Make or reuse everything that the manifest asks for, and write the lock and build/.

    If a final fails a check, the build is still written so that it can be reviewed, and the exit code is 1.
    """
    if dry_run:
        _print_plan(manifest, as_json, options)
        return
    from sgh_build.building.build import build as run_build
    from sgh_build.package.identifiers import leak_warnings

    built = run_build(manifest, options)
    leaks = leak_warnings(built.study.project, built.lock)
    if as_json:
        selection = built.lock.selection.model_dump(mode="json", include={"finals", "excluded", "rests_on"})
        print_json(
            {
                "passed": not built.lock.faults,
                "changed": built.changed,
                "faults": built.lock.faults,
                **selection,
                "leaks": leaks,
                "set_aside": [str(path) for path in built.set_aside],
                "checks": built.checks.model_dump(mode="json"),
            }
        )
    else:
        print_built(built)
        for leak in leaks:
            say(leak, "bold red")
        if not (built.lock.faults or leaks):
            say(f"Next: {command_line('verify', manifest)}, then {command_line('gates', manifest)}")
    if built.lock.faults:
        raise CheckFailed(
            *built.lock.faults,
            *built.checks.remedies,
            "The build is written for review, and cannot be packaged.",
        )


def _print_plan(manifest: Path, as_json: bool, options: Options) -> None:
    from sgh_build.building.plan import plan_build

    plan = plan_build(manifest, options)
    if as_json:
        print_json(plan)
        return
    heading("Work, of which whatever is in the cache is not redone")
    print_table(["stage", "what", "images, at most"], [[it.stage, it.what, it.images] for it in plan.work])
    heading("Missing" if plan.missing else "Nothing is missing.")
    for problem in plan.missing:
        say(f"- {problem}")


def print_built(built: "Built") -> None:
    from sgh_build.cli.checks_view import print_checks
    from sgh_build.cli.selection_view import print_excluded, print_rests_on

    project = built.study.project
    print_checks(built.checks, title="Finals, and their checks", with_failures=False)
    print_excluded(built.lock.selection.excluded)
    print_rests_on(built.study, built.lock.selection)
    say(f"\n{'Wrote' if built.changed else 'Unchanged:'} {project.build} and {project.lock}.")
    if built.set_aside:
        say("Changed by hand, so set aside before the build replaced them:", "bold")
        for path in built.set_aside:
            say(f"  {path}")
    say(built.gates.summary)
