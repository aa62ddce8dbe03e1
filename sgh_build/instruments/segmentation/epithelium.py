"""Tells epithelium from stroma by how the nuclei lie: in rings, in rows along a space, or in sheets."""

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.instruments.segmentation import outlines
from sgh_build.instruments.segmentation.masks import Mask, disc, grown, neighbourhood_mean, opened
from sgh_build.instruments.segmentation.nuclei import Nuclei
from sgh_build.instruments.segmentation.stains import UNIT, ZERO, Floats, Stains, ramp
from sgh_build.instruments.segmentation.view import MAP_UM, VIEW_UM, resampled

WALL_UM = 7.0
"""The thickness of a row of nuclei."""

ROW_UM = 6.0
MIN_ROW_COVER = 0.3
NUCLEAR_GAP_UM = 5.0
"""A radius. Gaps between nuclei that are narrower than twice this are no way through a row."""
TALLEST_CELL_UM = 26.0
STEP_UM = 2.0
WIDE_SPACE_UM = 4.0

SHEET_UM = 10.0
LARGE_NUCLEUS_UM2 = (25.0, 45.0)
SMALL_NUCLEUS_WEIGHT = -0.6
BLUE_WEIGHT = 0.5
MIN_SHEET_SCORE = 0.17
LEAST_EXCESS = 0.008
"""Above 0, so that the middle of a wide space, where the excess is 0, is no sheet."""
THINNEST_SHEET_UM = 5.0


def find_epithelium(stains: Stains, nuclei: Nuclei, spaces: Mask, ring_interior: Mask) -> Mask:
    labels = outlines.fill((nuclei.polygons + 0.5) * VIEW_UM / MAP_UM - 0.5, spaces.shape)[0]
    cytoplasm = ring_interior | _lining(_painted(labels, nuclei.certainty), spaces)
    return grown(cytoplasm, WALL_UM) | _sheets(stains, nuclei, labels, spaces)


def _painted(labels: NDArray[np.int32], values: Floats) -> NDArray[np.float32]:
    return np.concatenate([[0], values]).astype(np.float32).take(labels)


def _lining(cover: NDArray[np.float32], spaces: Mask) -> Mask:
    """The band without nuclei that lies between a space and a row of them, at most one cell's height."""
    clear = ~grown(cover >= 0.5, NUCLEAR_GAP_UM)
    rows = grown(neighbourhood_mean(cover, ROW_UM) > MIN_ROW_COVER, NUCLEAR_GAP_UM)
    band = _spread(opened(spaces, WIDE_SPACE_UM), clear) & ~spaces
    return grown(band & _spread(rows, ~spaces), NUCLEAR_GAP_UM)


def _spread(start: Mask, through: Mask) -> Mask:
    """What can be reached from `start` within one cell's height, without leaving `through`."""
    reached, step = start.view(np.uint8), disc(STEP_UM)
    for _ in range(round(TALLEST_CELL_UM / STEP_UM)):
        reached = np.asarray(cv2.dilate(reached, step) & through.view(np.uint8))
    return reached.view(np.bool_)


def _sheets(stains: Stains, nuclei: Nuclei, labels: NDArray[np.int32], spaces: Mask) -> Mask:
    """Where large nuclei crowd together and the tissue is blue. Small ones speak for inflamed stroma."""
    large = ramp(nuclei.areas_um2, *LARGE_NUCLEUS_UM2)
    score = _painted(labels, nuclei.certainty * (large + SMALL_NUCLEUS_WEIGHT * (1 - large)))
    blue = resampled(stains.haematoxylin, VIEW_UM, MAP_UM) / np.float32(UNIT) - ZERO
    excess = (score + BLUE_WEIGHT * np.clip(blue, 0, 1) - MIN_SHEET_SCORE) * ~spaces
    # The excess lies between −2 and 2, and `neighbourhood_mean` takes 0 to 1.
    return opened(neighbourhood_mean(0.5 + excess / 4, SHEET_UM) > 0.5 + LEAST_EXCESS / 4, THINNEST_SHEET_UM)
