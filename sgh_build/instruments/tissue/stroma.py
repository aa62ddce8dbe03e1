"""The stroma's nuclei and the run of its fibres."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.pixels import grey
from sgh_build.instruments.segmentation import Segmentation
from sgh_build.instruments.segmentation.masks import Mask
from sgh_build.instruments.segmentation.stains import blurred
from sgh_build.instruments.segmentation.view import MAP_UM, VIEW_UM, resampled
from sgh_build.instruments.tissue.summaries import area_um2, long_axes, per_mm2, too_few, too_little, unless
from sgh_build.parts.interfaces import Missing, Tissue, Values

CELL_PX = round(8 / MAP_UM)
MIN_ALIGNMENT = 0.02
"""Below this the fibres' mean direction is chance."""


def stroma_features(field: Segmentation) -> Values:
    stroma = field.compartments == Tissue.STROMA
    count = field.nuclei.certainty[~field.in_epithelium].sum()
    nuclei = field.nuclei.where(field.nuclei.likely & ~field.in_epithelium)
    return {
        **unless(
            too_little(stroma, "stroma"), stromal_nuclei_per_mm2=lambda: per_mm2(count, area_um2(stroma))
        ),
        **unless(
            too_few(len(nuclei), "stromal nuclei"),
            stromal_nuclear_area=lambda: np.median(nuclei.areas_um2),
            stromal_nuclear_elongation=lambda: np.median(long_axes(nuclei.polygons)[0]),
        ),
        **_fibres(field, stroma),
    }


def _fibres(field: Segmentation, stroma: Mask) -> Values:
    plane = blurred(resampled(grey(field.view), VIEW_UM, MAP_UM), 0.6)
    dx, dy = (cv2.Scharr(plane, cv2.CV_16S, *axis).astype(np.int32) * stroma for axis in ((1, 0), (0, 1)))

    def cells(values: NDArray[Any]) -> NDArray[np.int64]:
        rows = np.add.reduceat(values, np.arange(0, values.shape[1], CELL_PX), axis=1, dtype=np.int64)
        return np.asarray(np.add.reduceat(rows, np.arange(0, len(rows), CELL_PX)))

    # The gradient at twice its angle, negated, points along a fibre. The 1 keeps a flat cell from 0/0.
    axes = (cells(dy * dy - dx * dx) - 2j * cells(dx * dy)) / (cells(dx * dx + dy * dy) + 1)
    weights = cells(stroma)
    overall = (axes * weights).sum() / max(weights.sum(), 1)
    missing = too_little(stroma, "stroma")
    return {
        **unless(
            missing,
            fibre_coherence=lambda: np.average(abs(axes), weights=weights),
            fibre_alignment=lambda: abs(overall),
        ),
        **unless(
            missing or (Missing("the fibres have no direction") if abs(overall) < MIN_ALIGNMENT else None),
            fibre_angle=lambda: field.orientation.undo_angle(float(np.angle(overall, deg=True)) / 2),
        ),
    }
