"""UNI2-h, whose weights have timm's keys, run by transformers' `Dinov2WithRegistersModel`.

The two classes compute the same function. Converting the keys spares users timm and torchvision.
"""

import math
import pickle
from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor
from transformers import Dinov2WithRegistersConfig, Dinov2WithRegistersModel, PreTrainedModel
from transformers.utils import logging

from sgh_build.encoders import Device, ModelRef
from sgh_build.encoders.encoder import Encoder, torch_device
from sgh_build.encoders.files import locate
from sgh_build.encoders.presets import Recipe
from sgh_build.errors import CannotRun

WEIGHTS = ("pytorch_model.bin",)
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


class Uni(Encoder):
    """Embeds an image as its class token. The sizes are read from the weights."""

    def __init__(self, ref: ModelRef, *, device: Device = "auto") -> None:
        self.device = torch_device(device)
        files = locate(ref, WEIGHTS)
        self.digest = files.digest
        try:
            model = _model(torch.load(files.folder / WEIGHTS[0], map_location="cpu", weights_only=True))
        except (pickle.UnpicklingError, EOFError, OSError, RuntimeError, KeyError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
            raise CannotRun(
                f"{ref.model} does not hold the weights of UNI2-h: {cause}. Download {WEIGHTS[0]} again."
            ) from error
        self.recipe = Recipe(size=model.config.image_size, filter="bilinear")
        self._model = model.to(self.device)


def _model(weights: Mapping[str, Tensor]) -> PreTrainedModel:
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
    converted = _converted(weights, config.num_hidden_layers)
    loaded = Dinov2WithRegistersModel.from_pretrained(
        None, config=config, state_dict=converted, dtype=torch.float32, output_loading_info=True
    )
    model, report = cast("tuple[PreTrainedModel, dict[str, set[str]]]", loaded)
    if report["missing_keys"]:  # transformers fills a missing weight with random numbers
        raise KeyError(min(report["missing_keys"]))
    return model


def _converted(weights: Mapping[str, Tensor], depth: int) -> dict[str, Tensor]:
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
