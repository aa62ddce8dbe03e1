"""How often the instruments take an image for H&E, on the patients that the test was not tuned on.

`python -m benchmarks.instruments_stains tune` gives the same for those that it was.
"""

import sys
from functools import partial

import numpy as np
from skimage.data import immunohistochemistry

from benchmarks import plausibility_truth as truth
from benchmarks.plausibility import tiles
from benchmarks.real import pixels
from benchmarks.timing import print_table
from sgh_build.instruments.pixels import other_stain

DATASETS = ("ocelot", "ocelot_stomach_wide", "monuseg", "ebhi_seg", "pixcell_pairs")


def tinted(rgb, factors):
    return truth.as_bytes(rgb * np.float32(factors))


CHANGES = {
    "H&E, faded to 35%": truth.faded,
    "H&E, yellowed": partial(tinted, factors=(1, 0.97, 0.88)),
    "H&E, blued": partial(tinted, factors=(0.92, 0.98, 1)),
    "H&E, darkened to 70%": partial(tinted, factors=0.7),
    **{stain: partial(truth.restained, stain=stain) for stain in truth.STAINS},
    "cytoplasmic DAB, as JPEG": lambda rgb: truth.compressed(truth.restained(rgb, "cytoplasmic DAB"), 75),
}


def row(name, images):
    counts = ((sum(not other_stain(rgb) for rgb in each), len(each)) for each in (images, tiles(images)))
    return name, *(f"{taken} of {count}" for taken, count in counts)


def main(half="judge"):
    real = [pixels(each["path"])[:1024, :1024] for name in DATASETS for each in truth.half(name, half)]
    halved = [np.ascontiguousarray(rgb[::2, ::2]) for rgb in real if len(rgb) > 512]
    rows = [row("real H&E", real), row("real DAB, from scikit-image", [immunohistochemistry()])]
    rows += [row(name, [change(rgb) for rgb in halved]) for name, change in CHANGES.items()]
    print_table(["taken for H&E", "whole", "256-px tiles"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
