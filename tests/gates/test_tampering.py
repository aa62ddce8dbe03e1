"""One change to a signed project at a time. `verify` must fail, and name the file and the cause."""

import json
import shutil
from datetime import UTC, date, datetime

import pytest

from sgh_build import build
from sgh_build.base.project import Project
from sgh_build.gates import review_gates
from sgh_build.study.records.lock import read_lock
from tests.projects import edit_manifest, run, snapshot
from tests.signing import Key, add_signer, make_key, raw_signature, sign_gates

CLINICAL, DISEASE, AUTHORITY = "clinical-review", "disease-truth", "package-authority"
STATEMENT, SIGNATURE = "statement.json", "statement.json.sig"


def folders(manifest, gate=CLINICAL):
    return sorted((manifest.parent / "gates" / "signed" / gate).iterdir())


def replace(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def allowed(manifest):
    return manifest.parent / "gates" / "allowed_signers"


def moved_to_another_gate(manifest, key):
    folder = folders(manifest)[0]
    return shutil.copytree(
        folder, folder.parents[1] / DISEASE / folder.name
    ), "is a statement for clinical-review"


def moved_to_another_gate_and_reworded(manifest, key):
    folder = moved_to_another_gate(manifest, key)[0]
    replace(folder / STATEMENT, b'"clinical-review"', b'"disease-truth"')
    return folder, "bad signature"


def signed_under_another_gates_namespace(manifest, key):
    folder = folders(manifest)[0]
    (folder / SIGNATURE).write_bytes(raw_signature((folder / STATEMENT).read_bytes(), key, DISEASE))
    return folder, "bad signature"


def signature_moved_to_another_image(manifest, key):
    first, second, *_ = folders(manifest)
    shutil.copy(first / SIGNATURE, second / SIGNATURE)
    return second, "bad signature"


def statement_pointed_at_another_image(manifest, key):
    first, second, *_ = folders(manifest)
    old, new = (
        json.loads((folder / STATEMENT).read_bytes())["subject"][0]["digest"]["sha256"]
        for folder in (first, second)
    )
    replace(first / STATEMENT, old.encode(), new.encode())
    return first, "bad signature"


def moved_to_another_project(manifest, key):
    edit_manifest(manifest, lambda data: data.update(name="another"))
    build(manifest)
    return folders(manifest)[0], "signed for the project 'trial', not for 'another'"


def rejection_turned_into_an_approval(manifest, key):
    (folder,) = sign_gates(manifest, key, [CLINICAL], slots=[1], decision="reject", note="No.")
    replace(folder / STATEMENT, b'"reject"', b'"approve"')
    return folder, "bad signature"


def unlisted_key(manifest, key):
    stranger = make_key(manifest.parents[1] / "keys", key.name)
    return sign_gates(manifest, stranger, [CLINICAL], slots=[1])[
        0
    ], f"{stranger.fingerprint} of {key.name} is not listed"


def listed_key_under_someone_elses_name(manifest, key):
    add_signer(manifest, make_key(manifest.parents[1] / "keys", "pathologist"))
    return sign_gates(manifest, Key("pathologist", key.private), [CLINICAL], slots=[1])[0], "is not listed"


def key_listed_for_other_gates(manifest, key):
    replace(allowed(manifest), b"clinical-review@sgh-build,", b"")
    return folders(manifest)[0], "is not listed for clinical-review"


def revoked_key(manifest, key):
    assert run("gates", "revoke", manifest, key.fingerprint).code == 0
    return folders(manifest)[0], "is revoked"


def key_that_had_expired(manifest, key):
    replace(allowed(manifest), b'" ssh-', b'",valid-before="20200102Z" ssh-')
    return folders(manifest)[0], "expired on 2020-01-02"


def key_that_was_not_valid_yet(manifest, key):
    replace(allowed(manifest), b'" ssh-', b'",valid-after="29990101Z" ssh-')
    return folders(manifest)[0], "not valid yet"


def _counted_as_two(manifest, second):
    edit_manifest(manifest, lambda data: data.update(gates={CLINICAL: {"signers": 2}}))
    build(manifest)
    with allowed(manifest).open("a") as file:
        file.write(f"{second.name} {second.public.read_text()}")
    sign_gates(manifest, second, [CLINICAL, AUTHORITY])
    return folders(manifest)[0].parent, "they are one person"


def one_person_with_two_keys(manifest, key):
    return _counted_as_two(manifest, make_key(manifest.parents[1] / "keys", key.name.upper()))


def one_key_with_two_names(manifest, key):
    return _counted_as_two(manifest, Key("alias", key.private))


def statement_deleted_after_the_release(manifest, key):
    shutil.rmtree(folder := folders(manifest)[0])
    return folders(manifest, AUTHORITY)[0], f"{folder.name}, which was deleted"


def rejection_deleted_after_it_was_lifted(manifest, key):
    (rejection,) = sign_gates(manifest, key, [CLINICAL], slots=[1], decision="reject", note="No.")
    (approval,) = sign_gates(manifest, key, [CLINICAL], slots=[1])
    shutil.rmtree(rejection)
    return approval, f"{rejection.name}, which was deleted"


def signature_deleted(manifest, key):
    (folders(manifest)[0] / SIGNATURE).unlink()
    return folders(manifest)[0], "expected a folder of just"


def annex_deleted(manifest, key):
    (folders(manifest)[0] / "annex.json").unlink()
    return folders(manifest)[0], "its annex is missing"


def note_changed_in_the_annex(manifest, key):
    replace(folders(manifest)[0] / "annex.json", b'"note": ""', b'"note": "Superb."')
    return folders(manifest)[0], "its annex is not the one that was signed"


def statement_cut_short(manifest, key):
    (folders(manifest)[0] / STATEMENT).write_bytes(b'{"_type": ')
    return folders(manifest)[0], "not a statement"


def statement_with_crlf(manifest, key):
    replace(folders(manifest)[0] / STATEMENT, b"\n", b"\r\n")
    return folders(manifest)[0], "only the line endings differ"


def both_files_with_crlf(manifest, key):
    replace(folders(manifest)[0] / SIGNATURE, b"\n", b"\r\n")
    return statement_with_crlf(manifest, key)


@pytest.mark.parametrize(
    "tamper",
    [
        moved_to_another_gate,
        moved_to_another_gate_and_reworded,
        signed_under_another_gates_namespace,
        signature_moved_to_another_image,
        statement_pointed_at_another_image,
        moved_to_another_project,
        rejection_turned_into_an_approval,
        unlisted_key,
        listed_key_under_someone_elses_name,
        key_listed_for_other_gates,
        revoked_key,
        key_that_had_expired,
        key_that_was_not_valid_yet,
        one_person_with_two_keys,
        one_key_with_two_names,
        statement_deleted_after_the_release,
        rejection_deleted_after_it_was_lifted,
        signature_deleted,
        annex_deleted,
        note_changed_in_the_annex,
        statement_cut_short,
        statement_with_crlf,
        both_files_with_crlf,
    ],
)
def test_tampering_is_caught_and_named(signed, key, tamper):
    folder, cause = tamper(signed, key)
    result = run("verify", signed, "--quick", "--json")
    path = folder.relative_to(signed.parent).as_posix()
    assert result.code == 1
    assert [
        fault
        for fault in result.json["faults"]
        if fault["path"].startswith(path) and cause in fault["problem"]
    ], result.out
    assert not result.json["gates"]["all_signed"]


def test_the_untouched_project_passes_and_is_not_written_to(signed, key):
    before = snapshot(signed.parent)
    result = run("verify", signed)
    assert result.code == 0
    assert "6 of 6 gates signed; keys from the author's own list" in result.out
    assert key.fingerprint in result.out
    assert snapshot(signed.parent) == before


def test_an_auditors_list_exposes_a_key_that_the_author_listed_under_the_signers_name(signed, key, tmp_path):
    mine = tmp_path / "mine"
    mine.write_bytes(f"*@example.test {key.public.read_text()}".replace("\n", "\r\n").encode("utf-8-sig"))
    trusted = run("verify", signed, "--quick", "--signers", mine)
    assert trusted.code == 0
    assert "keys from the auditor's own list" in trusted.out
    mine.write_text(f"{key.name} {make_key(tmp_path / 'keys').public.read_text()}")
    assert run("verify", signed, "--quick", "--signers", mine).code == 1
    lock = read_lock(Project(signed))
    assert review_gates(Project(signed), lock.manifest, lock, signers=str(mine)).faults


def test_a_key_that_expired_after_signing_passes_an_audit_but_releases_nothing(built, key, tmp_path):
    add_signer(built, key, until=date(2020, 1, 2))
    sign_gates(built, key, time=datetime(2020, 1, 2, 23, 59, 59, tzinfo=UTC))
    assert run("verify", built, "--quick", "--json").json["gates"]["all_signed"]
    refused = run("package", built, "-o", tmp_path / "out.zip")
    assert refused.code == 3
    assert "expired on 2020-01-02" in refused.err
    assert "bad signature" not in refused.err


def test_projects_that_share_a_folder_pass_over_each_others_statements(signed):
    other = signed.with_name("other.yaml")
    other.write_text("extends: study.yaml\nname: other\n")
    report = run("gates", other, "--json").json
    assert report["faults"] == []
    assert {gate["state"] for gate in report["gates"]} == {"open"}


def test_clutter_and_the_leavings_of_a_killed_signing_are_no_fault(signed):
    folder = folders(signed)[0]
    (folder / ".DS_Store").write_bytes(b"x")
    (folder.parent / ".sgh-partial-0").mkdir()
    shutil.copy(folder / STATEMENT, folder.parent / ".sgh-partial-0")
    assert run("gates", signed).code == 0
