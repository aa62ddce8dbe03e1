"""Windows that overlap by half, and the patches in them."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Geometry:
    """The sizes that a denoiser and its autoencoder fix. PixCell-1024 has 128, 8 and 4."""

    latents: int
    """Latent cells along a window's side."""
    reduction: int
    """Pixels along a latent cell's side."""
    grid: int
    """Patches along a window's side. Each gives one token."""

    @property
    def window(self) -> int:
        return self.latents * self.reduction

    @property
    def stride(self) -> int:
        return self.window // 2

    @property
    def patch(self) -> int:
        return self.window // self.grid

    def covering(self, pixels: int) -> int:
        """Return the shortest length of at least `pixels` that windows cover exactly."""
        return max(self.window, math.ceil(pixels / self.stride) * self.stride)


def origins(height: int, width: int, side: int) -> list[tuple[int, int]]:
    """Return the top and left of each whole window, row by row, in whatever unit the arguments share."""
    tops, lefts = (range(0, length - side + 1, side // 2) for length in (height, width))
    return list(itertools.product(tops, lefts))


def windows_of(array: NDArray[Any], side: int) -> NDArray[Any]:
    """Cut the first two axes into windows, which the result's first axis counts."""
    corners = origins(array.shape[0], array.shape[1], side)
    windows = [array[top : top + side, left : left + side] for top, left in corners]
    return np.array(windows, array.dtype).reshape(-1, side, side, *array.shape[2:])


def squares(array: NDArray[Any], side: int) -> NDArray[Any]:
    """Cut an image into whole squares from its top left: rows × columns × side × side × channels."""
    rows, columns, channels = array.shape[0] // side, array.shape[1] // side, array.shape[2]
    whole = array[: rows * side, : columns * side]
    return whole.reshape(rows, side, columns, side, channels).swapaxes(1, 2)
