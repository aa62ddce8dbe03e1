"""Planted and distorted copies, false alarms and a full pool: the pixel screens beside imagehash and ORB."""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations, product
from pathlib import Path

import cv2
import imagehash
import numpy as np
import openslide
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks import planting
from benchmarks.real import REAL, index, pixels
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.instruments.pixels import to_grey
from sgh_build.parts.interfaces import Missing, Reference, Subject
from sgh_build.screens import REGIONS, WINDOWS
from sgh_build.screens.copy_confirmation import detailed_share

BATCH = 16
HOST = 320
"""The side of the images that patches are pasted into. The full-size trial pastes them into canvases."""
HASH_BITS = 10
"""Perceptual hashes of 64 bits that differ in no more than this count as a copy."""
ORB_FEATURES, ORB_RATIO, ORB_INLIERS = 5000, 0.8, 8


def screener(part, references, pool):
    """Prepare a screen once. Every image, by name or in a list, is given as a function that returns it."""
    tool = part.create(part.parameters(), 0.25)
    descriptions = pool.map(lambda image: tool.describe(image()), references.values())
    described = [Reference(n, "", references[n], d) for n, d in zip(references, descriptions, strict=True)]
    search = partial(tool.search, references=described, prepared=dict(tool.prepare(described)))

    def screen(images, own_names=None):
        names = own_names or [""] * len(images)
        subjects = [Subject(image, itself=name) for image, name in zip(images, names, strict=True)]
        batches = [subjects[n : n + BATCH] for n in range(0, len(images), BATCH)]
        return [result for batch in pool.map(search, batches) for result in batch]

    return screen


def held(images):
    return [partial(np.asarray, image) for image in images]


def hashes_match(subject, reference):
    own = imagehash.phash(Image.fromarray(subject))
    small = Image.fromarray(reference).resize((128, 128))
    views = [small, *(small.transpose(turn) for turn in Image.Transpose)]
    return min(own - imagehash.phash(view) for view in views) <= HASH_BITS


def orb_matches(subject, reference):
    orb = cv2.ORB_create(ORB_FEATURES, fastThreshold=5)
    targets, known = orb.detectAndCompute(reference, None)
    for view in (subject, np.ascontiguousarray(subject[:, ::-1])):
        sources, codes = orb.detectAndCompute(view, None)
        if min(len(sources), len(targets)) < ORB_INLIERS:
            continue
        pairs = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(codes, known, k=2)
        good = {
            best.trainIdx: best.queryIdx
            for best, next_ in pairs
            if best.distance < ORB_RATIO * next_.distance
        }
        if len(good) >= ORB_INLIERS:
            points = (
                np.float32([sources[n].pt for n in good.values()]),
                np.float32([targets[n].pt for n in good]),
            )
            transform, inliers = cv2.estimateAffinePartial2D(*points)
            if inliers.sum() >= ORB_INLIERS and 0.4 < np.hypot(*transform[0, :2]) < 2.5:
                return True
    return False


def peers(pairs, pool):
    return [
        share(list(pool.map(lambda pair, peer=peer: peer(*pair), pairs)))
        for peer in (hashes_match, orb_matches)
    ]


def share(flags):
    return f"{sum(flags)} of {len(flags)} ({np.mean(flags):.1%})"


def found(result, name, centre=None):
    """Whether a copy of the named reference is reported, close to the centre of what was planted if given."""
    boxes = [np.array(m.candidate_box) for m in result.matches if m.copy and m.reference == name]
    return any(
        centre is None or all(abs(box[:2] + box[2:] / 2 - centre) < planting.PATCH / 2) for box in boxes
    )


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def planted_patch(field, rng, *, hosts, steps):
    y, x = rng.integers(1000 - HOST, size=2)
    host = hosts[rng.integers(len(hosts))][y : y + HOST, x : x + HOST].copy()
    return host, planting.paste(host, planting.disguised(planting.patch_of(field, rng), steps, rng), rng)


def planted_field(field, rng, *, steps, **geometry):
    return planting.disguised(planting.whole_copy(field, rng, **geometry), steps, rng), None


def mostly_screened(image, centre):
    if centre is not None:
        x, y = (centre - planting.PATCH / 2).astype(int)
        image = image[y : y + planting.PATCH, x : x + planting.PATCH]
    return detailed_share(to_grey(image)) >= 0.5


def planted(options, pool):
    """`regions` searches every source. The peers are shown only the right one."""
    rng = np.random.default_rng(options.seed)
    sources, hosts = (list(map(pixels, paths)) for paths in planting.sources_and_hosts(options.seed))
    kinds = {
        f"patch, {name}": partial(planted_patch, hosts=hosts, steps=s)
        for name, s in planting.DISGUISES.items()
    }
    for turn, rescale in product((False, True), repeat=2):
        name = "field, cropped" + ", turned" * turn + ", rescaled" * rescale + ", recoloured and JPEG"
        steps = planting.recoloured, planting.compressed
        kinds[name] = partial(planted_field, steps=steps, turn=turn, rescale=rescale)
    screen = screener(REGIONS, {str(number): image for number, image in enumerate(held(sources))}, pool)
    rows = []
    for kind, plant in kinds.items():
        numbers = rng.integers(
            len(sources), size=options.cases if kind.startswith("patch") else options.cases // 4
        )
        images, centres = zip(*(plant(sources[number], rng) for number in numbers), strict=True)
        results = screen(held(images))
        ours = [found(*case) for case in zip(results, map(str, numbers), centres, strict=True)]
        pairs = [(image, sources[number]) for image, number in zip(images, numbers, strict=True)]
        tissue = [hit for hit, *case in zip(ours, images, centres, strict=True) if mostly_screened(*case)]
        rows.append([kind, share(ours), share(tissue), *peers(pairs[: options.peer_cases], pool)])
    header = ["copy", "`regions`", "where half or more counts as screened", "imagehash", "ORB + RANSAC"]
    table("Planted copies found", header, rows)


def distortions():
    """The steps of each trial of a whole image, by name."""
    resized, warped, cropped = planting.resized, planting.warped, planting.cropped
    spoiled = planting.recoloured, planting.compressed
    on_fields = {
        "resized by 1/4 to 4": (resized,),
        "resized by 1/5 or 5": (partial(planting.resized_by_one_of, factors=(1 / 5, 5)),),
        "resized by 1/4, 1/2.5, 2.5 or 4": (
            partial(planting.resized_by_one_of, factors=(1 / 4, 0.4, 2.5, 4)),
        ),
        **{f"warped, smoothness {px} px": (partial(warped, smoothness=px),) for px in (16, 32, 64, 128)},
        "stretched by 20%": (planting.lengthened,),
        "resized, stretched, warped, recoloured and JPEG": (resized, planting.lengthened, warped, *spoiled),
    }
    on_tiles = {
        "resized by 1/4 to 4": (resized, cropped),
        "enlarged by 3 to 4": (partial(resized, factors=(3, 4)), cropped),
        **{f"warped, smoothness {px} px": (cropped, partial(warped, smoothness=px)) for px in (16, 32, 64)},
        "stretched by 20%": (cropped, planting.lengthened, cropped),
    }
    return {f"field, {name}": steps for name, steps in on_fields.items()} | {
        f"256-px tile, {name}, recoloured and JPEG": (*steps, *spoiled) for name, steps in on_tiles.items()
    }


def whole_copies(title, kinds, options, pool):
    """Each source once for each kind, searched for among all sources."""
    rng = np.random.default_rng(options.seed)
    sources = list(map(pixels, planting.sources_and_hosts(options.seed)[0]))
    screen = screener(REGIONS, {str(number): image for number, image in enumerate(held(sources))}, pool)
    rows = []
    for kind, steps in kinds.items():
        results = screen(held([planting.disguised(source, steps, rng) for source in sources]))
        hits = [found(result, str(number)) for number, result in enumerate(results)]
        missed = [
            result.values["copied_regions"] for result, hit in zip(results, hits, strict=True) if not hit
        ]
        rows.append([kind, share(hits), sum(isinstance(value, Missing) for value in missed), missed.count(0)])
    table(title, ["copy", "found", "missed, with no value", "missed, with 0"], rows)


def distorted(options, pool):
    whole_copies("Distorted copies found", distortions(), options, pool)


def least_size(options, pool):
    """Where a whole image becomes too small or too faint to search."""
    spoiled = planting.recoloured, planting.compressed
    kinds = {
        f"{side} px": (partial(planting.cropped, side=side), *spoiled) for side in (56, 64, 72, 80, 96, 128)
    }
    for contrast in (0.2, 0.1, 0.05):
        faded = partial(planting.faded, contrast=contrast)
        kinds[f"256 px, at {contrast:.0%} of its contrast"] = planting.cropped, faded, *spoiled
    whole_copies("Small and faint copies found, recoloured and JPEG", kinds, options, pool)


def wide_views(options, pool):
    """OCELOT's stomach fields and the wide views around them, at a quarter of their magnification."""
    views = {row["path"].name: partial(pixels, row["path"]) for row in index("ocelot_stomach_wide")}
    fields = {name: partial(pixels, REAL / "ocelot/images/stomach" / name) for name in views}
    rows = []
    for *labels, images, references in (
        ("fields", "wide views", fields, views),
        ("wide views", "fields", views, fields),
    ):
        results = screener(REGIONS, references, pool)(list(images.values()))
        rows.append([*labels, share([found(*case) for case in zip(results, images, strict=True)])])
    table("The same tissue at another magnification", ["images", "references", "found"], rows)


def twins(options, pool):
    """Tiles of 256 px against one another. Each source gives five that show one picture."""
    rng = np.random.default_rng(options.seed)
    tiles = []
    for path in planting.sources_and_hosts(options.seed)[0]:
        area = planting.cropped(pixels(path), rng, side=264)
        tile = area[:256, :256]
        tiles += map(np.ascontiguousarray, (tile, tile, area[8:, 8:], np.fliplr(tile), np.rot90(tile)))
    names = [str(number) for number in range(len(tiles))]
    screen = screener(REGIONS, dict(zip(names, held(tiles), strict=True)), pool)
    cpu = time.process_time()
    results = screen(held(tiles), names)
    cpu = time.process_time() - cpu
    pairs = [(a, b) for a, b in permutations(range(len(tiles)), 2) if a // 5 == b // 5]
    row = [
        len(tiles),
        share([found(results[a], names[b]) for a, b in pairs]),
        f"{1000 * cpu / len(tiles):.0f} ms",
    ]
    table("Twins found", ["tiles", "ordered pairs", "CPU for each tile"], [row])


def read(path):
    if path.suffix != ".svs":
        return pixels(path)
    with openslide.OpenSlide(path) as slide:
        return np.asarray(slide.read_region((0, 0), 0, slide.dimensions).convert("RGB"))


def false_alarms(options, pool):
    """Every image of a set against every other. A PixCell output counts as a patient of its own."""
    rows = [row for folder in sorted(REAL.iterdir()) if folder.is_dir() for row in index(folder.name)]
    cartoons = product(range(8), ("normal_antrum", "gastritis", "metaplasia"), ("across", "oblique"))
    sets = {
        "real and generated fields": [
            (planting.patient(row), read(row["path"])) for row in rows[:: options.every]
        ],
        "cartoons": [
            (n, draw_cartoon(p, cut, n, 768, 512, 0.5)[0]) for n, (_, p, cut) in enumerate(cartoons)
        ],
        "flat drawings": [(seed, planting.drawing(seed)) for seed in range(96)],
        "glass with JPEG blocks": [(seed, planting.glass(seed)) for seed in range(96)],
    }
    lines = []
    for name, members in sets.items():
        patients, images = zip(*members, strict=True)
        references = {str(number): image for number, image in enumerate(held(images))}
        strangers = [(a, b) for a, b in product(range(len(images)), repeat=2) if patients[a] != patients[b]]
        line = [name, len(strangers)]
        for part in (REGIONS, WINDOWS):
            results = enumerate(screener(part, references, pool)(held(images), list(references)))
            hits = [
                m
                for n, result in results
                for m in result.matches
                if patients[int(m.reference)] != patients[n]
            ]
            line.append(sum(match.copy for match in hits))
        sample = np.random.default_rng(options.seed).permutation(strangers)[: 4 * options.peer_cases]
        lines.append([*line, len(hits), *peers([(images[a], images[b]) for a, b in sample], pool)])
    header = [
        "set",
        "pairs",
        "`regions`",
        "`windows`",
        "`windows` hits before confirming",
        "imagehash",
        "ORB + RANSAC",
    ]
    table("False copies between different patients", header, lines)


def full_size(options, pool):
    """Canvases read from PNG files, a patch in each candidate. Stretched fields fill the references."""
    rng = np.random.default_rng(options.seed)
    sources, hosts = (list(map(pixels, paths)) for paths in planting.sources_and_hosts(options.seed))
    disguises = list(planting.DISGUISES.values())

    def reference(number):
        filler = [planting.stretched(sources[n], rng) for n in rng.integers(len(sources), size=8)]
        return planting.tiled([sources[number], *filler[1:]] if number < len(sources) else filler)

    with tempfile.TemporaryDirectory() as folder:

        def saved(name, rgb):
            Image.fromarray(rgb).save(Path(folder, name), compress_level=1)
            return partial(pixels, Path(folder, name))

        references = {str(n): saved(f"reference-{n}.png", reference(n)) for n in range(options.references)}
        subjects, truth = [], []
        for n in range(options.candidates):
            canvas = planting.tiled([hosts[h] for h in rng.choice(len(hosts), 8, replace=False)])
            number = rng.integers(min(len(sources), options.references))
            patch = planting.disguised(
                planting.patch_of(sources[number], rng), disguises[n % len(disguises)], rng
            )
            truth.append((str(number), planting.paste(canvas, patch, rng)))
            subjects.append(saved(f"candidate-{n}.png", canvas))
        wall, cpu = time.perf_counter(), time.process_time()
        results = screener(REGIONS, references, pool)(subjects)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    ours = share([found(result, *case) for result, case in zip(results, truth, strict=True)])
    row = [options.candidates, options.references, options.threads, f"{wall:.0f} s", f"{cpu:.0f} s", ours]
    table(
        "`regions` on 4096×2048 canvases",
        ["candidates", "references", "threads", "wall", "CPU", "found"],
        [row],
    )


TRIALS = {
    "planted": planted,
    "distorted": distorted,
    "least-size": least_size,
    "wide-views": wide_views,
    "twins": twins,
    "false-alarms": false_alarms,
    "full-size": full_size,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TRIALS)
    parser.add_argument(
        "--cases", type=int, default=200, help="patches of each kind, and a quarter as many fields"
    )
    parser.add_argument("--peer-cases", type=int, default=40, help="how many of them the peers are shown")
    parser.add_argument("--every", type=int, default=1, help="take every Nth real image for the false alarms")
    parser.add_argument("--candidates", type=int, default=244)
    parser.add_argument("--references", type=int, default=118)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=7, help="the screens were tuned on this seed's hosts")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    with threadpool_limits(1), ThreadPoolExecutor(options.threads) as pool:
        for name in [options.only] if options.only else TRIALS:
            TRIALS[name](options, pool)


if __name__ == "__main__":
    main()
