"""The `lumen_layout` instrument: how well the lumina found in an image overlap those of its label map."""

import numpy as np

from sgh_build.instruments import LUMEN_LAYOUT
from sgh_build.instruments.pixels import all_missing, other_stain
from sgh_build.instruments.segmentation import segment, unsegmentable
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import LabelMap, Missing, Rgb, Tissue, Values

_FLAT_COLOURS = {
    Tissue.BACKGROUND: (244, 243, 245),
    Tissue.LUMEN: (244, 243, 245),
    Tissue.EPITHELIUM: (165, 130, 190),
    Tissue.STROMA: (228, 150, 185),
    Tissue.VACUOLE: (236, 228, 238),
    Tissue.EPITHELIAL_NUCLEUS: (85, 55, 130),
    Tissue.STROMAL_NUCLEUS: (85, 55, 130),
}
"""Colours in which the label map itself is drawn and segmented, to give the best attainable overlap."""


class LumenLayout:
    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        self._um_per_px = um_per_px

    def measure(self, rgb: Rgb, label_map: LabelMap | None = None) -> Values:
        if label_map is None:
            return all_missing(LUMEN_LAYOUT, Missing("the image has no label map"))
        if missing := unsegmentable(rgb, self._um_per_px) or other_stain(rgb) or _unusable(label_map, rgb):
            return all_missing(LUMEN_LAYOUT, missing)
        drawing = np.array([_FLAT_COLOURS[kind] for kind in Tissue], np.uint8).take(label_map, axis=0)
        return {"layout_iou": self._iou(rgb, label_map), "layout_iou_ceiling": self._iou(drawing, label_map)}

    def _iou(self, rgb: Rgb, label_map: LabelMap) -> float:
        """Return the intersection over union, 0 to 1, of the segmented lumina and the label map's."""
        field = segment(rgb, self._um_per_px)
        kinds, asked = field.full_size(field.compartments), label_map == Tissue.LUMEN
        # A lumen that opens to the field's edge reads as background. Only the map can tell the two apart.
        found = (kinds == Tissue.LUMEN) | ((kinds == Tissue.BACKGROUND) & (label_map != Tissue.BACKGROUND))
        return float(np.count_nonzero(found & asked) / np.count_nonzero(found | asked))


def _unusable(label_map: LabelMap, rgb: Rgb) -> Missing | None:
    """Return why a label map cannot be compared with an image, or None if it can."""
    if label_map.shape != rgb.shape[:2]:
        return Missing("the label map and the image differ in size")
    if label_map.max() > max(Tissue):
        return Missing(
            f"the label map holds the value {label_map.max()}; the highest label is {max(Tissue):d}"
        )
    if not (label_map == Tissue.LUMEN).any():
        return Missing("the label map has no lumen")
    return None
