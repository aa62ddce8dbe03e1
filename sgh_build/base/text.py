"""Numbers, lists and names as people read them."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import groupby
from typing import TypeVar

T = TypeVar("T")


def show(value: Decimal | str | None) -> str:
    """A value as people read it: no exponent, and a dash where it is missing."""
    if value is None:
        return "–"
    return f"{value:f}" if isinstance(value, Decimal) else value


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """`1 image`, `2 images`."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def listed(items: Iterable[object], *, most: int = 8, more: int = 0) -> str:
    """`a, b and c`, and past a few, `a, b and 40 more`. `more` counts further items that are not given."""
    names = [str(item) for item in items]
    if more or len(names) > most + 1:
        names[most:] = [f"{len(names[most:]) + more:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def printable(text: str) -> str:
    """With a space for each line break, and for anything else that could steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def first_and_rest(items: Sequence[T], most: int) -> tuple[Sequence[T], str]:
    """Return the first `most` items, and `… and 40 more` for the others, or "" if there are none."""
    return items[:most], f"… and {len(items) - most:,} more" if len(items) > most else ""


def from_each_group(items: Sequence[T], most: int, group: Callable[[T], Hashable]) -> list[T]:
    """Return `most` items in their order, taken from the groups in turn. Every group keeps its first."""
    taken: Counter[Hashable] = Counter()
    turns = []
    for key in map(group, items):
        turns.append(taken[key])
        taken[key] += 1
    places = sorted(range(len(items)), key=turns.__getitem__)[: max(most, len(taken))]
    return [items[place] for place in sorted(places)]


def slots(numbers: Sequence[int], *, most: int = 8) -> str:
    """`slot 1`, `slots 1 and 4`, `slots 1 to 10 and 12`, and past a few, `slots 1, 3, 5 and 40 more`."""
    parts: list[list[int]] = []
    for _, group in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        run = [number for _, number in group]
        parts += [run] if len(run) > 3 else [[number] for number in run]
    shown = parts[:most] if len(parts) > most + 1 else parts
    names = (f"{part[0]} to {part[-1]}" if part[1:] else part[0] for part in shown)
    rest = len(numbers) - sum(map(len, shown))
    return f"slot{'s' if len(numbers) > 1 else ''} {listed(names, most=most, more=rest)}"


def percent(share: Decimal | float | None) -> str:
    """Return a share in whole percent, with `<1%` and `>99%` where rounding would say none or all."""
    if share is None:
        return show(None)
    text = f"{share:.0%}"
    return text if share in (0, 1) else {"0%": "<1%", "100%": ">99%"}.get(text, text)


_LONGEST_WORD = 200  # comparing is quadratic, and nothing longer is a slip of the hand


def closest(word: str, known: Iterable[str]) -> str | None:
    by_folded = {name.casefold(): name for name in sorted(known)}
    matches = difflib.get_close_matches(word[:_LONGEST_WORD].casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """` Did you mean 'x'?` to append to a message, or nothing if no known word is close."""
    match = closest(word, known)
    return "" if match is None else f" Did you mean '{match}'?"


def aligned(values: Sequence[Decimal]) -> list[str]:
    """With zeros added until all have as many decimals. Nothing is rounded."""
    decimals = max((len(show(value).partition(".")[2]) for value in values), default=0)
    return [f"{value:.{decimals}f}" for value in values]


_LETTER = r"\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_JOINER = r" 0-9_\u200c-\u200f"
_PROSE = rf"[{_LETTER}](?:[{_LETTER}{_JOINER}!-;?«»–—“”]*[{_LETTER}])?"
RIGHT_TO_LEFT = (
    # A whole text in such a script is a user's own, so its punctuation and a closing number belong to it.
    rf"(^{_PROSE}(?:[-_. ]?[0-9])*[.!?)]?(?=:?$)"
    # So is all that follows a colon, such as a reason.
    rf"|(?<=: ){_PROSE}[.!?]?$"
    # Among other words it is a name, which ends with its last letter or a number that is joined to it.
    rf"|[{_LETTER}](?:(?:[{_JOINER}-]|\.(?! ))*[{_LETTER}])*(?:[-_.]?[0-9])*)"
)
"""The pattern of a stretch in Hebrew, Arabic or a like script. The review page's script uses it too."""

_DIRECTION_CONTROLS = re.compile(r"[\u202a-\u202e\u2066-\u2069]")


def by_direction(text: str) -> Iterator[tuple[str, bool]]:
    """Yield the stretches of a text, each with whether it is read from right to left.

    A page must isolate those that are, or they reverse the numbers and names beside them. Control characters
    that would do the same are dropped.
    """
    parts = re.split(RIGHT_TO_LEFT, _DIRECTION_CONTROLS.sub("", text))
    return ((part, place % 2 == 1) for place, part in enumerate(parts) if part)
