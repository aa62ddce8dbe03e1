"""The declarations of the screens, which find what an image took from real fields.

The modules beside this implement them. The pipeline works `CHECKS` and `TWINS` out from their results.
"""

from typing import Annotated, Any

from pydantic import Field, model_validator

from sgh_build.parts.declaration import (
    LOCAL_PATH,
    MODEL_LIBRARIES,
    Metric,
    PairwisePart,
    Parameters,
    Part,
    ScreenPart,
)
from sgh_build.parts.models import PRESETS, Device, ModelRef, PresetName, preset_named


class WindowsParameters(Parameters):
    size: int = Field(default=64, ge=8, le=256, description="The side of a window, in pixels.")
    stride: int = Field(default=256, ge=8, description="The distance between windows, in pixels.")
    threshold: float = Field(
        default=0.92,
        gt=0,
        le=1,
        description="The normalised cross-correlation from which a window is a hit. Lower is slower.",
    )


WINDOWS = ScreenPart(
    name="windows",
    version=3,
    summary="Correlates a grid of small windows with every place in every reference.",
    implementation="sgh_build.screens.windows:WindowScreen",
    parameters=WindowsParameters,
    metrics=(
        Metric(
            name="ncc_max",
            title="Best match of a window",
            better="lower",
            family="copy",
            unit="correlation",
            definition=(
                "The highest normalised cross-correlation of any window with any place in any reference. "
                "Exact from the threshold up, and a lower bound below it."
            ),
            decimals=4,
            tolerance=1e-4,
        ),
    ),
    covers=(
        "No window on the grid is a copy of any place in any reference, in the same orientation and at the "
        "same scale."
    ),
    cannot_show=(
        "It does not see what lies between the windows, flat windows, or tissue that was turned, rescaled or "
        "redrawn. A high correlation alone is no copy: one nucleus looks much like another."
    ),
    splits_by_reference=True,
    exact_from=("ncc_max", "threshold"),
    most_pairs=30_000,
)


REGIONS = ScreenPart(
    name="regions",
    version=3,
    summary="Finds copies anywhere in an image, also flipped, turned, resized, warped or recoloured.",
    implementation="sgh_build.screens.regions:RegionScreen",
    metrics=(
        Metric(
            name="copied_regions",
            title="Copied regions",
            better="lower",
            family="copy",
            unit="regions",
            definition=(
                "The number of separate regions that are confirmed copies of a reference's pixels. Missing "
                "if none is found and the image, or every reference, is too small or has too little detail."
            ),
            decimals=0,
            tolerance=0,
        ),
    ),
    also_as_stored=True,
    covers=(
        "The whole image was searched for patches of 128 px or more copied from a reference, and for larger "
        "parts or whole fields at a fifth to five times their size, turned by any angle, stretched or "
        "smoothly warped. Flips, recolouring, compression, light blur and a wrong stated scale hide neither."
    ),
    cannot_show=(
        "It can miss smaller patches, small ones that were also resized or warped, heavily blurred ones, and "
        "those with almost no detail. It does not see tissue that was redrawn with new pixels, or taken from "
        "a field that is not a reference."
    ),
)


class LayoutParameters(Parameters):
    cell_px: int = Field(
        32,
        ge=16,
        le=256,
        multiple_of=16,
        description="The side of a cell; a window is 32 cells. It is in pixels, because a generator keeps "
        "an arrangement down to a size in pixels, whatever the magnification.",
    )
    false_alarm_rate: float = Field(
        0.002,
        ge=1e-9,
        le=0.1,
        description="The share of unrelated images that may be traced to some reference. It sets the "
        "threshold.",
    )


LAYOUT = ScreenPart(
    name="layout",
    version=6,
    check="inherited-layout",
    summary="Finds a real field's arrangement, redrawn with new pixels.",
    implementation="sgh_build.screens.layout:LayoutScreen",
    also_as_stored=True,
    parameters=LayoutParameters,
    false_alarms="false_alarm_rate",
    metrics=(
        Metric(
            name="layout_inheritance",
            title="Layout taken from a real field",
            better="lower",
            family="layout",
            unit="share",
            definition="The share of the canvas whose arrangement traces to a reference. There is no value "
            "where nothing was found in too little tissue.",
            decimals=3,
            tolerance=0.02,
        ),
    ),
    covers=(
        "The arrangement of colour, texture and grain, in all eight flips and quarter turns, at a "
        "reference's size and at half and twice that: against every place in up to some hundreds of "
        "references, and in more, against those that look most like the image. Where it could not have found "
        "four in five redrawn fields, and found none, it gives no value."
    ),
    cannot_show=(
        "An arrangement that was rescaled by another factor, warped or turned by another angle, one kept "
        "only in small pieces of a larger image, or one taken from a field that is not among the references. "
        "Near 512 px it misses about one redrawn field in six, and most that were also recoloured."
    ),
)


PLAUSIBILITY = ScreenPart(
    name="plausibility",
    version=1,
    summary="Finds blanks, noise, and images whose scale is far from the references'.",
    implementation="sgh_build.screens.plausibility:PlausibilityScreen",
    check="unlike-tissue",
    needs_references=False,
    false_alarms=0.005,  # The highest rate among real tiles in `benchmarks.plausibility`.
    metrics=(
        Metric(
            name="textured_share",
            title="Textured area",
            family="plausibility",
            unit="share",
            definition="The share of the image that stands out from its surroundings. Dense tissue has "
            "about 0.8, and a blank under 0.05.",
            decimals=3,
            tolerance=0.005,
        ),
        Metric(
            name="scale_ratio",
            title="Scale against real tissue",
            family="plausibility",
            unit="ratio",
            definition="The size of the image's structures over the references' median. Missing where a "
            "scale that is wrong by 4× would not show.",
            decimals=2,
            tolerance=0.02,
        ),
    ),
    covers="The image is neither blank nor noise. Where `scale_ratio` has a value, its structures are of "
    "about the size of the references'.",
    cannot_show="A scale that is wrong by 2× or less, or wrong in the references too. Nor that the image "
    "shows tissue: another picture with detail of that size passes.",
)


PATIENT_LIKENESS = "patient_likeness"

LIKENESS = ScreenPart(
    name="likeness",
    version=3,
    summary="Links an image to the patient whose slides it resembles more than other patients' tissue does.",
    implementation="sgh_build.screens.likeness:LikenessScreen",
    check=None,
    training_only=True,
    metrics=(
        Metric(
            name=PATIENT_LIKENESS,
            title="Likeness to one patient",
            better="lower",
            family="likeness",
            unit="log distance",
            definition="The median score of the image's tiles for the closest training patient, less the "
            "score that 1% of the training tiles reach for another patient. Above 0 is a link.",
            meaning="Above 0, the image looks more like one training patient's slides than other patients' "
            "tissue does. That shows no copying.",
            decimals=3,
            tolerance=0.005,
        ),
    ),
    covers="In stain and texture, most of the image is no closer to any one training patient than other "
    "patients' tissue comes.",
    cannot_show="A link shows no copying, and patients of one laboratory can look alike. Recolouring hides "
    "most links, and so does mixing several patients in one image. No link does not mean that nobody could "
    "identify the patient.",
)


PUBLISHED_LINES: dict[tuple[PresetName | None, int], float] = {("phikon-v2", 1024): 0.95}
"""By encoder and tile size. A threshold means nothing for any other pair."""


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
    version=3,
    summary="Finds tiles that a pretrained encoder can hardly tell from a real one.",
    implementation="sgh_build.screens.embedding:EmbeddingScreen",
    parameters=EmbeddingParameters,
    libraries=MODEL_LIBRARIES,
    uses_gpu=True,
    extra="models",
    has_models=True,
    metrics=(
        Metric(
            name="copy_margin",
            title="Margin from a copy",
            better="higher",
            family="embedding",
            unit="cosine",
            definition="The fail line minus the highest cosine between a tile and any reference tile.",
            decimals=4,
            tolerance=0.002,
        ),
        Metric(
            name="own_source",
            title="Tiles nearest to a donor",
            better="lower",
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


FAILED_CHECKS = "failed_checks"
SHARED_REGIONS = "shared_regions"

CHECKS = Part(
    name="checks",
    version=1,
    summary="Counts the checks that a candidate fails, from the screens' results.",
    metrics=(
        Metric(
            name=FAILED_CHECKS,
            title="Failed checks",
            better="lower",
            family="checks",
            unit="checks",
            definition=(
                "How many of the checks `copy`, `inherited-layout` and `unlike-tissue` the image fails, "
                "without those that `allow` lifts. One that is not measurable does not count."
            ),
            decimals=0,
            tolerance=0,
        ),
    ),
)

TWINS = PairwisePart(
    name="twins",
    version=1,
    summary="Searches candidates for one another with the `regions` screen.",
    metrics=(
        Metric(
            name=SHARED_REGIONS,
            title="Regions in common",
            better="lower",
            family="checks",
            unit="regions",
            definition="The number of places at which two images show the same tissue, by the copy screen.",
            decimals=0,
            tolerance=0,
        ),
    ),
)
