"""Finding the header among a table's first rows, and naming its columns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sgh_build.errors import BadInput
from sgh_build.files.names import nfc
from sgh_build.files.spelling import closest
from sgh_build.files.tables.limits import MAX_COLUMNS

HEADER_WITHIN = 50
"""The header is looked for in this many rows, which leaves room for titles and notes above it."""

Record = tuple[int, list[str]]
"""A row's number, counted from 1, and its trimmed cells."""

_GAPS = re.compile(r"[\s_\-]+")


def _folded(name: str) -> str:
    return _GAPS.sub("", nfc(name).casefold()).replace("μm", "um")


@dataclass(frozen=True)
class Header:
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
