"""Whole slides as references: searched everywhere, with findings in the slide's own pixels."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("openslide")

from sgh_build import screen
from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.files.checksums import digest_file
from sgh_build.base.files.png import resize
from sgh_build.base.options import Options
from sgh_build.commands.build.unchanged import unchanged_lock
from sgh_build.pipeline.images import ImageFile
from sgh_build.slides.reading import open_slide
from sgh_build.slides.whole import CELL_PX, TissueMap
from sgh_build.study.loading import load_study
from tests.projects import edit_manifest, read_table, run, save, texture, write_table
from tests.screens.test_likeness import stained

SIDE, TILE = 9216, 512
"""Over the limit for one image, so that only the fields can be read."""
ISLAND = 5120, 512
COPIED_AT = 5250, 600
"""Across the edge of a field."""
VMS_INDEX = """[Virtual Microscope Specimen]
NoLayers=1
NoJpegColumns=1
NoJpegRows=1
ImageFile=scan.jpg
MapFile=map.jpg
PhysicalWidth=256000
PhysicalHeight=128000
SourceLens=40
"""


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


def write_hamamatsu_slide(path, tissue):
    """A slide of 1024×512 px at 0.25 µm/px, in three files. The one that names the others is always alike."""
    save(path.with_name("scan.jpg"), tissue, quality=92, subsampling=0, restart_marker_blocks=32)
    save(path.with_name("map.jpg"), tissue[::8, ::8], subsampling=0, restart_marker_blocks=4)
    path.write_text(VMS_INDEX)


def tissue_of(seed, width):
    return resize(texture(seed, width // 2, 256), width, 512)


def with_patch(tissue, x, y):
    """A candidate at half the slides' scale, which holds 320×320 px of some tissue."""
    smuggled = texture(3)
    smuggled[40:200, 60:220] = resize(tissue[y : y + 320, x : x + 320], 160, 160)[:, ::-1]
    return smuggled


def assert_at(match, x, y):
    np.testing.assert_allclose(match["slide_box"], (x, y, 320, 320), atol=40)
    np.testing.assert_allclose(match["reference_box"], np.divide(match["slide_box"], 2), atol=1)


def test_screen_finds_a_patch_once_and_keeps_its_index(tmp_path):
    island, real, cache = tissue_of(1, 512), tmp_path / "real", tmp_path / "cache"
    write_slide(real / "donor.svs", island)
    save(tmp_path / "copy.png", with_patch(island, *np.subtract(COPIED_AT, ISLAND)))
    arguments = ["screen", tmp_path / "copy.png", "--against", real, "--um-per-px", 0.5, "--only", "regions"]
    found = run(*arguments, "--json", "--cache", cache)
    [match] = found.json["matches"]
    assert (found.code, match["reference"][-9:]) == (1, "donor.svs")
    assert_at(match, *COPIED_AT)
    described = {path: path.stat().st_ino for path in cache.glob("files/*")}
    save(real / "tile.png", texture(2))
    assert f"({match['slide_box'][0]}," in run(*arguments, "--cache", cache).out
    assert described.items() < {path: path.stat().st_ino for path in cache.glob("files/*")}.items()

    assert "neither a cache nor an empty folder" in run(*arguments, "--cache", real).text
    assert sorted(path.name for path in real.iterdir()) == ["donor.svs", "tile.png"]


def test_a_study_of_slides_in_several_files_from_init_to_review(tmp_path):
    root, donor = tmp_path / "all", tissue_of(1, 1024)
    write_hamamatsu_slide(root / "real/train/tissue/donor.vms", donor)
    write_hamamatsu_slide(root / "real/test/tissue/other.vms", tissue_of(2, 1024))
    for name, rgb in {"a-copy": with_patch(donor, 600, 100), "good": texture(4)}.items():
        save(root / f"made/tissue/{name}.png", rgb)
    manifest = root / "study/study.yaml"
    paths = "--references", root / "real", "--candidates", root / "made"
    assert run("init", manifest.parent, *paths, "--um-per-px", 0.5, "--count", 1).code == 0
    rows = read_table(manifest.with_name("references.csv"))
    assert [(row["split"], row["um_per_px"]) for row in rows] == [("heldout", "0.25"), ("train", "0.25")]
    write_table(manifest.with_name("references.csv"), [row | {"um_per_px": ""} for row in rows])
    like_real = {"metric": "pale_fraction", "max": {"heldout": "max", "times": 3}}
    edit_manifest(manifest, lambda data: data["selection"]["filters"].update(pale=like_real))

    built = run("build", manifest)
    assert built.code == 0, built.text
    [kept_out] = json.loads(manifest.with_suffix(".lock.json").read_text())["kept_out"]
    assert (kept_out["id"], kept_out["match"]["reference"]) == ("tissue/a-copy.png", "train/tissue/donor.vms")
    assert_at(kept_out["match"], 600, 100)
    assert len(read_table(root / "study/build/study/selection/heldout.csv")) == 2
    assert run("review", manifest, "-o", tmp_path / "page").code == 0
    assert run("verify", manifest).code == 0

    assert unchanged_lock(load_study(manifest), Options())
    write_hamamatsu_slide(root / "real/train/tissue/donor.vms", donor[::-1])
    assert not unchanged_lock(load_study(manifest), Options())
    assert "scan.jpg: changed" in run("verify", manifest, "--quick").text
    shutil.rmtree(root / "real")
    audit = run("verify", manifest, "--without-references")
    assert (audit.code, "Without the 2 references" in audit.text) == (4, True), audit.text


def screen_while(change, after, images, against, **arguments):
    """Screen, and call `change` when the stage whose title starts with `after` ends."""

    def progress(title, done, total):
        if title.startswith(after) and done == total:
            change()

    return screen(images, against, Options(jobs=1, progress=progress), only="regions", **arguments)


@pytest.mark.parametrize(
    ("after", "file"),
    [("Reading images", "a.vms"), ("Loading models", "scan.jpg"), ("Indexing", "scan.jpg")],
)
def test_a_slide_that_is_rewritten_in_a_run_stops_it_and_spoils_no_result(tmp_path, after, file):
    tissue, slide = tissue_of(len(after), 1024), tmp_path / "real/a.vms"
    write_hamamatsu_slide(slide, tissue)
    original = slide.with_name(file).read_bytes()

    def rewrite():
        if file == "scan.jpg":
            write_hamamatsu_slide(slide, tissue[::-1, ::-1] // 2)
        else:
            slide.write_text(VMS_INDEX.replace("256000", "512000"))

    copy, arguments = with_patch(tissue, 600, 100), {"um_per_px": 0.5, "cache": tmp_path / "cache"}
    with pytest.raises(CheckFailed, match=r"a\.vms: changed while it was in use"):
        screen_while(rewrite, after, copy, slide, **arguments)
    slide.with_name(file).write_bytes(original)
    [match] = screen(copy, slide, only="regions", **arguments).matches
    assert_at(match.model_dump(), 600, 100)


@pytest.mark.parametrize("read", [ImageFile.pixels, ImageFile.labels])
@pytest.mark.parametrize("rewrite", [lambda path: save(path, np.ones((8, 8), np.uint8)), Path.unlink])
def test_any_other_image_that_is_rewritten_gives_neither_pixels_nor_a_fault_to_file(tmp_path, read, rewrite):
    save(path := tmp_path / "a.png", np.full((7, 9), 3, np.uint8))
    image = ImageFile(path, digest_file(path))
    rewrite(path)
    with pytest.raises(CheckFailed, match="changed while it was in use"):
        read(image)


def test_a_tile_is_linked_to_its_patients_slide_and_to_a_place_in_it(tmp_path):
    tissue = np.full((512, 1024, 3), 244, np.uint8)
    tissue[:, 512:] = resize(stained(0, 0), 512, 512)
    write_hamamatsu_slide(tmp_path / "real/p0/a.vms", tissue)
    for patient in range(1, 8):
        save(tmp_path / f"real/p{patient}/a.png", stained(patient, 0, 384, 256))
    tile = resize(tissue[:256, 768:], 128, 128)
    report = screen(tile, tmp_path / "real", Options(jobs=1), only="likeness", um_per_px=0.5)
    [link] = report.links
    assert (report.passed, report.references, link.reference) == (True, 8, str(tmp_path / "real/p0/a.vms"))
    assert (link.reference_box, link.slide_box) == ((384, 0, 128, 128), (768, 0, 256, 256))


def lacking_a_file(path):
    """OpenSlide opens it, but its digest would cover only the index, which other slides share."""
    write_hamamatsu_slide(path, tissue_of(1, 1024))
    path.write_text(VMS_INDEX + "OptimisationFile=scan.opt\n")


def of_glass(path):
    write_hamamatsu_slide(path, np.full((512, 1024, 3), 244, np.uint8))


def far_coarser(path):
    write_hamamatsu_slide(path, tissue_of(1, 1024))
    path.write_text(VMS_INDEX.replace("=40", "=1").replace("256000", "8192000").replace("128000", "4096000"))


def of_two_scenes(path):
    with tifffile.TiffWriter(path, ome=True) as writer:
        for seed, width in enumerate((256, 192)):
            writer.write(texture(seed, width), tile=(64, 64), metadata={"PhysicalSizeX": 0.25})


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.vms", lacking_a_file, "lacks scan.opt"),
        ("a.vms", of_glass, "only bare glass"),
        ("a.vms", far_coarser, "enlarged 32 times"),
        ("a.qptiff", of_two_scenes, "several scans"),  # A slide by its name, whatever its size.
        ("a.ome.tif", of_two_scenes, "several scans"),
    ],
)
def test_a_slide_that_cannot_be_searched_whole_is_refused(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(BadInput, match=cause):
        screen(texture(3), tmp_path / name, Options(jobs=1), only="regions")


@pytest.mark.parametrize(
    ("shape", "scale", "is_ome", "is_scene"),
    [
        ((64, 96), 0.25, False, True),
        ((40, 40), 0.25, False, True),
        ((32, 48), 0.25, True, True),
        ((32, 48), 0.5, True, False),  # a level
        ((32, 48), 0.25, False, False),  # a level that repeats the tags
        ((40, 40), 8, True, False),  # a label
    ],
)
def test_a_second_scene_is_told_from_a_level_and_a_label(tmp_path, shape, scale, is_ome, is_scene):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=is_ome) as writer:
        for size, um in (((64, 96), 0.25), (shape, scale)):
            tags = {"resolution": (10_000 / um,) * 2, "resolutionunit": "CENTIMETER"}
            writer.write(
                np.zeros((*size, 3), np.uint8), tile=(32, 32), metadata={"PhysicalSizeX": um}, **tags
            )
    outcome = pytest.raises(BadInput, match="several scans") if is_scene else nullcontext()
    with open_slide(tmp_path / "a.tif") as slide, outcome:
        slide.check_complete()


def test_a_piece_at_the_end_of_the_tissue_is_not_mostly_glass():
    assert list(TissueMap((8192, 1024), ["#" * 10] * 2).within(4096, 1024)) == [(0, 0, 4096, 1024)]


def test_a_mirax_slide_is_not_taken_for_its_preview(tmp_path):
    save(tmp_path / "made.png", texture(1))
    save(tmp_path / "real/b.jpg", texture(2))
    shutil.copy(tmp_path / "real/b.jpg", tmp_path / "real/a.mrxs")
    refused = run("screen", tmp_path / "made.png", "--against", tmp_path / "real", "--only", "regions")
    assert (refused.code, "only a preview" in refused.text) == (2, True), refused.text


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
