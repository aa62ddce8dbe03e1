"""The `embedding` screen: finds tiles that a pretrained encoder can hardly tell from a real one.

A tile's score is its highest cosine with any tile of the references. The threshold is the parameter `line`,
or the one published for the encoder, or else it is derived from the references.
"""

import io
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import cycle, groupby, product
from math import floor
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sgh_build.base.errors import BadInput
from sgh_build.base.statistics import spread
from sgh_build.instruments.pixels import to_grey
from sgh_build.parts.declaration import missing_extra
from sgh_build.parts.field_names import split_name
from sgh_build.parts.interfaces import (
    Arrays,
    Box,
    Details,
    Match,
    Missing,
    Reference,
    Rgb,
    Screen,
    Screened,
    Subject,
)
from sgh_build.parts.model_files import locate
from sgh_build.parts.models import same_magnification
from sgh_build.screens import EMBEDDING, EmbeddingParameters
from sgh_build.screens.unsearched import first_not_searched

_PATCH = 16
"""Flatness is judged in squares of this many pixels."""
_FLAT_DEVIATION = 2.0
"""In grey levels. Bare glass varies less."""
_LEAST_TISSUE = 0.1
"""A tile with a smaller share of textured patches looks like any other empty tile, whoever's it is."""


_UNRELATED_TILES = 2048
"""Tiles to compare with all those of other patients, spread evenly over the references'."""
_COPIES = 24
"""Recoloured copies to embed, spread evenly over the references' tiles."""
_STAIN_GAINS = ((1.15, 1.15, 1.15), (0.85, 0.85, 0.85), (1.15, 0.9, 1.0), (0.85, 1.1, 1.0))
"""Factors on the red, green and blue optical densities: darker, paler, bluer and pinker."""
_JPEG_QUALITY = 75

_NEAREST = 3
_ROUGH_ERROR = 1e-3


def _tile_boxes(rgb: Rgb, tile_px: int) -> list[Box]:
    """Return the boxes of the tiles that hold tissue.

    The grid starts at the top left, and its last row and column are moved in to end at the border. Tiles
    shrink to the shorter side of an image that is too small for them.
    """
    height, width = rgb.shape[:2]
    side = min(tile_px, height, width)
    if side < _PATCH:
        return []
    tops, lefts = ([*range(0, length - side, side), length - side] for length in (height, width))
    boxes = [(left, top, side, side) for top, left in product(tops, lefts)]
    return [box for box in boxes if _textured_share(_crop(rgb, box)) >= _LEAST_TISSUE]


def _crop(rgb: Rgb, box: Box) -> Rgb:
    x, y, width, height = box
    return rgb[y : y + height, x : x + width]


def _covered_share(rgb: Rgb, boxes: Sequence[Box]) -> float:
    covered = np.zeros(rgb.shape[:2], np.uint8)
    for box in boxes:
        _crop(covered, box)[:] = 1
    return float(covered.mean())


def _textured_share(tile: Rgb) -> float:
    count = len(tile) // _PATCH
    grey = to_grey(tile[: count * _PATCH, : count * _PATCH])
    deviations = grey.reshape(count, _PATCH, count, _PATCH).std(axis=(1, 3), dtype=np.float32)
    return float(np.mean(deviations >= _FLAT_DEVIATION))


def _index_tiles(references: Sequence[Reference]) -> Arrays:
    """Return the arrays of a `_TileLibrary`."""
    places = sorted(range(len(references)), key=lambda place: references[place].name)
    descriptions = [references[place].description for place in places]
    described = [(each["boxes"], each["vectors"]) for each in descriptions]
    boxes = np.concatenate([np.empty((0, 4), np.int64), *(own for own, _ in described if len(own))])
    return {
        "places": np.array(places, np.int64),
        "sides": np.array([own[0, 2] if len(own) else 0 for own, _ in described], np.int64),
        "owners": np.repeat(places, [len(own) for own, _ in described]),
        "boxes": boxes,
        "vectors": np.concatenate(
            [own for _, own in described if len(own)] or [np.empty((0, 0), np.float32)]
        ),
    }


class _TileLibrary:
    """The tiles of all references, in the order of their names.

    Attributes
    ----------
    places, sides : array
        Each reference's place among those given, and the side of its tiles: 0 if it has none with tissue.
    owners, boxes, vectors : array
        The place of each tile's reference, its box there, and its unit vector.
    """

    def __init__(self, references: Sequence[Reference], index: Arrays) -> None:
        self._references = references
        self.places, self.sides, self.owners, self.boxes, self.vectors = (
            index[name] for name in ("places", "sides", "owners", "boxes", "vectors")
        )

    def owner(self, tile: int) -> Reference:
        return self._references[int(self.owners[tile])]

    def box(self, tile: int) -> Box:
        x, y, width, height = self.boxes[tile].tolist()
        return x, y, width, height

    def name(self, number: int | np.integer) -> str:
        return self._references[int(self.places[number])].name

    def of_other_size(self, side: int) -> NDArray[np.intp]:
        """Number the references whose tiles have another side. They are resized whole, so no copy matches."""
        others = [own for own in np.unique(self.sides).tolist() if own and not same_magnification(own, side)]
        return np.flatnonzero(np.isin(self.sides, others))

    def includes(self, numbers: NDArray[np.intp], name: str) -> bool:
        """Return whether the reference of this name has one of some rising numbers."""
        place = bisect_left(numbers, name, key=self.name)
        return place < len(numbers) and self.name(numbers[place]) == name


@dataclass(frozen=True)
class _Calibration:
    """A derived threshold, and the scores behind it. The fields' names are keys of the stored details."""

    line: float
    """The threshold, as a cosine."""
    slides: int
    """One patient's slides count as one, and so does a reference of which neither is known."""
    unrelated_tiles: int
    unrelated_highest: float
    """The highest cosine between tiles of different patients."""
    unrelated_at_line: int
    copies: int
    copies_lowest: float

    def arrays(self) -> Arrays:
        return {name: np.array([value]) for name, value in asdict(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(**{field.name: arrays[field.name].item() for field in fields(cls)})

    def note(self) -> str:
        note = (
            f"Line {self.line:.3f}, derived: {self.copies} recoloured copies scored {self.copies_lowest:.4f} "
            f"or more, and {self.unrelated_tiles} real tiles from {self.slides} patients at most "
            f"{self.unrelated_highest:.4f} against other patients."
        )
        if self.unrelated_at_line:
            note += (
                f" {self.unrelated_at_line} of those tiles reach the line, so expect false alarms: check the "
                "references' `patient`, or use an encoder trained on histology."
            )
        return note


def _calibrate(library: _TileLibrary, embed: Callable[[Sequence[Rgb]], NDArray[np.float32]]) -> _Calibration:
    """Derive a threshold midway between the scores of unrelated tiles and of recoloured copies.

    Where the two groups overlap, it still catches every copy.
    """
    _, patients = np.unique(
        [library.owner(tile).group for tile in range(len(library.boxes))], return_inverse=True
    )
    count = len(set(patients))
    if count < 2:
        raise BadInput(
            "The embedding screen has no threshold for this encoder, and deriving one takes references with "
            f"tissue from two slides or more, of different patients; these come from {count}. "
            "Add references, or set `line`."
        )
    unrelated = np.array(
        [
            _best_tile(library, library.vectors[tile], patients == patients[tile])[1]
            for tile in spread(len(patients), _UNRELATED_TILES)
        ]
    )
    copies = _copy_cosines(library, embed)
    highest, lowest = float(unrelated.max()), round(min(copies), 4)
    threshold = floor(round(1000 * min(lowest, (lowest + highest) / 2), 6)) / 1000
    return _Calibration(
        line=threshold,
        slides=count,
        unrelated_tiles=len(unrelated),
        unrelated_highest=highest,
        unrelated_at_line=int(np.sum(unrelated >= threshold)),
        copies=len(copies),
        copies_lowest=lowest,
    )


def _copy_cosines(
    library: _TileLibrary, embed: Callable[[Sequence[Rgb]], NDArray[np.float32]]
) -> list[float]:
    """Return the cosine of each recoloured copy with its original."""
    chosen = [index * len(library.boxes) // _COPIES for index in range(_COPIES)]
    plan = dict.fromkeys(zip(chosen, cycle(_STAIN_GAINS)))  # few tiles have fewer distinct copies
    cosines = []
    for _, group in groupby(plan, key=lambda copy: library.owner(copy[0]).name):
        copies = list(group)
        rgb = library.owner(copies[0][0]).pixels()
        vectors = embed([_recoloured(_crop(rgb, library.box(tile)), gains) for tile, gains in copies])
        cosines += [
            float(vector @ library.vectors[tile].astype(float))
            for vector, (tile, _) in zip(vectors, copies, strict=True)
        ]
    return cosines


def _recoloured(tile: Rgb, gains: Sequence[float]) -> Rgb:
    table = (255 * (np.arange(256)[:, None] / 255) ** np.array(gains)).round().astype(np.uint8)
    encoded = io.BytesIO()
    Image.fromarray(table[tile, range(3)]).save(encoded, "JPEG", quality=_JPEG_QUALITY)
    return np.asarray(Image.open(encoded))


class EmbeddingScreen(Screen):
    def __init__(self, parameters: EmbeddingParameters, um_per_px: float) -> None:
        self._parameters = parameters
        self._given_threshold = parameters.line or parameters.published_line()

    def models(self) -> Mapping[str, str]:
        return {"encoder": locate(self._parameters).digest}

    def describe(self, rgb: Rgb) -> Arrays:
        boxes = _tile_boxes(rgb, self._parameters.tile_px)
        vectors = self._embed([_crop(rgb, box) for box in boxes]) if boxes else np.zeros((0, 0), np.float32)
        return {"boxes": np.array(boxes, np.int64), "vectors": vectors}

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        index = _index_tiles(references)
        if self._given_threshold:
            return index
        return {**index, **_calibrate(_TileLibrary(references, index), self._embed).arrays()}

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        library = _TileLibrary(references, prepared)
        return [self._screen(subject, library, *self._threshold(prepared)) for subject in subjects]

    def _threshold(self, prepared: Arrays) -> tuple[float, Details]:
        """Return the threshold, and the details that say where it came from."""
        if self._given_threshold:
            origin = "set by `line`" if self._parameters.line else "published for this encoder"
            return self._given_threshold, {
                "line": self._given_threshold,
                "note": f"Line {self._given_threshold}, {origin}.",
            }
        found = _Calibration.from_arrays(prepared)
        return found.line, {"line": found.line, "note": found.note(), "calibration": asdict(found)}

    def _screen(
        self, subject: Subject, library: _TileLibrary, threshold: float, details: Details
    ) -> Screened:
        rgb = subject.pixels()
        boxes = _tile_boxes(rgb, self._parameters.tile_px)
        if not boxes or not len(library.boxes):
            missing = Missing(f"{'no reference has a' if boxes else 'the image has no'} tile with tissue")
            values = {metric.name: missing for metric in EMBEDDING.metrics}
            return Screened(values, (), 0.0, details={**details, "tiles": []})
        vectors = self._embed([_crop(rgb, box) for box in boxes])
        tiles = [
            _nearest(box, vector, library, threshold) for box, vector in zip(boxes, vectors, strict=True)
        ]
        ranked = sorted(tiles, key=lambda tile: -tile.score)
        own = sum(split_name(tile.reference)[0] in subject.donors for tile in tiles) / len(tiles)
        side = boxes[0][2]
        unlike = library.of_other_size(side)
        margin: float | Missing = round(threshold - ranked[0].score, 4)
        too_many = 5 * len(unlike) > np.count_nonzero(library.sides)
        if not ranked[0].fails and (
            too_many or any(library.includes(unlike, name) for name in subject.donors)
        ):
            margin = Missing(
                f"its tiles have {side} px, and those of {len(unlike)} of the references another size: "
                "set `tile_px` to the shortest side among the images and references"
            )
        unsearched = np.union1d(unlike, np.flatnonzero(library.sides == 0))
        return Screened(
            values={
                "copy_margin": margin,
                "own_source": own if subject.donors else Missing("the image names no donors"),
            },
            matches=tuple(tile for tile in ranked if tile.fails),
            screened_share=0.0 if isinstance(margin, Missing) else round(_covered_share(rgb, boxes), 3),
            nearest=tuple(tile for tile in ranked if not tile.fails)[:_NEAREST],
            details={
                **details,
                **first_not_searched(map(library.name, unsearched), len(unsearched)),
                "tiles": [
                    {"box": list(tile.candidate_box), "reference": tile.reference, "cosine": tile.score}
                    for tile in tiles
                ],
            },
        )

    def _embed(self, tiles: Sequence[Rgb]) -> NDArray[np.float32]:
        try:  # Late, since a cached build needs only the encoder's digest.
            import torch

            from sgh_build.parts.encoders import shared_encoder
        except ModuleNotFoundError as error:
            raise missing_extra(EMBEDDING.name, "models") from error
        encoder = shared_encoder(self._parameters, self._parameters.preset, self._parameters.device)
        torch.set_num_threads(1)  # the pipeline gives each call one core, and sums then have one order
        vectors = encoder.embed(tiles)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


def _nearest(box: Box, vector: NDArray[np.float32], library: _TileLibrary, threshold: float) -> Match:
    tile, cosine = _best_tile(library, vector)
    return Match(
        library.owner(tile).name, cosine, box, library.box(tile), copy=False, fails=cosine >= threshold
    )


def _best_tile(
    library: _TileLibrary, vector: NDArray[np.float32], excluded: NDArray[np.bool_] | bool = False
) -> tuple[int, float]:
    """Return the first tile with the highest rounded cosine, and that cosine."""
    rough = np.where(excluded, -np.inf, library.vectors @ vector)
    # The best are compared again in 64 bits, so that the order of a sum cannot change a decimal.
    near = np.flatnonzero(rough >= rough.max() - _ROUGH_ERROR)
    cosines = (library.vectors[near].astype(float) @ vector).round(4)
    return int(near[cosines.argmax()]), float(cosines.max())
