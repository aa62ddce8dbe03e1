"""The control of the `likeness` screen: held-out patients' real tissue, screened as if it were finals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TypeVar

from sgh_build.base.statistics import spread
from sgh_build.parts.interfaces import Box, Rgb
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.pipeline.steps.screen import Search, search
from sgh_build.screens import LIKENESS
from sgh_build.study.manifest import Canvas
from sgh_build.study.records.step_results import ScreenRecord

T = TypeVar("T")

# The interval narrows with the number of patients, and hardly with more pieces of each.
_PIECES_OF_A_PATIENT = 16
_PIECES = 1024


@dataclass(frozen=True, kw_only=True)
class SearchPiece(Search):
    """One piece of a held-out field."""

    box: Box

    kind = "search-piece"

    @property
    def action(self) -> str:
        return f"{super().action} at x={self.box[0]}, y={self.box[1]}"

    @property
    def pixels(self) -> Callable[[], Rgb]:
        return partial(self.subject.image.crop, self.box)

    def inputs(self) -> object:
        return [super().inputs(), self.box]


def screen_control(image_set: ImageSet) -> list[tuple[SearchPiece, ScreenRecord]]:
    """Screen pieces of the canvas's size from each held-out patient, against the training references."""
    context = image_set.context
    study = context.study
    by_patient: dict[str, list[tuple[StudyImage, Box]]] = {}
    for field in image_set.pieces(row for row in study.references.values() if row.split == "heldout"):
        boxes = _pieces(field, study.manifest.canvas)
        by_patient.setdefault(field.group, []).extend((field, box) for box in boxes)
    patients = _evenly(list(by_patient.values()), _PIECES)
    configured, training = context.configured(LIKENESS), image_set.library_of_split("train")
    steps = [
        SearchPiece(about=field.about, configured=configured, subject=field, library=training, box=box)
        for pieces in patients
        for field, box in _evenly(pieces, min(_PIECES_OF_A_PATIENT, _PIECES // len(patients)))
    ]
    return list(zip(steps, context.driver.resolve("Screening held-out tissue", steps, search), strict=True))


def _pieces(field: StudyImage, canvas: Canvas) -> Iterator[Box]:
    """Yield the boxes of the canvas's size that fit a field side by side. A smaller field gives less."""
    across, down = (max(1, round(side * field.image.zoom)) for side in field.size)
    width, height = min(canvas.width, across), min(canvas.height, down)
    rows = range(down % height // 2, down - height + 1, height)
    columns = range(across % width // 2, across - width + 1, width)
    return ((x, y, width, height) for y, x in product(rows, columns))


def _evenly(items: Sequence[T], most: int) -> list[T]:
    return [items[number] for number in spread(len(items), most)]
