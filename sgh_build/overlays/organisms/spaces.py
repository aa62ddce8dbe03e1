"""Find the tissue, and the bright spaces beside it.

Mucus and debris also take up stain, so darkness alone does not make tissue. Tissue is thick, comes in large
pieces, and has nuclei near by. All steps are in whole numbers, so that every machine finds the same.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.overlays.organisms import OrganismParameters
from sgh_build.parts.interfaces import Box, Rgb

Mask: TypeAlias = NDArray[np.bool_]

_DIMMEST_GLASS = 205
"""The green of empty glass is taken as no lower, so that a field full of tissue shows no space."""
_STAINED = 0.91
_DARK = 0.62
"""Shares of the glass's green. Under the first a pixel has stain in it, and under the second it is dark."""
_NUCLEAR = 0.72
"""The share of the glass's red under which a pixel may be a nucleus. Eosin lets red through."""
_SMOOTHING_UM = 0.35
_CRACK_UM = 0.6
_WISP_UM = 3.0
_NUCLEUS_UM = 1.2
"""Radii: of the noise that is averaged, the gaps that are closed, and the discs that must fit inside."""
_CLEARING_UM = 2.5
"""A rod lies only where a disc of this radius fits between stained things, and so not between fibres."""
_MOST_CRAMPED = 0.45
"""A space in more of which that disc does not fit is loose stroma, or a plug of mucus."""
_CELL_HEIGHT_UM = 38.0
"""The apex of a tall columnar cell is up to this far from a nucleus."""
_SMALLEST_TISSUE_UM2 = 600.0
"""A shed cell or a clump of debris is smaller."""


@dataclass(frozen=True)
class Space:
    label: int
    box: Box
    area_um2: float


@dataclass(frozen=True)
class Spaces:
    """The bright spaces that qualify, in reading order, and where in them a rod may lie."""

    qualifying: tuple[Space, ...]
    labels: NDArray[np.int32]
    to_tissue: NDArray[np.float32]
    """The distance in µm to the tissue's edge. Infinite where no rod may lie, however near."""


def find_spaces(rgb: Rgb, um_per_px: float, parameters: OrganismParameters) -> Spaces:
    red, green = (_smooth(rgb[..., channel], um_per_px) for channel in (0, 1))
    glass = _glass(green)
    stained = green < _STAINED * glass
    solid = _solid(stained, um_per_px)
    tissue = _large_pieces(solid, _SMALLEST_TISSUE_UM2 / (um_per_px * um_per_px))
    nuclei = _shrink(red < _NUCLEAR * glass, _NUCLEUS_UM / um_per_px) & tissue
    clear = _open(~stained, _CLEARING_UM / um_per_px)

    count, labels, boxes = _pieces(~tissue)
    area = boxes[:, cv2.CC_STAT_AREA]
    stained_px, hole_px, cramped_px = (
        np.bincount(labels[mask & ~tissue], minlength=count)
        for mask in (stained, solid | (green < _DARK * glass), ~clear)
    )
    bright_um2 = (area - stained_px) * (um_per_px * um_per_px)
    qualifies = bright_um2 >= parameters.min_lumen_um2
    qualifies &= (hole_px <= parameters.max_dark_share * area) & (cramped_px <= _MOST_CRAMPED * area)
    qualifies[0] = False  # the tissue itself
    spaces = [Space(int(n), tuple(boxes[n, :4].tolist()), float(bright_um2[n])) for n in np.flatnonzero(qualifies)]
    spaces.sort(key=lambda space: (space.box[1], space.box, space.area_um2))

    # The edge lies half a pixel short of the nearest tissue pixel's centre.
    to_tissue = (np.sqrt(_squared_distance(tissue)) - np.float32(0.5)) * np.float32(um_per_px)
    free = _shrink(clear, parameters.min_distance_um / um_per_px) & _near(nuclei, _CELL_HEIGHT_UM, um_per_px)
    to_tissue[~free] = np.inf
    return Spaces(tuple(spaces), labels, to_tissue)


def _smooth(channel: NDArray[np.uint8], um_per_px: float) -> NDArray[np.uint8]:
    side = 2 * round(_SMOOTHING_UM / um_per_px) + 1
    total = cv2.boxFilter(np.ascontiguousarray(channel), cv2.CV_32S, (side, side), normalize=False)
    return (np.asarray(total, np.int32) // (side * side)).astype(np.uint8)


def _glass(green: NDArray[np.uint8]) -> int:
    """The green of the empty slide: the level that the brightest 0.5% of the image reaches."""
    sample = green[::2, ::2].ravel()
    below = np.cumsum(np.bincount(sample, minlength=256))
    return max(_DIMMEST_GLASS, int(np.searchsorted(below, 0.995 * len(sample))))


def _solid(stained: Mask, um_per_px: float) -> Mask:
    """What is stained and thicker than a wisp, once the cracks between cells are closed."""
    crack, wisp = _CRACK_UM / um_per_px, _WISP_UM / um_per_px
    return _open(~_open(~stained, crack), wisp)


def _large_pieces(mask: Mask, smallest_px: float) -> Mask:
    _, labels, boxes = _pieces(mask)
    large: Mask = boxes[:, cv2.CC_STAT_AREA] >= smallest_px
    return large.take(labels) & mask


def _pieces(mask: Mask) -> tuple[int, NDArray[np.int32], NDArray[Any]]:
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    return count, np.asarray(labels, np.int32), boxes


def _open(mask: Mask, radius_px: float) -> Mask:
    """The parts of a mask that a disc can reach without leaving it."""
    return _grow(_shrink(mask, radius_px), radius_px)


def _grow(mask: Mask, radius_px: float) -> Mask:
    y, x = np.ogrid[-int(radius_px) : int(radius_px) + 1, -int(radius_px) : int(radius_px) + 1]
    disc = x * x + y * y <= radius_px * radius_px
    return np.asarray(cv2.dilate(mask.view(np.uint8), disc.view(np.uint8))).view(np.bool_)


def _near(mask: Mask, distance_um: float, um_per_px: float) -> Mask:
    """Like `_grow` for a long distance, to within a µm."""
    step = max(1, int(1 / um_per_px))
    near = _squared_distance(mask[::step, ::step]) * (step * um_per_px * step * um_per_px) <= distance_um * distance_um
    return near.repeat(step, axis=0).repeat(step, axis=1)[: mask.shape[0], : mask.shape[1]]


def _shrink(mask: Mask, radius_px: float) -> Mask:
    return ~_grow(~mask, radius_px)


def _squared_distance(mask: Mask) -> NDArray[np.float32]:
    """To the nearest pixel of the mask. It is a whole number, so rounding removes OpenCV's last-bit error."""
    distance = np.asarray(
        cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE), np.float32
    )
    return np.rint(np.square(distance, out=distance), out=distance)
