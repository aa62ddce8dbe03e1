"""A small network that makes the frozen denoiser follow a label map.

Like T2I-Adapter (Mou et al., arXiv:2302.08453), it sees the map alone and adds to the hidden states.
"""

from pathlib import Path

import torch
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from sgh_build.errors import CannotRun
from sgh_build.generators.diffusion.library import shares
from sgh_build.generators.diffusion.pixcell import PixCell
from sgh_build.parts.interfaces import LabelMap, Tissue

WEIGHTS = "adapter.safetensors"
CHANNELS = (
    (Tissue.BACKGROUND,),
    (Tissue.LUMEN,),
    (Tissue.EPITHELIUM, Tissue.EPITHELIAL_NUCLEUS),
    (Tissue.STROMA, Tissue.STROMAL_NUCLEUS),
    (Tissue.VACUOLE,),
)
"""Nuclei count as the tissue around them: the denoiser places them better than a cartoon does."""
_MIN_WIDTH = 32
_RECORD = "sgh-build"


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
    """Turns layouts into a residual for each block in the first half of the denoiser."""

    def __init__(self, denoiser: PixCell) -> None:
        super().__init__()
        hidden, config = denoiser.network.inner_dim, denoiser.network.config
        width = max(hidden // 4, _MIN_WIDTH)
        self.stem = nn.Sequential(
            _convolution(len(CHANNELS), width),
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

    def forward(self, layouts: Tensor, scale: float = 1) -> list[Tensor]:
        features = self.stem(layouts)
        for block in self.body:
            features = features + block(features)
        sequence = features.flatten(2).transpose(1, 2)
        return [output(sequence) * scale for output in self.outputs]


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    # Zeros beyond the edge would mark the border of every window.
    return nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="replicate")


def to_layout(label_map: LabelMap, reduction: int) -> Tensor:
    """5 × height × width in latent cells: the share of each cell in each of `CHANNELS`."""
    height, width = (length // reduction for length in label_map.shape)
    return torch.from_numpy(shares(label_map, CHANNELS, height, width)).permute(2, 0, 1)


def serialise(adapter: LayoutAdapter, record: AdapterRecord) -> bytes:
    return save(adapter.state_dict(), {_RECORD: record.model_dump_json()})


def read_record(folder: Path, name: str) -> AdapterRecord:
    try:
        with safe_open(folder / WEIGHTS, "pt") as file:
            return AdapterRecord.model_validate_json((file.metadata() or {})[_RECORD])
    except (SafetensorError, KeyError, ValueError) as error:
        raise CannotRun(f"{name}/{WEIGHTS} is damaged, or is no adapter. Run `train-adapter`.") from error


def load_adapter(folder: Path, denoiser: PixCell) -> LayoutAdapter:
    adapter = LayoutAdapter(denoiser)
    adapter.load_state_dict(load_file(folder / WEIGHTS))
    return adapter.eval().requires_grad_(False)
