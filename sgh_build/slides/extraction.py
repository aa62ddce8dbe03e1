"""From whole slides to a folder of reference fields and the table that lists them."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import numpy as np

from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import digest_bytes, digest_file
from sgh_build.base.files.images import read_image
from sgh_build.base.files.png import check_pixel_count, encode_png
from sgh_build.base.files.reading import locate, nfc
from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.files.writing import keep_out_of_git, write_atomic
from sgh_build.base.options import Progress, usable_cores
from sgh_build.base.text import nearest
from sgh_build.parts.declaration import missing_extra
from sgh_build.slides.masks import Legend
from sgh_build.slides.settings import ExtractionSettings
from sgh_build.slides.sources import SlideSource, find_sources, naming_problems

try:
    from sgh_build.slides.fields import CutField, Survey, choose_fields, shortfalls, survey
    from sgh_build.slides.reading import open_slide
except ModuleNotFoundError as error:
    raise missing_extra("Reading whole slides", "slides") from error

TABLE_NAME = "references.csv"
DEFAULT_CATEGORY = "tissue"

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Extraction:
    table: Path
    rows: list[dict[str, object]]
    warnings: list[str]


def extract_references(
    paths: Iterable[Path],
    output: Path,
    settings: ExtractionSettings,
    *,
    categories: Sequence[str] = (),
    masks: Path | None = None,
    legend: Legend | None = None,
    slide_um_per_px: float | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Extraction:
    """Cut fields from slides, given as files, folders or tables, into the folder `output`.

    With a `legend`, masks give the categories, and `categories` keeps only some. Without one, a single
    entry of `categories` is that of every slide that no table gives one. `masks` is a folder with a PNG
    named after each slide's file, and `slide_um_per_px` declares the scale where no table does.

    Nothing is written until every slide has been checked, and no file is ever replaced. The table comes
    last, so the same call finishes an interrupted run. Git passes over the fields, and not over the table.
    """
    report = progress or (lambda step, done, total: None)
    check_pixel_count(settings.width, settings.height, "A field would have", way_out="Ask for smaller ones.")
    wanted = list(dict.fromkeys(map(nfc, categories)))
    sources = [_completed(s, wanted, masks, legend, slide_um_per_px) for s in find_sources(paths)]
    _check_categories(sources, wanted, legend)
    jobs = jobs or usable_cores()

    def look(source: SlideSource) -> Survey:
        own = [source.category] if source.category else wanted or (legend.categories if legend else [])
        return survey(source, own, legend, settings)

    surveys = _each(look, sources, jobs, lambda done: report("Surveying slides", done, len(sources)))
    _refuse_copies(surveys)
    warnings = [warning for found in surveys for warning in found.warnings]
    if not (fields := choose_fields(surveys, settings)):
        raise BadInput(*warnings or ["No slides were given. Name slides, folders or a table of slides."])
    met = {*wanted, *(category for found in surveys for category in found.boxes)}
    warnings += shortfalls(fields, sorted(met), settings)
    rows = [field.row(settings) for field in fields]
    _write(fields, table_bytes(list(rows[0]), rows), output, settings, jobs, report)
    return Extraction(output / TABLE_NAME, rows, warnings)


def _completed(
    source: SlideSource, wanted: list[str], masks: Path | None, legend: Legend | None, um_per_px: float | None
) -> SlideSource:
    """A source with the options filled in where its table said nothing."""
    mask = source.mask or (locate(masks, nfc(f"{source.path.stem}.png")) if masks else None)
    by_default = "" if legend else next(iter(wanted), source.folder or DEFAULT_CATEGORY)
    return replace(
        source,
        mask=mask,
        category=source.category or by_default,
        um_per_px=um_per_px if source.um_per_px is None else source.um_per_px,
    )


def _check_categories(sources: list[SlideSource], wanted: list[str], legend: Legend | None) -> None:
    if legend is None:
        problems = naming_problems("category", sorted({source.category for source in sources}))
        if len(wanted) > 1:
            problems.append("Several categories need --colours, or a table with a 'category' column.")
    else:
        problems = [
            f"no colour stands for '{name}'.{nearest(name, legend.categories)} "
            f"Use one of: {', '.join(legend.categories)}."
            for name in sorted({*wanted, *(source.category for source in sources if source.mask)})
            if name and name not in legend.categories
        ]
        problems += [
            f"{source.path}: this slide has no mask for the colours. Give --masks, or fill in its 'mask' "
            "or its 'category' in a table of slides."
            for source in sources
            if not source.mask and not source.category
        ]
    if problems:
        raise BadInput(*problems)


def _refuse_copies(surveys: list[Survey]) -> None:
    """A slide under two names could land in both splits."""
    seen: dict[str, Survey] = {}
    if problems := [
        f"{found.source.path}: this is the same scan as {first.source.path}. Leave one of them out."
        for found in surveys
        if found.fingerprint and (first := seen.setdefault(found.fingerprint, found)) is not found
    ]:
        raise BadInput(*problems)


def _write(
    fields: list[CutField],
    table: bytes,
    output: Path,
    settings: ExtractionSettings,
    jobs: int,
    progress: Progress,
) -> None:
    def cut(field: CutField) -> None:
        with open_slide(field.survey.source.path) as slide:
            rgb = slide.field(field.box, settings.width, settings.height)
        path = output / field.file
        if not os.path.lexists(path):
            write_atomic(path, encode_png(rgb, settings.um_per_px))
        elif not np.array_equal(read_image(path).rgb, rgb):
            raise _in_the_way(path)

    path = output / TABLE_NAME
    if os.path.lexists(path) and digest_file(path) != digest_bytes(table):
        raise _in_the_way(path)
    # The files that exist are compared first, so that a refusal leaves nothing new behind.
    present = [field for field in fields if os.path.lexists(output / field.file)]
    absent = [field for field in fields if not os.path.lexists(output / field.file)]
    _each(cut, present, jobs, lambda done: progress("Cutting fields", done, len(fields)))
    for category, own in groupby(fields, lambda field: field.category):
        keep_out_of_git(output / category, [Path(field.file).name for field in own])
    _each(cut, absent, jobs, lambda done: progress("Cutting fields", len(present) + done, len(fields)))
    if not os.path.lexists(path):
        write_atomic(path, table)


def _in_the_way(path: Path) -> BadInput:
    return BadInput(
        f"{path}: exists with other content, and is never replaced. Choose another output folder."
    )


def _each(
    work: Callable[[Item], Result], items: list[Item], jobs: int, report: Callable[[int], None]
) -> list[Result]:
    """The results in order, or every item's refusal at once."""
    results: list[Result] = []
    problems: list[str] = []
    pool = ThreadPoolExecutor(jobs)
    try:
        for done, future in enumerate([pool.submit(work, item) for item in items], start=1):
            try:
                results.append(future.result())
            except BadInput as refusal:
                problems += refusal.problems
            report(done)
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C waits only for the items under way
    if problems:
        raise BadInput(*dict.fromkeys(problems))
    return results
