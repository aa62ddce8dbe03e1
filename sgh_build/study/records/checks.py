"""The checks that hold for every final, whatever the rule, and their results."""

from collections.abc import Mapping, Sequence
from typing import Final, Literal, TypeAlias

from pydantic import Field

from sgh_build.base.document import ROWS_SHOWN
from sgh_build.base.text import from_each_group
from sgh_build.base.values import Model
from sgh_build.study.manifest import Allowable
from sgh_build.study.records.step_results import MatchRecord

CheckName: TypeAlias = Literal["copy"] | Allowable
CheckOutcome: TypeAlias = Literal["passed", "failed", "allowed", "not measurable"]

COPY: Final = "copy"
INHERITED_LAYOUT: Final = "inherited-layout"
UNLIKE_TISSUE: Final = "unlike-tissue"
TWINS: Final = "twins"
UNSCREENED_REFERENCES: Final = "unscreened-references"

IMAGE_CHECKS: dict[CheckName, str] = {
    COPY: "none found",
    INHERITED_LAYOUT: "none traced",
    UNLIKE_TISSUE: "passed",
    TWINS: "none found",
}
"""The checks on a final's own pixels, each with the words for a pass."""

NOT_RULED_OUT: dict[CheckName, str] = {
    COPY: "copied pixels",
    INHERITED_LAYOUT: "a redrawn patient",
    UNLIKE_TISSUE: "a wrong scale",
    TWINS: "the same tissue twice",
}
"""What cannot be ruled out where a check is not measurable."""

_KEPT_OUT_SHOWN = 12


class CheckResult(Model):
    """One check on one image."""

    outcome: CheckOutcome
    evidence: str = Field("", description="What was found, or why nothing could be. Empty for a pass.")
    reason: str = Field("", description="The author's reason, where `allow` lifts the failure.")


Checks: TypeAlias = dict[CheckName, CheckResult]


SlotsByOutcome: TypeAlias = dict[CheckName, dict[CheckOutcome, list[int]]]


def slots_by_outcome(finals: Mapping[int, Checks]) -> SlotsByOutcome:
    """Turn the checks of each slot into the slots of each check, by outcome. Passes are left out."""
    found: SlotsByOutcome = {}
    for slot, checks in finals.items():
        for name, result in checks.items():
            outcomes = found.setdefault(name, {})
            if result.outcome != "passed":
                outcomes.setdefault(result.outcome, []).append(slot)
    return found


def failed(checks: Checks) -> dict[CheckName, str]:
    """Return the evidence of each check that failed."""
    return {name: result.evidence for name, result in checks.items() if result.outcome == "failed"}


def outcome_in_words(check: CheckName, checks: Checks) -> str:
    """Return a check's outcome in words that are short enough for a table."""
    outcome = checks[check].outcome
    return {"passed": IMAGE_CHECKS[check], "failed": "FAILED"}.get(outcome, outcome)


class KeptOut(Model):
    """A candidate that is no final, and would fail a check as one."""

    id: str
    category: str
    failed: dict[CheckName, str] = Field(description="The evidence, by check.")
    match: MatchRecord | None = Field(
        description="The place behind the first of them: in a reference, or for a twin in another candidate."
    )
    picture: str | None = Field(None, description="Both places side by side, if they were drawn.")

    @property
    def stated(self) -> dict[CheckName, str]:
        """The failures to state. For a copy that is the only one, since the others follow from it."""
        return {COPY: self.failed[COPY]} if COPY in self.failed else self.failed

    @property
    def why(self) -> str:
        """The stated failures as sentences."""
        return " ".join(f"It fails the check '{name}': {evidence}." for name, evidence in self.stated.items())


NOT_RUN: Final = "not-run"
"""The topic of the caveat on a screen that did not run."""


class Caveat(Model):
    """A limit of a build that its readers should know."""

    topic: str
    title: str
    text: str


def kept_out_shown(candidates: Sequence[KeptOut]) -> Sequence[KeptOut]:
    """Return all of a few candidates that were kept out. Of many, return some for each check and category."""
    if len(candidates) <= ROWS_SHOWN:
        return candidates
    return from_each_group(candidates, _KEPT_OUT_SHOWN, lambda each: (next(iter(each.stated)), each.category))
