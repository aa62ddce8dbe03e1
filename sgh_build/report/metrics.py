"""A metric's title and direction, as the pages state them. Both come from the part that declares it."""

from sgh_build.parts.declaration import Metric
from sgh_build.study import catalog


def metric_named(name: str) -> Metric:
    """Return the declaration of the part that gives this metric, or a bare one if no part does."""
    found = catalog.find_metric(name)
    return found[1] if found else declared_metric(name)


def declared_metric(name: str) -> Metric:
    """Return a bare declaration for a column of the author's tables: its name, and no direction."""
    return Metric(
        name=name,
        title=name,
        family="declared",
        unit="",
        definition="Taken from the author's table, and not measured.",
        decimals=3,
        tolerance=0,
    )


def name_and_direction(metric: Metric) -> str:
    """Return the words that go under a metric's title, such as `envelope_d, lower is better`."""
    return f"{metric.name}, {metric.better} is better" if metric.better else metric.name
