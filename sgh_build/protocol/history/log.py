"""The decision log: a chain's entries, with rejects and swaps, as people read them."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field

from sgh_build.base.values import Model, Sha256
from sgh_build.protocol.history import describe_change, with_action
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


def log_entries(entries: Sequence[ChainEntry], rejects_and_swaps: Sequence[str] = ()) -> list[LogEntry]:
    """Return the log of a chain.

    `rejects_and_swaps` are a manifest's as they now stand. Each is logged where it first appears.
    """
    log: list[LogEntry] = []
    noted: Sequence[str] = []
    for index, entry in enumerate(entries):
        if entry.action in ("freeze", "amend"):
            log += _manual_changes(noted, entry.lines, is_frozen=index > 0)
            noted = entry.lines
        log.append(_decision(entry, entries[:index]))
    return [*log, *_manual_changes(noted, rejects_and_swaps, is_frozen=bool(entries))]


def afterwards(known: KnownAtDecision) -> str:
    """Return what was known at a decision in words, as in `after a build existed`, or "" if nothing was."""
    most_serious_first = {
        "the outcomes were opened": known.outcomes_opened,
        "a result was seen": known.result_seen,
        "its scores existed": known.scores_existed,
    }
    events = ["a build existed"] if known.build_existed else []
    events += [event for event, happened in most_serious_first.items() if happened][:1]
    return f"after {' and '.join(events)}" if events else ""


def revised_evidence(entry: ChainEntry, earlier: Sequence[ChainEntry]) -> list[str]:
    """Return the evidence and candidates of a result that have changed since they were last judged."""
    last = {
        key: digest for result in with_action("result", earlier) for key, digest in result.digests.items()
    }
    own = entry.digests if entry.action == "result" else {}
    return sorted(key for key, digest in own.items() if last.get(key, digest) != digest)


def _decision(entry: ChainEntry, earlier: Sequence[ChainEntry]) -> LogEntry:
    details, changed = list(map(describe_change, entry.changes)), revised_evidence(entry, earlier)
    if entry.action == "result":
        results = with_action("result", earlier)
        details = _changed_lines(results[-1].lines if results else [], entry.lines, "No longer")
    return LogEntry(
        kind=entry.action,
        title=_TITLES[entry.action],
        afterwards=f"after a change to {', '.join(changed)}" if changed else afterwards(entry.known),
        reason=entry.reason,
        details=details,
        sha256=entry.sha256,
    )


def _manual_changes(before: Sequence[str], now: Sequence[str], *, is_frozen: bool) -> Iterator[LogEntry]:
    if details := _changed_lines(before, now, "Withdrawn"):
        when = "after the freeze" if is_frozen else ""
        yield LogEntry(kind="by hand", title="Rejects and swaps", afterwards=when, details=details)


def _changed_lines(before: Sequence[str], now: Sequence[str], gone: str) -> list[str]:
    """Return the new lines, and those that are gone. A line `subject: what` replaces one on its subject."""
    subjects = {line.partition(": ")[0] for line in now}
    return [
        *(line for line in now if line not in before),
        *(f"{gone}: {line}" for line in before if line.partition(": ")[0] not in subjects),
    ]
