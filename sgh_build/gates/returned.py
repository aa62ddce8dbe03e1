"""The one file that comes back from a review page or a blind test."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from sgh_build.errors import BadInput, CheckFailed
from sgh_build.files.reading import MIB, read_bytes
from sgh_build.gates.blind import BlindAnswers
from sgh_build.gates.requests import Request
from sgh_build.gates.signing import Reply
from sgh_build.gates.statement import PIXELS, Statement
from sgh_build.records.storage import parse_record
from sgh_build.values import Model

MAX_BYTES = 16 * MIB
MAX_STATEMENTS = 10_000

_ED25519_KEY = r"^ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-Za-z0-9+/]{43}$"


class Entry(Model):
    statement: str = Field(description="The text of a `statement.json`. Its UTF-8 bytes are what is signed.")
    signature: str | None


class Answers(Model):
    """A signer's answers. Without a key and signatures, they are for `sign --from`."""

    format: Literal["sgh-build/answers/1"] = Field(alias="schema")
    public_key: str | None = Field(
        pattern=_ED25519_KEY, description="Only a claim, until the author lists it."
    )
    statements: list[Entry] = Field(min_length=1, max_length=MAX_STATEMENTS)


@dataclass(frozen=True)
class Returned:
    """One statement of a file, and the present request on its gate and pixels, if there is one."""

    data: bytes
    signature: bytes
    statement: Statement
    request: Request | None

    @property
    def place(self) -> str:
        asked, (first, *_) = self.statement.predicate.asked, self.statement.subject
        if first.name != PIXELS:
            return f"{asked.gate} for the package"
        image = f"slot {self.request.slot}" if self.request else f"the pixels {first.digest.sha256[:12]}"
        return f"{asked.gate} for {image}"

    @property
    def outdated(self) -> str | None:
        """Why it answers nothing that the build now asks."""
        if self.request is None:
            return "the present build asks no such thing. Was the image swapped or made again since?"
        if self.request.claim.digest != self.statement.claim.digest:
            return "its label, findings or files have changed since the page was made."
        return None


def read_returned(path: Path) -> Answers | BlindAnswers:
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
        return parse_record(Answers, data, str(path))
    if schema == "sgh-build/blind-answers/1":
        return parse_record(BlindAnswers, data, str(path))
    raise BadInput(
        f"{path}: this is not a file that a review page saved, or it is cut short. Ask for the file "
        "whose name begins with signed-answers or blind-answers."
    )


def statements_of(
    answers: Answers, requests: Sequence[Request], project: str, path: Path
) -> Iterator[Returned]:
    by_claim = {it.claim.digest: it for it in requests}
    by_matter = {it.claim.matter: it for it in requests}
    for number, entry in enumerate(answers.statements, start=1):
        data = entry.statement.encode()
        statement = parse_record(Statement, data, f"{path}, statement {number}")
        claim = statement.claim
        if claim.asked.project != project:
            raise CheckFailed(
                f"{path}: these answers are for the project '{claim.asked.project}', not '{project}'."
            )
        request = by_claim.get(claim.digest) or by_matter.get(claim.matter)
        yield Returned(data, (entry.signature or "").encode(), statement, request)


def read_replies(
    path: Path, requests: Sequence[Request], project: str, gate: str | None, slots: Sequence[int]
) -> dict[str, list[Reply]]:
    """A file's answers by gate, in the order of signing, for someone with a key of their own.

    `gate` and `slots` narrow them. The last answer to each question counts.
    """
    answers = read_returned(path)
    if not isinstance(answers, Answers):
        raise BadInput(f"{path}: a blind test is not signed. Pass it to `gates import`.")
    chosen = [
        it
        for it in statements_of(answers, requests, project, path)
        if gate in (None, it.statement.predicate.asked.gate)
        and (not slots or (it.request and it.request.slot in slots))
    ]
    if not chosen:
        raise BadInput(
            f"{path}: it holds no answer for that gate and those slots. Leave them out, to sign all."
        )
    if outdated := [f"{path}: {it.place}: {it.outdated}" for it in chosen if it.outdated]:
        raise CheckFailed(*outdated, "Nothing was signed. Save your answers again from a new review page.")
    latest = {it.statement.claim.digest: it.statement.predicate for it in chosen}
    replies: dict[str, list[Reply]] = {}
    for request in requests:
        if answer := latest.get(request.claim.digest):
            replies.setdefault(request.gate.name, []).append(Reply(request, answer.decision, answer.note))
    return replies
