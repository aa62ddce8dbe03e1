"""`build`, `cache` and `train-adapter`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from sgh_build.base.errors import CheckFailed
from sgh_build.base.options import Options
from sgh_build.base.text import counted, first_and_rest, listed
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
from sgh_build.cli.gates import print_samples

if TYPE_CHECKING:
    from sgh_build.commands.build import BuildResult

_LINES_SHOWN = 12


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
    from sgh_build.commands.build import build as run_build
    from sgh_build.package.identifiers import leak_warnings

    built = run_build(manifest, options)
    leaks = leak_warnings(built.study.project, built.lock, built.study)
    if as_json:
        selection = built.lock.selection.model_dump(mode="json", include={"finals", "excluded", "rests_on"})
        print_json(
            {
                "passed": not built.lock.faults,
                "changed": built.changed,
                "faults": built.lock.faults,
                **selection,
                "leaks": leaks,
                "notices": built.notices,
                "set_aside": [str(path) for path in built.set_aside],
                "checks": built.checks.model_dump(mode="json"),
                **built.lock.model_dump(mode="json", include={"exposure"}),
            }
        )
    else:
        print_built(built)
        for notice in built.notices:
            say(notice, "bold")
        for leak in leaks:
            say(leak, "bold red")
        if not (built.lock.faults or leaks):
            say(f"Next: {command_line('verify', manifest)}, then {command_line('gates', manifest)}")
    if built.lock.faults:
        # Only so many lines of an error are shown, and the remedies must be among them.
        faults, rest = first_and_rest(built.lock.faults, _LINES_SHOWN)
        raise CheckFailed(
            *faults,
            *[f"{rest}, which --json lists."] * bool(rest),
            *built.checks.remedies,
            "The build is written for review, and cannot be packaged.",
        )


def _print_plan(manifest: Path, as_json: bool, options: Options) -> None:
    from sgh_build.commands.build.dry_run import plan_build

    plan = plan_build(manifest, options)
    if as_json:
        print_json(plan)
        return
    heading("Work, of which whatever is in the cache is not redone")
    print_table(
        ["stage", "what", "images, at most"], [[work.stage, work.what, work.images] for work in plan.work]
    )
    heading("Missing" if plan.missing else "Nothing is missing.")
    for problem in plan.missing:
        say(f"- {problem}")


def print_built(built: "BuildResult") -> None:
    """Print a build's finals and checks, what it wrote, and the state of the human gates."""
    from sgh_build.cli.views import print_checks, print_excluded, print_rests_on
    from sgh_build.study.records.build_folder import CARD_DRAFT
    from sgh_build.study.shipping.names import CARD_PAGE

    project = built.study.project
    print_checks(built.checks, title="Finals, and their checks", with_failures=False)
    print_excluded(built.lock.selection.excluded)
    print_rests_on(built.study, built.lock.selection)
    if exposure := built.lock.exposure:
        heading("Patients")
        for sentence in (*exposure.sentences(), *exposure.linkage.caveats()):
            say(sentence)
    say(f"\n{'Wrote' if built.changed else 'Unchanged:'} {project.build} and {project.lock}.")
    if (draft := CARD_DRAFT + CARD_PAGE) in built.lock.outputs:
        say(f"Read the draft of its card before anyone signs: {project.build / draft}")
    if built.set_aside:
        say("Replaced, with a copy kept in case they were changed by hand:", "bold")
        paths, rest = first_and_rest(built.set_aside, _LINES_SHOWN)
        for path in filter(None, [*paths, rest]):
            say(f"  {path}")
    say(built.gates.summary)
    print_samples(built.gates)


@click.command()
@manifest_argument
@click.option(
    "--trim", "remove", flag_value="unused", help="Delete what the last build of each manifest did not use."
)
@click.option("--clear", "remove", flag_value="all", help="Delete all that can be made again.")
@json_option
def cache(manifest: Path, remove: Literal["unused", "all"] | None, as_json: bool) -> None:
    """Show the size of the cache in a manifest's folder, or trim it."""
    from rich.filesize import decimal

    from sgh_build.commands.cache import trim_cache

    report = trim_cache(manifest, remove=remove)
    if as_json:
        print_json(report)
        return
    usage = f"{report.folder}: {decimal(report.in_use)} in use, {decimal(report.unused)} unused."
    if remove:
        usage += f" Freed {decimal(report.freed)}."
    elif report.unused:
        usage += " --trim deletes the unused."
    say(usage)
    if report.kept:
        say(
            f"{decimal(report.kept)} more are images of a model or a command that no build uses now. They "
            "may never come out the same again, so they are kept until you delete the folder yourself."
        )


@click.command("train-adapter")
@manifest_argument
@click.option(
    "--steps", type=click.IntRange(1), default=20_000, show_default=True, help="Train until this step."
)
@click.option("--arm", help="The arm whose adapter to train, if there are several.")
@click.option("--batch", type=click.IntRange(1), help="The number of image windows in a step.")
@click.option(
    "--learning-rate", type=click.FloatRange(0, 1, min_open=True), help="The learning rate of AdamW."
)
@click.option("--seed", type=int, help="Decides the first weights, the examples and the noise.")
@json_option
@with_options
def train_adapter(
    manifest: Path, steps: int, arm: str | None, as_json: bool, options: Options, **settings: float | None
) -> None:
    """Train the adapter that makes a diffusion arm follow its label map, on the training references.

    It goes into the folder that the arm names, and a second run goes on from the last checkpoint.
    """
    from sgh_build.commands.train_adapter import train_adapter as train

    given = {name: value for name, value in settings.items() if value is not None}
    folder, trained = train(manifest, steps, options, arm=arm, **given)
    if as_json:
        print_json({"folder": folder.as_posix(), **asdict(trained)})
        return
    resumed = f", from step {trained.resumed_from:,}" if trained.resumed_from else ""
    say(f"{folder} holds {counted(trained.steps, 'step')} on {counted(trained.fields, 'field')}{resumed}.")
    say(f"To pin it, set its `sha256` to {trained.sha256}")
    if trained.too_small:
        say(f"Smaller than a window, and left out: {listed(trained.too_small)}")
