"""The rule on random studies, against a plain restatement of it in integers."""

from collections import Counter
from dataclasses import replace
from decimal import Decimal

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from sgh_build.study.rule import Criteria, Reject, Relaxation, Removal, Rule, Swap
from sgh_build.study.rule.bounds import quantile
from sgh_build.study.rule.explanation import alternatives, replacements
from sgh_build.study.rule.pool import Pool, PoolEntry
from sgh_build.study.rule.result import StoredSelection
from sgh_build.study.rule.selection import apply_rule
from sgh_build.study.rule.sensitivity import sensitivity

KEEPS = {"min": int.__ge__, "max": int.__le__, "above": int.__gt__, "below": int.__lt__}
TENTHS = st.integers(0, 9)


@st.composite
def studies(draw):
    """Values are in tenths, so that the restatement needs no decimals."""
    value = st.one_of(TENTHS, TENTHS, TENTHS, st.none())
    row = st.fixed_dictionaries(
        {
            "category": st.sampled_from("xy"),
            "u": value,
            "v": value,
            "seed": st.sampled_from(["", *"pqrstu"]),
            "patient": st.frozensets(st.sampled_from("PQR"), max_size=2),
            "site": st.sampled_from([*"abcab", ""]),
            # Two candidates that show the same piece of tissue are twins.
            "tissue": st.frozensets(st.integers(0, 9), max_size=2),
        }
    )
    pool = [
        entry | {"id": f"c{n:02}"} for n, entry in enumerate(draw(st.lists(row, min_size=8, max_size=24)))
    ]
    bounds = [
        ("u", draw(st.sampled_from(["max", "below"])), draw(st.integers(3, 9))),
        ("v", draw(st.sampled_from(["min", "above"])), draw(st.integers(0, 6))),
    ]
    ids, count = st.sampled_from([entry["id"] for entry in pool]), st.sampled_from([1, 2, "all"])
    relaxation = st.tuples(st.sampled_from("xy"), st.sampled_from(bounds), st.none() | st.integers(1, 4))
    return {
        "pool": pool,
        "bounds": bounds,
        "counts": {"x": draw(count), "y": draw(count)},
        "scope": draw(st.sampled_from(["category", "package"])),
        "cap": {
            "at_most": draw(st.sampled_from([1, 2, 1, 4, 2, 4, 0])),
            "per": draw(st.sampled_from(["patient", "site"])),
            "scope": draw(st.sampled_from(["category", "package"])),
            "where": draw(st.sampled_from([{}, {"seed": [*"pqr"]}])),
        },
        "descending": draw(st.booleans()),
        "rejects": draw(st.sets(ids, max_size=2)),
        "relaxations": {f"r{n}": drawn for n, drawn in enumerate(draw(st.lists(relaxation, max_size=4)))},
    }


def tenths(value):
    return None if value is None else Decimal(value) / 10


def as_rule(study, swaps=()):
    criteria = {
        "filters": {
            metric: {"metric": metric, side: tenths(bound)} for metric, side, bound in study["bounds"]
        },
        "constraints": {
            "seeds": {"distinct": "seed", "scope": study["scope"]},
            "cap": study["cap"],
            "twins": {"pairwise": "shared", "max": 0, "scope": study["scope"]},
        },
        "rank": [{"by": "v", "order": "descending" if study["descending"] else "ascending"}],
    }
    return Rule(
        counts=study["counts"],
        criteria=Criteria.model_validate(criteria),
        rejects=[Reject(candidate=name, reason="no") for name in study["rejects"]],
        relaxations={
            name: Relaxation(
                category=category,
                filter=metric,
                bound=side,
                by=tenths(by),
                until_filled=by is None,
                reason="so",
            )
            for name, (category, (metric, side, _), by) in study["relaxations"].items()
        },
        swaps=swaps,
    )


def as_pool(rows):
    entries = [
        PoolEntry(
            entry["id"],
            entry["category"],
            {"u": tenths(entry["u"]), "v": tenths(entry["v"]), "seed": entry["seed"], "site": entry["site"]},
        )
        for entry in rows
    ]
    patients = {entry["id"]: entry["patient"] for entry in rows}
    tissue = {entry["id"]: entry["tissue"] for entry in rows}

    def twins_of(name):
        return {
            other: Decimal(len(own & tissue[name])) for other, own in tissue.items() if own & tissue[name]
        }

    # With no `pair`, a walk that asks for a single pair fails.
    return Pool(
        candidates=entries,
        heldout=[],
        pair=None,
        sparse_pairs={"shared": twins_of},
        patients=patients.__getitem__,
    )


def failed(study, row):
    return [
        (metric, side, bound)
        for metric, side, bound in study["bounds"]
        if row[metric] is None or not KEEPS[side](row[metric], bound)
    ]


def admitted(study, row, relaxation):
    category, (metric, side, bound), by = relaxation
    if row["category"] != category or row[metric] is None or failed(study, row) != [(metric, side, bound)]:
        return False
    return by is None or KEEPS[side](row[metric], bound + by if side in ("max", "below") else bound - by)


def keeps_cap(study, rows):
    cap = study["cap"]
    capped = [row for row in rows if not cap["where"] or row["seed"] in cap["where"]["seed"]]
    if cap["per"] == "site" and not all(row["site"] for row in capped):
        return False
    counts = Counter(
        (row["category"] if cap["scope"] == "category" else "", letter)
        for row in capped
        for letter in row[cap["per"]]
    )
    return max(counts.values(), default=0) <= cap["at_most"]


def restated(study):
    sign, taken = -1 if study["descending"] else 1, []
    order = sorted(
        study["pool"], key=lambda entry: (entry["v"] is None, sign * (entry["v"] or 0), entry["id"])
    )
    for category, count in study["counts"].items():
        queue = [
            (entry, None) for entry in order if entry["category"] == category and not failed(study, entry)
        ]
        for name, relaxation in ({} if count == "all" else study["relaxations"]).items():
            own, (metric, _, bound), by = relaxation
            more = [entry for entry in order if own == category and admitted(study, entry, relaxation)]
            queue += [
                (entry, name)
                for entry in (more if by else sorted(more, key=lambda entry: abs(entry[metric] - bound)))
            ]
        for row, name in queue:
            rivals = [
                entry for entry, _ in taken if study["scope"] == "package" or entry["category"] == category
            ]
            clashes = any(entry is row or (row["seed"] and entry["seed"] == row["seed"]) for entry in rivals)
            if (
                sum(entry["category"] == category for entry, _ in taken) != count
                and not clashes
                and not any(entry["tissue"] & row["tissue"] for entry in rivals)
                and keeps_cap(study, [row, *(entry for entry, _ in taken)])
                and row["id"] not in study["rejects"]
            ):
                taken.append((row, name))
    return [(row["id"], name) for row, name in taken]


@given(studies())
@settings(max_examples=200)
def test_the_rule_agrees_with_its_restatement(study):
    selection = apply_rule(as_rule(study), as_pool(study["pool"]))
    assert [(pick.id, pick.relaxation) for pick in selection.finals] == restated(study)
    got = Counter(pick.category for pick in selection.finals)
    short = [name for name, count in study["counts"].items() if got[name] < (1 if count == "all" else count)]
    assert len(selection.faults) == len(short)
    if not short:
        assert [pick.slot for pick in selection.finals] == list(range(1, len(selection.finals) + 1))
        stored = TypeAdapter(StoredSelection)
        assert stored.validate_json(stored.dump_json(selection)) == selection


@given(studies(), st.data())
def test_a_removal_moves_no_other_final_and_lets_none_in(study, data):
    rule, pool = as_rule(study | {"counts": {"x": "all", "y": "all"}}), as_pool(study["pool"])
    names = data.draw(st.sets(st.sampled_from([row["id"] for row in study["pool"]])))
    before = apply_rule(rule, pool).finals
    after = apply_rule(replace(rule, removals=[Removal(candidate=name, reason="so") for name in names]), pool)
    assert after.finals == [pick for pick in before if pick.id not in names]
    assert after.removed == [pick for pick in before if pick.id in names]
    assert bool(after.faults) == ({pick.category for pick in after.finals} != {"x", "y"})


@given(st.lists(st.integers(-999, 999), min_size=1, max_size=30), st.integers(0, 1000))
def test_a_quantile_is_numpys_without_its_rounding(hundredths, thousandths):
    values, q = sorted(Decimal(value) / 100 for value in hundredths), Decimal(thousandths) / 1000
    # The exact answer has at most five decimals.
    assert quantile(values, q) == round(Decimal(np.quantile(np.array(values, float), float(q))), 5)


@given(studies(), st.randoms(use_true_random=False))
def test_row_order_never_matters(study, random):
    shuffled = random.sample(study["pool"], len(study["pool"]))
    assert apply_rule(as_rule(study), as_pool(shuffled)) == apply_rule(as_rule(study), as_pool(study["pool"]))


@given(studies(), st.data())
def test_no_final_breaks_a_filter_except_under_its_named_relaxation(study, data):
    rows, pool = {entry["id"]: entry for entry in study["pool"]}, as_pool(study["pool"])
    swaps = [
        Swap.model_validate(
            {"slot": pick.slot, "out": pick.id, "reason": "so"}
            | {
                "in": data.draw(st.sampled_from(sorted(rows))),
                "under": data.draw(st.sampled_from([None, *study["relaxations"]])),
            }
        )
        for pick in apply_rule(as_rule(study), pool).finals
    ]
    finals = apply_rule(as_rule(study, swaps), pool).finals
    assert len({pick.id for pick in finals} - study["rejects"]) == len(finals)
    assert keeps_cap(study, [rows[pick.id] for pick in finals])
    for pick in finals:
        row = rows[pick.id]
        assert (
            admitted(study, row, study["relaxations"][pick.relaxation])
            if pick.relaxation
            else not failed(study, row)
        )


@given(studies())
def test_an_alternative_that_needs_no_new_relaxation_is_accepted_as_a_swap(study):
    pool = as_pool(study["pool"])
    selection = apply_rule(as_rule(study), pool)
    for pick in [] if selection.faults else selection.finals:
        for offer in alternatives(as_rule(study), pool, selection, pick.slot).alternatives:
            under = None if offer.is_new else offer.relaxation
            swap = Swap.model_validate(
                {"slot": pick.slot, "out": pick.id, "in": offer.id, "under": under, "reason": "so"}
            )
            assert bool(apply_rule(as_rule(study, [swap]), pool).faults) == offer.is_new


@given(studies())
def test_the_replacements_of_a_patients_finals_are_accepted_together(study):
    rule, pool = as_rule(study), as_pool(study["pool"])
    selection = apply_rule(rule, pool)
    if selection.faults:
        return
    barred = {row["id"] for row in study["pool"] if "P" in row["patient"]}
    slots = [pick.slot for pick in selection.finals if pick.id in barred]
    found = replacements(
        rule, pool, selection, dict.fromkeys(slots, "so"), would_fail=lambda name, _: name in barred
    )
    rule = replace(
        rule, swaps=found.swaps, removals=found.removals, relaxations=rule.relaxations | found.relaxations
    )
    after = apply_rule(rule, pool)
    assert len(after.faults) == len({"x", "y"} - {pick.category for pick in after.finals})
    assert [pick.slot for pick in after.finals if pick.id in barred] == found.unfilled
    for slot in found.unfilled:
        assert {offer.id for offer in alternatives(rule, pool, after, slot, most=99).alternatives} <= barred


@given(studies())
def test_a_bound_can_move_as_far_as_sensitivity_says_and_no_further(study):
    study = study | {
        "counts": {"x": study["counts"]["x"]},
        "relaxations": {name: stated for name, stated in study["relaxations"].items() if stated[0] == "x"},
    }
    selection = apply_rule(as_rule(study), as_pool(study["pool"]))
    if selection.faults:
        return
    # In twentieths, a bound can stand between two values.
    doubled = [
        entry | {name: None if entry[name] is None else 2 * entry[name] for name in "uv"}
        for entry in study["pool"]
    ]

    def finals_after(metric, outward):
        def move(name, side, bound):
            return (
                name,
                side,
                2 * bound + (outward * (1 if side in ("max", "below") else -1) if name == metric else 0),
            )

        relaxations = {
            name: (own, move(*bound), by and 2 * by)
            for name, (own, bound, by) in study["relaxations"].items()
        }
        return restated(
            study
            | {
                "pool": doubled,
                "bounds": [move(*bound) for bound in study["bounds"]],
                "relaxations": relaxations,
            }
        )

    for bound in sensitivity(as_rule(study), as_pool(study["pool"]), selection).bounds:
        for sign, margin in ((-1, bound.tighter), (1, bound.looser)):
            first = next(
                (n for n in range(1, 40, 2) if finals_after(bound.limit.metric, sign * n) != restated(study)),
                None,
            )
            assert (margin and margin.distance) == (first and tenths(first // 2))
