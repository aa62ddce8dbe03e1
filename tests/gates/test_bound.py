"""The bound of a sample, against SciPy's hypergeometric law and against sums over every outcome."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binom, chisquare, hypergeom

from benchmarks.sampling import AUTHORS, wrong_bounds
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.gates.bound import allowance, faulty_allowed, most_faulty, rules_out
from sgh_build.gates.draws import drawn_order
from sgh_build.gates.statement import Draw


def test_299_clean_images_show_one_percent_of_any_set_up_to_20000():
    # Among sets that allow the same number of faulty images, the largest is the hardest.
    for images in (*range(299, 20_000, 100), 300, 20_000):
        assert rules_out(faulty_allowed(Decimal("0.01"), images) + 1, images, 299, 0, 1)


def test_the_allowances_add_up_to_no_more_than_five_percent():
    total = sum(allowance(draw, faults) for draw in range(1, 60) for faults in range(60))
    assert Fraction(499, 10_000) < total <= Fraction(5, 100)


def test_the_bound_is_the_last_count_that_scipy_does_not_rule_out():
    rng = np.random.default_rng(0)
    for _ in range(40):
        images = int(rng.integers(10, 3000))
        seen = int(rng.integers(images + 1))
        faults, draw = int(rng.integers(min(seen, 6) + 1)), int(rng.integers(1, 4))
        bound = most_faulty(images, seen, faults, draw)
        assert hypergeom.cdf(faults, images, bound, seen) > allowance(draw, faults)
        assert bound == images or hypergeom.cdf(faults, images, bound + 1, seen) <= allowance(draw, faults)


@pytest.mark.parametrize("faulty", [1, 4, 13, 40])
def test_looking_after_every_image_of_three_draws_rules_out_the_truth_at_most_one_time_in_twenty(faulty):
    images, wrong = 120, 0.0
    for draw in (1, 2, 3):
        chances = np.eye(faulty + 1)[0]  # Of each number of faults so far, with no wrong bound yet.
        for seen in range(1, images + 1):
            found = chances * (faulty - np.arange(faulty + 1)) / (images - seen + 1)
            chances = chances - found + np.roll(found, 1)
            for faults in np.flatnonzero(chances).tolist():
                if rules_out(faulty, images, seen, faults, draw):
                    wrong, chances[faults] = wrong + chances[faults], 0
    assert 0.03 < wrong <= 0.05


@pytest.mark.parametrize("author", AUTHORS.values(), ids=AUTHORS)
def test_an_author_who_retries_is_wrong_about_as_often_as_the_first_sample_is_clean(author):
    trials, clean = 500, hypergeom.pmf(0, 80, 15, 14)
    wrong = wrong_bounds(author, images=80, faulty=15, sample=14, share="0.2", trials=trials)
    assert binom.ppf(0.005, trials, clean) <= wrong <= binom.ppf(0.995, trials, 0.05)


def test_every_image_is_as_likely_to_be_drawn():
    pool = [digest_bytes(bytes([number])) for number in range(10)]
    draws = (Draw(number=1, random=f"{seed:064x}", members=[], pool=pool) for seed in range(1, 1001))
    firsts = [pool.index(drawn_order(draw)[0]) for draw in draws]
    assert chisquare(np.bincount(firsts)).pvalue > 0.01
