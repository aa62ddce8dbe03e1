"""The rule from end to end: filters, rank, the walk, relaxations, swaps."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from sgh_build.rule.limits import Limit, Limits, relaxed_limit, resolve_limits
from sgh_build.rule.model import Rule
from sgh_build.rule.order import ranked
from sgh_build.rule.pool import Entry, Pool
from sgh_build.rule.result import Concession, Pick, Selection, Skip
from sgh_build.rule.swaps import refusal, swapped_in
from sgh_build.rule.walk import Judge, Walk


def apply_rule(rule: Rule, pool: Pool) -> Selection:
    """Choose the finals. A short category or a refused swap is listed in the result's `faults`."""
    limits, chooser = resolve_limits(rule, pool.heldout), Chooser(rule, pool)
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


class Chooser:
    """A pool in rank order, which can then be walked under any bounds at little cost."""

    def __init__(self, rule: Rule, pool: Pool) -> None:
        self._rule, self._excluded, self._judge = rule, pool.excluded, Judge.of(rule, pool.pair)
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


def _funnel(members: Sequence[Entry], limits: Sequence[Limit]) -> dict[str, int]:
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
    entries: Mapping[str, Entry],
    excluded: Mapping[str, str],
    limits: Limits,
    judge: Judge,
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
    rule: Rule, finals: Sequence[Pick], entries: Mapping[str, Entry], limits: Limits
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
