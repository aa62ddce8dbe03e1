"""What freezing covers in a manifest, and the chains that its build is made under."""

import os
from collections.abc import Iterator
from typing import Any

from sgh_build.errors import CheckFailed
from sgh_build.gates.report import Fault
from sgh_build.history.chain import Meaning, only
from sgh_build.history.recording import Freezable, require_unchanged
from sgh_build.history.store import history_path
from sgh_build.history.witnesses import locks_naming, own_lock, statements, witnessed_chain
from sgh_build.manifest.meaning import meaning
from sgh_build.manifest.model import Manifest
from sgh_build.manifest.study import Study
from sgh_build.project import Project
from sgh_build.records.history import Entry, History, Known
from sgh_build.screens.plausibility import PLAUSIBILITY

_ORDERED = ("categories", "filters", "constraints", "relaxations")


def history_of(study: Study) -> History | None:
    """For the lock. Raises `CheckFailed` if the manifest has left its freeze, or a chain is not whole."""
    file = freezable_manifest(study)
    require_unchanged(file)
    protocol = protocol_entries(study)
    return History(manifest=file.entries, protocol=protocol) if file.entries or protocol else None


def history_faults(study: Study, built_under: History | None) -> Iterator[Fault]:
    """What keeps a lock's chains from being those of its study."""
    try:
        history = history_of(study)
    except CheckFailed as error:
        for path, _, problem in (it.partition(": ") for it in error.problems):
            yield Fault(path=os.path.relpath(path, study.project.folder), problem=problem)
        return
    if history != built_under:
        yield Fault(
            path=study.project.settled_lock.name,
            problem="its history is not that of the manifest and its protocol as they stand. Build again.",
        )


def freezable_manifest(study: Study) -> Freezable:
    """Until it has a chain of its own, a manifest is bound by that of the nearest one that it extends."""
    project, protocol = study.project, protocol_entries(study)
    lineage = [project, *map(Project, study.extended)]
    keeper = next((it for it in lineage if history_path(it.manifest).exists()), project).manifest
    return Freezable(
        path=project.manifest,
        meaning=frozen_meaning(study),
        chain=witnessed_chain(keeper, [*own_lock(project), *statements(project, study.manifest.name)]),
        inherited_from=None if keeper == project.manifest else keeper,
        known=Known(
            build_existed=any(it.lock.exists() or it.build.exists() for it in lineage),
            result_seen=bool(only("result", protocol)),
            outcomes_opened=bool(only("open", protocol)),
        ),
        by_hand=list(by_hand(study.manifest)),
    )


def protocol_entries(study: Study) -> list[Entry]:
    project, name = study.project, study.manifest.protocol
    if name is None:
        return []
    path = study.path(name)
    witnesses = [*locks_naming(path, project.folder), *statements(project, study.manifest.name, name)]
    chain = witnessed_chain(path, witnesses)
    return chain.entries if chain else []


def frozen_meaning(study: Study) -> Meaning:
    """Keys at their default are left out, so that a release that adds one breaks no freeze."""
    manifest, order = study.manifest, meaning(study.manifest)["order"]
    stated = manifest.model_dump(
        mode="json",
        include={"canvas", "relaxations", "allow", "reference_folders", "protocol"},
        exclude_defaults=True,
    )
    screens = [setup.part.name for setup in study.setups.screens]
    return {
        **stated,
        "counts": dict(manifest.rule.counts),
        "selection": {"filters": {}, "constraints": {}, "rank": []}
        | manifest.selection.model_dump(mode="json", exclude_defaults=True),
        "relaxations": stated.get("relaxations", {}),
        "order of": {name: ", ".join(order[name]) for name in _ORDERED},
        "references": _references(study),
        # A new column of the candidates would otherwise take an instrument's place unseen.
        "measured": ", ".join(sorted((*study.origins.measured, *study.origins.measured_pairs))),
        "instruments": {name: set_apart for name in manifest.instruments if (set_apart := _set(study, name))},
        # `plausibility` always runs and has no settings. It came after the first freezes were made.
        "screens": {name: _set(study, name) for name in screens if name != PLAUSIBILITY.name},
    }


def by_hand(manifest: Manifest) -> Iterator[str]:
    yield from (f"Rejected {it.candidate}: {it.reason}" for it in manifest.rejects)
    for swap in manifest.swaps:
        under = f", under {swap.under}" if swap.under else ""
        yield f"Swapped {swap.out} for {swap.incoming} in slot {swap.slot}{under}: {swap.reason}"


def _references(study: Study) -> dict[str, Any]:
    name = study.manifest.references
    return {"rows": len(study.references), "cells": study.table_digests[name]} if name else {}


def _set(study: Study, part: str) -> dict[str, Any]:
    """A part's parameters as it reads them, where 0.50 is 0.5."""
    return study.setups.named[part].parameters.model_dump(mode="json", exclude_defaults=True)
