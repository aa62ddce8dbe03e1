"""The reports' pictures as steps, so that they are cached and audited like every other result."""

from dataclasses import dataclass, field
from typing import Any

from sgh_build.files.images.pixels import Pixels
from sgh_build.parts.declaration import Part
from sgh_build.pipeline.bench import Bench
from sgh_build.pipeline.outcome import Files
from sgh_build.pipeline.sample import Sample
from sgh_build.pipeline.step import About, ToolStep
from sgh_build.pipeline.store import Store
from sgh_build.records.results import MatchRecord, Stored
from sgh_build.report import REPORT
from sgh_build.report.pictures import fitted, middle, side_by_side

OVERVIEW_PX = 1024
CROP_PX = 768
COMPARISON_PX = 512


def _pixels_key(sample: Sample) -> object:
    return [sample.pixel_sha256, sample.image.rescaling]


@dataclass(frozen=True, kw_only=True)
class PictureStep(ToolStep[Stored, Part]):
    source: Sample

    gives = (Stored,)

    @property
    def group(self) -> str:
        return self.source.image.sha256


@dataclass(frozen=True, kw_only=True)
class Overview(PictureStep):
    kind = "overview"

    def inputs(self) -> object:
        return _pixels_key(self.source)

    def run(self, store: Store) -> Stored:
        return store.add_image(fitted(self.source.image.pixels(), OVERVIEW_PX), None)


@dataclass(frozen=True, kw_only=True)
class Crop(PictureStep):
    side: int

    kind = "crop"

    def inputs(self) -> object:
        return [_pixels_key(self.source), self.side]

    def run(self, store: Store) -> Stored:
        return store.add_image(middle(self.source.image.pixels(), self.side), self.tool.setup.um_per_px)


@dataclass(frozen=True, kw_only=True)
class SideBySide(PictureStep):
    reference: Sample
    match: MatchRecord

    kind = "side-by-side"

    def inputs(self) -> object:
        places = [self.match.candidate_box, self.match.reference_box, self.match.turn]
        return [_pixels_key(self.source), _pixels_key(self.reference), places]

    def run(self, store: Store) -> Stored:
        return store.add_image(both_places(self.source, self.reference, self.match), None)


def both_places(image: Sample, reference: Sample, match: MatchRecord) -> Pixels:
    """A match's place in the image, beside its place in the reference."""
    own, real = image.image.pixels(), reference.image.pixels()
    return side_by_side(own, match.candidate_box, real, match.reference_box, match.turn)


@dataclass
class Album:
    """Collects the pictures that are asked for, and makes them together. Each call gives the name back."""

    bench: Bench
    _steps: dict[str, PictureStep] = field(default_factory=dict)

    def overview(self, name: str, source: Sample) -> str:
        return self._add(name, Overview, source=source)

    def crop(self, name: str, source: Sample, side: int) -> str:
        return self._add(name, Crop, source=source, side=side)

    def side_by_side(self, name: str, source: Sample, reference: Sample, match: MatchRecord) -> str:
        return self._add(name, SideBySide, source=source, reference=reference, match=match)

    def files(self) -> Files:
        results = self.bench.driver.resolve("Drawing pictures", list(self._steps.values()))
        return dict(zip(self._steps, results, strict=True))

    def _add(self, name: str, step: type[PictureStep], **inputs: Any) -> str:
        about = About("picture", name, self.bench.study.project.name_of(name))
        self._steps[name] = step(about=about, tool=self.bench.tool(REPORT), **inputs)
        return name
