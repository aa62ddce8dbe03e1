"""A plot as one SVG file, for Markdown and for use as a figure.

SVG wraps no text, and no font may change a byte. So lines are broken here, by a generous estimate of widths.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from copy import copy
from xml.etree.ElementTree import Element, SubElement, tostring

from sgh_build.base.document import Chart, Plot, Track
from sgh_build.base.text import by_direction

INK, QUIET = "#1d2330", "#586174"

_WIDTH = 960
_COLUMNS = 3
_GAP_PX = 24
_LINE_PX = 16
_KEY_PX = 28
_LABEL_GAP_PX = 10
_BROAD_LETTERS = "mwжмфшщыю@%&—…→"


def as_svg(plot: Plot) -> bytes:
    root = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img", fill=INK)
    root.attrib |= {"font-family": "system-ui, Helvetica, Arial, sans-serif", "font-size": "12"}
    add(root, "title").text = _printable(plot.description)
    add(root, "rect", width="100%", height="100%", fill="#fff")
    columns = min(max(len(plot.charts), 2), _COLUMNS)
    step, top = _WIDTH // columns, _legend(root, plot.legend)
    for start in range(0, len(plot.charts), columns):
        heights = [
            _chart(
                add(root, "g", transform=f"translate({column * step + _GAP_PX // 2} {top})"),
                chart,
                step - _GAP_PX,
                plot.label_px,
            )
            for column, chart in enumerate(plot.charts[start : start + columns])
        ]
        top += max(heights) + _GAP_PX
    root.attrib |= {"width": str(_WIDTH), "height": str(top), "viewBox": f"0 0 {_WIDTH} {top}"}
    return tostring(root, encoding="unicode").encode() + b"\n"


def add(parent: Element, tag: str, **attributes: object) -> Element:
    """Add an element to an SVG. An underscore in an attribute's name stands for a hyphen."""
    return SubElement(parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()})


def text_width(text: str) -> int:
    """Return the pixels that a text takes at most at 12 px, in the common sans-serif fonts."""
    return sum(
        13 if letter.isupper() or letter in _BROAD_LETTERS or letter >= "\u0600" else 8 for letter in text
    )


def _legend(root: Element, keys: Sequence[Track]) -> int:
    """Set the keys side by side, in as many lines as they need. Returns the height."""
    left = x = _GAP_PX // 2
    top = bottom = 4
    for key in keys:
        room = _WIDTH - _GAP_PX - _KEY_PX - _LABEL_GAP_PX
        length = _KEY_PX + _LABEL_GAP_PX + min(text_width(key.label), room)
        if x + length > _WIDTH - left:
            x, top = left, bottom
        _place(root, key, x, top, _KEY_PX)
        bottom = max(bottom, _write(root, key.label, x + _KEY_PX + _LABEL_GAP_PX, top + 3, room) + 4)
        x += length + _GAP_PX
    return bottom + 8


def _chart(group: Element, chart: Chart, width: int, label_px: int) -> int:
    """Draw a chart from the group's origin downwards. Returns the height."""
    y = _write(group, chart.title, 0, 0, width * 7 // 8, font_weight=600)
    y = _write(group, chart.note, 0, y, width, fill=QUIET) + 6
    left = label_px and label_px + _LABEL_GAP_PX
    for track in chart.tracks:
        row = add(group, "g")
        if label_px:
            _write(row, track.label, label_px, y + 3, label_px, text_anchor="end")
        elif track.label:
            y = _write(row, track.label, 0, y + 4, width)
        y += _place(row, track, left, y, width - left)
    return _write(group, chart.footer, width, y, width, fill=QUIET, text_anchor="end")


def _place(parent: Element, track: Track, x: int, y: int, width: int) -> int:
    drawing = copy(track.drawing)
    drawing.attrib = drawing.attrib | {"x": str(x), "y": str(y), "width": str(width)}
    parent.append(drawing)
    return int(drawing.attrib["height"])


def _write(parent: Element, text: str, x: int, top: int, width: int, **attributes: object) -> int:
    """Write a text whole, in lines of at most `width`. Returns the y under its last line."""
    if text:
        element = add(parent, "text", **attributes)
        for line in _lines(_printable(text), width):
            top += _LINE_PX
            add(element, "tspan", x=x, y=top - 4).text = "".join(
                f"\u2067{part}\u2069" if is_right_to_left else part
                for part, is_right_to_left in by_direction(line)
            )
    return top


def _lines(text: str, width: int) -> Iterator[str]:
    """Break a text after a space or a mark that joins words, or else wherever a line is full."""
    line = ""
    for word in re.split(r"(?<=[ _/-])", text):
        for piece in [word] if text_width(word) <= width else word:
            if line and text_width(line + piece) > width:
                yield line
                line = ""
            line += piece
    yield line


def _printable(text: str) -> str:
    # XML refuses these even when they are escaped.
    return "".join(" " if unicodedata.category(letter) in ("Cc", "Cs", "Cn") else letter for letter in text)
