"""The fit as a build stores it, and the distance that follows from it with NumPy alone."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PositiveFloat

from sgh_build.parts.interfaces import Features

Floats: TypeAlias = NDArray[np.float64]

SOFT_SCORE = 3.0
"""Beyond this a score grows only as its logarithm: real tissue has heavy tails in single features."""
ABSENT_SCORE = 3.0
"""What a feature adds, in standard deviations, when every training field has it and an image does not."""


class Scale(BaseModel):
    """How one feature is brought to a standard score."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    knee: PositiveFloat | None
    """If set, a value is first taken through asinh(value / knee), a logarithm well above the knee."""
    median: float
    spread: PositiveFloat
    always_present: bool

    def score(self, value: float | None) -> float:
        """A missing value counts as the median."""
        if value is None:
            return 0.0
        return SOFT_SCORE * bent((bent(value, self.knee) - self.median) / self.spread, SOFT_SCORE)


class Shape(BaseModel):
    """A Gaussian over standard scores: a robust covariance within a few components, and a sphere outside."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    scales: list[Scale]
    mean: list[float]
    components: list[list[float]]
    centre: list[float]
    covariance: list[list[float]]
    residual_variance: PositiveFloat

    def contributions(self, features: Features) -> Floats:
        """Each feature's part of the squared distance."""
        values = [features.get(scale.name) for scale in self.scales]
        scores = np.array([scale.score(value) for scale, value in zip(self.scales, values, strict=True)])
        components = np.array(self.components)
        offset = scores - self.mean - self.centre @ components
        within = components @ offset
        outside = offset - within @ components
        pull = np.linalg.solve(self.covariance, within) @ components + outside / self.residual_variance
        absent = [
            value is None and scale.always_present for scale, value in zip(self.scales, values, strict=True)
        ]
        return np.asarray(offset * pull + ABSENT_SCORE**2 * np.array(absent))

    def distance(self, features: Features) -> float:
        return float(np.sqrt(max(self.contributions(features).sum(), 0.0)))


class StoredFit(Shape):
    heldout_distances: list[float]
    threshold: float | None
    """The highest of them."""
    train_fields: int
    heldout_fields: int
    unmeasurable_fields: int
    """References of either split that were left out, since they lack most features."""
    seed: int
    scikit_learn: str


def bent(value: float, knee: float | None) -> float:
    return value if knee is None else float(np.arcsinh(value / knee))
