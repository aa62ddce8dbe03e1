"""What is still shown when there are more rows than a table holds."""

from tests.projects import read_table, run
from tests.report.awkward import ARABIC, CATEGORIES, FILTERS, GERMAN, LOOKALIKES, candidate_id
from tests.report.reading import folder, page, report_data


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
