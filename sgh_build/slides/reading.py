"""One whole slide: its scale, an overview, and fields at any scale."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import PIL.Image

from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.png import Pixels, check_pixel_count, resize
from sgh_build.base.files.samples import decoding
from sgh_build.base.files.tiff import SCENES
from sgh_build.base.values import PLAUSIBLE_UM_PER_PX, plausible_scale
from sgh_build.slides.companions import missing_companions
from sgh_build.slides.pyramids import Pyramid, open_pyramid

_UM_PER_PX_TIMES_POWER = (4.0, 25.0)
"""Scanners give about 10 (0.25 µm/px at 40×). A mistake in the units is off by 2.54 or by 10."""
_BLOCK = 2048
"""An overview is read in squares of about this side, since a slide may have no level but the largest."""
_LEVEL_SLACK = 1.001
"""A level's sides are rounded down, so one that is 4 times smaller reports 4.0002."""


@dataclass(frozen=True)
class SlideScale:
    um_per_px: float
    source: Literal["slide", "declared"]


@dataclass(frozen=True)
class SlideBox:
    """In pixels of the slide's largest level."""

    x: int
    y: int
    width: int
    height: int


class Slide:
    """An open slide. `width` and `height` are those of its largest level."""

    def __init__(self, path: Path, pyramid: Pyramid) -> None:
        self._path = path
        self._pyramid = pyramid
        self.width, self.height = pyramid.size
        self.has_colour_profile = pyramid.has_colour_profile
        self.stated_um_per_px = plausible_scale(*pyramid.pixel_size)

    def fingerprint(self) -> str | None:
        """Return what is equal for two copies of one scan. None for a large slide with no small level."""
        return self._pyramid.fingerprint()

    def check_complete(self) -> None:
        """Raise `BadInput` if one of its files is missing, or if it holds scans that are not read."""
        Problems(missing_companions(self._path)).raise_any()
        with decoding(self._path, "slide"):
            if self._pyramid.plain and self._pyramid.plain.has_other_scenes:
                raise BadInput(SCENES)

    def scale(self, declared: float | None) -> SlideScale:
        """Return the declared scale, or else the slide's own if it can be believed. It is never guessed."""
        low, high = PLAUSIBLE_UM_PER_PX
        if declared is not None:
            if not low <= declared <= high:
                raise BadInput(
                    f"{self._path}: the declared {declared:g} µm/px is outside {low:g} to {high:g}. "
                    "Give the size of a pixel in micrometres: about 0.25 at 40×, and 0.5 at 20×."
                )
            return SlideScale(declared, "declared")
        across, down = self._pyramid.pixel_size
        power = self._pyramid.objective_power
        if math.isnan(across + down):
            problem = "states no scale"
        elif self.stated_um_per_px is None:
            problem = f"states pixels of {across:.4g} by {down:.4g} µm, not squares of {low:g} to {high:g}"
        elif power > 0 and not _UM_PER_PX_TIMES_POWER[0] <= across * power <= _UM_PER_PX_TIMES_POWER[1]:
            problem = f"states {across:.4g} µm/px, which does not fit its {power:g}× objective"
        else:
            return SlideScale(self.stated_um_per_px, "slide")
        raise BadInput(
            f"{self._path}: this slide {problem}. Declare its scale with --slide-um-per-px, "
            "or in the 'um_per_px' column of a table of slides."
        )

    def field(self, box: SlideBox, width: int, height: int) -> Pixels:
        """Read a box as height × width × 3, uint8, from the smallest level that has that much detail."""
        return resize(self._read(box, box.width / width), width, height)

    def overview(self, cell: int) -> Pixels:
        """Return the mean colour of each whole square of `cell` pixels: rows × columns × 3, uint8."""
        rows, columns = self.height // cell, self.width // cell
        overview = np.empty((rows, columns, 3), np.uint8)
        step = max(1, int(_BLOCK * self._pyramid.downsamples[self._level(cell)] / cell))
        for row in range(0, rows, step):
            for column in range(0, columns, step):
                block = overview[row : row + step, column : column + step]
                down, across = block.shape[:2]
                pixels = self._read(SlideBox(column * cell, row * cell, across * cell, down * cell), cell)
                means = PIL.Image.fromarray(pixels).resize((across, down), PIL.Image.Resampling.BOX)
                block[:] = np.asarray(means)
        return overview

    def _level(self, downsample: float) -> int:
        return max(0, bisect_right(self._pyramid.downsamples, downsample * _LEVEL_SLACK) - 1)

    def _read(self, box: SlideBox, downsample: float) -> Pixels:
        level = self._level(downsample)
        shrink = self._pyramid.downsamples[level]
        size = max(1, round(box.width / shrink)), max(1, round(box.height / shrink))
        check_pixel_count(*size, f"{self._path}: one field would take", way_out="Ask for smaller fields.")
        return self._pyramid.read(box.x, box.y, level, size)


@contextmanager
def open_slide(path: Path) -> Iterator[Slide]:
    """Open a slide for a `with` block, and one thread. Raises `BadInput` with the cause if it is unusable."""
    with open_pyramid(path) as pyramid:
        yield Slide(path, pyramid)
