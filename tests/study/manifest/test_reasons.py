"""The placeholder that pasted lines come with is no reason."""

import subprocess

import pytest

from sgh_build.base.project import Project
from sgh_build.study.records.lock import read_lock
from tests.projects import edit_manifest, run, tables_project

SWAP = {"slot": 1, "out": "a", "in": "b"}


@pytest.fixture
def manifest(tmp_path):
    pool = [{"id": "a", "v": "1"}, {"id": "b", "v": "2"}]
    return tables_project(tmp_path, pool, selection={"filters": {"f": {"metric": "v", "max": 2}}})


@pytest.mark.parametrize("reason", ["Say why here.", "say why here", " SAY  WHY HERE... "])
def test_it_is_refused_at_every_place_in_a_manifest(manifest, reason):
    relaxation = {"category": "x", "filter": "f", "bound": "max", "by": 1, "reason": reason}
    keys = {
        "swaps": [SWAP | {"reason": reason}],
        "rejects": [{"candidate": "a", "reason": reason}],
        "relaxations": {"wider": relaxation},
        "allow": {"twins": {"reason": reason}},
    }
    edit_manifest(manifest, lambda data: data.update(keys))
    result = run("select", manifest)
    assert (result.code, result.err.count("only a placeholder")) == (2, 4)
    for place in ("swaps[1].reason", "rejects[1].reason", "relaxations.wider.reason", "allow.twins.reason"):
        assert place in result.err


def test_a_swap_that_explain_offers_needs_only_its_reason(manifest):
    [offer] = run("explain", manifest, "--slot", 1, "--json").json["alternatives"]
    manifest.write_text(manifest.read_text() + offer["paste"])
    assert "only a placeholder" in run("select", manifest).err
    manifest.write_text(
        manifest.read_text().replace("Say why here.", "I cannot say why here: see the notes.")
    )
    assert run("select", manifest).code == 0


def test_it_is_refused_on_the_record_of_a_frozen_manifest(manifest):
    assert "--reason: 'Say why here.'" in run("freeze", manifest, "--reason", "Say why here.").err
    assert run("freeze", manifest).code == 0
    edit_manifest(manifest, lambda data: data["selection"]["filters"]["f"].update(max=3))
    history = manifest.with_name("study.history.json").read_bytes()
    assert run("amend", manifest, "--reason", "say why here").code == 2
    assert manifest.with_name("study.history.json").read_bytes() == history


def test_a_lock_a_history_and_a_revision_that_hold_it_still_open(built, monkeypatch):
    swap = {"slot": 2, "out": "calm-1", "in": "calm-2", "reason": "Say why here."}
    edit_manifest(built, lambda data: data.update(swaps=[swap]))
    with monkeypatch.context() as before_the_refusal:
        for module in ("study.manifest.reading", "protocol.history"):
            before_the_refusal.setattr(f"sgh_build.{module}.placeholder_problem", lambda reason: None)
        assert run("freeze", built, "--reason", "Say why here.").code == run("build", built).code == 0
    for command in (["init"], ["add", "-A"], ["commit", "-m", "Swap"]):
        git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.test", "-c", "commit.gpgsign=false"]
        subprocess.run([*git, *command], cwd=built.parent, check=True, capture_output=True)
    edit_manifest(built, lambda data: data["swaps"][0].update(reason="Too regular."))

    assert read_lock(Project(built)).manifest.swaps[0].reason == "Say why here."
    assert "Say why here." in run("freeze", built, "--log").out
    assert run("diff", built, "--rev", "HEAD").code == 0
