"""The instruments that need no segmentation, against answers worked out another way."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import color

from sgh_build.instruments import LIGHT, SEAMS, SIMILARITY, TONE
from sgh_build.parts.interfaces import Missing
from tests.instruments.phantoms import glands, measure


def texture(height, width, sigma=2.0, seed=0):
    noise = np.random.default_rng(seed).normal(size=(height, width, 3))
    smooth = ndimage.gaussian_filter(noise, (sigma, sigma, 0), mode="wrap")
    return np.clip(150 + 25 * smooth / smooth.std(), 0, 255).astype(np.uint8)


def ssim(first, second):
    return SIMILARITY.create(SIMILARITY.parameters(), 0.25).compare(first, second)["ssim"]


def test_pale_means_pale_in_all_three_channels():
    rgb = np.zeros((40, 100, 3), np.uint8)
    rgb[:, :30], rgb[:, 30:60] = 200, (255, 199, 255)
    assert measure(TONE, rgb)["pale_fraction"] == 0.3


def test_detail_is_the_mean_absolute_laplacian():
    rgb = texture(100, 120, 0.7)
    grey = np.asarray(Image.fromarray(rgb).convert("L"), float)
    assert measure(TONE, rgb)["detail"] == pytest.approx(
        abs(ndimage.laplace(grey, mode="mirror")).mean(), 1e-3
    )


@pytest.mark.parametrize(("turns", "seamed", "clean"), [(0, "x", "y"), (1, "y", "x")])
def test_a_seam_shows_in_its_direction_and_not_in_the_null(turns, seamed, clean):
    rgb = np.hstack([texture(600, 512, seed=1), texture(600, 512, seed=2)])
    values = measure(SEAMS, np.ascontiguousarray(np.rot90(rgb, turns)))
    assert values["seam_ratio"] == values[f"seam_ratio_{seamed}"] > 2
    assert values[f"seam_ratio_{clean}"] == pytest.approx(1, abs=0.2)
    assert values["seam_null"] == pytest.approx(1, abs=0.2)


def test_blocks_of_eight_pixels_are_no_seam():
    rgb = texture(64, 64, 0.5).repeat(8, axis=0).repeat(8, axis=1)
    assert measure(SEAMS, rgb)["seam_ratio"] == pytest.approx(1, abs=0.3)


def test_seams_are_looked_for_at_the_period():
    rgb = np.hstack([texture(200, 100, seed=1), texture(200, 100, seed=2)])
    assert "period of 256" in measure(SEAMS, rgb)["seam_ratio"].reason
    assert measure(SEAMS, rgb, period_px=100)["seam_ratio"] > 2


def test_highlights_follow_cie_lightness():
    rgb = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)
    expected = (color.rgb2lab(rgb)[..., 0] >= 70).mean()
    assert measure(LIGHT, rgb)["highlight_mass"] == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize("sigma_cells", [1, 4])
def test_persistence_is_the_autocorrelation_of_smoothed_noise(sigma_cells):
    rgb = texture(400, 400, sigma_cells).repeat(2, axis=0).repeat(2, axis=1)
    expected = np.exp(-(np.array([1, 2, 4, 8, 12, 16]) ** 2) / (4 * sigma_cells**2)).mean()
    values = measure(LIGHT, rgb, cell_um=1.0)
    assert [values["persistence_u"], values["persistence_v"]] == pytest.approx([expected] * 2, abs=0.04)


def test_persistence_needs_room_for_its_longest_lag():
    assert "16 cells" in measure(LIGHT, texture(100, 400))["persistence_u"].reason


def test_ssim_is_one_for_twins_and_near_zero_for_strangers():
    rgb = glands()[0]
    assert ssim(rgb, rgb.copy()) == pytest.approx(1)
    assert ssim(texture(200, 200, 0.5, 1), texture(200, 200, 0.5, 2)) == pytest.approx(0, abs=0.15)


def test_ssim_ignores_what_is_finer_than_1024_px_across():
    rgb = texture(64, 2048)
    checked = rgb + 12 * (np.indices(rgb.shape[:2]).sum(axis=0) % 2).astype(np.uint8)[..., None]
    assert ssim(rgb, checked) > 0.99
    assert ssim(rgb[:, :1024], checked[:, :1024]) < 0.95


def test_ssim_of_unlike_or_tiny_sizes_is_missing():
    rgb = texture(40, 40)
    assert isinstance(ssim(rgb, rgb[:20]), Missing)
    assert isinstance(ssim(rgb[:1, :1], rgb[:1, :1]), Missing)
