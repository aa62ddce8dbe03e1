"""Fits the envelope's Gaussian with scikit-learn.

There are fewer fields than features, so the scores are first reduced to a few principal components.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.covariance import MinCovDet

from sgh_build.instruments import MIN_COMPONENTS, EnvelopeParameters
from sgh_build.instruments.envelope import GaussianShape
from sgh_build.instruments.feature_scales import feature_scales, rounded, standard_scores
from sgh_build.instruments.pixels import Floats
from sgh_build.parts.interfaces import Features

_FIELDS_PER_COMPONENT = 4
_SUPPORT = 0.85
_JITTER = 1e-3
"""MinCovDet fails on identical fields. This much seeded noise parts them and moves nothing else."""
_MIN_RESIDUAL_VARIANCE = 0.1
_FOLDS = 12


def fit_shape(train: Sequence[Features], parameters: EnvelopeParameters) -> GaussianShape:
    """Fit a robust Gaussian to the features of the training fields. Its numbers are rounded for storage."""
    scales = feature_scales(train)
    scores = standard_scores(scales, train)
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
        mean=rounded(mean),
        components=rounded(components),
        centre=rounded(robust.location_),
        covariance=rounded(covariance),
        residual_variance=rounded(residual_variance),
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
