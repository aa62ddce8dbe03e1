"""A fitted metric: a logistic layer on the embeddings of a frozen encoder, both pinned by digest."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from sgh_build.encoders import ModelRef
from sgh_build.encoders.presets import PresetName
from sgh_build.errors import BadInput
from sgh_build.files.digests import digest_bytes
from sgh_build.files.reading import MIB, read_bytes
from sgh_build.parts.declaration import missing_extra
from sgh_build.records.storage import parse_record
from sgh_build.values import Model

MAX_LAYER_BYTES = 4 * MIB
_PLACES = 4  # so that the last digits of an embedding, which vary with the machine, seldom count


class Layer(Model):
    """The file of a fitted metric. Its value is the logistic function of `weights` · embedding + `bias`."""

    format: Literal["sgh-build/layer/1"] = Field("sgh-build/layer/1", alias="schema")
    encoder: ModelRef = Field(description="With its `sha256`. A folder is relative to this file.")
    preset: PresetName | None = Field(None, description="What the encoder is, if it is a folder.")
    unit_length: bool = Field(False, description="Whether an embedding is scaled to length 1 first.")
    weights: list[float] = Field(min_length=1)
    bias: float

    @model_validator(mode="after")
    def _is_pinned(self) -> Self:
        if self.encoder.sha256 is None:
            raise ValueError("the encoder needs its `sha256`, or it would not be frozen")
        return self

    def probability(self, embedding: Sequence[float]) -> Decimal:
        if len(embedding) != len(self.weights):
            raise ValueError(f"it has {len(embedding)} numbers, and the layer takes {len(self.weights)}")
        length = (math.hypot(*embedding) or 1) if self.unit_length else 1
        logit = math.fsum(w * x for w, x in zip(self.weights, embedding, strict=True)) / length + self.bias
        if not math.isfinite(logit):
            raise ValueError("its numbers are not all finite")
        return round(Decimal((1 + math.tanh(logit / 2)) / 2), _PLACES)


def read_layer(path: Path, sha256: str) -> Layer:
    data = read_bytes(path, limit=MAX_LAYER_BYTES)
    if (found := digest_bytes(data)) != sha256:
        raise BadInput(not_pinned(path, found, sha256))
    return parse_record(Layer, data, str(path))


def not_pinned(path: Path, found: str, pinned: str) -> str:
    return (
        f"{path}: this is not the pinned file. Its SHA-256 is {found}, and the protocol says {pinned}. "
        "Put back the one that was pinned."
    )


def embed(layer: Layer, folder: Path, images: Sequence[Path]) -> Iterator[list[float]]:
    """Each whole image is resized to the encoder's input. `folder` is where the layer's file lies."""
    from sgh_build.files.images import read_image

    try:
        from sgh_build.encoders.encoder import BATCH, Encoder
    except ModuleNotFoundError as error:
        raise missing_extra("A fitted metric on fields without an `embedding`", "models") from error
    local = folder / layer.encoder.model
    ref = layer.encoder.model_copy(update={"model": str(local)}) if local.is_dir() else layer.encoder
    encoder = Encoder(ref, preset=layer.preset)
    for start in range(0, len(images), BATCH):
        yield from encoder.embed([read_image(path).rgb for path in images[start : start + BATCH]]).tolist()
