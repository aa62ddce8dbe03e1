"""The parts that a manifest asks for, each with checked parameters."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, TypeVar

from sgh_build.base.errors import BadInput, CannotRun, Problems
from sgh_build.base.files.reading import locate
from sgh_build.base.files.validation import Keys, validate
from sgh_build.base.project import Project
from sgh_build.base.text import listed
from sgh_build.parts.declaration import (
    FittedPart,
    GeneratorPart,
    InstrumentPart,
    OverlayPart,
    PairwisePart,
    Part,
    ScreenPart,
    Setup,
    map_local_paths,
)
from sgh_build.study import catalog
from sgh_build.study.manifest import GeneratorBlock
from sgh_build.study.manifest.reading import ManifestFile, unknown_name_message
from sgh_build.study.records.lock import OutsidePart, read_lock

P = TypeVar("P", bound=Part)

MAX_GRID_POINTS = 20_000


@dataclass(frozen=True)
class GridPoint:
    """One setting of an arm's generator."""

    values: Mapping[str, str]
    setup: Setup[GeneratorPart]


@dataclass(frozen=True)
class Setups:
    """All the parts that a manifest sets up."""

    file: ManifestFile
    named: Mapping[str, Setup[Part]]
    """Instruments, screens and overlays whose parameters the manifest sets."""
    screens: tuple[Setup[ScreenPart], ...]
    """Those that run on the finals."""
    overlays: tuple[Setup[OverlayPart], ...]
    grids: Mapping[str, list[GridPoint]]
    """By arm."""

    @property
    def um_per_px(self) -> float:
        return self.file.manifest.canvas.um_per_px

    def of(self, part: P) -> Setup[P]:
        """Return an instrument, screen or overlay with the manifest's parameters, or with its defaults.

        An instrument that has no block of its own, and shares an overlay's parameters, takes the overlay's.
        """
        overlays = (setup for setup in self.overlays if setup.part.parameters is part.parameters)
        if found := self.named.get(part.name) or next(overlays, None):
            return Setup(part, found.parameters, found.local, self.um_per_px)
        section = "screens" if isinstance(part, ScreenPart) else "instruments"
        return _setup(self.file, part, {}, _under(section, part.name))


def read_setups(file: ManifestFile) -> Setups:
    """Find each part that a manifest names, and check its parameters."""
    manifest, problems = file.manifest, Problems()
    named: dict[str, Setup[Part]] = {}
    overlays, grids, screens = [], {}, list(catalog.ALWAYS_SCREENED)
    for name, settings in manifest.instruments.items():
        with problems.gathered():
            part = _find(file, ("instruments", name), name, "instrument", _instruments)
            named[name] = _setup(file, part, settings, _under("instruments", name))
    for name, settings in manifest.screens.items():
        with problems.gathered():
            screen = _find(file, ("screens", name), name, "screen", lambda: catalog.parts(ScreenPart))
            named[name] = _setup(file, screen, settings, _under("screens", name))
            screens += [] if screen in screens else [screen]
    for name, block in manifest.overlays.items():
        with problems.gathered():
            overlay = _find(file, ("overlays", name), name, "overlay", lambda: catalog.parts(OverlayPart))
            overlays.append(_setup(file, overlay, block.parameters, _under("overlays", name, "parameters")))
    for name, arm in manifest.arms.items():
        if arm.generator:
            with problems.gathered():
                grids[name] = list(_grid(file, name, arm.generator))
    problems.raise_any()
    named |= {setup.part.name: setup for setup in overlays}
    setups = Setups(file, named, (), tuple(overlays), grids)
    searches = tuple(_with_threshold_for_rule(file, setups.of(screen)) for screen in screens)
    return replace(setups, named=named | {setup.part.name: setup for setup in searches}, screens=searches)


def require_recorded_part(file: ManifestFile, unknown_name: str) -> None:
    """Raise `CannotRun` if a lock shows that an unknown part or metric is from a package that is not here.

    The locks are those of the manifest and of the manifests that it extends.
    """
    installed = {part.name: {metric.name for metric in part.metrics} for part in catalog.parts(Part)}
    for manifest in (file.path, *file.layers.extended):
        try:
            recorded = read_lock(Project(manifest)).outside_parts
        except BadInput:
            continue
        absent = {
            name: part
            for name, part in recorded.items()
            if name not in installed or not installed[name].issuperset(part.metrics)
        }
        if any(unknown_name in (name, *part.metrics) for name, part in absent.items()):
            raise CannotRun(*_install_hints(absent))


def _install_hints(absent: Mapping[str, OutsidePart]) -> Iterator[str]:
    by_package: dict[tuple[str, str], list[str]] = {}
    for name, part in absent.items():
        by_package.setdefault((part.distribution, part.version), []).append(f"'{name}'")
    for (distribution, version), names in by_package.items():
        yield (
            f"This study was built with {listed(names)} from {distribution} {version}, which is not "
            f"installed. If you trust that package, run: pip install {distribution}=={version}"
        )


def _instruments() -> Iterator[Part]:
    kinds = InstrumentPart | FittedPart | PairwisePart
    return (part for part in catalog.parts(Part) if isinstance(part, kinds) and part not in catalog.DERIVED)


def _find(file: ManifestFile, keys: Keys, name: str, kind: str, known: Callable[[], Iterator[P]]) -> P:
    part = next((part for part in known() if part.name == name), None)
    if part is None:
        require_recorded_part(file, name)
        raise BadInput(
            f"{file.where(*keys)}: {unknown_name_message(kind, name, [part.name for part in known()])}"
        )
    return part


def _under(*block: str) -> Callable[[Keys], Keys]:
    return lambda keys: (*block, *keys)


def _setup(
    file: ManifestFile, part: P, settings: Mapping[str, Any], place: Callable[[Keys], Keys]
) -> Setup[P]:
    """Check a part's settings. `place` turns a parameter's keys into those under which it was written."""

    def resolve(keys: Keys, written: str) -> str:
        path = locate(file.path.parent, file.layers.rebase(place(keys), written))
        if part.distribution and file.path.resolve().parent.is_relative_to(path.resolve()):
            if not written:
                return written
            raise BadInput(
                f"{file.where(*place(keys))}: '{written}' holds the whole project, so a change to what "
                f"{part.name} reads there cannot be told from a new build. Name a file or a subfolder."
            )
        return str(path.absolute()) if path.exists() else written

    parameters = validate(part.parameters, settings, lambda keys: file.where(*place(keys)))
    return Setup(part, parameters, map_local_paths(parameters, resolve), file.manifest.canvas.um_per_px)


def _grid(file: ManifestFile, arm: str, block: GeneratorBlock) -> Iterator[GridPoint]:
    at = ("arms", arm, "generator")
    part = _find(file, (*at, "kind"), block.kind, "generator", lambda: catalog.parts(GeneratorPart))
    if math.prod(map(len, block.grid.values())) > MAX_GRID_POINTS:
        raise BadInput(f"{file.where(*at, 'grid')}: over the limit of {MAX_GRID_POINTS:,} points. Thin it.")
    if both := sorted(block.grid.keys() & block.parameters.keys()):
        raise BadInput(f"{file.where(*at)}: {', '.join(both)} is in both `parameters` and `grid`. Keep one.")

    def place(keys: Keys) -> Keys:
        return (*at, "grid" if keys and keys[0] in block.grid else "parameters", *keys)

    axes = sorted(block.grid, key=lambda axis: axis != "seed")
    for point in itertools.product(*(block.grid[axis] for axis in axes)):
        values = dict(zip(axes, point, strict=True))
        yield GridPoint(values, _setup(file, part, {**block.parameters, **values}, place))


def _with_threshold_for_rule(file: ManifestFile, setup: Setup[ScreenPart]) -> Setup[ScreenPart]:
    """Lower a search's threshold to the rule's bounds, since below it a value is only a lower bound."""
    if setup.part.exact_from is None:
        return setup
    metric, parameter = setup.part.exact_from
    bounds = [
        float(bound)
        for check in file.manifest.selection.filters.values()
        if check.metric == metric
        for _, bound in check.bounds()
        if isinstance(bound, Decimal) and bound > 0
    ]
    update = {parameter: min([getattr(setup.parameters, parameter), *bounds])}
    return replace(
        setup,
        parameters=setup.parameters.model_copy(update=update),
        local=setup.local.model_copy(update=update),
    )
