"""A document on the terminal. Users' text is never read as markup, and cannot move the cursor."""

from collections.abc import Iterable

from rich.text import Text

from sgh_build.base.document import (
    Alarm,
    Block,
    Bullets,
    Document,
    Gallery,
    Heading,
    Inline,
    Link,
    Notice,
    Paragraph,
    Plot,
    Strong,
    Table,
    Words,
    inlines,
)
from sgh_build.cli.common import console, print_table, printable

_STYLES = {Strong: "bold", Alarm: "bold red"}


def print_document(document: Document) -> None:
    print_blocks([Paragraph(Strong(document.title)), *document.blocks])


def print_blocks(blocks: Iterable[Block]) -> None:
    """Print part of a document. A picture or a link is given by its path."""
    for block in blocks:
        match block:
            case Heading():
                _print_line(Strong(block.text), prefix="\n")
            case Paragraph():
                _print_line(block.words)
            case Bullets():
                for item in block.items:
                    _print_line(item, prefix="- ")
            case Notice():
                _print_line(block.words)
                for item in block.items:
                    _print_line(item, prefix="  ")
            case Table():
                headers = [_styled(header).plain for header in block.headers]
                rows = [list(map(_styled, row)) for row in block.rows]
                print_table(headers, rows, optional=list(map(block.headers.index, block.optional)))
            case Gallery():
                for picture in block.pictures:
                    _print_line(Link(picture.description, picture.path))
            case Plot():
                _print_line(Link(block.description, block.path))


def _print_line(words: Words, prefix: str = "") -> None:
    console().print(Text(prefix) + _styled(words), soft_wrap=True)


def _styled(words: Words) -> Text:
    """Return the words on one line, as in HTML and Markdown, so that none can pass for another line."""
    return Text(" ").join(
        Text(printable(" ".join(_text(inline).split())), _STYLES.get(type(inline), ""))
        for inline in inlines(words)
    )


def _text(inline: Inline) -> str:
    if isinstance(inline, Link) and inline.text != inline.path:
        return f"{inline.text} ({inline.path})"
    return inline if isinstance(inline, str) else inline.text
