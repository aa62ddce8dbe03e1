"""A document as Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from sgh_build.base.markdown import escape, table
from sgh_build.report.document import (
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
    Table,
    Words,
    inlines,
)


def as_markdown(document: Document) -> bytes:
    blocks = map(_Writer(document).block, [Heading(document.title, 1), *document.blocks])
    return ("\n\n".join(blocks) + "\n").encode()


@dataclass(frozen=True)
class _Writer:
    document: Document

    def block(self, block: Block) -> str:
        match block:
            case Heading():
                return f"{'#' * block.level} {escape(block.text)}"
            case Paragraph():
                return self._words(block.words)
            case Bullets():
                return "\n".join(f"- {self._words(item)}" for item in block.items)
            case Notice():
                return "\n".join(
                    [f"> {self._words(block.words)}", *(f"> - {self._words(it)}" for it in block.items)]
                )
            case Table():
                rows = [map(self._words, row) for row in block.rows]
                return table(list(map(escape, block.headers)), rows, right=block.figures)
            case Gallery():
                starts = range(0, len(block.pictures), block.columns)
                return "\n\n".join(
                    self._strip(block.pictures[at : at + block.columns], block.columns) for at in starts
                )

    def _strip(self, pictures: Sequence[Picture], columns: int) -> str:
        images = [f"![{escape(it.description)}]({self._href(it.path)})" for it in pictures]
        captions = [self._words(it.caption) for it in pictures]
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
