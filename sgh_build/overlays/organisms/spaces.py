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
_TINTED, _STAINED, _DARK = 0.935, 0.91, 0.62
"""Shares of the glass's green, under which a pixel may be the soft edge of a cell, has stain, and is dark."""
_NUCLEAR = 0.72
"""The share of the glass's red under which a pixel may be a nucleus. Eosin lets red through."""
_SMOOTHING_UM = 0.45
_WISP_UM = 5.5
_NUCLEUS_UM = 1.2
"""Radii: of the noise that is averaged, of a disc too wide for mucus, and of one that a nucleus holds."""
_PINHOLE_UM2 = 6.0
"""Pale cytoplasm has clear specks up to this size."""
_CLEARING_UM = 2.5
"""A rod lies only where a disc of this radius fits between stained things, and so not between fibres."""
_MOST_CRAMPED = 0.45
"""A space in more of which that disc does not fit is loose stroma, or a plug of mucus."""
_CELL_HEIGHT_UM = 48.0
"""The apex of a tall columnar cell is up to this far from a nucleus."""
_SMALLEST_TISSUE_UM2 = 600.0
"""A shed cell or a clump of debris is smaller."""
_NEAR_DOUBT_UM, _FAR_DOUBT_UM = 0.15, 0.6
"""Rods keep this far inside the band. The edge is found where stain starts to show, a little outside it."""
_FRAME_UM = 3.0
"""Kept clear along the image's border, beyond which there may be anything."""
_FARTHEST_PX = 1000
"""Longer distances are cut to this, since single precision cannot hold their squares exactly."""
_WIDEST_KERNEL_PX = 12
"""Past this radius a distance transform is quicker than a dilation. Both give the same."""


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
    """The distance in µm to the tissue's edge."""
    band: Mask
    """Where a rod's axis may pass."""


def find_spaces(rgb: Rgb, um_per_px: float, parameters: OrganismParameters) -> Spaces:
    red, green = (_smooth(rgb[..., channel], um_per_px) for channel in (0, 1))
    glass = _glass(green)
    stained = green < _STAINED * glass
    px_um2 = um_per_px * um_per_px
    solid = _open(~_large_pieces(~stained, _PINHOLE_UM2 / px_um2), _WISP_UM / um_per_px)
    tissue = _large_pieces(solid, _SMALLEST_TISSUE_UM2 / px_um2)
    nuclei = _shrink(red < _NUCLEAR * glass, _NUCLEUS_UM / um_per_px) & tissue
    clear = _open(~stained, _CLEARING_UM / um_per_px)

    gaps = _open(~tissue, _CLEARING_UM / um_per_px)  # a crack does not join a cleft to a lumen
    count, labels, boxes = _pieces(gaps)
    area = boxes[:, cv2.CC_STAT_AREA]
    stained_px, hole_px, cramped_px = (
        np.bincount(labels[mask & gaps], minlength=count)
        for mask in (stained, solid | (green < _DARK * glass), ~clear)
    )
    bright_um2 = (area - stained_px) * px_um2
    qualifies = bright_um2 >= parameters.min_lumen_um2
    qualifies &= (hole_px <= parameters.max_dark_share * area) & (cramped_px <= _MOST_CRAMPED * area)
    qualifies[0] = False  # all that is no gap
    spaces = [
        Space(int(n), tuple(boxes[n, :4].tolist()), float(bright_um2[n])) for n in np.flatnonzero(qualifies)
    ]
    spaces.sort(key=lambda space: (space.box[1], space.box, space.area_um2))

    # The edge lies half a pixel short of the nearest tissue pixel's centre.
    to_tissue = (np.sqrt(_squared_distance(tissue)) - np.float32(0.5)) * np.float32(um_per_px)
    band = to_tissue <= parameters.max_distance_um - _FAR_DOUBT_UM
    near_px = (parameters.min_distance_um + _NEAR_DOUBT_UM) / um_per_px + 0.5
    band &= _shrink(clear & (green >= _TINTED * glass), near_px)
    band &= _near(nuclei, _CELL_HEIGHT_UM, um_per_px)
    frame = round(_FRAME_UM / um_per_px)
    band[:frame] = band[-frame:] = band[:, :frame] = band[:, -frame:] = False
    return Spaces(tuple(spaces), labels, to_tissue, band)


def _smooth(channel: NDArray[np.uint8], um_per_px: float) -> NDArray[np.uint8]:
    side = 2 * int(_SMOOTHING_UM / um_per_px) + 1
    total = cv2.boxFilter(np.ascontiguousarray(channel), cv2.CV_32S, (side, side), normalize=False)
    return (np.asarray(total, np.int32) // (side * side)).astype(np.uint8)


def _glass(green: NDArray[np.uint8]) -> int:
    """The green of the empty slide: the level that the brightest 0.5% of the image reaches."""
    sample = green[::2, ::2].ravel()
    below = np.cumsum(np.bincount(sample, minlength=256))
    return max(_DIMMEST_GLASS, int(np.searchsorted(below, 0.995 * len(sample))))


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
    if radius_px > _WIDEST_KERNEL_PX:
        return _squared_distance(mask) <= radius_px * radius_px
    y, x = np.ogrid[-int(radius_px) : int(radius_px) + 1, -int(radius_px) : int(radius_px) + 1]
    disc = x * x + y * y <= radius_px * radius_px
    return np.asarray(cv2.dilate(mask.view(np.uint8), disc.view(np.uint8))).view(np.bool_)


def _near(mask: Mask, distance_um: float, um_per_px: float) -> Mask:
    """Like `_grow` for a long distance, to within a µm."""
    step = max(1, int(1 / um_per_px))
    near = (
        _squared_distance(mask[::step, ::step]) * (step * um_per_px * step * um_per_px)
        <= distance_um * distance_um
    )
    return near.repeat(step, axis=0).repeat(step, axis=1)[: mask.shape[0], : mask.shape[1]]


def _shrink(mask: Mask, radius_px: float) -> Mask:
    return ~_grow(~mask, radius_px)


def _squared_distance(mask: Mask) -> NDArray[np.float32]:
    """To the nearest pixel of the mask. It is a whole number, so rounding removes OpenCV's last-bit error."""
    distance = np.asarray(
        cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE), np.float32
    )
    np.minimum(distance, _FARTHEST_PX, out=distance)
    return np.rint(np.square(distance, out=distance), out=distance)
