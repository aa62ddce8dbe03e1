"""What each kind of step gives. The lock holds one of these for every step of a build."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import Field, JsonValue, TypeAdapter, ValidationError

from sgh_build.base.values import Model, Number, Sha256

T = TypeVar("T")

Box: TypeAlias = tuple[int, int, int, int]


class PartRecord(Model):
    """An instrument, screen, generator or overlay as it was run."""

    kind: Literal["part"] = "part"
    name: str
    version: int
    parameters: dict[str, JsonValue]
    models: dict[str, str] = Field(description="The digest of each model, by role.")


class ImageInfo(Model):
    """An input image, decoded."""

    kind: Literal["inspected"] = "inspected"
    pixel_sha256: Sha256
    width: int
    height: int
    um_per_px: float | None = Field(description="The scale that the file itself states, if any.")
    conversions: list[str] = Field(description="What was done to bring it to 8-bit RGB.")


class UnreadableImage(Model):
    """An input file that cannot be read as one image."""

    kind: Literal["unreadable"] = "unreadable"
    problem: str
    is_slide: bool = Field(
        False, exclude_if=lambda is_slide: not is_slide, description="A whole slide, which is read in fields."
    )


class SlideInfo(Model):
    """A reference that is a whole slide."""

    kind: Literal["slide"] = "slide"
    pixel_sha256: Sha256 = Field(description="The digest of its file, or one over those of all its files.")
    width: int = Field(ge=1, le=2**20)
    height: int = Field(ge=1, le=2**20)
    um_per_px: float | None = Field(description="The scale that it states, if that can be believed.")
    tissue: list[str] = Field(
        description="A row of marks for each 512 px: `#` for dense tissue, `+` for anything else that is not "
        "bare glass, and `.` for glass, which is not searched."
    )


class StoredImage(Model):
    """An image file that the build made."""

    kind: Literal["stored"] = "stored"
    file_sha256: Sha256
    pixel_sha256: Sha256


class GeneratedImage(Model):
    """A generated candidate, and what really went into it."""

    kind: Literal["made"] = "made"
    recipe: Sha256 = Field(description="The digest of everything that the generator was given.")
    image: StoredImage
    label_map: StoredImage | None
    donors: list[str]
    trained_on: list[str] = Field(description="The references that one of its models was trained on.")
    provenance: str | None
    details: dict[str, JsonValue]


class MeasuredValues(Model):
    """Values, rounded once. Each null has its reason under `missing`."""

    kind: Literal["measured"] = "measured"
    values: dict[str, Number | None]
    missing: dict[str, str] = {}
    details: dict[str, JsonValue] = {}


class FitRecord(Model):
    """A fitted instrument's state for one category."""

    kind: Literal["fitted"] = "fitted"
    fit: dict[str, JsonValue]


class MatchRecord(Model):
    """Two places that a screen compared. Boxes are x, y, width and height at the canvas's scale."""

    reference: str
    score: float
    candidate_box: Box
    reference_box: Box
    is_copy: bool = Field(alias="copy", description="Confirmed copied pixels.")
    fails: bool = Field(description="Whether it fails a final.")
    turn: int = Field(description="Quarter turns of the reference's box, then a mirror from 4 up.")
    slide_box: Box | None = Field(
        None,
        exclude_if=lambda box: box is None,
        description="For a whole slide, the reference's box in the pixels of its largest level.",
    )

    @property
    def places(self) -> str:
        """Both places as a sentence."""
        boxes = self.candidate_box, self.slide_box or self.reference_box
        own, other = (f"{w}×{h} px at x={x}, y={y}" for x, y, w, h in boxes)
        turns = [f"turned {self.turn % 4 * 90}°"] * bool(self.turn % 4) + ["mirrored"] * (self.turn >= 4)
        against = ", ".join([f"{other} of {self.reference}", *turns])
        return f"Its {own} against {against}, scoring {self.score:g}."


class ScreenRecord(Model):
    """One screen's result for one image."""

    kind: Literal["screened"] = "screened"
    measured: MeasuredValues
    references: int = Field(description="How many were searched.")
    screened_share: float = Field(description="The share of the image that was searched.")
    matches: list[MatchRecord] = Field(description="Hits at or over the screen's threshold.")
    nearest: list[MatchRecord] = Field(description="The closest places below it.")
    failure: str = Field("", description="Why the image fails as a whole, where no match shows it.")

    @property
    def searched_references(self) -> int:
        """The number of references, less those that the screen says it could not search."""
        named = detail(self.measured.details, "not_searched", list[str]) or ()
        more = detail(self.measured.details, "more_not_searched", int) or 0
        return max(0, self.references - len(named) - more)

    @property
    def unmeasurable(self) -> str:
        """Why the screen gives no value. Empty if it gives them all."""
        return next(iter(self.measured.missing.values()), "")

    @property
    def fails(self) -> bool:
        return bool(self.failure) or any(match.fails for match in self.matches)


class TwinsRecord(Model):
    """What one search of some candidates among others found."""

    kind: Literal["twins"] = "twins"
    searched: int = Field(description="How many candidates were searched.")
    matches: list[tuple[str, MatchRecord]] = Field(description="A candidate, and a place that it shares.")
    unmeasurable: list[tuple[str, str]] = Field(description="A candidate, and why no twin could be found.")


class OverlaidImage(Model):
    """An image with an overlay on it."""

    kind: Literal["drawn"] = "drawn"
    image: StoredImage
    seed: int
    marks: list[Box] = Field(description="Around each thing drawn.")
    summary: str
    details: dict[str, JsonValue]


Result: TypeAlias = Annotated[
    PartRecord
    | ImageInfo
    | UnreadableImage
    | SlideInfo
    | StoredImage
    | GeneratedImage
    | MeasuredValues
    | FitRecord
    | ScreenRecord
    | TwinsRecord
    | OverlaidImage,
    Field(discriminator="kind"),
]


def stored_images(result: Result) -> list[StoredImage]:
    """The PNGs that a result stands for."""
    if isinstance(result, GeneratedImage):
        return [result.image, *([result.label_map] if result.label_map else [])]
    if isinstance(result, OverlaidImage):
        return [result.image]
    return [result] if isinstance(result, StoredImage) else []


def detail(details: Mapping[str, JsonValue], key: str, kind: type[T]) -> T | None:
    """Return one detail, or None if it is absent or of another type, as an outside part's may be."""
    try:
        found: T = _adapter(kind).validate_python(details.get(key))  # type: ignore[arg-type]
    except ValidationError:
        return None
    return found


@cache
def _adapter(kind: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
