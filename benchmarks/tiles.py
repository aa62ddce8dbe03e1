"""A data set's study of 256-px tiles, of any size, for the benchmarks.

The real fields give only about a thousand tiles a side. The others are *quilts*: small scraps of one field,
each turned and scaled anew. They have real texture and their patient's stain, and are nobody's twins. The
references come from one half of the patients and the candidates from the other.
"""

import csv
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import cycle, islice, product

import cv2
import numpy as np
import yaml
from scipy.spatial import KDTree

from benchmarks import planting, real

SIDE = 256
CATEGORIES = "abcd"
SOURCES = 118
"""The real tiles that patches are copied from. They are the first references."""
_SCRAP = 30
"""A scrap's mean side. The copy screen needs 48 px or more."""
_SEAM_PX = 4
_PATTERNS = 16
_IMAGE_GATES = ("clinical-review", "disease-truth", "manual-layout-retention", "target-scale-fidelity")
_HELD_OUT = 5
"""Every fifth patient."""


@cache
def _fields(side, half):
    """The fields behind the references or the candidates, each with its patient. `half` swaps the two."""
    rows = {row["path"]: row for name in ("ocelot", "monuseg", "pixcell_pairs") for row in real.index(name)}
    judging, tuning = planting.sources_and_hosts(seed=7)  # As in `benchmarks.copies`.
    paths = judging if (side == "references") == (half == "judge") else tuning
    return [(planting.patient(rows[path]), real.pixels(path)) for path in paths]


@cache
def _pattern(number):
    """Return each pixel's two nearest scraps, its offset from their centres, and the first one's weight."""
    rng = np.random.default_rng(number)
    grid = np.array(list(product(range(0, SIDE + _SCRAP, _SCRAP), repeat=2)), float)
    centres = grid + rng.uniform(-_SCRAP / 3, _SCRAP / 3, grid.shape)
    pixels = np.indices((SIDE, SIDE)).transpose(1, 2, 0)
    distances, scraps = KDTree(centres).query(pixels, 2)
    offsets = ((pixels[:, :, None] - centres[scraps]) @ [1j, 1]).astype(np.complex64)
    weight = np.clip(0.5 + (distances[..., 1] - distances[..., 0]) / (2 * _SEAM_PX), 0, 1).astype(np.float32)
    return len(centres), scraps.transpose(2, 0, 1).copy(), offsets.transpose(2, 0, 1).copy(), weight


def quilt(field, rng):
    count, scraps, offsets, weight = _pattern(rng.integers(_PATTERNS))
    turns = np.exp(rng.uniform(-0.2, 0.2, count) + 2j * np.pi * rng.random(count)).astype(np.complex64)
    centres = (rng.uniform(_SCRAP, min(field.shape[:2]) - _SCRAP, (count, 2)) @ [1, 1j]).astype(np.complex64)
    places = centres.take(scraps) + turns.take(scraps) * offsets
    first, second = (
        cv2.remap(field, own[..., None].view(np.float32), None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        for own in places
    )
    return np.rot90(cv2.blendLinear(first, second, weight, 1 - weight), rng.integers(4)).copy()


@cache
def _real_tiles(side, half):
    """Every whole tile of the fields, with its field's number, taking the fields in turn."""
    corners = product(range(0, 1024, SIDE), repeat=2)
    tiles = [
        (number, field[y : y + SIDE, x : x + SIDE])
        for y, x in corners
        for number, (_, field) in enumerate(_fields(side, half))
    ]
    return [
        (number, tile)
        for number, tile in tiles
        if tile.shape[:2] == (SIDE, SIDE)
        and cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY).std() >= 4 * planting.FLAT
    ]


def tile(side, half, number):
    """Return the number of a tile's field, and its pixels. The first tiles of a side are real."""
    fields, real_tiles = _fields(side, half), _real_tiles(side, half)
    if number < len(real_tiles):
        return real_tiles[number]
    rng = np.random.default_rng([side == "references", number])
    return number % len(fields), quilt(fields[number % len(fields)][1], rng)


def planted(half, number):
    """Return a quilt with a disguised patch of a real reference, its number, and the disguise."""
    rng, fields = np.random.default_rng([2, number]), _fields("candidates", half)
    disguise = next(islice(cycle(planting.DISGUISES), number, None))
    host, source = quilt(fields[number % len(fields)][1], rng), int(rng.integers(SOURCES))
    patch = planting.patch_of(tile("references", half, source)[1], rng)
    planting.paste(host, planting.disguised(patch, planting.DISGUISES[disguise], rng), rng)
    return host, source, disguise


def reference_id(number):
    return f"r{number:06}"


def _write(folder, name, rgb):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    settings = [cv2.IMWRITE_JPEG_QUALITY, 90] if name.endswith(".jpg") else []
    cv2.imwrite(str(folder / name), rgb[..., ::-1], settings)
    return name


def _reference_row(folder, half, number):
    field, rgb = tile("references", half, number)
    patients = sorted({patient for patient, _ in _fields("references", half)})
    patient = patients.index(_fields("references", half)[field][0])
    return {
        "id": reference_id(number),
        "file": _write(folder, f"references/p{patient:02}/{reference_id(number)}.jpg", rgb),
        "category": CATEGORIES[patient % len(CATEGORIES)],
        "split": "heldout" if patient % _HELD_OUT == 0 else "train",
        "slide": f"s{patient:02}",
        "patient": f"p{patient:02}",
        "um_per_px": 0.25,
    }


def _candidate_row(folder, half, every, number):
    is_planted = number % every == every - 1
    if is_planted:
        rgb, source, disguise = planted(half, number // every)
    else:
        _, rgb = tile("candidates", half, number)
    return {
        "id": f"c{number:05}",
        "file": _write(folder, f"candidates/c{number:05}.png", rgb),
        "category": CATEGORIES[number % len(CATEGORIES)],
        "arm": "quilted",
        "planted_from": reference_id(source) if is_planted else "",
        "disguise": disguise if is_planted else "",
    }


def add_rows(folder, side, numbers, half, planted_every=17):
    """Write some more tiles of a side, and add them to its table."""
    make = {
        "references": partial(_reference_row, folder, half),
        "candidates": partial(_candidate_row, folder, half, planted_every),
    }[side]
    with ProcessPoolExecutor(initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        rows = list(pool.map(make, numbers, chunksize=250))
    with (folder / f"{side}.csv").open("a", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        if not file.tell():
            table.writeheader()
        table.writerows(rows)


def write_study(folder, candidates, references, half="judge"):
    folder.mkdir(parents=True, exist_ok=True)
    add_rows(folder, "references", range(references), half)
    add_rows(folder, "candidates", range(candidates), half)
    return write_manifest(folder)


def write_manifest(folder):
    """Write the rule that `init` writes, taking every candidate that it may, with gates on a sample."""
    manifest = {
        "schema": "sgh-build/1",
        "name": "tiles",
        "canvas": {"width": SIDE, "height": SIDE, "um_per_px": 0.25},
        "categories": {name: {"count": "all", "label": name.upper()} for name in CATEGORIES},
        "references": "references.csv",
        "reference_folders": ["references"],
        "candidates": ["candidates.csv"],
        "arms": {"quilted": {"provenance": "mosaic"}},
        "selection": {
            "filters": {"safe": {"metric": "failed_checks", "max": 0}},
            "constraints": {
                "identical": {"distinct": "sha256", "scope": "package"},
                "twins": {"pairwise": "shared_regions", "max": 0, "scope": "package"},
            },
        },
        "gates": {name: {"sample": 299, "faulty_at_most": 0.01} for name in _IMAGE_GATES},
        "sources": {"all": {"licence": "CC0-1.0", "references": True, "arms": ["quilted"]}},
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(manifest, sort_keys=False))
    return folder / "study.yaml"
