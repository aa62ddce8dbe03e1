"""A protocol with the tables that it freezes: everything that is fixed before any result."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sgh_build.base.errors import Problems
from sgh_build.base.files.checksums import digest_json
from sgh_build.base.project import Project
from sgh_build.protocol import Protocol
from sgh_build.protocol.cohort import Enrolment, read_enrolment
from sgh_build.protocol.evidence_gates import read_panels
from sgh_build.protocol.history import Freezable, Meaning, chains_in, with_action
from sgh_build.protocol.history.manifests import locks_naming, statements, witnessed_chain
from sgh_build.protocol.loading import ProtocolFile, read_protocol
from sgh_build.study.loading import digest_cells
from sgh_build.study.records.history import ChainEntry, KnownAtDecision

OUTCOMES = "outcomes"
"""The key under which an opening records the table's digest."""


@dataclass(frozen=True)
class ProtocolPlan:
    """A protocol, its panels, its sealed study's tables, and its history."""

    file: ProtocolFile
    panels: Mapping[str, Mapping[str, str]]
    enrolment: Enrolment | None
    record: Freezable


def load_plan(path: Path, jobs: int) -> ProtocolPlan:
    """Read a protocol with its frozen tables and its history. Scores and outcomes are not read."""
    file, problems, enrolment = read_protocol(path), Problems(), None
    protocol = file.protocol
    with problems.gathered():
        panels = read_panels(file)
    with problems.gathered():
        enrolment = read_enrolment(file, protocol.sealed, jobs) if protocol.sealed else None
    problems.raise_any()
    locks = [lock for folder in path.resolve().parents for lock in locks_naming(path, folder)]
    chain = witnessed_chain(path, [*locks, *statements(Project(path), protocol.name)])
    entries = [*(chain.entries if chain else []), *_on_the_same_outcomes(path, protocol)]
    known = KnownAtDecision(
        build_existed=bool(locks),
        result_seen=bool(with_action("result", entries)),
        outcomes_opened=bool(with_action("open", entries)),
    )
    record = Freezable(path=path, meaning=_meaning(protocol, panels, enrolment), chain=chain, known=known)
    return ProtocolPlan(file, panels, enrolment, record)


def opens(entry: ChainEntry, sha256: str) -> bool:
    """Return whether an entry records the opening of the outcomes with this digest."""
    return entry.action == "open" and entry.digests.get(OUTCOMES) == sha256


def _on_the_same_outcomes(path: Path, protocol: Protocol) -> Iterator[ChainEntry]:
    """Yield the results and openings, in any chain of the folder, that concern this protocol's outcomes.

    So a copy of a protocol under a new name neither seals a table again nor forgets a failed coverage.
    """
    if protocol.sealed is None:
        return
    sha256 = protocol.sealed.outcomes.sha256
    for chain in chains_in(path.parent):
        match chain.frozen:
            case {"sealed": {"outcomes": {"sha256": pinned}}} if pinned == sha256:
                yield from with_action("result", chain.entries)
        yield from (entry for entry in chain.entries if opens(entry, sha256))


def _meaning(
    protocol: Protocol, panels: Mapping[str, Mapping[str, str]], enrolment: Enrolment | None
) -> Meaning:
    """Return what freezing covers. Scores and candidates come later, so each result records their digests."""
    tables = {name: {"rows": len(panel), "cells": digest_json(dict(panel))} for name, panel in panels.items()}
    if enrolment:
        read = {enrolment.sealed.patients: enrolment.table, **enrolment.fields.tables}
        tables |= {
            name: {"rows": len(table.rows), "cells": digest_cells(table)} for name, table in read.items()
        }
        if images := {field.id: field.image_sha256 for field in enrolment.fields.rows if field.image}:
            tables["the fields' images"] = {"files": len(images), "bytes": digest_json(images)}
    stated = protocol.model_dump(mode="json", exclude={"note"}, exclude_defaults=True)
    return stated | {"bootstrap": protocol.bootstrap.model_dump(mode="json"), "tables": tables}
