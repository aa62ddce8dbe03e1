"""Divides the map into epithelium, stroma, lumina, vacuoles and background."""

import cv2
import numpy as np

from sgh_build.instruments.segmentation.masks import Mask, grown
from sgh_build.instruments.segmentation.view import MAP_UM
from sgh_build.parts.interfaces import LabelMap, Tissue

MIN_LUMEN_UM2 = 100.0
MIN_LINING = 0.5
MAX_CUT_UM, MAX_CUT_SHARE = 200.0, 0.35
"""A space that the field's edge cuts is a lumen if epithelium lines it and the cut is this short, in itself
and as a share of the space's outline."""


def compartments(epithelium: Mask, spaces: Mask) -> LabelMap:
    count, labels, stats, _ = cv2.connectedComponentsWithStats(spaces.view(np.uint8), connectivity=4)
    shore = spaces & grown(~spaces, MAP_UM)
    shore_length = np.bincount(labels[shore], minlength=count)
    lined = np.bincount(labels[shore & epithelium], minlength=count) > MIN_LINING * shore_length
    cut = np.bincount(np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]), minlength=count)
    small = stats[:, cv2.CC_STAT_AREA] * MAP_UM**2 < MIN_LUMEN_UM2
    short_cut = cut < np.minimum(MAX_CUT_UM / MAP_UM, MAX_CUT_SHARE * (cut + shore_length))
    enclosed = (cut == 0) | (lined & short_cut)
    kinds = np.select(
        [small & lined, small, enclosed], [Tissue.VACUOLE, Tissue.STROMA, Tissue.LUMEN], Tissue.BACKGROUND
    )
    tissue = np.where(epithelium, np.uint8(Tissue.EPITHELIUM), np.uint8(Tissue.STROMA))
    return np.where(spaces, kinds.astype(np.uint8).take(np.asarray(labels, np.intp)), tissue)
