"""A document as plain values. `html` and `markdown` in this package render it, and so does `cli.terminal`.

All three keep every word as text. Paths are relative to the folder that the documents are written under.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeAlias
from xml.etree.ElementTree import Element

from sgh_build.base.text import aligned, first_and_rest, from_each_group, show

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
    """One that ends in `.md` names another document, and HTML links to its `.html`."""


Inline: TypeAlias = str | Strong | Alarm | Link
Words: TypeAlias = Inline | tuple[Inline, ...]
"""The parts of a tuple are set with a space between them."""
Cell: TypeAlias = Words | int | Decimal | None


def inlines(words: Words) -> Sequence[Inline]:
    """Return the parts of some words, without the empty ones."""
    return [inline for inline in (words if isinstance(words, tuple) else (words,)) if inline]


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
    """Make one with `table`, which formats the cells."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Words]]
    figures: Sequence[bool]
    """For each column, whether it holds only numbers."""
    optional: Sequence[str] = ()
    """The headers of the columns that a narrow terminal may drop, in that order."""


@dataclass(frozen=True)
class Picture:
    path: str
    description: str
    """The alternative text, for those who cannot see the picture."""
    caption: Words = ""


@dataclass(frozen=True)
class Gallery:
    """Pictures in rows of `columns`."""

    pictures: Sequence[Picture]
    columns: int = 1


@dataclass(frozen=True)
class Track:
    """A drawing with its label, which stays text."""

    label: str
    drawing: Element
    """An `svg` element with a height. Its marks are placed in percent, so that it takes any width."""


@dataclass(frozen=True)
class Chart:
    """One panel of a plot. `note` goes under its title, and `footer` under its tracks."""

    title: str
    note: str
    tracks: Sequence[Track]
    footer: str = ""


@dataclass(frozen=True)
class Plot:
    """Charts under one legend. HTML fits them to the screen, and Markdown shows the SVG file at `path`."""

    path: str
    description: str
    charts: Sequence[Chart]
    label_px: int
    """The width for labels on the left of their tracks. With 0, each label stands above its track."""
    legend: Sequence[Track] = ()
    caption: Words = ""


Block: TypeAlias = Heading | Paragraph | Bullets | Notice | Table | Gallery | Plot


@dataclass(frozen=True)
class Document:
    name: str
    """Its path, without a file extension."""
    title: str
    blocks: Sequence[Block]

    def href(self, path: str) -> str:
        """Return a path as a link from this document's folder."""
        return "../" * self.name.count("/") + path


def table(
    headers: Sequence[str],
    rows: Sequence[Sequence[Cell]],
    *,
    rest_in: str | None = None,
    most: int | None = ROWS_SHOWN,
    group: Callable[[Sequence[Cell]], Hashable] = lambda row: None,
    optional: Sequence[str] = (),
) -> list[Block]:
    """Return a table of `most` rows (None for all), and a line on where the others are (see `left_out`).

    The rows are taken in turn from the groups that `group` puts them in, and no group is left out.
    Blank columns are dropped, and no rows give no table.
    """
    if not rows:
        return []
    taken = from_each_group(rows, most or len(rows), group)
    named = zip(headers, map(_column, zip(*taken, strict=True)), strict=True)
    kept, columns = zip(*((header, cells) for header, cells in named if any(cells)), strict=True)
    figures = [all(_FIGURE.fullmatch(plain(cell)) for cell in column) for column in columns]
    shown = Table(
        kept, list(zip(*columns, strict=True)), figures, [name for name in optional if name in kept]
    )
    return [shown, *left_out(len(rows), rest_in, len(taken))]


def bullets(items: Sequence[Words], *, rest_in: str | None = None, most: int = ROWS_SHOWN) -> list[Block]:
    """Return a list of the first `most` items, and a line on where the others are (see `left_out`)."""
    return [Bullets(items[:most]), *left_out(len(items), rest_in, most)] if items else []


def left_out(total: int, rest_in: str | None, shown: int) -> list[Block]:
    """Return a line that counts what is not shown, if anything.

    `rest_in` is the file that holds it all. None stands for the `--json` of the command that prints this.
    """
    _, rest = first_and_rest(range(total), shown)
    words = (f"{rest}, in", Link(rest_in, rest_in)) if rest_in else f"{rest}, which --json lists."
    return [Paragraph(words)] if rest else []


def _column(cells: Sequence[Cell]) -> list[Words]:
    """Format the cells of one column, with its decimals padded to one length."""
    numbers = iter(aligned([cell for cell in cells if isinstance(cell, Decimal)]))

    def words(cell: Cell) -> Words:
        if isinstance(cell, Decimal):
            return next(numbers)
        return f"{cell:,}" if isinstance(cell, int) else show(None) if cell is None else cell

    return [words(cell) for cell in cells]


def plain(words: Words) -> str:
    """Return some words without their emphasis and links."""
    return " ".join(inline if isinstance(inline, str) else inline.text for inline in inlines(words))
