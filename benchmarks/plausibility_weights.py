"""Derives the weights by which `plausibility` estimates a size, from the tuning half of the patients alone.

A small perceptron learns a tile's magnification from its profile. Every third tile counts once more, blurred,
sharpened, grainy or compressed, so that the weights lean on structure and not on sharpness. The last line
printed is `screens/plausibility_weights.json`.
"""

import json

import cv2
import numpy as np
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

from benchmarks.plausibility_truth import as_bytes, compressed, half
from benchmarks.real import pixels
from sgh_build.base.files.png import resize
from sgh_build.screens.plausibility import TILE_PX, mirrored, octaves, profile, textured_cells

DATASETS = ("ocelot", "ocelot_stomach_wide", "monuseg", "pixcell_pairs")
SCALES_UM = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
TILES_AT_EACH_SCALE = 4
MOST_ENLARGED = 4.2
LEAST_TEXTURED = 0.1


def tiles(row, random):
    """Tiles of a field at many scales, each with its µm/px. A field that is too small is mirrored."""
    rgb, own_um = pixels(row["path"]), float(row["um_per_px"])
    for um_per_px in SCALES_UM:
        wanted = round(TILE_PX * um_per_px / own_um)
        if own_um > MOST_ENLARGED * um_per_px or wanted > 4 * len(rgb):
            continue
        side = min(wanted, len(rgb))
        for top, left in random.integers(0, len(rgb) - side + 1, (TILES_AT_EACH_SCALE, 2)):
            shown = round(TILE_PX * side / wanted)
            tile = mirrored(resize(rgb[top : top + side, left : left + side], shown, shown), TILE_PX)
            if textured_cells(tile).mean() >= LEAST_TEXTURED:
                yield tile, um_per_px


def altered(tile, random):
    soft = cv2.GaussianBlur(tile, (0, 0), random.uniform(0.5, 1.2))
    match random.integers(4):
        case 0:
            return soft
        case 1:
            return cv2.addWeighted(tile, 2, soft, -1, 0)
        case 2:
            return as_bytes(tile + random.normal(0, random.uniform(1, 6), tile.shape))
        case _:
            return compressed(tile, random.integers(40, 90))


def main():
    random = np.random.default_rng(0)
    rows = [row for dataset in DATASETS for row in half(dataset, "tune") if row["um_per_px"]]
    profiles, sizes = [], []
    for number, (tile, um_per_px) in enumerate(each for row in rows for each in tiles(row, random)):
        for shown in [tile] if number % 3 else [tile, altered(tile, random)]:
            profiles.append(profile(octaves(shown)))
            sizes.append(-np.log2(um_per_px))
    scaler = StandardScaler().fit(profiles)
    model = MLPRegressor(
        hidden_layer_sizes=(4,), activation="tanh", solver="lbfgs", alpha=10, max_iter=5000, random_state=0
    ).fit(scaler.transform(profiles), sizes)
    error = np.std(model.predict(scaler.transform(profiles)) - sizes)
    print(f"On the {len(sizes)} tiles that it was fitted to, the estimate is off by {error:.2f} doublings.")
    hidden = model.coefs_[0].T / scaler.scale_
    weights = {
        "hidden": hidden,
        "bias": model.intercepts_[0] - hidden @ scaler.mean_,
        "output": model.coefs_[1][:, 0],
    }
    print(json.dumps({name: values.round(3).tolist() for name, values in weights.items()}))


if __name__ == "__main__":
    main()
