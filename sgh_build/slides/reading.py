"""One whole slide through OpenSlide: its scale, an overview, and fields at any scale."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import openslide
import PIL.Image

from sgh_build.base.errors import BadInput
from sgh_build.base.files.png import Pixels, check_pixel_count, on_white, resize
from sgh_build.base.files.reading import open_file
from sgh_build.base.values import PLAUSIBLE_UM_PER_PX, plausible_scale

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

    def __init__(self, path: Path, handle: openslide.OpenSlide) -> None:
        self._path = path
        self._handle = handle
        self.width, self.height = handle.dimensions
        self.fingerprint = handle.properties.get(openslide.PROPERTY_NAME_QUICKHASH1)
        self.has_colour_profile = "openslide.icc-size" in handle.properties
        self._stated = tuple(
            map(self._number, (openslide.PROPERTY_NAME_MPP_X, openslide.PROPERTY_NAME_MPP_Y))
        )
        self.stated_um_per_px = plausible_scale(*self._stated)

    def _number(self, key: str) -> float:
        return float(self._handle.properties.get(key, "nan"))  # OpenSlide has parsed its own properties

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
        across, down = self._stated
        power = self._number(openslide.PROPERTY_NAME_OBJECTIVE_POWER)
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
        step = max(1, int(_BLOCK * self._handle.level_downsamples[self._level(cell)] / cell))
        for row in range(0, rows, step):
            for column in range(0, columns, step):
                block = overview[row : row + step, column : column + step]
                down, across = block.shape[:2]
                pixels = self._read(SlideBox(column * cell, row * cell, across * cell, down * cell), cell)
                means = PIL.Image.fromarray(pixels).resize((across, down), PIL.Image.Resampling.BOX)
                block[:] = np.asarray(means)
        return overview

    def _level(self, downsample: float) -> int:
        return self._handle.get_best_level_for_downsample(downsample * _LEVEL_SLACK)

    def _read(self, box: SlideBox, downsample: float) -> Pixels:
        level = self._level(downsample)
        shrink = self._handle.level_downsamples[level]
        size = max(1, round(box.width / shrink)), max(1, round(box.height / shrink))
        check_pixel_count(*size, f"{self._path}: one field would take", way_out="Ask for smaller fields.")
        # What was never scanned is transparent, and must read as empty glass.
        return on_white(np.asarray(self._handle.read_region((box.x, box.y), level, size)))


@contextmanager
def open_slide(path: Path) -> Iterator[Slide]:
    """Open a slide for a `with` block, in which OpenSlide's errors become `BadInput`."""
    with open_file(path):  # OpenSlide reports a missing or unreadable file as an unknown format
        pass
    try:
        with openslide.OpenSlide(path) as handle:
            yield Slide(path, handle)
    except openslide.OpenSlideUnsupportedFormatError as error:
        raise BadInput(
            f"{path}: OpenSlide does not know this as a whole slide. Export it as a tiled TIFF, or, "
            "if it is a single field, list it in the references table as it is."
        ) from error
    except openslide.OpenSlideError as error:
        raise BadInput(f"{path}: this slide is damaged or cut short ({error}). Copy it again.") from error
