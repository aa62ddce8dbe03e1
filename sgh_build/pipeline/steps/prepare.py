"""What screens and generators prepare from the references. It is worked out only when one must run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

from sgh_build.base.errors import SghError
from sgh_build.parts.declaration import GeneratorPart, ScreenPart
from sgh_build.parts.field_names import split_name
from sgh_build.parts.interfaces import Arrays, Prepares, Reference
from sgh_build.pipeline.cache_store import Store, StoredArrays
from sgh_build.pipeline.driver import Driver, attempt, run_in_groups, succeeded
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.reference_table import ReferenceTable, ReferenceView, all_rows, as_arrays
from sgh_build.pipeline.steps import About, ConfiguredPart, PartStep, content_key

PreparingPart = ScreenPart | GeneratorPart

_LARGEST_STORED_FIELD = 4500
"""Bounds the memory. A slide that is finer still is searched only at the canvas's scale."""


@dataclass(frozen=True)
class ReferenceLibrary:
    """Some references, in an order that is the same in every build."""

    references: tuple[StudyImage, ...]

    @cached_property
    def key(self) -> str:
        return content_key([reference.content for reference in self.references])

    @property
    def is_of_references(self) -> bool:
        """Whether it holds a study's references. A search for twins makes one of candidates."""
        return bool(self.references) and self.references[0].about.kind == "reference"

    @cached_property
    def by_name(self) -> dict[str, StudyImage]:
        return {reference.id: reference for reference in self.references}

    @cached_property
    def rows(self) -> set[str]:
        """The names that its matches can give: a slide's id stands for all its fields."""
        return {split_name(image.id)[0] if image.image.box else image.id for image in self.references}


@dataclass(frozen=True)
class PreparedLibrary:
    """A library as one part has described and prepared it. It only points into the store."""

    table: StoredArrays | None = None
    rows: range = range(0)
    """Those of the table that count."""
    prepared: StoredArrays | None = None

    def open(self, store: Store) -> Sequence[Reference]:
        return ReferenceTable(store, self.table, self.rows)


def _views(library: ReferenceLibrary, part: PreparingPart) -> Iterator[ReferenceView]:
    for reference in library.references:
        yield ReferenceView(reference, reference.image)
        image, is_wanted = reference.image, isinstance(part, ScreenPart) and part.also_as_stored
        if is_wanted and image.rescaling and not (image.box and max(image.box[2:]) > _LARGEST_STORED_FIELD):
            yield ReferenceView(reference, replace(image, rescaling=None), image.zoom)


def _start(configured: ConfiguredPart[PreparingPart]) -> Prepares:
    return configured.start(configured.part.create)


@dataclass(frozen=True, kw_only=True)
class _Describe(PartStep[StoredArrays, PreparingPart]):
    """It is carried out by `_describe`, together with others."""

    view: ReferenceView

    kind = "describe"

    def inputs(self) -> object:
        return [self.view.reference.pixel_sha256, self.view.image.rescaling]

    @property
    def group(self) -> str:
        return self.view.reference.pixel_sha256


def _describe(steps: Sequence[_Describe], store: Store) -> list[StoredArrays | SghError]:
    """Describe some references into one file."""
    errors: dict[int, SghError] = {}

    def description(step: _Describe) -> Arrays:
        return _start(step.configured).describe(step.view.image.pixels())

    def descriptions() -> Iterator[Arrays]:
        for place, step in enumerate(steps):
            if isinstance(found := attempt(description, step), SghError):
                errors[place], found = found, {}
            yield found

    return [errors.get(place, stored) for place, stored in enumerate(store.add_arrays(descriptions()))]


@dataclass(frozen=True, kw_only=True)
class _Tabulate(PartStep[StoredArrays, PreparingPart]):
    """The table of a library with a part's descriptions. It is carried out by `_tabulate`."""

    library: ReferenceLibrary

    kind = "tabulate"
    cacheable = False  # It holds the files' paths, and names descriptions that may have been trimmed.

    def inputs(self) -> object:
        return self.library.key


def _tabulate(driver: Driver, title: str, steps: Sequence[_Tabulate]) -> Iterator[tuple[str, StoredArrays]]:
    """Describe for all the parts together, so that each reference is decoded once."""
    views = {step.key: list(_views(step.library, step.configured.part)) for step in steps}
    # The default `describe` ignores the pixels, so none are decoded for it.
    describing = {step.key: step.configured for step in steps if step.configured.part.defines("describe")}
    each_view = [
        _Describe(about=view.reference.about, configured=configured, view=view)
        for key, configured in describing.items()
        for view in views[key]
    ]
    descriptions = iter(succeeded(driver.compute(title, each_view, partial(run_in_groups, run=_describe))))
    for key, own in views.items():
        described = ((view, next(descriptions) if key in describing else None) for view in own)
        yield key, driver.add_arrays(as_arrays(described))


@dataclass(frozen=True, kw_only=True)
class _Prepare(PartStep[StoredArrays, PreparingPart]):
    library_key: str
    described: PreparedLibrary

    kind = "prepare"

    def inputs(self) -> object:
        return self.library_key

    def run(self, store: Store) -> StoredArrays:
        return store.add_arrays([_start(self.configured).prepare(self.described.open(store))])[0]


Request: TypeAlias = tuple[ConfiguredPart[PreparingPart], ReferenceLibrary]


def _called(requests: Sequence[Request]) -> str:
    return "references" if any(library.is_of_references for _, library in requests) else "images"


def describe_libraries(driver: Driver, requests: Sequence[Request]) -> list[PreparedLibrary]:
    """Let each part describe the references of its library. Nothing is prepared yet."""
    steps = [
        _Tabulate(about=About("part", configured.part.name), configured=configured, library=library)
        for configured, library in requests
    ]
    tables = succeeded(driver.compute(f"Describing {_called(requests)}", steps, _tabulate))
    return [PreparedLibrary(table, all_rows(driver.store, table)) for table in tables]


def prepare_libraries(driver: Driver, requests: Sequence[Request]) -> list[PreparedLibrary]:
    """Let each part describe the references of its library, and then prepare from the descriptions."""
    preparing = [
        _Prepare(
            about=About("part", configured.part.name),
            configured=configured,
            library_key=library.key,
            described=described,
        )
        for (configured, library), described in zip(
            requests, describe_libraries(driver, requests), strict=True
        )
    ]
    prepared = succeeded(driver.compute(f"Indexing {_called(requests)}", preparing))
    for (configured, library), step, arrays in zip(requests, preparing, prepared, strict=True):
        if isinstance(configured.part, ScreenPart) and library.is_of_references and step.described.table:
            driver.indexes[configured.part.name] = step.described.table.file, arrays.file
    return [
        replace(step.described, prepared=arrays) for step, arrays in zip(preparing, prepared, strict=True)
    ]
