"""A table of text cells that knows the row of each, and reads numbers as any locale writes them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Self

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import read_bytes
from sgh_build.base.files.table_formats import (
    MAX_BYTES,
    Header,
    Record,
    Vocabulary,
    check_header,
    read_delimited,
    read_workbook,
)
from sgh_build.base.text import did_you_mean

MAX_EXPONENT = 400
"""Beyond the range of a float, so that whatever a program printed is read."""
MAX_LENGTH = 100

_MISSING_MARKS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "-nan", "NULL", "null", "None"})
"""What R, pandas, spreadsheets and databases write for no value. In text, `none` and `Na` are words."""
_NO_NUMBER = frozenset({"", *map(str.lower, _MISSING_MARKS)})
_NUMBER = re.compile(r"[+\-−]?(?:[0-9]+(?:([.,])[0-9]*)?|([.,])[0-9]+)(?:[eE]([+-]?[0-9]+))?")
_TWO_WAYS = re.compile(r"[+\-−]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"[+\-−]?[0-9]{1,3}(?:[.,'’\s][0-9]{2,3})+(?:[.,][0-9]+)?")
_PLAIN_CELL = r"(?:-?[0-9]{1,30}+(?:\.[0-9]{1,30}+)?+)?+"
_PLAIN_COLUMN = re.compile(rf"(?:{_PLAIN_CELL}\0)*+")

_ZIP_SIGNATURE = b"PK\x03\x04"


@dataclass(frozen=True)
class InputTable:
    """A user's table, as text."""

    name: str
    columns: tuple[str, ...]
    rows: list[dict[str, str]]
    """Every row has every column. Cells are trimmed, and a blank one is ""."""
    row_numbers: list[int]

    def where(self, index: int) -> str:
        """Return `file:row` of `rows[index]`: its line in a text file, or its row in a workbook."""
        return f"{self.name}:{self.row_numbers[index]}"

    def numbers(self, column: str) -> list[Decimal | None]:
        """Return a column's decimals as written, with None where one is missing. Every bad cell is named."""
        if column not in self.columns:
            raise BadInput(f"{self.name}: no column is named '{column}'.{did_you_mean(column, self.columns)}")
        cells = [row[column] for row in self.rows]
        values, problems = parse_column(cells, lambda: self._decimal_marks)
        if problems:
            raise BadInput(
                *(
                    f"{self.where(index)}: {cells[index][:MAX_LENGTH]!r} in column '{column}' {problem}"
                    for index, problem in problems.items()
                )
            )
        return values

    def without_missing(self, names: Mapping[str, Iterable[str]]) -> Self:
        """Return the table with a blank for each `NA` or other mark for no value.

        `names` gives, by column, the words that name something there. They stay, in any letter case.
        """
        kept = {(column, word.casefold()) for column, words in names.items() for word in words}
        rows = [
            row
            if _MISSING_MARKS.isdisjoint(row.values())
            else {key: cell if (key, cell.casefold()) in kept else stated(cell) for key, cell in row.items()}
            for row in self.rows
        ]
        return replace(self, rows=rows)

    @cached_property
    def _decimal_marks(self) -> frozenset[str]:
        return decimal_marks(cell for row in self.rows for cell in row.values())


def stated(cell: str) -> str:
    """Return a cell's text, or "" if it is `NA` or another mark for no value."""
    return "" if cell in _MISSING_MARKS else cell


def read_table(
    path: Path, *, required: Sequence[str | tuple[str, ...]], known: Iterable[str] = ()
) -> InputTable:
    """Read delimited text or an .xlsx workbook, whichever the content is.

    `required` names the columns that must exist, and a tuple in it asks for any one of its names. Headers
    that match a `required` or `known` name but for case, spaces and hyphens are returned under that name.
    """
    name, data = str(path), read_bytes(path, limit=MAX_BYTES)
    read = read_workbook if data.startswith(_ZIP_SIGNATURE) else read_delimited
    header, records = read(data, name, Vocabulary(required, known))
    if header is None:
        raise BadInput(f"{name}: no table was found. Its first row must name the columns.")
    check_header(header, name)
    return _table(name, header, records)


def _table(name: str, header: Header, records: Iterator[Record]) -> InputTable:
    names, width = header.names, len(header.names)
    # Unnamed columns at the left are margins, or the row numbers that pandas and R write.
    first = next(place for place, column in enumerate(names) if column)
    gaps = [place for place in range(first, width) if not names[place]]
    rows, row_numbers, problems = [], [], []
    header_cells = None
    for number, cells in records:
        # Files that were joined end to end repeat their header.
        if number == header.row:
            header_cells = cells
        if number <= header.row or cells == header_cells or not any(cells[first:]):
            continue
        if len(cells) != width or gaps:
            cells += [""] * (width - len(cells))
            if stray := next(filter(None, [*(cells[place] for place in gaps), *cells[width:]]), None):
                problems.append(
                    f"{name}:{number}: {stray[:MAX_LENGTH]!r} is in a column with no name. Name the column, "
                    "or put quotes around a cell that holds the separator (a decimal comma, say)."
                )
        row = dict(zip(names, cells, strict=False))
        row.pop("", None)
        rows.append(row)
        row_numbers.append(number)
    if problems:
        raise BadInput(*problems)
    return InputTable(name, tuple(filter(None, names)), rows, row_numbers)


def decimal_marks(cells: Iterable[str]) -> frozenset[str]:
    """Return the marks that these cells use where they cannot separate thousands, as in 0,5 or 12.25."""
    marks = set()
    for cell in cells:
        if (
            ("." in cell or "," in cell)
            and (match := _NUMBER.fullmatch(cell))
            and not _TWO_WAYS.fullmatch(cell)
        ):
            marks.add(match[1] or match[2])
    return frozenset(marks)


def parse_column(
    cells: Sequence[str], table_marks: Callable[[], frozenset[str]]
) -> tuple[list[Decimal | None], dict[int, str]]:
    """Return a column's values, and what is wrong with each bad cell, by index.

    Whether 1,234 is about one or about a thousand is settled by the column's other cells, failing that by
    the rest of the table. With no sign either way a point is a decimal point, and a comma is refused.
    """
    if _PLAIN_COLUMN.fullmatch("\0".join([*cells, ""])) and _points_are_decimal(cells, table_marks):
        return [Decimal(cell) if cell else None for cell in cells], {}
    marks = decimal_marks(cells) or table_marks() or frozenset(".")
    values: list[Decimal | None] = []
    problems = {}
    for index, cell in enumerate(cells):
        if cell.lower() in _NO_NUMBER:
            values.append(None)
        elif problem := _problem(cell, marks):
            problems[index] = problem
        else:
            values.append(Decimal(cell.replace(",", ".").replace("−", "-")))
    return values, problems


def _points_are_decimal(cells: Sequence[str], table_marks: Callable[[], frozenset[str]]) -> bool:
    pointed = [cell for cell in cells if "." in cell]
    return not pointed or not all(map(_TWO_WAYS.fullmatch, pointed)) or "," not in table_marks()


def _problem(cell: str, marks: frozenset[str]) -> str | None:
    if len(cell) > MAX_LENGTH:
        return f"is over the limit of {MAX_LENGTH} characters for a number. Round it."
    if not (match := _NUMBER.fullmatch(cell)):
        if _GROUPED.fullmatch(cell):
            return "has a thousands separator. Write the number without it."
        if cell.lower().lstrip("+-") in ("inf", "infinity"):
            return "is not a finite number. Leave the cell blank if there is no value."
        return "is not a number. Write it like 0.25, with no unit or % sign, or leave the cell blank."
    if match[3] and abs(int(match[3])) > MAX_EXPONENT:
        return f"has an exponent beyond ±{MAX_EXPONENT}. Correct it."
    if marks != {match[1]} and _TWO_WAYS.fullmatch(cell):
        whole, fraction = cell.split(match[1])
        readings = f"{whole}.{fraction}0 or {whole}{fraction}"
        return f"could be a decimal, or have a thousands separator. Write {readings}."
    return None
