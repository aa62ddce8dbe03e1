"""The marks of plots. They are written element by element, so that no library or font changes a byte.

Positions across are in percent, so that a plot takes any width while its text keeps its size.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Generic, Literal, TypeAlias, TypeVar
from xml.etree.ElementTree import Element

from sgh_build.base.document import Chart, Plot, Track
from sgh_build.base.document.svg import INK, QUIET, add, text_width
from sgh_build.base.statistics import spread
from sgh_build.base.text import show
from sgh_build.study.records.report_data import Quartiles

T = TypeVar("T")
Tone: TypeAlias = Literal["plain", "good", "bad", "quiet"]

_ROW_PX = 22
_MIDDLE = _ROW_PX // 2
_TEXT_PX = 16
_SCATTER_PX = 220
_WIDEST_LABEL_BESIDE_PX = 130
_NARROWEST_TRACK_PX = 150
_TICKS = 4
_MOST_DOTS = 60
"""More values on one track would run together, so their quartiles are drawn."""
_MOST_POINTS = 400
"""Of more points in one panel, an even sample is drawn, with all that are ringed."""
# In percent of a track: where the values run, and how long the longest bar is.
_LEFT, _RIGHT = 4, 96
_LONGEST_BAR = 68

_GRID = "#d9dde5"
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
    own: Sequence[Decimal] | Quartiles
    bounds: Sequence[Decimal] = ()

    @cached_property
    def marks(self) -> Sequence[Decimal] | Quartiles:
        """What is drawn of `own`: each of a few values, or the quartiles of many."""
        if isinstance(self.own, Quartiles) or len(self.own) <= _MOST_DOTS:
            return self.own
        return Quartiles.of(self.own) or ()

    @property
    def extent(self) -> Sequence[Decimal]:
        """Values that reach as far as its marks do."""
        own = (self.marks.least, self.marks.greatest) if isinstance(self.marks, Quartiles) else self.marks
        return (*self.real, *own)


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


def bar_plot(path: str, description: str, panels: Sequence[Panel[Bar]]) -> Plot:
    """Draw counts as bars. Every panel has the same scale."""
    highest = max(1, *(bar.count for panel in panels for bar in panel.rows))

    def track(bar: Bar) -> Track:
        drawing, length = _drawing(), f"{max(_LONGEST_BAR * bar.count / highest, 0.3):.1f}%"
        fill = _TONES["plain"] if bar.is_result else _PALE_BAR
        add(drawing, "rect", y=3, width=length, height=16, fill=fill)
        add(drawing, "text", x=length, dx=6, y=_MIDDLE + 4, font_size=12).text = f"{bar.count:,}"
        return Track(bar.label, drawing)

    charts = [Chart(panel.title, panel.note, list(map(track, panel.rows))) for panel in panels]
    return Plot(path, description, charts, _label_px(charts))


def strip_plot(
    path: str, description: str, panels: Sequence[Panel[Strip]], *, own: str, caption: str = ""
) -> Plot:
    """Draw values against the range of real fields. Each panel has a scale of its own.

    `own` names one of the values in question, for the legend.
    """
    charts = [Chart(panel.title, panel.note, list(_strips(panel.rows))) for panel in panels]
    strips = [strip for panel in panels for strip in panel.rows]
    band, within, outside, box, beyond, bound = (_drawing() for _ in range(6))
    _band(band, [0, 40, 100])
    _dot(within, 50, is_within=True)
    _dot(outside, 50, is_within=False)
    _box(box, [0, 25, 50, 75, 100], (0, 100))
    _line(beyond, (0, _MIDDLE), (100, _MIDDLE), stroke=_TONES["bad"], stroke_width=3)
    _bound(bound, 50)
    legend = [Track("held-out real fields", band)]
    are_boxes = [isinstance(strip.marks, Quartiles) for strip in strips]
    if not all(are_boxes):
        legend += [Track(f"{own} within their range", within), Track("outside it", outside)]
    if any(are_boxes):
        legend += [
            Track("many images: range, middle half and median", box),
            Track("beyond the real range", beyond),
        ]
    if any(strip.bounds for strip in strips):
        legend.append(Track("a bound of the rule", bound))
    return Plot(path, description, charts, _label_px(charts), legend, caption)


def _strips(strips: Sequence[Strip]) -> Iterator[Track]:
    """Yield a track for each strip, and then the scale."""
    values = [value for strip in strips for value in strip.extent]
    low, high = min(values), max(values)
    # A bound that is further from the values than they spread would squeeze them together.
    near = [
        bound
        for strip in strips
        for bound in strip.bounds
        if low == high or 2 * low - high <= bound <= 2 * high - low
    ]
    low, high = min([low, *near]), max([high, *near])
    x_of = _scale(low, high)
    for strip in strips:
        beyond = sorted({bound for bound in strip.bounds if not low <= bound <= high})
        drawing = _drawing(_ROW_PX + _TEXT_PX * len(beyond))
        _line(drawing, (0, _MIDDLE), (100, _MIDDLE), stroke=_GRID)
        real = Quartiles.of(strip.real) if len(strip.real) > _MOST_DOTS else None
        _band(drawing, sorted(set(map(x_of, real.in_order if real else strip.real))))
        for bound in strip.bounds:
            if bound not in beyond:
                _bound(drawing, x_of(bound))
        for line, bound in enumerate(beyond, 1):
            _off_the_scale(drawing, bound, _ROW_PX + _TEXT_PX * line - 6, is_above=bound > high)
        least, most = min(strip.real), max(strip.real)
        if isinstance(own := strip.marks, Quartiles):
            _box(drawing, list(map(x_of, own.in_order)), (x_of(least), x_of(most)))
        else:
            for x, is_within in dict.fromkeys((x_of(value), least <= value <= most) for value in own):
                _dot(drawing, x, is_within=is_within)
        yield Track(strip.label, drawing)
    yield _tick_labels({x_of(value): _figure(value) for value in (low, high)})


def _scale(low: Decimal, high: Decimal) -> Callable[[Decimal], float]:
    """Return the function from a value to its place. Half percents keep thousands of values to few marks."""
    if low == high:
        return lambda _: 50
    return lambda value: _LEFT + round(2 * (value - low) * (_RIGHT - _LEFT) / (high - low)) / 2


def _figure(value: Decimal) -> str:
    return show(value) if len(show(value)) <= 9 else f"{value:.3g}"


def _band(drawing: Element, ticks: Sequence[float]) -> None:
    add(drawing, "rect", x=f"{ticks[0]:g}%", y=4, width=f"{ticks[-1] - ticks[0]:g}%", height=14, fill=_BAND)
    for x in ticks:
        _line(drawing, (x, 4), (x, 18), stroke=_BAND_TICK)


def _box(drawing: Element, quartiles: Sequence[float], real: tuple[float, float]) -> None:
    """Draw a box with whiskers, and mark the part that lies beyond the `real` range."""
    least, lower, median, upper, greatest = quartiles
    for start, end, tone in (
        (least, greatest, _TONES["plain"]),
        (least, min(greatest, real[0]), _TONES["bad"]),
        (max(least, real[1]), greatest, _TONES["bad"]),
    ):
        for low, high, width in ((start, end, 2), (max(start, lower), min(end, upper), 8)):
            if low < high:
                _line(drawing, (low, _MIDDLE), (high, _MIDDLE), stroke=tone, stroke_width=width)
    _line(drawing, (median, _MIDDLE - 7), (median, _MIDDLE + 7), stroke=INK, stroke_width=2)


def _bound(drawing: Element, x: float) -> None:
    _line(drawing, (x, 0), (x, _ROW_PX), stroke=INK, stroke_width=1.5, stroke_dasharray="3 2")


def _off_the_scale(drawing: Element, bound: Decimal, y: int, *, is_above: bool) -> None:
    if is_above:
        _small_text(drawing, f"bound off scale: {_figure(bound)} →", "100%", y, "end")
    else:
        _small_text(drawing, f"← bound off scale: {_figure(bound)}", 0, y, "start")


def _dot(drawing: Element, x: float, *, is_within: bool) -> None:
    if is_within:
        add(drawing, "circle", cx=f"{x:g}%", cy=_MIDDLE, r=4.5, fill=_TONES["plain"], stroke="#fff")
    else:
        add(_origin(drawing, x, _MIDDLE), "path", d="M0-6l6 6l-6 6l-6-6z", fill=_TONES["bad"], stroke="#fff")


def interval_plot(
    path: str,
    description: str,
    panels: Sequence[Panel[Interval]],
    *,
    caption: str = "",
    no_effect: float | None = None,
) -> Plot:
    """Draw estimates with their intervals, and a line at `no_effect`. Each panel has a scale of its own."""
    charts = [Chart(panel.title, panel.note, list(_intervals(panel.rows, no_effect))) for panel in panels]
    return Plot(path, description, charts, _label_px(charts), caption=caption)


def _intervals(intervals: Sequence[Interval], no_effect: float | None) -> Iterator[Track]:
    """Yield a track for each interval, and then the scale."""
    ends = [no_effect, *(end for row in intervals for end in (row.value, row.low, row.high))]
    axis = _Axis([end for end in ends if end is not None], _LEFT, _RIGHT)
    for interval in intervals:
        drawing, colour = _drawing(), _TONES[interval.tone]
        for tick in axis.ticks:
            _line(drawing, (axis(tick), 0), (axis(tick), _ROW_PX), stroke=_GRID)
        if no_effect is not None:
            _line(drawing, (axis(no_effect), 0), (axis(no_effect), _ROW_PX), stroke=INK)
        if interval.low is not None and interval.high is not None:
            low, high = axis(interval.low), axis(interval.high)
            _line(drawing, (low, _MIDDLE), (high, _MIDDLE), stroke=colour, stroke_width=3)
        if interval.value is not None:
            add(
                drawing,
                "circle",
                cx=f"{axis(interval.value):g}%",
                cy=_MIDDLE,
                r=5,
                fill=colour,
                stroke="#fff",
            )
        yield Track(interval.label, drawing)
    yield _tick_labels(axis.labels())


def scatter_plot(
    path: str,
    description: str,
    panels: Sequence[Panel[Point]],
    series: Sequence[str],
    *,
    x: str,
    y: str,
    caption: str = "",
) -> Plot:
    """Draw points under one legend of `series`. `x` and `y` are the titles of the axes."""
    charts, label_px = [], 1
    for panel in panels:
        across = _Axis([point.x for point in panel.rows], _LEFT, _RIGHT)
        up = _Axis([point.y for point in panel.rows], _SCATTER_PX - 8, 8)
        drawing = _drawing(_SCATTER_PX)
        for place in across.labels():
            _line(drawing, (place, 8), (place, _SCATTER_PX - 8), stroke=_GRID)
        for place, label in up.labels().items():
            _line(drawing, (_LEFT, place), (_RIGHT, place), stroke=_GRID)
            _small_text(drawing, label, 0, round(place) + 4, "end")
            label_px = max(label_px, text_width(label))
        points = _sampled(panel.rows)
        for point in sorted(points, key=lambda point: point.is_ringed):
            _marker(_origin(drawing, across(point.x), up(point.y)), point.series, is_ringed=point.is_ringed)
        sample = f"; {len(points):,} of {len(panel.rows):,} drawn" * (len(points) < len(panel.rows))
        tracks = [Track("", drawing), _tick_labels(across.labels())]
        charts.append(Chart(panel.title, f"y: {y}{sample}", tracks, f"x: {x}"))
    legend = [Track(name, _drawing()) for name in series]
    for number, key in enumerate(legend):
        _marker(_origin(key.drawing, 50, _MIDDLE), number, is_ringed=False)
    return Plot(path, description, charts, label_px, legend, caption)


def _sampled(points: Sequence[Point]) -> list[Point]:
    """Return the points to draw, in their order. Each series keeps its share of them."""
    by_series = sorted(range(len(points)), key=lambda place: points[place].series)
    taken = {by_series[place] for place in spread(len(points), _MOST_POINTS)}
    return [point for place, point in enumerate(points) if place in taken or point.is_ringed]


def _marker(origin: Element, series: int, *, is_ringed: bool) -> None:
    colour, shape = _COLOURS[series % len(_COLOURS)], _SHAPES[series % len(_SHAPES)]
    add(origin, "path", d=shape, fill=colour, fill_opacity=0.85)
    if is_ringed:
        add(origin, "circle", r=8, fill="none", stroke=INK, stroke_width=1.3)


class _Axis:
    """Maps values to places from `start` to `end`, between round numbers that enclose the values."""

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

    def labels(self) -> dict[float, str]:
        """Return the ticks' labels by their places."""
        return {self(tick): f"{tick:g}" for tick in self.ticks}


def _tick_labels(labels: dict[float, str]) -> Track:
    """Return a track with as many evenly spaced labels as fit on a phone, and at least the outer two."""
    places, drawing = list(labels), _drawing(_TEXT_PX + 2)
    gaps = max(len(places) - 1, 1)
    fitting = max(_NARROWEST_TRACK_PX // max(map(text_width, labels.values())) - 1, 1)
    stride = next(step for step in range(1, gaps + 1) if gaps % step == 0 and gaps // step <= fitting)
    for place in places[::stride]:
        # An outer label turns inwards if it is too long to be centred on its tick.
        anchor = {_LEFT: "start", _RIGHT: "end"}.get(round(place)) if len(labels[place]) > 2 else None
        _small_text(drawing, labels[place], f"{place:g}%", 13, anchor or "middle")
    return Track("", drawing)


def _label_px(charts: Sequence[Chart]) -> int:
    """Return the width that the labels need beside their tracks, or 0 if they must stand above them."""
    widest = max((text_width(track.label) for chart in charts for track in chart.tracks), default=0)
    return widest if widest <= _WIDEST_LABEL_BESIDE_PX else 0


def _drawing(height: int = _ROW_PX) -> Element:
    return Element("svg", height=str(height), overflow="visible")


def _origin(drawing: Element, x: float, y: float) -> Element:
    """Add an element to draw a shape in, with its origin `x` percent across. A path knows no percent."""
    return add(drawing, "svg", x=f"{x:g}%", y=y, overflow="visible")


def _line(drawing: Element, start: tuple[float, float], end: tuple[float, float], **style: object) -> None:
    add(drawing, "line", x1=f"{start[0]:g}%", y1=start[1], x2=f"{end[0]:g}%", y2=end[1], **style)


def _small_text(drawing: Element, text: str, x: int | str, y: int, anchor: str) -> None:
    add(drawing, "text", x=x, y=y, text_anchor=anchor, fill=QUIET, font_size=11).text = text
