"""The measure of the finals' variety."""

from decimal import Decimal
from itertools import combinations
from statistics import mean, median

import numpy as np

from sgh_build.instruments import FEATURES
from sgh_build.report.limits import FAR_MORE_ALIKE, variety


def fields(random, count, spread):
    return [
        {feature.name: Decimal(f"{random.normal(5, spread):.3f}") for feature in FEATURES}
        for _ in range(count)
    ]


def test_variety_is_the_median_ratio_of_mean_differences():
    random = np.random.default_rng(0)
    finals, real = fields(random, 4, 0.7), fields(random, 7, 1)

    def apart(images, name):
        return mean(abs(one[name] - other[name]) for one, other in combinations(images, 2))

    expected = median(apart(finals, feature.name) / apart(real, feature.name) for feature in FEATURES)
    assert variety("x", finals, real).ratio == round(expected, 2)


def test_variety_warns_of_near_twins_and_needs_enough_images():
    random = np.random.default_rng(1)
    real = fields(random, 6, 1)
    twins, varied = (variety("x", fields(random, 3, spread), real).ratio for spread in (0.1, 1))
    assert twins <= FAR_MORE_ALIKE < varied
    assert variety("x", real[:1], real).ratio is None
    assert variety("x", real, real[:2]).ratio is None
