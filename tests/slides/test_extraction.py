import csv
import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image, ImageCms

pytest.importorskip("openslide")

from sgh_build.base.files.images import read_image
from sgh_build.cli.init import references
from sgh_build.slides.extraction import extract_references
from sgh_build.slides.masks import read_legend
from sgh_build.slides.settings import ExtractionSettings
from tests.base.support import refusal, staged

SMALL = {"width": 128, "height": 64}
NORMAL, GASTRITIS, TUMOUR = (138, 43, 226), (0, 0, 255), (139, 0, 0)


def tissue(seed=0, shape=(512, 768)):
    return np.random.default_rng(seed).integers((180, 80, 160), (220, 130, 210), (*shape, 3), np.uint8)


def write_slide(path, pixels, per_unit=40_000, unit="CENTIMETER", levels=(1,), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    options |= {
        "resolution": (per_unit, per_unit),
        "resolutionunit": unit,
        "tile": (128, 128),
        "metadata": None,
    }
    with tifffile.TiffWriter(path) as writer:
        for level in levels:
            reduced = np.array(Image.fromarray(pixels).reduce(level))
            writer.write(reduced, photometric="rgb", subfiletype=int(level > 1), **options)
    return path


def write_mask(path, mask):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(mask).save(path)


@pytest.fixture
def extract(tmp_path):
    def extract(*paths, output="out", settings=(), **options):
        return extract_references(
            paths, tmp_path / output, ExtractionSettings(**SMALL | dict(settings)), **options
        )

    return extract


def box(row):
    x, y = row["slide_x"], row["slide_y"]
    return np.s_[y : y + row["slide_height"], x : x + row["slide_width"]]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_fields_are_the_slides_pixels_on_tissue_without_overlap(tmp_path, extract):
    pixels, is_tissue = tissue(), np.ones((512, 768), bool)
    pixels[:, :200], pixels[:100], pixels[400:] = 243, (30, 140, 90), (40, 70, 170)  # glass, and two inks
    is_tissue[:, :200] = is_tissue[:100] = is_tissue[400:] = False
    result = extract(write_slide(tmp_path / "a.tif", pixels, levels=(1, 2)), settings={"count": 99})
    assert len(result.rows) >= 16  # four rows of four fit wholly
    cover = np.zeros(is_tissue.shape, int)
    for row in result.rows:
        image = read_image(tmp_path / "out" / row["file"])
        np.testing.assert_array_equal(image.rgb, pixels[box(row)])
        assert image.um_per_px == 0.25
        assert is_tissue[box(row)].mean() >= 0.58
        cover[box(row)] += 1
    assert cover.max() == 1
    assert any("of 99 fields fit" in warning for warning in result.warnings)
    assert any("nothing is held out" in warning for warning in result.warnings)


def test_fields_are_brought_to_the_scale_that_is_asked_for(tmp_path, extract):
    pixels = tissue(shape=(16, 24)).repeat(32, axis=0).repeat(32, axis=1)
    result = extract(write_slide(tmp_path / "a.tif", pixels, levels=(1, 2)), settings={"um_per_px": 0.75})
    for row in result.rows:
        assert (row["slide_width"], row["slide_height"]) == (384, 192)
        field = read_image(tmp_path / "out" / row["file"]).rgb
        assert np.abs(field - pixels[box(row)].reshape(64, 3, 128, 3, 3).mean(axis=(1, 3))).mean() < 1.5


@pytest.mark.parametrize("given", [str, Path, lambda path: [str(path)]], ids=["str", "Path", "list"])
def test_one_path_and_one_category_may_be_given_as_text(tmp_path, given):
    slide = write_slide(tmp_path / "a.tif", tissue())
    write_mask(tmp_path / "masks/a.png", np.full((64, 96, 3), NORMAL, np.uint8))
    (tmp_path / "colours.yaml").write_text("colours: {'138,43,226': normal}")
    result = extract_references(
        given(slide),
        str(tmp_path / "out"),
        ExtractionSettings(**SMALL, count=2),
        categories="normal",
        masks=str(tmp_path / "masks"),
        legend=read_legend(tmp_path / "colours.yaml"),
    )
    assert result.table == tmp_path / "out/references.csv"
    assert [(row["slide"], row["category"]) for row in result.rows] == [("a", "normal")] * 2


def test_the_seed_alone_decides_the_bytes(tmp_path, extract):
    slides = [write_slide(tmp_path / f"{name}.tif", tissue(seed)) for seed, name in enumerate("abc")]
    first = extract(*slides, output="one", jobs=1)
    extract(*reversed(slides), output="two", jobs=3)
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
    assert extract(*slides, settings={"seed": 1}).rows != first.rows


def test_sub_folders_are_categories_and_no_slide_is_in_both_splits(tmp_path, extract):
    for seed, (category, number) in enumerate(itertools.product(["légère", "normal"], range(5))):
        write_slide(tmp_path / "slides" / category / f"{category} {number}.tif", tissue(seed, (256, 256)))
    extract(tmp_path / "slides", settings={"count": 10})
    rows = list(csv.DictReader((tmp_path / "out/references.csv").read_text("utf-8").splitlines()))
    assert len({(row["slide"], row["split"]) for row in rows}) == len({row["slide"] for row in rows}) == 10
    for category in ("légère", "normal"):
        assert (
            sorted(row["split"] for row in rows if row["category"] == category)
            == ["heldout"] * 2 + ["train"] * 8
        )


@pytest.mark.parametrize(
    ("layout", "named"),
    [("{split}/{kind}", [""]), ("{kind}/{split}", [""]), ("{split}/{kind}", ["Train", "test"])],
)
def test_train_and_test_folders_give_the_split_and_no_category(tmp_path, extract, layout, named):
    splits, expected = {"Train": "train", "test": "heldout"}, set()
    for seed, (folder, kind, _) in enumerate(itertools.product(splits, ["normal", "tumour"], range(2))):
        below = layout.format(split=folder, kind=kind)
        write_slide(tmp_path / "slides" / below / f"{seed}.tif", tissue(seed, (128, 128)))
        expected.add((str(seed), kind, splits[folder]))
    rows = extract(*(tmp_path / "slides" / name for name in named), settings={"count": 4}).rows
    assert {(row["slide"], row["category"], row["split"]) for row in rows} == expected


def test_without_a_train_folder_test_is_a_category_and_other_scans_are_named(tmp_path, extract):
    write_slide(tmp_path / "slides/test/a.tif", tissue(0, (128, 128)))
    for name in ("b.jp2", "a.png"):
        (tmp_path / "slides/test" / name).touch()
    result = extract(tmp_path / "slides", settings={"count": 1, "heldout": 0})
    assert [(row["category"], row["split"]) for row in result.rows] == [("test", "train")]
    [warning] = result.warnings
    assert "b.jp2" in warning
    assert "a.png" not in warning


def test_a_table_gives_category_mask_scale_and_patient(tmp_path, extract):
    for seed, name in enumerate("abcd"):
        write_slide(
            tmp_path / "scans" / f"{name}.tif", tissue(seed), unit="NONE" if name == "a" else "CENTIMETER"
        )
    mask = np.zeros((64, 96), np.uint8)
    mask[:, 48:] = 1
    write_mask(tmp_path / "a.png", mask)
    (tmp_path / "slides.csv").write_text(
        "File;Category;Mask;um per px;Patient\nscans\\a.tif;x;a.png;0,25;1\n"
        "scans\\b.tif;x;;;1\nscans\\c.tif;x;;;2\nscans\\d.tif;x;;;2\n"
    )
    rows = extract(tmp_path / "slides.csv").rows
    assert {(row["slide"], row["scale_source"]) for row in rows} == {
        ("a", "declared"),
        *((n, "slide") for n in "bcd"),
    }
    assert all(row["slide_x"] >= 384 - 32 for row in rows if row["slide"] == "a")
    assert sorted(split for _, split in {(row["patient"], row["split"]) for row in rows}) == [
        "heldout",
        "train",
    ]


def test_a_mistyped_column_is_not_ignored(tmp_path, extract):
    (tmp_path / "slides.csv").write_text("file,masks\na.tif,a.png\n")
    assert "Did you mean 'mask'?" in refusal(extract, tmp_path / "slides.csv")


def test_hiesd_masks_may_be_short_and_slightly_off_colour(tmp_path, extract):
    slide = write_slide(tmp_path / "uuid.tif", tissue(shape=(1024, 1024)))
    mask = np.zeros((12, 16, 3), np.uint8)
    mask[:4], mask[4:8], mask[8:10], mask[10:] = np.add(NORMAL, 5), TUMOUR, (200, 200, 90), GASTRITIS
    write_mask(tmp_path / "masks/uuid.png", mask)
    wanted = ["normal-gland", "chronic-gastritis"]
    result = extract(
        slide,
        masks=tmp_path / "masks",
        legend=read_legend("hiesd"),
        categories=wanted,
        settings={"count": 99},
    )
    truth = np.pad(np.repeat([0, 9, -1, 1], [256, 256, 128, 128]), (0, 256), constant_values=-1)
    assert {row["category"] for row in result.rows} == set(wanted)
    for row in result.rows:
        under = truth[box(row)[0]]
        assert (under == wanted.index(row["category"])).mean() >= 0.75
        assert 9 not in under
    assert any("stops short" in warning for warning in result.warnings)


def test_colours_of_ones_own(tmp_path, extract):
    slide = write_slide(tmp_path / "a.tif", tissue())
    mask = np.zeros((128, 192, 3), np.uint8)
    mask[:32], mask[32:64], mask[64:] = NORMAL, GASTRITIS, TUMOUR
    write_mask(tmp_path / "a.png", mask)
    (tmp_path / "c.yaml").write_text(
        "colours:\n  138, 43, 226: benign\n  '#0000ff': benign\n  139,0,0: tumour\n"
    )
    legend = read_legend(str(tmp_path / "c.yaml"))
    rows = extract(slide, masks=tmp_path, legend=legend).rows
    assert {(row["category"], row["slide_y"] < 256) for row in rows} == {("benign", True), ("tumour", False)}
    assert "not black and white" in refusal(extract, slide, masks=tmp_path)
    assert "Did you mean 'tumour'?" in refusal(
        extract, slide, masks=tmp_path, legend=legend, categories=["tumor"]
    )
    assert "has no mask" in refusal(extract, slide, legend=legend)
    assert "needs 12×8 at 1/64" in refusal(extract, slide, masks=tmp_path, legend=read_legend("hiesd"))
    write_mask(tmp_path / "a.png", mask[:100])
    assert "needs 192×128" in refusal(extract, slide, masks=tmp_path, legend=legend)


@pytest.mark.parametrize(
    ("line", "expected"), [("300,0,0: a", "c.yaml:2"), ("0,0,9: ../a", "cannot be a file's name")]
)
def test_a_bad_legend(tmp_path, line, expected):
    (tmp_path / "c.yaml").write_text(f"colours:\n  {line}\n")
    assert expected in refusal(read_legend, str(tmp_path / "c.yaml"))


def test_unscanned_areas_are_white_and_no_tissue(tmp_path, extract):
    rgba = np.dstack([tissue(), np.full((512, 768), 255, np.uint8)])
    rgba[:, 384:, 3] = 0
    slide = write_slide(tmp_path / "a.tif", rgba, extrasamples=["unassalpha"])
    assert all(row["slide_x"] < 384 - 64 for row in extract(slide, settings={"count": 99}).rows)
    last = max(
        extract(slide, output="all", settings={"min_tissue": 0, "count": 99}).rows,
        key=lambda row: row["slide_x"],
    )
    assert (read_image(tmp_path / "all" / last["file"]).rgb == 255).all()


def test_a_colour_profile_is_recorded_and_not_applied(tmp_path, extract):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    row = extract(write_slide(tmp_path / "a.tif", tissue(), iccprofile=profile)).rows[0]
    assert row["colour_profile"] == "not applied"
    np.testing.assert_array_equal(read_image(tmp_path / "out" / row["file"]).rgb, tissue()[box(row)])


def test_resolution_units_are_honoured_and_enlarging_is_told(tmp_path, extract):
    result = extract(write_slide(tmp_path / "a.tif", tissue(), 40_000, "INCH"))
    assert result.rows[0]["slide_um_per_px"] == 0.635
    assert "enlarged 2.5 times" in result.warnings[0]


def test_every_slide_without_a_believable_scale_is_named(tmp_path, extract):
    slides = [
        write_slide(tmp_path / "none.tif", tissue(0), unit="NONE"),
        write_slide(tmp_path / "print.tif", tissue(1), 72, "INCH"),
        write_slide(tmp_path / "tiny.tif", tissue(2), 200_000),
        write_slide(
            tmp_path / "odd.svs", tissue(3), description="Aperio Image Library\n|AppMag = 40|MPP = 2.5"
        ),
    ]
    message = refusal(extract, *slides)
    assert "none.tif: this slide states no scale" in message
    assert "print.tif: this slide states pixels of 352.8" in message
    assert "tiny.tif: this slide states pixels of 0.05" in message
    assert "odd.svs: this slide states 2.5 µm/px, which does not fit its 40× objective" in message
    assert not (tmp_path / "out").exists()
    assert "outside 0.1 to 10" in refusal(extract, *slides, slide_um_per_px=40)
    assert {row["scale_source"] for row in extract(*slides, slide_um_per_px=0.25).rows} == {"declared"}


def test_slides_that_cannot_be_used(tmp_path, extract):
    slide = write_slide(tmp_path / "a.tif", tissue())
    (tmp_path / "text.svs").write_text("no slide")
    (tmp_path / "cut.tif").write_bytes(slide.read_bytes()[:600_000])
    assert "does not know this as a whole slide" in refusal(extract, tmp_path / "text.svs")
    assert "cut.tif: " in refusal(extract, tmp_path / "cut.tif")
    assert "the same scan" in refusal(extract, slide, shutil.copy(slide, tmp_path / "copy.tif"))
    assert "also called 'a'" in refusal(extract, slide, write_slide(tmp_path / "b/a.tif", tissue(1)))
    assert "too few for a field" in refusal(extract, slide, settings={"width": 4096})
    assert "min-tissue must be a share" in refusal(extract, slide, settings={"min_tissue": 60})
    assert not (tmp_path / "out").exists()


def test_an_interrupted_run_is_finished_and_nothing_is_replaced(tmp_path, extract):
    slide, out = write_slide(tmp_path / "a.tif", tissue()), tmp_path / "out"
    first, second = (out / row["file"] for row in extract(slide).rows[:2])
    whole = contents(out)
    assert "references.csv: exists with other content" in refusal(extract, slide, settings={"seed": 1})
    for path in (first, out / "references.csv"):
        path.unlink()
    extract(slide)
    assert contents(out) == whole
    first.unlink()
    Image.new("RGB", (128, 64)).save(second)
    before = contents(out)
    assert f"{second}: exists with other content" in refusal(extract, slide)
    assert contents(out) == before


def test_the_command(tmp_path):
    slide = write_slide(tmp_path / "a.tif", tissue())
    arguments = [
        "extract",
        str(slide),
        "-o",
        str(tmp_path / "out"),
        "--width=128",
        "--height=64",
        "--count=3",
        "--category=normal",
    ]
    assert "normal: 3 train, 0 held out" in CliRunner().invoke(references, arguments).stdout
    report = json.loads(CliRunner().invoke(references, [*arguments, "--json"]).stdout)
    assert [(tmp_path / "out" / field["file"]).exists() for field in report["fields"]] == [True] * 3
    assert "never applied" in report["colour_policy"]


def test_without_the_extra_the_line_that_installs_it_is_given():
    script = "import sys; sys.modules['openslide'] = None; import sgh_build.slides.extraction"
    assert (
        "pip install '.[slides]'"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


def test_real_slides(real, tmp_path, extract):
    result = extract(
        real / "openslide_cmu", real / "monusac_svs", settings={"width": 512, "height": 256, "count": 6}
    )
    assert {(row["slide"], row["slide_um_per_px"], row["slide_width"]) for row in result.rows} == {
        ("CMU-1-Small-Region", 0.499, 257),
        ("A9K0_1", 0.19448, 658),
    }
    assert {row["split"] for row in result.rows} == {"train", "heldout"}
    for row in result.rows:
        rgb = read_image(tmp_path / "out" / row["file"]).rgb
        assert rgb.shape == (256, 512, 3)
        assert (rgb[..., 1] < 220).mean() > 0.5


def test_git_stages_the_table_and_no_field(tmp_path, extract):
    slides = [write_slide(tmp_path / f"slides/{name}/{name}.tif", tissue(n)) for n, name in enumerate("ab")]
    (tmp_path / "out/a").mkdir(parents=True)
    (tmp_path / "out/a/notes.txt").touch()
    assert {row["category"] for row in extract(slides[0].parents[1]).rows} == {"a", "b"}
    assert staged(tmp_path / "out") == {"references.csv", "a/notes.txt", "a/.gitignore"}
