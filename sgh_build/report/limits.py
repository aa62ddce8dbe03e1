"""The limits that follow from a build's data, the gravest first. Pure."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from math import comb

from sgh_build.base.text import counted, listed, percent, show, slots
from sgh_build.base.values import EXACT
from sgh_build.instruments import FEATURES
from sgh_build.protocol.history.log import LogEntry, decisions
from sgh_build.screens import REGIONS
from sgh_build.study.records.checks import (
    LOOKED_FOR,
    TWINS,
    UNSCREENED_REFERENCES,
    Caveat,
    CheckName,
    CheckOutcome,
    CheckResult,
)
from sgh_build.study.records.report_data import RealRange, ReportData, Variety
from sgh_build.study.rule.bounds import median

LEAST_FINALS = 2
LEAST_HELDOUT = 3
FAR_MORE_ALIKE = Decimal("0.33")
"""The ratio up to which a report warns."""

_LEAST_FEATURES = 10

Values = Mapping[str, Decimal | None]


def variety(category: str, finals: Sequence[Values], heldout: Sequence[Values]) -> Variety:
    """Feature by feature, how far two finals lie apart over how far two real fields do; then the median.

    The mean difference (Gini's) does not grow with the number of images, as a range would.
    """
    ratios = []
    for feature in FEATURES:
        own, real = (
            sorted(value for it in images if (value := it.get(feature.name)) is not None)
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


FEW_FIELDS = 19
"""Below this, a further real field falls outside the range of the others more than one time in ten."""

LOWER_IS_NO_FLAW = ("envelope_d", "envelope_percentile", "seam_ratio")

Found = Iterator[tuple[str, str, str]]
"""Each caveat's topic, title and text."""

_VERBS = {"freeze": "frozen", "amend": "amended", "result": "judged"}
_UNLIKELY = Fraction(1, 20)


def caveats(report: ReportData) -> Iterator[Caveat]:
    for find in (
        *(_unscreened, _too_plain, _inherited, _allowed, _not_measurable, _assumed_scale),
        *(_drawn, _declared, _missing, _relaxed, _by_hand, _amended),
        *(_unlike_real, _alike, _heldout_donors, _few_fields, _rights),
    ):
        for topic, title, text in find(report):
            yield Caveat(topic=topic, title=title, text=text)


def decision_logs(report: ReportData) -> dict[str, list[LogEntry]]:
    """Those of the rule and of the protocol, where they are frozen."""
    if report.history is None:
        return {}
    chains = {"rule": (report.history.manifest, report.by_hand), "protocol": (report.history.protocol, [])}
    return {what: decisions(entries, by_hand) for what, (entries, by_hand) in chains.items() if entries}


def _unscreened(report: ReportData) -> Found:
    real = report.references
    if len(real.without_file) == real.total:
        why = "No reference has a file" if real.total else "The study names no references"
        yield "unscreened", "Nothing rules out a copy", f"{why}, so no final was compared with a real field."
        return
    if real.without_file:
        text = f"No file is named for {len(real.without_file):,} of {counted(real.total, 'reference')}"
        yield "without-file", "Some real fields were not searched", f"{text}; a copy of one would go unseen."


def _too_plain(report: ReportData) -> Found:
    skipped = next((screen.not_searched for screen in report.screens if screen.part.name == REGIONS.name), [])
    if skipped:
        text = f"A copy of these would go unseen, since they are too small or too flat: {listed(skipped)}."
        yield "not-searched", f"{counted(len(skipped), 'reference')} could not be searched", text


def _allowed(report: ReportData) -> Found:
    for check, results in _with_outcome(report, "allowed").items():
        first = next(iter(results.values()))
        what = (
            f"For {slots(list(results))}, {first.evidence}."
            if check == UNSCREENED_REFERENCES
            else f"It would fail {slots(list(results))}."
        )
        yield "allowed", f"The manifest allows '{check}'", f"{what} The reason given: {first.reason}"


def _not_measurable(report: ReportData) -> Found:
    for check, results in _with_outcome(report, "not measurable").items():
        if check != TWINS and len(report.references.without_file) == report.references.total:
            continue  # The first limit says that nothing was compared.
        by_reason: dict[str, list[int]] = {}
        for slot, result in results.items():
            by_reason.setdefault(result.evidence, []).append(slot)
        where = "; ".join(f"{slots(numbers)}, since {reason}" for reason, numbers in by_reason.items())
        yield (
            "not-measurable",
            f"The check '{check}' is not measurable",
            f"Nothing rules out {LOOKED_FOR[check]} in {where}.",
        )


def _with_outcome(report: ReportData, outcome: CheckOutcome) -> dict[CheckName, dict[int, CheckResult]]:
    """By check, then by slot."""
    found: dict[CheckName, dict[int, CheckResult]] = {}
    for final in report.shipped:
        for check, result in final.checks.items():
            if result.outcome == outcome:
                found.setdefault(check, {})[final.slot] = result
    return found


def _assumed_scale(report: ReportData) -> Found:
    if count := report.references.assumed_scales:
        yield (
            "assumed-scale",
            "The references' scale is assumed",
            f"No scale is stated for {count:,} of {counted(report.references.total, 'reference')}, so "
            f"{report.canvas.um_per_px:g} µm/px was taken. If that is wrong, so is every comparison with "
            "real tissue but the search for copies. State it in their table, under um_per_px.",
        )


def _inherited(report: ReportData) -> Found:
    traced = [it for it in report.shipped if it.layout_inheritance]
    if traced:
        shares = listed(f"{percent(it.layout_inheritance)} of slot {it.slot}" for it in traced)
        text = f"The arrangement of tissue traces to a real field in {shares}."
        if drawn := [it.slot for it in traced if it.provenance == "procedural-layout"]:
            text += f" Yet the layout of {slots(drawn)} is declared to be drawn (procedural-layout)."
        yield "inherited-layout", "Inherited layouts", text


def _drawn(report: ReportData) -> Found:
    carriers: dict[str, list[int]] = {}
    for final in report.shipped:
        for overlay in final.overlays:
            carriers.setdefault(overlay.disclosure, []).append(final.slot)
    for disclosure, numbers in carriers.items():
        yield "drawn", f"Drawn features in {slots(numbers)}", disclosure


def _declared(report: ReportData) -> Found:
    if report.declared:
        text = f"These come from the author's tables, and no audit can check them: {listed(report.declared)}."
        yield "declared", "Values that are only declared", text


def _missing(report: ReportData) -> Found:
    if report.missing:
        text = f"{' '.join(report.missing)} Such an image passes no filter on it, and ranks last."
        yield "missing", "Values that the rule names are missing", text


def _relaxed(report: ReportData) -> Found:
    if report.concessions:
        beyond = listed(
            f"slot {it.slot} is {show(it.distance)} outside {it.limit} (under {it.relaxation})"
            for it in report.concessions
        )
        yield "relaxed", "The rule was relaxed", f"Not every final passes every filter: {beyond}."


def _by_hand(report: ReportData) -> Found:
    counts = [(len(report.swaps), "swap"), (len(report.rejects), "reject")]
    if made := [counted(*it) for it in counts if it[0]]:
        text = f"The manifest overrules the rule with {listed(made)}. Each has its reason below."
        yield "by-hand", "Choices made by hand", text


def _amended(report: ReportData) -> Found:
    for what, log in decision_logs(report).items():
        late = Counter((_VERBS[it.kind], it.afterwards) for it in log if it.kind in _VERBS and it.afterwards)
        if late:
            steps = listed(
                f"{verb}{f' {times:,} times' if times > 1 else ''} {when}"
                for (verb, when), times in late.items()
            )
            yield "hindsight", f"Results may have shaped the {what}", f"It was {steps}."


def _unlike_real(report: ReportData) -> Found:
    told: dict[str, list[str]] = {}
    most_chance = Fraction(0)
    for band in report.bands:
        for side, outside in (("lower", band.below), ("higher", band.above)):
            chance = _chance(band, len(outside))
            is_all = len(band.real) > 1 and len(outside) == len(band.finals) > 0
            if (is_all or chance <= _UNLIKELY) and not (side == "lower" and band.metric in LOWER_IS_NO_FLAW):
                told.setdefault(f"{band.metric} is {side}", []).append(f"{band.category} ({slots(outside)})")
                most_chance = max(most_chance, chance)
    if told:
        where = "; ".join(f"{what} in {listed(categories)}" for what, categories in told.items())
        doubt = " With so few images, some of this may be chance." if most_chance > _UNLIKELY else ""
        text = f"Beyond the range of the held-out fields, {where}.{doubt}"
        yield "unlike-real", "Finals differ from real tissue", text


def _chance(band: RealRange, outside: int) -> Fraction:
    """That so many finals would lie beyond every real field on one side, if they were real fields too."""
    finals = len(band.finals)
    return Fraction(comb(finals, outside), comb(finals + len(band.real), outside))


def _alike(report: ReportData) -> Found:
    alike = [it for it in report.variety if it.ratio is not None and it.ratio <= FAR_MORE_ALIKE]
    if alike:
        shares = listed(f"{percent(it.ratio)} in {it.category}" for it in alike)
        text = f"Their variety in tissue features, as a share of that of the held-out fields, is {shares}."
        yield "alike", "Finals are far more alike than real fields are", text


def _heldout_donors(report: ReportData) -> Found:
    if report.with_heldout_donor:
        finals = [it.slot for it in report.shipped if it.heldout_donors]
        yield (
            "heldout-donors",
            "Held-out fields were used as donors",
            f"They conditioned {counted(report.with_heldout_donor, 'candidate')}, with "
            f"{slots(finals) if finals else 'no final'} among them. Agreement with the real bands is then "
            "no independent evidence.",
        )


def _few_fields(report: ReportData) -> Found:
    counts = {name: it.fields for name, it in report.references.heldout.items()}
    if none := [name for name, count in counts.items() if not count]:
        text = f"Nothing shows how the finals of {listed(none)} compare with real tissue."
        yield "no-heldout", "No held-out fields", text
    if few := {name: count for name, count in counts.items() if 0 < count < FEW_FIELDS}:
        least = min(few.values())
        each = listed(f"{count} for {name}" for name, count in few.items())
        if len(few) == len(counts) > 1 and max(few.values()) == least:
            each = f"{least} for each category"
        yield (
            "few-heldout",
            "The real bands rest on few fields",
            f"Held-out fields number only {each}. A further real field would itself fall outside a band of "
            f"{counted(least, 'field')} in {200 // (least + 1)}% of cases, and more often if they "
            "share a slide.",
        )


def _rights(report: ReportData) -> Found:
    if doubtful := [f"{it.name} ({it.concern})" for it in report.sources if it.concern]:
        yield "licences", "Licences to check", f"The submission-rights signer must weigh {listed(doubtful)}."
    if report.without_source:
        text = "Some references or arms have no declared source, so submission-rights cannot be signed yet."
        yield "without-source", "Sources are missing", text
