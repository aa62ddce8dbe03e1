"""The gates' logic, on statements that are taken as checked."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgh_build.gates.definition import BUILT_IN_GATES
from tests.gates.locks import final, lock_of
from tests.gates.record import NOW, Record

CLINICAL, DISEASE, SCALE, LAYOUT, RIGHTS, AUTHORITY = BUILT_IN_GATES
ONE = lock_of()


def test_gates_are_open_until_signed():
    assert set(Record().states(ONE).values()) == {"open"}
    report = Record().sign(ONE).report(ONE)
    assert report.all_signed
    assert report.summary == "6 of 6 gates signed; keys from the author's own list; signed by 1 person"


def test_after_a_swap_only_the_incoming_image_and_the_package_are_asked_again():
    before, after = lock_of(final(1), final(2)), lock_of(final(1), final(2, "incoming"))
    record = Record().sign(before)
    report = record.report(after)
    assert [item.state for gate in report.gates for item in gate.items] == ["signed", "open"] * 4 + [
        "stale"
    ] * 2
    assert report.gates[-1].items[0].why == "the files changed since ana signed."
    assert not report.faults


def test_two_manifests_of_one_name_stay_signed_side_by_side():
    before, after = lock_of(final(1), final(2)), lock_of(final(1), final(2, "incoming"))
    record = Record().sign(before)
    record.statements += record.drafts(after, BUILT_IN_GATES[:5], who="ana", slot=2)
    record.sign(after, AUTHORITY)
    assert record.report(before).all_signed
    assert record.report(after).all_signed


def test_a_rejection_is_lifted_by_the_same_person_alone():
    record = Record().sign(ONE, CLINICAL, decision="reject").sign(ONE, CLINICAL, who="bob")
    assert record.report(ONE).gates[0].unsigned == ["rejected for slot 1: ana wrote: A note."]
    assert record.sign(ONE, CLINICAL).states(ONE)[CLINICAL] == "signed"


def test_a_claimed_time_orders_nothing():
    record = Record().sign(ONE, CLINICAL, time=NOW + timedelta(days=9)).sign(ONE, CLINICAL, decision="reject")
    assert record.states(ONE)[CLINICAL] == "rejected"


def test_an_approval_made_without_knowing_of_the_rejection_does_not_lift_it():
    record = Record().sign(ONE, CLINICAL, decision="reject")
    record.statements += Record().drafts(ONE, [CLINICAL], who="ana")
    assert record.states(ONE)[CLINICAL] == "rejected"


def test_rewording_the_label_does_not_shake_off_a_rejection():
    reworded = lock_of(final(1, label="Reworded"))
    record = Record().sign(ONE, DISEASE, decision="reject").sign(reworded, DISEASE, who="bob")
    assert record.states(reworded)[DISEASE] == "rejected"
    record.sign(reworded, DISEASE)
    assert record.states(reworded)[DISEASE] == "signed"
    assert record.sign(ONE, DISEASE, who="bob").states(ONE)[DISEASE] == "rejected"


def test_swapping_a_rejected_image_out_clears_its_rejection():
    swapped = lock_of(final(1, "incoming"))
    assert Record().sign(ONE, CLINICAL, decision="reject").sign(swapped).report(swapped).all_signed


def test_revoking_a_key_does_not_lift_its_rejection():
    record = Record().sign(ONE, CLINICAL, decision="reject").revoke("ana").sign(ONE, CLINICAL, who="bob")
    assert record.states(ONE)[CLINICAL] == "rejected"
    assert record.sign(ONE, CLINICAL).states(ONE)[CLINICAL] == "rejected"


def test_a_revoked_approval_is_a_fault_until_it_is_replaced():
    record = Record().sign(ONE, CLINICAL).revoke("ana")
    assert [fault.path for fault in record.report(ONE).faults] == [record.statements[0].path]
    report = record.sign(ONE, who="bob").report(ONE)
    assert report.all_signed
    assert [fault.path for fault in report.set_aside] == [record.statements[0].path]
    assert "1 signature set aside" in report.summary


def test_a_threshold_takes_different_people():
    lock = lock_of(gates={CLINICAL: {"signers": 2}})
    record = Record().sign(lock, CLINICAL).sign(lock, CLINICAL)
    assert record.report(lock).gates[0].unsigned == ["open for slot 1: 1 of 2 signers approved."]
    assert record.sign(lock, CLINICAL, who="bob").states(lock)[CLINICAL] == "signed"


def test_every_verdict_counts_people_not_keys():
    record = Record().sign(ONE, *BUILT_IN_GATES[:2]).new_key("ana").sign(ONE, *BUILT_IN_GATES[2:5])
    assert record.report(ONE).summary.endswith("; signed by 1 person")
    assert record.sign(ONE, AUTHORITY, who="bob").report(ONE).summary.endswith("; signed by 2 people")


def test_a_manifest_can_demand_someone_else_for_a_gate():
    lock = lock_of(gates={AUTHORITY: {"different_from": [CLINICAL]}})
    record = Record().sign(lock).new_key("ana").sign(lock, AUTHORITY)
    assert record.report(lock).gates[-1].unsigned == [
        "stale: ana also approved clinical-review, and this gate takes someone else."
    ]
    assert record.sign(lock, AUTHORITY, who="bob").report(lock).all_signed
    assert record.states(ONE)[AUTHORITY] == "stale"


def test_two_others_lift_a_rejection_only_once_its_signer_is_gone_and_they_know_it():
    record = Record().sign(ONE, CLINICAL, decision="reject").sign(ONE, who="bob").sign(ONE, who="cy")
    assert record.states(ONE)[CLINICAL] == "rejected"
    assert record.revoke("ana").states(ONE)[CLINICAL] == "rejected"
    record.sign(ONE, who="bob").new_key("bob").sign(ONE, who="bob")
    assert record.states(ONE)[CLINICAL] == "rejected"
    report = record.sign(ONE, who="cy").report(ONE)
    assert report.all_signed
    assert report.summary.endswith("; a rejection by ana at clinical-review was lifted by bob and cy")
    assert record.new_key("ana").states(ONE)[CLINICAL] == "rejected"


def test_a_new_key_under_the_same_name_lifts_a_rejection():
    record = Record().sign(ONE, CLINICAL, decision="reject").revoke("ana").new_key("ana")
    assert record.sign(ONE).report(ONE).all_signed


def test_a_rejected_label_does_not_come_back_with_a_full_stop():
    other, again = (lock_of(final(1, label=label)) for label in ("Reworded", "Label of sick."))
    record = Record().sign(ONE, DISEASE, decision="reject").sign(other, DISEASE)
    assert record.sign(again, DISEASE, who="bob").states(again)[DISEASE] == "rejected"


def test_a_rejection_that_was_taken_back_blocks_no_twin():
    twin = lock_of(final(1, "twin"))
    record = Record(twins={frozenset(lock.finals[0].image.pixel_sha256 for lock in (ONE, twin))})
    record.sign(ONE, CLINICAL, decision="reject").sign(twin, CLINICAL, who="bob")
    assert record.states(twin)[CLINICAL] == "rejected"
    assert record.sign(ONE, CLINICAL).states(twin)[CLINICAL] == "signed"


def test_an_image_that_cannot_be_compared_goes_to_whoever_rejected():
    swapped = lock_of(final(1, "incoming"))
    record = Record(lost={ONE.finals[0].image.pixel_sha256}).sign(ONE, CLINICAL, decision="reject")
    assert record.sign(swapped, who="bob").states(swapped)[CLINICAL] == "rejected"
    assert record.sign(swapped).report(swapped).all_signed


@pytest.mark.parametrize("before", ["image", "package"])
@pytest.mark.parametrize("after", ["image", "package", None])
def test_a_rejection_outlasts_any_change_to_its_gate(before, after):
    asked, changed = (
        lock_of(gates={"ethics": {"question": question, "signed_for": kind}} if kind else {})
        for question, kind in (("Covered?", before), ("Fine?", after))
    )
    record = (
        Record().sign(asked, "ethics", decision="reject").sign(changed, *BUILT_IN_GATES, "ethics", who="bob")
    )
    assert record.states(changed)["ethics"] == "rejected"
    assert record.sign(changed, *BUILT_IN_GATES, "ethics").report(changed).all_signed


def test_a_packages_rejection_blocks_an_unrelated_project_only_if_that_ships_one_of_its_images():
    copied, unrelated = lock_of(final(1), final(2), name="copy"), lock_of(final(3), name="other")
    record = Record().sign(ONE, RIGHTS, decision="reject")
    assert record.sign(copied, who="bob").states(copied)[RIGHTS] == "rejected"
    assert record.sign(unrelated, who="bob").report(unrelated).all_signed


def test_a_packages_rejection_that_was_lifted_blocks_a_copy_only_if_that_is_the_rejected_package():
    mended = lock_of(final(1), final(2))
    record = Record().sign(ONE, RIGHTS, decision="reject").sign(mended, RIGHTS)
    copies = (lock_of(*lock.finals, name="copy") for lock in (mended, ONE))
    assert [record.sign(lock, who="bob").states(lock)[RIGHTS] for lock in copies] == ["signed", "rejected"]


def test_the_release_has_to_be_last():
    early = Record().sign(ONE, AUTHORITY).sign(ONE, *BUILT_IN_GATES[:5])
    assert early.states(ONE)[AUTHORITY] == "stale"
    assert early.sign(ONE, AUTHORITY).report(ONE).all_signed


def test_two_people_can_release_one_after_the_other():
    lock = lock_of(gates={AUTHORITY: {"signers": 2}})
    assert Record().sign(lock).sign(lock, AUTHORITY, who="bob").report(lock).all_signed


def test_a_gate_cannot_be_dropped_after_the_release():
    strict = lock_of(gates={"stain": {"question": "Even?"}})
    assert Record().sign(strict).states(ONE)[AUTHORITY] == "stale"


def test_no_signature_closes_the_rights_gate_while_a_source_is_missing():
    lock = lock_of(sources={})
    assert Record().sign(lock).states(lock)[RIGHTS] == "open"


def test_a_build_that_fails_its_checks_has_no_package_to_sign():
    lock = lock_of(faults=["slot 1 is a copy"])
    assert list(Record().sign(lock).states(lock).values()) == ["signed"] * 4 + ["open"] * 2


@given(
    st.lists(st.tuples(st.sampled_from(["ana", "bob"]), st.sampled_from(["approve", "reject"])), max_size=6),
    st.randoms(),
)
def test_each_persons_last_word_decides_in_whatever_order_statements_are_read(words, random):
    record = Record()
    for who, decision in words:
        record.sign(
            ONE, CLINICAL, who=who, decision=decision, time=NOW + timedelta(days=random.randint(-9, 9))
        )
    random.shuffle(record.statements)
    last = set(dict(words).values())
    assert record.states(ONE)[CLINICAL] == ("rejected" if "reject" in last else "signed" if last else "open")


@given(st.integers(0, 6))
def test_deleting_any_statement_after_the_release_is_a_fault(place):
    record = Record().sign(ONE, CLINICAL, decision="reject").sign(ONE, CLINICAL, who="bob").sign(ONE)
    gone = record.statements.pop(place)
    report = record.report(ONE)
    assert not report.all_signed
    assert any(gone.digest[:16] in fault.problem for fault in report.faults)
