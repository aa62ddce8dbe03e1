"""What the `plausibility` screen fails and passes, on the patients that it was not tuned on.

`python -m benchmarks.plausibility tune` gives the same tables for those that it was.
"""

import sys
import time
from collections import defaultdict
from functools import cache, partial
from itertools import product

import cv2
import numpy as np

from benchmarks import plausibility_truth as truth
from benchmarks.real import canvas, index, pixels
from benchmarks.timing import print_table
from sgh_build.base.files.png import rescale
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Missing, Reference, Subject
from sgh_build.screens import PLAUSIBILITY
from sgh_build.screens.plausibility import (
    LEAST_CAUGHT,
    LEAST_SIDE_PX,
    LEAST_TEXTURED,
    calibrate_scale,
    octaves,
    structure_size,
    textured_cells,
)

SCREEN = PLAUSIBILITY.create(Parameters(), 0.5)
FIELDS, WIDE, PIXCELL = "ocelot", "ocelot_stomach_wide", "pixcell_pairs"
FIELD_UM, WIDE_UM = 0.194, 0.778
FACTORS = {"true scale": 1, "4× too large": 1 / 4, "4× too small": 4}
PRESETS = ("normal_body", "normal_antrum", "gastritis", "metaplasia", "mixed")
decoded = cache(pixels)


@cache
def _shown(path, own_um, um_per_px):
    side = round(1024 * um_per_px / own_um)
    return rescale(decoded(path)[:side, :side], own_um, um_per_px)


def shown(row, um_per_px):
    """Up to 1024 px of a field, at a scale."""
    return _shown(row["path"], float(row["um_per_px"]), um_per_px)


def tiles(images, side=256):
    """Up to four from each image, less those that are bare glass."""
    corners = ((rgb, sorted({0, len(rgb) - side})) for rgb in images if len(rgb) >= side)
    cut = (rgb[y : y + side, x : x + side] for rgb, starts in corners for y, x in product(starts, repeat=2))
    return [tile for tile in cut if textured_cells(tile).mean() >= LEAST_TEXTURED]


def listed(images, slides=None):
    return [
        Reference(str(number), slides[number] if slides else "", partial(np.asarray, rgb))
        for number, rgb in enumerate(images)
    ]


def references(rows, um_per_px, change=np.asarray):
    return listed([change(shown(row, um_per_px)) for row in rows], [truth.patient(row) for row in rows])


def screened(images, prepared):
    return SCREEN.search([Subject(partial(np.asarray, rgb)) for rgb in images], [], prepared)


def outcome(results):
    failed = sum(bool(result.failure) for result in results)
    unjudged = sum(not each.failure and isinstance(each.values["scale_ratio"], Missing) for each in results)
    return f"{failed} of {len(results)}" + (f" ({unjudged} not measurable)" if unjudged else "")


def folds(half, given, judged):
    """Twice: half of the patients' rows of one data set, and other patients' rows to judge, each once."""
    patients = sorted({truth.patient(row) for row in truth.half(given, half)})
    first = set(patients[::2])
    own = truth.half(given, half)
    others = [row for name in judged for row in truth.half(name, half) if row["um_per_px"]]
    for side in (True, False):
        yield (
            [row for row in own if (truth.patient(row) in first) == side],
            [row for row in others if (truth.patient(row) in first) != side],
        )


def scale_row(half, given, judged, um_per_px, change=np.asarray, tiled=False):
    """The outcomes at each of `FACTORS`, whole and then as tiles."""
    results = defaultdict(list)
    for own, others in folds(half, given, judged):
        library = references(own, um_per_px, change)
        if tiled:
            cut = [(tile, each.slide) for each in library for tile in tiles([each.pixels()])]
            library = listed(*zip(*cut, strict=True))
        prepared = SCREEN.prepare(library)
        for name, factor in FACTORS.items():
            images = [change(shown(row, factor * um_per_px)) for row in others]
            images = [rgb for rgb in images if len(rgb) >= LEAST_SIDE_PX]
            results["whole", name] += screened(images, prepared)
            results["tiles", name] += screened(tiles(images), prepared)
    return [outcome(results[key]) for key in product(("whole", "tiles"), FACTORS)]


def scales(half):
    fine, coarse = (FIELDS, "monuseg"), (FIELDS, "monuseg", WIDE, PIXCELL)
    rows = [
        ("OCELOT, 0.194", *scale_row(half, FIELDS, fine, FIELD_UM)),
        ("MoNuSeg, 0.25", *scale_row(half, "monuseg", fine, 0.25)),
        ("OCELOT, 0.5", *scale_row(half, FIELDS, coarse, 0.5)),
        ("OCELOT tiles, 0.5", *scale_row(half, FIELDS, coarse, 0.5, tiled=True)),
        ("OCELOT, 0.778", *scale_row(half, FIELDS, coarse, WIDE_UM)),
    ]
    for name, change in (
        ("greyscale", truth.greyscale),
        ("faded", truth.faded),
        *((stain, partial(truth.restained, stain=stain)) for stain in ("cytoplasmic DAB", "nuclear DAB")),
    ):
        rows.append((f"{name}, 0.5", *scale_row(half, FIELDS, (FIELDS, WIDE), 0.5, change)))
    print_table(["references, µm/px", *map(", ".join, product(("whole", "tiles"), FACTORS))], rows)


def natural(half):
    """No image is resampled."""
    rows = []
    for given, judged in ((FIELDS, WIDE), (WIDE, FIELDS)):
        whole, cut = [], []
        for own, others in folds(half, given, [judged]):
            prepared = SCREEN.prepare(listed([decoded(row["path"]) for row in own]))
            images = [decoded(row["path"]) for row in others]
            whole += screened(images, prepared)
            cut += screened(tiles(images), prepared)
        rows.append((f"{judged} among {given}", outcome(whole), outcome(cut)))
    print_table(["passed off", "whole", "tiles"], rows)


def degraded(half):
    """True-scale tiles that are spoilt, against references that are not."""
    random = np.random.default_rng(3)
    changes = {
        **{f"blurred by {px} px": partial(cv2.GaussianBlur, ksize=(0, 0), sigmaX=px) for px in (0.7, 1.5, 3)},
        "JPEG at quality 30": partial(truth.compressed, quality=30),
        "noise of 8 levels": lambda rgb: truth.as_bytes(rgb + random.normal(0, 8, rgb.shape)),
        "greyscale": truth.greyscale,
    }
    results = defaultdict(list)
    for own, others in folds(half, FIELDS, [FIELDS]):
        prepared = SCREEN.prepare(references(own, 0.5))
        for name, change in changes.items():
            results[name] += screened(map(change, tiles(shown(row, 0.5) for row in others)), prepared)
    print_table(["spoilt, at 0.5 µm/px", "tiles"], [(name, outcome(each)) for name, each in results.items()])


def generators(half):
    def images(dataset, kind):
        return [pixels(row["path"]) for row in index(dataset) if row["kind"] == kind]

    def cartoons(um_per_px, seed):
        cuts = product(PRESETS, ("across", "along"))
        return [draw_cartoon(preset, cut, seed, 512, 512, um_per_px)[0] for preset, cut in cuts]

    real = {um: SCREEN.prepare(references(truth.half(FIELDS, half), um)) for um in (0.25, 0.5)}
    pixcell, drawn = images(PIXCELL, "synthetic"), cartoons(0.5, 0)
    cases = {
        "PixCell, against its real fields": (pixcell, SCREEN.prepare(listed(images(PIXCELL, "real")))),
        "PixCell, against OCELOT at 0.5": (pixcell, real[0.5]),
        "ZoomLDM, against OCELOT at 0.5": (images("zoomldm", "synthetic"), real[0.5]),
        "DiffInfinite, against OCELOT at 0.5": (images("diffinfinite", "synthetic"), real[0.5]),
        "cartoons, against cartoons": (drawn, SCREEN.prepare(listed(cartoons(0.5, 1)))),
        "cartoons, against OCELOT at 0.5": (drawn, real[0.5]),
        "cartoons, against OCELOT at 0.25": (cartoons(0.25, 0), real[0.25]),
    }
    print_table(
        ["generated", "whole", "tiles"],
        [
            (name, outcome(screened(made, prepared)), outcome(screened(tiles(made), prepared)))
            for name, (made, prepared) in cases.items()
        ],
    )


def nonsense(half):
    random = np.random.default_rng(1)
    real = SCREEN.prepare(references(truth.half(FIELDS, half), 0.5))
    rows = []
    for make in (truth.blanks, truth.noises, truth.smooth_noises):
        made = [rgb for side in (224, 256, 256, 512) for rgb in make(side, random).values()]
        rows.append((make.__name__, *(outcome(screened(made, each)) for each in (SCREEN.prepare([]), real))))
    print_table(["made", "no references", "against OCELOT"], rows)


def how_little(half, draws=40):
    """What the thresholds would do with fewer slides, or on smaller tiles, than the screen judges."""
    random = np.random.default_rng(2)
    given = truth.half(FIELDS, half)
    judged = [row for name in (FIELDS, "monuseg", WIDE) for row in truth.half(name, half)]
    rows = []

    @cache
    def sizes(factor, side):
        cut = ((truth.patient(row), tiles([shown(row, 0.5 * factor)], side)) for row in judged)
        return [(patient, structure_size(octaves(tile))) for patient, own in cut for tile in own]

    @cache
    def yardsticks(slides):
        one_each = list({truth.patient(row): row for row in given}.values())
        drawn = [random.choice(one_each, slides, replace=False) for _ in range(draws)]
        return [
            ({*map(truth.patient, own)}, calibrate_scale(references(own, 0.5, lambda rgb: rgb[:256, :256])))
            for own in drawn
        ]

    for slides, side in ((1, 256), (2, 256), (3, 256), (4, 256), (6, 256), (6, 192), (6, 128)):
        judging = [
            (own, yardstick)
            for own, yardstick in yardsticks(slides)
            if min(yardstick.caught_reduced, yardstick.caught_enlarged) >= LEAST_CAUGHT
        ]
        failed = (
            [
                not yardstick.admits(size)
                for own, yardstick in judging
                for patient, size in sizes(factor, side)
                if patient not in own
            ]
            for factor in FACTORS.values()
        )
        rows.append(
            (slides, side, f"{len(judging)} of {draws}", *(f"{np.mean(each):.1%}" for each in failed))
        )
    print_table(["slides, one tile each", "px", "draws that give a value", *FACTORS], rows)


def speed():
    def milliseconds(work, times):
        started = time.process_time()
        for _ in range(times):
            work()
        return f"{1000 * (time.process_time() - started) / times:.1f}"

    large = canvas([row["path"] for row in index(FIELDS)[:8]])
    small = tiles([large[:, :2048]])
    many = listed(small * (100_000 // len(small)))
    prepared = SCREEN.prepare(many)
    print_table(
        ["work", "CPU ms"],
        [
            ("a 256-px tile", milliseconds(lambda: screened(small[:1], prepared), 100)),
            ("4096×2048", milliseconds(lambda: screened([large], prepared), 5)),
            ("preparing on 100,000 tiles", milliseconds(lambda: SCREEN.prepare(many), 1)),
        ],
    )


def main(half="judge"):
    print("Each cell gives the images that failed.\n")
    for table in (scales, natural, degraded, generators, nonsense, how_little):
        table(half)
    speed()


if __name__ == "__main__":
    main(*sys.argv[1:])
