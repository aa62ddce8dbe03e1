"""Suggestions for a mistyped name."""

import difflib
from collections.abc import Iterable

_LONGEST_WORD = 200  # comparing is quadratic, and nothing longer is a slip of the hand


def closest(word: str, known: Iterable[str]) -> str | None:
    by_folded = {name.casefold(): name for name in sorted(known)}
    matches = difflib.get_close_matches(word[:_LONGEST_WORD].casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def nearest(word: str, known: Iterable[str]) -> str:
    """` Did you mean 'x'?` to append to a message, or nothing if no known word is close."""
    match = closest(word, known)
    return "" if match is None else f" Did you mean '{match}'?"
