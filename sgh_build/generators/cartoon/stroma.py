"""What lies under the basement membrane: lamina propria with its cells and vessels, and the fibrous base."""

from dataclasses import dataclass

import numpy as np

from sgh_build.generators.cartoon.block import Lining, Points, TissueBlock
from sgh_build.generators.cartoon.portable_maths import (
    TINY,
    Floats,
    Keys,
    PlaceRandom,
    Vector,
    key,
    length,
    mix,
    ramp,
    skew_axes,
    to_integers,
)
from sgh_build.generators.cartoon.stain import Stained
from sgh_build.parts.interfaces import Tissue

_MUSCLE = 55.0
"""The thickness of the muscularis mucosae, over the looser submucosa."""
_LYMPHOCYTE_RADIUS = 2.7
_PLASMA_CELL_RADIUS = 4.8
_RED_CELL_RADIUS = 2.9


@dataclass(frozen=True)
class _Scattered:
    """For each point, the one body in its box of a lattice."""

    name: Keys
    offset: Vector

    @property
    def distance(self) -> Floats:
        return length(length(self.offset[0], self.offset[1]), self.offset[2])


def paint_stroma(block: TissueBlock, points: Points, lining: Lining, stained: Stained) -> None:
    """Paint fibres, vessels and cells at points that lie under the basement membrane."""
    thickness = block.preset.thickness
    base = ramp(points.straight_z + 8 * points.mottle, thickness - 4, thickness + 6)
    _add_fibres(block, points, lining, base, stained)
    vessel = _add_vessels(block.random, points, lining, stained)
    # Cells flatten against the membrane and the vessels, which they cannot enter.
    squeeze = (ramp(lining.rise, -1.6, 0.0) + vessel) * 1.3
    inflammation = _inflammation(block, points) * (1 - 0.9 * base)
    _add_plasma_cells(block.random, points, inflammation * ramp(lining.follicle, -5, 15), squeeze, stained)
    _add_spindle_cells(block.random, points, lining, base, squeeze, stained)
    _add_lymphocytes(block, points, lining, inflammation, squeeze, stained)


def _add_fibres(block: TissueBlock, points: Points, lining: Lining, base: Floats, stained: Stained) -> None:
    """Paint collagen, which wraps round the tubes, is loose between them, and lies flat in the base."""
    in_base = base > 0.5
    layer = np.where(in_base, points.straight_z, lining.rise) + 6 * points.mottle + 0.7 * points.clump
    stretch = np.where(in_base, np.float32(1 / 22), np.float32(1 / 6))
    x, y, z = points.place
    fibre = block.random.noise((x + 0.6 * z) * stretch, (y - 0.6 * z) * stretch, layer * 0.75, 35)
    loose = ramp(lining.rise, -2, -12) * (1 - base)
    fibre = mix(fibre, 0.5 - 3.2 * np.abs(points.clump), 0.42 * loose)
    below_glands = points.straight_z + 20 * points.vein - block.preset.thickness
    muscle = base - ramp(below_glands, _MUSCLE - 8, _MUSCLE + 8)
    solid = ramp(fibre + 0.4 * points.vein + 0.3 * points.grain + 0.55 * muscle - 0.2 * base, -0.7, 0.1)
    eosin = mix(0.07, 0.44 + 0.22 * muscle + 0.3 * fibre + 0.2 * points.grain, solid)
    stained.fill(eosin * (0.28 - 0.12 * base), eosin, Tissue.STROMA)
    stained.cover(ramp(lining.rise, -1.3, -0.3) * (0.65 + 0.6 * points.clump), 0.18, 0.68)


def _add_vessels(random: PlaceRandom, points: Points, lining: Lining, stained: Stained) -> Floats:
    """Paint capillaries with red cells in them, and return how much of each point they take."""
    reach = length(points.mottle - 0.25, points.vein) * 7.5 + 0.15 * points.clump
    reach += ramp(lining.rise, -4, 0) + ramp(lining.follicle, 10, 0)
    near = np.flatnonzero(reach < 1.3)
    vessel = points.take(near)
    with stained.only(near) as part:
        part.cover(ramp(reach.take(near), 1.3, 1.1) * 0.7, 0.18, 0.62)
        inside = ramp(reach.take(near), 1.0, 0.85)
        part.cover(inside, 0.02, 0.12)
        for stream in (40, 44):
            cells = _scatter(random, vessel, 7.5, _RED_CELL_RADIUS, stream)
            rim = cells.distance / _RED_CELL_RADIUS + 0.25 * vessel.clump
            part.cover(inside * ramp(rim, 1.1, 0.9), -0.05, 0.9 + 0.45 * rim)
    return ramp(reach, 1.0, 0.85)


def _inflammation(block: TissueBlock, points: Points) -> Floats:
    """Return the density of inflammatory cells: low anywhere, and in gastritis highest between the pits."""
    fading = mix(1.0, 0.65, ramp(points.straight_z, 150, 350))
    return 0.14 + block.preset.inflammation * (0.42 + 0.5 * points.patch) * fading


def _add_plasma_cells(
    random: PlaceRandom, points: Points, inflammation: Floats, squeeze: Floats, stained: Stained
) -> None:
    """Paint cells with the nucleus to one side of a violet body. A few are red, as eosinophils are."""
    cells = _scatter(random, points, 10.5, _PLASMA_CELL_RADIUS, 48)
    apart = squeeze + _absent(random, cells, 1.7 * inflammation)
    body = ramp(cells.distance / _PLASMA_CELL_RADIUS + 0.2 * points.clump + apart, 1.0, 0.85)
    red = ramp(random.at(cells.name, 52), 0.91, 0.92)
    stained.cover(body, mix(0.34, 0.05, red), mix(0.52, 1.15, red) + 0.3 * points.grain)
    x, y, z = (part + 1.3 * random.at(cells.name, 53 + n) for n, part in enumerate(cells.offset))
    reach = length(length(x, y), z) * (1 / 2.9) + apart
    stained.add_nuclei(points, reach, 0.9 + 0.4 * points.grain, Tissue.STROMAL_NUCLEUS)


def _add_spindle_cells(
    random: PlaceRandom, points: Points, lining: Lining, base: Floats, squeeze: Floats, stained: Stained
) -> None:
    """Paint fibroblasts and muscle cells, whose long nuclei follow the fibres."""
    cells = _scatter(random, points, 12.5, 5.2, 56)
    upright, plump = 0.9 * random.at(cells.name, 60), random.at(cells.name, 61)
    level = np.sqrt(1 - upright * upright) / (length(lining.off_x, lining.off_y) + TINY)
    x, y, z = cells.offset
    lengthways = mix((y * lining.off_x - x * lining.off_y) * level + z * upright, x, base)
    sideways = np.sqrt(np.maximum(x * x + y * y + z * z - lengthways * lengthways, 0))
    reach = length(lengthways / (4.9 - 0.6 * plump), sideways / (2.5 + 0.8 * plump - 0.6 * base))
    stained.add_nuclei(points, reach + squeeze, 0.62 - 0.22 * plump, Tissue.STROMAL_NUCLEUS)


def _add_lymphocytes(
    block: TissueBlock,
    points: Points,
    lining: Lining,
    inflammation: Floats,
    squeeze: Floats,
    stained: Stained,
) -> None:
    """Paint small dark nuclei. They pack a follicle, whose germinal centre is paler."""
    follicle = ramp(lining.follicle, 25, -6)
    mantle = 0.35 * block.preset.follicle_radius
    germinal = ramp(lining.follicle, -mantle - 5, -mantle - 22)
    for stream, box, density in (
        (62, 7.7, np.maximum(inflammation, follicle)),
        (66, 7.1, follicle + 0.9 * (inflammation - 0.4)),
        (70, 7.4, follicle - germinal),
    ):
        chosen = np.flatnonzero(density > 0)
        some = points.take(chosen)
        cells = _scatter(block.random, some, box, _LYMPHOCYTE_RADIUS + 0.4, stream)
        plump = block.random.at(cells.name, 74)
        reach = cells.distance / (_LYMPHOCYTE_RADIUS + 0.3 * plump) + squeeze.take(chosen)
        reach += _absent(block.random, cells, density.take(chosen))
        with stained.only(chosen) as part:
            chromatin = 1.1 - 0.3 * plump - 0.65 * germinal.take(chosen)
            part.add_nuclei(some, reach, chromatin, Tissue.STROMAL_NUCLEUS)


def _absent(random: PlaceRandom, cells: _Scattered, density: Floats) -> Floats:
    """Return what to add to a reach, so that only the share `density` of the boxes show their cell."""
    return 2 * ramp(0.5 + 0.5 * random.at(cells.name, 75) - density, -0.03, 0.0)


def _scatter(random: PlaceRandom, points: Points, box: float, radius: float, stream: int) -> _Scattered:
    """Put one body wholly inside each box of a lattice. Rows bend and slide, so that no grid shows."""
    axes = skew_axes((points.x + 3.5 * points.mottle, points.y, points.z + 4 * points.vein), 1 / box)
    within = list(axes)
    name = np.full(1, stream)
    for turn in range(stream, stream + 3):  # each stream's layers lie another way
        position = axes[turn % 3] + random.at(name, stream)
        number = np.rint(position)
        name = key(to_integers(number), name)
        within[turn % 3] = position - number
    play = 0.5 - radius / box
    u, v, w = (part + play * random.at(name, stream + 1 + n) for n, part in enumerate(within))
    return _Scattered(name, skew_axes((u, v, w), box))
