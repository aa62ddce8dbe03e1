"""The real H&E images that the benchmarks run on. Their licences keep them out of the repository."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

REAL = Path(__file__).resolve().parents[2] / "shared" / "real"


def index(dataset):
    """The rows of a data set's index, each with the `path` of its image."""
    with (REAL / dataset / "index.csv").open(newline="") as table:
        return [{**row, "path": REAL / dataset / row["file"]} for row in csv.DictReader(table)]


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def canvas(paths):
    """A 4096×2048 field of real texture, tiled from eight 1024-px ones."""
    tiles = [pixels(path) for path in paths]
    return np.vstack([np.hstack(tiles[:4]), np.hstack(tiles[4:8])])
