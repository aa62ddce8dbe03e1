"""Filling one category: the survivors first, then each relaxation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Self

from sgh_build.errors import BadInput
from sgh_build.rule.constraints import Block, first_broken
from sgh_build.rule.limits import Limit, admits, relaxed_limit
from sgh_build.rule.model import Relaxation, Rule
from sgh_build.rule.pasting import flow_mapping
from sgh_build.rule.pool import Entry, PairLookup
from sgh_build.rule.result import Rung
from sgh_build.values import show


@dataclass(frozen=True)
class Judge:
    """Says what stops a candidate from joining some finals, filters apart."""

    rule: Rule
    pair: PairLookup
    rejects: Mapping[str, str]

    @classmethod
    def of(cls, rule: Rule, pair: PairLookup) -> Self:
        return cls(rule, pair, {reject.candidate: reject.reason for reject in rule.rejects})

    def block(self, entry: Entry, finals: Sequence[Entry]) -> Block | None:
        if entry.id in self.rejects:
            return Block("reject", self.rejects[entry.id])
        return first_broken(entry, finals, self.rule.criteria.constraints, self.pair)


@dataclass
class Walk:
    """One category's walk so far."""

    judge: Judge
    category: str
    members: Sequence[Entry]
    """All the category's candidates, in rank order."""
    limits: Sequence[Limit]
    finals: list[Entry]
    """Those of earlier categories, then those taken here."""
    rungs: dict[str, Rung] = field(default_factory=dict)

    @property
    def short_by(self) -> int:
        taken = sum(final.category == self.category for final in self.finals)
        return self.judge.rule.counts[self.category] - taken

    def take_survivors(self) -> None:
        self._take((it for it in self.members if all(limit.keeps(it) for limit in self.limits)), None, None)

    def take_under(self, name: str, relaxation: Relaxation) -> None:
        limit = relaxed_limit(relaxation, self.limits)
        admitted = [entry for entry in self.members if admits(relaxation, entry, self.limits)]
        if relaxation.until_filled:
            admitted.sort(key=lambda entry: limit.distance(entry) or 0)
        self._take(admitted, name, limit)

    def _take(self, entries: Iterable[Entry], relaxation: str | None, limit: Limit | None) -> None:
        for entry in entries:
            if not self.short_by:
                return
            if entry.id in self.rungs:
                continue
            block = self.judge.block(entry, self.finals)
            self.rungs[entry.id] = Rung(
                id=entry.id,
                category=self.category,
                relaxation=relaxation,
                distance=limit.distance(entry) if limit else None,
                by=block.by if block else None,
                why=block.why if block else None,
            )
            if block is None:
                self.finals.append(entry)

    def shortfall(self) -> str:
        """Why the category is short, and which relaxation would fill it."""
        wanted = self.judge.rule.counts[self.category]
        short = f"'{self.category}' has {wanted - self.short_by} of the {wanted} finals that it needs."
        for metric in dict.fromkeys(limit.metric for limit in self.limits):
            if lacking := sum(entry.number(metric) is None for entry in self.members):
                short += (
                    f" There is no value of {metric} for {lacking} of its {len(self.members)} candidates."
                )
        firm = [limit for limit in self.limits if limit.filter in self.judge.rule.firm]
        if unsafe := sum(not all(limit.keeps(entry) for limit in firm) for entry in self.members):
            names = " or ".join(dict.fromkeys(f"'{limit.filter}'" for limit in firm))
            short += f" There are too few clean ones: {unsafe} of its {len(self.members)} fail {names}."
        remedies = list(self._remedies())
        if not remedies:
            add = "Add" if unsafe else "No single relaxation would fill it: add"
            return f"{short} {add} candidates, or lower its count."
        return f"{short} Add one of these under `relaxations`, with a name and a reason:" + "".join(remedies)

    def _remedies(self) -> Iterator[str]:
        for limit in self.limits:
            distance = None if limit.filter in self.judge.rule.firm else self._distance_to_fill(limit)
            if distance is not None:
                keys = flow_mapping(
                    category=self.category, filter=limit.filter, bound=limit.bound, until_filled=True
                )
                yield f"\n  {keys}  # reaches {show(distance)} outside {limit}"

    def _distance_to_fill(self, limit: Limit) -> Decimal | None:
        trial = replace(self, finals=list(self.finals), rungs=dict(self.rungs))
        unbounded = Relaxation(
            category=self.category, filter=limit.filter, bound=limit.bound, until_filled=True, reason="trial"
        )
        try:
            trial.take_under("trial", unbounded)
        except BadInput:  # It reached a pair that no table holds, so nothing can be promised.
            return None
        return None if trial.short_by else limit.distance(trial.finals[-1])
