"""Which models a part needs, and whether they are on this machine. Nothing is downloaded."""

from collections.abc import Iterator
from pathlib import Path

from sgh_build.encoders import ModelRef
from sgh_build.parts.declaration import Parameters


def models_in(parameters: Parameters) -> Iterator[ModelRef]:
    if isinstance(parameters, ModelRef):
        yield parameters
    for _, value in parameters:
        if isinstance(value, Parameters):
            yield from models_in(value)


def is_at_hand(ref: ModelRef) -> bool:
    """In a folder, or in Hugging Face's cache."""
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    from sgh_build.encoders.files import CONFIGS

    if Path(ref.model).is_dir():
        return True
    names = ["/".join(filter(None, (ref.subfolder, config))) for config in CONFIGS]
    try:
        return any(
            isinstance(try_to_load_from_cache(ref.model, name, revision=ref.revision), str) for name in names
        )
    except HFValidationError:
        return False
