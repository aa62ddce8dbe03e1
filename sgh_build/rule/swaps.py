"""Replacing single finals after the walk."""

from collections.abc import Mapping, Sequence

from sgh_build.rule.limits import Limit, admits, failed_limits
from sgh_build.rule.model import Swap
from sgh_build.rule.pool import Entry
from sgh_build.rule.result import Pick
from sgh_build.rule.walk import Judge
from sgh_build.values import show


def swapped_in(swap: Swap, entry: Entry, limits: Sequence[Limit]) -> Pick:
    relaxation = swap.under if failed_limits(entry, limits) else None
    return Pick(slot=swap.slot, category=entry.category, id=entry.id, relaxation=relaxation)


def refusal(
    swap: Swap,
    picks: Mapping[int, Pick],
    entries: Mapping[str, Entry],
    limits: Mapping[str, Sequence[Limit]],
    judge: Judge,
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


def _filter_refusal(swap: Swap, incoming: Entry, limits: Sequence[Limit], judge: Judge) -> str | None:
    failed = failed_limits(incoming, limits)
    if not failed or (swap.under and admits(judge.rule.relaxations[swap.under], incoming, limits)):
        return None
    fails = " and ".join(f"'{it.filter}' ({show(incoming.number(it.metric))}; needs {it})" for it in failed)
    if any(limit.filter in judge.rule.firm for limit in failed):
        return f"it fails {fails}. Choose another candidate"
    if swap.under:
        return f"it fails {fails}, which relaxation '{swap.under}' does not admit"
    return f"it fails {fails}. Name a relaxation that admits it with `under`"
