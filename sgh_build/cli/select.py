"""`select`, `explain` and `diff`."""

from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.base.errors import CheckFailed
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
    from sgh_build.commands.explain import CandidateReport, SlotReport
    from sgh_build.study.records.check_report import CheckReport


@click.command()
@manifest_argument
@click.option("--sensitivity", "with_sensitivity", is_flag=True, help="Also say how far each bound can move.")
@json_option
@with_options
def select(manifest: Path, with_sensitivity: bool, as_json: bool, options: Options) -> None:
    """Apply the rule, and show the funnel, the finals, each skip and what the result rests on.

    It measures what the rule needs and checks the finals. It writes only the cache, and any copy that it
    finds into KNOWN_COPIES.txt.
    """
    from sgh_build.cli.views import print_checks, print_selection, print_sensitivity
    from sgh_build.commands.select import choose, preview_checks
    from sgh_build.study.loading import load_study
    from sgh_build.study.rule.sensitivity import sensitivity

    with choose(load_study(manifest), options) as choice:
        selection, rule = choice.selection, choice.study.manifest.rule
        margins = (
            sensitivity(rule, choice.pool, selection) if with_sensitivity and not selection.faults else None
        )
        checks = preview_checks(choice)
    if as_json:
        extra = {"sensitivity": margins.model_dump(mode="json")} if margins else {}
        print_json(selection.model_dump(mode="json") | {"checks": checks.model_dump(mode="json")} | extra)
    else:
        print_selection(choice)
        print_checks(checks)
        if margins:
            print_sensitivity(margins)
    if selection.faults:
        raise CheckFailed(*selection.faults)


_METRICS_SHOWN = 3


@click.command()
@manifest_argument
@click.argument("candidate", metavar="[ID]", required=False)
@click.option("--slot", type=int, metavar="N", help="List what could take this slot instead.")
@click.option("--most", type=click.IntRange(1), default=5, show_default=True, help="How many to list.")
@json_option
@with_options
def explain(
    manifest: Path, candidate: str | None, slot: int | None, most: int, as_json: bool, options: Options
) -> None:
    """Say why a candidate is in or out, or list the swaps that a slot allows, ready to paste."""
    from sgh_build.commands.explain import explain_candidate, explain_slot

    if candidate is not None and slot is None:
        report = explain_candidate(manifest, candidate, options)
        print_json(report) if as_json else _print_candidate(report)
    elif slot is not None and candidate is None:
        found = explain_slot(manifest, slot, options, most=most)
        print_json(found) if as_json else _print_slot(found)
    else:
        raise click.UsageError("Give either a candidate's id or --slot N.")


def _print_candidate(report: "CandidateReport") -> None:
    from sgh_build.base.text import show
    from sgh_build.study.rule import relaxation_yaml
    from sgh_build.study.rule.bounds import SYMBOLS

    say(report.id, "bold")
    say(report.verdict)
    if kept_out := report.kept_out:
        say(kept_out.why, "bold red")
        if kept_out.match:
            say(f"{kept_out.match.places} See both places in {kept_out.picture}")
    if report.filters:
        heading("Filters")
        print_table(
            ["filter", "metric", "value", "is", "bound", "from", "result"],
            [
                [
                    it.limit.filter,
                    it.limit.metric,
                    show(it.value),
                    report.origins[it.limit.metric],
                    f"{SYMBOLS[it.limit.bound]} {show(it.limit.value)}",
                    it.origin,
                    "passes"
                    if it.passes
                    else "FAILS: missing"
                    if it.distance is None
                    else f"FAILS by {show(it.distance)}",
                ]
                for it in report.filters
            ],
        )
    if rank := report.rank:
        heading("Rank")
        survivors = f", and {rank.among_survivors} among those that pass" if rank.among_survivors else ""
        keys = ", ".join(f"{name} {value}" for name, value in rank.keys.items()) or "its id"
        say(f"{rank.place} of {rank.of} in its category{survivors}. By {keys}.")
    if smallest := report.smallest_relaxation:
        heading("The smallest relaxation that admits it")
        say(relaxation_yaml(f"{smallest.category}-{smallest.filter}", smallest))
        if report.admitted_by:
            say(f"The manifest already admits it under: {', '.join(report.admitted_by)}.")
    _print_checks(report.checks)


def _print_slot(found: "SlotReport") -> None:
    from sgh_build.base.text import counted, show

    say(f"Slot {found.holder.slot} ({found.holder.category}) holds {found.holder.id}.", "bold")
    if found.alternatives:
        metrics = list(found.alternatives[0].changes)[:_METRICS_SHOWN]
        heading("Alternatives")
        print_table(
            ["", "candidate", *metrics, "cost"],
            [
                [
                    number,
                    it.id,
                    *(
                        _with_step(change.after, change.step) if (change := it.changes.get(name)) else ""
                        for name in metrics
                    ),
                    f"{show(it.distance)} outside {it.outside}" if it.outside else "passes every filter",
                ]
                for number, it in enumerate(found.alternatives, 1)
            ],
        )
        say("\nAdd one to the manifest's `swaps`, or to a manifest that extends it, and write its reason.")
    else:
        say("No other candidate can take it, even under one relaxation. Add candidates.")
    for number, alternative in enumerate(found.alternatives, 1):
        say(f"\n# {number}", "dim")
        say(alternative.paste)
    if found.undecided:
        say(
            f"\n{counted(len(found.undecided), 'candidate')} could not be judged for want of a "
            "pairwise value."
        )
    _print_checks(found.checks)


def _print_checks(report: "CheckReport") -> None:
    from sgh_build.cli.views import print_checks

    print_checks(report.model_copy(update={"kept_out": []}), title="Checks on the finals")


def _with_step(value: Decimal | None, step: Decimal | None) -> str:
    from sgh_build.base.text import show

    return show(value) + ("" if step is None else f" ({step:+f})")


@click.command()
@click.argument("before", metavar="A", type=click.Path(path_type=Path))
@click.argument("after", metavar="[B]", type=click.Path(path_type=Path), required=False)
@click.option(
    "--rev", metavar="REVISION", help="Read A as it was at this git revision. B defaults to A today."
)
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@json_option
@with_options
def diff(
    before: Path, after: Path | None, rev: str | None, markdown: bool, as_json: bool, options: Options
) -> None:
    """Say what differs between two manifests or locks, and what follows for slots, files and signatures.

    The exit code is 0 whether or not they differ.
    """
    from sgh_build.commands.diff import diff as compare
    from sgh_build.commands.diff.document import as_markdown, sections

    found = compare(before, after, options, rev=rev)
    if as_json:
        print_json(found)
    elif markdown:
        click.echo(as_markdown(found), nl=False)
    else:
        for section in sections(found):
            heading(section.title)
            if section.rows:
                print_table(section.headers, section.rows)
            for line in section.lines:
                say(line)
