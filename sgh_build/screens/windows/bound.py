"""Cheap tests that rule out nearly every place in a reference, and never one that reaches the threshold.

Give a window zero mean and unit norm. It correlates at τ or more with a place only if some positive gain and
offset of that place leave a residual of at most ε = √(1 − τ²). Cropping both only shrinks the residual, so a
crop of norm n > ε is within an angle of asin(ε / n) of the matching crop of the place.

Every place holds one crop that starts on a grid of `step` pixels. So the reference is described only on that
grid, and the window by its step² crops. A crop's *sketch* is a unit vector: its lowest cosine terms, and the
norm of all that they leave. The angle between two sketches is at most that between their crops.

1. A window's crops are alike, so one centre stands for the group, with the angle widened by their spread.
   The terms are taken in parts, lowest first. Crops differ least in those, so the first parts' angles are
   the narrowest.
2. Points that pass are tested against each crop.
3. With the place's own crop of norm m, the correlation is at most nm·cos(angle) + √((1 − n²)(1 − m²)).

A window on the edge of tissue may have its contrast at its *rim*, outside the crop, and then the angle says
little. Such a crop takes a linear form of the third test first, with each point's highest √(1 − m²).

Sketches are rounded to whole numbers, small enough for float32 to multiply and add exactly. The limits allow
for that rounding, so no result depends on the order in which a BLAS adds.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from sgh_build.base.compiling import compiled
from sgh_build.instruments.pixels import Floats, Grey

Integers: TypeAlias = NDArray[np.int32]
Sketches: TypeAlias = NDArray[np.float32]

_TERMS = 46
"""Fewer make the first test cheaper, but let through too much of tissue scanned at 20×."""
RIM, REST = 0, _TERMS + 1
LENGTH = _TERMS + 2
"""A sketch holds a rim term that is 0 except at points of the grid, its terms, and the norm of the rest."""
PART = 12
"""The first test takes this many terms at a time."""
PARTS = LENGTH // PART
_TAPS_AT_ONCE = 5
_WIDEST_STEP = 4
MOST_CROPS = _WIDEST_STEP**2
UNIT = 2000
"""The norm of a stored sketch. Products stay below 2**24, up to which float32 holds every whole number."""
ROUNDING = UNIT * (LENGTH**0.5 + 5)
"""The most by which rounding two sketches and their rim terms can change their product."""
_WIDEST_GROUP = np.radians(60)
"""Past this angle so many points pass the first test that it is cheaper to take it crop by crop."""
_WEAK_CROP = 0.75
"""The norm below which a crop is bounded better with its rim than by its angle."""
_LEAST_ENERGY = 1e-9
_ALL_RIM = 3.0
"""A rim term that passes every weak crop, whatever the angle: 3·√(1 − 0.75²) − 0.75 > 1."""


class Integrals(NamedTuple):
    """Running sums of an image and of its squares. They are whole numbers, and exact."""

    sums: Floats
    squares: Floats

    @classmethod
    def of(cls, grey: Grey) -> "Integrals":
        sums, squares = cv2.integral2(grey, sdepth=cv2.CV_64F, sqdepth=cv2.CV_64F)
        return cls(np.asarray(sums, np.float64), np.asarray(squares, np.float64))

    def boxes(self, side: int, step: int = 1) -> tuple[Floats, Floats]:
        """Return, for each square on a grid, its sum and its area times its sum of squared deviations."""
        sums, squares = (_box_sums(table[::step, ::step], side // step) for table in self)
        return sums, side * side * squares - sums * sums


def _box_sums(table: Floats, side: int) -> Floats:
    rows = table[side:] - table[:-side]
    return rows[:, side:] - rows[:, :-side]


class Crops(NamedTuple):
    """Windows × step² crops, row by row of the crop's offset in its window."""

    sketches: Sketches
    norms: Floats
    """As shares of the window's norm."""
    limits: Sketches
    """The least product that each sketch has with that of a matching place."""
    interleaved: Sketches
    """Each window's limits and then each term, for MOST_CROPS side by side. Crops repeat to fill them."""


class Groups(NamedTuple):
    """Crops that take the first test together."""

    members: Integers
    """The window, its first crop, and the one after its last."""
    centres: Sketches
    limits: Integers
    """Groups × `PARTS`: the least product with a matching place, each sketch cut short after that part."""


@dataclass(frozen=True)
class Sketcher:
    """The grid and the cosine terms for windows of one size."""

    size: int
    step: int
    side: int
    """The side of a crop, in pixels."""
    waves: Floats
    """Frequencies × blocks: the orthonormal cosine basis over a crop's blocks of step × step pixels."""
    terms: NDArray[np.int64]
    """The vertical and the horizontal frequency of each term."""

    @classmethod
    def for_windows(cls, size: int) -> "Sketcher":
        step = min(_WIDEST_STEP, max(1, size // 12))
        blocks = (size - step + 1) // step
        pairs = sorted(np.ndindex(blocks, blocks), key=lambda pair: pair[0] ** 2 + pair[1] ** 2)
        terms: NDArray[np.int64] = np.array(pairs[1 : _TERMS + 1])
        waves = np.cos(np.pi * np.outer(np.arange(terms.max() + 1), np.arange(blocks) + 0.5) / blocks)
        return cls(size, step, blocks * step, waves / np.linalg.norm(waves, axis=1, keepdims=True), terms)

    def sketch(self, integrals: Integrals) -> tuple[Sketches, Floats]:
        """Return the sketch (rows × columns × `LENGTH`) and norm of each crop on the grid; 0 if constant."""
        blocks = _box_sums(integrals.sums[:: self.step, :: self.step], 1)
        norms = np.sqrt(integrals.boxes(self.side, self.step)[1]) / self.side
        gains = np.divide(UNIT / self.step, norms, out=np.zeros_like(norms), where=norms > 0)
        sketches = np.zeros((*norms.shape, LENGTH), np.float32)
        _project(blocks, gains, self.waves, self.terms, sketches)
        return sketches, norms

    def bound(self, windows: NDArray[np.uint8], threshold: float) -> tuple[Crops, Groups]:
        """Prepare the three tests for windows × size × size grey levels."""
        sketches, norms = (np.stack(each) for each in zip(*map(self._sketch_crops, windows), strict=True))
        norms = np.minimum(norms / [[window.std() * len(window)] for window in windows], 1)
        sines = np.sqrt(1 - threshold**2) / np.maximum(norms, 1e-9)
        angles = np.where(sines < 1, np.arcsin(np.minimum(sines, 1)), np.pi)
        limits = _least_product(np.cos(angles)).astype(np.float32)
        filled = np.dstack([limits, sketches[..., RIM + 1 :]])[:, np.arange(MOST_CROPS) % self.step**2]
        crops = Crops(sketches, norms, limits, filled.transpose(0, 2, 1).reshape(len(windows), -1).copy())
        return crops, _group(sketches, norms, angles, threshold)

    def rims(self, integrals: Integrals, norms: Floats) -> tuple[Sketches, Sketches]:
        """Return each place's sum of squared deviations, and each point's highest rim, √(1 − m²)."""
        energies = np.empty([length - self.size for length in integrals.sums.shape], np.float32)
        highest = np.empty(norms.shape, np.float32)
        _fill_rims(self.step, self.size, integrals, norms, energies, highest)
        return energies, highest

    def _sketch_crops(self, window: Grey) -> tuple[Sketches, Floats]:
        offsets = np.ndindex(self.step, self.step)
        in_a_row = np.hstack([window[y : y + self.side, x : x + self.side] for y, x in offsets])
        sketches, norms = self.sketch(Integrals.of(in_a_row))
        apart = self.side // self.step
        return sketches[0, ::apart].copy(), norms[0, ::apart].copy()


def _group(sketches: Sketches, norms: Floats, angles: Floats, threshold: float) -> Groups:
    """Make one group for each window, or one for each crop where they differ too much to share a centre."""
    centres = sketches.sum(axis=1, dtype=np.float64)
    centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-9)
    widened = np.column_stack(
        [
            (angles + _angles_between(_cut_short(sketches, terms), _cut_short(centres, terms))).max(axis=1)
            for terms in range(PART, LENGTH + 1, PART)
        ]
    )
    groups: list[tuple[tuple[int, int, int], Floats, Floats]] = []
    for window, crops in enumerate(sketches):
        if widened[window].max() <= _WIDEST_GROUP:
            groups.append(((window, 0, len(crops)), UNIT * centres[window], np.cos(widened[window])))
            continue
        for crop, (sketch, norm, angle) in enumerate(zip(crops, norms[window], angles[window], strict=True)):
            if norm < _WEAK_CROP:
                centre, least = np.append(UNIT * np.sqrt(1 - norm**2), norm * sketch[1:]), threshold
            else:
                centre, least = sketch, np.cos(angle)
            groups.append(((window, crop, crop + 1), centre, np.full(PARTS, least)))
    members, directions, leasts = map(np.array, zip(*groups, strict=True))
    limits = _least_product(leasts).astype(np.int32)
    return Groups(members.astype(np.int32), np.rint(directions).astype(np.float32), limits)


def _cut_short(sketches: Sketches | Floats, terms: int) -> Floats:
    """Replace all but the first terms by their norm. That widens no angle between two sketches."""
    exact = sketches.astype(np.float64)
    return np.concatenate(
        [exact[..., :terms], np.linalg.norm(exact[..., terms:], axis=-1, keepdims=True)], -1
    )


def _angles_between(crops: Floats, centres: Floats) -> Floats:
    """Return the widest that the angle may be between each rounded crop and its window's unit centre."""
    cosines = np.einsum("wck,wk->wc", crops, centres) / UNIT - ROUNDING / (2 * UNIT**2)
    return np.asarray(np.arccos(np.clip(cosines, -1, 1)))


def rim_terms(highest: Sketches, threshold: float) -> Sketches:
    """Return the first term of each point's sketch, from its highest rim.

    A rim that could reach the threshold alone might do so even where the crops are opposed.
    """
    return np.asarray(np.ceil(UNIT * np.where(highest < threshold, highest, _ALL_RIM)), np.float32)


def _least_product(cosines: Floats) -> Floats:
    """Return the least product of two rounded sketches whose true angle has this cosine."""
    return np.asarray(np.floor(UNIT**2 * cosines - ROUNDING), np.float64)


@compiled(error_model="numpy")
def _fill_rims(
    step: int, size: int, integrals: Integrals, norms: Floats, energies: Sketches, highest: Sketches
) -> None:
    sums, squares = integrals
    height, width = energies.shape
    for y in range(height):
        for x in range(width):
            right = np.uint64(x + size)
            total = sums[y + size, right] - sums[y, right] - sums[y + size, x] + sums[y, x]
            square = squares[y + size, right] - squares[y, right] - squares[y + size, x] + squares[y, x]
            energies[y, x] = max((size * size * square - total * total) * (1 / (size * size)), _LEAST_ENERGY)
    # The places that put a crop on a point lie up to step − 1 pixels above it and to its left.
    most = np.empty(step + max(width, norms.shape[1] * step), np.float32)
    for row in range(len(norms)):
        most[:] = _LEAST_ENERGY
        for y in range(max(row * step - step + 1, 0), min(row * step + 1, height)):
            for x in range(width):
                at = np.uint64(x + step - 1)
                most[at] = energies[y, x] if energies[y, x] > most[at] else most[at]
        for column in range(norms.shape[1]):
            energy = np.float32(0)
            for across in range(step):
                energy = max(energy, most[np.uint64(column * step + across)])
            highest[row, column] = rim_of(norms[row, column], energy)


@njit(inline="always", error_model="numpy")
def rim_of(norm: float, energy: np.float32) -> np.float32:
    """Return the rim, √(1 − m²), of a place with this sum of squared deviations and a crop of this norm."""
    return np.float32(np.sqrt(max(np.float32(1) - np.float32(norm**2) / energy, np.float32(0))))


@compiled(fastmath=True)
def _project(
    blocks: Floats, gains: Floats, waves: Floats, terms: NDArray[np.int64], sketches: Sketches
) -> None:
    """Apply the separable cosine terms along the rows, then down the columns."""
    rows, columns = gains.shape
    across = np.empty((len(waves), len(blocks), columns))
    for y in range(len(blocks)):
        for frequency in range(len(waves)):
            _weigh(waves[frequency], blocks[y], 1, across[frequency, y])
    lines = across.reshape(len(waves), -1)
    projected, left = np.empty(columns), np.empty(columns)
    rounded = np.empty((REST, columns), np.float32)
    for y in range(rows):
        for x in range(columns):
            left[x] = UNIT**2 if gains[y, x] > 0 else 0.0
        for term in range(_TERMS):
            _weigh(waves[terms[term, 0]], lines[terms[term, 1], y * columns :], columns, projected)
            for x in range(columns):
                value = projected[x] * gains[y, x]
                rounded[term, x] = np.rint(value)
                left[x] -= value * value
        for x in range(columns):
            rounded[_TERMS, x] = np.rint(np.sqrt(max(left[x], 0.0)))
        for x in range(columns):
            for term in range(REST):
                sketches[y, x, 1 + term] = rounded[term, x]


@compiled(fastmath=True, _nrt=False)
def _weigh(weights: Floats, values: Floats, apart: int, sums: Floats) -> None:
    """Set each of `sums` to the weighted sum of the values that start at its index and lie `apart`."""
    for x in range(len(sums)):
        sums[x] = 0
    whole = len(weights) - len(weights) % _TAPS_AT_ONCE
    for first in range(0, whole, _TAPS_AT_ONCE):
        for x in range(len(sums)):
            total = sums[x]
            for tap in range(_TAPS_AT_ONCE):
                total += weights[np.uint64(first + tap)] * values[np.uint64((first + tap) * apart + x)]
            sums[x] = total
    for tap in range(whole, len(weights)):
        for x in range(len(sums)):
            sums[x] += weights[tap] * values[np.uint64(tap * apart + x)]
