"""Tells copied pixels from tissue that only looks alike.

One nucleus or edge correlates well with many others, but the fine detail around it does not. So two aligned
images are band-passed and compared in small cells, each with one vote however strong its contrast. A copy is
a square in which enough cells have detail, and those cells agree. Flat cells count neither for nor against.
"""

from dataclasses import dataclass
from typing import TypeAlias, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.interfaces import Box, Rgb

Grey: TypeAlias = NDArray[np.uint8]
Plane: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]

CELL = 8
FINE_SIGMA, COARSE_SIGMA = 1.0, 3.0
DETAIL_FLOOR = 0.5
"""Band-passed grey levels (RMS) below which a cell is flat: what white noise of 2 grey levels leaves."""

SQUARES = (7, 10, 14, 24, 48)
"""The sides tried, in cells. The large ones gather enough evidence where detail is sparse."""
LINES = ((45, 0.95), (80, 0.8))
"""A square is a copy with at least so many cells of detail, at such a mean correlation."""
AGREEING = 0.7
"""The correlation from which a cell is drawn into a confirmed copy's outline."""


@dataclass(frozen=True)
class Agreement:
    """How two aligned images agree."""

    score: float
    """Mean correlation of the cells with detail: in the copy if there is one, or else in the best square."""
    box: Box
    copy: bool


def to_grey(rgb: Rgb) -> Grey:
    return cast(Grey, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))


def blur(plane: Plane, sigma: float) -> Plane:
    side = 2 * round(3 * sigma) + 1
    return cast(Plane, cv2.GaussianBlur(plane, (side, side), sigma))


def compare(first: Grey | Plane, second: Grey | Plane, valid: Mask | None = None) -> Agreement:
    """Compare two aligned grey images of one size, on the pixels that are `valid` (default: all)."""
    height, width = first.shape
    if min(height, width) < CELL:
        return Agreement(0.0, (0, 0, width, height), copy=False)
    correlation, detailed = _cell_correlation(first, second, valid)
    copied = np.zeros_like(detailed)
    closest = Agreement(0.0, (0, 0, width, height), copy=False)
    for side in SQUARES:
        count = _square_sums(detailed, side)
        mean = _square_sums(correlation, side) / np.maximum(count, 1)
        for least, line in LINES:
            copied |= _covered((count >= least) & (mean >= line), side)
        mean *= np.minimum(count / LINES[-1][0], 1)
        if mean.max() > closest.score:
            best = np.zeros_like(detailed)
            best.flat[mean.argmax()] = True
            closest = Agreement(float(mean.max()), _bounds(_covered(best, side)), copy=False)
    if not copied.any():
        return closest
    outline = copied & (correlation >= AGREEING)
    return Agreement(float(correlation[outline].mean()), _bounds(outline), copy=True)


def detailed_share(grey: Grey) -> float:
    """The share of an image that has the fine detail by which a copy is confirmed."""
    if min(grey.shape) < CELL:
        return 0.0
    return float(np.mean(_cell_means(_band(grey) ** 2) >= DETAIL_FLOOR**2))


def _cell_correlation(first: Grey | Plane, second: Grey | Plane, valid: Mask | None) -> tuple[Plane, Mask]:
    """Each cell's correlation (0 where flat), and whether either image has detail there."""
    one, other = _band(first), _band(second)
    energy_one, energy_other = _cell_means(one * one), _cell_means(other * other)
    detailed = np.maximum(energy_one, energy_other) >= DETAIL_FLOOR**2
    if valid is not None:
        detailed &= _cell_means((~valid).astype(np.float32)) == 0
    # The small term keeps a constant cell's rounding noise from correlating with anything.
    correlation = _cell_means(one * other) / np.sqrt((energy_one + 1e-4) * (energy_other + 1e-4))
    return correlation * detailed, detailed


def _band(grey: Grey | Plane) -> Plane:
    plane = grey.astype(np.float32)
    return blur(plane, FINE_SIGMA) - blur(plane, COARSE_SIGMA)


def _cell_means(plane: Plane) -> Plane:
    rows, columns = plane.shape[0] // CELL, plane.shape[1] // CELL
    whole_cells = plane[: rows * CELL, : columns * CELL]
    return cast(Plane, cv2.resize(whole_cells, (columns, rows), interpolation=cv2.INTER_AREA))


def _square_sums(cells: Plane | Mask, side: int, anchor: int = 0) -> Plane:
    """Sums over the square whose top left cell is at each place, or whose cell `anchor` on the diagonal is."""
    sums = cv2.boxFilter(
        cells.astype(np.float32),
        -1,
        (side, side),
        anchor=(anchor, anchor),
        normalize=False,
        borderType=cv2.BORDER_CONSTANT,
    )
    return cast(Plane, sums)


def _covered(corners: Mask, side: int) -> Mask:
    return _square_sums(corners, side, anchor=side - 1) > 0


def _bounds(cells: Mask) -> Box:
    x, y, width, height = cv2.boundingRect(cells.astype(np.uint8))
    return x * CELL, y * CELL, width * CELL, height * CELL
