"""Tells random fields from pictures of things."""

from collections.abc import Sequence

import cv2
import numpy as np

from sgh_build.parts.interfaces import Rgb
from sgh_build.screens.plausibility.octaves import Octave

WHITE_GRAIN = 4.3
"""The first octave's edges over the third's. Random pixels give 6, and tissue at 1 µm/px under 3.4."""
FINE_GRAIN = 3.3
"""Enough where the tile is also even. Random pixels at twice their size give 3.5."""
EVEN = 0.868
"""A Gaussian field's `evenness` is √π / 2, or 0.886. Tissue has calm places and busy ones, and has less."""
UNEVEN = 0.85
"""Nearly all real tiles at 1 µm/px or finer stay under this."""
LEAST_THIRD_COLOUR = 0.7


def evenness(octaves: Sequence[Octave]) -> float:
    """How evenly edges are spread, in whichever of the three finest octaves they are least so."""
    return min(map(_evenness, octaves[:3]))


def is_noise(rgb: Rgb, octaves: Sequence[Octave]) -> bool:
    """Whether a tile is random in a way that no stain could be, whatever the references show."""
    grain = octaves[0].edges.rms / octaves[2].edges.rms
    if grain >= (FINE_GRAIN if evenness(octaves) >= EVEN else WHITE_GRAIN):
        return True
    return _evenness(octaves[2]) >= UNEVEN and _third_colour(rgb) >= LEAST_THIRD_COLOUR


def _evenness(octave: Octave) -> float:
    return octave.edges.mean / octave.edges.rms


def _third_colour(rgb: Rgb) -> float:
    """The detail along the weakest axis of colour over that along the strongest. Two stains span only two."""
    steps = np.diff(cv2.pyrDown(cv2.pyrDown(rgb)).astype(np.float64), axis=0).reshape(-1, 3)
    strongest, _, weakest = np.linalg.svd(steps, compute_uv=False)
    return float(weakest / (strongest + 1))
