"""Draws a segmentation over its field, so that a user can see what was counted."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from sgh_build.instruments.pixels import Mask
from sgh_build.instruments.segmentation import Segmentation
from sgh_build.parts.interfaces import Rgb, Tissue

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
_AREAS = {
    Tissue.BACKGROUND: ("background", (150, 150, 150)),
    Tissue.LUMEN: ("lumen", (86, 180, 233)),
    Tissue.EPITHELIUM: ("epithelium", (230, 159, 0)),
    Tissue.STROMA: ("stroma", (204, 121, 167)),
    Tissue.VACUOLE: ("vacuole", (0, 114, 178)),
}
LINES = {
    "epithelial nucleus": (255, 240, 66),
    "stromal nucleus": (0, 255, 255),
    "doubtful nucleus": (255, 255, 255),
    "gland ring": (0, 0, 0),
}
_TINT = 0.3
_LEGEND_PAPER = (210, 210, 210)
_PIXELS_PER_LINE_WIDTH = 1500


def draw_segmentation(rgb: Rgb, segmentation: Segmentation) -> Rgb:
    """Return a copy of the field with compartments tinted, nuclei and rings outlined, and a legend below."""
    colours = np.array([_AREAS[tissue][1] for tissue in sorted(_AREAS)], np.uint8)
    tints = colours[segmentation.full_size(segmentation.compartments)]
    drawn = np.asarray(cv2.addWeighted(rgb, 1 - _TINT, tints, _TINT, 0), np.uint8)

    width = max(rgb.shape) // _PIXELS_PER_LINE_WIDTH + 1
    labels, nuclei = segmentation.label_map(), _edges(segmentation.nucleus_labels(), width)
    rings = segmentation.full_size(segmentation.rings.interior.view(np.uint8))
    for name, line in (
        ("gland ring", _edges(rings, width + 1)),
        ("doubtful nucleus", _edges(segmentation.doubtful_labels(), 1)),
        ("epithelial nucleus", nuclei & (labels == Tissue.EPITHELIAL_NUCLEUS)),
        ("stromal nucleus", nuclei & (labels == Tissue.STROMAL_NUCLEUS)),
    ):
        drawn[line] = LINES[name]
    return np.vstack([drawn, _legend(rgb.shape[1])])


def _edges(labels: NDArray[np.integer], width: int) -> Mask:
    """Return the outermost `width` pixels of each labelled region."""
    spread = cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2 * width + 1,) * 2))
    return np.asarray((spread > 0) & (labels > 0))


def _legend(width: int) -> Rgb:
    size = max(12, width // 70)
    font = ImageFont.load_default(size)
    entries = [(*area, True) for area in _AREAS.values()] + [(*line, False) for line in LINES.items()]
    legend = Image.new("RGB", (width, 2 * size * len(entries) + 2 * size), _LEGEND_PAPER)
    pen = ImageDraw.Draw(legend)
    x = y = size // 2
    for name, colour, filled in entries:
        length = round(2.5 * size + pen.textlength(name, font))
        if x > size and x + length > width:
            x, y = size // 2, y + 3 * size // 2
        pen.rectangle((x, y, x + size, y + size), colour if filled else None, colour, max(2, size // 6))
        pen.text((x + 1.4 * size, y + size / 2), name, "black", font, anchor="lm")
        x += length
    return np.asarray(legend)[: y + 3 * size // 2]
