"""Reservations, and which approvals outsiders are shown."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from sgh_build import build, verify_package
from sgh_build.base.errors import CheckFailed, GatesOpen
from sgh_build.base.project import Project
from sgh_build.commands.verify import verify_project
from sgh_build.gates.definition import AUTHORITY, CLINICAL, DISEASE, RIGHTS
from sgh_build.gates.signing import open_session
from sgh_build.gates.state import image_review
from sgh_build.gates.verification import ledger_for
from sgh_build.package.identifiers import leak_warnings, reservation_leaks
from sgh_build.package.receipt_writing import receipt_of
from sgh_build.package.writing import write_package
from sgh_build.study.records.lock import read_lock, record_bytes
from tests.gates.record import NOW
from tests.projects import edit_manifest, run, snapshot
from tests.signing import add_signer, make_key, sign_at_terminal, sign_gates

WORDS = "No goblet cell is identifiable"
BLIND = {"columns": {"file": "file"}}


def receipt(manifest):
    project = Project(manifest)
    return receipt_of(project, read_lock(project), verify_project(manifest, depth="quick")).decode()


def review(manifest):
    project = Project(manifest)
    lock = read_lock(project)
    return image_review(lock, ledger_for(project, lock, NOW), NOW)


def changed_lock(manifest, **keys):
    lock = read_lock(Project(manifest))
    data = lock.manifest.model_dump(mode="json") | keys
    return lock.model_copy(update={"manifest": type(lock.manifest).model_validate(data)})


def test_sign_publishes_a_reservation_and_keeps_the_note(signed, key):
    before = snapshot(signed.parent)
    code, shown = sign_at_terminal(signed, DISEASE, key, "--slot", 2, "--reservation", "Like s12x")
    assert (code, "'S12x', a slide's id" in shown, snapshot(signed.parent) == before) == (2, True, True), (
        shown
    )
    code, shown = sign_at_terminal(signed, DISEASE, key, "--slot", 2, "--reservation", WORDS, note="Hm, yes")
    assert (code, f"the recipient will read your reservation: {WORDS}" in shown) == (0, True), shown
    assert f"for slot 2 with the reservation: {WORDS}" in run("gates", signed).out
    sign_gates(signed, key, [AUTHORITY])
    assert (WORDS in receipt(signed), "Hm, yes" in receipt(signed)) == (True, False)


@pytest.mark.parametrize("text", [" ", "x" * 501, "a\x1b[2J"])
def test_a_reservation_that_is_no_line_of_text_is_refused(text):
    result = run("sign", "study.yaml", DISEASE, "--key", "key", "--reservation", text)
    assert (result.code, "1 to 500 printable" in result.err) == (2, True)


def test_a_reservation_is_scanned_for_every_kind_of_identifier(built):
    project, lock = Project(built), read_lock(Project(built))
    leaking = [
        "slide S00x",
        "as in Calm 0",
        "real/calm-3.png",
        "the quilt arm",
        "/home/jo/a",
        "on 2026-03-14",
    ]
    harmless = [WORDS, "Looks generated", "Calm tissue, but barely"]
    assert [text for text in leaking + harmless if reservation_leaks(project, lock, {"It": text})] == leaking
    assert (
        "withholds"
        in reservation_leaks(project, changed_lock(built, package=BLIND), {"It": "Barely calm"})[0]
    )


def test_the_question_of_an_added_gate_is_scanned_too(built):
    lock = changed_lock(built, gates={"ethics": {"question": "Did the donor of S01x agree?"}})
    assert "`gates.ethics`, which the receipt shows, holds 'S01x'" in leak_warnings(Project(built), lock)[0]


def test_the_question_of_a_gate_that_only_a_rejection_keeps_is_scanned(signed, tmp_path):
    project, eve = Project(signed), make_key(tmp_path / "keys", "eve")
    asking = changed_lock(signed, gates={"ethics": {"question": "Did the donor of S01x agree?"}})
    lock = read_lock(project)
    with (project.gates / "allowed_signers").open("a") as keys:
        keys.write(f"eve {eve.public.read_text()}")
    project.lock.write_bytes(record_bytes(asking))
    sign_gates(signed, eve, ["ethics"], slots=[1], decision="reject", note="No.")
    project.lock.write_bytes(record_bytes(lock))
    with pytest.raises(CheckFailed, match=r"The gate ethics, .* holds 'S01x'"):
        receipt(signed)


def test_a_reservation_that_leaks_holds_the_receipt_until_it_is_replaced(signed, key):
    sign_gates(signed, key, [DISEASE, AUTHORITY], slots=[1], reservation="Like S00x")
    with pytest.raises(CheckFailed, match=r"at disease-truth for slot 1 .* holds 'S00x'"):
        receipt(signed)
    sign_gates(signed, key, [DISEASE, AUTHORITY], slots=[1], reservation=WORDS)
    assert "S00x" not in receipt(signed)


def test_the_review_of_the_images_names_nobody_and_ignores_the_package_gates(signed, key, tmp_path):
    other = make_key(tmp_path / "keys", "ana")
    add_signer(signed, other)
    sign_gates(signed, other, [CLINICAL], slots=[1], reservation="Replaced")
    sign_gates(signed, other, [CLINICAL], slots=[1, 2], reservation=WORDS)
    found, finals = review(signed), read_lock(Project(signed)).finals
    assert {(one.pixels, one.gate, one.text) for one in found.reservations} == {
        (final.image.pixel_sha256, CLINICAL, WORDS) for final in finals[:2]
    }
    assert [(gate.people, gate.approved) for gate in found.gates] == [(2, 4), (1, 4), (1, 4), (1, 4)]
    assert (found.people, key.name in found.model_dump_json()) == (2, False)
    sign_gates(signed, other, [RIGHTS, AUTHORITY], reservation="For teaching only")
    assert review(signed) == found

    assert run("gates", "revoke", signed, "ana").code == 0
    assert review(signed).reservations == []


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_a_release_is_signed_again_once_a_key_that_it_rests_on_ends(signed, key, tmp_path, end):
    other = make_key(tmp_path / "keys", "ana@lab.example")
    add_signer(signed, other)
    sign_gates(signed, other, [CLINICAL], slots=[1], time=datetime(2019, 1, 1, tzinfo=UTC))
    sign_gates(signed, key, [AUTHORITY])
    if end == "revoked":
        run("gates", "revoke", signed, other.name)
    else:
        keys = signed.parent / "gates" / "allowed_signers"
        keys.write_text(keys.read_text().replace(f"{other.name} ", f'{other.name} valid-before="20200101Z",'))
    for result in (run("gates", signed), run("package", signed, "-o", tmp_path / "p.zip")):
        assert (result.code, "key is revoked or expires" in " ".join(result.text.split())) == (3, True)
    with pytest.raises(GatesOpen):
        receipt(signed)
    sign_gates(signed, key, [AUTHORITY])
    assert other.name not in receipt(signed)
    assert verify_project(signed, depth="quick").gates.all_signed


def test_an_approval_without_the_label_is_asked_again_once_labels_ship(built, tmp_path):
    key, project = make_key(tmp_path / "keys"), Project(built)
    add_signer(built, key)
    labelled = project.lock.read_bytes()
    project.lock.write_bytes(record_bytes(changed_lock(built, package=BLIND)))
    sign_gates(built, key, [CLINICAL])
    assert not open_session(project, read_lock(project), CLINICAL, key.private).asked
    project.lock.write_bytes(labelled)
    sign_gates(built, key, [CLINICAL], slots=[1])
    asked = open_session(project, read_lock(project), CLINICAL, key.private).asked
    assert [(state.request.slot, state.is_signed) for state in asked] == [(2, True), (3, True), (4, True)]


def test_a_package_that_became_blind_has_no_label_in_its_receipt(signed, key, tmp_path):
    sign_gates(signed, key, [DISEASE], slots=[1], reservation=WORDS)
    edit_manifest(signed, lambda data: data.update(package=BLIND | {"texts": "beside"}))
    build(signed)
    sign_gates(signed, key, [CLINICAL, RIGHTS, AUTHORITY])
    written = write_package(signed, tmp_path / "blind.zip")
    assert "Calm" not in Path(written.receipt).read_text(encoding="utf-8")
    report = verify_package(written.file, receipt=written.receipt).receipt
    assert [len(gate.vouched_for) for gate in report.gates] == [0, 4, 4, 4, 0, 0]
    assert [(one.signer, one.text) for one in report.reservations] == [(None, WORDS)]
    (tmp_path / "blind.texts" / "DISCLOSURE.txt").write_text("All is well.")
    assert [fault.path for fault in verify_package(written.file, receipt=written.receipt).faults] == [
        "DISCLOSURE.txt"
    ]


def test_statements_of_the_first_release_stay_out_until_they_are_signed_again(tmp_path):
    manifest = (
        shutil.copytree(Path(__file__).parents[1] / "released/0.1.0", tmp_path / "project") / "study.yaml"
    )
    build(manifest)
    key = make_key(tmp_path / "keys", "ana@lab.example")
    add_signer(manifest, key)
    sign_gates(manifest, key, [CLINICAL, RIGHTS, AUTHORITY])
    written = write_package(manifest, tmp_path / "new.zip")
    entries = json.loads(Path(written.receipt).read_bytes())["statements"]
    assert {json.loads(entry["statement"])["predicateType"] for entry in entries} == {"urn:sgh-build:gate:2"}
    result = run("verify", written.file, "--receipt", written.receipt)
    assert (result.code, result.out.count("Only the authority vouches for an approval of all 2")) == (0, 4), (
        result.text
    )
