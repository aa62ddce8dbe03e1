"""Documents, plots, pictures and the measure of variety, each on its own."""

from decimal import Decimal
from itertools import combinations
from statistics import mean, median
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sgh_build.base.text import percent
from sgh_build.instruments import FEATURES
from sgh_build.report.document import Bullets, Document, Heading, Notice, Paragraph, table
from sgh_build.report.html import as_html
from sgh_build.report.limits import FAR_MORE_ALIKE, variety
from sgh_build.report.markdown import as_markdown
from sgh_build.report.pictures import side_by_side
from sgh_build.report.plots import Bar, Panel, Strip, bar_plot, strip_plot
from tests.projects import texture
from tests.report.reading import Page

WORDS = st.text("ab1 \n\t\\`*_[]()<>|&~#!-+=.:;\"'{}é", min_size=1).filter(str.split)
NUMBERS = st.lists(st.decimals(-1000, 1000, places=2), min_size=1, max_size=5)


@given(WORDS)
def test_any_words_come_out_as_they_went_in(words):
    blocks = [
        *(Heading(words, 3), Paragraph(words), Bullets([words]), Notice(words, [words])),
        *table([words], [[words]], rest_in="rest.csv"),
    ]
    document = Document("page", words, blocks)
    for found in (Page(as_html(document).decode()), Page.of_markdown(as_markdown(document).decode())):
        assert found.words == words.split() * 8
        assert not found.links + found.pictures


def test_a_column_of_numbers_is_padded_and_never_rounded():
    rows = [[Decimal("0.5"), 1200], [Decimal("0.123456"), None]]
    found = Page(as_html(Document("page", "t", table(["a", "b"], rows, rest_in="rest.csv"))).decode())
    assert found.rows[1:] == [["0.500000", "1,200"], ["0.123456", "–"]]


@pytest.mark.parametrize(
    ("share", "shown"), [("0", "0%"), ("0.001", "<1%"), ("0.42", "42%"), ("0.999", ">99%"), ("1", "100%")]
)
def test_a_share_is_never_rounded_to_none_or_all(share, shown):
    assert percent(Decimal(share)) == shown


@given(st.text(), NUMBERS, NUMBERS)
def test_a_strip_plot_is_sound_xml_with_a_dot_for_each_value_in_range(label, real, own):
    svg = ElementTree.fromstring(strip_plot(label, [Panel(label, [Strip(label, real, own)])], own="finals"))
    dots = [int(it.get("cx")) for it in svg.findall("{*}g/{*}g/{*}circle")]
    band = svg.find("{*}g/{*}g/{*}rect")
    assert len(dots) == len({it for it in own if min(real) <= it <= max(real)})
    assert all(0 <= x - int(band.get("x")) <= int(band.get("width")) for x in dots)


def test_bars_share_one_scale():
    svg = ElementTree.fromstring(
        bar_plot("t", [Panel("a", [Bar("pool", 80)]), Panel("b", [Bar("pool", 20)])])
    )
    long, short = (int(it.get("width")) for it in svg.findall("{*}g/{*}g/{*}rect"))
    assert long == 4 * short


@pytest.mark.parametrize("turn", range(8))
def test_both_places_are_shown_the_same_way_up(turn):
    real = texture(3, 300, 260)
    taken = Image.fromarray(real[10:210, 20:270]).rotate(90 * turn, expand=True)
    taken = np.array(taken.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if turn >= 4 else taken)
    height, width = taken.shape[:2]
    both = side_by_side(taken, (0, 0, width, height), real, (20, 10, 250, 200), turn)
    assert np.array_equal(both[::2, : 2 * width : 2], taken)
    assert np.array_equal(both[::2, -2 * width :: 2], taken)


BOXES = st.tuples(*[st.integers(-300, 300)] * 2, *[st.integers(-5, 10**6)] * 2)


@given(BOXES, BOXES, st.integers(0, 7))
def test_any_boxes_give_a_picture_of_bounded_size(first, second, turn):
    image = np.zeros((40, 200, 3), np.uint8)
    height, width, _ = side_by_side(image, first, image, second, turn).shape
    assert 0 < height <= 512
    assert width < 1600


def fields(random, count, spread):
    return [{it.name: Decimal(f"{random.normal(5, spread):.3f}") for it in FEATURES} for _ in range(count)]


def test_variety_is_the_median_ratio_of_mean_differences():
    random = np.random.default_rng(0)
    finals, real = fields(random, 4, 0.7), fields(random, 7, 1)

    def apart(images, name):
        return mean(abs(one[name] - other[name]) for one, other in combinations(images, 2))

    expected = median(apart(finals, it.name) / apart(real, it.name) for it in FEATURES)
    assert variety("x", finals, real).ratio == round(expected, 2)


def test_variety_warns_of_near_twins_and_needs_enough_images():
    random = np.random.default_rng(1)
    real = fields(random, 6, 1)
    twins, varied = (variety("x", fields(random, 3, spread), real).ratio for spread in (0.1, 1))
    assert twins <= FAR_MORE_ALIKE < varied
    assert variety("x", real[:1], real).ratio is None
    assert variety("x", real, real[:2]).ratio is None
