"""The finals against real tissue and against their labels: the figures, and the sections that state them.

`evaluate` states its arms' figures with the same table.
"""

from collections.abc import Iterator, Mapping, Sequence

from sgh_build.base.document import Alarm, Block, Bullets, Cell, Heading, Paragraph, Strong, table
from sgh_build.base.text import listed, slots
from sgh_build.gates.evidence import label_accuracy, next_category
from sgh_build.instruments import LABEL, MIN_LABEL_PATIENTS, REALISM, TISSUE
from sgh_build.parts.declaration import Metric
from sgh_build.pipeline.stages.measurements import instruments_for, parts_for
from sgh_build.pipeline.stages.realism import compare_with_real
from sgh_build.pipeline.stages.run import BuildOutcome
from sgh_build.screens import EMBEDDING
from sgh_build.study.records.realism import FinalsRealism, LabelResult, Realism
from sgh_build.study.records.report_data import ReportData

REAL_LABEL = "real, held out"

_MARGIN = LABEL.metrics[0].name
_UNMEASURED = f"it needs training references from {MIN_LABEL_PATIENTS} patients, in two categories"


def finals_realism(outcome: BuildOutcome) -> FinalsRealism:
    """Compare the finals, before any overlay, with the training references."""
    study = outcome.decision.study
    use_encoder = any(setup.part is EMBEDDING for setup in study.setups.screens)
    finals = sorted((final.source for final in outcome.finals), key=lambda image: image.id)
    found = compare_with_real(outcome.decision.measurements, {"finals": finals}, use_encoder=use_encoder)
    return FinalsRealism(
        encoder=found.encoder,
        chosen_on=resting_on_features(study.origins.measured, found.encoder),
        finals=found.sets["finals"],
        heldout=found.heldout,
    )


def resting_on_features(metrics: Sequence[str], encoder: str | None) -> list[str]:
    """Return those of some metrics that come from the encoder, or from the tissue features without one."""
    return [
        name
        for name in metrics
        if (EMBEDDING in parts_for([name]) if encoder else TISSUE in instruments_for([name]))
    ]


def label_results(outcome: BuildOutcome) -> Iterator[LabelResult]:
    """Yield each category's result, if there are several categories."""
    study = outcome.decision.study
    if len(study.manifest.categories) < 2 or _MARGIN in study.origins.declared:
        return
    for category in study.manifest.categories:
        finals = [final for final in outcome.provenance if final.category == category]
        accuracy = next(filter(None, map(label_accuracy, finals)), None)
        reasons = (final.values[_MARGIN].missing for final in finals if _MARGIN in final.values)
        yield LabelResult(
            category=category,
            missing=None if accuracy else next(reasons, _UNMEASURED),
            accuracy=accuracy,
            flagged={final.slot: other for final in finals if (other := next_category(final))},
        )


def realism_section(report: ReportData) -> Iterator[Block]:
    if report.realism is None:
        return
    finals, heldout = report.realism.finals, report.realism.heldout
    yield Heading("The set against real tissue")
    if not finals.intervals:
        yield Paragraph((Strong("Not measurable:"), f"{next(iter(finals.missing.values()))}."))
        return
    if finals.is_further_than(heldout):
        yield Paragraph(
            Strong("The finals lie further from the training references than held-out tissue does.")
        )
    yield from realism_blocks({"finals": finals}, heldout, report.realism.encoder)
    if others := [name for name in report.categories if name not in finals.categories]:
        yield Paragraph(f"Left out, for too few finals or training references: {listed(others)}.")
    if chosen_on := report.realism.chosen_on:
        yield flattery_warning("The rule chose", chosen_on, report.realism.encoder)


def flattery_warning(who_chose: str, metrics: Sequence[str], encoder: str | None) -> Paragraph:
    advice = "" if encoder else " For other features, name an encoder under the embedding screen."
    return Paragraph(
        (
            Strong(f"{who_chose} on these very features,"),
            f"through {listed(metrics)}. So the figures are no independent evidence.{advice}",
        )
    )


def realism_blocks(sets: Mapping[str, Realism], heldout: Realism, encoder: str | None) -> Iterator[Block]:
    """Yield the table of some named sets beside the held-out references, and how to read it."""
    features = f"the features of the encoder {encoder}" if encoder else "the tissue features"
    yield Paragraph(
        f"Each row is set against the training references, category by category, on {features}. The held-out "
        "fields show what real tissue scores. In brackets is a 95% interval by patient. Images that copy or "
        "redraw the references score well here, so read this with the screens."
    )
    named = [(REAL_LABEL, heldout), *sets.items()]
    shown = [metric for metric in REALISM.metrics if any(metric.name in each.intervals for _, each in named)]
    rows: list[list[Cell]] = [
        [name, each.images or None, *(_with_interval(each, metric) for metric in shown)]
        for name, each in named
    ]
    yield from table(["set", "images", *(metric.title for metric in shown)], rows, most=None)
    yield Bullets([(Strong(f"{metric.title}:"), metric.definition) for metric in shown])
    yield from map(Paragraph, why_not_measurable(dict(named)))
    if heldout.categories and (
        unlike := [name for name, each in sets.items() if each.categories not in ([], heldout.categories)]
    ):
        yield Paragraph(
            f"The held-out row is of {listed(heldout.categories)}. It is not like for like with "
            f"{listed(unlike)}, whose categories differ."
        )


def why_not_measurable(sets: Mapping[str, Realism]) -> Iterator[str]:
    """Yield a sentence for each reason why figures of some named sets are missing."""
    names: dict[tuple[str, str], list[str]] = {}
    for name, each in sets.items():
        for metric in REALISM.metrics:
            if reason := each.missing.get(metric.name):
                what = metric.title if each.intervals else "The comparison with real tissue"
                names.setdefault((what, reason), []).append(f"'{name}'")
    for (what, reason), lacking in names.items():
        yield f"{what} is not measurable for {listed(dict.fromkeys(lacking))}: {reason}."


def _with_interval(realism: Realism, metric: Metric) -> str:
    if metric.name not in realism.intervals:
        return "not measurable"
    form = "z.0%" if metric.unit == "share" else f"z.{min(metric.decimals, 2)}f"
    low, high = realism.intervals[metric.name]
    return f"{getattr(realism, metric.name):{form}} ({low:{form}} to {high:{form}})"


def label_section(report: ReportData) -> Iterator[Block]:
    if not report.labels:
        return
    yield Heading("Labels")
    if rows := [_label_row(result) for result in report.labels if result.accuracy]:
        yield Paragraph(
            f"{_MARGIN} is how much more a final looks like its own category than like the next, by the "
            "tissue features of the training references. Below 0 it is flagged. Held-out fields show how far "
            "to trust that. It can follow a laboratory's stain as well as the tissue, and is no diagnosis."
        )
        headers = ["category", "finals flagged", "held-out fields recognised", "wrong labels flagged"]
        yield from table(headers, rows, most=None)
    by_reason: dict[str, list[str]] = {}
    for result in report.labels:
        if result.missing:
            by_reason.setdefault(result.missing, []).append(result.category)
    for reason, categories in by_reason.items():
        yield Paragraph(f"{_MARGIN} is not measurable for {listed(categories)}: {reason}.")


def _label_row(result: LabelResult) -> list[Cell]:
    def share(part: int, whole: int) -> str | None:
        return f"{part:,} of {whole:,}" if whole else None

    assert result.accuracy
    by_other: dict[str, list[int]] = {}
    for slot, other in result.flagged.items():
        by_other.setdefault(other, []).append(slot)
    flagged = "; ".join(f"{slots(numbers)}, more like {other}" for other, numbers in by_other.items())
    return [
        result.category,
        Alarm(flagged) if flagged else "none",
        share(result.accuracy.heldout_recognised, result.accuracy.heldout_fields),
        share(result.accuracy.other_heldout_flagged, result.accuracy.other_heldout_fields),
    ]
