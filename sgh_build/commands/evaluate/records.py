"""Reading a sweep's records: one JSON object a line. A bad line is left out, and the others are used."""

import codecs
import json
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import MIB, nfc, read_bytes, relative_path
from sgh_build.commands.evaluate.result import LeftOut
from sgh_build.study.loading import Study
from sgh_build.study.manifest.reading import join, unknown_name_message
from sgh_build.study.manifest.tables import CandidateRow

_MAX_BYTES = 64 * MIB
_NO_ARM = "(no arm)"

_KEY_NAMES = {
    "file": ("file", "output", "output_path", "output_file", "out", "out_path", "path", "image", "image_path",
             "png", "file_name", "filename"),
    "category": ("category", "class", "label"),
    "arm": ("arm", "variant", "method"),
    "label_map": ("label_map", "label_map_path", "labels", "mask"),
    "donors": ("donors", "donor"),
    "parent": ("parent", "parent_id", "parent_path"),
}  # fmt: skip
"""The names that a key may go by. The first that a record has counts."""

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


class ImageFinder:
    """Finds the image that a record means, by its id or by the end of its path."""

    def __init__(self, files: Iterable[tuple[str, str]]) -> None:
        """`files` holds each id with its path, which may be empty."""
        self._ids: set[str] = set()
        self._whole: dict[str, set[str]] = {}
        self._endings: dict[str, set[str]] = {}
        for name, file in files:
            self._ids.add(name)
            if endings := _endings(file):
                self._whole.setdefault(endings[0], set()).add(name)
                for ending in (*endings, posixpath.splitext(endings[-1])[0]):
                    self._endings.setdefault(ending, set()).add(name)

    def find(self, written: str) -> str | None:
        """Return the id that `written` means, or None if it fits no image or several.

        It may be the id itself, the end of a file's path, or a longer path that ends in a file's.
        """
        if nfc(written) in self._ids:
            return nfc(written)
        endings = _endings(written)
        tries = [*map(self._whole.get, endings), *map(self._endings.get, endings[:1])]
        found = next(filter(None, tries), set())
        return min(found) if len(found) == 1 else None


def _endings(path: str) -> list[str]:
    """Return `a/b/c`, `b/c` and `c` for the path `a/b/c`."""
    parts = [part for part in relative_path(path).split("/") if part not in ("", "..")]
    return ["/".join(parts[start:]) for start in range(len(parts))]


@dataclass
class SweepRecords:
    """The usable records as candidates, those left out, and notes on faults in the usable ones."""

    candidates: dict[str, CandidateRow] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_records(paths: Sequence[Path], study: Study) -> SweepRecords:
    """Read files of records as candidates of a study.

    Of two records with one id the later counts, since a job that is run again appends its lines.
    """
    records, places = SweepRecords(), dict[str, str]()
    donors = ImageFinder((row.id, row.file) for row in study.references.values())
    for path in paths:
        folder = Path(os.path.relpath(path.parent.resolve(), study.project.folder.resolve())).as_posix()
        reader = _RecordReader(study, folder, donors, records.notes)
        for number, line in _lines(path):
            where = f"{join(folder, path.name)}:{number}"
            try:
                candidate = reader.candidate(_cells(line), where)
            except BadInput as error:
                records.left_out.append(LeftOut(name=where, problem=" ".join(error.problems)))
                continue
            if candidate.id in places:
                problem = f"{where} is also about {candidate.id}, and replaces it."
                records.left_out.append(LeftOut(name=places[candidate.id], problem=problem))
            records.candidates[candidate.id], places[candidate.id] = candidate, where
    records.candidates = dict(sorted(records.candidates.items()))
    return records


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    data = read_bytes(path, limit=_MAX_BYTES).removeprefix(codecs.BOM_UTF8)
    for number, line in enumerate(data.splitlines(), 1):
        if line.strip():
            yield number, line


def _cells(line: bytes) -> dict[str, str]:
    """Parse a record into text values, as a table would hold them. Numbers stay as they were written."""
    try:
        record = json.loads(line.decode(), parse_float=str, parse_int=str, parse_constant=str)
        if not isinstance(record, dict):
            raise BadInput("it is no JSON object. Write one {…} a line.")
        cells = {_text(key): text for key, value in record.items() if (text := _text(value))}
    except (ValueError, RecursionError) as error:
        raise BadInput("it is not JSON, or it was cut short. Write one {…} a line, in UTF-8.") from error
    for key, names in _KEY_NAMES.items():
        if name := next((name for name in names if name in cells), None):
            cells[key] = cells.pop(name)
    return cells


def _text(value: object) -> str:
    if isinstance(value, list):
        return "|".join(map(_text, value))
    if isinstance(value, str):
        return _UNPRINTABLE.sub(" ", value).strip()
    return "" if value is None else json.dumps(value, sort_keys=True)


@dataclass(frozen=True)
class _RecordReader:
    study: Study
    folder: str
    """The records' folder, relative to the manifest's."""
    donors: ImageFinder
    notes: list[str]

    def candidate(self, cells: Mapping[str, str], where: str) -> CandidateRow:
        if "file" not in cells:
            raise BadInput("it names no image. Give it a `file`, `output` or `path`.")
        file = self._path(cells["file"])
        return CandidateRow(
            id=nfc(cells.get("id", file)),
            arm=nfc(cells.get("arm", _NO_ARM)),
            category=self._category(cells),
            cells=cells,
            file=file,
            label_map=self._path(cells["label_map"]) if "label_map" in cells else "",
            um_per_px=_scale(cells),
            donors=tuple(sorted(set(self._donors(cells.get("donors", ""), where)))),
        )

    def _path(self, written: str) -> str:
        """Resolve a path from the records' folder, or else the manifest's, where the sweep may have run."""
        beside, from_project = join(self.folder, written), relative_path(written)
        exists = os.path.exists  # Unlike Path's, it never raises.
        if beside == from_project or exists(self.study.path(beside)):
            return beside
        return from_project if exists(self.study.path(from_project)) else beside

    def _category(self, cells: Mapping[str, str]) -> str:
        categories = self.study.manifest.categories
        if "category" not in cells:
            raise BadInput(f"the record of {cells['file']} has no `category`. Add one.")
        if (written := cells["category"]) in categories:
            return written
        found = [
            name
            for name, category in categories.items()
            if _letters_and_digits(written)
            in (_letters_and_digits(name), _letters_and_digits(category.label))
        ]
        if len(found) != 1:
            raise BadInput(unknown_name_message("category", written, categories))
        return found[0]

    def _donors(self, cell: str, where: str) -> Iterator[str]:
        for written in filter(None, map(str.strip, cell.split("|"))):
            if found := self.donors.find(written):
                yield found
            else:
                self.notes.append(f"{where}: the donor '{written}' is not one reference, and is passed over.")


def _letters_and_digits(name: str) -> str:
    return re.sub(r"[\W_]+", "", nfc(name)).casefold()


def _scale(cells: Mapping[str, str]) -> float | None:
    try:
        return float(cells["um_per_px"]) if "um_per_px" in cells else None
    except ValueError as error:
        raise BadInput(f"`um_per_px` is '{cells['um_per_px']}'. Give a number, or leave it out.") from error
