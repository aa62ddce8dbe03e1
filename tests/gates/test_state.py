"""The gates' logic, on statements that are taken as checked."""

from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from sgh_build.gates.gate import SIX
from tests.gates.locks import final, lock_of
from tests.gates.record import NOW, Record

CLINICAL, DISEASE, SCALE, LAYOUT, RIGHTS, AUTHORITY = SIX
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
    record.statements += record.drafts(after, SIX[:5], who="ana", slot=2)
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
    assert [it.path for it in report.set_aside] == [record.statements[0].path]
    assert "1 signature set aside" in report.summary


def test_a_threshold_takes_different_people():
    lock = lock_of(gates={CLINICAL: {"signers": 2}})
    record = Record().sign(lock, CLINICAL).sign(lock, CLINICAL)
    assert record.report(lock).gates[0].unsigned == ["open for slot 1: 1 of 2 signers approved."]
    assert record.sign(lock, CLINICAL, who="bob").states(lock)[CLINICAL] == "signed"


def test_the_release_has_to_be_last():
    early = Record().sign(ONE, AUTHORITY).sign(ONE, *SIX[:5])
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
