"""Cut a block of modelled stomach lining, and photograph the section."""

import itertools
from functools import partial

import numpy as np

from sgh_build.base.errors import BadInput
from sgh_build.generators.cartoon.block import CUTS, CutPlane, TissueBlock, lining
from sgh_build.generators.cartoon.epithelium import CellRings, paint_epithelium
from sgh_build.generators.cartoon.portable_maths import Floats, PlaceRandom
from sgh_build.generators.cartoon.presets import PRESETS
from sgh_build.generators.cartoon.stain import Stained, colour, paint_lumen
from sgh_build.generators.cartoon.stroma import paint_stroma
from sgh_build.parts.interfaces import LabelMap, Rgb

_TILE = 192
"""Pixels on a side. A tile's arrays stay in the processor's cache."""
_MAX_PIXELS = 1 << 28
_FINEST_UM_PER_PX, _MAX_EXTENT_UM = 0.001, 100_000
"""Beyond these, single precision is too coarse to place a cell."""
_BLUR_UM = 0.2
"""The standard deviation of the lens's blur."""


def draw_cartoon(
    preset: str, cut: str, seed: int, width: int, height: int, um_per_px: float
) -> tuple[Rgb, LabelMap]:
    """An H&E-like picture (height × width × 3, uint8) and the `Tissue` under each of its pixels.

    The preset and the seed decide a 3-D block, and the cut only how it is sliced. The same arguments give
    the same pixels on any machine.

    >>> rgb, label_map = draw_cartoon("gastritis", "across", 7, 256, 128, 0.5)
    >>> rgb.shape, label_map.shape
    ((128, 256, 3), (128, 256))
    """
    _check(preset, cut, width, height, um_per_px)
    block = TissueBlock(PRESETS[preset], PlaceRandom(f"{preset} {seed}"))
    section, rings = CutPlane(block, cut, height, float(um_per_px)), CellRings.of(block.preset)
    rgb, label_map = np.empty((height, width, 3), np.uint8), np.empty((height, width), np.uint8)
    for top, left in itertools.product(range(0, height, _TILE), range(0, width, _TILE)):
        bottom, right = min(top + _TILE, height), min(left + _TILE, width)
        rows, columns = range(top - 1, bottom + 1), range(left - 1, right + 1)  # the blur takes a pixel
        shape = len(rows), len(columns)
        stained = _stain(section, rings, rows, columns)
        label_map[top:bottom, left:right] = stained.label.reshape(shape)[1:-1, 1:-1]
        for channel, light in enumerate(colour(stained.haematoxylin, stained.eosin, block.chance)):
            rgb[top:bottom, left:right, channel] = np.rint(_blur(light.reshape(shape), section.um_per_px))
    return rgb, label_map


def _check(preset: str, cut: str, width: int, height: int, um_per_px: float) -> None:
    problems = []
    if preset not in PRESETS:
        problems.append(f"The cartoon has no preset '{preset}'. Use one of: {', '.join(PRESETS)}.")
    if cut not in CUTS:
        problems.append(f"The cartoon has no cut '{cut}'. Use one of: {', '.join(CUTS)}.")
    if min(width, height) < 1 or width * height > _MAX_PIXELS:
        problems.append(f"A cartoon cannot be {width}×{height} px. Ask for 1 to {_MAX_PIXELS:,} pixels.")
    elif not _FINEST_UM_PER_PX <= um_per_px <= _MAX_EXTENT_UM / max(width, height):
        problems.append(
            f"A cartoon of {width}×{height} px cannot be drawn at {um_per_px} µm/px. "
            f"Use at least {_FINEST_UM_PER_PX} µm/px, and keep each side within {_MAX_EXTENT_UM // 1000} mm."
        )
    if problems:
        raise BadInput(*problems)


def _stain(section: CutPlane, rings: CellRings, rows: range, columns: range) -> Stained:
    block, points = section.block, section.points(rows, columns)
    shape = lining(block, points)
    under, over = shape.rise < 0, shape.rise > shape.cell_height
    stained = Stained.blank(len(under))
    for where, paint in (
        (under, paint_stroma),
        (~(under | over), partial(paint_epithelium, rings)),
        (over, paint_lumen),
    ):
        chosen = np.flatnonzero(where)
        with stained.only(chosen) as part:
            paint(block, points.take(chosen), shape.take(chosen), part)
    return stained


def _blur(light: Floats, um_per_px: float) -> Floats:
    """Soften a channel by the lens and by the pixel's own width, and drop its outermost pixels."""
    lens = _BLUR_UM / um_per_px
    side = min(0.25, (lens * lens + 1 / 12) / 2)
    light = (light[:-2] + light[2:]) * side + light[1:-1] * (1 - 2 * side)
    return (light[:, :-2] + light[:, 2:]) * side + light[:, 1:-1] * (1 - 2 * side)
