"""Draws a cartoon: cuts a block of modelled stomach lining, stains the section and photographs it."""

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
    """Draw an H&E-like section of stomach lining, and the label of each of its pixels.

    The preset and the seed decide a 3-D block of tissue, and the cut only how it is sliced. The same
    arguments give the same pixels on any machine.

    Parameters
    ----------
    preset : {"normal_body", "normal_antrum", "gastritis", "metaplasia", "mixed"}
        The kind of tissue.
    cut : {"across", "oblique", "along"}
        The direction of the section, relative to the pits and glands.
    seed : int
        Chooses the block.
    width, height : int
        The size in pixels, at most 2**28 pixels in all.
    um_per_px : float
        The side of a pixel in µm, at least 0.001. Neither side of the image may exceed 100 mm.

    Returns
    -------
    rgb : ndarray of uint8, shape (height, width, 3)
        The image in sRGB, from 0 to 255.
    label_map : ndarray of uint8, shape (height, width)
        The `sgh_build.parts.interfaces.Tissue` of each pixel.

    Raises
    ------
    BadInput
        If the preset or the cut is unknown, or the size or the scale is out of range.

    Examples
    --------
    >>> rgb, label_map = draw_cartoon("gastritis", "across", 7, 256, 128, 0.5)
    >>> rgb.shape, label_map.shape
    ((128, 256, 3), (128, 256))
    """
    _check_arguments(preset, cut, width, height, um_per_px)
    block = TissueBlock(PRESETS[preset], PlaceRandom(f"{preset} {seed}"))
    section, rings = CutPlane(block, cut, height, float(um_per_px)), CellRings.of(block.preset)
    rgb, label_map = np.empty((height, width, 3), np.uint8), np.empty((height, width), np.uint8)
    for top, left in itertools.product(range(0, height, _TILE), range(0, width, _TILE)):
        bottom, right = min(top + _TILE, height), min(left + _TILE, width)
        rows, columns = range(top - 1, bottom + 1), range(left - 1, right + 1)  # the blur takes a pixel
        shape = len(rows), len(columns)
        stained = _stain(section, rings, rows, columns)
        label_map[top:bottom, left:right] = stained.label.reshape(shape)[1:-1, 1:-1]
        for channel, light in enumerate(colour(stained.haematoxylin, stained.eosin, block.random)):
            rgb[top:bottom, left:right, channel] = np.rint(
                _lens_blur(light.reshape(shape), section.um_per_px)
            )
    return rgb, label_map


def _check_arguments(preset: str, cut: str, width: int, height: int, um_per_px: float) -> None:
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
    """Paint the stroma, the epithelium and the lumen under a rectangle of pixels."""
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


def _lens_blur(light: Floats, um_per_px: float) -> Floats:
    """Soften a channel by the lens and by the pixel's own width, and drop its outermost pixels.

    The kernel has three taps and uses only sums and products, which every machine rounds alike.
    """
    lens = _BLUR_UM / um_per_px
    side = min(0.25, (lens * lens + 1 / 12) / 2)
    light = (light[:-2] + light[2:]) * side + light[1:-1] * (1 - 2 * side)
    return (light[:, :-2] + light[:, 2:]) * side + light[:, 1:-1] * (1 - 2 * side)
