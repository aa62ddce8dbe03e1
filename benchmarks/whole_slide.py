"""`screen` against a pyramidal slide of a gigapixel, which is tissue from edge to edge.

The slide is tiled from `benchmarks.tiles`. Patches are cut from anywhere in it, also across fields' edges.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import tifffile

from benchmarks import planting, tiles
from benchmarks.timing import print_table, sgh
from sgh_build.slides.reading import SlideBox, open_slide

PATCHES = 60
_SHRINK = 16


def _encoded(number):
    rgb = tiles.tile("references", "judge", number)[1]
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
    return jpeg, cv2.resize(rgb, None, fx=1 / _SHRINK, fy=1 / _SHRINK, interpolation=cv2.INTER_AREA)


def write_slide(path, across):
    side, small = across * tiles.SIDE, []

    def largest_level(pool):
        for jpeg, shrunk in pool.map(_encoded, range(across**2), chunksize=250):
            small.append(shrunk)
            yield jpeg

    with ProcessPoolExecutor() as pool, tifffile.TiffWriter(path, bigtiff=True) as writer:
        write = partial(writer.write, tile=(tiles.SIDE,) * 2, compression="jpeg", metadata=None)
        scale = {"resolution": (40_000, 40_000), "resolutionunit": "CENTIMETER"}
        write(largest_level(pool), shape=(side, side, 3), dtype=np.uint8, **scale)
        level = np.vstack([np.hstack(small[row * across :][:across]) for row in range(across)])
        write(level, subfiletype=1)
        write(level[::4, ::4], subfiletype=1)
    return side


def write_candidates(folder, path, side):
    """Write images with a patch of the slide, and as many without. Return each patch's middle."""
    folder.mkdir()
    rng, middles = np.random.default_rng(0), {}
    with open_slide(path) as slide:
        for number, steps in zip(range(PATCHES), cycle(planting.DISGUISES.values())):
            clean, host = (tiles.tile("candidates", "judge", 2000 + 2 * number + each)[1] for each in (0, 1))
            x, y = rng.integers(side - planting.PATCH, size=2).tolist()
            patch = slide.field(
                SlideBox(x, y, planting.PATCH, planting.PATCH), planting.PATCH, planting.PATCH
            )
            planting.paste(host, planting.disguised(patch, steps, rng), rng)
            for name, rgb in ((f"clean-{number}.png", clean), (f"planted-{number}.png", host)):
                cv2.imwrite(str(folder / name), rgb[..., ::-1])
            middles[str(folder / f"planted-{number}.png")] = np.add((x, y), planting.PATCH / 2)
    return middles


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", type=int, default=124, help="along each side, of 256 px")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        side = write_slide(folder / "slide.tif", parser.parse_args().tiles)
        middles = write_candidates(folder / "tiles", folder / "slide.tif", side)
        arguments = [
            "screen",
            folder / "tiles",
            "--against",
            folder / "slide.tif",
            "--cache",
            folder / "cache",
        ]
        first = sgh(*arguments, codes=(1,))
        again = subprocess.run([sys.executable, "-m", "sgh_build", *arguments, "--json"], capture_output=True)
        cache = sum(path.stat().st_size for path in (folder / "cache").rglob("*"))
    copies = [match for match in json.loads(again.stdout)["matches"] if match["copy"]]
    placed = {
        match["candidate"]
        for match in copies
        if match["candidate"] in middles
        for corner, size in [np.reshape(match["slide_box"], (2, 2))]
        if abs(corner + size / 2 - middles[match["candidate"]]).max() < planting.PATCH / 2
    }
    false = {match["candidate"] for match in copies} - middles.keys()
    print_table(
        ["slide", "seconds", "peak MB", "index, MB", "patches found in their place", "false copies"],
        [
            [
                f"{side:,}×{side:,}",
                f"{first.seconds:.0f}",
                f"{first.peak_mb:,.0f}",
                f"{cache / 1e6:,.0f}",
                f"{len(placed)} of {PATCHES}",
                f"{len(false)} of {PATCHES}",
            ]
        ],
    )


if __name__ == "__main__":
    main()
