"""What every command says of a study's checks: each final's outcomes, the ways out, and the limits."""

from collections.abc import Iterator, Sequence
from typing import Self

from pydantic import Field

from sgh_build.base.text import counted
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
from sgh_build.study.rule import REASON_WANTED, yaml_scalar


class FinalChecks(Model):
    slot: int
    id: str
    category: str
    checks: Checks

    @property
    def gravity(self) -> list[bool]:
        """Sorts the finals that need a look first."""
        outcomes = {result.outcome for result in self.checks.values()}
        return [outcome not in outcomes for outcome in ("failed", "allowed", "not measurable")]


class CheckReport(Model):
    """The checks on a study's finals."""

    finals: list[FinalChecks] = []
    failures: list[str] = Field([], description="With any, nothing can be packaged.")
    remedies: list[str] = Field([], description="What to add to the manifest, ready to paste.")
    kept_out: list[KeptOut] = []
    limits: list[Caveat] = Field([], description="Those of the report.")
    not_checked: str = Field("", description="Why the finals could not be checked.")

    @classmethod
    def of(
        cls,
        manifest: Manifest,
        finals: Sequence[Provenance],
        failures: Sequence[str],
        kept_out: Sequence[KeptOut],
        limits: Sequence[Caveat],
    ) -> Self:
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

    def gravest(self, most: int) -> list[FinalChecks]:
        """The finals for a table of limited length, by slot."""
        shown = sorted(self.finals, key=lambda final: final.gravity)[:most]
        return sorted(shown, key=lambda final: final.slot)

    def remarks(self, most: int) -> Iterator[str]:
        """What such a table leaves out."""
        if self.not_checked:
            yield f"Not checked: {self.not_checked}"
        if rest := self.finals[most:]:
            yield f"… and {counted(len(rest), 'more final')} with no graver outcome, which --json lists."


def allowance_to_paste(check: CheckName, arms: Sequence[str] = ()) -> str:
    named = f"arms: [{', '.join(map(yaml_scalar, arms))}], " if arms else ""
    return f"  {check}: {{{named}reason: {yaml_scalar(REASON_WANTED)}}}"


def _remedies(manifest: Manifest, finals: Sequence[Provenance]) -> Iterator[str]:
    failing: dict[CheckName, list[Provenance]] = {}
    for final in finals:
        for name in failed(final.checks):
            failing.setdefault(name, []).append(final)
    if failing.keys() - {TWINS, UNSCREENED_REFERENCES}:
        has_filter = any(check.metric == FAILED_CHECKS for check in manifest.selection.filters.values())
        line = f"  safe: {{metric: {FAILED_CHECKS}, max: 0}}"
        first = min(failing[name][0].slot for name in failing.keys() - {TWINS, UNSCREENED_REFERENCES})
        yield _by_rule("filters", line, has_filter, first)
    if TWINS in failing:
        has_constraint = any(
            (constraint.pairwise, constraint.scope) == (SHARED_REGIONS, "package")
            for constraint in manifest.selection.constraints.values()
        )
        line = f"  twins: {{pairwise: {SHARED_REGIONS}, max: 0, scope: package}}"
        yield _by_rule("constraints", line, has_constraint, failing[TWINS][-1].slot)
    if UNSCREENED_REFERENCES in failing:
        yield (
            "Give all real tissue a row with its file in the references' table. Unpack archives, convert "
            "other formats to PNG, and cut fields from slides with `sgh-build references extract`."
        )
    # A copy also fails other checks, and allowing those would not let it pass.
    allowable = {
        name: sorted({final.arm for final in failers if COPY not in failed(final.checks)})
        for name, failers in failing.items()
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


def _by_rule(section: str, line: str, is_there: bool, slot: int) -> str:
    if is_there:
        return f"Swap each such final out. `sgh-build explain`, with `--slot {slot}`, writes a swap to paste."
    return f"To keep such images out, add this under `selection.{section}`:\n{line}"
