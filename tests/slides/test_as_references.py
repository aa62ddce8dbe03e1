"""Whole slides as references: searched everywhere, with findings in the slide's own pixels."""

import json
import shutil

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("openslide")

from sgh_build.base.files.png import resize
from sgh_build.slides.whole import CELL_PX, TissueMap
from tests.projects import edit_manifest, read_table, run, save, texture, write_table

SIDE, TILE = 9216, 512
"""Over the limit for one image, so that only the fields can be read."""
ISLAND = 5120, 3072
COPIED_AT = 5900, 3500
"""Across the edge of a field."""


def write_slide(path, tissue):
    """A slide of bare glass at 0.25 µm/px, with one island of tissue and a smaller level."""
    glass = np.full((TILE, TILE, 3), 244, np.uint8)

    def tiles(shrink):
        small, (left, top) = tissue[::shrink, ::shrink], (side // shrink for side in ISLAND)
        for y in range(0, SIDE // shrink, TILE):
            for x in range(0, SIDE // shrink, TILE):
                down, across = max(0, top - y), max(0, left - x)
                part = small[max(0, y - top) :, max(0, x - left) :][
                    : max(0, TILE - down), : max(0, TILE - across)
                ]
                tile = glass.copy()
                tile[down : down + part.shape[0], across : across + part.shape[1]] = part
                yield tile

    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as writer:
        for shrink in (1, 16):
            writer.write(
                tiles(shrink),
                shape=(SIDE // shrink, SIDE // shrink, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                subfiletype=int(shrink > 1),
                resolution=(40_000 / shrink,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Two slides, and candidates at half their scale, of which one holds a patch of the first."""
    root = tmp_path_factory.mktemp("slides")
    islands = [resize(texture(seed, 768, 512), 1536, 1024) for seed in (1, 2)]
    write_slide(root / "real/train/tissue/donor.tif", islands[0])
    write_slide(root / "real/test/tissue/other.svs", islands[1])
    x, y = np.subtract(COPIED_AT, ISLAND)
    smuggled = texture(3)
    smuggled[40:200, 60:220] = resize(islands[0][y : y + 320, x : x + 320], 160, 160)[:, ::-1]
    for name, rgb in {"a-copy": smuggled, "good": texture(4)}.items():
        save(root / f"made/tissue/{name}.png", rgb)
    return root


def assert_at_the_patch(match):
    np.testing.assert_allclose(match["slide_box"], (*COPIED_AT, 320, 320), atol=40)
    np.testing.assert_allclose(match["reference_box"], np.divide(match["slide_box"], 2), atol=1)


def test_screen_finds_a_patch_once_and_keeps_its_index(folders, tmp_path):
    arguments = ["screen", folders / "made", "--um-per-px", 0.5, "--only", "regions", "--cache", tmp_path]
    found = run(*arguments, "--json", "--against", folders / "real/train")
    [match] = found.json["matches"]
    assert (found.code, match["candidate"][-10:], match["reference"][-9:]) == (1, "a-copy.png", "donor.tif")
    assert_at_the_patch(match)
    described = {path: path.stat().st_ino for path in tmp_path.glob("files/*")}
    more = run(*arguments, "--against", folders / "real")
    assert f"({match['slide_box'][0]}," in more.out
    assert described.items() < {path: path.stat().st_ino for path in tmp_path.glob("files/*")}.items()


def test_a_study_of_slides_from_init_to_review(folders, tmp_path):
    root = shutil.copytree(folders, tmp_path / "all")
    manifest = root / "study/study.yaml"
    paths = "--references", root / "real", "--candidates", root / "made"
    assert run("init", manifest.parent, *paths, "--um-per-px", 0.5, "--count", 1).code == 0
    rows = read_table(manifest.with_name("references.csv"))
    assert [(row["split"], row["um_per_px"]) for row in rows] == [("heldout", "0.25"), ("train", "0.25")]
    write_table(manifest.with_name("references.csv"), [row | {"um_per_px": ""} for row in rows])
    like_real = {"metric": "pale_fraction", "max": {"heldout": "max", "times": 3}}
    edit_manifest(manifest, lambda data: data["selection"]["filters"].update(pale=like_real))

    assert run("build", manifest).code == 0
    [kept_out] = json.loads(manifest.with_suffix(".lock.json").read_text())["kept_out"]
    assert (kept_out["id"], kept_out["match"]["reference"]) == ("tissue/a-copy.png", "train/tissue/donor.tif")
    assert_at_the_patch(kept_out["match"])
    assert len(read_table(root / "study/build/study/selection/heldout.csv")) == 6
    assert run("review", manifest, "-o", tmp_path / "page").code == 0
    assert run("verify", manifest).code == 0
    shutil.rmtree(root / "real")
    audit = run("verify", manifest, "--without-references")
    assert (audit.code, "Without the 2 references" in audit.text) == (4, True)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(32, 5000), st.integers(32, 5000), st.data())
def test_every_patch_that_touches_tissue_lies_in_one_field(width, height, data):
    x, y = (data.draw(st.integers(0, max(0, side - 128))) for side in (width, height))
    rows = [""] * (y // CELL_PX) + ["." * (x // CELL_PX) + "+"]
    fields = list(TissueMap((width, height), rows).covering(1024, 128))
    right, bottom = min(width, x + 128), min(height, y + 128)
    assert any(
        left <= x and top <= y and right <= left + w and bottom <= top + h for left, top, w, h in fields
    )
    assert len(fields) <= 9
    assert all(left + w <= width and top + h <= height for left, top, w, h in fields)
