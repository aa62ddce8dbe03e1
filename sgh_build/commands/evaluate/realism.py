"""How well some images pass for real fields, judged on the envelope's features."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from sgh_build.commands.evaluate.comparisons import Floats, estimate, resamples
from sgh_build.commands.evaluate.result import SHARE_DECIMALS, Estimate, Realism, SweepRow, by_category, share
from sgh_build.instruments import FEATURES

FOLDS = 5
LEAST_UNITS_A_SIDE = 10
"""For an interval. With five, it would part an arm from its own population one time in eight."""
NEIGHBOURS = 3
"""The k of improved precision and recall (Kynkäänniemi et al. 2019)."""
RIDGE = 1.0
"""The penalty, against weights that sum to 1. It is strong, since there are more features than fields."""

_NAMES = [metric.name for metric in FEATURES]
_LEAST_SPREADS = np.array([metric.tolerance for metric in FEATURES])


def realism(own: Sequence[SweepRow], real: Sequence[SweepRow]) -> Realism:
    """Only the categories that both sides have are used, and each is judged against its own real fields."""
    own, real = ([row for row in rows if has_features(row)] for rows in (own, real))
    real_by_category = by_category(real)
    rows: list[SweepRow] = []
    blocks, is_own, precise, recalled = [], list[bool](), list[bool](), list[bool]()
    for category, images in by_category(own).items():
        if fields := real_by_category.get(category):
            rows += [*images, *fields]
            is_own += [True] * len(images) + [False] * len(fields)
            blocks.append(standardised([*images, *fields]))
            if min(len(images), len(fields)) > NEIGHBOURS:
                made, found = np.split(blocks[-1], [len(images)])
                precise += covered(made, by=found)
                recalled += covered(found, by=made)
    auc = _auc(rows, np.concatenate(blocks), np.array(is_own)) if rows else None
    return Realism(auc=auc, precision=share(precise), recall=share(recalled))


def has_features(row: SweepRow) -> bool:
    return 2 * len(row.values.keys() & _NAMES) >= len(_NAMES)


def standardised(rows: Sequence[SweepRow]) -> Floats:
    """Rows × features. It never sees which rows are real, so it favours neither side. Missing is 0."""
    values = np.array([[row.values.get(name, np.nan) for name in _NAMES] for row in rows])
    present = ~np.isnan(values)
    counts = np.maximum(present.sum(axis=0), 1)
    offsets = np.where(present, values - np.nansum(values, axis=0) / counts, 0)
    return np.asarray(offsets / np.maximum(np.sqrt((offsets**2).sum(axis=0) / counts), _LEAST_SPREADS))


def covered(points: Floats, *, by: Floats) -> list[bool]:
    """Whether each point is as near to one of the others as that one's own kth neighbour is."""
    radii = np.sort(_squared_distances(by, by), axis=1)[:, NEIGHBOURS]
    return [any(row) for row in (_squared_distances(points, by) <= radii).tolist()]


def _squared_distances(first: Floats, second: Floats) -> Floats:
    distances = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
    return np.asarray(distances.round(6))  # so that equal points tie


def ridge_scores(train: Floats, labels: NDArray[np.bool_], weights: Floats, test: Floats) -> Floats:
    """A ridge classifier's scores, without the intercept that no ranking needs."""
    weights = weights / weights.sum()
    centred = train - weights @ train
    weighted = centred.T * weights
    return np.asarray(
        test @ np.linalg.solve(weighted @ centred + RIDGE * np.eye(train.shape[1]), weighted @ labels)
    )


def _unit(row: SweepRow) -> str:
    """Related images stay on one side of a split: a slide with what it donated, and a seed's cuts."""
    seed = row.fields.get("seed")
    if row.slide:
        return f"slide {row.slide.casefold()}"
    return f"seed {row.category} {seed}" if seed else f"{row.split or 'image'} {row.id}"


def _auc(rows: Sequence[SweepRow], features: Floats, is_own: NDArray[np.bool_]) -> Estimate | None:
    """Over pairs of an image and a real field of one category, which the same model scored unseen."""
    names = [_unit(row) for row in rows]
    # Dealt out in order of side and category, so that each fold gets its share of every one.
    order = dict.fromkeys(
        name for *_, name in sorted(zip(is_own, (it.category for it in rows), names, strict=True))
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
        made, found = np.nonzero(alike & np.outer(is_own[test], ~is_own[test]))
        where = units[test][made], units[test][found]
        np.add.at(pairs, where, 1)
        np.add.at(wins, where, (np.sign(scores[made] - scores[found]) + 1) / 2)
    if not pairs.any():
        return None
    resampled = _resampled(wins, pairs) if fewest >= LEAST_UNITS_A_SIDE else np.empty(0)
    return estimate(float(wins.sum() / pairs.sum()), resampled, fewest, SHARE_DECIMALS)


def _folds(units: NDArray[np.int64], cells: NDArray[np.int64]) -> NDArray[np.int64]:
    """No more folds than the smallest category has units on a side, or some would hold no pair."""
    smallest = min(len(set(units[cells == cell].tolist())) for cell in set(cells.tolist()))
    return units % min(FOLDS, max(2, smallest))


def _resampled(wins: Floats, pairs: Floats) -> Floats:
    """The share of wins when units are drawn again. The classifiers are not trained again."""
    drawn = resamples(len(wins))
    cells = drawn + len(wins) * np.arange(len(drawn))[:, None]
    counts = np.bincount(cells.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.float64)
    won, total = (((counts @ it) * counts).sum(axis=1) for it in (wins, pairs))
    return np.asarray(won[total > 0] / total[total > 0])
