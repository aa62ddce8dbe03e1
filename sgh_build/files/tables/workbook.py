"""The rows of an Excel workbook."""

import datetime
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import islice
from typing import Any

from sgh_build.errors import BadInput
from sgh_build.files.reading import MIB
from sgh_build.files.tables.header import HEADER_WITHIN, Header, Record, Vocabulary
from sgh_build.files.tables.limits import MAX_BYTES, check_extent


def read_workbook(data: bytes, name: str, vocabulary: Vocabulary) -> tuple[Header | None, Iterator[Record]]:
    """The header and the rows of the one visible sheet that has the required columns."""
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
