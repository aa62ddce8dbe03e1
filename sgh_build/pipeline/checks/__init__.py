"""The checks that hold for every final: from what the screens found to each outcome, in words. Pure."""

from collections.abc import Iterator, Sequence

from sgh_build.base.text import counted, listed, percent
from sgh_build.parts.declaration import ScreenPart
from sgh_build.study.catalog import DECIDING_SCREENS
from sgh_build.study.manifest import Manifest
from sgh_build.study.records.checks import (
    COPY,
    INHERITED_LAYOUT,
    UNSCREENED_REFERENCES,
    CheckName,
    CheckResult,
    Checks,
    failed,
)
from sgh_build.study.records.step_results import MatchRecord, ScreenRecord

Screenings = Sequence[tuple[ScreenPart, ScreenRecord]]
"""What some screens found in one image."""


def verdict(
    check: CheckName, manifest: Manifest, arm: str, *, evidence: str, unmeasurable: str = ""
) -> CheckResult:
    """Return a check's outcome. It fails on any `evidence`, unless the manifest allows that for the arm."""
    if not evidence:
        return CheckResult(outcome="not measurable" if unmeasurable else "passed", evidence=unmeasurable)
    reason = manifest.reason_to_allow(check, arm)
    return CheckResult(outcome="allowed" if reason else "failed", evidence=evidence, reason=reason)


def screen_verdicts(screenings: Screenings, manifest: Manifest, arm: str, copy_evidence: str) -> Checks:
    """Return the checks that screens decide, as far as they ran. Any `copy_evidence` fails `copy` too."""
    checks: Checks = {}
    for deciding in DECIDING_SCREENS:
        assert deciding.check is not None
        own = [(part, record) for part, record in screenings if part.check == deciding.check]
        found = next(_evidence(own), copy_evidence if deciding.check == COPY else "")
        record = next((record for part, record in own if part is deciding), None)
        if found or record:
            unmeasurable = record.unmeasurable if record else ""
            checks[deciding.check] = verdict(
                deciding.check, manifest, arm, evidence=found, unmeasurable=unmeasurable
            )
    return checks


def may_be_real(checks: Checks) -> bool:
    """Whether an image is a copy, or could be one of real tissue that was not searched."""
    return bool(failed(checks).keys() & {COPY, UNSCREENED_REFERENCES})


def clearest_match(screenings: Screenings, check: CheckName) -> MatchRecord | None:
    """The place that best shows why an image fails a check."""
    own = _deciding_first([(part, record) for part, record in screenings if part.check == check])
    return next((match for _, record in own for match in record.matches if match.fails), None)


def _deciding_first(screenings: Screenings) -> Screenings:
    return sorted(screenings, key=lambda screening: screening[0] not in DECIDING_SCREENS)


def _evidence(screenings: Screenings) -> Iterator[str]:
    for part, record in _deciding_first(screenings):
        failing = [match for match in record.matches if match.fails]
        references = listed(sorted({match.reference for match in failing}))
        if record.failure:
            yield record.failure
        elif failing and part.check == INHERITED_LAYOUT:
            share = record.measured.values.get("layout_inheritance")
            yield f"{percent(share) if share else 'part'} of its arrangement traces to {references}"
        elif failing:
            how = "holds pixels copied from" if any(match.is_copy for match in failing) else "is too close to"
            yield f"it {how} {references} (the {part.name} screen found {counted(len(failing), 'place')})"
