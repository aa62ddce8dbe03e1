"""Each sentence of the rule, on a table small enough to work out by hand."""

import pytest

from tests.projects import finals, run, tables_project

BY_V = [{"by": "v", "order": "ascending"}]


def rows(**columns):
    """One row for each id from a on."""
    return [
        {"id": "abcdefgh"[n]} | dict(zip(columns, cells, strict=True))
        for n, cells in enumerate(zip(*columns.values(), strict=True))
    ]


def relax(filter_name="f", bound="max", **reach):
    return {"category": "x", "filter": filter_name, "bound": bound, "reason": "short"} | reach


def swap(out, incoming, slot=1, **more):
    return {"slot": slot, "out": out, "in": incoming, "reason": "review"} | more


@pytest.mark.parametrize(("side", "left"), [("min", 2), ("max", 2), ("above", 1), ("below", 1)])
def test_min_and_max_include_the_bound_and_a_blank_passes_nothing(tmp_path, side, left):
    selection = {"filters": {"f": {"metric": "v", side: 0.3}}}
    manifest = tables_project(tmp_path, rows(v=["0.2", "0.30", "0.4", ""]), selection=selection)
    assert run("select", manifest, "--json").json["funnel"] == {"x": {"pool": 4, "f": left}}


def test_a_relaxation_adds_decimals_exactly(tmp_path):
    assert 0.7 + 0.1 < 0.8
    selection = {"filters": {"f": {"metric": "v", "max": 0.7}}}
    manifest = tables_project(
        tmp_path, rows(v=["0.8000001", "0.8"]), selection=selection, relaxations={"r": relax(by=0.1)}
    )
    assert finals(manifest) == ["b"]


@pytest.mark.parametrize(
    ("bound", "value"),
    [
        ({"heldout": "min"}, 1),
        ({"heldout": "max"}, 10),
        ({"heldout": "median"}, 2.5),
        ({"heldout": "median", "times": 1.1}, 2.75),
        ({"heldout": "quantile", "q": 0.95}, 8.95),
        ({"heldout": "quantile", "q": 1, "times": 2}, 20),
    ],
)
def test_a_bound_comes_from_the_heldout_fields_of_its_category(tmp_path, bound, value):
    references = [{"v": v} for v in ("3", "", "1", "10", "2")]
    references += [{"v": "99", "split": "train"}, {"v": "-5", "category": "y"}]
    pool = [{"id": "a", "v": "0"}, {"id": "b", "v": "-9", "category": "y"}]
    selection = {"filters": {"f": {"metric": "v", "max": bound}}}
    manifest = tables_project(
        tmp_path, pool, references=references, categories={"x": 1, "y": 1}, selection=selection
    )
    assert run("select", manifest, "--json").json["limits"][0]["value"] == value


def test_a_heldout_bound_with_no_value_is_bad_input(tmp_path):
    selection = {"filters": {"f": {"metric": "v", "max": {"heldout": "max"}}}}
    result = run(
        "select", tables_project(tmp_path, rows(v=["1"]), references=[{"v": ""}], selection=selection)
    )
    assert result.code == 2
    assert "held-out references of 'x'" in result.err


@pytest.mark.parametrize(
    ("order", "expected"),
    [("ascending", "cdba"), ("descending", "bcda"), (["9", "10"], "cdba"), (["10"], "bacd")],
)
def test_missing_and_unlisted_values_rank_last_and_the_id_breaks_ties(tmp_path, order, expected):
    selection = {"rank": [{"by": "v", "order": order}]}
    manifest = tables_project(
        tmp_path, rows(v=["", "10", "9", "9.0"]), categories={"x": 4}, selection=selection
    )
    assert finals(manifest) == list(expected)


def test_ids_sort_by_code_point(tmp_path):
    manifest = tables_project(
        tmp_path, [{"id": name} for name in ("é", "a10", "Z", "a9")], categories={"x": 4}
    )
    assert finals(manifest) == ["Z", "a10", "a9", "é"]


def test_blanks_never_clash_and_leading_zeros_make_another_name(tmp_path):
    selection = {"constraints": {"c": {"distinct": "seed"}}}
    pool = rows(seed=["", "", "7", "007", "7.0", "8"])
    assert finals(tables_project(tmp_path, pool, categories={"x": 5}, selection=selection)) == list("abcdf")


@pytest.mark.parametrize(("scope", "expected"), [("category", "ab"), ("package", "ac")])
def test_a_constraint_looks_at_its_scope(tmp_path, scope, expected):
    selection = {"constraints": {"c": {"at_most": 1, "where": {"kind": ["p", "q"]}, "scope": scope}}}
    pool = rows(category="xyy", kind="pqr")
    assert finals(tables_project(tmp_path, pool, categories={"x": 1, "y": 1}, selection=selection)) == list(
        expected
    )


def test_only_the_pairs_that_are_reached_are_needed(tmp_path):
    selection = {"constraints": {"c": {"pairwise": "ssim", "below": 0.5}}}
    pairs = [{"a": "b", "b": "a", "ssim": "0.5"}, {"a": "a", "b": "c", "ssim": "0.49"}]
    study = {"pairs": pairs, "selection": selection}
    assert finals(tables_project(tmp_path, rows(v="1234"), categories={"x": 2}, **study)) == ["a", "c"]
    result = run("select", tables_project(tmp_path, rows(v="1234"), categories={"x": 3}, **study))
    assert result.code == 2
    assert "the pair a and d" in result.err


@pytest.mark.parametrize(("reach", "expected"), [({"by": 3}, "b"), ({"until_filled": True}, "a")])
def test_by_walks_in_rank_order_and_until_filled_nearest_first(tmp_path, reach, expected):
    selection = {"filters": {"f": {"metric": "w", "min": 5}}, "rank": BY_V}
    pool = rows(v="321", w="431")
    manifest = tables_project(
        tmp_path, pool, selection=selection, relaxations={"r": relax(bound="min", **reach)}
    )
    assert finals(manifest) == [expected]


def test_relaxations_never_combine_and_admit_no_missing_value(tmp_path):
    selection = {"filters": {"f": {"metric": "v", "max": 1}, "g": {"metric": "w", "max": 1}}}
    relaxations = {"r": relax(until_filled=True), "s": relax("g", until_filled=True)}
    result = run(
        "select",
        tables_project(tmp_path, rows(v=["2", ""], w="21"), selection=selection, relaxations=relaxations),
    )
    assert result.code == 1
    assert "No single relaxation would fill it" in result.err


def test_a_candidate_is_walked_once(tmp_path):
    manifest = tables_project(
        tmp_path,
        rows(v="25"),
        selection={"filters": {"f": {"metric": "v", "max": 1}}},
        relaxations={"near": relax(by=1), "far": relax(until_filled=True)},
        rejects=[{"candidate": "a", "reason": "ugly"}],
    )
    result = run("select", manifest, "--json").json
    assert result["skipped"] == [{"id": "a", "by": "reject", "relaxation": "near"}]
    assert result["rests_on"] == ["far"]


def test_a_short_category_names_the_relaxation_that_would_fill_it(tmp_path):
    selection = {"filters": {"f": {"metric": "v", "min": 0, "max": 1}}}
    result = run(
        "select",
        tables_project(tmp_path, rows(v=["1", "1.25", "7"]), categories={"x": 2}, selection=selection),
    )
    assert result.code == 1
    assert "'x' has 1 of the 2" in result.err
    assert (
        "{category: x, filter: f, bound: max, until_filled: true}  # reaches 0.25 outside v ≤ 1" in result.err
    )


@pytest.fixture
def swapping(tmp_path):
    def project(*swaps):
        return tables_project(
            tmp_path,
            rows(v="12345681", seed="pqrqstuv", category="xxxxxxxy"),
            categories={"x": 2, "y": 1},
            selection={
                "filters": {"f": {"metric": "v", "max": 5}},
                "constraints": {"c": {"distinct": "seed"}},
                "rank": BY_V,
            },
            rejects=[{"candidate": "e", "reason": "ugly"}],
            relaxations={"r": relax(by=1)},
            swaps=list(swaps),
        )

    return project


def test_swaps_apply_in_order_and_move_no_other_slot(swapping):
    result = run(
        "select", swapping(swap("a", "c", under="r"), swap("b", "f", 2, under="r"), swap("c", "b")), "--json"
    ).json
    assert [(pick["id"], pick["relaxation"]) for pick in result["finals"]] == [
        ("b", None),
        ("f", "r"),
        ("h", None),
    ]
    assert [pick["id"] for pick in result["before_swaps"]] == ["a", "b", "h"]


def test_a_needless_under_is_not_rested_on(swapping):
    assert run("select", swapping(swap("a", "c", under="r")), "--json").json["rests_on"] == []


@pytest.mark.parametrize(
    ("refused", "why"),
    [
        (swap("b", "c"), "the slot holds a, not b"),
        (swap("a", "c", 9), "the slots are 1 to 3"),
        (swap("a", "h"), "it is of 'y'"),
        (swap("a", "b"), "a final already"),
        (swap("a", "e"), "stopped by 'reject'"),
        (swap("a", "d"), "same seed as b"),
        (swap("a", "f"), "Name a relaxation"),
        (swap("a", "g", under="r"), "relaxation 'r' does not admit"),
    ],
)
def test_a_swap_that_breaks_the_rule_is_refused(swapping, refused, why):
    result = run("select", swapping(refused))
    assert result.code == 1
    assert why in result.err
