"""The parts that a manifest asks for, each with checked parameters."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, TypeVar

from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.reading import locate
from sgh_build.base.files.validation import Keys, validate
from sgh_build.parts.declaration import (
    LOCAL_PATH,
    FittedPart,
    GeneratorPart,
    InstrumentPart,
    OverlayPart,
    PairwisePart,
    Parameters,
    Part,
    ScreenPart,
    Setup,
)
from sgh_build.study import catalog
from sgh_build.study.manifest import GeneratorBlock
from sgh_build.study.manifest.reading import ManifestFile, unknown

P = TypeVar("P", bound=Part)

MAX_GRID_POINTS = 20_000


@dataclass(frozen=True)
class GridPoint:
    """One setting of an arm's generator."""

    values: Mapping[str, str]
    setup: Setup[GeneratorPart]


@dataclass(frozen=True)
class Setups:
    um_per_px: float
    named: Mapping[str, Setup[Part]]
    """Instruments, screens and overlays whose parameters the manifest sets."""
    screens: tuple[Setup[ScreenPart], ...]
    """Those that run on the finals."""
    overlays: tuple[Setup[OverlayPart], ...]
    grids: Mapping[str, list[GridPoint]]
    """By arm."""

    def of(self, part: P) -> Setup[P]:
        """An instrument that shares an overlay's parameters measures for that overlay, unless set apart."""
        overlays = (setup for setup in self.overlays if setup.part.parameters is part.parameters)
        found = self.named.get(part.name) or next(overlays, None)
        return (
            Setup(part, found.parameters, found.local, self.um_per_px)
            if found
            else Setup.of(part, self.um_per_px)
        )


def read_setups(file: ManifestFile) -> Setups:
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
    setups = Setups(manifest.canvas.um_per_px, named, (), tuple(overlays), grids)
    searches = tuple(_exact_enough(file, setups.of(screen)) for screen in screens)
    return replace(setups, named=named | {setup.part.name: setup for setup in searches}, screens=searches)


def _instruments() -> Iterator[Part]:
    kinds = InstrumentPart | FittedPart | PairwisePart
    return (part for part in catalog.parts(Part) if isinstance(part, kinds) and part not in catalog.DERIVED)


def _find(file: ManifestFile, keys: Keys, name: str, kind: str, known: Callable[[], Iterator[P]]) -> P:
    part = next((part for part in known() if part.name == name), None)
    if part is None:
        raise BadInput(f"{file.where(*keys)}: {unknown(kind, name, [part.name for part in known()])}")
    return part


def _under(*block: str) -> Callable[[Keys], Keys]:
    return lambda keys: (*block, *keys)


def _setup(
    file: ManifestFile, part: P, settings: Mapping[str, Any], place: Callable[[Keys], Keys]
) -> Setup[P]:
    """`place` turns a parameter's keys into those of the manifest where it was written."""

    def resolve(keys: Keys, written: str) -> str:
        path = locate(file.path.parent, file.layers.rebase(place(keys), written))
        return str(path.absolute()) if path.exists() else written

    parameters = validate(part.parameters, settings, lambda keys: file.where(*place(keys)))
    return Setup(part, parameters, _localised(parameters, resolve, ()), file.manifest.canvas.um_per_px)


def _localised(parameters: Parameters, resolve: Callable[[Keys, str], str], keys: Keys) -> Parameters:
    update: dict[str, object] = {}
    for name, field in type(parameters).model_fields.items():
        value = getattr(parameters, name)
        if isinstance(value, Parameters):
            update[name] = _localised(value, resolve, (*keys, name))
        elif isinstance(value, str) and LOCAL_PATH in field.metadata:
            update[name] = resolve((*keys, name), value)
    return parameters.model_copy(update=update)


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


def _exact_enough(file: ManifestFile, setup: Setup[ScreenPart]) -> Setup[ScreenPart]:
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
