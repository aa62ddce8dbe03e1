"""A sweep of small cartoons, with an arm for each fault that an evaluation should expose."""

import json
from functools import cache

import numpy as np
from scipy import ndimage

from sgh_build.generators.cartoon.draw import draw_cartoon
from tests.projects import save, write_table, write_yaml

WIDTH, HEIGHT, UM_PER_PX = 384, 256, 1.0
CUTS = ("across", "oblique")


@cache
def cartoon(category, seed):
    return draw_cartoon(category, CUTS[seed % 2], seed, WIDTH, HEIGHT, UM_PER_PX)


def grainy(rgb, seed):
    return np.clip(rgb + np.random.default_rng(seed).normal(0, 2, rgb.shape), 0, 255).astype(np.uint8)


def painted(arm, category, seed, train):
    """An arm's image for one cartoon, and what its record says besides."""
    rgb = cartoon(category, seed)[0]
    if arm == "blurred":  # a second pass that loses detail
        return ndimage.gaussian_filter(rgb, (1, 1, 0)), {"parent": f"out/faithful/{category}-{seed}.png"}
    if arm == "copying":  # hands its donor back
        donor = 1000 + seed % train
        return grainy(cartoon(category, donor)[0], seed), {"donors": [f"{category}-{donor}.png"]}
    if arm == "stuck":  # paints one image, whatever it is asked for
        return grainy(cartoon(category, 500)[0], seed), {}
    if arm == "straying":  # paints good tissue, and not the drawing
        return cartoon(category, 600 + seed)[0], {}
    return rgb, {}


def write_references(folder, categories, train, heldout):
    """Further cartoons stand in for real fields. Returns a manifest that has no candidates."""
    rows = []
    for category in categories:
        for number in range(train + heldout):
            file = f"real/{category}-{1000 + number}.png"
            save(folder / file, cartoon(category, 1000 + number)[0])
            split = "train" if number < train else "heldout"
            rows.append({"file": file, "category": category, "split": split, "slide": f"{category}{number}"})
    write_table(folder / "references.csv", rows)
    manifest = {
        "schema": "sgh-build/1",
        "name": "sweep",
        "canvas": {"width": WIDTH, "height": HEIGHT, "um_per_px": UM_PER_PX},
        "categories": {name: {"count": 1, "label": f"Tissue: {name}"} for name in categories},
        "references": "references.csv",
    }
    return write_yaml(folder / "study.yaml", manifest)


def write_images(folder, arms, categories, seeds, train):
    """Returns the records."""
    records = []
    for category in categories:
        for seed in seeds:
            labels = f"maps/{category}-{seed}.png"
            save(folder / labels, cartoon(category, seed)[1])
            for arm in arms:
                rgb, more = painted(arm, category, seed, train)
                file = f"out/{arm}/{category}-{seed}.png"
                save(folder / file, rgb, compress_level=1)
                record = {"output": file, "category": category, "arm": arm, "seed": seed}
                records.append(record | {"cut": CUTS[seed % 2], "label_map": labels} | more)
    return records


def write_records(path, records):
    """A record that is text is written as it is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path
