"""The `light` instrument: highlights and colour persistence, both measured in linear light."""

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments import LAGS, LIGHT, LightParameters
from sgh_build.instruments.pixels import all_missing, is_greyscale, unmeasurable
from sgh_build.parts.interfaces import LabelMap, Missing, Rgb, Values

_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92).astype(np.float32)
"""The linear light, from 0 to 1, of each 8-bit sRGB level (IEC 61966-2-1)."""
_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
_CONES = np.array([[0.4002, 0.7076, -0.0808], [-0.2263, 1.1653, 0.0457]]) @ _XYZ
"""The L and M cone responses to linear RGB (Hunt, Pointer and Estévez), scaled so that white is 1."""
_HIGHLIGHT_LUMINANCE = ((70 + 16) / 116) ** 3
"""The relative luminance of a CIE lightness of 70."""
_STRIP_ROWS = 64
"""Rows linearised at once, so that the floats stay in the CPU's cache."""
_MIN_SPREAD = 1e-4
"""A field that varies less than this is flat but for rounding."""


class Light:
    def __init__(self, parameters: LightParameters, um_per_px: float) -> None:
        self._cell_px = max(parameters.cell_um / um_per_px, 1.0)

    def measure(self, rgb: Rgb, label_map: LabelMap | None = None) -> Values:
        if missing := unmeasurable(rgb):
            return all_missing(LIGHT, missing)
        rows, columns = (max(1, round(side / self._cell_px)) for side in rgb.shape[:2])
        highlights, strips = 0, []
        for top in range(0, len(rgb), _STRIP_ROWS):
            linear = cv2.LUT(rgb[top : top + _STRIP_ROWS], _LINEAR)
            highlights += int(np.count_nonzero(cv2.transform(linear, _XYZ[1:2]) >= _HIGHLIGHT_LUMINANCE))
            strips.append(cv2.resize(linear, (columns, len(linear)), interpolation=cv2.INTER_AREA))
        grid = cv2.resize(np.vstack(strips), (columns, rows), interpolation=cv2.INTER_AREA)
        colourless = Missing("it needs colour, and the image is greyscale")
        u, v = (colourless, colourless) if is_greyscale(rgb) else _persistences(grid @ _CONES.T)
        return {"highlight_mass": highlights / rgb[..., 0].size, "persistence_u": u, "persistence_v": v}


def _persistences(cones: NDArray[np.float64]) -> tuple[float | Missing, float | Missing]:
    """Return the persistence of the sum and of the difference of the standardised M and L − M fields.

    `cones` is rows × columns × 2: the L and M response of each cell of the grid.
    """
    if min(cones.shape[:2]) <= max(LAGS):
        small = Missing(f"the grid of colour needs more than {max(LAGS)} cells on each side")
        return small, small
    fields = cones[..., 1], cones[..., 0] - cones[..., 1]
    if min(field.std() for field in fields) < _MIN_SPREAD:
        flat = Missing("the colour does not vary from cell to cell")
        return flat, flat
    medium, opponent = ((field - field.mean()) / field.std() for field in fields)
    return _persistence(medium + opponent), _persistence(medium - opponent)


def _persistence(field: NDArray[np.float64]) -> float | Missing:
    """Return the mean autocorrelation of a zero-mean field at `LAGS`, along both axes: −1 to 1."""
    if field.std() < 100 * _MIN_SPREAD:
        return Missing("the two colour fields vary as one")
    products = []
    for lag in LAGS:
        first = np.concatenate([field[lag:].ravel(), field[:, lag:].ravel()])
        second = np.concatenate([field[:-lag].ravel(), field[:, :-lag].ravel()])
        products.append(2 * (first * second).sum() / ((first**2 + second**2).sum() + _MIN_SPREAD))
    return float(np.mean(products))
