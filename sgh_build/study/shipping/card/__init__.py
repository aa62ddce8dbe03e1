"""The card: the document that tells a package's recipient what the images are, and what was measured.

This module takes from a lock what the card says, which becomes part of `contents.json`. From that alone,
`scorecard` writes the seven headings, `page` the whole document, and `croissant` the same as data.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import Field

from sgh_build.base.values import Model
from sgh_build.study.manifest import CAPTION_COLUMN, CardText
from sgh_build.study.records.card import CardFigures
from sgh_build.study.records.exposure import Exposure
from sgh_build.study.records.image_review import GateReview, ImageReview
from sgh_build.study.records.lock import Lock
from sgh_build.study.records.provenance import Provenance


class Remark(Model):
    """Something that holds for one or more images, in an author's or a signer's words."""

    kind: Literal["reservation", "relaxation", "swap"]
    about: str = Field(description="A reservation's gate, or the metric whose bound was relaxed.")
    text: str = Field(description="The reservation, or the author's reason.")
    images: int = Field(ge=1)


class ImageNotes(Model):
    """What the card says of one image."""

    caption: str = ""
    remarks: list[int] = Field([], description="Places in the card's list of remarks, from 0.")
    values: dict[str, float] = Field({}, description="Measured before any overlay.")


class SourceTerms(Model):
    """One source, without the name that the manifest gives it."""

    licence: str
    attribution: str
    gave_references: bool
    made_images: bool


class CardReview(Model):
    """How the images were reviewed."""

    people: int = Field(description="How many different people approved any image at any gate.")
    gates: list[GateReview]


class Card(CardText):
    """All that the card says, beside the rest of `contents.json`."""

    figures: CardFigures
    exposure: Exposure | None = Field(description="Null if no reference has a file.")
    classes: dict[str, int] = Field(description="How many images are of each provenance class.")
    remarks: list[Remark]
    sources: list[SourceTerms]
    review: CardReview | None = Field(description="Null in a draft.")


def card_of(
    lock: Lock, finals: Sequence[Provenance], review: ImageReview | None
) -> tuple[Card | None, list[ImageNotes | None]]:
    """Return a lock's card, if it has one, and the notes on each of `finals`. Without a review it is a draft.

    A blind package's images get no notes.
    """
    manifest, block = lock.manifest, lock.manifest.package.card
    if block is None or lock.card is None:
        return None, [None] * len(finals)
    own = _remarks_on(finals, review)
    # Sorted by their words, so that their order tells nothing of the images.
    counts = dict(sorted(Counter(remark for remarks in own for remark in remarks).items()))
    places = {remark: place for place, remark in enumerate(counts)}
    sources = sorted(
        (source.attribution or "", source.licence, source.references, bool(source.arms))
        for source in manifest.sources.values()
    )
    card = Card(
        **block.model_dump(include=set(CardText.model_fields)),
        figures=lock.card,
        exposure=lock.exposure,
        classes=dict(sorted(Counter(final.provenance for final in finals).items())),
        remarks=[
            Remark.model_validate({"kind": kind, "about": about, "text": text, "images": count})
            for (kind, about, text), count in counts.items()
        ],
        sources=[
            SourceTerms(attribution=credit, licence=licence, gave_references=real, made_images=made)
            for credit, licence, real, made in sources
        ],
        review=CardReview(people=review.people, gates=review.gates) if review else None,
    )
    if manifest.package.is_blind:
        return card, [None] * len(finals)
    return card, [
        ImageNotes(
            caption=block.captions.get(final.id, final.fields.get(CAPTION_COLUMN, "")).strip(),
            remarks=sorted(places[remark] for remark in remarks),
            values=_values(final, lock.card.metrics),
        )
        for final, remarks in zip(finals, own, strict=True)
    ]


def _remarks_on(finals: Sequence[Provenance], review: ImageReview | None) -> list[set[tuple[str, str, str]]]:
    """Return each final's remarks: their kind, what they are about, and their words."""
    reserved: dict[str, set[tuple[str, str, str]]] = {}
    for each in review.reservations if review else ():
        reserved.setdefault(each.pixels, set()).add(("reservation", each.gate, each.text))
    found = []
    for final in finals:
        remarks = set(reserved.get(final.image.pixel_sha256, ()))
        # Neither the bound nor the distance from it is given, since a bound can be one real field's value.
        if relaxed := final.relaxation:
            remarks.add(("relaxation", relaxed.concession.limit.metric, relaxed.reason))
        if final.swap:
            remarks.add(("swap", "", final.swap.reason))
        found.append(remarks)
    return found


def _values(final: Provenance, metrics: Iterable[str]) -> dict[str, float]:
    return {name: float(value) for name in metrics if (value := final.measured_value(name)) is not None}
