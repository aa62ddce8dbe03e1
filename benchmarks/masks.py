"""Masks that people drew on real fields: how many are traced to their field, and how many to another's."""

import time
from functools import partial
from itertools import cycle, islice

import numpy as np
from PIL import Image

from benchmarks.real import REAL, index, pixels
from benchmarks.timing import print_table
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Reference
from sgh_build.parts.turns import TURNS, turned
from sgh_build.screens import masks

INDEX = masks.MaskIndex(Parameters(), 1)


def judged(dataset, half=1):
    """Every second patient's field with its mask. The method was chosen on the others."""
    rows = index(dataset)
    slides = sorted({row["slide"] for row in rows})[half::2]
    for row in (row for row in rows if row["slide"] in slides):
        with Image.open(REAL / dataset / row["mask_file"]) as image:
            # EBHI's masks are pictures in black and white.
            mask = np.array(image.convert("L")) // 128 if dataset == "ebhi_seg" else np.array(image)
        yield pixels(row["path"]), mask


def crop_of(field, mask, side, random):
    top, left = (random.integers(length - side + 1) for length in mask.shape)
    turn = random.integers(TURNS)
    return [
        np.ascontiguousarray(turned(each[top : top + side, left : left + side], turn))
        for each in (field, mask)
    ]


def tracer(references, most_cells=np.inf):
    return partial(
        masks.trace, references=references, prepared=INDEX.prepare(references), most_cells=most_cells
    )


def shortlist_row(title, dataset, side, crops, count=100_000):
    """Masks of whole tiles, turned. The other references are tiles of the other half, shifted at random."""
    random = np.random.default_rng(0)
    tiles = [crop_of(*pair, side, random) for pair in judged(dataset) for _ in range(crops)]
    planes = [
        INDEX.describe(crop_of(*pair, side, random)[0])["4"] for pair in judged(dataset, 0) for _ in range(32)
    ]
    references = [Reference("", "", None, INDEX.describe(field)) for field, _ in tiles]
    for plane in islice(cycle(planes), count - len(tiles)):
        references.append(
            Reference("", "", None, {"4": np.roll(plane, random.integers(side, size=2), (0, 1))})
        )
    turns = [
        (place, field, turned(mask, random.integers(TURNS))) for place, (field, mask) in enumerate(tiles)
    ]
    asked = [
        (place, mask) for place, field, mask in turns if (masks.fit(mask, field) or 0) >= masks.THRESHOLD
    ]
    shortlisted = tracer(references, most_cells=0)
    shortlisted(asked[0][1])  # It compiles.
    start = time.process_time()
    traces = [(place, shortlisted(mask)) for place, mask in asked]
    seconds = time.process_time() - start
    found = [trace.place == place for place, trace in traces if trace.score >= masks.THRESHOLD]
    return [
        title,
        f"{sum(found)} of {len(asked)}",
        len(found) - sum(found),
        f"{1000 * seconds / len(asked):.0f}",
    ]


def row(title, dataset, side, crops):
    pairs, random = list(judged(dataset)), np.random.default_rng(0)
    references = [Reference("", "", None, INDEX.describe(field)) for field, _ in pairs]
    found, measurable, false, seconds = [], [], [], 0
    for place, pair in enumerate(pairs):
        own, others = tracer([references[place]]), tracer(references[:place] + references[place + 1 :])
        for _ in range(crops):
            field, mask = crop_of(*pair, side, random)
            if (fit := masks.fit(mask, field)) is None:
                continue
            measurable.append(fit >= masks.MEASURABLE_FROM)
            found.append(own(mask).score >= masks.THRESHOLD)
            start = time.process_time()
            false.append(others(mask).score)
            seconds += time.process_time() - start
    found, measurable, compared = np.array(found), np.array(measurable), len(false) * (len(pairs) - 1)
    return [
        title,
        f"{found.sum()} of {len(found)}",
        f"{(~found & ~measurable).sum()}",
        f"{(~found & measurable).sum()}",
        f"{sum(score >= masks.THRESHOLD for score in false)} in {compared:,} pairs",
        f"{max(false):.1f}",
        f"{seconds / compared * 1000:.2f}",
    ]


def main():
    print_table(
        [
            "masks",
            "traced",
            "not measurable",
            "passed wrongly",
            "false",
            "highest false score",
            "CPU ms a pair",
        ],
        [
            row("glands, whole 224-px fields", "ebhi_seg", 224, 1),
            row("glands, 160-px crops", "ebhi_seg", 160, 2),
            row("nuclei, 256-px crops of 1000-px fields", "monuseg", 256, 4),
            row("nuclei, whole 1000-px fields", "monuseg", 1000, 1),
        ],
    )
    shortlist_table()


def shortlist_table():
    print_table(
        ["masks, against 100,000 tiles", "recall", "traced to another tile", "CPU ms a mask"],
        [
            shortlist_row("glands, 224 px", "ebhi_seg", 224, 1),
            shortlist_row("nuclei, 256 px", "monuseg", 256, 4),
        ],
    )


if __name__ == "__main__":
    main()
