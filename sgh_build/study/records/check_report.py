"""What every command says of a study's checks: each final's outcomes, the remedies, and the limits."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

from pydantic import Field

from sgh_build.base.text import counted, slots
from sgh_build.base.values import Model
from sgh_build.screens import FAILED_CHECKS, SHARED_REGIONS
from sgh_build.study.manifest import Manifest
from sgh_build.study.records.checks import (
    COPY,
    TWINS,
    UNSCREENED_REFERENCES,
    Caveat,
    CheckName,
    Checks,
    KeptOut,
    failed,
)
from sgh_build.study.records.lock import Lock
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.rule import REASON_PLACEHOLDER, yaml_scalar


class FinalChecks(Model):
    """The checks on one final."""

    slot: int
    id: str
    category: str
    checks: Checks

    @property
    def urgency(self) -> list[bool]:
        """A sort key: failed first, then allowed, then not measurable, then passed."""
        outcomes = {result.outcome for result in self.checks.values()}
        return [outcome not in outcomes for outcome in ("failed", "allowed", "not measurable")]


class CheckReport(Model):
    """The checks on a study's finals."""

    finals: list[FinalChecks] = []
    failures: list[str] = Field([], description="With any, nothing can be packaged.")
    remedies: list[str] = Field([], description="What to add to the manifest, ready to paste.")
    kept_out: list[KeptOut] = []
    limits: list[Caveat] = Field([], description="The caveats that the report states.")
    not_checked: str = Field("", description="Why the finals could not be checked.")

    def as_rows(self) -> Sequence[Mapping[str, object]]:
        """Return a row for each final, with the outcome of each check."""
        return [
            {"slot": final.slot, "category": final.category, "id": final.id}
            | {name: result.outcome for name, result in final.checks.items()}
            for final in self.finals
        ]

    @classmethod
    def of(
        cls,
        manifest: Manifest,
        finals: Sequence[Provenance],
        failures: Sequence[str],
        kept_out: Sequence[KeptOut],
        limits: Sequence[Caveat],
    ) -> Self:
        """Return the report on some finals, with remedies for their failures."""
        return cls(
            finals=[
                FinalChecks(slot=final.slot, id=final.id, category=final.category, checks=final.checks)
                for final in finals
            ],
            failures=list(failures),
            remedies=list(_remedies(manifest, finals)),
            kept_out=list(kept_out),
            limits=list(limits),
        )

    @classmethod
    def of_lock(cls, lock: Lock) -> Self:
        if lock.is_outdated:
            return cls(failures=lock.faults, not_checked="an earlier release made this build. Build again.")
        return cls.of(lock.manifest, lock.finals, lock.faults, lock.kept_out, lock.limits)

    def most_serious(self, most: int) -> list[FinalChecks]:
        """Return the `most` finals with the most serious outcomes, in slot order."""
        shown = sorted(self.finals, key=lambda final: final.urgency)[:most]
        return sorted(shown, key=lambda final: final.slot)

    def remarks(self, most: int) -> Iterator[str]:
        """Yield a line for whatever the table of `most_serious(most)` leaves out."""
        if self.not_checked:
            yield f"Not checked: {self.not_checked}"
        if rest := self.finals[most:]:
            yield f"… and {counted(len(rest), 'more final')} with no graver outcome, which --json lists."


def uncapped(is_traced: Mapping[int, bool]) -> Iterator[Caveat]:
    """Yield the limit of a cap on each patient, given by slot whether a final draws on a known patient."""
    if untraced := [slot for slot, traced in is_traced.items() if not traced]:
        binds = len(untraced) < len(is_traced)
        yield Caveat(
            topic="uncapped",
            title="Some finals count for no patient" if binds else "The cap on each patient binds no final",
            text=f"The cap passes over {slots(untraced)}, for which no donor or patient is named and no "
            "screen traced a real field. A model may still have learnt from any patient it was trained on. "
            "Where they are known, fill in the candidates' column 'donors' or 'patient'.",
        )


def allowance_to_paste(check: CheckName, arms: Sequence[str] = ()) -> str:
    """Return a line for the manifest's `allow`, with the reason left for the author to write."""
    named = f"arms: [{', '.join(map(yaml_scalar, arms))}], " if arms else ""
    return f"  {check}: {{{named}reason: {yaml_scalar(REASON_PLACEHOLDER)}}}"


def _remedies(manifest: Manifest, finals: Sequence[Provenance]) -> Iterator[str]:
    failing: dict[CheckName, list[Provenance]] = {}
    for final in finals:
        for name in failed(final.checks):
            failing.setdefault(name, []).append(final)
    if failing.keys() - {TWINS, UNSCREENED_REFERENCES}:
        has_filter = any(check.metric == FAILED_CHECKS for check in manifest.selection.filters.values())
        line = f"  safe: {{metric: {FAILED_CHECKS}, max: 0}}"
        first = min(failing[name][0].slot for name in failing.keys() - {TWINS, UNSCREENED_REFERENCES})
        yield _rule_remedy("filters", line, has_filter, first)
    if TWINS in failing:
        has_constraint = any(
            (constraint.pairwise, constraint.scope) == (SHARED_REGIONS, "package")
            for constraint in manifest.selection.constraints.values()
        )
        line = f"  twins: {{pairwise: {SHARED_REGIONS}, max: 0, scope: package}}"
        yield _rule_remedy("constraints", line, has_constraint, failing[TWINS][-1].slot)
    if UNSCREENED_REFERENCES in failing:
        yield (
            "Give all real tissue a row with its file in the references' table. A row may name a whole "
            "slide. Unpack archives, and convert other formats to PNG."
        )
    # A copy also fails other checks, and allowing those would not let it pass.
    allowable = {
        name: sorted({final.arm for final in failed_finals if COPY not in failed(final.checks)})
        for name, failed_finals in failing.items()
    }
    lines = [
        allowance_to_paste(name, () if name == UNSCREENED_REFERENCES else arms)
        for name, arms in allowable.items()
        if arms
    ]
    if lines:
        advice = (
            "Only if they may be released as they are, say why under `allow`. "
            "The signers and the package will tell of it:"
        )
        yield "\n".join([advice, *lines])


def _rule_remedy(section: str, line: str, is_in_rule: bool, slot: int) -> str:
    """Advise adding `line` to the rule, or a swap if the rule has it already."""
    if is_in_rule:
        return f"Swap each such final out. `sgh-build explain`, with `--slot {slot}`, writes a swap to paste."
    return f"To keep such images out, add this under `selection.{section}`:\n{line}"
