"""The `windows` screen: windows of an image, each slid over every place in every reference.

A place's score is its normalised cross-correlation with the window, from −1 to 1. `bound` rules out most
places without scoring them, and `loops` holds the compiled search.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from sgh_build.instruments.pixels import Floats, Grey, to_grey
from sgh_build.parts.interfaces import Arrays, Match, Missing, Reference, Screen, Screened, Subject
from sgh_build.screens import WindowsParameters
from sgh_build.screens.copy_confirmation import compare
from sgh_build.screens.unsearched import joined_not_searched, not_searched
from sgh_build.screens.windows.bound import (
    LENGTH,
    RIM,
    Integers,
    Integrals,
    Sketcher,
    rim_terms,
)
from sgh_build.screens.windows.loops import (
    RUN,
    BestPlaces,
    Scratch,
    Tile,
    Windows,
    keep_best,
    lay_out,
    order_by_patches,
    sweep,
)

TILE = 505
"""Places along each side of a tile, which has 128 × 128 grid points at the usual step."""
_PIXELS_PER_PLACE = 400
"""Once exact scores have read this many pixels for each place in a tile, one FFT would have been cheaper."""
_MARGIN = 1e-4
"""The bound is set this far below the threshold, so that a score that is recorded as reaching it is exact."""

_FLAT = 2.0
"""The standard deviation, in grey levels, below which a window's correlation means nothing."""
_SURROUNDINGS = 64
"""How far around a hit the two images are compared to confirm it, in pixels."""
_PIXELS_AT_ONCE = 4096 * 64**2
"""The windows searched in one pass over the references. It bounds the memory at any stride."""
_NEAREST = 3


class WindowSearch:
    """Searches any number of references for the same windows.

    `pixels` is windows × size × size, uint8. No window may be constant.
    """

    def __init__(self, pixels: NDArray[np.uint8], threshold: float) -> None:
        self._size = pixels.shape[1]
        self._sketcher = Sketcher.for_windows(self._size)
        sums, spreads = (
            np.array([Integrals.of(window).boxes(self._size) for window in pixels]).reshape(-1, 2).T.copy()
        )
        crops, groups = self._sketcher.bound(pixels, threshold - _MARGIN)
        self._groups = groups._replace(centres=lay_out(groups.centres, np.arange(len(groups.centres)), 1))
        self._windows = Windows(pixels, sums, spreads, crops, threshold - _MARGIN)

    def best_places(self, reference: Grey) -> tuple[Floats, Integers]:
        """Return each window's best score, and its place (x, y), in a reference at least as large.

        Below the threshold, the score is that of the best place that happened to be tried. Which are tried
        depends only on the window, the reference and the threshold.
        """
        count = len(self._windows.pixels)
        best = BestPlaces(np.full(count, -np.inf), np.zeros((count, 2), np.int32))
        owners, first_crops, last_crops = self._groups.members.T
        shares = (last_crops - first_crops) / self._sketcher.step**2
        highest = np.full(len(owners), -1, np.int32)
        for tile in self._tiles(reference):
            allowance = (shares * _PIXELS_PER_PLACE * tile.pixels.size / self._size**2).astype(np.int32)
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
        energies, highest = self._sketcher.rims(integrals, norms)
        grid[..., RIM] = rim_terms(highest, self._windows.threshold)
        sketches, order = grid.reshape(-1, LENGTH), order_by_patches(*norms.shape)
        step, columns, runs = self._sketcher.step, grid.shape[1], lay_out(sketches, order, RUN)
        return Tile(
            pixels, left, top, integrals, step, columns, sketches, norms.ravel(), energies, order, runs
        )

    def _score_every_place(self, numbers: Integers, tile: Tile, best: BestPlaces) -> None:
        """Score every place by FFT, for the windows on which the bound is too weak in this tile."""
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


@dataclass(frozen=True)
class _Window:
    subject: int
    x: int
    y: int


class WindowScreen(Screen):
    def __init__(self, parameters: WindowsParameters, um_per_px: float) -> None:
        self._size = parameters.size
        self._stride = parameters.stride
        self._threshold = parameters.threshold

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        greys = [to_grey(subject.pixels()) for subject in subjects]
        grids = [self._grid(number, grey) for number, grey in enumerate(greys)]
        usable = [[window for window in grid if self._cut(greys, window).std() >= _FLAT] for grid in grids]
        results = [self._unsearched(*each) for each in zip(greys, grids, usable, strict=True)]
        windows = [window for own in usable for window in own]
        at_once = _PIXELS_AT_ONCE // max(self._size, 64) ** 2
        skipped: set[str] = set()
        for start in range(0, len(windows), at_once):
            batch = windows[start : start + at_once]
            search = WindowSearch(np.stack([self._cut(greys, window) for window in batch]), self._threshold)
            owners = np.array([window.subject for window in batch])
            least = np.full(len(subjects), -np.inf)
            for reference in references:
                pixels = to_grey(reference.pixels())
                if min(pixels.shape) < self._size or not np.ptp(pixels):
                    skipped.add(reference.name)
                    continue
                scores, places = search.best_places(pixels)
                # A score under a subject's nearest so far would be dropped, so it is never made a match.
                kept = np.flatnonzero(scores >= least[owners]).tolist()
                for owner, own in groupby(kept, key=lambda number: batch[number].subject):
                    if reference.name != subjects[owner].itself:
                        found = [
                            self._match(batch[n], greys[owner], reference.name, pixels, scores[n], places[n])
                            for n in own
                        ]
                        results[owner] = self._add_matches(results[owner], found)
                        if len(nearest := results[owner].nearest) == _NEAREST:
                            least[owner] = nearest[-1].score
        return [
            replace(
                result,
                screened_share=0.0
                if isinstance(result.values["ncc_max"], Missing)
                else result.screened_share,
                details={**result.details, **not_searched(sorted(skipped) if own else [])},
            )
            for result, own in zip(results, usable, strict=True)
        ]

    def merge(self, results: Sequence[Screened]) -> Screened:
        first, *others = sorted(results, key=lambda result: -result.screened_share)
        details = {**first.details, **joined_not_searched([result.details for result in results])}
        return self._add_matches(
            replace(first, details=details),
            (match for other in others for match in (*other.matches, *other.nearest)),
        )

    def _grid(self, subject: int, grey: Grey) -> list[_Window]:
        rows, columns = (range(0, length - self._size + 1, self._stride) for length in grey.shape)
        return [_Window(subject, x, y) for y in rows for x in columns]

    def _cut(self, greys: Sequence[Grey], window: _Window) -> Grey:
        return greys[window.subject][window.y : window.y + self._size, window.x : window.x + self._size]

    def _unsearched(self, grey: Grey, grid: Sequence[_Window], usable: Sequence[_Window]) -> Screened:
        """Return an image's result before any reference is searched."""
        covered = np.zeros(grey.shape, np.bool_)
        for window in usable:
            covered[window.y : window.y + self._size, window.x : window.x + self._size] = True
        if usable:
            reason = "every reference is blank or smaller than a window"
        elif grid:
            reason = "every window is flat, so the image cannot be screened"
        else:
            reason = "the image is smaller than a window"
        return Screened(
            values={"ncc_max": Missing(reason)},
            matches=(),
            screened_share=round(float(covered.mean()), 4),
            details={"windows": len(grid), "flat_windows": len(grid) - len(usable)},
        )

    def _match(
        self, window: _Window, subject: Grey, name: str, reference: Grey, score: float, place: Integers
    ) -> Match:
        x, y = place.tolist()
        copy = bool(score >= self._threshold) and self._is_copy(subject, window, reference, x, y)
        boxes = (window.x, window.y, self._size, self._size), (x, y, self._size, self._size)
        return Match(name, float(score), *boxes, copy=copy, fails=copy)

    def _is_copy(self, subject: Grey, window: _Window, reference: Grey, x: int, y: int) -> bool:
        """Return whether the surroundings of a hit agree too."""
        left, top = min(_SURROUNDINGS, window.x, x), min(_SURROUNDINGS, window.y, y)
        first, second = subject[window.y - top :, window.x - left :], reference[y - top :, x - left :]
        height = min(top + self._size + _SURROUNDINGS, first.shape[0], second.shape[0])
        width = min(left + self._size + _SURROUNDINGS, first.shape[1], second.shape[1])
        return compare(first[:height, :width], second[:height, :width]).copy

    def _add_matches(self, result: Screened, more: Iterable[Match]) -> Screened:
        """Add matches on either side of the threshold, in an order that no grouping changes."""
        ranked = sorted(
            [*result.matches, *result.nearest, *more],
            key=lambda match: (-match.score, match.reference, match.candidate_box),
        )
        hits = sum(match.score >= self._threshold for match in ranked)
        return Screened(
            values={"ncc_max": ranked[0].score} if ranked else result.values,
            matches=tuple(ranked[:hits]),
            screened_share=result.screened_share,
            nearest=tuple(ranked[hits : hits + _NEAREST]),
            details=result.details,
        )
