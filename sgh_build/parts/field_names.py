"""The names of a whole slide's fields. A part gets each as a reference of its own."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Loading a study must not import NumPy.
    from sgh_build.parts.interfaces import Box

_FIELD = re.compile(r"(.*) at x=(\d+), y=(\d+), (\d+)×(\d+) px", re.DOTALL)


def field_name(slide: str, box: "Box") -> str:
    """Name a box, in the slide's own pixels, of the slide with this id."""
    return "{} at x={}, y={}, {}×{} px".format(slide, *box)


def split_name(name: str) -> "tuple[str, Box | None]":
    """Return the slide's id and the box that a field's name holds. Any other name has no box."""
    if not (found := _FIELD.fullmatch(name)):
        return name, None
    x, y, width, height = map(int, found.groups()[1:])
    return found[1], (x, y, width, height)
