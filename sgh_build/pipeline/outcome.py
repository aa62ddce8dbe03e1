"""Running every stage of a study, and what that leaves on record."""

from dataclasses import dataclass
from typing import TypeAlias

from sgh_build.errors import CheckFailed
from sgh_build.pipeline.bench import Bench
from sgh_build.pipeline.deciding import Decision, decide
from sgh_build.pipeline.finishing import Final, finish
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
        raise CheckFailed(*decision.selection.faults, *excluded)
    finals = finish(decision)
    entries = {entry.id: entry for entry in decision.pool.candidates}
    provenance = [provenance_of(decision, final, entries[final.pick.id]) for final in finals]
    faults = [fault for it in finals for fault in it.faults()]
    return Outcome(bench, decision, finals, provenance, faults, history)
