"""Twins of rejected images: how many changed copies are recognised, and how many other patients' fields."""

import io
import time

import numpy as np
from PIL import Image, ImageFilter

from benchmarks.real import canvas, index, pixels
from benchmarks.timing import print_table
from sgh_build.gates.resemblance import Resemblance

PATIENTS = 24
OTHERS = 5
SIDES = (32, 64, 128, 256)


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


def main():
    paths = list({row["slide"][:12]: row["path"] for row in index("ocelot")}.values())[:PATIENTS]
    fields = [pixels(path)[384:, 384:] for path in paths]
    headers = ["side, px", "shifted, turned, paler, compressed or blurred", "other patients taken for twins"]
    print_table(headers, [rates(fields, side) for side in SIDES])
    resemblance, other = Resemblance(canvas(paths[:8]), 0.25), canvas(paths[8:])
    started = time.process_time()
    resemblance.is_twin(other)
    print(f"One comparison at 4096×2048: {time.process_time() - started:.1f} CPU seconds.")


if __name__ == "__main__":
    main()
