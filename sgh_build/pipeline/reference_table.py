"""The references of a part as a table in the store, so that a task need not carry 100,000 of them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, overload

import numpy as np

from sgh_build.parts.interfaces import Arrays, Box, Reference, Rgb
from sgh_build.pipeline.array_files import ArraysOnDisk
from sgh_build.pipeline.cache_store import FILES, Store, StoredArrays
from sgh_build.pipeline.images import ImageFile, StudyImage


@dataclass(frozen=True, slots=True)
class ReferenceView:
    """A reference at one of the scales at which a part is given it."""

    reference: StudyImage
    image: ImageFile
    to_canvas: float = 1.0


def as_arrays(described: Iterable[tuple[ReferenceView, StoredArrays | None]]) -> Arrays:
    """Return the table of some references with their descriptions: a row of JSON for each."""
    rows = [
        json.dumps(
            [
                view.reference.id,
                view.reference.slide,
                view.reference.patient,
                view.to_canvas,
                [
                    str(view.image.path),
                    view.image.sha256,
                    view.image.stamp,
                    view.image.rescaling,
                    view.image.box,
                ],
                stored and [stored.file, stored.start, stored.size],
            ]
        ).encode()
        for view, stored in described
    ]
    return {"rows": np.frombuffer(b"".join(rows), np.uint8), "starts": np.cumsum([0, *map(len, rows)])}


def all_rows(store: Store, table: StoredArrays) -> range:
    """Return the numbers of such a table's rows."""
    return range(len(store.arrays(table)["starts"]) - 1)


class ReferenceTable(Sequence[Reference]):
    """Some rows of such a table. Each is read when it is asked for."""

    def __init__(self, store: Store, table: StoredArrays | None, rows: range) -> None:
        self._table, self._rows = dict(store.arrays(table)), rows
        self._files = str(store.folder / FILES)

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, place: int) -> Reference: ...
    @overload
    def __getitem__(self, place: slice) -> list[Reference]: ...
    def __getitem__(self, place: int | slice) -> Reference | list[Reference]:
        rows = self._rows[place]
        return [self._read(row) for row in rows] if isinstance(rows, range) else self._read(rows)

    def _read(self, row: int) -> Reference:
        start, end = self._table["starts"][row : row + 2].tolist()
        name, slide, patient, to_canvas, image, stored = json.loads(self._table["rows"][start:end].tobytes())
        description = ArraysOnDisk(f"{self._files}/{stored[0]}", *stored[1:]) if stored else {}
        crop = partial(_crop, image) if image[-1] else None
        return Reference(name, slide, partial(_pixels, image), description, to_canvas, patient, crop)


def _file(path: str, sha256: str, stamp: str, rescaling: Any, box: Any) -> ImageFile:
    return ImageFile(Path(path), sha256, rescaling and tuple(rescaling), box and tuple(box), stamp)


def _pixels(image: list[Any]) -> Rgb:
    return _file(*image).pixels()


def _crop(image: list[Any], box: Box) -> Rgb:
    return _file(*image).crop(box)
