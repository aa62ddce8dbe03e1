"""The `plausibility` screen's verdict on an image."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import median

import numpy as np

from sgh_build.instruments.pixels import MIN_SIDE_PX
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Arrays, Missing, Reference, Rgb, Screen, Screened, Subject
from sgh_build.screens.plausibility.noise import EVEN, UNEVEN, evenness, is_noise
from sgh_build.screens.plausibility.octaves import Octave, octaves
from sgh_build.screens.plausibility.size import structure_size
from sgh_build.screens.plausibility.tiles import cut_tiles, textured_cells
from sgh_build.screens.plausibility.yardstick import LEAST_SIDE_PX, WRONG_BY, Yardstick, make_yardstick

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
        yardstick = Yardstick(**{name: value.item() for name, value in prepared.items()})
        return [_screened(subject.pixels(), yardstick) for subject in subjects]


def _screened(rgb: Rgb, yardstick: Yardstick) -> Screened:
    textured = textured_cells(rgb)
    scale: float | Missing = Missing("a blank has no scale")
    failure = "it is nearly blank" if textured.mean() > SPECKS else "it is blank"
    if tiles := cut_tiles(rgb, textured, TILES_PER_IMAGE):
        scale, failure = _judged(tiles, yardstick)
    return Screened(
        {"textured_share": float(textured.mean()), "scale_ratio": scale}, (), 1.0, failure=failure
    )


def _judged(tiles: Sequence[Rgb], yardstick: Yardstick) -> tuple[float | Missing, str]:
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


def _judged_scale(tiles: Sequence[Sequence[Octave]], yardstick: Yardstick) -> tuple[float | Missing, str]:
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
