"""`gates` and `sign`, as people use them."""

import json
import shutil
from pathlib import Path

import pytest

from sgh_build import build
from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.project import Project
from sgh_build.gates import signing, ssh, store
from sgh_build.gates.definition import BUILT_IN_GATES
from sgh_build.gates.statement import Draft, SignedDraft
from sgh_build.study.records.lock import read_lock
from tests.projects import SGH, edit_manifest, load, run, save, snapshot
from tests.signing import add_signer, make_key, run_at_terminal, sign_at_terminal, sign_gates

CLINICAL, DISEASE, SCALE, LAYOUT, RIGHTS, AUTHORITY = BUILT_IN_GATES


def states(manifest, gate=CLINICAL):
    report = run("gates", manifest, "--json").json
    return [
        item["state"] for state in report["gates"] if state["gate"]["name"] == gate for item in state["items"]
    ]


def session(manifest, key, gate=CLINICAL, slots=()):
    project = Project(manifest)
    return signing.open_session(project, read_lock(project), gate, key.private, slots)


def pending(manifest):
    return (manifest.parent / "PENDING_HUMAN_GATES.md").read_text()


def test_a_person_approves_rejects_and_skips_at_a_terminal(built, tmp_path):
    key = make_key(tmp_path / "keys", "zoë.o'neil@lab.example", passphrase="a passphrase")
    added = run("gates", "add-signer", built, "--name", key.name, "--key", key.public, "--gate", CLINICAL)
    assert ssh.fingerprint_of(key.private) in added.out
    answers = {
        "approve, reject or skip": ["approve", "yes", "reject", "skip", "approve"],
        "Note": ["", "", "<b>Smeared</b> nuclei", "Fine"],
        "To sign 2 approvals and 1 rejection": CLINICAL,
        "Enter passphrase": ["a passphrase"],
    }
    code, shown = run_at_terminal(["sign", built, CLINICAL, "--key", key.private], answers)
    assert code == 0, shown
    assert str(built.parent / "build/study/images/slot-01.png") in shown
    assert states(built) == ["signed", "rejected", "open", "signed"]
    assert r"zoë.o'neil\@lab.example wrote: \<b\>Smeared\</b\> nuclei" in pending(built)
    assert str(tmp_path) not in pending(built)
    assert (built.parent / "gates/.gitattributes").read_bytes() == b"* -text\n"
    assert [state.request.slot for state in session(built, key).asked] == [2, 3]


def test_nothing_is_signed_without_the_typed_confirmation(built, key):
    add_signer(built, key)
    before = snapshot(built.parent)
    code, shown = sign_at_terminal(built, CLINICAL, key, "--slot", 2, typed="y")
    assert code == 2
    assert "Slot 2" in shown
    assert "Slot 1" not in shown
    assert snapshot(built.parent) == before


def test_the_release_is_signed_after_seeing_every_file_and_rejection(built, key):
    add_signer(built, key)
    sign_gates(built, key, [DISEASE], slots=[3], decision="reject", note="Too calm.")
    sign_gates(built, key, BUILT_IN_GATES[:5])
    code, shown = sign_at_terminal(built, AUTHORITY, key)
    assert code == 0, shown
    for printed in (
        "images/image_004.png",
        "DISCLOSURE.txt",
        "Too calm.",
        f"{RIGHTS} was approved by {key.name} ({key.fingerprint})",
    ):
        assert printed in shown
    assert run("gates", built).code == 0
    assert "Nothing is pending" in pending(built)


def test_neither_the_command_nor_the_library_signs_without_a_terminal(built, key):
    add_signer(built, key)
    result = run("sign", built, CLINICAL, "--key", key.private)
    assert (result.code, "terminal" in result.err) == (2, True)
    opened = session(built, key)
    with pytest.raises(BadInput, match="terminal"):
        signing.sign(opened, [signing.Reply(opened.asked[0].request, "approve")])
    with pytest.raises(BadInput, match="terminal"):
        ssh.sign([b"{}"], CLINICAL, key.private)
    assert not (built.parent / "gates/signed").exists()


def test_a_file_with_other_pixels_is_not_put_before_a_signer(built, key):
    add_signer(built, key)
    image = built.parent / "build/study/images/slot-02.png"
    pixels = load(image)
    pixels[0, 0, 0] ^= 1
    save(image, pixels)
    with pytest.raises(CheckFailed, match=r"slot-02\.png: these are not the pixels"):
        session(built, key)


def test_what_would_not_count_is_refused_before_any_question(built, key, tmp_path):
    add_signer(built, key, [CLINICAL, RIGHTS, AUTHORITY])
    for arguments, message in [
        ((make_key(tmp_path / "keys"),), "not listed.*add-signer"),
        ((key, DISEASE), "not listed for disease-truth"),
        ((key, "clinical-reveiw"), "Did you mean 'clinical-review'"),
        ((key, CLINICAL, [9]), "no slot 9"),
        ((key, RIGHTS, [1]), "whole package"),
    ]:
        with pytest.raises(BadInput, match=message):
            session(built, *arguments)
    with pytest.raises(CheckFailed, match="clinical-review is open"):
        session(built, key, AUTHORITY)
    edit_manifest(built, lambda data: data["sources"]["textures"].update(arms=["sketch"]))
    build(built)
    with pytest.raises(CheckFailed, match="no source: quilt"):
        session(built, key, RIGHTS)


def test_a_swap_keeps_the_other_images_signatures_in_any_manifest_of_that_name(signed):
    swapped = signed.with_name("swapped.yaml")
    swapped.write_text("extends: study.yaml\nswaps: [{slot: 2, out: calm-1, in: calm-2, reason: Better.}]\n")
    build(swapped)
    assert states(swapped) == ["signed", "open", "signed", "signed"]
    assert states(swapped, AUTHORITY) == ["stale"]
    assert run("verify", swapped, "--quick").code == 0
    assert (run("gates", swapped).code, run("gates", signed).code) == (3, 0)


def test_a_changed_manifest_is_not_taken_for_the_signed_build(signed):
    edit_manifest(signed, lambda data: data["categories"]["calm"].update(label="Other"))
    result = run("gates", signed)
    assert result.code == 3
    assert "no current build" in result.out


def test_a_lost_key_is_revoked_and_its_work_signed_again(signed, key, tmp_path):
    assert run("gates", "revoke", signed, key.name).code == 0
    assert run("gates", signed).code == 1
    fresh = make_key(tmp_path / "keys", key.name, kind="ecdsa")
    add_signer(signed, fresh)
    sign_gates(signed, fresh)
    result = run("gates", "--json", signed)
    assert (result.code, len(result.json["set_aside"])) == (0, 18)


def test_keys_that_cannot_be_listed(signed, key, tmp_path):
    other = make_key(tmp_path / "keys")
    cut = tmp_path / "cut.pub"
    cut.write_text(other.public.read_text()[:56])
    before = snapshot(signed.parent)
    for name, file, gate, message in [
        ("bob", other.private, CLINICAL, "this is a private key"),
        ("bob", signed, CLINICAL, "expected a public key"),
        ("bob", cut, CLINICAL, "cannot read this key"),
        ("bob", key.public, CLINICAL, f"is that of {key.name}"),
        ("*", other.public, CLINICAL, "cannot be a signer's name"),
        ("bob\n", other.public, CLINICAL, "cannot be a signer's name"),
        ("bob", other.public, "nothing", "there is no gate 'nothing'"),
    ]:
        result = run("gates", "add-signer", signed, "--name", name, "--key", file, "--gate", gate)
        assert (result.code, message in result.err) == (2, True), result.err
    assert run("gates", "revoke", signed, "nobody").code == 2
    assert snapshot(signed.parent) == before


@pytest.mark.parametrize("failing", [store.STATEMENT, store.SIGNATURE, store.ANNEX, "rename"])
def test_a_statement_is_never_filed_by_half(tmp_path, monkeypatch, failing):
    project, write = Project(tmp_path / "study.yaml"), store.write_atomic

    def full_disk(*_):
        assert list(store.statement_folders(project.gates)) == []
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(
        store, "write_atomic", lambda to, data: (full_disk if to.name == failing else write)(to, data)
    )
    monkeypatch.setattr(Path, "rename", full_disk)
    with pytest.raises(BadInput, match="No space left"):
        store.add_statement(project, CLINICAL, SignedDraft(Draft(b"statement", b"annex"), b"signature"))
    assert list(snapshot(tmp_path)) == ["gates/.gitattributes", "gates/revoked_keys"]


def test_a_missing_ssh_keygen_is_no_verdict(signed, monkeypatch, tmp_path):
    key = make_key(tmp_path / "keys", "ana", kind="ecdsa")
    add_signer(signed, key)
    sign_gates(signed, key, ["package-authority"])
    monkeypatch.setenv("PATH", "")
    for command in (["gates"], ["verify", "--quick"]):
        result = run(*command, signed)
        assert (result.code, "apt install openssh-client" in result.text) == (4, True)


def test_gates_runs_on_tables_alone(tmp_path):
    manifest = shutil.copytree(SGH, tmp_path / "sgh") / "swapped.yaml"
    assert run("gates", manifest).code == 3
    assert all(f"## {gate}" in pending(manifest) for gate in BUILT_IN_GATES)
    assert [
        state["gate"]["name"] for state in json.loads(run("gates", manifest, "--json").out)["gates"]
    ] == list(BUILT_IN_GATES)
