"""What a person signs: an in-toto Statement, kept as readable JSON beside its SSH signature."""

from functools import cached_property
from typing import Annotated, Literal, TypeAlias

from pydantic import AwareDatetime, Field

from sgh_build.files.digests import digest_json
from sgh_build.values import Model, Sha256

Decision: TypeAlias = Literal["approve", "reject"]

SIGNER_NAME = r'^[^\s\x00-\x1f\x7f-\x9f,"\\*?!#]{1,200}$'
"""Free of everything that `allowed_signers` reads as a pattern, a separator or a comment."""

PIXELS = "pixels"
"""The name of an image's subject. Its digest is of the decoded pixels, not of a file."""


class Digest(Model):
    sha256: Sha256


class Subject(Model):
    """An image's pixels, or one file of a package."""

    name: str
    digest: Digest


class Asked(Model):
    """All that an answer holds for, beside its subject. If any of it changes, the answer is stale."""

    project: str
    gate: str
    question: str
    label: str | None = Field(description="An image's label.")
    um_per_px: float | None = Field(description="Null in a protocol's exception.")
    findings: dict[str, str] = Field(description="What the signer was told, by topic.")


class Claim(Model):
    """A question about some pixels or files."""

    subject: list[Subject] = Field(min_length=1)
    asked: Asked

    @cached_property
    def digest(self) -> str:
        return digest_json(self.model_dump(mode="json"))

    @property
    def matter(self) -> tuple[str, str]:
        """The gate and the pixels, or the gate alone for a package. A rejection reaches this far."""
        first = self.subject[0]
        return self.asked.gate, first.digest.sha256 if first.name == PIXELS else ""


class Answer(Model):
    """One person's decision."""

    asked: Asked
    decision: Decision
    note: str
    signer: Annotated[str, Field(pattern=SIGNER_NAME)] = Field(description="A name in `allowed_signers`.")
    signed_at: AwareDatetime = Field(description="By the signer's own clock. It orders nothing.")
    after: list[Sha256] = Field(
        description="The earlier statements on this gate and image, or for `package-authority` all of them."
    )


class Statement(Model):
    """A `statement.json`. The signature is over the file's exact bytes."""

    kind: Literal["https://in-toto.io/Statement/v1"] = Field("https://in-toto.io/Statement/v1", alias="_type")
    subject: list[Subject] = Field(min_length=1)
    predicate_type: Literal["urn:sgh-build:gate:1"] = Field("urn:sgh-build:gate:1", alias="predicateType")
    predicate: Answer

    @cached_property
    def claim(self) -> Claim:
        return Claim(subject=self.subject, asked=self.predicate.asked)
