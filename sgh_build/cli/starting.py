"""`init` and `demo`."""

from pathlib import Path

import click

from sgh_build.cli.common import command_line, heading, say, with_options
from sgh_build.errors import CheckFailed, GatesOpen
from sgh_build.options import Options

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("folder", metavar="DIR", type=_PATH)
@click.option("--references", required=True, type=_PATH, help="Real fields, a sub-folder for each category.")
@click.option(
    "--candidates", required=True, type=_PATH, help="Synthetic images, a sub-folder for each category."
)
@click.option("--um-per-px", required=True, type=float, help="The candidates' scale in micrometres a pixel.")
@click.option(
    "--references-um-per-px",
    type=float,
    help="The references' scale. Default: what their files state, or else the candidates'.",
)
@click.option(
    "--slides", type=_PATH, help="A table with each reference's file and slide, and its um_per_px if known."
)
@click.option(
    "--slide-pattern", metavar="REGEX", help="Finds the slide in a reference's path: its first group."
)
@click.option("--count", type=click.IntRange(1), help="Finals in each category. Default: ten in all.")
@with_options
def init(
    folder: Path,
    references: Path,
    candidates: Path,
    um_per_px: float,
    references_um_per_px: float | None,
    slides: Path | None,
    slide_pattern: str | None,
    count: int | None,
    options: Options,
) -> None:
    """Write a commented manifest and its tables from folders of images. The images stay where they are.

    Below a category's folder, a further sub-folder names a reference's slide or a candidate's arm.
    """
    from sgh_build.starting.init import init_project

    started = init_project(
        folder,
        references,
        candidates,
        um_per_px,
        options,
        slides=slides,
        slide_pattern=slide_pattern,
        count=count,
        references_um_per_px=references_um_per_px,
    )
    wanted = ", ".join(f"{number} {name}" for name, number in started.counts.items())
    say(f"Wrote {started.manifest} and its tables. Finals wanted: {wanted}.")
    for note in started.notes:
        say(f"- {note}")
    say(f"Next: read the manifest, then run {command_line('build', started.manifest)}")


@click.command()
@click.argument("folder", metavar="[DIR]", type=_PATH, default="demo")
@with_options
def demo(folder: Path, options: Options) -> None:
    """Make a small project from nothing, build it, verify it, and stop at the human gates."""
    from sgh_build.audit.verify import verify_project
    from sgh_build.building.build import build
    from sgh_build.cli.build import print_built
    from sgh_build.cli.selection_view import print_funnel
    from sgh_build.cli.verify import print_audit
    from sgh_build.package.writing import write_package
    from sgh_build.starting.demo import make_demo

    say("The references here are drawn stand-ins, not real tissue. One is smuggled in among the candidates.")
    manifest = make_demo(folder, options)
    _step("build", manifest)
    built = build(manifest, options)
    print_funnel(built.study, built.lock.selection)
    print_built(built)
    _step("verify", manifest)
    audit = verify_project(manifest, options=options)
    print_audit(audit)
    if not audit.passed:
        raise CheckFailed("The demo's build did not pass its audit.")
    _step("package", manifest, "-o", folder / "package.zip")
    try:
        write_package(manifest, folder / "package.zip", options)
    except GatesOpen as refusal:
        say(str(refusal))
        say("\nThat refusal is the point: only people can sign. To see what they would see, run", "bold")
        say(f"  {command_line('review', manifest, '-o', folder / 'review')}")
        say(
            f"and open {folder / 'review' / 'index.html'}. The account is in "
            f"{built.study.project.build / 'SELECTION.html'}."
        )
    else:
        say("People have signed every gate, so the package is written.")


def _step(*words: object) -> None:
    heading(f"$ {command_line(*words)}")
