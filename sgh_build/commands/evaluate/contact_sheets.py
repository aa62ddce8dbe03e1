"""Contact sheets: a row for each arm and a column for each cartoon, all cropped at the same place."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sgh_build.base.files.reading import portable_name
from sgh_build.commands.evaluate.comparisons import SameDrawingIndex
from sgh_build.commands.evaluate.result import Evaluation, SweepRow
from sgh_build.commands.evaluate.sweep import by_arm, by_category, held_out
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.driver import succeeded
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.pipeline.steps import About, Step
from sgh_build.report import REPORT
from sgh_build.report.pictures import Crop
from sgh_build.study.records.step_results import StoredImage

CROP_PX = 384
_COLUMNS = 5
_MOST_ARMS = 12
_MOST_COLUMNS = 15
"""The most cartoons shown for a category, over all of its sheets."""

_GAP_PX = 8
_INK, _QUIET, _ALARM, _EMPTY = "#1d2330", "#586174", "#a8201a", "#f0f2f5"
_DRAWING_VERSION = 1
"""Goes up whenever the same crops and labels would give another sheet."""


@dataclass(frozen=True)
class _SheetCell:
    crop: ImageFile
    caption: str
    is_alarm: bool


_Line: TypeAlias = tuple[str, Sequence[_SheetCell | None]]


@dataclass(frozen=True)
class ContactSheet:
    """One sheet's PNG, with its path and the number of the sweep's images on it."""

    name: str
    category: str
    images: int
    png: bytes


@dataclass(frozen=True, kw_only=True)
class _DrawSheet(Step[StoredImage]):
    lines: Sequence[_Line]
    cell: tuple[int, int]

    kind = "sheet"
    gives = (StoredImage,)

    @property
    def action(self) -> str:
        return "contact sheet"

    def inputs(self) -> object:
        lines = [
            [label, [cell and [cell.crop.sha256, cell.caption, cell.is_alarm] for cell in cells]]
            for label, cells in self.lines
        ]
        return [_DRAWING_VERSION, self.cell, _COLUMNS, lines]

    def run(self, store: Store) -> StoredImage:
        width, height = self.cell
        size = max(11, width // 14)
        heading, small = ImageFont.load_default(size * 1.2), ImageFont.load_default(size * 0.8)
        above, pitch = 2 * size, height + 7 * size // 2
        sheet = Image.new("RGB", (_COLUMNS * (width + _GAP_PX) - _GAP_PX, len(self.lines) * pitch), "white")
        pen = ImageDraw.Draw(sheet)
        for number, (label, cells) in enumerate(self.lines):
            top = number * pitch + above
            pen.text(
                (0, top - size // 2), _cut_to_width(label, heading, sheet.width), _INK, heading, anchor="ls"
            )
            for place, cell in enumerate(cells):
                left = place * (width + _GAP_PX)
                pen.rectangle((left, top, left + width - 1, top + height - 1), _EMPTY)
                if cell:
                    sheet.paste(Image.fromarray(cell.crop.pixels()[:height, :width]), (left, top))
                    caption, ink = (
                        _cut_to_width(cell.caption, small, width),
                        _ALARM if cell.is_alarm else _QUIET,
                    )
                    pen.text((left, top + height + size), caption, ink, small, anchor="ls")
        return store.add_image(np.asarray(sheet), None)


def _cut_to_width(text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, width: int) -> str:
    text = " ".join(text.split())[:width]
    while len(text) > 1 and font.getlength(text) > width:
        text = text[:-2] + "…"
    return text


def _columns(rows: Sequence[SweepRow], arms: Sequence[str]) -> list[dict[str, SweepRow]]:
    """Arrange images in columns, each with at most one image of an arm.

    Cartoons that several arms painted come first. The other images fill further columns in order.
    """
    firsts, shared = SameDrawingIndex(), dict[str, dict[str, SweepRow]]()
    for row in sorted(rows, key=lambda row: (row.cut, len(seed := row.fields.get("seed", "")), seed, row.id)):
        cells = next(
            (shared[first.id] for first in firsts.same_as(row) if row.arm not in shared[first.id]), None
        )
        if cells is None:
            firsts.add(row)
            cells = shared[row.id] = {}
        cells[row.arm] = row
    together = sorted((cells for cells in shared.values() if len(cells) > 1), key=lambda cells: -len(cells))
    alone = by_arm(row for cells in shared.values() if len(cells) == 1 for row in cells.values())
    packed = zip_longest(*(alone.get(arm, []) for arm in arms))
    return [*together, *({row.arm: row for row in cells if row} for cells in packed)]


def contact_sheets(evaluation: Evaluation, image_set: ImageSet) -> list[ContactSheet]:
    """Draw the sheets of every category, with held-out fields above the arms."""
    context, plans = image_set.context, list(_plans(evaluation))
    shown = {_key(row): row for _, _, lines in plans for _, rows in lines for row in rows if row}
    samples = [
        (image_set.references if row.split else image_set.candidates)[row.id] for row in shown.values()
    ]
    cropping = [
        Crop(about=sample.about, configured=context.configured(REPORT), source=sample, side=CROP_PX)
        for sample in samples
    ]
    crops = dict(zip(shown, succeeded(context.driver.compute("Cropping", cropping)), strict=True))

    def cell(row: SweepRow | None) -> _SheetCell | None:
        if row is None:
            return None
        return _SheetCell(
            context.driver.image(crops[_key(row)]), _caption(row), is_alarm=bool(row.failed_screens())
        )

    canvas = context.study.manifest.canvas
    steps = [
        _DrawSheet(
            about=About("picture", name),
            lines=[(label, list(map(cell, rows))) for label, rows in lines],
            cell=(min(CROP_PX, canvas.width), min(CROP_PX, canvas.height)),
        )
        for name, _, lines in plans
    ]
    return [
        ContactSheet(
            name=name,
            category=category,
            images=sum(1 for _, rows in lines for row in rows if row and row.arm),
            png=context.driver.image(stored).path.read_bytes(),
        )
        for (name, category, lines), stored in zip(
            plans, succeeded(context.driver.compute("Drawing sheets", steps)), strict=True
        )
    ]


def _plans(evaluation: Evaluation) -> Iterator[tuple[str, str, list[tuple[str, list[SweepRow | None]]]]]:
    """Yield each sheet's name, category and labelled lines."""
    real, images = by_category(held_out(evaluation.real)), by_category(evaluation.images)
    for category in dict.fromkeys(group.category for group in evaluation.medians):
        arms = [arm.name for arm in evaluation.arms if category in arm.categories]
        columns = _columns(images[category], arms)[:_MOST_COLUMNS]
        parts = [
            lines
            for start in range(0, len(columns), _COLUMNS)
            for first in range(0, len(arms), _MOST_ARMS)
            if (lines := _lines(columns[start : start + _COLUMNS], arms[first : first + _MOST_ARMS]))
        ]
        for number, lines in enumerate(parts, 1):
            if fields := real.get(category):
                lines.insert(0, (f"Real {category}, held out", [*fields[:_COLUMNS]]))
            yield f"images/sheet-{portable_name(category)}-{number}.png", category, lines


def _lines(
    columns: Sequence[Mapping[str, SweepRow]], arms: Sequence[str]
) -> list[tuple[str, list[SweepRow | None]]]:
    return [
        (arm, [cells.get(arm) for cells in columns]) for arm in arms if any(arm in cells for cells in columns)
    ]


def _key(row: SweepRow) -> tuple[str, str]:
    return row.arm, row.id


def _caption(row: SweepRow) -> str:
    seed = row.fields.get("seed")
    name = ", ".join(filter(None, [f"seed {seed}", row.cut])) if seed else PurePosixPath(row.id).name
    if row.failed_screens():
        return f"Fails a screen: {name}"
    return f"d {row.values['envelope_d']:.1f}: {name}" if "envelope_d" in row.values else name
