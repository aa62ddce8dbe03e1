"""A document as Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from sgh_build.base.document import (
    Block,
    Bullets,
    Document,
    Gallery,
    Heading,
    Inline,
    Link,
    Notice,
    Paragraph,
    Picture,
    Plot,
    Table,
    Words,
    inlines,
)
from sgh_build.base.markdown import escape, table


def as_markdown(document: Document, *, title_level: int = 1) -> bytes:
    """Render a document. A higher `title_level` lowers every heading, for text that is pasted into more."""
    writer = _MarkdownWriter(document, title_level)
    blocks = map(writer.block, [Heading(document.title, 1), *document.blocks])
    return ("\n\n".join(blocks) + "\n").encode()


@dataclass(frozen=True)
class _MarkdownWriter:
    document: Document
    title_level: int

    def block(self, block: Block) -> str:
        match block:
            case Heading():
                return f"{'#' * (self.title_level + block.level - 1)} {escape(block.text)}"
            case Paragraph():
                return self._words(block.words)
            case Bullets():
                return "\n".join(f"- {self._words(item)}" for item in block.items)
            case Notice():
                return "\n".join(
                    [f"> {self._words(block.words)}", *(f"> - {self._words(item)}" for item in block.items)]
                )
            case Table():
                rows = [map(self._words, row) for row in block.rows]
                return table(list(map(escape, block.headers)), rows, right=block.figures)
            case Gallery():
                starts = range(0, len(block.pictures), block.columns)
                return "\n\n".join(
                    self._picture_row(block.pictures[start : start + block.columns], block.columns)
                    for start in starts
                )
            case Plot():
                return self._picture_row([Picture(block.path, block.description, block.caption)], 1)

    def _picture_row(self, pictures: Sequence[Picture], columns: int) -> str:
        images = [f"![{escape(picture.description)}]({self._href(picture.path)})" for picture in pictures]
        captions = [self._words(picture.caption) for picture in pictures]
        if columns == 1:
            return "\n\n".join(filter(None, [*images, *captions]))
        return table(images, [captions])

    def _words(self, words: Words) -> str:
        return " ".join(map(self._inline, inlines(words)))

    def _inline(self, inline: Inline) -> str:
        if isinstance(inline, Link):
            return f"[{escape(inline.text)}]({self._href(inline.path)})"
        return escape(inline) if isinstance(inline, str) else f"**{escape(inline.text)}**"

    def _href(self, path: str) -> str:
        return quote(self.document.href(path))
