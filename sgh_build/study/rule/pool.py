"""The recorded values that the rule is applied to, and their rank order."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from operator import attrgetter, itemgetter
from typing import Any, TypeAlias

from sgh_build.study.rule import RankStep

Value: TypeAlias = Decimal | str | None

# Leading zeros make an identifier, so 007 is not 7.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)([.,][0-9]+)?")


@dataclass(frozen=True, slots=True)
class PoolEntry:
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
    """Return the form in which values are compared for equality: 11 equals 11.0, and a blank is None."""
    if isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value):
        return Decimal(value.replace(",", "."))
    return None if value == "" else value


PairLookup: TypeAlias = Callable[[str, str, str], Decimal | None]
"""Gives a pairwise metric for two ids. It is called only for the pairs that the walk reaches."""

SparseLookup: TypeAlias = Callable[[str], Mapping[str, Decimal]]
"""For a pairwise metric that is 0 for most pairs, gives an id's other values, by the other id."""

PatientLookup: TypeAlias = Callable[[str], frozenset[str]]
"""Gives the patients that an id draws on. It too is called only for those that the walk reaches."""


@dataclass(frozen=True, kw_only=True)
class Pool:
    """The candidates that the rule chooses from, and the references that its bounds come from."""

    candidates: Sequence[PoolEntry]
    heldout: Sequence[PoolEntry]
    pair: PairLookup
    sparse_pairs: Mapping[str, SparseLookup] = field(default_factory=dict)
    """By metric. These spare the walk from asking for every pair."""
    patients: PatientLookup = lambda name: frozenset()
    excluded: Mapping[str, str] = field(default_factory=dict)
    """Ids that never entered the pool, each with the reason."""


def ranked(entries: Iterable[PoolEntry], steps: Sequence[RankStep]) -> list[PoolEntry]:
    """Return the entries best first, with ties broken by id."""
    order = sorted(entries, key=attrgetter("id"))
    # Sorts are stable, so going from the last step to the first lets later steps break earlier ones' ties.
    for step in reversed(steps):
        keyed = list(zip(_keys(order, step), order, strict=True))
        present = [pair for pair in keyed if pair[0] is not None]
        present.sort(key=itemgetter(0), reverse=step.order == "descending")
        order = [entry for _, entry in present] + [entry for key, entry in keyed if key is None]
    return order


def _keys(entries: Sequence[PoolEntry], step: RankStep) -> list[Any]:
    if isinstance(step.order, list):
        listed = [identity(value) for value in step.order]
        places: dict[Value, int] = {value: listed.index(value) for value in listed if value is not None}
        return [places.get(entry.identity(step.by)) for entry in entries]
    return [None if (value := entry.values.get(step.by)) == "" else value for entry in entries]
