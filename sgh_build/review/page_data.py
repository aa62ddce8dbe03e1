"""The data that the review page is given. Pictures are named by their path in the page's folder."""

from collections.abc import Iterator

from pydantic import Field

from sgh_build.base.values import Model, Number, Sha256
from sgh_build.gates.definition import Gate
from sgh_build.gates.offers import ListedSigner, Offer
from sgh_build.gates.statement import SIGNER_NAME
from sgh_build.study.records.checks import (
    COPY,
    INHERITED_LAYOUT,
    TWINS,
    UNLIKE_TISSUE,
    UNSCREENED_REFERENCES,
    CheckName,
    CheckResult,
    failed,
)
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.step_results import Box

_LOOKS_FOR: dict[CheckName, str] = {
    COPY: "Pixels copied from a real field",
    INHERITED_LAYOUT: "A real field's arrangement, redrawn",
    UNLIKE_TISSUE: "A blank, noise or a wrong scale",
    TWINS: "The same tissue as another of these images",
    UNSCREENED_REFERENCES: "Real fields that could not be searched",
}


class PageGate(Gate):
    namespace: str
    is_last: bool = Field(description="Whether its statement follows every other.")
    waits_for: list[str] = Field(description="Why it cannot be signed on this page. Empty if it can.")


class Question(Offer):
    """One gate for one image, or for the package. Its evidence leaves out what the image's gates share."""

    @property
    def is_open(self) -> bool:
        return self.standing.state != "signed"


class Companion(Model):
    """A picture to put beside a final, at the canvas's scale."""

    title: str
    picture: str
    is_aligned: bool = Field(
        False, description="Whether its places are the final's, so that both pan as one."
    )
    is_rejected: bool = Field(False, description="Whether it is a rejected twin, which the signer must see.")
    is_signed: bool = Field(False, description="Whether it is a mask, which is signed with the image.")


class PageOverlay(Model):
    name: str
    marks: list[Box]


class ClosestPlace(Model):
    """A place in a final, and the real place that a screen found closest to it."""

    reference: str
    score: float
    verdict: str
    fails: bool
    box: Box
    picture: str


class PageCheck(CheckResult):
    looks_for: str


class PageScreen(Model):
    name: str
    purpose: str
    summary: str
    covers: str
    cannot_show: str
    likenesses: list[ClosestPlace]


class PageBound(Model):
    words: str
    value: Number


class PageValue(Model):
    """One metric of a final, among those of the held-out fields of its category."""

    title: str
    definition: str
    value: Number | None
    shown: str
    is_declared: bool
    real: list[Number]
    bounds: list[PageBound]
    verdict: str
    is_outside: bool


class PageFinal(Model):
    """A final as it ships."""

    slot: int
    label: str
    picture: str
    thumbnail: str


class ExaminedFinal(PageFinal):
    """A final with all that its own gates are judged by."""

    is_compared: bool = Field(description="Whether real fields go with it. Only an open question has them.")
    original: str | None = Field(description="The picture without overlays, if it has any.")
    overlays: list[PageOverlay]
    companions: list[Companion]
    cautions: list[str]
    checks: list[PageCheck]
    screens: list[PageScreen]
    values: list[PageValue]
    record: list[str]


class PagePackage(Model):
    images: dict[str, int] = Field(description="The slot behind each name.")
    card: str | None = Field(description="The path of the card's page, if the package has one.")
    texts: dict[str, str]
    record: list[str] = Field(description="Who signed what, and every rejection and exception.")


class AnyPage(Model):
    """The data that the review page and the blind test both have."""

    um_per_px: float
    name_pattern: str = SIGNER_NAME


class ReviewPage(AnyPage):
    project: str
    id: Sha256 = Field(description="The digest of its questions and of what is on record.")
    faults: list[str]
    gates: list[PageGate]
    people: list[ListedSigner]
    revoked: list[str] = Field(description="The fingerprints of revoked keys, whether listed or not.")
    slots: int = Field(description="How many finals the build has.")
    questions: list[Question]
    finals: list[ExaminedFinal | PageFinal]
    package: PagePackage | None
    on_record: list[Sha256] = Field(description="The digest of every statement that the project holds.")


def checks_of(final: Provenance) -> Iterator[PageCheck]:
    """Yield a final's checks, each with what it looks for in a signer's words."""
    return (PageCheck(looks_for=_LOOKS_FOR[name], **dict(result)) for name, result in final.checks.items())


def is_copy(final: Provenance) -> bool:
    """Return whether a final holds a real field's pixels. A 0.1.0 build has matches, but no checks."""
    matches = (match for screen in final.screens.values() for match in screen.matches)
    return COPY in failed(final.checks) or any(match.is_copy for match in matches)
