"""The single layer of cells on the basement membrane, laid in rings round each tube."""

from dataclasses import dataclass

import numpy as np

from sgh_build.generators.cartoon.block import Block, Points
from sgh_build.generators.cartoon.exact import (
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
    whole,
)
from sgh_build.generators.cartoon.presets import CELL_KINDS, Preset
from sgh_build.generators.cartoon.stain import Stained
from sgh_build.generators.cartoon.tubes import DIVISION, LIP, LIP_ARC, Lining, cap_depth, divided
from sgh_build.parts.interfaces import Tissue

_KIND = {name: number for number, name in enumerate(CELL_KINDS)}
_TRAITS = np.array(
    [
        (
            *k.basal_stain,
            *k.apical_stain,
            k.apex_from,
            k.granules,
            *k.nucleus_radii,
            k.nucleus_lift,
            k.chromatin,
        )
        for k in CELL_KINDS.values()
    ],
    np.float32,
).T.copy()
_GOBLET_SHARE = 0.2
_GOBLET_RADIUS = 5.6
_FIRST_RING = -120.0
"""Further out on the surface than any pit's territory reaches."""
_STEPS_PER_UM = 4


@dataclass(frozen=True)
class Rings:
    """The rings of cells, from the surface down to the end of a gland. Every tube has the same."""

    descent: Floats
    width: Floats
    count: Floats
    above: Keys
    """For each small step of descent, the ring just above it."""

    @classmethod
    def of(cls, preset: Preset) -> "Rings":
        steps = np.arange((preset.thickness - _FIRST_RING) * _STEPS_PER_UM) / _STEPS_PER_UM + _FIRST_RING
        division = divided(preset, steps)
        width = mix(preset.pit.cell_width, preset.gland.cell_width, division)
        round_lip = ((LIP - steps) / (TURN * LIP_ARC)).clip(0, 0.25)
        round_cap = ((steps - cap_depth(preset)) / (TURN * preset.gland.radius)).clip(0, 0.25)
        radius = (mix(preset.pit.radius, preset.gland.radius, division) + LIP - LIP_ARC) * sine(
            0.25 - round_cap
        )
        radius += LIP_ARC * (1 - sine(0.25 - round_lip)) + np.maximum(LIP - TURN * LIP_ARC / 4 - steps, 0)
        chosen = [0]
        while (following := chosen[-1] + int(0.9 * width[chosen[-1]] * _STEPS_PER_UM)) < len(steps):
            chosen.append(following)
        count = np.maximum(np.rint(TURN * radius / width), 1)
        above = (np.searchsorted(chosen, np.arange(len(steps)), "right") - 1).clip(0, len(chosen) - 2)
        return cls(*(values[chosen].astype(np.float32) for values in (steps, width, count)), above=above)


@dataclass(frozen=True)
class _Cells:
    """The cell that each point lies in."""

    name: Keys
    ring: Keys
    off_axis: Floats
    """The distance from the cell's own axis."""
    to_wall: Floats
    """The distance to the next cell, as a share of a cell's width."""
    goblet: Mask


def paint_epithelium(block: Block, rings: Rings, points: Points, lining: Lining, grain: Floats) -> Stained:
    chance = block.chance
    intestinal = _intestinal(block, lining)
    cells = _cells(block, rings, lining, intestinal)
    kind = _kinds(block, rings.descent.take(cells.ring), cells, intestinal)
    basal_h, basal_e, apical_h, apical_e, apex_from, granules, across, along, lift, chromatin = (
        trait.take(kind) for trait in _TRAITS
    )
    tone, size, level = (chance.at(cells.name, stream) for stream in (30, 31, 32))
    wall = ramp(cells.to_wall, 0.17, 0.0)
    upward = lining.rise / lining.cell_height
    apical = ease(
        ramp(upward - apex_from - 0.09 * level - 0.4 * ramp(cells.to_wall, 0.6, 0) + 0.2, -0.1, 0.1)
    )
    texture = 1 + 0.16 * tone + 0.15 * points.mottle + granules * grain
    stained = Stained.of(
        mix(basal_h, apical_h, apical) * texture, mix(basal_e, apical_e, apical) * texture, Tissue.EPITHELIUM
    )
    stained.cover(wall * (0.55 + 0.45 * grain), 0.17, 0.56)
    below_apex = lining.cell_height - lining.rise - 3.0 * ramp(cells.to_wall, 0.5, 0) * 0.3
    stained.cover(ramp(below_apex, 2.2, 0.6) * (0.35 + 0.5 * intestinal.astype(np.float32)), 0.15, 0.72)

    goblet = length(cells.off_axis * (1 / _GOBLET_RADIUS), (upward - 0.62) * 3.0) * (1 + 0.12 * size)
    goblet = np.maximum(goblet, 1.15 - 1.5 * cells.to_wall) + 2 * ~cells.goblet
    stained.cover(ramp(goblet.astype(np.float32), 1.06, 0.9), 0.09 + 0.09 * grain, 0.06)
    stained.mark(goblet < 1, Tissue.VACUOLE)

    sideways = cells.off_axis / across
    lengthways = (lining.rise - lift * (1 + 0.24 * level)) / along
    reach = length(sideways, lengthways) * (1 + 0.13 * size + 0.07 * grain)
    reach = np.maximum(reach, 1.1 - 2.5 * cells.to_wall)
    stained.add_nuclei(reach, chromatin * (1 + 0.2 * tone), grain, Tissue.EPITHELIAL_NUCLEUS)

    stained.cover(ramp(below_apex, 0.5, -0.5), 0.0, 0.02)
    stained.mark(below_apex < 0, Tissue.LUMEN)
    return stained


def _intestinal(block: Block, lining: Lining) -> Mask:
    return block.chance.at(lining.pit, 26) < 2 * block.preset.metaplasia - 1


def _cells(block: Block, rings: Rings, lining: Lining, intestinal: Mask) -> _Cells:
    """Give each point to the nearest of four cells: two in the ring above it, and two in the ring below."""
    chance = block.chance
    bearing = angle(lining.off_y, lining.off_x)
    girth = TURN * length(lining.off_x, lining.off_y)
    above = rings.above.take(whole((lining.descent - _FIRST_RING) * _STEPS_PER_UM), mode="clip")
    nearest, next_nearest = np.full_like(bearing, np.inf), np.full_like(bearing, np.inf)
    name, own_ring, off_axis = np.zeros_like(above), above.copy(), np.zeros_like(bearing)
    goblet = np.zeros_like(intestinal)
    for ring in (above, above + 1):
        count, width = rings.count.take(ring), rings.width.take(ring)
        ring_name = key(lining.tube * 131, layer=ring)
        position = (bearing + 0.5 * chance.at(ring_name, 27)) * count
        below_ring = (lining.descent - rings.descent.take(ring)) / width
        first = np.floor(position)
        for number in (first, first + 1):
            cell = key(ring_name + whole(number - count * np.floor(number / count)))
            round_tube = position - number + 0.22 * chance.at(cell, 28)
            down_tube = below_ring + 0.24 * chance.at(cell, 29)
            swollen = intestinal & (chance.at(cell, 33) < 2 * _GOBLET_SHARE - 1)
            distance = length(round_tube, down_tube) - swollen * np.float32(0.42)
            closer = distance < nearest
            next_nearest = np.minimum(next_nearest, np.maximum(nearest, distance))
            nearest = np.minimum(nearest, distance)
            true_distance = length(round_tube * girth / count, down_tube * width * 0.75)
            for kept, found in ((name, cell), (own_ring, ring), (off_axis, true_distance), (goblet, swollen)):
                np.copyto(kept, found, where=closer)
    return _Cells(name, own_ring, off_axis, next_nearest - nearest, goblet)


def _kinds(block: Block, depth: Floats, cells: _Cells, intestinal: Mask) -> Keys:
    """Zones follow each other down a tube, and their cells mingle where they meet."""
    preset = block.preset
    upper, lower = (_KIND[name] for name in preset.gland_cells)
    lot = block.chance.at(cells.name, 34)
    kind = np.full(len(depth), _KIND["foveolar"])
    kind[depth + 12 * lot > preset.pit_depth - DIVISION / 4] = _KIND["neck"]
    in_gland = depth + 35 * lot > preset.pit_depth + DIVISION / 4
    kind[in_gland] = upper
    lower_share = mix(0.15, 0.8, ramp(depth, preset.pit_depth + DIVISION, preset.thickness))
    kind[in_gland & (lot < 2 * lower_share - 1)] = lower
    kind[intestinal] = _KIND["absorptive"]
    kind[cells.goblet] = _KIND["goblet"]
    return kind
