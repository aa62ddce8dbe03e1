"""What a point has taken up, and the colour that it shows under the microscope."""

from dataclasses import dataclass

import numpy as np

from sgh_build.generators.cartoon.exact import Chance, Floats, Mask, mix, ramp, whole
from sgh_build.parts.interfaces import LabelMap, Tissue

_HAEMATOXYLIN = (1.02, 1.32, 0.62)
_EOSIN = (0.20, 1.02, 0.52)
"""Absorbance of red, green and blue for each unit of stain, in natural logarithms."""
_LAMP = 244
_LEVELS_PER_UNIT = 512
_DARKEST = 4


def _transmitted() -> Floats:
    """Beer–Lambert's law as a table, with exp(−a) as (1 − a/1024) squared ten times."""
    light = 1 - np.arange(_DARKEST * _LEVELS_PER_UNIT + 1) / (_LEVELS_PER_UNIT * 1024)
    for _ in range(10):
        light = light * light
    return (light * _LAMP).astype(np.float32)


_TRANSMITTED = _transmitted()


@dataclass
class Stained:
    """Amounts of stain and a label for each point. Structures are painted into it, one over another."""

    haematoxylin: Floats
    eosin: Floats
    label: LabelMap

    @classmethod
    def of(cls, haematoxylin: Floats, eosin: Floats, tissue: Tissue) -> "Stained":
        return cls(haematoxylin, eosin, np.full(len(eosin), tissue, np.uint8))

    def cover(self, share: Floats, haematoxylin: Floats | float, eosin: Floats | float) -> None:
        self.haematoxylin = mix(self.haematoxylin, haematoxylin, share)
        self.eosin = mix(self.eosin, eosin, share)

    def mark(self, where: Mask, tissue: Tissue) -> None:
        self.label[where] = tissue

    def add_nuclei(self, reach: Floats, chromatin: Floats, grain: Floats, tissue: Tissue) -> None:
        """Paint nuclei with a dark membrane and clumped chromatin. `reach` is 0 at a centre and 1 at a rim."""
        rim = ramp(reach, 0.45, 0.9)
        self.cover(ramp(reach, 1.12, 0.88), chromatin * (0.88 + 0.3 * rim) + 0.42 * grain, 0.36)
        self.mark(reach < 1, tissue)


def colour(haematoxylin: Floats, eosin: Floats, chance: Chance) -> list[Floats]:
    """Red, green and blue from 0 to 255. Each block is stained a little differently."""
    strengths = 1 + 0.10 * chance.once(60), 1 + 0.12 * chance.once(61)
    channels = []
    for per_haematoxylin, per_eosin in zip(_HAEMATOXYLIN, _EOSIN, strict=True):
        level = haematoxylin * (per_haematoxylin * strengths[0] * _LEVELS_PER_UNIT)
        level += eosin * (per_eosin * strengths[1] * _LEVELS_PER_UNIT)
        channels.append(_TRANSMITTED.take(whole(level), mode="clip"))
    return channels
