"""The classifier, precision and recall, and the search for an image's nearest."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import NearestNeighbors

from sgh_build.commands.evaluate.comparisons import nearest_neighbours
from sgh_build.commands.evaluate.realism import RIDGE, covered, realism, ridge_scores
from sgh_build.instruments import FEATURES
from tests.commands.evaluate.rows import featured


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_the_classifier_is_scikit_learns_but_for_scale_and_offset(random):
    train, test, weights = random.normal(size=(30, 70)), random.normal(size=(9, 70)), random.uniform(1, 3, 30)
    labels = np.arange(30) < 12
    theirs = RidgeClassifier(alpha=RIDGE).fit(train, labels, weights / weights.sum()).decision_function(test)
    assert np.diff(2 * ridge_scores(train, labels, weights, test)) == pytest.approx(np.diff(theirs))


def test_cover_agrees_with_scikit_learns_neighbours(random):
    points, others = random.normal(0.7, 1, (60, 3)), random.normal(size=(40, 3))
    radii = NearestNeighbors(n_neighbors=3).fit(others).kneighbors()[0][:, -1]
    expected = (cdist(points, others) <= radii).any(axis=1)
    assert covered(points, by=others) == expected.tolist()
    assert 0.3 < expected.mean() < 0.95


def test_an_arm_drawn_like_the_real_fields_is_not_told_apart(random):
    found = [realism(featured(random, 20, arm="a"), featured(random, 20)) for _ in range(40)]
    assert np.mean([result.auc.value for result in found]) == pytest.approx(0.5, abs=0.06)
    assert sum(result.auc.side(0.5) > 0 for result in found) <= 4
    assert np.mean([[result.precision, result.recall] for result in found], axis=0) == pytest.approx(
        0.8, abs=0.15
    )


def test_a_shifted_arm_is_told_apart(random):
    found = realism(featured(random, 20, arm="a", centre=2), featured(random, 20))
    assert (found.auc.low, found.precision, found.recall) == (1, 0, 0)


def test_a_collapsed_arm_keeps_its_precision_and_loses_its_recall(random):
    found = realism(featured(random, 20, arm="a", spread=0.05), featured(random, 20))
    assert (found.precision, found.recall) == (1, 0)


def test_knowing_a_slide_is_no_help(random):
    """Slides differ and the sides do not. Only a classifier that has seen a slide can place its fields."""

    def side(arm):
        centres = random.normal(size=(10, len(FEATURES)))
        slides = (
            featured(random, 4, arm=arm, centre=centre, spread=0.2, slide=f"{arm}{n}")
            for n, centre in enumerate(centres)
        )
        return [row for rows in slides for row in rows]

    def unnamed(rows):
        return [row.model_copy(update={"slide": ""}) for row in rows]

    trials = [(side("a"), side("")) for _ in range(10)]
    assert np.mean([realism(*trial).auc.value for trial in trials]) == pytest.approx(0.5, abs=0.15)
    assert np.mean([realism(*map(unnamed, trial)).auc.value for trial in trials]) > 0.95


def test_an_arms_mix_of_categories_does_not_give_it_away(random):
    def side(arm, first, second):
        return featured(random, first, arm=arm) + featured(random, second, arm=arm, category="y", centre=5)

    aucs = [realism(side("a", 30, 6), side("", 6, 30)).auc.value for _ in range(20)]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.1)


def test_one_slide_gives_no_classifier(random):
    assert realism(featured(random, 8, arm="a"), featured(random, 8, slide="one")).auc is None


def test_the_nearest_thumbnail_is_the_best_correlated(random):
    thumbnails = random.integers(0, 256, (25, 1024), np.uint8)
    assert (
        nearest_neighbours(thumbnails) == (np.corrcoef(thumbnails) - 2 * np.eye(25)).argmax(axis=1).tolist()
    )
