from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sgh_build.base.values import Bootstrap
from sgh_build.protocol import EvidenceGate
from sgh_build.protocol.evidence_gates import Scores, judge_gate
from tests.projects import edit_manifest, read_table, run, snapshot, write_table
from tests.protocol.protocols import (
    clauses_of,
    evidence_protocol,
    frozen,
    gate,
    resamples,
    result,
    write_scores,
)

GAIN = {"gain": {"check": "pooled", "min": 0.05}}
OLD = ["0.90"] * 4


def test_every_clause_is_shown_with_its_value_though_the_first_fails(tmp_path):
    clauses = {
        "gain": {"check": "pooled", "min": 1},
        "strata": {"check": "every_stratum", "min": 0},
        "total": {"check": "count", "min": -1},
        "harm": {"check": "helped_minus_harmed", "min": 1},
    }
    path = evidence_protocol(tmp_path, clauses, new=[8, 3, 6, 5], old=[5, 5, 5, 5])
    found = {name: (clause["value"], clause["verdict"]) for name, clause in clauses_of(path).items()}
    assert found == {
        "gain": (0.5, "failed"),
        "strata": (-1, "failed"),
        "total": (2, "passed"),
        "harm": (1, "passed"),
        "panel": (4, "passed"),
    }
    assert run("protocol", path).code == 1


@pytest.mark.parametrize(("side", "verdict"), [("min", "passed"), ("above", "failed")])
def test_numbers_compare_as_they_were_written(tmp_path, side, verdict):
    path = evidence_protocol(tmp_path, {"gain": {"check": "pooled", side: 0.05}}, ["0.95"] * 4, OLD)
    assert clauses_of(path)["gain"]["verdict"] == verdict


def test_a_near_miss_is_not_rounded_into_a_pass(tmp_path):
    clause = clauses_of(evidence_protocol(tmp_path, GAIN, ["0.9499999"] * 4, OLD))["gain"]
    assert (clause["verdict"], clause["value"]) == ("failed", 0.0499999)


@pytest.mark.parametrize(("errors", "verdict"), [([1, 1, 2, 2], "passed"), ([1, 2, 2, 2], "failed")])
def test_a_count_may_be_worse_by_k_and_no_more(tmp_path, errors, verdict):
    clauses = {"errors": {"check": "count", "better": "lower", "min": -2}}
    assert clauses_of(evidence_protocol(tmp_path, clauses, errors, [1] * 4))["errors"]["verdict"] == verdict


@pytest.mark.parametrize("new", [["1"], ["1", "1", "1", ""]])
def test_a_small_trial_cannot_pass(tmp_path, new):
    path = evidence_protocol(tmp_path, GAIN, new, OLD)
    clauses = clauses_of(path)
    assert (clauses["gain"]["verdict"], clauses["panel"]["verdict"]) == ("passed", "failed")
    assert "u3" in clauses["panel"]["detail"]
    assert not result(path)["passed"]


def test_a_stratum_with_no_scores_fails(tmp_path):
    path = evidence_protocol(tmp_path, {"each": {"check": "every_stratum", "min": 0}}, ["1"], OLD)
    assert clauses_of(path)["each"]["verdict"] == "failed"


def test_units_outside_the_panel_do_not_help(tmp_path):
    path = evidence_protocol(tmp_path, GAIN, OLD, OLD)
    write_scores(tmp_path, new=[*OLD, 99], old=[*OLD, 0])
    assert clauses_of(path)["gain"]["value"] == 0


def test_a_gate_is_frozen_before_its_scores_exist(tmp_path):
    path = evidence_protocol(tmp_path, GAIN, OLD, OLD)
    (tmp_path / "scores.csv").unlink()
    waiting = result(frozen(path))
    assert (waiting["passed"], waiting["gates"][0]["verdict"]) == (False, "no scores yet")
    assert [entry["kind"] for entry in waiting["log"]] == ["freeze"]
    write_scores(tmp_path, new=["1"] * 4, old=OLD)
    assert result(path)["summary"] == "PASSED."


def test_each_new_result_goes_on_record_once(tmp_path):
    path = frozen(evidence_protocol(tmp_path, GAIN, OLD, OLD))
    before = snapshot(tmp_path)
    assert not result(path, "--dry-run")["on_record"]
    assert snapshot(tmp_path) == before
    result(path)
    write_table(tmp_path / "scores.csv", read_table(tmp_path / "scores.csv")[::-1])
    result(path)
    write_scores(tmp_path, new=["1"] * 4, old=OLD)
    results = [entry["details"] for entry in result(path)["log"] if entry["kind"] == "result"]
    assert results == [
        ["advance: new against old: failed (gain is 0, and needs ≥ 0.05)"],
        ["advance: new against old: passed"],
    ]


def test_a_bar_lowered_after_the_result_is_refused_and_then_marked(tmp_path):
    path = frozen(evidence_protocol(tmp_path, GAIN, OLD, OLD))
    result(path)
    edit_manifest(path, lambda keys: keys["evidence"]["advance"]["clauses"]["gain"].update(min=0))
    refused = run("protocol", path)
    assert (refused.code, refused.out) == (1, "")
    assert "evidence.advance.clauses.gain.min: 0.05 → 0" in refused.err
    assert run("amend", path, "--reason", "Too strict.").code == 0
    assert (
        result(path)["summary"]
        == "PASSED. Frozen after its scores existed. 1 amendment made after a result. "
        "Changed after it was first judged: gate advance."
    )


def test_the_panel_is_frozen(tmp_path):
    path = frozen(evidence_protocol(tmp_path, GAIN, ["1"], OLD))
    write_table(tmp_path / "panel.csv", [{"unit": "u0", "stratum": "a"}])
    assert "tables.panel.csv.rows: 4 → 1" in run("protocol", path).err


def test_a_draft_says_so_and_writes_nothing(tmp_path):
    path = evidence_protocol(tmp_path, GAIN, ["1"] * 4, OLD)
    before = snapshot(tmp_path, skip=())
    assert "Not frozen" in result(path)["summary"]
    assert snapshot(tmp_path, skip=()) == before


@settings(max_examples=40)
@given(st.lists(st.integers(-50, 50), min_size=1, max_size=30), st.integers(0, 9))
def test_the_lower_bound_is_the_percentile_of_resampled_means(gains, seed):
    units = [f"u{at:02}" for at in range(len(gains))]
    scores = Scores(
        dict.fromkeys(units, ""),
        {unit: {"score": Decimal(gain) / 100} for unit, gain in zip(units, gains, strict=True)},
        {unit: {"score": Decimal(0)} for unit in units},
    )
    stated = EvidenceGate(**gate({"bound": {"check": "bootstrap", "above": 0}}))
    [bound, _] = judge_gate("it", stated, scores, Bootstrap(draws=200, seed=seed)).clauses
    sums = [sum(gains[unit] for unit in row) for row in resamples(len(gains), 200, seed)]
    expected = Fraction(int(sorted(sums)[4]), 100 * len(gains))  # The fifth of 200 is at 2.5%.
    assert float(bound.value) == pytest.approx(float(expected), rel=0.01)
    assert bound.verdict == ("passed" if expected > 0 else "failed")


def test_all_mistakes_in_a_protocol_are_reported_with_their_lines(tmp_path):
    clauses = {"panel": {"check": "pooled", "min": 0}}
    path = evidence_protocol(tmp_path, clauses, OLD, OLD, finals=[{"candidate": "nwe"}])
    refused = run("protocol", path)
    assert refused.code == 2
    assert "protocol.yaml:10: every evidence gate has this clause" in refused.err
    assert "Did you mean 'new'?" in refused.err


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ("unit,candidate,score\nu0,new,1\nu0,new,2\n", "scores.csv:3: 'u0' is at"),
        ("unit,candidate,score\nu0,new,high\n", "scores.csv:2: 'high' in column 'score' is not a number"),
        ("unit,candidate,score\nu0,new,1e300\n", "scores.csv:2: its score has an exponent beyond"),
        ("unit,candidate,scor\nu0,new,1\n", "Did you mean 'scor'?"),
    ],
)
def test_a_bad_table_of_scores_is_named(tmp_path, rows, problem):
    path = evidence_protocol(tmp_path, GAIN, OLD, OLD)
    (tmp_path / "scores.csv").write_text(rows)
    refused = run("protocol", path)
    assert refused.code == 2
    assert problem in refused.err


def test_a_protocol_that_checks_nothing_is_refused(tmp_path):
    path = evidence_protocol(tmp_path, GAIN, OLD, OLD, evidence={})
    assert run("protocol", path).code == 2


@pytest.mark.parametrize("is_withdrawn_first", [False, True])
def test_scoring_again_until_it_passes_shows_in_the_summary(tmp_path, is_withdrawn_first):
    path = frozen(evidence_protocol(tmp_path, {"gain": {"check": "pooled", "above": 0}}, [1, 1], [1, 1]))
    assert "Changed" not in result(path)["summary"]
    if is_withdrawn_first:
        (tmp_path / "scores.csv").unlink()
        result(path)
    write_scores(tmp_path, new=[2, 2], old=[1, 1])
    found = result(path)
    assert found["passed"]
    assert found["summary"].endswith("Changed after it was first judged: gate advance.")


def test_an_unscored_gate_shows_its_bars_and_whose_scores_are_lacking(tmp_path):
    path = evidence_protocol(tmp_path, {"gain": {"check": "pooled", "above": 0}}, [1, 1], [1, 1])
    write_scores(tmp_path, New=[2, 2], old=[1, 1])
    clauses = clauses_of(path)
    assert (clauses["gain"]["bar"], clauses["gain"]["verdict"]) == ("> 0", "no scores yet")
    assert clauses["panel"]["detail"] == "scores.csv has none of new"
