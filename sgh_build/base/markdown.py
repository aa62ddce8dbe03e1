"""Writing Markdown: escaping text, and tables."""

import re
from collections.abc import Iterable, Sequence

# An underscore inside a word starts no emphasis, so metric names stay readable as plain text.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@#!]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)(?=[.)]( |$))")


def escape(text: str) -> str:
    """Return the text on one line, with nothing in it that would be read as Markdown, HTML or a link."""
    line = _MARKUP.sub(lambda mark: "\\" + mark[0], " ".join(text.split()))
    return _LIST_NUMBER.sub(r"\1\\", line)


def table(headers: Sequence[str], rows: Iterable[Iterable[object]], *, right: Sequence[bool] = ()) -> str:
    """Return a table whose cells are Markdown already: pass users' text through `escape` first.

    `right` says for each column whether it is aligned to the right. By default none is.
    """
    rule = ["--:" if is_right else "---" for is_right in right or [False] * len(headers)]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in (headers, rule, *rows))
