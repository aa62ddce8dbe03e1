"""Small multiples as SVG. They come from templates, so that no library or font changes a byte."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Generic, TypeVar

from sgh_build.report.markup import render
from sgh_build.values import show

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
