"""Applying the selection rule.

Each category's candidates are filtered and ranked. The walk then goes down the ranking, and takes each
candidate that is not rejected and breaks no constraint, until the category is full. If it stays short, the
walk goes on through those that a relaxation admits. Then the swaps are applied, and last the removals.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import groupby

from sgh_build.base.errors import BadInput
from sgh_build.base.text import show
from sgh_build.study.rule import ALL, MAX_FINALS, PATIENT, Relaxation, Rule, Swap, flow_mapping
from sgh_build.study.rule.bounds import Limit, Limits, admits, failed_limits, relaxed_limit, resolve_limits
from sgh_build.study.rule.constraints import ChosenFinals
from sgh_build.study.rule.pool import Pool, PoolEntry, ranked
from sgh_build.study.rule.result import Concession, Pick, Selection, WalkStep


class TooManyFinals(BadInput):
    """The rule takes more finals than a study may have."""


def apply_rule(rule: Rule, pool: Pool) -> Selection:
    """Choose the finals. A short category or a refused swap is listed in the result's `faults`."""
    limits, selector = resolve_limits(rule, pool.heldout), Selector(rule, pool)
    walks = selector.walk(limits)
    picks = selector.picks(walks, limits)
    used = {pick.relaxation for pick in picks.finals}
    return Selection(
        finals=picks.finals,
        removed=picks.removed,
        before_swaps=picks.before_swaps,
        funnel={walk.category: _funnel(walk.members, walk.limits) for walk in walks},
        rests_on=[name for name in rule.relaxations if name in used],
        concessions=list(_concessions(rule, picks.finals, selector.entries, limits)),
        limits=[limit for category in limits.values() for limit in category],
        walk=[step for walk in walks for step in walk.steps.values()],
        excluded=dict(sorted(pool.excluded.items())),
        faults=[*(walk.shortfall() for walk in walks if walk.short_by), *picks.refusals],
    )


@dataclass
class Walk:
    """One category's walk so far."""

    rule: Rule
    pool: Pool
    category: str
    members: Sequence[PoolEntry]
    """All the category's candidates, in rank order."""
    limits: Sequence[Limit]
    chosen: ChosenFinals
    """The finals of all categories. It is shared with the other categories' walks."""
    earlier: Sequence[PoolEntry]
    """The finals of earlier categories."""
    taken: list[PoolEntry] = field(default_factory=list)
    steps: dict[str, WalkStep] = field(default_factory=dict)

    @property
    def is_full(self) -> bool:
        return len(self.taken) == self.rule.counts[self.category]

    @property
    def short_by(self) -> int:
        """How many more finals the category needs. One with the count `all` needs one."""
        count = self.rule.counts[self.category]
        return max(0, (1 if count == ALL else count) - len(self.taken))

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
            obstacle = self.chosen.obstacle(entry)
            self.steps[entry.id] = WalkStep(
                id=entry.id,
                category=self.category,
                relaxation=relaxation,
                distance=limit.distance(entry) if limit else None,
                by=obstacle.by if obstacle else None,
                why=obstacle.why if obstacle else None,
            )
            if obstacle is None:
                self.chosen.add(entry)
                self.taken.append(entry)
            if len(self.chosen.entries) > MAX_FINALS:
                raise TooManyFinals(
                    f"The rule takes more than {MAX_FINALS:,} finals, which is the most that a study may "
                    "have. Tighten a filter, give the categories counts that add up to no more, or split the "
                    "study."
                )

    def shortfall(self) -> str:
        """Return the message that says why the category is short, and which relaxations would fill it."""
        wanted = self.rule.counts[self.category]
        has = "no final" if wanted == ALL else f"{len(self.taken):,} of the {wanted:,} finals that it needs"
        short = f"'{self.category}' has {has}."
        for metric in dict.fromkeys(limit.metric for limit in self.limits):
            if lacking := sum(entry.number(metric) is None for entry in self.members):
                short += (
                    f" There is no value of {metric} for {lacking} of its {len(self.members)} candidates."
                )
        screened = [limit for limit in self.limits if limit.filter in self.rule.screen_filters]
        if unsafe := sum(not all(limit.keeps(entry) for limit in screened) for entry in self.members):
            names = " or ".join(dict.fromkeys(f"'{limit.filter}'" for limit in screened))
            short += f" There are too few clean ones: {unsafe} of its {len(self.members)} fail {names}."
        constraints = self.rule.criteria.constraints
        skips = Counter(step.by for step in self.steps.values())
        for name in (name for name in constraints if constraints[name].per and skips[name]):
            short += f" The cap '{name}' stops {skips[name]} of its {len(self.members)}."
            if constraints[name].scope == "package" and self.earlier:
                short += " Earlier categories count toward it. With `scope: category`, each has its own."
            per = str(constraints[name].per)
            if per != PATIENT and any(entry.identity(per) is None for entry in self.members):
                short += f" It stops any whose {per} is blank: fill it in, or narrow the cap with `where`."
        if wanted == ALL:
            return f"{short} Add candidates, loosen a filter, or take the category out of the manifest."
        remedies = list(self._remedies())
        if not remedies:
            add = "Add" if unsafe else "No single relaxation would fill it: add"
            return f"{short} {add} candidates, or lower its count."
        return f"{short} Add one of these under `relaxations`, with a name and a reason:" + "".join(remedies)

    def _remedies(self) -> Iterator[str]:
        for limit in self.limits:
            distance = None if limit.filter in self.rule.screen_filters else self._distance_to_fill(limit)
            if distance is not None:
                keys = flow_mapping(
                    category=self.category, filter=limit.filter, bound=limit.bound, until_filled=True
                )
                yield f"\n  {keys}  # reaches {show(distance)} outside {limit}"

    def _distance_to_fill(self, limit: Limit) -> Decimal | None:
        chosen = ChosenFinals(self.rule, self.pool, [*self.earlier, *self.taken])
        trial = replace(self, chosen=chosen, taken=list(self.taken), steps=dict(self.steps))
        unbounded = Relaxation(
            category=self.category, filter=limit.filter, bound=limit.bound, until_filled=True, reason="trial"
        )
        try:
            trial.take_under("trial", unbounded)
        except BadInput:  # It reached a pair that no table holds, so nothing can be promised.
            return None
        return None if trial.short_by else limit.distance(trial.taken[-1])


@dataclass(frozen=True)
class Picks:
    """The finals of some walks, before and after the swaps and the removals."""

    before_swaps: list[Pick]
    finals: list[Pick]
    removed: list[Pick]
    refusals: list[str]
    """Why some swaps or removals were not made."""


class Selector:
    """A pool in rank order, which can then be walked under any bounds at little cost."""

    def __init__(self, rule: Rule, pool: Pool) -> None:
        self._rule, self._pool = rule, pool
        self.entries = {entry.id: entry for entry in pool.candidates}
        self._members = {
            category: ranked(
                (entry for entry in pool.candidates if entry.category == category), rule.criteria.rank
            )
            for category in rule.counts
        }

    def walk(self, limits: Limits) -> list[Walk]:
        """Walk each category in turn, under the given bounds."""
        rule, walks, chosen = self._rule, [], ChosenFinals(self._rule, self._pool)
        for category, members in self._members.items():
            earlier = list(chosen.entries.values())
            walk = Walk(rule, self._pool, category, members, limits[category], chosen, earlier)
            walk.take_survivors()
            for name, relaxation in rule.relaxations.items():
                if relaxation.category == category and walk.short_by and not rule.takes_all(category):
                    walk.take_under(name, relaxation)
            walks.append(walk)
        return walks

    def picks(self, walks: Sequence[Walk], limits: Limits) -> Picks:
        """Number the finals, and make the swaps and the removals. A short category stops all swaps."""
        walked = list(_numbered(self._rule, walks))
        by_slot, refusals = {pick.slot: pick for pick in walked}, []
        is_filled = not any(walk.short_by for walk in walks)
        for swap in self._rule.swaps if is_filled else ():
            if why := self._swap(swap, by_slot, walks[-1].chosen, limits):
                refusals.append(f"The swap of {swap.incoming} into slot {swap.slot} is refused: {why}.")
        unwanted = {removal.candidate for removal in self._rule.removals}
        removed = [by_slot.pop(pick.slot) for pick in list(by_slot.values()) if pick.id in unwanted]
        finals = list(by_slot.values())
        if is_filled:
            refusals += self._removal_refusals(removed, finals)
        return Picks(walked, finals, removed, refusals)

    def _swap(self, swap: Swap, picks: dict[int, Pick], chosen: ChosenFinals, limits: Limits) -> str | None:
        """Make a swap in `picks` and `chosen`, or return why it cannot be made."""
        if why := self._slot_refusal(swap, picks, chosen):
            return why
        incoming, outgoing = self.entries[swap.incoming], self.entries[swap.out]
        if why := _filter_refusal(self._rule, swap, incoming, limits[incoming.category]):
            return why
        chosen.remove(outgoing)
        if obstacle := chosen.obstacle(incoming):
            chosen.add(outgoing)
            return f"it is stopped by '{obstacle.by}': {obstacle.why.rstrip('.')}"
        chosen.add(incoming)
        relaxation = swap.under if failed_limits(incoming, limits[incoming.category]) else None
        picks[swap.slot] = Pick(
            slot=swap.slot, category=incoming.category, id=incoming.id, relaxation=relaxation
        )
        return None

    def _slot_refusal(self, swap: Swap, picks: Mapping[int, Pick], chosen: ChosenFinals) -> str | None:
        if swap.incoming not in self.entries:
            return (
                f"it is not in the pool: {self._pool.excluded.get(swap.incoming, 'no such id').rstrip('.')}"
            )
        holder, incoming = picks.get(swap.slot), self.entries[swap.incoming]
        if holder is None or holder.id != swap.out:
            moved = "".join(
                f". {swap.out} is now in slot {n}" for n, pick in picks.items() if pick.id == swap.out
            )
            if holder is None:
                return f"the slots are 1 to {len(picks)}{moved}"
            return (
                f"the slot holds {holder.id}, not {swap.out}. A reject or a change of rule reruns the walk "
                f"and can move slots, so after review use a swap alone{moved}"
            )
        if incoming.category != holder.category:
            return f"it is of '{incoming.category}', and the slot of '{holder.category}'"
        return "it is a final already" if incoming.id in chosen.entries else None

    def _removal_refusals(self, removed: Sequence[Pick], finals: Sequence[Pick]) -> Iterator[str]:
        for pick in removed:
            if not self._rule.takes_all(pick.category):
                yield (
                    f"The removal of {pick.id} is refused: '{pick.category}' has a fixed count. Swap it out "
                    f"of slot {pick.slot}, or give the category `count: all`."
                )
        filled = {pick.category for pick in finals}
        for category in filter(self._rule.takes_all, self._rule.counts):
            if category not in filled:
                yield (
                    f"The removals leave '{category}' with no final. Add candidates, or take the category "
                    "out of the manifest."
                )


def _filter_refusal(rule: Rule, swap: Swap, incoming: PoolEntry, limits: Sequence[Limit]) -> str | None:
    failed = failed_limits(incoming, limits)
    if not failed or (swap.under and admits(rule.relaxations[swap.under], incoming, limits)):
        return None
    fails = " and ".join(
        f"'{limit.filter}' ({show(incoming.number(limit.metric))}; needs {limit})" for limit in failed
    )
    if any(limit.filter in rule.screen_filters for limit in failed):
        return f"it fails {fails}. Choose another candidate"
    if swap.under:
        return f"it fails {fails}, which relaxation '{swap.under}' does not admit"
    return f"it fails {fails}. Name a relaxation that admits it with `under`"


def _funnel(members: Sequence[PoolEntry], limits: Sequence[Limit]) -> dict[str, int]:
    funnel = {"pool": len(members)}
    for name, bounds in groupby(limits, key=lambda limit: limit.filter):
        for limit in bounds:
            members = [entry for entry in members if limit.keeps(entry)]
        funnel[name] = len(members)
    return funnel


def _numbered(rule: Rule, walks: Sequence[Walk]) -> Iterator[Pick]:
    first_slot = 1
    for walk in walks:
        taken = (step for step in walk.steps.values() if step.by is None)
        for slot, step in enumerate(taken, first_slot):
            yield Pick(slot=slot, category=walk.category, id=step.id, relaxation=step.relaxation)
        count = rule.counts[walk.category]
        first_slot += len(walk.taken) if count == ALL else count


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
