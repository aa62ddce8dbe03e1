"""Checking a candidate against the finals that are already chosen.

Each constraint keeps an index of the finals, so that a check does not look at them all. Only a pairwise
metric that any two images may have is asked for every pair.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import count, islice

from sgh_build.base.text import listed, show
from sgh_build.study.rule import PATIENT, Constraint, Rule
from sgh_build.study.rule.bounds import SYMBOLS, within
from sgh_build.study.rule.pool import Pool, PoolEntry, Value, identity


@dataclass(frozen=True, slots=True)
class Obstacle:
    """What stops a candidate: `reject`, or the name of a constraint."""

    by: str
    why: str


class _Index:
    """The finals in groups, of which a constraint compares a candidate only with its own."""

    def __init__(self, constraint: Constraint, pool: Pool) -> None:
        self._constraint, self._pool, self._places = constraint, pool, count()
        self._groups: defaultdict[tuple[str, Value], dict[str, int]] = defaultdict(dict)

    def add(self, entry: PoolEntry) -> None:
        for value in self._values(entry):
            self._group(entry, value)[entry.id] = next(self._places)

    def remove(self, entry: PoolEntry) -> None:
        for value in self._values(entry):
            del self._group(entry, value)[entry.id]

    def why_not(self, entry: PoolEntry) -> str | None:
        """Return how an entry breaks the constraint, or None if it keeps it."""
        raise NotImplementedError

    def _values(self, entry: PoolEntry) -> list[Value]:
        """Return the values under which an entry is grouped. With `[None]`, all are in one group."""
        return [None]

    def _group(self, entry: PoolEntry, value: Value) -> dict[str, int]:
        """Return the finals in an entry's scope that have a value: by id, the order in which they came."""
        return self._groups[entry.category if self._constraint.scope == "category" else "", value]


class _Distinct(_Index):
    def why_not(self, entry: PoolEntry) -> str | None:
        others = (other for value in self._values(entry) for other in self._group(entry, value))
        return next((f"same {self._constraint.distinct} as {other}" for other in others), None)

    def _values(self, entry: PoolEntry) -> list[Value]:
        value = entry.identity(str(self._constraint.distinct))
        return [] if value is None else [value]


class _Cap(_Index):
    def __init__(self, constraint: Constraint, pool: Pool) -> None:
        super().__init__(constraint, pool)
        self._where = {column: set(map(identity, values)) for column, values in constraint.where.items()}
        wanted = ", ".join(f"{column} {' or '.join(own)}" for column, own in sorted(constraint.where.items()))
        self._words = f"at most {constraint.at_most}" + (f" with {wanted}" if wanted else "")

    def why_not(self, entry: PoolEntry) -> str | None:
        per = self._constraint.per
        for value in self._values(entry):
            if per and value is None:
                return f"{self._words} per {per}; its {per} is blank, so it cannot be counted"
            sharing = self._group(entry, value)
            if len(sharing) < (self._constraint.at_most or 0):
                continue
            if per is None:
                return self._words
            first = list(islice(sharing, 4))
            like = f", like {listed(first, most=3, more=len(sharing) - len(first))}" if first else ""
            return (
                f"{self._words} per {per}; it {'draws on' if per == PATIENT else 'has'} {show(value)}{like}"
            )
        return None

    def _values(self, entry: PoolEntry) -> list[Value]:
        if any(entry.identity(column) not in values for column, values in self._where.items()):
            return []
        per = self._constraint.per
        if per == PATIENT:
            return [*sorted(self._pool.patients(entry.id))]
        return [entry.identity(per) if per else None]


class _Pairwise(_Index):
    def __init__(self, constraint: Constraint, pool: Pool) -> None:
        super().__init__(constraint, pool)
        self._metric, self._bounds = str(constraint.pairwise), list(constraint.bounds())
        allows_zero = all(within(Decimal(0), side, bound) for side, bound in self._bounds)
        self._nonzero = pool.sparse_pairs.get(self._metric) if allows_zero else None

    def why_not(self, entry: PoolEntry) -> str | None:
        for other, value in self._pairs(entry):
            for side, bound in self._bounds:
                if not within(value, side, bound):
                    return f"{self._metric} {show(value)} with {other}; needs {SYMBOLS[side]} {show(bound)}"
        return None

    def _pairs(self, entry: PoolEntry) -> Iterable[tuple[str, Decimal | None]]:
        finals = self._group(entry, None)
        if self._nonzero is None or not finals:
            return ((other, self._pool.pair(self._metric, other, entry.id)) for other in finals)
        values = self._nonzero(entry.id)
        return (
            (other, values[other]) for other in sorted(values.keys() & finals.keys(), key=finals.__getitem__)
        )


def _index(constraint: Constraint, pool: Pool) -> _Index:
    kind = _Distinct if constraint.distinct else _Pairwise if constraint.pairwise else _Cap
    return kind(constraint, pool)


class ChosenFinals:
    """The finals so far. It checks a candidate against the rejects and constraints, but not the filters."""

    def __init__(self, rule: Rule, pool: Pool, finals: Iterable[PoolEntry] = ()) -> None:
        self._rejects = {reject.candidate: reject.reason for reject in rule.rejects}
        self._indexes = {name: _index(stated, pool) for name, stated in rule.criteria.constraints.items()}
        self.entries: dict[str, PoolEntry] = {}
        for entry in finals:
            self.add(entry)

    def add(self, entry: PoolEntry) -> None:
        self.entries[entry.id] = entry
        for index in self._indexes.values():
            index.add(entry)

    def remove(self, entry: PoolEntry) -> None:
        del self.entries[entry.id]
        for index in self._indexes.values():
            index.remove(entry)

    def obstacle(self, entry: PoolEntry) -> Obstacle | None:
        """Return what stops an entry from joining the finals, or None if nothing does."""
        if entry.id in self._rejects:
            return Obstacle("reject", self._rejects[entry.id])
        for name, index in self._indexes.items():
            if why := index.why_not(entry):
                return Obstacle(name, why)
        return None
