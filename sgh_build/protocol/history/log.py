"""The decision log: a chain, and what stands beside it, as lines that people read."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field

from sgh_build.base.values import Model, Sha256
from sgh_build.protocol.history import only, told
from sgh_build.study.records.history import ChainEntry, KnownAtDecision

_TITLES = {"freeze": "Frozen", "amend": "Amended", "open": "Outcomes opened", "result": "Result"}


class LogEntry(Model):
    """One step of the log."""

    kind: Literal["freeze", "amend", "open", "result", "by hand", "exception"]
    title: str
    afterwards: str = Field("", description="What was known by then. Empty if it was decided beforehand.")
    reason: str = ""
    details: list[str] = []
    sha256: Sha256 | None = Field(None, description="Of its entry. Null for what is not in the chain.")


def decisions(entries: Sequence[ChainEntry], by_hand: Sequence[str] = ()) -> list[LogEntry]:
    """`by_hand` is a manifest's rejects and swaps as they now stand. Each is told where it first appears."""
    log: list[LogEntry] = []
    noted: Sequence[str] = []
    for index, entry in enumerate(entries):
        if entry.action in ("freeze", "amend"):
            log += _by_hand(noted, entry.lines, is_frozen=index > 0)
            noted = entry.lines
        log.append(_decision(entry, entries[:index]))
    return [*log, *_by_hand(noted, by_hand, is_frozen=bool(entries))]


def afterwards(known: KnownAtDecision) -> str:
    weightiest_first = {
        "the outcomes were opened": known.outcomes_opened,
        "a result was seen": known.result_seen,
        "its scores existed": known.scores_existed,
    }
    events = ["a build existed"] if known.build_existed else []
    events += [event for event, happened in weightiest_first.items() if happened][:1]
    return f"after {' and '.join(events)}" if events else ""


def revised(entry: ChainEntry, earlier: Sequence[ChainEntry]) -> list[str]:
    """What a result rests on that was something else when it was last judged."""
    last = {key: digest for it in only("result", earlier) for key, digest in it.digests.items()}
    own = entry.digests if entry.action == "result" else {}
    return sorted(key for key, digest in own.items() if last.get(key, digest) != digest)


def _decision(entry: ChainEntry, earlier: Sequence[ChainEntry]) -> LogEntry:
    details, changed = list(map(told, entry.changes)), revised(entry, earlier)
    if entry.action == "result":
        results = only("result", earlier)
        details = _news(results[-1].lines if results else [], entry.lines, "No longer")
    return LogEntry(
        kind=entry.action,
        title=_TITLES[entry.action],
        afterwards=f"after a change to {', '.join(changed)}" if changed else afterwards(entry.known),
        reason=entry.reason,
        details=details,
        sha256=entry.sha256,
    )


def _by_hand(before: Sequence[str], now: Sequence[str], *, is_frozen: bool) -> Iterator[LogEntry]:
    if news := _news(before, now, "Withdrawn"):
        when = "after the freeze" if is_frozen else ""
        yield LogEntry(kind="by hand", title="Rejects and swaps", afterwards=when, details=news)


def _news(before: Sequence[str], now: Sequence[str], gone: str) -> list[str]:
    """A line reads `subject: what`. One that is replaced by another on its subject is not told as gone."""
    subjects = {line.partition(": ")[0] for line in now}
    return [
        *(line for line in now if line not in before),
        *(f"{gone}: {line}" for line in before if line.partition(": ")[0] not in subjects),
    ]
