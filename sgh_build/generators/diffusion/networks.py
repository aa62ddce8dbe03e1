"""The three networks: PixCell's denoiser, its autoencoder, and the adapter that follows a label map."""

import inspect
import json
import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from diffusers.models.transformers.pixart_transformer_2d import PixArtTransformer2DModel
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from sgh_build.base.errors import CannotRun
from sgh_build.base.text import listed
from sgh_build.generators.diffusion.tokens import label_shares
from sgh_build.parts.devices import running_on
from sgh_build.parts.interfaces import LabelMap, Rgb, Tissue

DENOISER_WEIGHTS = "diffusion_pytorch_model.safetensors"
_POSITIONS = "y_pos_embed.y_pos_embed"
_UNCONDITIONAL = "caption_projection.uncond_embedding"
_UNREAD_SETTINGS = (
    "double_self_attention",
    "num_vector_embeds",
    "only_cross_attention",
    "use_linear_projection",
)
"""The hosted config has these, from an older class of diffusers. PixCell's own class never reads them."""
_KEYS_NAMED = 5
"""Enough to recognise what is wrong with a checkpoint, where another model's would list hundreds."""

ADAPTER_WEIGHTS = "adapter.safetensors"
_CHANNELS = (
    (Tissue.BACKGROUND,),
    (Tissue.LUMEN,),
    (Tissue.EPITHELIUM, Tissue.EPITHELIAL_NUCLEUS),
    (Tissue.STROMA, Tissue.STROMAL_NUCLEUS),
    (Tissue.VACUOLE,),
)
"""Nuclei count as the tissue around them: the denoiser places them better than a cartoon does."""
_MIN_WIDTH = 32
_RECORD = "sgh-build"


class PixCell(nn.Module):
    """A PixCell checkpoint, run by diffusers' stock `PixArtTransformer2DModel`. It predicts noise in windows.

    PixCell (Yellapragada et al., arXiv:2506.05127) adds two tensors to that class: a table of positions,
    added to the tokens, and the tokens that stand for no condition. It keeps no state between calls, so
    threads may share it.
    """

    positions: Tensor
    unconditional: Tensor

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.network: Any = PixArtTransformer2DModel(**_stock_settings(config))
        tokens = config.get("caption_num_tokens", 1)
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
        # Training keeps each block's input, and works its activations out again for the gradients.
        self.network.enable_gradient_checkpointing()

    def forward(
        self, latents: Tensor, timesteps: Tensor, tokens: Tensor | None, residuals: Sequence[Tensor] = ()
    ) -> Tensor:
        """Predict the noise in `latents`, which are windows × channels × height × width.

        `tokens` is windows × grid² × width, or None for no condition. Residual i enters block i.
        """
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
        """Return the weights under PixCell's keys. They share memory with the model."""
        return {**self.network.state_dict(), _POSITIONS: self.positions, _UNCONDITIONAL: self.unconditional}


def _stock_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the stock class's arguments. Raises `ValueError` for a setting that it cannot follow."""
    left_out = (*_UNREAD_SETTINGS, "caption_num_tokens")
    stock = {key: value for key, value in config.items() if not key.startswith("_") and key not in left_out}
    if unknown := stock.keys() - inspect.signature(PixArtTransformer2DModel).parameters.keys():
        raise ValueError(f"its config.json sets {listed(sorted(unknown))}, which PixCell does not have")
    if stock.get("use_additional_conditions"):
        raise ValueError("its config.json turns on use_additional_conditions, which PixCell does not use")
    # Left unset, the stock class turns these on at PixCell's size, and PixCell has no weights for them.
    return {**stock, "use_additional_conditions": False}


def _add_residual(
    index: int, block: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Add a block's residual to its input.

    The stock model hands `cross_attention_kwargs` to each block, so residuals travel with their call. It
    does so by position when it trains, and by name otherwise.
    """
    given = inspect.signature(block.forward).bind(*args, **kwargs).arguments
    residuals = given.pop("cross_attention_kwargs")["residuals"]
    if index < len(residuals):
        given["hidden_states"] = given["hidden_states"] + residuals[index]
    return (), given


def load_pixcell(folder: Path, name: str) -> PixCell:
    """Load strictly: a tensor that is skipped or left random would give wrong images with no error."""
    try:
        model = PixCell(json.loads((folder / "config.json").read_bytes()))
        weights = load_file(folder / DENOISER_WEIGHTS)
    except (OSError, ValueError, TypeError, AttributeError, NotImplementedError, SafetensorError) as error:
        raise CannotRun(
            f"{name} cannot be used as `transformer`: {error}. Name a model in PixCell-1024's format."
        ) from error
    expected = model.checkpoint()
    faults = {
        "lacks": expected.keys() - weights.keys(),
        "has unknown": weights.keys() - expected.keys(),
        "has wrongly shaped": {
            key for key in expected.keys() & weights.keys() if expected[key].shape != weights[key].shape
        },
    }
    if problems := [
        f"{name} {fault} weights: {listed(sorted(keys), most=_KEYS_NAMED)}."
        for fault, keys in faults.items()
        if keys
    ]:
        raise CannotRun(*problems, "Set `transformer` to a complete model in PixCell-1024's format.")
    for key, tensor in expected.items():
        tensor.copy_(weights[key])
    return model.eval().requires_grad_(False)


class Autoencoder(nn.Module):
    """Converts between pixels, from −1 to 1, and latents. Both are windows × channels × height × width."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        network.enable_slicing()  # One window at a time: at 1024 px, each takes gigabytes.
        self.channels: int = network.config.latent_channels
        self.reduction: int = 2 ** (len(network.config.block_out_channels) - 1)
        self._shift: float = network.config.shift_factor or 0
        self._scale: float = network.config.scaling_factor

    def encode(self, pixels: Tensor) -> Tensor:
        with running_on(pixels.device, "the autoencoder"):
            encoded: Tensor = self.network.encode(pixels).latent_dist.mode()
        return (encoded - self._shift) * self._scale

    def decode(self, latents: Tensor) -> Tensor:
        with running_on(latents.device, "the autoencoder"):
            pixels: Tensor = self.network.decode(latents / self._scale + self._shift).sample
        return pixels


def load_autoencoder(folder: Path, name: str) -> Autoencoder:
    way_out = "Set `vae` to a complete AutoencoderKL."
    try:
        network, report = AutoencoderKL.from_pretrained(
            folder, use_safetensors=True, low_cpu_mem_usage=False, output_loading_info=True
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise CannotRun(f"diffusers cannot load {name}: {str(error).splitlines()[0]} {way_out}") from error
    if report["missing_keys"]:  # diffusers fills a missing weight with random numbers
        raise CannotRun(f"{name} lacks weights such as {min(report['missing_keys'])}. {way_out}")
    return Autoencoder(network).eval().requires_grad_(False)


def to_pixels(rgb: NDArray[np.uint8]) -> Tensor:
    """Convert one uint8 image or a stack to float32 from −1 to 1, with the channels ahead of the rows."""
    return torch.from_numpy(rgb.astype(np.float32) / 127.5 - 1).movedim(-1, -3).contiguous()


def to_rgb(pixels: Tensor) -> Rgb:
    """Undo `to_pixels`, rounding and clipping to uint8."""
    levels = ((pixels + 1) * 127.5).round().clamp(0, 255)
    return levels.to(torch.uint8).movedim(-3, -1).contiguous().cpu().numpy()


class AdapterRecord(BaseModel):
    """How an adapter was trained. It is stored in the header of the weights, so their digest covers it."""

    model_config = ConfigDict(frozen=True)

    models: dict[str, str]
    """The digest of each frozen model, by role."""
    um_per_px: float
    fields: dict[str, str]
    """The digest of each training field's pixels, by name."""
    settings: dict[str, float | int | str]
    steps: int


class LayoutAdapter(nn.Module):
    """A small network that makes the frozen denoiser follow a label map.

    Like T2I-Adapter (Mou et al., arXiv:2302.08453), it sees the map alone. It gives a residual for the
    hidden states of each block in the first half of the denoiser.
    """

    def __init__(self, denoiser: PixCell) -> None:
        super().__init__()
        hidden, config = denoiser.network.inner_dim, denoiser.network.config
        width = max(hidden // 4, _MIN_WIDTH)
        self.stem = nn.Sequential(
            _convolution(len(_CHANNELS), width),
            nn.SiLU(),
            nn.Conv2d(width, width, config.patch_size, stride=config.patch_size),
        )
        self.body = nn.ModuleList(
            nn.Sequential(nn.SiLU(), _convolution(width, width), nn.SiLU(), _convolution(width, width))
            for _ in range(2)
        )
        self.outputs = nn.ModuleList(nn.Linear(width, hidden) for _ in range((config.num_layers + 1) // 2))
        for parameter in self.outputs.parameters():  # so that training starts from the denoiser as it is
            nn.init.zeros_(parameter)

    def forward(self, label_maps: Tensor, scale: float = 1) -> list[Tensor]:
        features = self.stem(label_maps)
        for block in self.body:
            features = features + block(features)
        sequence = features.flatten(2).transpose(1, 2)
        return [output(sequence) * scale for output in self.outputs]


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    # Zeros beyond the edge would mark the border of every window.
    return nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="replicate")


def to_label_shares(label_map: LabelMap, reduction: int) -> Tensor:
    """Return the share of each latent cell in each of `_CHANNELS`: 5 × height × width, float32."""
    height, width = (length // reduction for length in label_map.shape)
    return torch.from_numpy(label_shares(label_map, _CHANNELS, height, width)).permute(2, 0, 1)


def serialise(adapter: LayoutAdapter, record: AdapterRecord) -> bytes:
    """Return the adapter as a safetensors file, with its record in the header."""
    return save(adapter.state_dict(), {_RECORD: record.model_dump_json()})


def read_record(folder: Path, name: str) -> AdapterRecord:
    try:
        with safe_open(folder / ADAPTER_WEIGHTS, "pt") as file:
            return AdapterRecord.model_validate_json((file.metadata() or {})[_RECORD])
    except (SafetensorError, KeyError, ValueError) as error:
        raise CannotRun(
            f"{name}/{ADAPTER_WEIGHTS} is damaged, or is no adapter. Run `train-adapter`."
        ) from error


def load_adapter(folder: Path, denoiser: PixCell) -> LayoutAdapter:
    adapter = LayoutAdapter(denoiser)
    adapter.load_state_dict(load_file(folder / ADAPTER_WEIGHTS))
    return adapter.eval().requires_grad_(False)
