"""Segments a field once and gathers every family's features."""

from sgh_build.instruments.pixels import all_missing
from sgh_build.instruments.segmentation import segment, unsegmentable
from sgh_build.instruments.staining import other_stain
from sgh_build.instruments.tissue import TISSUE
from sgh_build.instruments.tissue.appearance import stain_features, texture_features
from sgh_build.instruments.tissue.glands import composition_features, gland_features
from sgh_build.instruments.tissue.nuclei import nuclear_features
from sgh_build.instruments.tissue.stroma import stroma_features
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import LabelMap, Rgb, Values


class TissueFeatures:
    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        self._um_per_px = um_per_px

    def measure(self, rgb: Rgb, label_map: LabelMap | None = None) -> Values:
        if missing := unsegmentable(rgb, self._um_per_px) or other_stain(rgb):
            return all_missing(TISSUE, missing)
        field = segment(rgb, self._um_per_px)
        values = {
            **nuclear_features(field),
            **gland_features(field, self._um_per_px),
            **stroma_features(field),
            **stain_features(field),
            **texture_features(field, rgb),
            **composition_features(field),
        }
        return {metric.name: values[metric.name] for metric in TISSUE.metrics}
