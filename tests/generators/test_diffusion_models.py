"""Loading the models, and sampling as the stock classes do."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, DPMSolverMultistepScheduler
from safetensors.torch import load_file, save_file

from sgh_build.base.errors import BadInput, CannotRun, CheckFailed
from sgh_build.generators import DIFFUSION, DiffusionParameters
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.generators.diffusion.loading import Models
from sgh_build.generators.diffusion.painting import paint
from sgh_build.parts.encoders import UniEncoder
from sgh_build.parts.models import ModelRef
from tests.generators import tiny_models
from tests.generators.tiny_models import UM_PER_PX, cartoon_fields, generate

FIELDS = cartoon_fields(1, 128, 64)
WEIGHTS = "diffusion_pytorch_model.safetensors"


@pytest.fixture
def tiny(tmp_path):
    return tiny_models.write_tiny_models(tmp_path) | {"tokens": "single-donor"}


def digests(arm):
    return DIFFUSION.create(DiffusionParameters(**arm), UM_PER_PX).models()


def rewrite(ref, change):
    path = Path(ref["model"], WEIGHTS)
    weights = {key: tensor.clone() for key, tensor in load_file(path).items()}
    change(weights)
    save_file(weights, path)


def side_by_side(windows):
    """Blend a row of windows that overlap by half, with a bell of an eighth of a window."""
    side = windows.shape[-1]
    bell = torch.exp(-0.5 * ((torch.arange(side) - (side - 1) / 2) / (side / 8)) ** 2)
    margins = [(n * side // 2, (len(windows) - 1 - n) * side // 2) for n in range(len(windows))]
    pad = torch.nn.functional.pad
    total = sum(pad(window * bell, margin) for window, margin in zip(windows, margins, strict=True))
    return (total / sum(pad(bell, margin) for margin in margins))[None]


def row_of_windows(canvas):
    side = canvas.shape[-2]
    return canvas[0].unfold(2, side, side // 2).permute(2, 0, 1, 3)


@torch.no_grad()
def painted_by_stock_classes(tiny, tokens, chance, start, first_steps):
    folder = Path(tiny["transformer"]["model"])
    weights = load_file(folder / WEIGHTS)
    positions, blank = (
        weights.pop("y_pos_embed.y_pos_embed"),
        weights.pop("caption_projection.uncond_embedding"),
    )
    transformer = tiny_models.stock_transformer(json.loads((folder / "config.json").read_text())).eval()
    transformer.load_state_dict(weights)
    vae = AutoencoderKL.from_pretrained(tiny["vae"]["model"], low_cpu_mem_usage=False)
    if start is not None:
        pixels = torch.tensor(start).permute(2, 0, 1)[None] / 255 * 2 - 1
        canvas = side_by_side((vae.encode(row_of_windows(pixels)).latent_dist.mean - 0.0609) * 1.5305)
    for first in first_steps:
        solver = DPMSolverMultistepScheduler()
        solver.set_timesteps(10)
        noise = torch.tensor(chance.standard_normal((1, 4, 8, 16))).float()
        signal = solver.alphas_cumprod[solver.timesteps[first]]
        canvas = noise if start is None else signal.sqrt() * canvas + (1 - signal).sqrt() * noise
        for t in solver.timesteps[first:]:
            given, free = (
                transformer(row_of_windows(canvas), condition + positions, t.expand(3)).sample[:, :4]
                for condition in (torch.tensor(tokens), blank.expand(3, -1, -1))
            )
            canvas = solver.step(side_by_side(3 * given - 2 * free), t, canvas).prev_sample
    pixels = side_by_side(vae.decode(row_of_windows(canvas) / 1.5305 + 0.0609).sample)
    return ((pixels[0].permute(1, 2, 0) + 1) / 2 * 255).clamp(0, 255).numpy()


@pytest.mark.parametrize(("repaints", "first_steps"), [((), [0]), ((0.2,), [8]), ((0.2, 0.4), [8, 6])])
def test_sampling_equals_a_plain_loop_over_the_stock_classes(tiny, repaints, first_steps):
    tokens = 10 * np.random.default_rng(0).standard_normal((3, 16, 64), np.float32)
    start = FIELDS[0].pixels() if repaints else None
    arm = tiny | {"steps": 10, "guidance": 3, "repaints": repaints, "windows_per_batch": 2}
    ours = paint(Models(DiffusionParameters(**arm)), (64, 128), tokens, np.random.RandomState(1), start)
    theirs = painted_by_stock_classes(tiny, tokens, np.random.RandomState(1), start, first_steps)
    assert np.abs(ours - theirs).max() < 0.55


def test_on_real_small_models_the_lightest_repaint_is_the_autoencoders_round_trip(tiny, tmp_path):
    arm = tiny | {
        "transformer": tiny_models.write_transformer(
            tmp_path / "for-dinov2", caption_channels=384, caption_num_tokens=4
        ),
        "vae": {"model": "stabilityai/sd-vae-ft-mse"},
        "encoder": {"model": "facebook/dinov2-small"},
        "steps": 250,
        "repaints": [0.004],
    }
    made = generate(arm, FIELDS, 64, 64, um_per_px=0.25)
    cartoon, _ = draw_cartoon("gastritis", "oblique", 0, 64, 64, 0.25)
    vae = AutoencoderKL.from_pretrained(arm["vae"]["model"], low_cpu_mem_usage=False)
    with torch.no_grad():
        round_trip = vae(torch.tensor(cartoon).permute(2, 0, 1)[None] / 127.5 - 1).sample
    expected = ((round_trip[0].permute(1, 2, 0) + 1) * 127.5).clamp(0, 255).numpy()
    assert np.abs(made.rgb - expected).mean() < 0.1 * expected.std()


def test_the_schedule_is_read_from_its_config(tiny, tmp_path):
    def with_schedule(name, **config):
        return generate(
            tiny | {"scheduler": tiny_models.write_scheduler(tmp_path / name, **config)}, FIELDS
        ).rgb

    plain = generate(tiny, FIELDS).rgb
    assert not np.array_equal(with_schedule("betas", beta_end=0.01), plain)
    assert np.array_equal(
        with_schedule("sde", algorithm_type="sde-dpmsolver++", variance_type="learned"), plain
    )
    with pytest.raises(CannotRun, match="prediction_type is v_prediction"):
        with_schedule("velocity", prediction_type="v_prediction")


def test_a_checkpoints_faults_are_all_named(tiny):
    def spoil(weights):
        weights["extra.bias"] = weights.pop("y_pos_embed.y_pos_embed")
        weights["proj_out.bias"] = torch.zeros(1)

    rewrite(tiny["transformer"], spoil)
    faults = "(?s)lacks weights: y_pos_embed.*unknown weights: extra.bias.*shaped weights: proj_out.bias"
    with pytest.raises(CannotRun, match=faults):
        generate(tiny, FIELDS)


@pytest.mark.parametrize("setting", ["qk_norm", "use_additional_conditions"])
def test_a_setting_that_would_change_the_result_is_refused(tiny, setting):
    path = Path(tiny["transformer"]["model"], "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {setting: True}))
    with pytest.raises(CannotRun, match=f"config.json .* {setting}, which PixCell does not"):
        generate(tiny, FIELDS)


@pytest.mark.parametrize(
    ("network", "batch", "advice"),
    [
        ("diffusers.models.autoencoders.vae.Decoder", 4, "in the autoencoder. Stop other"),
        ("diffusers.PixArtTransformer2DModel", 4, "in the denoiser. Lower `windows_per_batch`"),
        ("diffusers.PixArtTransformer2DModel", 1, "in the denoiser. Stop other"),
        ("transformers.Dinov2WithRegistersModel", 4, "in the encoder. Stop other"),
    ],
)
def test_running_out_of_memory_gets_only_advice_that_can_help(tiny, monkeypatch, network, batch, advice):
    monkeypatch.setattr(f"{network}.forward", Mock(side_effect=torch.OutOfMemoryError))
    with pytest.raises(CannotRun, match=advice):
        generate(tiny | {"windows_per_batch": batch}, FIELDS)


def test_an_autoencoder_with_a_missing_weight_is_refused(tiny):
    rewrite(tiny["vae"], lambda weights: weights.pop("decoder.conv_out.bias"))
    with pytest.raises(CannotRun, match=r"decoder\.conv_out\.bias"):
        generate(tiny, FIELDS)


@pytest.mark.parametrize("role", ["transformer", "vae", "encoder", "scheduler"])
def test_a_cut_off_file_is_refused(tiny, role):
    largest = max(Path(tiny[role]["model"]).iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:200])
    with pytest.raises(CannotRun, match=tiny[role]["model"]):
        generate(tiny, FIELDS)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"in_channels": 16, "out_channels": 32}, BadInput, "`vae` has 4 latent channels"),
        ({"caption_channels": 48}, BadInput, "`encoder` gives tokens of 64 numbers"),
        ({"caption_num_tokens": 1}, CannotRun, "caption_num_tokens is 1"),
    ],
)
def test_models_that_do_not_fit_together_are_refused(tiny, tmp_path, changes, error, message):
    with pytest.raises(error, match=message):
        generate(tiny | {"transformer": tiny_models.write_transformer(tmp_path / "other", **changes)}, FIELDS)


def test_values_that_are_not_finite_never_become_an_image(tiny):
    rewrite(tiny["transformer"], lambda weights: weights["proj_out.bias"].fill_(torch.inf))
    with pytest.raises(CheckFailed, match="not finite"):
        generate(tiny, FIELDS)


def test_every_missing_model_is_named(tiny, tmp_path):
    (tmp_path / "empty").mkdir()
    empty = {"model": str(tmp_path / "empty")}
    with pytest.raises(CannotRun, match=r"(?s)`vae`.*`adapter`.*train-adapter"):
        digests(tiny | {"tokens": "procedural-layout", "vae": empty, "adapter": empty})


def test_a_pin_catches_a_model_that_changed_after_it_was_loaded(tiny):
    pinned = tiny | {"transformer": tiny["transformer"] | {"sha256": digests(tiny)["transformer"]}}
    generate(pinned, FIELDS)
    path = Path(tiny["transformer"]["model"], WEIGHTS)
    before = path.stat()
    rewrite(tiny["transformer"], lambda weights: weights["proj_out.bias"].add_(1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(CannotRun, match="not the pinned model"):
        generate(pinned, FIELDS)


def test_grid_points_and_threads_share_one_copy_of_each_model(tiny):
    def loaded(seed):
        models = Models(DiffusionParameters(**tiny, seed=seed))
        return models.denoiser, models.autoencoder

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(loaded, range(8)))) == 1


class TestUni:
    def load(self, folder, weights):
        return UniEncoder(ModelRef(model=tiny_models.write_uni(folder, weights)["model"]), device="cpu")

    def test_it_gives_what_timm_gives(self, tmp_path):
        # From timm 1.0.32: vit_giant_patch14_224 with UNI2-h's settings, at this size and on these weights.
        timm = [0.47612, 0.37503, -1.74451, -1.90706, -0.94238, -0.67198, 1.17869, 0.45029]
        uni = self.load(tmp_path, tiny_models.uni_weights(width=192, depth=2))
        image = np.random.RandomState(1).randint(0, 256, (16, 16, 3)).astype(np.uint8)
        assert uni.embed([image])[0, :8] == pytest.approx(timm, abs=1e-4)

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            (lambda weights: weights.pop("blocks.0.ls2.gamma"), "lacks 'blocks.0.ls2.gamma'"),
            (
                lambda weights: weights.update({"head.bias": torch.zeros(2)}),
                "unknown weights such as head.bias",
            ),
            (lambda weights: weights.update({"norm.bias": torch.zeros(2)}), "does not hold the weights"),
            (lambda weights: weights.update({"object": Path("no tensor")}), "does not hold the weights"),
        ],
    )
    def test_other_weights_are_refused(self, tmp_path, change, message):
        weights = tiny_models.uni_weights()
        change(weights)
        with pytest.raises(CannotRun, match=message):
            self.load(tmp_path, weights)
