"""The rule from end to end: filters, rank, the walk, relaxations, swaps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import groupby
from typing import Self

from sgh_build.base.errors import BadInput
from sgh_build.base.text import show
from sgh_build.study.rule import Constraint, Relaxation, Rule, Swap, flow_mapping
from sgh_build.study.rule.bounds import (
    SYMBOLS,
    Limit,
    Limits,
    admits,
    failed_limits,
    relaxed_limit,
    resolve_limits,
    within,
)
from sgh_build.study.rule.pool import PairLookup, Pool, PoolEntry, identity, ranked
from sgh_build.study.rule.result import Concession, LadderStep, Pick, Selection, Skip


@dataclass(frozen=True, slots=True)
class Obstacle:
    """What stops a candidate: `reject`, or the name of a constraint."""

    by: str
    why: str


def first_broken(
    entry: PoolEntry, finals: Sequence[PoolEntry], constraints: Mapping[str, Constraint], pair: PairLookup
) -> Obstacle | None:
    for name, constraint in constraints.items():
        others = [it for it in finals if constraint.scope == "package" or it.category == entry.category]
        if constraint.distinct is not None:
            why = _clash(entry, others, constraint.distinct)
        elif constraint.at_most is not None:
            why = _over_quota(entry, others, constraint.at_most, constraint.where)
        else:
            why = _too_close(entry, others, constraint, pair)
        if why:
            return Obstacle(name, why)
    return None


def _clash(entry: PoolEntry, others: Sequence[PoolEntry], field: str) -> str | None:
    value = entry.identity(field)
    twin = next((other for other in others if value is not None and other.identity(field) == value), None)
    return f"same {field} as {twin.id}" if twin else None


def _over_quota(
    entry: PoolEntry, others: Sequence[PoolEntry], quota: int, where: Mapping[str, list[str]]
) -> str | None:
    def matches(candidate: PoolEntry) -> bool:
        return all(candidate.identity(field) in map(identity, values) for field, values in where.items())

    if not matches(entry) or sum(map(matches, others)) < quota:
        return None
    wanted = ", ".join(f"{field} {' or '.join(values)}" for field, values in sorted(where.items()))
    return f"at most {quota} with {wanted}"


def _too_close(
    entry: PoolEntry, others: Sequence[PoolEntry], constraint: Constraint, pair: PairLookup
) -> str | None:
    metric = str(constraint.pairwise)
    for other in others:
        value = pair(metric, other.id, entry.id)
        for side, bound in constraint.bounds():
            if not within(value, side, bound):
                return f"{metric} {show(value)} with {other.id}; needs {SYMBOLS[side]} {show(bound)}"
    return None


@dataclass(frozen=True)
class ConstraintChecker:
    """Says what stops a candidate from joining some finals, filters apart."""

    rule: Rule
    pair: PairLookup
    rejects: Mapping[str, str]

    @classmethod
    def of(cls, rule: Rule, pair: PairLookup) -> Self:
        return cls(rule, pair, {reject.candidate: reject.reason for reject in rule.rejects})

    def block(self, entry: PoolEntry, finals: Sequence[PoolEntry]) -> Obstacle | None:
        if entry.id in self.rejects:
            return Obstacle("reject", self.rejects[entry.id])
        return first_broken(entry, finals, self.rule.criteria.constraints, self.pair)


@dataclass
class Walk:
    """One category's walk so far."""

    judge: ConstraintChecker
    category: str
    members: Sequence[PoolEntry]
    """All the category's candidates, in rank order."""
    limits: Sequence[Limit]
    finals: list[PoolEntry]
    """Those of earlier categories, then those taken here."""
    rungs: dict[str, LadderStep] = field(default_factory=dict)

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

    def _take(self, entries: Iterable[PoolEntry], relaxation: str | None, limit: Limit | None) -> None:
        for entry in entries:
            if not self.short_by:
                return
            if entry.id in self.rungs:
                continue
            block = self.judge.block(entry, self.finals)
            self.rungs[entry.id] = LadderStep(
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


def swapped_in(swap: Swap, entry: PoolEntry, limits: Sequence[Limit]) -> Pick:
    relaxation = swap.under if failed_limits(entry, limits) else None
    return Pick(slot=swap.slot, category=entry.category, id=entry.id, relaxation=relaxation)


def refusal(
    swap: Swap,
    picks: Mapping[int, Pick],
    entries: Mapping[str, PoolEntry],
    limits: Mapping[str, Sequence[Limit]],
    judge: ConstraintChecker,
) -> str | None:
    """Why a swap of a candidate in the pool cannot be made, if it cannot."""
    if swap.slot not in picks:
        return f"the slots are 1 to {len(picks)}"
    holder, incoming = picks[swap.slot], entries[swap.incoming]
    if holder.id != swap.out:
        return (
            f"the slot holds {holder.id}, not {swap.out}. A reject or a change of rule reruns the walk and "
            "can move slots, so after review use a swap alone"
        )
    if incoming.category != holder.category:
        return f"it is of '{incoming.category}', and the slot of '{holder.category}'"
    if any(pick.id == incoming.id for pick in picks.values()):
        return "it is a final already"
    others = [entries[pick.id] for pick in picks.values() if pick is not holder]
    if why := _filter_refusal(swap, incoming, limits[incoming.category], judge):
        return why
    block = judge.block(incoming, others)
    return f"it is stopped by '{block.by}': {block.why.rstrip('.')}" if block else None


def _filter_refusal(
    swap: Swap, incoming: PoolEntry, limits: Sequence[Limit], judge: ConstraintChecker
) -> str | None:
    failed = failed_limits(incoming, limits)
    if not failed or (swap.under and admits(judge.rule.relaxations[swap.under], incoming, limits)):
        return None
    fails = " and ".join(f"'{it.filter}' ({show(incoming.number(it.metric))}; needs {it})" for it in failed)
    if any(limit.filter in judge.rule.firm for limit in failed):
        return f"it fails {fails}. Choose another candidate"
    if swap.under:
        return f"it fails {fails}, which relaxation '{swap.under}' does not admit"
    return f"it fails {fails}. Name a relaxation that admits it with `under`"


def apply_rule(rule: Rule, pool: Pool) -> Selection:
    """Choose the finals. A short category or a refused swap is listed in the result's `faults`."""
    limits, chooser = resolve_limits(rule, pool.heldout), Selector(rule, pool)
    walks = chooser.walk(limits)
    before_swaps, finals, refusals = chooser.picks(walks, limits)
    rungs = [rung for walk in walks for rung in walk.rungs.values()]
    return Selection(
        finals=finals,
        before_swaps=before_swaps,
        funnel={walk.category: _funnel(walk.members, walk.limits) for walk in walks},
        skipped=[Skip(id=rung.id, by=rung.by, relaxation=rung.relaxation) for rung in rungs if rung.by],
        rests_on=[name for name in rule.relaxations if any(pick.relaxation == name for pick in finals)],
        concessions=list(_concessions(rule, finals, chooser.entries, limits)),
        limits=[limit for category in limits.values() for limit in category],
        walk=rungs,
        excluded=dict(sorted(pool.excluded.items())),
        faults=[*(walk.shortfall() for walk in walks if walk.short_by), *refusals],
    )


class Selector:
    """A pool in rank order, which can then be walked under any bounds at little cost."""

    def __init__(self, rule: Rule, pool: Pool) -> None:
        self._rule, self._excluded, self._judge = rule, pool.excluded, ConstraintChecker.of(rule, pool.pair)
        self.entries = {entry.id: entry for entry in pool.candidates}
        self._members = {
            category: ranked((it for it in pool.candidates if it.category == category), rule.criteria.rank)
            for category in rule.counts
        }

    def walk(self, limits: Limits) -> list[Walk]:
        walks: list[Walk] = []
        for category, members in self._members.items():
            walk = Walk(
                self._judge, category, members, limits[category], list(walks[-1].finals) if walks else []
            )
            walk.take_survivors()
            for name, relaxation in self._rule.relaxations.items():
                if relaxation.category == category and walk.short_by:
                    walk.take_under(name, relaxation)
            walks.append(walk)
        return walks

    def picks(self, walks: Sequence[Walk], limits: Limits) -> tuple[list[Pick], list[Pick], list[str]]:
        """The finals before and after the swaps, and the refusals. A short category stops every swap."""
        walked = list(_picks(self._rule, walks))
        if any(walk.short_by for walk in walks):
            return walked, walked, []
        return walked, *_after_swaps(walked, self.entries, self._excluded, limits, self._judge)


def _funnel(members: Sequence[PoolEntry], limits: Sequence[Limit]) -> dict[str, int]:
    funnel = {"pool": len(members)}
    for name, bounds in groupby(limits, key=lambda limit: limit.filter):
        for limit in bounds:
            members = [entry for entry in members if limit.keeps(entry)]
        funnel[name] = len(members)
    return funnel


def _picks(rule: Rule, walks: Sequence[Walk]) -> Iterator[Pick]:
    first_slot = 1
    for walk in walks:
        taken = (rung for rung in walk.rungs.values() if rung.by is None)
        for slot, rung in enumerate(taken, first_slot):
            yield Pick(slot=slot, category=walk.category, id=rung.id, relaxation=rung.relaxation)
        first_slot += rule.counts[walk.category]


def _after_swaps(
    walked: Sequence[Pick],
    entries: Mapping[str, PoolEntry],
    excluded: Mapping[str, str],
    limits: Limits,
    judge: ConstraintChecker,
) -> tuple[list[Pick], list[str]]:
    picks = {pick.slot: pick for pick in walked}
    faults = []
    for swap in judge.rule.swaps:
        if swap.incoming in entries:
            why = refusal(swap, picks, entries, limits, judge)
        else:
            why = f"it is not in the pool: {excluded.get(swap.incoming, 'no such id').rstrip('.')}"
        if why:
            faults.append(f"The swap of {swap.incoming} into slot {swap.slot} is refused: {why}.")
        else:
            incoming = entries[swap.incoming]
            picks[swap.slot] = swapped_in(swap, incoming, limits[incoming.category])
    return list(picks.values()), faults


def _concessions(
    rule: Rule, finals: Sequence[Pick], entries: Mapping[str, PoolEntry], limits: Limits
) -> Iterator[Concession]:
    for pick in finals:
        if pick.relaxation is not None:
            limit = relaxed_limit(rule.relaxations[pick.relaxation], limits[pick.category])
            entry = entries[pick.id]
            yield Concession(
                slot=pick.slot,
                relaxation=pick.relaxation,
                limit=limit,
                value=entry.number(limit.metric),
                distance=limit.distance(entry),
            )
