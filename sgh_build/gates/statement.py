"""What a person signs: an in-toto Statement, kept as readable JSON beside its SSH signature.

A statement may be shown to outsiders. Whatever could name a reference, a patient or a candidate is in its
annex, which stays in the project. The statement binds the annex by digest, and the annex's random salt keeps
that digest from being guessed. A statement of the first version has no annex, and says everything itself.

A statement is signed on its own, or with others through a sitting, which lists their digests. So one
signature covers many answers, and each can still be shown without the others.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AwareDatetime, Field, field_serializer, model_validator

from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import digest_bytes, digest_json
from sgh_build.base.values import Model, Number, Sha256
from sgh_build.study.records.image_review import SampleReview
from sgh_build.study.records.lock import parse_record

PIXELS = "pixels"
"""The name of an image's subject. Its digest is of the decoded pixels, not of a file."""
MASK = "mask "
"""Starts the name of each further subject: a mask that ships with the image, by its pixel digest too."""

SIGNER_NAME = r'^[^\s\x00-\x1f\x7f-\x9f,"\\*?!#]{1,200}$'
"""Free of everything that `allowed_signers` reads as a pattern, a separator or a comment."""

MAX_RESERVATION = 500

Decision: TypeAlias = Literal["approve", "reject", "draw"]

SignerName: TypeAlias = Annotated[str, Field(pattern=SIGNER_NAME, description="A name in `allowed_signers`.")]
SignedAt: TypeAlias = Annotated[
    AwareDatetime, Field(description="By the signer's own clock. Statements are not ordered by it.")
]
ReservationText: TypeAlias = Annotated[
    str,
    Field(
        max_length=MAX_RESERVATION,
        pattern=r"^[^\x00-\x1f\x7f-\x9f]*$",
        description="One line that goes with an approval, and is meant for the recipient.",
    ),
]


def _is_absent(value: object) -> bool:
    return not value


class Digest(Model):
    sha256: Sha256


class ClaimSubject(Model):
    """An image's pixels, or one file of a package."""

    name: str
    digest: Digest


class PosedQuestion(Model):
    """A question, and what the signer was told with it."""

    gate: str
    question: str
    label: str | None = Field(description="An image's label.")
    um_per_px: float | None = Field(description="Null in a protocol's exception.")
    findings: dict[str, str] = Field(description="What the signer was told, by topic.")


class ClaimTerms(PosedQuestion):
    """All that an answer is bound to, beside its subject. If any of it changes, the answer is stale."""

    project: str


class Claim(Model):
    """A question about some pixels or files."""

    subject: list[ClaimSubject] = Field(min_length=1)
    asked: ClaimTerms

    @cached_property
    def digest(self) -> str:
        return digest_json(self.model_dump(mode="json"))

    @property
    def pixels(self) -> str | None:
        """The image's digest. None for a package."""
        first = self.subject[0]
        return first.digest.sha256 if first.name == PIXELS else None

    @property
    def files(self) -> dict[str, str]:
        """The digest of each subject, by name."""
        return {subject.name: subject.digest.sha256 for subject in self.subject}

    @property
    def gate_and_pixels(self) -> tuple[str, str | None]:
        """The gate and the pixel digest, which a stale claim still shares with the present one."""
        return self.asked.gate, self.pixels


class GateTerms(Model):
    """What it takes to sign a gate."""

    signed_for: Literal["image", "package"]
    question: str
    signers: int = Field(ge=0, description="How many different people must approve.")
    different_from: list[str] = Field(description="The gates whose approvers cannot approve this one.")


class VouchedApproval(Model):
    """An approval of an image, whose own statement holds words that must stay in the project."""

    gate: str
    pixels: Sha256
    reservation: ReservationText


class SampleTerms(Model):
    """What a gate with a sample asks for."""

    size: int = Field(ge=1, description="How many finals a signer sees at least.")
    faulty_at_most: Number = Field(gt=0, lt=1, description="The share that the 95% bound must be within.")


class Draw(Model):
    """A set of finals, and the randomness that its signer added once it was fixed. Each final is a seal."""

    number: int = Field(ge=1, le=10_000, description="One more than the gate's draws before it.")
    random: Sha256 = Field(description="32 random bytes from the signer's computer, which order the pool.")
    members: list[Sha256] = Field(description="Every final that belonged to no earlier draw.")
    pool: list[Sha256] = Field(
        description="Those that are drawn from, under other seals. The rest are all seen."
    )


class ReleasedSample(Model):
    """The sample that a gate was signed on."""

    review: SampleReview
    statements: list[Sha256] = Field(description="The statement of each of the review's draws.")
    approved_and_removed: list[Sha256] = Field(
        description="The seals of the drawn images that were approved and do not ship."
    )


class Release(Model):
    """What `package-authority` states beside the files, so that nothing can be dropped from a receipt."""

    gates: dict[str, GateTerms] = Field(description="In signing order.")
    rests_on: list[Sha256] = Field(description="The statements of the other gates' approvals.")
    vouches_for: list[VouchedApproval] = Field(description="The approvals whose statements cannot be shown.")
    samples: list[ReleasedSample] = Field(
        [], exclude_if=_is_absent, description="Left out if there are none."
    )


class Predicate(Model):
    """One person's decision, as far as anyone may read it."""

    asked: PosedQuestion = Field(
        description="The annex has the other findings, and a label that does not ship."
    )
    decision: Decision
    reservation: ReservationText
    signer: SignerName
    signed_at: SignedAt
    release: Release | None = Field(description="Null for every gate but `package-authority`.")
    sample: SampleTerms | None = Field(
        None, exclude_if=_is_absent, description="Only at a gate with a sample."
    )
    draw: Draw | None = Field(None, exclude_if=_is_absent, description="Only where the decision is `draw`.")
    annex: Sha256 = Field(description="The digest of `annex.json`.")

    @model_validator(mode="after")
    def _check_draw(self) -> Self:
        if (self.decision == "draw") != bool(self.draw and self.sample):
            raise ValueError("a draw, and nothing else, has the decision 'draw'")
        return self


class FirstPredicate(Model):
    """One person's decision, in `urn:sgh-build:gate:1`."""

    asked: ClaimTerms
    decision: Literal["approve", "reject"]
    note: str
    signer: SignerName
    signed_at: SignedAt
    after: list[Sha256] = Field(
        description="The earlier statements on this gate and image, or for `package-authority` all of them."
    )


class Statement(Model):
    """A `statement.json`. The signature is over the file's exact bytes."""

    kind: Literal["https://in-toto.io/Statement/v1"] = Field("https://in-toto.io/Statement/v1", alias="_type")
    subject: list[ClaimSubject] = Field(min_length=1)
    predicate_type: Literal["urn:sgh-build:gate:2", "urn:sgh-build:gate:1"] = Field(
        "urn:sgh-build:gate:2", alias="predicateType"
    )
    predicate: Predicate | FirstPredicate

    @model_validator(mode="after")
    def _check_version(self) -> Self:
        if isinstance(self.predicate, FirstPredicate) != (self.predicate_type == "urn:sgh-build:gate:1"):
            raise ValueError(f"the predicate is not that of {self.predicate_type}")
        return self


class Annex(Model):
    """An `annex.json`: the part of a statement that stays in the project."""

    format: Literal["sgh-build/annex/1"] = Field("sgh-build/annex/1", alias="schema")
    salt: Sha256 = Field(description="32 random bytes, new for each statement.")
    project: str
    label: str | None = Field(description="An image's label, if the package does not give it.")
    findings: dict[str, str] = Field(description="Those that the statement does not show.")
    images: list[Sha256] = Field(description="For a package, the pixel digests of its images.")
    note: str
    after: list[Sha256] = Field(
        description="The earlier statements on this gate and image, and the signer's own rejections. "
        "For `package-authority`, all statements."
    )
    lifts: list[Sha256] = Field(description="The rejections that this approval is meant to lift.")
    secret: Sha256 | None = Field(None, exclude_if=_is_absent, description="What opens the seals of a draw.")


class Sitting(Model):
    """A `sitting.json`: the statements at one gate that one signature covers."""

    format: Literal["sgh-build/sitting/1"] = Field("sgh-build/sitting/1", alias="schema")
    statements: frozenset[Sha256] = Field(description="The digest of each.")
    after: frozenset[Sha256] = Field(
        description="What they all follow: their signer's rejections and draws, with those of this sitting."
    )

    @field_serializer("statements", "after")
    def _sorted(self, digests: frozenset[str]) -> list[str]:
        return sorted(digests)


@lru_cache(maxsize=64)
def read_sitting(data: bytes) -> Sitting:
    """Parse a sitting, once for all of its statements. Raise `BadInput` if it is damaged."""
    return parse_record(Sitting, data, "not a sitting")


@dataclass(frozen=True)
class Draft:
    """The bytes of a statement and of its annex."""

    statement: bytes
    annex: bytes | None

    @cached_property
    def digest(self) -> str:
        return digest_bytes(self.statement)


@dataclass(frozen=True)
class SignedDraft:
    """The bytes of a statement, its annex and its signature. Nothing about them is checked yet."""

    draft: Draft
    signature: bytes
    sitting: bytes | None = None
    """The sitting that the signature is over. None if it is over the statement itself."""


class SignedSitting(Model):
    """A sitting and its signature, as an answer file and a receipt hold them."""

    sitting: str = Field(description="The text of `sitting.json`. Its UTF-8 bytes are what is signed.")
    signature: str = Field(description="As `ssh-keygen -Y sign` writes it.")


def sittings_of(statements: Iterable[SignedDraft]) -> list[SignedSitting]:
    """Return the sittings that cover some statements, each once."""
    signatures = {signed.sitting: signed.signature for signed in statements if signed.sitting}
    return [
        SignedSitting(sitting=sitting.decode(), signature=signature.decode(errors="replace"))
        for sitting, signature in signatures.items()
    ]


def with_signatures(
    drafts: Iterable[tuple[Draft, str | None]], sittings: Iterable[SignedSitting]
) -> list[SignedDraft]:
    """Join each draft to its own signature, or else to the sitting that lists it, if there is one.

    Raises `BadInput` if a sitting is damaged. No signature is checked.
    """
    covering: dict[str, tuple[bytes, bytes | None]] = {}
    for entry in sittings:
        data = entry.sitting.encode()
        covering |= dict.fromkeys(read_sitting(data).statements, (entry.signature.encode(), data))
    return [
        SignedDraft(draft, signature.encode())
        if signature
        else SignedDraft(draft, *covering.get(draft.digest, (b"", None)))
        for draft, signature in drafts
    ]


@dataclass(frozen=True)
class Answer:
    """The content of a statement and its annex, in one form for both versions.

    `after` holds the digests of the statements that it follows, and `lifts` those of the rejections that it
    is meant to lift. `shows_label` is whether the statement itself gives the label. `images` holds a
    package's pixel digests, which the first version lacks.
    """

    claim: Claim
    decision: Decision
    note: str
    signer: str
    signed_at: datetime
    after: frozenset[str]
    lifts: frozenset[str]
    images: frozenset[str]
    has_annex: bool
    shows_label: bool
    reservation: str
    release: Release | None
    sample: SampleTerms | None = None
    draw: Draw | None = None
    secret: str = ""

    @property
    def gate(self) -> str:
        return self.claim.asked.gate

    @property
    def project(self) -> str:
        return self.claim.asked.project


def read_answer(draft: Draft, sitting: bytes | None = None) -> Answer:
    """Parse a statement, its annex and any sitting. Raise `BadInput` if they are damaged or do not match."""
    shared = read_sitting(sitting) if sitting else None
    if shared and draft.digest not in shared.statements:
        raise BadInput("bad signature: the statement was altered, or is not one of its sitting.")
    statement = parse_record(Statement, draft.statement, "not a statement")
    predicate = statement.predicate
    if isinstance(predicate, FirstPredicate):
        asked, note, after, lifts = predicate.asked, predicate.note, predicate.after, predicate.after
        reservation, release, images = "", None, []
        sample, draw, secret = None, None, None
    else:
        annex = _annex_of(draft, predicate.annex)
        private = {
            "project": annex.project,
            "label": predicate.asked.label or annex.label,
            "findings": annex.findings | predicate.asked.findings,
        }
        asked = ClaimTerms.model_validate(dict(predicate.asked) | private)
        reservation, release, images = predicate.reservation, predicate.release, annex.images
        sample, draw, secret = predicate.sample, predicate.draw, annex.secret
        note, after, lifts = annex.note, [*(release.rests_on if release else ()), *annex.after], annex.lifts
    return Answer(
        claim=Claim(subject=statement.subject, asked=asked),
        decision=predicate.decision,
        note=note,
        signer=predicate.signer,
        signed_at=predicate.signed_at,
        after=_followed(draft.digest, after, shared),
        lifts=frozenset(lifts if predicate.decision == "approve" else ()),
        images=frozenset(images),
        has_annex=isinstance(predicate, Predicate),
        shows_label=predicate.asked.label is not None,
        reservation=reservation,
        release=release,
        sample=sample,
        draw=draw,
        secret=secret or "",
    )


def _followed(digest: str, own: Iterable[str], sitting: Sitting | None) -> frozenset[str]:
    """Return all that a statement follows. Most of a sitting's thousands of statements share one set."""
    if sitting is None:
        return frozenset(own)
    others = sitting.after - {digest} if digest in sitting.after else sitting.after
    return _joined(others, frozenset(own))


@lru_cache(maxsize=64)
def _joined(first: frozenset[str], second: frozenset[str]) -> frozenset[str]:
    return first | second


def _annex_of(draft: Draft, digest: str) -> Annex:
    if draft.annex is None:
        raise BadInput("its annex is missing. Restore it.")
    # In JSON a line end is only white space, so git's conversion to CRLF changes no content.
    if digest_bytes(draft.annex.replace(b"\r\n", b"\n")) != digest:
        raise BadInput("its annex is not the one that was signed. Restore it.")
    return parse_record(Annex, draft.annex, "not an annex")
