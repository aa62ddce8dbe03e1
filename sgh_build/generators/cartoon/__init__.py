"""The `cartoon` generator: sections through a 3-D model of stomach lining."""

from typing import Literal, TypeAlias

from pydantic import Field

from sgh_build.parts.declaration import GeneratorPart, Parameters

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
    implementation="sgh_build.generators.cartoon.generator:Cartoon",
    parameters=CartoonParameters,
)
