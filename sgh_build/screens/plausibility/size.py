"""Estimates the size of a tile's structures from how its detail is spread over the octaves.

The estimate is a perceptron with four hidden units. `benchmarks.plausibility_weights` derives `weights.json`
from real fields at known scales. Nothing in it is fitted to a study's images.
"""

import json
from collections.abc import Sequence
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from sgh_build.screens.plausibility.octaves import Octave

WEIGHTS = {
    name: np.array(values)
    for name, values in json.loads(files(__package__).joinpath("weights.json").read_bytes()).items()
}


def profile(octaves: Sequence[Octave]) -> NDArray[np.float64]:
    """The strengths' logarithms, less their mean, so that contrast and fading play no part."""
    logarithms = np.log2(octaves).ravel()
    return np.asarray(logarithms - logarithms.mean())


def structure_size(octaves: Sequence[Octave]) -> float:
    """In doublings, from no fixed zero: only differences between tiles have a meaning."""
    return float(WEIGHTS["output"] @ np.tanh(WEIGHTS["hidden"] @ profile(octaves) + WEIGHTS["bias"]))
