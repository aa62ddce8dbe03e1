"""Every known part: those built in, and those that other packages add through an entry point."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import TypeVar

from sgh_build.base.errors import CannotRun
from sgh_build.base.text import listed
from sgh_build.generators import CARTOON, COMMAND, DIFFUSION
from sgh_build.instruments import INSTRUMENTS
from sgh_build.overlays.organisms import ORGANISM_CAPACITY, ORGANISMS
from sgh_build.parts.declaration import (
    Distribution,
    FittedPart,
    GeneratorPart,
    InstrumentPart,
    Metric,
    OverlayPart,
    PairwisePart,
    Parameters,
    Part,
    ScreenPart,
)
from sgh_build.screens import CHECKS, EMBEDDING, LAYOUT, LIKENESS, PLAUSIBILITY, REGIONS, TWINS, WINDOWS

P = TypeVar("P", bound=Part)

ENTRY_POINTS = "sgh_build.parts"
_KINDS = (InstrumentPart, FittedPart, PairwisePart, ScreenPart, GeneratorPart, OverlayPart)

DECIDING_SCREENS = (REGIONS, LAYOUT, PLAUSIBILITY)
"""One for each check that screens decide. Where it gives no value, that check is not measurable."""

ALWAYS_SCREENED = (WINDOWS, *DECIDING_SCREENS, LIKENESS)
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
    """Yield every part of a kind. Built-in ones come first, so a search that ends there loads no other."""
    yield from (part for part in BUILT_IN if isinstance(part, kind))
    yield from (part for part in _outside_parts() if isinstance(part, kind))


def find_metric(name: str) -> tuple[Part, Metric] | None:
    """Return a metric with the part that gives it, or None if no part does."""
    return next(
        ((part, metric) for part in parts(Part) for metric in part.metrics if metric.name == name), None
    )


def is_screened(metric: str) -> bool:
    """Whether a metric comes from searching the references, where every real field finds itself."""
    found = find_metric(metric)
    return found is not None and (isinstance(found[0], ScreenPart) or found[0] is CHECKS)


def metric_names() -> list[str]:
    return [metric.name for part in parts(Part) for metric in part.metrics]


@cache
def _outside_parts() -> tuple[Part, ...]:
    from importlib.metadata import entry_points  # It is slow to import, and most studies never get here.

    found: list[Part] = []
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        assert entry.dist is not None
        distribution = Distribution(entry.dist.name, entry.dist.version)
        subject = f"The entry point {entry.value} of {distribution.name} {distribution.version}"
        way_out = f"Mend it, or run: pip uninstall {distribution.name}"
        try:
            part = entry.load()
        except Exception as error:  # Importing another package's module can raise anything.
            raise CannotRun(
                f"{subject} cannot be loaded ({type(error).__name__}: {error}). {way_out}"
            ) from error
        if problem := _declaration_problem(part, (*BUILT_IN, *found)):
            raise CannotRun(f"{subject} {problem}. {way_out}")
        found.append(replace(part, distribution=distribution))
    return tuple(found)


def _declaration_problem(part: object, others: Sequence[Part]) -> str | None:
    if not isinstance(part, _KINDS):
        return f"is none of {listed(kind.__name__ for kind in _KINDS)}"
    if not part.implementation:
        return "names no `implementation`"
    if not (isinstance(part.parameters, type) and issubclass(part.parameters, Parameters)):
        return "has `parameters` that are no subclass of Parameters"
    if not isinstance(part.metrics, tuple | list) or not all(isinstance(own, Metric) for own in part.metrics):
        return "has `metrics` that are no tuple of Metric"
    if isinstance(part.libraries, str) or (isinstance(part, FittedPart) and isinstance(part.inputs, str)):
        return "has a string in place of a tuple, under `libraries` or `inputs`"
    if any(other.name == part.name for other in others):
        return f"reuses the name of the part '{part.name}'"
    taken = {metric.name for other in others for metric in other.metrics}
    if reused := [metric.name for metric in part.metrics if metric.name in taken]:
        return f"reuses the name of the metric '{reused[0]}'"
    return None
