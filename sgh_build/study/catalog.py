"""Every known part: those built in, and those that other packages add through an entry point."""

from collections.abc import Iterator
from functools import cache
from typing import TypeVar

from sgh_build.base.errors import BadInput
from sgh_build.generators import CARTOON, COMMAND, DIFFUSION
from sgh_build.instruments import INSTRUMENTS
from sgh_build.overlays.organisms import ORGANISM_CAPACITY, ORGANISMS
from sgh_build.parts.declaration import Metric, Part, ScreenPart
from sgh_build.screens import CHECKS, EMBEDDING, LAYOUT, PLAUSIBILITY, REGIONS, TWINS, WINDOWS

P = TypeVar("P", bound=Part)

ENTRY_POINTS = "sgh_build.parts"

DECIDING_SCREENS = (REGIONS, LAYOUT, PLAUSIBILITY)
"""One for each check that screens decide. Where it gives no value, that check is not measurable."""

ALWAYS_SCREENED = (WINDOWS, *DECIDING_SCREENS)
"""These run on every final, whatever the manifest says."""

DERIVED = (CHECKS, TWINS)
"""The pipeline works their metrics out from the screens' results, so they have no settings."""

BUILT_IN: tuple[Part, ...] = (
    *INSTRUMENTS,
    ORGANISM_CAPACITY,
    *ALWAYS_SCREENED,
    EMBEDDING,
    *DERIVED,
    CARTOON,
    DIFFUSION,
    COMMAND,
    ORGANISMS,
)


def parts(kind: type[P]) -> Iterator[P]:
    """Built-in parts come first, so a search that ends among them never pays for scanning other packages."""
    yield from (part for part in BUILT_IN if isinstance(part, kind))
    yield from (part for part in _added() if isinstance(part, kind))


def find_metric(name: str) -> tuple[Part, Metric] | None:
    return next(((it, metric) for it in parts(Part) for metric in it.metrics if metric.name == name), None)


def is_screened(metric: str) -> bool:
    """Whether a metric comes from searching the references, where every real field finds itself."""
    found = find_metric(metric)
    return found is not None and (isinstance(found[0], ScreenPart) or found[0] is CHECKS)


def metric_names() -> list[str]:
    return [metric.name for part in parts(Part) for metric in part.metrics]


@cache
def _added() -> tuple[Part, ...]:
    from importlib.metadata import entry_points

    added: list[Part] = []
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        part = entry.load()
        if not isinstance(part, Part):
            raise BadInput(f"The entry point {entry.value} is no part's declaration. Mend or uninstall it.")
        if any(other.name == part.name or _metrics(other) & _metrics(part) for other in (*BUILT_IN, *added)):
            raise BadInput(f"The entry point {entry.value} reuses a part's or a metric's name. Rename it.")
        added.append(part)
    return tuple(added)


def _metrics(part: Part) -> set[str]:
    return {metric.name for metric in part.metrics}
