"""Naming a pretrained model, telling whether it is on this machine, and loading it once. Cheap to import."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, wraps
from pathlib import Path
from typing import Annotated, Literal, ParamSpec, TypeAlias, TypeVar, cast

from pydantic import Field

from sgh_build.parts.declaration import LOCAL_PATH, Parameters

P = ParamSpec("P")
T = TypeVar("T")

_LIKE_SIDES = 0.9

Device: TypeAlias = Literal["auto", "cpu", "cuda"]
"""Where a model runs. `auto` takes a CUDA device if there is one."""

_ESSENTIALS = ("*.safetensors", "pytorch_model.bin", "scheduler_config.json")
"""A model has one of these. A scheduler has no weights."""

_LOADING = threading.RLock()


class ModelRef(Parameters):
    """A model on the Hugging Face hub or in a folder, optionally pinned."""

    model: Annotated[str, LOCAL_PATH] = Field(
        min_length=1, description="A Hugging Face name such as facebook/dinov2-small, or a folder."
    )
    subfolder: str | None = Field(None, description="The folder within it that holds the weights.")
    revision: str | None = Field(None, description="The hub commit, tag or branch. The default is main.")
    sha256: str | None = Field(
        None,
        pattern=r"^[0-9a-f]{64}$",
        description="The digest that the configs and weights must have, as the lock records it.",
    )

    def plain(self) -> "ModelRef":
        """Return only what names the model, without the settings that a subclass adds."""
        return ModelRef(**{name: getattr(self, name) for name in ModelRef.model_fields})


def loaded_once(kept: int = 2) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Cache a loader for the process, and have other threads wait for its result instead of loading a copy.

    The last `kept` results stay in memory. Models take gigabytes, and a study seldom has more than two of
    one kind.
    """

    def decorate(load: Callable[P, T]) -> Callable[P, T]:
        cached = cast("Callable[P, T]", lru_cache(kept)(load))

        @wraps(load)
        def locked(*args: P.args, **kwargs: P.kwargs) -> T:
            with _LOADING:
                return cached(*args, **kwargs)

        return locked

    return decorate


PresetName: TypeAlias = Literal["phikon-v2", "midnight", "dinov2-small"]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """The whole image is resized to `size` square. Nothing is cropped, so that no border goes unseen."""

    size: int = 224
    filter: Literal["bilinear", "bicubic"] = "bicubic"
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    joins_patch_mean: bool = False
    """Whether the mean of the patch tokens follows the class token."""


@dataclass(frozen=True, kw_only=True)
class EncoderPreset:
    hub_name: str
    recipe: Preprocessing


PRESETS: dict[PresetName, EncoderPreset] = {
    "phikon-v2": EncoderPreset(hub_name="owkin/phikon-v2", recipe=Preprocessing()),
    "midnight": EncoderPreset(
        hub_name="kaiko-ai/midnight",
        recipe=Preprocessing(
            filter="bilinear", mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5), joins_patch_mean=True
        ),
    ),
    "dinov2-small": EncoderPreset(hub_name="facebook/dinov2-small", recipe=Preprocessing()),
}


def preset_named(hub_name: str) -> PresetName | None:
    """The preset of a hub model. The hub ignores case in names."""
    return next((name for name, preset in PRESETS.items() if preset.hub_name == hub_name.lower()), None)


def models_in(parameters: Parameters) -> Iterator[ModelRef]:
    """Yield every model that some parameters name, also in nested ones."""
    if isinstance(parameters, ModelRef):
        yield parameters
    for _, value in parameters:
        if isinstance(value, Parameters):
            yield from models_in(value)


def is_downloaded(ref: ModelRef) -> bool:
    """Whether its weights are in a folder, or in Hugging Face's cache. Configs alone do not count."""
    folder = Path(ref.model, ref.subfolder or "") if Path(ref.model).is_dir() else _cached_folder(ref)
    return folder is not None and any(any(folder.glob(pattern)) for pattern in _ESSENTIALS)


def _cached_folder(ref: ModelRef) -> Path | None:
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    from sgh_build.parts.model_files import CONFIGS

    names = ["/".join(filter(None, (ref.subfolder, config))) for config in CONFIGS]
    try:
        found = [try_to_load_from_cache(ref.model, name, revision=ref.revision) for name in names]
    except HFValidationError:
        return None
    return next((Path(path).parent for path in found if isinstance(path, str)), None)


def same_magnification(side: float, other_side: float) -> bool:
    """Whether an encoder, which resizes every tile, sees tiles of these two sides at much the same scale."""
    return _LIKE_SIDES <= side / other_side <= 1 / _LIKE_SIDES
