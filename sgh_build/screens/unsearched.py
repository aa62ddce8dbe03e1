"""How a screen says which references it could not search."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import cast

from pydantic import JsonValue

_NAMED = 8
"""Every image's record holds these, so it cannot hold the thousands that a data set may have."""


def not_searched(names: Collection[str]) -> dict[str, JsonValue]:
    """Return the details for some sorted names of references: the first few, and how many more there are."""
    details: dict[str, JsonValue] = {"not_searched": [str(name) for name in islice(names, _NAMED)]}
    return details | ({"more_not_searched": len(names) - _NAMED} if len(names) > _NAMED else {})


def joined_not_searched(shares: Sequence[Mapping[str, JsonValue]]) -> dict[str, JsonValue]:
    """Return `not_searched` for all the references, from the details of searches that shared them out."""
    names = sorted(name for share in shares for name in cast(list[str], share["not_searched"]))
    more = len(names[_NAMED:]) + sum(cast(int, share.get("more_not_searched", 0)) for share in shares)
    return not_searched(names[:_NAMED]) | ({"more_not_searched": more} if more else {})
