"""Whole slides among the references. Parts get their fields, and findings are told of the slide."""

import math
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from sgh_build.base.errors import BadInput
from sgh_build.base.files.find_images import WITH_COMPANIONS
from sgh_build.base.statistics import spread
from sgh_build.base.values import Model
from sgh_build.parts.field_names import field_name, split_name
from sgh_build.parts.interfaces import Box
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.driver import Driver
from sgh_build.pipeline.images import ImageFile, StudyImage
from sgh_build.pipeline.steps import Step, content_key
from sgh_build.pipeline.steps.measure import Inspect, without_path
from sgh_build.pipeline.steps.prepare import ReferenceLibrary
from sgh_build.slides.companions import companions
from sgh_build.slides.whole import TissueMap, stamp_of, survey
from sgh_build.study.records.step_results import (
    ImageInfo,
    MatchRecord,
    MeasuredValues,
    SlideInfo,
    UnreadableImage,
    detail,
)

OTHER_FILES = "other files"

_FIELD, _LARGE_FIELD = (1024, 128), (2048, 768)
"""A field's side and overlap, at the canvas's scale. Each patch that `regions` can find lies wholly in one.
Above `_SMALL_CANVAS`, so does most of each window of `layout`."""
_SMALL_CANVAS = 512
_PIECES = 32
"""How many pieces of one slide are measured."""


@dataclass(frozen=True, kw_only=True)
class ListCompanions(Step[MeasuredValues]):
    """Give the other `files` of a slide that is stored as several, relative to its folder."""

    image: ImageFile

    kind = "list companions"
    gives = (MeasuredValues,)
    cacheable = False  # They go by the file's name, and not only by its content.

    @property
    def action(self) -> str:
        return OTHER_FILES

    def inputs(self) -> object:
        return str(self.image.path)

    def run(self, store: Store) -> MeasuredValues:
        return MeasuredValues(values={}, details={"files": [*companions(self.image.path)]})


@dataclass(frozen=True, kw_only=True)
class Survey(Step[SlideInfo | UnreadableImage]):
    """Learn a slide's size, scale and tissue map, or why it is unreadable."""

    image: ImageFile

    kind = "survey"
    gives = (SlideInfo, UnreadableImage)

    @property
    def action(self) -> str:
        return "tissue map"

    def inputs(self) -> object:
        return self.image.sha256

    def run(self, store: Store) -> SlideInfo | UnreadableImage:
        try:
            with self.image.unchanged_slide():
                (width, height), um_per_px, tissue = survey(self.image.path)
        except BadInput as error:
            return UnreadableImage(problem=without_path(error, self.image))
        return SlideInfo(
            pixel_sha256=self.image.sha256, width=width, height=height, um_per_px=um_per_px, tissue=tissue
        )


class Inspection(NamedTuple):
    """What was seen of a file."""

    image: ImageFile
    """For a slide, with its stamp, and a digest that covers its other files too."""
    found: ImageInfo | SlideInfo | UnreadableImage
    other_files: Sequence[str] = ()
    """Those of a slide that is stored as several, named as `About.file` is."""


FindFiles = Callable[[Sequence[str]], Mapping[str, ImageFile | None]]
"""Takes names like `About.file`, and returns each one's file, or None if it cannot be read."""


def inspect_images(
    driver: Driver, title: str, steps: Sequence[Step[Model]], find_files: FindFiles
) -> dict[tuple[str, str], Inspection]:
    """Carry steps out, and return what each `Inspect` among them saw, by its image's name and role.

    A reference that turns out to be a whole slide is surveyed. Any other slide counts as unreadable.
    """
    seen, slides = {}, []
    for step, found in zip(steps, driver.resolve(title, steps), strict=True):
        if isinstance(step, Inspect) and isinstance(found, ImageInfo | UnreadableImage):
            seen[step.about.name, step.action] = Inspection(step.image, found)
            if isinstance(found, UnreadableImage) and found.is_slide and step.about.kind == "reference":
                slides.append(step)
    for step, surveyed in zip(slides, _survey_slides(driver, slides, find_files), strict=True):
        seen[step.about.name, step.action] = surveyed
    return seen


def _survey_slides(driver: Driver, slides: Sequence[Inspect], find_files: FindFiles) -> Iterator[Inspection]:
    listing = [
        ListCompanions(about=slide.about, image=slide.image)
        for slide in slides
        if slide.image.path.suffix.lower() in WITH_COMPANIONS
    ]
    others = {
        step.about: find_files(companions_of(step.about.file, listed))
        for step, listed in zip(listing, driver.resolve("Reading slides", listing), strict=True)
    }
    surveys = [
        Survey(about=slide.about, image=_whole(driver, slide.image, others.get(slide.about)))
        for slide in slides
    ]
    for step, found in zip(surveys, driver.resolve("Reading slides", surveys), strict=True):
        yield Inspection(step.image, found, list(others.get(step.about, ())))


def _whole(driver: Driver, slide: ImageFile, others: Mapping[str, ImageFile | None] | None) -> ImageFile:
    """Return a slide with its stamp, and with one digest over all its files."""
    stamped = replace(slide, stamp=stamp_of(slide.path))
    # The digests are older than the stamp, so they are checked. The driver reads no settled file twice.
    files = [slide, *filter(None, (others or {}).values())]
    if driver.digests([file.path for file in files]) != [file.sha256 for file in files]:
        raise slide.changed_error()
    if others is None:
        return stamped
    digests = (file and file.sha256 for file in others.values())
    return replace(stamped, sha256=content_key(slide.sha256, *digests))


def companions_of(file: str, listed: MeasuredValues) -> list[str]:
    """Return what `ListCompanions` found for a slide, as paths that start like the slide's own."""
    names = detail(listed.details, "files", list[str]) or ()
    return [posixpath.join(posixpath.dirname(file), name) for name in names]


@dataclass(frozen=True)
class WholeSlide:
    """A reference that is a slide. Lengths are at the canvas's scale."""

    reference: StudyImage
    info: SlideInfo

    @cached_property
    def _tissue(self) -> TissueMap:
        return TissueMap((self.info.width, self.info.height), self.info.tissue)

    def fields(self, canvas_side: int | None) -> list[StudyImage]:
        """Return fields that hold all its tissue. They overlap if images of `canvas_side` are sought."""
        side, overlap = _LARGE_FIELD if (canvas_side or 0) > _SMALL_CANVAS else _FIELD
        # A slide that is coarser than the canvas is also searched as it is stored.
        side, overlap = (math.ceil(length / min(1, self.reference.image.zoom)) for length in (side, overlap))
        return [self._field(box) for box in self._tissue.covering(side, overlap if canvas_side else 0)]

    def pieces(self, width: int, height: int) -> list[StudyImage]:
        """Return a few pieces of this size from all over its dense tissue."""
        size = (max(1, round(side / self.reference.image.zoom)) for side in (width, height))
        boxes = list(self._tissue.within(*size))
        return [self._field(boxes[number]) for number in spread(len(boxes), _PIECES)]

    def _field(self, box: Box) -> StudyImage:
        whole = self.reference
        return replace(
            whole,
            about=replace(whole.about, name=field_name(whole.id, box)),
            image=replace(whole.image, box=box),
            pixel_sha256=content_key(self.info.pixel_sha256, box),
            size=box[2:],
            slide=whole.slide or whole.id,
        )


def library_of(references: Iterable[StudyImage | WholeSlide], canvas_side: int | None) -> ReferenceLibrary:
    """Return some references with each slide as its fields. `canvas_side` is as in `WholeSlide.fields`."""
    each = (own.fields(canvas_side) if isinstance(own, WholeSlide) else (own,) for own in references)
    return ReferenceLibrary(tuple(chain.from_iterable(each)))


def on_slides(matches: Iterable[MatchRecord], field: Callable[[str], StudyImage]) -> list[MatchRecord]:
    """Move the matches in a slide's fields to the slide itself. One in two overlapping fields counts once."""
    moved: list[MatchRecord] = []
    for match in _moved(matches, field):
        if not (match.slide_box and any(_repeats(match, other) for other in moved)):
            moved.append(match)
    return moved


def _moved(matches: Iterable[MatchRecord], field: Callable[[str], StudyImage]) -> Iterator[MatchRecord]:
    for match in matches:
        slide, box = split_name(match.reference)
        if not (box and (image := field(match.reference).image).box):
            yield match
            continue
        x, y, width, height = match.reference_box
        on_canvas = (x + round(box[0] * image.zoom), y + round(box[1] * image.zoom), width, height)
        in_slide = tuple(round(length / image.zoom) for length in on_canvas)
        yield match.model_copy(update={"reference": slide, "reference_box": on_canvas, "slide_box": in_slide})


def _repeats(match: MatchRecord, other: MatchRecord) -> bool:
    """Whether a match's middle lies in another of the same kind, in both images."""
    boxes = ((match.candidate_box, other.candidate_box), (match.reference_box, other.reference_box))
    return (match.reference, match.is_copy, match.fails) == (
        other.reference,
        other.is_copy,
        other.fails,
    ) and all(
        0 <= own[axis] + own[axis + 2] / 2 - box[axis] <= box[axis + 2]
        for own, box in boxes
        for axis in (0, 1)
    )
