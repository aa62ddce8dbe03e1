"""The layout adapter, and its training."""

import os
import shutil

import numpy as np
import pytest
import torch
from filelock import FileLock

from sgh_build.base.errors import BadInput, CannotRun, CheckFailed
from sgh_build.generators import DIFFUSION, DiffusionParameters
from sgh_build.generators.diffusion.loading import Models
from sgh_build.generators.diffusion.networks import LayoutAdapter, PixCell, to_label_shares
from sgh_build.generators.diffusion.painting import LabelMapGuide, paint
from sgh_build.generators.diffusion.training import TrainingSettings, train_adapter
from sgh_build.parts.interfaces import Reference, Tissue
from tests.generators import tiny_models
from tests.generators.tiny_models import UM_PER_PX, cartoon_fields, generate

FIELDS = cartoon_fields(2, 128, 64)
QUICK = {"batch": 2, "learning_rate": 0.05, "checkpoint_every": 2}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_models.write_tiny_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def unbroken(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapter")
    return folder, train(tiny, folder, 6)


def train(tiny, folder, steps, progress=lambda step, loss: None, fields=FIELDS, **settings):
    settings = TrainingSettings(**QUICK | settings)
    return train_adapter(DiffusionParameters(**tiny), UM_PER_PX, fields, folder, steps, progress, settings)


def with_adapter(tiny, folder, **pin):
    return tiny | {"tokens": "procedural-layout", "adapter": {"model": str(folder), **pin}}


def test_at_full_size_it_has_8_million_parameters_and_fits_pixcell():
    with torch.device("meta"):
        denoiser = PixCell(tiny_models.PIXCELL_1024)
        adapter = LayoutAdapter(denoiser)
        latents = torch.empty(2, 16, 128, 128)
        noise = denoiser(
            latents, torch.ones(2), torch.empty(2, 16, 1536), adapter(torch.empty(2, 5, 128, 128))
        )
    assert sum(parameter.numel() for parameter in adapter.parameters()) == pytest.approx(8e6, rel=0.02)
    assert noise.shape == latents.shape


def test_working_activations_out_again_keeps_the_gradients_and_saves_memory():
    torch.manual_seed(0)
    denoiser = PixCell(tiny_models.PIXCELL_1024 | tiny_models.TINY).requires_grad_(False)
    latents, residuals = torch.randn(2, 4, 8, 8), torch.randn(2, 2, 16, 32, requires_grad=True)

    def gradient_and_bytes_kept():
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.nbytes) or x, lambda x: x):
            loss = denoiser(latents, torch.ones(2), None, residuals).square().sum()
        return torch.autograd.grad(loss, residuals)[0], sum(kept)

    gradient, kept = gradient_and_bytes_kept()
    denoiser.network.disable_gradient_checkpointing()
    plain_gradient, plain_kept = gradient_and_bytes_kept()
    assert gradient.all()
    assert torch.equal(gradient, plain_gradient)
    assert kept < plain_kept / 4


def test_the_autoencoder_takes_one_window_at_a_time(tiny, tmp_path):
    network, batches = Models(DiffusionParameters(**tiny)).autoencoder.network, []

    def note(module, inputs):
        batches.append(len(inputs[0]))

    with network.encoder.register_forward_pre_hook(note), network.decoder.register_forward_pre_hook(note):
        train(tiny, tmp_path, 1)
        generate(tiny | {"tokens": "bag", "repaints": [0.5]}, FIELDS)
    assert batches == [1] * (2 + 3 + 3)


def test_a_layout_has_five_channels_and_no_nuclei():
    cell = [[Tissue.EPITHELIAL_NUCLEUS, Tissue.EPITHELIUM], [Tissue.STROMAL_NUCLEUS, Tissue.LUMEN]]
    layout = to_label_shares(
        np.hstack([cell, [[Tissue.BACKGROUND] * 2, [Tissue.VACUOLE] * 2]]).astype(np.uint8), 2
    )
    assert layout[:, 0].T.tolist() == [[0, 0.25, 0.5, 0.25, 0], [0.5, 0, 0, 0, 0.5]]


def test_the_label_map_acts_only_once_trained_and_only_near_itself(tiny, unbroken):
    models = Models(DiffusionParameters(**with_adapter(tiny, unbroken[0]) | {"steps": 1}))
    stroma = np.full((64, 256), Tissue.STROMA, np.uint8)
    holed = stroma.copy()
    holed[:, :32] = Tissue.LUMEN

    def painted(layout):
        return paint(
            models, stroma.shape, np.zeros((7, 16, 64), np.float32), np.random.RandomState(0), None, layout
        )

    assert np.array_equal(painted(LabelMapGuide(holed, LayoutAdapter(models.denoiser))), painted(None))
    trained, _ = models.adapter(UM_PER_PX)
    changed = (painted(LabelMapGuide(holed, trained)) != painted(LabelMapGuide(stroma, trained))).any(axis=2)
    assert changed[:, :32].any()
    assert not changed[:, 96:].any()


def test_the_folder_is_a_model_that_its_digest_pins(tiny, unbroken):
    folder, trained = unbroken
    arm = with_adapter(tiny, folder, sha256=trained.sha256)
    made = generate(arm, FIELDS)
    assert DIFFUSION.create(DiffusionParameters(**arm), UM_PER_PX).models()["adapter"] == trained.sha256
    assert (made.provenance, made.donors) == ("procedural-layout", ("field-0",))
    assert (made.details["adapter_steps"], made.trained_on) == (6, ("field-0", "field-1"))
    assert not np.array_equal(made.rgb, generate(arm | {"cut": "along"}, FIELDS).rgb)
    assert not np.array_equal(made.rgb, generate(arm | {"adapter_scale": 2}, FIELDS).rgb)


def test_training_lowers_the_loss_and_leaves_the_denoiser_alone(tiny, tmp_path):
    before = generate(tiny | {"tokens": "bag"}, FIELDS).rgb
    losses = []
    train(tiny, tmp_path, 40, lambda step, loss: losses.append(loss), checkpoint_every=40)
    assert np.mean(losses[-10:]) < 0.85 * np.mean(losses[:5])
    assert np.array_equal(generate(tiny | {"tokens": "bag"}, FIELDS).rgb, before)


def test_an_interrupted_run_resumes_to_the_same_bytes(tiny, unbroken, tmp_path):
    def interrupt(step, loss):
        if step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tiny, tmp_path, 6, interrupt)
    with pytest.raises(CannotRun, match="holds none of"):
        generate(with_adapter(tiny, tmp_path), FIELDS)
    steps = []
    resumed = train(tiny, tmp_path, 6, lambda step, loss: steps.append(step), fields=FIELDS[::-1])
    assert (steps, resumed.resumed_from, resumed.sha256) == ([3, 4, 5, 6], 2, unbroken[1].sha256)


def test_a_finished_run_can_be_repeated_and_extended(tiny, unbroken, tmp_path):
    short = train(tiny, tmp_path, 3)
    early = generate(with_adapter(tiny, tmp_path), FIELDS)
    assert train(tiny, tmp_path, 3).sha256 == short.sha256
    assert train(tiny, tmp_path, 6).sha256 == unbroken[1].sha256
    late = generate(with_adapter(tiny, tmp_path), FIELDS)
    assert (early.details["adapter_steps"], late.details["adapter_steps"]) == (3, 6)


def test_a_failed_write_leaves_the_last_checkpoint(tiny, unbroken, tmp_path, monkeypatch):
    def disk_full(descriptor):
        os.ftruncate(descriptor, 100)
        raise OSError(28, "No space left on device")

    train(tiny, tmp_path, 2)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", disk_full)
        with pytest.raises(BadInput, match="No space left"):
            train(tiny, tmp_path, 6)
    resumed = train(tiny, tmp_path, 6)
    assert (resumed.resumed_from, resumed.sha256) == (2, unbroken[1].sha256)


def test_a_step_is_the_same_however_its_windows_are_batched(tiny, tmp_path):
    losses = []
    for size in (1, 2):
        train(
            tiny | {"windows_per_batch": size},
            tmp_path / str(size),
            3,
            lambda step, loss: losses.append(loss),
        )
    assert losses[:3] == pytest.approx(losses[3:], rel=1e-4)


@pytest.mark.parametrize(
    ("steps", "change", "message"),
    [
        (8, {"seed": 1}, "other settings"),
        (8, {"fields": FIELDS[:1]}, "other fields"),
        (8, {"fields": [FIELDS[0], Reference("field-1", "", FIELDS[0].pixels)]}, "other fields"),
        (4, {}, "already had 6 steps"),
        (0, {}, "1 or more"),
        (8, {"fields": cartoon_fields(1, 128, 48)}, "at least 64×64 px"),
    ],
)
def test_a_run_that_could_not_match_its_checkpoint_is_refused(tiny, unbroken, steps, change, message):
    before = {path: path.read_bytes() for path in unbroken[0].iterdir()}
    with pytest.raises(BadInput, match=message):
        train(tiny, unbroken[0], steps, **change)
    assert {path: path.read_bytes() for path in unbroken[0].iterdir()} == before


def test_a_folder_that_cannot_be_continued_is_not_overwritten(tiny, unbroken, tmp_path):
    folder = shutil.copytree(unbroken[0], tmp_path / "copy")
    with FileLock(folder / ".lock"), pytest.raises(BadInput, match="Another run"):
        train(tiny, folder, 8)
    (folder / "checkpoint.pt").write_bytes(b"half a file")
    with pytest.raises(BadInput, match="is damaged"):
        train(tiny, folder, 8)
    (folder / "checkpoint.pt").unlink()
    with pytest.raises(BadInput, match=r"no checkpoint\.pt"):
        train(tiny, folder, 8)


def test_small_fields_are_left_out_by_name(tiny, tmp_path):
    strip = Reference("strip", "", lambda: FIELDS[0].pixels()[:40])
    trained = train(tiny | {"precision": "float16"}, tmp_path, 1, fields=[strip, *FIELDS])
    assert (trained.fields, trained.too_small) == (2, ("strip",))


def test_a_run_that_diverges_publishes_nothing(tiny, tmp_path):
    with pytest.raises(CheckFailed, match="diverged"):
        train(tiny, tmp_path, 6, learning_rate=1e30)
    assert not (tmp_path / "adapter.safetensors").exists()


def test_an_adapter_for_another_denoiser_or_scale_is_refused(tiny, unbroken, tmp_path):
    arm = with_adapter(tiny, unbroken[0]) | {"transformer": tiny_models.write_transformer(tmp_path, seed=1)}
    with pytest.raises(BadInput, match=r"(?s)another `transformer`.*at 2\.0 µm/px, not 1"):
        generate(arm, FIELDS, um_per_px=1)


def test_a_damaged_adapter_is_refused(tiny, tmp_path):
    (tmp_path / "adapter.safetensors").write_bytes(b"half a file")
    with pytest.raises(CannotRun, match="is damaged"):
        generate(with_adapter(tiny, tmp_path), FIELDS)
