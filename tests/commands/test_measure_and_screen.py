import numpy as np
import pytest

from sgh_build.study import catalog
from tests.projects import load, run, save, texture


@pytest.fixture
def images(tmp_path):
    for seed in range(3):
        save(tmp_path / f"real/{seed}.png", texture(seed, 384, 384))
    copy = texture(50, 384, 384)
    copy[100:260, 30:190] = np.rot90(load(tmp_path / "real/1.png")[200:360, 150:310])
    save(tmp_path / "copy.png", copy)
    save(tmp_path / "clean.png", texture(51, 384, 384, pale=0.3))
    save(tmp_path / "blank.png", np.full((300, 300, 3), 255, np.uint8))
    return tmp_path


def test_measure_gives_each_metric_by_name(images):
    clean, blank = sorted(
        run("measure", images / "clean.png", images / "blank.png", "--um-per-px", 0.5, "--json").json,
        key=lambda row: row["file"],
    )[::-1]
    assert clean["pale_fraction"] == pytest.approx(0.3, abs=0.02)
    assert all(catalog.find_metric(name) for name in clean.keys() - {"file", "missing"})
    assert len(clean) > 56
    assert blank["ring_fraction"] is None
    assert blank["missing"]["ring_fraction"]


def test_measure_names_a_broken_file_and_still_measures_the_rest(images):
    (images / "real/1.png").write_bytes(b"")
    result = run(
        "measure",
        images / "real",
        "--um-per-px",
        0.5,
        "--metric",
        "detail",
        "--json",
        "--overlay",
        images / "seen",
    )
    assert result.code == 2
    assert "1.png: this file is empty" in result.err
    assert [list(row) for row in result.json] == [["file", "detail", "missing"]] * 2
    assert sorted(path.name for path in (images / "seen").glob("*.png")) == ["0.overlay.png", "2.overlay.png"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--um-per-px", 40_000), "no scale"),
        (("--um-per-px", "nan"), "no scale"),
        (("--um-per-px", 0.5, "--metric", "envelope_d"), "needs references"),
    ],
)
def test_measure_refuses(images, flags, words):
    result = run("measure", images / "clean.png", *flags)
    assert result.code == 2
    assert words in result.err


def test_screen_finds_the_copy_and_says_where(images):
    result = run(
        "screen",
        images / "copy.png",
        images / "clean.png",
        "--against",
        *sorted((images / "real").iterdir()),
        "--only",
        "regions",
        "--json",
    )
    assert (result.code, result.json["passed"], result.json["references"]) == (1, False, 3)
    [match] = result.json["matches"]
    assert (match["candidate"], match["reference"]) == (str(images / "copy.png"), str(images / "real/1.png"))
    assert (match["screen"], match["copy"]) == ("regions", True)
    assert match["candidate_box"] == pytest.approx([30, 100, 160, 160], abs=40)
    assert match["reference_box"] == pytest.approx([150, 200, 160, 160], abs=40)


def test_screen_passes_an_unrelated_image_and_never_a_blank_one(images):
    assert run("screen", images / "clean.png", "--against", images / "real").code == 0
    result = run("screen", images / "blank.png", "--against", images / "real", images / "blank.png", "--json")
    assert (result.code, result.json["passed"], result.json["matches"]) == (4, False, [])


def test_screen_takes_parameters(images):
    def searched(*flags):
        found = run(
            "screen",
            images / "clean.png",
            "--against",
            images / "real",
            "--only",
            "windows",
            "--json",
            *flags,
        ).json
        return found["results"][str(images / "clean.png")]["windows"]["screened_share"]

    assert searched("--set", "windows.stride=64") > 4 * searched()
    assert (
        "Did you mean 'stride'?"
        in run("screen", images / "clean.png", "--against", images / "real", "--set", "windows.strid=8").err
    )
