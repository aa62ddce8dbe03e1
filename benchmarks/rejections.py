"""Twins of rejected images: how many changed copies are recognised, and how many other patients' fields."""

import io
import time

import cv2
import numpy as np
from PIL import Image, ImageFilter

from benchmarks.real import canvas, index, pixels
from benchmarks.timing import print_table
from sgh_build.gates.resemblance import GROUP_SIZE, ImageGroup, Resemblance

PATIENTS = 24
OTHERS = 5
SIDES = (32, 64, 128, 256)
PATCHES = ((64, 1), (96, 1), (128, 0.6))
"""Each one's side in the rejected tile, and the factor by which it is rescaled."""
PAIRS = 48


def changed(field, side):
    crop, shift = field[:side, :side], side // 8
    file = io.BytesIO()
    Image.fromarray(crop).save(file, "JPEG", quality=70)
    yield field[shift : shift + side, shift : shift + side]
    yield np.rot90(crop[::-1])
    yield crop // 2 + 120
    yield pixels(file)
    yield np.asarray(Image.fromarray(crop).filter(ImageFilter.GaussianBlur(1)))


def rates(fields, side):
    found, false = [], []
    for number, field in enumerate(fields):
        resemblance = Resemblance(np.ascontiguousarray(field[:side, :side]), 0.5)
        others = [fields[number - step][:side, :side] for step in range(1, OTHERS + 1)]
        found += [resemblance.is_twin(np.ascontiguousarray(rgb)) for rgb in changed(field, side)]
        false += [resemblance.is_twin(np.ascontiguousarray(rgb)) for rgb in others]
    return side, f"{sum(found)} of {len(found)}", f"{sum(false)} of {len(false)}"


def with_patch(host, source, side, factor):
    """Return a compressed tile that holds a turned patch of another."""
    turned = np.ascontiguousarray(np.rot90(source[51 : 51 + side, 60 : 60 + side]))
    patch, tile = cv2.resize(turned, None, None, factor, factor, cv2.INTER_AREA), host.copy()
    tile[40 : 40 + len(patch), 33 : 33 + len(patch)] = patch
    return cv2.imdecode(cv2.imencode(".jpg", tile, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], cv2.IMREAD_COLOR)


def group_rates(tiles, side, factor):
    """Count the patches that are found pair by pair, and in groups as among a data set's finals."""
    rejected, alone, grouped = tiles[:PAIRS], 0, 0
    for start in range(0, PAIRS, GROUP_SIZE):
        numbers = range(start, start + GROUP_SIZE)
        finals = {str(n): with_patch(tiles[PAIRS + n], rejected[n], side, factor) for n in numbers}
        group = ImageGroup(finals, 0.25)
        for name, rgb in finals.items():
            resemblance = Resemblance(rejected[int(name)], 0.25)
            alone += resemblance.is_twin(rgb)
            grouped += name in group.twins("rejected", resemblance, finals)
    return side, factor, f"{alone} of {PAIRS}", f"{grouped} of {PAIRS}"


def print_group_rates(paths):
    corners = [(y, x) for y in (250, 750) for x in (250, 750)]
    tiles = [field[y : y + 256, x : x + 256].copy() for field in map(pixels, paths) for y, x in corners]
    headers = ["patch, px", "rescaled by", "found pair by pair", "found in groups"]
    print_table(headers, [group_rates(tiles, *patch) for patch in PATCHES])


def main():
    by_patient = list({row["slide"][:12]: row["path"] for row in index("ocelot")}.values())
    paths = by_patient[:PATIENTS]
    fields = [pixels(path)[384:, 384:] for path in paths]
    headers = ["side, px", "shifted, turned, paler, compressed or blurred", "other patients taken for twins"]
    print_table(headers, [rates(fields, side) for side in SIDES])
    print_group_rates(by_patient[-PATIENTS:])
    resemblance, other = Resemblance(canvas(paths[:8]), 0.25), canvas(paths[8:])
    started = time.process_time()
    resemblance.is_twin(other)
    print(f"One comparison at 4096×2048: {time.process_time() - started:.1f} CPU seconds.")


if __name__ == "__main__":
    main()
