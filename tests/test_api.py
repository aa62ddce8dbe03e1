"""The public functions, as someone in a notebook calls them."""

import inspect
import re
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest

import sgh_build
from tests.projects import save, small_project, texture

FUNCTIONS = [getattr(sgh_build, name) for name in sgh_build.__all__ if name[0].islower()]


def pale(images):
    return [
        float(result.values["pale_fraction"])
        for result in sgh_build.measure(images, 0.5, metrics="pale_fraction")
    ]


def test_one_path_a_list_and_arrays_give_the_same_values(tmp_path):
    arrays = [texture(1, pale=0.1), texture(2, pale=0.4)]
    paths = [tmp_path / "a.png", tmp_path / "b.png"]
    for path, array in zip(paths, arrays, strict=True):
        save(path, array)
    both = pale(paths)
    assert both == pytest.approx([0.1, 0.4], abs=0.03)
    for images in (
        str(tmp_path),
        tmp_path,
        arrays,
        np.stack(arrays),
        [str(paths[0]), arrays[1]],
        iter(paths),
    ):
        assert pale(images) == both
    with_alpha = np.dstack([arrays[0], np.full(arrays[0].shape[:2], 255, np.uint8)])
    for image in (str(paths[0]), paths[0], arrays[0], arrays[0][:, ::-1], with_alpha):
        assert pale(image) == both[:1]


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (texture(1) / 255, "its values are float64"),
        (texture(1).transpose(2, 0, 1), "with the colours last"),
        (np.zeros((0, 0, 3), np.uint8), "its shape is"),
        (PIL.Image.new("RGB", (8, 8)), "a path or a NumPy array"),
        ([], "No images were given"),
        ("", "path is empty"),
        ("p/src.png", "p/src.png: no such file"),
    ],
)
def test_what_is_no_image_is_refused_by_its_cause(images, cause):
    with pytest.raises(sgh_build.BadInput, match=cause):
        sgh_build.measure(images, 0.5)


def test_screen_finds_a_copy_among_arrays():
    real = [texture(seed, 384, 384) for seed in range(2)]
    report = sgh_build.screen(np.rot90(real[1]), real, only="regions")
    assert [(row["image"], row["verdict"], row["matches"]) for row in report.as_rows()] == [
        ("array 1", "failed", "reference array 2")
    ]


def test_a_file_name_stays_text_in_a_notebook(tmp_path):
    save(tmp_path / "<b>.png", texture(1))
    html = sgh_build.measure(tmp_path, 0.5, metrics="detail")._repr_html_()
    assert "&lt;b&gt;.png" in html
    assert "<b>" not in html


def test_a_name_is_offered_for_completion_before_its_module_is_loaded():
    check = "import sgh_build, sys; assert 'measure' in dir(sgh_build) and 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_docstring_says_what_each_parameter_is_and_what_is_returned(function):
    text = inspect.getdoc(function)
    documented = {name for names in re.findall(r"(?m)^([\w, ]+) : ", text) for name in names.split(", ")}
    assert documented >= inspect.signature(function).parameters.keys()
    assert "\nReturns\n" in text


def test_every_result_of_a_project_is_brief_and_shows_as_a_table(tmp_path):
    manifest = str(small_project(tmp_path / "project"))
    built = sgh_build.build(manifest)
    results = [
        built,
        built.lock,
        built.study,
        sgh_build.plan_build(manifest),
        sgh_build.select(manifest),
        sgh_build.explain_candidate(manifest, "calm-1"),
        sgh_build.explain_slot(manifest, 1),
        sgh_build.explain_patient(manifest, "S00x"),
        sgh_build.diff(manifest, manifest),
        sgh_build.verify_project(manifest, depth="quick"),
        sgh_build.write_review(manifest, str(tmp_path / "review")),
        sgh_build.trim_cache(manifest),
        sgh_build.freeze(manifest),
        sgh_build.decision_log(manifest),
    ]
    for result in results:
        assert len(repr(result)) < 800, type(result)
        assert result._repr_html_().startswith("<table")
    assert [row["id"] for row in built.as_rows()] == [final.id for final in built.lock.finals]


def test_a_mistyped_choice_is_refused_before_any_work():
    with pytest.raises(sgh_build.BadInput, match="depth is 'ful'"):
        sgh_build.verify_project("study.yaml", depth="ful")
    with pytest.raises(sgh_build.BadInput, match="remove is 'al'"):
        sgh_build.trim_cache("study.yaml", remove="al")
    with pytest.raises(sgh_build.BadInput, match="must be a number"):
        sgh_build.measure(texture(1), None)
