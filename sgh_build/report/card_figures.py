"""Works out the figures of a package's card, keeping to what may leave the project."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from statistics import mean

from sgh_build.instruments import LABEL, REALISM
from sgh_build.parts.declaration import FittedPart, InstrumentPart, Metric
from sgh_build.pipeline.stages.finals import SIGNER_METRICS, readings
from sgh_build.pipeline.stages.run import BuildOutcome
from sgh_build.study import catalog
from sgh_build.study.records.card import (
    LEAST_PATIENTS,
    MAX_METRICS,
    CardFigures,
    CardTerms,
    Comparison,
    Estimate,
    LabelTally,
    MetricTerm,
    RealSpread,
    ScreenTally,
    ScreenTerm,
    SetComparison,
    SetFigure,
)
from sgh_build.study.records.provenance import MetricReading
from sgh_build.study.records.realism import FinalsRealism, LabelAccuracy, Realism
from sgh_build.study.records.report_data import ReportData, Screening

_Field = tuple[str | None, str, Mapping[str, MetricReading]]
"""A held-out field's group, patient and values."""


def card_figures(outcome: BuildOutcome, report: ReportData) -> CardFigures:
    """Return the figures for the card of a build that has finals."""
    decision = outcome.decision
    study, manifest = decision.study, decision.study.manifest
    metrics = list(_stated_metrics(outcome))[:MAX_METRICS]
    heldout = [
        (
            manifest.shipped_name(entry.category),
            study.row_of(entry.id).group,
            readings(decision, entry, decision.image_set.references.get(entry.id)),
        )
        for entry in decision.pool.heldout
    ]
    assert report.realism
    return CardFigures(
        metrics=[metric.name for metric in metrics],
        chosen_on=[metric.name for metric in metrics if metric.name in study.origins.measured],
        comparisons=[each for metric in metrics for each in _comparisons(metric, outcome, heldout)],
        as_a_set=_as_a_set(report.realism),
        labels=_label_tally(outcome, report),
        screens=[_screen_tally(screening, outcome) for screening in report.screens],
        not_run={screen.name: screen.most_pairs for screen in report.not_run},
        candidates=report.candidates,
        arms=len(report.by_arm),
        declared_metrics=len(report.declared),
        rejects=len(manifest.rejects) + len(manifest.removals),
        kept_out=len(report.kept_out),
        with_heldout_donor=len(report.from_heldout),
        changed_after_results=any(caveat.topic == "hindsight" for caveat in report.caveats),
        terms=CardTerms(
            metrics={
                metric.name: MetricTerm(
                    title=metric.title,
                    unit=metric.unit,
                    meaning=metric.meaning.replace("`", ""),
                    decimals=metric.decimals,
                )
                for metric in (*metrics, *REALISM.metrics)
            },
            screens={
                screening.part.name: ScreenTerm(summary=screening.summary, cannot_show=screening.cannot_show)
                for screening in report.screens
            },
        ),
    )


def real_spread(by_patient: Sequence[Sequence[Decimal]], metric: Metric) -> RealSpread | None:
    """Return the range of some patients' values, or None if it could give a patient's away.

    A least or greatest value, a median and a quantile are each one field's own value, so none is used.
    """
    means = sorted(mean(values) for values in by_patient)
    if len(set(means)) < LEAST_PATIENTS:
        return None
    centre = mean(means)
    squares = sorted(mean([(value - centre) ** 2 for value in values]) for values in by_patient)
    reach = 2 * (sum(squares, Decimal(0)) / (len(means) - 1)).sqrt()
    low, high = centre - reach, centre + reach
    if metric.unit == "share":
        high = min(high, Decimal(1))
    if all(value >= 0 for values in by_patient for value in values):
        low = max(low, Decimal(0))
    return RealSpread(
        low=_rounded(low, metric),
        high=_rounded(high, metric),
        fields=sum(map(len, by_patient)),
        patients=len(by_patient),
    )


def _rounded(value: Decimal, metric: Metric) -> float:
    return float(f"{value:z.{metric.decimals}f}")


def _stated_metrics(outcome: BuildOutcome) -> Iterator[Metric]:
    """Yield what instruments measured for the rule or the signers. A screen's value tells of patients."""
    origins = outcome.decision.study.origins
    for name in dict.fromkeys([*origins.measured, *SIGNER_METRICS]):
        found = catalog.find_metric(name)
        is_measured = any(final.measured_value(name) is not None for final in outcome.provenance)
        if found and is_measured and isinstance(found[0], InstrumentPart | FittedPart):
            yield found[1]


def _comparisons(metric: Metric, outcome: BuildOutcome, heldout: Sequence[_Field]) -> Iterator[Comparison]:
    """Yield one for each group if each has enough patients, and else one for all finals together.

    Never both, since the difference between them would show a group with few patients.
    """
    manifest = outcome.decision.study.manifest
    finals: dict[str | None, list[Decimal]] = {}
    for final in outcome.provenance:
        if (value := final.measured_value(metric.name)) is not None:
            finals.setdefault(manifest.shipped_name(final.category), []).append(value)
    spreads = {
        group: _spread_of([field for field in heldout if field[0] == group], metric) for group in finals
    }
    if not all(spreads.values()):
        spreads = {None: _spread_of([field for field in heldout if field[0] in finals], metric)}
        finals = {None: [value for values in finals.values() for value in values]}
    for group, values in finals.items():
        real = spreads[group]
        sides = [real.side(float(value)) for value in values] if real else []
        yield Comparison(
            metric=metric.name,
            group=group,
            real=real,
            images=len(values),
            mean=_rounded(mean(values), metric) if len(values) > 1 else None,
            below=sides.count("below"),
            above=sides.count("above"),
        )


def _spread_of(fields: Sequence[_Field], metric: Metric) -> RealSpread | None:
    by_patient: dict[str, list[Decimal]] = {}
    for _, patient, values in fields:
        if (reading := values.get(metric.name)) and reading.value is not None:
            by_patient.setdefault(patient, []).append(reading.value)
    return real_spread(list(by_patient.values()), metric)


def _as_a_set(realism: FinalsRealism) -> SetComparison:
    def estimate(side: Realism, name: str) -> Estimate | None:
        return (getattr(side, name), *side.intervals[name]) if name in side.intervals else None

    finals, heldout = realism.finals, realism.heldout
    return SetComparison(
        figures=[
            SetFigure(
                metric=metric.name,
                finals=estimate(finals, metric.name),
                heldout=estimate(heldout, metric.name),
                missing=finals.missing.get(metric.name, ""),
            )
            for metric in REALISM.metrics
        ],
        images=finals.images,
        heldout_fields=heldout.images,
        by_encoder=realism.encoder is not None,
        is_chosen_on=bool(realism.chosen_on),
        is_like_for_like=heldout.categories in ([], finals.categories),
        is_further=finals.is_further_than(heldout),
    )


def _label_tally(outcome: BuildOutcome, report: ReportData) -> LabelTally | None:
    accuracies = [result.accuracy for result in report.labels if result.accuracy]
    if not accuracies:
        return None
    totals = {name: sum(getattr(each, name) for each in accuracies) for name in LabelAccuracy.model_fields}
    return LabelTally(
        images=sum(final.measured_value(LABEL.metrics[0].name) is not None for final in outcome.provenance),
        flagged=sum(len(result.flagged) for result in report.labels),
        accuracy=LabelAccuracy(**totals),
    )


def _screen_tally(screening: Screening, outcome: BuildOutcome) -> ScreenTally:
    with_findings = {*screening.with_findings, *screening.failed}
    unscreened = set(screening.unscreened) - with_findings
    searched = [
        final.screens[screening.part.name].searched_references
        for final in outcome.provenance
        if final.slot not in unscreened
    ]
    return ScreenTally(
        screen=screening.part.name,
        images=len(searched),
        references=min(searched, default=0),
        with_findings=len(with_findings),
    )
