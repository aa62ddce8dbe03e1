"""A checkpoint in PixCell's layout, run by diffusers' stock `PixArtTransformer2DModel`.

PixCell (Yellapragada et al., arXiv:2506.05127) adds two tensors to that class: a table of positions, added to
the tokens, and the tokens that stand for no condition.
"""

import json
import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from diffusers.models.transformers.pixart_transformer_2d import PixArtTransformer2DModel
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from sgh_build.errors import CannotRun

WEIGHTS = "diffusion_pytorch_model.safetensors"
POSITIONS = "y_pos_embed.y_pos_embed"
UNCONDITIONAL = "caption_projection.uncond_embedding"
_KEYS_NAMED = 5
"""Enough to recognise what is wrong with a checkpoint, where another model's would list hundreds."""


class PixCell(nn.Module):
    """Predicts the noise in windows. It keeps no state between calls, so threads may share it."""

    positions: Tensor
    unconditional: Tensor

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        stock = {key: value for key, value in config.items() if not key.startswith("_")}
        tokens = stock.pop("caption_num_tokens", 1)
        # Left unset, the stock class turns these on at PixCell's size, and PixCell has no weights for them.
        stock["use_additional_conditions"] = False
        self.network: Any = PixArtTransformer2DModel(**stock)
        self.grid = math.isqrt(tokens)
        self.latents: int = self.network.config.sample_size
        self.channels: int = self.network.config.in_channels
        self.token_width: int = self.network.config.caption_channels
        if self.grid**2 != tokens or self.grid % 2 or self.latents % self.grid:
            raise ValueError(
                "windows that overlap by half need a square grid of tokens whose side is even and divides "
                f"sample_size, but caption_num_tokens is {tokens} and sample_size is {self.latents}"
            )
        self.register_buffer("positions", torch.zeros(1, tokens, self.token_width))
        self.register_buffer("unconditional", torch.zeros(tokens, self.token_width))
        for index, block in enumerate(self.network.transformer_blocks):
            block.register_forward_pre_hook(partial(_add_residual, index), with_kwargs=True)

    def forward(
        self, latents: Tensor, timesteps: Tensor, tokens: Tensor | None, residuals: Sequence[Tensor] = ()
    ) -> Tensor:
        """`tokens` is windows × grid² × width, or None for no condition. Residual i enters block i."""
        if tokens is None:
            tokens = self.unconditional.expand(len(latents), -1, -1)
        output: Tensor = self.network(
            latents,
            encoder_hidden_states=tokens + self.positions,
            timestep=timesteps,
            cross_attention_kwargs={"residuals": residuals},
        ).sample
        return output[:, : self.channels].float()  # the rest is a variance, which the solver does not use

    def checkpoint(self) -> dict[str, Tensor]:
        """The weights under PixCell's keys. They share memory with the model."""
        return {**self.network.state_dict(), POSITIONS: self.positions, UNCONDITIONAL: self.unconditional}


def _add_residual(
    index: int, block: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The stock model hands `cross_attention_kwargs` to each block, so residuals travel with their call."""
    residuals = kwargs["cross_attention_kwargs"]["residuals"]
    if index < len(residuals):
        args = (args[0] + residuals[index], *args[1:])
    return args, {**kwargs, "cross_attention_kwargs": None}


def load_pixcell(folder: Path, name: str) -> PixCell:
    """Load strictly: a tensor that is skipped or left random would give wrong images with no error."""
    try:
        model = PixCell(json.loads((folder / "config.json").read_bytes()))
        weights = load_file(folder / WEIGHTS)
    except (OSError, ValueError, TypeError, NotImplementedError, SafetensorError) as error:
        raise CannotRun(
            f"{name} cannot be used as `transformer`: {error}. Name a model in PixCell-1024's layout."
        ) from error
    expected = model.checkpoint()
    faults = {
        "lacks": expected.keys() - weights.keys(),
        "has unknown": weights.keys() - expected.keys(),
        "has wrongly shaped": {
            k for k in expected.keys() & weights.keys() if expected[k].shape != weights[k].shape
        },
    }
    if problems := [f"{name} {fault} weights: {_listed(keys)}." for fault, keys in faults.items() if keys]:
        raise CannotRun(*problems, "Set `transformer` to a complete model in PixCell-1024's layout.")
    for key, tensor in expected.items():
        tensor.copy_(weights[key])
    return model.eval().requires_grad_(False)


def _listed(keys: set[str]) -> str:
    more = len(keys) - _KEYS_NAMED
    return ", ".join(sorted(keys)[:_KEYS_NAMED]) + (f" and {more} more" if more > 0 else "")
