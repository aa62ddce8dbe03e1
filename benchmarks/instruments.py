"""What fading, flips, quarter turns and the pixel size do to the features of real fields."""

import argparse

import numpy as np
from PIL import Image

from benchmarks import instruments_tables as table
from benchmarks.nuclei_truth import half
from benchmarks.real import pixels
from sgh_build.instruments import LIGHT, TISSUE, TONE
from sgh_build.parts.interfaces import Missing

FADE = 0.4


def measure(rgb, um_per_px, parts=(TISSUE,)):
    """The values as a build records them: rounded, and None where missing."""
    recorded = {}
    for part in parts:
        values = part.create(part.parameters(), um_per_px).measure(rgb)
        for metric in part.metrics:
            value = values[metric.name]
            recorded[metric.name] = None if isinstance(value, Missing) else round(value, metric.decimals)
    return recorded


def faded(rgb):
    return np.rint(rgb * (1 - FADE) + 255 * FADE).astype(np.uint8)


def rescaled(rgb, from_um, to_um, resample=Image.Resampling.LANCZOS):
    size = [round(side * from_um / to_um) for side in rgb.shape[1::-1]]
    return np.asarray(Image.fromarray(rgb).resize(size, resample))


def fields(datasets, name):
    for dataset in datasets:
        for row in half(dataset, name):
            yield pixels(row["path"]), float(row["um_per_px"])


def change(before, after):
    """Relative. A value that appears or vanishes has changed wholly."""
    if before == after:
        return 0.0
    return abs(after / before - 1) if before and after is not None else 1.0


def fading(name):
    datasets = ("monuseg", "ocelot", "ocelot_stomach_wide")
    pairs = [(measure(rgb, um), measure(faded(rgb), um)) for rgb, um in fields(datasets, name)]
    rings = [(a["ring_fraction"], b["ring_fraction"]) for a, b in pairs]
    moves = [abs(a - b) for a, b in rings if None not in (a, b)]
    counts = [change(a["nuclei_per_mm2"], b["nuclei_per_mm2"]) for a, b in pairs]
    one_sided = sum((a is None) != (b is None) for a, b in rings)
    table.row("faded 40%: median change in ring fraction", len(moves), f"{np.median(moves):.3f}")
    table.row("faded 40%: largest change in ring fraction", len(moves), f"{max(moves):.3f}")
    table.row("faded 40%: ring fraction appears or vanishes", len(rings), one_sided)
    table.row("faded 40%: median change in nuclear count", len(counts), f"{np.median(counts):.1%}")


def turning(name):
    parts, changes = (TONE, LIGHT, TISSUE), []
    for number, (rgb, um) in enumerate(fields(("monuseg", "ocelot"), name)):
        rgb, turn = rgb[: 777 if number % 2 else None], number % 7 + 1
        turned = np.rot90(rgb, turn % 4)[:, :: -1 if turn >= 4 else 1]
        before, after = measure(rgb, um, parts), measure(np.ascontiguousarray(turned), um, parts)
        changes.append(
            max(change(before[metric], after[metric]) for metric in before if metric != "fibre_angle")
        )
    table.row("flipped or turned: largest change in any feature", len(changes), f"{max(changes):.2%}")


def scaling(name):
    changes = {
        method: [] for method in (Image.Resampling.LANCZOS, Image.Resampling.BOX, Image.Resampling.BILINEAR)
    }
    for rgb, um in fields(("monuseg", "ocelot"), name):
        fine = rescaled(rgb, um, 0.25)
        density = measure(fine, 0.25)["nuclei_per_mm2"]
        for resample, found in changes.items():
            found.append(change(density, measure(rescaled(fine, 0.25, 0.5, resample), 0.5)["nuclei_per_mm2"]))
    for resample, found in changes.items():
        within = np.mean(np.array(found) <= 0.05)
        table.row(
            f"0.25 and 0.5 µm/px, {resample.name.lower()}: densities within 5%", len(found), f"{within:.1%}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=("tune", "judge"), default="judge")
    name = parser.parse_args().half
    table.header("check", "fields", "result")
    for check in (fading, turning, scaling):
        check(name)


if __name__ == "__main__":
    main()
