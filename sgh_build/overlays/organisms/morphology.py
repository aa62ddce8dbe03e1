"""Growing and shrinking masks by exact discs, in whole numbers.

OpenCV's time grows with a disc's area, and these loops' with its radius.
So OpenCV is quicker under a radius of about 6 px, and the instruments' small discs use it.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.base.compiling import compiled
from sgh_build.instruments.pixels import Mask


def dilate(mask: Mask, radius_px: float) -> Mask:
    """Return the pixels that are within the radius of one of the mask's."""
    most, reach = int(radius_px * radius_px), int(radius_px)
    heights = np.array([math.isqrt(max(0, most - x * x)) for x in range(-reach, reach + 1)], np.uint16)
    grown = np.zeros(mask.shape, np.bool_)
    _fill_discs(_vertical_distance(np.ascontiguousarray(mask), reach + 1), heights, grown)
    return grown


def erode(mask: Mask, radius_px: float) -> Mask:
    """Return the pixels that are further than the radius from every pixel outside the mask."""
    return ~dilate(~mask, radius_px)


def opened(mask: Mask, radius_px: float) -> Mask:
    """Return the parts of a mask that a disc can reach without leaving it."""
    return dilate(erode(mask, radius_px), radius_px)


def large_pieces(mask: Mask, smallest_px: float) -> Mask:
    """Return the mask without its pieces of a smaller area. Pixels that share a side are one piece."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    kept = np.empty(mask.shape, np.bool_)
    _keep_large(np.asarray(labels, np.int32).ravel(), count, smallest_px, kept.ravel())
    return kept


@compiled()
def _vertical_distance(mask: Mask, farthest: int) -> NDArray[np.uint16]:
    """Return each pixel's distance to the mask in its own column, cut to `farthest`."""
    distance = np.empty(mask.shape, np.uint16)
    last = np.full(mask.shape[1], farthest, np.uint16)
    for y in range(len(mask)):
        inside, row = mask[y], distance[y]
        for x in range(len(row)):
            row[x] = 0 if inside[x] else min(last[x] + 1, farthest)
        last = row
    for y in range(len(mask) - 2, -1, -1):
        row = distance[y]
        for x in range(len(row)):
            row[x] = min(row[x], np.uint16(last[x] + 1))
        last = row
    return distance


@compiled()
def _fill_discs(vertical: NDArray[np.uint16], heights: NDArray[np.uint16], grown: Mask) -> None:
    """Set each pixel whose disc meets the mask. `heights` is how far up and down each of its columns goes."""
    width, reach = vertical.shape[1], len(heights) // 2
    for y in range(len(vertical)):
        for shift in range(max(-reach, 1 - width), min(reach, width - 1) + 1):
            beside, own = vertical[y, max(0, shift) :], grown[y, max(0, -shift) :]
            height = heights[shift + reach]
            for x in range(width - abs(shift)):
                own[x] |= beside[x] <= height


@compiled()
def _keep_large(labels: NDArray[np.int32], count: int, smallest_px: float, kept: Mask) -> None:
    areas = np.zeros(count, np.int64)
    for label in labels:
        areas[np.uint32(label)] += 1
    large = areas >= smallest_px
    large[0] = False  # The background.
    for at in range(len(labels)):
        kept[at] = large[np.uint32(labels[at])]
