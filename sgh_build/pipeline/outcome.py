"""Running every stage of a study, and what that leaves on record."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from sgh_build.errors import CheckFailed
from sgh_build.manifest.origins import PIXEL_DIGEST
from sgh_build.pipeline.bench import Bench
from sgh_build.pipeline.deciding import Decision, decide
from sgh_build.pipeline.finishing import Final, finish
from sgh_build.pipeline.kept_out import why_too_few
from sgh_build.pipeline.provenance import provenance_of
from sgh_build.records.history import History
from sgh_build.records.provenance import Provenance
from sgh_build.records.results import Stored

Files: TypeAlias = dict[str, bytes | Stored]
"""By path in the build folder."""


@dataclass(frozen=True)
class Outcome:
    bench: Bench
    decision: Decision
    finals: list[Final]
    provenance: list[Provenance]
    """In the order of `finals`."""
    faults: list[str]
    """Checks that the finals fail."""
    history: History | None


def run_stages(bench: Bench, history: History | None = None) -> Outcome:
    decision = decide(bench, shipping=True)
    if decision.selection.faults:
        excluded = [f"{name} was excluded: {why}" for name, why in decision.selection.excluded.items()]
        raise CheckFailed(
            *decision.selection.faults,
            *excluded,
            *decision.measurements.why_missing(),
            *why_too_few(decision),
        )
    return outcome_of(decision, history)


def outcome_of(decision: Decision, history: History | None) -> Outcome:
    """Finish and check the finals of a rule that is filled."""
    finals = finish(decision)
    entries = {entry.id: entry for entry in decision.pool.candidates}
    provenance = [provenance_of(decision, final, entries[final.pick.id]) for final in finals]
    faults = [*(fault for it in finals for fault in it.faults()), *_identical_pixels(decision, finals)]
    return Outcome(decision.shelf.bench, decision, finals, provenance, list(dict.fromkeys(faults)), history)


def _identical_pixels(decision: Decision, finals: list[Final]) -> Iterator[str]:
    """What digests show of the pixels that ship, whatever a table declared."""
    constraints = decision.study.manifest.selection.constraints.items()
    first: dict[tuple[str, str, str], int] = {}
    for final in finals:
        pick, digest = final.pick, final.shipped.pixel_sha256
        for name, constraint in constraints:
            place = (name, pick.category if constraint.scope == "category" else "", digest)
            if constraint.distinct == PIXEL_DIGEST and first.setdefault(place, pick.slot) != pick.slot:
                yield (
                    f"Slot {pick.slot} ({pick.id}) has the pixels of slot {first[place]}, against "
                    f"'{name}'. Swap it out."
                )
