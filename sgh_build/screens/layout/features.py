"""Describes each cell of an image by its colour, texture and grain."""

from functools import cached_property
from itertools import combinations
from typing import cast

import cv2
import numpy as np

from sgh_build.instruments.pixels import magnitude
from sgh_build.parts.interfaces import Rgb
from sgh_build.screens.layout.cells import Cells, Maps

SAMPLES_PER_CELL = 16
"""A cell's side at the finest size that is read."""
FLAT_GRADIENT = 0.5
"""Grey levels per sample. Bare glass stays under it, JPEG noise included."""
NOISE = 0.3
"""Grey levels per sample, added to a gradient so that the noise on glass does not count."""
SURROUNDINGS = 1.5
"""The Gaussian, in samples, over which a sample's surroundings reach."""


def describe(rgb: Rgb, cell_px: int) -> Cells:
    """Describe the whole cells, counted from the top left. The image must hold at least one."""
    rows, columns = rgb.shape[0] // cell_px, rgb.shape[1] // cell_px

    def sampled(image: Rgb | Maps, per_cell: int = 1) -> Maps:
        size = (columns * per_cell, rows * per_cell)
        return cast(Maps, cv2.resize(image, size, interpolation=cv2.INTER_AREA))

    whole = sampled(rgb[: rows * cell_px, : columns * cell_px], SAMPLES_PER_CELL)
    lab = [channel.astype(np.float32) for channel in cv2.split(cv2.cvtColor(whole, cv2.COLOR_RGB2Lab))]
    fine = _Texture(lab[0])
    middle = [_Texture(sampled(channel, SAMPLES_PER_CELL // 2)) for channel in lab]
    coarse = [_Texture(sampled(each.image, SAMPLES_PER_CELL // 4)) for each in middle]
    strengths = [sampled(each.strength) for each in (fine, *coarse, *middle)]
    levels = [  # `Cells.essentials` and `without_stain` rely on this order
        *(sampled(each.image) for each in coarse),
        *(np.log(strength + NOISE) for strength in strengths),
        *(sampled(each.lighter_than_surroundings()) for each in (fine, middle[0], coarse[0])),
        *(sampled(shape) for each in (middle[0], coarse[0]) for shape in each.shapes()),
        *(sampled(one.beside(other)) for size in (middle, coarse) for one, other in combinations(size, 2)),
    ]
    grain = [np.dstack([sampled(part) for part in each.grain]) for each in (fine, middle[0], coarse[0])]
    return Cells(np.dstack(levels), np.stack(grain, axis=-1), strengths[0] > FLAT_GRADIENT)


def without_stain(levels: Maps) -> Maps:
    """From rows of levels, what recolouring leaves: the balance of fine and coarse edges, and the shapes."""
    strengths, shapes = levels[:, [3, 4, 7]], levels[:, 10:19]
    return np.hstack([strengths - strengths.mean(axis=1, keepdims=True), shapes])


class _Texture:
    """One channel at one size. Its measures are ratios, so that the depth of the stain matters little."""

    def __init__(self, image: Maps) -> None:
        self.image = image
        self.across = cast(Maps, cv2.Scharr(image, -1, 1, 0, scale=1 / 32))
        self.down = cast(Maps, cv2.Scharr(image, -1, 0, 1, scale=1 / 32))
        self.strength = magnitude(self.across, self.down)

    @cached_property
    def grain(self) -> tuple[Maps, Maps]:
        """The cosine and sine of twice an edge's direction. All edges above the noise have an equal vote."""
        weight = 1 / (self.strength**2 + 1)
        return (self.across**2 - self.down**2) * weight, 2 * self.across * self.down * weight

    def lighter_than_surroundings(self) -> Maps:
        """A soft sign, whose mean tells dark specks on a light ground from light gaps in a dark one."""
        return cast(Maps, np.tanh((self.image - _surroundings(self.image)) / 2))

    def shapes(self) -> tuple[Maps, Maps, Maps]:
        """How parallel the edges are, how round the spots, and whether the round ones are dark."""
        across, down, diagonal = (
            cast(Maps, cv2.Sobel(self.image, -1, *orders, scale=1 / 4)) for orders in ((2, 0), (0, 2), (1, 1))
        )
        curvature = across**2 + down**2 + 2 * diagonal**2 + 2
        roundness = (across * down - diagonal**2) / curvature
        parallel = magnitude(_surroundings(self.grain[0]), _surroundings(self.grain[1]))
        return parallel, roundness, roundness * (across + down) / np.sqrt(curvature)

    def beside(self, other: "_Texture") -> Maps:
        """The cosine between two channels' gradients, which tells what colour the small things have."""
        together = self.across * other.across + self.down * other.down
        return cast(Maps, together / (self.strength * other.strength + NOISE))


def _surroundings(image: Maps) -> Maps:
    return cast(Maps, cv2.GaussianBlur(image, (0, 0), SURROUNDINGS))
