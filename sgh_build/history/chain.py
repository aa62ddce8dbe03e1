"""Adding a link to a chain, and finding the link that was altered."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from sgh_build.files.digests import digest_json
from sgh_build.records.differences import Absent, differences
from sgh_build.records.history import Chain, Change, Entry

Meaning: TypeAlias = dict[str, Any]
"""What a file says, as JSON, apart from its comments and layout."""

SHORT = 12
"""The digits of a digest that are shown where a person only has to tell entries apart."""


def extended(chain: Chain | None, frozen: Meaning, **stated: Any) -> Chain:
    """The chain with one more entry, whose own keys are `stated`."""
    entries, meaning = chain.entries if chain else [], digest_json(frozen)
    entry = Entry(previous=head(entries), meaning=meaning, sha256=meaning, **stated)
    return Chain(entries=[*entries, entry.model_copy(update={"sha256": _digest(entry)})], frozen=frozen)


def head(entries: Sequence[Entry]) -> str | None:
    return entries[-1].sha256 if entries else None


def only(action: str, entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.action == action]


def flaws(chain: Chain) -> Iterator[str]:
    for index, entry in enumerate(chain.entries):
        if entry.sha256 != _digest(entry):
            yield f"entry {index + 1} was edited"
        elif entry.previous != head(chain.entries[index - 1 : index]):
            yield f"entry {index + 1} does not follow the one before it"
    if digest_json(chain.frozen) != chain.entries[-1].meaning:
        yield "`frozen` is not what the last entry froze"


def changes(before: Meaning, after: Meaning) -> list[Change]:
    return [
        Change(
            place=it.place,
            before=None if it.first is Absent else it.first,
            after=None if it.second is Absent else it.second,
        )
        for it in differences(before, after)
    ]


def told(change: Change) -> str:
    if change.before is None:
        return f"{change.place}: added {_quote(change.after)}"
    if change.after is None:
        return f"{change.place}: removed {_quote(change.before)}"
    return f"{change.place}: {_quote(change.before)} → {_quote(change.after)}"


def _quote(value: object) -> str:
    """In full but for digests, since an amendment must not hide behind an ellipsis."""
    return re.sub("[0-9a-f]{64}", lambda it: f"{it[0][:SHORT]}…", json.dumps(value, ensure_ascii=False))


def _digest(entry: Entry) -> str:
    return digest_json(entry.model_dump(mode="json", exclude={"sha256"}))
