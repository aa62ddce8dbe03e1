"""How the known encoders take an image, and which of their outputs describes it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

PresetName: TypeAlias = Literal["phikon-v2", "midnight", "dinov2-small"]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The whole image is resized to `size` square. Nothing is cropped, so that no border goes unseen."""

    size: int = 224
    filter: Literal["bilinear", "bicubic"] = "bicubic"
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    joins_patch_mean: bool = False
    """Whether the mean of the patch tokens follows the class token."""


@dataclass(frozen=True, kw_only=True)
class Preset:
    hub_name: str
    recipe: Recipe


PRESETS: dict[PresetName, Preset] = {
    "phikon-v2": Preset(hub_name="owkin/phikon-v2", recipe=Recipe()),
    "midnight": Preset(
        hub_name="kaiko-ai/midnight",
        recipe=Recipe(filter="bilinear", mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5), joins_patch_mean=True),
    ),
    "dinov2-small": Preset(hub_name="facebook/dinov2-small", recipe=Recipe()),
}


def preset_named(hub_name: str) -> PresetName | None:
    """The preset of a hub model. The hub ignores case in names."""
    return next((name for name, preset in PRESETS.items() if preset.hub_name == hub_name.lower()), None)
