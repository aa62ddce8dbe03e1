"""Divides the map into epithelium, stroma, lumina, vacuoles and background."""

import cv2
import numpy as np

from sgh_build.instruments.segmentation import outlines
from sgh_build.instruments.segmentation.masks import Mask, grown, neighbourhood_mean, opened
from sgh_build.instruments.segmentation.nuclei import Nuclei
from sgh_build.instruments.segmentation.stains import UNIT, ZERO, Stains, ramp
from sgh_build.instruments.segmentation.view import MAP_UM, VIEW_UM, resampled
from sgh_build.parts.interfaces import LabelMap, Tissue

THINNEST_SPACE_UM = 2.0
"""A radius. Narrower clefts belong to the tissue around them."""
MIN_LUMEN_UM2 = 150.0
MAX_OPEN_EDGE = 0.25
MIN_LINING = 0.5
"""A space that the field's edge cuts is a lumen if the cut is short and epithelium lines the rest."""
RING_WALL_UM = 7.0
SHEET_UM = 10.0
LARGE_NUCLEUS_UM2 = (20.0, 40.0)
MIN_SHEET_SCORE = 0.14
LEAST_TISSUE = 0.1
"""Added to the share of tissue nearby, so that a loose cell in a space is no sheet."""
THINNEST_SHEET_UM = 5.0
APICAL_UM = 10.0
"""Tissue this near both a sheet and a space is the cytoplasm on the lumen's side of the nuclei."""


def compartments(stains: Stains, nuclei: Nuclei, pale: Mask, ring_interior: Mask) -> LabelMap:
    spaces = opened(pale, THINNEST_SPACE_UM)
    sheets = _sheets(stains, nuclei, spaces)
    apical = grown(sheets, APICAL_UM) & grown(opened(spaces, 2 * THINNEST_SPACE_UM), APICAL_UM)
    epithelium = sheets | apical | grown(ring_interior, RING_WALL_UM)
    tissue = np.where(epithelium, np.uint8(Tissue.EPITHELIUM), np.uint8(Tissue.STROMA))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(spaces.view(np.uint8), connectivity=4)

    shore = spaces & grown(~spaces, MAP_UM)
    shore_length = np.bincount(labels[shore], minlength=count)
    lined = np.bincount(labels[shore & epithelium], minlength=count) > MIN_LINING * shore_length
    cut = np.bincount(np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]), minlength=count)
    small = stats[:, cv2.CC_STAT_AREA] * MAP_UM**2 < MIN_LUMEN_UM2
    enclosed = (cut == 0) | (lined & (cut < MAX_OPEN_EDGE * (cut + shore_length)))
    kinds = np.select(
        [small & lined, small & (shore_length > 0), enclosed],
        [Tissue.VACUOLE, Tissue.STROMA, Tissue.LUMEN],
        Tissue.BACKGROUND,
    )
    return np.where(spaces, kinds.astype(np.uint8).take(labels), tissue)


def _sheets(stains: Stains, nuclei: Nuclei, spaces: Mask) -> Mask:
    """Where large nuclei crowd together and the tissue is blue. Lymphocytes are too small to count."""
    large = np.concatenate([[0], nuclei.certainty * ramp(nuclei.areas_um2, *LARGE_NUCLEUS_UM2)])
    labels = outlines.fill((nuclei.polygons + 0.5) * VIEW_UM / MAP_UM - 0.5, spaces.shape)[0]
    blue = np.clip(resampled(stains.haematoxylin, VIEW_UM, MAP_UM) / np.float32(UNIT) - ZERO, 0, 1)
    score = neighbourhood_mean((2 * large.astype(np.float32).take(labels) + blue) / 3 * ~spaces, SHEET_UM)
    tissue = neighbourhood_mean(~spaces, SHEET_UM) + LEAST_TISSUE
    return opened(score > MIN_SHEET_SCORE * tissue, THINNEST_SHEET_UM)
