"""A table of text cells that knows the row of each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path

from sgh_build.errors import BadInput
from sgh_build.files.reading import read_bytes
from sgh_build.files.spelling import nearest
from sgh_build.files.tables.delimited import read_delimited
from sgh_build.files.tables.header import Header, Record, Vocabulary, check_header
from sgh_build.files.tables.limits import MAX_BYTES
from sgh_build.files.tables.numbers import MAX_LENGTH, decimal_marks, parse_column
from sgh_build.files.tables.workbook import read_workbook

_ZIP_SIGNATURE = b"PK\x03\x04"


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[str, ...]
    rows: list[dict[str, str]]
    """Every row has every column. Cells are trimmed, and a blank one is ""."""
    row_numbers: list[int]

    def where(self, index: int) -> str:
        """`file:row` of `rows[index]`: its line in a text file, or its row in a workbook."""
        return f"{self.name}:{self.row_numbers[index]}"

    def numbers(self, column: str) -> list[Decimal | None]:
        """The decimals exactly as written, with None for a missing value. Every bad cell is named."""
        if column not in self.columns:
            raise BadInput(f"{self.name}: no column is named '{column}'.{nearest(column, self.columns)}")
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

    @cached_property
    def _decimal_marks(self) -> frozenset[str]:
        return decimal_marks(cell for row in self.rows for cell in row.values())


def read_table(path: Path, *, required: Sequence[str | tuple[str, ...]], known: Iterable[str] = ()) -> Table:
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


def _table(name: str, header: Header, records: Iterator[Record]) -> Table:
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
    return Table(name, tuple(filter(None, names)), rows, row_numbers)
