from decimal import Decimal
from fractions import Fraction
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import datasets
from lifelines.utils import concordance_index
from scipy.stats import chisquare

from sgh_build.base import statistics
from sgh_build.base.values import Bootstrap
from sgh_build.protocol import concordance
from sgh_build.protocol.concordance import Patient, bootstrap_counts, bootstrap_interval, harrell_c
from sgh_build.protocol.loading import MAX_UNITS
from tests.projects import write_table, write_yaml
from tests.protocol.protocols import HEAD, analysis, frozen, resamples, result, sha256

REAL = [
    (datasets.load_gbsg2, "pnodes", "time", "cens"),
    (datasets.load_rossi, "prio", "week", "arrest"),
    (datasets.load_lung, "age", "time", "status"),
]


def patients_of(rows):
    return [Patient(Decimal(str(risk)), Decimal(str(time)), bool(event)) for risk, time, event in rows]


def by_lifelines(rows):
    risk, time, event = np.array(rows, dtype=float).T
    return concordance_index(time, -risk, event)


@pytest.mark.parametrize(("load", "risk", "time", "event"), REAL)
def test_c_and_each_draw_agree_with_lifelines_on_real_data(load, risk, time, event):
    rows = load()[[risk, time, event]].to_numpy()
    assert float(harrell_c(patients_of(rows))) == pytest.approx(by_lifelines(rows), abs=1e-9)
    halves, possible = bootstrap_counts(patients_of(rows), Bootstrap(draws=100, seed=3))[:, :20]
    drawn = resamples(len(rows), 20, seed=3)
    assert halves / possible == pytest.approx([by_lifelines(rows[draw]) for draw in drawn], abs=1e-9)


def test_the_command_agrees_with_lifelines_at_a_horizon(tmp_path):
    data = datasets.load_gbsg2()[:150].assign(patient=lambda frame: [f"p{at:03}" for at in frame.index])
    write_table(tmp_path / "patients.csv", data[["patient", "progrec", "pnodes"]].to_dict("records"))
    outcomes = tmp_path / "outcomes.csv"
    write_table(outcomes, data.assign(event=data.cens)[["patient", "time", "event"]].to_dict("records"))
    horizon = int(data.time[data.cens == 1].sort_values().iloc[40])  # An event at the horizon counts.
    sealed = {
        "patients": "patients.csv",
        "outcomes": {"file": "outcomes.csv", "sha256": sha256(outcomes)},
        "analyses": {"receptor": analysis("progrec", "better", "pnodes", horizon)},
    }
    path = write_yaml(tmp_path / "protocol.yaml", HEAD | {"bootstrap": {"draws": 200}, "sealed": sealed})
    [found] = result(frozen(path))["study"]["analyses"]
    rows = np.stack(
        [-data.progrec, data.time.clip(upper=horizon), data.cens * (data.time <= horizon)], axis=1
    )
    drawn = [by_lifelines(rows[draw]) for draw in resamples(150, 200, seed=0)]
    expected = [by_lifelines(rows), *np.quantile(drawn, [0.025, 0.975], method="inverted_cdf")]
    assert [found["result"][key] for key in ("c", "lower", "upper")] == pytest.approx(expected, abs=5e-4)
    assert found["events"] == rows[:, 2].sum()


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.booleans()), max_size=14))
def test_c_is_the_share_of_concordant_pairs_with_ties_at_half(rows):
    credits = [
        Fraction(1 + (risk > other) - (risk < other), 2)
        for (risk, time, event), (other, later, also) in permutations(rows, 2)
        if event and (time < later or (time == later and not also))
    ]
    assert harrell_c(patients_of(rows)) == (sum(credits) / len(credits) if credits else None)


def test_draws_do_not_depend_on_the_size_of_a_batch(monkeypatch):
    patients = patients_of((number * 7 % 5, number % 9, number % 3) for number in range(30))
    whole = bootstrap_counts(patients, Bootstrap())
    monkeypatch.setattr(statistics, "_CELLS_AT_ONCE", 30 * 333)
    monkeypatch.setattr(concordance, "_DRAWS_AT_ONCE", 700)
    assert (bootstrap_counts(patients, Bootstrap()) == whole).all()


def test_counts_do_not_overflow_at_the_largest_study():
    patients = patients_of((-number, number, 1) for number in range(MAX_UNITS))
    assert harrell_c(patients) == 1


def test_draws_are_uniform():
    drawn = np.concatenate([batch.ravel() for batch in statistics.draws(199, Bootstrap())])
    assert chisquare(np.bincount(drawn, minlength=199)).pvalue > 0.01


def test_without_events_there_is_no_interval():
    assert bootstrap_interval(patients_of([(1, 1, 0), (2, 2, 0)]), Bootstrap()) is None
