"""The stain and texture of an image, as a few numbers for each cell of 128 px. A tile averages its cells."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.base.compiling import compiled
from sgh_build.parts.interfaces import Rgb

Floats: TypeAlias = NDArray[np.floating]
Integers: TypeAlias = NDArray[np.integer]

CELL_PX = 128
FEATURES = 73
_BOX = 4

_LEVELS = np.arange(257.0)
_PERCENTILES = np.array([0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99])
_RANK_EDGES = np.array([0, 0.03, 0.12, 0.35, 0.65, 0.88, 0.97, 1])
"""Part a cell's pixels by their rank in lightness."""
_LEVELS_IN_BAND = 32
_PRIOR_PIXELS = 20
"""A band of lightness with fewer pixels than this takes mostly the cell's mean colour."""
_OCTAVES = 3
_NOISE_VARIANCE = 0.02
"""Keeps the logarithm of a flat channel's variance finite."""

_GLASS_FROM = 230  # in OpenCV's lightness, of 0 to 255
_LEAST_TISSUE = 0.25
_LEAST_CONTRAST = 4  # between the 1st and the 99th percentile of lightness


@dataclass(frozen=True)
class Tiles:
    """The squares of an image that show tissue.

    Attributes
    ----------
    table : array
        A row for each tile: its x, y, width and height, and then its features.
    """

    table: Floats

    def __len__(self) -> int:
        return len(self.table)

    @property
    def boxes(self) -> Integers:
        return self.table[:, :_BOX].astype(np.int32)

    @property
    def features(self) -> Floats:
        return self.table[:, _BOX:]


def describe(rgb: Rgb) -> Floats:
    """Return rows × columns × `FEATURES`, with NaN for a cell that shows no tissue."""
    tops, lefts = map(_starts, rgb.shape[:2])
    cells = np.full((len(tops), len(lefts), FEATURES), np.nan, np.float32)
    for row, top in enumerate(tops):
        for column, left in enumerate(lefts):
            features = _cell_features(rgb[top : top + CELL_PX, left : left + CELL_PX])
            if features is not None:
                cells[row, column] = features
    return cells


def tiles_of(cells: Floats, shape: tuple[int, ...], span: int) -> Tiles:
    """Return every square of `span` × `span` cells of which half show tissue. A narrow image gives less.

    `shape` is that of the image that the cells describe.
    """
    if not cells.size:
        return Tiles(np.empty((0, _BOX + FEATURES), np.float32))
    down, across = (min(span, count) for count in cells.shape[:2])
    tissue = np.isfinite(cells[..., :1])
    each = np.concatenate([tissue, np.where(tissue, cells, 0)], axis=-1)
    summed = np.lib.stride_tricks.sliding_window_view(each, (down, across), axis=(0, 1)).sum(axis=(3, 4))
    rows, columns = np.nonzero(2 * summed[..., 0] >= down * across)
    tops, lefts = map(_starts, shape[:2])
    x, y, kept = lefts[columns], tops[rows], summed[rows, columns]
    boxes = [x, y, lefts[columns + across - 1] + CELL_PX - x, tops[rows + down - 1] + CELL_PX - y]
    return Tiles(np.column_stack([*boxes, kept[:, 1:] / kept[:, :1]]).astype(np.float32))


def _starts(length: int) -> Integers:
    """Spread cells evenly over a side. They overlap, or leave gaps, where it is no multiple of theirs."""
    count = (length + CELL_PX // 2) // CELL_PX if length >= CELL_PX else 0
    spare = length - CELL_PX
    return np.array([spare // 2]) if count == 1 else np.arange(count) * spare // max(1, count - 1)


def _cell_features(rgb: Rgb) -> Floats | None:
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)  # In integers, so it is the same on every processor.
    below, colours = _cumulative(lab)
    pixels = CELL_PX**2
    percentiles = np.array([np.interp(_PERCENTILES * pixels, sums, _LEVELS) for sums in below])
    contrast = percentiles[0, -1] - percentiles[0, 0]
    if below[0, _GLASS_FROM] < _LEAST_TISSUE * pixels or contrast < _LEAST_CONTRAST:
        return None
    return np.concatenate([percentiles.ravel(), *_stain_curves(colours, below[0]), _texture(lab)])


@compiled()
def _cumulative(lab: NDArray[Any]) -> tuple[Floats, Floats]:
    """Count the pixels below each level of each channel, and sum a and b below each level of lightness."""
    sums = np.zeros((5, len(_LEVELS)), np.int64)
    pixels = lab.reshape(-1, 3)
    for place in range(len(pixels)):
        lightness, a, b = pixels[place, 0], pixels[place, 1], pixels[place, 2]
        sums[0, lightness + 1] += 1
        sums[1, a + 1] += 1
        sums[2, b + 1] += 1
        sums[3, lightness + 1] += a
        sums[4, lightness + 1] += b
    for level in range(1, len(_LEVELS)):
        for kind in range(5):
            sums[kind, level] += sums[kind, level - 1]
    # The slope makes each count rise strictly, so that it can be inverted.
    return sums[:3].astype(np.float64) + _LEVELS * 1e-6, sums[3:].astype(np.float64)


def _stain_curves(colours: Floats, darker: Floats) -> list[Floats]:
    """The mean colour at each lightness, which follows the stain and the scanner more than the tissue.

    It is taken both in fixed bands of lightness, and in bands that hold fixed shares of the pixels.
    `darker` counts the pixels below each level, and `colours` sums their two channels of colour.
    """
    pixels, edges = CELL_PX**2, slice(None, None, _LEVELS_IN_BAND)
    ranks, counts = _RANK_EDGES * pixels, _steps(darker[edges])
    by_level = (_steps(colours[:, edges]) + _PRIOR_PIXELS * colours[:, -1:] / pixels) / (
        counts + _PRIOR_PIXELS
    )
    by_rank = _steps(np.array([np.interp(ranks, darker, sums) for sums in colours])) / _steps(ranks)
    return [by_level[0, 1:], by_rank[0], by_level[1, 1:], by_rank[1]]  # Tissue is hardly ever in the first.


def _steps(sums: Floats) -> Floats:
    return sums[..., 1:] - sums[..., :-1]


def _texture(lab: NDArray[Any]) -> Floats:
    """The matrix logarithm of the channels' covariance, in the whole cell and in each of three octaves.

    The finest octave is left out: it shows a generator's decoder and a file's compression, not the slide.
    """
    whole = lab.astype(np.float32)
    mean = np.array(cv2.mean(lab), np.float64)[:3]
    covariances: list[Floats] = [_mean_products(whole) - np.outer(mean, mean)]
    level = cv2.pyrDown(whole)
    for _ in range(_OCTAVES):
        coarser = cv2.pyrDown(level)
        covariances.append(_mean_products(level - cv2.pyrUp(coarser)))
        level = coarser
    values, axes = np.linalg.eigh(np.array(covariances) + _NOISE_VARIANCE * np.eye(3))
    logarithms: Floats = (axes * np.log(values)[:, None]) @ axes.transpose(0, 2, 1)
    return logarithms[:, (0, 0, 0, 1, 1, 2), (0, 1, 2, 1, 2, 2)].ravel()


@compiled()
def _mean_products(band: NDArray[Any]) -> Floats:
    """Return the mean product of each two of three channels."""
    pixels = band.reshape(-1, 3)
    xx = xy = xz = yy = yz = zz = 0.0
    for place in range(len(pixels)):
        x, y, z = np.float64(pixels[place, 0]), np.float64(pixels[place, 1]), np.float64(pixels[place, 2])
        xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
    means: Floats = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]) / len(pixels)
    return means
