"""The finals against real tissue and against their labels: the figures, and the sections that state them."""

from collections.abc import Iterator

from sgh_build.base.document import Alarm, Block, Cell, Heading, Paragraph, Strong, table
from sgh_build.base.text import listed, slots
from sgh_build.gates.evidence import label_accuracy, next_category
from sgh_build.instruments import LABEL, MIN_LABEL_PATIENTS
from sgh_build.pipeline.stages.realism import compare_with_real
from sgh_build.pipeline.stages.run import BuildOutcome
from sgh_build.report.realism import flattery_warning, realism_blocks, resting_on_features
from sgh_build.screens import EMBEDDING
from sgh_build.study.records.realism import FinalsRealism, LabelResult
from sgh_build.study.records.report_data import ReportData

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
