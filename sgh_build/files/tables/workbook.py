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

MAX_UNPACKED_BYTES = 128 * MIB


def read_workbook(data: bytes, name: str, vocabulary: Vocabulary) -> tuple[Header | None, Iterator[Record]]:
    """The header and the rows of the one visible sheet that has the required columns."""
    import openpyxl  # takes longer to import than a CSV takes to read

    with _refusing_damage(name):
        _check_unpacked_size(data, name)
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    headers = {
        sheet: header
        for sheet in sheets
        if (header := vocabulary.likeliest_header(islice(_records(sheet, name), HEADER_WITHIN)))
    }
    if not headers:
        return None, iter(())
    if len(titles := [repr(sheet.title) for sheet, header in headers.items() if not header.missing]) > 1:
        raise BadInput(
            f"{name}: the sheets {' and '.join(titles)} could each be the table. "
            "Hide all but one, or save that one as a file of its own."
        )
    best = max(headers, key=lambda sheet: headers[sheet].fit)
    return headers[best], _records(best, name)


def _check_unpacked_size(data: bytes, name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > MAX_UNPACKED_BYTES:
        raise BadInput(
            f"{name}: unpacks to {size:,} bytes, over the limit of {MAX_UNPACKED_BYTES // MIB} MiB for a "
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


def _records(sheet: Any, name: str) -> Iterator[Record]:
    with _refusing_damage(name):
        sheet.reset_dimensions()  # some writers state a size that cuts the table short
        for row, values in enumerate(sheet.iter_rows(values_only=True), start=1):
            yield row, list(map(_text, values))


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
