"""Takes the correlation out of features, which lie on an array's last axis."""

from typing import TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from sgh_build.screens.layout.cells import Maps

Matrix: TypeAlias = NDArray[np.float64]

LEAST_DEVIATION = 1e-3
"""Keeps the rounding errors of a constant feature, such as the hue of a grey image, from counting."""
SHRINKAGE = 0.1
"""Added to a correlation matrix, so that small differences between like features are not blown up."""


def covariance(maps: Maps) -> Matrix:
    """About zero."""
    samples = maps.reshape(-1, maps.shape[-1])
    return (samples.T @ samples).astype(np.float64) / len(samples)


def deviation_and_correlation(maps: Maps) -> tuple[Maps, Matrix]:
    together = covariance(maps)
    deviation = np.sqrt(np.diag(together) + LEAST_DEVIATION**2)
    return deviation.astype(np.float32), together / np.outer(deviation, deviation)


def inverse_root(matrix: Matrix, added: float = SHRINKAGE) -> Matrix:
    """The symmetric one, which keeps each channel nearest to its feature."""
    values, vectors = np.linalg.eigh(matrix)
    return cast(Matrix, (vectors / np.sqrt(values + added)) @ vectors.T)


def mixed(maps: Maps, mixing: Matrix) -> Maps:
    return (maps.reshape(-1, len(mixing)) @ mixing.astype(np.float32)).reshape(maps.shape)
