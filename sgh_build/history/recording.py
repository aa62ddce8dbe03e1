"""Freezing and amending a file of any kind."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import join
from typing import Any

from sgh_build.errors import BadInput, CheckFailed
from sgh_build.history.chain import Meaning, changes, extended, only, told
from sgh_build.history.store import save
from sgh_build.records.history import Chain, Change, Entry, Known
from sgh_build.rule.pasting import REASON_WANTED, placeholder_problem
from sgh_build.values import counted

LIMIT = "max_amendments"
"""The key of a meaning that limits its own amendments."""


@dataclass(frozen=True, kw_only=True)
class Freezable:
    """A manifest or a protocol as it now reads, with its chain if it has one."""

    path: Path
    meaning: Meaning
    chain: Chain | None
    inherited_from: Path | None = None
    """Whose chain it is, if not its own. An amendment carries that chain on as its own."""
    known: Known
    by_hand: Sequence[str] = ()
    """Its rejects and swaps, which are free, and only noted."""

    @property
    def entries(self) -> list[Entry]:
        return self.chain.entries if self.chain else []

    @property
    def unrecorded(self) -> list[Change]:
        return changes(self.chain.frozen, self.meaning) if self.chain else []

    @property
    def amendments_left(self) -> int | None:
        limit = self.chain.frozen.get(LIMIT) if self.chain else None
        return limit - len(only("amend", self.entries)) if isinstance(limit, int) else None


def require_unchanged(file: Freezable) -> None:
    if unrecorded := file.unrecorded:
        command = join(["sgh-build", "amend", str(file.path), "--reason", REASON_WANTED])
        way_out = (
            "It allows no more amendments, so undo that."
            if file.amendments_left == 0
            else f"Undo that, or put it on record: {command}"
        )
        found = "; ".join(map(told, unrecorded))
        raise CheckFailed(f"{file.path}: it is frozen, and has changed: {found}. {way_out}")


def record_freeze(file: Freezable, reason: str) -> Freezable:
    """Freezing again adds nothing, and so launders nothing."""
    require_unchanged(file)
    return file if file.chain else _decided(file, "freeze", reason)


def record_amendment(file: Freezable, reason: str) -> Freezable:
    if not reason.strip():
        raise BadInput("An amendment needs a reason. Say why with --reason.")
    if file.chain is None:
        command = join(["sgh-build", "freeze", str(file.path)])
        raise BadInput(f"{file.path}: it is not frozen, so there is nothing to amend. Run: {command}")
    if not file.unrecorded:
        raise BadInput(f"{file.path}: nothing that is frozen has changed. Edit it first, then amend.")
    if refusals := list(_over_the_limit(file, file.chain.frozen.get(LIMIT))):
        raise CheckFailed(*refusals)
    return _decided(file, "amend", reason)


def _over_the_limit(file: Freezable, limit: object) -> Iterator[str]:
    used, wanted = len(only("amend", file.entries)), file.meaning.get(LIMIT)
    if isinstance(limit, int) and used >= limit:
        yield f"{file.path}: it allows {counted(limit, 'amendment')}, and none is left. Undo the change."
    elif isinstance(limit, int) and (wanted is None or wanted > limit):
        yield f"{file.path}: an amendment cannot raise or remove `{LIMIT}`. Set it back to {limit}."
    elif wanted is not None and wanted <= used:
        yield f"{file.path}: this is amendment {used + 1}, so `{LIMIT}` cannot be less than that."


def _decided(file: Freezable, action: str, reason: str) -> Freezable:
    if reason.encode(errors="replace").decode() != reason:
        raise BadInput("The reason is not UTF-8 text. Type it again in a terminal that is set to UTF-8.")
    if problem := placeholder_problem(reason):
        raise BadInput(f"--reason: {problem}")
    # Deleting a build or a table does not make anyone forget it.
    ever = (file.known, *(entry.known for entry in file.entries))
    known = Known(**{event: True for it in ever for event, happened in it if happened})
    return append(
        file, action, reason=reason.strip(), changes=file.unrecorded, known=known, lines=file.by_hand
    )


def append(file: Freezable, action: str, **stated: Any) -> Freezable:
    """Write one more entry, whose own keys are `stated`."""
    chain = extended(file.chain, file.meaning, action=action, **stated)
    save(file.path, chain, is_first=file.inherited_from is not None)
    return replace(file, chain=chain, inherited_from=None)
