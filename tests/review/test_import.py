"""`gates import`, with files that ssh-keygen signed, and the swaps that `gates` proposes."""

import hashlib
import json
import re
import shutil
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
import yaml

from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.project import Project
from sgh_build.gates import key_changes, store
from sgh_build.gates.definition import AUTHORITY, BUILT_IN_GATES, EXCEPTION
from sgh_build.gates.offers import listed_signers, offers
from sgh_build.gates.statement import Draft
from sgh_build.gates.verification import ledger_for
from sgh_build.study.records.lock import read_lock
from tests.gates.test_earlier_release import RELEASED
from tests.projects import edit_manifest, run, snapshot
from tests.review.browsing import page_data, states, write_page
from tests.signing import (
    Key,
    add_signer,
    drafts_of,
    entry_of,
    make_key,
    run_at_terminal,
    sign_at_terminal,
    sign_gates,
    signed_by,
    write_answers,
)

GATE = "clinical-review"


@pytest.fixture
def key(manifest, tmp_path):
    key = make_key(tmp_path / "keys")
    add_signer(manifest, key, [GATE])
    return key


def answers_file(manifest, key, *, gate=GATE, decision="approve", before=str, after=str):
    """`before` alters the last statement and its annex before they are signed, and `after` the statement."""
    *drafts, last = (
        drafted for _, drafted in drafts_of(manifest, key, [gate], decision=decision, note="Seen.")
    )
    annex = before(last.annex.decode()).encode()
    statement = before(last.statement.decode()).replace(digest_bytes(last.annex), digest_bytes(annex))
    entries = [entry_of(key, drafted, gate) for drafted in (*drafts, Draft(statement.encode(), annex))]
    entries[-1]["statement"] = after(statement)
    return write_answers(manifest.parent.parent / "answers.json", key, entries)


def refusal(manifest, file, code=1):
    before = snapshot(manifest.parent)
    done = run("gates", "import", manifest, file)
    assert done.code == code, done.text
    assert snapshot(manifest.parent) == before
    return done.err


def rebuild(manifest, change):
    edit_manifest(manifest, change)
    assert run("build", manifest).code == 0


def swap_slot_1(data):
    data["swaps"] = [{"slot": 1, "out": "calm-0", "in": "calm-2", "reason": "Too dark."}]


def relabel(data):
    data["categories"]["calm"]["label"] = "Quiet tissue"


def test_a_file_counts_once_however_often_it_is_imported(manifest, key):
    file = answers_file(manifest, key)
    assert run("gates", "import", manifest, file, "--json").json["approvals"] == 4
    again = run("gates", "import", manifest, file, "--json").json
    assert (again["approvals"], again["already_recorded"]) == (0, 4)
    assert states(manifest) == ["signed"] * 4


def test_answers_for_other_pixels_are_refused_and_the_rest_count_only_on_request(manifest, key):
    file, pixels = answers_file(manifest, key), read_lock(Project(manifest)).finals[0].image.pixel_sha256
    rebuild(manifest, swap_slot_1)
    printed = refusal(manifest, file)
    assert pixels[:12] in printed
    assert "--partial" in printed
    assert run("gates", "import", manifest, file, "--partial").code == 0
    assert states(manifest) == ["open", "signed", "signed", "signed"]


def test_a_new_label_voids_an_approval_but_does_not_keep_a_rejection_out(manifest, key):
    approvals = answers_file(manifest, key).rename(manifest.parent.parent / "approvals.json")
    rejections = answers_file(manifest, key, decision="reject")
    rebuild(manifest, relabel)
    assert "slot 1: its label" in refusal(manifest, approvals)
    assert run("gates", "import", manifest, rejections).code == 0
    assert states(manifest) == ["rejected"] * 4


def test_a_new_label_does_not_keep_out_a_rejection_that_took_an_approval_back(manifest, key):
    approval = json.loads(answers_file(manifest, key).read_text())["statements"][-1]
    follows = f'"after": ["{hashlib.sha256(approval["statement"].encode()).hexdigest()}"]'
    file = answers_file(
        manifest, key, decision="reject", before=lambda text: text.replace('"after": []', follows)
    )
    data = json.loads(file.read_text())
    file.write_text(json.dumps(data | {"statements": [approval, data["statements"][-1]]}))
    rebuild(manifest, lambda data: data["categories"]["inflamed"].update(label="Other"))
    assert run("gates", "import", manifest, file).code == 0
    assert states(manifest) == ["open", "open", "open", "rejected"]


@pytest.mark.parametrize(
    ("spoil", "printed"),
    [
        ({"after": lambda text: text.replace('"approve"', '"reject"')}, "bad signature"),
        ({"before": lambda text: text.replace('"trial"', '"other"')}, "project 'other'"),
        ({"before": lambda text: text.replace(f'"{GATE}"', '"../elsewhere"')}, "asks no such thing"),
        ({"before": lambda text: text.replace('"after": []', f'"after": ["{"0" * 64}"]')}, "not on record"),
        ({"gate": "disease-truth"}, "is not listed for throwaway@example.test to sign disease-truth"),
    ],
)
def test_one_statement_that_would_not_count_refuses_the_file(manifest, key, spoil, printed):
    assert printed in refusal(manifest, answers_file(manifest, key, **spoil))


def test_a_listed_name_or_public_key_does_not_let_another_key_in(manifest, key, tmp_path):
    file = answers_file(manifest, make_key(tmp_path / "keys", key.name))
    assert "check number" in refusal(manifest, file)
    data = json.loads(file.read_text()) | {"public_key": " ".join(key.public.read_text().split()[:2])}
    file.write_text(json.dumps(data))
    assert "is not listed" in refusal(manifest, file)


def test_a_listed_key_under_another_name_is_not_sent_to_a_command_that_would_refuse_it(manifest, key):
    printed = refusal(manifest, answers_file(manifest, Key("at-home", key.private)))
    assert f"signed as at-home, with the key of {key.name}" in printed
    assert "add-signer" not in printed


def test_revoked_and_expired_keys_are_refused(manifest, key, tmp_path):
    old = make_key(tmp_path / "keys", "old@example.test")
    add_signer(manifest, old, [GATE], until=date(2020, 1, 1))
    assert "expired" in refusal(manifest, answers_file(manifest, old))
    assert run("gates", "revoke", manifest, key.name).code == 0
    assert "revoked" in refusal(manifest, answers_file(manifest, key))


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\x89PNG\xff",
        b"[]",
        b"[" * 100_000,
        b'{"schema": []}',
        b'{"schema": "sgh-build/answers/1", "public_key": "ssh-ed25519 AAAA", "statements": []}',
        b'{"schema": "sgh-build/answers/1", "public_key": null, "statements": [{"statement": "\\ud800"}]}',
        b'{"schema": "sgh-build/blind-answers/1", "test": "../../study.lock", "reader": "a", "guesses": []}',
    ],
    ids=lambda content: hashlib.sha256(content).hexdigest()[:6],
)
def test_anything_else_is_bad_input(manifest, tmp_path, content):
    (tmp_path / "file.json").write_bytes(content)
    assert "file.json" in refusal(manifest, tmp_path / "file.json", code=2)


def test_sign_from_refuses_answers_for_other_pixels(manifest, key):
    file = answers_file(manifest, key)
    rebuild(manifest, swap_slot_1)
    code, shown = run_at_terminal(["sign", manifest, "--from", file, "--key", key.private], {})
    assert (code, "Nothing was signed" in shown) == (1, True)
    assert states(manifest) == ["open"] * 4


def entries(manifest, key, gates, **answer):
    return [entry_of(key, drafted, gate) for gate, drafted in drafts_of(manifest, key, gates, **answer)]


def imported(manifest, key, statements, **more):
    file = write_answers(manifest.parent.parent / "answers.json", key, statements, **more)
    return run("gates", "import", manifest, file)


def page_of(manifest):
    """What a review page would be told of the questions, and of the first signer."""
    project, now = Project(manifest), datetime.now(UTC)
    lock = read_lock(project)
    ledger = ledger_for(project, lock, now)
    return offers(lock, ledger, now), listed_signers(lock, ledger, now, [GATE])[0]


def test_an_approval_that_does_not_lift_a_rejection_is_told_what_would(manifest, key, tmp_path):
    spare, bob = make_key(tmp_path / "keys", key.name), make_key(tmp_path / "keys", "bob")
    for other in (spare, bob):
        add_signer(manifest, other, [GATE])
    from_the_old_page, old_round = entries(manifest, spare, [GATE], slots=[1]), page_of(manifest)[0][0].round
    assert (
        imported(manifest, key, entries(manifest, key, [GATE], slots=[1], decision="reject", note="No.")).code
        == 0
    )
    assert "on a page that did not show the rejection" in imported(manifest, spare, from_the_old_page).out
    assert f"Only {key.name} can lift it" in imported(manifest, bob, entries(manifest, bob, [GATE])).out
    offer = page_of(manifest)[0][0]
    assert (offer.round != old_round, offer.standing.rejections[0].may_lift) == (True, [key.name])
    assert "Not enough" not in imported(manifest, spare, entries(manifest, spare, [GATE], slots=[1])).out
    assert states(manifest) == ["signed"] * 4


def test_a_release_that_a_late_statement_overtook_is_said_not_to_count(manifest, key, tmp_path):
    add_signer(manifest, key)
    sign_gates(manifest, key, BUILT_IN_GATES[:5])
    release, old_round = entries(manifest, key, [AUTHORITY]), page_of(manifest)[0][-1].round
    assert "6 of 6" in imported(manifest, key, release).out
    add_signer(manifest, bob := make_key(tmp_path / "keys", "bob"), [GATE])
    late = imported(manifest, bob, entries(manifest, bob, [GATE], slots=[1]))
    assert "package-authority is stale: other statements were added" in late.out
    assert "It must be signed again" in imported(manifest, key, release).out
    offer = page_of(manifest)[0][-1]
    assert (offer.round != old_round, offer.standing.approvals) == (True, [])


def test_a_listed_signers_answers_for_other_gates_hold_up_nothing(manifest, key):
    statements = [
        *entries(manifest, key, [GATE]),
        *entries(manifest, key, ["disease-truth"], slots=[2], decision="reject", note="Too calm."),
    ]
    for _ in range(2):
        result = imported(manifest, key, statements)
        assert result.code == 0
        assert "to sign disease-truth" in result.out
        assert "not on record: disease-truth for slot 2: Too calm." in result.out
    assert states(manifest) == ["signed"] * 4
    assert page_of(manifest)[1].gates == [GATE]


def test_sign_from_passes_over_gates_that_the_key_is_not_listed_for(manifest, key, tmp_path):
    statements = entries(manifest, key, [GATE, "disease-truth"], slots=[1])
    note = {"question": page_of(manifest)[0][1].id, "signer": key.name, "note": "Too dark to judge."}
    file = write_answers(tmp_path / "answers.json", None, statements, notes=[note])
    code, shown = run_at_terminal(["sign", manifest, "--from", file, "--key", key.private], {"To sign": GATE})
    assert (code, "answers for disease-truth are left out" in shown) == (0, True), shown
    assert states(manifest) == ["signed", "open", "open", "open"]
    assert "Too dark to judge." in run("gates", manifest).out


def test_a_note_on_an_open_question_reaches_the_author_until_it_is_signed(manifest, key):
    text = "Cannot judge: send a lower power view \x1b[2J"
    note = {"question": page_of(manifest)[0][1].id, "signer": "unlisted@example.test", "note": text}
    result = imported(manifest, None, [], notes=[note])
    assert (result.code, f"left {GATE} for slot 2 open: Cannot judge" in result.out) == (0, True)
    message = run("gates", manifest).out
    assert ("for slot 2: Cannot judge" in message, "\x1b" in message) == (True, False)
    assert "Cannot judge" in (manifest.parent / "PENDING_HUMAN_GATES.md").read_text()
    sign_gates(manifest, key, [GATE], slots=[2])
    assert "Cannot judge" not in run("gates", manifest).out


def test_a_note_on_what_is_skipped_at_a_terminal_reaches_the_author(manifest, key):
    options = ("--slot", 3, "--skip-note", "Send a lower power view.")
    assert sign_at_terminal(manifest, GATE, key, *options, decision="skip")[0] == 0
    assert "for slot 3: Send a lower power view." in run("gates", manifest).out


def test_a_later_file_puts_back_a_rejection_that_has_gone_even_if_its_key_is_revoked(manifest, key, tmp_path):
    sign_gates(manifest, key, [GATE], slots=[1])
    sign_gates(manifest, key, [GATE], slots=[1], decision="reject", note="A seam.")
    assert run("gates", "revoke", manifest, key.name).code == 0
    add_signer(manifest, fresh := make_key(tmp_path / "keys", key.name), [GATE])
    later, person = entries(manifest, fresh, [GATE], slots=[2]), page_of(manifest)[1]
    assert [known.state for known in person.keys] == ["revoked", "valid"]
    for folder in ("gates/signed", "private"):
        shutil.rmtree(manifest.parent / folder)
    assert "not on record" in imported(manifest, fresh, later).err
    carried = [entry.model_dump() for entry in person.carried]
    assert "Put back 2 statements" in imported(manifest, fresh, later, carried=carried).out
    assert states(manifest) == ["rejected", "signed", "open", "open"]


def test_a_revoked_key_cannot_pass_a_new_rejection_off_as_a_carried_one(manifest, key):
    assert run("gates", "revoke", manifest, key.name).code == 0
    rejection = entries(manifest, key, [GATE], slots=[1], decision="reject", note="No.")
    [(_, drafted)] = drafts_of(manifest, key, [GATE], slots=[2], decision="reject", note="No.")
    follows = f'"after": ["{digest_bytes(rejection[0]["statement"].encode())}"]'.encode()
    annex = drafted.annex.replace(b'"after": []', follows)
    statement = drafted.statement.replace(digest_bytes(drafted.annex).encode(), digest_bytes(annex).encode())
    witness = entry_of(key, Draft(statement, annex), GATE)
    assert "with the note: No." in imported(manifest, key, [witness], carried=rejection).err
    assert imported(manifest, key, [], carried=[witness, *rejection]).code == 0
    assert states(manifest) == ["open"] * 4


def test_a_rejection_is_recorded_though_its_image_has_changed_and_its_file_is_refused(manifest, key):
    statements = [
        *entries(manifest, key, [GATE], slots=[1], decision="reject", note="A seam."),
        *entries(manifest, key, [GATE], slots=[3]),
    ]
    rebuild(manifest, lambda data: (swap_slot_1(data), data["categories"]["inflamed"].update(label="Other")))
    result = imported(manifest, key, statements)
    assert (result.code, "Nothing was recorded but 1 rejection." in result.err) == (1, True)
    rebuild(manifest, lambda data: data.pop("swaps"))
    assert states(manifest) == ["rejected", "open", "open", "open"]


def test_the_statements_of_a_page_of_the_first_release_are_still_imported(tmp_path):
    manifest = shutil.copytree(RELEASED, tmp_path / "project") / "study.yaml"
    gone = shutil.move(manifest.parent / "gates/signed" / GATE, tmp_path)
    statements = [
        {"statement": file.read_text(), "signature": file.with_suffix(".json.sig").read_text()}
        for file in Path(gone).glob("*/statement.json")
    ]
    public = " ".join((manifest.parent / "gates/allowed_signers").read_text().split()[2:])
    assert imported(manifest, None, statements, public_key=public).code == 0
    assert run("gates", manifest).code == 0


def test_whoever_signs_for_the_package_is_told_of_a_protocols_exception(manifest, key):
    project = Project(manifest)
    key_changes.add_key(
        project,
        [EXCEPTION],
        name=key.name,
        key=key_changes.read_public_key(key.public),
        gates=[EXCEPTION],
        until=None,
    )
    [(_, drafted)] = drafts_of(manifest, key, [GATE], slots=[1], note="Too few slides.")
    drafted = Draft(drafted.statement.replace(GATE.encode(), EXCEPTION.encode()), drafted.annex)
    store.add_statement(project, EXCEPTION, signed_by(key, drafted, EXCEPTION))
    [message] = page_data(write_page(manifest, "--gate", "submission-rights"))["package"]["record"]
    assert message == f"An exception to a protocol's clause was made by {key.name}: Too few slides."


def test_the_record_says_how_much_was_approved_and_which_rejections_still_block(manifest, key):
    sign_gates(manifest, key, [GATE], slots=[1, 2], decision="reject", note="A seam.")
    sign_gates(manifest, key, [GATE], slots=[1, 3, 4])
    approval, *rejections = page_data(write_page(manifest, "--gate", "submission-rights"))["package"][
        "record"
    ]
    assert approval.endswith("for 3 of 4 images.")
    assert sorted(line.split(". ")[1] for line in rejections) == [
        "It blocks nothing now",
        "It still blocks image 2",
    ]


def paste_proposal(manifest):
    message = run("gates", manifest).out
    proposal = re.search(r"^(relaxations:\n(  .*\n)+)?swaps:\n(  .*\n)+", message, re.MULTILINE)[0]
    edit_manifest(
        manifest, lambda data: data.update(yaml.safe_load(proposal.replace("Say why here.", "So.")))
    )
    return [final["id"] for final in run("build", manifest, "--json").json["finals"]], message


def test_the_swaps_for_two_rejections_can_be_made_together(manifest, key):
    sign_gates(manifest, key, [GATE], slots=[1, 2], decision="reject", note='Bad: "seam"}\n# here \x1b[2J')
    finals, message = paste_proposal(manifest)
    assert finals == ["calm-2", "calm-3", "inflamed-0", "inflamed-1"]
    assert "\x1b" not in message
    assert states(manifest) == ["open"] * 4


def test_a_swap_brings_its_relaxation_and_a_slot_that_nobody_can_take_is_named(manifest, key):
    rejects = [{"candidate": name, "reason": "Torn."} for name in ("calm-2", "calm-3")]
    rebuild(manifest, lambda data: data.update(rejects=rejects))
    sign_gates(manifest, key, [GATE], slots=[1, 2], decision="reject", note="A seam.")
    finals, message = paste_proposal(manifest)
    assert finals[:2] == ["calm-4", "calm-1"]
    assert "No candidate can take slot 2" in message
