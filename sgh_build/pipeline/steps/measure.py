"""The steps that decode an image or run an instrument."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from sgh_build.base.errors import BadInput
from sgh_build.base.files.images import WHOLE_SLIDE
from sgh_build.base.files.png import pixel_digest
from sgh_build.parts.declaration import FittedPart, InstrumentPart, PairwisePart, Part
from sgh_build.parts.interfaces import Details, Features, LabelledField, Missing, Values
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.steps import PartStep, Step
from sgh_build.slides.whole import is_whole_slide
from sgh_build.study.records.step_results import FitRecord, ImageInfo, MeasuredValues, UnreadableImage


def recorded(part: Part, values: Values, details: Details | None = None) -> MeasuredValues:
    """Return a part's values as they are recorded. This is the only place where they are rounded."""
    numbers: dict[str, Decimal | None] = {}
    missing = {}
    for metric in part.metrics:
        value = values[metric.name]
        if isinstance(value, Missing) or not math.isfinite(value):
            numbers[metric.name] = None
            missing[metric.name] = value.reason if isinstance(value, Missing) else "not a finite number"
        else:
            numbers[metric.name] = Decimal(f"{value:z.{metric.decimals}f}")
    return MeasuredValues(values=numbers, missing=missing, details=dict(details or {}))


def all_missing(part: Part, reason: str) -> MeasuredValues:
    return recorded(part, {metric.name: Missing(reason) for metric in part.metrics})


def without_path(error: BadInput, *images: ImageFile | None) -> str:
    """Return the error's text without paths: files of equal content share results, and locks hold none."""
    problem = str(error)
    for image in filter(None, images):
        problem = problem.replace(f"{image.path}: ", "")
    return problem


@dataclass(frozen=True, kw_only=True)
class Inspect(Step[ImageInfo | UnreadableImage]):
    """Decode an image, to learn its size, scale and pixel digest, or why it is unreadable."""

    image: ImageFile
    role: str = "pixels"

    kind = "inspect"
    gives = (ImageInfo, UnreadableImage)

    @property
    def action(self) -> str:
        return self.role

    @property
    def group(self) -> str:
        return self.image.sha256

    def inputs(self) -> object:
        # The ending tells a MIRAX slide from its preview, which is a JPEG with the same bytes.
        return [self.image.sha256, self.image.path.suffix.lower()]

    def run(self, store: Store) -> ImageInfo | UnreadableImage:
        if is_whole_slide(self.image.path):
            return UnreadableImage(problem=WHOLE_SLIDE, is_slide=True)
        try:
            image = self.image.decode()
        except BadInput as error:
            return UnreadableImage(problem=without_path(error, self.image))
        height, width = image.rgb.shape[:2]
        return ImageInfo(
            pixel_sha256=pixel_digest(image.rgb),
            width=width,
            height=height,
            um_per_px=image.um_per_px,
            conversions=list(image.conversions),
        )


@dataclass(frozen=True, kw_only=True)
class Measure(PartStep[MeasuredValues, InstrumentPart]):
    """Run an instrument on one image."""

    image: ImageFile
    label_map: ImageFile | None = None

    kind = "measure"
    gives = (MeasuredValues,)

    @property
    def group(self) -> str:
        return f"{self.image.sha256}{self.image.box or ''}"

    def inputs(self) -> object:
        return [self.image.content, self.label_map and self.label_map.content]

    def run(self, store: Store) -> MeasuredValues:
        part = self.configured.part
        try:
            rgb, labels = self.image.pixels(), self.label_map.labels() if self.label_map else None
            return recorded(part, self.configured.start(part.create).measure(rgb, labels))
        except BadInput as error:
            return all_missing(part, without_path(error, self.image, self.label_map))


@dataclass(frozen=True, kw_only=True)
class Compare(PartStep[MeasuredValues, PairwisePart]):
    """Run a pairwise instrument on two images."""

    first: ImageFile
    second: ImageFile

    kind = "compare"
    gives = (MeasuredValues,)

    def inputs(self) -> object:
        return [self.first.content, self.second.content]

    def run(self, store: Store) -> MeasuredValues:
        instrument = self.configured.start(self.configured.part.create)
        return recorded(self.configured.part, instrument.compare(self.first.pixels(), self.second.pixels()))


@dataclass(frozen=True, kw_only=True)
class Fit(PartStep[FitRecord, FittedPart]):
    """Fit an instrument for one category, to its references or to those of all categories."""

    train: Sequence[LabelledField]
    heldout: Sequence[LabelledField]

    kind = "fit"
    gives = (FitRecord,)

    def inputs(self) -> object:
        if self.configured.part.sees_all_categories:
            return [
                self.about.name,
                *([vars(field) for field in split] for split in (self.train, self.heldout)),
            ]
        return self._features()

    def _features(self) -> list[list[Features]]:
        return [[field.features for field in split] for split in (self.train, self.heldout)]

    def run(self, store: Store) -> FitRecord:
        try:
            instrument = self.configured.start(self.configured.part.create)
            if self.configured.part.sees_all_categories:
                return FitRecord(fit=dict(instrument.fit_among(self.about.name, self.train, self.heldout)))
            return FitRecord(fit=dict(instrument.fit(*self._features())))
        except BadInput as error:
            raise BadInput(
                *(f"Category '{self.about.name}': {problem}" for problem in error.problems)
            ) from error


@dataclass(frozen=True, kw_only=True)
class ApplyFit(PartStep[MeasuredValues, FittedPart]):
    """Judge one image by its category's fit."""

    fitted: FitRecord
    fitted_key: str
    """The digest of `fitted`, which many steps share."""
    features: Features

    kind = "apply-fit"
    gives = (MeasuredValues,)

    @property
    def group(self) -> str:
        return self.fitted_key

    def inputs(self) -> object:
        return [self.fitted_key, self.features]

    def run(self, store: Store) -> MeasuredValues:
        instrument = self.configured.start(self.configured.part.create)
        try:
            return recorded(self.configured.part, *instrument.apply(self.fitted.fit, self.features))
        # An audit reads the fit from an untrusted lock.
        except (LookupError, TypeError, ValueError) as error:
            raise BadInput(
                f"The stored fit of {self.configured.part.name} is damaged, or its `apply` is faulty "
                f"({type(error).__name__}: {error}). Build again, or mend the part."
            ) from error
