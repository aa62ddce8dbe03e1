"""`SELECTION.json`, from which every report is written, and `selection/fits.json`."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Literal, Self

from pydantic import Field, JsonValue

from sgh_build.base.text import listed
from sgh_build.base.values import Model, Number
from sgh_build.study.manifest import Canvas, Category, Source
from sgh_build.study.records.checks import Caveat, CheckName, Checks, KeptOut, SlotsByOutcome
from sgh_build.study.records.exposure import Exposure
from sgh_build.study.records.history import History
from sgh_build.study.records.realism import FinalsRealism, LabelResult
from sgh_build.study.records.step_results import MatchRecord, MeasuredValues, PartRecord
from sgh_build.study.rule import Criteria, Reject, Relaxation, Removal, Swap
from sgh_build.study.rule.bounds import median
from sgh_build.study.rule.result import Selection


class Quartiles(Model):
    """How the values of one metric are spread."""

    count: int
    least: Number
    lower: Number
    median: Number
    upper: Number
    greatest: Number

    @property
    def in_order(self) -> list[Decimal]:
        return [self.least, self.lower, self.median, self.upper, self.greatest]

    @classmethod
    def of(cls, values: Iterable[Decimal | None]) -> Self | None:
        """Sum up some values without their blanks, or return None if all are blank."""
        known = sorted(value for value in values if value is not None)
        if not known:
            return None
        quarter = (len(known) - 1) // 4
        return cls(
            count=len(known),
            least=known[0],
            lower=known[quarter],
            median=median(known),
            upper=known[~quarter],
            greatest=known[-1],
        )


class CandidateCounts(Model):
    """The candidates of one arm or one provenance class."""

    name: str
    classes: list[str]
    candidates: int
    by_category: dict[str, int]
    passing: int = Field(description="Those that pass every filter.")
    finals: int


class FieldCount(Model):
    """A count of real fields."""

    fields: int
    slides: int | None = Field(description="Null unless every field names its slide.")
    patients: int | None = Field(None, description="Null unless every field names its patient.")
    sampled: tuple[int, int] | None = Field(
        None, description="Where only a sample was measured: its size, and that of the fields it is from."
    )


class RealFields(Model):
    """How many references there are, and of what kind."""

    total: int
    train: dict[str, FieldCount] = Field(description="By category.")
    heldout: dict[str, FieldCount] = Field(description="By category.")
    whole_slides: int = Field(0, description="How many are slides, of which all tissue is searched.")
    patients: int = Field(0, description="Where none is named, a slide or else a field counts as one.")
    without_patient: int = Field(0, description="How many name no patient.")
    without_file: list[str] = Field(description="No screen could search these.")
    assumed_scales: int = Field(0, description="How many were only taken to have the canvas's scale.")


class RealRange(Model):
    """One metric in one category: the held-out fields' values, and the finals' beside them."""

    category: str
    metric: str
    real: list[Number] = Field(min_length=1, description="In ascending order, without blanks.")
    median: Number
    finals: dict[int, Number] = Field(description="Those under `shipped`, by slot and without blanks.")
    of_finals: Quartiles | None = Field(None, description="Over every final. Null if none has a value.")
    below: list[int] = Field(description="The slots that lie below every real field.")
    above: list[int] = Field(description="The slots that lie above every real field.")

    @property
    def final_count(self) -> int:
        """The number of finals that have a value."""
        return self.of_finals.count if self.of_finals else len(self.finals)


class Variety(Model):
    """How much a category's finals differ from one another, against how much its held-out fields do."""

    category: str
    finals: int
    heldout: int
    features: int
    ratio: Number | None = Field(description="1 is as varied as the real fields. Null with too few images.")


class Feature(Model):
    """One of the features that add most to a final's envelope distance."""

    feature: str
    share: Number = Field(description="Its share of the squared distance.")
    value: Number | None
    score: Number | None = Field(description="Above 0 where it is higher than in the training fields.")


class OverlaySummary(Model):
    """One overlay on one final."""

    name: str
    summary: str
    disclosure: str
    original: str = Field(description="The final without overlays.")


class FinalSummary(Model):
    """One final. Paths are relative to the build folder."""

    slot: int
    id: str
    category: str
    arm: str
    provenance: str
    rank: int = Field(description="Its place in rank order among all of its category, before any filter.")
    donors: list[str]
    heldout_donors: list[str]
    patients: list[str] = Field([], description="Those that it draws on.")
    values: dict[str, Number | None]
    top_features: list[Feature]
    overlays: list[OverlaySummary]
    layout_inheritance: Number | None
    link: MatchRecord | None = Field(None, description="To the training patient whose slides it resembles.")
    checks: Checks = {}
    file: str
    overview: str
    crop: str | None = Field(description="Null where the overview is at 1:1.")
    why_listed: str = Field("", description="Empty if every final is listed.")


class RankedCandidate(Model):
    """How the rule sees one candidate."""

    id: str
    category: str
    arm: str
    provenance: str
    rank: int = Field(description="Its place in rank order among all of its category, before any filter.")
    fails: list[str] = Field(description="The filters that it does not pass.")
    values: dict[str, Number | None]


class SwapCost(Model):
    """What one swap gave up."""

    swap: Swap
    outgoing: RankedCandidate
    incoming: RankedCandidate
    changes: dict[str, Number | None] = Field(description="Incoming minus outgoing.")


class BestOfClass(Model):
    """The best candidate of a class: no reject if possible, then the fewest failed filters, then by rank."""

    candidate: RankedCandidate
    slot: int | None
    turned_down: bool = Field(description="Whether it was rejected or swapped out.")
    crop: str | None = Field(description="Null where it has no usable file.")


class ClassComparison(Model):
    """One category's provenance classes beside a real field."""

    category: str
    reference: str | None
    reference_split: Literal["train", "heldout"] | None
    reference_crop: str | None
    best: list[BestOfClass]


class PicturedMatch(Model):
    """A hit at or over a screen's threshold, with the picture of both places."""

    match: MatchRecord
    picture: str | None = Field(description="Null if too many findings come before it.")


class FinalScreening(Model):
    """One screen on one final."""

    slot: int
    references: int
    share: Number = Field(description="The share of the image that was searched.")
    measured: MeasuredValues
    findings: list[PicturedMatch] = Field(description="Those that fail it come first.")
    failing: int
    failure: str = Field("", description="Why the final fails as a whole.")
    nearest: MatchRecord | None = Field(description="The closest place below the threshold.")
    nearest_picture: str | None = Field(None, description="Drawn for the nearest misses among many finals.")


class Screening(Model):
    """One screen on every final."""

    part: PartRecord
    check: CheckName = Field("copy", description="The check that it serves.")
    summary: str
    covers: str
    cannot_show: str
    notes: list[str] = Field(description="What the screen says of its threshold and calibration.")
    not_searched: list[str] = Field(description="Some references that are too flat or too small for it.")
    more_not_searched: int = Field(0, description="How many others there are, at least.")
    least_share: Number | None = Field(description="The least share searched, among finals with a value.")
    findings: int
    whole_failures: int = Field(0, description="The finals that fail as a whole, with no place to show.")
    with_findings: list[int] = Field(description="The slots in which it found anything.")
    failed: list[int] = Field(description="The slots that it fails, even if that is allowed.")
    unscreened: list[int] = Field(description="Slots for which it gives no value.")
    why_unscreened: dict[str, int] = Field({}, description="Their number, by reason.")
    values: dict[str, Quartiles] = Field({}, description="By metric, over every final.")
    finals: list[FinalScreening] = Field(
        description="All of up to 60 finals. Of more, some with findings, and the nearest misses."
    )

    @property
    def unsearched_in_words(self) -> str:
        """The first few references that it could not search, and the number of the others."""
        return listed(self.not_searched, more=self.more_not_searched)


class SkippedScreen(Model):
    """A screen that did not run, since it would take too long."""

    name: str
    most_pairs: int = Field(description="The most pairs of a final and a reference that it runs on.")
    metric: str | None = Field(description="It also runs where the rule names this.")

    @property
    def why(self) -> str:
        return f"It runs on up to {self.most_pairs:,} pairs of a final and a reference, and there are more."


class CheckCount(Model):
    """How many candidates one check kept out, beside how many it would by chance."""

    check: CheckName
    kept_out: int = Field(description="A copy counts only for `copy`.")
    searched: int | None = Field(description="The candidates that its screen could fail. Null for `twins`.")
    expected: Number | None = Field(
        description="False alarms among those. Null if its screen states no rate."
    )

    @property
    def expected_in_words(self) -> str:
        if self.expected is None:
            return "no rate is stated"
        return (
            f"up to about {self.expected:,.0f}"
            if self.expected >= 1
            else "less than 1"
            if self.expected
            else "0"
        )


class Licence(Model):
    """One source of images, with its licence."""

    name: str
    source: Source
    concern: str | None = Field(description="Why the rights signer must look at it.")


class ReportData(Selection):
    """The selection, with every count and figure that the reports state."""

    format: Literal["sgh-build/selection/1", "sgh-build/selection/2"] = Field(
        "sgh-build/selection/2", alias="schema"
    )
    name: str
    failed_checks: list[str] = Field(description="With any, the build cannot be packaged.")
    caveats: list[Caveat]
    canvas: Canvas
    categories: dict[str, Category]
    declared: list[str] = Field(description="Metrics that were read from tables, and never measured.")
    measured: list[str]
    missing: list[str] = Field([], description="Why images lack a value that the rule names.")
    metrics: list[str] = Field(description="The metrics of single images that the rule names.")
    definitions: dict[str, str] = Field(description="For each measured metric that the reports state.")
    candidates: int = Field(description="How many are in the pool. Excluded ones are not counted.")
    by_arm: list[CandidateCounts]
    by_class: list[CandidateCounts]
    with_heldout_donor: int = Field(description="Candidates that a held-out patient's field conditioned.")
    references: RealFields
    bands: list[RealRange]
    variety: list[Variety]
    realism: FinalsRealism | None = Field(None, description="Null in version 1.")
    labels: list[LabelResult] = Field([], description="Empty with one category.")
    criteria: Criteria
    relaxations: dict[str, Relaxation]
    rejects: list[Reject]
    removals: list[Removal] = []
    swaps: list[SwapCost]
    shipped: list[FinalSummary] = Field(
        description="All of up to 60 finals. Of more, those to look at first."
    )
    checks: SlotsByOutcome = Field({}, description="By check, the slots with each outcome but `passed`.")
    values: dict[str, dict[str, Quartiles]] = Field(
        {}, description="By metric and category, over every final."
    )
    from_heldout: list[int] = Field([], description="The slots that a held-out patient's field conditioned.")
    comparisons: list[ClassComparison]
    screens: list[Screening]
    not_run: list[SkippedScreen] = []
    kept_out: list[KeptOut] = []
    check_counts: list[CheckCount] = []
    exposure: Exposure | None = Field(None, description="Null if no reference has a file.")
    sources: list[Licence]
    without_source: list[str]
    history: History | None
    by_hand: list[str] = Field(description="The rejects and swaps, as a history notes them.")

    @property
    def is_summary(self) -> bool:
        """Whether there are too many finals to list them all."""
        return any(final.why_listed for final in self.shipped)

    def without_wording(self) -> dict[str, JsonValue]:
        """Return its JSON without the sentences that a later release may reword."""
        return self.model_dump(
            mode="json",
            exclude={
                "caveats": {"__all__": {"title", "text"}},
                "definitions": True,
                "screens": {"__all__": {"summary", "covers", "cannot_show"}},
                "shipped": {"__all__": {"why_listed"}},
                "sources": {"__all__": {"concern"}},
            },
        )


class Fits(Model):
    """The fitted state that recorded values come from."""

    format: Literal["sgh-build/fits/1"] = Field("sgh-build/fits/1", alias="schema")
    fits: dict[str, dict[str, dict[str, JsonValue]]] = Field(description="By instrument, then by category.")
