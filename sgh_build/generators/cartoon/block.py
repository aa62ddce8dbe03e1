"""The block of tissue, and the points at which a cut meets it. Lengths are in µm, and z is depth."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Self

import numpy as np

from sgh_build.generators.cartoon.exact import Chance, Floats, Keys, Vector, mix, ramp
from sgh_build.generators.cartoon.presets import Preset

CUTS = {"across": (1.0, 0.0), "oblique": (0.6, 0.8), "along": (0.0, 1.0)}
"""The step in y and z for each step down the picture. All cuts hinge on one line, which runs along x."""

_HIGHEST_TOP, _LOWEST_TOP = -75.0, 100.0
"""The depth at which a picture starts: above the surface, unless it is too short to show tissue then."""
_TEXTURES = (2.3, 2), (0.7, 0)
"""The size and the stream of `clump`, and of `grain`."""
_KNOT_SPACING = 3.0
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
    clump: Floats
    """Noise at the scale of a part of a cell, which roughens outlines."""
    grain: Floats
    """Noise at the scale of granules and chromatin."""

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
        """The row that all three cuts have in common. It may lie below a short picture."""
        _, descent = CUTS[self.cut]
        if not descent:
            return self.height // 2
        row_depth = descent * self.um_per_px
        top = max(_HIGHEST_TOP, _LOWEST_TOP - 0.8 * self.height * row_depth)
        return int((self.block.preset.across_depth - top) / row_depth)

    def points(self, rows: range, columns: range) -> Points:
        """The points under a rectangle of pixels, row by row."""
        down = np.arange(rows.start, rows.stop) - self.hinge_row
        right = np.arange(columns.start, columns.stop)
        slow = self._sample(partial(_slow_fields, self.block), _KNOT_SPACING, down, right)
        clump, grain = (self._texture(size, stream, down, right) for size, stream in _TEXTURES)
        return Points(*(values.ravel() for values in (*self._place(down, right), *slow, clump, grain)))

    def _texture(self, size: float, stream: int, down: Keys, right: Keys) -> Floats:
        fade = min(1.0, size / self.um_per_px)  # a pixel that is wider than a texture averages it away
        (texture,) = self._sample(
            lambda at: [self.block.chance.blotches(at, size, stream) * fade], size / 3, down, right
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


def _slow_fields(block: Block, place: Vector) -> list[Floats]:
    """The fields of `Points` from `straight_x` to `vein`."""
    chance = block.chance
    x, y, z = place
    shifted = x + 1000 * chance.once(1), y, z
    upright = shifted[0], shifted[1], z * 0.45  # noise drawn out along the tubes
    wander = mix(1.0, 1.2, ramp(z, 0.5 * block.preset.pit_depth, 1.5 * block.preset.pit_depth))

    def sway(stream: int) -> Floats:
        """Groups of pits lean, single ones bend, and outlines wobble. Any more would stretch the nuclei."""
        return (
            38 * chance.blotches(upright, 210, stream)
            + 9 * chance.blotches(upright, 62, stream + 1)
            + 2.4 * wander * chance.blotches(shifted, 27, stream + 2)
        )

    swell = 48 * chance.blotches((shifted[0], shifted[1], z * 0.3), 300, 9)
    ripple = 9 * chance.blotches(shifted, 60, 10)
    # A well-oriented biopsy is cut down a row of pits, so the row on the `along` cut strays little from it.
    stray = mix(0.35, 1.1, ramp(np.abs(y), 10, 160))
    return [
        shifted[0] + sway(3),
        y + sway(6) * stray,
        z + swell + ripple,
        chance.blotches(shifted, 150, 11),
        chance.blotches(shifted, 26, 12),
        chance.blotches(upright, 32, 13),
    ]
