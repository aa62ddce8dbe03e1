"""Locks and signatures name the head of a chain, and so show that it was deleted, cut short or rewritten."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from sgh_build.errors import BadInput, CheckFailed
from sgh_build.files.names import locate
from sgh_build.gates.store import STATEMENT, unchecked_answers
from sgh_build.history.chain import SHORT, head
from sgh_build.history.store import RESTORE, chains_in, history_path, read_chain
from sgh_build.project import Project
from sgh_build.records.history import Chain, History, head_topic
from sgh_build.records.storage import read_record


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
