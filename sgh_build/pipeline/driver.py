"""The base of the drivers, which carry steps out or find their results in the store."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar, cast

from pydantic import Field, TypeAdapter, ValidationError

from sgh_build.base.errors import SghError
from sgh_build.base.values import Model
from sgh_build.parts.declaration import MODEL_LIBRARIES
from sgh_build.parts.interfaces import Arrays
from sgh_build.pipeline.cache_store import UNREPEATABLE, Store, StoredArrays
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.library_versions import versions
from sgh_build.pipeline.steps import Step, content_key
from sgh_build.pipeline.workers import Workers
from sgh_build.study.records.step_results import Result, StoredImage, stored_images

R = TypeVar("R", bound=Model)
T = TypeVar("T")

Work: TypeAlias = Callable[["Driver", str, Sequence[Any]], Iterator[tuple[str, Model | SghError]]]
"""Does the steps that have no result yet, and gives each one's key and outcome as it finishes."""
RunSteps: TypeAlias = Callable[[Sequence[Any], Store], Sequence[R | SghError]]
"""Does some steps in a worker, and returns their outcomes in order."""

_TASKS_FOR_EACH_WORKER = 64
_LARGEST_TASK = 128
_SAVE_EVERY_SECONDS = 1


def run_in_groups(
    driver: "Driver", title: str, steps: Sequence[Step[R]], run: "RunSteps[R] | None" = None
) -> Iterator[tuple[str, R | SghError]]:
    """The default `Work`. Each task takes one group of steps, or several where there are thousands."""
    by_group: dict[str, list[Step[R]]] = {}
    for step in steps:
        by_group.setdefault(step.group, []).append(step)
    groups = list(by_group.values())
    size = min(_LARGEST_TASK, 1 + len(groups) // _TASKS_FOR_EACH_WORKER // driver.workers.count)
    batches = [list(chain(*groups[first : first + size])) for first in range(0, len(groups), size)]
    tasks = [partial(run or _run_each, batch, driver.store) for batch in batches]
    uses_gpu = any(step.uses and step.uses.part.uses_gpu for step in steps)
    images = len(groups) if all(step.is_light for step in steps) else 0
    for place, outcomes in driver.workers.run(title, tasks, uses_gpu=uses_gpu, images=images):
        yield from zip((step.key for step in batches[place]), outcomes, strict=True)


def _run_each(steps: Sequence[Step[R]], store: Store) -> list[R | SghError]:
    return [attempt(step.run, store) for step in steps]


def attempt(work: Callable[..., T], *arguments: object) -> T | SghError:
    """Call `work`, and return an expected failure as a value, so that all of them can be reported."""
    try:
        return work(*arguments)
    except SghError as error:
        return error


def succeeded(outcomes: Sequence[R | SghError]) -> list[R]:
    """Return the results, or raise one error with the problems of all that failed."""
    errors = [outcome for outcome in outcomes if isinstance(outcome, SghError)]
    if errors:
        raise type(errors[0])(*dict.fromkeys(problem for error in errors for problem in error.problems))
    return cast("list[R]", outcomes)


class Driver(ABC):
    """Gives the stages a result for each step. A subclass decides whether that is new or from a record."""

    def __init__(self, store: Store, workers: Workers) -> None:
        self.store = store
        self.workers = workers
        self.results: dict[str, Result] = {}
        """By label: what the lock records."""
        self.indexes: dict[str, tuple[str, str]] = {}
        """By screen: the files of the references' table and index, if this run has opened them."""
        self._known: dict[str, Any] = {}
        """By key: the outcomes of this run."""
        self._entries_used: set[str] = set()
        self._files_used: set[str] = set()
        self._library_keys: dict[tuple[str, ...], str] = {}

    def resolve(self, title: str, steps: Sequence[Step[R]], work: Work = run_in_groups) -> list[R]:
        """Return the result of each step, and put it on record. A step that fails raises its error."""
        results = self._results_of(title, steps, work)
        self.results.update(
            (step.label, cast("Result", result)) for step, result in zip(steps, results, strict=True)
        )
        return results

    def compute(self, title: str, steps: Sequence[Step[R]], work: Work = run_in_groups) -> list[R | SghError]:
        """Return each step's result or error, from the store or the workers, without putting it on record."""
        unknown = {step.key: step for step in steps if step.key not in self._known}
        self._recall([step for step in unknown.values() if step.cacheable])
        due = [step for key, step in unknown.items() if key not in self._known]
        unsaved: dict[str, bytes] = {}
        saved_at = time.monotonic()
        try:
            for key, outcome in work(self, title, due) if due else ():
                if isinstance(outcome, SghError):
                    self._known[key] = outcome
                    continue
                # Through JSON even when fresh, so that a rerun sees exactly what the first run saw.
                data = outcome.model_dump_json().encode()
                self._keep(key, _stored_result().validate_json(data))
                if unknown[key].cacheable:
                    unsaved[name := self._name_of(unknown[key])] = data
                    if name.startswith(UNREPEATABLE) or time.monotonic() > saved_at + _SAVE_EVERY_SECONDS:
                        self._save(unsaved)
                        saved_at = time.monotonic()
        finally:
            self._save(unsaved)
        return [self._known[step.key] for step in steps]

    def add_arrays(self, arrays: Arrays) -> StoredArrays:
        """Put arrays into the store for the workers to read."""
        [stored] = self.store.add_arrays([arrays])
        self._files_used.add(stored.file)
        if found := self._bundled.get(stored.file):
            self._entries_used.add(found[0])
        else:  # An entry shows that the file is ours.
            self._save({stored.file: stored.model_dump_json().encode()})
        return stored

    def _keep(self, key: str, result: Result | StoredArrays) -> None:
        self._known[key] = result
        self._files_used.update(_files_of(result))

    def _save(self, unsaved: dict[str, bytes]) -> None:
        """Move results into the store. One that cannot be made again has its own entry, which is kept."""
        for name in [name for name in unsaved if name.startswith(UNREPEATABLE)]:
            self.store.write(name, unsaved.pop(name))
            self._entries_used.add(name)
        if unsaved:
            self._entries_used.add(self.store.add_bundle(unsaved))
            unsaved.clear()

    @cached_property
    def _bundled(self) -> dict[str, tuple[str, bytes]]:
        """By name: each result in the store that has not been asked for yet, with its bundle's key."""
        return {name: (key, data) for key, results in self.store.bundles() for name, data in results.items()}

    def _recall(self, steps: Sequence[Step[R]]) -> None:
        found = []
        for step in steps:
            name = self._name_of(step)
            entry, data = (
                (name, self.store.read(name))
                if name.startswith(UNREPEATABLE)
                else self._bundled.pop(name, ("", None))
            )
            if data:
                with suppress(ValidationError):
                    found.append((step.key, entry, _stored_result().validate_json(data)))
        files = list({sha256 for _, _, result in found for sha256 in _files_of(result)})
        digests = self.digests([self.store.file(sha256) for sha256 in files])
        whole = {sha256 for sha256, digest in zip(files, digests, strict=True) if digest == sha256}
        for key, entry, result in found:
            if whole.issuperset(_files_of(result)):
                self._keep(key, result)
                self._entries_used.add(entry)

    def _name_of(self, step: Step[Any]) -> str:
        """Name a step's result in the store. It is valid only for the libraries' versions that made it."""
        own = tuple(step.uses.part.depends_on) if step.uses else ()
        if own not in self._library_keys:
            self._library_keys[own] = content_key(versions((*MODEL_LIBRARIES, *own)))[:16]
        return f"{step.key}-{self._library_keys[own]}"

    def stored_files(self) -> Iterator[Path]:
        """Every file of the store that this run has read or written."""
        yield from map(self.store.entry, self._entries_used)
        yield from map(self.store.file, self._files_used)

    def image(self, stored: StoredImage) -> ImageFile:
        """Where to read a PNG that a step made."""
        return ImageFile(self.store.file(stored.file_sha256), stored.file_sha256)

    @abstractmethod
    def digests(self, paths: Sequence[Path]) -> list[str | None]:
        """Each file's digest, or None where it cannot be read."""

    @abstractmethod
    def _results_of(self, title: str, steps: Sequence[Step[R]], work: Work) -> list[R]:
        """Return the result that later stages are to use for each step."""


def _files_of(result: Result | StoredArrays) -> list[str]:
    if isinstance(result, StoredArrays):
        return [result.file]
    return [image.file_sha256 for image in stored_images(result)]


@cache
def _stored_result() -> TypeAdapter[Result | StoredArrays]:
    return TypeAdapter(Annotated[Result | StoredArrays, Field(discriminator="kind")])
