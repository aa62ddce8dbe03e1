"""The answer in a sentence and a table, for the top of the report and for the terminal."""

from collections.abc import Iterator
from decimal import Decimal

from sgh_build.base.text import listed, percent
from sgh_build.commands.evaluate.result import (
    BETTER,
    ArmResult,
    Estimate,
    Evaluation,
    decimals,
    held_out,
    medians_of,
)
from sgh_build.report.document import Alarm, Cell, Strong

REAL = "real, held out"


def figure(value: float | None, metric: str = "") -> Decimal | None:
    """With the metric's decimals, or with those of a share."""
    return None if value is None else Decimal(f"{value:z.{decimals(metric)}f}")


def percentage(share: float | None) -> str | None:
    return None if share is None else percent(figure(share))


def with_interval(estimate: Estimate, metric: str = "", sign: str = "+") -> str:
    value, low, high = (figure(it, metric) for it in (estimate.value, estimate.low, estimate.high))
    return f"{value:{sign}}" + ("" if low is None else f" ({low:{sign}} to {high:{sign}})")


def verdict(found: Evaluation) -> tuple[str, list[str]]:
    """A headline, and the reasons for it."""
    aside = [f"{it.name} is set aside: {listed(it.set_aside)}." for it in found.arms if it.set_aside]
    if not found.arms:
        return "There is no usable image to compare.", []
    if found.preferred is None:
        return "No arm can be preferred.", aside or [f"None has {' or '.join(BETTER)} to rank it by."]
    best = found.arms[0]
    axis = next(it for it in found.axes if it in best.medians)
    reasons = [
        f"{best.name} has the best median {axis}, {figure(best.medians[axis], axis)}"
        + (", of the arms that are not set aside." if aside else ".")
    ]
    if found.lead is None:
        return f"{best.name} is the only arm in the running.", [*_doubts(found, best), *aside]
    lead = found.lead.differences.get(axis)
    is_clear = lead is not None and lead.side() == BETTER[axis]
    if lead:
        reasons.append(
            f"Against {found.lead.against}, the next best, it differs by {with_interval(lead, axis)}"
            + (", which is a clear lead." if is_clear else ", which does not show that it is better.")
        )
        if unpaired := found.lead.by_median:
            reasons.append(
                f"For {unpaired:,} of its images {found.lead.against} has none on the same cartoon, so that "
                "difference falls back to the group's median."
            )
    headline = f"Prefer {best.name}." if is_clear else f"{best.name} leads, but not clearly."
    return headline, [*reasons, *_doubts(found, best), *aside]


def _doubts(found: Evaluation, best: ArmResult) -> Iterator[str]:
    if absent := sorted({it for arm in found.arms for it in arm.categories} - {*best.categories}):
        yield f"It has no image of {listed(absent)}."
    if best.failing:
        yield f"Of its images, {best.failing} would fail a screen."
    if best.layout.follows in ("donor", "both"):
        yield "It takes its layout from real fields."
    elif best.layout.follows == "neither":
        yield "Its layout does not follow its drawing."
    if best.realism.auc and best.realism.auc.side(0.5) > 0:
        yield f"A classifier still tells it from real fields (AUC {figure(best.realism.auc.value)})."


def glance(found: Evaluation) -> tuple[list[str], list[list[Cell]]]:
    """The headers and rows of one table. A column that no arm has is left out."""
    rows = [_row(found, arm) for arm in found.arms]
    if real := held_out(found.real):
        medians, auc = medians_of(real, found.axes), found.real_realism.auc
        rows.append({"arm": REAL, "images": len(real), "AUC": figure(auc.value) if auc else None})
        rows[-1].update((axis, figure(value, axis)) for axis, value in medians.items())
    headers = (
        [it for it in rows[0] if any(row[it] is not None for row in rows[: len(found.arms)])] if rows else []
    )
    return headers, [[row.get(it) for it in headers] for row in rows]


def _row(found: Evaluation, arm: ArmResult) -> dict[str, Cell]:
    def count(faulty: int) -> Cell:
        return Alarm(f"{faulty:,}") if faulty else 0

    standing = "front" if arm.on_front else "beaten" if found.axes else None
    return {
        "arm": Strong(arm.name) if arm.name == found.preferred else arm.name,
        "standing": Alarm("set aside") if arm.set_aside else standing,
        "images": arm.images,
        **{axis: figure(arm.medians.get(axis), axis) for axis in found.axes},
        "in envelope": percentage(arm.within_envelope),
        "AUC": figure(arm.realism.auc.value) if arm.realism.auc else None,
        "fail a screen": count(arm.failing) if arm.screens else None,
        "near-copies": count(len(arm.similarity.near_copies)) if arm.similarity else None,
        "layout follows": arm.layout.follows,
    }
