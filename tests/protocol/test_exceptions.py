import shutil
from datetime import UTC, datetime

import pytest

from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.protocol.exception_signing import request_exception
from sgh_build.protocol.run import run_protocol
from tests.projects import edit_manifest, run, write_table
from tests.protocol.protocols import (
    clauses_of,
    evidence_protocol,
    frozen,
    listed_key,
    result,
    sign_exception,
    write_scores,
)
from tests.signing import make_key, run_at_terminal

CLAUSES = {"gain": {"check": "pooled", "min": 0}, "each": {"check": "every_stratum", "min": 0}}
NEW, OLD = [9, 4, 9, 4], [5, 5, 5, 5]


@pytest.fixture
def path(tmp_path):
    """On record, with the clause `each` failed."""
    (tmp_path / "new.bin").write_bytes(b"weights")
    write_table(tmp_path / "versions.csv", [{"id": "new", "file": "new.bin", "public": 1}])
    protocol = evidence_protocol(
        tmp_path, CLAUSES, NEW, OLD, candidates="versions.csv", advisory={"public": {}}
    )
    assert run("protocol", frozen(protocol)).code == 1
    return protocol


@pytest.fixture
def key(path, tmp_path):
    return listed_key(path, tmp_path)


def test_the_verdict_stays_failed_excepted(path, key):
    sign_exception(path, key, "advance", "each", "Stratum b is tiny.")
    found = result(path)
    assert found["passed"]
    assert found["gates"][0]["verdict"] == found["candidates"][0]["verdict"] == "failed, excepted"
    assert "failed, excepted" in found["summary"]
    assert [entry["kind"] for entry in found["log"]] == ["freeze", "result", "exception"]
    assert "Exception: Stratum b is tiny." in run("freeze", path, "--log").out


def test_other_clauses_stay_binding(path, key, tmp_path):
    write_scores(tmp_path, new=[4] * 4, old=OLD)
    result(path)
    sign_exception(path, key, "advance", "each")
    assert [clause["verdict"] for clause in clauses_of(path).values()] == [
        "failed",
        "failed, excepted",
        "passed",
    ]
    assert not result(path)["passed"]


def _move_the_bar(path):
    edit_manifest(path, lambda keys: keys["evidence"]["advance"]["clauses"]["each"].update(min=1))
    run("amend", path, "--reason", "Stricter.")


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda path: (path.parent / "new.bin").write_bytes(b"retrained"), "the candidate has changed"),
        (lambda path: write_scores(path.parent, new=[8, 4, 9, 4], old=OLD), "the evidence has changed"),
        (lambda path: write_scores(path.parent, new=NEW, old=[6, 5, 5, 5]), "the evidence has changed"),
        (_move_the_bar, "the evidence has changed"),
        (lambda path: run("protocol", "revoke", path, "throwaway@example.test"), "is revoked"),
    ],
)
def test_it_lapses(path, key, change, why):
    sign_exception(path, key, "advance", "each")
    change(path)
    found = result(path)
    assert not found["passed"]
    [logged] = (entry for entry in found["log"] if entry["kind"] == "exception")
    assert logged["title"] == "Lapsed exception"
    assert why in logged["details"][0]


def test_it_outlives_what_has_no_bearing_on_it(path, key, tmp_path):
    sign_exception(path, key, "advance", "each")
    write_scores(tmp_path, newer=OLD, old=["5.0"] * 4, new=NEW)
    write_table(tmp_path / "versions.csv", [{"id": "new", "file": "new.bin", "public": 2}, {"id": "newer"}])
    assert result(path)["passed"]


def test_it_holds_for_one_protocol(path, key):
    sign_exception(path, key, "advance", "each")
    other = shutil.copy(path, path.with_name("other.yaml"))
    edit_manifest(other, lambda keys: keys.update(name="other"))
    assert not result(other)["passed"]


def test_an_edited_or_unlisted_statement_is_a_fault(path, key, tmp_path):
    statement = sign_exception(path, key, "advance", "each") / "statement.json"
    statement.write_bytes(statement.read_bytes().replace(b"go on", b"stay"))
    sign_exception(path, make_key(tmp_path / "keys", "stranger"), "advance", "each")
    found = result(path)
    assert found["gates"][0]["verdict"] == "failed"
    assert sorted("bad signature" in fault["problem"] for fault in found["faults"]) == [False, True]


def test_an_auditor_trusts_their_own_list(path, key, tmp_path):
    sign_exception(path, key, "advance", "each")
    (tmp_path / "mine").write_text("")
    assert not result(path, "--signers", tmp_path / "mine")["passed"]


def test_an_expired_key_counts_in_an_audit_alone(path, tmp_path):
    key = listed_key(path, tmp_path, "--until", "2020-06-01")
    sign_exception(path, key, "advance", "each", time=datetime(2020, 1, 1, tzinfo=UTC))
    assert run_protocol(path, at="recorded").passed
    assert not run_protocol(path).passed


def test_a_signature_shows_that_the_chain_was_deleted(path, key):
    sign_exception(path, key, "advance", "each")
    path.with_suffix(".history.json").unlink()
    for command in ("protocol", "freeze"):
        refused = run(command, path)
        assert refused.code == 1
        assert "it was deleted" in refused.err


@pytest.mark.parametrize(("gate", "clause"), [("advance", "gain"), ("clinical-review", "each")])
def test_only_a_failed_clause_can_be_excepted(path, gate, clause):
    with pytest.raises(BadInput, match="there is no"):
        request_exception(path, gate, clause)


def test_the_failure_must_be_on_record_first(path, tmp_path):
    write_scores(tmp_path, new=[4] * 4, old=OLD)
    with pytest.raises(CheckFailed, match="must be on record"):
        request_exception(path, "advance", "each")


def test_it_takes_a_person_at_a_terminal(path, key):
    arguments = ["protocol", "except", path, "advance", "each", "--key", key.private]
    assert "needs a person at a terminal" in run(*arguments).err
    code, shown = run_at_terminal(arguments, {"Reason": "Stratum b is tiny.", "To sign": "yes"})
    assert (code, result(path)["passed"]) == (2, False)
    code, shown = run_at_terminal(arguments, {"Reason": "Stratum b is tiny.", "To sign": "each"})
    assert "May new go on, though it fails this one clause?" in shown
    assert (code, result(path)["passed"]) == (0, True)


def test_the_placeholder_is_no_reason(path, key):
    arguments = ["protocol", "except", path, "advance", "each", "--key", key.private]
    code, shown = run_at_terminal(arguments, {"Reason": "Say why here"})
    assert (code, result(path)["passed"]) == (2, False)
    assert "only a placeholder" in shown
