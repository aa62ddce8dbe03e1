"""The `texture-variety` instrument: whether a canvas carries one texture all over.

Real tissue changes from region to region. Where one texture fills the canvas, neighbouring cells still
differ, but every region averages out to the same, whether or not anything repeats exactly.
"""

from itertools import pairwise

import cv2
import numpy as np

from sgh_build.instruments import TEXTURE_VARIETY
from sgh_build.instruments.pixels import Floats, all_missing, gaussian_blur, unmeasurable
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import LabelMap, Missing, Rgb, Values

_CELLS = 48
"""Along the shorter side."""
_CELL_PX = 4
_REGION_CELLS = 12
_BAND_SIGMAS_PX = (1, 2, 4)
_MIN_SIDE_PX = 128
_RIDGE = 0.02
"""Added to each variance, as a share of it, so that a mix of features that barely varies counts little."""
_LEAST_VARIANCE = 1e-8
_DENSITY = -np.log((np.arange(256) + 1) / 256)


class TextureVariety:
    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        pass

    def measure(self, rgb: Rgb, label_map: LabelMap | None = None) -> Values:
        if missing := unmeasurable(rgb):
            return all_missing(TEXTURE_VARIETY, missing)
        if min(rgb.shape[:2]) < _MIN_SIDE_PX:
            return all_missing(TEXTURE_VARIETY, Missing(f"it needs {_MIN_SIDE_PX} px on each side"))
        cells = _cell_features(rgb)
        among_cells = _covariance(cells)
        among_cells += np.diag(_RIDGE * among_cells.diagonal() + _LEAST_VARIANCE)
        kept = np.linalg.eigvals(np.linalg.solve(among_cells, _covariance(_region_means(cells)))).real
        return {"texture_variety": float(np.sqrt(np.maximum(kept, 0)).mean())}


def _cell_features(rgb: Rgb) -> Floats:
    """Return rows × columns × 8: each cell's darkness and pinkness, and their contrast in three bands."""
    rows, columns = (round(_CELLS * side / min(rgb.shape[:2])) for side in rgb.shape[:2])
    small = cv2.resize(rgb, (columns * _CELL_PX, rows * _CELL_PX), interpolation=cv2.INTER_AREA)
    red, green, blue = (_DENSITY.take(channel) for channel in np.moveaxis(np.asarray(small, np.uint8), 2, 0))
    colours = cv2.merge([(red + green + blue) / 3, green - red])
    blurred = [colours, *(gaussian_blur(colours, sigma) for sigma in _BAND_SIGMAS_PX)]
    features = [colours, *(cv2.absdiff(*pair) for pair in pairwise(blurred))]
    return np.dstack([cv2.resize(each, (columns, rows), interpolation=cv2.INTER_AREA) for each in features])


def _region_means(cells: Floats) -> Floats:
    """Return the mean of every square region that lies wholly within the image."""
    means = cv2.blur(cells, (_REGION_CELLS, _REGION_CELLS), anchor=(0, 0))
    return np.asarray(means[: 1 - _REGION_CELLS, : 1 - _REGION_CELLS], np.float64)


def _covariance(features: Floats) -> Floats:
    return np.cov(features.reshape(-1, features.shape[-1]), rowvar=False)
