"""The recorded values that the rule is applied to."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TypeAlias

Value: TypeAlias = Decimal | str | None

# Leading zeros make an identifier, so 007 is not 7.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)([.,][0-9]+)?")


@dataclass(frozen=True, slots=True)
class Entry:
    """A candidate or a held-out reference."""

    id: str
    category: str
    values: Mapping[str, Value]

    def number(self, metric: str) -> Decimal | None:
        value = self.values.get(metric)
        return value if isinstance(value, Decimal) else None

    def identity(self, name: str) -> Value:
        return identity(self.values.get(name))


def identity(value: Value) -> Value:
    """The form in which values are tested for equality: 11 and 11.0 are one value, and a blank is none."""
    if isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value):
        return Decimal(value.replace(",", "."))
    return None if value == "" else value


PairLookup: TypeAlias = Callable[[str, str, str], Decimal | None]
"""Gives a pairwise metric for two ids. It is called only for the pairs that the walk reaches."""


@dataclass(frozen=True, kw_only=True)
class Pool:
    candidates: Sequence[Entry]
    heldout: Sequence[Entry]
    pair: PairLookup
    excluded: Mapping[str, str] = field(default_factory=dict)
    """Ids that never entered the pool, each with the reason."""
