"""The `cartoon` generator: sections through a 3-D model of stomach lining."""

from collections.abc import Sequence

from sgh_build.base.errors import BadInput
from sgh_build.generators import CartoonParameters
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.generators.cartoon.presets import PRESETS
from sgh_build.parts.interfaces import Arrays, Details, Generated, Generator, Reference


class Cartoon(Generator):
    def __init__(self, parameters: CartoonParameters, um_per_px: float) -> None:
        self._parameters = parameters
        self._um_per_px = um_per_px

    def generate(
        self, category: str, width: int, height: int, references: Sequence[Reference], prepared: Arrays
    ) -> Generated:
        preset = preset_for(category, self._parameters)
        cut, seed = self._parameters.cut, self._parameters.seed
        rgb, label_map = draw_cartoon(preset, cut, seed, width, height, self._um_per_px)
        details: Details = {"preset": preset, "cut": cut, "seed": seed}
        return Generated(rgb, label_map, provenance="procedural-layout", details=details)


def preset_for(category: str, parameters: CartoonParameters) -> str:
    """Return the name of the preset that draws a category, or raise `BadInput` if there is none."""
    preset = parameters.preset or parameters.presets.get(category) or category
    if preset not in PRESETS:
        raise BadInput(
            f"The cartoon has no preset for the category '{category}'. Set `preset`, or add "
            f"`presets: {{{category}: PRESET}}`, with one of: {', '.join(PRESETS)}."
        )
    return preset
