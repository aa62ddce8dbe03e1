"""`texture_variety` and `label_margin` on OCELOT. Both were designed on half of its patients, and are judged
here on the other half.
"""

import hashlib

import numpy as np

from benchmarks.real import index, pixels
from benchmarks.timing import print_table
from sgh_build.instruments import LABEL, TEXTURE_VARIETY, TISSUE
from sgh_build.parts.interfaces import LabelledField, Missing

UM_PER_PX = 0.194


def ocelot_halves():
    """OCELOT's rows as a design half and a judging half. Each organ's patients are dealt out in turn."""
    rows = [row | {"patient": row["slide"][:12]} for row in index("ocelot")]
    patients = sorted(
        {(row["category"], row["patient"]) for row in rows},
        key=lambda pair: (pair[0], hashlib.sha256(pair[1].encode()).digest()),
    )
    design = {patient for _, patient in patients[::2]}
    return tuple([row for row in rows if (row["patient"] in design) == half] for half in (True, False))


def _turned(patch, random):
    return np.rot90(patch, random.integers(4))[:, :: random.choice([1, -1])]


def _paved(tile, height, width):
    rows, columns = (-(-side // len(tile())) for side in (height, width))
    return np.vstack([np.hstack([tile() for _ in range(columns)]) for _ in range(rows)])[:height, :width]


def repeated(patch, height, width, random):
    return _paved(lambda: patch, height, width)


def shuffled(patch, height, width, random):
    """The patch again and again, each time turned or mirrored."""
    return _paved(lambda: _turned(patch, random), height, width)


def quilted(patch, height, width, random):
    """Turned pieces from anywhere in the patch, blended and grained, so that nothing repeats exactly."""
    side = len(patch) // 2
    step = 3 * side // 4
    ramp = np.minimum(np.minimum(np.arange(side), np.arange(side)[::-1]) + 1, side - step).astype(np.float32)
    weight = np.outer(ramp, ramp)[..., None]
    total = np.zeros((height + side, width + side, 4), np.float32)
    for top in range(0, height, step):
        for left in range(0, width, step):
            y, x = random.integers(len(patch) - side + 1, size=2)
            place = total[top : top + side, left : left + side]
            place[..., :3] += weight * _turned(patch[y : y + side, x : x + side], random)
            place[..., 3:] += weight
    blended = total[:height, :width, :3] / total[:height, :width, 3:]
    return np.clip(blended + random.integers(-2, 3, (height, width, 1)), 0, 255).astype(np.uint8)


KINDS = (repeated, shuffled, quilted)


def texture_variety(rgb):
    return TEXTURE_VARIETY.create(TEXTURE_VARIETY.parameters(), UM_PER_PX).measure(rgb)["texture_variety"]


def textures(rows):
    random, real, made = np.random.default_rng(1), [], {}
    for row in rows:
        rgb = pixels(row["path"])
        real.append(texture_variety(rgb))
        for side in (128, 256, 384):
            top, left = random.integers(len(rgb) - side, size=2)
            for kind in KINDS:
                canvas = kind(rgb[top : top + side, left : left + side], *rgb.shape[:2], random)
                made.setdefault(side, {}).setdefault(kind, []).append(texture_variety(canvas))
    print(f"{len(real)} real fields: {min(real):.3f} to {max(real):.3f}. Canvases below all of them:\n")

    def below(values):
        measured = [value for value in values if not isinstance(value, Missing)]
        return f"{sum(value < min(real) for value in measured)} of {len(measured)}"

    print_table(
        ["patch", *(kind.__name__ for kind in KINDS)],
        [[f"{side} px", *map(below, kinds.values())] for side, kinds in made.items()],
    )


def labelled_fields(rows):
    tissue = TISSUE.create(TISSUE.parameters(), UM_PER_PX)
    return [
        LabelledField(
            {
                name: None if isinstance(value, Missing) else value
                for name, value in tissue.measure(pixels(row["path"])).items()
            },
            row["category"],
            row["patient"],
        )
        for row in rows
    ]


def labels(train, heldout):
    """Each held-out field is given each label in turn."""
    instrument, rows = LABEL.create(LABEL.parameters(), UM_PER_PX), []
    for category in sorted({field.category for field in train}):
        fit = instrument.fit_among(category, train, heldout)
        counts = [
            f"{fit['heldout_recognised']} of {fit['heldout_fields']}",
            f"{fit['other_heldout_flagged']} of {fit['other_heldout_fields']}",
        ]
        rows.append([category, *([f"no value: {fit['missing']}", ""] if fit["missing"] else counts)])
    print_table(["label", "true labels passed", "wrong labels flagged"], rows)

    random, given = np.random.default_rng(0), []
    patients = {field.group: field.category for field in train}
    for _ in range(100):
        dealt = dict(zip(patients, random.permutation(list(patients.values())).tolist(), strict=True))
        shuffled_fields = [LabelledField(field.features, dealt[field.group], field.group) for field in train]
        given.append(not instrument.fit_among(train[0].category, shuffled_fields, [])["missing"])
    print(f"With the patients' organs shuffled, {sum(given)} of {len(given)} fits give a value.")


def main():
    design, judging = ocelot_halves()
    textures(judging)
    labels(labelled_fields(design), labelled_fields(judging))


if __name__ == "__main__":
    main()
