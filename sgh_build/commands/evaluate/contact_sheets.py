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
from sgh_build.commands.evaluate.result import Evaluation, SweepRow, by_arm, by_category, held_out
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.driver import succeeded
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.pipeline.steps import About, Step
from sgh_build.report import REPORT
from sgh_build.report.pictures import Crop
from sgh_build.study.records.step_results import StoredImage

CROP_PX = 384
COLUMNS = 5
MOST_ARMS = 12
MOST_COLUMNS = 15
"""For each category. Sheets show what the arms look like, and are no catalogue."""

_GAP_PX = 8
_INK, _QUIET, _ALARM, _EMPTY = "#1d2330", "#586174", "#a8201a", "#f0f2f5"
_DRAWING_VERSION = 1
"""Goes up whenever the same crops and labels would give another sheet."""


@dataclass(frozen=True)
class _Cell:
    crop: ImageFile
    caption: str
    is_alarm: bool


_Line: TypeAlias = tuple[str, Sequence[_Cell | None]]


@dataclass(frozen=True)
class ContactSheet:
    name: str
    category: str
    images: int
    png: bytes


@dataclass(frozen=True, kw_only=True)
class _Compose(Step[StoredImage]):
    lines: Sequence[_Line]
    cell: tuple[int, int]

    kind = "sheet"
    gives = (StoredImage,)

    @property
    def action(self) -> str:
        return "contact sheet"

    def inputs(self) -> object:
        lines = [
            [label, [it and [it.crop.sha256, it.caption, it.is_alarm] for it in cells]]
            for label, cells in self.lines
        ]
        return [_DRAWING_VERSION, self.cell, COLUMNS, lines]

    def run(self, store: Store) -> StoredImage:
        width, height = self.cell
        size = max(11, width // 14)
        heading, small = ImageFont.load_default(size * 1.2), ImageFont.load_default(size * 0.8)
        above, pitch = 2 * size, height + 7 * size // 2
        sheet = Image.new("RGB", (COLUMNS * (width + _GAP_PX) - _GAP_PX, len(self.lines) * pitch), "white")
        pen = ImageDraw.Draw(sheet)
        for number, (label, cells) in enumerate(self.lines):
            top = number * pitch + above
            pen.text((0, top - size // 2), _fitting(label, heading, sheet.width), _INK, heading, anchor="ls")
            for place, cell in enumerate(cells):
                left = place * (width + _GAP_PX)
                pen.rectangle((left, top, left + width - 1, top + height - 1), _EMPTY)
                if cell:
                    sheet.paste(Image.fromarray(cell.crop.pixels()[:height, :width]), (left, top))
                    caption, ink = _fitting(cell.caption, small, width), _ALARM if cell.is_alarm else _QUIET
                    pen.text((left, top + height + size), caption, ink, small, anchor="ls")
        return store.add_image(np.asarray(sheet), None)


def _fitting(text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, width: int) -> str:
    text = " ".join(text.split())[:width]
    while len(text) > 1 and font.getlength(text) > width:
        text = text[:-2] + "…"
    return text


def columns_of(rows: Sequence[SweepRow], arms: Sequence[str]) -> list[dict[str, SweepRow]]:
    """Cartoons that several arms painted come first. The other images fill further columns in order."""
    firsts, shared = SameDrawingIndex(), dict[str, dict[str, SweepRow]]()
    for row in sorted(rows, key=lambda it: (it.cut, len(seed := it.fields.get("seed", "")), seed, it.id)):
        home = next((shared[it.id] for it in firsts.same_as(row) if row.arm not in shared[it.id]), None)
        if home is None:
            firsts.add(row)
            home = shared[row.id] = {}
        home[row.arm] = row
    together = sorted((it for it in shared.values() if len(it) > 1), key=lambda it: -len(it))
    alone = by_arm(row for it in shared.values() if len(it) == 1 for row in it.values())
    packed = zip_longest(*(alone.get(arm, []) for arm in arms))
    return [*together, *({row.arm: row for row in column if row} for column in packed)]


def contact_sheets(found: Evaluation, image_set: ImageSet) -> list[ContactSheet]:
    context, plans = image_set.context, list(_plans(found))
    shown = {_key(row): row for _, _, lines in plans for _, rows in lines for row in rows if row}
    samples = [
        (image_set.references if row.split else image_set.candidates)[row.id] for row in shown.values()
    ]
    cropping = [Crop(about=it.about, tool=context.tool(REPORT), source=it, side=CROP_PX) for it in samples]
    crops = dict(zip(shown, succeeded(context.driver.compute("Cropping", cropping)), strict=True))

    def cell(row: SweepRow | None) -> _Cell | None:
        if row is None:
            return None
        return _Cell(context.driver.image(crops[_key(row)]), _caption(row), is_alarm=bool(row.faults()))

    canvas = context.study.manifest.canvas
    steps = [
        _Compose(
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


def _plans(found: Evaluation) -> Iterator[tuple[str, str, list[tuple[str, list[SweepRow | None]]]]]:
    """Each sheet's name, category and labelled lines."""
    real, made = by_category(held_out(found.real)), by_category(found.images)
    for category in dict.fromkeys(it.category for it in found.medians):
        arms = [arm.name for arm in found.arms if category in arm.categories]
        columns = columns_of(made[category], arms)[:MOST_COLUMNS]
        parts = [
            lines
            for start in range(0, len(columns), COLUMNS)
            for first in range(0, len(arms), MOST_ARMS)
            if (lines := _lines(columns[start : start + COLUMNS], arms[first : first + MOST_ARMS]))
        ]
        for number, lines in enumerate(parts, 1):
            if fields := real.get(category):
                lines.insert(0, (f"Real {category}, held out", [*fields[:COLUMNS]]))
            yield f"images/sheet-{portable_name(category)}-{number}.png", category, lines


def _lines(
    columns: Sequence[Mapping[str, SweepRow]], arms: Sequence[str]
) -> list[tuple[str, list[SweepRow | None]]]:
    return [(arm, [it.get(arm) for it in columns]) for arm in arms if any(arm in it for it in columns)]


def _key(row: SweepRow) -> tuple[str, str]:
    return row.arm, row.id


def _caption(row: SweepRow) -> str:
    seed = row.fields.get("seed")
    name = ", ".join(filter(None, [f"seed {seed}", row.cut])) if seed else PurePosixPath(row.id).name
    if row.faults():
        return f"Fails a screen: {name}"
    return f"d {row.values['envelope_d']:.1f}: {name}" if "envelope_d" in row.values else name
