"""Between pixels and the latents that the denoiser works on."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from numpy.typing import NDArray
from torch import Tensor, nn

from sgh_build.errors import CannotRun
from sgh_build.parts.interfaces import Rgb


class Autoencoder(nn.Module):
    """Both directions take and give windows × channels × height × width. Pixels run from −1 to 1."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.channels: int = network.config.latent_channels
        self.reduction: int = 2 ** (len(network.config.block_out_channels) - 1)
        self._shift: float = network.config.shift_factor or 0
        self._scale: float = network.config.scaling_factor

    def encode(self, pixels: Tensor) -> Tensor:
        encoded: Tensor = self.network.encode(pixels).latent_dist.mode()
        return (encoded - self._shift) * self._scale

    def decode(self, latents: Tensor) -> Tensor:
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
    """One image or a stack of them, with the channels moved ahead of the rows."""
    return torch.from_numpy(rgb.astype(np.float32) / 127.5 - 1).movedim(-1, -3).contiguous()


def to_rgb(pixels: Tensor) -> Rgb:
    levels = ((pixels + 1) * 127.5).round().clamp(0, 255)
    return levels.to(torch.uint8).movedim(-3, -1).contiguous().cpu().numpy()
