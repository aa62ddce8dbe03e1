"""The commands `select`, `explain` and `diff`."""

from pathlib import Path

import click

from sgh_build.base.errors import CheckFailed
from sgh_build.base.options import Options
from sgh_build.cli.common import json_option, manifest_argument, print_json, with_options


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

    with choose(
        load_study(manifest), options, lock_suffices=None if with_sensitivity else lambda _: True
    ) as choice:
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


@click.command()
@manifest_argument
@click.argument("candidate", metavar="[ID]", required=False)
@click.option("--slot", type=int, metavar="N", help="List what could take this slot instead.")
@click.option(
    "--patient", metavar="ID", help="List what a withdrawal of this patient's consent touches instead."
)
@click.option("--most", type=click.IntRange(1), default=5, show_default=True, help="How many to list.")
@json_option
@with_options
def explain(
    manifest: Path,
    candidate: str | None,
    slot: int | None,
    patient: str | None,
    most: int,
    as_json: bool,
    options: Options,
) -> None:
    """Say why a candidate is in or out, which swaps a slot allows, or what rests on a patient's tissue."""
    from sgh_build.cli.views import print_candidate, print_slot
    from sgh_build.cli.withdrawal import print_patient
    from sgh_build.commands.explain import explain_candidate, explain_slot
    from sgh_build.commands.withdrawal import explain_patient

    match candidate, slot, patient:
        case str(name), None, None:
            report = explain_candidate(manifest, name, options)
            print_json(report) if as_json else print_candidate(report)
        case None, int(number), None:
            alternatives = explain_slot(manifest, number, options, most=most)
            print_json(alternatives) if as_json else print_slot(alternatives)
        case None, None, str(name):
            touched = explain_patient(manifest, name, options)
            print_json(touched) if as_json else print_patient(touched)
        case _:
            raise click.UsageError("Give either a candidate's id, or --slot N, or --patient ID.")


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
    from sgh_build.base.document.markdown import as_markdown
    from sgh_build.cli.terminal import print_document
    from sgh_build.commands.diff import diff
    from sgh_build.commands.diff.document import diff_document

    changes = diff(before, after, options, rev=rev)
    if as_json:
        print_json(changes)
    elif markdown:
        click.echo(as_markdown(diff_document(changes), title_level=2).decode(), nl=False)
    else:
        print_document(diff_document(changes))
