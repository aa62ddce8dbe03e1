"""The instruments on real H&E, against people's annotations. The benchmarks do the same on more fields."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import mean
from scipy.stats import spearmanr

from benchmarks import nuclei
from benchmarks.instruments import change, faded, measure, rescaled
from benchmarks.instruments_envelope import spoiled
from benchmarks.nuclei_truth import f1_scores, half, outlines
from benchmarks.real import index, pixels
from sgh_build.instruments import ENVELOPE

pytestmark = pytest.mark.usefixtures("real")


def test_the_scoring_counts_a_split_and_a_miss():
    truth = np.zeros((10, 30), int)
    truth[:, :10], truth[:, 20:] = 1, 2
    found = np.zeros_like(truth)
    found[:7, :10], found[7:, :10], found[:2, 12:15] = 1, 2, 3
    assert f1_scores(truth, truth) == (1, 1)
    assert f1_scores(found, truth) == (0.4, 0.4)


def test_nuclei_match_the_outlines_of_the_half_that_was_not_tuned_on():
    rows = half("monuseg", "judge")
    scores = [
        f1_scores(labels, outlines(row)) for (labels, _), row in zip(nuclei.ours(rows), rows, strict=True)
    ]
    assert np.all(np.mean(scores, axis=0) >= (0.80, 0.60))


def test_counts_follow_the_marked_cells():
    rows = index("ocelot")
    results = nuclei.ours(rows)
    assert spearmanr([count for _, count in results], [int(row["nuclei_count"]) for row in rows])[0] >= 0.88
    assert nuclei.count_error(results, rows) <= 0.15


@pytest.mark.parametrize("number", [4, 12, 22])
def test_fading_moves_neither_rings_nor_nuclei(number):
    row = index("ocelot_stomach_wide")[number]
    rgb = pixels(row["path"])[:600, :600]
    before, after = (measure(image, float(row["um_per_px"])) for image in (rgb, faded(rgb)))
    assert after["ring_fraction"] == pytest.approx(before["ring_fraction"], abs=0.05)
    assert change(before["nuclei_per_mm2"], after["nuclei_per_mm2"]) <= 0.05


def test_halving_the_resolution_keeps_the_density():
    for row in half("monuseg", "judge")[:6]:
        rgb = pixels(row["path"])
        fine, coarse = measure(rgb, 0.25), measure(rescaled(rgb, 0.25, 0.5), 0.5)
        assert change(fine["nuclei_per_mm2"], coarse["nuclei_per_mm2"]) <= 0.05


def test_the_envelope_puts_spoiled_fields_further_out_than_the_real_one():
    rows = [row for row in index("ocelot") if row["category"] == "stomach"]
    train = [measure(pixels(row["path"]), 0.194) for row in rows if row["slide"] != rows[-1]["slide"]]
    envelope = ENVELOPE.create(ENVELOPE.parameters(), 0.194)
    fit, rgb = envelope.fit(train[:24], []), pixels(rows[-1]["path"])
    versions = spoiled(rgb, np.random.default_rng(0)) | {"real": rgb}
    distances = {
        kind: envelope.apply(fit, measure(image, 0.194))[0]["envelope_d"] for kind, image in versions.items()
    }
    assert "the image lacks" in distances.pop("blank").reason
    assert min(distances, key=distances.get) == "real"


def test_white_padding_is_not_taken_for_the_slides_glass():
    rgb = pixels(index("ocelot_stomach_wide")[4]["path"])[:600, :600]
    padded = np.pad(rgb, ((0, 0), (0, 40), (0, 0)), constant_values=255)
    before, after = (measure(image, 0.78)["ring_fraction"] for image in (rgb, padded))
    assert after == pytest.approx(before, abs=0.05)


def test_clear_holes_in_eosin_are_no_nuclei():
    (row,) = (row for row in index("monuseg") if row["nuclei_count"] == "354")
    rgb = pixels(row["path"])
    ((labels, _),) = nuclei.ours([row])
    assert max(mean(rgb[..., 1], labels, np.unique(labels)[1:])) < 220


def test_a_slightly_soft_scan_keeps_its_density():
    moves = []
    for row in index("ocelot")[::6]:
        fine = rescaled(pixels(row["path"]), float(row["um_per_px"]), 0.25)
        soft = rescaled(fine, 0.25, 0.5, Image.Resampling.BILINEAR)
        moves.append(measure(soft, 0.5)["nuclei_per_mm2"] / measure(fine, 0.25)["nuclei_per_mm2"] - 1)
    assert abs(np.mean(moves)) < 0.02
