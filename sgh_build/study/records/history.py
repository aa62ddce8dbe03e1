"""The records of a frozen manifest's or protocol's hash chain. It proves the order of events, not dates."""

from typing import Literal

from pydantic import Field, JsonValue

from sgh_build.base.values import Model, Sha256


class HistoryChange(Model):
    """One key that an amendment changed. `before` or `after` is null if the key was added or removed."""

    place: str
    before: JsonValue
    after: JsonValue


class KnownAtDecision(Model):
    """What could have been seen when something was decided."""

    build_existed: bool = False
    scores_existed: bool = Field(False, description="Whether an evidence gate could have been worked out.")
    result_seen: bool = Field(False, description="Whether a result of the protocol was on record.")
    outcomes_opened: bool = False


class ChainEntry(Model):
    """One entry of the chain: a freeze, an amendment, an opening of sealed outcomes, or a result."""

    action: Literal["freeze", "amend", "open", "result"]
    previous: Sha256 | None = Field(description="The digest of the entry before it.")
    meaning: Sha256 = Field(description="The digest of the content that is frozen from this entry on.")
    reason: str = ""
    changes: list[HistoryChange] = []
    known: KnownAtDecision = KnownAtDecision()
    lines: list[str] = Field([], description="A protocol's verdicts, or a manifest's rejects and swaps.")
    digests: dict[str, Sha256] = Field({}, description="What a result rests on, or what an opening fixed.")
    sha256: Sha256 = Field(description="The digest of all the keys above, as canonical JSON.")


class Chain(Model):
    """`NAME.history.json`, beside the file that it is the history of."""

    format: Literal["sgh-build/history/1"] = Field("sgh-build/history/1", alias="schema")
    entries: list[ChainEntry] = Field(min_length=1)
    frozen: dict[str, JsonValue] = Field(
        description="The frozen content, whose digest is the last entry's `meaning`."
    )


class History(Model):
    """The chains that a build was made under. A file that was not frozen has no entries."""

    manifest: list[ChainEntry]
    protocol: list[ChainEntry]


def head_topic(protocol: str | None = None) -> str:
    """Return the key of the finding in which a signed statement binds the head of a chain.

    The chain is that of the signed file itself, or of its `protocol` if one is given.
    """
    return f"history of {protocol}" if protocol else "history"
