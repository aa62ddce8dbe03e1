"""Making an arm's candidates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sgh_build.base.errors import BadInput, CheckFailed, SghError
from sgh_build.parts.declaration import GeneratorPart
from sgh_build.pipeline.cache_store import ArrayFiles, Store
from sgh_build.pipeline.driver import Driver, run_in_groups
from sgh_build.pipeline.steps import ConfiguredPart, PartStep, content_key
from sgh_build.pipeline.steps.prepare import PreparedLibrary, ReferenceLibrary, prepare_libraries
from sgh_build.study.records.step_results import GeneratedImage


@dataclass(frozen=True, kw_only=True)
class Generate(PartStep[GeneratedImage, GeneratorPart]):
    """Make one candidate."""

    arm: str
    category: str
    size: tuple[int, int]
    library: ReferenceLibrary
    """The category's training references. Held-out ones never get here."""
    prepared_library: PreparedLibrary | None = None

    kind = "Generate"  # Released locks hold recipes that were keyed with this spelling.
    gives = (GeneratedImage,)

    def inputs(self) -> object:
        return [self.category, self.size, self.library.key]

    def run(self, store: Store) -> GeneratedImage:
        prepared_library, um_per_px = (
            self.prepared_library or PreparedLibrary(),
            self.configured.setup.um_per_px,
        )
        generator = self.configured.start(self.configured.part.create)
        prepared = store.arrays(prepared_library.prepared or ArrayFiles())
        try:
            made = generator.generate(self.category, *self.size, prepared_library.open(store), prepared)
        except BadInput as error:
            raise BadInput(*(f"Arm '{self.arm}': {problem}" for problem in error.problems)) from error
        if made.rgb.shape != (self.size[1], self.size[0], 3):
            raise CheckFailed(
                f"Arm '{self.arm}': its generator did not make an RGB image of the canvas's size."
            )
        return GeneratedImage(
            recipe=self.key,
            image=store.add_image(made.rgb, um_per_px),
            label_map=None if made.label_map is None else store.add_image(made.label_map, um_per_px),
            donors=sorted(set(made.donors)),
            trained_on=sorted(made.trained_on),
            provenance=made.provenance,
            details=dict(made.details),
        )


def generate(
    driver: Driver, title: str, steps: Sequence[Generate]
) -> Iterator[tuple[str, GeneratedImage | SghError]]:
    """The `Work` for `Generate` steps. Grid points that prepare alike share one preparation."""
    requests = {
        step.key: (_keyed_for_preparation(step.configured), step.library)
        for step in steps
        if step.library.references
    }
    names = {
        key: content_key(configured.content, library.key) for key, (configured, library) in requests.items()
    }
    distinct = {names[key]: request for key, request in requests.items()}
    libraries = dict(zip(distinct, prepare_libraries(driver, list(distinct.values())), strict=True))
    ready = [
        replace(step, prepared_library=libraries[names[step.key]]) if step.key in names else step
        for step in steps
    ]
    return run_in_groups(driver, title, ready)


def _keyed_for_preparation(configured: ConfiguredPart[GeneratorPart]) -> ConfiguredPart[GeneratorPart]:
    """Return the generator, known only by the parameters that its preparation depends on."""
    prepares = configured.part.defines("describe") or configured.part.defines("prepare")
    parameters = configured.start(configured.part.create).preparation() if prepares else {}
    if parameters is None:
        return configured
    return replace(configured, record=configured.record.model_copy(update={"parameters": dict(parameters)}))
