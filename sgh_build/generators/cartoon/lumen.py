"""The open spaces: clear, but for wisps of mucus."""

import numpy as np

from sgh_build.generators.cartoon.block import Block, Points
from sgh_build.generators.cartoon.exact import ramp
from sgh_build.generators.cartoon.stain import Stained
from sgh_build.generators.cartoon.tubes import Lining
from sgh_build.parts.interfaces import Tissue

_MUCUS_DEPTH = 55.0
"""How far from the cells the mucus reaches."""


def paint_lumen(block: Block, points: Points, lining: Lining, stained: Stained) -> None:
    clearance = lining.rise - lining.cell_height
    x, y, z = points.place
    fold = block.chance.blotches((x * 0.4, y * 0.4, z), 7, 80) + 0.6 * points.mottle + 0.05 * points.clump
    strand = ramp(np.abs(fold), 0.15, 0.02) * (0.9 + 0.7 * points.grain + 0.6 * points.clump)
    amount = ramp(points.vein + 0.5 * points.patch, -0.2, 0.3)
    amount *= ramp(clearance, _MUCUS_DEPTH, 0.4 * _MUCUS_DEPTH)
    mucus = amount * (strand + 0.1 + 0.1 * points.grain) + 0.03 + 0.03 * points.grain
    stained.fill(0.08 * mucus, 0.28 * mucus, Tissue.LUMEN)
    stained.mark(points.straight_z < -block.preset.pit.cell_height, Tissue.BACKGROUND)
