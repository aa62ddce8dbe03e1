"""What a signature holds for: a question about some pixels or files."""

from functools import cached_property

from pydantic import Field

from sgh_build.files.digests import digest_json
from sgh_build.values import Model, Sha256

PIXELS = "pixels"
"""The name of an image's subject. Its digest is of the decoded pixels, not of a file."""


class Digest(Model):
    sha256: Sha256


class Subject(Model):
    """An image's pixels, or one file of a package."""

    name: str
    digest: Digest


class Posed(Model):
    """A question, and what the signer was told with it."""

    gate: str
    question: str
    label: str | None = Field(description="An image's label.")
    um_per_px: float | None = Field(description="Null in a protocol's exception.")
    findings: dict[str, str] = Field(description="What the signer was told, by topic.")


class Asked(Posed):
    """All that an answer holds for, beside its subject. If any of it changes, the answer is stale."""

    project: str


class Claim(Model):
    """A question about some pixels or files."""

    subject: list[Subject] = Field(min_length=1)
    asked: Asked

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
    def matter(self) -> tuple[str, str | None]:
        """The gate and the pixels, or the gate alone for a package."""
        return self.asked.gate, self.pixels
