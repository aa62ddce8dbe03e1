"""Plots as SVG. They are written element by element, so that no plotting library or font changes a byte."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Generic, Literal, TypeAlias, TypeVar
from xml.etree.ElementTree import Element, SubElement, tostring

from sgh_build.base.text import printable, show

T = TypeVar("T")
Tone: TypeAlias = Literal["plain", "good", "bad", "quiet"]

_WIDTH = 960
_ROW_PX = 24
_CHARACTER_PX = 7
_LONGEST_LABEL = 24
_TICKS = 4
# Where the values of a bar plot or a strip plot run, from the left of their panel.
_TRACK_LEFT, _TRACK_RIGHT = 170, 410

_INK, _QUIET, _GRID = "#1d2330", "#586174", "#d9dde5"
_PALE_BAR, _BAND, _BAND_TICK = "#a9bad3", "#d5deea", "#7f90a9"
_TONES: dict[Tone, str] = {"plain": "#23508f", "good": "#0b7a55", "bad": "#c8551b", "quiet": "#aab2bf"}
# Okabe and Ito's, which stay apart in colour blindness. Further series repeat them in another shape.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_SHAPES = (
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "M-3.6-3.6h7.2v7.2h-7.2z",
    "M0-5l4.6 8h-9.2z",
    "M0-5l5 5l-5 5l-5-5z",
)


@dataclass(frozen=True)
class Panel(Generic[T]):
    """One of a plot's small charts. `note` goes under its title."""

    title: str
    rows: Sequence[T]
    note: str = ""


@dataclass(frozen=True)
class Bar:
    label: str
    count: int
    is_result: bool = False


@dataclass(frozen=True)
class Strip:
    """Values along one track: those of real fields as a band, those in question, and the rule's bounds."""

    label: str
    real: Sequence[Decimal]
    own: Sequence[Decimal]
    bounds: Sequence[Decimal] = ()


@dataclass(frozen=True)
class Interval:
    label: str
    value: float | None
    low: float | None = None
    high: float | None = None
    tone: Tone = "plain"


@dataclass(frozen=True)
class Point:
    series: int
    x: float
    y: float
    is_ringed: bool


def bar_plot(title: str, panels: Sequence[Panel[Bar]]) -> bytes:
    """Draw counts as bars. Every panel has the same scale."""
    canvas = _Canvas(title)
    x_of = _track(Decimal(0), Decimal(max(1, *(bar.count for panel in panels for bar in panel.rows))))
    for panel, group in canvas.place(panels, columns=2, height=lambda panel: _ROW_PX * len(panel.rows) + 16):
        for number, bar in enumerate(panel.rows):
            row, end = _row(group, number, bar.label, _TRACK_LEFT - 12), x_of(bar.count)
            fill = _TONES["plain"] if bar.is_result else _PALE_BAR
            _add(row, "rect", x=_TRACK_LEFT, y=-8, width=max(end - _TRACK_LEFT, 1), height=16, fill=fill)
            _text(row, f"{bar.count:,}", end + 6, 4)
    return canvas.svg()


def strip_plot(title: str, panels: Sequence[Panel[Strip]], *, own: str) -> bytes:
    """Draw values against the range of real fields. Each panel has a scale of its own.

    `own` names the values in question, for the legend.
    """
    canvas = _Canvas(title, legend_height=30)
    _strip_legend(canvas.root, own)
    for panel, group in canvas.place(panels, columns=2, height=lambda panel: _ROW_PX * len(panel.rows) + 30):
        values = [value for strip in panel.rows for value in (*strip.real, *strip.own, *strip.bounds)]
        x_of = _track(min(values), max(values))
        for number, strip in enumerate(panel.rows):
            row = _row(group, number, strip.label, _TRACK_LEFT - 12)
            _add(row, "path", d=f"M{_TRACK_LEFT} 0H{_TRACK_RIGHT}", stroke=_GRID)
            _band(row, sorted(set(map(x_of, strip.real))))
            for bound in strip.bounds:
                _bound(row, x_of(bound))
            low, high = min(strip.real), max(strip.real)
            for value in dict.fromkeys(strip.own):
                _dot(row, x_of(value), is_within=low <= value <= high)
        for value, x in ((min(values), _TRACK_LEFT), (max(values), _TRACK_RIGHT)):
            _tick_label(group, show(value), x, _ROW_PX * len(panel.rows) + 12)
    return canvas.svg()


def _strip_legend(root: Element, own: str) -> None:
    legend = _add(root, "g", transform="translate(0 11)")
    _band(legend, [1, 11, 27])
    _dot(legend, 186, is_within=True)
    _dot(legend, 335, is_within=False)
    _bound(legend, 436)
    _text(legend, "held-out real fields", 36, 4)
    _text(legend, "within their range", 197, 4)
    _text(legend, "outside it", 347, 4)
    _text(legend, "a bound of the rule", 445, 4)
    _text(legend, f"Dots and diamonds are {own}.", _WIDTH - 4, 4, text_anchor="end", fill=_QUIET)


def _band(row: Element, ticks: Sequence[int]) -> None:
    _add(row, "rect", x=ticks[0], y=-7, width=ticks[-1] - ticks[0], height=14, fill=_BAND)
    _add(row, "path", d="".join(f"M{x} -7v14" for x in ticks), stroke=_BAND_TICK)


def _bound(row: Element, x: int) -> None:
    _add(row, "path", d=f"M{x} -11v22", stroke=_INK, stroke_width=1.5, stroke_dasharray="3 2")


def _dot(row: Element, x: int, *, is_within: bool) -> None:
    if is_within:
        _add(row, "circle", cx=x, r=4.5, fill=_TONES["plain"], stroke="#fff")
    else:
        _add(row, "path", d=f"M{x} -6l6 6l-6 6l-6-6z", fill=_TONES["bad"], stroke="#fff")


def _track(low: Decimal, high: Decimal) -> Callable[[Decimal | int], int]:
    """Return the function from a value to its pixel. It is exact, since an audit compares these plots."""
    length = _TRACK_RIGHT - _TRACK_LEFT
    if low == high:
        return lambda _: _TRACK_LEFT + length // 2
    return lambda value: _TRACK_LEFT + round((value - low) * length / (high - low))


def interval_plot(
    title: str,
    panels: Sequence[Panel[Interval]],
    *,
    no_effect: float | None = None,
    span: Sequence[float] = (),
) -> bytes:
    """Draw estimates with their intervals. The panels have the same rows, which are labelled on the left.

    A line is drawn at `no_effect`, and every axis includes the values of `span`.
    """
    canvas, labels = _Canvas(title), [interval.label for interval in panels[0].rows]
    left = _CHARACTER_PX * max(len(_shortened(label)) for label in labels) + 16
    columns, bottom = min(3, len(panels)), _ROW_PX * len(labels) + 2
    included = [*span, *([] if no_effect is None else [no_effect])]
    placed = canvas.place(panels, columns=columns, height=lambda _: bottom + 36, left=left, indent=14)
    for position, (panel, group) in enumerate(placed):
        values = [end for row in panel.rows for end in (row.value, row.low, row.high) if end is not None]
        axis = _Axis([*values, *included], 14, (_WIDTH - left) // columns - 36)
        _vertical_grid(group, axis, bottom)
        if no_effect is not None:
            _add(group, "path", d=f"M{axis(no_effect)} 0V{bottom}", stroke=_INK)
        for number, interval in enumerate(panel.rows):
            row = _row(group, number, "" if position % columns else interval.label, -4)
            colour = _TONES[interval.tone]
            if interval.low is not None and interval.high is not None:
                ends = f"M{axis(interval.low)} 0H{axis(interval.high)}"
                _add(row, "path", d=ends, stroke=colour, stroke_width=3)
            if interval.value is not None:
                _add(row, "circle", cx=axis(interval.value), r=5, fill=colour, stroke="#fff")
    return canvas.svg()


def scatter_plot(
    title: str, panels: Sequence[Panel[Point]], series: Sequence[str], *, x: str, y: str
) -> bytes:
    """Draw points under one legend of `series`. `x` and `y` are the titles of the axes."""
    legend = list(_legend_positions(series))
    canvas = _Canvas(title, legend_height=legend[-1][1] + 18)
    for number, (start, level) in enumerate(legend):
        _marker(canvas.root, Point(number, start + 6, level, is_ringed=False))
        _text(canvas.root, _shortened(series[number]), start + 16, level + 4)
    left, right, bottom = 62, _WIDTH // 2 - 30, 250
    for panel, group in canvas.place(panels, columns=2, height=lambda _: bottom + 52, indent=left):
        across = _Axis([point.x for point in panel.rows], left, right)
        up = _Axis([point.y for point in panel.rows], bottom, 0)
        _vertical_grid(group, across, bottom)
        for tick in up.ticks:
            _add(group, "path", d=f"M{left} {up(tick)}H{right}", stroke=_GRID)
            _tick_label(group, f"{tick:g}", left - 10, up(tick) + 4, anchor="end")
        _text(group, x, (left + right) // 2, bottom + 36, text_anchor="middle")
        _text(group, y, -bottom // 2, 14, text_anchor="middle", transform="rotate(-90)")
        for point in sorted(panel.rows, key=lambda point: point.is_ringed):
            _marker(group, Point(point.series, across(point.x), up(point.y), point.is_ringed))
    return canvas.svg()


def _legend_positions(series: Sequence[str]) -> Iterator[tuple[int, int]]:
    x, y = 0, 10
    for name in series:
        length = 34 + _CHARACTER_PX * len(_shortened(name))
        if x + length > _WIDTH:
            x, y = 0, y + _ROW_PX
        yield x, y
        x += length


def _marker(parent: Element, point: Point) -> None:
    colour, shape = _COLOURS[point.series % len(_COLOURS)], _SHAPES[point.series % len(_SHAPES)]
    _add(parent, "path", d=shape, fill=colour, fill_opacity=0.85, transform=f"translate({point.x} {point.y})")
    if point.is_ringed:
        _add(parent, "circle", cx=point.x, cy=point.y, r=8, fill="none", stroke=_INK, stroke_width=1.3)


class _Canvas:
    """An SVG image that grows downwards as panels are placed on it."""

    def __init__(self, title: str, legend_height: int = 0) -> None:
        self._height = legend_height
        self.root = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img", fill=_INK)
        self.root.attrib |= {"font-family": "system-ui, Helvetica, Arial, sans-serif", "font-size": "12"}
        _add(self.root, "title").text = printable(title)
        _add(self.root, "rect", width="100%", height="100%", fill="#fff")

    def place(
        self,
        panels: Sequence[Panel[T]],
        *,
        columns: int,
        height: Callable[[Panel[T]], int],
        left: int = 0,
        indent: int = 0,
    ) -> Iterator[tuple[Panel[T], Element]]:
        """Title the panels in a grid, and yield each with a group whose origin is under its title.

        `height` is what a panel needs below that origin. `left` is the grid's margin, `indent` a title's.
        """
        width = (_WIDTH - left) // columns
        longest = (width - indent) // _CHARACTER_PX
        title_height = 42 if any(panel.note for panel in panels) else 26
        for start in range(0, len(panels), columns):
            beside, top = panels[start : start + columns], self._height + title_height
            self._height = top + max(map(height, beside))
            for column, panel in enumerate(beside):
                group = _add(self.root, "g", transform=f"translate({left + column * width} {top})")
                title = _shortened(panel.title, longest)
                _text(group, title, indent, 16 - title_height, font_weight=600, font_size=13)
                if panel.note:
                    _text(group, _shortened(panel.note, longest), indent, -10, fill=_QUIET, font_size=11)
                yield panel, group

    def svg(self) -> bytes:
        self.root.attrib |= {
            "width": str(_WIDTH),
            "height": str(self._height),
            "viewBox": f"0 0 {_WIDTH} {self._height}",
        }
        return tostring(self.root, encoding="unicode").encode() + b"\n"


class _Axis:
    """Maps values to pixels from `start` to `end`, between round numbers that enclose the values."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        low, high = min(values, default=0), max(values, default=0)
        rough = (high - low or abs(high) or 1) / _TICKS
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        self.ticks: list[float] = [step * number for number in range(first, last + 1)]
        self._start, self._end = start, end

    def __call__(self, value: float) -> float:
        along = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self._start + along * (self._end - self._start), 1)


def _vertical_grid(group: Element, axis: _Axis, bottom: int) -> None:
    for tick in axis.ticks:
        _add(group, "path", d=f"M{axis(tick)} 0V{bottom}", stroke=_GRID)
        _tick_label(group, f"{tick:g}", axis(tick), bottom + 17)


def _row(group: Element, number: int, label: str, label_end: int) -> Element:
    """Add a group for one row of a panel, with its origin at the height of the row's middle."""
    row = _add(group, "g", transform=f"translate(0 {_ROW_PX * number + _ROW_PX // 2})")
    if label:
        _text(row, _shortened(label), label_end, 4, text_anchor="end")
    return row


def _tick_label(parent: Element, text: str, x: float, y: float, anchor: str = "middle") -> None:
    _text(parent, text, x, y, text_anchor=anchor, fill=_QUIET, font_size=11)


def _text(parent: Element, text: str, x: float, y: float, **attributes: object) -> None:
    _add(parent, "text", x=x, y=y, **attributes).text = printable(text)  # XML refuses control characters.


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()})


def _shortened(label: str, longest: int = _LONGEST_LABEL) -> str:
    """Cut out the middle of a long label, since the arms of a sweep often differ only at the end."""
    if len(label) <= longest:
        return label
    kept = (longest - 1) // 2
    return f"{label[:kept]}…{label[-kept:]}"
