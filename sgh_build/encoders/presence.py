"""Which models a part needs, and whether they are on this machine. Nothing is downloaded."""

from collections.abc import Iterator
from pathlib import Path

from sgh_build.encoders import ModelRef
from sgh_build.parts.declaration import Parameters

_ESSENTIALS = ("*.safetensors", "pytorch_model.bin", "scheduler_config.json")
"""A model has one of these. A scheduler has no weights."""


def models_in(parameters: Parameters) -> Iterator[ModelRef]:
    if isinstance(parameters, ModelRef):
        yield parameters
    for _, value in parameters:
        if isinstance(value, Parameters):
            yield from models_in(value)


def is_at_hand(ref: ModelRef) -> bool:
    """Whether its weights are in a folder, or in Hugging Face's cache. Configs alone do not count."""
    folder = Path(ref.model, ref.subfolder or "") if Path(ref.model).is_dir() else _cached_folder(ref)
    return folder is not None and any(any(folder.glob(pattern)) for pattern in _ESSENTIALS)


def _cached_folder(ref: ModelRef) -> Path | None:
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    from sgh_build.encoders.files import CONFIGS

    names = ["/".join(filter(None, (ref.subfolder, config))) for config in CONFIGS]
    try:
        found = [try_to_load_from_cache(ref.model, name, revision=ref.revision) for name in names]
    except HFValidationError:
        return None
    return next((Path(path).parent for path in found if isinstance(path, str)), None)
