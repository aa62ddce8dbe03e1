"""Whether the outcomes may be read, putting that on record, and what counts as planned from then on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sgh_build.files.digests import digest_json
from sgh_build.history.chain import only
from sgh_build.history.recording import append
from sgh_build.protocol.cohort import Cohort, cohort_of
from sgh_build.protocol.model import Sealed
from sgh_build.protocol.outcomes import check_seal, read_outcomes
from sgh_build.protocol.plan import OUTCOMES, Plan, opens
from sgh_build.protocol.reading import analyse
from sgh_build.protocol.result import StudyResult
from sgh_build.records.history import Entry

_ANALYSIS = "analysis "


def run_study(plan: Plan, *, may_open: bool) -> tuple[Plan, StudyResult | None]:
    """Returns the plan as it stands afterwards, since an opening lengthens its chain."""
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
        plan = _record_opening(plan, {OUTCOMES: sealed.outcomes.sha256, **gate_digests(plan), **digests})
    outcomes, fixed = read_outcomes(plan.file, sealed.outcomes), planned(plan.record.entries) or {}
    analyses = [
        analyse(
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


def planned(entries: Sequence[Entry]) -> Mapping[str, str] | None:
    """The digest of each gate and analysis as it stood at the first opening. None before there was one."""
    openings = only("open", entries)
    return openings[0].digests if openings else None


def planned_analyses(entries: Sequence[Entry]) -> list[str]:
    return [key.removeprefix(_ANALYSIS) for key in planned(entries) or () if key.startswith(_ANALYSIS)]


def exploratory_gates(plan: Plan) -> set[str]:
    fixed = planned(plan.record.entries)
    keys = zip(plan.file.protocol.evidence, gate_digests(plan).items(), strict=True)
    return {name for name, (key, digest) in keys if fixed is not None and fixed.get(key) != digest}


def gate_digests(plan: Plan) -> dict[str, str]:
    meaning = plan.record.meaning
    return {
        f"gate {name}": digest_json([gate, meaning["tables"][gate["panel"]], meaning["bootstrap"]])
        for name, gate in meaning.get("evidence", {}).items()
    }


def _analysis_digests(plan: Plan, sealed: Sealed, cohort: Cohort) -> dict[str, str]:
    """Each covers only what its analysis rests on, so that a new column for a later one leaves it planned."""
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


def _record_opening(plan: Plan, digests: dict[str, str]) -> Plan:
    record = plan.record
    if any(entry.known.outcomes_opened for entry in record.entries):
        digests = {OUTCOMES: digests[OUTCOMES]}  # It was decided with the table open, so nothing is planned.
    return replace(plan, record=append(record, "open", digests=digests))
