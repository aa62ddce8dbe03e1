"""Small real projects for tests: seeded textures as references and candidates, and the CLI in process."""

import csv
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml
from click.testing import CliRunner
from PIL import Image
from scipy import ndimage

from sgh_build.cli import main

SGH = Path(__file__).resolve().parents[1] / "manifests" / "sgh-2026"
SIDE = 256
NO_REFERENCES = {"unscreened-references": {"reason": "No real tissue went into these images."}}
CATEGORIES = ("calm", "inflamed")


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


def run(*arguments):
    """Run the command line. A traceback fails the test."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    return Run(result.exit_code, result.stdout, result.stderr)


def texture(seed, width=SIDE, height=SIDE, pale=0.15):
    """Pink ground with dark specks and pale holes. No two seeds share anything."""
    random = np.random.default_rng(seed)

    def field(sigma):
        noise = ndimage.gaussian_filter(random.normal(size=(height, width)), sigma)
        return noise / noise.std()

    rgb = np.array([215.0, 140, 185]) + field(1.2)[..., None] * 12
    rgb[field(3) > 1.1] -= [115, 85, 50]
    holes = field(14)
    rgb[holes > np.quantile(holes, 1 - pale)] = 243
    return np.clip(rgb + random.normal(size=rgb.shape) * 2, 0, 255).astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def load(path):
    with Image.open(path) as image:
        return np.array(image)


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows(rows)


def read_table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_yaml(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(data, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return path


def edit_manifest(path, change):
    """`change` alters the parsed manifest in place."""
    data = yaml.safe_load(path.read_text(encoding="utf-8"))
    change(data)
    write_yaml(path, data)


def snapshot(folder, skip=(".sgh-cache",)):
    """The bytes of every file below a folder."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not set(path.relative_to(folder).parts) & set(skip)
    }


def small_project(folder, **keys):
    """Two categories of two finals, ranked by a measured pale fraction that grows with a candidate's number.

    Each category has references 0 and 1 for training and 2 and 3 held out, and candidates 0 to 4. The
    finals are calm-0, calm-1, inflamed-0 and inflamed-1; candidates 2 and 3 pass too, and 4 fails `pale`.
    `keys` replace those of the manifest. Returns the manifest's path.
    """
    references, candidates = [], []
    for offset, category in enumerate(CATEGORIES):
        for number, pale in enumerate((0.15, 0.2, 0.1, 0.32)):
            file = f"real/{category}-{number}.png"
            save(folder / file, texture(1000 + 10 * offset + number, pale=pale))
            split = "train" if number < 2 else "heldout"
            references.append(
                {"file": file, "category": category, "split": split, "slide": f"S{offset}{number}x"}
            )
        for number, pale in enumerate((0.12, 0.17, 0.22, 0.27, 0.45)):
            name = f"{category}-{number}"
            save(folder / f"made/{name}.png", texture(10 * offset + number, pale=pale))
            arm = "quilt" if number % 2 else "sketch"
            candidates.append(
                {
                    "id": name,
                    "file": f"made/{name}.png",
                    "arm": arm,
                    "category": category,
                    "seed": 70 + number,
                }
            )
    write_table(folder / "references.csv", references)
    write_table(folder / "candidates.csv", candidates)
    manifest = {
        "schema": "sgh-build/1",
        "name": "trial",
        "canvas": {"width": SIDE, "height": SIDE, "um_per_px": 0.5},
        "categories": {
            "calm": {"count": 2, "label": "Calm tissue"},
            "inflamed": {"count": 2, "label": "Inflamed tissue"},
        },
        "references": "references.csv",
        "candidates": ["candidates.csv"],
        "arms": {"sketch": {"provenance": "procedural-layout"}, "quilt": {"provenance": "mosaic"}},
        "selection": {
            "filters": {"pale": {"metric": "pale_fraction", "max": {"heldout": "max"}}},
            "constraints": {
                "identical": {"distinct": "sha256", "scope": "package"},
                "alike": {"pairwise": "ssim", "below": 0.9},
            },
            "rank": [{"by": "pale_fraction", "order": "ascending"}],
        },
        "sources": {
            "textures": {
                "licence": "CC0-1.0",
                "attribution": "Seeded test patterns.",
                "references": True,
                "arms": ["sketch", "quilt"],
            }
        },
    }
    return write_yaml(folder / "study.yaml", manifest | keys)


def tables_project(folder, pool, *, references=None, pairs=None, categories=None, **keys):
    """A study of declared values alone. Rows of `pool` default to arm `a` and category `x`."""
    rows = [{"arm": "a", "category": "x"} | row for row in pool]
    write_table(folder / "pool.csv", rows)
    manifest = {
        "schema": "sgh-build/1",
        "name": "tables",
        "canvas": {"width": 64, "height": 64, "um_per_px": 0.25},
        "categories": {
            name: {"count": count, "label": name} for name, count in (categories or {"x": 1}).items()
        },
        "candidates": ["pool.csv"],
        "arms": {row["arm"]: {"provenance": "bag"} for row in rows},
    }
    if references:
        defaults = {"category": "x", "split": "heldout"}
        write_table(
            folder / "real.csv", [{"id": f"r{n}"} | defaults | row for n, row in enumerate(references)]
        )
        manifest["references"] = "real.csv"
    if pairs:
        write_table(folder / "pairs.csv", pairs)
        manifest["pairs"] = "pairs.csv"
    return write_yaml(folder / "study.yaml", manifest | keys)


def finals(manifest):
    """The ids that `select` gives, by slot."""
    result = run("select", manifest, "--json")
    assert result.code == 0, result.text
    return [pick["id"] for pick in result.json["finals"]]


def copy_of(manifest, folder):
    """The manifest's path in a copy of its project."""
    shutil.copytree(manifest.parent, folder, dirs_exist_ok=True, symlinks=True)
    return folder / manifest.name
