"""Why one candidate is in or out, and what could take a slot at what cost."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import count
from typing import ClassVar, TypeAlias

from pydantic import Field

from sgh_build.base.errors import BadInput
from sgh_build.base.text import show
from sgh_build.base.values import EXACT, Model, Number
from sgh_build.study.rule import (
    REASON_PLACEHOLDER,
    Relaxation,
    Removal,
    Rule,
    Swap,
    removals_yaml,
    swaps_yaml,
)
from sgh_build.study.rule.bounds import Limit, admits, failed_limits
from sgh_build.study.rule.constraints import ChosenFinals
from sgh_build.study.rule.pool import Pool, PoolEntry, ranked
from sgh_build.study.rule.result import Pick, Selection

WouldFail: TypeAlias = Callable[[str, Iterable[str]], bool]
"""Tells from their ids whether a candidate would fail a check if it were a final beside the others."""


class MetricChange(Model):
    """One metric of the outgoing and the incoming candidate."""

    before: Number | None
    after: Number | None

    @property
    def step(self) -> Decimal | None:
        """The incoming value less the outgoing one, or None if either is missing."""
        return None if self.before is None or self.after is None else EXACT.subtract(self.after, self.before)


class Alternative(Model):
    """A swap that the rule would accept."""

    id: str
    outside: Limit | None = Field(description="The one bound that it fails, if any.")
    distance: Number | None
    relaxation: str | None = Field(description="The relaxation that admits it.")
    is_new: bool = Field(description="Whether that relaxation must first be added.")
    changes: dict[str, MetricChange]
    paste: str = Field(description="The lines to add to the manifest.")


class Alternatives(Model):
    """The swaps that are possible for one slot."""

    holder: Pick
    alternatives: list[Alternative] = Field(
        description="Those that pass every filter, by rank, then those that fail one bound, nearest first."
    )
    undecided: list[str] = Field(
        description="Candidates that were passed over because a pairwise value is missing."
    )
    removal: str | None = Field(
        None,
        description="In a category with `count: all`, which has no spare to offer: the lines to add to the "
        "manifest to remove the final.",
    )

    rows_field: ClassVar[str] = "alternatives"


class Replacements(Model):
    """Swaps and removals for several slots, which the rule accepts together and in this order."""

    swaps: list[Swap]
    removals: list[Removal] = Field([], description="For the slots of categories with `count: all`.")
    relaxations: dict[str, Relaxation] = Field(description="Those that must be added for the swaps, by name.")
    unfilled: list[int] = Field(description="The slots for which no candidate was found.")
    paste: str = Field(description="The lines to add to the manifest. Empty if there are none.")


class FilterCheck(Model):
    """One bound, applied to one candidate."""

    limit: Limit
    origin: str = Field(description="Where the bound comes from.")
    value: Number | None
    distance: Number | None = Field(description="How far outside the bound it lies. Negative inside.")
    passes: bool


class Rank(Model):
    """A candidate's place in the rank order of its category."""

    place: int
    of: int = Field(description="How many candidates its category has.")
    among_survivors: int | None = Field(description="Its place among those that pass every filter.")
    keys: dict[str, str] = Field(description="Its value at each step of the rank.")


class Explanation(Model):
    """Why one candidate is or is not a final."""

    id: str
    slot: int | None
    verdict: str
    filters: list[FilterCheck] = []
    rank: Rank | None = None
    blocked_by: str | None = Field(
        None, description="`reject`, a constraint, or the first filter that it fails."
    )
    admitted_by: list[str] = Field([], description="The manifest's relaxations that admit it.")
    smallest_relaxation: Relaxation | None = Field(
        None, description="The least loosening that admits it. Null unless it fails exactly one bound."
    )

    rows_field: ClassVar[str] = "filters"


def alternatives(
    rule: Rule,
    pool: Pool,
    selection: Selection,
    slot: int,
    *,
    most: int = 5,
    reason: str = REASON_PLACEHOLDER,
    would_fail: WouldFail = lambda name, beside: False,
) -> Alternatives:
    """Return up to `most` of the best swaps for a slot.

    Candidates that would fail a check, or that were swapped out before, are not offered.
    """
    holder = holder_of(selection, slot)
    if rule.takes_all(holder.category):
        return removal_offer(holder, reason)
    entries = {entry.id: entry for entry in pool.candidates}
    others = [pick.id for pick in selection.finals if pick is not holder]
    used = {pick.id for pick in selection.finals} | {swap.out for swap in rule.swaps}
    used |= {removal.candidate for removal in rule.removals}
    members = (
        entry for entry in pool.candidates if entry.category == holder.category and entry.id not in used
    )
    limits = selection.limits_of(holder.category)
    # Swaps are made before removals, so removed finals still count for the constraints.
    chosen = ChosenFinals(
        rule, pool, (entries[name] for name in (*others, *(pick.id for pick in selection.removed)))
    )
    found: list[Alternative] = []
    undecided = []
    for entry, outside in _nearest_first(ranked(members, rule.criteria.rank), limits):
        if len(found) == most:
            break
        if outside and outside.filter in rule.screen_filters:
            continue
        try:
            if chosen.obstacle(entry) is None and not would_fail(entry.id, others):
                found.append(_alternative(rule, holder, entries[holder.id], entry, outside, limits, reason))
        except BadInput:
            undecided.append(entry.id)
    return Alternatives(holder=holder, alternatives=found, undecided=undecided)


def holder_of(selection: Selection, slot: int) -> Pick:
    """Return a slot's final, or raise `BadInput` if it has none."""
    if holder := next((pick for pick in selection.finals if pick.slot == slot), None):
        return holder
    if removed := next((pick for pick in selection.removed if pick.slot == slot), None):
        raise BadInput(f"No final holds slot {slot}, since `removals` lists {removed.id}.")
    raise BadInput(f"No final holds slot {slot}. The slots are 1 to {selection.last_slot}.")


def removal_offer(holder: Pick, reason: str = REASON_PLACEHOLDER) -> Alternatives:
    """Return what can be done with a final of a category with `count: all`."""
    removal = removals_yaml([Removal(candidate=holder.id, reason=reason)])
    return Alternatives(holder=holder, alternatives=[], undecided=[], removal=removal)


def replacements(
    rule: Rule, pool: Pool, selection: Selection, reasons: Mapping[int, str], *, would_fail: WouldFail
) -> Replacements:
    """Give each slot in `reasons` its best alternative beside the swaps before it, or else a removal.

    A slot without one is tried again after the others, since an outgoing final may have stood in the way.
    """
    swaps: list[Swap] = []
    added: dict[str, Relaxation] = {}
    entries = {entry.id: entry for entry in pool.candidates}
    finals = {pick.slot: pick for pick in selection.finals}
    holders = [finals[slot] for slot in sorted(reasons)]
    waiting = [pick.slot for pick in holders if not rule.takes_all(pick.category)]
    removals = [
        Removal(candidate=pick.id, reason=reasons[pick.slot])
        for pick in holders
        if rule.takes_all(pick.category)
    ]

    def fill(slot: int) -> bool:
        so_far = replace(rule, swaps=[*rule.swaps, *swaps], relaxations={**rule.relaxations, **added})
        present = selection.model_copy(update={"finals": list(finals.values())})
        for best in alternatives(so_far, pool, present, slot, most=1, would_fail=would_fail).alternatives:
            if best.outside and best.is_new:
                added[str(best.relaxation)] = smallest_relaxation(entries[best.id], best.outside)
            swaps.append(_swap(finals[slot], best.id, best.relaxation, reasons[slot]))
            finals[slot] = finals[slot].model_copy(update={"id": best.id, "relaxation": best.relaxation})
            return True
        return False

    while (unfilled := [slot for slot in waiting if not fill(slot)]) != waiting:
        waiting = unfilled
    blocks = [swaps_yaml(swaps, added) if swaps else "", removals_yaml(removals) if removals else ""]
    paste = "\n".join(filter(None, blocks))
    return Replacements(swaps=swaps, removals=removals, relaxations=added, unfilled=unfilled, paste=paste)


def _swap(holder: Pick, incoming: str, under: str | None, reason: str) -> Swap:
    keys = {"slot": holder.slot, "out": holder.id, "in": incoming, "under": under, "reason": reason}
    return Swap.model_validate(keys)


def _nearest_first(
    members: Sequence[PoolEntry], limits: Sequence[Limit]
) -> Iterator[tuple[PoolEntry, Limit | None]]:
    """Yield the entries that pass every bound, then those that fail one, each with that bound.

    Distances on different metrics are compared as shares of their bounds.
    """
    near: list[tuple[Decimal, PoolEntry, Limit]] = []
    for entry in members:
        failed = failed_limits(entry, limits)
        if not failed:
            yield entry, None
        elif len(failed) == 1 and (distance := failed[0].distance(entry)) is not None:
            near.append((distance / (abs(failed[0].value) or 1), entry, failed[0]))
    yield from ((entry, limit) for _, entry, limit in sorted(near, key=lambda item: item[0]))


def _alternative(
    rule: Rule,
    holder: Pick,
    outgoing: PoolEntry,
    entry: PoolEntry,
    outside: Limit | None,
    limits: Sequence[Limit],
    reason: str,
) -> Alternative:
    name, new = _relaxation_for(rule, entry, outside, limits) if outside else (None, None)
    swap = _swap(holder, entry.id, name, reason)
    metrics = dict.fromkeys([*(step.by for step in rule.criteria.rank), *(limit.metric for limit in limits)])
    changes = {name: MetricChange(before=outgoing.number(name), after=entry.number(name)) for name in metrics}
    return Alternative(
        id=entry.id,
        outside=outside,
        distance=outside.distance(entry) if outside else None,
        relaxation=name,
        is_new=new is not None,
        changes={
            name: change for name, change in changes.items() if (change.before, change.after) != (None, None)
        },
        paste=swaps_yaml([swap], {str(name): new} if new else {}),
    )


def _relaxation_for(
    rule: Rule, entry: PoolEntry, limit: Limit, limits: Sequence[Limit]
) -> tuple[str, Relaxation | None]:
    """Return the name of a relaxation that admits an entry, and that relaxation if the rule lacks it."""
    for name, relaxation in rule.relaxations.items():
        if admits(relaxation, entry, limits):
            return name, None
    stem = f"{limit.category}-{limit.filter}"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in rule.relaxations), smallest_relaxation(entry, limit)


def smallest_relaxation(entry: PoolEntry, limit: Limit) -> Relaxation:
    """Return the relaxation that loosens `limit` just enough to admit an entry."""
    distance = limit.distance(entry) or Decimal(0)
    if limit.bound in ("above", "below"):  # It must move past the value: by one in the last place written.
        distance = EXACT.add(distance, Decimal(1).scaleb(int(distance.as_tuple().exponent)))
    return Relaxation(
        category=limit.category,
        filter=limit.filter,
        bound=limit.bound,
        by=distance,
        reason=REASON_PLACEHOLDER,
    )


def explain(rule: Rule, pool: Pool, selection: Selection, name: str) -> Explanation:
    """Explain what became of the candidate with the id `name`, which is in the pool or was excluded."""
    if name in selection.excluded:
        return Explanation(
            id=name, slot=None, verdict=f"It never entered the pool: {selection.excluded[name]}"
        )
    entry = next(entry for entry in pool.candidates if entry.id == name)
    limits = selection.limits_of(entry.category)
    failed = failed_limits(entry, limits)
    verdict, blocked_by = _verdict(rule, pool, selection, entry, failed)
    can_be_admitted = (
        len(failed) == 1
        and failed[0].filter not in rule.screen_filters
        and failed[0].distance(entry) is not None
    )
    return Explanation(
        id=name,
        slot=next((pick.slot for pick in selection.finals if pick.id == name), None),
        verdict=verdict,
        filters=[
            FilterCheck(
                limit=limit,
                origin=limit.origin,
                value=entry.number(limit.metric),
                distance=limit.distance(entry),
                passes=limit.keeps(entry),
            )
            for limit in limits
        ],
        rank=_rank(rule, pool, entry, limits),
        blocked_by=blocked_by,
        admitted_by=[
            key for key, relaxation in rule.relaxations.items() if admits(relaxation, entry, limits)
        ],
        smallest_relaxation=smallest_relaxation(entry, failed[0]) if can_be_admitted else None,
    )


def _rank(rule: Rule, pool: Pool, entry: PoolEntry, limits: Sequence[Limit]) -> Rank:
    order = ranked(
        (other for other in pool.candidates if other.category == entry.category), rule.criteria.rank
    )
    ahead = order[: [other.id for other in order].index(entry.id)]
    survivors_ahead = sum(not failed_limits(other, limits) for other in ahead)
    return Rank(
        place=len(ahead) + 1,
        of=len(order),
        among_survivors=None if failed_limits(entry, limits) else survivors_ahead + 1,
        keys={step.by: show(entry.values.get(step.by)) for step in rule.criteria.rank},
    )


def _verdict(
    rule: Rule, pool: Pool, selection: Selection, entry: PoolEntry, failed: Sequence[Limit]
) -> tuple[str, str | None]:
    """Return a sentence on what became of an entry, and the name of what stopped it, if anything did."""
    if pick := next((pick for pick in selection.finals if pick.id == entry.id), None):
        how = "" if pick in selection.before_swaps else " by a swap"
        under = f", under the relaxation '{pick.relaxation}'" if pick.relaxation else ""
        return f"It holds slot {pick.slot}{how}{under}.", None
    if pick := next((pick for pick in selection.removed if pick.id == entry.id), None):
        reason = next(removal.reason for removal in rule.removals if removal.candidate == entry.id)
        return f"It was removed from slot {pick.slot}: {reason}", None
    if swap := next((swap for swap in reversed(rule.swaps) if swap.out == entry.id), None):
        return f"It was swapped out of slot {swap.slot}: {swap.reason}", None
    if step := next((step for step in selection.walk if step.id == entry.id and step.by), None):
        return f"The walk reached it, and skipped it by '{step.by}': {step.why}", step.by
    if failed:
        names = " and ".join(dict.fromkeys(f"'{limit.filter}'" for limit in failed))
        return f"It fails {names}.{_no_relaxation(entry, failed)}", failed[0].filter
    passed_over = "It passes every filter, but its category was full before the walk reached it."
    finals = {pick.id for pick in selection.finals}
    try:
        chosen = ChosenFinals(rule, pool, (other for other in pool.candidates if other.id in finals))
        obstacle = chosen.obstacle(entry)
    except BadInput:  # A pairwise value is missing, so there is nothing to add.
        obstacle = None
    if obstacle:
        return f"{passed_over} Beside the finals, '{obstacle.by}' would stop it: {obstacle.why}", None
    return passed_over, None


def _no_relaxation(entry: PoolEntry, failed: Sequence[Limit]) -> str:
    if any(limit.distance(entry) is None for limit in failed):
        return " No relaxation admits a missing value."
    return " A relaxation lifts one bound only, so none can admit it." if len(failed) > 1 else ""
