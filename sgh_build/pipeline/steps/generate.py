"""Making an arm's candidates."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

from sgh_build.base.errors import BadInput, CheckFailed, SghError
from sgh_build.base.files.reading import nfc, relative_path
from sgh_build.base.text import printable
from sgh_build.generators import CommandParameters, DiffusionParameters
from sgh_build.generators.command import Command, Program
from sgh_build.generators.drawings import is_drawing, without_other_drawings
from sgh_build.parts.declaration import GeneratorPart
from sgh_build.parts.interfaces import Generated
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.driver import Driver, attempt, run_in_groups
from sgh_build.pipeline.steps import ConfiguredPart, PartStep, content_key
from sgh_build.pipeline.steps.prepare import PreparedLibrary, ReferenceLibrary, prepare_libraries
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.records.step_results import GeneratedImage

Outcomes: TypeAlias = Iterator[tuple[str, GeneratedImage | SghError]]
"""Each step's key, with its result or its error."""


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
    is_light = False

    def inputs(self) -> object:
        return [self.category, self.size, self.library.key]

    @property
    def command(self) -> CommandParameters | None:
        """Its parameters, if it runs the user's program."""
        parameters = self.configured.setup.local
        return parameters if isinstance(parameters, CommandParameters) else None

    def run(self, store: Store) -> GeneratedImage:
        prepared_library = self.prepared_library or PreparedLibrary()
        generator = self.configured.start(self.configured.part.create)
        prepared = store.arrays(prepared_library.prepared)
        try:
            made = generator.generate(self.category, *self.size, prepared_library.open(store), prepared)
        except BadInput as error:
            raise self.naming_arm(error) from error
        return self.stored(made, store)

    def stored(self, made: Generated, store: Store) -> GeneratedImage:
        """Put what the generator made into the store, and return its record."""
        if made.rgb.shape != (self.size[1], self.size[0], 3):
            raise CheckFailed(
                f"Arm '{self.arm}': its generator did not make an RGB image of the canvas's size."
            )
        um_per_px = self.configured.setup.um_per_px
        return GeneratedImage(
            recipe=self.key,
            image=store.add_image(made.rgb, um_per_px),
            label_map=None if made.label_map is None else store.add_image(made.label_map, um_per_px),
            donors=sorted(set(made.donors)),
            trained_on=sorted(made.trained_on),
            provenance=made.provenance,
            details=dict(made.details),
        )

    def naming_arm(self, error: SghError) -> SghError:
        """Return the error with the arm's name ahead of each problem."""
        return type(error)(*(f"Arm '{self.arm}': {problem}" for problem in error.problems))


def for_category(configured: ConfiguredPart[GeneratorPart], category: str) -> ConfiguredPart[GeneratorPart]:
    """Return the generator, keyed by one candidate's drawing, so that a change to another leaves it alone."""
    parameters = configured.setup.parameters
    if not isinstance(parameters, DiffusionParameters):
        return configured
    models = without_other_drawings(configured.record.models, category, parameters)
    return replace(configured, record=configured.record.model_copy(update={"models": models}))


def generate(
    reference_ids: Mapping[str, str], driver: Driver, title: str, steps: Sequence[Generate]
) -> Outcomes:
    """The `Work` for `Generate` steps, given each reference's id by every name that a program may use."""
    batches: dict[str, list[Generate]] = {}
    singles = {}
    for step in steps:
        if step.command and step.command.is_batch:
            program = Command(step.command, step.configured.setup.um_per_px)
            arguments = program.arguments(program.request(step.category, *step.size))
            batches.setdefault(content_key(step.arm, step.command.folder, arguments), []).append(step)
        else:
            singles[step.key] = step
    # Ahead of the built-in models, which would stay on the GPU.
    for batch in batches.values():
        yield from _run_batch(driver, title, batch, reference_ids)
    for key, outcome in run_in_groups(driver, title, _prepared(driver, list(singles.values()))):
        if singles[key].command and isinstance(outcome, GeneratedImage):
            checked = attempt(_with_donor_ids, outcome, reference_ids)
            yield key, singles[key].naming_arm(checked) if isinstance(checked, SghError) else checked
        else:
            yield key, outcome


def _with_donor_ids(made: GeneratedImage, reference_ids: Mapping[str, str]) -> GeneratedImage:
    """Return a program's image with its donors named by id. Raises `BadInput` for one that is unknown."""
    ids = {
        name: reference_ids.get(nfc(name)) or reference_ids.get(relative_path(name)) for name in made.donors
    }
    if unknown := [printable(name) for name, found in ids.items() if found is None]:
        known = sorted(set(reference_ids.values()))
        raise BadInput(
            *(
                "Its program reported a donor that the references' table does not list: "
                f"{unknown_name_message('reference', name, known)}"
                for name in unknown
            )
        )
    return made.model_copy(update={"donors": sorted(set(filter(None, ids.values())))})


def _run_batch(
    driver: Driver, title: str, steps: Sequence[Generate], reference_ids: Mapping[str, str]
) -> Outcomes:
    """Run one program for many steps, and stop it at the first failure.

    It runs beside the driver and not on a worker, so that each image is cached as soon as it is finished.
    """
    commands = [Command(step.command, step.configured.setup.um_per_px) for step in steps if step.command]
    requests = [
        command.request(step.category, *step.size) for command, step in zip(commands, steps, strict=True)
    ]
    unfinished = dict(enumerate(steps))

    def take(program: Program, number: int) -> tuple[str, GeneratedImage]:
        made = _with_donor_ids(steps[number].stored(program.read(number), driver.store), reference_ids)
        unfinished.pop(number, None)
        driver.workers.report(title, len(steps) - len(unfinished), len(steps))
        return steps[number].key, made

    driver.workers.report(title, 0, len(steps))
    try:
        with commands[0].started(requests) as program:
            try:
                for number in program.as_finished():
                    yield take(program, number)
            except (SghError, KeyboardInterrupt):
                program.stop()
                for number in program.finished():  # The program may have been ahead of the driver.
                    with suppress(SghError):
                        yield take(program, number)
                raise
    except SghError as error:
        yield from ((step.key, step.naming_arm(error)) for step in unfinished.values())


def _prepared(driver: Driver, steps: Sequence[Generate]) -> list[Generate]:
    """Give each step its prepared library. Grid points that prepare alike share one preparation."""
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
    return [
        replace(step, prepared_library=libraries[names[step.key]]) if step.key in names else step
        for step in steps
    ]


def _keyed_for_preparation(configured: ConfiguredPart[GeneratorPart]) -> ConfiguredPart[GeneratorPart]:
    """Return the generator, known only by the parameters that its preparation depends on."""
    prepares = configured.part.defines("describe") or configured.part.defines("prepare")
    parameters = configured.start(configured.part.create).preparation() if prepares else {}
    if parameters is None:
        return configured
    models = configured.record.models
    if isinstance(configured.setup.parameters, DiffusionParameters):
        models = {role: digest for role, digest in models.items() if not is_drawing(role)}
    record = configured.record.model_copy(update={"parameters": dict(parameters), "models": models})
    return replace(configured, record=record)
