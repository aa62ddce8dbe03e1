"""All the references' tiles, in an order that does not depend on how they were listed."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sgh_build.parts.interfaces import Box, Reference

LIKE_SIDES = 0.9
"""The least ratio of two tiles' sides at which the encoder sees them at much the same magnification."""


class Library:
    """`owners`, `boxes` and the unit `vectors` each have an entry for every tile."""

    def __init__(self, references: Sequence[Reference]) -> None:
        self.empty = [each.name for each in references if not len(each.description["boxes"])]
        """The references that have no tile with tissue."""
        self.count = len(references) - len(self.empty)
        self.owners: list[Reference] = []
        self.boxes: list[Box] = []
        vectors: list[NDArray[np.float32]] = []
        for reference in sorted(references, key=lambda reference: reference.name):
            for x, y, width, height in reference.description["boxes"].tolist():
                self.owners.append(reference)
                self.boxes.append((x, y, width, height))
            vectors.extend(reference.description["vectors"])
        self.vectors = np.array(vectors, np.float64)

    def unlike(self, side: int) -> list[str]:
        """The references whose tiles have another side. Tiles are resized whole, so no copy would match."""
        sides = {owner.name: box[2] for owner, box in zip(self.owners, self.boxes, strict=True)}
        return [name for name, own in sides.items() if not LIKE_SIDES <= own / side <= 1 / LIKE_SIDES]
