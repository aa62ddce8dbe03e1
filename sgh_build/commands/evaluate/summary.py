"""An evaluation's answer in a sentence and a table, for the top of its page and for the terminal."""

from collections.abc import Iterator
from decimal import Decimal

from sgh_build.base.document import Alarm, Block, Cell, Heading, Notice, Paragraph, Strong, bullets, table
from sgh_build.base.text import listed, percent
from sgh_build.commands.evaluate.metrics import AXES, SHARE_DECIMALS, better_sign, sweep_metric
from sgh_build.commands.evaluate.result import ArmComparison, ArmResult, Estimate, Evaluation
from sgh_build.commands.evaluate.sweep import held_out, medians_of
from sgh_build.report.realism import REAL_LABEL
from sgh_build.study.records.realism import Realism

ONLY_DECLARED = "Every value is declared in a table. None was measured."

_LINES_SHOWN = 20


def terminal_summary(evaluation: Evaluation) -> Iterator[Block]:
    """Yield what the terminal shows: the verdict, the overview, and whatever was left out or lacking."""
    headline, reasons = verdict(evaluation)
    yield Notice(Strong(headline), reasons)
    if evaluation.arms:
        yield Heading("At a glance")
        yield from table(*overview_table(evaluation), group=lambda row: row[0] == REAL_LABEL)
    if evaluation.declared:
        yield Paragraph(ONLY_DECLARED)
    lists = {
        "Left out": [f"{record.name}: {record.problem}" for record in evaluation.left_out],
        "Kept, with a fault": evaluation.notes,
        "Lacking": list(dict.fromkeys(line for lines in evaluation.not_measured.values() for line in lines)),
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
    if evaluation.lead is None:
        return f"{best.name} is the only arm in the running.", [*_doubts(evaluation, best), *aside]
    axis = next(metric for metric in evaluation.axes if metric in best.medians)
    lead = evaluation.lead.differences.get(axis)
    is_clear = lead is not None and lead.side() == better_sign(axis)
    headline = f"Prefer {best.name}." if is_clear else f"{best.name} leads, but not clearly."
    reasons = _lead_in_words(evaluation, evaluation.lead, axis, is_clear=is_clear)
    return headline, [*reasons, *_doubts(evaluation, best), *aside]


def _lead_in_words(
    evaluation: Evaluation, lead: ArmComparison, axis: str, *, is_clear: bool
) -> Iterator[str]:
    best, second = evaluation.arms[:2]
    if (difference := lead.differences.get(axis)) is None:
        yield f"{best.name} and {second.name}, the next best, have no category in which both have {axis}."
        return
    names = [best.name, second.name]
    if any([shown.against, shown.arm] == names for shown in shown_comparisons(evaluation)):
        names, difference = names[::-1], difference.negated()
    yield (
        f"{second.name} is the next best. Like for like, the {axis} of {' minus that of '.join(names)} is "
        f"{with_interval(difference, axis)}, which "
        + (f"is a clear lead for {best.name}." if is_clear else f"does not show that {best.name} is better.")
    )
    if lead.by_median and evaluation.paired_by:
        yield (
            f"For {lead.by_median:,} of its images {second.name} has none of the same "
            f"{evaluation.paired_by}, so that difference falls back to the group's median."
        )
    if better_sign(axis) * (second.medians[axis] - best.medians[axis]) > 0:
        yield f"The median over all its images is better for {second.name}, but is not like for like."


def shown_comparisons(evaluation: Evaluation) -> list[ArmComparison]:
    """Return the comparisons that the page shows. No two arms are shown both ways round."""
    shown: list[ArmComparison] = []
    for comparison in sorted(evaluation.comparisons, key=lambda comparison: comparison.kind != "parent"):
        if not any(
            other.kind != comparison.kind
            and (other.against, other.arm) == (comparison.arm, comparison.against)
            for other in shown
        ):
            shown.append(comparison)
    return shown


def _doubts(evaluation: Evaluation, best: ArmResult) -> Iterator[str]:
    """Yield what speaks against the leading arm."""
    if absent := sorted(
        {category for arm in evaluation.arms for category in arm.categories} - {*best.categories}
    ):
        yield f"{best.name} has no image of {listed(absent)}."
    if best.failing:
        yield f"Of the images of {best.name}, {best.failing} would fail a screen."
    if best.layout.follows in ("donor", "both"):
        yield f"{best.name} takes its layout from real fields."
    elif best.layout.follows == "neither":
        yield f"The layout of {best.name} does not follow its label map."
    if best.realism.is_further_than(evaluation.real_realism):
        yield f"{best.name} still lies further from the training references than held-out tissue does."


def overview_table(evaluation: Evaluation) -> tuple[list[str], list[list[Cell]]]:
    """Return the headers and rows of the table of arms. A column that no arm has is left out."""
    rows = [_overview_row(evaluation, arm) for arm in evaluation.arms]
    if real := held_out(evaluation.real):
        rows.append({"arm": REAL_LABEL, "images": len(real), **_realism_cells(evaluation.real_realism)})
        rows[-1].update(
            (axis, figure(value, axis)) for axis, value in medians_of(real, evaluation.axes).items()
        )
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
        **_realism_cells(arm.realism),
        "fail a screen": count(arm.failing) if arm.screens else None,
        "near-copies": count(len(arm.similarity.near_copies)) if arm.similarity else None,
        "layout follows": arm.layout.follows,
    }


def _realism_cells(realism: Realism) -> dict[str, Cell]:
    distance = realism.kernel_distance
    return {"kernel distance": None if distance is None else Decimal(f"{distance:z.2f}")}


def figure(value: float | None, metric: str = "") -> Decimal | None:
    """Round a value to the metric's decimals. Without a metric, it is rounded as a share."""
    decimals = sweep_metric(metric).decimals if metric else SHARE_DECIMALS
    return None if value is None else Decimal(f"{value:z.{decimals}f}")


def percentage(share: float | None) -> str | None:
    return None if share is None else percent(figure(share))


def with_interval(estimate: Estimate, metric: str) -> str:
    """Format an estimate as `+0.5 (+0.2 to +0.9)`."""
    value, low, high = (figure(number, metric) for number in (estimate.value, estimate.low, estimate.high))
    return f"{value:+}" + ("" if low is None else f" ({low:+} to {high:+})")
