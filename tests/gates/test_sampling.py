"""Gates on a sample: who is shown what, and what an author cannot get round."""

from decimal import Decimal

import pytest

from sgh_build.base.errors import BadInput
from sgh_build.gates.close_calls import why_always_seen
from sgh_build.gates.definition import CLINICAL, DISEASE, RIGHTS, gates_of
from sgh_build.gates.offers import offers
from sgh_build.gates.sampling import DRAWN
from sgh_build.study.records.checks import CheckResult
from sgh_build.study.records.step_results import MatchRecord, MeasuredValues, ScreenRecord
from sgh_build.study.rule import Swap
from tests.gates.locks import final, lock_of, manifest_of
from tests.gates.record import NOW, Record

TERMS = {"sample": 14, "faulty_at_most": 0.2}
FINALS = [final(slot) for slot in range(1, 81)]
SWAP = Swap.model_validate({"slot": 1, "out": "a", "in": "b", "reason": "Better."})


def sampled(finals=FINALS, terms=TERMS, **manifest):
    return lock_of(*finals, **{"gates": {CLINICAL: terms}} | manifest)


def without(*slots):
    return [each for each in FINALS if each.slot not in slots]


def gate(record, lock, name=CLINICAL):
    return next(state for state in record.report(lock).gates if state.gate.name == name)


def shown(record, lock, name=CLINICAL):
    return {item.slot for item in gate(record, lock, name).items}


def bound(record, lock):
    [sample] = record.report(lock).review.samples
    return sample


def reject(record, lock, slot):
    record.statements += record.drafts(lock, {CLINICAL}, who="ana", decision="reject", slot=slot)


def test_no_image_is_asked_about_until_the_draw_and_a_clean_sample_signs_the_gate():
    record, lock = Record(), sampled()
    before = gate(record, lock)
    assert (before.state, before.items, before.sample.draw_is_due) == ("open", [], True)
    assert CLINICAL in gate(record.sign(lock, DISEASE), lock, RIGHTS).obstacles[0]
    drawn = gate(record.draw(lock), lock)
    assert (len(drawn.items), drawn.sample.more_needed, drawn.sample.draw_is_due) == (14, 14, False)
    assert gate(record.sign(lock, CLINICAL), lock).state == "signed"
    # C(66, 14) / C(80, 14) is 0.051, and C(65, 14) / C(80, 14) is 0.040.
    assert bound(record, lock).most_faulty == 14


def test_the_signers_randomness_decides_the_sample_and_gates_share_it():
    lock = sampled(gates={CLINICAL: TERMS, DISEASE: TERMS})
    one, other = Record().draw(lock), Record().draw(lock, random="cd" * 32)
    assert shown(one, lock) == shown(one, lock, DISEASE) != shown(other, lock)


def test_a_swapped_final_is_seen_beside_the_sample_and_its_rejection_costs_nothing():
    lock = sampled([final(1, swap=SWAP), *FINALS[1:]])
    record = Record().draw(lock)
    why = {
        offer.slot: offer.shown_because
        for offer in offers(lock, record.ledger(lock), NOW)
        if offer.gate == CLINICAL
    }
    assert why.pop(1) == "It was swapped in."
    assert list(why.values()) == [DRAWN] * 14
    reject(record, lock, 1)
    assert shown(record, sampled(without(1))) == why.keys()


def test_a_rejection_extends_the_sample_and_still_counts_once_the_image_is_removed():
    record, lock = Record().draw(sampled()), sampled()
    first = shown(record, lock)
    reject(record, lock, min(first))
    assert gate(record, lock).state == "rejected"
    lock = sampled(without(min(first)))
    longer = gate(record, lock)
    assert {item.slot for item in longer.items} > first - {min(first)}
    assert f"{len(longer.items)} more images must be answered" in longer.sample.lines[-1]
    assert gate(record.sign(lock, CLINICAL), lock).state == "signed"
    result = bound(record, lock)
    assert (result.images, result.draws[0].faults, result.draws[0].seen) == (79, 1, len(longer.items) + 1)


def test_a_drawn_image_that_is_removed_unanswered_counts_as_faulty():
    record = Record().draw(sampled())
    lock = sampled(without(min(shown(record, sampled()))))
    assert bound(record.sign(lock, CLINICAL), lock).draws[0].faults == 1


@pytest.mark.parametrize(
    "changed",
    [
        sampled(terms=TERMS | {"sample": 1}),
        sampled(name="egret"),
        sampled([each.model_copy(update={"slot": 81 - each.slot}) for each in reversed(FINALS)]),
    ],
    ids=["a smaller sample", "another name", "another order"],
)
def test_an_edit_gives_no_other_sample(changed):
    def images(lock):
        slots = shown(record, lock)
        return {each.id for each in lock.finals if each.slot in slots}

    record = Record().draw(sampled())
    assert images(changed) == images(sampled())


def test_removing_unseen_images_divides_the_bound_by_what_remains():
    record = Record().draw(sampled()).sign(sampled(), CLINICAL)
    seen = shown(record, sampled())
    lock = sampled(without(*sorted({each.slot for each in FINALS} - seen)[:20]))
    assert gate(record, lock).state == "open"
    result = bound(record.sign(lock, CLINICAL), lock)
    assert (result.images, result.most_faulty <= 12) == (60, True)


def test_added_images_are_seen_or_get_a_draw_of_their_own():
    record = Record().draw(sampled()).sign(sampled(), CLINICAL)
    first = shown(record, sampled())
    assert shown(record, sampled([*FINALS, final(81)])) == first | {81}
    lock = sampled([*FINALS, *map(final, range(81, 161))])
    assert gate(record, lock).sample.draw_is_due
    second = shown(record.draw(lock), lock) - first
    assert (min(second) > 80, len(second) > 14) == (True, True)
    assert [draw.number for draw in bound(record.sign(lock, CLINICAL), lock).draws] == [1, 2]


@pytest.mark.parametrize("how", ["new labels", "a revoked key", "a renamed gate"])
def test_a_new_start_is_a_second_draw_and_needs_more_images(how):
    own = TERMS | {"question": "Is it sharp?"}
    name, lock = "sharp", sampled(gates={"sharp": own})
    record = Record().draw(lock)
    if how == "new labels":
        lock = sampled([final(each.slot, label="Other") for each in FINALS], gates={name: own})
    elif how == "a revoked key":
        record.revoke("ana")
    else:
        name, lock = "focus", sampled(gates={"focus": own})
    result = bound(record.draw(lock, who="bob").sign(lock, name, who="bob"), lock)
    assert (result.attempts, result.draws[0].number, result.draws[0].seen > 25) == (2, 2, True)


def test_another_signer_cannot_stand_in_for_the_one_who_drew():
    record, lock = Record().draw(sampled(), who="bob"), sampled()
    state = gate(record.sign(lock, CLINICAL, who="ana"), lock)
    assert (state.state, state.sample.more_needed, record.report(lock).review.samples) == ("open", 14, [])
    assert state.items[0].why == "bob drew the sample, and so must approve too."
    assert gate(record.sign(lock, CLINICAL, who="bob"), lock).state == "signed"


def test_deleting_a_draw_that_answers_follow_is_a_fault():
    record = Record().draw(sampled()).sign(sampled(), CLINICAL)
    del record.statements[0]
    assert "deleted or altered" in record.report(sampled()).faults[0].problem


def test_a_sample_of_everything_is_a_full_review():
    record, lock = Record(), sampled(FINALS[:14])
    assert shown(record, lock) == set(range(1, 15))
    assert gate(record.sign(lock, CLINICAL), lock).state == "signed"
    assert record.report(lock).review.samples == []


def test_a_sample_that_is_too_small_is_told_before_the_draw():
    state = gate(Record(), sampled(terms=TERMS | {"sample": 5})).sample
    assert state.more_needed == 12
    assert "The manifest's sample of 5 is too small to show that." in state.lines


@pytest.mark.parametrize(
    ("gates", "words"), [({CLINICAL: {"sample": 9}}, "go together"), ({RIGHTS: TERMS}, "no images")]
)
def test_bad_terms_are_refused(gates, words):
    with pytest.raises(BadInput, match=words):
        gates_of(manifest_of(gates=gates))


def screened(name, score=0.0, values=None, line=None):
    box = (0, 0, 1, 1)
    match = MatchRecord(
        reference="r", score=score, candidate_box=box, reference_box=box, copy=False, fails=False, turn=0
    )
    measured = MeasuredValues(values=values or {}, details={"line": line})
    return final(
        1,
        screens={
            name: ScreenRecord(measured=measured, references=1, screened_share=1, matches=[], nearest=[match])
        },
    )


@pytest.mark.parametrize(
    ("near", "far"),
    [
        (screened("regions", 0.5), screened("regions", 0.3)),
        (screened("layout", 6.8, line=7), screened("layout", 5, line=7)),
        (screened("embedding", 0.948, line=0.95), screened("embedding", 0.92, line=0.95)),
        tuple(
            screened("plausibility", values={"textured_share": Decimal(share)}) for share in ("0.07", "0.5")
        ),
        tuple(screened("plausibility", values={"scale_ratio": Decimal(ratio)}) for ratio in ("0.45", "1.5")),
        tuple(
            final(1, checks={"inherited-layout": CheckResult(outcome=each)})
            for each in ("allowed", "not measurable")
        ),
    ],
)
def test_a_final_near_a_line_or_past_it_is_always_seen(near, far):
    assert (bool(why_always_seen(near)), why_always_seen(far)) == (True, "")


@pytest.mark.parametrize("random", ["00" * 32, "ff" * 32])
def test_a_rival_draw_that_comes_to_light_late_replaces_no_answered_sample(random):
    lock = sampled()
    record, rival = Record().draw(lock), Record().draw(lock, who="bob", random=random)
    first = shown(record.sign(lock, CLINICAL), lock)
    record.statements += rival.statements
    assert shown(record, lock) > first
    result = bound(record.sign(lock, CLINICAL), lock)
    assert (result.attempts, [draw.number for draw in result.draws]) == (2, [2])


def test_of_rival_draws_that_are_both_on_record_the_lower_randomness_is_the_first():
    lock = sampled()
    record, rival = Record().draw(lock), Record().draw(lock, who="bob", random="00" * 32)
    record.statements += rival.statements
    assert shown(record, lock) == shown(rival, lock)
    result = bound(record.sign(lock, CLINICAL, who="bob"), lock)
    assert (result.attempts, [(draw.number, draw.seen) for draw in result.draws]) == (2, [(1, 14)])
