"""One segmentation of a field: background, lumen, epithelium, stroma and nuclei."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from sgh_build.instruments.pixels import unmeasurable
from sgh_build.parts.interfaces import LabelMap, Rgb, Tissue


@dataclass(frozen=True)
class Segmentation:
    tissue: LabelMap
    size: tuple[int, int]

    def label_map(self) -> LabelMap:
        """Each pixel's `Tissue`, at the size of the image."""
        return np.asarray(cv2.resize(self.tissue, self.size, interpolation=cv2.INTER_NEAREST_EXACT))


def segment(rgb: Rgb, um_per_px: float) -> Segmentation:
    """Segment an H&E field. A blank, tiny or greyscale one is all background."""
    size = rgb.shape[1], rgb.shape[0]
    if unmeasurable(rgb):
        return Segmentation(np.zeros((1, 1), np.uint8), size)
    small = cv2.resize(rgb, None, fx=um_per_px / 0.5, fy=um_per_px / 0.5, interpolation=cv2.INTER_AREA)
    ink = cv2.GaussianBlur(255 - small.astype(np.float32), (0, 0), 1.2)
    ink /= np.percentile(ink[::4, ::4, 1], 99) + 1
    pale = cv2.GaussianBlur(ink[..., 1], (0, 0), 2) < 0.25
    nuclei = ink[..., 0] > 0.6
    dense = cv2.GaussianBlur(nuclei.astype(np.float32), (0, 0), 14) > 0.25
    tissue = np.where(dense, Tissue.EPITHELIUM, Tissue.STROMA).astype(np.uint8)
    tissue[pale] = Tissue.BACKGROUND
    tissue[pale & ndimage.binary_fill_holes(~pale)] = Tissue.LUMEN
    tissue[nuclei] = np.where(dense[nuclei], Tissue.EPITHELIAL_NUCLEUS, Tissue.STROMAL_NUCLEUS)
    return Segmentation(tissue, size)
