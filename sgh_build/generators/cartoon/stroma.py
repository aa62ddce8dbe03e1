"""What lies under the basement membrane: lamina propria with its cells and vessels, and the fibrous base."""

from dataclasses import dataclass

import numpy as np

from sgh_build.generators.cartoon.block import Block, Points
from sgh_build.generators.cartoon.exact import (
    TINY,
    Chance,
    Floats,
    Keys,
    Vector,
    key,
    length,
    mix,
    ramp,
    whole,
)
from sgh_build.generators.cartoon.stain import Stained
from sgh_build.generators.cartoon.tubes import Lining
from sgh_build.parts.interfaces import Tissue

_MUSCLE = 55.0
"""The thickness of the muscularis mucosae, over the looser submucosa."""
_LYMPHOCYTE_RADIUS = 2.7
_RED_CELL_RADIUS = 2.7


@dataclass(frozen=True)
class _Scattered:
    """For each point, the one body in its box of a lattice."""

    name: Keys
    offset: Vector

    @property
    def distance(self) -> Floats:
        return length(length(self.offset[0], self.offset[1]), self.offset[2])


def paint_stroma(block: Block, points: Points, lining: Lining, grain: Floats) -> Stained:
    base = ramp(points.straight_z + 8 * points.mottle, block.preset.thickness - 4, block.preset.thickness + 6)
    stained = _fibres(block, points, lining, base, grain)
    vessel = _add_vessels(block.chance, points, lining, stained)
    # Nuclei flatten against the membrane and the vessels, which they cannot enter.
    squeeze = ramp(lining.rise, -1.6, 0.0) * 1.2 + vessel * 1.2
    _add_spindle_cells(block.chance, points, lining, base, squeeze, grain, stained)
    _add_round_cells(block, points, lining, base, squeeze, grain, stained)
    return stained


def _fibres(block: Block, points: Points, lining: Lining, base: Floats, grain: Floats) -> Stained:
    """Collagen that wraps round the tubes, and lies flat in the base."""
    in_base = base > 0.5
    layer = np.where(in_base, points.straight_z + 5 * points.mottle, lining.rise + 5 * points.mottle)
    stretch = np.where(in_base, np.float32(1 / 26), np.float32(1 / 7))
    x, y, z = points.place
    fibre = block.chance.noise((x + 0.6 * z) * stretch, (y - 0.6 * z) * stretch, layer * 0.7, 35)
    submucosa = ramp(points.straight_z + 20 * points.vein - block.preset.thickness, _MUSCLE - 8, _MUSCLE + 8)
    muscle = base - submucosa
    solid = ramp(fibre + 0.3 * points.vein + 0.25 * grain + 0.35 * muscle - 0.2 * submucosa, -0.55, 0.1)
    eosin = mix(0.07, 0.46 + 0.2 * muscle + 0.22 * fibre + 0.1 * grain, solid)
    stained = Stained.of(eosin * (0.3 - 0.12 * base), eosin, Tissue.STROMA)
    stained.cover(ramp(lining.rise, -1.3, -0.3) * 0.75, 0.17, 0.62)
    return stained


def _add_vessels(chance: Chance, points: Points, lining: Lining, stained: Stained) -> Floats:
    """Paint capillaries with red cells in them, and return how much of each point they take."""
    reach = (
        length(points.mottle - 0.1, points.vein) * 7 + ramp(lining.rise, -4, 0) + ramp(lining.follicle, 10, 0)
    )
    inside = ramp(reach, 1.0, 0.85)
    stained.cover(ramp(reach, 1.3, 1.1) * 0.7, 0.16, 0.6)
    red_cells = _scatter(chance, points.place, 5.8, _RED_CELL_RADIUS, 36)
    filled = ramp(red_cells.distance, _RED_CELL_RADIUS + 0.3, _RED_CELL_RADIUS - 0.3)
    stained.cover(inside, -0.1 * filled, mix(0.1, 1.45, filled))
    return inside


def _add_spindle_cells(
    chance: Chance,
    points: Points,
    lining: Lining,
    base: Floats,
    squeeze: Floats,
    grain: Floats,
    stained: Stained,
) -> None:
    """Fibroblasts and muscle cells, whose long nuclei follow the fibres."""
    from_axis = length(lining.off_x, lining.off_y) + TINY
    for stream in (40, 44):
        cells = _scatter(chance, points.place, 14.0, 5.5, stream)
        upright = chance.at(cells.name, 48) * 0.9
        level = np.sqrt(1 - upright * upright) / from_axis
        x, y, z = cells.offset
        lengthways = mix((y * lining.off_x - x * lining.off_y) * level + z * upright, x, base)
        sideways = np.sqrt(np.maximum(x * x + y * y + z * z - lengthways * lengthways, 0))
        plump = chance.at(cells.name, 49)
        reach = length(lengthways / (5.3 - plump), sideways / (2.2 + 0.6 * plump - 0.4 * base)) + squeeze
        stained.add_nuclei(reach + 0.08 * grain, 0.85 - 0.2 * plump, grain, Tissue.STROMAL_NUCLEUS)


def _add_round_cells(
    block: Block,
    points: Points,
    lining: Lining,
    base: Floats,
    squeeze: Floats,
    grain: Floats,
    stained: Stained,
) -> None:
    """Lymphocytes, and plasma cells with a rim of cytoplasm: a few anywhere, and a sheet in gastritis."""
    preset, chance = block.preset, block.chance
    sheet = (
        preset.inflammation * (0.62 + 0.5 * points.patch) * mix(1.0, 0.6, ramp(points.straight_z, 150, 350))
    )
    density = np.maximum((0.12 + sheet) * (1 - 0.85 * base), ramp(lining.follicle, 22, -6) * 1.1)
    germinal = ramp(lining.follicle, -0.35 * preset.follicle_radius - 10, -0.35 * preset.follicle_radius - 25)
    for stream, box in ((50, 7.9), (54, 8.7), (36, 7.3)):
        cells = _scatter(chance, points.place, box, 3.0, stream)
        lot, plump = 0.5 + 0.5 * chance.at(cells.name, 58), chance.at(cells.name, 59)
        absent = ramp(lot - density, -0.02, 0.0) * 2
        reach = cells.distance / (_LYMPHOCYTE_RADIUS + 0.35 * plump) + absent + squeeze + 0.07 * grain
        chromatin = 1.25 - 0.25 * plump - 0.5 * germinal
        stained.add_nuclei(reach, chromatin, grain, Tissue.STROMAL_NUCLEUS)


def _scatter(chance: Chance, place: Vector, box: float, radius: float, stream: int) -> _Scattered:
    """One body to a box, wholly inside it. Rows and columns of boxes slide, so that no grid shows."""
    play = 0.5 - radius / box
    name = np.full(len(place[0]), stream)
    within = []
    for axis in (place[0] * 0.8 + place[1] * 0.6, place[1] * 0.8 - place[0] * 0.6, place[2]):
        position = axis * (1 / box) + chance.at(name, stream)
        number = np.rint(position)
        name = key(whole(number), name)
        within.append(position - number)
    u, v, z = ((part + play * chance.at(name, stream + 1 + n)) * box for n, part in enumerate(within))
    return _Scattered(name, (u * 0.8 - v * 0.6, u * 0.6 + v * 0.8, z))
