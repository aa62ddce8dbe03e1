"""The report's two figures."""

from sgh_build.records.account import Account
from sgh_build.report.pages.common import titled
from sgh_build.report.plots import Bar, Panel, Strip, bar_plot, strip_plot

FUNNEL = "selection/funnel.svg"
FUNNEL_TITLE = "Candidates left after each filter"
BANDS = "selection/bands.svg"
BANDS_TITLE = "The finals against the held-out real fields"

CATEGORIES_PLOTTED = 12
_METRICS_PLOTTED = 16


def figures(account: Account) -> dict[str, bytes]:
    files = {FUNNEL: _funnel(account)}
    if account.bands:
        files[BANDS] = _bands(account)
    return files


def _funnel(account: Account) -> bytes:
    panels = [
        Panel(
            name,
            [
                *(Bar(stage, count) for stage, count in account.funnel[name].items()),
                Bar("finals", category.count, is_result=True),
            ],
        )
        for name, category in list(account.categories.items())[:CATEGORIES_PLOTTED]
    ]
    return bar_plot(FUNNEL_TITLE, panels)


def _bands(account: Account) -> bytes:
    strips: dict[str, list[Strip]] = {}
    for band in account.bands:
        bounds = [it.value for it in account.limits_of(band.category) if it.metric == band.metric]
        strip = Strip(band.category, band.real, list(band.finals.values()), bounds)
        strips.setdefault(titled(account, band.metric), []).append(strip)
    panels = [Panel(metric, rows[:CATEGORIES_PLOTTED]) for metric, rows in strips.items()]
    return strip_plot(BANDS_TITLE, panels[:_METRICS_PLOTTED], own="finals")
