"""How often the report calls finals far more alike than real fields, when they are and when they are not."""

import random

import numpy as np

from benchmarks import real
from sgh_build.base import markdown
from sgh_build.instruments import TISSUE
from sgh_build.pipeline.steps.measure import recorded
from sgh_build.report.limits import FAR_MORE_ALIKE, variety

SIDE = 896
DRAWS = 500


def views(row):
    """The features of three overlapping crops of a field, each turned another way."""
    rgb, tissue = real.pixels(row["path"]), TISSUE.create(TISSUE.parameters(), float(row["um_per_px"]))
    crops = rgb[:SIDE, :SIDE], np.rot90(rgb[:SIDE, -SIDE:]), np.fliplr(rgb[-SIDE:, :SIDE])
    return [recorded(TISSUE, tissue.measure(np.ascontiguousarray(crop))).values for crop in crops]


def warnings(fields, finals, heldout):
    """The shares of draws that warn: of different fields, and of views of one field."""
    chance, warned = random.Random(0), []
    for _ in range(DRAWS):
        drawn = chance.sample(fields, finals + heldout)
        firsts = [field[0] for field in drawn]
        ratios = (variety("", own, firsts[finals:]).ratio for own in (firsts[:finals], drawn[0][:finals]))
        warned.append([ratio is not None and ratio <= FAR_MORE_ALIKE for ratio in ratios])
    return [f"{share:.1%}" for share in np.mean(warned, axis=0)]


def main():
    fields = [views(row) for row in real.index("ocelot") if row["category"] == "stomach"]
    rows = [[*sizes, *warnings(fields, *sizes)] for sizes in ((2, 3), (2, 6), (3, 6), (3, 12))]
    print(markdown.table(["finals", "held out", "warned: different fields", "warned: views of one"], rows))


if __name__ == "__main__":
    main()
