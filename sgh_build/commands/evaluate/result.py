"""The result of `evaluate`, which `--json` prints and `evaluation.json` holds."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from pydantic import Field

from sgh_build.base.patients import group_of
from sgh_build.base.values import Model
from sgh_build.study.records.realism import Realism
from sgh_build.study.records.step_results import MatchRecord

Section: TypeAlias = Literal[
    "features", "differences", "layout", "similarity", "screens", "realism", "front", "sheets"
]
Values: TypeAlias = dict[str, float]
"""By metric. A missing value has no entry."""


class LeftOut(Model):
    """A record or a candidate that could not be used."""

    name: str = Field(description="Its id, or its file and line.")
    problem: str


class SweepFinding(Model):
    """What one screen found in one image."""

    hits: int = Field(description="Places at or over the screen's threshold.")
    fails: bool = Field(description="Whether a final with these hits would fail a build.")
    copied: bool = Field(description="Whether any is confirmed as copied pixels.")
    references: list[str] = Field(description="The references that were hit.")
    evidence: str = Field("", description="Why it would fail, in words.")
    match: MatchRecord | None = Field(None, description="The clearest place that would fail it.")


class SweepRow(Model):
    """One image of the sweep, or one real field."""

    id: str
    category: str
    arm: str = Field("", description="Empty for a real field.")
    split: Literal["train", "heldout"] | None = Field(None, description="Null for an image of the sweep.")
    file: str = ""
    slide: str = Field("", description="A real field's slide, or the one slide of an image's donors.")
    patient: str = Field("", description="The same for the patient.")
    donors: list[str] = []
    label_map: str = Field("", description="The digest of its label map's file.")
    fields: dict[str, str] = Field({}, description="The other keys of its record.")
    values: Values = {}
    nearest: str = Field("", description="The image of its arm that looks most like it.")
    twin: str = Field("", description="An image of its arm that shows the same tissue, by the copy screen.")
    findings: dict[str, SweepFinding] = Field({}, description="By screen, where there was a hit.")
    not_measurable: list[str] = Field([], description="The screens that give it no value.")

    @property
    def cut(self) -> str:
        return self.fields.get("cut", "")

    @property
    def group(self) -> str:
        """What it shares with related rows, if it is a real field or has one donor."""
        return group_of(self.patient, self.slide, self.donors[0] if self.donors else self.id)

    def failures(self) -> list[SweepFinding]:
        """Return the findings that would fail it, confirmed copies first."""
        failing = (finding for finding in self.findings.values() if finding.fails)
        return sorted(failing, key=lambda finding: not finding.copied)

    def failed_screens(self) -> str:
        """Return the names of the screens that it fails, with commas between them."""
        return ", ".join(name for name, finding in self.findings.items() if finding.fails)


class Medians(Model):
    """The medians of one arm's images of a category, or of that category's held-out fields."""

    category: str
    cut: str | None = Field(description="Null for all cuts together.")
    arm: str | None = Field(description="Null for the held-out fields.")
    images: int
    values: Values


class Estimate(Model):
    """A figure with its 95% bootstrap interval, which is null for too few units."""

    value: float
    low: float | None
    high: float | None
    units: int = Field(description="How many independent things were resampled.")

    def side(self, of: float = 0) -> int:
        """Return 1 if the whole interval is above a value, −1 if it is below, and 0 otherwise."""
        return 0 if self.low is None or self.high is None else (self.low > of) - (self.high < of)

    def negated(self) -> "Estimate":
        """Return a difference as it is the other way round."""
        low, high = (None if end is None else -end for end in (self.high, self.low))
        return Estimate(value=-self.value, low=low, high=high, units=self.units)


class ArmComparison(Model):
    """The median difference of an arm's images from their counterparts in another."""

    arm: str
    against: str = Field(description="The other arm.")
    kind: Literal["baseline", "parent", "runner-up"]
    paired: int = Field(
        description="Images that have a parent, or a counterpart of the same cartoon or seed."
    )
    by_median: int = Field(description="Images that have none, and were set against their group's median.")
    unmatched: int = Field(description="Images whose category the other arm lacks.")
    differences: dict[str, Estimate] = Field(description="By metric.")


class MapOverlap(Model):
    """Median overlaps of found lumina with a map, and with the same map turned by half."""

    own: float
    turned: float
    gain: Estimate = Field(description="Own minus turned, image by image.")


class LayoutResult(Model):
    """Whether an arm's images follow their label maps, their donors, both or neither."""

    drawing: MapOverlap | None
    ceiling: float | None = Field(description="The overlap of a flat drawing of the label map.")
    donor: MapOverlap | None = Field(description="Against the lumina found in an image's one donor.")
    traced: int | None = Field(description="Images in which the layout screen found a real arrangement.")
    follows: Literal["drawing", "donor", "both", "neither"] | None = Field(description="Null if untested.")


class NearCopies(Model):
    """SSIM of each image with the one of its own group that looks most like it."""

    median: float
    highest: float
    near_copies: list[str]


class ScreenTally(Model):
    """How many of an arm's images one screen found something in."""

    hit: int
    failing: int
    copied: int
    not_measurable: int


class ArmResult(Model):
    """All that was found for one arm."""

    name: str
    images: int
    categories: list[str]
    medians: Values
    within_envelope: float | None = Field(description="The share no further out than the held-out fields.")
    failing: int = Field(description="Images that fail a screen.")
    screens: dict[str, ScreenTally]
    layout: LayoutResult
    similarity: NearCopies | None
    realism: Realism
    on_front: bool = Field(description="Whether no other arm beats it on every axis, like for like.")
    images_on_front: list[str] = Field(description="Its images that no other of their category beats.")
    set_aside: list[str] = Field(description="Why it ranks last, whatever its medians.")


class Evaluation(Model):
    """The arms of a sweep, compared.

    Attributes
    ----------
    name : str
        The study's name.
    declared : bool
        Whether the values were read from tables, because there are no images.
    arms : list of ArmResult
        The results of each arm, the best first.
    preferred, baseline : str or None
        The leading arm, and the arm that the others are set against.
    preferred_by_category : dict
        The leading arm in each category.
    lead : ArmComparison or None
        The leading arm against the next, on the images that are like for like.
    axes, compared : list of str
        The metrics that rank the arms, and all those that are compared.
    medians, comparisons : list
        The medians by category, cut and arm, and the paired differences.
    layout_control, real_similarity, real_realism
        What real fields score in the tests of layout, near-copies and realism.
    encoder : str or None
        Whose features the realism is measured on. None stands for the tissue features.
    images, real : list of SweepRow
        The values of every image and real field.
    left_out, notes, could_not_run : list
        The records that could not be used, faults in those that were kept, and what could not run.
    not_measured : dict
        What each section of the page could not measure, and why. In JSON it is `lacks`.
    report : str or None
        The path of the page, if one was written.
    """

    name: str
    declared: bool = Field(description="Whether the values were read from tables, there being no images.")
    arms: list[ArmResult] = Field(description="The best first.")
    preferred: str | None
    preferred_by_category: dict[str, str]
    lead: ArmComparison | None = Field(description="The preferred arm against the next.")
    axes: list[str] = Field(description="The metrics of the Pareto front, in the order that ranks the arms.")
    baseline: str | None
    compared: list[str] = Field(description="The metrics of the medians and the differences.")
    medians: list[Medians]
    comparisons: list[ArmComparison]
    layout_control: MapOverlap | None = Field(description="Repainted real fields against their own lumina.")
    real_similarity: NearCopies | None = Field(description="The same figures among the held-out fields.")
    real_realism: Realism = Field(description="The held-out fields, scored against the training ones.")
    encoder: str | None = Field(None, description="Whose features realism rests on. Null for the tissue's.")
    images: list[SweepRow]
    real: list[SweepRow]
    left_out: list[LeftOut]
    notes: list[str] = Field(description="Faults in records that were kept.")
    not_measured: dict[Section, list[str]] = Field(
        alias="lacks", description="What each section could not measure, and why."
    )
    could_not_run: list[str] = Field(
        description="Arms and screens that lack a model, an extra or permission."
    )
    report: str | None = Field(None, description="The page, if one was written.")

    @property
    def paired_by(self) -> Literal["cartoon", "seed"] | None:
        """What images of two arms can have in common, as the page calls it."""
        if any(row.label_map or "cartoon" in row.fields for row in self.images):
            return "cartoon"
        return "seed" if any("seed" in row.fields for row in self.images) else None

    def as_rows(self) -> Sequence[Mapping[str, object]]:
        """Return a row for each arm, best first, with the median of each metric."""
        return [
            {"arm": arm.name, "images": arm.images, "failing": arm.failing, **arm.medians}
            for arm in self.arms
        ]
