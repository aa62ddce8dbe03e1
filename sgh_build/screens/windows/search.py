"""Finds each window's best place in a reference: exactly, if that reaches the threshold."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from sgh_build.screens.confirmation import Grey
from sgh_build.screens.windows.bound import (
    LENGTH,
    RIM,
    Doubles,
    Groups,
    Integers,
    Integrals,
    Sketcher,
    rim_terms,
)
from sgh_build.screens.windows.runs import RUN, lay_out, like_together
from sgh_build.screens.windows.sweep import Best, Scratch, Tile, Windows, keep_best, sweep

TILE = 505
"""Places along each side of a tile, which has 128 × 128 grid points at the usual step."""
PIXELS_PER_PLACE = 400
"""Once exact scores have read this many pixels for each place in a tile, one FFT would have been cheaper."""
MARGIN = 1e-4
"""The bound is set this far below the threshold, so that a score that is recorded as reaching it is exact."""


class WindowSearch:
    """Windows × size × size grey levels, none of them constant, made ready for any number of references."""

    def __init__(self, pixels: NDArray[np.uint8], threshold: float) -> None:
        self._size = pixels.shape[1]
        self._sketcher = Sketcher.for_windows(self._size)
        sums, spreads = np.array([Integrals.of(w).boxes(self._size) for w in pixels]).reshape(-1, 2).T.copy()
        crops, groups = self._sketcher.bound(pixels, threshold - MARGIN)
        order = np.pad(like_together(groups.centres), (0, len(groups.centres) % 2), mode="edge")
        self._groups = Groups(groups.members[order], lay_out(groups.centres, order, 1), groups.limits[order])
        self._windows = Windows(pixels, sums, spreads, crops, threshold - MARGIN)

    def best_places(self, reference: Grey) -> tuple[Doubles, Integers]:
        """Each window's score and place (x, y). The reference must be at least as large as a window.

        Below the threshold, the score is that of the best place that happened to be tried. Which are tried
        depends only on the window, the reference and the threshold.
        """
        count = len(self._windows.pixels)
        best = Best(np.full(count, -np.inf), np.zeros((count, 2), np.int32))
        owners, first_crops, last_crops = self._groups.members.T
        shares = (last_crops - first_crops) / self._sketcher.step**2
        highest = np.full(len(owners), -1, np.int32)
        for tile in self._tiles(reference):
            allowance = (shares * PIXELS_PER_PLACE * tile.pixels.size / self._size**2).astype(np.int32)
            sweep(self._windows, self._groups, tile, best, highest, allowance, Scratch.new())
            self._score_every_place(np.unique(owners[allowance < 0]), tile, best)
        return np.clip(best.scores, -1, 1), best.places[:, ::-1]

    def _tiles(self, reference: Grey) -> Iterator[Tile]:
        extent = TILE + self._size - 1
        for top in range(0, reference.shape[0] - self._size + 1, TILE):
            for left in range(0, reference.shape[1] - self._size + 1, TILE):
                yield self._tile(reference[top : top + extent, left : left + extent].copy(), left, top)

    def _tile(self, pixels: Grey, left: int, top: int) -> Tile:
        integrals = Integrals.of(pixels)
        grid, norms = self._sketcher.sketch(integrals)
        rims, highest = self._sketcher.rims(integrals, norms)
        grid[..., RIM] = rim_terms(highest, self._windows.threshold)
        sketches = grid.reshape(-1, LENGTH)
        order = like_together(sketches)
        step, columns, runs = self._sketcher.step, grid.shape[1], lay_out(sketches, order, RUN)
        return Tile(pixels, left, top, integrals, step, columns, sketches, rims, order, runs)

    def _score_every_place(self, numbers: Integers, tile: Tile, best: Best) -> None:
        """The plain search, for windows on which the bound is too weak in this tile."""
        if not len(numbers):
            return
        sums, spreads = tile.integrals.boxes(self._size)
        shape = [fft.next_fast_len(length, real=True) for length in tile.pixels.shape]
        spectrum = fft.rfft2(tile.pixels, shape)
        for number in numbers.tolist():
            waves = spectrum * fft.rfft2(self._windows.pixels[number], shape).conj()
            # The true sums of products are whole numbers, so rounding removes the FFT's error entirely.
            products = np.rint(fft.irfft2(waves, shape)[: sums.shape[0], : sums.shape[1]])
            covariances = self._size**2 * products - sums * self._windows.sums[number]
            scores = covariances / np.sqrt(np.maximum(spreads, 1) * self._windows.spreads[number])
            y, x = np.unravel_index(scores.argmax(), scores.shape)
            keep_best(best, number, scores[y, x], tile.left + x, tile.top + y)
