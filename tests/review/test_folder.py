"""What `review` writes, and what it refuses to."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

import sgh_build.review
from sgh_build.files import tables
from sgh_build.gates.findings import screen_summary
from sgh_build.project import Project
from sgh_build.records.storage import read_lock
from sgh_build.review.values import values_of
from tests.projects import edit_manifest, load, read_table, run, save, snapshot, texture, write_table
from tests.review.browsing import page_data, write_page


def test_it_warns_of_real_fields_and_gives_the_same_bytes_each_time(manifest, tmp_path):
    done = run("review", manifest, "-o", tmp_path / "first")
    assert "real patients" in done.out
    first = snapshot(tmp_path / "first")
    assert first[".gitignore"] == b"*\n"
    assert b"real patients" in first["READ ME FIRST.txt"]
    assert str(tmp_path).encode() not in first["index.html"]
    assert snapshot(write_page(manifest, name="first")) == first
    assert sorted(it.name for it in tmp_path.iterdir()) == ["first", "project"]


def test_finals_are_the_built_files_and_stand_among_the_heldout_values_of_their_category(manifest):
    folder, build = write_page(manifest), manifest.parent / "build/study"
    final = page_data(folder)["finals"][2]
    assert (folder / final["picture"]).read_bytes() == (build / "images/slot-03.png").read_bytes()
    pale = final["values"][0]
    real = [(load(manifest.parent / f"real/inflamed-{n}.png").min(axis=2) >= 200).mean() for n in (2, 3)]
    assert pale["real"] == pytest.approx(sorted(real), abs=1e-4)
    assert [it["value"] for it in pale["bounds"]] == [pale["real"][-1]]
    assert pale["verdict"].startswith("Within the range of 2 real fields")


def test_a_seam_is_flagged_above_the_real_range_and_never_below_it(manifest):
    final = read_lock(Project(manifest)).finals[0]
    heldout = manifest.parent / "heldout.csv"
    for real, is_flagged in [((90, 91), False), ((-2, -1), True)]:
        write_table(heldout, [{"category": "calm", "seam_ratio": it} for it in real])
        seam = final.values["pale_fraction"]
        measured = final.model_copy(update={"values": {"seam_ratio": seam}})
        [shown] = values_of(measured, [], [], tables.read_table(heldout, required=()))
        assert (shown.title, shown.is_outside) == ("Seams", is_flagged)


def test_donors_and_the_drawing_go_beside_a_final(manifest):
    save(manifest.parent / "drawing.png", np.repeat(np.uint8([2, 3]), 128 * 256).reshape(256, 256))
    rows = read_table(manifest.parent / "candidates.csv")
    rows[0] |= {"donors": "real/calm-1.png", "label_map": "drawing.png"}
    write_table(manifest.parent / "candidates.csv", rows)
    assert run("build", manifest).code == 0
    folder = write_page(manifest)
    *_, donor, drawing = page_data(folder)["finals"][0]["companions"]
    assert np.array_equal(load(folder / donor["picture"]), load(manifest.parent / "real/calm-1.png"))
    assert len(np.unique(load(folder / drawing["picture"]).reshape(-1, 3), axis=0)) == 2


def test_a_generated_final_is_shown_beside_the_label_map_of_its_own_candidate(manifest):
    def generate(data):
        cartoons = {"kind": "cartoon", "parameters": {"preset": "gastritis"}, "grid": {"seed": [1, 2]}}
        data["arms"] = {"sketch": {"provenance": "procedural-layout", "generator": cartoons}}
        data["sources"]["textures"]["arms"] = ["sketch"]
        data |= {"candidates": [], "selection": {}}

    edit_manifest(manifest, generate)
    assert run("build", manifest).code == 0
    folder = write_page(manifest)
    drawing = load(folder / page_data(folder)["finals"][1]["companions"][-1]["picture"])
    labels = load(sorted((manifest.parent / "build/study/label-maps").glob("*calm*"))[1])
    assert [len(np.unique(drawing[labels == it], axis=0)) for it in np.unique(labels)] == [1] * len(
        np.unique(labels)
    )
    assert len(np.unique(drawing.reshape(-1, 3), axis=0)) == len(np.unique(labels))


def test_a_page_asks_only_the_gates_that_are_named_and_ready(manifest):
    data = page_data(write_page(manifest, "--gate", "disease-truth", "--gate", "package-authority"))
    assert {it["gate"] for it in data["questions"]} == {"disease-truth"}
    assert data["package"] is None
    misspelt = run("review", manifest, "-o", manifest.parent / "x", "--gate", "disease-trut")
    assert (misspelt.code, "disease-truth" in misspelt.err) == (2, True)


def test_a_rights_holder_is_sent_no_real_tissue(manifest, signer):
    folder = write_page(manifest, "--gate", "submission-rights")
    finals = page_data(folder)["finals"]
    own = {folder / final[kind] for final in finals for kind in ("picture", "thumbnail")}
    assert set(folder.rglob("*.png")) == own
    signer.begin(folder)
    signer.press("a", "n")
    assert "Read over and sign" in signer.text
    assert "patients" not in signer.text + (folder / "READ ME FIRST.txt").read_text()


def test_a_search_of_nearly_all_of_an_image_is_not_called_complete(manifest):
    record = next(iter(read_lock(Project(manifest)).finals[0].screens.values()))
    told = [screen_summary(record.model_copy(update={"screened_share": it})) for it in (0.997, 1.0)]
    assert [">99% of" in told[0], "100% of" in told[1]] == [True, True]


@pytest.mark.parametrize("name", ["signed-answers.json", "images/mine.png", "READ ME FIRST.txt"])
def test_an_earlier_review_with_someones_file_in_it_is_left_alone(manifest, name):
    folder = write_page(manifest)
    (folder / name).write_text("mine")
    before = snapshot(folder)
    done = run("review", manifest, "-o", folder)
    assert (done.code, name in done.err) == (2, True)
    assert snapshot(folder) == before


@pytest.mark.parametrize("place", [".", "real", "study.yaml", "build/page", "gates/page", "private/page"])
@pytest.mark.parametrize("options", [[], ["--blind"]])
def test_nothing_of_the_project_is_replaced(manifest, place, options):
    before = snapshot(manifest.parent)
    assert run("review", manifest, "-o", manifest.parent / place, *options).code == 2
    assert snapshot(manifest.parent) == before


@pytest.mark.parametrize("name", ["build/study/images/slot-04.png", "real/calm-2.png"])
def test_pixels_that_changed_since_the_build_are_never_shown(manifest, tmp_path, name):
    folder = write_page(manifest)
    before = snapshot(folder)
    save(manifest.parent / name, texture(99))
    done = run("review", manifest, "-o", folder)
    assert (done.code, name in done.err) == (1, True)
    assert snapshot(folder) == before
    assert sorted(it.name for it in tmp_path.iterdir()) == ["page", "project"]


def test_a_manifest_that_changed_must_be_built_first(manifest, tmp_path):
    edit_manifest(manifest, lambda data: data["categories"]["calm"].update(label="Other"))
    done = run("review", manifest, "-o", tmp_path / "page")
    assert (done.code, "sgh-build build" in done.err) == (2, True)


def test_the_vendored_viewer_is_the_one_on_record():
    vendor = Path(sgh_build.review.__file__).with_name("vendor")
    digest = hashlib.sha256((vendor / "openseadragon.min.js").read_bytes()).hexdigest()
    assert digest in (vendor / "README.md").read_text()
