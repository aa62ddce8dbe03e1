"""Markdown in which users' words stay words."""

import re
from collections.abc import Iterable, Sequence

# An underscore inside a word starts no emphasis, so metric names stay readable as plain text.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@#!]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)(?=[.)]( |$))")


def text(words: object) -> str:
    """On one line, with nothing read as Markdown, HTML or a link."""
    line = _MARKUP.sub(lambda mark: "\\" + mark[0], " ".join(str(words).split()))
    return _LIST_NUMBER.sub(r"\1\\", line)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join("" if cell is None else text(cell) for cell in cells) + " |"

    return "\n".join([line(headers), "|" + "---|" * len(headers), *map(line, rows)])
