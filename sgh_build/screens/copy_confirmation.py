"""Tells copied pixels from tissue that only looks alike.

One nucleus or edge correlates well with many others, but the fine detail around it does not. So two aligned
images are band-passed and compared in small cells, each with one vote however strong its contrast. A copy is
a square in which enough cells have detail, and those cells agree. Flat cells count neither for nor against.
Straight edges, as of padding, agree in any two images, so a square that shares little else is no copy.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import Grey, Mask, gaussian_blur, magnitude
from sgh_build.parts.interfaces import Box

Plane: TypeAlias = NDArray[np.float32]
Thresholds: TypeAlias = tuple[tuple[int, float], ...]
"""Pairs of the least evidence, in cells, and the least mean correlation. Reaching any pair makes a copy."""

_CELL = 8
_FINE_SIGMA, _COARSE_SIGMA = 1.0, 3.0
_DETAIL_FLOOR = 0.5
"""Band-passed grey levels (RMS) below which a cell is flat: what white noise of 2 grey levels leaves."""
_FAINT_FLOOR = 0.2
"""A second look includes texture this faint, which compression erases but a clean copy keeps."""
_LEAST_DETAILED = 8
"""Cells of real detail that a copy must hold. Blank glass alone is never a copy."""
_MOST_STRAIGHT = 0.6
"""The share of the agreement that may lie on straight edges. Tissue gives under 0.3, padding over 0.8."""

_SQUARES = (6, 10, 14, 24, 48)
"""The sides tried, in cells. The large ones gather enough evidence where detail is sparse."""
THRESHOLDS = ((35, 0.95), (80, 0.75), (160, 0.55))
"""For two images that were aligned without looking at their pixels.

Unrelated drawings can reach 0.8 with 50 cells, so there is little room below these.
"""
CORRECTED_THRESHOLDS = ((80, 0.85), (160, 0.7))
"""For an alignment that was fitted to the pixels. Such a fit lays any ellipse on any other."""
WARPED_THRESHOLDS = ((160, 0.8), (400, 0.7))
"""For an image that was warped to fit the other."""
_FULL_EVIDENCE = THRESHOLDS[1][0]
_PATCH_CELLS = 16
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


def compare(
    first: Grey | Plane, second: Grey | Plane, valid: Mask | None = None, thresholds: Thresholds = THRESHOLDS
) -> Agreement:
    """Decide whether two aligned grey images of one size, with levels from 0 to 255, share copied pixels.

    Only cells whose pixels are all `valid` count; by default, all are. The result's box is in pixels.
    """
    height, width = first.shape
    closest = Agreement(0.0, (0, 0, width, height), copy=False)
    if min(height, width) < _CELL:
        return closest
    correlation, contrast = _cells(first, second)
    if valid is not None:
        contrast *= _cell_means((~valid).astype(np.float32)) == 0
    weights = np.minimum(_evidence_weights(first), _evidence_weights(second))
    # Both floors are worked at once, along a first axis.
    counted = contrast >= np.array([_DETAIL_FLOOR, _FAINT_FLOOR])[:, None, None]
    terms = np.stack([counted, weights * counted, correlation * counted])
    copied = np.zeros(contrast.shape, np.bool_)
    directions = cache(partial(_edge_directions, first))  # Few comparisons need them.
    for side, (cells, evidence, total) in zip(_SQUARES, _all_square_sums(terms), strict=True):
        evidence *= cells[0] >= _LEAST_DETAILED
        mean = total / np.maximum(cells, 1)
        corners = np.any([(evidence >= least) & (mean >= lowest) for least, lowest in thresholds], axis=0)
        if corners.any():
            on_edges = np.array(
                [_on_straight_edges(directions(), correlation * own, side) for own in counted]
            )
            only_edges = corners & (on_edges > _MOST_STRAIGHT * total)
            evidence[only_edges] = 0
            copied |= (counted & [_in_squares(own, side) for own in corners & ~only_edges]).any(axis=0)
        best = _best_square((mean * np.minimum(evidence / _FULL_EVIDENCE, 1)).max(axis=0), side)
        closest = max(closest, best, key=lambda agreement: agreement.score)
    return _outline(correlation, copied) if copied.any() else closest


def detailed_share(grey: Grey) -> float:
    """Return the share of an image that has fine detail, with enough more near by to confirm a copy."""
    if min(grey.shape) < LEAST_SIDE:
        return 0.0
    detailed = _cell_means(_band_pass(grey) ** 2) >= _DETAIL_FLOOR**2
    corners = _square_sums(_evidence_weights(grey) * detailed, _PATCH_CELLS) >= _FULL_EVIDENCE
    return float(np.mean(detailed & _in_squares(corners, _PATCH_CELLS)))


def _cells(first: Grey | Plane, second: Grey | Plane) -> tuple[Plane, Plane]:
    """Return each cell's correlation, and the higher of its two contrasts."""
    one, other = _band_pass(first), _band_pass(second)
    energy_one, energy_other = _cell_means(one * one), _cell_means(other * other)
    # The small term keeps a constant cell's rounding noise from correlating with anything.
    correlation = _cell_means(one * other) / np.sqrt((energy_one + 1e-4) * (energy_other + 1e-4))
    return cast(Plane, correlation), np.sqrt(np.maximum(energy_one, energy_other))


def _evidence_weights(grey: Grey | Plane) -> Plane:
    """Return each cell's worth as evidence, from 0 to 1.

    It is 1 where half the pixels differ from a neighbour, as in any photograph. It is less in a drawing in
    flat colours, where one outline fills many cells and is easily drawn twice.
    """
    changes = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.array([[0, 1], [1, 1]], np.uint8)) >= 0.5
    return np.minimum(2 * _cell_means(changes.astype(np.float32)), 1)


def _edge_directions(grey: Grey | Plane) -> NDArray[np.complex64]:
    """Return a complex number for each cell, from its structure tensor.

    Its length is 1 on a straight edge, and 0 where the detail has no direction. Its angle is four times the
    edge's, so that both sides of a rectangle's corner give the same.
    """
    down, across = cast(tuple[Plane, Plane], np.gradient(_band_pass(grey)))
    xx, yy, xy = _cell_means(across * across), _cell_means(down * down), _cell_means(across * down)
    return np.asarray(((xx - yy + 2j * xy) / (xx + yy + 1e-6)) ** 2, np.complex64)


def _on_straight_edges(directions: NDArray[np.complex64], correlation: Plane, side: int) -> Plane:
    """Return how much of each square's summed correlation lies on parallel or perpendicular edges."""
    weighted = directions * correlation
    return magnitude(_square_sums(weighted.real, side), _square_sums(weighted.imag, side))


def _band_pass(grey: Grey | Plane) -> Plane:
    plane = grey.astype(np.float32)
    return gaussian_blur(plane, _FINE_SIGMA) - gaussian_blur(plane, _COARSE_SIGMA)


def _cell_means(plane: Plane) -> Plane:
    rows, columns = plane.shape[0] // _CELL, plane.shape[1] // _CELL
    whole_cells = plane[: rows * _CELL, : columns * _CELL]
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


def _all_square_sums(planes: NDArray[Any]) -> Iterator[Plane]:
    """Yield `_square_sums` of a stack of planes for each side in `_SQUARES`, from one table of sums."""
    *stack, rows, columns = planes.shape
    table = np.zeros((*stack, rows + _SQUARES[-1], columns + _SQUARES[-1]))
    table[..., :rows, :columns] = planes[..., ::-1, ::-1].cumsum(-1, np.float64).cumsum(-2)[..., ::-1, ::-1]
    for side in _SQUARES:
        bands = table[..., :rows, : columns + side] - table[..., side : rows + side, : columns + side]
        yield (bands[..., :columns] - bands[..., side:]).astype(np.float32)


def _in_squares(corners: Mask, side: int) -> Mask:
    """Return the cells of the squares that have these top left corners."""
    return _square_sums(corners, side, anchor=side - 1) > 0


def _best_square(scores: Plane, side: int) -> Agreement:
    row, column = divmod(int(scores.argmax()), scores.shape[1])
    rows, columns = scores[row : row + side, column : column + side].shape
    return Agreement(
        float(scores.max()), (column * _CELL, row * _CELL, columns * _CELL, rows * _CELL), copy=False
    )


def _outline(correlation: Plane, copied: Mask) -> Agreement:
    """Bound the copy. A square may overhang it, so neighbours must agree too. Cubing mutes chance."""
    around = _square_sums(correlation**3 * copied, 3, anchor=1) * copied
    outline = around >= around.max() / 2
    x, y, width, height = (_CELL * cells for cells in cv2.boundingRect(outline.astype(np.uint8)))
    return Agreement(float(correlation[outline].mean()), (x, y, width, height), copy=True)
