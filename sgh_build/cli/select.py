"""`select`."""

from pathlib import Path

import click

from sgh_build.cli.common import json_option, manifest_argument, print_json, with_options
from sgh_build.errors import CheckFailed
from sgh_build.options import Options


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
    from sgh_build.building.preview import preview_checks
    from sgh_build.cli.checks_view import print_checks
    from sgh_build.cli.selection_view import print_selection, print_sensitivity
    from sgh_build.manifest.study import load_study
    from sgh_build.pipeline.choosing import choose
    from sgh_build.rule.sensitivity import sensitivity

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
