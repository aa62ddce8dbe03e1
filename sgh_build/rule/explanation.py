"""Why one candidate is in or out."""

from collections.abc import Sequence

from pydantic import Field

from sgh_build.errors import BadInput
from sgh_build.rule.alternatives import smallest_relaxation
from sgh_build.rule.limits import Limit, admits, failed_limits
from sgh_build.rule.model import Relaxation, Rule
from sgh_build.rule.order import ranked
from sgh_build.rule.pool import Entry, Pool
from sgh_build.rule.result import Selection
from sgh_build.rule.walk import Judge
from sgh_build.values import Model, Number, show


class FilterCheck(Model):
    limit: Limit
    origin: str = Field(description="Where the bound comes from.")
    value: Number | None
    distance: Number | None = Field(description="How far outside the bound it lies. Negative inside.")
    passes: bool


class Rank(Model):
    place: int
    of: int = Field(description="The candidates of its category.")
    among_survivors: int | None = Field(description="Its place among those that pass every filter.")
    keys: dict[str, str] = Field(description="Its value at each step of the rank.")


class Explanation(Model):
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
        None, description="Null unless it fails exactly one bound."
    )


def explain(rule: Rule, pool: Pool, selection: Selection, name: str) -> Explanation:
    """`name` is the id of a candidate in the pool, or of one that was excluded."""
    if name in selection.excluded:
        return Explanation(
            id=name, slot=None, verdict=f"It never entered the pool: {selection.excluded[name]}"
        )
    entry = next(entry for entry in pool.candidates if entry.id == name)
    limits = selection.limits_of(entry.category)
    failed = failed_limits(entry, limits)
    verdict, blocked_by = _verdict(rule, pool, selection, entry, failed)
    can_be_admitted = (
        len(failed) == 1 and failed[0].filter not in rule.firm and failed[0].distance(entry) is not None
    )
    return Explanation(
        id=name,
        slot=next((pick.slot for pick in selection.finals if pick.id == name), None),
        verdict=verdict,
        filters=[
            FilterCheck(
                limit=it,
                origin=it.origin,
                value=entry.number(it.metric),
                distance=it.distance(entry),
                passes=it.keeps(entry),
            )
            for it in limits
        ],
        rank=_rank(rule, pool, entry, limits),
        blocked_by=blocked_by,
        admitted_by=[
            key for key, relaxation in rule.relaxations.items() if admits(relaxation, entry, limits)
        ],
        smallest_relaxation=smallest_relaxation(entry, failed[0]) if can_be_admitted else None,
    )


def _rank(rule: Rule, pool: Pool, entry: Entry, limits: Sequence[Limit]) -> Rank:
    order = ranked((it for it in pool.candidates if it.category == entry.category), rule.criteria.rank)
    ahead = order[: order.index(entry)]
    survivors_ahead = sum(not failed_limits(other, limits) for other in ahead)
    return Rank(
        place=len(ahead) + 1,
        of=len(order),
        among_survivors=None if failed_limits(entry, limits) else survivors_ahead + 1,
        keys={step.by: show(entry.values.get(step.by)) for step in rule.criteria.rank},
    )


def _verdict(
    rule: Rule, pool: Pool, selection: Selection, entry: Entry, failed: Sequence[Limit]
) -> tuple[str, str | None]:
    if pick := next((pick for pick in selection.finals if pick.id == entry.id), None):
        how = "" if pick in selection.before_swaps else " by a swap"
        under = f", under the relaxation '{pick.relaxation}'" if pick.relaxation else ""
        return f"It holds slot {pick.slot}{how}{under}.", None
    if swap := next((swap for swap in reversed(rule.swaps) if swap.out == entry.id), None):
        return f"It was swapped out of slot {swap.slot}: {swap.reason}", None
    if rung := next((rung for rung in selection.walk if rung.id == entry.id and rung.by), None):
        return f"The walk reached it, and skipped it by '{rung.by}': {rung.why}", rung.by
    if failed:
        names = " and ".join(dict.fromkeys(f"'{limit.filter}'" for limit in failed))
        return f"It fails {names}.{_no_relaxation(entry, failed)}", failed[0].filter
    passed_over = "It passes every filter, but its category was full before the walk reached it."
    finals = {pick.id for pick in selection.finals}
    try:
        block = Judge.of(rule, pool.pair).block(entry, [it for it in pool.candidates if it.id in finals])
    except BadInput:
        block = None
    return passed_over + (
        f" Beside the finals, '{block.by}' would stop it: {block.why}" if block else ""
    ), None


def _no_relaxation(entry: Entry, failed: Sequence[Limit]) -> str:
    if any(limit.distance(entry) is None for limit in failed):
        return " No relaxation admits a missing value."
    return " A relaxation lifts one bound only, so none can admit it." if len(failed) > 1 else ""
