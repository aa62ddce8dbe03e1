"""Working a released sample out again, from the draws and openings of a receipt.

A drawn image that lacks the approval of whoever drew it counts as faulty, so a receipt needs no rejection and
gains nothing by leaving one out. Two things rest on the authority's word, and are told: that the images
outside a draw's pool were seen, and that a drawn image which does not ship was approved.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from pydantic import Field

from sgh_build.base.text import counted, listed
from sgh_build.base.values import Model
from sgh_build.gates.bound import faulty_allowed, most_faulty
from sgh_build.gates.draws import drawn_order, seal
from sgh_build.gates.result import Signer
from sgh_build.gates.statement import Draw, Predicate, ReleasedSample
from sgh_build.package.receipt import DrawOpenings
from sgh_build.study.records.image_review import DrawReview, SampleReview
from sgh_build.study.shipping import MAX_IMAGES
from sgh_build.study.shipping.texts import sample_sentences


class ShownSample(Model):
    """A sample whose draws and bound were worked out again."""

    review: SampleReview
    drawn_by: list[Signer]
    seen_apart: int = Field(description="Images outside the pools, which only the authority says were seen.")
    approved_and_removed: int = Field(description="Drawn images that only the authority says were approved.")

    @property
    def lines(self) -> list[str]:
        names = listed(f"{signer.name} ({signer.fingerprint})" for signer in self.drawn_by)
        vouched = [
            (self.seen_apart, "seen beside the sample"),
            (self.approved_and_removed, "drawn, approved and then removed"),
        ]
        return [
            *sample_sentences(self.review),
            f"The draw and the bound were worked out again. Drawn by {names}.",
            *(
                f"Only the authority vouches for {counted(count, 'image')} {how}."
                for count, how in vouched
                if count
            ),
        ]


@dataclass(frozen=True)
class _OpenedDraw:
    """A draw, with the names of the shipped images that its openings tie to it."""

    stated: DrawReview
    draw: Draw
    least: int
    signer: Signer
    person: str
    members: set[str]
    sample: dict[str, str | None]
    """For each drawn seal, the name of its image, if that ships."""

    @property
    def apart(self) -> int:
        return len(set(self.draw.members)) - len(set(self.draw.pool))


@dataclass(frozen=True)
class SampleCheck:
    """One gate's sample, as a release states it and as the receipt bears it out."""

    released: ReleasedSample
    question: str
    draws: Mapping[str, tuple[Predicate, Signer, str]]
    """Those with a good signature, by their digests, each with its signer and that person's id."""
    openings: Mapping[str, DrawOpenings]
    images: Mapping[str, tuple[str, str]]
    """By name, each image's pixel digest and the text that is sealed."""
    approved: Mapping[str, Collection[str] | None]
    """By name, the people who approved each image that has enough. None where the release vouches for one."""

    @cached_property
    def spared(self) -> set[str]:
        """The images that need no approval, since they belong to a draw and were not drawn."""
        drawn = {name for opened in self._opened for name in opened.sample.values()}
        return {name for opened in self._opened for name in opened.members} - drawn

    def problems(self) -> Iterator[str]:
        """Yield the end of a sentence for each figure that the draws do not bear out."""
        review = self.released.review
        if not len(self._opened) == len(review.draws) == len(self.released.statements):
            yield "lacks a draw of its own, or the openings of one."
            return
        numbers = [draw.number for draw in review.draws]
        if numbers != sorted(set(numbers)) or numbers[-1] > review.attempts:
            yield "numbers its draws wrongly."
        if problems := [problem for opened in self._opened for problem in self._draw_problems(opened)]:
            yield from problems
            return
        bound = sum(
            min(most_faulty(draw.images, draw.seen, draw.faults, draw.number), draw.unseen)
            for draw in review.draws
        )
        if (review.most_faulty, review.images) != (bound, len(self.images)):
            yield (
                f"states a bound of {review.most_faulty:,} in {review.images:,}, and gives one of "
                f"{bound:,} in {len(self.images):,}."
            )
        elif bound > faulty_allowed(review.faulty_at_most, review.images):
            yield f"gives a bound of {bound:,} in {review.images:,}, which is over its limit."

    def shown(self) -> ShownSample:
        return ShownSample(
            review=self.released.review,
            drawn_by=list(dict.fromkeys(opened.signer for opened in self._opened)),
            seen_apart=sum(opened.apart for opened in self._opened),
            approved_and_removed=len(self.released.approved_and_removed),
        )

    def _draw_problems(self, opened: _OpenedDraw) -> Iterator[str]:
        stated, removed = opened.stated, set(self.released.approved_and_removed)
        pool = len(set(opened.draw.pool))
        if stated.images != pool or pool > MAX_IMAGES or stated.number < opened.draw.number:
            yield "misstates the size or the number of a draw."
        if not min(opened.least, pool) <= stated.seen <= pool:
            yield f"has {stated.seen:,} images, and its draw was signed for {opened.least:,} of {pool:,}."
        faults = sum(
            not self._is_approved_by(name, opened.person) if name else sealed not in removed
            for sealed, name in opened.sample.items()
        )
        if faults > stated.faults:
            lacking = counted(faults, "drawn image")
            yield f"states {counted(stated.faults, 'fault')}, but lacks the approval of {lacking}."
        unapproved = {self.images[name] for name in opened.members if name not in self.approved}
        if len(unapproved) > stated.unseen + opened.apart:
            yield f"stands for more images than the {stated.unseen:,} that it states."

    def _is_approved_by(self, name: str, person: str) -> bool:
        people = self.approved.get(name, ())
        return people is None or person in people

    @cached_property
    def _opened(self) -> list[_OpenedDraw]:
        found = []
        for stated, digest in zip(self.released.review.draws, self.released.statements, strict=False):
            if digest not in self.draws or digest not in self.openings:
                continue
            (predicate, signer, person), openings = self.draws[digest], self.openings[digest]
            draw, asked = predicate.draw, (predicate.asked.gate, predicate.asked.question)
            if draw and predicate.sample and asked == (self.released.review.gate, self.question):
                sealed = set(draw.members)
                members = {name for name, own in self._seals(openings.members).items() if own in sealed}
                name_of = {own: name for name, own in self._seals(openings.pool).items()}
                sample = {own: name_of.get(own) for own in drawn_order(draw)[: stated.seen]}
                found.append(
                    _OpenedDraw(stated, draw, predicate.sample.size, signer, person, members, sample)
                )
        return found

    def _seals(self, openings: Mapping[str, str]) -> dict[str, str]:
        """Return the seal of each image that has an opening, by its name."""
        return {
            name: seal(openings[pixels], subjects)
            for name, (pixels, subjects) in self.images.items()
            if pixels in openings
        }
