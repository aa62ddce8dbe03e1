"""All that the review page is told. Pictures are named by their path in the page's folder."""

from pydantic import Field

from sgh_build.gates.gate import Gate
from sgh_build.gates.offers import Offer, Person
from sgh_build.gates.statement import SIGNER_NAME
from sgh_build.records.checks import CheckResult
from sgh_build.records.results import Box
from sgh_build.values import Model, Number, Sha256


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


class Overlay(Model):
    name: str
    marks: list[Box]


class Likeness(Model):
    """A place in a final, and the real place that a screen found closest to it."""

    reference: str
    score: float
    verdict: str
    fails: bool
    box: Box
    picture: str


class Check(CheckResult):
    looks_for: str


class Screen(Model):
    name: str
    purpose: str
    summary: str
    covers: str
    cannot_show: str
    likenesses: list[Likeness]


class Bound(Model):
    words: str
    value: Number


class Value(Model):
    """One metric of a final, among those of the held-out fields of its category."""

    title: str
    definition: str
    value: Number | None
    shown: str
    is_declared: bool
    real: list[Number]
    bounds: list[Bound]
    verdict: str
    is_outside: bool


class Final(Model):
    """A final as it ships."""

    slot: int
    label: str
    picture: str
    thumbnail: str


class ExaminedFinal(Final):
    """A final with all that its own gates are judged by."""

    is_compared: bool = Field(description="Whether real fields go with it. Only an open question has them.")
    original: str | None = Field(description="The picture without overlays, if it has any.")
    overlays: list[Overlay]
    companions: list[Companion]
    cautions: list[str]
    checks: list[Check]
    screens: list[Screen]
    values: list[Value]
    record: list[str]


class Package(Model):
    images: dict[str, int] = Field(description="The slot behind each name.")
    texts: dict[str, str]
    record: list[str] = Field(description="Who signed what, and every rejection and exception.")


class AnyPage(Model):
    """What the scripts that both pages share are told."""

    um_per_px: float
    name_pattern: str = SIGNER_NAME


class Page(AnyPage):
    project: str
    id: Sha256 = Field(description="Of its questions and what is on record. A choice of gates holds for it.")
    faults: list[str]
    gates: list[PageGate]
    people: list[Person]
    revoked: list[str] = Field(description="The fingerprints of revoked keys, whether listed or not.")
    slots: int = Field(description="How many finals the build has.")
    questions: list[Question]
    finals: list[ExaminedFinal | Final]
    package: Package | None
    on_record: list[Sha256] = Field(description="The digest of every statement that the project holds.")
