"""Whether a regenerated image is the recorded one, where the arithmetic is not bit-exact."""

import numpy as np

from sgh_build.parts.interfaces import Rgb

WHOLE_LIMIT = 0.25
"""Over the whole image, in units of its contrast. Two unrelated images of equal contrast differ by √2."""
TILE_LIMIT = 0.75
"""In the worst tile. Rounding can tip one nucleus, but a replaced region must not hide in the mean."""
TILE = 128
_MIN_CONTRAST = 4.0
"""In levels of 255, so that a blank image may still differ by a rounding."""


def differences(recorded: Rgb, remade: Rgb) -> tuple[float, float]:
    """The RMS difference over the image and in its worst tile, each over the recorded image's contrast.

    Contrast is the standard deviation about the mean colour. Tiles are equal, and about `TILE` px wide.
    """
    contrast = max(float(np.sqrt(recorded.var(axis=(0, 1), dtype=np.float64).mean())), _MIN_CONTRAST)
    squared = np.square(recorded.astype(np.float32) - remade).mean(axis=2)
    rows, columns = (max(1, round(length / TILE)) for length in squared.shape)
    bands = np.array_split(squared, rows)
    worst = max(tile.mean() for band in bands for tile in np.array_split(band, columns, axis=1))
    return float(np.sqrt(squared.mean())) / contrast, float(np.sqrt(worst)) / contrast


def alike(recorded: Rgb, remade: Rgb) -> bool:
    if recorded.shape != remade.shape:
        return False
    whole, worst_tile = differences(recorded, remade)
    return whole <= WHOLE_LIMIT and worst_tile <= TILE_LIMIT
