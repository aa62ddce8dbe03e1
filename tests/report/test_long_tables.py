"""What is still shown when there are more rows than a table holds."""

from sgh_build.base.document.html import as_html
from sgh_build.report.pages.selection import selection_report
from sgh_build.study.records.report_data import ReportData
from tests.projects import read_table, run
from tests.report.awkward import ARABIC, CATEGORIES, FILTERS, GERMAN, LOOKALIKES, RELAXATION, candidate_id
from tests.report.reading import Page, folder, page, report_data


def table_under(report, headers):
    """The rows from these headers to the end of the page."""
    return report.rows[report.rows.index(headers) + 1 :]


def test_the_ladder_has_every_final_and_counts_the_skips_that_it_leaves_out(awkward):
    rows = page(awkward).rows
    taken = {row[1]: row[2] for row in rows if len(row) == 4 and row[2].startswith("taken")}
    assert taken == {pick["id"]: f"taken for slot {pick['slot']}" for pick in report_data(awkward)["finals"]}
    *each, rest = (row for row in rows if row[0] == GERMAN and row[2].startswith("skipped by"))
    assert rest[1] == f"{LOOKALIKES - len(each)} more candidates"
    assert any(row[1] == candidate_id(ARABIC, 1) for row in rows)


def test_the_funnel_has_every_filter_of_every_category(awkward):
    rows = table_under(page(awkward), ["category", "filter", "keeps", "bound from", "left"])
    expected = [
        [category * (stage == "pool"), stage] for category in CATEGORIES for stage in ("pool", *FILTERS)
    ]
    assert [row[:2] for row in rows[: len(expected)]] == expected


def test_the_terminal_shows_a_skip_of_each_category(awkward):
    assert ARABIC in run("select", awkward).out.partition("Skipped")[2]


def test_the_pool_gives_the_failed_filters_of_those_that_a_relaxation_reached(awkward):
    rows = {row["id"]: row for row in read_table(folder(awkward) / "selection/pool.csv")}
    found = [rows[candidate_id(ARABIC, number)] for number in range(4)]
    assert [(row["outcome"], row["failed_filters"]) for row in found] == [
        ("final", ""),
        ("skipped: drawings", "tight"),
        ("final", "tight"),
        ("fails: tight", "tight"),
    ]


def test_thousands_of_finals_give_a_short_report_that_keeps_the_odd_one(awkward):
    report = ReportData.model_validate(report_data(awkward))
    more = {slot: f"extra-{slot}" for slot in range(11, 3001)}

    lists = {
        name: [*(items[0].model_copy(update={"id": id_, "slot": slot}) for slot, id_ in more.items()), *items]
        for name, items in report
        if name in ("finals", "before_swaps", "shipped")
    }
    walk = [*report.walk, *(report.walk[0].model_copy(update={"id": name}) for name in more.values())]
    large = report.model_copy(update=lists | {"walk": walk})
    found = Page(as_html(selection_report(large)).decode())
    assert len(found.rows) < 450
    assert [GERMAN, "2,992 candidates", "taken for slots 1, 2 and 11 to 3000", ""] in found.rows
    assert [row[0] for row in found.rows if row[-1] == f"the rule under {RELAXATION}"] == ["10"]
    assert all(
        f"Slot {slot}: {name}" in found.text for slot, name in zip((3, 5, 7, 9), CATEGORIES[1:], strict=True)
    )
