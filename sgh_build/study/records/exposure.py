"""What a release gives away about the patients: links, copies and redrawings, as counts without any name."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from pydantic import Field

from sgh_build.base.text import counted, percent
from sgh_build.base.values import Model, Number


class Interval(Model):
    """A share, with a 95% interval from resampling patients."""

    value: Number
    low: Number
    high: Number


class LinkedShare(Model):
    """How many of some images the `likeness` screen links to a training patient."""

    images: int = Field(description="Those for which the screen gives a value.")
    linked: int
    patients: int = Field(
        description="What is resampled: the held-out patients, or those whom the finals are closest to."
    )
    share: Interval

    @property
    def in_words(self) -> str:
        share = self.share
        return f"{percent(share.value)}, 95% interval {percent(share.low)} to {percent(share.high)}"


class Linkage(Model):
    """The share of the finals that are linked to a training patient, beside that of unseen real tissue."""

    outcome: Literal["above chance", "within chance", "not measurable"] = Field(
        description="It is above chance if the interval of `excess` lies above 0."
    )
    why_not: str = Field("", description="Why it is not measurable.")
    finals: LinkedShare | None = None
    finals_without_value: int = Field(
        0, description="Those that show too little tissue, and are not counted."
    )
    patients_linked: int = Field(0, description="Training patients with at least one link.")
    control: LinkedShare | None = Field(None, description="Held-out patients' tissue, cut to the canvas.")
    smaller_pieces: int = Field(0, description="Pieces of the control from a field smaller than the canvas.")
    excess: Interval | None = Field(None, description="The finals' share less the control's.")
    own_linked: Number | None = Field(
        None, description="The share of the training tiles that the rest of their patient's tissue links."
    )
    sampled_from: int | None = Field(
        None,
        exclude_if=lambda count: count is None,
        description="How many training tiles there are. Left out unless the search covers a sample of them.",
    )
    is_chosen_on: bool = Field(False, description="Whether the rule names the screen's metric.")

    @property
    def in_words(self) -> str:
        """The figure and its control, in a few sentences."""
        if self.finals is None:
            return f"Linkage to patients is not measurable, since {self.why_not}."
        finals = (
            f"Linked to a training patient: {self.finals.linked:,} of {counted(self.finals.images, 'final')} "
            f"({self.finals.in_words})"
        )
        if self.control is None or self.excess is None:
            return f"{finals}. What chance would give is not measurable, since {self.why_not}."
        value, low, high = (100 * share for share in (self.excess.value, self.excess.low, self.excess.high))
        verdict = {
            "above chance": "so it is above chance",
            "within chance": "so these patients cannot tell it from chance",
            "not measurable": f"but it is not measurable against chance, since {self.why_not}",
        }[self.outcome]
        return (
            f"{finals}, against {self.control.linked:,} of {counted(self.control.images, 'piece')} of real "
            f"tissue from {counted(self.control.patients, 'held-out patient')} ({self.control.in_words}). "
            f"The excess is {value:z.0f} points ({low:z.0f} to {high:z.0f}), {verdict}."
        )

    def caveats(self) -> Iterator[str]:
        """Yield what a reader of this figure must know."""
        if self.finals is None:
            return
        if self.sampled_from:
            yield f"The search covers a sample of the {self.sampled_from:,} training tiles, from every slide."
        if self.is_chosen_on:
            yield "The rule chose the finals by this very score, so few links are no independent evidence."
        if self.control and (expected := self.control.share.value * self.finals.images) >= 1:
            yield f"At the held-out tissue's rate, chance would link about {expected:,.0f} of the finals."
        if self.outcome != "above chance" and self.finals.linked and self.control:
            yield (
                f"Chance might link up to {percent(self.control.share.high)} of the finals. More held-out "
                "patients would narrow that."
            )
        if self.finals_without_value:
            yield f"Not counted, for too little tissue: {counted(self.finals_without_value, 'final')}."
        if self.smaller_pieces:
            yield (
                f"Held-out fields are smaller than the finals in {counted(self.smaller_pieces, 'piece')}. "
                "A smaller piece is more easily linked by chance."
            )
        yield (
            f"The search links {percent(self.own_linked or Decimal(0))} of the training patients' own "
            "tiles to them. It follows stain and texture, so recolouring hides most links. A link shows no "
            "copying, and few links do not show that nobody could identify a patient."
        )


class Memorisation(Model):
    """The copies and redrawings among some images, and whose tissue they hold."""

    images: int
    screened: int = Field(description="Those in which a copy or a redrawing could have been found.")
    searched_for_copies: int = Field(description="Those for which the check `copy` is measurable.")
    searched_for_redrawings: int = Field(description="Likewise, for `inherited-layout`.")
    copies: int
    redrawings: int = Field(description="Those that are not copies too. Allowed ones count.")
    image_rate: Number | None = Field(
        description="Both, over `screened`, and null if that is 0. It counts only what was searched for."
    )
    patients: int = Field(description="Training patients who were copied or redrawn.")
    patient_rate: Number | None = Field(description="Over all training patients. Null as `image_rate` is.")
    heldout_patients: int = Field(description="Held-out patients who were copied or redrawn.")

    @property
    def searched_for(self) -> str:
        """What the rates count: "copied", "redrawn", or "copied or redrawn"."""
        searches = {"copied": self.searched_for_copies, "redrawn": self.searched_for_redrawings}
        return " or ".join(kind for kind, count in searches.items() if count)

    def in_words(self, what: str, training_patients: int) -> str:
        """Both rates for the images that are called `what`, with how many of them were not searched."""
        if not self.screened:
            return f"Copies and redrawings among the {what}s are not measurable, or were not searched for."
        searches = {"copies": self.searched_for_copies, "redrawings": self.searched_for_redrawings}
        gaps = " or ".join(
            f"{kind} in {self.images - count:,}" for kind, count in searches.items() if count < self.images
        )
        heldout = f", and {counted(self.heldout_patients, 'held-out patient')}" * bool(self.heldout_patients)
        rates = (
            f"{self.searched_for.capitalize()}: {self.copies + self.redrawings:,} of "
            f"{counted(self.screened, what)} ({percent(self.image_rate)}), from {self.patients:,} of "
            f"{counted(training_patients, 'training patient')} ({percent(self.patient_rate)}){heldout}."
        )
        return f"{rates} Nothing rules out {gaps} of {counted(self.images, what)}." if gaps else rates


class Exposure(Model):
    """What the finals and the pool give away about the patients. It names nobody, so it may be quoted."""

    training_patients: int = Field(description="Those with a reference that has a file.")
    heldout_patients: int
    without_patient: int = Field(
        description="References that name no patient. Each slide, or else each field, counts as one."
    )
    linkage: Linkage
    finals: Memorisation
    pool: Memorisation = Field(description="Every candidate that is not excluded, with the finals.")

    def sentences(self) -> Iterator[str]:
        """Yield the linkage, and the memorisation among the finals and in the pool."""
        yield self.linkage.in_words
        yield self.finals.in_words("final", self.training_patients)
        yield self.pool.in_words("candidate", self.training_patients)

    def caveats(self) -> Iterator[str]:
        """Yield what a reader of these figures must know, who does not have the report's limits."""
        if self.without_patient:
            yield (
                f"No patient is named for {counted(self.without_patient, 'reference')}, so each slide, or "
                "else each field, counts as one. If several are one person's, these figures mislead."
            )
        yield from self.linkage.caveats()
