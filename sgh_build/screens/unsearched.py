"""How a screen says which references it could not search."""

from collections.abc import Collection
from itertools import islice

from pydantic import JsonValue

_NAMED = 8
"""Every image's record holds these, so it cannot hold the thousands that a data set may have."""


def not_searched(names: Collection[str]) -> dict[str, JsonValue]:
    """Return the details for some sorted names of references: the first few, and how many more there are."""
    details: dict[str, JsonValue] = {"not_searched": [str(name) for name in islice(names, _NAMED)]}
    return details | ({"more_not_searched": len(names) - _NAMED} if len(names) > _NAMED else {})
