"""The swaps that would replace rejected images. They are only proposed: no signature alters a selection."""

from dataclasses import dataclass, replace

from sgh_build.gates.report import GateReport
from sgh_build.rule.alternatives import WouldFail, alternatives, smallest_relaxation
from sgh_build.rule.model import Relaxation, Rule, Swap
from sgh_build.rule.pool import Pool
from sgh_build.rule.select import apply_rule


@dataclass(frozen=True)
class Replacements:
    swaps: list[Swap]
    relaxations: dict[str, Relaxation]
    """Those that the swaps need, and the manifest lacks."""
    unfilled: list[int]
    """The slots that no candidate can take."""


def rejected_slots(report: GateReport) -> dict[int, str]:
    """The signers' reasons, by slot."""
    reasons: dict[int, list[str]] = {}
    for state in report.gates:
        for item in state.items:
            # No swap helps against lost pixels, since its image could not be compared with them either.
            rejections = [
                rejection
                for rejection in item.rejections
                if rejection.pixels and rejection.reach != "uncompared"
            ]
            if item.slot and rejections:
                notes = "; ".join(" ".join(rejection.note.split()) for rejection in rejections)
                reasons.setdefault(item.slot, []).append(f"Rejected at {state.gate.name}: {notes}")
    return {slot: " ".join(reasons[slot]) for slot in sorted(reasons)}


def replacements(rule: Rule, pool: Pool, reasons: dict[int, str], would_fail: WouldFail) -> Replacements:
    """The best swap for each slot, given those before it, so that all can be made together."""
    found = Replacements([], {}, [])
    for slot, reason in reasons.items():
        so_far = replace(
            rule, swaps=[*rule.swaps, *found.swaps], relaxations={**rule.relaxations, **found.relaxations}
        )
        offered = alternatives(so_far, pool, apply_rule(so_far, pool), slot, most=1, would_fail=would_fail)
        if not offered.alternatives:
            found.unfilled.append(slot)
            continue
        [best] = offered.alternatives
        if best.is_new and best.relaxation and best.outside:
            entry = next(it for it in pool.candidates if it.id == best.id)
            found.relaxations[best.relaxation] = smallest_relaxation(entry, best.outside)
        swap = {
            "slot": slot,
            "out": offered.holder.id,
            "in": best.id,
            "under": best.relaxation,
            "reason": reason,
        }
        found.swaps.append(Swap.model_validate(swap))
    return found
