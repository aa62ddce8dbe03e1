"""The `layout` screen on PixCell's redrawings of real fields, and on real fields that share nothing.

The peers are a perceptual hash and the correlation of coarse colour. Both compare whole images in eight
orientations, and each is given the threshold that flags 1% of the unrelated fields.

With the argument `shortlist` it runs only the trial of large libraries, and with `design` as well, on the
redrawings that the shortlist was tuned on.
"""

import sys
import time
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, chain, cycle, pairwise, product
from unittest import mock

import cv2
import imagehash
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks import real
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.parts.interfaces import Missing, Reference, Subject
from sgh_build.parts.turns import turned
from sgh_build.screens import LAYOUT, LayoutParameters
from sgh_build.screens.layout.cells import Cells
from sgh_build.screens.layout.looks import find_patches

SCREEN = LAYOUT.create(LayoutParameters(), 0.25)
pixels = cache(real.pixels)


def scaled(image, factor):
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=method)


def described(named_images, screen=SCREEN):
    return [Reference(name, "", None, screen.describe(image)) for name, image in named_images]


def screened(images, references, screen=SCREEN):
    subjects = [Subject(partial(np.asarray, image)) for image in images]
    return screen.search(subjects, references, screen.prepare(references))


def pairs(width):
    """Name, real field and PixCell's redrawing."""
    rows = [
        row for row in real.index("pixcell_pairs") if row["kind"] == "real" and int(row["width"]) == width
    ]
    folder = real.REAL / "pixcell_pairs"
    return [(row["slide"], pixels(row["path"]), pixels(folder / row["paired_file"])) for row in rows]


def fields(um_per_px=None):
    """Name, patient and pixels of 111 real fields, at their own scale or at the one given."""
    return [
        (
            row["file"],
            row["slide"][:12],
            scaled(pixels(row["path"]), float(row["um_per_px"]) / float(um_per_px or row["um_per_px"])),
        )
        for row in real.index("ocelot") + real.index("monuseg")
    ]


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in chain((header, ["---"] * len(header)), rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def count(flags):
    flags = list(flags)
    return f"{sum(flags)} of {len(flags)}"


def best(result):
    return (result.matches + result.nearest)[0]


def shares(results):
    values = [result.values["layout_inheritance"] for result in results if result.matches]
    return f"{np.median(values):.2f} ({min(values):.2f} to {max(values):.2f})" if values else ""


def traced_row(label, images, donors, references):
    found = list(zip(screened(images, references), donors, strict=True))
    return [
        label,
        count(best(result).reference == donor for result, donor in found),
        count(donor in result.details["references"] for result, donor in found),
        count(bool(result.details["references"].keys() - {donor}) for result, donor in found),
        shares([result for result, _ in found]),
    ]


def redrawn_rows():
    others = described((name, image) for name, _, image in fields())
    names, donors, outputs = zip(*pairs(4096), strict=True)
    references = others + described(zip(names, donors, strict=True))
    yield traced_row("4096 px, whole", outputs, names, references)
    crops = [turned(image[17 + 250 * turn :][:2048], turn) for turn in range(8) for image in outputs]
    yield traced_row("4096 px, cropped to 4096×2048, eight turns", crops, names * 8, references)

    names, donors, outputs = zip(*pairs(1024), strict=True)
    own = described(zip(names, donors, strict=True))
    yield traced_row("1024 px, the 8 used in design", outputs[::2], names[::2], others + own)
    yield traced_row("1024 px, the 7 held out", outputs[1::2], names[1::2], others + own)
    moved = [turned(image[48:, 80:], index % 8) for index, image in enumerate(outputs)]
    yield traced_row("1024 px, turned, and cropped half a cell off the grid", moved, names, others + own)
    for um_per_px in (0.25, 0.5):
        rescaled = described((name, image) for name, _, image in fields(um_per_px))
        yield traced_row(
            f"1024 px, the other references at {um_per_px} µm/px", outputs, names, rescaled + own
        )
    for factor in (0.5, 2):
        rescaled = described((name, scaled(image, factor)) for name, image in zip(names, donors, strict=True))
        images = [scaled(image, factor) for image in outputs]
        yield traced_row(f"1024 px, output and donor resized by {factor}", images, names, others + rescaled)
    yield traced_row("1024 px, recoloured", map(recoloured, outputs), names, others + own)


def recoloured(image):
    return (255 * (np.arange(256)[:, None] / 255) ** (0.6, 0.8, 1.2)).astype(np.uint8)[image, range(3)]


def cropped(image, corner, shape):
    (y, x), (height, width) = corner, shape
    return image[y : y + height, x : x + width]


def crop_rows():
    """512-px crops of the 15 smaller outputs. The other references are whole, or cropped like the donors."""
    names, donors, outputs = zip(*pairs(1024), strict=True)
    every = [*zip(names, donors, strict=True), *((name, image) for name, _, image in fields())]
    whole, shape = described(every), (512, 512)
    for corner in ((0, 0), (256, 256), (488, 488), (43, 470), (465, 110)):
        crops = [cropped(output, corner, shape) for output in outputs]
        alike = described((name, cropped(image, corner, shape)) for name, image in every)
        yield crop_row(f"at {corner}", names, screened(crops, whole), screened(crops, alike))
    for label, change in (("turned", partial(turned, turn=5)), ("recoloured", recoloured)):
        changed = [change(crop) for crop in crops]
        yield crop_row(f"the last, {label}", names, screened(changed, whole), screened(changed, alike))


def crop_row(label, names, *trials):
    row, wrong = [label], 0
    for results in trials:
        traced = [name in result.details["references"] for name, result in zip(names, results, strict=True)]
        row.append(f"{count(traced)} ({count(traced[1::2])})")
        wrong += sum(len(result.details["references"]) for result in results) - sum(traced)
    return [*row, wrong]


def outcomes(results, donors):
    """How many were traced to their donor, got no value, and got a value that leaves their donor out."""
    traced = sum(donor in result.details["references"] for result, donor in zip(results, donors, strict=True))
    missing = sum(isinstance(result.values["layout_inheritance"], Missing) for result in results)
    return f"{traced} / {missing} / {len(results) - traced - missing}"


def size_rows(cell_px, shapes):
    """Two crops of each smaller output, and five of each larger one, at random places."""
    screen = LAYOUT.create(LayoutParameters(cell_px=cell_px), 0.25)
    small, large = pairs(1024), pairs(4096)
    others = [(name, image) for name, _, image in fields()]
    whole = described([*others, *((name, donor) for name, donor, _ in small + large)], screen)
    prepared, rng = screen.prepare(whole), np.random.default_rng(3)
    for shape in shapes:
        names, donors, outputs = [], [], []
        for name, donor, output in small * 2 + large * 5:
            corner = rng.integers(np.subtract(donor.shape[:2], shape), endpoint=True)
            names.append(name)
            donors.append(cropped(donor, corner, shape))
            outputs.append(cropped(output, corner, shape))
        in_whole = screen.search([Subject(partial(np.asarray, each)) for each in outputs], whole, prepared)
        numbers = [str(number) for number in range(len(donors))]
        alike = described(zip(numbers, donors, strict=True), screen)
        alike = [replace(each, slide=name) for each, name in zip(alike, names, strict=True)]
        alike += described(((name, cropped(image, (0, 0), shape)) for name, image in others), screen)
        in_alike = screened(outputs, alike, screen)
        yield [cell_px, f"{shape[1]}×{shape[0]}", outcomes(in_whole, names), outcomes(in_alike, numbers)]


def sizes():
    squares = [(side, side) for side in (256, 320, 384, 448, 512, 768, 1024)]
    yield from size_rows(32, [*squares, (384, 512), (256, 1024), (320, 1024), (512, 768)])
    yield from size_rows(16, [(256, 256), (512, 512), (768, 768)])
    yield from size_rows(64, [(512, 512), (768, 768), (1024, 1024)])


def scale_rows():
    """The 1024-px outputs against donors of another size. The pipeline also gives a reference as stored."""
    names, donors, outputs = zip(*pairs(1024), strict=True)
    others = described((name, image) for name, _, image in fields())

    def resized(factor):
        return described((name, scaled(donor, factor)) for name, donor in zip(names, donors, strict=True))

    for factor in (0.5, 0.7, 0.8, 0.9, 1.1, 1.25, 1.4, 2):
        yield [f"donor resized by {factor}", outcomes(screened(outputs, others + resized(factor)), names)]
    for factor in (0.5, 0.388):
        both = others + resized(factor) + [replace(each, to_canvas=factor) for each in resized(1)]
        label = f"donor stored at {factor / 2} µm/px on a 0.5 canvas; output of"
        yield [f"{label} the stored size", outcomes(screened(outputs, both), names)]
        smaller = [scaled(output, factor) for output in outputs]
        yield [f"{label} the canvas's scale", outcomes(screened(smaller, both), names)]


def tiled(images, rng):
    """A 4096×2048 canvas of eight of the images, each turned at random."""
    chosen = rng.choice(len(images), 8, replace=False)
    tiles = [turned(cv2.resize(images[index], (1024, 1024)), rng.integers(8)) for index in chosen]
    return np.vstack([np.hstack(tiles[:4]), np.hstack(tiles[4:])])


def mosaic_rows():
    """Canvases of redrawn pieces, on and off the grid of windows."""
    rng = np.random.default_rng(1)
    small, large = pairs(1024), pairs(4096)
    references = described((name, image) for name, _, image in fields())
    references += described((name, donor) for name, donor, _ in small + large)
    backgrounds = [pixels(row["path"]) for row in real.index("ocelot_stomach_wide")]
    unrelated = [each for each in references if "stomach" not in each.name]

    chosen = [rng.choice(len(small), 8, replace=False) for _ in range(4)]
    mosaics = [tiled([small[i][2] for i in eight], rng) for eight in chosen]
    donors = [{small[i][0] for i in eight} for eight in chosen]
    yield mosaic_row("eight 1024-px outputs, turned", 1, screened(mosaics, references), donors)
    rolled = [np.roll(mosaic, (200, 300), (0, 1)) for mosaic in mosaics]
    yield mosaic_row("the same, rolled so that five are cut", 1, screened(rolled, references), donors)

    for side in (1024, 768, 512):
        canvases = [tiled(backgrounds, rng) for _ in small]
        for canvas, (_, _, output) in zip(canvases, small, strict=True):
            y, x = rng.integers(2048 - side), rng.integers(4096 - side)
            canvas[y : y + side, x : x + side] = turned(output[:side, :side], rng.integers(8))
        results = screened(canvases, unrelated)
        donors = [{name} for name, _, _ in small]
        yield mosaic_row(f"one {side}-px piece in unrelated tissue", side**2 / (4096 * 2048), results, donors)

    canvases = [tiled(backgrounds, rng) for _ in large * 4]
    for canvas, (_, _, output) in zip(canvases, large * 4, strict=True):
        piece = cropped(output, rng.integers(3072, size=2), (1024, 1024))
        cropped(canvas, rng.integers((1024, 3072)), (1024, 1024))[:] = turned(piece, rng.integers(8))
    results, donors = screened(canvases, unrelated), [{name} for name, _, _ in large * 4]
    yield mosaic_row("one 1024-px piece of a 4096-px output", 1 / 8, results, donors)


def mosaic_row(label, true_share, results, donors):
    found = [(set(result.details["references"]), own) for result, own in zip(results, donors, strict=True)]
    named = count(donor in traced for traced, own in found for donor in own)
    wrong = sum(len(traced - own) for traced, own in found)
    return [label, named, wrong, f"{true_share:.3f}", shares(results)]


def halves(um_per_px=None):
    """The real fields in two groups with no patient in common."""
    every = fields(um_per_px) + [(name, name, donor) for name, donor, _ in pairs(1024)]
    first = set(sorted({patient for _, patient, _ in every})[::2])
    return [
        [(name, image) for name, patient, image in every if (patient in first) == side]
        for side in (True, False)
    ]


def alarm_row(label, results):
    results = [result for result in results if result.details["places"]]
    margins = [best(result).score - result.details["line"] for result in results]
    line = np.median([result.details["line"] for result in results])
    spread = max(result.details.get("spread", 0) for result in results)
    return [label, count(margin >= 0 for margin in margins), f"{line:.2f}", spread, f"{max(margins):+.2f}"]


def alarm_rows():
    for label, um_per_px in (("their own scale", None), ("0.25 µm/px", 0.25), ("0.5 µm/px", 0.5)):
        groups = halves(um_per_px)
        sides = [([image for _, image in own], described(other)) for own, other in (groups, groups[::-1])]
        results = [result for images, references in sides for result in screened(images, references)]
        yield alarm_row(f"fields at {label}, against the other patients' half", results)
        results = [result for images, references in sides for result in screened(images, references[5:6])]
        yield alarm_row(f"fields at {label}, against one field", results)
    for side in (512, 256):
        groups = [
            [(name, cropped(image, (244, 244), (side, side))) for name, image in half] for half in halves()
        ]
        sides = [([image for _, image in own], described(other)) for own, other in (groups, groups[::-1])]
        results = [result for images, references in sides for result in screened(images, references)]
        yield alarm_row(f"{side}-px crops, against the other patients' crops", results)
    yield same_slide_row()
    large = described((name, donor) for name, donor, _ in pairs(4096))
    yield alarm_row("fields against three of 4096×4096", screened([image for *_, image in fields()], large))
    results = [
        result
        for name, donor, output in pairs(4096)
        for result in screened(
            [donor, donor[:2048], donor[2048:], output], [each for each in large if each.name != name]
        )
    ]
    yield alarm_row("those three, their halves and their redrawings, against the other two", results)


def same_slide_row():
    """The upper tiles of the three large fields look like the lower ones, yet show other tissue."""

    def tiles(tops):
        corners = list(product(tops, range(0, 4096, 512)))
        return [
            (name, cropped(donor, corner, (512, 512))) for name, donor, _ in pairs(4096) for corner in corners
        ]

    references = [
        Reference(str(number), slide, None, SCREEN.describe(tile))
        for number, (slide, tile) in enumerate(tiles((2560, 3072, 3584)))
    ]
    results = screened([tile for _, tile in tiles((0, 512, 1024, 1536))], references)
    return alarm_row("512-px tiles, against other tiles of the same three fields", results)


def cartoon_row():
    """The cartoons' rows of like glands stand in for tissue that is more regular than any in the real set."""
    plan = zip(
        cycle(("normal_antrum", "gastritis", "metaplasia", "mixed")), cycle(("across", "oblique", "along"))
    )
    images = [draw_cartoon(*next(plan), seed, 768, 512, 0.5)[0] for seed in range(96)]
    references = described((str(index), image) for index, image in enumerate(images[:36]))
    return alarm_row("cartoons against 36 other cartoons", screened(images[36:], references))


def full_size():
    """False alarms and CPU time for 10 canvases against 118, tiled from different patients' fields."""
    rng = np.random.default_rng(2)
    own, other = ([image for _, image in group] for group in halves())
    references, describing = [], 0.0
    for index in range(118):
        canvas, start = tiled(other, rng), time.process_time()
        references += described([(str(index), canvas)])
        describing += time.process_time() - start
    canvases, start = [tiled(own, rng) for _ in range(10)], time.process_time()
    results = screened(canvases, references)
    return alarm_row("tiled 4096×2048 canvases against 118", results), describing, time.process_time() - start


def small_tiles():
    """CPU time for 100 tiles of 256 px against 2,500, in the pipeline's batches of 16."""
    corners = list(product(range(0, 745, 124), repeat=2))
    own, other = (
        [cropped(image, corner, (256, 256)) for corner in corners for _, image in half] for half in halves()
    )
    start = time.process_time()
    references = described((str(number), tile) for number, tile in enumerate(other[:2500]))
    prepared, subjects = (
        SCREEN.prepare(references),
        [Subject(partial(np.asarray, tile)) for tile in own[::30][:100]],
    )
    results = [
        result
        for first in range(0, 100, 16)
        for result in SCREEN.search(subjects[first : first + 16], references, prepared)
    ]
    return alarm_row("256-px tiles against 2,500", results), time.process_time() - start


class Quilt(dict):
    """The description of a made-up reference: scraps of 4×4 cells of a real field, shuffled.

    It has the look of that field, as other tissue of its slide would. Its cells are put together when read.
    """

    def __init__(self, field, side, rng):
        self.field, self.scraps = field, {}
        for step in (1, 2) if side >= 24 else (1,):
            rows, columns, _ = field[f"sketch-{step}"].shape
            count, scrap = side // step // 4, np.arange(4)
            y = rng.integers(rows - 3, size=(count, 1, count, 1)) + scrap[:, None, None]
            x = rng.integers(columns - 3, size=(count, 1, count, 1)) + scrap
            self.scraps[str(step)] = (y * columns + x).reshape(4 * count, -1).astype(np.int16)
            patches = find_patches(Cells.from_array(self[f"cells-{step}"]))
            self[f"patches-{step}"] = np.hstack(patches, dtype=np.float32)
            self[f"sketch-{step}"] = self[f"sketch-{step}"]
        self["tissue"] = np.array([side**2])

    def __missing__(self, name):
        return self.field[name].reshape(-1, self.field[name].shape[-1]).take(self.scraps[name[-1]], axis=0)


def among_quilts(donors, every, side, count):
    """Some named donors, and quilts of `side` cells from the `every` field in turn, the donors' too."""
    rng = np.random.default_rng(4)
    quilts = [
        Reference(f"quilt {number}", field.name, None, Quilt(field.description, side, rng))
        for number, field in zip(range(count - len(donors)), cycle(every))
    ]
    return [*donors, *quilts]


def shortlist_trials(half):
    """Yield donors, their side in cells, the sizes of library, and by label each output with its donor."""
    chosen, rng = pairs(1024)[half::2], np.random.default_rng(5)
    corners = list(product((0, 512), repeat=2))
    crops = [
        (name, f"{name} {corner}", *(cropped(image, corner, (512, 512)) for image in images))
        for name, *images in chosen
        for corner in corners
    ]
    tiles = [Reference(name, slide, None, SCREEN.describe(donor)) for slide, name, donor, _ in crops]
    yield tiles, 16, (5_000, 100_000), {"512 px": [(output, name) for _, name, _, output in crops]}

    def cut(side, count):
        return [
            (turned(cropped(output, rng.integers(1025 - side, size=2), (side, side)), rng.integers(8)), name)
            for name, _, output in chosen * count
        ]

    whole = [Reference(name, name, None, SCREEN.describe(donor)) for name, donor, _ in chosen]
    trials = {
        "768 px, turned": cut(768, 3),
        "960 px, turned": cut(960, 2),
        "960 px, recoloured": [(recoloured(output), name) for output, name in cut(960, 1)],
        "1024 px, doubled": [(scaled(output, 2), name) for name, _, output in chosen],
    }
    yield whole, 32, (1_000, 10_000, 40_000), trials


def shortlist_rows(half):
    """Redrawings against many references. The smallest library of each kind is also searched in full."""
    every = described([*((name, image) for name, _, image in fields()), *(each[:2] for each in pairs(1024))])
    for donors, side, counts, trials in shortlist_trials(half):
        largest = among_quilts(donors, every, side, counts[-1])
        images, names = zip(*chain(*trials.values()), strict=True)
        subjects = [Subject(partial(np.asarray, image)) for image in images]
        for references in (largest[:count] for count in counts):
            prepared, in_full = SCREEN.prepare(references), None
            found = SCREEN.search(subjects, references, prepared)
            if len(references) == counts[0]:
                with mock.patch("sgh_build.screens.layout.looks._COMPARED", np.inf):
                    in_full = SCREEN.search(
                        subjects, references, prepared | {"swept-whole": np.array([True])}
                    )
            for label, (first, end) in zip(
                trials, pairwise(accumulate(map(len, trials.values()), initial=0)), strict=True
            ):
                own, full = found[first:end], in_full and in_full[first:end]
                yield [
                    label,
                    f"{len(references):,} of {32 * side} px",
                    outcomes(own, names[first:end]),
                    outcomes(full, names[first:end]) if full else "",
                    recall(own, full, names[first:end]) if full else "",
                ]


def recall(results, in_full, donors):
    return count(
        donor in result.details["references"]
        for result, full, donor in zip(results, in_full, donors, strict=True)
        if donor in full.details["references"]
    )


def shortlist_table(half=1):
    header = ["outputs", "references", "shortlist: traced / no value / missed", "full search", "recall"]
    table("Large libraries", header, shortlist_rows(half))


def perceptual_hash(image):
    bits = imagehash.phash(Image.fromarray(image), hash_size=16).hash.ravel()
    return (2.0 * bits - 1) / 16


def coarse_colour(image):
    lab = cv2.resize(
        cv2.cvtColor(image, cv2.COLOR_RGB2Lab).astype("f4"), (32, 32), interpolation=cv2.INTER_AREA
    )
    band = (cv2.GaussianBlur(lab, (0, 0), 1) - cv2.GaussianBlur(lab, (0, 0), 4)).ravel()
    return band / np.linalg.norm(band)


def peer_row(label, vector):
    def similarities(images, references):
        small = partial(cv2.resize, dsize=(128, 128), interpolation=cv2.INTER_AREA)
        views = np.array(
            [[vector(turned(small(image), turn).copy()) for turn in range(8)] for image in images]
        )
        return (views @ np.array([vector(small(image)) for image in references]).T).max(axis=1)

    own, other = ([image for _, image in group] for group in halves())
    line = np.quantile([*similarities(own, other).max(axis=1), *similarities(other, own).max(axis=1)], 0.99)
    _, donors, outputs = zip(*pairs(1024), strict=True)
    references = [*donors, *(image for *_, image in fields())]
    row = [label]
    for images in (outputs, [image[48:, 80:] for image in outputs]):
        scores = similarities(images, references)
        row += [count(scores.argmax(axis=1) == range(len(donors))), count(scores.diagonal() > line)]
    return row


def main():
    cv2.setNumThreads(1)
    threadpool_limits(1)
    if "shortlist" in sys.argv:
        shortlist_table(half=0 if "design" in sys.argv else 1)
        return
    header = [
        "outputs",
        "donor first",
        "donor traced",
        "another traced",
        "share where traced: median (range)",
    ]
    table("Redrawn fields", header, redrawn_rows())
    header = [
        "512-px crops",
        "traced in whole donors (held out)",
        "in donors cropped alike",
        "wrongly traced",
    ]
    table("Crops", header, crop_rows())
    outcome = "traced / no value / missed"
    table("Sizes", ["`cell_px`", "crop", f"whole donors: {outcome}", "donors cropped alike"], sizes())
    table("Other scales", ["1024-px outputs", outcome], scale_rows())
    header = ["peer, 1024-px outputs", "donor first", "flagged", "cropped: donor first", "cropped: flagged"]
    peers = [peer_row("imagehash pHash", perceptual_hash), peer_row("coarse Lab correlation", coarse_colour)]
    table("Peers", header, peers)
    header = ["4096×2048 canvas", "donors traced", "wrongly traced", "true share", "share, where traced"]
    table("Mosaics", header, mosaic_rows())
    shortlist_table()
    alarms, describing, searching = full_size()
    tile_alarms, tile_seconds = small_tiles()
    table(
        "Unrelated tissue",
        ["trial", "flagged", "threshold", "spread", "best score − threshold"],
        [*alarm_rows(), alarms, tile_alarms, cartoon_row()],
    )
    rows = [
        ["describing 118 references of 4096×2048", f"{describing:.1f}"],
        ["calibrating, and searching 10 such canvases", f"{searching:.1f}"],
        ["all steps for 100 tiles of 256 px against 2,500", f"{tile_seconds:.1f}"],
    ]
    table("Time", ["step", "CPU seconds"], rows)


if __name__ == "__main__":
    main()
