"""What the instruments say of images that are not H&E."""

from functools import partial

import numpy as np
import pytest
from skimage.data import immunohistochemistry

from benchmarks import plausibility_truth as truth
from benchmarks.real import pixels
from sgh_build.instruments import LIGHT, LUMEN_LAYOUT, SEAMS, TISSUE, TONE
from sgh_build.instruments.pixels import other_stain
from tests.instruments.phantoms import glands, measure, scattered
from tests.pipeline.checks.newcomer import built, start
from tests.projects import run, texture

RGB, LABELS = glands()
OTHERS = {
    "grey": truth.greyscale(RGB),
    "real DAB": immunohistochemistry()[:400, :420],
    "compressed DAB": truth.compressed(truth.restained(RGB, "cytoplasmic DAB"), 80),
    "no eosin": truth.restained(RGB, "haematoxylin alone"),
    "half blue": np.vstack([RGB[:200], RGB[200:, :, [1, 0, 2]]]),
}


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.parametrize("part", [TISSUE, LUMEN_LAYOUT], ids=lambda part: part.name)
def test_a_metric_that_needs_h_and_e_says_so(part, name):
    values = measure(part, OTHERS[name], label_map=LABELS)
    assert len(values) == len(part.metrics)
    assert all(value.reason.startswith("it needs H&E") for value in values.values())


def test_a_greyscale_image_keeps_the_metrics_that_need_no_colour():
    grey = OTHERS["grey"]
    assert measure(TONE, grey)["detail"] == pytest.approx(measure(TONE, RGB)["detail"], rel=0.001)
    assert measure(SEAMS, grey) == pytest.approx(measure(SEAMS, RGB), rel=0.01)
    light = measure(LIGHT, grey)
    # L* is 70 at a grey level of 171.1.
    assert light["highlight_mass"] == pytest.approx(np.mean(grey >= 172))
    assert "needs colour" in light["persistence_u"].reason


def test_h_and_e_without_glass_or_with_a_black_border_is_h_and_e():
    assert not other_stain(scattered())
    assert not other_stain(np.pad(RGB, ((300, 300), (0, 0), (0, 0))))


@pytest.mark.parametrize(
    "change",
    [
        np.asarray,
        partial(truth.faded, left=0.3),
        lambda rgb: truth.as_bytes(rgb * np.float32((1, 0.97, 0.88))),
    ],
    ids=["as it is", "faded", "yellowed"],
)
def test_real_h_and_e_is_recognised(real, change):
    rows = [row for dataset in ("ocelot", "ebhi_seg") for row in truth.half(dataset, "tune")[::5]]
    assert [row["file"] for row in rows if other_stain(change(pixels(row["path"])[:512, :512]))] == []


@pytest.mark.parametrize(
    "change", [truth.greyscale, partial(truth.restained, stain="nuclear DAB")], ids=["grey", "DAB"]
)
def test_a_study_that_init_ranks_by_the_envelope_builds_and_verifies(change, tmp_path):
    references, candidates = (
        {f"{name}-{seed}": change(texture(seed)) for seed in seeds}
        for name, seeds in (("real", range(6)), ("made", (10, 11)))
    )
    manifest = start(tmp_path, references, candidates, "--count", 2)
    assert "\n    - {by: envelope_d" in manifest.read_text()
    assert len(built(manifest)["finals"]) == 2
    assert run("verify", manifest).code == 0
