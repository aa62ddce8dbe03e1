"""Plots as SVG files."""

from decimal import Decimal
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgh_build.base.document.svg import as_svg
from sgh_build.report.plots import (
    Bar,
    Interval,
    Panel,
    Point,
    Strip,
    bar_plot,
    interval_plot,
    scatter_plot,
    strip_plot,
)

NUMBERS = st.lists(st.decimals(-1000, 1000, places=2), min_size=1, max_size=5)
MARKS = "{*}g/{*}g/{*}svg/"


def parsed(plot):
    return ElementTree.fromstring(as_svg(plot))


def percent(element, attribute):
    return float(element.get(attribute).removesuffix("%"))


def strip_svg(strip):
    return parsed(strip_plot("plot.svg", strip.label, [Panel(strip.label, [strip])], own="a final"))


@given(st.text(), NUMBERS, NUMBERS, NUMBERS)
def test_a_strip_plot_is_sound_xml_with_dots_in_the_band_and_diamonds_for_the_rest(label, real, own, bounds):
    svg = strip_svg(Strip(label, real, own, bounds))
    dots = [percent(dot, "cx") for dot in svg.findall(MARKS + "{*}circle")]
    band = svg.find(MARKS + "{*}rect")
    within = [min(real) <= value <= max(real) for value in own]
    assert (bool(dots), svg.find(MARKS + "{*}svg/{*}path") is None) == (any(within), all(within))
    assert all(0 <= x - percent(band, "x") <= percent(band, "width") for x in dots)


@pytest.mark.parametrize(
    ("bound", "words"),
    [("3.5", []), ("1000", ["bound off scale: 1000 →"]), ("-1e30", ["← bound off scale: -1e+30"])],
)
def test_a_bound_is_either_drawn_or_stated_and_leaves_the_band_its_room(bound, words):
    svg = strip_svg(Strip("x", [Decimal(1), Decimal(3)], [Decimal(2)], [Decimal(bound)]))
    assert percent(svg.find(MARKS + "{*}rect"), "width") > 70
    assert [text.text for text in svg.findall(MARKS + "{*}text") if "bound" in text.text] == words
    assert len(svg.findall(MARKS + "{*}line[@stroke-dasharray]")) == (not words)


def test_bars_share_one_scale():
    panels = [Panel("a", [Bar("pool", 80)]), Panel("b", [Bar("pool", 20)])]
    bars = parsed(bar_plot("plot.svg", "t", panels)).findall(MARKS + "{*}rect")
    assert percent(bars[0], "width") == 4 * percent(bars[1], "width")


@given(st.lists(st.text("aW_/ .5üж組<&", min_size=1, max_size=120), min_size=1, max_size=3))
def test_labels_are_written_whole(labels):
    svg = parsed(interval_plot("plot.svg", "a\x00b", [Panel("a", [Interval(label, 1) for label in labels])]))
    assert ["".join(text.itertext()) for text in svg.findall("{*}g/{*}g/{*}text")] == labels


def test_thousands_of_values_give_few_marks_and_keep_the_ringed_point():
    values = [Decimal(number) for number in range(5000)]
    strips = strip_plot("a.svg", "A", [Panel("p", [Strip("s", values[:1000], values)])], own="a final")
    assert len(list(strips.charts[0].tracks[0].drawing.iter())) < 20
    points = [Point(number % 2, number, number, is_ringed=number == 17) for number in range(5000)]
    [chart] = scatter_plot("b.svg", "B", [Panel("p", points)], ["one", "other"], x="x", y="y").charts
    colours = [mark.get("fill") for mark in chart.tracks[0].drawing.iter("path")]
    assert sorted(map(colours.count, set(colours))) == [200, 201]
    assert len(list(chart.tracks[0].drawing.iter("circle"))) == 1
    assert "401 of 5,000 drawn" in chart.note
