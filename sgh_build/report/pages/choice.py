"""The report's sections on how the finals were chosen."""

from collections.abc import Iterator

from sgh_build.records.account import Account, Standing, SwapCost
from sgh_build.report.document import (
    Block,
    Bullets,
    Cell,
    Gallery,
    Heading,
    Link,
    Paragraph,
    Picture,
    Strong,
    Words,
    left_out,
    table,
)
from sgh_build.report.pages.common import ACCOUNT, titled
from sgh_build.report.pages.figures import FUNNEL, FUNNEL_TITLE
from sgh_build.report.wording import aligned
from sgh_build.rule.limits import SYMBOLS
from sgh_build.rule.model import Constraint, RankStep
from sgh_build.rule.result import Rung
from sgh_build.values import counted, listed, show, slots

POOL = "selection/pool.csv"

_CATEGORY_COLUMNS = 6
_SWAPS_SHOWN = 20


def pool(account: Account) -> Iterator[Block]:
    yield Heading("Pool")
    yield Paragraph(
        (
            "An arm is one way of making images, and its provenance class says what it takes from real "
            "fields. Every candidate, with its values and what became of it, is in",
            Link(f"{POOL}.", POOL),
        )
    )
    categories = list(account.categories) if 1 < len(account.categories) <= _CATEGORY_COLUMNS else []
    counts = [*categories, "candidates", "pass every filter", "finals"]
    for names, tallies in ((["arm", "class"], account.by_arm), (["class"], account.by_class)):
        rows: list[list[Cell]] = [
            [
                *[it.name, ", ".join(it.classes)][: len(names)],
                *(it.by_category[name] for name in categories),
                *(it.candidates, it.passing, it.finals),
            ]
            for it in tallies
        ]
        yield from table([*names, *counts], rows, rest_in=ACCOUNT)
    if account.excluded:
        yield Heading("Excluded", 3)
        yield Paragraph(f"{counted(len(account.excluded), 'more candidate')} never entered the pool.")
        yield from table(["candidate", "why"], list(account.excluded.items()), rest_in=POOL)


def funnel(account: Account) -> Iterator[Block]:
    yield Heading("Funnel")
    if not account.limits:
        yield Paragraph("The rule has no filters, so every candidate was eligible.")
    yield Gallery([Picture(FUNNEL, FUNNEL_TITLE)])
    rows: list[list[Cell]] = []
    for category, stages in account.funnel.items():
        for place, (stage, left) in enumerate(stages.items()):
            limits = [it for it in account.limits_of(category) if it.filter == stage]
            bounds = " and ".join(f"{SYMBOLS[it.bound]} {show(it.value)}" for it in limits)
            keeps = f"{titled(account, limits[0].metric)} {bounds}" if limits else ""
            origin = "; ".join(dict.fromkeys(it.origin for it in limits))
            rows.append(["" if place else Strong(category), stage, keeps, origin, left])
    yield from table(["category", "filter", "keeps", "bound from", "left"], rows, rest_in=ACCOUNT)


def ladder(account: Account) -> Iterator[Block]:
    yield Heading("The ladder walked")
    order = ", then by ".join([*(_rank_step(account, it) for it in account.criteria.rank), "id"])
    yield Paragraph(
        f"Those that pass every filter are ranked by {order}, and taken in turn until the category is full."
    )
    if constraints := account.criteria.constraints:
        yield Paragraph("A candidate is skipped if taking it would break a constraint:")
        yield Bullets([(Strong(f"{name}:"), _constraint(account, it)) for name, it in constraints.items()])
    taken = {pick.id: pick.slot for pick in account.before_swaps}
    finals = {pick.id: pick.slot for pick in account.finals}
    rows: list[list[Cell]] = [
        [it.category, it.id, _step(it, taken, finals), _under(it)] for it in account.walk
    ]
    yield from table(["category", "candidate", "outcome", "relaxation"], rows, rest_in=ACCOUNT)
    yield from _relaxations(account)


def _rank_step(account: Account, step: RankStep) -> str:
    if isinstance(step.order, list):
        return f"{step.by} (in the order {listed(step.order)})"
    return f"{'lowest' if step.order == 'ascending' else 'highest'} {titled(account, step.by)}"


def _constraint(account: Account, it: Constraint) -> str:
    scope = "in the package" if it.scope == "package" else "in a category"
    if it.distinct:
        return f"no two finals {scope} have the same {it.distinct}."
    if it.pairwise:
        bounds = " and ".join(f"{SYMBOLS[side]} {show(bound)}" for side, bound in it.bounds())
        return f"any two finals {scope} have {titled(account, it.pairwise)} {bounds}."
    where = " and ".join(f"{name} {' or '.join(values)}" for name, values in it.where.items())
    return f"at most {counted(it.at_most or 0, 'final')} {scope} with {where}."


def _step(rung: Rung, taken: dict[str, int], finals: dict[str, int]) -> Words:
    if rung.by:
        return f"{'rejected' if rung.by == 'reject' else f'skipped by {rung.by}'}: {rung.why}"
    slot = taken[rung.id]
    return Strong(f"taken for slot {slot}"), "" if finals.get(rung.id) == slot else "and later swapped out"


def _under(rung: Rung) -> str:
    return f"{rung.relaxation}, {show(rung.distance)} outside the bound" if rung.relaxation else ""


def _relaxations(account: Account) -> Iterator[Block]:
    rows: list[list[Cell]] = []
    for name, it in account.relaxations.items():
        reach = "until the category is full" if it.by is None else f"by {show(it.by)}"
        resting = [made.slot for made in account.concessions if made.relaxation == name]
        use = Strong(slots(resting)) if resting else "none"
        rows.append([name, f"{it.bound} of {it.filter} in {it.category}, {reach}", use, it.reason])
    if rows:
        yield Heading("Relaxations", 3)
        yield Paragraph("Each is tried in turn, only if its category is still short or a swap names it.")
        yield from table(["relaxation", "moves", "finals that rest on it", "reason"], rows, rest_in=ACCOUNT)


def by_hand(account: Account) -> Iterator[Block]:
    yield Heading("Swaps and rejects")
    if not account.swaps and not account.rejects:
        yield Paragraph("None. The rule alone chose the finals.")
    for cost in account.swaps[:_SWAPS_SHOWN]:
        yield from _swap(account, cost)
    yield from left_out(len(account.swaps), ACCOUNT, _SWAPS_SHOWN)
    if account.rejects:
        reached = {it.id for it in account.skipped}
        rows: list[list[Cell]] = [
            [it.candidate, it.reason, "yes" if it.candidate in reached else "no"] for it in account.rejects
        ]
        yield Heading("Rejects", 3)
        yield from table(["candidate", "reason", "reached by the walk"], rows, rest_in=ACCOUNT)


def _swap(account: Account, cost: SwapCost) -> Iterator[Block]:
    swap, sides = cost.swap, (cost.outgoing, cost.incoming)
    yield Heading(f"Swap in slot {swap.slot}", 3)
    yield Paragraph((Strong("Reason:"), swap.reason))
    rows: list[list[Cell]] = [
        ["candidate", *(it.id for it in sides), ""],
        ["class", *(it.provenance for it in sides), ""],
        ["place in rank", *(it.rank for it in sides), f"{cost.incoming.rank - cost.outgoing.rank:+}"],
        [
            "filters failed",
            *map(_failed, sides),
            f"admitted under {swap.under}" if cost.incoming.fails else "",
        ],
    ]
    for name, change in cost.changes.items():
        values = [it.values[name] for it in sides]
        shown = aligned([it for it in values if it is not None]) if change is not None else map(show, values)
        rows.append([titled(account, name), *shown, "" if change is None else f"{change:+f}"])
    yield from table(["", "out", "in", "cost"], rows, rest_in=ACCOUNT)


def _failed(standing: Standing) -> str:
    return listed(standing.fails) or "none"
