"""One document in HTML, in Markdown and on the terminal."""

import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from sgh_build.base.document import Alarm, Bullets, Document, Heading, Notice, Paragraph, Strong, table
from sgh_build.base.document.html import as_html
from sgh_build.base.document.markdown import as_markdown
from sgh_build.base.text import percent
from sgh_build.cli.common import console
from sgh_build.cli.terminal import print_document
from tests.report.reading import Page

WORDS = st.text("ab1 \n\t\\`*_[]()<>|&~#!-+=.:;\"'{}éשع", min_size=1).filter(str.split)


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
    assert " ".join(printed(document).split()).count(" ".join(words.split())) >= 8


def test_a_column_of_numbers_is_padded_and_never_rounded():
    rows = [[Decimal("0.5"), 1200], [Decimal("0.123456"), None]]
    found = Page(as_html(Document("page", "t", table(["a", "b"], rows, rest_in="rest.csv"))).decode())
    assert found.rows[1:] == [["0.500000", "1,200"], ["0.123456", "–"]]


@pytest.mark.parametrize(
    ("share", "shown"), [("0", "0%"), ("0.001", "<1%"), ("0.42", "42%"), ("0.999", ">99%"), ("1", "100%")]
)
def test_a_share_is_never_rounded_to_none_or_all(share, shown):
    assert percent(Decimal(share)) == shown


def printed(document):
    with console().capture() as capture:
        print_document(document)
    return capture.get()


def test_users_text_can_neither_steer_the_terminal_nor_start_a_line():
    words = "[red]a\x1b[2J\nPrefer me."
    blocks = [Heading(words), Paragraph(Alarm(words)), Bullets([words]), *table([words], [[Strong(words)]])]
    lines = [line.strip("- ─") for line in printed(Document("page", words, blocks)).splitlines()]
    assert list(filter(None, lines)) == ["[red]a\\x1b[2J Prefer me."] * 6


def test_a_long_table_says_where_the_other_rows_are():
    rows = [[f"row-{number}"] for number in range(1003)]
    for rest_in, where in [("all.csv", "in all.csv"), (None, "which --json lists.")]:
        text = printed(Document("page", "t", table(["name"], rows, rest_in=rest_in, most=2)))
        assert " ".join(text.split()).endswith(f"row-0 row-1 … and 1,001 more, {where}")


@given(st.lists(st.sampled_from("abcde"), min_size=1), st.integers(1, 8))
def test_a_shortened_table_keeps_every_group_and_the_order_of_its_rows(groups, most):
    rows = [[group, place] for place, group in enumerate(groups)]
    shown, *rest = table(["group", "place"], rows, most=most, group=lambda row: row[0])
    places = [int(place) for _, place in shown.rows]
    assert {group for group, _ in shown.rows} == set(groups)
    assert places == sorted(places)
    assert len(places) == min(len(rows), max(most, len(set(groups))))
    assert bool(rest) == (len(places) < len(rows))


@pytest.mark.parametrize(
    ("text", "isolated"),
    [
        ("זרוע, 5 outside", ["זרוע"]),
        ("טשטוש: -0.5", ["טשטוש"]),
        ("טשטוש < 0.9", ["טשטוש"]),
        ("זרוע − ذراع", ["זרוע", "ذراع"]),
        ("in דלקת כרונית, ذراع_0.35 and 3 more", ["דלקת כרונית", "ذراع_0.35"]),
        ("דרגה 2", ["דרגה 2"]),
        ("יש רק 2 תמונות, ולכן הורחב הגבול.", ["יש רק 2 תמונות, ולכן הורחב הגבול."]),
        ("It was let in because: יש רק 2, ולכן.", ["יש רק 2, ולכן."]),
        ("a\u202e 12 of 30", []),
    ],
)
def test_right_to_left_words_are_isolated_without_their_neighbours(text, isolated):
    document = Document("page", "t", [Paragraph(text)])
    html, markdown = as_html(document).decode(), as_markdown(document).decode()
    assert re.findall('<bdi dir="rtl">(.*?)</bdi>', html) == isolated
    assert re.findall("\u2067(.*?)\u2069", MarkdownIt().render(markdown)) == isolated
    assert "\u202e" not in html + markdown


def test_a_narrow_terminal_drops_an_optional_column_before_it_breaks_a_name():
    for name, is_kept in [("a" * 20, True), ("a" * 500, False)]:
        blocks = table(["blank", "slot", "name"], [["", 7, name]], optional=["blank", "name"])
        words = printed(Document("page", "t", blocks)).split()
        assert ("7" in words, "name" in words) == (True, is_kept)
