"""Freezes and protocols, as `build`, `verify`, the gates and `package` meet them."""

import json
import shutil

import pytest

from tests.projects import edit_manifest, read_table, run, small_project, snapshot, write_table
from tests.protocol.protocols import (
    evidence_protocol,
    frozen,
    listed_key,
    sealed_protocol,
    sign_exception,
    write_scores,
)
from tests.signing import sign_everything, sign_gates

GAIN = {"gain": {"check": "pooled", "above": 0}}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    manifest = frozen(small_project(tmp_path_factory.mktemp("frozen")))
    assert run("build", manifest).code == 0
    return manifest


@pytest.fixture
def manifest(built, tmp_path):
    return shutil.copytree(built.parent, tmp_path / "project") / built.name


def tighten(manifest):
    edit_manifest(manifest, lambda keys: keys["selection"]["constraints"]["alike"].update(below=0.8))


def amend_and_build(manifest):
    assert run("amend", manifest, "--reason", "A *later* thought.").code == 0
    assert run("build", manifest).code == 0


def faults(manifest, *options):
    return [
        f"{fault['path']}: {fault['problem']}"
        for fault in run("verify", manifest, "--json", *options).json["faults"]
    ]


def package(manifest):
    return run("package", manifest, "-o", manifest.parent.parent / "out.zip")


def name_protocol(manifest, protocol):
    edit_manifest(
        manifest, lambda keys: keys.update(protocol=protocol.relative_to(manifest.parent).as_posix())
    )
    amend_and_build(manifest)


def test_a_change_fails_build_and_verify_until_it_is_amended(manifest):
    tighten(manifest)
    before = snapshot(manifest.parent)
    refused = run("build", manifest)
    assert (refused.code, snapshot(manifest.parent)) == (1, before)
    assert "selection.constraints.alike.below: 0.9 → 0.8" in refused.err
    assert faults(manifest, "--quick")[0].startswith("study.yaml: it is frozen, and has changed")
    amend_and_build(manifest)
    assert faults(manifest) == []
    entries = json.loads(manifest.with_suffix(".lock.json").read_bytes())["history"]["manifest"]
    assert [entry["known"]["build_existed"] for entry in entries] == [False, True]


def test_the_report_marks_what_was_decided_afterwards(manifest):
    report = manifest.parent / "build/study/SELECTION.md"
    assert "Frozen" in report.read_text()
    assert "after a build existed" not in report.read_text()
    tighten(manifest)
    amend_and_build(manifest)
    text = report.read_text()
    assert "after a build existed" in text
    assert "0.9 → 0.8" in text
    assert "A *later*" not in text  # A reason is text, and no markup.


def test_a_swap_is_free_and_logged(manifest):
    swap = {"slot": 1, "out": "calm-0", "in": "calm-2", "reason": "A fold."}
    edit_manifest(manifest, lambda keys: keys.update(swaps=[swap]))
    assert run("build", manifest).code == 0
    assert "Swapped calm-0 for calm-2 in slot 1: A fold." in run("freeze", manifest, "--log").out


def test_the_lock_is_the_same_in_any_folder(built, tmp_path):
    again = frozen(small_project(tmp_path))
    shutil.copytree(built.parent / ".sgh-cache", tmp_path / ".sgh-cache", dirs_exist_ok=True)
    run("build", again)
    assert snapshot(tmp_path) == snapshot(built.parent)


@pytest.mark.parametrize("harm", ["deleted", "cut short", "broken"])
def test_the_lock_shows_harm_to_the_chain(manifest, harm):
    history = manifest.with_suffix(".history.json")
    earlier = manifest.read_bytes(), history.read_bytes()
    tighten(manifest)
    amend_and_build(manifest)
    if harm == "deleted":
        history.unlink()
    elif harm == "broken":
        history.write_text(history.read_text().replace("*later*", "timely"))
    else:
        manifest.write_bytes(earlier[0])
        history.write_bytes(earlier[1])
    assert any(
        fault.startswith("study.history.json") and harm in fault for fault in faults(manifest, "--quick")
    )
    assert [run(command, manifest).code for command in ("build", "freeze")] == [1, 1]


def test_a_lock_whose_history_was_edited_fails(manifest):
    lock = manifest.with_suffix(".lock.json")
    lock.write_text(json.dumps(json.loads(lock.read_bytes()) | {"history": None}))
    assert any("its history is not that of the manifest" in fault for fault in faults(manifest, "--quick"))


def test_the_release_signs_the_head_of_the_chain(manifest, tmp_path):
    key = sign_everything(manifest, tmp_path / "keys")
    [annex] = manifest.parent.glob("gates/signed/package-authority/*/annex.json")
    assert run("freeze", manifest, "--json").json["head"] in annex.read_text()
    tighten(manifest)
    amend_and_build(manifest)
    states = {
        state["gate"]["name"]: state["state"] for state in run("gates", manifest, "--json").json["gates"]
    }
    assert [name for name, state in states.items() if state != "signed"] == ["package-authority"]
    sign_gates(manifest, key, ["package-authority"])
    assert package(manifest).code == 0

    manifest.with_suffix(".history.json").unlink()
    manifest.with_suffix(".lock.json").unlink()
    assert "package-authority" in run("build", manifest).err


def test_a_protocol_must_pass_before_a_package(manifest, tmp_path):
    protocol = frozen(evidence_protocol(manifest.parent / "plans", GAIN, [1, 1], [1, 1]))
    run("protocol", protocol)
    name_protocol(manifest, protocol)
    key = sign_everything(manifest, tmp_path / "keys")
    refused = package(manifest)
    assert refused.code == 1
    assert "advance: new against old: failed" in refused.err

    sign_exception(protocol, listed_key(protocol, tmp_path), "advance", "gain")
    assert "failed, excepted" in package(manifest).out
    assert "failed, excepted" in run("verify", manifest).out
    assert "failed, excepted" in run("freeze", manifest, "--log").out

    write_scores(protocol.parent, new=[2, 2], old=[1, 1])
    assert "is not on record" in package(manifest).err
    run("protocol", protocol)
    run("build", manifest)
    assert package(manifest).code == 3
    sign_gates(manifest, key, ["package-authority"])
    assert package(manifest).code == 0

    protocol.with_suffix(".history.json").unlink()
    assert "it was deleted" in run("build", manifest).err


def test_no_verdict_or_exception_stands_in_for_a_person(manifest, tmp_path):
    protocol = frozen(evidence_protocol(manifest.parent, GAIN, [1, 1], [1, 1], name="trial"))
    run("protocol", protocol)
    statement = sign_exception(protocol, listed_key(protocol, tmp_path), "advance", "gain")
    name_protocol(manifest, protocol)
    assert package(manifest).code == 3
    sign_everything(manifest, tmp_path / "keys")
    assert package(manifest).code == 0
    shutil.rmtree(manifest.parent / "gates/signed/package-authority")
    shutil.copytree(statement, manifest.parent / "gates/signed/package-authority" / statement.name)
    report = run("gates", manifest, "--json").json
    assert (report["gates"][-1]["state"], len(report["faults"])) == ("open", 1)


def test_no_exception_lifts_a_confirmed_copy(manifest, tmp_path):
    protocol = frozen(evidence_protocol(manifest.parent, GAIN, [1, 1], [1, 1]))
    run("protocol", protocol)
    sign_exception(protocol, listed_key(protocol, tmp_path), "advance", "gain")
    name_protocol(manifest, protocol)
    shutil.copy(manifest.parent / "real/calm-0.png", manifest.parent / "made/calm-0.png")
    assert run("build", manifest).code == 1
    assert "the audit failed" in package(manifest).err


def test_a_draft_protocol_cannot_release_and_a_named_one_cannot_be_dropped(manifest):
    name_protocol(manifest, evidence_protocol(manifest.parent, GAIN, [2, 2], [1, 1]))
    assert "sgh-build freeze" in package(manifest).err
    edit_manifest(manifest, lambda keys: keys.pop("protocol"))
    assert 'protocol: removed "protocol.yaml"' in run("build", manifest).err


def test_only_the_protocol_command_opens_outcomes_and_later_amendments_say_so(manifest):
    protocol = frozen(sealed_protocol(manifest.parent))
    name_protocol(manifest, protocol)
    assert faults(manifest) == []
    assert "still sealed" in package(manifest).err
    assert run("protocol", protocol).code == 0
    tighten(manifest)
    shown = run("amend", manifest, "--reason", "Later.").out
    assert "Amended, after a build existed and the outcomes were opened: Later." in shown
    edit_manifest(protocol, lambda keys: keys["bootstrap"].update(seed=5))
    run("build", manifest)
    assert "and the outcomes were opened" in (manifest.parent / "build/study/SELECTION.md").read_text()
    assert faults(manifest, "--quick")[0].startswith("protocol.yaml: it is frozen, and has changed")


@pytest.mark.parametrize("column", ["pale_fraction", "sha256"])
def test_a_column_cannot_quietly_take_the_place_of_an_instrument(manifest, column):
    for table in ("candidates.csv", "references.csv")[: 1 if column == "sha256" else 2]:
        path = manifest.with_name(table)
        write_table(path, [row | {column: at} for at, row in enumerate(read_table(path))])
    refused = run("build", manifest)
    assert refused.code == 1
    assert 'measured: "pale_fraction, sha256, ssim" →' in refused.err


def test_a_protocol_in_a_sub_folder_knows_of_the_build(manifest):
    protocol = frozen(evidence_protocol(manifest.parent / "plans", GAIN, [1, 1], [1, 1]))
    name_protocol(manifest, protocol)
    edit_manifest(protocol, lambda keys: keys.update(bootstrap={"seed": 1}))
    assert "after a build existed" in run("amend", protocol, "--reason", "Later.").out
    protocol.with_suffix(".history.json").unlink()
    assert "it was deleted" in run("freeze", protocol).err


def test_deleting_a_build_does_not_make_a_later_amendment_early(manifest):
    tighten(manifest)
    run("amend", manifest, "--reason", "Once.")
    manifest.with_suffix(".lock.json").unlink()
    shutil.rmtree(manifest.parent / "build")
    edit_manifest(manifest, lambda keys: keys["selection"].pop("rank"))
    assert "after a build existed: Twice." in run("amend", manifest, "--reason", "Twice.").out
