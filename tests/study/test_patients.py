"""Patients in the tables, and the cap on the finals that draw on one."""

import pytest

from sgh_build.study.loading import load_study
from sgh_build.study.manifest import meaning
from tests.projects import finals, run, tables_project, write_yaml

REAL = [
    {"id": "a1", "slide": "A1", "patient": "Ann 7", "split": "train"},
    {"id": "a2", "slide": "A2", "patient": "ann7", "split": "train"},
    {"id": "a3", "slide": "a2", "patient": "", "split": "train"},
    {"id": "b", "slide": "B", "patient": "Bo", "split": "train"},
    {"id": "c1", "slide": "C", "patient": "unknown", "split": "train"},
    {"id": "c2", "slide": "c", "patient": "", "split": "train"},
    {"id": "d", "slide": "", "patient": "", "split": "heldout"},
]


def capped(folder, pool, count, references=REAL, **cap):
    rows = [{"id": f"c{number}"} | row for number, row in enumerate(pool)]
    constraints = {"spread": {"at_most": 1, "per": "patient"} | cap}
    return tables_project(
        folder, rows, references=references, categories={"x": count}, selection={"constraints": constraints}
    )


def donors(*cells):
    return [{"donors": cell} for cell in cells]


@pytest.mark.parametrize("header", ["patient", "Patient", "Patient ID", "patient_id"])
@pytest.mark.parametrize("spelling", ["P 17", "p17", "P\u00a017"])
def test_a_patient_in_both_splits_is_refused_by_name(tmp_path, header, spelling):
    rows = [{"slide": "S1", header: "P 17", "split": "train"}, {"slide": "S2", header: spelling}]
    result = run("select", tables_project(tmp_path, [{"id": "c"}], references=rows))
    assert result.code == 2
    assert "real.csv:3: patient 'P 17' is in both splits" in result.err


def test_a_slide_of_two_patients_is_refused(tmp_path):
    rows = [{"slide": "S1", "patient": "P1"}, {"slide": "s1", "patient": "P2"}]
    result = run("select", tables_project(tmp_path, [{"id": "c"}], references=rows))
    assert (result.code, "slide 's1' belongs to patient 'P2' here, and to 'P1'" in result.err) == (2, True)


def test_a_blank_patient_is_that_of_the_slide_or_else_the_slide_or_the_field(tmp_path):
    study = load_study(tables_project(tmp_path, [{"id": "c"}], references=REAL))
    expected = [*["Ann 7"] * 3, "Bo", *["slide c"] * 2, "field d"]
    assert list(map(study.patient_of, study.references)) == expected


def test_the_cap_counts_every_patient_of_a_candidate_and_passes_over_the_unknown(tmp_path):
    manifest = capped(tmp_path, donors("a1|a2", "b|a3", "c1", "c2", "", "", "b"), 5)
    assert finals(manifest) == ["c0", "c2", "c4", "c5", "c6"]
    assert "at most 1 per patient; it draws on Ann 7, like c0" in run("explain", manifest, "c1").out


@pytest.mark.parametrize(
    ("first", "words"),
    [
        ("", "The cap on each patient binds no final. The cap passes over slots 1 and 2,"),
        ("a1", "Some finals count for no patient. The cap passes over slot 2,"),
    ],
)
def test_select_says_which_finals_the_cap_passes_over(tmp_path, first, words):
    assert words in " ".join(run("select", capped(tmp_path, donors(first, ""), 2)).out.split())


def test_a_candidates_own_patient_column_counts_too(tmp_path):
    pool = [
        {"donors": "a1"},
        {"patient": "ANN7"},
        {"patient": "Cy | Di"},
        {"patient": "di"},
        {"patient": "NA"},
    ]
    assert finals(capped(tmp_path, pool, 3)) == ["c0", "c2", "c4"]


def test_any_column_can_be_capped_and_a_blank_does_not_slip_past(tmp_path):
    pool = [{"seed": seed} for seed in ("1", "1.0", "1", "", "2")]
    assert finals(capped(tmp_path, pool, 3, at_most=2, per="seed")) == ["c0", "c1", "c4"]


def test_a_swap_must_keep_the_cap(tmp_path):
    capped(tmp_path, donors("a1", "b", "a2"), 2)
    swap = {"slot": 2, "out": "c1", "in": "c2", "reason": "Torn."}
    result = run("select", write_yaml(tmp_path / "next.yaml", {"extends": "study.yaml", "swaps": [swap]}))
    assert (result.code, "stopped by 'spread'" in result.err) == (1, True)


def test_a_category_that_the_cap_leaves_short_says_so(tmp_path):
    result = run("select", capped(tmp_path, donors("a1", "a2", "a3"), 2))
    assert (result.code, "The cap 'spread' stops 2 of its 3." in result.err) == (1, True)


def test_a_diff_gives_the_cap_as_the_reason(tmp_path):
    before = capped(tmp_path, donors("a1", "a2", "b"), 2, at_most=2)
    tighter = {"extends": "study.yaml", "selection": {"constraints": {"spread": {"at_most": 1}}}}
    [slot] = run("diff", before, write_yaml(tmp_path / "next.yaml", tighter), "--json").json["slots"]
    assert slot["reason"].startswith("c1 is now skipped by 'spread': at most 1 per patient")


def test_a_cap_that_could_count_nothing_is_refused(tmp_path):
    result = run("select", capped(tmp_path, [{}], 1, references=None))
    assert (result.code, "nothing tells whose tissue" in result.err) == (2, True)


def test_distinct_patients_are_pointed_to_the_cap(tmp_path):
    rule = {"constraints": {"one": {"distinct": "patient"}}}
    result = run("select", tables_project(tmp_path, [{"id": "c"}], references=REAL, selection=rule))
    assert "{at_most: 1, per: patient}" in result.err


def test_a_constraint_without_per_keeps_its_frozen_form(tmp_path):
    rule = {"constraints": {"one": {"distinct": "arm"}}}
    manifest = load_study(tables_project(tmp_path, [{"id": "c"}], selection=rule)).manifest
    assert "per" not in meaning(manifest)["selection"]["constraints"]["one"]
