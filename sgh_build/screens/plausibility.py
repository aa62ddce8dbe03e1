"""The `plausibility` screen: fails blanks, noise, and tissue at the wrong scale.

An image is cut into tiles, and the detail of each is measured at every *octave*: a level of its Gaussian
pyramid. Noise is told from those measures alone. Scale is judged against a sample of the references.
"""

import json
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib.resources import files
from itertools import chain, islice, product, zip_longest
from statistics import median
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sgh_build.instruments.pixels import MIN_SIDE_PX, magnitude, to_grey
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Arrays, Missing, Reference, Rgb, Screen, Screened, Subject

_OCTAVES = 5
_FLOOR = 0.02
"""Grey levels added to each strength, so that a flat tile has ratios and logarithms."""

# Noise
_WHITE_GRAIN = 4.3
"""The first octave's edges over the third's. Random pixels give 6, and tissue at 1 µm/px under 3.4."""
_FINE_GRAIN = 3.3
"""Enough where the tile is also even. Random pixels at twice their size give 3.5."""
_EVEN = 0.868
"""A Gaussian field's `evenness` is √π / 2, or 0.886. Tissue has calm places and busy ones, and has less."""
_UNEVEN = 0.85
"""Nearly all real tiles at 1 µm/px or finer stay under this."""
_LEAST_THIRD_COLOUR = 0.7

# Blanks and tiles
TILE_PX = 256
_CELL_PX = 4
"""Averaging over a cell leaves a quarter of the sensor's noise."""
_SURROUNDING_CELLS = 15
_LEAST_CONTRAST = 6
"""In grey levels. Scanner noise and JPEG's blocks on empty glass stay under it."""
LEAST_TEXTURED = 0.05
"""An image with a smaller share of textured cells is blank. Dust and mottled glass come close to it."""

_WEIGHTS = {
    name: np.array(values)
    for name, values in json.loads(
        files(__package__).joinpath("plausibility_weights.json").read_bytes()
    ).items()
}
"""The perceptron of `structure_size`, which `benchmarks.plausibility_weights` fits."""

# Scale
_WRONG_BY = 4
LEAST_SIDE_PX = 192
_TILES_PER_REFERENCE = 8
_MOST_TILES = 256
"""The sample ends here, so that its cost does not grow with the references."""
_MOST_REFERENCES = 512
_ROOM_BELOW, _ROOM_ABOVE = 1.2, 1.35
"""No threshold is nearer to the references' median than so many doublings. Soft focus reads as larger."""
_OUTER_SHARE, _OUTER_ROOM = 0.05, 1.3
"""Nor is it nearer than so many times the outermost references, which may have a scale of their own."""

# The verdict
_TILES_PER_IMAGE = 16
_SPECKS = 0.01
"""A blank with a larger share of textured cells is called nearly blank."""
_LEAST_PATIENTS = 3
"""With fewer, one odd patient moves the median, and over 1% of true scales fail."""
LEAST_CAUGHT = 0.8


class Strength(NamedTuple):
    """The strength of one kind of detail, in grey levels. The two are close where it is spread evenly."""

    mean: float
    rms: float


class Octave(NamedTuple):
    """The detail at one level of a pyramid."""

    edges: Strength
    """The gradient's length."""
    lines: Strength
    """The difference between the two principal curvatures."""
    dark_spots: Strength
    """The lesser curvature, where both are upward."""
    pale_spots: Strength
    """The same where both are downward."""


def octaves(rgb: Rgb) -> list[Octave]:
    """Measure each level of the Gaussian pyramid of an RGB tile, in grey, finest first."""
    levels = [to_grey(rgb).astype(np.float32)]
    while len(levels) < _OCTAVES:
        levels.append(np.asarray(cv2.pyrDown(levels[-1])))
    return [_octave(level) for level in levels]


def _octave(plane: NDArray[np.float32]) -> Octave:
    x, y, xx, yy, xy = (
        cv2.Sobel(plane, cv2.CV_32F, *order, scale=0.25) for order in ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
    )
    total, difference = xx + yy, magnitude(xx - yy, 2 * xy)
    return Octave(
        edges=_strength(magnitude(x, y)),
        lines=_strength(difference),
        dark_spots=_strength(np.maximum(total - difference, 0)),
        pale_spots=_strength(np.maximum(-total - difference, 0)),
    )


def _strength(plane: NDArray[Any]) -> Strength:
    return Strength(float(plane.mean()) + _FLOOR, float(np.square(plane).mean()) ** 0.5 + _FLOOR)


def evenness(octaves: Sequence[Octave]) -> float:
    """Return how evenly edges are spread, 0 to 1, in the least even of the three finest octaves."""
    return min(map(_evenness, octaves[:3]))


def _is_noise(rgb: Rgb, octaves: Sequence[Octave]) -> bool:
    """Return whether a tile is random in a way that no stain could be, whatever the references show."""
    grain = octaves[0].edges.rms / octaves[2].edges.rms
    if grain >= (_FINE_GRAIN if evenness(octaves) >= _EVEN else _WHITE_GRAIN):
        return True
    return _evenness(octaves[2]) >= _UNEVEN and _third_colour(rgb) >= _LEAST_THIRD_COLOUR


def _evenness(octave: Octave) -> float:
    return octave.edges.mean / octave.edges.rms


def _third_colour(rgb: Rgb) -> float:
    """Return the detail along the weakest axis of colour over the strongest. Two stains span only two."""
    steps = np.diff(cv2.pyrDown(cv2.pyrDown(rgb)).astype(np.float64), axis=0).reshape(-1, 3)
    strongest, _, weakest = np.linalg.svd(steps, compute_uv=False)
    return float(weakest / (strongest + 1))


def textured_cells(rgb: Rgb) -> NDArray[np.bool_]:
    """Return a mask of the cells, of `_CELL_PX` pixels, that stand out from their surroundings.

    The surroundings are a median, which follows a gradient or a step, and which a speck does not move.
    """
    width, height = (max(1, side // _CELL_PX) for side in rgb.shape[1::-1])
    plane = to_grey(rgb)[: height * _CELL_PX, : width * _CELL_PX]
    cells = cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.absdiff(cells, cv2.medianBlur(cells, _SURROUNDING_CELLS)) >= _LEAST_CONTRAST)


def _cut_tiles(rgb: Rgb, textured: NDArray[np.bool_], most: int) -> list[Rgb]:
    """Cut up to `most` tiles, spread over those with at least half the usual texture. A blank has none."""
    if textured.mean() < LEAST_TEXTURED:
        return []
    side = TILE_PX // _CELL_PX
    shares = {
        (top, left): textured[top : top + side, left : left + side].mean()
        for top, left in product(*(_starts(length, side) for length in textured.shape))
    }
    least = sum(shares.values()) / len(shares) / 2
    corners = [(top * _CELL_PX, left * _CELL_PX) for (top, left), share in shares.items() if share >= least]
    count = min(most, len(corners))
    chosen = (corners[(2 * number + 1) * len(corners) // (2 * count)] for number in range(count))
    return [rgb[top : top + TILE_PX, left : left + TILE_PX] for top, left in chosen]


def mirrored(rgb: Rgb, side: int = TILE_PX) -> Rgb:
    """Extend an image to at least this side with its own mirror images."""
    return np.pad(rgb, [*((0, max(side - length, 0)) for length in rgb.shape[:2]), (0, 0)], "symmetric")


def _starts(length: int, side: int) -> list[int]:
    """Return the starts of tiles that cover a length, overlapping as they must."""
    return [int(start) for start in np.linspace(0, max(length - side, 0), math.ceil(length / side))]


def profile(octaves: Sequence[Octave]) -> NDArray[np.float64]:
    """Return the logarithms of the strengths, less their mean, so that contrast and fading play no part."""
    logarithms = np.log2(octaves).ravel()
    return np.asarray(logarithms - logarithms.mean())


def structure_size(octaves: Sequence[Octave]) -> float:
    """Estimate the size of a tile's structures from how its detail is spread over the octaves.

    The result is in doublings from no fixed zero, so only differences between tiles have a meaning. It
    comes from a perceptron with four hidden units, fitted to real fields at known scales and never to a
    study's images.
    """
    return float(_WEIGHTS["output"] @ np.tanh(_WEIGHTS["hidden"] @ profile(octaves) + _WEIGHTS["bias"]))


@dataclass(frozen=True, kw_only=True)
class ScaleCalibration:
    """What the references say about scale: which sizes are usual, and whether a wrong scale would show."""

    patients: int = 0
    """How many patients the sample is from, as `Reference.group` tells them apart."""
    usual: float = 0.0
    """The median `structure_size`."""
    smallest: float = 0.0
    largest: float = 0.0
    """The sizes between which an image passes."""
    caught_reduced: float = 0.0
    caught_enlarged: float = 0.0
    """The shares of the sample that fail at a scale that is wrong by `_WRONG_BY`."""
    evenness: float = 1.0
    """Nine in ten of the sample's tiles have at most this."""

    def admits(self, size: float) -> bool:
        return self.smallest <= size <= self.largest


def calibrate_scale(references: Sequence[Reference]) -> ScaleCalibration:
    """Calibrate on a sample of the references that are large enough and not blank.

    Each is also enlarged and reduced, to test whether a wrong scale would fail. If no reference is usable,
    `patients` is 0.
    """
    patients: set[str] = set()
    true_scale: list[list[Octave]] = []
    reduced: list[float] = []
    enlarged: list[float] = []
    for reference in islice(_patient_by_patient(references), _MOST_REFERENCES):
        rgb = reference.pixels()
        if min(rgb.shape[:2]) < LEAST_SIDE_PX or not (tiles := _tiles(rgb)):
            continue
        patients.add(reference.group)
        true_scale += map(octaves, tiles)
        reduced += _sizes(_reduced(rgb))
        enlarged += (size for tile in tiles for size in _sizes(_enlarged(tile)))
        if len(true_scale) >= _MOST_TILES:
            break
    if not true_scale:
        return ScaleCalibration()
    sizes = [structure_size(tile) for tile in true_scale]
    low, usual, high = np.quantile(sizes, (_OUTER_SHARE, 0.5, 1 - _OUTER_SHARE))
    smallest = usual - max(_ROOM_BELOW, _OUTER_ROOM * (usual - low))
    largest = usual + max(_ROOM_ABOVE, _OUTER_ROOM * (high - usual))
    # A reduced reference may fill only a part of a tile, and then scatters more than a whole image would.
    # So the true sizes, moved as far as reducing moved the median, are a second trial.
    moved = [size - usual + median(reduced) for size in sizes] if reduced else []
    return ScaleCalibration(
        patients=len(patients),
        usual=usual,
        smallest=smallest,
        largest=largest,
        caught_reduced=max(_share([size < smallest for size in trial]) for trial in (reduced, moved)),
        caught_enlarged=_share([size > largest for size in enlarged]),
        evenness=float(np.quantile([evenness(tile) for tile in true_scale], 0.9)),
    )


def _patient_by_patient(references: Sequence[Reference]) -> Iterator[Reference]:
    """Yield one reference of each patient, then a second, and so on, in an order that their names shuffle."""
    patients: dict[str, list[Reference]] = {}
    for reference in sorted(references, key=lambda each: (zlib.crc32(each.name.encode()), each.name)):
        patients.setdefault(reference.group, []).append(reference)
    return filter(None, chain.from_iterable(zip_longest(*patients.values())))


def _tiles(rgb: Rgb) -> list[Rgb]:
    return _cut_tiles(rgb, textured_cells(rgb), _TILES_PER_REFERENCE)


def _sizes(rgb: Rgb) -> list[float]:
    return [structure_size(octaves(tile)) for tile in _tiles(rgb)]


def _share(outcomes: Sequence[bool]) -> float:
    return sum(outcomes) / max(len(outcomes), 1)


def _reduced(rgb: Rgb) -> Rgb:
    return mirrored(_resized(rgb, 1 / _WRONG_BY))


def _enlarged(tile: Rgb) -> Rgb:
    return _resized(tile[: TILE_PX // _WRONG_BY, : TILE_PX // _WRONG_BY], _WRONG_BY)


def _resized(rgb: Rgb, factor: float) -> Rgb:
    # Pillow resamples in integers, so the CPU cannot change a pixel.
    width, height = (round(side * factor) for side in rgb.shape[1::-1])
    return np.asarray(Image.fromarray(rgb).resize((width, height), Image.Resampling.LANCZOS))


class PlausibilityScreen(Screen):
    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        """The screen has no settings, and the references arrive at the images' scale."""

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        return {name: np.array([value]) for name, value in asdict(calibrate_scale(references)).items()}

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        calibration = ScaleCalibration(**{name: value.item() for name, value in prepared.items()})
        return [_screened(subject.pixels(), calibration) for subject in subjects]


def _screened(rgb: Rgb, calibration: ScaleCalibration) -> Screened:
    textured = textured_cells(rgb)
    scale: float | Missing = Missing("a blank has no scale")
    failure = "it is nearly blank" if textured.mean() > _SPECKS else "it is blank"
    if tiles := _cut_tiles(rgb, textured, _TILES_PER_IMAGE):
        scale, failure = _judge(tiles, calibration)
    return Screened(
        {"textured_share": float(textured.mean()), "scale_ratio": scale}, (), 1.0, failure=failure
    )


def _judge(tiles: Sequence[Rgb], calibration: ScaleCalibration) -> tuple[float | Missing, str]:
    """Return an image's `scale_ratio`, and why it fails or else an empty string."""
    side = min(tiles[0].shape[:2])
    if side < MIN_SIDE_PX:
        return Missing(f"noise is judged from {MIN_SIDE_PX} px a side, and scale from {LEAST_SIDE_PX}"), ""
    measured = [octaves(tile) for tile in tiles]
    if 2 * sum(map(_is_noise, tiles, measured)) > len(tiles):
        return Missing("noise has no scale"), "it is noise"
    if side < LEAST_SIDE_PX:
        return Missing(f"scale is judged from {LEAST_SIDE_PX} px a side, and the image has {side}"), ""
    if calibration.evenness < _UNEVEN and median(map(evenness, measured)) >= _EVEN:
        return Missing("noise has no scale"), "it is as even as blurred noise, which the references are not"
    return _judge_scale(measured, calibration)


def _judge_scale(
    tiles: Sequence[Sequence[Octave]], calibration: ScaleCalibration
) -> tuple[float | Missing, str]:
    if calibration.patients < _LEAST_PATIENTS:
        return Missing(
            f"scale is judged against references from {_LEAST_PATIENTS} slides or more, of different "
            f"patients, each showing tissue and {LEAST_SIDE_PX} px a side at this scale, and the study has "
            f"{calibration.patients or 'none'}"
        ), ""
    size = median(map(structure_size, tiles))
    ratio = 2 ** (size - calibration.usual)
    if not calibration.admits(size):
        return ratio, _wrong_scale(ratio)
    for caught, how in ((calibration.caught_reduced, "small"), (calibration.caught_enlarged, "large")):
        if caught < LEAST_CAUGHT:
            return Missing(f"against these references, structures {_WRONG_BY} times too {how} could pass"), ""
    return ratio, ""


def _wrong_scale(ratio: float) -> str:
    # In whole numbers, so that the words are the same on every machine.
    wrong = "the references', so its scale or theirs is wrong"
    if ratio > 1:
        return f"its structures are about {ratio:.0f} times as large as {wrong}, or it is blurred"
    return f"its structures are about 1/{1 / ratio:.0f} as large as {wrong}"
