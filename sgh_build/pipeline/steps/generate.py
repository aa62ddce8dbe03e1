"""Making an arm's candidates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sgh_build.base.errors import BadInput, CheckFailed, SghError
from sgh_build.parts.declaration import GeneratorPart
from sgh_build.pipeline.cache_store import ArrayFiles, Store
from sgh_build.pipeline.driver import Driver, run_in_groups
from sgh_build.pipeline.steps import Tool, ToolStep, content_key
from sgh_build.pipeline.steps.prepare import PreparedLibrary, ReferenceLibrary, learn
from sgh_build.study.records.step_results import GeneratedImage


@dataclass(frozen=True, kw_only=True)
class Generate(ToolStep[GeneratedImage, GeneratorPart]):
    arm: str
    category: str
    size: tuple[int, int]
    library: ReferenceLibrary
    """The category's training references. Held-out ones never get here."""
    learned: PreparedLibrary | None = None

    kind = "Generate"  # Released locks hold recipes that were keyed with this spelling.
    gives = (GeneratedImage,)

    def inputs(self) -> object:
        return [self.category, self.size, self.library.key]

    def run(self, store: Store) -> GeneratedImage:
        learned, um_per_px = self.learned or PreparedLibrary(), self.tool.setup.um_per_px
        generator = self.tool.start(self.tool.part.create)
        prepared = store.arrays(learned.prepared or ArrayFiles())
        try:
            made = generator.generate(self.category, *self.size, learned.open(store), prepared)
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
    """Learn from each library once, whatever the number of grid points that draw on it."""
    lessons = {step.key: (_preparing(step.tool), step.library) for step in steps if step.library.references}
    names = {key: content_key(tool.content, library.key) for key, (tool, library) in lessons.items()}
    distinct = {names[key]: lesson for key, lesson in lessons.items()}
    learned = dict(zip(distinct, learn(driver, list(distinct.values())), strict=True))
    ready = [replace(step, learned=learned[names[step.key]]) if step.key in names else step for step in steps]
    return run_in_groups(driver, title, ready)


def _preparing(tool: Tool[GeneratorPart]) -> Tool[GeneratorPart]:
    """The tool, known only by the parameters that its preparation depends on."""
    parameters = dict(tool.start(tool.part.create).preparation())
    return replace(tool, record=tool.record.model_copy(update={"parameters": parameters}))
