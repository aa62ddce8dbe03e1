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
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.statistics import draws, ends
from sgh_build.base.values import Bootstrap

Counts: TypeAlias = NDArray[np.uint16]
"""Enough for twice the most patients that a study may have."""

_DRAWS_AT_ONCE = 2_000


@dataclass(frozen=True, slots=True)
class Patient:
    """One patient's predicted risk and observed outcome."""

    risk: Decimal
    """Higher expects an earlier event."""
    time: Decimal
    event: bool


def harrell_c(patients: Sequence[Patient]) -> Fraction | None:
    """Return Harrell's C exactly, or None if no pair of patients is comparable."""
    [[halves], [possible]] = _count_pairs(patients, np.ones((len(patients), 1), np.uint16))
    return Fraction(int(halves), int(possible)) if possible else None


def bootstrap_interval(patients: Sequence[Patient], plan: Bootstrap) -> tuple[Fraction, Fraction] | None:
    """Return the bootstrap interval of C from the draws that have a comparable pair, or None if none has."""
    counts = bootstrap_counts(patients, plan)
    halves, possible = counts[:, counts[1] > 0]
    if not len(halves):
        return None
    order = np.argsort(halves / possible, kind="stable")
    lower, upper = (
        Fraction(int(halves[order[end]]), int(possible[order[end]])) for end in ends(len(order), plan)
    )
    return lower, upper


def bootstrap_counts(patients: Sequence[Patient], plan: Bootstrap) -> NDArray[np.int64]:
    """Return a 2 × draws array: the half credits earned, and those possible. Their ratio is a draw's C."""
    weights = _weights(len(patients), plan)
    groups = range(0, plan.draws, _DRAWS_AT_ONCE)
    return np.hstack([_count_pairs(patients, weights[:, start : start + _DRAWS_AT_ONCE]) for start in groups])


def _weights(units: int, plan: Bootstrap) -> Counts:
    """Return a patients × draws array of how often each patient was drawn."""
    weights, done = np.empty((units, plan.draws), np.uint16), 0
    for batch in draws(units, plan):
        cells = batch + units * np.arange(len(batch))[:, None]
        drawn = np.bincount(cells.ravel(), minlength=batch.size).reshape(batch.shape)
        weights[:, done : done + len(batch)] = drawn.T
        done += len(batch)
    return weights


def _count_pairs(patients: Sequence[Patient], weights: Counts) -> NDArray[np.int64]:
    rank_of = {
        risk: rank for rank, risk in enumerate(sorted({patient.risk for patient in patients}), start=1)
    }
    followed = _Followed(len(rank_of), weights.shape[1])
    halves, pairs = np.zeros((2, weights.shape[1]), np.int64)
    # Of those who share a time, the censored enter before the events are counted, and the events after.
    order = sorted(
        (-patient.time, patient.event, rank_of[patient.risk], index) for index, patient in enumerate(patients)
    )
    for (_, event), together in groupby(order, key=lambda key: key[:2]):
        group = [(rank, weights[index]) for _, _, rank, index in together]
        for rank, weight in group if event else ():
            wide = weight.astype(np.uint32)
            halves += wide * followed.half_credits(rank)
            pairs += wide * followed.total
        for rank, weight in group:
            followed.add(rank, weight)
    return np.stack([halves, 2 * pairs])


class _Followed:
    """For each draw, the weight of the patients who have entered, by the rank of their risk."""

    def __init__(self, ranks: int, count: int) -> None:
        self._tree = list(np.zeros((ranks + 1, count), np.uint16))
        self._tied = list(np.zeros((ranks + 1, count), np.uint16))
        self.total = np.zeros(count, np.uint16)

    def add(self, rank: int, weight: Counts) -> None:
        self.total += weight
        self._tied[rank] += weight
        while rank < len(self._tree):
            self._tree[rank] += weight
            rank += rank & -rank

    def half_credits(self, rank: int) -> Counts:
        """Return two credits for each patient of lower risk, and one for each of the same risk."""
        lower, node = np.zeros_like(self.total), rank - 1
        while node:
            lower += self._tree[node]
            node -= node & -node
        credits: Counts = 2 * lower + self._tied[rank]
        return credits
