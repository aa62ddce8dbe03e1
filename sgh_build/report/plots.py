"""Plots as SVG. They come from templates, so that no library or font changes a byte."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Generic, Literal, TypeVar
from xml.etree.ElementTree import Element, SubElement, tostring

from sgh_build.base.text import show
from sgh_build.report.html import render

T = TypeVar("T")

_WIDTH = 960
_COLUMNS = 2
_LABEL_WIDTH = 170
_TRACK_WIDTH = 240
_TITLE_HEIGHT = 30
_LEGEND_HEIGHT = 30
_PANEL_GAP = 14
_LONGEST_LABEL = 24
_LONGEST_TITLE = 52


@dataclass(frozen=True)
class Bar:
    label: str
    count: int
    is_result: bool = False


@dataclass(frozen=True)
class Strip:
    """Values on one line: a band of real ones, the ones in question, and bounds."""

    label: str
    real: Sequence[Decimal]
    own: Sequence[Decimal]
    bounds: Sequence[Decimal] = ()

    @property
    def values(self) -> list[Decimal]:
        return [*self.real, *self.own, *self.bounds]


@dataclass(frozen=True)
class Panel(Generic[T]):
    title: str
    rows: Sequence[T]


def bar_plot(title: str, panels: Sequence[Panel[Bar]]) -> bytes:
    """Every panel has the same scale."""
    most = Decimal(max(1, *(bar.count for panel in panels for bar in panel.rows)))
    return _plot("bars.svg", title, panels, row_height=24, top=0, at=_scale(Decimal(0), most))


def strip_plot(title: str, panels: Sequence[Panel[Strip]], *, own: str) -> bytes:
    """Each panel has a scale of its own. `own` names the values in question, for the legend."""
    return _plot(
        "strips.svg", title, panels, row_height=26, top=_LEGEND_HEIGHT, own=own, scale=_scale, show=show
    )


def _plot(
    template: str, title: str, panels: Sequence[Panel[T]], *, row_height: int, top: int, **more: object
) -> bytes:
    placed = list(_placed(panels, row_height, top))
    return render(
        template,
        title=title,
        panels=placed,
        width=_WIDTH,
        height=max(y + _height(panel, row_height) for _, y, panel in placed),
        row_height=row_height,
        left=_LABEL_WIDTH,
        right=_LABEL_WIDTH + _TRACK_WIDTH,
        longest_label=_LONGEST_LABEL,
        longest_title=_LONGEST_TITLE,
        **more,
    )


def _placed(panels: Sequence[Panel[T]], row_height: int, y: int) -> Iterator[tuple[int, int, Panel[T]]]:
    for line in range(math.ceil(len(panels) / _COLUMNS)):
        beside = panels[line * _COLUMNS : (line + 1) * _COLUMNS]
        yield from ((column * _WIDTH // _COLUMNS, y, panel) for column, panel in enumerate(beside))
        y += max(_height(panel, row_height) for panel in beside)


def _height(panel: Panel[T], row_height: int) -> int:
    return _TITLE_HEIGHT + row_height * len(panel.rows) + _PANEL_GAP


def _scale(low: Decimal, high: Decimal) -> Callable[[Decimal | int], int]:
    """From a value to its place in a panel."""
    if low == high:
        return lambda _: _LABEL_WIDTH + _TRACK_WIDTH // 2
    return lambda value: _LABEL_WIDTH + round((value - low) * _TRACK_WIDTH / (high - low))


Tone = Literal["plain", "good", "bad", "quiet"]

_INK, _QUIET, _RULE = "#1d2330", "#586174", "#d9dde5"
_TONES = {"plain": "#23508f", "good": "#0b7a55", "bad": "#c8551b", "quiet": "#aab2bf"}
# Okabe and Ito's, which stay apart in colour blindness. Further arms repeat them in another shape.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_SHAPES = (
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "M-3.6-3.6h7.2v7.2h-7.2z",
    "M0-5l4.6 8h-9.2z",
    "M0-5l5 5l-5 5l-5-5z",
)
_LONGEST_SERIES_LABEL = 28
_CHARACTER_PX = 7
_ROW_PX = 22
_TICKS = 4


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


class _Axis:
    """Runs between round numbers that enclose the values."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        low, high = min(values, default=0), max(values, default=0)
        rough = (high - low or abs(high) or 1) / _TICKS
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * it for it in (1, 2, 5, 10) if power * it >= rough)
        first = math.floor(low / step)
        self.ticks: list[float] = [
            step * it for it in range(first, max(math.ceil(high / step), first + 1) + 1)
        ]
        self._start, self._end = start, end

    def __call__(self, value: float) -> float:
        along = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self._start + along * (self._end - self._start), 1)


def interval_plot(
    title: str, panels: Sequence[Panel[Interval]], *, line: float | None = None, span: Sequence[float] = ()
) -> bytes:
    """Panels of the same rows, three abreast, with the labels once on the left.

    `line` marks no effect, and every axis includes the values of `span`.
    """
    labels = [row.label for row in panels[0].rows]
    left = _CHARACTER_PX * min(_LONGEST_SERIES_LABEL, max(map(len, labels))) + 16
    columns, bottom = min(3, len(panels)), 28 + _ROW_PX * len(labels)
    width, height = (_WIDTH - left) // columns, bottom + 36
    svg = _svg(title, height * math.ceil(len(panels) / columns))
    for place, panel in enumerate(panels):
        x, y = left + width * (place % columns), height * (place // columns)
        group = _add(svg, "g", transform=f"translate({x} {y})")
        values = [it for row in panel.rows for it in (row.value, row.low, row.high) if it is not None]
        axis = _Axis([*values, *span, *([] if line is None else [line])], 14, width - 36)
        _text(group, panel.title, 14, 16, font_weight=600, font_size=13)
        for tick in axis.ticks:
            _add(group, "path", d=f"M{axis(tick)} 26V{bottom}", stroke=_RULE)
            _text(
                group, f"{tick:g}", axis(tick), bottom + 14, text_anchor="middle", fill=_QUIET, font_size=11
            )
        if line is not None:
            _add(group, "path", d=f"M{axis(line)} 26V{bottom}", stroke=_INK)
        for number, row in enumerate(panel.rows):
            level = 38 + _ROW_PX * number
            if place % columns == 0:
                _text(group, _short(row.label), -4, level + 4, text_anchor="end")
            if row.low is not None and row.high is not None:
                ends = f"M{axis(row.low)} {level}H{axis(row.high)}"
                _add(group, "path", d=ends, stroke=_TONES[row.tone], stroke_width=3)
            if row.value is not None:
                _add(group, "circle", cx=axis(row.value), cy=level, r=5, fill=_TONES[row.tone], stroke="#fff")
    return tostring(svg, encoding="unicode").encode()


def scatter_plot(
    title: str, panels: Sequence[Panel[Point]], series: Sequence[str], *, x: str, y: str
) -> bytes:
    """Two abreast, under one legend."""
    legend = list(_legend(series))
    top, width, height = legend[-1][1] + 18, _WIDTH // 2, 300
    svg = _svg(title, top + height * math.ceil(len(panels) / 2))
    for number, (left, level) in enumerate(legend):
        _mark(svg, Point(number, left + 6, level, is_ringed=False))
        _text(svg, _short(series[number]), left + 16, level + 4)
    for place, panel in enumerate(panels):
        group = _add(svg, "g", transform=f"translate({width * (place % 2)} {top + height * (place // 2)})")
        left, right, bottom = 62, width - 30, height - 50
        across = _Axis([it.x for it in panel.rows], left, right)
        up = _Axis([it.y for it in panel.rows], bottom, 30)
        _text(group, _short(panel.title), left, 16, font_weight=600, font_size=13)
        for tick in across.ticks:
            _add(group, "path", d=f"M{across(tick)} 30V{bottom}", stroke=_RULE)
            _text(
                group, f"{tick:g}", across(tick), bottom + 19, text_anchor="middle", fill=_QUIET, font_size=11
            )
        for tick in up.ticks:
            _add(group, "path", d=f"M{left} {up(tick)}H{right}", stroke=_RULE)
            _text(group, f"{tick:g}", left - 10, up(tick) + 4, text_anchor="end", fill=_QUIET, font_size=11)
        _text(group, x, (left + right) // 2, bottom + 36, text_anchor="middle")
        _text(group, y, -(bottom + 30) // 2, 14, text_anchor="middle", transform="rotate(-90)")
        for point in sorted(panel.rows, key=lambda it: it.is_ringed):
            _mark(group, Point(point.series, across(point.x), up(point.y), point.is_ringed))
    return tostring(svg, encoding="unicode").encode()


def _legend(series: Sequence[str]) -> Iterator[tuple[int, int]]:
    left, level = 0, 10
    for name in series:
        length = 34 + _CHARACTER_PX * len(_short(name))
        if left + length > _WIDTH:
            left, level = 0, level + _ROW_PX
        yield left, level
        left += length


def _mark(parent: Element, point: Point) -> None:
    colour, shape = _COLOURS[point.series % len(_COLOURS)], _SHAPES[point.series % len(_SHAPES)]
    _add(parent, "path", d=shape, fill=colour, fill_opacity=0.85, transform=f"translate({point.x} {point.y})")
    if point.is_ringed:
        _add(parent, "circle", cx=point.x, cy=point.y, r=8, fill="none", stroke=_INK, stroke_width=1.3)


def _svg(title: str, height: int) -> Element:
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img", fill=_INK)
    svg.attrib |= {"width": str(_WIDTH), "height": str(height), "viewBox": f"0 0 {_WIDTH} {height}"}
    svg.attrib |= {"font-family": "system-ui, Helvetica, Arial, sans-serif", "font-size": "12"}
    _add(svg, "title").text = title
    _add(svg, "rect", width="100%", height="100%", fill="#fff")
    return svg


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {name.replace("_", "-"): str(it) for name, it in attributes.items()})


def _text(parent: Element, text: str, x: float, y: float, **attributes: object) -> None:
    # XML refuses control characters even when they are escaped.
    _add(parent, "text", x=x, y=y, **attributes).text = "".join(
        it if it.isprintable() else " " for it in text
    )


def _short(label: str) -> str:
    return label if len(label) <= _LONGEST_SERIES_LABEL else label[: _LONGEST_SERIES_LABEL - 1] + "…"
