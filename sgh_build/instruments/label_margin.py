"""The `label` instrument: how much more an image looks like its own category than like the next.

A linear discriminant of the tissue features is fitted to the training references. It is first tried on
training patients that it has not seen, and a category that it cannot tell from the others gets no value.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from sgh_build.base.text import percent
from sgh_build.instruments import LABEL, MIN_LABEL_PATIENTS
from sgh_build.instruments.feature_scales import (
    FeatureScale,
    feature_scales,
    has_features,
    rounded,
    standard_scores,
)
from sgh_build.instruments.pixels import Floats, Mask, all_missing
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Details, Features, LabelledField, Missing, Values

_SHRINKAGE = 0.2
"""How far the covariance is drawn toward a sphere, since there may be more features than fields."""
_LEAST_VARIANCE = 1e-3
_FOLDS = 10
_LEAST_RECOGNISED = 2 / 3
"""The share of a category's own fields that must be taken for it."""
_MOST_MISTAKEN = 0.2
"""The share of the other categories' fields that may be taken for it: wrong labels that would pass."""
_CHANCE = 0.05


class Boundary(BaseModel):
    """The plane between two categories. `weights` · scores + `offset` is the distance from it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    weights: list[float]
    offset: float


class LabelFit(BaseModel):
    """One category's fit, as a build stores it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    missing: str = ""
    """Why the category has no margin. It then has no boundaries."""
    scales: list[FeatureScale] = []
    boundaries: dict[str, Boundary] = {}
    """By the category on the other side."""
    heldout_fields: int = 0
    heldout_recognised: int = 0
    """Those of the category's held-out fields that have no negative margin."""
    other_heldout_fields: int = 0
    other_heldout_flagged: int = 0
    """Those of the other categories' held-out fields that would have one under this label."""


@dataclass(frozen=True)
class _Fields:
    """References as arrays, with an entry for each."""

    scores: Floats
    categories: NDArray[np.str_]
    groups: NDArray[np.str_]

    @staticmethod
    def of(fields: Sequence[LabelledField], scales: Sequence[FeatureScale]) -> "_Fields":
        return _Fields(
            standard_scores(scales, [field.features for field in fields]),
            np.array([field.category for field in fields], np.str_),
            np.array([field.group for field in fields], np.str_),
        )

    def where(self, chosen: Mask) -> "_Fields":
        return _Fields(self.scores[chosen], self.categories[chosen], self.groups[chosen])

    def weights(self) -> Floats:
        """Return weights by which each patient counts once in each category."""
        units = list(zip(self.categories, self.groups, strict=True))
        counts = Counter(units)
        return np.array([1 / counts[unit] for unit in units])


class LabelMargin:
    """Tells the categories of real fields apart, and measures how clearly an image lies in its own."""

    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        pass

    def fit_among(
        self, category: str, train: Sequence[LabelledField], heldout: Sequence[LabelledField]
    ) -> Details:
        return _fit(category, train, heldout).model_dump(mode="json")

    def apply(self, fit: Details, features: Features) -> tuple[Values, Details]:
        stored = LabelFit.model_validate(fit)
        if stored.missing or not has_features(features):
            reason = stored.missing or "it needs the tissue features of H&E, which the image lacks"
            return all_missing(LABEL, Missing(reason)), {}
        margins = _margins(stored.boundaries, standard_scores(stored.scales, [features]))[0]
        accuracy = stored.model_dump(exclude={"missing", "scales", "boundaries"})
        next_category = list(stored.boundaries)[int(margins.argmin())]
        return {"label_margin": float(margins.min())}, {"next_category": next_category, "accuracy": accuracy}


def _fit(category: str, train: Sequence[LabelledField], heldout: Sequence[LabelledField]) -> LabelFit:
    usable = [field for field in train if has_features(field.features)]
    patients = Counter(name for name, _ in {(field.category, field.group) for field in usable})
    known = {name for name, count in patients.items() if count >= MIN_LABEL_PATIENTS}
    if category not in known or len(known) < 2:
        return LabelFit(
            missing=f"it needs training references of H&E from {MIN_LABEL_PATIENTS} patients, in its "
            "category and in another"
        )
    usable = [field for field in usable if field.category in known]
    scales = feature_scales([field.features for field in usable])
    fields = _Fields.of(usable, scales)
    if doubt := _why_not_separate(category, fields):
        return LabelFit(
            missing=f"the features do not tell real {category} from the other categories ({doubt})"
        )
    boundaries = _boundaries(category, fields)
    unseen = _Fields.of(
        [field for field in heldout if field.category in known and has_features(field.features)], scales
    )
    is_taken, is_own = _is_taken(boundaries, unseen.scores), unseen.categories == category
    return LabelFit(
        scales=scales,
        boundaries=boundaries,
        heldout_fields=int(is_own.sum()),
        heldout_recognised=int((is_own & is_taken).sum()),
        other_heldout_fields=int((~is_own).sum()),
        other_heldout_flagged=int((~is_own & ~is_taken).sum()),
    )


def _boundaries(category: str, fields: _Fields) -> dict[str, Boundary]:
    """Return the plane halfway to each other category, in standard deviations within the categories."""
    weights = fields.weights()
    names, members = np.unique(fields.categories, return_inverse=True)
    shares = (members == np.arange(len(names))[:, None]) * weights
    means = shares @ fields.scores / shares.sum(axis=1, keepdims=True)
    offsets = fields.scores - means[members]
    within = (offsets.T * weights) @ offsets / weights.sum()
    sphere = max(within.diagonal().mean(), _LEAST_VARIANCE) * np.eye(len(within))
    precision = np.linalg.inv((1 - _SHRINKAGE) * within + _SHRINKAGE * sphere)
    centres = dict(zip(names.tolist(), means, strict=True))
    own, boundaries = centres.pop(category), {}
    for name, other in centres.items():
        normal = precision @ (own - other)
        normal /= np.sqrt(max(normal @ (own - other), _LEAST_VARIANCE))
        boundaries[name] = Boundary(weights=rounded(normal), offset=rounded(-normal @ (own + other) / 2))
    return boundaries


def _margins(boundaries: dict[str, Boundary], scores: Floats) -> Floats:
    """Return images × boundaries: how far each image lies on its own category's side."""
    return np.column_stack([scores @ plane.weights + plane.offset for plane in boundaries.values()])


def _is_taken(boundaries: dict[str, Boundary], scores: Floats) -> Mask:
    """Say for each image whether its margin, as it would be recorded, is not negative."""
    return np.asarray(_margins(boundaries, scores).min(axis=1).round(LABEL.metrics[0].decimals) >= 0)


def _why_not_separate(category: str, fields: _Fields) -> str:
    """Try the discriminant on patients that it has not seen. Return how it fails, or "" if it does not."""
    # Dealt out category by category, so that each fold leaves some of every one.
    in_order = dict.fromkeys(group for _, group in sorted(zip(fields.categories, fields.groups, strict=True)))
    places = {group: place % _FOLDS for place, group in enumerate(in_order)}
    folds = np.array([places[group] for group in fields.groups])
    is_taken = np.zeros(len(folds), np.bool_)
    for fold in set(places.values()):
        seen = fields.where(folds != fold)
        if category in seen.categories and len(set(seen.categories)) > 1:
            is_taken[folds == fold] = _is_taken(_boundaries(category, seen), fields.scores[folds == fold])
    weights, is_own = fields.weights(), fields.categories == category
    own, others = (round(weights[side].sum()) for side in (is_own, ~is_own))
    recognised, mistaken = (round(weights[side & is_taken].sum(), 6) for side in (is_own, ~is_own))
    if recognised / own < _LEAST_RECOGNISED:
        return f"they recognise only {percent(recognised / own)} of its training references"
    if mistaken / others > _MOST_MISTAKEN:
        return f"they take {percent(mistaken / others)} of the others' training references for it"
    if _chance_of(round(recognised), own, round(mistaken), others) > _CHANCE:
        return "with so few patients, their success may be chance"
    return ""


def _chance_of(recognised: int, own: int, mistaken: int, others: int) -> float:
    """Return the probability of recognising this many of `own` or more by guessing: Fisher's exact test."""
    taken = recognised + mistaken
    ways = sum(comb(own, hits) * comb(others, taken - hits) for hits in range(recognised, taken + 1))
    return ways / comb(own + others, taken)
