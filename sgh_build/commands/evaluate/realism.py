"""How well some images pass for real fields, judged on the envelope's features."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from sgh_build.commands.evaluate.comparisons import Floats, estimate, resamples
from sgh_build.commands.evaluate.metrics import SHARE_DECIMALS
from sgh_build.commands.evaluate.result import Estimate, Realism, SweepRow
from sgh_build.commands.evaluate.sweep import by_category, share
from sgh_build.instruments import FEATURES

_FOLDS = 5
LEAST_UNITS_A_SIDE = 10
"""The fewest for an interval. With five, an arm would seem unlike its own population one time in eight."""
NEIGHBOURS = 3
"""The k of improved precision and recall (Kynkäänniemi et al. 2019)."""
RIDGE = 1.0
"""The penalty, against weights that sum to 1. It is strong, since there are more features than fields."""

_NAMES = [metric.name for metric in FEATURES]
_LEAST_SPREADS = np.array([metric.tolerance for metric in FEATURES])


def realism(own: Sequence[SweepRow], real: Sequence[SweepRow]) -> Realism:
    """Return a classifier's AUC, and the precision and recall, of some images against real fields.

    Only the categories that both sides have are used, and each is judged against its own real fields.
    """
    own, real = ([row for row in rows if has_features(row)] for rows in (own, real))
    real_by_category = by_category(real)
    rows: list[SweepRow] = []
    blocks, is_own, precise, recalled = [], list[bool](), list[bool](), list[bool]()
    for category, images in by_category(own).items():
        if fields := real_by_category.get(category):
            rows += [*images, *fields]
            is_own += [True] * len(images) + [False] * len(fields)
            blocks.append(_standardised([*images, *fields]))
            if min(len(images), len(fields)) > NEIGHBOURS:
                own_features, real_features = np.split(blocks[-1], [len(images)])
                precise += covered(own_features, by=real_features)
                recalled += covered(real_features, by=own_features)
    auc = _auc(rows, np.concatenate(blocks), np.array(is_own)) if rows else None
    return Realism(auc=auc, precision=share(precise), recall=share(recalled))


def has_features(row: SweepRow) -> bool:
    """Say whether at least half of the tissue features could be measured."""
    return 2 * len(row.values.keys() & _NAMES) >= len(_NAMES)


def _standardised(rows: Sequence[SweepRow]) -> Floats:
    """Return z-scores of shape (rows, features), with 0 for a missing value.

    Real and synthetic rows are treated alike, so the scaling favours neither side.
    """
    values = np.array([[row.values.get(name, np.nan) for name in _NAMES] for row in rows])
    present = ~np.isnan(values)
    counts = np.maximum(present.sum(axis=0), 1)
    offsets = np.where(present, values - np.nansum(values, axis=0) / counts, 0)
    return np.asarray(offsets / np.maximum(np.sqrt((offsets**2).sum(axis=0) / counts), _LEAST_SPREADS))


def covered(points: Floats, *, by: Floats) -> list[bool]:
    """Say for each point whether it lies within the distance from some point of `by` to its kth neighbour."""
    radii = np.sort(_squared_distances(by, by), axis=1)[:, NEIGHBOURS]
    return [any(row) for row in (_squared_distances(points, by) <= radii).tolist()]


def _squared_distances(first: Floats, second: Floats) -> Floats:
    distances = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
    return np.asarray(distances.round(6))  # so that equal points tie


def ridge_scores(train: Floats, labels: NDArray[np.bool_], weights: Floats, test: Floats) -> Floats:
    """Return a ridge classifier's scores for `test`. It has no intercept, since only their order counts."""
    weights = weights / weights.sum()
    centred = train - weights @ train
    weighted = centred.T * weights
    return np.asarray(
        test @ np.linalg.solve(weighted @ centred + RIDGE * np.eye(train.shape[1]), weighted @ labels)
    )


def _unit(row: SweepRow) -> str:
    """Name the group that stays within one fold: a slide with what it donated, or a seed's cuts."""
    seed = row.fields.get("seed")
    if row.slide:
        return f"slide {row.slide.casefold()}"
    return f"seed {row.category} {seed}" if seed else f"{row.split or 'image'} {row.id}"


def _auc(rows: Sequence[SweepRow], features: Floats, is_own: NDArray[np.bool_]) -> Estimate | None:
    """Estimate the AUC by cross-validation.

    It is taken over pairs of an image and a real field of one category that lie in the same test fold.
    """
    names = [_unit(row) for row in rows]
    # Dealt out in order of side and category, so that each fold gets its share of every one.
    order = dict.fromkeys(
        name for *_, name in sorted(zip(is_own, (row.category for row in rows), names, strict=True))
    )
    places = {name: place for place, name in enumerate(order)}
    units = np.array([places[name] for name in names])
    categories = np.unique([row.category for row in rows], return_inverse=True)[1]
    cells = 2 * categories + is_own
    fewest = min(len(set(compress(names, side))) for side in (is_own, ~is_own))
    folds = _folds(units, cells)
    wins, pairs = np.zeros((2, len(places), len(places)))
    for fold in range(folds.max() + 1):
        test = folds == fold
        if len(set(is_own[~test].tolist())) < 2:
            continue
        weights = 1 / np.bincount(cells[~test])[cells[~test]]
        scores = ridge_scores(features[~test], is_own[~test], weights, features[test]).round(9)
        alike = categories[test][:, None] == categories[test]
        own, real = np.nonzero(alike & np.outer(is_own[test], ~is_own[test]))
        where = units[test][own], units[test][real]
        np.add.at(pairs, where, 1)
        np.add.at(wins, where, (np.sign(scores[own] - scores[real]) + 1) / 2)
    if not pairs.any():
        return None
    resampled = _resampled(wins, pairs) if fewest >= LEAST_UNITS_A_SIDE else np.empty(0)
    return estimate(float(wins.sum() / pairs.sum()), resampled, fewest, SHARE_DECIMALS)


def _folds(units: NDArray[np.int64], cells: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return each row's fold. There are few enough folds for each to hold a pair of every category."""
    smallest = min(len(set(units[cells == cell].tolist())) for cell in set(cells.tolist()))
    return units % min(_FOLDS, max(2, smallest))


def _resampled(wins: Floats, pairs: Floats) -> Floats:
    """Return the share of wins for each bootstrap draw of units. The classifiers are not trained again."""
    drawn = resamples(len(wins))
    cells = drawn + len(wins) * np.arange(len(drawn))[:, None]
    counts = np.bincount(cells.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.float64)
    won, total = (((counts @ matrix) * counts).sum(axis=1) for matrix in (wins, pairs))
    return np.asarray(won[total > 0] / total[total > 0])
