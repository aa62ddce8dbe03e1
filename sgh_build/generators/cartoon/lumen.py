"""The open spaces: clear, but for wisps of mucus."""

import numpy as np

from sgh_build.generators.cartoon.block import Block, Points
from sgh_build.generators.cartoon.exact import Floats, ramp
from sgh_build.generators.cartoon.stain import Stained
from sgh_build.generators.cartoon.tubes import Lining
from sgh_build.parts.interfaces import Tissue

_MUCUS_DEPTH = 55.0
"""How far from the cells the mucus reaches."""


def paint_lumen(block: Block, points: Points, lining: Lining, grain: Floats) -> Stained:
    clearance = lining.rise - lining.cell_height
    x, y, z = points.place
    fold = block.chance.blotches((x * 0.5, y * 0.5, z), 7, 62) + 0.6 * points.mottle
    strand = ramp(np.abs(fold), 0.13, 0.02) * (0.8 + 0.7 * grain)
    amount = ramp(points.vein + 0.5 * points.patch, -0.05, 0.45) * ramp(
        clearance, _MUCUS_DEPTH, 0.4 * _MUCUS_DEPTH
    )
    mucus = amount * (strand + 0.12) + 0.02
    stained = Stained.of(0.08 * mucus, 0.24 * mucus, Tissue.LUMEN)
    stained.mark(points.straight_z < -block.preset.pit.cell_height, Tissue.BACKGROUND)
    return stained
