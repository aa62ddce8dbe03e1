"""Harrell's C, for every bootstrap draw at once.

A pair of patients is comparable if one had the event while the other was still followed: until later, or
censored at that same time. It is concordant if the first had the higher risk, and a tie earns half.

A draw is a weight for each patient. Patients enter a Fenwick tree over the ranks of risk, longest
followed first, and each node holds a vector with one count for each draw. So all draws together take
n log n vector operations, in exact integers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from sgh_build.protocol.model import Bootstrap
from sgh_build.protocol.resampling import draws, ends


@dataclass(frozen=True, slots=True)
class Patient:
    risk: Decimal
    """Higher expects an earlier event."""
    time: Decimal
    event: bool


def harrell_c(patients: Sequence[Patient]) -> Fraction | None:
    """None if no pair is comparable."""
    [[halves], [possible]] = _count_pairs(patients, np.ones((len(patients), 1), np.int32))
    return Fraction(int(halves), int(possible)) if possible else None


def bootstrap_interval(patients: Sequence[Patient], plan: Bootstrap) -> tuple[Fraction, Fraction] | None:
    """Draws without a comparable pair are left out."""
    counts = bootstrap_counts(patients, plan)
    halves, possible = counts[:, counts[1] > 0]
    if not len(halves):
        return None
    order = np.argsort(halves / possible, kind="stable")
    lower, upper = (
        Fraction(int(halves[order[it]]), int(possible[order[it]])) for it in ends(len(order), plan)
    )
    return lower, upper


def bootstrap_counts(patients: Sequence[Patient], plan: Bootstrap) -> NDArray[np.int64]:
    """2 × draws: the half credits earned, and those possible. Their ratio is a draw's C."""
    return np.hstack([_count_pairs(patients, _weights(batch)) for batch in draws(len(patients), plan)])


def _weights(batch: NDArray[np.int64]) -> NDArray[np.int32]:
    """Patients × draws: how often each was drawn."""
    count, units = batch.shape
    cells = batch + units * np.arange(count)[:, None]
    drawn = np.bincount(cells.ravel(), minlength=batch.size).reshape(count, units)
    return np.ascontiguousarray(drawn.T, dtype=np.int32)


def _count_pairs(patients: Sequence[Patient], weights: NDArray[np.int32]) -> NDArray[np.int64]:
    rank_of = {risk: rank for rank, risk in enumerate(sorted({it.risk for it in patients}), start=1)}
    followed = _Followed(len(rank_of), weights.shape[1])
    halves, pairs = np.zeros((2, weights.shape[1]), np.int64)
    # Of those who share a time, the censored enter before the events are counted, and the events after.
    order = sorted((-it.time, it.event, rank_of[it.risk], index) for index, it in enumerate(patients))
    for (_, event), together in groupby(order, key=lambda it: it[:2]):
        group = [(rank, weights[index]) for _, _, rank, index in together]
        for rank, weight in group if event else ():
            halves += weight * followed.half_credits(rank)
            pairs += weight * followed.total
        for rank, weight in group:
            followed.add(rank, weight)
    return np.stack([halves, 2 * pairs])


class _Followed:
    """For each draw, the weight of the patients who have entered, by the rank of their risk."""

    def __init__(self, ranks: int, count: int) -> None:
        self._tree = list(np.zeros((ranks + 1, count), np.int32))
        self._tied = list(np.zeros((ranks + 1, count), np.int32))
        self.total = np.zeros(count, np.int32)

    def add(self, rank: int, weight: NDArray[np.int32]) -> None:
        self.total += weight
        self._tied[rank] += weight
        while rank < len(self._tree):
            self._tree[rank] += weight
            rank += rank & -rank

    def half_credits(self, rank: int) -> NDArray[np.int32]:
        """Two for each patient of lower risk, and one for each of the same."""
        lower, node = np.zeros_like(self.total), rank - 1
        while node:
            lower += self._tree[node]
            node -= node & -node
        credits: NDArray[np.int32] = 2 * lower + self._tied[rank]
        return credits
