"""Plots as SVG."""

from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from sgh_build.report.plots import Bar, Interval, Panel, Strip, bar_plot, interval_plot, strip_plot

NUMBERS = st.lists(st.decimals(-1000, 1000, places=2), min_size=1, max_size=5)


@given(st.text(), NUMBERS, NUMBERS)
def test_a_strip_plot_is_sound_xml_with_a_dot_for_each_value_in_range(label, real, own):
    svg = ElementTree.fromstring(strip_plot(label, [Panel(label, [Strip(label, real, own)])], own="finals"))
    dots = [int(dot.get("cx")) for dot in svg.findall("{*}g/{*}g/{*}circle")]
    band = svg.find("{*}g/{*}g/{*}rect")
    assert len(dots) == len({value for value in own if min(real) <= value <= max(real)})
    assert all(0 <= x - int(band.get("x")) <= int(band.get("width")) for x in dots)


def test_bars_share_one_scale():
    svg = ElementTree.fromstring(
        bar_plot("t", [Panel("a", [Bar("pool", 80)]), Panel("b", [Bar("pool", 20)])])
    )
    long, short = (int(bar.get("width")) for bar in svg.findall("{*}g/{*}g/{*}rect"))
    assert long == 4 * short


def test_long_labels_that_differ_at_the_end_stay_apart():
    rows = [Interval(f"second-pass-with-a-long-name_strength_{end}", 1) for end in ("0.35", "0.65")]
    svg = ElementTree.fromstring(interval_plot("a\x00b", [Panel("a", rows)]))
    assert [label.text[-4:] for label in svg.findall("{*}g/{*}g/{*}text")] == ["0.35", "0.65"]
