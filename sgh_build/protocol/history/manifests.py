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
    SHORT_DIGEST,
    Freezable,
    Meaning,
    chains_in,
    head,
    history_path,
    read_chain,
    require_unchanged,
    with_action,
)
from sgh_build.screens import LIKENESS, PLAUSIBILITY
from sgh_build.study.loading import Study
from sgh_build.study.manifest import Manifest, meaning
from sgh_build.study.records.history import Chain, ChainEntry, History, KnownAtDecision, head_topic
from sgh_build.study.records.lock import read_lock_head

_ORDERED = ("categories", "filters", "constraints", "relaxations")


@dataclass(frozen=True)
class Witness:
    """A lock or a signed statement that names an entry of a chain, and so shows that the entry existed."""

    path: Path
    head: str | None
    """None for a lock that was made while the file was not frozen."""
    is_lock: bool


class _LockedManifest(BaseModel):
    protocol: str | None = None


class _Lock(BaseModel):
    """As much of a lock as bears on a chain."""

    manifest: _LockedManifest = _LockedManifest()
    history: History | None = None


def witnessed_chain(file: Path, witnesses: Iterable[Witness]) -> Chain | None:
    """Return a file's chain, or raise `CheckFailed` if it lacks an entry that a witness names."""
    chain, path = read_chain(file), history_path(file)
    own = {entry.sha256 for entry in chain.entries} if chain else set()
    what = "it was cut short or rewritten" if chain else "it was deleted"
    if lost := [
        f"{path}: {what}, since {witness.path} names its entry {witness.head[:SHORT_DIGEST]}. {RESTORE}"
        for witness in witnesses
        if witness.head and witness.head not in own
        # Files of one name share their statements, so the entry that one names may be a neighbour's.
        if witness.is_lock
        or all(entry.sha256 != witness.head for other in chains_in(file.parent) for entry in other.entries)
    ]:
        raise CheckFailed(*lost)
    return chain


def _own_lock(project: Project) -> Iterator[Witness]:
    if project.lock.exists():
        history = _read_lock(project.lock).history
        yield Witness(project.lock, head(history.manifest) if history else None, is_lock=True)


def locks_naming(protocol: Path, folder: Path) -> Iterator[Witness]:
    """Yield a witness for each lock in `folder` whose manifest names the protocol."""
    for path in sorted(folder.glob("*.lock.json")):
        lock = _read_lock(path)
        if lock.manifest.protocol and locate(folder, lock.manifest.protocol).resolve() == protocol.resolve():
            yield Witness(path, head(lock.history.protocol) if lock.history else None, is_lock=True)


def statements(project: Project, name: str, protocol: str | None = None) -> Iterator[Witness]:
    """Yield a witness for each statement of the project `name`. Signatures are not checked here."""
    for folder, _, answer in unchecked_answers(project.gates, mentioning=head_topic()):
        if answer.project == name and (digest := answer.claim.asked.findings.get(head_topic(protocol))):
            yield Witness(folder / STATEMENT, digest, is_lock=False)


def _read_lock(path: Path) -> _Lock:
    """Read a lock. An unreadable one names nothing: `verify` reports it, and `build` replaces it."""
    try:
        return read_lock_head(_Lock, path)
    except BadInput:
        return _Lock()


def history_of(study: Study) -> History | None:
    """Return the chains for a study's lock, or None if nothing is frozen.

    Raises `CheckFailed` if the frozen manifest has changed, or a chain is damaged.
    """
    file = freezable_manifest(study)
    require_unchanged(file)
    protocol = _protocol_entries(study)
    return History(manifest=file.entries, protocol=protocol) if file.entries or protocol else None


def history_faults(study: Study, built_under: History | None) -> Iterator[Fault]:
    """Yield the ways in which the chains that a lock was built under are not the study's present ones."""
    try:
        history = history_of(study)
    except CheckFailed as error:
        for path, _, problem in (message.partition(": ") for message in error.problems):
            yield Fault(path=os.path.relpath(path, study.project.folder), problem=problem)
        return
    if history != built_under:
        yield Fault(
            path=study.project.settled_lock.name,
            problem="its history is not that of the manifest and its protocol as they stand. Build again.",
        )


def freezable_manifest(study: Study) -> Freezable:
    """Return a study's manifest with its chain: its own, or else that of the nearest that it extends."""
    project, protocol = study.project, _protocol_entries(study)
    lineage = [project, *map(Project, study.extended)]
    owner = next((member for member in lineage if history_path(member.manifest).exists()), project).manifest
    return Freezable(
        path=project.manifest,
        meaning=_frozen_meaning(study),
        chain=witnessed_chain(owner, [*_own_lock(project), *statements(project, study.manifest.name)]),
        inherited_from=None if owner == project.manifest else owner,
        known=KnownAtDecision(
            build_existed=any(member.lock.exists() or member.build.exists() for member in lineage),
            result_seen=bool(with_action("result", protocol)),
            outcomes_opened=bool(with_action("open", protocol)),
        ),
        rejects_and_swaps=list(rejects_and_swaps(study.manifest)),
    )


def _protocol_entries(study: Study) -> list[ChainEntry]:
    project, name = study.project, study.manifest.protocol
    if name is None:
        return []
    path = study.path(name)
    witnesses = [*locks_naming(path, project.folder), *statements(project, study.manifest.name, name)]
    chain = witnessed_chain(path, witnesses)
    return chain.entries if chain else []


def _frozen_meaning(study: Study) -> Meaning:
    """Return what freezing covers. Keys at their default are left out, so a new key breaks no freeze."""
    manifest, order = study.manifest, meaning(study.manifest)["order"]
    stated = manifest.model_dump(
        mode="json",
        include={"canvas", "relaxations", "allow", "reference_folders", "protocol"},
        exclude_defaults=True,
    )
    # These two always run and have no settings. They came after the first freezes were made.
    screens = [
        setup.part.name for setup in study.setups.screens if setup.part not in (PLAUSIBILITY, LIKENESS)
    ]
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
        "instruments": {
            name: changed for name in manifest.instruments if (changed := _changed_parameters(study, name))
        },
        "screens": {name: _changed_parameters(study, name) for name in screens},
    }


def rejects_and_swaps(manifest: Manifest) -> Iterator[str]:
    """Yield a manifest's rejects, swaps and removals in words. Histories hold these, so keep the words."""
    yield from (f"Rejected {reject.candidate}: {reject.reason}" for reject in manifest.rejects)
    for swap in manifest.swaps:
        under = f", under {swap.under}" if swap.under else ""
        yield f"Swapped {swap.out} for {swap.incoming} in slot {swap.slot}{under}: {swap.reason}"
    yield from (f"Removed {removal.candidate}: {removal.reason}" for removal in manifest.removals)


def _references(study: Study) -> dict[str, Any]:
    name = study.manifest.references
    return {"rows": len(study.references), "cells": study.table_digests[name]} if name else {}


def _changed_parameters(study: Study, part: str) -> dict[str, Any]:
    """Return a part's parameters that differ from their defaults, as it parses them: 0.50 is 0.5."""
    return study.setups.named[part].parameters.model_dump(mode="json", exclude_defaults=True)
