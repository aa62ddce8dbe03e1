"""The work on pixels that a build does not do."""

import base64
from dataclasses import dataclass

import numpy as np

from sgh_build.errors import BadInput
from sgh_build.files.images.pixels import Pixels, resize
from sgh_build.parts.declaration import InstrumentPart
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.instrument_steps import all_missing, recorded
from sgh_build.pipeline.step import Step, ToolStep
from sgh_build.pipeline.store import Store
from sgh_build.records.results import Measured, Stored

_THUMBNAIL_PX = 32
_REPAINT_UM = 1.5
_REPAINT_TINT = (-8, 4, 6)
_REPAINT_GRAIN = 6


@dataclass(frozen=True, kw_only=True)
class Thumbnail(Step[Measured]):
    """A tiny green channel, where both stains show. It finds the pairs that are worth a comparison."""

    image: ImageFile

    kind = "thumbnail"
    gives = (Measured,)

    @property
    def action(self) -> str:
        return "thumbnail"

    @property
    def group(self) -> str:
        return self.image.sha256

    def inputs(self) -> object:
        return [self.image.content, _THUMBNAIL_PX]

    def run(self, store: Store) -> Measured:
        small = resize(np.ascontiguousarray(self.image.pixels()[..., 1]), _THUMBNAIL_PX, _THUMBNAIL_PX)
        return Measured(values={}, details={"pixels": base64.b64encode(small.tobytes()).decode()})

    @staticmethod
    def pixels(result: Measured) -> Pixels:
        return np.frombuffer(base64.b64decode(str(result.details["pixels"])), np.uint8)


@dataclass(frozen=True, kw_only=True)
class Trace(ToolStep[Stored, InstrumentPart]):
    """The label map that the instruments find in a real field."""

    image: ImageFile

    kind = "trace"
    gives = (Stored,)

    def inputs(self) -> object:
        return self.image.content

    def run(self, store: Store) -> Stored:
        from sgh_build.instruments.segmentation import segment

        self.tool.start(self.tool.part.create)  # Holds the libraries to one core.
        return store.add_image(segment(self.image.pixels(), self.tool.setup.um_per_px).label_map(), None)


@dataclass(frozen=True, kw_only=True)
class Overlap(ToolStep[Measured, InstrumentPart]):
    """The layout instrument, on a map that may be turned and on an image that may be repainted."""

    image: ImageFile
    label_map: ImageFile
    turned: bool
    repainted: bool

    kind = "overlap"
    gives = (Measured,)

    @property
    def group(self) -> str:
        return self.image.sha256

    def inputs(self) -> object:
        repainting = self.repainted and [_REPAINT_UM, _REPAINT_TINT, _REPAINT_GRAIN]
        return [self.image.content, self.label_map.content, self.turned, repainting]

    def run(self, store: Store) -> Measured:
        part, rgb = self.tool.part, self.image.pixels()
        try:
            labels = self.label_map.labels()
        except BadInput:
            return all_missing(part, "the label map cannot be read")
        if self.turned:  # By half, which keeps the shape of any canvas and the area of the lumina.
            labels = np.ascontiguousarray(labels[::-1, ::-1])
        if self.repainted:
            rgb = _repainted(rgb, self.tool.setup.um_per_px)
        return recorded(part, self.tool.start(part.create).measure(rgb, labels))


def _repainted(rgb: Pixels, um_per_px: float) -> Pixels:
    """The same layout with other fine detail, tint and grain, as a faithful generator would give it."""
    height, width = rgb.shape[:2]
    coarse = (max(1, min(side, round(side * um_per_px / _REPAINT_UM))) for side in (width, height))
    soft = resize(resize(rgb, *coarse), width, height).astype(np.int16)
    grain = np.random.RandomState(0).randint(
        -_REPAINT_GRAIN, _REPAINT_GRAIN + 1, (height, width, 1), np.int16
    )
    return np.asarray(np.clip(soft + grain + np.array(_REPAINT_TINT, np.int16), 0, 255), np.uint8)
