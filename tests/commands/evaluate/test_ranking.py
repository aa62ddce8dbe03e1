"""Arms are ranked like for like, whatever images they have lost."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgh_build.base.document.markdown import as_markdown
from sgh_build.commands.evaluate.page import evaluation_pages
from sgh_build.commands.evaluate.summary import verdict, with_interval
from tests.commands.evaluate.rows import analysed, image

DISTANCES = {"easy": [8.0, 8.3, 7.6, 8.9, 7.2, 8.5], "hard": [20.0, 21.5, 19.1, 22.0, 18.7, 20.6]}


def arm(name, worse_by=0.0, without=(), distances=DISTANCES, key="seed"):
    return [
        image(name, seed, category, {key: seed}, envelope_d=round(distance + worse_by, 2))
        for category, values in distances.items()
        for seed, distance in enumerate(values)
        if (category, seed) not in without and category not in without
    ]


def page(evaluation):
    return as_markdown(evaluation_pages(evaluation, [], [])[0]).decode()


@pytest.mark.parametrize("lost", [("easy", 0), ("hard", 3)])
@pytest.mark.parametrize("loser", ["v1", "v2"])
def test_a_lost_image_does_not_change_the_verdict(lost, loser):
    found = analysed(arm("v1", 1, [lost] * (loser == "v1")) + arm("v2", 0, [lost] * (loser == "v2")))
    assert verdict(found)[0] == "Prefer v2."
    assert [(result.name, result.on_front) for result in found.arms] == [("v2", True), ("v1", False)]


def test_a_misleading_median_is_pointed_out():
    found = analysed(arm("v1", 1) + arm("v2", 0, [("easy", 0)]))
    assert found.arms[1].medians["envelope_d"] < found.arms[0].medians["envelope_d"]
    assert "is better for v1, but is not like for like" in " ".join(verdict(found)[1])


@pytest.mark.parametrize("key", ["seed", "note"])
def test_lacking_a_hard_category_is_no_help(key):
    found = analysed(arm("v1", 1, ["hard"], key=key) + arm("v2", key=key))
    assert [(result.name, result.on_front) for result in found.arms] == [("v2", True), ("v1", False)]


def test_lacking_a_hard_cut_is_no_help():
    def cut(name, kind, distances):
        return [
            image(name, f"{kind}{n}", fields={"cut": kind}, envelope_d=d) for n, d in enumerate(distances)
        ]

    rows = cut("v1", "across", [9] * 4) + cut("v2", "across", [8] * 4) + cut("v2", "along", [20] * 6)
    assert analysed(rows).preferred == "v2"


def test_an_arm_is_not_beaten_by_one_that_lacks_a_category():
    found = analysed(arm("partial", -1, ["hard"]) + arm("whole"))
    assert all(result.on_front for result in found.arms)
    assert "partial has no image of hard." in verdict(found)[1]


def test_arms_that_share_no_category_are_not_compared():
    headline, reasons = verdict(analysed(arm("a", 0, ["easy"]) + arm("b", 0, ["hard"])))
    assert "not clearly" in headline
    assert "no category in which both" in reasons[0]


@given(
    st.lists(
        st.sets(st.tuples(st.sampled_from("xyz"), st.integers(0, 5)), max_size=2), min_size=2, max_size=4
    ),
    st.data(),
)
def test_the_order_is_that_of_quality_whatever_is_lost(lost, data):
    """Seeds and categories differ far more than the arms do. Every arm keeps some of category x."""
    random = np.random.default_rng(data.draw(st.integers(0, 1000)))
    distances = {name: random.uniform(0, 30) + random.uniform(0, 10, 6) for name in "xyz"}
    names = data.draw(st.permutations("abcd"))[: len(lost)]
    rows = [
        row
        for place, (name, images) in enumerate(zip(names, lost, strict=True))
        for row in arm(name, 0.1 * place, images | data.draw(st.sets(st.sampled_from("yz"))), distances)
    ]
    found = analysed(data.draw(st.permutations(rows)))
    assert [result.name for result in found.arms] == list(names)
    assert found.arms[0].on_front
    assert found.lead.differences["envelope_d"].value == -0.1
    for category, winner in found.preferred_by_category.items():
        assert winner == next(result.name for result in found.arms if category in result.categories)


@pytest.mark.parametrize("baseline", ["v1", "v2"])
@pytest.mark.parametrize("child", [None, "v1", "v2"])
def test_a_comparison_is_shown_with_one_sign(baseline, child):
    parent = {"parent": "v1" if child == "v2" else "v2"}
    rows = [
        row.model_copy(update={"fields": row.fields | parent}) if row.arm == child else row
        for row in arm("v1", 1.25) + arm("v2")
    ]
    text = page(analysed(rows, baseline=baseline)).replace("\\", "")
    assert ("+1.25" in text) != ("-1.25" in text)


@pytest.mark.parametrize("baseline", ["v1", "v2"])
def test_the_verdict_gives_the_figure_that_the_table_of_unpaired_differences_does(baseline):
    skewed = {"easy": [9.0, 9.1, 9.2, 9.3, 14.0, 15.0], "hard": [21.0, 21.1, 25.0, 29.0, 30.0, 31.0]}
    found = analysed(arm("v1", distances=skewed, key="note") + arm("v2", key="note"), baseline=baseline)
    [shown] = found.comparisons
    assert with_interval(shown.differences["envelope_d"], "envelope_d") in verdict(found)[1][0]


def test_cartoons_are_spoken_of_only_where_there_are_some():
    pages = {
        key: page(analysed(arm("v1", 1, key=key) + arm("v2", key=key))) for key in ("cartoon", "seed", "note")
    }
    assert [key for key, text in pages.items() if "cartoon" in text] == ["cartoon"]
    assert [key for key, text in pages.items() if "No column pairs the arms" in text] == ["note"]
