"""The `embedding` screen: tiles that a pretrained encoder can hardly tell from a real one."""

from typing import Annotated, Any

from pydantic import Field, model_validator

from sgh_build.encoders import Device, ModelRef
from sgh_build.encoders.presets import PRESETS, PresetName, preset_named
from sgh_build.parts.declaration import LOCAL_PATH, Metric, ScreenPart

PUBLISHED_LINES: dict[tuple[PresetName | None, int], float] = {("phikon-v2", 1024): 0.95}
"""By encoder and tile size. A line means nothing for any other pair."""


class EmbeddingParameters(ModelRef):
    model: Annotated[str, LOCAL_PATH] = Field(
        PRESETS["phikon-v2"].hub_name,
        min_length=1,
        description="The encoder: a Hugging Face name or a folder. With `preset` alone, that preset's model.",
    )
    preset: PresetName | None = Field(
        None, description="Which known encoder a folder holds. Their hub names are recognised without it."
    )
    line: float | None = Field(
        None,
        gt=0,
        le=1,
        description="The cosine at which a tile fails. The default is 0.95 for phikon-v2 on 1024-px tiles, "
        "and is otherwise derived from the references.",
    )
    tile_px: int = Field(1024, ge=64, le=8192, description="The side of a tile.")
    device: Device = Field("auto", description="Where the encoder runs: auto takes CUDA if it is there.")

    @model_validator(mode="before")
    @classmethod
    def _model_of_preset(cls, given: Any) -> Any:
        for name, preset in PRESETS.items():
            if isinstance(given, dict) and given.get("preset") == name:
                return {"model": preset.hub_name, **given}
        return given

    def published_line(self) -> float | None:
        return PUBLISHED_LINES.get((self.preset or preset_named(self.model), self.tile_px))


EMBEDDING = ScreenPart(
    name="embedding",
    version=2,
    summary="Finds tiles that a pretrained encoder can hardly tell from a real one.",
    implementation="sgh_build.screens.embedding.screen:EmbeddingScreen",
    parameters=EmbeddingParameters,
    extra="models",
    metrics=(
        Metric(
            name="copy_margin",
            family="embedding",
            unit="cosine",
            definition="The fail line minus the highest cosine between a tile and any reference tile.",
            decimals=4,
            tolerance=0.002,
        ),
        Metric(
            name="own_source",
            family="embedding",
            unit="share",
            definition="The share of tiles whose nearest reference tile is from the image's own donors.",
            decimals=3,
            tolerance=0.125,  # one tile of eight, whose two nearest references all but tie
        ),
    ),
    covers=(
        "Every tile of the image against every reference's tiles, as a pretrained encoder sees them. Where "
        "the two differ in size, and nothing was found, it gives no margin."
    ),
    cannot_show=(
        "A copy that fills only part of a tile, straddles the tiles or was turned may stay under the line. "
        "A high cosine shows likeness, not copied pixels."
    ),
)
