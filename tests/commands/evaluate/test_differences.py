"""Paired differences, medians, the front and the ranking, on values alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sgh_build.commands.evaluate.comparisons import (
    compare_arms,
    median_difference,
    nearest_neighbours,
    on_front,
)
from sgh_build.commands.evaluate.result import SweepFinding
from sgh_build.commands.evaluate.summary import verdict
from tests.commands.evaluate.rows import analysed, heldout, image

COPIED = {"regions": SweepFinding(hits=1, fails=True, copied=True, references=["r"])}


def arm(name, distances, seeds=None, **fields):
    seeds = seeds or range(len(distances))
    return [
        image(name, seed, fields={"seed": seed, **fields}, envelope_d=float(distance))
        for seed, distance in zip(seeds, distances, strict=True)
    ]


def test_a_paired_interval_agrees_with_scipy():
    differences = np.random.default_rng(1).normal(1, 1, 1000)
    ours = median_difference(list(differences), decimals=4)
    theirs = stats.bootstrap([differences], np.median, method="percentile", rng=0).confidence_interval
    assert ours.value == pytest.approx(np.median(differences), abs=1e-4)
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs), abs=0.01)


@pytest.mark.parametrize("count", [150, 500])
def test_an_interval_by_median_agrees_with_scipys_for_two_samples(count):
    own, group = np.random.default_rng(2).normal(size=(2, count))
    ours = median_difference([], [(list(own + 1), list(group))], decimals=4)
    theirs = stats.bootstrap(
        [own + 1, group],
        lambda a, b, axis: np.median(a, axis) - np.median(b, axis),
        method="percentile",
        rng=0,
    )
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs.confidence_interval), abs=0.03)


@pytest.mark.parametrize("is_paired", [True, False])
def test_equal_arms_seldom_seem_to_differ(is_paired):
    random, alarms = np.random.default_rng(3), 0
    for _ in range(300):
        own, other = random.lognormal(size=(2, 15))
        given = (list(own - other), []) if is_paired else ([], [(list(own), list(other))])
        alarms += median_difference(*given, decimals=6).side() != 0
    assert alarms / 300 < 0.08


def test_pairing_finds_a_small_effect_that_the_groups_median_cannot():
    random = np.random.default_rng(4)
    cartoons = random.uniform(3, 12, 20)
    better = cartoons - 0.3 + random.normal(0, 0.05, 20)
    found = analysed(arm("base", cartoons) + arm("twin", better) + arm("other", better, range(100, 120)))
    by_arm = {comparison.arm: comparison for comparison in found.comparisons}
    twin, other = by_arm["twin"], by_arm["other"]
    assert (twin.paired, twin.by_median, other.paired, other.by_median) == (20, 0, 0, 20)
    assert -0.4 < twin.differences["envelope_d"].low < twin.differences["envelope_d"].high < -0.2
    assert other.differences["envelope_d"].side() == 0


def test_a_hand_worked_mix_of_pairs_and_medians():
    base = arm("base", [1, 2, 9], cut="across") + arm("base", [20], [7], cut="along")
    new = [
        *arm("new", [4], [0], cut="across"),  # paired: 4 − 1
        *arm("new", [12], [50], cut="across"),  # by its cut: 12 − 2
        *arm("new", [10], [51], cut="along"),  # by its category, the cut being too small: 10 − 5.5
        image("new", 0, "y", envelope_d=99),
    ]
    [found] = analysed(base + new).comparisons
    assert (found.paired, found.by_median, found.unmatched) == (1, 2, 1)
    assert (found.differences["envelope_d"].value, found.differences["envelope_d"].low) == (4.5, None)


def test_the_label_map_outranks_the_seed():
    base = [image("base", n, fields={"seed": n}, label_map=f"m{n}", envelope_d=10 * n) for n in range(3)]
    new = [
        image("new", 0, fields={"seed": 0}, label_map="m2", envelope_d=21),
        image("new", 1, fields={"seed": 1}, label_map="another", envelope_d=11),
    ]
    [found] = analysed(base + new).comparisons
    assert (found.paired, found.by_median, found.differences["envelope_d"].value) == (1, 1, 1)


def test_repeats_on_one_cartoon_count_once():
    repeats = [image("new", n, fields={"seed": 0}, envelope_d=n) for n in range(9)]
    [found] = analysed(arm("base", [1]) + repeats).comparisons
    difference = found.differences["envelope_d"]
    assert (found.paired, difference.units, difference.value, difference.low) == (9, 1, 3, None)


@pytest.mark.parametrize(
    "parent", ["first/x{}", "../out/first/x{}.png", "/gpu/job/out/first/x{}.png", "first"]
)
def test_a_parent_is_named_by_id_path_or_arm(parent):
    second = [
        image("second", n, fields={"parent": parent.format(n), "seed": n}, envelope_d=n * n + 2)
        for n in range(6)
    ]
    first = arm("first", [n * n for n in range(5)])  # the sixth was broken
    [found] = [
        comparison for comparison in analysed(first + second).comparisons if comparison.kind == "parent"
    ]
    assert (found.against, found.paired, found.by_median) == ("first", 5, 1)
    assert found.differences["envelope_d"].value == 2


def test_a_lost_baseline_and_lost_parents_are_told():
    found = analysed(arm("first", [1, 2], parent="gone.png"), baseline="frist")
    assert found.comparisons == []
    assert "None of the parents" in found.not_measured["differences"][0]
    assert "Did you mean 'first'?" in found.not_measured["differences"][1]


def test_medians_and_the_ring_gap_by_hand():
    real = [heldout(n, ring_fraction=share) for n, share in enumerate([0.2, 0.5, 0.6])]
    rings = [("across", 0.1), ("across", 0.7), ("along", 0.5)]
    rows = [image("a", n, fields={"cut": cut}, ring_fraction=share) for n, (cut, share) in enumerate(rings)]
    medians = {(group.arm, group.cut): group.values for group in analysed(rows, real).medians}
    assert medians == {
        (None, None): {"ring_fraction": 0.5, "ring_gap": 0.1},
        ("a", None): {"ring_fraction": 0.5, "ring_gap": 0.2},
        ("a", "across"): {"ring_fraction": 0.4, "ring_gap": 0.3},
        ("a", "along"): {"ring_fraction": 0.5, "ring_gap": 0},
    }


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), max_size=12))
def test_the_front_is_what_nothing_beats(points):
    axes = ["envelope_d", "ring_gap", "copy_margin"]
    expected = [
        not any(
            other != own and other[0] <= own[0] and other[1] <= own[1] and other[2] >= own[2]
            for other in points
        )
        for own in points
    ]
    assert on_front([dict(zip(axes, other, strict=True)) for other in points], axes) == expected


def test_the_nearest_thumbnail_is_the_best_correlated():
    thumbnails = np.random.default_rng(0).integers(0, 256, (25, 1024), np.uint8)
    expected = (np.corrcoef(thumbnails) - 2 * np.eye(25)).argmax(axis=1)
    assert nearest_neighbours(thumbnails) == expected.tolist()


def test_a_missing_value_is_the_worst():
    points = [{"envelope_d": 2}, {"envelope_d": 2, "ring_gap": 0.9}, {}]
    assert on_front(points, ["envelope_d", "ring_gap"]) == [False, True, False]


def test_a_copying_arm_is_never_preferred_or_on_the_front():
    copies = [row.model_copy(update={"findings": COPIED}) for row in arm("copies", [1] * 6)]
    found = analysed(copies + arm("good", range(3, 9)) + arm("poor", range(5, 11)))
    assert [(result.name, result.on_front, result.images_on_front) for result in found.arms] == [
        ("good", True, ["good/x0"]),
        ("poor", False, []),
        ("copies", False, []),
    ]
    assert (verdict(found)[0], found.preferred_by_category) == ("Prefer good.", {"x": "good"})


def test_a_lead_that_rests_on_no_shared_cartoon_says_so():
    good, poor = arm("good", range(3, 9)), arm("poor", range(5, 11))
    assert "falls back" not in " ".join(verdict(analysed(good + poor))[1])
    elsewhere = [row.model_copy(update={"fields": {"seed": f"other {row.id}"}}) for row in poor]
    assert "For 6 of its images poor has none" in " ".join(verdict(analysed(good + elsewhere))[1])


def test_a_lead_within_the_noise_is_called_unclear():
    found = analysed(arm("a", [1, 5, 2, 6, 3, 7]) + arm("b", [2, 4, 3, 5, 5, 6]))
    assert verdict(found)[0] == "a leads, but not clearly."


@pytest.mark.parametrize(("patients", "units"), [(0, 12), (6, 6), (2, 2)])
def test_images_of_one_patients_fields_count_once(patients, units):
    def arm(name, seed_format, gap):
        rows = [image(name, n, fields={"seed": seed_format.format(n)}, envelope_d=n + gap) for n in range(12)]
        named = [{"patient": f"p{n % patients}" if patients else ""} for n in range(12)]
        return [row.model_copy(update=update) for row, update in zip(rows, named, strict=True)]

    comparison = compare_arms(arm("new", "{}.0", 1), arm("old", "{}", 0), ["envelope_d"], "baseline")
    found = comparison.differences["envelope_d"]
    assert (comparison.paired, found.value, found.units) == (12, 1, units)
    assert (found.low is None) == (units < 5)
