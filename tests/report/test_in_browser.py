"""The pages as Chromium lays them out, on a phone and on a laptop."""

from itertools import combinations

import pytest

from tests.projects import run, save, tables_project, texture
from tests.report.awkward import (
    ARABIC,
    ARMS,
    BLUR,
    CATEGORIES,
    FILTERS,
    HEBREW,
    LOOSE_BOUND,
    RELAXATION,
    awkward_project,
)
from tests.report.reading import DOCUMENTS, build, folder, report_data
from tests.review.browsers import launch
from tests.review.browsing import Signer, write_page

PHONE, LAPTOP = 360, 1280
WITH_PLOTS = ("SELECTION", "evaluation")

TEXTS = """root => {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), found = [];
  while (walker.nextNode()) {
    const range = document.createRange(), parent = walker.currentNode.parentElement;
    range.selectNode(walker.currentNode);
    const px = parseFloat(getComputedStyle(parent).fontSize) * (parent.getScreenCTM?.().a ?? 1);
    for (const box of range.toString().trim() ? range.getClientRects() : [])
      found.push({ text: range.toString(), px, ...box.toJSON() });
  }
  return found;
}"""
"""Each line of text in an element, with its size on the screen and its box."""

NUMBERS_AFTER = """names => {
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), places = [];
  let text = "";
  while (walker.nextNode()) {
    text += walker.currentNode.data;
    for (let at = 0; at < walker.currentNode.length; at++) places.push([walker.currentNode, at]);
  }
  function box(index) {
    const [node, at] = places[index], range = document.createRange();
    range.setStart(node, at);
    range.setEnd(node, at + 1);
    return range.getBoundingClientRect();
  }
  return [...text.matchAll(new RegExp(`(${names.join("|")})[ ,:(≤≥]+[0-9]`, "g"))]
    .map((match) => [match[0], box(match.index), box(match.index + match[0].length - 1)])
    .filter(([, name, number]) => name.width && Math.abs(name.top - number.top) < 5)
    .map(([words, name, number]) => ({ words, is_after: number.left > name.left }));
}"""
"""Wherever a number follows one of these names on its line, whether it is also shown to its right."""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    with (
        api.sync_playwright() as playwright,
        launch(playwright, "chromium", tmp_path_factory.mktemp("files")) as found,
    ):
        yield found


@pytest.fixture(scope="module")
def show(browser):
    """Opens a file at a width."""
    tab = browser.driver.new_page()

    def show(path, width):
        tab.set_viewport_size({"width": width, "height": 800})
        if tab.url != path.as_uri():
            tab.goto(path.as_uri())
        return tab

    return show


@pytest.fixture(scope="module")
def pages(awkward, tmp_path_factory):
    manifest = awkward_project(tmp_path_factory.mktemp("evaluated"), with_files=False)
    assert run("evaluate", manifest).code == 0
    built = {name: folder(awkward) / f"{name}.html" for name in DOCUMENTS}
    return built | {"evaluation": manifest.parent / "evaluation/study/index.html"}


def assert_fits(tab, width):
    """The page never scrolls sideways, and on a laptop no table does."""
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    hidden = tab.eval_on_selector_all(".table", "all => all.map(box => box.scrollWidth - box.clientWidth)")
    assert width == PHONE or not any(hidden)


def assert_legible(texts, width):
    assert texts
    assert min(text["px"] for text in texts) >= 11
    assert [text["text"] for text in texts if text["left"] < 0 or text["right"] > width] == []
    assert [
        (one["text"], other["text"])
        for one, other in combinations(texts, 2)
        if min(one["right"], other["right"]) - max(one["left"], other["left"]) > 1
        and min(one["bottom"], other["bottom"]) - max(one["top"], other["top"]) > 4
    ] == []


@pytest.mark.parametrize("name", [*DOCUMENTS, "evaluation"])
def test_a_page_fits_the_screen_and_needs_no_script(show, pages, name):
    for width in (PHONE, LAPTOP):
        assert_fits(show(pages[name], width), width)
    assert show(pages[name], LAPTOP).locator("script").count() == 0


def test_long_names_leave_chosen_by_in_view(show, pages):
    box = show(pages["SELECTION"], LAPTOP).locator("th", has_text="chosen by").bounding_box()
    assert box["x"] + box["width"] <= LAPTOP


@pytest.mark.parametrize("name", WITH_PLOTS)
def test_plot_text_is_large_enough_in_view_and_never_on_other_text(show, pages, name):
    for width in (PHONE, LAPTOP):
        plots = show(pages[name], width).locator(".plot").all()
        assert len(plots) >= 2
        for plot in plots:
            assert_legible(plot.evaluate(TEXTS), width)


@pytest.mark.parametrize(("name", "labels"), [("SELECTION", CATEGORIES + FILTERS), ("evaluation", ARMS)])
def test_labels_are_whole_text_in_the_page(show, pages, name, labels):
    assert set(labels) <= set(show(pages[name], PHONE).locator(".track > span").all_inner_texts())


def test_the_plots_that_markdown_shows_are_legible_too(show, pages):
    for name, plots in (("SELECTION", "selection/*.svg"), ("evaluation", "images/[bfg]*.svg")):
        paths = sorted(pages[name].parent.glob(plots))
        assert len(paths) >= 2
        for path in paths:
            assert f"/{path.name})" in pages[name].with_suffix(".md").read_text(encoding="utf-8")
            assert_legible(show(path, LAPTOP).locator(":root").evaluate(TEXTS), 960)


def test_a_loose_bound_is_stated_and_leaves_its_panel_the_width(show, pages):
    chart = show(pages["SELECTION"], PHONE).locator(".chart", has_text="envelope_d")
    assert chart.locator("rect").first.bounding_box()["width"] > PHONE / 3
    assert chart.get_by_text(f"bound off scale: {LOOSE_BOUND}").count() == len(CATEGORIES)


def test_the_verdict_and_the_table_give_a_comparison_one_sign(show, pages):
    tab = show(pages["evaluation"], LAPTOP)
    difference = "+0.10 (+0.10 to +0.10)"
    assert f"{ARMS[1]} minus that of {ARMS[0]} is {difference}" in tab.locator("aside").first.inner_text()
    assert difference in section(tab, "Paired differences", f"tr:has-text('{ARMS[1]}')").inner_text()


def assert_numbers_keep_their_places(tab):
    found = tab.evaluate(NUMBERS_AFTER, [HEBREW, ARABIC, BLUR, RELAXATION, ARMS[-1]])
    assert found
    assert [place["words"] for place in found if not place["is_after"]] == []


def test_right_to_left_names_leave_numbers_in_their_places(show, pages):
    assert_numbers_keep_their_places(show(pages["SELECTION"], LAPTOP))


def test_the_review_page_bears_the_same_names_and_the_loose_bound(browser, awkward, tmp_path):
    signer = Signer(browser, tmp_path)
    signer.begin(write_page(awkward))
    tab = signer.page
    tab.click("a.chip[href='#images/10']")
    tab.locator("h1", has_text=ARABIC).wait_for()
    assert_numbers_keep_their_places(tab)
    loose = tab.locator(".value", has_text=f"{LOOSE_BOUND}")
    assert loose.locator(".beyond").count() == 1
    assert (
        loose.locator(".range").bounding_box()["width"] > loose.locator(".plot").bounding_box()["width"] / 2
    )
    tab.set_viewport_size({"width": PHONE, "height": 800})
    assert_fits(tab, PHONE)
    assert signer.troubles == []


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    """A study under the embedding screen, built and evaluated. Slot 1 holds one tile of a reference."""
    pytest.importorskip("transformers")
    from tests.parts.tiny import tiny_encoder

    root = tmp_path_factory.mktemp("embedded")
    tiny_encoder(root / "encoder")
    real, made = ([texture(start + number, 128, 128) for number in range(4)] for start in (0, 10))
    made[0][:64, 64:] = real[1][64:, :64]
    for number in range(4):
        save(root / f"real/{number}.png", real[number])
        save(root / f"made/{number}.png", made[number])
    manifest = tables_project(
        root,
        [{"file": f"made/{number}.png", "arm": ARMS[number % 2]} for number in range(4)],
        references=[
            {"file": f"real/{number}.png", "split": "train" if number < 2 else "heldout"}
            for number in range(4)
        ],
        categories={"x": 2},
        canvas={"width": 128, "height": 128, "um_per_px": 0.5},
        screens={"embedding": {"model": "encoder", "tile_px": 64, "line": 0.9999, "device": "cpu"}},
    )
    assert run("evaluate", manifest).code == 0
    return build(manifest, code=1)


def section(tab, heading, selector):
    """The elements between a heading and the next of its level."""
    return tab.locator(f"xpath=//main/*[preceding-sibling::h2[1][.='{heading}']]").locator(selector)


def test_the_embedding_screen_shows_its_margins_its_model_and_the_copied_tile(show, embedded):
    [screen] = [
        screen for screen in report_data(embedded)["screens"] if screen["part"]["name"] == "embedding"
    ]
    path, heading = folder(embedded) / "screens/RESULTS.html", "The embedding screen"
    for width in (PHONE, LAPTOP):
        assert_fits(tab := show(path, width), width)
    headers, copied, clean = (row.split("\t") for row in section(tab, heading, "tr").all_inner_texts())
    margin = headers.index("copy_margin")
    assert float(copied[margin]) <= 0 < float(clean[margin])
    assert (copied[headers.index("findings")], clean[headers.index("findings")]) == ("1", "0")
    facts = " ".join(section(tab, heading, "li").all_inner_texts())
    assert all(text in facts for text in (screen["cannot_show"], *screen["part"]["models"].values()))
    assert "Slot 1: too close." in section(tab, heading, "figcaption").inner_text()
    assert section(tab, heading, "img").evaluate("picture => picture.naturalWidth") > 0
    summary = show(folder(embedded) / "SELECTION.html", LAPTOP)
    assert "Fails slot 1." in section(summary, "Screens", "tr:has-text('embedding')").inner_text()


def test_evaluate_plots_the_embedding_margin_and_labels_its_contact_sheets_with_text(show, embedded):
    for width in (PHONE, LAPTOP):
        assert_fits(tab := show(embedded.parent / "evaluation/study/index.html", width), width)
        assert_legible(tab.locator(".chart", has_text="copy_margin").first.evaluate(TEXTS), width)
    assert set(ARMS[:2]) <= set(section(tab, "Contact sheets", "strong").all_inner_texts())
    assert tab.evaluate("[...document.images].every(picture => picture.naturalWidth)")
