"""The block of tissue, and the points at which a cut meets it. Lengths are in µm, and z is depth."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from sgh_build.generators.cartoon.exact import Chance, Floats, Keys, Vector, mix, ramp
from sgh_build.generators.cartoon.presets import Preset

CUTS = {"across": (1.0, 0.0), "oblique": (0.6, 0.8), "along": (0.0, 1.0)}
"""The step in y and z for each step down the picture. All cuts hinge on one line, which runs along x."""

_HEADROOM = 75
"""How far above the mean surface a picture starts, if it is tall enough."""
_LOWEST_HINGE = 0.75
"""A shorter picture gives up the surface, so that it still shows tissue."""
_KNOT_SPACING = 2.0
"""Slow fields are computed this far apart, and interpolated."""


@dataclass(frozen=True)
class Block:
    preset: Preset
    chance: Chance


@dataclass(frozen=True)
class PerPoint:
    """Flat arrays with an entry for each point."""

    def take(self, chosen: Keys) -> Self:
        return type(self)(*(getattr(self, field.name).take(chosen) for field in fields(self)))


@dataclass(frozen=True)
class Points(PerPoint):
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

    @property
    def place(self) -> Vector:
        return self.x, self.y, self.z


@dataclass(frozen=True)
class Section:
    """A picture's plane in the block."""

    block: Block
    cut: str
    height: int
    um_per_px: float

    @property
    def hinge_row(self) -> int:
        """The row of the picture that all three cuts have in common."""
        lowest = _LOWEST_HINGE * self.height
        _, descent = CUTS[self.cut]
        if not descent:
            return self.height // 2
        return int(min(lowest, (self.block.preset.across_depth + _HEADROOM) / descent / self.um_per_px))

    def points(self, rows: range, columns: range) -> Points:
        """The points under a rectangle of pixels, row by row."""
        step = max(1, int(_KNOT_SPACING / self.um_per_px))
        down = np.arange(rows.start, rows.stop) - self.hinge_row
        right = np.arange(columns.start, columns.stop)
        knots = self._place(*(np.arange(px[0] // step, px[-1] // step + 2) * step for px in (down, right)))
        slow = np.stack(_slow_fields(self.block, knots))
        filled = _interpolate(_interpolate(slow, right, step, axis=2), down, step, axis=1)
        return Points(*(values.ravel() for values in (*self._place(down, right), *filled)))

    def _place(self, down: Keys, right: Keys) -> Vector:
        advance, descent = CUTS[self.cut]
        x, v = np.meshgrid(*((px * self.um_per_px).astype(np.float32) for px in (right, down)))
        return x, v * advance, v * descent + self.block.preset.across_depth


def _interpolate(knots: Floats, pixels: Keys, step: int, axis: int) -> Floats:
    before = pixels // step - pixels[0] // step
    share = ((pixels % step) / step).astype(np.float32).reshape(-1, *[1] * (knots.ndim - 1 - axis))
    return mix(knots.take(before, axis), knots.take(before + 1, axis), share)


def _slow_fields(block: Block, place: Vector) -> tuple[Floats, ...]:
    """The fields of `Points` from `straight_x` on."""
    chance = block.chance
    x, y, z = place
    shifted = x + 1000 * chance.once(1), y + 1000 * chance.once(2), z
    upright = shifted[0], shifted[1], z * 0.45
    wander = mix(0.8, 1.5, ramp(z, 0.5 * block.preset.pit_depth, 1.5 * block.preset.pit_depth))

    def sway(stream: int) -> Floats:
        return (
            42 * chance.blotches(upright, 210, stream)
            + 12 * chance.blotches(upright, 62, stream + 1)
            + 3.0 * wander * chance.blotches(shifted, 27, stream + 2)
        )

    swell = 48 * chance.blotches((shifted[0], shifted[1], z * 0.3), 300, 9)
    ripple = 9 * chance.blotches(shifted, 60, 10)
    return (
        shifted[0] + sway(3),
        shifted[1] + sway(6),
        z + swell + ripple,
        chance.blotches(shifted, 150, 11),
        chance.blotches(upright, 24, 12),
        chance.blotches(upright, 30, 13),
    )
