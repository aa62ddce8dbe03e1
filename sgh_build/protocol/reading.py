"""One analysis of opened outcomes, and the rule by which it is read."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Literal

from sgh_build.protocol.cohort import Cohort
from sgh_build.protocol.concordance import Patient, bootstrap_interval, harrell_c
from sgh_build.protocol.figures import decimal, rounded
from sgh_build.protocol.model import Analysis, Bootstrap, Predictor, Reading
from sgh_build.protocol.outcomes import Outcome
from sgh_build.protocol.result import AnalysisResult, Concordance
from sgh_build.values import show


def analyse(
    name: str,
    analysis: Analysis,
    cohort: Cohort,
    outcomes: Mapping[str, Outcome],
    plan: Bootstrap,
    *,
    exploratory: bool,
) -> AnalysisResult:
    """The score and its control get the same patients and the same draws."""
    horizon = analysis.horizon
    followed = {
        patient: Outcome(min(it.time, horizon), it.event and it.time <= horizon)
        for patient in cohort.patients
        if (it := outcomes.get(patient))
    }
    result, control = (
        _concordance(it.score, _patients(it, cohort, followed), plan, analysis.reading)
        for it in (analysis, analysis.control)
    )
    reading, why = read(result, control, analysis.reading)
    return AnalysisResult(
        name=name,
        patients=len(followed),
        without_outcome=len(cohort.patients) - len(followed),
        events=sum(it.event for it in followed.values()),
        result=result,
        control=control,
        reading=reading,
        why=why,
        exploratory=exploratory,
    )


def read(
    result: Concordance, control: Concordance, rule: Reading
) -> tuple[Literal["transports", "ends", "inconclusive"], str]:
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


def _patients(predictor: Predictor, cohort: Cohort, followed: Mapping[str, Outcome]) -> list[Patient]:
    scores, is_risk = cohort.scores[predictor.score], predictor.higher_is == "worse"
    return [
        Patient(scores[name] if is_risk else scores[name].copy_negate(), it.time, it.event)
        for name, it in followed.items()
    ]


def _concordance(score: str, patients: Sequence[Patient], plan: Bootstrap, rule: Reading) -> Concordance:
    """Each figure keeps the digits that put it on the same side of every bar as its exact value."""

    def sides(value: Decimal) -> list[Decimal]:
        return [value.compare(bar) for bar in (rule.ends_at, rule.lower_above, rule.transports_from)]

    c = harrell_c(patients)
    if c is None or (interval := bootstrap_interval(patients, plan)) is None:
        return Concordance(score=score, c=None, lower=None, upper=None)
    figure, lower, upper = (rounded(decimal(it), sides) for it in (c, *interval))
    return Concordance(score=score, c=figure, lower=lower, upper=upper)
