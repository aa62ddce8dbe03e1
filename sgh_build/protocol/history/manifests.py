"""What freezing covers in a manifest, and the chains that its build is made under."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.files.reading import locate
from sgh_build.base.project import Project
from sgh_build.gates.result import Fault
from sgh_build.gates.store import STATEMENT, unchecked_answers
from sgh_build.protocol.history import (
    RESTORE,
    SHORT,
    Freezable,
    Meaning,
    chains_in,
    head,
    history_path,
    only,
    read_chain,
    require_unchanged,
)
from sgh_build.screens import PLAUSIBILITY
from sgh_build.study.loading import Study
from sgh_build.study.manifest import Manifest, meaning
from sgh_build.study.records.history import Chain, ChainEntry, History, KnownAtDecision, head_topic
from sgh_build.study.records.lock import read_record


@dataclass(frozen=True)
class Witness:
    path: Path
    head: str | None
    """None for a lock that was made while the file was not frozen."""
    is_lock: bool


class _Naming(BaseModel):
    protocol: str | None = None


class _Lock(BaseModel):
    """As much of a lock as bears on a chain."""

    manifest: _Naming = _Naming()
    history: History | None = None


def witnessed_chain(file: Path, witnesses: Iterable[Witness]) -> Chain | None:
    """The chain of a manifest or protocol, once it is known to hold every entry that something names."""
    chain, path = read_chain(file), history_path(file)
    own = {entry.sha256 for entry in chain.entries} if chain else set()
    what = "it was cut short or rewritten" if chain else "it was deleted"
    if lost := [
        f"{path}: {what}, since {it.path} names its entry {it.head[:SHORT]}. {RESTORE}"
        for it in witnesses
        if it.head and it.head not in own
        # Files of one name share their statements, so the entry that one names may be a neighbour's.
        if it.is_lock
        or all(entry.sha256 != it.head for one in chains_in(file.parent) for entry in one.entries)
    ]:
        raise CheckFailed(*lost)
    return chain


def own_lock(project: Project) -> Iterator[Witness]:
    if project.lock.exists():
        history = _read(project.lock).history
        yield Witness(project.lock, head(history.manifest) if history else None, is_lock=True)


def locks_naming(protocol: Path, folder: Path) -> Iterator[Witness]:
    for path in sorted(folder.glob("*.lock.json")):
        lock = _read(path)
        if lock.manifest.protocol and locate(folder, lock.manifest.protocol).resolve() == protocol.resolve():
            yield Witness(path, head(lock.history.protocol) if lock.history else None, is_lock=True)


def statements(project: Project, name: str, protocol: str | None = None) -> Iterator[Witness]:
    """Whether their signatures are true is the concern of the gates."""
    for folder, _, answer in unchecked_answers(project.gates):
        if answer.project == name and (digest := answer.claim.asked.findings.get(head_topic(protocol))):
            yield Witness(folder / STATEMENT, digest, is_lock=False)


def _read(path: Path) -> _Lock:
    """A lock that cannot be read names nothing. `verify` reports it, and `build` replaces it."""
    try:
        return read_record(_Lock, path)
    except BadInput:
        return _Lock()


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
        known=KnownAtDecision(
            build_existed=any(it.lock.exists() or it.build.exists() for it in lineage),
            result_seen=bool(only("result", protocol)),
            outcomes_opened=bool(only("open", protocol)),
        ),
        by_hand=list(by_hand(study.manifest)),
    )


def protocol_entries(study: Study) -> list[ChainEntry]:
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
