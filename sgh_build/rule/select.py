"""The rule from end to end: filters, rank, the walk, relaxations, swaps."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from sgh_build.rule.limits import Limit, relaxed_limit, resolve_limits
from sgh_build.rule.model import Rule
from sgh_build.rule.order import ranked
from sgh_build.rule.pool import Entry, Pool
from sgh_build.rule.result import Concession, Pick, Selection, Skip
from sgh_build.rule.swaps import refusal, swapped_in
from sgh_build.rule.walk import Judge, Walk


def apply_rule(rule: Rule, pool: Pool) -> Selection:
    """Choose the finals. A short category or a refused swap is listed in the result's `faults`."""
    return apply_limits(rule, pool, resolve_limits(rule, pool.heldout))


def apply_limits(rule: Rule, pool: Pool, limits: Mapping[str, Sequence[Limit]]) -> Selection:
    """The same, with the bounds given as numbers."""
    judge = Judge.of(rule, pool.pair)
    entries = {entry.id: entry for entry in pool.candidates}
    funnel = {}
    walks: list[Walk] = []
    for category in rule.counts:
        members = ranked((it for it in pool.candidates if it.category == category), rule.criteria.rank)
        survivors, funnel[category] = _filtered(members, limits[category])
        walk = Walk(judge, category, members, limits[category], list(walks[-1].finals) if walks else [])
        walk.take_survivors(survivors)
        for name, relaxation in rule.relaxations.items():
            if relaxation.category == category and walk.short_by:
                walk.take_under(name, relaxation)
        walks.append(walk)

    before_swaps = list(_picks(rule, walks))
    finals, faults = before_swaps, [walk.shortfall() for walk in walks if walk.short_by]
    if not faults:
        finals, faults = _after_swaps(before_swaps, entries, pool.excluded, limits, judge)
    rungs = [rung for walk in walks for rung in walk.rungs.values()]
    return Selection(
        finals=finals,
        before_swaps=before_swaps,
        funnel=funnel,
        skipped=[Skip(id=rung.id, by=rung.by, relaxation=rung.relaxation) for rung in rungs if rung.by],
        rests_on=[name for name in rule.relaxations if any(pick.relaxation == name for pick in finals)],
        concessions=list(_concessions(rule, finals, entries, limits)),
        limits=[limit for category in limits.values() for limit in category],
        walk=rungs,
        excluded=dict(sorted(pool.excluded.items())),
        faults=faults,
    )


def _filtered(members: list[Entry], limits: Sequence[Limit]) -> tuple[list[Entry], dict[str, int]]:
    funnel = {"pool": len(members)}
    for name, bounds in groupby(limits, key=lambda limit: limit.filter):
        for limit in bounds:
            members = [entry for entry in members if limit.keeps(entry)]
        funnel[name] = len(members)
    return members, funnel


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
    limits: Mapping[str, Sequence[Limit]],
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
    rule: Rule, finals: Sequence[Pick], entries: Mapping[str, Entry], limits: Mapping[str, Sequence[Limit]]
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
