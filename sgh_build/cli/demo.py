"""`demo`: a small project made from nothing, taken as far as the human gates."""

from pathlib import Path

import click

from sgh_build.base.errors import CheckFailed, GatesOpen
from sgh_build.base.options import Options
from sgh_build.cli.common import command_line, heading, say, with_options


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), default="demo")
@with_options
def demo(folder: Path, options: Options) -> None:
    """Make a small project from nothing, build it, verify it, and stop at the human gates."""
    from sgh_build.cli.build import print_built
    from sgh_build.cli.verify import print_audit
    from sgh_build.cli.views import print_funnel
    from sgh_build.commands.build import build
    from sgh_build.commands.demo import make_demo
    from sgh_build.commands.verify import verify_project
    from sgh_build.package.writing import write_package

    say("The references here are drawn stand-ins, not real tissue. One is smuggled in among the candidates.")
    manifest = make_demo(folder, options)
    _print_command("build", manifest)
    built = build(manifest, options)
    print_funnel(built.study, built.lock.selection)
    print_built(built)
    _print_command("verify", manifest)
    audit = verify_project(manifest, options=options)
    print_audit(audit)
    if not audit.passed:
        raise CheckFailed("The demo's build did not pass its audit.")
    _print_command("package", manifest, "-o", folder / "package.zip")
    try:
        write_package(manifest, folder / "package.zip", options)
    except GatesOpen as refusal:
        say(str(refusal))
        say("\nThat refusal is the point: only people can sign. To see what they would see, run", "bold")
        say(f"  {command_line('review', manifest, '-o', folder / 'review')}")
        say(
            f"and open {folder / 'review' / 'index.html'}. The report is in "
            f"{built.study.project.build / 'SELECTION.html'}."
        )
    else:
        say("People have signed every gate, so the package is written.")


def _print_command(*words: object) -> None:
    heading(f"$ {command_line(*words)}")
