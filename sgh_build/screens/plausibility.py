"""The `plausibility` screen: blanks, noise, and tissue at the wrong scale."""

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

from sgh_build.instruments.pixels import MIN_SIDE_PX, grey, magnitude
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Arrays, Missing, Reference, Rgb, Screen, Screened, Subject

OCTAVES = 5
FLOOR = 0.02
"""Grey levels added to each strength, so that a flat tile has ratios and logarithms."""


class Strength(NamedTuple):
    """Of one kind of detail, in grey levels. The two are close where the detail is spread evenly."""

    mean: float
    rms: float


class Octave(NamedTuple):
    edges: Strength
    """The gradient's length."""
    lines: Strength
    """The difference between the two principal curvatures."""
    dark_spots: Strength
    """The lesser curvature, where both are upward."""
    pale_spots: Strength
    """The same where both are downward."""


def octaves(rgb: Rgb) -> list[Octave]:
    """The levels of the grey tile's Gaussian pyramid, finest first."""
    levels = [grey(rgb).astype(np.float32)]
    while len(levels) < OCTAVES:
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
    return Strength(float(plane.mean()) + FLOOR, float(np.square(plane).mean()) ** 0.5 + FLOOR)


WHITE_GRAIN = 4.3
"""The first octave's edges over the third's. Random pixels give 6, and tissue at 1 µm/px under 3.4."""
FINE_GRAIN = 3.3
"""Enough where the tile is also even. Random pixels at twice their size give 3.5."""
EVEN = 0.868
"""A Gaussian field's `evenness` is √π / 2, or 0.886. Tissue has calm places and busy ones, and has less."""
UNEVEN = 0.85
"""Nearly all real tiles at 1 µm/px or finer stay under this."""
LEAST_THIRD_COLOUR = 0.7


def evenness(octaves: Sequence[Octave]) -> float:
    """How evenly edges are spread, in whichever of the three finest octaves they are least so."""
    return min(map(_evenness, octaves[:3]))


def is_noise(rgb: Rgb, octaves: Sequence[Octave]) -> bool:
    """Whether a tile is random in a way that no stain could be, whatever the references show."""
    grain = octaves[0].edges.rms / octaves[2].edges.rms
    if grain >= (FINE_GRAIN if evenness(octaves) >= EVEN else WHITE_GRAIN):
        return True
    return _evenness(octaves[2]) >= UNEVEN and _third_colour(rgb) >= LEAST_THIRD_COLOUR


def _evenness(octave: Octave) -> float:
    return octave.edges.mean / octave.edges.rms


def _third_colour(rgb: Rgb) -> float:
    """The detail along the weakest axis of colour over that along the strongest. Two stains span only two."""
    steps = np.diff(cv2.pyrDown(cv2.pyrDown(rgb)).astype(np.float64), axis=0).reshape(-1, 3)
    strongest, _, weakest = np.linalg.svd(steps, compute_uv=False)
    return float(weakest / (strongest + 1))


TILE_PX = 256
CELL_PX = 4
"""Averaging over a cell leaves a quarter of the sensor's noise."""
SURROUNDING_CELLS = 15
LEAST_CONTRAST = 6
"""In grey levels. Scanner noise and JPEG's blocks on empty glass stay under it."""
LEAST_TEXTURED = 0.05
"""An image with a smaller share of textured cells is blank. Dust and mottled glass come close to it."""


def textured_cells(rgb: Rgb) -> NDArray[np.bool_]:
    """Which cells stand out from their surroundings.

    The surroundings are a median, which follows a gradient or a step, and which a speck does not move.
    """
    width, height = (max(1, side // CELL_PX) for side in rgb.shape[1::-1])
    plane = grey(rgb)[: height * CELL_PX, : width * CELL_PX]
    cells = cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.absdiff(cells, cv2.medianBlur(cells, SURROUNDING_CELLS)) >= LEAST_CONTRAST)


def cut_tiles(rgb: Rgb, textured: NDArray[np.bool_], most: int) -> list[Rgb]:
    """Up to `most` tiles, spread over those with at least half the usual texture. A blank has none."""
    if textured.mean() < LEAST_TEXTURED:
        return []
    side = TILE_PX // CELL_PX
    shares = {
        (top, left): textured[top : top + side, left : left + side].mean()
        for top, left in product(*(_starts(length, side) for length in textured.shape))
    }
    least = sum(shares.values()) / len(shares) / 2
    corners = [(top * CELL_PX, left * CELL_PX) for (top, left), share in shares.items() if share >= least]
    count = min(most, len(corners))
    chosen = (corners[(2 * number + 1) * len(corners) // (2 * count)] for number in range(count))
    return [rgb[top : top + TILE_PX, left : left + TILE_PX] for top, left in chosen]


def mirrored(rgb: Rgb, side: int = TILE_PX) -> Rgb:
    """Grown to at least this side with its own mirror images."""
    return np.pad(rgb, [*((0, max(side - length, 0)) for length in rgb.shape[:2]), (0, 0)], "symmetric")


def _starts(length: int, side: int) -> list[int]:
    """Of tiles that cover a length, overlapping as they must."""
    return [int(start) for start in np.linspace(0, max(length - side, 0), math.ceil(length / side))]


# JOINED: Estimates the size of a tile's structures from how its detail is spread over the octaves.
#
# The estimate is a perceptron with four hidden units. `benchmarks.plausibility_weights` derives `weights.json`
# from real fields at known scales. Nothing in it is fitted to a study's images.

WEIGHTS = {
    name: np.array(values)
    for name, values in json.loads(
        files(__package__).joinpath("plausibility_weights.json").read_bytes()
    ).items()
}


def profile(octaves: Sequence[Octave]) -> NDArray[np.float64]:
    """The strengths' logarithms, less their mean, so that contrast and fading play no part."""
    logarithms = np.log2(octaves).ravel()
    return np.asarray(logarithms - logarithms.mean())


def structure_size(octaves: Sequence[Octave]) -> float:
    """In doublings, from no fixed zero: only differences between tiles have a meaning."""
    return float(WEIGHTS["output"] @ np.tanh(WEIGHTS["hidden"] @ profile(octaves) + WEIGHTS["bias"]))


# JOINED: What the references say about scale: which sizes are usual, and whether a wrong scale would show.
#
# The second is tried and not assumed. Each sampled reference is also enlarged and reduced, and must then fail.

WRONG_BY = 4
LEAST_SIDE_PX = 192
TILES_PER_REFERENCE = 8
MOST_TILES = 256
"""The sample ends here, so that its cost does not grow with the references."""
MOST_REFERENCES = 512
ROOM_BELOW, ROOM_ABOVE = 1.2, 1.35
"""No line is nearer to the references' median than so many doublings. Soft focus reads as larger."""
OUTER_SHARE, OUTER_ROOM = 0.05, 1.3
"""Nor is it nearer than so many times the outermost references, which may have a scale of their own."""


@dataclass(frozen=True, kw_only=True)
class ScaleCalibration:
    slides: int = 0
    """How many slides the sample is from. A reference whose slide is unknown counts as one."""
    usual: float = 0.0
    """The median `structure_size`."""
    smallest: float = 0.0
    largest: float = 0.0
    """The sizes between which an image passes."""
    caught_reduced: float = 0.0
    caught_enlarged: float = 0.0
    """The shares of the sample that fail at a scale that is wrong by `WRONG_BY`."""
    evenness: float = 1.0
    """Nine in ten of the sample's tiles have at most this."""

    def admits(self, size: float) -> bool:
        return self.smallest <= size <= self.largest


def make_yardstick(references: Sequence[Reference]) -> ScaleCalibration:
    """From a sample of the references that are large enough and not blank. It has no slides if none is."""
    slides: set[str] = set()
    true: list[list[Octave]] = []
    reduced: list[float] = []
    enlarged: list[float] = []
    for reference in islice(_slide_by_slide(references), MOST_REFERENCES):
        rgb = reference.pixels()
        if min(rgb.shape[:2]) < LEAST_SIDE_PX or not (tiles := _tiles(rgb)):
            continue
        slides.add(reference.group)
        true += map(octaves, tiles)
        reduced += _sizes(_reduced(rgb))
        enlarged += (size for tile in tiles for size in _sizes(_enlarged(tile)))
        if len(true) >= MOST_TILES:
            break
    if not true:
        return ScaleCalibration()
    sizes = [structure_size(tile) for tile in true]
    low, usual, high = np.quantile(sizes, (OUTER_SHARE, 0.5, 1 - OUTER_SHARE))
    smallest = usual - max(ROOM_BELOW, OUTER_ROOM * (usual - low))
    largest = usual + max(ROOM_ABOVE, OUTER_ROOM * (high - usual))
    # A reduced reference may fill only a part of a tile, and then scatters more than a whole image would.
    # So the true sizes, moved as far as reducing moved the median, are a second trial.
    moved = [size - usual + median(reduced) for size in sizes] if reduced else []
    return ScaleCalibration(
        slides=len(slides),
        usual=usual,
        smallest=smallest,
        largest=largest,
        caught_reduced=max(_share([size < smallest for size in trial]) for trial in (reduced, moved)),
        caught_enlarged=_share([size > largest for size in enlarged]),
        evenness=float(np.quantile([evenness(tile) for tile in true], 0.9)),
    )


def _slide_by_slide(references: Sequence[Reference]) -> Iterator[Reference]:
    """One of each slide, then a second of each, and so on, in an order that their names shuffle."""
    slides: dict[str, list[Reference]] = {}
    for reference in sorted(references, key=lambda each: (zlib.crc32(each.name.encode()), each.name)):
        slides.setdefault(reference.group, []).append(reference)
    return filter(None, chain.from_iterable(zip_longest(*slides.values())))


def _tiles(rgb: Rgb) -> list[Rgb]:
    return cut_tiles(rgb, textured_cells(rgb), TILES_PER_REFERENCE)


def _sizes(rgb: Rgb) -> list[float]:
    return [structure_size(octaves(tile)) for tile in _tiles(rgb)]


def _share(outcomes: Sequence[bool]) -> float:
    return sum(outcomes) / max(len(outcomes), 1)


def _reduced(rgb: Rgb) -> Rgb:
    return mirrored(_resized(rgb, 1 / WRONG_BY))


def _enlarged(tile: Rgb) -> Rgb:
    return _resized(tile[: TILE_PX // WRONG_BY, : TILE_PX // WRONG_BY], WRONG_BY)


def _resized(rgb: Rgb, factor: float) -> Rgb:
    # Pillow resamples in integers, so the CPU cannot change a pixel.
    width, height = (round(side * factor) for side in rgb.shape[1::-1])
    return np.asarray(Image.fromarray(rgb).resize((width, height), Image.Resampling.LANCZOS))


TILES_PER_IMAGE = 16
SPECKS = 0.01
LEAST_SLIDES = 3
"""With fewer, one odd slide moves the median, and over 1% of true scales fail."""
LEAST_CAUGHT = 0.8


class PlausibilityScreen(Screen):
    def __init__(self, parameters: Parameters, um_per_px: float) -> None:
        """The screen has no settings, and the references arrive at the images' scale."""

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        return {name: np.array([value]) for name, value in asdict(make_yardstick(references)).items()}

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        yardstick = ScaleCalibration(**{name: value.item() for name, value in prepared.items()})
        return [_screened(subject.pixels(), yardstick) for subject in subjects]


def _screened(rgb: Rgb, yardstick: ScaleCalibration) -> Screened:
    textured = textured_cells(rgb)
    scale: float | Missing = Missing("a blank has no scale")
    failure = "it is nearly blank" if textured.mean() > SPECKS else "it is blank"
    if tiles := cut_tiles(rgb, textured, TILES_PER_IMAGE):
        scale, failure = _judged(tiles, yardstick)
    return Screened(
        {"textured_share": float(textured.mean()), "scale_ratio": scale}, (), 1.0, failure=failure
    )


def _judged(tiles: Sequence[Rgb], yardstick: ScaleCalibration) -> tuple[float | Missing, str]:
    """An image's `scale_ratio`, and why it fails if it does."""
    side = min(tiles[0].shape[:2])
    if side < MIN_SIDE_PX:
        return Missing(f"noise is judged from {MIN_SIDE_PX} px a side, and scale from {LEAST_SIDE_PX}"), ""
    measured = [octaves(tile) for tile in tiles]
    if 2 * sum(map(is_noise, tiles, measured)) > len(tiles):
        return Missing("noise has no scale"), "it is noise"
    if side < LEAST_SIDE_PX:
        return Missing(f"scale is judged from {LEAST_SIDE_PX} px a side, and the image has {side}"), ""
    if yardstick.evenness < UNEVEN and median(map(evenness, measured)) >= EVEN:
        return Missing("noise has no scale"), "it is as even as blurred noise, which the references are not"
    return _judged_scale(measured, yardstick)


def _judged_scale(
    tiles: Sequence[Sequence[Octave]], yardstick: ScaleCalibration
) -> tuple[float | Missing, str]:
    if yardstick.slides < LEAST_SLIDES:
        return Missing(
            f"scale is judged against references from {LEAST_SLIDES} slides or more, each showing tissue and "
            f"{LEAST_SIDE_PX} px a side at this scale, and the study has {yardstick.slides or 'none'}"
        ), ""
    size = median(map(structure_size, tiles))
    ratio = 2 ** (size - yardstick.usual)
    if not yardstick.admits(size):
        return ratio, _wrong_scale(ratio)
    for caught, how in ((yardstick.caught_reduced, "small"), (yardstick.caught_enlarged, "large")):
        if caught < LEAST_CAUGHT:
            return Missing(f"against these references, structures {WRONG_BY} times too {how} could pass"), ""
    return ratio, ""


def _wrong_scale(ratio: float) -> str:
    # In whole numbers, so that the words are the same on every machine.
    wrong = "the references', so its scale or theirs is wrong"
    if ratio > 1:
        return f"its structures are about {ratio:.0f} times as large as {wrong}, or it is blurred"
    return f"its structures are about 1/{1 / ratio:.0f} as large as {wrong}"
