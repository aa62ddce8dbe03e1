"""A study of the SGH programme's size, from image files: cold build, rebuild, swap and audits.

`verify --quick` is timed beside `bagit.py --validate` on the same files. The references are tiled from real
fields, and the candidates from generators' outputs, so that both have real texture.
"""

import argparse
import csv
import json
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import bagit
import numpy as np
import yaml

from benchmarks import real
from benchmarks.timing import median_seconds, print_table, sgh, timed
from sgh_build.base.files.png import encode_png

CATEGORIES = {"a": 3, "b": 2, "c": 2, "d": 3}
HELDOUT_SHARE = 22 / 118


def tiles(rows, side):
    pictures = [real.pixels(row["path"]) for row in rows]
    return [
        picture[y : y + side, x : x + side]
        for picture in pictures
        for y in range(0, picture.shape[0] - side + 1, side)
        for x in range(0, picture.shape[1] - side + 1, side)
    ]


def write_canvas(path, stock, width, height, seed):
    """Each tile is turned and shifted anew, so that no two canvases share a file or a window."""
    random, side = np.random.default_rng(seed), stock[0].shape[0]

    def tile():
        turned = np.rot90(stock[random.integers(len(stock))], random.integers(4))[:: random.choice([1, -1])]
        return np.roll(turned, random.integers(side, size=2), (0, 1))

    rgb = np.vstack([np.hstack([tile() for _ in range(width // side)]) for _ in range(height // side)])
    path.write_bytes(encode_png(rgb, 0.25))


def write_study(folder, candidates, references, width, height):
    side = min(1024, height)
    synthetic = [
        row for name in ("pixcell_pairs", "zoomldm") for row in real.index(name) if row["kind"] == "synthetic"
    ]
    stocks = {"references": tiles(real.index("ocelot"), side), "candidates": tiles(synthetic, side)}
    for offset, (kind, count) in enumerate((("references", references), ("candidates", candidates))):
        (folder / kind).mkdir(parents=True)
        rows = [{"file": f"{kind}/{n:04}.png", "category": "abcd"[n % 4]} for n in range(count)]
        with ThreadPoolExecutor(2) as pool:
            jobs = [
                pool.submit(write_canvas, folder / row["file"], stocks[kind], width, height, (offset, n))
                for n, row in enumerate(rows)
            ]
            [job.result() for job in jobs]
        for n, row in enumerate(rows):
            row.update(
                {"split": "heldout" if n < HELDOUT_SHARE * count else "train"}
                if offset == 0
                else {"arm": "tiled"}
            )
        with (folder / f"{kind}.csv").open("w", newline="") as table:
            writer = csv.DictWriter(table, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    return write_manifest(folder, {"width": width, "height": height, "um_per_px": 0.25})


def write_manifest(folder, canvas):
    manifest = {
        "schema": "sgh-build/1",
        "name": "scale",
        "canvas": canvas,
        "categories": {name: {"count": count, "label": name} for name, count in CATEGORIES.items()},
        "references": "references.csv",
        "candidates": ["candidates.csv"],
        "arms": {"tiled": {"provenance": "mosaic"}},
        # The stock of tiles is too small for ten canvases that share none. An allowed check of single
        # images would not run on the pool, so none is.
        "allow": {"twins": {"reason": "Timing."}},
        "selection": {
            "filters": {
                "safe": {"metric": "failed_checks", "max": 0},
                "pale": {"metric": "pale_fraction", "max": 0.9},
            },
            "constraints": {
                "identical": {"distinct": "sha256", "scope": "package"},
                "varied": {"pairwise": "ssim", "below": 0.75},
            },
            "rank": [{"by": "envelope_d", "order": "ascending"}],
        },
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(manifest, sort_keys=False))
    return folder / "study.yaml"


def link_tree(source, target):
    shutil.copytree(source, target, copy_function=lambda file, link: Path(link).hardlink_to(file))


def linked_study(source, folder):
    """A new, unbuilt study of the images that `write_study` left in `source`."""
    for kind in ("references", "candidates"):
        link_tree(source / kind, folder / kind)
        shutil.copy(source / f"{kind}.csv", folder)
    return write_manifest(folder, yaml.safe_load((source / "study.yaml").read_text())["canvas"])


def add_swap(manifest):
    finals = json.loads(manifest.with_suffix(".lock.json").read_text())["selection"]["finals"]
    with (manifest.parent / "build/study/selection/pool.csv").open() as table:
        spare = next(
            row for row in csv.DictReader(table) if (row["category"], row["outcome"]) == ("a", "not needed")
        )
    with manifest.open("a") as file:
        yaml.safe_dump(
            {"swaps": [{"slot": 1, "out": finals[0]["id"], "in": spare["id"], "reason": "Timing."}]}, file
        )


def beside_bagit(manifest):
    bag = manifest.parent / "bag"
    for part in ("references", "candidates", "build"):
        link_tree(manifest.parent / part, bag / part)
    size = sum(path.stat().st_size for path in bag.rglob("*") if path.is_file()) / 1e9
    bagit.make_bag(str(bag), processes=2)
    theirs = median_seconds(lambda: timed(bagit.__file__, "--validate", "--quiet", bag), 3)
    ours = median_seconds(lambda: sgh("verify", manifest, "--quick"), 3)
    print_table(
        ["on disk", "`verify --quick`", "`bagit.py --validate`", "ratio"],
        [[f"{size:.1f} GB", f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}×"]],
    )


def time_commands(manifest):
    candidates, references = (
        len([*manifest.parent.glob(f"{kind}/*")]) for kind in ("candidates", "references")
    )
    canvas = yaml.safe_load(manifest.read_text())["canvas"]
    print(f"{candidates} candidates and {references} references of {canvas['width']}×{canvas['height']}\n")
    print_table(["", "seconds", "CPU seconds", "peak MB"], [])
    for title in ("cold build", "first rebuild", "unchanged rebuild", "swap", "default verify"):
        if title == "swap":
            add_swap(manifest)
        timing = sgh("verify" if "verify" in title else "build", manifest)
        print(
            f"| {title} | {timing.seconds:.1f} | {timing.cpu_seconds:.1f} | {timing.peak_mb:.0f} |",
            flush=True,
        )
    beside_bagit(manifest)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--candidates", type=int, nargs="+", default=[244], help="several, to see how time grows"
    )
    parser.add_argument("--references", type=int, default=118)
    parser.add_argument("--canvas", type=int, nargs=2, default=[4096, 2048], metavar=("WIDTH", "HEIGHT"))
    parser.add_argument(
        "--folder", type=Path, help="keep one study's images here, or reuse those that it holds, of any size"
    )
    given = parser.parse_args()
    if given.folder and len(given.candidates) > 1:
        parser.error("a folder holds one study, so give one number of candidates")
    for count in given.candidates:
        with tempfile.TemporaryDirectory() as scratch:
            source = given.folder or Path(scratch)
            if not (source / "study.yaml").exists():
                # In a process of its own, since a command's peak memory starts at that of its parent.
                with ProcessPoolExecutor(1) as apart:
                    apart.submit(write_study, source, count, given.references, *given.canvas).result()
            with tempfile.TemporaryDirectory(dir=source) as folder:  # Links need the same disk.
                time_commands(linked_study(source, Path(folder)))


if __name__ == "__main__":
    main()
