"""Masks that people drew on real fields: how many are traced to their field, and how many to another's."""

import time

import numpy as np
from PIL import Image

from benchmarks.real import REAL, index, pixels
from benchmarks.timing import print_table
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Reference
from sgh_build.parts.turns import TURNS, turned
from sgh_build.screens import masks


def judged(dataset):
    """Every second patient's field with its mask. The method was chosen on the others."""
    rows = index(dataset)
    slides = sorted({row["slide"] for row in rows})[1::2]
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


def row(title, dataset, side, crops):
    pairs, random = list(judged(dataset)), np.random.default_rng(0)
    screen = masks.MaskIndex(Parameters(), 1)
    references = [Reference("", "", None, screen.describe(field)) for field, _ in pairs]
    found, measurable, false, seconds = [], [], [], 0
    for place, pair in enumerate(pairs):
        own, others = (
            screen.prepare([references[place]]),
            screen.prepare(references[:place] + references[place + 1 :]),
        )
        for _ in range(crops):
            field, mask = crop_of(*pair, side, random)
            if (fit := masks.fit(mask, field)) is None:
                continue
            measurable.append(fit >= masks.MEASURABLE_FROM)
            found.append(masks.trace(mask, own).score >= masks.THRESHOLD)
            start = time.process_time()
            false.append(masks.trace(mask, others).score)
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


if __name__ == "__main__":
    main()
