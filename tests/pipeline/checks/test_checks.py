"""The checks hold whatever the rule says, and every command tells of them."""

import json
import re
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import sgh_build
from sgh_build.gates import requests_of
from sgh_build.pipeline.stages import selection
from tests.pipeline.checks.newcomer import (
    built,
    commit_all,
    disclosure,
    kept_out,
    outcomes,
    packaged,
    shows,
    start,
    stems,
    textures,
    verify_clone,
    without_rule,
)
from tests.projects import copy_of, edit_manifest, load, run, save, snapshot, tables_project, texture

BLANK = np.full((256, 256, 3), 241, "u1")


@pytest.fixture(scope="module")
def flawed_once(tmp_path_factory):
    """A copy, a blank and a twin rank before the good candidates."""
    candidates = {"a-copy": texture(1)[::-1], "b-blank": BLANK, "c-1": texture(3), "c-2": texture(3)[:, ::-1]}
    candidates |= textures("good", [4, 5, 6, 7])
    manifest = start(tmp_path_factory.mktemp("flawed"), textures("real", [1, 2]), candidates)
    built(manifest)
    return manifest


@pytest.fixture
def flawed(flawed_once, tmp_path):
    return copy_of(flawed_once.parent, tmp_path) / "study.yaml"


def allow(manifest, **checks):
    edit_manifest(
        manifest, lambda data: data.update(allow={k.replace("_", "-"): v for k, v in checks.items()})
    )


def test_without_a_rule_each_failure_is_named_and_its_remedy_works(flawed):
    result = run("build", without_rule(flawed))
    assert result.code == 1
    for line in (
        "Slot 1 (tissue/a-copy.png) fails the check 'copy': it holds pixels copied from tissue/real-1.png",
        "Slot 2 (tissue/b-blank.png) fails the check 'unlike-tissue'",
        "Slot 3 (tissue/c-1.png) fails the check 'twins': it shows the same tissue as slot 4",
    ):
        assert line in result.err
    assert run("verify", flawed).code == run("verify", flawed, "--quick").code == 1
    assert run("package", flawed, "-o", flawed.with_name("out.zip")).code == 1
    selected = run("select", flawed)
    assert (selected.code, "fails the check 'copy'" in selected.out) == (0, True)

    pasted = [yaml.safe_load(text.partition("\n")[2]) for text in built(flawed, code=1)["checks"]["remedies"]]
    edit_manifest(
        flawed, lambda data: data.update(selection={"filters": pasted[0], "constraints": pasted[1]})
    )
    assert stems(built(flawed)["finals"]) == ["c-1", "good-4", "good-5", "good-6"]


def test_allow_lifts_a_check_for_its_arms_only_and_everyone_is_told(flawed):
    edit_manifest(flawed, lambda data: data["arms"].update(other={"provenance": "bag"}))
    allow(flawed, unlike_tissue={"arms": ["other"], "reason": "A blank is the control."})
    assert "b-blank" in kept_out(built(flawed))

    edit_manifest(flawed, lambda data: data["arms"].pop("other"))
    allow(flawed, unlike_tissue={"reason": "A blank is the control."})
    result = built(flawed)
    assert (stems(result["finals"])[0], outcomes(result, "unlike-tissue")[0]) == ("b-blank", "allowed")
    assert "A blank is the control." in disclosure(flawed)
    assert "A blank is the control." in (flawed.parent / "build/study/SELECTION.md").read_text()
    assert "A blank is the control." in run("package", flawed, "-o", flawed.with_name("again.zip")).out
    told = {
        request.slot
        for request in requests_of(sgh_build.build(flawed).lock)
        if any("A blank is the control." in line for line in request.evidence)
    }
    assert told == {1, None}


def test_a_reason_that_would_ship_a_slide_is_refused(flawed):
    edit_manifest(flawed, lambda data: data.update(package={"private_words": ["heron"]}))
    allow(flawed, unlike_tissue={"reason": "Project Heron wants a blank."})
    result = packaged(flawed)
    assert (result.code, "allow.unlike-tissue.reason" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("block", "said"),
    [
        ({"copy": {"reason": "It is public."}}, "nothing allows a copy"),
        ({"twin": {"reason": "Both views."}}, "twins"),
        ({"twins": {}}, "reason"),
        ({"twins": {"reason": "Say why here."}}, "placeholder"),
        ({"twins": {"reason": "Both views.", "arms": ["b"]}}, "there is no arm 'b'"),
    ],
)
def test_a_faulty_allowance_is_refused(tmp_path, block, said):
    result = run("select", tables_project(tmp_path, [{"id": "one"}], allow=block))
    assert (result.code, said in result.err) == (2, True), result.err


def test_a_study_without_references_fails_until_that_is_allowed(flawed):
    edit_manifest(flawed, lambda data: [data.pop(key) for key in ("references", "reference_folders")])
    result = run("build", flawed)
    assert (result.code, result.err.count("fails the check 'unscreened-references'")) == (1, 1)
    allow(flawed, unscreened_references={"reason": "No real tissue went into them."})
    result = built(flawed)
    assert set(outcomes(result, "copy")) == {"not measurable"}
    assert list(kept_out(result)) == ["a-copy", "b-blank", "c-2"]
    text = disclosure(flawed)
    assert "nothing rules out pixels copied" in text
    assert "found no copied pixels" not in text


def test_the_disclosure_claims_what_was_searched(flawed):
    text = disclosure(flawed)
    assert "A search of 2 real fields found no copied pixels in 4 of 4 images." in text
    assert "its own training data were not searched" in text
    assert "not scans of any patient" not in text


def test_an_image_added_to_the_references_folder_fails_by_name(flawed, tmp_path):
    save(tmp_path / "real/tissue/late.png", texture(4))
    for depth in ([], ["--quick"]):
        [fault] = run("verify", flawed, "--json", *depth).json["faults"]
        assert "tissue/late.png" in fault["problem"]
    result = run("build", flawed)
    assert (result.code, "tissue/late.png" in result.err) == (1, True)


def test_what_was_kept_out_is_shown_beside_its_reference(flawed):
    explained = run("explain", flawed, "tissue/a-copy.png")
    assert "copied from tissue/real-1.png" in explained.out
    assert "relax" not in explained.out.partition("Limits")[0].lower()
    picture = run("explain", flawed, "tissue/a-copy.png", "--json").json["kept_out"]["picture"]
    assert picture in explained.out
    assert run("evaluate", flawed).code == 0
    evaluation, build = flawed.parent / "evaluation/study", flawed.parent / "build/study"
    for page in (build / "SELECTION.md", build / "screens/RESULTS.md", evaluation / "index.md"):
        assert "of tissue/real-1.png" in page.read_text().replace("\\", "")
    report = json.loads((build / "SELECTION.json").read_text())
    failures = (evaluation / "index.md").read_text().partition("Images that would fail a check")[2]
    [evaluated] = re.findall(r"images/\w+\.png", failures.partition("\n## ")[0])
    for path in (Path(picture), build / report["kept_out"][0]["picture"], evaluation / evaluated):
        both = load(path)
        left, right = both[:, : len(both)], both[:, -len(both) :]
        assert np.corrcoef(left[..., 1].ravel(), right[..., 1].ravel())[0, 1] > 0.5


def test_no_swap_that_is_offered_fails_a_check(flawed):
    offered = run("explain", flawed, "--slot", 2, "--json").json["alternatives"]
    assert stems(offered) == ["good-7"]
    assert "failed_checks" not in run("select", flawed, "--sensitivity").out.partition("Sensitivity")[2]
    for name, why in (("a-copy", "Choose another candidate"), ("c-2", "stopped by 'twins'")):
        swap = {"slot": 2, "out": "tissue/good-4.png", "in": f"tissue/{name}.png", "reason": "Sharper."}
        edit_manifest(flawed, lambda data, swap=swap: data.update(swaps=[swap]))
        result = run("build", flawed)
        assert (result.code, why in result.err, "relax" in result.err) == (1, True, False)


def test_nor_is_one_offered_by_a_rule_that_checks_nothing(flawed):
    edit_manifest(flawed, lambda data: data.update(selection={"rank": [{"by": "id", "order": "descending"}]}))
    edit_manifest(flawed, lambda data: data["categories"]["tissue"].update(count=5))
    flawed.with_name("KNOWN_COPIES.txt").unlink()
    flawed.with_suffix(".lock.json").unlink()
    assert run("explain", flawed, "--slot", 1, "--json").json["alternatives"] == []
    assert stems(run("explain", flawed, "--slot", 5, "--json").json["alternatives"]) == ["c-1"]


def test_swapping_a_twin_out_moves_no_other_slot(flawed):
    swap = {"slot": 1, "out": "tissue/c-1.png", "in": "tissue/good-7.png", "reason": "Sharper."}
    edit_manifest(flawed, lambda data: data.update(swaps=[swap]))
    assert stems(built(flawed)["finals"]) == ["good-7", "good-4", "good-5", "good-6"]
    assert run("verify", flawed).code == 0


@pytest.mark.parametrize("metric", ["copied_regions", "ncc_max", "copy_margin", "failed_checks"])
def test_no_message_offers_to_relax_a_copy_filter(tmp_path, metric):
    pool = [{"id": "clean", metric: 0}, {"id": "copy", metric: 1}]
    selection = {"filters": {"safe": {"metric": metric, "max": 0}}}
    manifest = tables_project(tmp_path, pool, selection=selection)
    texts = [run("explain", manifest, "copy").text, run("explain", manifest, "--slot", 1).text]
    texts.append(run("select", tables_project(tmp_path, pool, categories={"x": 2}, selection=selection)).err)
    assert "too few clean ones" in texts[-1]
    assert not any(word in text for text in texts for word in ("relaxations", "until_filled", "under:"))


@settings(max_examples=4)
@given(st.lists(st.integers(0, 3), min_size=6, max_size=12))
def test_the_finals_are_the_first_view_of_each_picture(tmp_path_factory, pictures):
    def view(place, picture):
        return np.rot90(texture(10 + picture, 192, 192)[place : place + 160, :160], place)

    candidates = {f"{place:02}": view(place, picture) for place, picture in enumerate(pictures)}
    firsts = sorted(pictures.index(picture) for picture in set(pictures))
    manifest = start(
        tmp_path_factory.mktemp("twins"), textures("real", [1]), candidates, "--count", len(firsts)
    )
    assert [int(name) for name in stems(built(manifest)["finals"])] == firsts


@pytest.mark.parametrize("count", ["all", 2])
def test_large_clusters_of_twins_take_few_rounds_and_few_records(tmp_path, monkeypatch, count):
    """Each picture is there 24 times. The noisiest copies come first, and the last six are one file."""
    random = np.random.default_rng(0)
    candidates = {
        f"{picture}-{copy:02}": (
            texture(picture, 96, 96) + random.normal(0, max(0, 6 - copy / 3), (96, 96, 1))
        )
        .clip(0, 255)
        .astype("u1")
        for picture in (3, 4)
        for copy in range(24)
    }
    manifest = start(tmp_path, textures("real", [1], 96), candidates, "--count", count)
    edit_manifest(manifest, lambda data: data["selection"].pop("filters"))
    rounds = Mock(wraps=selection.apply_rule)
    monkeypatch.setattr(selection, "apply_rule", rounds)
    result = built(manifest)
    assert stems(result["finals"]) == ["3-00", "4-00"]
    assert rounds.call_count <= (4 if count == "all" else 7)
    steps = json.loads(manifest.with_name("study.lock.json").read_text())["steps"].values()
    assert sum(len(step["matches"]) for step in steps if step["kind"] == "twins") <= 8 * len(candidates)


def test_a_swap_searches_only_its_own_image_for_twins_and_fails_each_that_it_shows(tmp_path):
    """The mosaic shows six finals, which is more than one search names."""
    candidates = textures("a", range(10, 18), 384)
    pieces = [candidates[f"a-{seed}"][:128, :192] for seed in range(11, 17)]
    candidates |= {"clean": texture(30, 384, 384), "mosaic": np.hstack(np.split(np.vstack(pieces), 2))}
    manifest = start(tmp_path, textures("real", [1]), candidates, "--count", 8)
    edit_manifest(manifest, lambda data: data["selection"].pop("constraints"))

    def swap_in(name):
        swap = {"slot": 1, "out": "tissue/a-10.png", "in": f"tissue/{name}.png", "reason": "Sharper."}
        edit_manifest(manifest, lambda data: data.update(swaps=[swap]))

    swap_in("clean")
    assert set(outcomes(built(manifest), "twins")) == {"passed"}
    steps = json.loads(manifest.with_name("study.lock.json").read_text())["steps"].values()
    assert sorted(step["searched"] for step in steps if step["kind"] == "twins") == [1, 8]
    swap_in("mosaic")
    assert outcomes(built(manifest, code=1), "twins") == ["failed"] * 7 + ["passed"]


def test_verify_finds_twins_that_were_taken_out_of_the_lock(flawed):
    manifest = without_rule(flawed)
    built(manifest, code=1)
    path = manifest.with_name("study.lock.json")
    lock = json.loads(path.read_text())
    [search] = [step for step in lock["steps"].values() if step["kind"] == "twins"]
    name, match = search["matches"].pop()
    path.write_text(json.dumps(lock))
    assert f"finds that {name} is a twin of {match['reference']}" in str(
        run("verify", manifest, "--json").json
    )


def test_equal_pixels_are_twins_even_where_no_screen_can_tell(tmp_path):
    candidates = {"a": texture(3, 48, 48), "b": texture(3, 48, 48), "c": texture(4, 48, 48)}
    manifest = without_rule(start(tmp_path, textures("real", [1]), candidates, "--count", 3))
    assert outcomes(built(manifest, code=1), "twins") == ["failed", "failed", "not measurable"]


def test_the_list_of_copies_only_grows(flawed):
    known = flawed.with_name("KNOWN_COPIES.txt")
    before, entries = snapshot(flawed.parent), known.read_text()
    assert [line[66:] for line in entries.splitlines() if line[0] != "#"] == ["tissue/real-1.png"]
    assert built(flawed)["changed"] is False

    known.unlink()
    result = run("verify", flawed, "--quick")
    assert (result.code, "KNOWN_COPIES.txt: it has lost 1 copy" in result.out) == (1, True)
    built(flawed)
    assert snapshot(flawed.parent) == before

    known.write_bytes(b"\xef\xbb\xbf" + entries.replace("\n", "\r\n").encode().strip())
    assert run("verify", flawed, "--quick").code == 0
    known.write_text(entries + "<<<<<<< HEAD\n")
    result = run("build", flawed)
    assert (result.code, "KNOWN_COPIES.txt:4" in result.err) == (2, True)


def test_a_copy_that_another_manifest_finds_fails_this_build_too(flawed, tmp_path):
    save(tmp_path / "elsewhere.png", texture(4)[::-1])
    flawed.with_name("more.csv").write_text("file,category,split\n../elsewhere.png,tissue,train\n")
    other = flawed.with_name("other.yaml")
    other.write_text("extends: study.yaml\nreferences: more.csv\n")
    assert run("select", other).code == 0
    result = run("verify", flawed, "--quick")
    assert (result.code, "lists slot 2 (tissue/good-4.png) as a copy" in result.out) == (1, True)
    assert kept_out(built(flawed))["good-4"] == ["copy"]


COPIER = """
import shutil, sys
shutil.copy("../real/tissue/real-1.png" if sys.argv[2] == "1" else "../made/tissue/good-7.png", sys.argv[1])
"""


def add_copier(manifest):
    """An arm whose first image is a reference, and whose second is a good candidate."""
    manifest.with_name("copier.py").write_text(COPIER)
    parameters = {"run": [sys.executable, "copier.py", "{output}", "{seed}"]}
    arm = {
        "provenance": "bag",
        "generator": {"kind": "command", "parameters": parameters, "grid": {"seed": [1, 2]}},
    }
    edit_manifest(manifest, lambda data: data["arms"].update(program=arm))


def test_a_generated_copy_stays_out_of_git_though_no_rule_looks_at_it(flawed):
    add_copier(flawed)
    rank = [{"by": "id", "order": ["tissue/good-4.png"]}]
    edit_manifest(flawed, lambda data: data.update(selection={"rank": rank}))
    edit_manifest(flawed, lambda data: data["categories"]["tissue"].update(count=1))
    built(flawed, "--allow-commands")
    staged = commit_all(flawed.parent)
    assert "build/study/candidates/program.tissue_s2.png" in staged
    assert not any(shows(picture, texture(1)) for picture in staged.values())
    verify_clone(flawed.parent, "--full")


def test_a_clone_verifies_with_a_generated_final_and_a_generated_copy_swapped_out(flawed):
    add_copier(flawed)
    swap = {"slot": 1, "out": "program.tissue_s1", "in": "program.tissue_s2", "reason": "It is a copy."}
    rule = {
        "constraints": {
            "twins": {"pairwise": "shared_regions", "max": 0},
            "varied": {"pairwise": "ssim", "below": 0.9},
        },
        "rank": [{"by": "id", "order": ["program.tissue_s1", "tissue/good-4.png"]}],
    }
    edit_manifest(flawed, lambda data: data.update(selection=rule, swaps=[swap]))
    edit_manifest(flawed, lambda data: data["categories"]["tissue"].update(count=2))
    built(flawed, "--allow-commands")
    commit_all(flawed.parent)
    verify_clone(flawed.parent)


def test_a_narrow_terminal_gets_the_outcomes_by_slot(flawed, monkeypatch):
    monkeypatch.setattr("sgh_build.cli.views.fits_terminal", lambda columns: False)
    assert "Slots 1 to 4\n  copy: none found\n  inherited-layout: not measurable" in run("build", flawed).out
