"""The Pareto front."""

from collections.abc import Sequence

import numpy as np

from sgh_build.evaluation.metrics import BETTER
from sgh_build.evaluation.result import Values


def costs(values: Values, axes: Sequence[str]) -> list[float]:
    """Lower is better on each. A missing value is the worst: an image with no rings is far from real."""
    return [-BETTER[axis] * values[axis] if axis in values else np.inf for axis in axes]


def on_front(points: Sequence[Values], axes: Sequence[str]) -> list[bool]:
    """Whether no other point is as good on every axis, and better on one."""
    table = np.array([costs(point, axes) for point in points])
    return [
        bool(np.isfinite(own).any() and not ((table <= own).all(axis=1) & (table < own).any(axis=1)).any())
        for own in table
    ]
