"""What could take a slot, and at what cost."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import count
from typing import TypeAlias

from pydantic import Field

from sgh_build.errors import BadInput
from sgh_build.rule.limits import Limit, admits, failed_limits
from sgh_build.rule.model import Relaxation, Rule, Swap
from sgh_build.rule.order import ranked
from sgh_build.rule.pasting import REASON_WANTED, swap_yaml
from sgh_build.rule.pool import Entry, Pool
from sgh_build.rule.result import Pick, Selection
from sgh_build.rule.walk import Judge
from sgh_build.values import EXACT, Model, Number

WouldFail: TypeAlias = Callable[[str, Iterable[str]], bool]
"""Whether a candidate would fail a check as a final beside some others. All are given by id."""


class Change(Model):
    """One metric of the outgoing and the incoming candidate."""

    before: Number | None
    after: Number | None

    @property
    def step(self) -> Decimal | None:
        return None if self.before is None or self.after is None else EXACT.subtract(self.after, self.before)


class Alternative(Model):
    """A swap that the rule would accept."""

    id: str
    outside: Limit | None = Field(description="The one bound that it fails, if any.")
    distance: Number | None
    relaxation: str | None = Field(description="The relaxation that admits it.")
    is_new: bool = Field(description="Whether that relaxation must first be added.")
    changes: dict[str, Change]
    paste: str = Field(description="The lines to add to the manifest.")


class Alternatives(Model):
    holder: Pick
    alternatives: list[Alternative] = Field(description="Survivors by rank, then the others, nearest first.")
    undecided: list[str] = Field(description="Passed over, because a pairwise value is not to be had.")


def alternatives(
    rule: Rule,
    pool: Pool,
    selection: Selection,
    slot: int,
    *,
    most: int = 5,
    reason: str = REASON_WANTED,
    would_fail: WouldFail = lambda name, beside: False,
) -> Alternatives:
    """The best swaps for a slot. None would fail a check, or was swapped out before."""
    holder = next((pick for pick in selection.finals if pick.slot == slot), None)
    if holder is None:
        raise BadInput(f"No final holds slot {slot}. The slots are 1 to {sum(rule.counts.values())}.")
    entries = {entry.id: entry for entry in pool.candidates}
    others = [entries[pick.id] for pick in selection.finals if pick is not holder]
    used = {pick.id for pick in selection.finals} | {swap.out for swap in rule.swaps}
    members = (it for it in pool.candidates if it.category == holder.category and it.id not in used)
    limits, judge = selection.limits_of(holder.category), Judge.of(rule, pool.pair)
    found: list[Alternative] = []
    undecided = []
    for entry, outside in _nearest_first(ranked(members, rule.criteria.rank), limits):
        if len(found) == most:
            break
        if outside and outside.filter in rule.firm:
            continue
        try:
            if judge.block(entry, others) is None and not would_fail(
                entry.id, (final.id for final in others)
            ):
                found.append(_alternative(rule, holder, entries[holder.id], entry, outside, limits, reason))
        except BadInput:
            undecided.append(entry.id)
    return Alternatives(holder=holder, alternatives=found, undecided=undecided)


def _nearest_first(members: Sequence[Entry], limits: Sequence[Limit]) -> Iterator[tuple[Entry, Limit | None]]:
    """Distances on different metrics are compared as shares of their bounds."""
    near: list[tuple[Decimal, Entry, Limit]] = []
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
    outgoing: Entry,
    entry: Entry,
    outside: Limit | None,
    limits: Sequence[Limit],
    reason: str,
) -> Alternative:
    name, new = relaxation_for(rule, entry, outside, limits) if outside else (None, None)
    swap = Swap.model_validate(
        {"slot": holder.slot, "out": holder.id, "in": entry.id, "under": name, "reason": reason}
    )
    metrics = dict.fromkeys([*(step.by for step in rule.criteria.rank), *(limit.metric for limit in limits)])
    changes = {name: Change(before=outgoing.number(name), after=entry.number(name)) for name in metrics}
    return Alternative(
        id=entry.id,
        outside=outside,
        distance=outside.distance(entry) if outside else None,
        relaxation=name,
        is_new=new is not None,
        changes={name: it for name, it in changes.items() if (it.before, it.after) != (None, None)},
        paste=swap_yaml(swap, new),
    )


def relaxation_for(
    rule: Rule, entry: Entry, limit: Limit, limits: Sequence[Limit]
) -> tuple[str, Relaxation | None]:
    """The name of a relaxation that admits an entry, and the smallest such one if the rule has none."""
    for name, relaxation in rule.relaxations.items():
        if admits(relaxation, entry, limits):
            return name, None
    stem = f"{limit.category}-{limit.filter}"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in rule.relaxations), smallest_relaxation(entry, limit)


def smallest_relaxation(entry: Entry, limit: Limit) -> Relaxation:
    distance = limit.distance(entry) or Decimal(0)
    if limit.bound in ("above", "below"):  # It must move past the value: by one in the last place written.
        distance = EXACT.add(distance, Decimal(1).scaleb(int(distance.as_tuple().exponent)))
    return Relaxation(
        category=limit.category, filter=limit.filter, bound=limit.bound, by=distance, reason=REASON_WANTED
    )
