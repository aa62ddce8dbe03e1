"""Slides that are stored as several files, and which of those are missing."""

import re
from pathlib import Path

from sgh_build.base.files.images import placeholder_problem
from sgh_build.base.files.reading import MIB, read_bytes
from sgh_build.base.text import listed

_DATA_FOLDERS = {".mrxs": "{}", ".vsi": "_{}_"}
"""By a slide's ending: the name of the folder beside it that holds its pixels."""
_MIRAX_INDEX = "Slidedat.ini"
_HAMAMATSU_INDEXES = (".ndpis", ".vms", ".vmu")
_NAMED_FILE = re.compile(
    r"^(?:INDEXFILE|FILE_\d+|Image\d+|ImageFile[(\d,)]*|MapFile|MacroImage|OptimisationFile) *= *(.*\S)",
    re.MULTILINE,
)


def companions(slide: Path) -> list[str]:
    """Return a slide's other files, relative to its folder, or none if it lacks any."""
    if placeholder_problem(slide) or missing_companions(slide):
        return []
    index = slide.with_suffix("") / _MIRAX_INDEX
    files = [index, *_files_named_in(index)] if slide.suffix.lower() == ".mrxs" else _files_named_in(slide)
    return sorted(
        {file.relative_to(slide.parent).as_posix() for file in files if file.is_relative_to(slide.parent)}
    )


def missing_companions(slide: Path) -> list[str]:
    """Return a message for each way in which the other files of a slide are absent or hold nothing."""
    suffix = slide.suffix.lower()
    if suffix in _HAMAMATSU_INDEXES:
        return _unusable(slide, _files_named_in(slide))
    if suffix not in _DATA_FOLDERS:
        return []
    folder = slide.with_name(_DATA_FOLDERS[suffix].format(slide.stem))
    if not folder.is_dir():
        return [
            f"{slide}: this file is only a preview. The scan is in a folder '{folder.name}' beside it, which "
            "is missing. Copy that folder too, and rename the two only together."
        ]
    if suffix != ".mrxs":
        return []
    index = folder / _MIRAX_INDEX
    return _unusable(slide, [index]) or _unusable(slide, _files_named_in(index))


def _files_named_in(index: Path) -> list[Path]:
    text = read_bytes(index, limit=16 * MIB).decode(errors="replace")
    return [index.parent / name for name in _NAMED_FILE.findall(text)]


def _unusable(slide: Path, files: list[Path]) -> list[str]:
    absent = [file for file in files if not file.exists()]
    problems = [
        f"{file}: {problem}"
        for file in files
        if file not in absent and (problem := placeholder_problem(file))
    ]
    if absent:
        problems.append(
            f"{slide}: this slide is stored as several files, and the folder {absent[0].parent} lacks "
            f"{listed(file.name for file in absent)}. Copy all of its files."
        )
    return problems
