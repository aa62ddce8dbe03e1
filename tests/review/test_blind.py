"""`review --blind`: a folder that keeps its secret, and a score that reaches the clinical gate."""

import json
from math import comb
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgh_build.base.files.png import png_chunks
from sgh_build.gates.blind_test import BlindAnswers, BlindKey, score
from sgh_build.review.blind import crop_of
from tests.projects import edit_manifest, load, read_table, run, save, snapshot, texture, write_table
from tests.review.browsers import in_each_browser
from tests.review.browsing import NAME, NEXT, page_data, write_page


def truths_by_eye(manifest, folder):
    """Each crop's origin and category, found by searching the project's own images for it."""
    sources = {path: load(path).tobytes() for path in manifest.parent.glob("[mr]*/*.png")}
    found = []
    for name in page_data(folder)["pictures"]:
        row = load(folder / name)[0].tobytes()
        [path] = [path for path, pixels in sources.items() if row in pixels]
        found.append(("real" if path.parent.name == "real" else "synthetic", *path.stem.split("-")))
    return found


def answers_file(folder, guesses, **changes):
    test = page_data(folder)["test"]
    path = folder.parent / "blind-answers.json"
    data = {"schema": "sgh-build/blind-answers/1", "test": test, "reader": NAME, "guesses": guesses}
    path.write_text(json.dumps(data | changes))
    return path


def test_only_the_pixels_differ_between_real_and_synthetic(manifest):
    save(manifest.parent / "real/calm-2.png", texture(5000, 200, 300, pale=0.1), dpi=(50_800, 50_800))
    assert run("build", manifest).code == 0
    folder = write_page(manifest, "--blind")
    truths = truths_by_eye(manifest, folder)
    finals = [("synthetic", category, n) for category in ("calm", "inflamed") for n in "01"]
    heldout = [("real", category, n) for category in ("calm", "inflamed") for n in "23"]
    assert sorted(truths) == heldout + finals

    pictures = [folder / name for name in page_data(folder)["pictures"]]
    assert [picture.name for picture in pictures] == [f"{n:04}.png" for n in range(1, 9)]
    assert {load(picture).shape for picture in pictures} == {(256, 200, 3)}
    layouts = {
        tuple((kind, len(body)) for kind, body in png_chunks(picture.read_bytes())) for picture in pictures
    }
    assert len(layouts) == 1
    assert {kind for kind, _ in layouts.pop()} == {"IHDR", "IDAT", "IEND"}
    assert np.all(np.diff([picture.stat().st_mtime_ns for picture in pictures]) >= 0)


def test_tests_in_other_orders_have_the_same_page_and_keep_their_keys_private(manifest):
    pages, orders = set(), set()
    for _ in range(3):
        done = run("review", manifest, "-o", folder := manifest.parent.parent / "blind", "--blind", "--json")
        orders.add(tuple(truths_by_eye(manifest, folder)))
        pages.add((folder / "index.html").read_text(encoding="utf-8").replace(page_data(folder)["test"], ""))
        assert Path(done.json["key"]).parent == manifest.parent / "private"
    assert len(orders) > 1
    assert len(pages) == 1
    others = {name for name in snapshot(folder) if not name.endswith(".png")}
    assert others == {".gitignore", "READ ME FIRST.txt", "index.html", "images/review.sha256"}
    assert (manifest.parent / "private/.gitignore").read_text() == "*\n"


def test_a_reading_in_the_browser_becomes_evidence_for_the_clinical_gate_alone(manifest, signer):
    before = page_data(write_page(manifest))
    folder = write_page(manifest, "--blind", name="blind")
    signer.begin(folder)
    for place, (origin, category, number) in enumerate(truths_by_eye(manifest, folder)):
        is_fooled = (category, number) == ("calm", "1")
        signer.press("r" if origin == "real" or is_fooled else "s", "1", NEXT)
        if place == 3:
            signer.begin(folder)
    done = run("gates", "import", manifest, signer.save("Save my answers"))
    result = "right for 7 of 8 (88%, 95% interval 47% to 100%)"
    assert result in done.out
    assert "Category right: synthetic fields 2 of 4" in done.out
    assert result in run("gates", manifest).out
    assert result in (manifest.parent / "PENDING_HUMAN_GATES.md").read_text()

    after = page_data(write_page(manifest))
    message = {
        (question["gate"], question["standing"]["slot"]): " ".join(question["evidence"])
        for question in after["questions"]
    }
    assert {gate for (gate, _), words in message.items() if result in words} == {"clinical-review"}
    assert [slot for (_, slot), words in message.items() if "crop of it real" in words] == [2]
    assert [question["id"] for question in after["questions"]] == [
        question["id"] for question in before["questions"]
    ]


def test_the_answers_are_words_that_hold_for_real_fields_too(manifest, signer, tmp_path):
    edit_manifest(manifest, lambda data: data["categories"]["calm"].update(label="Calm, with painted germs"))
    assert run("build", manifest).code == 0
    folder = write_page(manifest, "--blind")
    assert not any(b"painted" in data for data in snapshot(folder).values())
    signer.begin(write_page(manifest, "--blind", "--answer", "inflamed", "Active gastritis"))
    options = signer.page.get_by_role("group", name="What does it show?").get_by_role("button")
    assert [text.splitlines()[0] for text in options.all_inner_texts()] == ["Calm", "Active gastritis"]
    for misfit in (["inflammed", "Gastritis"], ["inflamed", "calm"], ["calm", " "]):
        assert run("review", manifest, "-o", tmp_path / "x", "--blind", "--answer", *misfit).code == 2


def test_a_crop_is_as_pale_as_its_field_but_is_not_empty_glass():
    field = np.full((8, 96, 3), 120, np.uint8)
    field[::2, 32:] = field[:, 64:] = 243
    pale = np.array([(crop_of(field, 1, 8) == 243).mean() for _ in range(1000)])
    # Half of the places with tissue are half pale. The densest of three would average 0.15.
    assert pale[pale < 1].mean() == pytest.approx(0.25, abs=0.05)
    assert (pale == 1).mean() < 0.01


@in_each_browser
def test_the_browsers_back_button_goes_to_the_field_before(manifest, signer):
    signer.begin(write_page(manifest, "--blind"))
    signer.press("r", "1", NEXT, "s", "2", NEXT)
    signer.page.evaluate("history.back()")
    signer.page.wait_for_selector("text=Field 2 of 8")
    assert signer.page.locator("[aria-pressed=true]").count() == 2
    signer.page.evaluate("location.hash = 'field/9'")
    signer.page.wait_for_selector("text=Field 3 of 8")


def test_the_first_attempt_stands_and_a_swap_is_said_to_be_untested(manifest):
    folder = write_page(manifest, "--blind")
    real, synthetic = ([{"origin": origin, "category": 0}] * 8 for origin in ("real", "synthetic"))
    for misfit in (real[1:], [{"origin": "real", "category": 2}] * 8):
        assert run("gates", "import", manifest, answers_file(folder, misfit)).code == 2
    assert run("gates", "import", manifest, answers_file(folder, real, test="0" * 16)).code == 2
    codes = [
        run("gates", "import", manifest, answers_file(folder, guesses)).code
        for guesses in (real, real, synthetic)
    ]
    assert codes == [0, 0, 1]

    swap = {"slot": 1, "out": "calm-0", "in": "calm-2", "reason": "Too dark."}
    edit_manifest(manifest, lambda data: data.update(swaps=[swap]))
    assert run("build", manifest).code == 0
    assert "did not include 1 present image" in run("gates", manifest).out


def test_a_category_without_real_fields_would_give_its_crops_away(manifest, tmp_path):
    rows = read_table(manifest.parent / "references.csv")
    write_table(manifest.parent / "references.csv", [row for row in rows if row["category"] == "calm"])
    edit_manifest(manifest, lambda data: data["selection"].pop("filters"))
    assert run("build", manifest).code == 0
    done = run("review", manifest, "-o", tmp_path / "blind", "--blind")
    assert (done.code, "inflamed" in done.err) == (2, True)
    assert not (tmp_path / "blind").exists()
    assert page_data(write_page(manifest))["finals"][2]["companions"] == []


@given(st.lists(st.sampled_from(["real", "synthetic"]), min_size=2, max_size=30))
def test_each_end_of_the_interval_leaves_the_binomial_tail_that_it_should(origins):
    truths = [
        {"origin": ("real", "synthetic")[n % 2], "category": "a", "source": f"{n:064}"}
        for n in range(len(origins))
    ]
    key = BlindKey(test="0" * 16, project="p", categories=["a"], truths=truths)
    guesses = [{"origin": origin, "category": 0} for origin in origins]
    right = score(
        key, BlindAnswers(schema="sgh-build/blind-answers/1", test=key.test, reader="r", guesses=guesses)
    ).right
    k, n = sum(truth["origin"] == origin for truth, origin in zip(truths, origins, strict=True)), len(origins)

    def chance(counts, p):
        return sum(comb(n, count) * p**count * (1 - p) ** (n - count) for count in counts)

    assert (right.count, right.of) == (k, n)
    assert chance(range(k, n + 1), right.low) == pytest.approx(0.025 if k else 1, abs=0.002)
    assert chance(range(k + 1), right.high) == pytest.approx(0.025 if k < n else 1, abs=0.002)
