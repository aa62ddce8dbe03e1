"""The command `evaluate`."""

from pathlib import Path

import click

from sgh_build.base.errors import CannotRun
from sgh_build.base.options import Options
from sgh_build.cli.common import json_option, manifest_argument, print_json, say, with_options


@click.command()
@manifest_argument
@click.option(
    "--records",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Evaluate these records (JSON lines) in place of the manifest's candidates. Repeat it for parts.",
)
@click.option(
    "--baseline",
    metavar="ARM",
    help="What the others are set against. Default: baseline, base, control or the largest arm.",
)
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The report's folder. Default: evaluation/NAME beside the manifest.",
)
@click.option("--no-report", is_flag=True, help="Print the result, and draw nothing.")
@json_option
@with_options
def evaluate(
    manifest: Path,
    records: tuple[Path, ...],
    baseline: str | None,
    output: Path | None,
    no_report: bool,
    as_json: bool,
    options: Options,
) -> None:
    """Compare the arms of a sweep, before anything is selected.

    Broken records and images are listed and left out, and the report is still written.
    """
    if no_report and output:
        raise click.UsageError("--no-report writes no folder. Leave out --output.")
    from sgh_build.cli.terminal import print_blocks
    from sgh_build.commands.evaluate import evaluate
    from sgh_build.commands.evaluate.summary import terminal_summary

    evaluation = evaluate(
        manifest, options, records=records, baseline=baseline, output=output, report=not no_report
    )
    if as_json:
        print_json(evaluation)
    else:
        print_blocks(terminal_summary(evaluation))
        if evaluation.report:
            say(f"\nWrote {evaluation.report}.")
    if evaluation.could_not_run:
        raise CannotRun(*evaluation.could_not_run)
