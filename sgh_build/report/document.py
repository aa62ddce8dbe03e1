"""A document as plain values. `markdown` and `html` both render it, and both keep every word as text.

Paths are relative to the folder that the documents are written under.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeAlias

from sgh_build.base.text import aligned, show

ROWS_SHOWN = 60

_FIGURE = re.compile(r"[-+<>]?[\d,.]+%?( to -?[\d,.]+)?|–|")


@dataclass(frozen=True)
class Strong:
    text: str


@dataclass(frozen=True)
class Alarm:
    """Words that a reader must not miss."""

    text: str


@dataclass(frozen=True)
class Link:
    text: str
    path: str
    """One that ends in `.md` names another document, whose twin the HTML links to."""


Inline: TypeAlias = str | Strong | Alarm | Link
Words: TypeAlias = Inline | tuple[Inline, ...]
"""The parts of a tuple are set with a space between them."""
Cell: TypeAlias = Words | int | Decimal | None


def inlines(words: Words) -> Sequence[Inline]:
    return [it for it in (words if isinstance(words, tuple) else (words,)) if it]


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    words: Words


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Words]


@dataclass(frozen=True)
class Notice:
    """A verdict or a warning, set apart."""

    words: Words
    items: Sequence[Words] = ()
    is_alarm: bool = False


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[Words]]
    figures: Sequence[bool]
    """For each column, whether it holds only numbers."""


@dataclass(frozen=True)
class Picture:
    path: str
    description: str
    """For those who cannot see it."""
    caption: Words = ""


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Picture]
    columns: int = 1


Block: TypeAlias = Heading | Paragraph | Bullets | Notice | Table | Gallery


@dataclass(frozen=True)
class Document:
    name: str
    """Its path, without an ending."""
    title: str
    blocks: Sequence[Block]

    def href(self, path: str) -> str:
        return "../" * self.name.count("/") + path


def table(headers: Sequence[str], rows: Sequence[Sequence[Cell]], *, rest_in: str) -> list[Block]:
    """The first rows without any blank column, and a line on where the others are. Nothing, without rows."""
    if not rows:
        return []
    named = zip(headers, map(_column, zip(*rows[:ROWS_SHOWN], strict=True)), strict=True)
    kept, columns = zip(*((header, cells) for header, cells in named if any(cells)), strict=True)
    figures = [all(_FIGURE.fullmatch(_plain(cell)) for cell in column) for column in columns]
    return [Table(kept, list(zip(*columns, strict=True)), figures), *left_out(len(rows), rest_in)]


def left_out(total: int, rest_in: str, shown: int = ROWS_SHOWN) -> list[Block]:
    return [Paragraph((f"… and {total - shown:,} more, in", Link(rest_in, rest_in)))] if total > shown else []


def _column(cells: Sequence[Cell]) -> list[Words]:
    numbers = iter(aligned([it for it in cells if isinstance(it, Decimal)]))

    def words(cell: Cell) -> Words:
        if isinstance(cell, Decimal):
            return next(numbers)
        return f"{cell:,}" if isinstance(cell, int) else show(None) if cell is None else cell

    return [words(cell) for cell in cells]


def _plain(words: Words) -> str:
    return " ".join(it if isinstance(it, str) else it.text for it in inlines(words))
