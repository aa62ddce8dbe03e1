"""Image encoders, which turn images into feature vectors: any Hugging Face `AutoModel`, and UNI2-h."""

import json
import math
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, cast

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor
from transformers import AutoModel, Dinov2WithRegistersConfig, Dinov2WithRegistersModel, PreTrainedModel
from transformers.utils import logging

from sgh_build.base.errors import CannotRun
from sgh_build.parts.devices import moved_to, running_on, torch_device
from sgh_build.parts.interfaces import Rgb
from sgh_build.parts.model_files import SAFETENSORS, ModelFiles, locate
from sgh_build.parts.models import (
    PRESETS,
    Device,
    ModelRef,
    Preprocessing,
    PresetName,
    loaded_once,
    preset_named,
)

BATCH = 16
"""Images in one forward pass: few enough for a giant vision transformer on a small GPU."""

UNI_WEIGHTS = ("pytorch_model.bin",)
"""The file that holds UNI2-h."""
_HEAD_WIDTH = 64
"""The one size that the weights' shapes do not show: UNI2-h has 24 heads in a width of 1536."""

_RENAMED = {
    "cls_token": "embeddings.cls_token",
    "reg_token": "embeddings.register_tokens",
    "patch_embed.proj.weight": "embeddings.patch_embeddings.projection.weight",
    "patch_embed.proj.bias": "embeddings.patch_embeddings.projection.bias",
    "norm.weight": "layernorm.weight",
    "norm.bias": "layernorm.bias",
}
_LAYERS_OF_A_BLOCK = {
    "norm1": "norm1",
    "attn.proj": "attention.output.dense",
    "norm2": "norm2",
    "mlp.fc1": "mlp.weights_in",
    "mlp.fc2": "mlp.weights_out",
}
"""To the names in published DINOv2 checkpoints, which transformers reads whatever it calls its modules."""


class Encoder:
    """A loaded image encoder. `preset` says what a folder holds; a hub name is recognised without it."""

    def __init__(self, ref: ModelRef, *, preset: PresetName | None = None, device: Device = "auto") -> None:
        self.device = torch_device(device)
        files = locate(ref)
        self.digest = files.digest
        preset = preset or preset_named(ref.model)
        self.recipe = PRESETS[preset].recipe if preset else _preprocessing_of(ref, files.folder)
        self._model = moved_to(self.device, _load(ref, files.folder), ref.model)

    def embed(self, images: Sequence[Rgb]) -> NDArray[np.float32]:
        """One row for each of one or more images, of any size. The rows are not normalised."""
        batches = [images[start : start + BATCH] for start in range(0, len(images), BATCH)]
        return np.concatenate([self._embed_batch(pixel_values(batch, self.recipe)) for batch in batches])

    def _embed_batch(self, pixels: Tensor) -> NDArray[np.float32]:
        with running_on(self.device, "the encoder"), torch.inference_mode():
            # A copy, since a class token is a view that would keep all the other tokens in memory.
            return self._features(pixels.to(self.device)).cpu().numpy().copy()

    def _features(self, pixels: torch.Tensor) -> torch.Tensor:
        hidden: torch.Tensor = self._model(pixel_values=pixels).last_hidden_state
        if hidden.ndim == 4:  # a convolutional encoder has a map of channels, and no class token
            return hidden.mean(dim=(2, 3))
        if self.recipe.joins_patch_mean:
            return torch.cat([hidden[:, 0], hidden[:, 1:].mean(dim=1)], dim=1)
        return hidden[:, 0]


def shared_encoder(
    ref: ModelRef, preset: PresetName | Literal["uni2-h"] | None = None, device: Device = "auto"
) -> Encoder:
    """Return the process's one copy of an encoder, which is loaded when it is first asked for."""
    files = locate(ref, UNI_WEIGHTS if preset == "uni2-h" else SAFETENSORS)
    return _encoder(ref.plain(), files, preset, device)


@loaded_once()
def _encoder(
    ref: ModelRef, files: ModelFiles, preset: PresetName | Literal["uni2-h"] | None, device: Device
) -> Encoder:
    """`files` is only part of the cache's key, so that a folder that has changed is loaded anew."""
    if preset == "uni2-h":
        return UniEncoder(ref, device=device)
    return Encoder(ref, preset=preset, device=device)


def pixel_values(images: Sequence[Rgb], recipe: Preprocessing) -> torch.Tensor:
    """Resized and normalised model input, of shape images × 3 × size × size."""
    resample = Image.Resampling[recipe.filter.upper()]
    resized = np.array([Image.fromarray(rgb).resize((recipe.size, recipe.size), resample) for rgb in images])
    normalised = (resized / 255 - recipe.mean) / recipe.std
    return torch.from_numpy(normalised.astype(np.float32)).permute(0, 3, 1, 2)


def _preprocessing_of(ref: ModelRef, folder: Path) -> Preprocessing:
    try:
        config = json.loads((folder / "preprocessor_config.json").read_bytes())
        size = config.get("crop_size") or config["size"]
        normalises = config.get("do_normalize", True)
        return Preprocessing(
            size=size if isinstance(size, int) else size.get("height") or size["shortest_edge"],
            filter="bicubic" if config.get("resample") == Image.Resampling.BICUBIC else "bilinear",
            mean=tuple(config["image_mean"]) if normalises else (0, 0, 0),
            std=tuple(config["image_std"]) if normalises else (1, 1, 1),
        )
    except (OSError, ValueError, KeyError, AttributeError, TypeError) as error:
        raise CannotRun(
            f"{ref.model} has no preprocessor_config.json that gives size, image_mean and image_std. "
            f"Add one, or set `preset` if the model is one of {', '.join(PRESETS)}."
        ) from error


def _load(ref: ModelRef, folder: Path) -> PreTrainedModel:
    logging.disable_progress_bar()
    model: PreTrainedModel
    try:
        model, report = AutoModel.from_pretrained(
            folder,
            dtype=torch.float32,
            trust_remote_code=False,
            use_safetensors=True,
            output_loading_info=True,
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise CannotRun(
            f"transformers cannot load {ref.model}: {str(error).splitlines()[0]} "
            "Name a complete model that needs no code of its own."
        ) from error
    # transformers fills a missing weight with random numbers. The pooler's output is never read.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise CannotRun(f"{ref.model} lacks weights such as {missing[0]}. Name a complete model.")
    if model.main_input_name != "pixel_values":
        raise CannotRun(f"{ref.model} is not an image encoder. Name one, such as facebook/dinov2-small.")
    return model


class UniEncoder(Encoder):
    """UNI2-h, which embeds an image as its class token. The sizes are read from the weights.

    Its weights have timm's keys, and are run by transformers' `Dinov2WithRegistersModel`, which computes the
    same function. Converting the keys spares users timm and torchvision.
    """

    def __init__(self, ref: ModelRef, *, device: Device = "auto") -> None:
        self.device = torch_device(device)
        files = locate(ref, UNI_WEIGHTS)
        self.digest = files.digest
        try:
            model = _uni_model(
                torch.load(files.folder / UNI_WEIGHTS[0], map_location="cpu", weights_only=True)
            )
        except (pickle.UnpicklingError, EOFError, OSError, RuntimeError, KeyError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
            raise CannotRun(
                f"{ref.model} does not hold the weights of UNI2-h: {cause}. Download {UNI_WEIGHTS[0]} again."
            ) from error
        self.recipe = Preprocessing(size=model.config.image_size, filter="bilinear")
        self._model = moved_to(self.device, model, ref.model)


def _uni_model(weights: Mapping[str, Tensor]) -> PreTrainedModel:
    width, _, patch, _ = weights["patch_embed.proj.weight"].shape
    config = Dinov2WithRegistersConfig(
        hidden_size=width,
        num_hidden_layers=sum(key.endswith(".norm1.weight") for key in weights),
        num_attention_heads=width // _HEAD_WIDTH,
        patch_size=patch,
        image_size=patch * math.isqrt(weights["pos_embed"].shape[1]),
        num_register_tokens=weights["reg_token"].shape[1],
        use_swiglu_ffn=True,
    )
    logging.disable_progress_bar()
    converted = _with_dinov2_keys(weights, config.num_hidden_layers)
    loaded = Dinov2WithRegistersModel.from_pretrained(
        None, config=config, state_dict=converted, dtype=torch.float32, output_loading_info=True
    )
    model, report = cast("tuple[PreTrainedModel, dict[str, set[str]]]", loaded)
    if report["missing_keys"]:  # transformers fills a missing weight with random numbers
        raise KeyError(min(report["missing_keys"]))
    return model


def _with_dinov2_keys(weights: Mapping[str, Tensor], depth: int) -> dict[str, Tensor]:
    left = dict(weights)
    converted = {new: left.pop(old) for old, new in _RENAMED.items()}
    # UNI2-h adds no position to its class token, and is never given masked patches.
    positions = left.pop("pos_embed")
    converted["embeddings.position_embeddings"] = torch.cat(
        [torch.zeros_like(positions[:, :1]), positions], 1
    )
    converted["embeddings.mask_token"] = torch.zeros_like(positions[:, 0])
    for index in range(depth):
        old, new = f"blocks.{index}", f"encoder.layer.{index}"
        for number in (1, 2):
            converted[f"{new}.layer_scale{number}.lambda1"] = left.pop(f"{old}.ls{number}.gamma")
        for kind in ("weight", "bias"):
            for theirs, ours in _LAYERS_OF_A_BLOCK.items():
                converted[f"{new}.{ours}.{kind}"] = left.pop(f"{old}.{theirs}.{kind}")
            thirds = left.pop(f"{old}.attn.qkv.{kind}").chunk(3)
            for name, third in zip(("query", "key", "value"), thirds, strict=True):
                converted[f"{new}.attention.attention.{name}.{kind}"] = third
    if left:
        raise ValueError(f"it has unknown weights such as {min(left)}")
    return converted
