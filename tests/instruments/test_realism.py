"""A set against real tissue, on vectors: the same figures as prdc and torch-fidelity, and their intervals."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.realism import by_sgh_build
from benchmarks.realism_peers import by_prdc, by_torch_fidelity
from sgh_build.base.statistics import JACKKNIFE_FOLDS, jackknife_margin
from sgh_build.instruments.realism import RealTissue
from sgh_build.parts.interfaces import Missing


@pytest.fixture
def random():
    return np.random.default_rng(0)


def values(figures, names):
    return {name: figures[name].value for name in names}


@settings(max_examples=12)
@given(images=st.integers(5, 600), fields=st.integers(5, 600), levels=st.sampled_from([4, 1024]))
def test_the_figures_are_prdcs(images, fields, levels):
    """On a coarse grid, many vectors are equal and many distances tie."""
    random = np.random.default_rng(images)
    own, real = (random.integers(levels, size=(count, 4)) * 2 / levels for count in (images, fields))
    theirs = by_prdc(own, real)
    assert values(by_sgh_build(own, real), theirs) == pytest.approx(theirs)


@pytest.mark.parametrize("last_spread", [1, 0])
def test_the_figures_are_torch_fidelitys(random, last_spread):
    own, real = random.normal(0.3, 1.2, (300, 12)), random.normal(size=(300, 12))
    real[:, -1] *= last_spread
    theirs = by_torch_fidelity(own, real, kid_subsets=1, kid_subset_size=300)
    assert values(by_sgh_build(own, real, per_patient=7), theirs) == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize("name", ["kernel_distance", "frechet_distance"])
def test_a_distances_interval_is_the_jackknife_over_patients(random, name):
    own, real = random.normal(3, 1, (40, 3)), random.normal(size=(40, 3))
    without = [np.arange(40) // 4 != patient for patient in range(10)]
    replicates = [by_sgh_build(own[kept], real)[name].value for kept in without]
    replicates += [by_sgh_build(own, real[kept])[name].value for kept in without]
    found = by_sgh_build(own, real, per_patient=4)[name]
    margin = stats.t.ppf(0.975, 9) * np.sqrt(19 * np.var(replicates))
    assert found.high - found.value == pytest.approx(margin, rel=1e-3)


def test_the_margin_uses_students_t(random):
    replicates, units = random.normal(size=JACKKNIFE_FOLDS), np.arange(2, JACKKNIFE_FOLDS + 1)
    expected = stats.t.ppf(0.975, units - 1) * np.sqrt(19 * replicates.var())
    assert [jackknife_margin(replicates, count) for count in units] == pytest.approx(expected, rel=1e-3)


def test_many_tiles_of_few_patients_are_no_large_sample(random):
    own, real = (random.normal(size=(2, 6, 1, 5)) + random.normal(0, 0.3, (2, 6, 40, 5))).reshape(2, -1, 5)
    by_patient, by_tile = (by_sgh_build(own, real, count)["kernel_distance"] for count in (40, 1))
    assert by_patient.low < 0 < by_tile.low


def test_a_collapsed_set_keeps_its_precision_and_loses_the_rest(random):
    found = by_sgh_build(random.normal(0, 0.01, (40, 8)), random.normal(size=(40, 8)))
    assert values(found, ["precision", "recall"]) == {"precision": 1, "recall": 0}
    assert found["precision"].low < 1
    assert found["density"].value > 1


def test_the_mix_of_categories_plays_no_part(random):
    def side(name, first, second):
        vectors = np.vstack([random.normal(size=(first, 4)), random.normal(1, 1, (second, 4))])
        return vectors, [("xy"[number >= first], f"{name}{number}") for number in range(first + second)]

    categories, found = RealTissue(*side("real", 40, 400)).compare(*side("own", 400, 40))
    assert categories == ["x", "y"]
    assert found["kernel_distance"].low < 0 < found["kernel_distance"].high < 3


def test_too_few_are_not_measurable(random):
    vectors = random.normal(size=(2, 20, 30))
    assert all("from 5 patients" in found.reason for found in by_sgh_build(*vectors, per_patient=5).values())
    assert all("5 different" in found.reason for found in by_sgh_build(vectors[0, :4], vectors[1]).values())
    missing = [name for name, found in by_sgh_build(*vectors).items() if isinstance(found, Missing)]
    assert missing == ["frechet_distance"]


def test_memory_does_not_grow_with_the_pairs(random):
    own, real = random.normal(size=(500, 4)), random.normal(size=(5000, 4))
    tracemalloc.start()
    by_sgh_build(own, real)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(real) ** 2 / 10
