"""Tells copied pixels from tissue that only looks alike.

One nucleus or edge correlates well with many others, but the fine detail around it does not. So two aligned
images are band-passed and compared in small cells, each with one vote however strong its contrast. A copy is
a square in which enough cells have detail, and those cells agree. Flat cells count neither for nor against.
"""

from dataclasses import dataclass
from itertools import product
from typing import TypeAlias, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.interfaces import Box, Rgb

Grey: TypeAlias = NDArray[np.uint8]
Plane: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]
Lines: TypeAlias = tuple[tuple[int, float], ...]

CELL = 8
FINE_SIGMA, COARSE_SIGMA = 1.0, 3.0
DETAIL_FLOOR = 0.5
"""Band-passed grey levels (RMS) below which a cell is flat: what white noise of 2 grey levels leaves."""
FAINT_FLOOR = 0.2
"""A second look includes texture this faint, which compression erases but a clean copy keeps."""
LEAST_DETAILED = 8
"""Cells of real detail that a copy must hold. Blank glass alone is never a copy."""

SQUARES = (6, 10, 14, 24, 48)
"""The sides tried, in cells. The large ones gather enough evidence where detail is sparse."""
LINES = ((35, 0.95), (80, 0.75), (160, 0.55))
"""A square is a copy with at least so many cells' worth of evidence, at such a mean correlation.

Unrelated drawings can reach 0.8 with 50 cells, so there is little room below these.
"""
CORRECTED_LINES = ((80, 0.85), (160, 0.7))
"""The same where the alignment was fitted to the pixels. Such a fit lays any ellipse on any other."""
BENT_LINES = ((160, 0.8), (400, 0.7))
"""The same where one image was bent to fit the other."""
FULL_EVIDENCE = LINES[1][0]
PATCH_CELLS = 16
"""The side of the smallest patch that `regions` is meant to find."""
LEAST_SIDE = 72
"""A narrower image, in pixels, holds few landmarks. Between 64 and 56 px, the misses pass one in five."""


@dataclass(frozen=True)
class Agreement:
    """How two aligned images agree."""

    score: float
    """The cells' mean correlation in the copy, or else in the best square, scaled down for scant evidence."""
    box: Box
    copy: bool


def to_grey(rgb: Rgb) -> Grey:
    return cast(Grey, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))


def blur(plane: Plane, sigma: float) -> Plane:
    side = 2 * round(3 * sigma) + 1
    return cast(Plane, cv2.GaussianBlur(plane, (side, side), sigma))


def compare(
    first: Grey | Plane, second: Grey | Plane, valid: Mask | None = None, lines: Lines = LINES
) -> Agreement:
    """Compare two aligned grey images of one size, on the pixels that are `valid` (default: all)."""
    height, width = first.shape
    closest = Agreement(0.0, (0, 0, width, height), copy=False)
    if min(height, width) < CELL:
        return closest
    correlation, contrast = _cells(first, second)
    if valid is not None:
        contrast *= _cell_means((~valid).astype(np.float32)) == 0
    grain = np.minimum(_grain(first), _grain(second))
    copied = np.zeros(contrast.shape, np.bool_)
    for side, floor in product(SQUARES, (DETAIL_FLOOR, FAINT_FLOOR)):
        counted = contrast >= floor
        evidence = _square_sums(grain * counted, side)
        evidence *= _square_sums(contrast >= DETAIL_FLOOR, side) >= LEAST_DETAILED
        mean = _square_sums(correlation * counted, side) / np.maximum(_square_sums(counted, side), 1)
        corners = np.any([(evidence >= least) & (mean >= line) for least, line in lines], axis=0)
        copied |= counted & _in_squares(corners, side)
        best = _best_square(cast(Plane, mean * np.minimum(evidence / FULL_EVIDENCE, 1)), side)
        closest = max(closest, best, key=lambda agreement: agreement.score)
    return _outline(correlation, copied) if copied.any() else closest


def detailed_share(grey: Grey) -> float:
    """The share of an image that has fine detail, and enough more within a patch to confirm a copy."""
    if min(grey.shape) < LEAST_SIDE:
        return 0.0
    detailed = _cell_means(_band(grey) ** 2) >= DETAIL_FLOOR**2
    corners = _square_sums(_grain(grey) * detailed, PATCH_CELLS) >= FULL_EVIDENCE
    return float(np.mean(detailed & _in_squares(corners, PATCH_CELLS)))


def _cells(first: Grey | Plane, second: Grey | Plane) -> tuple[Plane, Plane]:
    """Each cell's correlation, and the higher of its two contrasts."""
    one, other = _band(first), _band(second)
    energy_one, energy_other = _cell_means(one * one), _cell_means(other * other)
    # The small term keeps a constant cell's rounding noise from correlating with anything.
    correlation = _cell_means(one * other) / np.sqrt((energy_one + 1e-4) * (energy_other + 1e-4))
    return cast(Plane, correlation), np.sqrt(np.maximum(energy_one, energy_other))


def _grain(grey: Grey | Plane) -> Plane:
    """1 for a cell in which half the pixels differ from a neighbour, as in any photograph.

    Less for a drawing in flat colours, where one outline fills many cells and is easily drawn twice.
    """
    changes = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.array([[0, 1], [1, 1]], np.uint8)) >= 0.5
    return np.minimum(2 * _cell_means(changes.astype(np.float32)), 1)


def _band(grey: Grey | Plane) -> Plane:
    plane = grey.astype(np.float32)
    return blur(plane, FINE_SIGMA) - blur(plane, COARSE_SIGMA)


def _cell_means(plane: Plane) -> Plane:
    rows, columns = plane.shape[0] // CELL, plane.shape[1] // CELL
    whole_cells = plane[: rows * CELL, : columns * CELL]
    return cast(Plane, cv2.resize(whole_cells, (columns, rows), interpolation=cv2.INTER_AREA))


def _square_sums(cells: Plane | Mask, side: int, anchor: int = 0) -> Plane:
    """Sums over squares. Each cell gets the square that starts `anchor` cells above it and to its left."""
    sums = cv2.boxFilter(
        cells.astype(np.float32),
        -1,
        (side, side),
        anchor=(anchor, anchor),
        normalize=False,
        borderType=cv2.BORDER_CONSTANT,
    )
    return cast(Plane, sums)


def _in_squares(corners: Mask, side: int) -> Mask:
    """The cells of the squares that have these top left corners."""
    return _square_sums(corners, side, anchor=side - 1) > 0


def _best_square(scores: Plane, side: int) -> Agreement:
    row, column = divmod(int(scores.argmax()), scores.shape[1])
    rows, columns = scores[row : row + side, column : column + side].shape
    return Agreement(
        float(scores.max()), (column * CELL, row * CELL, columns * CELL, rows * CELL), copy=False
    )


def _outline(correlation: Plane, copied: Mask) -> Agreement:
    """A square may overhang the copy, so keep the cells whose neighbours agree too. Cubing mutes chance."""
    around = _square_sums(correlation**3 * copied, 3, anchor=1) * copied
    outline = around >= around.max() / 2
    x, y, width, height = (CELL * cells for cells in cv2.boundingRect(outline.astype(np.uint8)))
    return Agreement(float(correlation[outline].mean()), (x, y, width, height), copy=True)
