"""Brings the tissue features to standard scores, by their spread among the training references."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PositiveFloat

from sgh_build.instruments import FEATURES
from sgh_build.parts.declaration import Metric
from sgh_build.parts.interfaces import Features

_SOFT_SCORE = 3.0
"""Beyond this a score grows only as its logarithm: real tissue has heavy tails in single features."""
_DECIMALS = 6
_SKEWED_UNITS = ("per mm²", "µm", "µm²", "share", "optical density")
"""Features in these units are seldom negative and vary tenfold, so they are compressed before scoring."""
_MIN_RELATIVE_SPREAD = 0.02
_MIN_SPREAD_TOLERANCES = 5
"""A feature that barely varies among few fields must not turn a rounding into a distance."""


class FeatureScale(BaseModel):
    """How one feature is brought to a standard score."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    knee: PositiveFloat | None
    """If set, a value is first taken through asinh(value / knee), a logarithm well above the knee."""
    median: float
    spread: PositiveFloat
    always_present: bool

    def score(self, value: float | None) -> float:
        """Return a value's standard score, compressed beyond `_SOFT_SCORE`. A missing value scores 0."""
        if value is None:
            return 0.0
        return _SOFT_SCORE * compress((compress(value, self.knee) - self.median) / self.spread, _SOFT_SCORE)


def compress(value: float, knee: float | None) -> float:
    """Return asinh(value / knee), linear near 0 and logarithmic far from it, or `value` without a knee."""
    return value if knee is None else float(np.arcsinh(value / knee))


def has_features(features: Features) -> bool:
    """Return whether an image has at least half of the features."""
    return 2 * sum(features.get(metric.name) is not None for metric in FEATURES) >= len(FEATURES)


def feature_scales(train: Sequence[Features]) -> list[FeatureScale]:
    """Return a scale for each feature that at least half of the fields have."""
    columns = (
        (metric, [value for row in train if (value := row.get(metric.name)) is not None])
        for metric in FEATURES
    )
    return [_scale(metric, values, len(train)) for metric, values in columns if 2 * len(values) >= len(train)]


def _scale(metric: Metric, values: Sequence[float], fields: int) -> FeatureScale:
    typical = float(np.median(values))
    least = max(_MIN_RELATIVE_SPREAD * abs(typical), _MIN_SPREAD_TOLERANCES * metric.tolerance)
    knee = rounded(max(np.mean(np.abs(values)) / 2, least)) if metric.unit in _SKEWED_UNITS else None
    column = np.array([compress(value, knee) for value in values])
    median = np.median(column)
    # The mean deviation is steadier than the median one in a handful of fields, and 0 only if all agree.
    spread = np.sqrt(np.pi / 2) * np.abs(column - median).sum() / (len(column) - 1)
    return FeatureScale(
        name=metric.name,
        knee=knee,
        median=rounded(median),
        spread=rounded(max(spread, compress(typical + least, knee) - compress(typical, knee))),
        always_present=len(values) == fields,
    )


def standard_scores(scales: Sequence[FeatureScale], images: Sequence[Features]) -> NDArray[np.float64]:
    """Return images × features."""
    scores = [[scale.score(features.get(scale.name)) for scale in scales] for features in images]
    return np.array(scores).reshape(len(images), len(scales))


def rounded(values: Any) -> Any:
    """Return a number or an array as the plain numbers that a fit stores."""
    return (np.round(values, _DECIMALS) + 0.0).tolist()
