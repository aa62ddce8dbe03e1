"""The `envelope` instrument: how far a field's features lie from those of its category's real fields.

Each feature becomes a standard score, and the distance is the Mahalanobis distance of those scores from a
Gaussian that `envelope_fit` fits to the training references.
"""

from collections.abc import Sequence
from importlib.metadata import version

import numpy as np
from pydantic import BaseModel, ConfigDict, JsonValue, PositiveFloat

from sgh_build.base.errors import BadInput
from sgh_build.instruments import ENVELOPE, FEATURES, MIN_TRAINING_FIELDS, EnvelopeParameters
from sgh_build.instruments.feature_scales import FeatureScale, has_features
from sgh_build.instruments.pixels import Floats, all_missing
from sgh_build.parts.interfaces import Details, Features, Missing, Values

_ABSENT_SCORE = 3.0
"""What a feature adds, in standard deviations, when every training field has it and an image does not."""

_DISTANCE, _PERCENTILE = ENVELOPE.metrics
_TOP_FEATURES = 3
_UNFITTED: Details = {"train_fields": 0}
"""The fit of a category whose references mostly have no tissue features. No image then has a distance."""


class GaussianShape(BaseModel):
    """A Gaussian over standard scores: a robust covariance within a few components, and a sphere outside."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    scales: list[FeatureScale]
    mean: list[float]
    components: list[list[float]]
    """Components × features: the principal axes, as unit vectors."""
    centre: list[float]
    covariance: list[list[float]]
    """Components × components. It and `centre` are in the space of the components."""
    residual_variance: PositiveFloat
    """The variance in every direction that the components leave out."""

    def contributions(self, features: Features) -> Floats:
        """Return each feature's part of the squared distance, in the order of `scales`."""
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
        return np.asarray(offset * pull + _ABSENT_SCORE**2 * np.array(absent))

    def distance(self, features: Features) -> float:
        """Return the Mahalanobis distance of one image's features, in standard deviations."""
        return float(np.sqrt(max(self.contributions(features).sum(), 0.0)))


class StoredFit(GaussianShape):
    """The fit as a build stores it: the Gaussian, and how far the held-out references lie from it."""

    heldout_distances: list[float]
    threshold: float | None
    """The highest held-out distance."""
    train_fields: int
    heldout_fields: int
    unmeasurable_fields: int
    """References of either split that were left out, since they lack most features."""
    seed: int
    scikit_learn: str


class Envelope:
    """Fits a Gaussian to the features of real fields, and measures an image's distance from it."""

    def __init__(self, parameters: EnvelopeParameters, um_per_px: float) -> None:
        self._parameters = parameters

    def fit(self, train: Sequence[Features], heldout: Sequence[Features]) -> Details:
        # Imported here, so that applying a stored fit never loads scikit-learn.
        from sgh_build.instruments.envelope_fit import fit_shape

        usable = sorted(filter(has_features, train), key=_sort_key)
        if len(usable) < MIN_TRAINING_FIELDS <= len(train) and 2 * len(usable) <= len(train):
            # More references of this kind, such as of another stain, would not help.
            return _UNFITTED
        if len(usable) < MIN_TRAINING_FIELDS:
            raise BadInput(
                f"the envelope needs at least {MIN_TRAINING_FIELDS} training references that show H&E "
                f"tissue, and {len(usable)} of {len(train)} do. Add references with split 'train', or take "
                f"{_DISTANCE.name} and {_PERCENTILE.name} out of the rule."
            )
        shape = fit_shape(usable, self._parameters)
        distances = sorted(
            round(shape.distance(row), _DISTANCE.decimals) for row in heldout if has_features(row)
        )
        return StoredFit(
            **dict(shape),
            heldout_distances=distances,
            threshold=max(distances, default=None),
            train_fields=len(usable),
            heldout_fields=len(distances),
            unmeasurable_fields=len(train) + len(heldout) - len(usable) - len(distances),
            seed=self._parameters.seed,
            scikit_learn=version("scikit-learn"),
        ).model_dump(mode="json")

    def apply(self, fit: Details, features: Features) -> tuple[Values, Details]:
        if fit == _UNFITTED or not has_features(features):
            lacking = "the category's training references lack" if fit == _UNFITTED else "the image lacks"
            return all_missing(ENVELOPE, Missing(f"it needs the tissue features of H&E, which {lacking}")), {}
        try:
            stored = StoredFit.model_validate(fit)
            distance = stored.distance(features)
        except ValueError as error:
            raise BadInput("the envelope's stored fit is damaged. Build again to refit it.") from error
        recorded = round(distance, _DISTANCE.decimals)
        percentile: float | Missing = Missing("the category has no held-out references")
        if stored.heldout_distances:
            percentile = 100 * float(np.mean(np.array(stored.heldout_distances) <= recorded))
        details = {
            "top_features": _top_features(stored, features),
            "train_fields": stored.train_fields,
            "heldout_fields": stored.heldout_fields,
        }
        return {_DISTANCE.name: distance, _PERCENTILE.name: percentile}, details


def _sort_key(features: Features) -> list[tuple[bool, float]]:
    """Return a sort key, so that the order of the references' table never changes the fit."""
    return [(features.get(metric.name) is None, features.get(metric.name) or 0.0) for metric in FEATURES]


def _top_features(shape: GaussianShape, features: Features) -> JsonValue:
    """List the features that add most to the distance, each with its share, value and score."""
    contributions = shape.contributions(features)
    shares = np.round(contributions / max(contributions.sum(), 1e-9), 3)
    top: list[JsonValue] = []
    for index in np.argsort(-shares, kind="stable")[:_TOP_FEATURES]:
        scale = shape.scales[index]
        value = features.get(scale.name)
        score = None if value is None else round(scale.score(value), 2)
        top.append({"feature": scale.name, "share": float(shares[index]), "value": value, "score": score})
    return top
