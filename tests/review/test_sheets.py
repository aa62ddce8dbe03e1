"""A data set's review: tiles in sheets, batches, and the size of the folder."""

import json
from pathlib import Path

import pytest

from benchmarks.review import fill_up
from sgh_build.base.project import Project
from sgh_build.study.records.lock import read_lock
from tests.projects import copy_of, edit_manifest, load, run, texture
from tests.review.browsers import in_each_browser
from tests.review.browsing import APPROVE, IMAGE_GATES, PASSPHRASE, list_key, page_data, states, write_page
from tests.signing import add_signer, make_key, sign_gates

CLINICAL, DISEASE = IMAGE_GATES[:2]
TILES = 28


@pytest.fixture(scope="module")
def filled_once(built_once, tmp_path_factory):
    manifest = copy_of(built_once, tmp_path_factory.mktemp("tiles") / "project")
    fill_up(manifest, TILES, lambda _, number: texture(100 + number))
    return manifest


@pytest.fixture
def tiles(filled_once, tmp_path):
    """A build of one's own with two sheets: slots 1 to 14 are calm, and the others inflamed."""
    return copy_of(filled_once, tmp_path / "project")


def files_of(manifest):
    project = Project(manifest)
    return [project.build / final.image.file for final in read_lock(project).finals]


def size_of(paths):
    return sum(path.stat().st_size for path in paths if path.is_file())


@in_each_browser
def test_a_sheet_shows_the_very_pixels_and_one_signature_covers_what_was_marked_and_confirmed(tiles, signer):
    page = signer.page
    signer.begin(write_page(tiles), [CLINICAL, DISEASE])
    signer.look_over_sheet()
    page.locator(".tile button").nth(1).scroll_into_view_if_needed()
    assert signer.sees(load(files_of(tiles)[1]), within=".tile .watched >> nth=1")
    assert signer.sees(load(tiles.parent / "real/calm-2.png"), within=".real-field .watched")

    page.locator(".tile button").first.focus()
    for key in ("ArrowRight", "Space", "Enter", APPROVE):
        page.keyboard.press(key)
    assert "Say what is wrong" in page.inner_text(".confirm")
    page.keyboard.type("Nuclei repeat\n")
    page.uncheck(".tile.reject label:has-text('Disease truth') input")
    signer.confirm_sheet()
    page.reload()
    page.wait_for_selector("text=Sheet 2 of 2 (1 done)")

    signer.go("Sign")
    signer.make_key()
    file = signer.sign(28)
    sent = json.loads(file.read_text(encoding="utf-8"))
    assert (len(sent["sittings"]), {entry["signature"] for entry in sent["statements"]}) == (2, {None})
    list_key(tiles, file, CLINICAL, DISEASE)
    assert run("gates", "import", tiles, file).code == 0
    assert "Nuclei repeat" in run("gates", tiles).out
    assert states(tiles) == ["signed", "rejected", *["signed"] * 12, *["open"] * 14]
    assert states(tiles, DISEASE) == [*["signed"] * 14, *["open"] * 14]


def test_no_tile_is_approved_that_was_skipped_or_did_not_load_or_was_rejected(tiles, new_signer, tmp_path):
    key = make_key(tmp_path / "keys")
    add_signer(tiles, key)
    sign_gates(tiles, key, [CLINICAL], slots=[15], decision="reject", note="A seam.")
    folder = write_page(tiles, *(f"--slot={slot}" for slot in (1, 2, 3, 4, 5, 6, 7, 15, 28)))
    (folder / page_data(folder)["finals"][6]["picture"]).unlink()
    signer = new_signer(width=360, height=740)
    signer.begin(folder, [CLINICAL])
    page = signer.page
    for has_seen_the_middle in (False, True):
        if has_seen_the_middle:
            signer.look_over_sheet(until="6 of 7 seen")
        page.click(".confirm .primary")
        assert "Not yet" in page.inner_text(".confirm")
    assert "A picture is missing" in signer.text
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.select_option("select", index=1)
    page.wait_for_selector("text=was rejected before")
    signer.look_over_sheet()
    signer.confirm_sheet()
    assert "image\u00a015" not in signer.text
    assert "Image\u00a015" in page.inner_text(".notice.caution")


def test_batches_are_imported_in_any_order_and_a_new_review_holds_what_is_open(tiles, signer):
    folder = write_page(tiles, "--gate", CLINICAL, "--batch", "10")
    batches = sorted(folder.glob("batch-*"))
    slots = [[final["slot"] for final in page_data(batch)["finals"]] for batch in batches]
    assert slots == [list(range(1, 11)), list(range(11, 21)), list(range(21, 29))]
    assert all("real patients" in (batch / "READ ME FIRST.txt").read_text() for batch in batches)
    assert all((batch / ".gitignore").read_text() == "*\n" for batch in batches)

    files = []
    for batch, count in ((batches[0], 10), (batches[2], 8)):
        signer.begin(batch)
        signer.look_over_sheet()
        signer.page.locator(".tile a").last.click()
        signer.approve()
        assert "The closest real tissue" in signer.text
        signer.page.keyboard.press("Escape")
        signer.page.wait_for_selector(".tile.approve")
        signer.confirm_sheet()
        if not files:
            signer.make_key()
        files.append(signer.sign(count))
    list_key(tiles, files[0], CLINICAL)
    assert [run("gates", "import", tiles, file, "--json").json["approvals"] for file in files[::-1]] == [
        8,
        10,
    ]
    assert [final["slot"] for final in page_data(write_page(tiles, "--gate", CLINICAL))["finals"]] == slots[1]
    assert not batches[0].exists()


def test_a_sample_is_drawn_once_on_a_page_without_images_and_shown_with_what_was_swapped_in(manifest, signer):
    swap = {"slot": 1, "out": "calm-0", "in": "calm-2", "reason": "Too dark."}
    gates = {gate: {"sample": 5, "faulty_at_most": 0.5} for gate in (CLINICAL, DISEASE)}
    edit_manifest(manifest, lambda data: data.update(swaps=[swap], gates=gates))
    assert run("build", manifest).code == 0
    fill_up(manifest, TILES, lambda _, number: texture(100 + number))
    printed = run("gates", manifest).out
    assert f"{CLINICAL} and {DISEASE} are open: A signer must draw" in printed
    assert "Next, for the page on which a signer draws: sgh-build review" in printed
    folder = write_page(manifest)
    assert list(folder.rglob("*.png")) == []
    signer.begin(folder)
    signer.make_key()
    signer.page.fill("form:has-text('Draw the sample') [name=passphrase]", PASSPHRASE)
    file = signer.save("Draw the sample")
    signer.begin(write_page(manifest))
    assert signer.save("Save the file again").read_bytes() == file.read_bytes()
    list_key(manifest, file, CLINICAL, DISEASE)
    assert run("gates", "import", manifest, file).code == 0

    data = page_data(folder := write_page(manifest, "--gate", CLINICAL, "--gate", DISEASE))
    beside = {question["standing"]["slot"] for question in data["questions"] if question["beside_sample"]}
    assert set(range(1, 8)) <= beside < {final["slot"] for final in data["finals"]} < set(range(1, TILES + 1))
    signer.open(folder)
    assert "at most 50% of all are faulty" in signer.text
    signer.begin(folder)
    signer.page.wait_for_selector("text=It was swapped in. It is shown beside the random sample")
    while "#sign" not in signer.page.url:
        signer.look_over_sheet()
        signer.confirm_sheet()
    assert run("gates", "import", manifest, signer.sign(len(data["questions"]))).code == 0
    assert {*states(manifest), *states(manifest, DISEASE)} == {"signed"}


def test_a_page_for_the_package_alone_promises_no_sheets(tiles, signer):
    signer.open(write_page(tiles, "--gate", "submission-rights"))
    assert ("Please review this package" in signer.text, "sheet" in signer.text) == (True, False)


def test_a_batch_offers_only_the_gates_that_it_asks(tiles, tmp_path):
    gates = ["--gate", CLINICAL, "--gate", "submission-rights"]
    written = run("review", tiles, "-o", tmp_path / "page", *gates, "--batch", "50", "--json").json
    offered = [[gate["name"] for gate in page_data(Path(batch))["gates"]] for batch in written["batches"]]
    assert (offered, written["images"]) == ([[CLINICAL], ["submission-rights"]], TILES)


def test_the_folder_is_small_and_no_reference_is_opened_that_it_does_not_show(tiles):
    folder = write_page(tiles)
    assert size_of(folder.rglob("*")) <= 3 * size_of(files_of(tiles))
    finals = page_data(folder)["finals"]
    assert all(any(screen["likenesses"] for screen in final["screens"]) for final in finals)

    for field in (tiles.parent / "real").iterdir():
        field.write_bytes(b"")
    rights = write_page(tiles, "--gate", "submission-rights")
    assert (len(list(rights.rglob("*.png"))), page_data(rights)["package"]["files"] > TILES) == (24, True)


def test_answers_too_large_for_the_browsers_small_store_outlive_a_reload(tiles, signer):
    signer.begin(write_page(tiles, "--slot", "1"), [CLINICAL])
    signer.page.click(".tile button")
    signer.page.evaluate("document.querySelector('.fault > input').removeAttribute('maxlength')")
    signer.page.fill(".fault > input", "x" * 150_000)
    signer.page.wait_for_function("() => Object.keys(localStorage).some(key => key.includes('changed'))")
    assert signer.page.evaluate("JSON.stringify(localStorage).length") < 5000
    signer.page.reload()
    assert len(signer.page.input_value(".fault > input")) == 150_000


def test_a_blind_test_of_many_finals_takes_some_at_random(tiles, monkeypatch):
    monkeypatch.setattr("sgh_build.review.blind.MAX_FINALS", 3)
    drawn = []
    for _ in range(3):
        test = run("review", tiles, "-o", tiles.parent.parent / "blind", "--blind", "--json").json
        truths = json.loads((tiles.parent / test["key"]).read_text())["truths"]
        drawn.append(frozenset(truth["source"] for truth in truths if truth["origin"] == "synthetic"))
    assert ([len(sources) for sources in drawn], len(set(drawn)) > 1) == ([3] * 3, True)


@pytest.mark.parametrize(("options", "words"), [(["--slot", "99"], "slot 99"), (["--batch", "0"], "--batch")])
def test_an_unknown_slot_or_an_empty_batch_is_refused(tiles, tmp_path, options, words):
    done = run("review", tiles, "-o", tmp_path / "page", *options)
    assert (done.code, words in done.err, (tmp_path / "page").exists()) == (2, True, False)
