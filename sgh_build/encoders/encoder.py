"""Turns images into feature vectors with a Hugging Face `AutoModel`."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors import SafetensorError
from transformers import AutoModel, PreTrainedModel
from transformers.utils import logging

from sgh_build.encoders import Device, ModelRef
from sgh_build.encoders.files import locate
from sgh_build.encoders.presets import PRESETS, PresetName, Recipe, preset_named
from sgh_build.errors import CannotRun
from sgh_build.parts.interfaces import Rgb

BATCH = 16
"""Images in one forward pass: few enough for a giant vision transformer on a small GPU."""


class Encoder:
    """A loaded image encoder. `preset` says what a folder holds; a hub name is recognised without it."""

    def __init__(self, ref: ModelRef, *, preset: PresetName | None = None, device: Device = "auto") -> None:
        self.device = torch_device(device)
        files = locate(ref)
        self.digest = files.digest
        preset = preset or preset_named(ref.model)
        self.recipe = PRESETS[preset].recipe if preset else _own_recipe(ref, files.folder)
        self._model = _load(ref, files.folder).to(self.device)

    def embed(self, images: Sequence[Rgb]) -> NDArray[np.float32]:
        """One row for each of one or more images, of any size. The rows are not normalised."""
        batches = [images[start : start + BATCH] for start in range(0, len(images), BATCH)]
        with torch.inference_mode():
            rows = [self._features(pixel_values(batch, self.recipe).to(self.device)) for batch in batches]
        return torch.cat(rows).cpu().numpy()

    def _features(self, pixels: torch.Tensor) -> torch.Tensor:
        hidden: torch.Tensor = self._model(pixel_values=pixels).last_hidden_state
        if hidden.ndim == 4:  # a convolutional encoder has a map of channels, and no class token
            return hidden.mean(dim=(2, 3))
        if self.recipe.joins_patch_mean:
            return torch.cat([hidden[:, 0], hidden[:, 1:].mean(dim=1)], dim=1)
        return hidden[:, 0]


def torch_device(device: Device) -> torch.device:
    available = torch.cuda.is_available()
    if device == "cuda" and not available:
        raise CannotRun("`device` is cuda, but torch finds no CUDA device. Set it to cpu or auto.")
    return torch.device("cuda" if available and device != "cpu" else "cpu")


def pixel_values(images: Sequence[Rgb], recipe: Recipe) -> torch.Tensor:
    """Resized and normalised model input, of shape images × 3 × size × size."""
    resample = Image.Resampling[recipe.filter.upper()]
    resized = np.array([Image.fromarray(rgb).resize((recipe.size, recipe.size), resample) for rgb in images])
    normalised = (resized / 255 - recipe.mean) / recipe.std
    return torch.from_numpy(normalised.astype(np.float32)).permute(0, 3, 1, 2)


def _own_recipe(ref: ModelRef, folder: Path) -> Recipe:
    try:
        config = json.loads((folder / "preprocessor_config.json").read_bytes())
        size = config.get("crop_size") or config["size"]
        normalises = config.get("do_normalize", True)
        return Recipe(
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
