import json
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

from sgh_build.base.errors import CannotRun
from sgh_build.parts.models import ModelRef

transformers = pytest.importorskip("transformers")

import torch  # noqa: E402
from safetensors.torch import load_file, save_file  # noqa: E402

from sgh_build.parts.devices import running_on  # noqa: E402
from sgh_build.parts.encoders import Encoder  # noqa: E402
from tests.parts.tiny import PREPROCESSOR, tiny_encoder  # noqa: E402


def noise(side, count=1):
    return list(np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8))


def encoder(folder, **options):
    return Encoder(ModelRef(model=str(folder)), device="cpu", **options)


def hidden_states(folder, images, mean, std):
    pixels = torch.tensor((np.array(images) / 255 - mean) / std, dtype=torch.float32).permute(0, 3, 1, 2)
    return transformers.AutoModel.from_pretrained(folder)(pixels).last_hidden_state.detach().numpy()


@pytest.fixture
def folder(tmp_path):
    return tiny_encoder(tmp_path)


def test_an_unknown_encoder_follows_its_own_preprocessor_over_several_batches(folder):
    images = noise(28, count=20)
    expected = hidden_states(folder, images, PREPROCESSOR["image_mean"], PREPROCESSOR["image_std"])[:, 0]
    np.testing.assert_allclose(encoder(folder).embed(images), expected, atol=1e-4)


def test_midnight_joins_the_class_token_to_the_mean_patch(folder):
    (states,) = hidden_states(folder, noise(224), 0.5, 0.5)
    (row,) = encoder(folder, preset="midnight").embed(noise(224))
    np.testing.assert_allclose(row, [*states[0], *states[1:].mean(axis=0)], atol=1e-4)


def test_a_convolutional_encoder_is_pooled(folder):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1])
    model = transformers.ResNetModel(config).eval()
    model.save_pretrained(folder)
    maps = hidden_states(folder, noise(28), PREPROCESSOR["image_mean"], PREPROCESSOR["image_std"])
    np.testing.assert_allclose(encoder(folder).embed(noise(28)), maps.mean(axis=(2, 3)), atol=1e-4)


def test_sharded_weights_give_the_same_vectors(tmp_path):
    whole, sharded = tiny_encoder(tmp_path / "a"), tiny_encoder(tmp_path / "b", max_shard_size="50KB")
    assert not (sharded / "model.safetensors").exists()
    np.testing.assert_array_equal(encoder(sharded).embed(noise(28)), encoder(whole).embed(noise(28)))


def test_dinov2_small_equals_the_model_on_its_documented_input():
    expected = hidden_states(
        "facebook/dinov2-small", noise(224), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    )
    np.testing.assert_allclose(encoder("facebook/dinov2-small").embed(noise(224)), expected[:, 0], atol=1e-3)


def test_the_border_of_an_image_is_seen(folder):
    (image,) = noise(448)
    marked = image.copy()
    marked[:8] = 0
    plain, changed = encoder(folder, preset="dinov2-small").embed([image, marked])
    assert np.abs(plain - changed).max() > 1e-3


def test_missing_weights_are_refused_not_made_up(folder):
    weights = load_file(folder / "model.safetensors")
    save_file(
        {k: v.clone() for k, v in weights.items() if k != "layernorm.weight"}, folder / "model.safetensors"
    )
    with pytest.raises(CannotRun, match=r"lacks weights such as layernorm\.weight"):
        encoder(folder)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "preprocessor_config.json"])
@pytest.mark.parametrize("content", ["cut sh", "{}", "[]"])
def test_a_damaged_file_is_refused(folder, name, content):
    (folder / name).write_text(content)
    with pytest.raises(CannotRun):
        encoder(folder)


def test_a_models_own_code_is_never_run(folder):
    config = {"model_type": "bespoke", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    with pytest.raises(CannotRun, match="no code of its own"):
        encoder(folder)
    assert not (folder / "ran").exists()


def test_cuda_is_refused_where_there_is_none(folder, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(CannotRun, match="no CUDA device"):
        Encoder(ModelRef(model=str(folder)), device="cuda")


def test_threads_take_turns_on_a_gpu_and_one_may_nest_its_turns():
    gpu, inside, seen = torch.device("cuda"), [], []

    def work(number):
        with running_on(gpu, "training"), running_on(gpu, "the encoder"):
            inside.append(number)
            time.sleep(0.01)
            seen.append(len(inside))
            inside.remove(number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))
    assert seen == [1] * 8


def test_weights_that_do_not_fit_the_gpu_are_named(folder, monkeypatch):
    monkeypatch.setattr(transformers.Dinov2Model, "to", Mock(side_effect=torch.OutOfMemoryError))
    with pytest.raises(CannotRun, match=f"out of memory while loading {folder}"):
        encoder(folder)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu(folder):
    on_cuda = Encoder(ModelRef(model=str(folder)), device="cuda").embed(noise(64, count=3))
    np.testing.assert_allclose(on_cuda, encoder(folder).embed(noise(64, count=3)), atol=0.01)
