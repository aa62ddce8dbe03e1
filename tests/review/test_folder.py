"""What `review` writes, and what it refuses to."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest

import sgh_build.review
from sgh_build.base.files import tables
from sgh_build.base.project import Project
from sgh_build.gates.evidence import screen_summary
from sgh_build.review.values import HeldoutValues, page_values
from sgh_build.review.writing import write_review
from sgh_build.study.records.lock import read_lock
from tests.projects import edit_manifest, load, read_table, run, save, snapshot, texture, write_table
from tests.review.browsing import IMAGE_GATES, page_data, write_page
from tests.signing import add_signer, make_key, sign_gates


def pictures_beyond_the_finals(folder):
    own = {folder / final[kind] for final in page_data(folder)["finals"] for kind in ("picture", "thumbnail")}
    return set(folder.rglob("*.png")) - own


def plant_copy(manifest):
    """Makes the final in slot 1 a real field, by listing it among the references."""
    save(manifest.parent / "real/late.png", np.fliplr(load(manifest.parent / "made/calm-0.png")).copy())
    rows = read_table(manifest.parent / "references.csv")
    write_table(manifest.parent / "references.csv", [*rows, rows[0] | {"file": "real/late.png"}])
    assert run("build", manifest).code == 1


def test_it_warns_of_real_fields_and_gives_the_same_bytes_each_time(manifest, tmp_path):
    done = run("review", manifest, "-o", tmp_path / "first")
    assert "real patients" in done.out
    first = snapshot(tmp_path / "first")
    assert first[".gitignore"] == b"*\n"
    assert b"real patients" in first["READ ME FIRST.txt"]
    assert str(tmp_path).encode() not in first["index.html"]
    assert snapshot(write_page(manifest, name="first")) == first
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "project"]


def test_finals_are_the_built_files_and_stand_among_the_heldout_values_of_their_category(manifest):
    folder, build = write_page(manifest), manifest.parent / "build/study"
    final = page_data(folder)["finals"][2]
    assert (folder / final["picture"]).read_bytes() == (build / "images/slot-03.png").read_bytes()
    pale = final["values"][0]
    real = [(load(manifest.parent / f"real/inflamed-{n}.png").min(axis=2) >= 200).mean() for n in (2, 3)]
    assert pale["real"] == pytest.approx(sorted(real), abs=1e-4)
    assert [bound["value"] for bound in pale["bounds"]] == [pale["real"][-1]]
    assert pale["verdict"].startswith("Within the range of 2 real fields")


def test_a_seam_is_flagged_above_the_real_range_and_never_below_it(manifest):
    final = read_lock(Project(manifest)).finals[0]
    heldout = manifest.parent / "heldout.csv"
    for real, is_flagged in [((90, 91), False), ((-2, -1), True)]:
        write_table(heldout, [{"category": "calm", "seam_ratio": value} for value in real])
        seam = final.values["pale_fraction"]
        measured = final.model_copy(update={"values": {"seam_ratio": seam}})
        [shown] = page_values(measured, [], [], HeldoutValues(tables.read_table(heldout, required=())))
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
        data["allow"] = {check: {"reason": "They are cartoons."} for check in ("unlike-tissue", "twins")}

    edit_manifest(manifest, generate)
    assert run("build", manifest).code == 0
    folder = write_page(manifest)
    drawing = load(folder / page_data(folder)["finals"][1]["companions"][-1]["picture"])
    labels = load(sorted((manifest.parent / "build/study/label-maps").glob("*calm*"))[1])
    assert [len(np.unique(drawing[labels == label], axis=0)) for label in np.unique(labels)] == [1] * len(
        np.unique(labels)
    )
    assert len(np.unique(drawing.reshape(-1, 3), axis=0)) == len(np.unique(labels))


def test_a_page_asks_only_the_gates_that_are_named_and_ready(manifest):
    data = page_data(write_page(manifest, "--gate", "disease-truth", "--gate", "package-authority"))
    assert {question["gate"] for question in data["questions"]} == {"disease-truth"}
    assert data["package"] is None
    misspelt = run("review", manifest, "-o", manifest.parent / "x", "--gate", "disease-trut")
    assert (misspelt.code, "disease-truth" in misspelt.err) == (2, True)


def test_one_gate_can_be_named_by_a_plain_string(manifest, tmp_path):
    write_review(str(manifest), str(tmp_path / "page"), gates="disease-truth")
    assert {question["gate"] for question in page_data(tmp_path / "page")["questions"]} == {"disease-truth"}


def test_the_suggested_build_command_quotes_the_manifest(manifest, tmp_path):
    unbuilt = shutil.copy(manifest, manifest.with_name("my study.yaml"))
    assert f"sgh-build build '{unbuilt}'" in run("review", unbuilt, "-o", tmp_path / "page").err


def test_a_rights_holder_is_sent_no_real_tissue(manifest, signer):
    folder = write_page(manifest, "--gate", "submission-rights")
    assert pictures_beyond_the_finals(folder) == set()
    signer.begin(folder)
    signer.approve(images=1)
    assert "Read over and sign" in signer.text
    assert "patients" not in signer.text + (folder / "READ ME FIRST.txt").read_text()


def test_a_rights_holder_is_not_sent_the_pathologists_rejections(manifest, tmp_path):
    key = make_key(tmp_path / "keys")
    add_signer(manifest, key, IMAGE_GATES)
    sign_gates(manifest, key, IMAGE_GATES[3:], slots=[1], decision="reject", note="Too close.")
    pages = (page_data(write_page(manifest, *options)) for options in ([], ["--gate", "submission-rights"]))
    assert ["traced to real fields" in str(data) for data in pages] == [True, False]


def test_with_only_the_rights_open_a_page_holds_no_real_tissue_and_ticks_no_finished_gate(
    manifest, signer, tmp_path
):
    key = make_key(tmp_path / "keys")
    add_signer(manifest, key)
    sign_gates(manifest, key, IMAGE_GATES)
    done = run("review", manifest, "-o", tmp_path / "page")
    assert "patients" not in done.out
    assert pictures_beyond_the_finals(tmp_path / "page") == set()
    for name in (key.name, "new@example.test"):
        signer.open(tmp_path / "page", name)
        assert [gate for gate, is_ticked in signer.ticked.items() if is_ticked] == ["submission-rights"]

    swap = {"slot": 1, "out": "calm-0", "in": "calm-2", "reason": "Too dark."}
    edit_manifest(manifest, lambda data: data.update(swaps=[swap]))
    assert run("build", manifest).code == 0
    assert "real patients" in run("review", manifest, "-o", tmp_path / "page").out
    finals = page_data(tmp_path / "page")["finals"]
    assert [bool(final["companions"]) for final in finals] == [True, False, False, False]
    assert not any(screen["likenesses"] for final in finals[1:] for screen in final["screens"])


def test_a_final_that_failed_as_a_copy_is_sent_only_as_real_tissue_for_an_open_question(manifest, tmp_path):
    key = make_key(tmp_path / "keys")
    add_signer(manifest, key)
    sign_gates(manifest, key, ["clinical-review"])
    plant_copy(manifest)
    for gate, slots in [
        ("submission-rights", []),
        ("clinical-review", [2, 3, 4]),
        ("disease-truth", [1, 2, 3, 4]),
    ]:
        done = run("review", manifest, "-o", tmp_path / "page", "--gate", gate)
        assert [final["slot"] for final in page_data(tmp_path / "page")["finals"]] == slots
        is_real = 1 in slots
        assert ("real patients" in done.out) == is_real
        assert bool(pictures_beyond_the_finals(tmp_path / "page")) == is_real
        assert ("late.png" in (tmp_path / "page/index.html").read_text(encoding="utf-8")) == is_real

    blind = run("review", manifest, "-o", tmp_path / "blind", "--blind")
    assert (blind.code, "slot 1" in blind.err) == (1, True)


def test_a_clone_without_the_folder_of_real_pixels_is_told_to_build_again(manifest, tmp_path):
    plant_copy(manifest)
    shutil.rmtree(manifest.parent / "build/study/real")
    done = run("review", manifest, "-o", tmp_path / "page")
    assert (done.code, "git leaves it out" in done.err, "sgh-build build" in done.err) == (2, True, True)
    assert not (tmp_path / "page").exists()


def test_a_known_copy_is_real_tissue_although_its_reference_has_left_the_list(manifest, tmp_path):
    key, references = make_key(tmp_path / "keys"), (manifest.parent / "references.csv").read_bytes()
    add_signer(manifest, key)
    sign_gates(manifest, key, ["clinical-review"])
    plant_copy(manifest)
    (manifest.parent / "references.csv").write_bytes(references)
    assert run("build", manifest).code == 1
    finals = page_data(write_page(manifest, "--gate", "clinical-review"))["finals"]
    assert [final["slot"] for final in finals] == [2, 3, 4]


def test_the_package_step_shows_each_slot_that_it_speaks_of(manifest, signer):
    swap = {"slot": 2, "out": "calm-1", "in": "calm-2", "reason": "Too dark."}
    edit_manifest(manifest, lambda data: data.update(swaps=[swap]))
    assert run("build", manifest).code == 0
    folder = write_page(manifest, "--gate", "submission-rights")
    signer.begin(folder)
    assert "Slot 2 was swapped" in signer.text
    picture = signer.page.get_attribute(".shipped a:has-text('slot 2')", "href")
    assert np.array_equal(load(folder / picture), load(manifest.parent / "made/calm-2.png"))


def test_a_search_of_nearly_all_of_an_image_is_not_called_complete(manifest):
    record = next(iter(read_lock(Project(manifest)).finals[0].screens.values()))
    summaries = [
        screen_summary(record.model_copy(update={"screened_share": share})) for share in (0.997, 1.0)
    ]
    assert [">99% of" in summaries[0], "100% of" in summaries[1]] == [True, True]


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
    assert sorted(path.name for path in tmp_path.iterdir()) == ["page", "project"]


def test_a_manifest_that_changed_must_be_built_first(manifest, tmp_path):
    edit_manifest(manifest, lambda data: data["categories"]["calm"].update(label="Other"))
    done = run("review", manifest, "-o", tmp_path / "page")
    assert (done.code, "sgh-build build" in done.err) == (2, True)


def test_the_vendored_viewer_is_the_one_on_record():
    vendor = Path(sgh_build.review.__file__).with_name("vendor")
    digest = hashlib.sha256((vendor / "openseadragon.min.js").read_bytes()).hexdigest()
    assert digest in (vendor / "README.md").read_text()
