"""Rows from CSV and Excel files as people save them, and the one form in which tables are written."""

import csv
import datetime
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import MIB, decode_text, loose_name
from sgh_build.base.text import closest

MAX_BYTES = 128 * MIB
"""Of the file, and of a workbook once unpacked."""
MAX_ROWS = 2**20
"""As many as a spreadsheet holds, titles and empty rows included."""
MAX_COLUMNS = 1_000
MAX_CELLS = 10_000_000

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_SAVE_AS = "Save it as 'CSV UTF-8' or as an Excel workbook (.xlsx)."

HEADER_WITHIN = 50
"""The header is looked for in this many rows, which leaves room for titles and notes above it."""

Record = tuple[int, list[str]]
"""A row's number, counted from 1, and its trimmed cells."""

# Apostrophes count, so that text which already starts with `'=` gains one too and is read back unchanged.
_FORMULA = re.compile(r"['\s]*[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[+-](?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def check_extent(name: str, *, rows: int, cells: int) -> None:
    if rows > MAX_ROWS or cells > MAX_CELLS:
        raise BadInput(
            f"{name}: over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. "
            "Split the table, or remove the columns that are not used."
        )


def table_bytes(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """Return rows as UTF-8 CSV with LF line ends, in which no cell runs as a formula.

    None and absent keys are blank, and other keys are left out.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return buffer.getvalue().encode()


def _cell(value: object) -> str:
    # A bare CR would not be quoted, and would end the row in a spreadsheet.
    text = "" if value is None else str(value).replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def unguarded(cell: str) -> str:
    """Return a cell's text without the apostrophe that kept it from running as a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _folded(name: str) -> str:
    return loose_name(name).replace("μm", "um")


@dataclass(frozen=True)
class Header:
    """A row that could name a table's columns."""

    row: int
    names: tuple[str, ...]
    """One for each cell up to the last that has a name, so some may be blank."""
    missing: tuple[tuple[str, ...], ...]
    recognised: int

    @property
    def fit(self) -> tuple[int, int, int, int]:
        """Greater is likelier: required names, then known names, then the earlier row, then the wider."""
        return -len(self.missing), self.recognised, -self.row, len(self.names)


class Vocabulary:
    """The column names that a reader asks for."""

    def __init__(self, required: Sequence[str | tuple[str, ...]], known: Iterable[str]) -> None:
        self._required = [(names,) if isinstance(names, str) else names for names in required]
        names = [*(name for names in self._required for name in names), *sorted(known)]
        self._exact = frozenset(names)
        self._by_folded = {_folded(name): name for name in reversed(names)}

    def likeliest_header(self, records: Iterable[Record]) -> Header | None:
        headers = [self._header(row, cells) for row, cells in records if any(cells)]
        return max(headers, key=lambda header: header.fit, default=None)

    def _header(self, row: int, cells: list[str]) -> Header:
        width = max(place for place, cell in enumerate(cells, start=1) if cell)
        names = tuple(map(self._spelling, cells[: min(width, MAX_COLUMNS + 1)]))
        recognised = self._exact.intersection(names)
        missing = tuple(choices for choices in self._required if recognised.isdisjoint(choices))
        return Header(row, names, missing, len(recognised))

    def _spelling(self, cell: str) -> str:
        return cell if cell in self._exact or not cell else self._by_folded.get(_folded(cell), cell)


def check_header(header: Header, name: str) -> None:
    place = f"{name}:{header.row}"
    if len(header.names) > MAX_COLUMNS:
        raise BadInput(f"{place}: over the limit of {MAX_COLUMNS:,} columns. Remove those that are not used.")
    problems = [
        f"{place}: {count} columns are named '{column}'. Rename or remove all but one."
        for column, count in Counter(filter(None, header.names)).items()
        if count > 1
    ]
    for choices in header.missing:
        wanted = " or ".join(f"'{choice}'" for choice in choices)
        problems.append(
            f"{place}: no column is named {wanted}. Add or rename one."
            + (_near_miss(choices, header.names) or f" This row has: {', '.join(header.names)[:200]}")
        )
    if problems:
        raise BadInput(*problems)


def _near_miss(choices: tuple[str, ...], names: tuple[str, ...]) -> str:
    return next((f" Is '{name}' meant to be it?" for name in names if closest(name, choices)), "")


def read_delimited(data: bytes, name: str, vocabulary: Vocabulary) -> tuple[Header | None, Iterator[Record]]:
    """Return the header, and all rows under the separator that gives the best one."""
    text = decode_text(data, name, way_out=_SAVE_AS).replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\n\ufeff", "\n")  # Files that were joined end to end repeat their mark.
    separators = _SEPARATORS
    if declared := _SEPARATOR_LINE.match(text):
        separators, text = declared[1], text[declared.end() :]
    opening = "\n".join(text[:MIB].split("\n", HEADER_WITHIN)[:HEADER_WITHIN])
    headers = {
        separator: header
        for separator in separators
        if (header := vocabulary.likeliest_header(_readable_records(opening, separator)))
    }
    best = max(headers, key=lambda separator: headers[separator].fit, default=separators[0])
    rows, width = text.count("\n"), len(headers[best].names) if headers else 0
    check_extent(name, rows=rows, cells=max(text.count(best), rows * width))
    return headers.get(best), _records(text, best, name)


def _readable_records(text: str, separator: str) -> Iterator[Record]:
    with suppress(BadInput):  # the wrong separator may well make nonsense of the quotes
        yield from _records(text, separator, "")


def _records(text: str, separator: str, name: str) -> Iterator[Record]:
    # The spare line makes a quote left open on the last line span two, like any other.
    lines = io.StringIO(text + "\n\n").readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    guarded = "'" in text
    start = 1
    try:
        for raw in reader:
            end = reader.line_num
            if end > start:
                # A stray quote swallows the rows below it. Strict reading tells it from a cell of several
                # lines, but cannot be used throughout, since it refuses padding after a closing quote.
                next(csv.reader(lines[start - 1 : end], reader.dialect, strict=True))
            cells = list(map(str.strip, raw))
            yield start, list(map(unguarded, cells)) if guarded else cells
            start = end + 1
    except csv.Error as error:
        raise BadInput(
            f'{name}:{start}: a quote (") opens on this line and is not closed at the end of its cell, or a '
            f"cell is over the limit of {csv.field_size_limit():,} characters. Close or remove the quote."
        ) from error


def read_workbook(data: bytes, name: str, vocabulary: Vocabulary) -> tuple[Header | None, Iterator[Record]]:
    """Return the header and the rows of the one visible sheet that has the required columns."""
    with _refusing_damage(name):
        _check_unpacked_size(data, name)
        book = _Book(data, name)
    headers = {
        title: header
        for title in book.titles
        if (header := vocabulary.likeliest_header(islice(book.records(title), HEADER_WITHIN)))
    }
    if not headers:
        return None, iter(())
    if len(fitting := [repr(title) for title, header in headers.items() if not header.missing]) > 1:
        raise BadInput(
            f"{name}: the sheets {' and '.join(fitting)} could each be the table. "
            "Hide all but one, or save that one as a file of its own."
        )
    best = max(headers, key=lambda title: headers[title].fit)
    return headers[best], book.records(best)


class _Book:
    """Holds the workbook twice, since openpyxl shows either formulas or their results.

    A script that writes a formula stores no result, and among the results that looks like a blank cell.
    """

    def __init__(self, data: bytes, name: str) -> None:
        import openpyxl  # takes longer to import than a CSV takes to read

        self._name = name
        self._written, self._results = (
            openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=results, keep_links=False)
            for results in (False, True)
        )
        self.titles = [sheet.title for sheet in self._written.worksheets if sheet.sheet_state == "visible"]

    def records(self, title: str) -> Iterator[Record]:
        with _refusing_damage(self._name):
            results = _rows(self._results[title])
            widest = 0
            for row, cells in _rows(self._written[title]):
                widest = max(widest, len(cells))
                check_extent(self._name, rows=row, cells=row * widest if cells else 0)
                if formulas := [place for place, cell in enumerate(cells) if cell.data_type == "f"]:
                    cells = next(computed for number, computed in results if number == row)
                    self._check_computed(title, row, [cells[place] for place in formulas])
                yield row, [_text(cell.value) for cell in cells]

    def _check_computed(self, title: str, row: int, cells: list[Any]) -> None:
        if pending := [cell.coordinate for cell in cells if cell.value is None and cell.data_type == "n"]:
            raise BadInput(
                f"{self._name}:{row}: the formula in {pending[0]} of sheet {title!r} has no stored result. "
                "Open the workbook in a spreadsheet, and save it."
            )


def _rows(sheet: Any) -> Iterator[tuple[int, tuple[Any, ...]]]:
    sheet.reset_dimensions()  # some writers state a size that cuts the table short
    return enumerate(sheet.iter_rows(), start=1)


def _check_unpacked_size(data: bytes, name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > MAX_BYTES:
        raise BadInput(
            f"{name}: unpacks to {size:,} bytes, over the limit of {MAX_BYTES // MIB} MiB for a "
            "workbook. Save the sheet as 'CSV UTF-8'."
        )


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip, XML and number parsers raise
        raise BadInput(
            f"{name}: this is damaged, or not an Excel workbook ({error}). "
            "Open it in a spreadsheet, and save it as .xlsx or as 'CSV UTF-8'."
        ) from error


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()  # as Excel shows it, and writes it to CSV
    if isinstance(value, float):
        return f"{Decimal(repr(value)):f}".removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    return str(value).strip()
