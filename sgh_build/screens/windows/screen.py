"""The `windows` screen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from sgh_build.parts.interfaces import Arrays, Match, Missing, Reference, Screen, Screened, Subject
from sgh_build.screens.confirmation import Grey, compare, to_grey
from sgh_build.screens.windows import WindowsParameters
from sgh_build.screens.windows.search import WindowSearch

FLAT = 2.0
"""The standard deviation, in grey levels, below which a window's correlation means nothing."""
SURROUNDINGS = 64
"""How far around a hit the two images are compared to confirm it, in pixels."""
PIXELS_AT_ONCE = 4096 * 64**2
"""The windows searched in one pass over the references. It bounds the memory at any stride."""
NEAREST = 3


@dataclass(frozen=True)
class Window:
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
        usable = [[w for w in grid if self._cut(greys, w).std() >= FLAT] for grid in grids]
        results = [self._unsearched(*each) for each in zip(greys, grids, usable, strict=True)]
        windows = [window for own in usable for window in own]
        at_once = PIXELS_AT_ONCE // max(self._size, 64) ** 2
        for start in range(0, len(windows), at_once):
            batch = windows[start : start + at_once]
            search = WindowSearch(np.stack([self._cut(greys, w) for w in batch]), self._threshold)
            for reference in references:
                pixels = to_grey(reference.pixels())
                if min(pixels.shape) < self._size or not np.ptp(pixels):
                    for number in {window.subject for window in batch}:
                        results[number] = _skipping(results[number], [reference.name])
                    continue
                found = self._matches(search, batch, greys, reference.name, pixels)
                results = [
                    self._with(result, () if reference.name == subject.itself else own)
                    for subject, result, own in zip(subjects, results, found, strict=True)
                ]
        return [
            replace(r, screened_share=0.0) if isinstance(r.values["ncc_max"], Missing) else r for r in results
        ]

    def merge(self, results: Sequence[Screened]) -> Screened:
        first, *others = sorted(results, key=lambda result: -result.screened_share)
        first = _skipping(first, (name for other in others for name in _skipped(other)))
        return self._with(first, (match for other in others for match in (*other.matches, *other.nearest)))

    def _grid(self, subject: int, grey: Grey) -> list[Window]:
        rows, columns = (range(0, length - self._size + 1, self._stride) for length in grey.shape)
        return [Window(subject, x, y) for y in rows for x in columns]

    def _cut(self, greys: Sequence[Grey], window: Window) -> Grey:
        return greys[window.subject][window.y : window.y + self._size, window.x : window.x + self._size]

    def _unsearched(self, grey: Grey, grid: Sequence[Window], usable: Sequence[Window]) -> Screened:
        """An image's result before any reference is searched."""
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
            details={"windows": len(grid), "flat_windows": len(grid) - len(usable), "not_searched": []},
        )

    def _matches(
        self, search: WindowSearch, windows: Sequence[Window], greys: Sequence[Grey], name: str, pixels: Grey
    ) -> list[list[Match]]:
        """For each subject, the best place found in one reference for each of its windows."""
        found: list[list[Match]] = [[] for _ in greys]
        scores, places = search.best_places(pixels)
        for window, score, (x, y) in zip(windows, scores.tolist(), places.tolist(), strict=True):
            copy = score >= self._threshold and self._is_copy(greys[window.subject], window, pixels, x, y)
            boxes = (window.x, window.y, self._size, self._size), (x, y, self._size, self._size)
            found[window.subject].append(Match(name, score, *boxes, copy=copy, fails=copy))
        return found

    def _is_copy(self, subject: Grey, window: Window, reference: Grey, x: int, y: int) -> bool:
        left, top = min(SURROUNDINGS, window.x, x), min(SURROUNDINGS, window.y, y)
        first, second = subject[window.y - top :, window.x - left :], reference[y - top :, x - left :]
        height = min(top + self._size + SURROUNDINGS, first.shape[0], second.shape[0])
        width = min(left + self._size + SURROUNDINGS, first.shape[1], second.shape[1])
        return compare(first[:height, :width], second[:height, :width]).copy

    def _with(self, result: Screened, more: Iterable[Match]) -> Screened:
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
            nearest=tuple(ranked[hits : hits + NEAREST]),
            details=result.details,
        )


def _skipped(result: Screened) -> list[str]:
    return cast(list[str], result.details["not_searched"])


def _skipping(result: Screened, names: Iterable[str]) -> Screened:
    """Add to the references that a result lists as not searched."""
    return replace(result, details={**result.details, "not_searched": [*sorted({*_skipped(result), *names})]})
