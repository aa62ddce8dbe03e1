import json
import shutil
import subprocess

import pytest
import yaml

from tests.projects import (
    SGH,
    copy_of,
    edit_manifest,
    read_table,
    run,
    save,
    snapshot,
    texture,
    write_table,
    write_yaml,
)
from tests.signing import add_signer, make_key, sign_everything, sign_gates

SWAP = {"slot": 2, "out": "calm-1", "in": "calm-2", "reason": "Too <b>regular</b> | really."}


def diff(*arguments):
    result = run("diff", *arguments, "--json")
    assert result.code == 0, result.text
    return result.json


def gates(found):
    return {gate["gate"]: (gate["survives"], gate["sign_again"]) for gate in found["signatures"]}


def test_the_two_sgh_manifests():
    found = diff(SGH / "selected.yaml", SGH / "swapped.yaml")
    assert {slot["slot"]: slot["metrics"]["envelope_d"] for slot in found["slots"]} == {
        7: {"before": 3.01, "after": 3.50},
        10: {"before": 7.12, "after": 3.27},
    }
    assert found["untouched"] == [1, 2, 3, 4, 5, 6, 8, 9]
    rests = [
        [(concession["limit"]["metric"], concession["distance"]) for concession in side]
        for side in found["rests_on"].values()
    ]
    assert rests == [[("envelope_d", 2.78)], [("ring_fraction", 0.009)]]
    mix = {name: tuple(counts.values()) for name, counts in found["provenance_mix"].items()}
    assert mix == {"mosaic": (4, 5), "bag": (1, 0), "procedural-layout": (4, 4), "single-donor": (1, 1)}
    assert gates(found)["clinical-review"] == (found["untouched"], [7, 10])
    assert "no lumen large enough" in found["slots"][0]["reason"]


@pytest.mark.parametrize("flags", [(), ("--markdown",)])
def test_people_see_the_figures_as_written(flags):
    text = " ".join(
        run("diff", SGH / "selected.yaml", SGH / "swapped.yaml", *flags).out.replace("|", " ").split()
    )
    for figures in (
        "envelope_d 3.01 3.50",
        "envelope_d 7.12 3.27",
        "2.78 outside",
        "0.009 outside",
        "8 untouched",
    ):
        assert figures in text


def test_comments_key_order_and_number_spelling_are_no_difference(tmp_path):
    other = copy_of(SGH / "selected.yaml", tmp_path)
    data = yaml.safe_load(other.read_text())
    data["arms"] = dict(reversed(data["arms"].items()))
    other.write_text(
        "# Reordered.\n"
        + yaml.safe_dump(dict(reversed(data.items())), sort_keys=False).replace("0.05", "5e-2")
    )
    write_table(tmp_path / "pool.csv", read_table(tmp_path / "pool.csv")[::-1])
    assert diff(SGH / "selected.yaml", other)["same"]


def test_the_order_of_categories_is_a_difference(tmp_path):
    other = copy_of(SGH / "selected.yaml", tmp_path)
    edit_manifest(other, lambda data: data.update(categories=dict(reversed(data["categories"].items()))))
    found = diff(SGH / "selected.yaml", other)
    assert [change["key"] for change in found["manifest"]] == ["order of categories"]
    assert "moved to slot" in found["slots"][0]["reason"]
    assert gates(found)["clinical-review"] == (list(range(1, 11)), [])


def test_a_changed_reference_value_shows_as_a_bound(tmp_path):
    other = copy_of(SGH / "selected.yaml", tmp_path)
    (tmp_path / "references.csv").write_text((tmp_path / "references.csv").read_text().replace("7.97", "7.5"))
    found = diff(SGH / "selected.yaml", other)
    assert found["inputs"] == [
        {"path": "references.csv", "change": "1 row changed (heldout.gastritis_6: envelope_d)"}
    ]
    assert [(bound["before"]["value"], bound["after"]["value"]) for bound in found["bounds"]] == [(7.97, 7.5)]


def test_what_is_foreseen_is_what_a_build_and_the_gates_then_do(built, tmp_path):
    key = sign_everything(built, tmp_path / "keys")
    swapped = write_yaml(built.with_name("swapped.yaml"), {"extends": "study.yaml", "swaps": [SWAP]})
    foreseen = diff(built, swapped)
    assert run("build", swapped).code == 0
    exact = diff(built.with_suffix(".lock.json"), swapped.with_suffix(".lock.json"))

    before, after = (snapshot(built.parent / "build" / name) for name in ("study", "swapped"))
    assert (foreseen["files"]["exact"], exact["files"]["exact"]) == (False, True)
    assert exact["files"]["identical"] == [name for name in sorted(before) if before[name] == after.get(name)]
    assert foreseen["files"]["changed"] == [
        name for name in exact["files"]["changed"] if name.startswith("images/")
    ]
    assert (foreseen["slots"], foreseen["signatures"]) == (exact["slots"], exact["signatures"])
    for state in run("gates", swapped, "--json").json["gates"]:
        unsigned = [item["slot"] for item in state["items"] if item["state"] != "signed"]
        assert gates(exact)[state["gate"]["name"]][1] == (True if unsigned == [None] else unsigned)
    assert exact["signatures"][0]["who"] == [key.name]
    assert r"Too \<b\>regular\</b\> \| really." in run("diff", built, swapped, "--markdown").out


def test_a_new_label_asks_for_its_images_again(built):
    other = write_yaml(
        built.with_name("other.yaml"), {"extends": "study.yaml", "categories": {"calm": {"label": "Quiet"}}}
    )
    found = diff(built, other)
    assert (gates(found)["disease-truth"], found["untouched"]) == (([3, 4], [1, 2]), [3, 4])


def test_a_slot_whose_image_was_replaced_is_not_untouched(built, built_once):
    save(built.parent / "made/calm-0.png", texture(99, pale=0.12))
    assert [
        (slot["slot"], "other pixels" in slot["reason"]) for slot in diff(built_once, built)["slots"]
    ] == [(1, True)]


def test_a_git_revision_brings_its_tables_and_images(built):
    def git(*arguments):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@example.test", *arguments],
            cwd=built.parent,
            check=True,
            capture_output=True,
        )

    git("init")
    git("add", ".")
    git("commit", "-m", "First")
    assert diff(built, "--rev", "HEAD")["same"]
    save(built.parent / "made/calm-3.png", texture(99, pale=0.02))
    found = diff(built, "--rev", "HEAD")
    assert found["inputs"] == [{"path": "made/calm-3.png", "change": "changed"}]
    assert [slot["incoming"]["id"] for slot in found["slots"]] == ["calm-3", "calm-0"]
    assert run("build", built).code == 0
    assert json.dumps(diff(built.with_suffix(".lock.json"), "--rev", "HEAD")["slots"]) == json.dumps(
        found["slots"]
    )
    assert run("diff", built, "--rev", "--output=x").code == 2


def test_a_rejected_final_is_removed_under_count_all_and_the_others_keep_their_signatures(built, tmp_path):
    edit_manifest(built, lambda data: data["categories"]["calm"].update(count="all"))
    assert run("build", built).code == 0
    key = make_key(tmp_path / "keys")
    add_signer(built, key)
    sign_gates(built, key, ["clinical-review"], slots=[1, 3, 4, 5, 6])
    sign_gates(built, key, ["clinical-review"], slots=[2], decision="reject", note="Torn.")
    said = run("gates", built).out
    pasted = yaml.safe_load("\n".join(said[said.index("removals:") :].splitlines()[:2]))
    before = shutil.copy(built.with_name("study.lock.json"), built.with_name("before.lock.json"))
    edit_manifest(built, lambda data: data.update(pasted))
    assert run("build", built).code == 0
    found = diff(before, built)
    [change] = found["slots"]
    assert (change["slot"], change["reason"]) == (2, "calm-1 was removed: Rejected at clinical-review: Torn.")
    assert gates(found)["clinical-review"] == ([1, 3, 4, 5, 6], [])
    assert run("gates", built, "--json").json["gates"][0]["state"] == "signed"
    assert "| calm-1 | 2 | Rejected at" in (built.parent / "build/study/SELECTION.md").read_text()
