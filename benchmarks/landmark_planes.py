"""Fits the planes that make a landmark's code, on the tuning half, and prints them as `planes.json`.

Pairs of landmarks, in a field and in a disguised copy of it, show in which directions the samples change
least. The first planes face the steadiest directions, since their bits choose a list of the index. The others
are random mixtures of those directions.
"""

import json

import numpy as np
from scipy.linalg import eigh
from scipy.spatial import KDTree
from scipy.stats import ortho_group

from benchmarks import planting
from benchmarks.real import pixels
from sgh_build.instruments.pixels import to_grey
from sgh_build.screens.regions.codes import BITS, LIST_BITS
from sgh_build.screens.regions.landmarks import find_landmarks

DIRECTIONS = 32
SAME_PLACE_PX = 2
LEAST_CORRELATION = 0.75
"""A pair below this has found two different directions, and no code would join it."""


def landmarks(rgb):
    found = find_landmarks(to_grey(rgb), [0], lambda _level, _pixels: 1)
    return np.column_stack([found.place.real, found.place.imag]), found.samples.astype(float)


def pairs(field, rng):
    """Yield the samples of the landmarks that a field shares with a blurred copy, and with a resized one."""
    places, samples = landmarks(field)
    resizing = 2 ** rng.uniform(-1 / 8, 1 / 8) * rng.permutation([0.95, 1.05])
    for scales, steps in ((np.ones(2), [planting.blurred]), (resizing, [])):
        copy = planting.resize(field[1:, 1:], *scales)
        for step in (planting.recoloured, *steps, planting.compressed):
            copy = step(copy, rng)
        copy_places, copy_samples = landmarks(copy)
        distances, nearest = KDTree(places).query((copy_places + 0.5) / scales + 0.5)
        for one, other in zip(
            *(s[distances < SAME_PLACE_PX] for s in (samples[nearest], copy_samples)), strict=True
        ):
            if one @ other >= LEAST_CORRELATION * (one @ one):
                yield one, other


def main():
    rng = np.random.default_rng(0)
    fields = [pixels(path)[:512, :512] for path in planting.sources_and_hosts(seed=7)[1]]
    first, second = np.swapaxes([pair for field in fields for pair in pairs(field, rng)], 0, 1)
    # The samples sum to nothing, so the noise lacks one direction without the added term.
    noise = np.cov((first - second).T) + np.eye(first.shape[1]) / 2
    steadiest = eigh(np.cov(first.T), noise)[1].T[::-1][:DIRECTIONS]
    mixtures = [ortho_group.rvs(DIRECTIONS, random_state=rng) @ steadiest for _ in range(BITS // DIRECTIONS)]
    normals = np.vstack([steadiest[:LIST_BITS], *mixtures])[:BITS]
    normals = np.rint(127 * normals / np.abs(normals).max())
    planes = np.column_stack([normals, -np.rint(np.median(first @ normals.T, axis=0))]).astype(int)
    print("[" + ",\n".join(json.dumps(plane, separators=(",", ":")) for plane in planes.tolist()) + "]")


if __name__ == "__main__":
    main()
