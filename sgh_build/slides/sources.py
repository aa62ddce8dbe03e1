"""The slides that a user names, by file, by folder or in a table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sgh_build.base.errors import BadInput
from sgh_build.base.files.find_images import SLIDE_SUFFIXES, TIFF_SUFFIXES, find_images, images_below
from sgh_build.base.files.reading import locate, nfc, relative_path
from sgh_build.base.files.tables import read_table, stated
from sgh_build.base.text import did_you_mean
from sgh_build.slides.settings import Split, split_of_folder

_SUFFIXES = SLIDE_SUFFIXES | TIFF_SUFFIXES
_BESIDE_SLIDES = frozenset({".dat", ".ets", ".jpeg", ".jpg", ".png"})
"""Masks, previews, and the parts of slides that are stored as several files."""
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")

_OPTIONAL_COLUMNS = ("slide", "patient", "category", "mask", "um_per_px")
_FILE_NAME = re.compile(r'(?![. ])[^\x00-\x1f\ud800-\udfff/\\:*?"<>|]{1,150}(?<![. ])')


@dataclass(frozen=True, kw_only=True)
class SlideSource:
    """One slide's file, and what the user said about it."""

    path: Path
    slide: str
    patient: str = ""
    """Slides of one patient go to the same split."""
    category: str = ""
    """The only category that this slide gives."""
    folder: str = ""
    """The sub-folder of a named folder that holds the slide."""
    split: Split | None = None
    """What a folder above it, such as `train` or `test`, says."""
    mask: Path | None = None
    um_per_px: float | None = None
    """Declared by the user. It replaces what the slide states."""


def find_sources(paths: Sequence[Path]) -> list[SlideSource]:
    """List the slides in files, folders and tables, by name, so that the order given decides nothing."""
    tables = [path for path in paths if path.suffix.lower() in _TABLE_SUFFIXES]
    found = [source for table in tables for source in _from_table(table)]
    found += _from_folders([path for path in paths if path not in tables])
    sources = sorted(dict.fromkeys(found), key=lambda source: source.slide)
    problems = []
    seen: dict[str, SlideSource] = {}
    for source in sources:
        problems += naming_problems(str(source.path), filter(None, (source.slide, source.category)))
        if (first := seen.setdefault(source.slide.casefold(), source)) is not source:
            problems.append(
                f"{source.path}: {first.path} is also called '{source.slide}'. "
                "List each slide once, or give them different names in a table's 'slide' column."
            )
    if problems:
        raise BadInput(*problems)
    return sources


def naming_problems(where: str, names: Iterable[str]) -> list[str]:
    """Return a message for each name of a slide or category that cannot name a file or folder."""
    return [
        f"{where}: {name!r} cannot be a file's name. Use letters, digits, spaces and hyphens."
        for name in names
        if not _FILE_NAME.fullmatch(name)
    ]


def passed_over(paths: Iterable[Path]) -> list[Path]:
    """Return the files in these folders that may be scans, but have no ending that is looked for."""
    return [
        file
        for path in paths
        for file in images_below(path, hidden=False)
        if file.suffix.lower() not in _SUFFIXES | _BESIDE_SLIDES
    ]


def _from_folders(paths: Sequence[Path]) -> Iterator[SlideSource]:
    slides = [
        (slide, path.resolve().name if path.is_dir() else "", slide.relative_to(path).parts[:-1])
        for path in paths
        for slide in find_images([path], hidden=False, suffixes=_SUFFIXES)
    ]
    splits = {name: split_of_folder(name) for _, top, below in slides for name in (top, *below)}
    if "train" not in splits.values():  # Then a folder `test` is a category like any other.
        splits = dict.fromkeys(splits)
    for slide, top, below in slides:
        yield SlideSource(
            path=slide,
            slide=nfc(slide.stem),
            folder=nfc(next((name for name in below if not splits[name]), "")),
            split=next(filter(None, map(splits.get, (*below, top))), None),
        )


def _from_table(path: Path) -> Iterator[SlideSource]:
    table = read_table(path, required=["file"], known=_OPTIONAL_COLUMNS)
    # No manifest lists the categories yet. A slide without a mask needs one, so there `NA` is a name.
    unmasked = [row for row in table.rows if not stated(row.get("mask", ""))]
    table = table.without_missing({"category": [row.get("category", "") for row in unmasked]})
    # Other columns are the user's own, but a mistyped 'mask' or 'patient' must not pass for one.
    absent = [column for column in _OPTIONAL_COLUMNS if column not in table.columns]
    problems = [
        f"{path}: the column '{column}' would be ignored.{hint} Rename or remove it."
        for column in table.columns
        if column not in ("file", *_OPTIONAL_COLUMNS) and (hint := did_you_mean(column, absent))
    ]
    problems += [
        f"{table.where(index)}: 'file' is blank. Give the slide's path, relative to this table."
        for index, row in enumerate(table.rows)
        if not row["file"]
    ]
    if problems or not table.rows:
        raise BadInput(*problems or [f"{path}: lists no slides. Add a row for each."])
    scales = table.numbers("um_per_px") if "um_per_px" in table.columns else [None] * len(table.rows)
    for row, scale in zip(table.rows, scales, strict=True):
        slide = locate(path.parent, relative_path(row["file"]))
        yield SlideSource(
            path=slide,
            slide=nfc(row.get("slide") or slide.stem),
            patient=nfc(row.get("patient", "")),
            category=nfc(row.get("category", "")),
            mask=locate(path.parent, relative_path(row["mask"])) if row.get("mask") else None,
            um_per_px=None if scale is None else float(scale),
        )
