"""CSV in which no cell runs as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence

# Apostrophes count, so that text which already starts with `'=` gains one too and is read back unchanged.
_FORMULA = re.compile(r"['\s]*[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[+-](?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def table_bytes(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """UTF-8 CSV with LF line ends. None and absent keys are blank, and other keys are left out."""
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
    """A cell's text without the apostrophe that kept it from running as a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
