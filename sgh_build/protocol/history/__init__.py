"""The hash chain of a frozen file: freezing what it means, and keeping each later change on record."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import join
from typing import Any, TypeAlias

from filelock import FileLock

from sgh_build.base.differences import Absent, differences
from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.files.checksums import digest_json
from sgh_build.base.files.writing import write_atomic
from sgh_build.base.project import Project
from sgh_build.base.text import counted
from sgh_build.study.records.history import Chain, ChainEntry, HistoryChange, KnownAtDecision
from sgh_build.study.records.lock import read_record, record_bytes
from sgh_build.study.rule import REASON_PLACEHOLDER, placeholder_problem

Meaning: TypeAlias = dict[str, Any]
"""What freezing covers in a file, as JSON. Comments and spacing are no part of it."""

SHORT_DIGEST = 12
"""How many digits of a digest are shown where a person only has to tell entries apart."""

RESTORE = "Restore it from version control or a backup."
_ENDING = ".history.json"
_MAX_AMENDMENTS = "max_amendments"
"""The key of a meaning that limits its own amendments."""


@dataclass(frozen=True, kw_only=True)
class Freezable:
    """A manifest or a protocol as it now reads, with its chain if it has one."""

    path: Path
    meaning: Meaning
    chain: Chain | None
    inherited_from: Path | None = None
    """The file whose chain it is, if not its own. An amendment carries that chain on as its own."""
    known: KnownAtDecision
    rejects_and_swaps: Sequence[str] = ()
    """A manifest's rejects and swaps in words. They are not frozen, and are only noted in each entry."""

    @property
    def entries(self) -> list[ChainEntry]:
        return self.chain.entries if self.chain else []

    @property
    def unrecorded(self) -> list[HistoryChange]:
        """How the file differs from what its chain has frozen."""
        return _changes(self.chain.frozen, self.meaning) if self.chain else []

    @property
    def amendments_left(self) -> int | None:
        limit = self.chain.frozen.get(_MAX_AMENDMENTS) if self.chain else None
        return limit - len(with_action("amend", self.entries)) if isinstance(limit, int) else None


def extended(chain: Chain | None, frozen: Meaning, **stated: Any) -> Chain:
    """Return the chain with one more entry, whose own keys are `stated`."""
    entries, meaning = chain.entries if chain else [], digest_json(frozen)
    entry = ChainEntry(previous=head(entries), meaning=meaning, sha256=meaning, **stated)
    return Chain(entries=[*entries, entry.model_copy(update={"sha256": _digest(entry)})], frozen=frozen)


def head(entries: Sequence[ChainEntry]) -> str | None:
    """Return the digest of the last entry, or None if there is none."""
    return entries[-1].sha256 if entries else None


def with_action(action: str, entries: Sequence[ChainEntry]) -> list[ChainEntry]:
    return [entry for entry in entries if entry.action == action]


def flaws(chain: Chain) -> Iterator[str]:
    """Yield each way in which a chain's digests fail to hold."""
    for index, entry in enumerate(chain.entries):
        if entry.sha256 != _digest(entry):
            yield f"entry {index + 1} was edited"
        elif entry.previous != head(chain.entries[index - 1 : index]):
            yield f"entry {index + 1} does not follow the one before it"
    if digest_json(chain.frozen) != chain.entries[-1].meaning:
        yield "`frozen` is not what the last entry froze"


def _changes(before: Meaning, after: Meaning) -> list[HistoryChange]:
    return [
        HistoryChange(
            place=difference.place,
            before=None if difference.first is Absent else difference.first,
            after=None if difference.second is Absent else difference.second,
        )
        for difference in differences(before, after)
    ]


def describe_change(change: HistoryChange) -> str:
    """Return one change of an amendment in words."""
    if change.before is None:
        return f"{change.place}: added {_quote(change.after)}"
    if change.after is None:
        return f"{change.place}: removed {_quote(change.before)}"
    return f"{change.place}: {_quote(change.before)} → {_quote(change.after)}"


def _quote(value: object) -> str:
    """Return a value in full, so that no change hides behind an ellipsis. Only digests are shortened."""
    return re.sub(
        "[0-9a-f]{64}", lambda match: f"{match[0][:SHORT_DIGEST]}…", json.dumps(value, ensure_ascii=False)
    )


def _digest(entry: ChainEntry) -> str:
    return digest_json(entry.model_dump(mode="json", exclude={"sha256"}))


def history_path(file: Path) -> Path:
    return file.with_name(file.stem + _ENDING)


def read_chain(file: Path) -> Chain | None:
    """Return a file's chain, or None if it is not frozen. A broken one raises `CheckFailed`."""
    path = history_path(file)
    return _read(path) if path.exists() else None


def chains_in(folder: Path) -> Iterator[Chain]:
    """Yield every sound chain in a folder. A broken one is reported when its own file is read."""
    for path in sorted(folder.glob(f"*{_ENDING}")):
        with suppress(CheckFailed):
            yield _read(path)


def _save(file: Path, chain: Chain, *, is_first: bool = False) -> None:
    """Write a chain that is one entry longer than the one on disk, or that `is_first` there."""
    path, cache = history_path(file), Project(file).cache
    cache.mkdir(exist_ok=True)
    with FileLock(cache / f"{path.name}.busy"):
        present = read_chain(file)
        if head(present.entries if present else []) != (None if is_first else chain.entries[-1].previous):
            raise CheckFailed(f"{path}: another command has just added to it. Run this one again.")
        write_atomic(path, record_bytes(chain))


def _read(path: Path) -> Chain:
    try:
        chain = read_record(Chain, path)
    except BadInput as error:
        raise CheckFailed(f"{error.problems[0]} {RESTORE}") from error
    if found := list(flaws(chain)):
        raise CheckFailed(f"{path}: the chain is broken: {', '.join(found)}. {RESTORE}")
    return chain


def require_unchanged(file: Freezable) -> None:
    """Raise `CheckFailed` if a frozen file has changed without an amendment."""
    if unrecorded := file.unrecorded:
        command = join(["sgh-build", "amend", str(file.path), "--reason", REASON_PLACEHOLDER])
        way_out = (
            "It allows no more amendments, so undo that."
            if file.amendments_left == 0
            else f"Undo that, or put it on record: {command}"
        )
        found = "; ".join(map(describe_change, unrecorded))
        raise CheckFailed(f"{file.path}: it is frozen, and has changed: {found}. {way_out}")


def record_freeze(file: Freezable, reason: str) -> Freezable:
    """Write the first entry of a file's chain. Freezing again adds nothing, and so cannot hide a change."""
    require_unchanged(file)
    return file if file.chain else _record_decision(file, "freeze", reason)


def record_amendment(file: Freezable, reason: str) -> Freezable:
    """Add a frozen file's changes to its chain, if its limit on amendments allows."""
    if not reason.strip():
        raise BadInput("An amendment needs a reason. Say why with --reason.")
    if file.chain is None:
        command = join(["sgh-build", "freeze", str(file.path)])
        raise BadInput(f"{file.path}: it is not frozen, so there is nothing to amend. Run: {command}")
    if not file.unrecorded:
        raise BadInput(f"{file.path}: nothing that is frozen has changed. Edit it first, then amend.")
    if refusals := list(_over_the_limit(file, file.chain.frozen.get(_MAX_AMENDMENTS))):
        raise CheckFailed(*refusals)
    return _record_decision(file, "amend", reason)


def _over_the_limit(file: Freezable, limit: object) -> Iterator[str]:
    used, wanted = len(with_action("amend", file.entries)), file.meaning.get(_MAX_AMENDMENTS)
    if isinstance(limit, int) and used >= limit:
        yield f"{file.path}: it allows {counted(limit, 'amendment')}, and none is left. Undo the change."
    elif isinstance(limit, int) and (wanted is None or wanted > limit):
        yield f"{file.path}: an amendment cannot raise or remove `{_MAX_AMENDMENTS}`. Set it back to {limit}."
    elif wanted is not None and wanted <= used:
        yield f"{file.path}: this is amendment {used + 1}, so `{_MAX_AMENDMENTS}` cannot be less than that."


def _record_decision(file: Freezable, action: str, reason: str) -> Freezable:
    if reason.encode(errors="replace").decode() != reason:
        raise BadInput("The reason is not UTF-8 text. Type it again in a terminal that is set to UTF-8.")
    if problem := placeholder_problem(reason):
        raise BadInput(f"--reason: {problem}")
    # Deleting a build or a table does not make anyone forget it.
    ever = (file.known, *(entry.known for entry in file.entries))
    known = KnownAtDecision(**{event: True for moment in ever for event, happened in moment if happened})
    return append(
        file,
        action,
        reason=reason.strip(),
        changes=file.unrecorded,
        known=known,
        lines=file.rejects_and_swaps,
    )


def append(file: Freezable, action: str, **stated: Any) -> Freezable:
    """Write one more entry, whose own keys are `stated`."""
    chain = extended(file.chain, file.meaning, action=action, **stated)
    _save(file.path, chain, is_first=file.inherited_from is not None)
    return replace(file, chain=chain, inherited_from=None)
