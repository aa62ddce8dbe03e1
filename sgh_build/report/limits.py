"""The caveats that follow from a report's data, and the measure of variety that one of them rests on."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from math import comb
from typing import TypeAlias

from sgh_build.base.text import counted, listed, percent, show, slots
from sgh_build.base.values import EXACT
from sgh_build.instruments import FEATURES
from sgh_build.protocol.history.log import LogEntry, log_entries
from sgh_build.report.metrics import metric_named
from sgh_build.screens import LAYOUT, REGIONS
from sgh_build.study.records.check_report import uncapped
from sgh_build.study.records.checks import (
    NOT_RULED_OUT,
    NOT_RUN,
    TWINS,
    UNSCREENED_REFERENCES,
    Caveat,
    CheckName,
    CheckOutcome,
    CheckResult,
)
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.report_data import RealRange, ReportData, Variety
from sgh_build.study.rule.bounds import median
from sgh_build.study.rule.result import Concession

LEAST_FINALS = 2
LEAST_HELDOUT = 3
FAR_MORE_ALIKE = Decimal("0.33")
"""The report warns of a variety up to this ratio."""

_LEAST_FEATURES = 10

_Values: TypeAlias = Mapping[str, Decimal | None]

_FEW_FIELDS = 19
"""Below this, a further real field falls outside the range of the others more than one time in ten."""

_CaveatTexts: TypeAlias = Iterator[tuple[str, str, str]]
"""Each caveat's topic, title and text."""

_VERBS = {"freeze": "frozen", "amend": "amended", "result": "judged"}
_UNLIKELY = Fraction(1, 20)


def caveats(report: ReportData, finals: Sequence[Provenance]) -> Iterator[Caveat]:
    """Yield the limits of a build that its readers should know, the most serious first."""
    for topic, title, text in chain(
        _unscreened(report),
        _not_searched(report),
        _inherited(finals),
        _allowed(finals),
        _not_measurable(report, finals),
        _not_run(report),
        _false_alarms(report),
        _assumed_scale(report),
        _overlays(finals),
        _declared(report),
        _missing(report),
        _relaxed(report),
        _overruled(report),
        _changed_after_results(report),
        _unlike_label(report),
        _unlike_real(report),
        _too_alike(report),
        _heldout_donors(report),
        _unknown_patients(report, finals),
        _few_fields(report),
        _sampled(report),
        _rights(report),
    ):
        yield Caveat(topic=topic, title=title, text=text)


def _unscreened(report: ReportData) -> _CaveatTexts:
    real = report.references
    if len(real.without_file) == real.total:
        why = "No reference has a file" if real.total else "The study names no references"
        yield "unscreened", "Nothing rules out a copy", f"{why}, so no final was compared with a real field."
        return
    if real.without_file:
        text = f"No file is named for {len(real.without_file):,} of {counted(real.total, 'reference')}"
        yield "without-file", "Some real fields were not searched", f"{text}; a copy of one would go unseen."


def _not_searched(report: ReportData) -> _CaveatTexts:
    for screen in report.screens:
        if screen.part.name == REGIONS.name and screen.not_searched:
            count = len(screen.not_searched) + screen.more_not_searched
            text = "A copy of these would go unseen, since they are too small or too flat"
            title = f"{counted(count, 'reference')} could not be searched"
            yield "not-searched", title, f"{text}: {screen.unsearched_in_words}."


def _not_run(report: ReportData) -> _CaveatTexts:
    for screen in report.not_run:
        how = f" To run it too, however long it takes, name {screen.metric} in the rule's filters or rank."
        yield (
            NOT_RUN,
            f"The {screen.name} screen did not run",
            f"{screen.why} The other screens ran on every final.{how * bool(screen.metric)}",
        )


def _false_alarms(report: ReportData) -> _CaveatTexts:
    if counts := [count for count in report.check_counts if count.kept_out and count.expected]:
        text = " ".join(
            f"'{count.check}' kept out {count.kept_out:,} of {counted(count.searched or 0, 'candidate')}, "
            f"and chance would give {count.expected_in_words}."
            for count in counts
        )
        yield "false-alarms", "Some that were kept out may be false alarms", text


def _inherited(finals: Sequence[Provenance]) -> _CaveatTexts:
    traced = [
        (final, share)
        for final in finals
        if (share := final.screens[LAYOUT.name].measured.values.get("layout_inheritance"))
    ]
    if traced:
        shares = listed(f"{percent(share)} of slot {final.slot}" for final, share in traced)
        text = f"The arrangement of tissue traces to a real field in {shares}."
        if drawn := [final.slot for final, _ in traced if final.provenance == "procedural-layout"]:
            text += f" Yet the layout of {slots(drawn)} is declared to be drawn (procedural-layout)."
        yield "inherited-layout", "Inherited layouts", text


def _allowed(finals: Sequence[Provenance]) -> _CaveatTexts:
    for check, results in _with_outcome(finals, "allowed").items():
        first = next(iter(results.values()))
        what = (
            f"For {slots(list(results))}, {first.evidence}."
            if check == UNSCREENED_REFERENCES
            else f"It would fail {slots(list(results))}."
        )
        yield "allowed", f"The manifest allows '{check}'", f"{what} The reason given: {first.reason}"


def _not_measurable(report: ReportData, finals: Sequence[Provenance]) -> _CaveatTexts:
    for check, results in _with_outcome(finals, "not measurable").items():
        if check != TWINS and len(report.references.without_file) == report.references.total:
            continue  # The first limit says that nothing was compared.
        by_reason: dict[str, list[int]] = {}
        for slot, result in results.items():
            by_reason.setdefault(result.evidence, []).append(slot)
        where = "; ".join(f"{slots(numbers)}, since {reason}" for reason, numbers in by_reason.items())
        yield (
            "not-measurable",
            f"The check '{check}' is not measurable",
            f"Nothing rules out {NOT_RULED_OUT[check]} in {where}.",
        )


def _with_outcome(
    finals: Sequence[Provenance], outcome: CheckOutcome
) -> dict[CheckName, dict[int, CheckResult]]:
    """Return the results that have this outcome, by check and then by slot."""
    found: dict[CheckName, dict[int, CheckResult]] = {}
    for final in finals:
        for check, result in final.checks.items():
            if result.outcome == outcome:
                found.setdefault(check, {})[final.slot] = result
    return found


def _assumed_scale(report: ReportData) -> _CaveatTexts:
    if count := report.references.assumed_scales:
        yield (
            "assumed-scale",
            "The references' scale is assumed",
            f"No scale is stated for {count:,} of {counted(report.references.total, 'reference')}, so "
            f"{report.canvas.um_per_px:g} µm/px was taken. If that is wrong, so is every comparison with "
            "real tissue but the search for copies. State it in their table, under um_per_px.",
        )


def _overlays(finals: Sequence[Provenance]) -> _CaveatTexts:
    carriers: dict[str, list[int]] = {}
    for final in finals:
        for overlay in final.overlays:
            carriers.setdefault(overlay.disclosure, []).append(final.slot)
    for disclosure, numbers in carriers.items():
        yield "drawn", f"Drawn features in {slots(numbers)}", disclosure


def _declared(report: ReportData) -> _CaveatTexts:
    if report.declared:
        text = f"These come from the author's tables, and no audit can check them: {listed(report.declared)}."
        yield "declared", "Values that are only declared", text


def _missing(report: ReportData) -> _CaveatTexts:
    if report.missing:
        text = f"{' '.join(report.missing)} Such an image passes no filter on it, and ranks last."
        yield "missing", "Values that the rule names are missing", text


def _relaxed(report: ReportData) -> _CaveatTexts:
    groups: dict[object, list[Concession]] = {}
    for concession in report.concessions:
        groups.setdefault(concession.relaxation if report.is_summary else concession.slot, []).append(
            concession
        )
    if groups:
        beyond = listed(
            f"{slots([each.slot for each in group], most=4)} {'are up to' if group[1:] else 'is'} "
            f"{show(max(each.distance for each in group))} outside {group[0].limit} "
            f"(under {group[0].relaxation})"
            for group in groups.values()
        )
        yield "relaxed", "The rule was relaxed", f"Not every final passes every filter: {beyond}."


def _overruled(report: ReportData) -> _CaveatTexts:
    counts = [(len(report.swaps), "swap"), (len(report.rejects), "reject"), (len(report.removals), "removal")]
    if made := [counted(*pair) for pair in counts if pair[0]]:
        text = f"The manifest overrules the rule with {listed(made)}, and says why."
        yield "by-hand", "Choices made by hand", text


def _changed_after_results(report: ReportData) -> _CaveatTexts:
    for what, log in decision_logs(report).items():
        late = Counter(
            (_VERBS[entry.kind], entry.afterwards)
            for entry in log
            if entry.kind in _VERBS and entry.afterwards
        )
        if late:
            steps = listed(
                f"{verb}{f' {times:,} times' if times > 1 else ''} {when}"
                for (verb, when), times in late.items()
            )
            yield "hindsight", f"Results may have shaped the {what}", f"It was {steps}."


def decision_logs(report: ReportData) -> dict[str, list[LogEntry]]:
    """Return the log of decisions for "rule" and for "protocol", for each that is frozen."""
    if report.history is None:
        return {}
    chains = {"rule": (report.history.manifest, report.by_hand), "protocol": (report.history.protocol, [])}
    return {what: log_entries(entries, by_hand) for what, (entries, by_hand) in chains.items() if entries}


def _unlike_label(report: ReportData) -> _CaveatTexts:
    if flagged := sorted(slot for result in report.labels for slot in result.flagged):
        text = (
            f"In {slots(flagged)}, the tissue features are more like another category's than like their own."
        )
        yield "labels", "Labels to check", text


def _unlike_real(report: ReportData) -> _CaveatTexts:
    """Warn of finals beyond the real range, unless they lie on the metric's better side."""
    places: dict[str, list[str]] = {}
    highest_probability = Fraction(0)
    for band in report.bands:
        for side, outside in (("lower", band.below), ("higher", band.above)):
            probability = _probability_outside(band, len(outside))
            is_all = len(band.real) > 1 and len(outside) == band.final_count > 0
            if (is_all or probability <= _UNLIKELY) and side != metric_named(band.metric).better:
                share = f"{len(outside):,} of {counted(band.final_count, 'final')}"
                places.setdefault(f"{band.metric} is {side}", []).append(
                    f"{band.category} ({share if report.is_summary else slots(outside)})"
                )
                highest_probability = max(highest_probability, probability)
    if places:
        where = "; ".join(f"{what} in {listed(categories)}" for what, categories in places.items())
        doubt = (
            " Where the images are few, some of this may be chance."
            if highest_probability > _UNLIKELY
            else ""
        )
        text = f"Beyond the range of the held-out fields, {where}.{doubt}"
        yield "unlike-real", "Finals differ from real tissue", text


def _probability_outside(band: RealRange, outside: int) -> Fraction:
    """Return the probability that `outside` or more finals lie beyond all real fields on a given side.

    It assumes that finals and real fields come from one population.
    """
    finals, real = band.final_count, len(band.real)
    # Of the places of the real fields among all values, none may be among the first `outside`.
    return Fraction(comb(finals + real - outside, real), comb(finals + real, real))


def _too_alike(report: ReportData) -> _CaveatTexts:
    alike = [
        category
        for category in report.variety
        if category.ratio is not None and category.ratio <= FAR_MORE_ALIKE
    ]
    if alike:
        shares = listed(f"{percent(category.ratio)} in {category.category}" for category in alike)
        text = f"Their variety in tissue features, as a share of that of the held-out fields, is {shares}."
        yield "alike", "Finals are far more alike than real fields are", text


def _heldout_donors(report: ReportData) -> _CaveatTexts:
    if report.with_heldout_donor:
        finals = report.from_heldout
        yield (
            "heldout-donors",
            "Held-out fields were used as donors",
            f"They conditioned {counted(report.with_heldout_donor, 'candidate')}, with "
            f"{slots(finals) if finals else 'no final'} among them. Agreement with the real bands is then "
            "no independent evidence.",
        )


def _unknown_patients(report: ReportData, finals: Sequence[Provenance]) -> _CaveatTexts:
    if report.criteria.caps_patients:
        for caveat in uncapped({final.slot: bool(final.patients) for final in finals}):
            yield caveat.topic, caveat.title, caveat.text
    real = report.references
    if real.without_patient:
        yield (
            "no-patients",
            "Each slide counts as a patient",
            f"No patient is named for {real.without_patient:,} of {counted(real.total, 'reference')}, and a "
            "field without a slide counts on its own. One patient could then be in both splits unnoticed. "
            "Fill in the column 'patient'.",
        )


def _few_fields(report: ReportData) -> _CaveatTexts:
    counts = {name: count.fields for name, count in report.references.heldout.items()}
    if none := [name for name, count in counts.items() if not count]:
        text = f"Nothing shows how the finals of {listed(none)} compare with real tissue."
        yield "no-heldout", "No held-out fields", text
    if few := {name: count for name, count in counts.items() if 0 < count < _FEW_FIELDS}:
        least = min(few.values())
        each = listed(f"{count} for {name}" for name, count in few.items())
        if len(few) == len(counts) > 1 and max(few.values()) == least:
            each = f"{least} for each category"
        chance = (
            f"A further real field would itself fall outside the band of {least} fields in "
            f"{200 // (least + 1)}% of cases, and more often if they share a patient."
            if least > 1
            else "One field shows nothing of how real fields vary."
        )
        yield (
            "few-heldout",
            "The real bands rest on few fields",
            f"Held-out fields number only {each}. {chance}",
        )


def _sampled(report: ReportData) -> _CaveatTexts:
    real = report.references
    samples = [
        f"{count.sampled[0]:,} of {count.sampled[1]:,} {split} fields of {category}"
        for category in report.categories
        for split, count in (("training", real.train[category]), ("held-out", real.heldout[category]))
        if count.sampled
    ]
    if samples:
        yield (
            "sampled",
            "Real tissue was measured on a sample",
            "Fits, real bands and the comparison with real tissue rest on a fixed random sample: "
            f"{listed(samples)}. The checks search every reference.",
        )


def _rights(report: ReportData) -> _CaveatTexts:
    if doubtful := [f"{source.name} ({source.concern})" for source in report.sources if source.concern]:
        yield "licences", "Licences to check", f"The submission-rights signer must weigh {listed(doubtful)}."
    if report.without_source:
        text = "Some references or arms have no declared source, so submission-rights cannot be signed yet."
        yield "without-source", "Sources are missing", text


def variety(category: str, finals: Sequence[_Values], heldout: Sequence[_Values]) -> Variety:
    """Measure how varied a category's finals are, as a share of how varied its held-out fields are.

    For each feature, the mean difference between two finals is divided by that between two real fields. The
    result is the median of these ratios. Gini's mean difference is used because, unlike a range, it does not
    grow with the number of images.
    """
    ratios = []
    for feature in FEATURES:
        own, real = (
            sorted(value for values in images if (value := values.get(feature.name)) is not None)
            for images in (finals, heldout)
        )
        if len(own) >= LEAST_FINALS and len(real) >= LEAST_HELDOUT and real[0] != real[-1]:
            ratios.append(EXACT.divide(_mean_difference(own), _mean_difference(real)))
    ratio = Decimal(f"{median(sorted(ratios)):.2f}") if len(ratios) >= _LEAST_FEATURES else None
    return Variety(
        category=category, finals=len(finals), heldout=len(heldout), features=len(ratios), ratio=ratio
    )


def _mean_difference(ascending: Sequence[Decimal]) -> Decimal:
    count = len(ascending)
    total = sum((2 * place - count + 1) * value for place, value in enumerate(ascending))
    return EXACT.divide(total, count * (count - 1) // 2)
