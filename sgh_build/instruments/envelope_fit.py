"""Fits the envelope's Gaussian with scikit-learn.

There are fewer fields than features, so the scores are first reduced to a few principal components.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.covariance import MinCovDet

from sgh_build.instruments import FEATURES, MIN_COMPONENTS, EnvelopeParameters
from sgh_build.instruments.envelope import FeatureScale, GaussianShape, compress
from sgh_build.instruments.pixels import Floats
from sgh_build.parts.declaration import Metric
from sgh_build.parts.interfaces import Features

_DECIMALS = 6
_SKEWED_UNITS = ("per mm²", "µm", "µm²", "share", "optical density")
"""Features in these units are seldom negative and vary tenfold, so they are compressed before scoring."""
_MIN_RELATIVE_SPREAD = 0.02
_MIN_SPREAD_TOLERANCES = 5
"""A feature that barely varies among few fields must not turn a rounding into a distance."""
_FIELDS_PER_COMPONENT = 4
_SUPPORT = 0.85
_JITTER = 1e-3
"""MinCovDet fails on identical fields. This much seeded noise parts them and moves nothing else."""
_MIN_RESIDUAL_VARIANCE = 0.1
_FOLDS = 12


def fit_shape(train: Sequence[Features], parameters: EnvelopeParameters) -> GaussianShape:
    """Fit a robust Gaussian to the features of the training fields. Its numbers are rounded for storage."""
    scales = _scales(train)
    scores = np.array([[scale.score(row.get(scale.name)) for scale in scales] for row in train])
    count = min(max(len(train) // _FIELDS_PER_COMPONENT, MIN_COMPONENTS), parameters.max_components)
    mean, components = _principal_components(scores, count)
    residual_variance = max(
        _cross_validated_residual(scores, count, _folds(train, count)) / (len(scales) - count),
        _MIN_RESIDUAL_VARIANCE,
    )

    reduced = (scores - mean) @ components.T
    reduced += np.random.RandomState(parameters.seed).normal(0, _JITTER, reduced.shape)
    robust = MinCovDet(support_fraction=_SUPPORT, random_state=parameters.seed).fit(reduced)
    # No component may be judged more strictly than the directions that were dropped as too slight.
    variances, axes = np.linalg.eigh(robust.covariance_)
    covariance = (axes * np.maximum(variances, residual_variance)) @ axes.T
    return GaussianShape(
        scales=scales,
        mean=_rounded(mean),
        components=_rounded(components),
        centre=_rounded(robust.location_),
        covariance=_rounded(covariance),
        residual_variance=_rounded(residual_variance),
    )


def _scales(train: Sequence[Features]) -> list[FeatureScale]:
    """Return a scale for each feature that at least half of the fields have."""
    columns = (
        (metric, [value for row in train if (value := row.get(metric.name)) is not None])
        for metric in FEATURES
    )
    return [_scale(metric, values, len(train)) for metric, values in columns if 2 * len(values) >= len(train)]


def _scale(metric: Metric, values: Sequence[float], fields: int) -> FeatureScale:
    typical = float(np.median(values))
    least = max(_MIN_RELATIVE_SPREAD * abs(typical), _MIN_SPREAD_TOLERANCES * metric.tolerance)
    knee = _rounded(max(np.mean(np.abs(values)) / 2, least)) if metric.unit in _SKEWED_UNITS else None
    column = np.array([compress(value, knee) for value in values])
    median = np.median(column)
    # The mean deviation is steadier than the median one in a handful of fields, and 0 only if all agree.
    spread = np.sqrt(np.pi / 2) * np.abs(column - median).sum() / (len(column) - 1)
    return FeatureScale(
        name=metric.name,
        knee=knee,
        median=_rounded(median),
        spread=_rounded(max(spread, compress(typical + least, knee) - compress(typical, knee))),
        always_present=len(values) == fields,
    )


def _principal_components(scores: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the mean of fields × features scores, and their first `count` axes as rows."""
    mean = scores.mean(axis=0)
    components = np.linalg.svd(scores - mean, full_matrices=False)[2][:count]
    # LAPACK may give either sign, so each component's largest entry is made positive.
    largest = np.take_along_axis(components, np.abs(components).argmax(axis=1, keepdims=True), axis=1)
    return mean, components * np.sign(largest)


def _folds(train: Sequence[Features], count: int) -> NDArray[np.int_]:
    """Return each field's fold. A patient's fields share one, if the rest can give `count` components.

    They resemble one another, so across folds they would make a new patient seem nearer than one is.
    """
    numbers: dict[float | None, int] = {}
    by_patient = np.array([numbers.setdefault(row.get("patient"), len(numbers)) for row in train]) % _FOLDS
    return (
        by_patient if len(train) - np.bincount(by_patient).max() > count else np.arange(len(train)) % _FOLDS
    )


def _cross_validated_residual(scores: Floats, count: int, folds: NDArray[np.int_]) -> float:
    """Return the median squared distance of a field from components that were fitted without its fold."""
    residuals = []
    for fold in np.unique(folds):
        unseen = folds == fold
        mean, components = _principal_components(scores[~unseen], count)
        offsets = scores[unseen] - mean
        residuals.extend(((offsets - offsets @ components.T @ components) ** 2).sum(axis=1))
    return float(np.median(residuals))


def _rounded(values: Any) -> Any:
    return (np.round(values, _DECIMALS) + 0.0).tolist()
