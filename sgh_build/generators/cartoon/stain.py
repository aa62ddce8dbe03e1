"""The stain that each point has taken up, the colour that it then shows, and the mucus of the lumen."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from sgh_build.generators.cartoon.block import Lining, Points, TissueBlock
from sgh_build.generators.cartoon.portable_maths import (
    Floats,
    Keys,
    Mask,
    PlaceRandom,
    mix,
    ramp,
    to_integers,
)
from sgh_build.parts.interfaces import LabelMap, Tissue

_HAEMATOXYLIN = (0.86, 1.12, 0.52)
_EOSIN = (0.11, 0.84, 0.45)
"""Absorbance of red, green and blue for each unit of stain, in natural logarithms."""
_LAMP = 244
_LEVELS_PER_UNIT = 512
_DARKEST = 4

_MUCUS_DEPTH = 55.0
"""How far from the cells the mucus reaches."""


def _transmitted() -> Floats:
    """Tabulate the Beer–Lambert law, with exp(−a) as (1 − a/1024) squared ten times."""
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
    def blank(cls, count: int) -> "Stained":
        return cls(np.zeros(count, np.float32), np.zeros(count, np.float32), np.zeros(count, np.uint8))

    @contextmanager
    def only(self, chosen: Keys) -> Iterator["Stained"]:
        """Paint on some of the points, and spend no time on the rest."""
        part = Stained(self.haematoxylin.take(chosen), self.eosin.take(chosen), self.label.take(chosen))
        yield part
        self.haematoxylin[chosen], self.eosin[chosen] = part.haematoxylin, part.eosin
        self.label[chosen] = part.label

    def fill(self, haematoxylin: Floats, eosin: Floats, tissue: Tissue) -> None:
        self.haematoxylin, self.eosin = haematoxylin, eosin
        self.label.fill(tissue)

    def cover(self, share: Floats, haematoxylin: Floats | float, eosin: Floats | float) -> None:
        """Blend each point toward these amounts of stain, by its `share` from 0 to 1."""
        self.haematoxylin = mix(self.haematoxylin, haematoxylin, share)
        self.eosin = mix(self.eosin, eosin, share)

    def mark(self, where: Mask, tissue: Tissue) -> None:
        self.label[where] = tissue

    def add_nuclei(self, points: Points, reach: Floats, chromatin: Floats, tissue: Tissue) -> None:
        """Paint nuclei with a dark rim and clumped chromatin. `reach` is 0 at a centre and 1 at a rim."""
        near = np.flatnonzero(reach < 1.25)
        clump, grain = points.clump.take(near), points.grain.take(near)
        reach = reach.take(near) + 0.13 * clump + 0.04 * grain
        rim = ramp(reach, 0.55, 0.88)
        nucleolus = ramp(clump, -0.42, -0.62)
        amount = chromatin.take(near) + 0.36 * rim + 0.5 * nucleolus + 0.55 * grain
        with self.only(near) as part:
            part.cover(ramp(reach, 1.1, 0.9), amount, 0.4 + 0.25 * grain)
            part.mark(reach < 1, tissue)


def colour(haematoxylin: Floats, eosin: Floats, random: PlaceRandom) -> list[Floats]:
    """Convert amounts of stain to red, green and blue from 0 to 255. Blocks differ a little in stain."""
    strengths = 1 + 0.10 * random.once(90), 1 + 0.12 * random.once(91)
    channels = []
    for per_haematoxylin, per_eosin in zip(_HAEMATOXYLIN, _EOSIN, strict=True):
        level = haematoxylin * (per_haematoxylin * strengths[0] * _LEVELS_PER_UNIT)
        level += eosin * (per_eosin * strengths[1] * _LEVELS_PER_UNIT)
        channels.append(_TRANSMITTED.take(to_integers(level), mode="clip"))
    return channels


def paint_lumen(block: TissueBlock, points: Points, lining: Lining, stained: Stained) -> None:
    """Paint strands of mucus at points above the epithelium, and label those above the surface background."""
    clearance = lining.rise - lining.cell_height
    x, y, z = points.place
    fold = block.random.blotches((x * 0.4, y * 0.4, z), 7, 80) + 0.6 * points.mottle + 0.05 * points.clump
    strand = ramp(np.abs(fold), 0.15, 0.02) * (0.9 + 0.7 * points.grain + 0.6 * points.clump)
    amount = ramp(points.vein + 0.5 * points.patch, -0.2, 0.3)
    amount *= ramp(clearance, _MUCUS_DEPTH, 0.4 * _MUCUS_DEPTH)
    mucus = amount * (strand + 0.1 + 0.1 * points.grain) + 0.03 + 0.03 * points.grain
    stained.fill(0.08 * mucus, 0.28 * mucus, Tissue.LUMEN)
    stained.mark(points.straight_z < -block.preset.pit.cell_height, Tissue.BACKGROUND)
