"""A diffusion arm that starts from the user's own pictures and label maps."""

import hashlib
import shutil

import numpy as np
import pytest

import sgh_build
from sgh_build.base.errors import BadInput, CannotRun
from sgh_build.generators.cartoon.draw import draw_cartoon
from tests.generators.tiny_models import UM_PER_PX, cartoon_fields, generate, write_tiny_models
from tests.projects import run, save, write_table, write_yaml

FIELDS = cartoon_fields(2)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_models(tmp_path_factory.mktemp("models")) | {"tokens": "mosaic", "repaints": [0.5]}


def draw(folder, name, seed):
    rgb, label_map = draw_cartoon("gastritis", "oblique", seed, 128, 64, UM_PER_PX)
    save(folder / f"{name}.png", rgb)
    save(folder / f"{name}.labels.png", label_map)


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(("crypts", "surface")):
        draw(tmp_path / "drawings/colon", name, seed)
    return tmp_path / "drawings"


def test_a_cartoon_saved_as_a_drawing_gives_the_same_image_however_it_is_named(tiny, folder):
    expected = generate(tiny | {"preset": "gastritis", "seed": 1}, FIELDS, category="colon")
    colon = folder / "colon"
    for drawings in (
        str(folder),
        {"colon": str(colon)},
        {"colon": str(colon / "surface.png")},
        {"colon": [str(colon / "surface.labels.png"), str(colon / "crypts.png")]},
    ):
        made = generate(tiny | {"drawings": drawings, "seed": 1}, FIELDS, category="colon")
        assert np.array_equal(made.rgb, expected.rgb)
        assert np.array_equal(made.label_map, expected.label_map)
        assert (made.details["start"], made.details["drawing"]) == ("drawing", "surface")


@pytest.mark.parametrize(
    ("removed", "enough", "problem"),
    [
        ("crypts.png", {"repaints": []}, "has no picture"),
        ("crypts.labels.png", {"tokens": "bag"}, "has no label map, which mosaic needs"),
    ],
)
def test_a_drawing_needs_only_the_files_that_its_arm_uses(tiny, folder, removed, enough, problem):
    (folder / "colon" / removed).unlink()
    arm = tiny | {"drawings": str(folder)}
    assert generate(arm | enough, FIELDS, category="colon").details["drawing"] == "crypts"
    with pytest.raises(BadInput, match=problem):
        generate(arm, FIELDS, category="colon")


@pytest.mark.parametrize(
    ("name", "pixels", "problem"),
    [
        ("crypts.png", np.zeros((64, 64, 3), np.uint8), "crypts.png: it is 64×64 px"),
        ("crypts.labels.png", np.full((64, 128), 255, np.uint8), "the value 255, which names no tissue"),
        ("crypts.jpg", np.zeros((64, 128, 3), np.uint8), "both the drawing 'crypts'"),
    ],
)
def test_an_unusable_file_is_named(tiny, folder, name, pixels, problem):
    save(folder / "colon" / name, pixels)
    with pytest.raises(BadInput, match=problem):
        generate(tiny | {"drawings": str(folder)}, FIELDS, category="colon")


def test_what_is_not_there_is_named(tiny, folder):
    with pytest.raises(BadInput, match="none for the category 'ileum'"):
        generate(tiny | {"drawings": str(folder)}, FIELDS, category="ileum")
    with pytest.raises(BadInput, match=r"no drawing 'villi'\. It has crypts and surface"):
        generate(tiny | {"drawings": str(folder), "drawing": "villi"}, FIELDS, category="colon")
    with pytest.raises(CannotRun, match="absent, which is missing"):
        generate(tiny | {"drawings": str(folder / "absent")}, FIELDS, category="colon")


def test_drawings_are_an_axis_and_each_is_digested_into_its_own_candidates_only(tiny, folder):
    project = folder.parent
    save(project / "field.png", FIELDS[0].pixels())
    write_table(project / "references.csv", [{"file": "field.png", "category": "colon", "split": "train"}])
    grid = {"drawing": ["crypts", "surface"]}
    generator = {"kind": "diffusion", "parameters": tiny | {"drawings": "drawings"}, "grid": grid}
    manifest = write_yaml(
        project / "study.yaml",
        {
            "schema": "sgh-build/1",
            "name": "drawn",
            "canvas": {"width": 128, "height": 64, "um_per_px": UM_PER_PX},
            "categories": {"colon": {"count": 1, "label": "Colon"}},
            "references": "references.csv",
            "arms": {"arm": {"provenance": "mosaic", "generator": generator}},
        },
    )

    def recipes():
        steps = sgh_build.build(manifest).lock.steps
        return [steps[f"candidate arm.colon_{name}: diffusion"].recipe for name in grid["drawing"]]

    crypts, surface = recipes()
    lock = manifest.with_suffix(".lock.json").read_text()
    assert all(hashlib.sha256(path.read_bytes()).hexdigest() in lock for path in folder.glob("*/*"))
    assert str(folder) not in lock
    assert run("verify", manifest, "--full").code == 0

    draw(folder / "colon", "surface", 5)
    assert run("verify", manifest, "--full").code == 4
    assert [new == old for new, old in zip(recipes(), (crypts, surface), strict=True)] == [True, False]

    shutil.rmtree(folder)
    assert run("verify", manifest).code == 0
    assert "drawings, which is missing" in run("build", manifest, "--dry-run").out
