"""Where fields fit on a slide. Everything here works on a coarse grid of square cells."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from sgh_build.files.images.pixels import Pixels

Cells = NDArray[np.bool_]

MAX_OTHER_CATEGORIES = 0.02
"""The share of a field that may be annotated as something else: an outline's ragged edge, and no more."""

_CELLS_ACROSS_FIELD = 32
_MAX_CELLS_ACROSS_SLIDE = 4096
_MIN_CHROMA = 12
_GLASS = 225
_MAX_GREEN_OVER_RED = 10


def cell_size(slide_size: tuple[int, int], field_size: tuple[int, int]) -> int:
    """In slide pixels: fine enough to place a field well, and coarse enough to bound memory."""
    return max(min(field_size) // _CELLS_ACROSS_FIELD, math.ceil(max(slide_size) / _MAX_CELLS_ACROSS_SLIDE))


def is_tissue(overview: Pixels) -> Cells:
    """Stained, which leaves out glass, grey dirt, and black, green and blue marker ink."""
    red, green, blue = (overview[..., channel].astype(np.int16) for channel in range(3))
    darkest = np.minimum(np.minimum(red, green), blue)
    chroma = np.maximum(np.maximum(red, green), blue) - darkest
    return (chroma >= _MIN_CHROMA) & (darkest < _GLASS) & (green - red <= _MAX_GREEN_OVER_RED)


def place_fields(
    tissue: Cells,
    regions: Mapping[str, Cells],
    wanted: list[str],
    *,
    shape: tuple[int, int],
    min_tissue: float,
    min_annotated: float,
    corner: int,
) -> dict[str, list[tuple[int, int]]]:
    """The (row, column) of as many fields of `shape` cells as fit in each wanted region, none overlapping.

    Fields are packed side by side from one of the four corners: dropping them at random would fit about
    half as many into a narrow annotation. The well-covered places are filled before the marginal ones.
    """
    tissue_share = _shares(tissue, shape)
    annotated_share = _shares(np.logical_or.reduce([np.zeros_like(tissue), *regions.values()]), shape)
    free = np.ones(tissue_share.shape, bool)
    placed = {}
    for category in sorted(wanted, key=lambda name: (regions[name].sum(), name)):  # the scarcest first
        own = _shares(regions[category], shape)
        fits = (tissue_share >= min_tissue) & (own >= min_annotated)
        fits &= annotated_share - own <= MAX_OTHER_CATEGORIES
        fits_well = fits & (tissue_share >= (1 + min_tissue) / 2) & (own >= (1 + min_annotated) / 2)
        placed[category] = [*_pack(fits_well, free, shape, corner), *_pack(fits, free, shape, corner)]
    return placed


def _shares(cells: Cells, shape: tuple[int, int]) -> NDArray[np.float64]:
    """The share of true cells under a field at each place where it lies wholly on the slide."""
    height, width = shape
    sums = np.pad(cells.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32), ((1, 0), (1, 0)))
    counts = sums[height:, width:] - sums[:-height, width:] - sums[height:, :-width] + sums[:-height, :-width]
    return np.asarray(counts / (height * width), np.float64)


def _pack(fits: Cells, free: Cells, shape: tuple[int, int], corner: int) -> Iterator[tuple[int, int]]:
    """First fit, row by row. Clears in `free` every place that would overlap a field that was taken."""
    height, width = shape
    down, across = (-1 if corner & bit else 1 for bit in (1, 2))
    for row in range(len(fits))[::down]:
        for column in np.flatnonzero(fits[row] & free[row])[::across].tolist():
            if free[row, column]:
                free[max(0, row - height + 1) : row + height, max(0, column - width + 1) : column + width] = 0
                yield row, column
