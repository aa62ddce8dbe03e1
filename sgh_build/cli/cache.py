"""`cache`."""

from pathlib import Path
from typing import Literal

import click

from sgh_build.cli.common import json_option, manifest_argument, print_json, say


@click.command()
@manifest_argument
@click.option("--trim", "remove", flag_value="unused", help="Delete what no manifest's last build drew on.")
@click.option("--clear", "remove", flag_value="all", help="Delete all that can be made again.")
@json_option
def cache(manifest: Path, remove: Literal["unused", "all"] | None, as_json: bool) -> None:
    """Show the size of the cache in a manifest's folder, or trim it."""
    from rich.filesize import decimal

    from sgh_build.building.cache import trim_cache

    report = trim_cache(manifest, remove=remove)
    if as_json:
        print_json(report)
        return
    freed = (
        f" Freed {decimal(report.freed)}."
        if remove
        else " --trim deletes the unused."
        if report.unused
        else ""
    )
    say(f"{report.folder}: {decimal(report.in_use)} in use, {decimal(report.unused)} unused.{freed}")
    if report.kept:
        say(
            f"{decimal(report.kept)} more are images of a model or a command that no build uses now. They "
            "may never come out the same again, so they are kept until you delete the folder yourself."
        )
