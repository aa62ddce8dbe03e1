"""Everything on record about one final."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Literal

from pydantic import Field, JsonValue

from sgh_build.base.values import Model, Number, Sha256
from sgh_build.study.manifest import SourceType
from sgh_build.study.records.checks import Checks
from sgh_build.study.records.step_results import Box, PartRecord, ScreenRecord
from sgh_build.study.rule import Swap
from sgh_build.study.rule.result import Concession

DONOR = "donor"


class MetricReading(Model):
    """One metric of one image."""

    value: Number | None
    origin: Literal["measured", "declared"] = Field(description="Declared values were read from a table.")
    instrument: str | None = None
    missing: str | None = Field(None, description="Why a measured value is null.")


class FinalImage(Model):
    """The file that ships."""

    file: str = Field(description="Relative to the build folder.")
    file_sha256: Sha256
    pixel_sha256: Sha256
    width: int
    height: int
    um_per_px: float
    source_type: SourceType | None = Field(None, description="The term of its mark. Null if it has none.")


class FinalMask(Model):
    """A mask that ships beside a final."""

    file: str = Field(description="Relative to the build folder.")
    file_sha256: Sha256
    pixel_sha256: Sha256


class SourceImage(Model):
    """The candidate as it was measured, before any overlay."""

    file: str = Field(description="Relative to the manifest; to the build folder if it was generated.")
    file_sha256: Sha256
    pixel_sha256: Sha256
    conversions: list[str]
    colour_policy: str


class Recipe(Model):
    """All that is needed to make a generated candidate again."""

    generator: PartRecord
    trained_on: list[str] = Field(description="The references that one of its models was trained on.")
    details: dict[str, JsonValue]


class OverlayRecord(Model):
    """One overlay on a final, and its sidecar."""

    name: str
    part: PartRecord | None = Field(description="Null for an overlay that was made elsewhere.")
    original: str = Field(description="The final without overlays, relative to the build folder.")
    summary: str = Field(description="One line for the signer.")
    disclosure: str = Field(description="The sentence for the package's reader.")
    seed: int | None
    marks: list[Box]
    details: dict[str, JsonValue]


class RelaxationUsed(Model):
    """The relaxation that a final needed."""

    concession: Concession
    reason: str


class Provenance(Model):
    """One final. It names no other final but a twin, so a swap elsewhere leaves it as it is."""

    format: Literal["sgh-build/provenance/1", "sgh-build/provenance/2"] = Field(
        "sgh-build/provenance/2", alias="schema"
    )
    slot: int
    category: str
    label: str
    id: str
    arm: str
    provenance: str = Field(description="The class: what it takes from real fields.")
    donors: list[str] = Field(description="The references that conditioned it.")
    patients: list[str] = Field(
        [],
        description="Those that it draws on, through its donors or what a screen traced. Where no patient is "
        "named, the slide or else the field stands for one. Empty in version 1.",
    )
    seeds: dict[str, str] = Field(description="Those of its fields that are seeds.")
    fields: dict[str, str] = Field(description="Every other column of its row, or its point of the grid.")
    notes: str
    image: FinalImage
    masks: dict[str, FinalMask] = Field({}, description="Those that ship, by their key in `package.masks`.")
    source: SourceImage
    recipe: Recipe | None
    values: dict[str, MetricReading]
    details: dict[str, dict[str, JsonValue]] = Field(description="What instruments add, by instrument.")
    overlays: list[OverlayRecord]
    screens: dict[str, ScreenRecord] = Field(description="Run on the pixels that ship.")
    checks: Checks = Field({}, description="Empty in version 1.")
    assumed_scales: int = Field(
        0, description="How many references were only taken to have the canvas's scale."
    )
    swap: Swap | None
    relaxation: RelaxationUsed | None

    def measured_value(self, metric: str) -> Decimal | None:
        """Return a metric's value, or None if it is missing or was only declared."""
        reading = self.values.get(metric)
        return reading.value if reading and reading.origin == "measured" else None


def drawn_on(donors: Iterable[str], screens: Iterable[tuple[str, ScreenRecord]]) -> dict[str, list[str]]:
    """Return the references that an image draws on: under `donor`, and under each screen that matched any."""
    found = {DONOR: set(donors)}
    for screen, record in screens:
        found.setdefault(screen, set()).update(match.reference for match in record.matches)
    return {how: sorted(references) for how, references in found.items() if references}
