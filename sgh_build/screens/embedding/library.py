"""All the references' tiles, in an order that does not depend on how they were listed."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.interfaces import Box, Reference


class Library:
    """`owners`, `boxes` and the unit `vectors` each have an entry for every tile."""

    def __init__(self, references: Sequence[Reference]) -> None:
        self.owners: list[Reference] = []
        self.boxes: list[Box] = []
        vectors: list[NDArray[np.float32]] = []
        for reference in sorted(references, key=lambda reference: reference.name):
            for x, y, width, height in reference.description["boxes"].tolist():
                self.owners.append(reference)
                self.boxes.append((x, y, width, height))
            vectors.extend(reference.description["vectors"])
        self.vectors = np.array(vectors, np.float64)
