"""How a screen says which references it could not search."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import cast

from pydantic import JsonValue

_NAMED = 8
"""Every image's record holds these, so it cannot hold the thousands that a data set may have."""


def not_searched(names: Collection[str]) -> dict[str, JsonValue]:
    """Return the details for some sorted names of references: the first few, and how many more there are."""
    return first_not_searched(names, len(names))


def first_not_searched(names: Iterable[str], count: int) -> dict[str, JsonValue]:
    """Return `not_searched` for `count` references, reading only the first few of their names."""
    details: dict[str, JsonValue] = {"not_searched": [str(name) for name in islice(names, _NAMED)]}
    return details | ({"more_not_searched": count - _NAMED} if count > _NAMED else {})


def joined_not_searched(shares: Sequence[Mapping[str, JsonValue]]) -> dict[str, JsonValue]:
    """Return `not_searched` for all the references, from the details of searches that shared them out."""
    names = sorted(name for share in shares for name in cast(list[str], share["not_searched"]))
    more = sum(cast(int, share.get("more_not_searched", 0)) for share in shares)
    return first_not_searched(names, len(names) + more)
