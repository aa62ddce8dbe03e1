"""`init` and `references extract`: the commands that start a project from your own images."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgh_build.base.options import Options
from sgh_build.cli.common import (
    command_line,
    json_option,
    print_json,
    printable,
    progress_bar,
    say,
    with_options,
)
from sgh_build.slides.settings import ExtractionSettings

if TYPE_CHECKING:
    from sgh_build.slides.extraction import Extraction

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
    "--slides", type=_PATH, help="A table with each reference's file, and its slide, patient or um_per_px."
)
@click.option(
    "--slide-pattern", metavar="REGEX", help="Finds the slide in a reference's path: its first group."
)
@click.option("--patient-pattern", metavar="REGEX", help="The same for its patient. Default: a TCGA barcode.")
@click.option(
    "--count",
    metavar="N|all",
    help="Finals in each category, or `all` for every candidate that passes. Default: ten in total.",
)
@with_options
def init(
    folder: Path,
    references: Path,
    candidates: Path,
    um_per_px: float,
    references_um_per_px: float | None,
    slides: Path | None,
    slide_pattern: str | None,
    patient_pattern: str | None,
    count: str | None,
    options: Options,
) -> None:
    """Write a commented manifest and its tables from folders of images. The images stay where they are.

    Below a category's folder, a further sub-folder names a reference's slide or a candidate's arm. Folders
    such as train, val and test, at any level, give the references' split.
    """
    from sgh_build.commands.init import init_project

    started = init_project(
        folder,
        references,
        candidates,
        um_per_px,
        options,
        slides=slides,
        slide_pattern=slide_pattern,
        patient_pattern=patient_pattern,
        count=count,
        references_um_per_px=references_um_per_px,
    )
    wanted = ", ".join(f"{number} {name}" for name, number in started.counts.items())
    say(f"Wrote {started.manifest} and its tables. Finals wanted: {wanted}.")
    for note in started.notes:
        say(f"- {note}")
    say(f"Next: read the manifest, then run {command_line('build', started.manifest)}")


@click.group()
def references() -> None:
    """Prepare the real fields that a study is judged against."""


@references.command(context_settings={"show_default": True})
@click.argument("slides", nargs=-1, required=True, type=_PATH)
@click.option("-o", "--output", required=True, type=_PATH, help="The folder for the fields and their table.")
@click.option("--width", default=ExtractionSettings.width, help="A field's width in pixels: the canvas's.")
@click.option("--height", default=ExtractionSettings.height, help="A field's height in pixels: the canvas's.")
@click.option("--um-per-px", default=ExtractionSettings.um_per_px, help="A field's scale: the canvas's.")
@click.option(
    "--count", default=ExtractionSettings.count, help="Fields for each category, over all its slides."
)
@click.option("--heldout", default=ExtractionSettings.heldout, help="The share of fields to hold out.")
@click.option("--seed", default=ExtractionSettings.seed, help="Decides the fields and the split.")
@click.option(
    "--category",
    "categories",
    multiple=True,
    help="The slides' category. With --colours, a category to keep; repeat it for several.",
)
@click.option("--masks", type=_PATH, help="A folder with a PNG mask named after each slide.")
@click.option(
    "--colours", metavar="hiesd|FILE", help="What the masks' colours mean: a preset or a YAML file."
)
@click.option("--slide-um-per-px", type=float, help="Declare the slides' own scale, in place of any stated.")
@click.option(
    "--min-tissue",
    default=ExtractionSettings.min_tissue,
    help="The least share of a field that must be stained tissue.",
)
@click.option(
    "--min-annotated",
    default=ExtractionSettings.min_annotated,
    help="The least share of a field that must lie inside the mask.",
)
@click.option("--jobs", "-j", type=click.IntRange(1, 1024), metavar="N", help="Workers. Default: one a core.")
@json_option
def extract(
    slides: tuple[Path, ...],
    output: Path,
    categories: tuple[str, ...],
    masks: Path | None,
    colours: str | None,
    slide_um_per_px: float | None,
    jobs: int | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Cut reference fields from whole slides, and write their table.

    SLIDES are slide files, folders of them (a sub-folder for each category), or tables with the column
    `file` and any of `slide`, `patient`, `category`, `mask` and `um_per_px`.
    """
    from sgh_build.base.files.images import COLOUR_POLICY
    from sgh_build.slides.extraction import extract_references
    from sgh_build.slides.masks import read_legend

    with progress_bar() as progress:
        result = extract_references(
            slides,
            output,
            ExtractionSettings(**settings),
            categories=categories,
            masks=masks,
            legend=read_legend(colours) if colours else None,
            slide_um_per_px=slide_um_per_px,
            jobs=jobs,
            progress=progress,
        )
    if as_json:
        report = {"table": result.table.as_posix(), "fields": result.rows, "warnings": result.warnings}
        print_json(report | {"colour_policy": COLOUR_POLICY})
    else:
        _print_extraction(result)


def _print_extraction(result: "Extraction") -> None:
    for warning in result.warnings:
        click.echo(printable(f"Warning: {warning}"), err=True)
    counts = Counter((row["category"], row["split"]) for row in result.rows)
    for category in dict.fromkeys(category for category, _ in counts):
        say(f"{category}: {counts[category, 'train']} train, {counts[category, 'heldout']} held out")
    say(f"Wrote {result.table}. Look at the fields, then name the table under `references` in a manifest.")
