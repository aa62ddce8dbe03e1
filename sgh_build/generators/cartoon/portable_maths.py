"""Curves, angles and noise that come out the same on every machine.

IEEE 754 fixes the result of +, −, ×, ÷ and the square root, and each NumPy call rounds once. The cartoon
uses nothing else: no sine, exponential, power, matrix product or floating-point sum, whose last bit depends
on the processor and the library.
"""

import hashlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Keys: TypeAlias = NDArray[np.signedinteger[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Vector: TypeAlias = tuple[Floats, Floats, Floats]

TURN = 6.283185307179586
"""2π: the radians in one turn."""
TINY = 1e-6
"""Keeps a divisor from zero."""

_KEYS = 1 << 18
_ROW, _LAYER = 509, 40_961
"""Steps through the table along y and z, which put no short repeat along an axis."""
_STREAM_STEP = 2_131


def ramp(value: Floats, start: float, end: float) -> Floats:
    """Map values linearly to 0 at `start` and 1 at `end`, and clip them there.

    It multiplies by the reciprocal, so its last bit differs from that of the segmentation's `ramp`.
    """
    return ((value - start) * (1 / (end - start))).clip(0, 1)


def ease(share: Floats) -> Floats:
    """Round the corners of a ramp."""
    return share * share * (3 - 2 * share)


def mix(first: Floats | float, second: Floats | float, share: Floats) -> Floats:
    """Interpolate linearly, from `first` at a share of 0 to `second` at 1."""
    return first + (second - first) * share


def length(first: Floats, second: Floats) -> Floats:
    return np.sqrt(first * first + second * second)


def soft_minimum(first: Floats, second: Floats, reach: float) -> Floats:
    """Return the smaller value, with the crease rounded where the two are within `reach`."""
    overlap: Floats = (reach - np.abs(first - second)).clip(0, reach)
    return np.asarray(np.minimum(first, second) - overlap * overlap * (0.25 / reach))


def sine(turns: Floats) -> Floats:
    """Return the sine of an angle in turns, to within 0.002."""
    phase = turns - np.rint(turns)
    parabola = phase * (8 - 16 * np.abs(phase))
    return np.asarray(parabola * (0.775 + 0.225 * np.abs(parabola)))


def quarter_angle(rise: Floats, run: Floats) -> Floats:
    """Return the angle in turns, from 0 to ¼ and to within 0.002, of a direction with no negative part."""
    slope = (rise - run) / (rise + run + TINY)
    return 0.125 + slope * (0.1553 - 0.0303 * slope * slope)


def angle(rise: Floats, run: Floats) -> Floats:
    """Return the angle of a direction in turns, from −½ to ½."""
    from_upright = 0.25 - quarter_angle(np.abs(rise), np.abs(run))
    return np.asarray(np.copysign(0.25 - np.copysign(from_upright, run), rise))


def skew_axes(place: Vector, scale: float) -> Vector:
    """Turn and scale the axes, so that a lattice on them lines up with no cut. Turning twice turns back."""
    x, y, z = place
    common = (x + 2 * y + 1.5 * z) * (2 * scale / 7.25)
    return common - x * scale, 2 * common - y * scale, 1.5 * common - z * scale


def to_integers(value: Floats) -> Keys:
    return value.astype(np.int32)


def key(*place: Keys) -> Keys:
    """Hash integer coordinates in up to three dimensions to a key for `PlaceRandom`."""
    total = place[0]
    for number, step in zip(place[1:], (_ROW, _LAYER), strict=False):
        total = total + number * step
    return (total & (_KEYS - 1)).astype(np.intp, copy=False)


def neighbour(keys: Keys, columns: int, rows: int) -> Keys:
    """Return the keys of the places so many columns and rows away."""
    return (keys + (columns + rows * _ROW)) & (_KEYS - 1)


class PlaceRandom:
    """Random numbers looked up by place, so that none depends on what else is drawn.

    Each purpose takes its own `stream`, a number below 100. Which one does not matter, so long as
    two things that should be unrelated differ in their stream or in their keys.
    """

    def __init__(self, seed: str) -> None:
        bits = np.frombuffer(hashlib.shake_128(seed.encode()).digest(2 * _KEYS), "<i2")
        # Repeated, so that a stream or a neighbour past the end wraps round as keys do.
        self._table = np.tile(bits.astype(np.float32) / 32_768, 2)

    def at(self, keys: Keys, stream: int) -> Floats:
        """Return a number from −1 to 1 for each key."""
        return self._table[stream * _STREAM_STEP :].take(keys)

    def once(self, stream: int) -> float:
        """Return one number from −1 to 1 for the whole block."""
        return float(self._table[stream * _STREAM_STEP])

    def noise(self, x: Floats, y: Floats, z: Floats, stream: int) -> Floats:
        """Return smooth noise from −1 to 1 (standard deviation 0.37), with features about one unit wide."""
        floors = np.floor(x), np.floor(y), np.floor(z)
        across, along, down = ease(x - floors[0]), ease(y - floors[1]), ease(z - floors[2])
        keys = key(*map(to_integers, floors))

        def edge(offset: int) -> Floats:
            table = self._table[stream * _STREAM_STEP + offset :]
            return mix(table.take(keys), table[1:].take(keys), across)

        return mix(mix(edge(0), edge(_ROW), along), mix(edge(_LAYER), edge(_LAYER + _ROW), along), down)

    def blotches(self, place: Vector, size: float, stream: int) -> Floats:
        """Return smooth noise with features `size` µm wide."""
        return self.noise(*skew_axes(place, 1 / size), stream)
