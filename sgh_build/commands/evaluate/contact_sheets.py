"""Contact sheets: a row for each arm and a column for each drawing, all cropped at the same place.

A sheet is a part of a page, so that its labels are text in any script.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import TypeAlias

import numpy as np

from sgh_build.base.document import Alarm, Block, Gallery, Paragraph, Picture, Strong, Words
from sgh_build.base.files.png import encode_png
from sgh_build.base.files.writing import OutputFolder
from sgh_build.commands.evaluate.comparisons import shared_drawings
from sgh_build.commands.evaluate.result import Evaluation, SweepRow
from sgh_build.commands.evaluate.sweep import by_arm, by_category, held_out
from sgh_build.pipeline.driver import succeeded
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.report import REPORT
from sgh_build.report.pictures import Crop

CROP_PX = 384
_COLUMNS = 5
_ARMS_ON_A_SHEET = 12
_MOST_ARMS = 48
"""The best so many are shown."""
_MOST_COLUMNS = 15
"""The most columns shown for a category, over all of its sheets."""

_Line: TypeAlias = tuple[str, Sequence[SweepRow | None]]
"""A row's label, and its image in each column."""


@dataclass(frozen=True)
class ContactSheet:
    """One sheet, with the number of the sweep's images on it."""

    category: str
    images: int
    blocks: Sequence[Block]


def contact_sheets(evaluation: Evaluation, image_set: ImageSet, folder: OutputFolder) -> list[ContactSheet]:
    """Return the sheets of every category, with held-out fields above the arms. The crops go in `folder`."""
    context, plans = image_set.context, list(_plans(evaluation))
    shown = {_key(row): row for _, lines in plans for _, rows in lines for row in rows if row}
    samples = [
        (image_set.references if row.split else image_set.candidates)[row.id] for row in shown.values()
    ]
    cropping = [
        Crop(about=sample.about, configured=context.configured(REPORT), source=sample, side=CROP_PX)
        for sample in samples
    ]
    paths = {
        key: folder.add_picture(context.driver.image(crop).path.read_bytes())
        for key, crop in zip(shown, succeeded(context.driver.compute("Cropping", cropping)), strict=True)
    }

    def picture(row: SweepRow | None) -> Picture:
        if row is None:  # A blank keeps the others in their columns.
            return Picture(
                folder.add_picture(encode_png(np.full((1, 1, 3), 255, np.uint8), None)), "No image"
            )
        return Picture(paths[_key(row)], row.id, _caption(row))

    return [
        ContactSheet(
            category=category,
            images=sum(1 for _, rows in lines for row in rows if row and row.arm),
            blocks=[
                block
                for label, rows in lines
                for block in (Paragraph(Strong(label)), Gallery(list(map(picture, rows)), _COLUMNS))
            ],
        )
        for category, lines in plans
    ]


def _columns(rows: Sequence[SweepRow], arms: Sequence[str]) -> list[dict[str, SweepRow]]:
    """Arrange images in columns, each with at most one image of an arm.

    Drawings that several arms painted come first. The other images fill further columns in order.
    """
    ordered = sorted(rows, key=lambda row: (row.cut, len(seed := row.fields.get("seed", "")), seed, row.id))
    shared = [cells for same in shared_drawings(ordered) for cells in _packed(same, arms)]
    together = sorted((cells for cells in shared if len(cells) > 1), key=lambda cells: -len(cells))
    return [*together, *_packed([row for cells in shared if len(cells) == 1 for row in cells.values()], arms)]


def _packed(rows: Sequence[SweepRow], arms: Sequence[str]) -> list[dict[str, SweepRow]]:
    """Put each arm's first image in the first column, its second in the next, and so on."""
    members = by_arm(rows)
    columns = zip_longest(*(members.get(arm, []) for arm in arms))
    return [{row.arm: row for row in cells if row} for cells in columns]


def _plans(evaluation: Evaluation) -> Iterator[tuple[str, list[_Line]]]:
    """Yield each sheet's category and labelled lines."""
    real, images = by_category(held_out(evaluation.real)), by_category(evaluation.images)
    for category in dict.fromkeys(group.category for group in evaluation.medians):
        arms = [arm.name for arm in evaluation.arms if category in arm.categories][:_MOST_ARMS]
        columns = _columns([row for row in images[category] if row.arm in arms], arms)[:_MOST_COLUMNS]
        above: list[_Line] = [("Real, held out", real[category][:_COLUMNS])] if category in real else []
        for start in range(0, len(columns), _COLUMNS):
            for first in range(0, len(arms), _ARMS_ON_A_SHEET):
                if lines := _lines(columns[start : start + _COLUMNS], arms[first : first + _ARMS_ON_A_SHEET]):
                    yield category, above + lines


def _lines(columns: Sequence[Mapping[str, SweepRow]], arms: Sequence[str]) -> list[_Line]:
    return [
        (arm, [cells.get(arm) for cells in columns]) for arm in arms if any(arm in cells for cells in columns)
    ]


def _key(row: SweepRow) -> tuple[str, str]:
    return row.arm, row.id


def _caption(row: SweepRow) -> Words:
    seed = row.fields.get("seed")
    name = ", ".join(filter(None, [f"seed {seed}", row.cut])) if seed else PurePosixPath(row.id).name
    if row.failed_screens():
        return Alarm("Fails a screen:"), name
    return (f"d {row.values['envelope_d']:.1f}:", name) if "envelope_d" in row.values else name
