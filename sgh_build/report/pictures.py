"""The reports' pictures: cutting and joining pixels, and the steps that do so.

They are steps so that they are cached and audited like every other result.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sgh_build.base.files.png import Pixels, resize
from sgh_build.parts.declaration import Part
from sgh_build.parts.turns import turned
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.stages.run import Files
from sgh_build.pipeline.steps import About, PartStep
from sgh_build.report import REPORT
from sgh_build.study.records.step_results import Box, MatchRecord, StoredImage

_WHITE = 255
_FRAME_COLOUR = (0, 200, 120)  # No stain of an H&E slide is green.
_FRAME_PX = 2
_GAP_PX = 12
_PANEL_PX = 512
_CONTEXT_PX = 160
"""A smaller place is shown with its surroundings, which help to tell a copy from a look-alike."""

OVERVIEW_PX = 1024
CROP_PX = 768
COMPARISON_PX = 512


def crop(rgb: Pixels, box: Box) -> Pixels:
    """Return the part of a box that lies inside the image."""
    x, y, width, height = box
    return rgb[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]


def _middle(rgb: Pixels, side: int) -> Pixels:
    """Return the central square at 1:1, or as much of it as the image has."""
    height, width = rgb.shape[:2]
    return crop(rgb, ((width - side) // 2, (height - side) // 2, side, side))


def fitted(rgb: Pixels, side: int) -> Pixels:
    """Shrink an image until its longer side is `side`. It is never enlarged."""
    longer = max(rgb.shape[:2])
    height, width = (max(1, (length * min(side, longer) + longer // 2) // longer) for length in rgb.shape[:2])
    return resize(rgb, width, height)


def side_by_side(first: Pixels, first_box: Box, second: Pixels, second_box: Box, turn: int) -> Pixels:
    """Return the two boxes beside each other at one height, the second turned to match the first."""
    left, right = framed(first, first_box), turned(framed(second, second_box), turn)
    zoom = max(1, _PANEL_PX // max(left.shape[:2]))
    left, right = (place.repeat(zoom, axis=0).repeat(zoom, axis=1) for place in (left, right))
    left = fitted(left, _PANEL_PX)
    width = max(1, right.shape[1] * len(left) // len(right))
    gap = np.full((len(left), _GAP_PX, 3), _WHITE, np.uint8)
    return np.hstack([left, gap, resize(right, min(width, 2 * _PANEL_PX), len(left))])


def framed(rgb: Pixels, box: Box) -> Pixels:
    """Return a box's pixels, framed in their surroundings if it is small. Outside the image is white."""
    x, y, width, height = box
    # An audit reads boxes from an untrusted lock, so their size is held to what the image could give.
    width, height = (min(max(side, 1), max(rgb.shape)) for side in (width, height))
    margin = max(0, _CONTEXT_PX - max(width, height)) // 2
    x, y = x - margin, y - margin
    place = np.full((height + 2 * margin, width + 2 * margin, 3), _WHITE, np.uint8)
    inside = crop(rgb, (x, y, place.shape[1], place.shape[0]))
    place[max(-y, 0) :, max(-x, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    if margin >= _FRAME_PX:
        box_pixels = place[margin:-margin, margin:-margin].copy()
        start = margin - _FRAME_PX
        crop(place, (start, start, width + 2 * _FRAME_PX, height + 2 * _FRAME_PX))[:] = _FRAME_COLOUR
        place[margin:-margin, margin:-margin] = box_pixels
    return place


def _pixels_key(source: StudyImage) -> object:
    return [source.pixel_sha256, source.image.rescaling, source.image.box]


@dataclass(frozen=True, kw_only=True)
class _PictureStep(PartStep[StoredImage, Part]):
    """A step that draws a picture of one image."""

    source: StudyImage

    gives = (StoredImage,)

    @property
    def group(self) -> str:
        return self.source.image.sha256


@dataclass(frozen=True, kw_only=True)
class Overview(_PictureStep):
    """The whole image, shrunk to `OVERVIEW_PX`."""

    kind = "overview"

    def inputs(self) -> object:
        return _pixels_key(self.source)

    def run(self, store: Store) -> StoredImage:
        return store.add_image(fitted(self.source.image.pixels(), OVERVIEW_PX), None)


@dataclass(frozen=True, kw_only=True)
class Crop(_PictureStep):
    """The middle of the image at 1:1."""

    side: int

    kind = "crop"

    def inputs(self) -> object:
        return [_pixels_key(self.source), self.side]

    def run(self, store: Store) -> StoredImage:
        return store.add_image(
            _middle(self.source.image.pixels(), self.side), self.configured.setup.um_per_px
        )


@dataclass(frozen=True, kw_only=True)
class SideBySide(_PictureStep):
    """Both places of a match."""

    reference: StudyImage
    match: MatchRecord

    kind = "side-by-side"

    def inputs(self) -> object:
        places = [self.match.candidate_box, self.match.reference_box, self.match.turn]
        return [_pixels_key(self.source), _pixels_key(self.reference), places]

    def run(self, store: Store) -> StoredImage:
        return store.add_image(both_places(self.source, self.reference, self.match), None)


def both_places(image: StudyImage, reference: StudyImage, match: MatchRecord) -> Pixels:
    """Return a match's place in the image, beside its place in the reference."""
    return side_by_side(image.image.pixels(), match.candidate_box, *reference.image.around(match), match.turn)


@dataclass
class PictureSet:
    """Collects the pictures that a report asks for, so that `files` can draw them together.

    Each request returns the file name that it was given.
    """

    context: BuildContext
    _steps: dict[str, _PictureStep] = field(default_factory=dict)

    def overview(self, name: str, source: StudyImage) -> str:
        return self._add(name, Overview, source=source)

    def crop(self, name: str, source: StudyImage, side: int) -> str:
        return self._add(name, Crop, source=source, side=side)

    def side_by_side(self, name: str, source: StudyImage, reference: StudyImage, match: MatchRecord) -> str:
        return self._add(name, SideBySide, source=source, reference=reference, match=match)

    def files(self) -> Files:
        results = self.context.driver.resolve("Drawing pictures", list(self._steps.values()))
        return dict(zip(self._steps, results, strict=True))

    def _add(self, name: str, step: type[_PictureStep], **inputs: Any) -> str:
        about = About("picture", name, self.context.study.project.name_of(name))
        self._steps[name] = step(about=about, configured=self.context.configured(REPORT), **inputs)
        return name
