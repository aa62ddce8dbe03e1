"""The declarations of the generators, which make candidates. The modules beside this implement them."""

import re
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from sgh_build.parts.declaration import LOCAL_PATH, MODEL_LIBRARIES, GeneratorPart, Parameters
from sgh_build.parts.models import Device, ModelRef

Cut: TypeAlias = Literal["across", "oblique", "along"]
PresetName: TypeAlias = Literal["normal_body", "normal_antrum", "gastritis", "metaplasia", "mixed"]


class CartoonParameters(Parameters):
    """Which block of tissue to model, and how to cut it."""

    seed: int = Field(default=0, description="With the preset, decides the block of tissue.")
    cut: Cut = Field(default="oblique", description="How the section meets the glands.")
    preset: PresetName | None = Field(
        default=None,
        description="The tissue for every category. Unset, `presets` or else the category's name decides.",
    )
    presets: dict[str, PresetName] = Field(
        default_factory=dict, description="The tissue for each category that is not named after a preset."
    )

    @property
    def uses_cartoon(self) -> bool:
        """Generators that extend these parameters may do without one."""
        return True


CARTOON = GeneratorPart(
    name="cartoon",
    version=1,
    summary="A section through a 3-D model of stomach lining, with its exact label map.",
    implementation="sgh_build.generators.cartoon:Cartoon",
    parameters=CartoonParameters,
)


PLACEHOLDERS = ("output", "seed", "category", "width", "height", "um_per_px")
_OPTIONAL_FILES = ("label_map", "report", "requests")
"""Placeholders too, unless `values` has one of that name."""
BRACES = re.compile(r"\{\{|\}\}|\{(?P<name>[A-Za-z_]\w*)\}")
"""A placeholder, or a doubled brace that stands for a single one."""

_WEEK_S = 7 * 24 * 3600


class CommandParameters(Parameters):
    """A program that writes one image each time it is run, or all that a file of requests asks for."""

    run: list[str] = Field(
        min_length=1,
        description="The program and its arguments, with no shell. `{output}` is the PNG file to write; "
        "`{label_map}` and `{report}` are optional files for its label map and its donors. `{requests}`, in "
        "place of these, is a JSON file that asks for many images. `{seed}`, `{category}`, `{width}`, "
        "`{height}`, `{um_per_px}` and `values` are filled in too.",
    )
    seed: int = Field(default=0, description="Fills `{seed}`.")
    values: dict[str, str | int | float] = Field(
        default_factory=dict, description="Further placeholders, by name."
    )
    folder: Annotated[str, LOCAL_PATH] = Field(default=".", description="The working directory.")
    inputs: list[str] = Field(
        default_factory=list,
        description="Files in `folder` that decide the image, such as the script and its weights. "
        "Their digests are recorded, and a change to one makes the images again.",
    )
    timeout_s: float = Field(default=600, gt=0, le=_WEEK_S, description="The longest to wait for an image.")

    @property
    def files_passed(self) -> set[str]:
        """The placeholders in `run` that stand for files."""
        return self._placeholders() & {"output", *_OPTIONAL_FILES}.difference(self.values)

    @property
    def is_batch(self) -> bool:
        """Whether one run makes many images."""
        return "requests" in self.files_passed

    def _placeholders(self) -> set[str]:
        return {
            found["name"] for argument in self.run for found in BRACES.finditer(argument) if found["name"]
        }

    @model_validator(mode="after")
    def _placeholders_are_known(self) -> Self:
        used, known = self._placeholders(), dict.fromkeys([*PLACEHOLDERS, *_OPTIONAL_FILES, *self.values])
        problems = [
            f"`{{{name}}}` is no placeholder. Use one of {', '.join(known)}; add it to `values`; "
            f"or write `{{{{{name}}}}}` to pass the braces on."
            for name in sorted(used.difference(known))
        ]
        problems += [
            f"`values` cannot set `{name}`, which is filled in for you. Choose another name."
            for name in (*PLACEHOLDERS, *(_OPTIONAL_FILES if self.is_batch else ()))
            if name in self.values
        ]
        if self.is_batch:
            problems += [
                f"`run` cannot pass `{{{name}}}` with `{{requests}}`, where each request has its own."
                for name in sorted(self.files_passed - {"requests"})
            ]
        elif "output" not in used:
            problems.append(
                "`run` must pass `{output}`, the file that the program is to write, or `{requests}`."
            )
        if problems:
            raise ValueError(" ".join(problems))
        return self


COMMAND = GeneratorPart(
    name="command",
    version=1,
    summary="Runs the user's own program, for each image or for many at once.",
    implementation="sgh_build.generators.command:Command",
    parameters=CommandParameters,
    has_models=True,
    needs="commands",
)


PIXCELL = "StonyBrook-CVLab/PixCell-1024"
UNI = "MahmoodLab/UNI2-h"

TokenSource: TypeAlias = Literal["single-donor", "mosaic", "bag", "procedural-layout"]
Precision: TypeAlias = Literal["float32", "float16", "bfloat16"]

_ONLY_FOR: dict[str, tuple[TokenSource, ...]] = {
    "donor": ("single-donor", "procedural-layout"),
    "prefer_inflamed": ("mosaic",),
    "bag_per": ("bag",),
    "adapter": ("procedural-layout",),
    "adapter_scale": ("procedural-layout",),
}
"""The settings that other token sources would ignore."""


class TokenEncoderRef(ModelRef):
    """UNI2-h, or any image encoder that transformers' `AutoModel` loads."""

    preset: Literal["uni2-h"] | None = Field(
        default=None, description="Says that a folder holds UNI2-h. Its hub name is recognised without this."
    )

    @property
    def is_uni(self) -> bool:
        return self.preset is not None or self.model.lower() == UNI.lower()


class DiffusionParameters(CartoonParameters):
    """Where the tokens come from, what the canvas starts as, and which models paint it."""

    seed: int = Field(
        default=0, description="Decides the noise, the cartoon or drawing, the donor and the bag."
    )
    noise_seed: int = Field(
        default=0,
        exclude_if=lambda value: not value,
        description="Draws other noise and another bag, and keeps the cartoon or drawing and the donor.",
    )
    drawings: Annotated[str | dict[str, str | list[str]] | None, LOCAL_PATH] = Field(
        default=None,
        exclude_if=lambda value: value is None,
        description="Your own drawings, in place of the cartoon: a folder with a sub-folder for each "
        "category, or each category's files or folder. `NAME.png` is a picture, and `NAME.labels.png` its "
        "label map.",
    )
    drawing: str | None = Field(
        default=None,
        min_length=1,
        exclude_if=lambda value: value is None,
        description="The NAME of the drawing to take. Unset, consecutive seeds take the drawings in turn.",
    )
    tokens: TokenSource = Field(default="mosaic", description="Where each window's tokens come from.")
    donor: str | None = Field(
        default=None,
        description="The field that gives the tokens. Unset, consecutive seeds take the fields in turn.",
    )
    prefer_inflamed: float = Field(
        default=0,
        ge=0,
        le=1,
        description="The overlap that a mosaic gives up to take its most inflamed window over its least.",
    )
    bag_per: Literal["canvas", "window"] = Field(
        default="canvas",
        description="Whether a bag is drawn once, so that overlapping windows agree, or for each window.",
    )
    adapter: ModelRef | None = Field(
        default=None, description="The folder that `train-adapter` wrote, for procedural-layout."
    )
    adapter_scale: float = Field(default=1, gt=0, le=4, description="Multiplies what the adapter adds.")

    repaints: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field(
        default=(),
        max_length=8,
        description="The share of the steps that each pass over the cartoon or drawing runs. Empty starts "
        "from noise.",
    )
    steps: int = Field(default=20, ge=1, le=250, description="Solver steps from pure noise to an image.")
    guidance: float = Field(
        default=2, ge=1, le=20, description="g in unconditional + g × (conditional − unconditional)."
    )

    transformer: ModelRef = Field(
        default=ModelRef(model=PIXCELL, subfolder="transformer"),
        description="The denoiser, in PixCell's layout.",
    )
    scheduler: ModelRef = Field(
        default=ModelRef(model=PIXCELL, subfolder="scheduler"), description="The denoiser's noise schedule."
    )
    vae: ModelRef = Field(
        default=ModelRef(model="stabilityai/stable-diffusion-3.5-large", subfolder="vae"),
        description="The autoencoder that the denoiser was trained with.",
    )
    encoder: TokenEncoderRef = Field(
        default=TokenEncoderRef(model=UNI),
        description="The token encoder that the denoiser was trained with.",
    )
    device: Device = Field(default="auto", description="Where the models run.")
    precision: Precision = Field(
        default="float32", description="The denoiser's arithmetic. The other models stay in float32."
    )
    windows_per_batch: int = Field(
        default=4, ge=1, le=1024, description="Windows in one pass of the denoiser. Fewer need less memory."
    )

    @property
    def follows_label_map(self) -> bool:
        return self.tokens in ("mosaic", "procedural-layout")

    @property
    def uses_cartoon(self) -> bool:
        return self.drawings is None and (bool(self.repaints) or self.follows_label_map)

    def _is_changed(self, name: str) -> bool:
        return bool(
            getattr(self, name) != type(self).model_fields[name].get_default(call_default_factory=True)
        )

    @model_validator(mode="after")
    def _settings_suit_the_drawings(self) -> Self:
        if self.drawings is None:
            if self.drawing is not None:
                raise ValueError("`drawing` names one of `drawings`, which is not set.")
        elif not (self.repaints or self.follows_label_map):
            raise ValueError(f"With {self.tokens} tokens and no `repaints`, `drawings` would have no effect.")
        elif unused := [f"`{name}`" for name in ("cut", "preset", "presets") if self._is_changed(name)]:
            raise ValueError(f"`drawings` replaces the cartoon, so remove {', '.join(unused)}.")
        return self

    @model_validator(mode="after")
    def _settings_suit_the_tokens(self) -> Self:
        problems = [
            f"`{name}` applies only where `tokens` is {' or '.join(sources)}, and here it is {self.tokens}."
            for name, sources in _ONLY_FOR.items()
            if self.tokens not in sources and self._is_changed(name)
        ]
        if self.tokens == "procedural-layout" and self.adapter is None:
            problems.append(
                "procedural-layout needs `adapter: {model: FOLDER}`, which `train-adapter` writes."
            )
        if problems:
            raise ValueError(" ".join(problems))
        return self


_REVISIONS = 1
"""Changes to this generator's pixels. A change to the cartoon's alters them too, so its version is added."""

DIFFUSION = GeneratorPart(
    name="diffusion",
    version=CARTOON.version + _REVISIONS,
    summary="PixCell paints overlapping windows of one latent canvas from tokens of the training fields.",
    implementation="sgh_build.generators.diffusion:Diffusion",
    parameters=DiffusionParameters,
    libraries=MODEL_LIBRARIES,
    uses_gpu=True,
    extra="models",
    has_models=True,
    needs="models",
    reads_references=True,
)
