"""The `embedding` screen's search and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sgh_build.encoders.files import locate
from sgh_build.parts.declaration import missing_extra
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
from sgh_build.screens.embedding import EMBEDDING, EmbeddingParameters
from sgh_build.screens.embedding.calibration import Calibration, calibrate
from sgh_build.screens.embedding.library import Library
from sgh_build.screens.embedding.tiles import covered_share, crop, tile_boxes

if TYPE_CHECKING:
    from sgh_build.encoders.encoder import Encoder

NEAREST = 3


class EmbeddingScreen(Screen):
    def __init__(self, parameters: EmbeddingParameters, um_per_px: float) -> None:
        self._parameters = parameters
        self._given_line = parameters.line or parameters.published_line()
        self._loaded: Encoder | None = None
        self._loading = Lock()

    def models(self) -> Mapping[str, str]:
        return {"encoder": locate(self._parameters).digest}

    def describe(self, rgb: Rgb) -> Arrays:
        boxes = tile_boxes(rgb, self._parameters.tile_px)
        vectors = self._embed([crop(rgb, box) for box in boxes]) if boxes else np.zeros((0, 0), np.float32)
        return {"boxes": np.array(boxes, np.int64), "vectors": vectors}

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        return {} if self._given_line else calibrate(Library(references), self._embed).arrays()

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        library = Library(references)
        return [self._screen(subject, library, *self._line(prepared)) for subject in subjects]

    def _line(self, prepared: Arrays) -> tuple[float, Details]:
        """The line, and where it came from."""
        if self._given_line:
            origin = "set by `line`" if self._parameters.line else "published for this encoder"
            return self._given_line, {"line": self._given_line, "note": f"Line {self._given_line}, {origin}."}
        found = Calibration.from_arrays(prepared)
        return found.line, {"line": found.line, "note": found.note(), "calibration": asdict(found)}

    def _screen(self, subject: Subject, library: Library, line: float, details: Details) -> Screened:
        rgb = subject.pixels()
        boxes = tile_boxes(rgb, self._parameters.tile_px)
        if not boxes or not library.boxes:
            missing = Missing(f"{'no reference has a' if boxes else 'the image has no'} tile with tissue")
            values = {metric.name: missing for metric in EMBEDDING.metrics}
            return Screened(values, (), 0.0, details={**details, "tiles": []})
        vectors = self._embed([crop(rgb, box) for box in boxes])
        tiles = [_nearest(box, vector, library, line) for box, vector in zip(boxes, vectors, strict=True)]
        ranked = sorted(tiles, key=lambda tile: -tile.score)
        own = sum(tile.reference in subject.donors for tile in tiles) / len(tiles)
        side = boxes[0][2]
        unlike = library.unlike(side)
        margin: float | Missing = round(line - ranked[0].score, 4)
        if not ranked[0].fails and (5 * len(unlike) > library.count or set(unlike) & set(subject.donors)):
            margin = Missing(
                f"its tiles have {side} px, and those of {len(unlike)} of the references another size: "
                "set `tile_px` to the shortest side among the images and references"
            )
        return Screened(
            values={
                "copy_margin": margin,
                "own_source": own if subject.donors else Missing("the image names no donors"),
            },
            matches=tuple(tile for tile in ranked if tile.fails),
            screened_share=0.0 if isinstance(margin, Missing) else round(covered_share(rgb, boxes), 3),
            nearest=tuple(tile for tile in ranked if not tile.fails)[:NEAREST],
            details={
                **details,
                "not_searched": [*sorted(unlike + library.empty)],
                "tiles": [
                    {"box": list(tile.candidate_box), "reference": tile.reference, "cosine": tile.score}
                    for tile in tiles
                ],
            },
        )

    def _encoder(self) -> "Encoder":
        """Imported and loaded on first use: that takes seconds, and a cached build needs only the digest."""
        with self._loading:
            if self._loaded is None:
                try:
                    from sgh_build.encoders.encoder import Encoder
                except ModuleNotFoundError as error:
                    raise missing_extra(EMBEDDING.name, "models") from error
                given = self._parameters
                self._loaded = Encoder(given, preset=given.preset, device=given.device)
            return self._loaded

    def _embed(self, tiles: Sequence[Rgb]) -> NDArray[np.float32]:
        encoder = self._encoder()
        import torch

        torch.set_num_threads(1)  # the pipeline gives each call one core, and sums then have one order
        vectors = encoder.embed(tiles)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


def _nearest(box: Box, vector: NDArray[np.float32], library: Library, line: float) -> Match:
    cosines = (library.vectors @ vector).round(4)
    best = int(cosines.argmax())
    cosine = float(cosines[best])
    return Match(
        library.owners[best].name, cosine, box, library.boxes[best], copy=False, fails=cosine >= line
    )
