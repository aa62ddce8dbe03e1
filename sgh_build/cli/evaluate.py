"""`evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.base.errors import CannotRun
from sgh_build.base.options import Options
from sgh_build.cli.common import (
    heading,
    json_option,
    manifest_argument,
    print_json,
    print_table,
    say,
    with_options,
)

if TYPE_CHECKING:
    from sgh_build.commands.evaluate.result import Evaluation

_SHOWN = 20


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
    from sgh_build.commands import evaluate as run

    found = run.evaluate(
        manifest, options, records=records, baseline=baseline, output=output, report=not no_report
    )
    if as_json:
        print_json(found)
    else:
        _show(found)
    if found.could_not_run:
        raise CannotRun(*found.could_not_run)


def _show(found: "Evaluation") -> None:
    from sgh_build.commands.evaluate.summary import glance, verdict
    from sgh_build.report.document import Alarm, Strong

    headline, reasons = verdict(found)
    say(headline, "bold")
    for reason in reasons:
        say(f"  {reason}")
    if found.arms:
        headers, rows = glance(found)
        say()
        print_table(
            headers, ([it.text if isinstance(it, Alarm | Strong) else it for it in row] for row in rows)
        )
    if found.declared:
        say("\nEvery value is declared in a table. None was measured.")
    _list("Left out", [f"{it.name}: {it.problem}" for it in found.left_out])
    _list("Kept, with a fault", found.notes)
    _list("Lacking", list(dict.fromkeys(lack for lacks in found.lacks.values() for lack in lacks)))
    if found.report:
        say(f"\nWrote {found.report}.")


def _list(title: str, lines: list[str]) -> None:
    if lines:
        heading(title)
    for line in lines[:_SHOWN]:
        say(f"  {line}")
    if len(lines) > _SHOWN:
        say(f"  … and {len(lines) - _SHOWN:,} more, which --json lists.")
