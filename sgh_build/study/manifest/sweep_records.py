"""A sweep's records, one JSON object a line, as the cells of a candidates' table."""

import json
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import webencodings

from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.reading import MIB, locate, nfc, read_bytes, relative_path
from sgh_build.base.files.tables import InputTable, stated
from sgh_build.study.manifest import Manifest
from sgh_build.study.manifest.reading import join
from sgh_build.study.manifest.tables import ReferenceRow

_SUFFIXES = (".jsonl", ".ndjson", ".json")
_MAX_BYTES = 64 * MIB
_MAX_CELLS = 20_000_000

_KEY_NAMES = {
    "file": ("file", "output", "output_path", "output_file", "out", "out_path", "path", "image", "image_path",
             "png", "file_name", "filename"),
    "category": ("category", "class", "label"),
    "arm": ("arm", "variant", "method"),
    "label_map": ("label_map", "label_map_path", "labels", "mask"),
    "parent": ("parent", "parent_id", "parent_path"),
}  # fmt: skip
"""The names that a key may go by. The first that a record has counts."""
_DONOR_KEYS = ("donors", "donor", "token_reference", "token_library_picks")
"""All of these count."""
_PICK_KEYS = ("reference", "donor", "field", "source", *_KEY_NAMES["file"], "id", "name")
"""Where a donor is given as an object, the first of these names it."""
_LINKING_KEYS = ("id", "parent", "seed", "cut", "cartoon")
"""Records that share one of these belong together, so `NA` there must not pass for a value."""
_OTHER_KEYS = (*_LINKING_KEYS, "um_per_px", "overlaid", "extra")

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


def _letters_and_digits(name: str) -> str:
    return re.sub(r"[\W_]+", "", nfc(name)).casefold()


def _category_key(name: str) -> str:
    """Return what a category's spellings share. Signs count: HER2+ is not HER2-, nor is <5 the same as >5."""
    return re.sub(r"[^\w+<>≤≥-]|_|-(?!$)", "", nfc(name).replace("−", "-")).casefold()


_KNOWN_KEYS = {
    _letters_and_digits(name): name
    for names in (*_KEY_NAMES.values(), _DONOR_KEYS, _OTHER_KEYS)
    for name in reversed(names)
}


class _Number(str):
    """A JSON number, as it was written."""


def is_records_file(name: str) -> bool:
    """Return whether a file that a manifest lists under `candidates` holds records, by its ending."""
    return name.lower().endswith(_SUFFIXES)


def record_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line of a records file that is not blank, with its number."""
    # A byte that does not decode becomes an escape that JSON lacks, so it spoils only its own line.
    text = webencodings.decode(read_bytes(path, limit=_MAX_BYTES), "utf-8", errors="backslashreplace")[0]
    if re.match(r"\s*\[\s*\{", text) and text.rstrip().endswith("]"):
        raise BadInput(
            f"{path}: this is one JSON list. Write one {{…}} a line, as `jq -c '.[]'` does from such a file."
        )
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if line := line.lstrip("\ufeff").strip():  # Files that were joined end to end repeat their mark.
            yield number, line


def record_cells(line: str) -> dict[str, str]:
    """Parse a record into text cells under their usual names, without blank ones.

    The keys of an `extra` object count as the record's own, unless it has them too. Raises `BadInput` for a
    line that is no record of an image.
    """
    try:
        record = json.loads(line, parse_float=_Number, parse_int=_Number, parse_constant=_constant)
        if not isinstance(record, dict):
            raise BadInput("it is no JSON object. Write one {…} a line.")
        own = _by_known_keys(record)
        extra = _by_known_keys(own.pop("extra")) if isinstance(own.get("extra"), dict) else {}
        donors = [
            name for keys in (own, extra) for key in _DONOR_KEYS for name in _donors(keys.pop(key, None))
        ]
        own, extra = (
            {key: text for key, value in keys.items() if (text := _text(value))} for keys in (own, extra)
        )
    except (ValueError, RecursionError) as error:
        raise BadInput("it is not JSON, or it was cut short. Write one {…} a line, in UTF-8.") from error
    cells = own | {
        f"extra.{key}" if key in own else key: text for key, text in extra.items() if own.get(key) != text
    }
    for key, names in _KEY_NAMES.items():
        # Among the extras, a `file` or a `path` may well be an input.
        first = own if key == "file" else cells
        if name := next((name for keys in (first, cells) for name in names if name in keys), None):
            cells[key] = cells.pop(name)
    cells = {key: text for key, text in cells.items() if key not in _LINKING_KEYS or stated(text)}
    if not stated(cells.get("file", "")):
        raise BadInput("it names no image. Give it a `file`, `output` or `path`.")
    if "category" not in cells:
        raise BadInput(f"the record of {cells['file']} has no `category`. Add one.")
    return cells | ({"donors": "|".join(dict.fromkeys(donors))} if donors else {})


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name


def _by_known_keys(record: Mapping[str, object]) -> dict[str, Any]:
    """Respell each key that is a known one but for case and punctuation, unless the record has that too."""
    known = {key: _KNOWN_KEYS.get(_letters_and_digits(key), key) for key in record}
    return {_text(key if known[key] in record else known[key]): value for key, value in record.items()}


def _text(value: object) -> str:
    if isinstance(value, list):
        return "|".join(map(_text, value))
    if isinstance(value, str):
        return _UNPRINTABLE.sub(" ", value).strip()
    return "" if value is None else json.dumps(value, sort_keys=True)


def _donors(value: object) -> Iterator[str]:
    """Yield the names in a donor, or in lists and objects of them. Numbers beside names are passed over."""
    if isinstance(value, dict):
        if key := next((key for key in _PICK_KEYS if key in value), None):
            yield from _donors(value[key])
        else:  # Counts by donor, or donors by window.
            are_counts = all(isinstance(count, _Number) for count in value.values())
            yield from _donors(list(value if are_counts else value.values()))
    elif isinstance(value, list):
        for item in [item for item in value if not isinstance(item, _Number)] or value:
            yield from _donors(item)
    else:
        yield from filter(None, map(str.strip, _text(value).split("|")))


def read_record_table(path: Path) -> InputTable:
    """Read a records file as a table, or raise `BadInput` with each bad line.

    Of two records of one image the later counts, since a job that is run again appends its lines. Records
    of different files all stay, so that an id which they share is refused and no image is lost.
    """
    latest: dict[tuple[str, str], tuple[int, dict[str, str]]] = {}
    problems = Problems()
    for number, line in record_lines(path):
        try:
            cells = record_cells(line)
            latest[nfc(cells.get("id", "")), relative_path(cells["file"])] = number, cells
        except BadInput as error:
            problems.append(f"{path}:{number}: {error}")
    problems.raise_any()
    if not latest:
        raise BadInput(f"{path}: it holds no record. Check the job that wrote it, or stop listing it.")
    numbered = dict(sorted(latest.values()))
    blank = dict.fromkeys(["file", "arm", "category", *(key for row in numbered.values() for key in row)], "")
    if len(blank) * len(numbered) > _MAX_CELLS:
        raise BadInput(
            f"{path}: {len(numbered):,} records of {len(blank):,} different keys are over the limit of "
            f"{_MAX_CELLS:,} cells. Drop some keys, or split the file."
        )
    return InputTable(str(path), tuple(blank), [blank | row for row in numbered.values()], list(numbered))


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


@dataclass(frozen=True)
class RecordResolver:
    """Rewrites a record's cells in a study's own terms. A name that it cannot find stays as written."""

    manifest: Manifest
    project_folder: Path
    folder: str
    """The records' folder, relative to the project's."""
    donors: ImageFinder

    @classmethod
    def of(
        cls, manifest: Manifest, project_folder: Path, folder: str, references: Iterable[ReferenceRow]
    ) -> Self:
        return cls(manifest, project_folder, folder, ImageFinder((row.id, row.file) for row in references))

    def cells(self, written: Mapping[str, str]) -> dict[str, str]:
        """Return the cells with an id, the category's name, donors' ids, and paths from the project."""
        paths = {
            key: self._path(written[key])
            for key in ("file", "label_map", "overlaid")
            if stated(written.get(key, ""))
        }
        donors = (self.donors.find(name) or name for name in written.get("donors", "").split("|") if name)
        return {
            **written,
            **paths,
            "id": nfc(written.get("id") or paths["file"]),
            "category": self._category(written["category"]),
            "donors": "|".join(donors),
        }

    def table(self, written: InputTable) -> InputTable:
        columns = tuple(dict.fromkeys([*written.columns, "id", "donors"]))
        return replace(written, columns=columns, rows=list(map(self.cells, written.rows)))

    def _path(self, written: str) -> str:
        """Resolve a path from the records' folder, or else the manifest's, where the sweep may have run."""
        beside, from_project = join(self.folder, written), relative_path(written)
        exists = os.path.exists  # Unlike Path's, it never raises.
        if beside == from_project or exists(locate(self.project_folder, beside)):
            return beside
        return from_project if exists(locate(self.project_folder, from_project)) else beside

    def _category(self, written: str) -> str:
        found = [
            name
            for name, category in self.manifest.categories.items()
            if _category_key(written) in map(_category_key, (name, category.label))
        ]
        return found[0] if len(found) == 1 and written not in self.manifest.categories else written
