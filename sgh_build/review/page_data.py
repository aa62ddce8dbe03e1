"""The data that the review page is given. Pictures are named by their path in the page's folder.

A page may ask 20,000 questions. So it reads at once only what lists them, and the rest is `packed`.
"""

import base64
import gzip
from collections.abc import Iterator, Sequence
from typing import Literal, TypeVar

from pydantic import Field

from sgh_build.base.values import Model, Number, Sha256
from sgh_build.gates.definition import Gate
from sgh_build.gates.offers import DrawOffer, ListedSigner, Offer, StatementTemplate
from sgh_build.gates.result import ItemState
from sgh_build.gates.sampling import DRAWN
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
from sgh_build.study.records.lock import Lock
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.step_results import Box

T = TypeVar("T")

SHEET_SIZE = 24
"""How many tiles a signer confirms at once. A build with more finals is reviewed as a data set."""

_LOOKS_FOR: dict[CheckName, str] = {
    COPY: "Pixels copied from a real field",
    INHERITED_LAYOUT: "A real field's arrangement, redrawn",
    UNLIKE_TISSUE: "A blank, noise or a wrong scale",
    TWINS: "The same tissue as another of these images",
    UNSCREENED_REFERENCES: "Real fields that could not be searched",
}


class PageGate(Gate):
    namespace: str
    sample_words: list[str] = Field(description="What its sample will show, then where that stands.")
    is_last: bool = Field(description="Whether its statement follows every other.")
    waits_for: list[str] = Field(description="Why it cannot be signed on this page. Empty if it can.")


class Question(Model):
    """One gate for one image, or for the package. The fields are those of its `Offer`."""

    id: Sha256
    round: Sha256
    gate: str
    standing: ItemState


class QuestionDetails(Model):
    findings: dict[str, str]
    evidence: list[str] = Field(description="Without what the image's gates share.")
    beside_sample: str = Field(description="Why the image is shown although it was not drawn, if so.")
    template: StatementTemplate


class Companion(Model):
    """A picture to put beside a final, at the canvas's scale."""

    kind: Literal["rejected", "mask", "heldout", "traced", "donor", "drawing"]
    title: str
    picture: str
    is_aligned: bool = Field(
        False, description="Whether its places are the final's, so that both pan as one."
    )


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
    real_picture: str = Field(description="Turned to match.")


class PageCheck(CheckResult):
    looks_for: str


class PageScreen(Model):
    name: str
    purpose: str
    summary: str
    covers: str
    cannot_show: str
    is_near: bool = Field(description="Whether it found something, or came near its line.")
    likenesses: list[ClosestPlace]
    left_out: int = Field(description="How many of its matches have no picture.")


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
    real: list[float] = Field(description="Sorted. Of many, some at even ranks, with both ends.")
    bounds: list[PageBound]
    verdict: str
    is_outside: bool


class PageFinal(Model):
    """A final as it ships."""

    slot: int
    category: str
    label: str
    picture: str
    thumbnail: str


class FinalDetails(Model):
    """All that a final's own gates are judged by."""

    questions: dict[str, QuestionDetails] = Field(description="By gate.")
    is_compared: bool = Field(description="Whether real fields go with it. Only an open question has them.")
    original: str | None = Field(description="The picture without overlays, if it has any.")
    overlays: list[PageOverlay]
    companions: list[Companion]
    cautions: list[str]
    checks: list[PageCheck]
    screens: list[PageScreen]
    values: list[PageValue]
    record: list[str]


class DetailsPack(Model):
    finals: dict[int, FinalDetails] = Field(description="By slot.")


class PagePackage(Model):
    questions: dict[str, QuestionDetails] = Field(description="By gate.")
    images: dict[str, int] = Field(description="The slot behind the name of each image that is shown.")
    files: int = Field(description="How many the package holds.")
    card: str | None = Field(description="The path of the card's page, if the package has one.")
    texts: dict[str, str]
    record: list[str] = Field(description="Who signed what, and every rejection and exception.")


class AnyPage(Model):
    """The data that the review page and the blind test both have."""

    um_per_px: float
    name_pattern: str = SIGNER_NAME


class Sheets(Model):
    """How tiles are shown in a grid."""

    size: int = SHEET_SIZE
    width: int
    height: int
    shows: dict[str, list[str]] = Field(
        description="By gate, what it needs in sight: kinds of companion, `original` and `near`."
    )


class ReviewPage(AnyPage):
    project: str
    id: Sha256 = Field(description="The digest of its questions and of what is on record.")
    faults: list[str]
    gates: list[PageGate]
    people: list[ListedSigner]
    revoked: list[str] = Field(description="The fingerprints of revoked keys, whether listed or not.")
    slots: int = Field(description="How many finals the build has.")
    batch: tuple[int, int] | None = Field(description="This page's number, and how many there are.")
    sheets: Sheets | None = Field(description="Null where the finals are shown one at a time.")
    draws: list[DrawOffer] = Field(description="While any is due, the page asks nothing and has no image.")
    questions: list[Question]
    finals: list[PageFinal]
    cautions: list[str] = Field(description="Those that every final with a question has.")
    packs: list[str] = Field(description="Each is a packed `DetailsPack`.")
    pack_of: dict[int, int] = Field(description="By slot, the place of its pack.")
    package: str | None = Field(description="A packed `PagePackage`.")
    on_record: list[Sha256] = Field(description="The digest of every statement that the project holds.")


def is_data_set(lock: Lock) -> bool:
    return len(lock.finals) > SHEET_SIZE


def is_open(offer: Offer) -> bool:
    return offer.standing.state != "signed"


def question_details(offers: Sequence[Offer], shared: Sequence[str] = ()) -> dict[str, QuestionDetails]:
    """Return the details of one image's or the package's questions, without the `shared` evidence."""
    return {
        offer.gate: QuestionDetails(
            findings=offer.asked.findings,
            evidence=[line for line in offer.evidence if line not in shared],
            beside_sample="" if offer.shown_because == DRAWN else offer.shown_because,
            template=offer.template,
        )
        for offer in offers
    }


def evenly_spaced(items: Sequence[T], most: int) -> list[T]:
    """Return up to `most` of the items at even steps, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[step * (len(items) - 1) // (most - 1)] for step in range(most)]


def packed(data: Model) -> str:
    """Return a model's JSON, compressed and in Base64."""
    return base64.b64encode(gzip.compress(data.model_dump_json().encode(), 6, mtime=0)).decode()


def checks_of(final: Provenance) -> Iterator[PageCheck]:
    """Yield a final's checks, each with what it looks for in a signer's words."""
    return (PageCheck(looks_for=_LOOKS_FOR[name], **dict(result)) for name, result in final.checks.items())


def is_copy(final: Provenance) -> bool:
    """Return whether a final holds a real field's pixels. A 0.1.0 build has matches, but no checks."""
    matches = (match for screen in final.screens.values() for match in screen.matches)
    return COPY in failed(final.checks) or any(match.is_copy for match in matches)
