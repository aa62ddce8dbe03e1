"""The block of tissue, the shape of its lining, and the points at which a cut meets it.

Lengths are in µm, and z is the depth. The lining is a surface that dips into pits, each of which divides
into four glands. One basement membrane bounds them all.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Self

import numpy as np

from sgh_build.generators.cartoon.portable_maths import (
    TURN,
    Floats,
    Keys,
    PlaceRandom,
    Vector,
    ease,
    key,
    length,
    mix,
    neighbour,
    quarter_angle,
    ramp,
    sine,
    soft_minimum,
    to_integers,
)
from sgh_build.generators.cartoon.presets import TissuePreset

CUTS = {"across": (1.0, 0.0), "oblique": (0.6, 0.8), "along": (0.0, 1.0)}
"""The step in y and z for each step down the picture. All cuts hinge on one line, which runs along x."""

_HIGHEST_TOP, _LOWEST_TOP = -75.0, 100.0
"""The depth at which a picture starts: above the surface, unless it is too short to show tissue then."""
_TEXTURES = (2.3, 2), (0.7, 0)
"""The size and the stream of `clump`, and of `grain`."""
_KNOT_SPACING = 3.0
"""Slow fields are computed this far apart, and interpolated."""

LIP = 11.0
"""The radius with which the membrane turns from the surface into a pit."""
LIP_ARC = LIP + 6.0
"""The same at the level of the nuclei, where cells are spaced."""
DIVISION = 110.0
"""The depth over which a pit divides."""
_FOLLICLE_SPACING = 620.0
_ROW_PITCH = 0.866
"""Of a hexagonal lattice, in spacings."""


@dataclass(frozen=True)
class TissueBlock:
    """A 3-D block of tissue: its kind, and the random numbers that make it this block."""

    preset: TissuePreset
    random: PlaceRandom


@dataclass(frozen=True)
class PerPoint:
    """Flat arrays with an entry for each point."""

    def take(self, chosen: Keys) -> Self:
        return type(self)(*(getattr(self, field.name).take(chosen) for field in fields(self)))


@dataclass(frozen=True)
class Points(PerPoint):
    """Places in the block, with the noise that textures them."""

    x: Floats
    y: Floats
    z: Floats
    straight_x: Floats
    """With its y and z: where the point would be if the surface were flat and the pits upright."""
    straight_y: Floats
    straight_z: Floats
    patch: Floats
    """Slow noise, for whatever varies from one region to the next."""
    mottle: Floats
    """Noise at the scale of a few cells."""
    vein: Floats
    """Capillaries run where this and `mottle` are both near zero."""
    clump: Floats
    """Noise at the scale of a part of a cell, which roughens outlines."""
    grain: Floats
    """Noise at the scale of granules and chromatin."""

    @property
    def place(self) -> Vector:
        return self.x, self.y, self.z


@dataclass(frozen=True)
class CutPlane:
    """A picture's plane in the block."""

    block: TissueBlock
    cut: str
    height: int
    um_per_px: float

    @property
    def hinge_row(self) -> int:
        """The row that all three cuts have in common. It may lie below a short picture."""
        _, descent = CUTS[self.cut]
        if not descent:
            return self.height // 2
        row_depth = descent * self.um_per_px
        top = max(_HIGHEST_TOP, _LOWEST_TOP - 0.8 * self.height * row_depth)
        return int((self.block.preset.across_depth - top) / row_depth)

    def points(self, rows: range, columns: range) -> Points:
        """Return the points under a rectangle of pixels, row by row."""
        down = np.arange(rows.start, rows.stop) - self.hinge_row
        right = np.arange(columns.start, columns.stop)
        slow = self._sample(partial(_slow_fields, self.block), _KNOT_SPACING, down, right)
        clump, grain = (self._texture(size, stream, down, right) for size, stream in _TEXTURES)
        return Points(*(values.ravel() for values in (*self._place(down, right), *slow, clump, grain)))

    def _texture(self, size: float, stream: int, down: Keys, right: Keys) -> Floats:
        fade = min(1.0, size / self.um_per_px)  # a pixel that is wider than a texture averages it away
        (texture,) = self._sample(
            lambda at: [self.block.random.blotches(at, size, stream) * fade], size / 3, down, right
        )
        return texture

    def _sample(
        self, compute: Callable[[Vector], list[Floats]], spacing: float, down: Keys, right: Keys
    ) -> list[Floats]:
        """Compute smooth fields at knots up to `spacing` apart, and interpolate them to the pixels."""
        step = int(spacing / self.um_per_px)
        if step < 2:
            return compute(self._place(down, right))
        knots = self._place(*(np.arange(px[0] // step, px[-1] // step + 2) * step for px in (down, right)))
        return list(
            _interpolate(_interpolate(np.stack(compute(knots)), right, step, axis=2), down, step, axis=1)
        )

    def _place(self, down: Keys, right: Keys) -> Vector:
        advance, descent = CUTS[self.cut]
        x, v = np.meshgrid(*((px * self.um_per_px).astype(np.float32) for px in (right, down)))
        return x, v * advance, v * descent + self.block.preset.across_depth


def _interpolate(knots: Floats, pixels: Keys, step: int, axis: int) -> Floats:
    before = pixels // step - pixels[0] // step
    share = ((pixels % step) / step).astype(np.float32).reshape(-1, *[1] * (knots.ndim - 1 - axis))
    return np.asarray(knots.take(before, axis) + np.diff(knots, axis=axis).take(before, axis) * share)


def _slow_fields(block: TissueBlock, place: Vector) -> list[Floats]:
    """Compute the fields of `Points` from `straight_x` to `vein`."""
    random = block.random
    x, y, z = place
    shifted = x + 1000 * random.once(1), y, z
    upright = shifted[0], shifted[1], z * 0.45  # noise drawn out along the tubes
    wander = mix(1.0, 1.2, ramp(z, 0.5 * block.preset.pit_depth, 1.5 * block.preset.pit_depth))

    def sway(stream: int) -> Floats:
        """Groups of pits lean, single ones bend, and outlines wobble. Any more would stretch the nuclei."""
        return (
            38 * random.blotches(upright, 210, stream)
            + 9 * random.blotches(upright, 62, stream + 1)
            + 2.4 * wander * random.blotches(shifted, 27, stream + 2)
        )

    swell = 48 * random.blotches((shifted[0], shifted[1], z * 0.3), 300, 9)
    ripple = 9 * random.blotches(shifted, 60, 10)
    # A well-oriented biopsy is cut down a row of pits, so the row on the `along` cut strays little from it.
    stray = mix(0.35, 1.1, ramp(np.abs(y), 10, 160))
    return [
        shifted[0] + sway(3),
        y + sway(6) * stray,
        z + swell + ripple,
        random.blotches(shifted, 150, 11),
        random.blotches(shifted, 26, 12),
        random.blotches(upright, 32, 13),
    ]


@dataclass(frozen=True)
class Lining(PerPoint):
    """Where each point stands on the basement membrane: how high over it, how far round its tube and down."""

    rise: Floats
    """Height over the basement membrane. Negative in the stroma."""
    cell_height: Floats
    descent: Floats
    """Distance down the membrane, equal to the depth along a tube's wall."""
    off_x: Floats
    """With its y: the offset from the tube's axis."""
    off_y: Floats
    pit: Keys
    tube: Keys
    to_seam: Floats
    """Distance to where another tube's cells take over."""
    follicle: Floats
    """Distance outside the nearest lymphoid follicle."""


def _divided(preset: TissuePreset, depth: Floats) -> Floats:
    """Return how far a tube has divided at each depth: 0 in a pit and 1 in a gland."""
    return ease(ramp(depth, preset.pit_depth - DIVISION / 2, preset.pit_depth + DIVISION / 2))


def narrowed(preset: TissuePreset, depth: Floats) -> Floats:
    """Return 0 where a tube has a pit's size and 1 where it has a gland's. It narrows before it divides."""
    return ease(ramp(depth, preset.pit_depth - 0.9 * DIVISION, preset.pit_depth + DIVISION / 4))


def cap_depth(preset: TissuePreset) -> float:
    """Return the depth at which a gland starts to close."""
    return preset.thickness - 2 * preset.gland.radius


def lining(block: TissueBlock, points: Points) -> Lining:
    """Locate each point relative to the nearest pit or gland."""
    preset, random = block.preset, block.random
    pit, off_x, off_y, room = _nearest_pit(block, points)
    depth = points.straight_z * (1 + 0.09 * random.at(pit, 16))
    division, narrowing = _divided(preset, depth), narrowed(preset, depth)

    # The glands stand in the quadrants of a frame that turns with depth.
    below_division = np.maximum(depth - (preset.pit_depth + DIVISION / 4), 0)
    twist = random.at(pit, 17) + below_division * np.copysign(preset.coiling / 1000, random.at(pit, 18))
    cos, sin = sine(twist + 0.25), sine(twist)
    first, second = off_x * cos + off_y * sin, off_y * cos - off_x * sin
    tube = key(pit, 100 + 100 * (first > 0), 1 + (second > 0))
    apart = ramp(division, 0.7, 1)  # glands differ only once they have parted, or their walls would not meet
    spread = division * (0.22 * preset.pit_spacing)
    shift_first = np.copysign(spread * (1 + 0.16 * apart * random.at(tube, 19)), first)
    shift_second = np.copysign(spread * (1 + 0.16 * apart * random.at(tube, 20)), second)
    off_x = off_x - (shift_first * cos - shift_second * sin)
    off_y = off_y - (shift_first * sin + shift_second * cos)

    size = 1 + mix(0.13 * random.at(pit, 21), 0.17 * random.at(tube, 22), apart)
    radius = mix(preset.pit.radius, preset.gland.radius, narrowing) * size
    from_axis = length(off_x, off_y)
    past_cap = np.maximum(depth - cap_depth(preset), 0)
    to_quadrant = np.minimum(np.abs(first), np.abs(second))
    from_sibling = to_quadrant + (1 - division) * preset.pit.radius
    margin = mix(LIP, preset.gap / 2, ramp(depth, LIP, 5 * LIP))
    follicle = _outside_follicle(block, points)
    free = np.minimum(np.minimum(room - margin, from_sibling - preset.gap / 2), follicle)
    wall = soft_minimum(radius - length(from_axis, past_cap), free, 11)

    inward, upward = wall + LIP, LIP - depth
    over_x, over_z = np.maximum(inward, 0), np.maximum(upward, 0)
    rise = length(over_x, over_z) + np.minimum(np.maximum(inward, upward), 0) - LIP
    round_lip = (TURN * LIP_ARC) * quarter_angle(over_z, over_x + 0.01) + (over_x - inward) * (upward > 0)
    round_cap = (TURN * preset.gland.radius) * quarter_angle(past_cap, from_axis)
    descent = depth.clip(LIP, cap_depth(preset)) - round_lip + round_cap
    cell_height = mix(preset.pit.cell_height, preset.gland.cell_height, narrowing) * (
        1 + 0.16 * points.mottle
    )
    to_seam = np.minimum(room, to_quadrant + ramp(division, 0.01, 0) * LIP)
    return Lining(rise, cell_height, descent, off_x, off_y, pit, tube, to_seam, follicle)


def _nearest_pit(block: TissueBlock, points: Points) -> tuple[Keys, Floats, Floats, Floats]:
    """Return each point's pit, its x and y offsets from the axis, and about how far off the next begins."""
    spacing = block.preset.pit_spacing
    u, v = points.straight_x * (1 / spacing), points.straight_y * (1 / spacing)
    row = np.rint(v * (1 / _ROW_PITCH))
    column = np.rint(u - 0.5 * row)
    u, v = u - column - 0.5 * row, v - row * _ROW_PITCH
    home = key(to_integers(column), to_integers(row))

    pit, best_u, best_v = home.copy(), u.copy(), v.copy()
    nearest, next_nearest = np.full_like(u, np.inf), np.full_like(u, np.inf)
    for right, up in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (-1, 1), (1, -1)):
        site = neighbour(home, right, up)
        off_u = u - (right + 0.5 * up) - 0.14 * block.random.at(site, 14)
        off_v = v - up * _ROW_PITCH - 0.12 * block.random.at(site, 15)
        squared = off_u * off_u + off_v * off_v
        closer = squared < nearest
        next_nearest = np.minimum(next_nearest, np.maximum(nearest, squared))
        nearest = np.minimum(nearest, squared)
        for kept, found in ((pit, site), (best_u, off_u), (best_v, off_v)):
            np.copyto(kept, found, where=closer)
    return pit, best_u * spacing, best_v * spacing, (next_nearest - nearest) * (spacing / 2)


def _outside_follicle(block: TissueBlock, points: Points) -> Floats:
    """Return each point's distance outside the nearest lymphoid follicle, negative inside it."""
    radius = block.preset.follicle_radius
    if not radius:
        return np.full_like(points.x, _FOLLICLE_SPACING)
    # Each row of follicles runs along x, and one lies near the `along` cut, so that most sections meet some.
    u, v = points.x * (1 / _FOLLICLE_SPACING) + block.random.once(23), points.y * (2 / _FOLLICLE_SPACING)
    row = np.rint(v)
    u = u + 0.5 * row
    column = np.rint(u)
    site = key(to_integers(column), to_integers(row))
    off_x: Floats = (u - column + 0.2 * block.random.at(site, 24)) * _FOLLICLE_SPACING
    off_y = (v - row) * (_FOLLICLE_SPACING / 2)
    off_z = points.straight_z - (block.preset.thickness - 0.9 * radius)
    size: Floats = radius * (0.85 + 0.2 * block.random.at(site, 25) + 0.1 * points.mottle)
    return length(length(off_x, off_y), off_z) - size
