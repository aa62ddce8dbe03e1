"""Derives an encoder's line from the references: above unrelated tiles, and below recoloured copies."""

import io
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import cycle, groupby
from math import floor

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sgh_build.errors import BadInput
from sgh_build.parts.interfaces import Arrays, Rgb
from sgh_build.screens.embedding.library import Library
from sgh_build.screens.embedding.tiles import crop

COPIES = 24
"""Recoloured copies to embed, spread evenly over the references' tiles."""
STAIN_GAINS = ((1.15, 1.15, 1.15), (0.85, 0.85, 0.85), (1.15, 0.9, 1.0), (0.85, 1.1, 1.0))
"""Factors on the red, green and blue optical densities: darker, paler, bluer and pinker."""
JPEG_QUALITY = 75


@dataclass(frozen=True)
class Calibration:
    line: float
    slides: int
    """A reference of unknown slide counts as a slide of its own."""
    unrelated_tiles: int
    unrelated_highest: float
    """The highest cosine between tiles of different slides."""
    unrelated_at_line: int
    copies: int
    copies_lowest: float

    def arrays(self) -> Arrays:
        return {name: np.array([value]) for name, value in asdict(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Calibration":
        return cls(**{name: array.item() for name, array in arrays.items()})

    def note(self) -> str:
        note = (
            f"Line {self.line:.3f}, derived: {self.copies} recoloured copies scored {self.copies_lowest:.4f} "
            f"or more, and {self.unrelated_tiles} real tiles from {self.slides} slides at most "
            f"{self.unrelated_highest:.4f} against other slides."
        )
        if self.unrelated_at_line:
            note += (
                f" {self.unrelated_at_line} of those tiles reach the line, so expect false alarms: check the "
                "references' `slide`, or use an encoder trained on histology."
            )
        return note


def calibrate(library: Library, embed: Callable[[Sequence[Rgb]], NDArray[np.float32]]) -> Calibration:
    """Put the line midway between the two groups. Where they overlap, it still catches every copy."""
    _, slides = np.unique([reference.group for reference in library.owners], return_inverse=True)
    count = len(set(slides))
    if count < 2:
        raise BadInput(
            "The embedding screen has no line for this encoder, and deriving one takes references with "
            f"tissue from two slides or more; these come from {count}. Add references, or set `line`."
        )
    unrelated = np.concatenate(
        [
            (library.vectors[slides == slide] @ library.vectors[slides != slide].T).max(axis=1)
            for slide in range(count)
        ]
    ).round(4)
    copies = _copy_cosines(library, embed)
    highest, lowest = float(unrelated.max()), round(min(copies), 4)
    line = floor(round(1000 * min(lowest, (lowest + highest) / 2), 6)) / 1000
    return Calibration(
        line=line,
        slides=count,
        unrelated_tiles=len(unrelated),
        unrelated_highest=highest,
        unrelated_at_line=int(np.sum(unrelated >= line)),
        copies=len(copies),
        copies_lowest=lowest,
    )


def _copy_cosines(library: Library, embed: Callable[[Sequence[Rgb]], NDArray[np.float32]]) -> list[float]:
    chosen = [index * len(library.boxes) // COPIES for index in range(COPIES)]
    plan = dict.fromkeys(zip(chosen, cycle(STAIN_GAINS)))  # few tiles have fewer distinct copies
    cosines = []
    for _, group in groupby(plan, key=lambda copy: library.owners[copy[0]].name):
        copies = list(group)
        rgb = library.owners[copies[0][0]].pixels()
        vectors = embed([_recoloured(crop(rgb, library.boxes[tile]), gains) for tile, gains in copies])
        cosines += [
            float(vector @ library.vectors[tile]) for vector, (tile, _) in zip(vectors, copies, strict=True)
        ]
    return cosines


def _recoloured(tile: Rgb, gains: Sequence[float]) -> Rgb:
    table = (255 * (np.arange(256)[:, None] / 255) ** np.array(gains)).round().astype(np.uint8)
    encoded = io.BytesIO()
    Image.fromarray(table[tile, range(3)]).save(encoded, "JPEG", quality=JPEG_QUALITY)
    return np.asarray(Image.open(encoded))
