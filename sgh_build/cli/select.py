"""`select`."""

from pathlib import Path

import click

from sgh_build.cli.common import json_option, manifest_argument, print_json, with_options
from sgh_build.errors import CheckFailed
from sgh_build.options import Options


@click.command()
@manifest_argument
@json_option
@with_options
def select(manifest: Path, as_json: bool, options: Options) -> None:
    """Apply the rule, and show the funnel, the finals, each skip and what the result rests on.

    It measures what the rule needs, and writes nothing but the cache.
    """
    from sgh_build.cli.selection_view import print_selection
    from sgh_build.manifest.study import load_study
    from sgh_build.pipeline.choosing import choose

    with choose(load_study(manifest), options) as choice:
        if as_json:
            print_json(choice.selection)
        else:
            print_selection(choice)
    if choice.selection.faults:
        raise CheckFailed(*choice.selection.faults)
