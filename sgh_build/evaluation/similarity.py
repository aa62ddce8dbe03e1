"""Near-copies within an arm."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sgh_build.evaluation.metrics import column, median_of
from sgh_build.evaluation.result import Row, Similarity

NEAR_COPY_SSIM = 0.75
"""The SGH programme's bound on two finals."""


def nearest_neighbours(thumbnails: NDArray[np.uint8]) -> list[int]:
    """For each of two or more rows of pixels, the other row that correlates best with it."""
    # The sums are whole numbers below 2⁵³, so they are exact, and ties break alike on every machine.
    pixels = thumbnails.astype(np.float64)
    sums = pixels.sum(axis=1)
    covariances = pixels.shape[1] * (pixels @ pixels.T) - np.outer(sums, sums)
    scores = covariances / np.sqrt(np.maximum(covariances.diagonal(), 1))
    np.fill_diagonal(scores, -np.inf)
    return [int(it) for it in scores.argmax(axis=1)]


def similarity(rows: Sequence[Row]) -> Similarity | None:
    if (median := median_of(rows, "nearest_ssim")) is None:
        return None
    return Similarity(
        median=median,
        highest=max(column(rows, "nearest_ssim")),
        near_copies=[
            row.id for row in rows if row.twin or row.values.get("nearest_ssim", 0) >= NEAR_COPY_SSIM
        ],
    )
