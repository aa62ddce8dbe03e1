"""One segmentation of a field: background, lumina, epithelium, stroma and nuclei."""

from sgh_build.instruments.segmentation.field import Segmentation, segment, unsegmentable

__all__ = ["Segmentation", "segment", "unsegmentable"]
