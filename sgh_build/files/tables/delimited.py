"""The rows of CSV and its relatives."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress

from sgh_build.errors import BadInput
from sgh_build.files.reading import MIB, decode_text
from sgh_build.files.tables.header import HEADER_WITHIN, Header, Record, Vocabulary
from sgh_build.files.tables.limits import check_extent
from sgh_build.files.tables.writing import unguarded

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_SAVE_AS = "Save it as 'CSV UTF-8' or as an Excel workbook (.xlsx)."


def read_delimited(data: bytes, name: str, vocabulary: Vocabulary) -> tuple[Header | None, Iterator[Record]]:
    """The header, and all rows under the separator that gives the best one."""
    text = decode_text(data, name, way_out=_SAVE_AS).replace("\r\n", "\n").replace("\r", "\n")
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
