"""The stain and texture of an image, as a few numbers for each cell of 128 px. A tile averages its cells."""

from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.interfaces import Arrays, Rgb

Floats: TypeAlias = NDArray[np.floating]
Integers: TypeAlias = NDArray[np.integer]

CELL_PX = 128
FEATURES = 73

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
    features : array
        A row for each tile.
    boxes : array
        Each tile's x, y, width and height.
    """

    features: Floats
    boxes: Integers


def describe(rgb: Rgb) -> Arrays:
    """Return `cells`, rows × columns × `FEATURES` with NaN for no tissue, and the image's `size`."""
    height, width = rgb.shape[:2]
    tops, lefts = _starts(height), _starts(width)
    cells = np.full((len(tops), len(lefts), FEATURES), np.nan, np.float32)
    for row, top in enumerate(tops):
        for column, left in enumerate(lefts):
            features = _cell_features(rgb[top : top + CELL_PX, left : left + CELL_PX])
            if features is not None:
                cells[row, column] = features
    return {"cells": cells, "size": np.array([width, height])}


def tiles_of(description: Arrays, span: int) -> Tiles:
    """Return every square of `span` × `span` cells of which half show tissue. A narrow image gives less."""
    cells, (width, height) = np.asarray(description["cells"]), description["size"]
    if not cells.size:
        return Tiles(np.empty((0, FEATURES), np.float32), np.empty((0, 4), np.int32))
    down, across = (min(span, count) for count in cells.shape[:2])
    squares = np.lib.stride_tricks.sliding_window_view(cells, (down, across), axis=(0, 1))
    with_tissue = np.isfinite(squares[:, :, 0]).sum(axis=(2, 3))
    rows, columns = np.nonzero(2 * with_tissue >= down * across)
    features = np.nansum(squares[rows, columns], axis=(2, 3)) / with_tissue[rows, columns, None]
    tops, lefts = _starts(height), _starts(width)
    x, y = lefts[columns], tops[rows]
    boxes = [x, y, lefts[columns + across - 1] + CELL_PX - x, tops[rows + down - 1] + CELL_PX - y]
    return Tiles(features.astype(np.float32), np.stack(boxes, axis=1).astype(np.int32))


def _starts(length: int) -> Integers:
    """Spread cells evenly over a side. They overlap, or leave gaps, where it is no multiple of theirs."""
    count = (length + CELL_PX // 2) // CELL_PX if length >= CELL_PX else 0
    spare = length - CELL_PX
    return np.array([spare // 2]) if count == 1 else np.arange(count) * spare // max(1, count - 1)


def _cell_features(rgb: Rgb) -> Floats | None:
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)  # In integers, so it is the same on every processor.
    counts = np.array([cv2.calcHist([lab], [channel], None, [256], [0, 256]).ravel() for channel in range(3)])
    # The slope makes each sum rise strictly, so that it can be inverted.
    below = np.pad(counts.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0))) + np.arange(257) * 1e-6
    pixels = CELL_PX**2
    percentiles = np.array([np.interp(_PERCENTILES * pixels, sums, np.arange(257)) for sums in below])
    contrast = percentiles[0, -1] - percentiles[0, 0]
    if below[0, _GLASS_FROM] < _LEAST_TISSUE * pixels or contrast < _LEAST_CONTRAST:
        return None
    return np.concatenate([percentiles.ravel(), *_stain_curves(lab, below[0]), _texture(lab)])


def _stain_curves(lab: NDArray[np.generic], darker: Floats) -> list[Floats]:
    """The mean colour at each lightness, which follows the stain and the scanner more than the tissue.

    It is taken both in fixed bands of lightness, and in bands that hold fixed shares of the pixels.
    `darker` counts the pixels below each level.
    """
    lightness, pixels = lab[..., 0].ravel().astype(np.intp), CELL_PX**2
    ranks, curves = _RANK_EDGES * pixels, []
    for channel in (1, 2):
        sums = np.zeros(257)
        np.bincount(lightness, lab[..., channel].ravel(), minlength=256).cumsum(out=sums[1:])
        in_bands, counts = np.diff(sums[::_LEVELS_IN_BAND]), np.diff(darker[::_LEVELS_IN_BAND])
        by_level = (in_bands + _PRIOR_PIXELS * sums[-1] / pixels) / (counts + _PRIOR_PIXELS)
        by_rank = np.diff(np.interp(ranks, darker, sums)) / np.diff(ranks)
        curves += [by_level[1:], by_rank]  # Tissue is hardly ever in the darkest band.
    return curves


def _texture(lab: NDArray[np.generic]) -> Floats:
    """The matrix logarithm of the channels' covariance, in the whole cell and in each of three octaves.

    The finest octave is left out: it shows a generator's decoder and a file's compression, not the slide.
    """
    whole = lab.astype(np.float32)
    bands, level = [cv2.subtract(whole, np.array(cv2.mean(whole)))], cv2.pyrDown(whole)
    for _ in range(_OCTAVES):
        coarser = cv2.pyrDown(level)
        bands.append(level - cv2.pyrUp(coarser))
        level = coarser
    samples = [band.reshape(-1, 3).astype(np.float64) for band in bands]
    covariances = np.array([rows.T @ rows / len(rows) for rows in samples])
    values, axes = np.linalg.eigh(covariances + _NOISE_VARIANCE * np.eye(3))
    logarithms: Floats = (axes * np.log(values)[:, None]) @ axes.transpose(0, 2, 1)
    return logarithms[:, (0, 0, 0, 1, 1, 2), (0, 1, 2, 1, 2, 2)].ravel()
