"""Writing Markdown: escaping text, and tables."""

import re
from collections.abc import Iterable, Sequence

from sgh_build.base.text import by_direction

# An underscore inside a word starts no emphasis, so metric names stay readable as plain text.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@#!]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)(?=[.)]( |$))")


def escape(text: str) -> str:
    """Return the text on one line, with nothing in it that would be read as Markdown, HTML or a link."""
    line = "".join(
        # As entities, since code hosts warn of a file that holds the isolating characters themselves.
        f"&#x2067;{_without_markup(part)}&#x2069;" if is_right_to_left else _without_markup(part)
        for part, is_right_to_left in by_direction(" ".join(text.split()))
    )
    return _LIST_NUMBER.sub(r"\1\\", line)


def _without_markup(text: str) -> str:
    return _MARKUP.sub(lambda mark: "\\" + mark[0], text)


def table(headers: Sequence[str], rows: Iterable[Iterable[object]], *, right: Sequence[bool] = ()) -> str:
    """Return a table whose cells are Markdown already: pass users' text through `escape` first.

    `right` says for each column whether it is aligned to the right. By default none is.
    """
    rule = ["--:" if is_right else "---" for is_right in right or [False] * len(headers)]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in (headers, rule, *rows))
