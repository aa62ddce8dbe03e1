"""The compiled loop that moves squares of an image's sketch over the references' sketches."""

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.compiling import compiled
from sgh_build.screens.layout.cells import Maps

QUIET = 0.1
"""A floor for the deviation in a square of a sketch, so that a nearly empty one fits nothing."""
SKETCH_UNIT = np.float32(24)
"""A reference's sketch is stored in bytes, with so many steps in a unit."""


def best_nearby(
    squares: Maps, sketches: NDArray[np.int8], places: NDArray[np.int64], reach: int
) -> tuple[Maps, NDArray[np.int64]]:
    """Try each of several squares at some places, up to `reach` cells from each place's corner.

    Parameters
    ----------
    squares : array
        Squares × side × side × channels.
    sketches : array
        Cells × channels, sketch after sketch.
    places : array
        For each place: its sketch's rows, columns and first cell, and the corner's row and column.

    Returns
    -------
    cosines : array
        The highest cosine at each place.
    fits : array
        For each place, the number of that square and the row and column of its corner.
    """
    count, side, _, channels = squares.shape
    # With a square's rows as long as those beneath it, each cosine is one product of two runs of memory.
    runs = np.zeros((count, side, side + 2 * reach, channels), np.float32)
    runs[:, :, :side] = squares
    runs = runs.reshape(count, -1)
    filled = np.flatnonzero(runs.any(axis=0))
    first, end = (int(filled[0]), int(filled[-1]) + 1) if len(filled) else (0, 0)
    sketches = sketches.view()
    sketches.flags.writeable = False  # As when they are mapped from a file, so that one compilation serves.
    return _best_nearby(runs[:, first:end].copy(), first, side, sketches, places, reach)


@compiled(fastmath=True)
def _best_nearby(
    runs: Maps, first: int, side: int, sketches: NDArray[np.int8], places: NDArray[np.int64], reach: int
) -> tuple[Maps, NDArray[np.int64]]:
    """`runs` are the squares with lengthened rows, less the `first` zeros and the last ones."""
    wide, channels, floor = side + 2 * reach, sketches.shape[1], (QUIET * side) ** 2
    cosines, fits = np.full(len(places), -1, np.float32), np.zeros((len(places), 3), np.int64)
    around = np.zeros(wide * wide * channels, np.float32)
    energy = np.zeros((wide + 1, wide + 1))  # Summed over all the cells above and to the left.
    for place in range(len(places)):
        rows, columns, start = places[place, 0], places[place, 1], places[place, 2]
        top, left = places[place, 3] - reach, places[place, 4] - reach
        for y in range(wide):
            in_row = 0.0
            for x in range(wide):
                inside = 0 <= top + y < rows and 0 <= left + x < columns
                for channel in range(channels):
                    stored = sketches[start + (top + y) * columns + left + x, channel] if inside else 0
                    value = np.float32(stored) / SKETCH_UNIT
                    around[(y * wide + x) * channels + channel] = value
                    in_row += float(value * value)
                energy[y + 1, x + 1] = energy[y, x + 1] + in_row
        for number in range(len(runs)):
            run = runs[number]
            own = _dot(run, run) + floor
            for y in range(2 * reach + 1):
                for x in range(2 * reach + 1):
                    beneath = energy[y + side, x + side] - energy[y, x + side]
                    beneath += energy[y, x] - energy[y + side, x] + floor
                    cosine = _dot(run, around[first + (y * wide + x) * channels :]) / np.sqrt(own * beneath)
                    if cosine > cosines[place]:
                        cosines[place] = cosine
                        fits[place, 0], fits[place, 1], fits[place, 2] = number, top + y, left + x
    return cosines, fits


@compiled(fastmath=True)
def _dot(run: Maps, longer: Maps) -> np.float32:
    total = np.float32(0)
    for place in range(len(run)):
        total += run[place] * longer[place]
    return total
