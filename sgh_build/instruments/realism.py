"""How a set of images compares with real tissue, from one vector for each image.

The figures are the kernel distance (Bińkowski et al. 2018), the Fréchet distance (Heusel et al. 2017),
precision and recall (Kynkäänniemi et al. 2019), and density and coverage (Naeem et al. 2020). Each is taken
within a category, and the categories count equally, so that their mix plays no part.

Intervals come from a jackknife. The patients are dealt into folds, and each figure is computed from all the
images and then without each fold in turn. The neighbourhoods keep their radii while a fold is out.

Pairs of vectors are visited in blocks, so memory grows with the number of images and not with its square.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.statistics import JACKKNIFE_FOLDS, jackknife_margin
from sgh_build.instruments import LEAST_PATIENTS, NEIGHBOURS, REALISM
from sgh_build.parts.interfaces import Missing

_BLOCK = 256
"""A block of this many vectors against as many stays in the processor's cache."""

_KEPT = np.vstack([np.ones(JACKKNIFE_FOLDS), 1 - np.eye(JACKKNIFE_FOLDS)])
"""Replicates × folds: 1 where a replicate keeps a fold. The first keeps them all."""

_JITTER = 1e-9
"""Added to the variances, so that a covariance has a root even if a feature is constant."""

_SHARES = ("precision", "recall", "coverage")

Floats: TypeAlias = NDArray[np.float64]
_Replicates: TypeAlias = Floats
"""A figure from all the images, and then without each fold."""

Labels: TypeAlias = Sequence[tuple[str, str]]
"""For each image, its category and its group. Images of one group, such as a patient, are related."""


@dataclass(frozen=True)
class Figure:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


def comparable_categories(own: Labels, real: Labels) -> list[str] | Missing:
    """Return the categories in which both sides have enough images, or why there are too few in all."""
    own_groups, real_groups = _groups_by_category(own), _groups_by_category(real)
    categories = [
        category
        for category, groups in sorted(real_groups.items())
        if len(groups) > NEIGHBOURS and len(set(groups)) > 1 and len(set(own_groups.get(category, ()))) > 1
    ]
    if _count_groups(real, list(real_groups)) < LEAST_PATIENTS:
        return Missing(f"it takes training references of H&E from {LEAST_PATIENTS} patients")
    if _count_groups(own, list(own_groups)) < LEAST_PATIENTS:
        return Missing(f"it takes images of H&E from {LEAST_PATIENTS} different patients, donors or seeds")
    if min(_count_groups(side, categories) for side in (own, real)) < LEAST_PATIENTS:
        return Missing(
            f"too few lie in categories with two unrelated images and {NEIGHBOURS + 1} training references"
        )
    return categories


def _groups_by_category(labels: Labels) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for category, group in labels:
        groups.setdefault(category, []).append(group)
    return groups


def _count_groups(labels: Labels, categories: Sequence[str]) -> int:
    return len({group for category, group in labels if category in categories})


class RealTissue:
    """Real fields that sets are compared with. What depends on them alone is computed once."""

    def __init__(self, vectors: Floats, labels: Labels) -> None:
        """`vectors` is images × features, with entries of about 1 in size."""
        self._labels = labels
        self._folds = _dealt(labels, {})
        self._clouds = _clouds(vectors, labels, self._folds)

    def compare(self, vectors: Floats, labels: Labels) -> tuple[list[str], dict[str, Figure | Missing]]:
        """Return the categories that were compared, and each metric of `REALISM` or why it is missing."""
        categories = comparable_categories(labels, self._labels)
        if isinstance(categories, Missing):
            return [], {metric.name: categories for metric in REALISM.metrics}
        clouds = _clouds(vectors, labels, _dealt(labels, self._folds))
        by_category = [_replicates(clouds[category], self._clouds[category]) for category in categories]
        units = min(_count_groups(side, categories) for side in (labels, self._labels))
        return categories, {
            metric.name: _figure(metric.name, [found[metric.name] for found in by_category], units)
            for metric in REALISM.metrics
        }


def _dealt(labels: Labels, earlier: Mapping[str, int]) -> dict[str, int]:
    """Deal the groups into folds, category by category. One that was dealt `earlier` keeps its fold."""
    folds = dict(earlier)
    for _, group in sorted(set(labels)):
        folds.setdefault(group, len(folds) % JACKKNIFE_FOLDS)
    return folds


def _figure(name: str, by_category: Sequence[_Replicates | Missing], units: int) -> Figure | Missing:
    if missing := next((found for found in by_category if isinstance(found, Missing)), None):
        return missing
    value, *without_each = np.mean(np.array(by_category), axis=0).tolist()
    margin = jackknife_margin(without_each, units)
    if not name.endswith("_distance") and value in (0, 1):
        # Where all the images agree, the jackknife sees no doubt. A further patient might still differ.
        margin = max(margin, 1 - 0.025 ** (1 / units))
    lowest, highest = -np.inf if name == "kernel_distance" else 0, 1 if name in _SHARES else np.inf
    return Figure(value, max(value - margin, lowest), min(value + margin, highest))


class _Cloud:
    """One side's vectors of one category."""

    def __init__(self, vectors: Floats, folds: NDArray[np.int64]) -> None:
        self.vectors = np.asarray(vectors, np.float64)
        self.size, self.width = vectors.shape
        self.in_fold = np.eye(JACKKNIFE_FOLDS)[folds]
        """Images × folds."""
        self.counts = _KEPT @ self.in_fold.sum(axis=0)
        """The images in each replicate."""
        self._half_norms = (np.einsum("ij,ij->i", self.vectors, self.vectors) + self.width) / 2

    def blocks(self, other: "_Cloud") -> Iterator[tuple[slice, slice, Floats, Floats]]:
        """Yield rows, columns, half the squared distances and the kernel, which is yet to be scaled.

        Against itself, the blocks below the diagonal are left out.
        """
        for top in range(0, self.size, _BLOCK):
            for left in range(top if other is self else 0, other.size, _BLOCK):
                rows, columns = slice(top, top + _BLOCK), slice(left, left + _BLOCK)
                products = self.vectors[rows] @ other.vectors[columns].T
                products += self.width
                kernel = products * products
                kernel *= products
                distances = np.subtract(self._half_norms[rows, None], products, out=products)
                distances += other._half_norms[columns]
                yield rows, columns, distances, kernel

    @cached_property
    def within(self) -> tuple[Floats, _Replicates]:
        """Each image's radius, in the unit of `blocks`, and the mean kernel of two different images."""
        nearest = np.full((self.size, NEIGHBOURS), np.inf)
        sums = np.zeros((JACKKNIFE_FOLDS, JACKKNIFE_FOLDS))
        for rows, columns, distances, kernel in self.blocks(self):
            if rows == columns:
                np.fill_diagonal(distances, np.inf)
                kernel = np.triu(kernel, 1)
            else:
                _keep_nearest(nearest[columns], distances.T)
            _keep_nearest(nearest[rows], distances)
            sums += self.in_fold[rows].T @ kernel @ self.in_fold[columns]
        return nearest[:, -1], _mean(_kept_sums(sums), self.counts * (self.counts - 1) / 2)

    def gaussians(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield each replicate's mean and covariance, or those of the whole if it has too little left."""
        centre = self.vectors.mean(axis=0)
        parts = [self.vectors[members > 0] - centre for members in self.in_fold.T]
        scatter = sum(part.T @ part for part in parts)
        for part in (parts[0][:0], *parts):
            left_out = part if len(part) < self.size - 1 else part[:0]
            count = self.size - len(left_out)
            shift = -left_out.sum(axis=0) / count
            yield (
                centre + shift,
                (scatter - left_out.T @ left_out - count * np.outer(shift, shift)) / (count - 1),
            )

    def share(self, flags: NDArray[np.bool_] | Floats) -> _Replicates:
        """Return each replicate's mean, over the images that it keeps, of images × replicates values."""
        return _mean(((flags.T @ self.in_fold) * _KEPT).sum(axis=1), self.counts)


def _clouds(vectors: Floats, labels: Labels, folds: Mapping[str, int]) -> dict[str, _Cloud]:
    categories = np.array([category for category, _ in labels])
    fold_of = np.array([folds[group] for _, group in labels], np.int64)
    return {
        category: _Cloud(vectors[categories == category], fold_of[categories == category])
        for category in set(categories.tolist())
    }


def _keep_nearest(nearest: Floats, distances: Floats) -> None:
    """Merge a block's distances into each row's smallest so far, whose largest stays last."""
    # After the first blocks, few rows find a nearer neighbour.
    rows = np.flatnonzero(distances.min(axis=1) < nearest[:, -1])
    merged = np.hstack([nearest[rows], distances[rows]])
    nearest[rows] = np.partition(merged, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS]


def _kept_sums(by_folds: Floats) -> _Replicates:
    """Sum a table of folds × folds over the pairs of folds that each replicate keeps."""
    return np.asarray(((_KEPT @ by_folds) * _KEPT).sum(axis=1))


def _mean(sums: _Replicates, counts: _Replicates) -> _Replicates:
    """Divide the two. A replicate that has nothing left takes the value of the whole."""
    return np.where(counts > 0, sums / np.maximum(counts, 1), sums[0] / counts[0])


def _replicates(own: _Cloud, real: _Cloud) -> dict[str, _Replicates | Missing]:
    (own_radii, own_kernel), (real_radii, real_kernel) = own.within, real.within
    sums = np.zeros((JACKKNIFE_FOLDS, JACKKNIFE_FOLDS))
    # Each counts, for every image of one side, the images of the other by fold.
    real_around_own = np.zeros_like(own.in_fold)
    own_around_real, own_inside_real = np.zeros_like(real.in_fold), np.zeros_like(real.in_fold)
    for rows, columns, distances, kernel in own.blocks(real):
        own_folds, real_folds = own.in_fold[rows], real.in_fold[columns]
        sums += own_folds.T @ kernel @ real_folds
        inside_real = (distances < real_radii[columns]).astype(np.float64)
        real_around_own[rows] += inside_real @ real_folds
        own_inside_real[columns] += inside_real.T @ own_folds
        own_around_real[columns] += (distances < own_radii[rows, None]).T @ own_folds

    between = _mean(_kept_sums(sums), own.counts * real.counts)
    around_own = real_around_own @ _KEPT.T
    return {
        "kernel_distance": (own_kernel + real_kernel - 2 * between) / own.width**3,
        "frechet_distance": _frechet(own, real),
        "precision": own.share(around_own > 0),
        "recall": real.share(own_around_real @ _KEPT.T > 0)
        if own.size > NEIGHBOURS
        else Missing(f"it takes {NEIGHBOURS + 1} images in each category"),
        "density": _mean(own.share(around_own), real.counts) * real.size / NEIGHBOURS,
        "coverage": real.share(own_inside_real @ _KEPT.T > 0),
    }


def _frechet(own: _Cloud, real: _Cloud) -> _Replicates | Missing:
    if min(own.size, real.size) <= own.width:
        return Missing(f"it takes more images than features ({own.width:,}), on both sides of each category")
    distances = []
    for (mean, covariance), (real_mean, real_covariance) in zip(
        own.gaussians(), real.gaussians(), strict=True
    ):
        # The product of the covariances has the eigenvalues of this symmetric matrix, which are found sooner.
        root = np.linalg.cholesky(real_covariance + _JITTER * np.eye(real.width))
        shared = np.sqrt(np.maximum(np.linalg.eigvalsh(root.T @ covariance @ root), 0)).sum()
        distances.append(
            ((mean - real_mean) ** 2).sum() + covariance.trace() + real_covariance.trace() - 2 * shared
        )
    return np.maximum(distances, 0)
