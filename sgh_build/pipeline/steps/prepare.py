"""What screens and generators prepare from the references. It is worked out only when one must run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sgh_build.parts.declaration import GeneratorPart, ScreenPart
from sgh_build.parts.interfaces import Prepares, Reference
from sgh_build.pipeline.cache_store import ArrayFiles, Store
from sgh_build.pipeline.driver import Driver, succeeded
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.steps import About, ConfiguredPart, PartStep, content_key

PreparingPart = ScreenPart | GeneratorPart


@dataclass(frozen=True)
class ReferenceLibrary:
    """Some references, in an order that is the same in every build."""

    references: tuple[StudyImage, ...]

    @cached_property
    def key(self) -> str:
        return content_key([reference.content for reference in self.references])


@dataclass(frozen=True)
class ReferenceView:
    """A reference at one of the scales at which a part is given it."""

    reference: StudyImage
    to_canvas: float = 1.0


@dataclass(frozen=True)
class PreparedLibrary:
    """A library as one part has described and prepared it."""

    references: Sequence[tuple[ReferenceView, ArrayFiles]] = ()
    prepared: ArrayFiles | None = None

    def open(self, store: Store) -> list[Reference]:
        return [
            Reference(
                view.reference.id,
                view.reference.slide,
                view.reference.image.pixels,
                store.arrays(arrays),
                view.to_canvas,
                view.reference.patient,
            )
            for view, arrays in self.references
        ]


def _views(library: ReferenceLibrary, part: PreparingPart) -> Iterator[ReferenceView]:
    for reference in library.references:
        yield ReferenceView(reference)
        if reference.image.rescaling and isinstance(part, ScreenPart) and part.also_as_stored:
            own, canvas = reference.image.rescaling
            yield ReferenceView(
                replace(reference, image=replace(reference.image, rescaling=None)), own / canvas
            )


def _start(configured: ConfiguredPart[PreparingPart]) -> Prepares:
    return configured.start(configured.part.create)


@dataclass(frozen=True, kw_only=True)
class _Describe(PartStep[ArrayFiles, PreparingPart]):
    reference: StudyImage

    kind = "describe"

    def inputs(self) -> object:
        return [self.reference.pixel_sha256, self.reference.image.rescaling]

    @property
    def group(self) -> str:
        return self.reference.pixel_sha256

    def run(self, store: Store) -> ArrayFiles:
        if not self.configured.part.defines(
            "describe"
        ):  # The default ignores the pixels, so none are decoded.
            return ArrayFiles()
        return store.add_arrays(_start(self.configured).describe(self.reference.image.pixels()))


@dataclass(frozen=True, kw_only=True)
class _Prepare(PartStep[ArrayFiles, PreparingPart]):
    library: ReferenceLibrary
    described: PreparedLibrary

    kind = "prepare"

    def inputs(self) -> object:
        return self.library.key

    def run(self, store: Store) -> ArrayFiles:
        return store.add_arrays(_start(self.configured).prepare(self.described.open(store)))


def _called(requests: Sequence[tuple[object, ReferenceLibrary]]) -> str:
    kinds = {image.about.kind for _, library in requests for image in library.references[:1]}
    return "references" if "reference" in kinds else "images"


def describe_libraries(
    driver: Driver, requests: Sequence[tuple[ConfiguredPart[PreparingPart], ReferenceLibrary]]
) -> list[PreparedLibrary]:
    """Let each part describe the references of its library. Nothing is prepared yet."""
    describing = [
        _Describe(about=view.reference.about, configured=configured, reference=view.reference)
        for configured, library in requests
        for view in _views(library, configured.part)
    ]
    descriptions = iter(succeeded(driver.compute(f"Describing {_called(requests)}", describing)))
    return [
        PreparedLibrary([(view, next(descriptions)) for view in _views(library, configured.part)])
        for configured, library in requests
    ]


def prepare_libraries(
    driver: Driver, requests: Sequence[tuple[ConfiguredPart[PreparingPart], ReferenceLibrary]]
) -> list[PreparedLibrary]:
    """Let each part describe the references of its library, and then prepare from the descriptions."""
    preparing = [
        _Prepare(
            about=About("part", configured.part.name),
            configured=configured,
            library=library,
            described=described,
        )
        for (configured, library), described in zip(
            requests, describe_libraries(driver, requests), strict=True
        )
    ]
    prepared = succeeded(driver.compute(f"Indexing {_called(requests)}", preparing))
    return [
        PreparedLibrary(step.described.references, arrays)
        for step, arrays in zip(preparing, prepared, strict=True)
    ]
