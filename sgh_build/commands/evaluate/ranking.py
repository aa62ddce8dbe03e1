"""Ranking arms like for like: two arms are compared only on what both have.

Medians over whole arms would favour one that lacks a hard category, or that has lost a poor image.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import median
from typing import TypeAlias

from sgh_build.commands.evaluate.comparisons import shared_drawings
from sgh_build.commands.evaluate.metrics import better_sign
from sgh_build.commands.evaluate.result import SweepRow
from sgh_build.commands.evaluate.sweep import by_arm, by_category, column, grouped

_Match: TypeAlias = tuple[Sequence[SweepRow], Sequence[SweepRow]]
"""Images of two arms that are like one another."""


@dataclass(frozen=True)
class _Share:
    """One arm's images of one category."""

    rows: Sequence[SweepRow]
    by_drawing: Mapping[int, Sequence[SweepRow]]
    by_cut: Mapping[str, Sequence[SweepRow]]

    def matches(self, other: "_Share") -> list[_Match]:
        """Match by drawing if half of the smaller side can be, or else by cut, or else as a whole."""
        drawings = [
            (rows, other.by_drawing[name])
            for name, rows in self.by_drawing.items()
            if name in other.by_drawing
        ]
        if 2 * len(drawings) >= min(len(self.by_drawing), len(other.by_drawing)):
            return [*drawings]
        cuts = [(rows, other.by_cut[cut]) for cut, rows in self.by_cut.items() if cut in other.by_cut]
        return [*cuts] or [(self.rows, other.rows)]


class Contest:
    """Some arms, each set against each on the ranking's axes."""

    def __init__(self, images: Sequence[SweepRow], axes: Sequence[str]) -> None:
        drawing = {row.id: number for number, rows in enumerate(shared_drawings(images)) for row in rows}
        self._shares = {
            arm: {
                category: _Share(
                    rows, grouped(rows, lambda row: drawing[row.id]), grouped(rows, lambda row: row.cut)
                )
                for category, rows in by_category(members).items()
            }
            for arm, members in sorted(by_arm(images).items())
        }
        self._leads: dict[tuple[str, str], list[float]] = {}
        """For two arms, by how much the first is better on each axis."""
        for first, second in combinations(self._shares, 2):
            matches = list(self._matches(first, second))
            self._leads[first, second] = [_lead(matches, axis) for axis in axes]
            self._leads[second, first] = [-lead for lead in self._leads[first, second]]

    def like_for_like(self, first: str, second: str) -> tuple[list[SweepRow], list[SweepRow]]:
        """Return the images of two arms on which they are compared."""
        matches = list(self._matches(first, second))
        return [row for own, _ in matches for row in own], [row for _, others in matches for row in others]

    def ranked(self) -> list[str]:
        """Return the arms, the best first: next is always the one that the fewest of the rest are ahead of.

        Of two that cannot be told apart, the one with more categories comes first, then with more images.
        """
        ahead = {arm: {other for other in self._shares if self._is_ahead(other, arm)} for arm in self._shares}
        ranked = []
        while ahead:
            best = min(ahead, key=lambda arm: (len(ahead[arm] & ahead.keys()), *self._lack_of_images(arm)))
            ranked.append(best)
            del ahead[best]
        return ranked

    def is_beaten(self, arm: str) -> bool:
        """Say whether another arm has all its categories, is as good on every axis, and is better on one."""
        return any(
            min(self._leads[other, arm]) >= 0 and shares.keys() >= self._shares[arm].keys()
            for other, shares in self._shares.items()
            if self._is_ahead(other, arm)
        )

    def _is_ahead(self, first: str, second: str) -> bool:
        return next(filter(None, self._leads.get((first, second), ())), 0) > 0

    def _lack_of_images(self, arm: str) -> tuple[int, int]:
        return -len(self._shares[arm]), -sum(len(share.rows) for share in self._shares[arm].values())

    def _matches(self, first: str, second: str) -> Iterator[_Match]:
        for category, share in self._shares[first].items():
            if other := self._shares[second].get(category):
                yield from share.matches(other)


def _lead(matches: Sequence[_Match], axis: str) -> float:
    """Return the median of how much better the first side is. A side without any value is the worse."""
    values = [(column(own, axis), column(others, axis)) for own, others in matches]
    differences = [
        difference
        for own, others in values
        if own and others
        for difference in [median(own) - median(others)] * min(len(own), len(others))
    ]
    if differences:
        return better_sign(axis) * round(median(differences), 9)
    return any(own for own, _ in values) - any(others for _, others in values)
