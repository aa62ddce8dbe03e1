"""The single layer of cells on the basement membrane, laid in rings round each tube."""

from dataclasses import astuple, dataclass

import numpy as np

from sgh_build.generators.cartoon.block import (
    DIVISION,
    LIP,
    LIP_ARC,
    Lining,
    Points,
    TissueBlock,
    cap_depth,
    narrowed,
)
from sgh_build.generators.cartoon.portable_maths import (
    TURN,
    Floats,
    Keys,
    Mask,
    angle,
    ease,
    key,
    length,
    mix,
    ramp,
    sine,
    soft_minimum,
    to_integers,
)
from sgh_build.generators.cartoon.presets import CELL_KINDS, CellKind, TissuePreset
from sgh_build.generators.cartoon.stain import Stained
from sgh_build.parts.interfaces import Tissue

_KIND = {name: number for number, name in enumerate(CELL_KINDS)}
_TRAITS = np.array([astuple(kind) for kind in CELL_KINDS.values()], np.float32).T.copy()
_GOBLET_FILES = np.float32(11), np.float32(6)
"""Goblet cells stand in this many files down a pit, and down a gland."""
_GOBLET_SHARE = 0.8
_GOBLET_RADIUS = 5.8
_FIRST_RING = -120.0
"""Further out on the surface than any pit's territory reaches."""
_STEPS_PER_UM = 4
_NAMES_APART = 100_003
"""Spreads the keys of neighbouring tubes, so that their cells draw on different numbers."""


@dataclass(frozen=True)
class CellRings:
    """The rings of cells, from the surface down to the end of a gland. Every tube has the same."""

    descent: Floats
    width: Floats
    count: Floats
    above: Keys
    """For each small step of descent, the ring just above it."""

    @classmethod
    def of(cls, preset: TissuePreset) -> "CellRings":
        steps = np.arange((preset.thickness - _FIRST_RING) * _STEPS_PER_UM) / _STEPS_PER_UM + _FIRST_RING
        narrowing = narrowed(preset, steps)
        width = mix(preset.pit.cell_width, preset.gland.cell_width, narrowing)
        round_lip = ((LIP - steps) / (TURN * LIP_ARC)).clip(0, 0.25)
        round_cap = ((steps - cap_depth(preset)) / (TURN * preset.gland.radius)).clip(0, 0.25)
        radius = (mix(preset.pit.radius, preset.gland.radius, narrowing) + LIP - LIP_ARC) * sine(
            0.25 - round_cap
        )
        radius += LIP_ARC * (1 - sine(0.25 - round_lip)) + np.maximum(LIP - TURN * LIP_ARC / 4 - steps, 0)
        chosen = [0]
        while (following := chosen[-1] + int(0.9 * width[chosen[-1]] * _STEPS_PER_UM)) < len(steps):
            chosen.append(following)
        count = np.maximum(np.rint(TURN * radius / width), 1)
        above = (np.searchsorted(chosen, np.arange(len(steps)), "right") - 1).clip(0, len(chosen) - 2)
        descent, width, count = (values[chosen].astype(np.float32) for values in (steps, width, count))
        return cls(descent, width, count, above)


@dataclass(frozen=True)
class _Cells:
    """The cell that each point lies in."""

    name: Keys
    """The key of the cell's random numbers."""
    ring: Keys
    off_axis: Floats
    """The distance from the cell's own axis."""
    to_wall: Floats
    """The distance to the next cell, as a share of a cell's width."""


def paint_epithelium(
    rings: CellRings, block: TissueBlock, points: Points, lining: Lining, stained: Stained
) -> None:
    """Paint the cytoplasm, borders, goblets and nuclei at points that lie in the epithelium."""
    intestinal = block.random.at(lining.pit, 26) < 2 * block.preset.metaplasia - 1
    cells = _cells(block, rings, points, lining)
    kind = _kinds(block, rings.descent.take(cells.ring), cells, intestinal)
    tone, size, level = (block.random.at(cells.name, stream) for stream in (30, 31, 32))
    cell = CellKind(*(trait.take(kind) for trait in _TRAITS))

    # The apical cytoplasm is a cup, which is deepest on the cell's axis.
    upward = lining.rise / lining.cell_height
    cup = upward - cell.apex_from - 0.1 * level + 0.12 * points.clump + 0.25 * ramp(cells.to_wall, 0, 0.6)
    apical = ease(ramp(cup, 0, 0.3))
    texture = 1 + 0.26 * tone + 0.2 * points.mottle + 0.22 * points.clump + cell.granules * points.grain
    haematoxylin = mix(cell.basal_haematoxylin, cell.apical_haematoxylin, apical)
    eosin = mix(cell.basal_eosin, cell.apical_eosin, apical)
    stained.fill(haematoxylin * texture, eosin * texture, Tissue.EPITHELIUM)
    stained.cover(ramp(cells.to_wall, 0.18, 0) * (0.55 + 0.4 * points.grain + 0.4 * points.clump), 0.18, 0.56)

    # Each apex bulges a little, and has a brush border in intestinal epithelium.
    below_apex = (
        lining.cell_height - lining.rise - 1.1 * ramp(cells.to_wall, 0.5, 0) + 0.7 * points.clump - 0.6
    )
    stained.cover(ramp(below_apex, 2.2, 0.6) * (0.3 + 0.5 * intestinal.astype(np.float32)), 0.15, 0.8)
    chosen = np.flatnonzero(intestinal)
    with stained.only(chosen) as part:
        _add_goblets(block, points.take(chosen), lining.take(chosen), part)

    lengthways = (lining.rise - cell.nucleus_lift * (1 + 0.32 * level)) / cell.nucleus_length
    reach = length(cells.off_axis / cell.nucleus_width, lengthways) * (1 + 0.13 * size)
    reach = -soft_minimum(-reach, 2.2 * cells.to_wall - 1.15, 0.3)  # moulded by its neighbours
    stained.add_nuclei(points, reach, cell.chromatin * (1 + 0.28 * tone), Tissue.EPITHELIAL_NUCLEUS)

    stained.cover(ramp(below_apex, 0.5, -0.5), 0.0, 0.02)
    stained.mark(below_apex < 0, Tissue.LUMEN)


def _add_goblets(block: TissueBlock, points: Points, lining: Lining, stained: Stained) -> None:
    random = block.random
    owner = _owner(block.preset, lining, lining.descent)
    files = np.where(owner == lining.pit, *_GOBLET_FILES)
    around = (angle(lining.off_y, lining.off_x) + 0.5) * files
    file = key(owner * _NAMES_APART + to_integers(around))
    down = lining.descent * (1 / (2.3 * _GOBLET_RADIUS)) + random.at(file, 33)
    goblet = key(file, to_integers(np.rint(down)))
    girth = TURN * length(lining.off_x, lining.off_y) / files
    off_file = around - np.floor(around) - 0.5
    sideways = length(
        (off_file + 0.1 * random.at(goblet, 36)) * girth, (down - np.rint(down)) * 2 * _GOBLET_RADIUS
    )
    lengthways = (lining.rise / lining.cell_height - 0.66 - 0.08 * random.at(goblet, 37)) * 3.6
    reach = length(sideways * (1 / _GOBLET_RADIUS), lengthways) * (1 + 0.15 * random.at(goblet, 38))
    reach = np.maximum(reach, np.maximum(2.3 * np.abs(off_file), 1.2 - 0.3 * lining.to_seam))
    reach[random.at(goblet, 39) > 2 * _GOBLET_SHARE - 1] = 2
    reach += 0.08 * points.clump
    stained.cover(ramp(reach, 1.06, 0.9), 0.1 + 0.1 * points.grain + 0.08 * points.clump, 0.06)
    stained.mark(reach < 1, Tissue.VACUOLE)


def _owner(preset: TissuePreset, lining: Lining, descent: Floats) -> Keys:
    """Return the key of what a cell at this level belongs to: the pit, or one of its glands."""
    return np.where(descent < preset.pit_depth - DIVISION / 3, lining.pit, lining.tube)


def _cells(block: TissueBlock, rings: CellRings, points: Points, lining: Lining) -> _Cells:
    """Give each point to the nearest of four cells: two in the ring above it, and two in the ring below."""
    random = block.random
    bearing = angle(lining.off_y, lining.off_x)
    girth = TURN * length(lining.off_x, lining.off_y)
    above = rings.above.take(to_integers((lining.descent - _FIRST_RING) * _STEPS_PER_UM), mode="clip")
    nearest, next_nearest = np.full_like(bearing, np.inf), np.full_like(bearing, np.inf)
    name, own_ring, off_axis = np.zeros_like(above), above.copy(), np.zeros_like(bearing)
    for ring in (above, above + 1):
        descent, width, count = (values.take(ring) for values in (rings.descent, rings.width, rings.count))
        ring_name = key(_owner(block.preset, lining, descent) * _NAMES_APART, ring)
        position = (bearing + 0.5 * random.at(ring_name, 27)) * count + 0.07 * points.clump
        below_ring = (lining.descent - descent) / width
        first = np.floor(position)
        for number in (first, first + 1):
            cell = key(ring_name + to_integers(number - count * np.floor(number / count)))
            round_tube = position - number + 0.24 * random.at(cell, 28)
            down_tube = below_ring + 0.26 * random.at(cell, 29)
            distance = length(round_tube, down_tube)
            closer = distance < nearest
            next_nearest = np.minimum(next_nearest, np.maximum(nearest, distance))
            nearest = np.minimum(nearest, distance)
            in_um = length(round_tube * girth / count, down_tube * width * 0.8)
            for kept, found in ((name, cell), (own_ring, ring), (off_axis, in_um)):
                np.copyto(kept, found, where=closer)
    return _Cells(name, own_ring, off_axis, np.minimum(next_nearest - nearest, 0.25 * lining.to_seam))


def _kinds(block: TissueBlock, depth: Floats, cells: _Cells, intestinal: Mask) -> Keys:
    """Return each point's index in `CELL_KINDS`. Zones follow each other down a tube, and mingle."""
    preset = block.preset
    upper, lower = (_KIND[name] for name in preset.gland_cells)
    lot = block.random.at(cells.name, 34)
    kind = np.full(len(depth), _KIND["foveolar"])
    kind[depth + 12 * lot > preset.pit_depth - DIVISION / 4] = _KIND["neck"]
    in_gland = depth + 35 * lot > preset.pit_depth + DIVISION / 4
    kind[in_gland] = upper
    lower_share = mix(0.15, 0.8, ramp(depth, preset.pit_depth + DIVISION, preset.thickness))
    kind[in_gland & (lot < 2 * lower_share - 1)] = lower
    kind[intestinal] = _KIND["absorptive"]
    return kind
