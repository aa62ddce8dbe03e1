"""From whole slides to a folder of reference fields and the table that lists them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import numpy as np

from sgh_build.base.display import Displayable
from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import digest_bytes, digest_file
from sgh_build.base.files.images import read_image
from sgh_build.base.files.png import check_pixel_count, encode_png
from sgh_build.base.files.reading import AnyPath, locate, nfc
from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.files.writing import keep_out_of_git, write_atomic
from sgh_build.base.options import Progress, usable_cores
from sgh_build.base.text import did_you_mean, listed
from sgh_build.parts.declaration import missing_extra
from sgh_build.slides.masks import Legend
from sgh_build.slides.settings import ExtractionSettings
from sgh_build.slides.sources import SlideSource, find_sources, naming_problems, passed_over

try:
    from sgh_build.slides.fields import CutField, Survey, choose_fields, shortfalls, survey
    from sgh_build.slides.reading import open_slide
except ModuleNotFoundError as error:
    raise missing_extra("Reading whole slides", "slides") from error

Item = TypeVar("Item")
Result = TypeVar("Result")

_TABLE_NAME = "references.csv"
_DEFAULT_CATEGORY = "tissue"


@dataclass(frozen=True, repr=False)
class Extraction(Displayable):
    """The result of `extract_references`.

    Attributes
    ----------
    table : pathlib.Path
        The table of references, which a manifest can name.
    rows : list of dict
        The table's rows, one for each field, by column name.
    warnings : list of str
        What needs a look, such as a category with fewer fields than were asked for.
    """

    table: Path
    rows: list[dict[str, object]]
    warnings: list[str]

    def as_rows(self) -> Sequence[Mapping[str, object]]:
        """Return the rows of the table that was written."""
        return self.rows


def extract_references(
    paths: AnyPath | Iterable[AnyPath],
    output: AnyPath,
    settings: ExtractionSettings,
    *,
    categories: str | Sequence[str] = (),
    masks: AnyPath | None = None,
    legend: Legend | None = None,
    slide_um_per_px: float | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Extraction:
    """Cut reference fields from whole slides, and write them to a folder with their table.

    Nothing is written until every slide has been checked, and no file is ever replaced. The table comes
    last, so the same call finishes an interrupted run. Git ignores the fields, and not the table.

    Parameters
    ----------
    paths : str, os.PathLike, or an iterable of them
        Slide files, folders of slides (a sub-folder for each category), or tables of slides.
        Folders such as `train` and `test` give the split.
    output : str or os.PathLike
        The folder that receives `references.csv`, and a sub-folder of PNG files for each category.
    settings : sgh_build.slides.settings.ExtractionSettings
        The size, scale and number of the fields, and the share to hold out.
    categories : str or sequence of str, optional
        With a `legend`, the categories to keep. Without one, the single category of every slide that
        no table gives one.
    masks : str or os.PathLike, optional
        A folder of annotation masks, each a PNG file named after its slide's file.
    legend : sgh_build.slides.masks.Legend, optional
        The category of each colour in the masks, as `read_legend` returns it.
    slide_um_per_px : float, optional
        The scale, in µm per pixel, of each slide that no table gives one. It replaces the slide's own.
    jobs : int, optional
        The number of threads. By default, one for each usable core.
    progress : callable, optional
        Called with the name of a step, the items done and their total.

    Returns
    -------
    Extraction
        The table's path, its rows, and any warnings.

    Raises
    ------
    BadInput
        If a slide, mask or table cannot be used, a slide's scale is unknown, no field fits, or a file in
        `output` exists with other content.
    """
    report = progress or (lambda step, done, total: None)
    check_pixel_count(settings.width, settings.height, "A field would have", way_out="Ask for smaller ones.")
    output, masks = Path(output), None if masks is None else Path(masks)
    wanted = list(dict.fromkeys(map(nfc, [categories] if isinstance(categories, str) else categories)))
    named = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    sources = [_with_options(found, wanted, masks, legend, slide_um_per_px) for found in find_sources(named)]
    _check_categories(sources, wanted, legend)
    jobs = jobs or usable_cores()

    def survey_one(source: SlideSource) -> Survey:
        own = [source.category] if source.category else wanted or (legend.categories if legend else [])
        return survey(source, own, legend, settings)

    surveys = _map_in_threads(
        survey_one, sources, jobs, lambda done: report("Surveying slides", done, len(sources))
    )
    _refuse_copies(surveys)
    warnings = [warning for found in surveys for warning in found.warnings]
    if not (fields := choose_fields(surveys, settings)):
        raise BadInput(*warnings or ["No slides were given. Name slides, folders or a table of slides."])
    seen_categories = {*wanted, *(category for found in surveys for category in found.boxes)}
    warnings += shortfalls(fields, sorted(seen_categories), settings)
    if others := [str(file) for file in passed_over(named) if file not in named]:
        warnings.append(
            f"Passed over, for lack of a slide's or a TIFF's ending: {listed(others, most=3)}. Name a "
            "DICOM slide by one of its files, and export any other scan as OME-TIFF."
        )
    rows = [field.row(settings) for field in fields]
    _write(fields, table_bytes(list(rows[0]), rows), output, settings, jobs, report)
    return Extraction(output / _TABLE_NAME, rows, warnings)


def _with_options(
    source: SlideSource, wanted: list[str], masks: Path | None, legend: Legend | None, um_per_px: float | None
) -> SlideSource:
    """Fill in a source from the options, wherever its table said nothing."""
    mask = source.mask or (locate(masks, nfc(f"{source.path.stem}.png")) if masks else None)
    by_default = "" if legend else next(iter(wanted), source.folder or _DEFAULT_CATEGORY)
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
            f"no colour stands for '{name}'.{did_you_mean(name, legend.categories)} "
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
    """Refuse a slide that is given under two names, since it could land in both splits."""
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
    """Write the fields and then the table. A file that exists must already hold the same content."""

    def cut(field: CutField) -> None:
        with open_slide(field.survey.source.path) as slide:
            rgb = slide.field(field.box, settings.width, settings.height)
        path = output / field.file
        if not os.path.lexists(path):
            write_atomic(path, encode_png(rgb, settings.um_per_px))
        elif not np.array_equal(read_image(path).rgb, rgb):
            raise _conflict(path)

    path = output / _TABLE_NAME
    if os.path.lexists(path) and digest_file(path) != digest_bytes(table):
        raise _conflict(path)
    # The files that exist are compared first, so that a refusal leaves nothing new behind.
    present = [field for field in fields if os.path.lexists(output / field.file)]
    absent = [field for field in fields if not os.path.lexists(output / field.file)]
    _map_in_threads(cut, present, jobs, lambda done: progress("Cutting fields", done, len(fields)))
    for category, own in groupby(fields, lambda field: field.category):
        keep_out_of_git(output / category, [Path(field.file).name for field in own])
    _map_in_threads(
        cut, absent, jobs, lambda done: progress("Cutting fields", len(present) + done, len(fields))
    )
    if not os.path.lexists(path):
        write_atomic(path, table)


def _conflict(path: Path) -> BadInput:
    return BadInput(
        f"{path}: exists with other content, and is never replaced. Choose another output folder."
    )


def _map_in_threads(
    work: Callable[[Item], Result], items: list[Item], jobs: int, report: Callable[[int], None]
) -> list[Result]:
    """Do the work on `jobs` threads. Return the results in order, or raise every item's refusal at once."""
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
