"""What screens and generators learn from the references. It is worked out only when one of them must run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sgh_build.parts.declaration import GeneratorPart, ScreenPart
from sgh_build.parts.interfaces import Prepares, Reference
from sgh_build.pipeline.cache_store import ArrayFiles, Store
from sgh_build.pipeline.driver import Driver, succeeded
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.steps import About, Tool, ToolStep, content_key

Learner = ScreenPart | GeneratorPart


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

    sample: StudyImage
    to_canvas: float = 1.0


@dataclass(frozen=True)
class PreparedLibrary:
    """A library as one part has described and prepared it."""

    references: Sequence[tuple[ReferenceView, ArrayFiles]] = ()
    prepared: ArrayFiles | None = None

    def open(self, store: Store) -> list[Reference]:
        return [
            Reference(
                view.sample.id,
                view.sample.slide,
                view.sample.image.pixels,
                store.arrays(arrays),
                view.to_canvas,
            )
            for view, arrays in self.references
        ]


def _views(library: ReferenceLibrary, part: Learner) -> Iterator[ReferenceView]:
    for reference in library.references:
        yield ReferenceView(reference)
        if reference.image.rescaling and isinstance(part, ScreenPart) and part.also_as_stored:
            own, canvas = reference.image.rescaling
            yield ReferenceView(
                replace(reference, image=replace(reference.image, rescaling=None)), own / canvas
            )


def _start(tool: Tool[Learner]) -> Prepares:
    return tool.start(tool.part.create)


@dataclass(frozen=True, kw_only=True)
class _Describe(ToolStep[ArrayFiles, Learner]):
    reference: StudyImage

    kind = "describe"

    def inputs(self) -> object:
        return [self.reference.pixel_sha256, self.reference.image.rescaling]

    @property
    def group(self) -> str:
        return self.reference.pixel_sha256

    def run(self, store: Store) -> ArrayFiles:
        learner = _start(self.tool)
        if type(learner).describe is Prepares.describe:  # It would ignore the pixels, so none are decoded.
            return ArrayFiles()
        return store.add_arrays(learner.describe(self.reference.image.pixels()))


@dataclass(frozen=True, kw_only=True)
class _Prepare(ToolStep[ArrayFiles, Learner]):
    library: ReferenceLibrary
    described: PreparedLibrary

    kind = "prepare"

    def inputs(self) -> object:
        return self.library.key

    def run(self, store: Store) -> ArrayFiles:
        return store.add_arrays(_start(self.tool).prepare(self.described.open(store)))


def learn(driver: Driver, lessons: Sequence[tuple[Tool[Learner], ReferenceLibrary]]) -> list[PreparedLibrary]:
    """Describe every reference, once for all the parts, and then let each part prepare."""
    kinds = {image.about.kind for _, library in lessons for image in library.references[:1]}
    what = "references" if "reference" in kinds else "images"
    describing = [
        _Describe(about=view.sample.about, tool=tool, reference=view.sample)
        for tool, library in lessons
        for view in _views(library, tool.part)
    ]
    descriptions = iter(succeeded(driver.compute(f"Describing {what}", describing)))
    preparing = [
        _Prepare(
            about=About("part", tool.part.name),
            tool=tool,
            library=library,
            described=PreparedLibrary([(view, next(descriptions)) for view in _views(library, tool.part)]),
        )
        for tool, library in lessons
    ]
    prepared = succeeded(driver.compute(f"Indexing {what}", preparing))
    return [
        PreparedLibrary(step.described.references, it) for step, it in zip(preparing, prepared, strict=True)
    ]
