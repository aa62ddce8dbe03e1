"""The one file that comes back from a review page or a blind test."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import MIB, read_bytes
from sgh_build.base.values import Model
from sgh_build.gates.blind_test import BlindAnswers
from sgh_build.gates.result import Note
from sgh_build.gates.statement import Draft, SignedDraft, SignedSitting
from sgh_build.study.records.lock import parse_record

MAX_BYTES = 320 * MIB
MAX_STATEMENTS = 100_000
"""Enough for 20,000 finals at five gates."""

_ED25519_KEY = r"^ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-Za-z0-9+/]{43}$"


class AnswerEntry(Model):
    """The files of one statement, as text. Their UTF-8 bytes are what is signed."""

    statement: str
    annex: str | None = Field(None, description="Null for a statement of the first version.")
    signature: str | None = Field(description="Null if a sitting covers it, or it is not signed yet.")

    @classmethod
    def of(cls, signed: SignedDraft) -> Self:
        annex = signed.draft.annex
        return cls(
            statement=signed.draft.statement.decode(),
            annex=None if annex is None else annex.decode(),
            signature=None if signed.sitting else signed.signature.decode(errors="replace"),
        )

    @property
    def draft(self) -> Draft:
        return Draft(self.statement.encode(), None if self.annex is None else self.annex.encode())


class AnswerFile(Model):
    """A signer's answers. Without a key and signatures, they are for `sign --from`."""

    format: Literal["sgh-build/answers/1"] = Field(alias="schema")
    public_key: str | None = Field(
        pattern=_ED25519_KEY, description="It is not trusted until the author lists it."
    )
    statements: list[AnswerEntry] = Field(max_length=MAX_STATEMENTS)
    carried: list[AnswerEntry] = Field(
        [],
        max_length=MAX_STATEMENTS,
        description="The signer's rejections that were on record, and what those follow. "
        "Any that have gone from the project are put back.",
    )
    sittings: list[SignedSitting] = Field(
        [],
        max_length=MAX_STATEMENTS,
        description="The signatures of the entries that have none of their own.",
    )
    notes: list[Note] = Field([], max_length=MAX_STATEMENTS)

    @model_validator(mode="after")
    def _require_content(self) -> Self:
        if not (self.statements or self.carried or self.notes):
            raise ValueError("it holds no answer and no note")
        return self


def read_answer_file(path: Path) -> AnswerFile | BlindAnswers:
    """Parse a signer's or a blind reader's file. Raise `BadInput` for any other, such as a private key."""
    data = read_bytes(path, limit=MAX_BYTES)
    try:
        schema = json.loads(data)["schema"]
    except (ValueError, TypeError, KeyError, RecursionError):
        schema = None
    if schema == "sgh-build/private-key/1":
        raise BadInput(
            f"{path}: this is a signer's private key, which only they may hold. Delete it, and ask them "
            "to make a new key, sign again and send the file whose name begins with signed-answers."
        )
    if schema == "sgh-build/answers/1":
        return parse_record(AnswerFile, data, str(path))
    if schema == "sgh-build/blind-answers/1":
        return parse_record(BlindAnswers, data, str(path))
    raise BadInput(
        f"{path}: this is not a file that a review page saved, or it is cut short. Ask for the file "
        "whose name begins with signed-answers or blind-answers."
    )
