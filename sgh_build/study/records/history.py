"""The hash chain of a frozen manifest or protocol. It holds no times: it proves order, and not date."""

from typing import Literal

from pydantic import Field, JsonValue

from sgh_build.base.values import Model, Sha256


class HistoryChange(Model):
    """One line of an amendment's diff. Null stands for a side that has no such key."""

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
    """One link."""

    action: Literal["freeze", "amend", "open", "result"]
    previous: Sha256 | None = Field(description="The digest of the entry before it.")
    meaning: Sha256 = Field(description="The digest of what is frozen from here on.")
    reason: str = ""
    changes: list[HistoryChange] = []
    known: KnownAtDecision = KnownAtDecision()
    lines: list[str] = Field([], description="A protocol's verdicts, or a manifest's rejects and swaps.")
    digests: dict[str, Sha256] = Field({}, description="What a result rests on, or what an opening fixed.")
    sha256: Sha256 = Field(description="Of all the keys above, as canonical JSON.")


class Chain(Model):
    """`NAME.history.json`, beside the file that it is the history of."""

    format: Literal["sgh-build/history/1"] = Field("sgh-build/history/1", alias="schema")
    entries: list[ChainEntry] = Field(min_length=1)
    frozen: dict[str, JsonValue] = Field(description="The meaning whose digest the last entry holds.")


class History(Model):
    """The chains that a build was made under. A file that was not frozen has no entries."""

    manifest: list[ChainEntry]
    protocol: list[ChainEntry]


def head_topic(protocol: str | None = None) -> str:
    """The finding under which a statement binds the head of its file's chain, or of that file's protocol."""
    return f"history of {protocol}" if protocol else "history"
