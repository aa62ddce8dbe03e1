"""Adds this version's fixture."""

import shutil
import tempfile
from pathlib import Path

import sgh_build
from sgh_build.generators.cartoon.draw import draw_cartoon
from tests.projects import save, write_table, write_yaml
from tests.signing import sign_everything

SIDE, UM_PER_PX = 160, 0.75


def main():
    folder = Path(__file__).with_name(sgh_build.__version__)
    folder.mkdir()
    rows = [
        {
            "file": f"stand-ins/{n}.png",
            "category": "gastritis",
            "split": "train" if n else "heldout",
            "slide": f"drawn-{n}",
        }
        for n in range(5)
    ]
    for n, row in enumerate(rows):
        save(folder / row["file"], draw_cartoon("gastritis", "across", 100 + n, SIDE, SIDE, UM_PER_PX)[0])
    write_table(folder / "references.csv", rows)
    generator = {"kind": "cartoon", "parameters": {"cut": "across"}, "grid": {"seed": [1, 2, 3]}}
    manifest = write_yaml(
        folder / "study.yaml",
        {
            "schema": "sgh-build/1",
            "name": "throwaway-fixture",
            "canvas": {"width": SIDE, "height": SIDE, "um_per_px": UM_PER_PX},
            "categories": {"gastritis": {"count": 2, "label": "Drawn gastritis"}},
            "references": "references.csv",
            "arms": {"sections": {"provenance": "procedural-layout", "generator": generator}},
            "overlays": {"organisms": {"categories": ["gastritis"], "parameters": {"min_lumen_um2": 100}}},
            "selection": {
                "filters": {"room": {"metric": "organism_capacity", "min": 1}},
                "rank": [{"by": "envelope_d", "order": "ascending"}],
            },
            "sources": {
                "cartoons": {
                    "licence": "MIT",
                    "attribution": "A test fixture.",
                    "references": True,
                    "arms": ["sections"],
                }
            },
        },
    )
    sgh_build.freeze(manifest)
    sgh_build.build(manifest)
    with tempfile.TemporaryDirectory() as keys:
        sign_everything(manifest, Path(keys))
    sgh_build.write_package(manifest, folder / "package.zip")
    for made in (".sgh-cache", "private"):
        shutil.rmtree(folder / made)


if __name__ == "__main__":
    main()
