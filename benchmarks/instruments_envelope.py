"""Whether the envelope puts spoiled versions of a held-out OCELOT field further out than the field itself.

Each organ is a category. Each field of the chosen half is held out in turn, with all of its slide.
"""

import argparse

import cv2
import numpy as np

from benchmarks import instruments_tables as table
from benchmarks.instruments import faded, measure
from benchmarks.nuclei_truth import half
from benchmarks.real import index, pixels
from sgh_build.instruments import ENVELOPE
from sgh_build.parts.interfaces import Missing

TRAINING_SIZES = (24, 6)


def shuffled(rgb, side, rng):
    count = len(rgb) // side
    tiles = rgb.reshape(count, side, count, side, 3).swapaxes(1, 2).reshape(-1, side, side, 3)
    return rng.permutation(tiles).reshape(count, count, side, side, 3).swapaxes(1, 2).reshape(rgb.shape)


def spoiled(rgb, rng):
    return {
        "faded 40%": faded(rgb),
        "blurred, σ 2 px": cv2.GaussianBlur(rgb, (0, 0), 2),
        "blurred, σ 4 px": cv2.GaussianBlur(rgb, (0, 0), 4),
        "64-px tiles shuffled": shuffled(rgb, 64, rng),
        "256-px tiles shuffled": shuffled(rgb, 256, rng),
        "noise in its colours": rng.permutation(rgb.reshape(-1, 3)).reshape(rgb.shape),
        "uniform noise": rng.integers(0, 256, rgb.shape, np.uint8),
        "blank": np.full_like(rgb, 245),
    }


def measured(name):
    """Every field's features, and those of the spoiled versions of the half's fields."""
    rng = np.random.default_rng(0)
    real = {row["file"]: measure(pixels(row["path"]), float(row["um_per_px"])) for row in index("ocelot")}
    versions = {
        row["file"]: {
            kind: measure(rgb, float(row["um_per_px"]))
            for kind, rgb in spoiled(pixels(row["path"]), rng).items()
        }
        for row in half("ocelot", name)
    }
    return real, versions


def outcomes(real, versions, size):
    """For each kind of spoiling and each field: `above`, `below`, or `missing`, which passes no filter."""
    envelope, rows = ENVELOPE.create(ENVELOPE.parameters(), 0.25), index("ocelot")
    found = {}
    for row in (other for other in rows if other["file"] in versions):
        others = [
            other for other in rows if other["category"] == row["category"] and other["slide"] != row["slide"]
        ]
        fit = envelope.fit([real[other["file"]] for other in others[:size]], [])
        own = envelope.apply(fit, real[row["file"]])[0]["envelope_d"]
        for kind, features in versions[row["file"]].items():
            distance = envelope.apply(fit, features)[0]["envelope_d"]
            outcome = "missing" if isinstance(distance, Missing) else "above" if distance > own else "below"
            found.setdefault(kind, []).append(outcome)
    return found


def report(real, versions):
    results = [outcomes(real, versions, size) for size in TRAINING_SIZES]
    sizes = (f"above, from up to {size} fields" for size in TRAINING_SIZES)
    table.header(f"version of {len(versions)} fields", *sizes, "missing")
    for kind in results[0]:
        counts = [result[kind].count("above") for result in results] + [results[0][kind].count("missing")]
        table.row(kind, *(f"{count / len(versions):.0%}" for count in counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=("tune", "judge"), default="judge")
    report(*measured(parser.parse_args().half))


if __name__ == "__main__":
    main()
