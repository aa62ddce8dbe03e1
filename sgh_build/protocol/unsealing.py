"""Opening sealed outcomes: deciding whether they may be read, recording that, and analysing them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Literal

from sgh_build.base.files.checksums import digest_json
from sgh_build.base.text import show
from sgh_build.base.values import Bootstrap
from sgh_build.protocol import Analysis, Predictor, ReadingRule, Sealed
from sgh_build.protocol.cohort import Cohort, cohort_of
from sgh_build.protocol.concordance import Patient, bootstrap_interval, harrell_c
from sgh_build.protocol.history import append, with_action
from sgh_build.protocol.plan import OUTCOMES, ProtocolPlan, opens
from sgh_build.protocol.result import AnalysisResult, Concordance, StudyResult, rounded, to_decimal
from sgh_build.protocol.sealed_outcomes import PatientOutcome, check_seal, read_outcomes
from sgh_build.study.records.history import ChainEntry

_ANALYSIS = "analysis "
"""The prefix of an analysis's key among the digests of an opening."""


def run_study(plan: ProtocolPlan, *, may_open: bool) -> tuple[ProtocolPlan, StudyResult | None]:
    """Run a plan's sealed study, and open its outcomes if that is due and `may_open`.

    Returns the plan as it stands afterwards, since an opening adds to its chain, and the study's result.
    """
    if plan.enrolment is None:
        return plan, None
    sealed, cohort = plan.enrolment.sealed, cohort_of(plan.enrolment)
    if cohort.coverage and not cohort.coverage.holds:
        return plan, StudyResult(state="untested", coverage=cohort.coverage, analyses=[])
    is_open = any(opens(entry, sealed.outcomes.sha256) for entry in plan.record.entries)
    if not is_open and not (may_open and plan.record.chain):
        return plan, StudyResult(state="sealed", coverage=cohort.coverage, analyses=[])
    check_seal(plan.file, sealed.outcomes)
    digests = _analysis_digests(plan, sealed, cohort)
    if not is_open:
        plan = _record_opening(plan, {OUTCOMES: sealed.outcomes.sha256, **_gate_digests(plan), **digests})
    outcomes, fixed = (
        read_outcomes(plan.file, sealed.outcomes),
        _digests_at_opening(plan.record.entries) or {},
    )
    analyses = [
        _analyse(
            name,
            analysis,
            cohort,
            outcomes,
            plan.file.protocol.bootstrap,
            exploratory=fixed.get(_ANALYSIS + name) != digests[_ANALYSIS + name],
        )
        for name, analysis in sealed.analyses.items()
    ]
    return plan, StudyResult(state="opened", coverage=cohort.coverage, analyses=analyses)


def _digests_at_opening(entries: Sequence[ChainEntry]) -> Mapping[str, str] | None:
    """Return the digest of each evidence gate and analysis at the first opening, or None before one."""
    openings = with_action("open", entries)
    return openings[0].digests if openings else None


def planned_analyses(entries: Sequence[ChainEntry]) -> list[str]:
    """Return the names of the analyses that were fixed before the outcomes were first opened."""
    return [
        key.removeprefix(_ANALYSIS) for key in _digests_at_opening(entries) or () if key.startswith(_ANALYSIS)
    ]


def exploratory_gates(plan: ProtocolPlan) -> set[str]:
    """Return the names of the evidence gates that were added or changed after the outcomes were opened."""
    fixed = _digests_at_opening(plan.record.entries)
    keys = zip(plan.file.protocol.evidence, _gate_digests(plan).items(), strict=True)
    return {name for name, (key, digest) in keys if fixed is not None and fixed.get(key) != digest}


def _gate_digests(plan: ProtocolPlan) -> dict[str, str]:
    meaning = plan.record.meaning
    return {
        f"gate {name}": digest_json([gate, meaning["tables"][gate["panel"]], meaning["bootstrap"]])
        for name, gate in meaning.get("evidence", {}).items()
    }


def _analysis_digests(plan: ProtocolPlan, sealed: Sealed, cohort: Cohort) -> dict[str, str]:
    """Return a digest of only what each analysis rests on, so that a new column leaves it planned."""
    meaning = plan.record.meaning
    return {
        _ANALYSIS + name: digest_json(
            [
                meaning["sealed"]["analyses"][name],
                meaning["bootstrap"],
                sealed.outcomes.sha256,
                sealed.um_per_px,
                [cohort.bases[score] for score in scores],
                [sealed.fitted[score].sha256 for score in scores if score in sealed.fitted],
            ]
        )
        for name, analysis in sealed.analyses.items()
        for scores in [(analysis.score, analysis.control.score)]
    }


def _record_opening(plan: ProtocolPlan, digests: dict[str, str]) -> ProtocolPlan:
    record = plan.record
    if any(entry.known.outcomes_opened for entry in record.entries):
        digests = {OUTCOMES: digests[OUTCOMES]}  # It was decided with the table open, so nothing is planned.
    return replace(plan, record=append(record, "open", digests=digests))


def _analyse(
    name: str,
    analysis: Analysis,
    cohort: Cohort,
    outcomes: Mapping[str, PatientOutcome],
    plan: Bootstrap,
    *,
    exploratory: bool,
) -> AnalysisResult:
    """Work out C for an analysis's score and its control, on the same patients and the same draws."""
    horizon = analysis.horizon
    followed = {
        patient: PatientOutcome(min(outcome.time, horizon), outcome.event and outcome.time <= horizon)
        for patient in cohort.patients
        if (outcome := outcomes.get(patient))
    }
    result, control = (
        _concordance(predictor.score, _patients(predictor, cohort, followed), plan, analysis.reading)
        for predictor in (analysis, analysis.control)
    )
    reading, why = interpret(result, control, analysis.reading)
    return AnalysisResult(
        name=name,
        patients=len(followed),
        without_outcome=len(cohort.patients) - len(followed),
        events=sum(outcome.event for outcome in followed.values()),
        result=result,
        control=control,
        reading=reading,
        why=why,
        exploratory=exploratory,
    )


def interpret(
    result: Concordance, control: Concordance, rule: ReadingRule
) -> tuple[Literal["transports", "ends", "inconclusive"], str]:
    """Return the reading of a score's C under the protocol's thresholds, and the reason for it."""
    lower_above, transports_from = show(rule.lower_above), show(rule.transports_from)
    if result.c is None or result.lower is None or control.lower is None:
        return "inconclusive", "no two patients can be compared"
    if control.lower <= rule.lower_above:
        return "inconclusive", f"the positive control failed: its lower bound is not above {lower_above}"
    if result.c <= rule.ends_at:
        return "ends", f"C ≤ {show(rule.ends_at)}, so the score does not transport"
    if result.c < rule.transports_from:
        return "inconclusive", f"C lies between {show(rule.ends_at)} and {transports_from}"
    if result.lower <= rule.lower_above:
        return "inconclusive", f"C ≥ {transports_from}, but its lower bound is not above {lower_above}"
    return "transports", f"C ≥ {transports_from}, with a lower bound above {lower_above}"


def _patients(predictor: Predictor, cohort: Cohort, followed: Mapping[str, PatientOutcome]) -> list[Patient]:
    scores, is_risk = cohort.scores[predictor.score], predictor.higher_is == "worse"
    return [
        Patient(scores[name] if is_risk else scores[name].copy_negate(), outcome.time, outcome.event)
        for name, outcome in followed.items()
    ]


def _concordance(score: str, patients: Sequence[Patient], plan: Bootstrap, rule: ReadingRule) -> Concordance:
    """Return C and its interval, with enough digits to lie on the right side of every threshold."""

    def sides(value: Decimal) -> list[Decimal]:
        return [
            value.compare(threshold) for threshold in (rule.ends_at, rule.lower_above, rule.transports_from)
        ]

    c = harrell_c(patients)
    if c is None or (interval := bootstrap_interval(patients, plan)) is None:
        return Concordance(score=score, c=None, lower=None, upper=None)
    figure, lower, upper = (rounded(to_decimal(value), sides) for value in (c, *interval))
    return Concordance(score=score, c=figure, lower=lower, upper=upper)
