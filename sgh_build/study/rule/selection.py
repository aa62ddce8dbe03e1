"""Applying the selection rule.

Each category's candidates are filtered and ranked. The walk then goes down the ranking, and takes each
candidate that is not rejected and breaks no constraint, until the category is full. If it stays short, the
walk goes on through those that a relaxation admits. Swaps are applied last.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import groupby
from typing import Self

from sgh_build.base.errors import BadInput
from sgh_build.base.text import listed, show
from sgh_build.study.rule import ALL, PATIENT, Constraint, Relaxation, Rule, Swap, flow_mapping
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
from sgh_build.study.rule.pool import PairLookup, Pool, PoolEntry, Value, identity, ranked
from sgh_build.study.rule.result import Concession, Pick, Selection, Skip, WalkStep


def apply_rule(rule: Rule, pool: Pool) -> Selection:
    """Choose the finals. A short category or a refused swap is listed in the result's `faults`."""
    limits, selector = resolve_limits(rule, pool.heldout), Selector(rule, pool)
    walks = selector.walk(limits)
    before_swaps, finals, refusals = selector.picks(walks, limits)
    steps = [step for walk in walks for step in walk.steps.values()]
    return Selection(
        finals=finals,
        before_swaps=before_swaps,
        funnel={walk.category: _funnel(walk.members, walk.limits) for walk in walks},
        skipped=[Skip(id=step.id, by=step.by, relaxation=step.relaxation) for step in steps if step.by],
        rests_on=[name for name in rule.relaxations if any(pick.relaxation == name for pick in finals)],
        concessions=list(_concessions(rule, finals, selector.entries, limits)),
        limits=[limit for category in limits.values() for limit in category],
        walk=steps,
        excluded=dict(sorted(pool.excluded.items())),
        faults=[*(walk.shortfall() for walk in walks if walk.short_by), *refusals],
    )


@dataclass(frozen=True, slots=True)
class Obstacle:
    """What stops a candidate: `reject`, or the name of a constraint."""

    by: str
    why: str


def _first_broken(
    entry: PoolEntry, finals: Sequence[PoolEntry], constraints: Mapping[str, Constraint], pool: Pool
) -> Obstacle | None:
    for name, constraint in constraints.items():
        others = [
            final for final in finals if constraint.scope == "package" or final.category == entry.category
        ]
        if constraint.distinct is not None:
            why = _clash(entry, others, constraint.distinct)
        elif constraint.at_most is not None:
            why = _over_quota(entry, others, constraint.at_most, constraint, pool)
        else:
            why = _too_close(entry, others, constraint, pool.pair)
        if why:
            return Obstacle(name, why)
    return None


def _clash(entry: PoolEntry, others: Sequence[PoolEntry], field: str) -> str | None:
    value = entry.identity(field)
    twin = next((other for other in others if value is not None and other.identity(field) == value), None)
    return f"same {field} as {twin.id}" if twin else None


def _over_quota(
    entry: PoolEntry, others: Sequence[PoolEntry], quota: int, constraint: Constraint, pool: Pool
) -> str | None:
    where, per = constraint.where, constraint.per

    def matches(candidate: PoolEntry) -> bool:
        return all(candidate.identity(field) in map(identity, values) for field, values in where.items())

    def counts_for(candidate: PoolEntry) -> Set[Value]:
        return pool.patients(candidate.id) if per == PATIENT else {candidate.identity(str(per))} - {None}

    if not matches(entry):
        return None
    rivals = list(filter(matches, others)) if where else others
    wanted = ", ".join(f"{field} {' or '.join(values)}" for field, values in sorted(where.items()))
    cap = f"at most {quota} with {wanted}" if where else f"at most {quota}"
    if per is None:
        return cap if len(rivals) >= quota else None
    for value in sorted(counts_for(entry), key=show):
        sharing = [rival.id for rival in rivals if value in counts_for(rival)]
        if len(sharing) >= quota:
            beside = f", like {listed(sharing, most=3)}" if sharing else ""
            return f"{cap} per {per}; it {'draws on' if per == PATIENT else 'has'} {show(value)}{beside}"
    return None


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
    """Checks a candidate against the rejects and the constraints, but not against the filters."""

    rule: Rule
    pool: Pool
    rejects: Mapping[str, str]

    @classmethod
    def of(cls, rule: Rule, pool: Pool) -> Self:
        return cls(rule, pool, {reject.candidate: reject.reason for reject in rule.rejects})

    def obstacle(self, entry: PoolEntry, finals: Sequence[PoolEntry]) -> Obstacle | None:
        """Return what stops an entry from joining `finals`, or None if nothing does."""
        if entry.id in self.rejects:
            return Obstacle("reject", self.rejects[entry.id])
        return _first_broken(entry, finals, self.rule.criteria.constraints, self.pool)


@dataclass
class Walk:
    """One category's walk so far."""

    checker: ConstraintChecker
    category: str
    members: Sequence[PoolEntry]
    """All the category's candidates, in rank order."""
    limits: Sequence[Limit]
    finals: list[PoolEntry]
    """Those of earlier categories, then those taken here."""
    steps: dict[str, WalkStep] = field(default_factory=dict)

    taken: int = 0

    @property
    def is_full(self) -> bool:
        return self.taken == self.checker.rule.counts[self.category]

    @property
    def short_by(self) -> int:
        """How many more finals the category needs. One with the count `all` needs one."""
        count = self.checker.rule.counts[self.category]
        return max(0, (1 if count == ALL else count) - self.taken)

    def take_survivors(self) -> None:
        self._take(
            (entry for entry in self.members if all(limit.keeps(entry) for limit in self.limits)), None, None
        )

    def take_under(self, name: str, relaxation: Relaxation) -> None:
        limit = relaxed_limit(relaxation, self.limits)
        admitted = [entry for entry in self.members if admits(relaxation, entry, self.limits)]
        if relaxation.until_filled:
            admitted.sort(key=lambda entry: limit.distance(entry) or 0)
        self._take(admitted, name, limit)

    def _take(self, entries: Iterable[PoolEntry], relaxation: str | None, limit: Limit | None) -> None:
        for entry in entries:
            if self.is_full:
                return
            if entry.id in self.steps:
                continue
            obstacle = self.checker.obstacle(entry, self.finals)
            self.steps[entry.id] = WalkStep(
                id=entry.id,
                category=self.category,
                relaxation=relaxation,
                distance=limit.distance(entry) if limit else None,
                by=obstacle.by if obstacle else None,
                why=obstacle.why if obstacle else None,
            )
            if obstacle is None:
                self.finals.append(entry)
                self.taken += 1

    def shortfall(self) -> str:
        """Return the message that says why the category is short, and which relaxations would fill it."""
        wanted = self.checker.rule.counts[self.category]
        has = "no final" if wanted == ALL else f"{self.taken} of the {wanted} finals that it needs"
        short = f"'{self.category}' has {has}."
        for metric in dict.fromkeys(limit.metric for limit in self.limits):
            if lacking := sum(entry.number(metric) is None for entry in self.members):
                short += (
                    f" There is no value of {metric} for {lacking} of its {len(self.members)} candidates."
                )
        screened = [limit for limit in self.limits if limit.filter in self.checker.rule.screen_filters]
        if unsafe := sum(not all(limit.keeps(entry) for limit in screened) for entry in self.members):
            names = " or ".join(dict.fromkeys(f"'{limit.filter}'" for limit in screened))
            short += f" There are too few clean ones: {unsafe} of its {len(self.members)} fail {names}."
        constraints = self.checker.rule.criteria.constraints
        skips = Counter(step.by for step in self.steps.values())
        for name in (name for name in constraints if constraints[name].per and skips[name]):
            short += f" The cap '{name}' stops {skips[name]} of its {len(self.members)}."
        if wanted == ALL:
            return f"{short} Add candidates, or take the category out of the manifest."
        remedies = list(self._remedies())
        if not remedies:
            add = "Add" if unsafe else "No single relaxation would fill it: add"
            return f"{short} {add} candidates, or lower its count."
        return f"{short} Add one of these under `relaxations`, with a name and a reason:" + "".join(remedies)

    def _remedies(self) -> Iterator[str]:
        for limit in self.limits:
            distance = (
                None if limit.filter in self.checker.rule.screen_filters else self._distance_to_fill(limit)
            )
            if distance is not None:
                keys = flow_mapping(
                    category=self.category, filter=limit.filter, bound=limit.bound, until_filled=True
                )
                yield f"\n  {keys}  # reaches {show(distance)} outside {limit}"

    def _distance_to_fill(self, limit: Limit) -> Decimal | None:
        trial = replace(self, finals=list(self.finals), steps=dict(self.steps))
        unbounded = Relaxation(
            category=self.category, filter=limit.filter, bound=limit.bound, until_filled=True, reason="trial"
        )
        try:
            trial.take_under("trial", unbounded)
        except BadInput:  # It reached a pair that no table holds, so nothing can be promised.
            return None
        return None if trial.short_by else limit.distance(trial.finals[-1])


def _swapped_in(swap: Swap, entry: PoolEntry, limits: Sequence[Limit]) -> Pick:
    relaxation = swap.under if failed_limits(entry, limits) else None
    return Pick(slot=swap.slot, category=entry.category, id=entry.id, relaxation=relaxation)


def _swap_refusal(
    swap: Swap,
    picks: Mapping[int, Pick],
    entries: Mapping[str, PoolEntry],
    limits: Mapping[str, Sequence[Limit]],
    checker: ConstraintChecker,
) -> str | None:
    """Return why a swap of a candidate in the pool cannot be made, or None if it can."""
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
    if why := _filter_refusal(swap, incoming, limits[incoming.category], checker):
        return why
    obstacle = checker.obstacle(incoming, others)
    return f"it is stopped by '{obstacle.by}': {obstacle.why.rstrip('.')}" if obstacle else None


def _filter_refusal(
    swap: Swap, incoming: PoolEntry, limits: Sequence[Limit], checker: ConstraintChecker
) -> str | None:
    failed = failed_limits(incoming, limits)
    if not failed or (swap.under and admits(checker.rule.relaxations[swap.under], incoming, limits)):
        return None
    fails = " and ".join(
        f"'{limit.filter}' ({show(incoming.number(limit.metric))}; needs {limit})" for limit in failed
    )
    if any(limit.filter in checker.rule.screen_filters for limit in failed):
        return f"it fails {fails}. Choose another candidate"
    if swap.under:
        return f"it fails {fails}, which relaxation '{swap.under}' does not admit"
    return f"it fails {fails}. Name a relaxation that admits it with `under`"


class Selector:
    """A pool in rank order, which can then be walked under any bounds at little cost."""

    def __init__(self, rule: Rule, pool: Pool) -> None:
        self._rule, self._excluded, self._checker = rule, pool.excluded, ConstraintChecker.of(rule, pool)
        self.entries = {entry.id: entry for entry in pool.candidates}
        self._members = {
            category: ranked(
                (entry for entry in pool.candidates if entry.category == category), rule.criteria.rank
            )
            for category in rule.counts
        }

    def walk(self, limits: Limits) -> list[Walk]:
        """Walk each category in turn, under the given bounds."""
        walks: list[Walk] = []
        for category, members in self._members.items():
            walk = Walk(
                self._checker, category, members, limits[category], list(walks[-1].finals) if walks else []
            )
            walk.take_survivors()
            for name, relaxation in self._rule.relaxations.items():
                if relaxation.category == category and walk.short_by and self._rule.counts[category] != ALL:
                    walk.take_under(name, relaxation)
            walks.append(walk)
        return walks

    def picks(self, walks: Sequence[Walk], limits: Limits) -> tuple[list[Pick], list[Pick], list[str]]:
        """Return the finals before and after the swaps, and refusals. A short category stops all swaps."""
        walked = list(_picks(self._rule, walks))
        if any(walk.short_by for walk in walks):
            return walked, walked, []
        return walked, *_after_swaps(walked, self.entries, self._excluded, limits, self._checker)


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
        taken = (step for step in walk.steps.values() if step.by is None)
        for slot, step in enumerate(taken, first_slot):
            yield Pick(slot=slot, category=walk.category, id=step.id, relaxation=step.relaxation)
        count = rule.counts[walk.category]
        first_slot += walk.taken if count == ALL else count


def _after_swaps(
    walked: Sequence[Pick],
    entries: Mapping[str, PoolEntry],
    excluded: Mapping[str, str],
    limits: Limits,
    checker: ConstraintChecker,
) -> tuple[list[Pick], list[str]]:
    picks = {pick.slot: pick for pick in walked}
    faults = []
    for swap in checker.rule.swaps:
        if swap.incoming in entries:
            why = _swap_refusal(swap, picks, entries, limits, checker)
        else:
            why = f"it is not in the pool: {excluded.get(swap.incoming, 'no such id').rstrip('.')}"
        if why:
            faults.append(f"The swap of {swap.incoming} into slot {swap.slot} is refused: {why}.")
        else:
            incoming = entries[swap.incoming]
            picks[swap.slot] = _swapped_in(swap, incoming, limits[incoming.category])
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
