"""`likeness` on PixCell's redrawings and on OCELOT, beside a nearest-neighbour search on dinov2-small.

The patients of each data set are sorted, and go in turn to a design half and a judging half. Only the
judging half's tiles are counted. With `--design`, the design half is counted and the other is never opened.
"""

import sys
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import cv2
import numpy as np

from benchmarks.planting import recoloured
from benchmarks.real import REAL, index, pixels
from benchmarks.timing import print_table
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Reference, Subject
from sgh_build.screens import LIKENESS
from sgh_build.screens.likeness.cells import FEATURES

SCREEN = LIKENESS.create(Parameters(), 0.5)
EMPTY = "too little tissue"
COLUMNS = ("linked to the right patient", "to a wrong one", "no value", "strangers' real tiles linked")
IS_DESIGN = "--design" in sys.argv


@dataclass(frozen=True)
class Field:
    patient: str
    site: str
    is_counted: bool
    real: np.ndarray
    redrawn: np.ndarray | None
    reference: Reference


def field(name, patient, site, is_counted, real, redrawn=None):
    reference = Reference(name, "", partial(np.asarray, real), SCREEN.describe(real), patient=patient)
    return Field(patient, site, is_counted, real, redrawn, reference)


def halves(patients):
    """Whether each patient in use is counted."""
    in_order = sorted(set(patients))
    design, judging = in_order[::2], in_order[1::2]
    return dict.fromkeys(design, IS_DESIGN) | ({} if IS_DESIGN else dict.fromkeys(judging, True))


def pixcell():
    """At most the top left 2048 px of each field."""
    rows = [row for row in index("pixcell_pairs") if row["kind"] == "real"]
    counted = halves(row["slide"] for row in rows)
    return [
        field(
            *(row["slide"], row["slide"], "", counted[row["slide"]]),
            pixels(row["path"])[:2048, :2048],
            pixels(REAL / "pixcell_pairs" / row["paired_file"])[:2048, :2048],
        )
        for row in rows
        if row["slide"] in counted
    ]


def ocelot():
    """At half size, which is about 0.4 µm/px. A site is an organ with a TCGA source site."""
    keyed = [((row["category"], row["slide"][:12]), row) for row in index("ocelot")]
    counted = halves(key for key, _ in keyed)
    return [
        field(
            *(row["file"], patient, f"{organ} {patient[5:7]}", counted[organ, patient]),
            cv2.resize(pixels(row["path"]), (512, 512), interpolation=cv2.INTER_AREA),
        )
        for (organ, patient), row in keyed
        if (organ, patient) in counted
    ]


def cut(image, side):
    corners = product(*(range(0, length - side + 1, side) for length in image.shape[:2]))
    return [np.ascontiguousarray(image[y : y + side, x : x + side]) for y, x in corners]


def linker(fields):
    """Prepare on some fields, and return a function from tiles to the patient that each is linked to."""
    references = [each.reference for each in fields]
    prepared, patients = SCREEN.prepare(references), {each.name: each.patient for each in references}

    def link(tiles):
        results = SCREEN.search([Subject(partial(np.asarray, tile)) for tile in tiles], references, prepared)
        return [
            patients[result.matches[0].reference] if result.matches else None if result.nearest else EMPTY
            for result in results
        ]

    return link


def share(flags):
    flags = list(flags)
    return f"{sum(flags)} of {len(flags)} ({np.mean(flags):.1%})"


def variants(image, side, random):
    tiles = cut(image, side)
    return {"as made": tiles, "recoloured": [recoloured(tile, random) for tile in tiles]}


def trial(fields, sides, own_tissue):
    """Yield a row for each size and colouring. `own_tissue` gives a field's image to link, and its linker."""
    counted, links = [each for each in fields if each.is_counted], {}
    patients = dict.fromkeys(each.patient for each in counted)
    without = {name: linker([each for each in fields if each.patient != name]) for name in patients}
    random = np.random.default_rng(0)
    for each in counted:
        own, link = own_tissue(each)
        for side in sides:
            for kind, image, search in (("own", own, link), ("stranger", each.real, without[each.patient])):
                for colouring, tiles in variants(image, side, random).items() if search else ():
                    found = links.setdefault((side, colouring), {"own": [], "stranger": []})[kind]
                    found += [(each, patient) for patient in search(tiles)]
    yield from links.items()


def rates(found, keep=lambda each: True):
    """A tile without a value counts as a miss, and is no stranger that could have been linked."""
    own, strangers = ([pair for pair in found[kind] if keep(pair[0])] for kind in ("own", "stranger"))
    return [
        share(patient == each.patient for each, patient in own),
        sum(patient not in (None, EMPTY, each.patient) for each, patient in own),
        sum(patient == EMPTY for _, patient in own),
        share(patient is not None for _, patient in strangers if patient != EMPTY),
    ]


def pixcell_table(fields):
    link = linker(fields)
    print_table(
        ["PixCell's tiles", *COLUMNS],
        [
            [f"{side} px, {colouring}", *rates(found)]
            for (side, colouring), found in trial(fields, (128, 256, 512), lambda each: (each.redrawn, link))
        ],
    )


def ocelot_table(fields):
    """A patient's own tissue is a real field that is left out of the references, while the others stay."""
    at_site = Counter(site for site, _ in {(each.site, each.patient) for each in fields})

    def own_tissue(left_out):
        others = [each for each in fields if each is not left_out]
        return left_out.real, linker(others) if left_out.patient in {
            each.patient for each in others
        } else None

    groups = {"all patients": lambda each: True, "5 or more of the site": lambda each: at_site[each.site] > 4}
    print_table(
        ["OCELOT's 256-px tiles", *COLUMNS],
        [
            [f"{name}, {colouring}", *rates(found, keep)]
            for (_, colouring), found in trial(fields, (256,), own_tissue)
            for name, keep in groups.items()
        ],
    )


def peer_table(fields):
    """The class token's nearest tile by cosine, with the threshold that 1% of strangers' tiles pass."""
    import torch
    from transformers import AutoModel

    torch.set_num_threads(1)
    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()

    def embed(tiles):
        batch = np.array([cv2.resize(tile, (224, 224), interpolation=cv2.INTER_AREA) for tile in tiles])
        batch = (batch / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        with torch.inference_mode():
            tokens = model(torch.from_numpy(batch).float().permute(0, 3, 1, 2)).pooler_output.numpy()
        return tokens / np.linalg.norm(tokens, axis=1, keepdims=True)

    def embed_all(tiles):
        return np.concatenate([embed(tiles[start : start + 8]) for start in range(0, len(tiles), 8)])

    real = [(each, tile) for each in fields for tile in cut(each.real, 256)]
    made = [(each, tile) for each in fields for tile in cut(each.redrawn, 256)]
    owners, sources = (np.array([each.patient for each, _ in pairs]) for pairs in (real, made))
    vectors, tiles = embed_all([tile for _, tile in real]), [tile for _, tile in made]
    strangers = np.where(owners[:, None] == owners, -1, vectors @ vectors.T).max(axis=1)
    link, started = linker(fields), time.process_time()
    cosines = embed_all(tiles) @ vectors.T
    halfway = time.process_time()
    links = [link([tile]) for tile in tiles]
    seconds = np.array([halfway - started, time.process_time() - halfway]) / len(tiles)
    by_peer = (owners[cosines.argmax(axis=1)] == sources) & (
        cosines.max(axis=1) > np.quantile(strangers, 0.99)
    )
    by_screen = [found == [source] for found, source in zip(links, sources, strict=True)]
    print_table(
        ["256-px tiles", "linked to the right field", "CPU ms a tile"],
        [
            [name, share(flags), f"{1000 * each:.1f}"]
            for name, flags, each in zip(
                ("dinov2-small", "likeness"), (by_peer, by_screen), seconds, strict=True
            )
        ],
    )


def scale_table(fields, count=100_000, patients=1000):
    """The cost of many reference tiles, which are a few real descriptions with noise."""
    random, tiles = np.random.default_rng(0), [tile for each in fields for tile in cut(each.real, 256)[:16]]
    described = [SCREEN.describe(tile) for tile in tiles]

    stains = random.normal(0, 1, (patients, FEATURES))

    def reference(number):
        patient = number * patients // count
        description = described[patient % len(described)]
        noisy = {span: table.copy() for span, table in description.items()}
        for table in noisy.values():
            table[:, -FEATURES:] += stains[patient] + random.normal(0, 0.3, (len(table), FEATURES))
        return replace(fields[0].reference, patient=str(patient), description=noisy)

    references, started = [reference(number) for number in range(count)], time.process_time()
    prepared, halfway = SCREEN.prepare(references), time.process_time()
    subjects = [Subject(partial(np.asarray, tile)) for tile in tiles]
    batches = (subjects[first : first + 16] for first in range(0, len(subjects), 16))
    results = [result for batch in batches for result in SCREEN.search(batch, references, prepared)]
    searched = sum(bool(result.screened_share) for result in results)
    print_table(
        ["reference tiles", "CPU s to prepare", "index, MB", "CPU ms an image"],
        [
            [
                f"{count:,}",
                f"{halfway - started:.0f}",
                f"{sum(array.nbytes for array in prepared.values()) / 1e6:.0f}",
                f"{1000 * (time.process_time() - halfway) / searched:.1f}" if searched else "not measurable",
            ]
        ],
    )


def main():
    cv2.setNumThreads(1)
    fields = pixcell()
    pixcell_table(fields)
    ocelot_table(ocelot())
    if not IS_DESIGN:
        peer_table([each for each in fields if each.is_counted])
        scale_table(fields)


if __name__ == "__main__":
    main()
