"""An evaluation's answer in a sentence and a table, for the top of its page and for the terminal."""

from collections.abc import Iterator
from decimal import Decimal

from sgh_build.base.document import Alarm, Block, Cell, Heading, Notice, Paragraph, Strong, bullets, table
from sgh_build.base.text import listed, percent
from sgh_build.commands.evaluate.metrics import AXES, SHARE_DECIMALS, better_sign, sweep_metric
from sgh_build.commands.evaluate.result import ArmResult, Estimate, Evaluation
from sgh_build.commands.evaluate.sweep import held_out, medians_of

REAL_LABEL = "real, held out"
ONLY_DECLARED = "Every value is declared in a table. None was measured."

_LINES_SHOWN = 20


def terminal_summary(evaluation: Evaluation) -> Iterator[Block]:
    """Yield what the terminal shows: the verdict, the overview, and whatever was left out or lacking."""
    headline, reasons = verdict(evaluation)
    yield Notice(Strong(headline), reasons)
    if evaluation.arms:
        yield Heading("At a glance")
        yield from table(*overview_table(evaluation))
    if evaluation.declared:
        yield Paragraph(ONLY_DECLARED)
    lists = {
        "Left out": [f"{record.name}: {record.problem}" for record in evaluation.left_out],
        "Kept, with a fault": evaluation.notes,
        "Lacking": list(dict.fromkeys(line for lines in evaluation.lacks.values() for line in lines)),
    }
    for title, lines in lists.items():
        if lines:
            yield Heading(title)
            yield from bullets(lines, most=_LINES_SHOWN)


def verdict(evaluation: Evaluation) -> tuple[str, list[str]]:
    """Return a headline, and the reasons for it."""
    aside = [f"{arm.name} is set aside: {listed(arm.set_aside)}." for arm in evaluation.arms if arm.set_aside]
    if not evaluation.arms:
        return "There is no usable image to compare.", []
    if evaluation.preferred is None:
        return "No arm can be preferred.", aside or [f"None has {' or '.join(AXES)} to rank it by."]
    best = evaluation.arms[0]
    axis = next(metric for metric in evaluation.axes if metric in best.medians)
    reasons = [
        f"{best.name} has the best median {axis}, {figure(best.medians[axis], axis)}"
        + (", of the arms that are not set aside." if aside else ".")
    ]
    if evaluation.lead is None:
        return f"{best.name} is the only arm in the running.", [*_doubts(evaluation, best), *aside]
    lead = evaluation.lead.differences.get(axis)
    is_clear = lead is not None and lead.side() == better_sign(axis)
    if lead:
        reasons.append(
            f"Against {evaluation.lead.against}, the next best, it differs by {with_interval(lead, axis)}"
            + (", which is a clear lead." if is_clear else ", which does not show that it is better.")
        )
        if unpaired := evaluation.lead.by_median:
            reasons.append(
                f"For {unpaired:,} of its images {evaluation.lead.against} has none on the same cartoon, "
                "so that difference falls back to the group's median."
            )
    headline = f"Prefer {best.name}." if is_clear else f"{best.name} leads, but not clearly."
    return headline, [*reasons, *_doubts(evaluation, best), *aside]


def _doubts(evaluation: Evaluation, best: ArmResult) -> Iterator[str]:
    """Yield what speaks against the leading arm."""
    if absent := sorted(
        {category for arm in evaluation.arms for category in arm.categories} - {*best.categories}
    ):
        yield f"It has no image of {listed(absent)}."
    if best.failing:
        yield f"Of its images, {best.failing} would fail a screen."
    if best.layout.follows in ("donor", "both"):
        yield "It takes its layout from real fields."
    elif best.layout.follows == "neither":
        yield "Its layout does not follow its label map."
    if best.realism.auc and best.realism.auc.side(0.5) > 0:
        yield f"A classifier still tells it from real fields (AUC {figure(best.realism.auc.value)})."


def overview_table(evaluation: Evaluation) -> tuple[list[str], list[list[Cell]]]:
    """Return the headers and rows of the table of arms. A column that no arm has is left out."""
    rows = [_overview_row(evaluation, arm) for arm in evaluation.arms]
    if real := held_out(evaluation.real):
        medians, auc = medians_of(real, evaluation.axes), evaluation.real_realism.auc
        rows.append({"arm": REAL_LABEL, "images": len(real), "AUC": figure(auc.value) if auc else None})
        rows[-1].update((axis, figure(value, axis)) for axis, value in medians.items())
    headers = (
        [header for header in rows[0] if any(row[header] is not None for row in rows[: len(evaluation.arms)])]
        if rows
        else []
    )
    return headers, [[row.get(header) for header in headers] for row in rows]


def _overview_row(evaluation: Evaluation, arm: ArmResult) -> dict[str, Cell]:
    def count(faulty: int) -> Cell:
        return Alarm(f"{faulty:,}") if faulty else 0

    standing = "front" if arm.on_front else "beaten" if evaluation.axes else None
    return {
        "arm": Strong(arm.name) if arm.name == evaluation.preferred else arm.name,
        "standing": Alarm("set aside") if arm.set_aside else standing,
        "images": arm.images,
        **{axis: figure(arm.medians.get(axis), axis) for axis in evaluation.axes},
        "in envelope": percentage(arm.within_envelope),
        "AUC": figure(arm.realism.auc.value) if arm.realism.auc else None,
        "fail a screen": count(arm.failing) if arm.screens else None,
        "near-copies": count(len(arm.similarity.near_copies)) if arm.similarity else None,
        "layout follows": arm.layout.follows,
    }


def figure(value: float | None, metric: str = "") -> Decimal | None:
    """Round a value to the metric's decimals. Without a metric, it is rounded as a share."""
    decimals = sweep_metric(metric).decimals if metric else SHARE_DECIMALS
    return None if value is None else Decimal(f"{value:z.{decimals}f}")


def percentage(share: float | None) -> str | None:
    return None if share is None else percent(figure(share))


def with_interval(estimate: Estimate, metric: str = "", sign: str = "+") -> str:
    """Format an estimate as `+0.5 (+0.2 to +0.9)`. An empty `sign` leaves out the plus signs."""
    value, low, high = (figure(number, metric) for number in (estimate.value, estimate.low, estimate.high))
    return f"{value:{sign}}" + ("" if low is None else f" ({low:{sign}} to {high:{sign}})")
