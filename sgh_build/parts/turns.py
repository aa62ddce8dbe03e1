"""The eight flips and quarter turns of an image, numbered as `Match.turn` numbers them."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

TURNS = 8

_Value = TypeVar("_Value", bound=np.generic)


def turned(image: NDArray[_Value], turn: int) -> NDArray[_Value]:
    """Return a view of an array, rotated anticlockwise by `turn % 4` quarters and mirrored if `turn >= 4`.

    The first two axes are rows and columns. The mirror is left to right, and follows the rotation.
    """
    rotated = np.rot90(image, turn % 4)
    return np.fliplr(rotated) if turn >= 4 else rotated
