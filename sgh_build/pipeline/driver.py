"""The base of the drivers, which carry steps out or find their results in the store."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from sgh_build.base.errors import SghError
from sgh_build.base.values import Model
from sgh_build.parts.declaration import MODEL_LIBRARIES
from sgh_build.pipeline.cache_store import ArrayFiles, Store
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.library_versions import versions
from sgh_build.pipeline.steps import Step, content_key
from sgh_build.pipeline.workers import Workers
from sgh_build.study.records.step_results import Result, StoredImage, stored_images

R = TypeVar("R", bound=Model)
T = TypeVar("T")

Work: TypeAlias = Callable[["Driver", str, Sequence[Any]], Iterator[tuple[str, Model | SghError]]]
"""Does the steps that have no result yet, and gives each one's key and outcome as it finishes."""


def run_in_groups(
    driver: "Driver", title: str, steps: Sequence[Step[R]]
) -> Iterator[tuple[str, R | SghError]]:
    """The default `Work`: one task for each group of steps."""
    groups: dict[str, list[Step[R]]] = {}
    for step in steps:
        groups.setdefault(step.group, []).append(step)
    batches = list(groups.values())
    tasks = [partial(_run_each, batch, driver.store) for batch in batches]
    uses_gpu = any(step.uses and step.uses.part.uses_gpu for step in steps)
    for place, outcomes in driver.workers.run(title, tasks, uses_gpu=uses_gpu):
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
        self._known: dict[str, Any] = {}
        """By key: the outcomes of this run."""
        self._entries: dict[str, str] = {}
        """By key: the name of a step's entry in the store."""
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
        self._entries |= {key: self._entry_name(step) for key, step in unknown.items()}
        self._recall([step for step in unknown.values() if step.cacheable])
        due = [step for key, step in unknown.items() if key not in self._known]
        for key, outcome in work(self, title, due) if due else ():
            if isinstance(outcome, SghError):
                self._known[key] = outcome
                continue
            # Through JSON even when fresh, so that a rerun sees exactly what the first run saw.
            data = outcome.model_dump_json().encode()
            self._known[key] = _stored_result().validate_json(data)
            if unknown[key].cacheable:
                self.store.write(self._entries[key], data)
        return [self._known[step.key] for step in steps]

    def _recall(self, steps: Sequence[Step[R]]) -> None:
        found = {}
        for step in steps:
            if data := self.store.read(self._entries[step.key]):
                try:
                    found[step.key] = _stored_result().validate_json(data)
                except ValidationError:
                    continue
        files = list({sha256 for result in found.values() for sha256 in _files_of(result)})
        digests = self.digests([self.store.file(sha256) for sha256 in files])
        whole = {sha256 for sha256, digest in zip(files, digests, strict=True) if digest == sha256}
        self._known |= {key: result for key, result in found.items() if whole.issuperset(_files_of(result))}

    def _entry_name(self, step: Step[Any]) -> str:
        """An entry is valid only for the versions of the libraries that made it."""
        own = tuple(step.uses.part.depends_on) if step.uses else ()
        if own not in self._library_keys:
            self._library_keys[own] = content_key(versions((*MODEL_LIBRARIES, *own)))
        return content_key(step.key, self._library_keys[own])

    def stored_files(self) -> Iterator[Path]:
        """Every file of the store that this run has read or written."""
        for key, result in self._known.items():
            yield self.store.entry(self._entries[key])
            yield from map(self.store.file, _files_of(result))

    def image(self, stored: StoredImage) -> ImageFile:
        """Where to read a PNG that a step made."""
        return ImageFile(self.store.file(stored.file_sha256), stored.file_sha256)

    @abstractmethod
    def digests(self, paths: Sequence[Path]) -> list[str | None]:
        """Each file's digest, or None where it cannot be read."""

    @abstractmethod
    def _results_of(self, title: str, steps: Sequence[Step[R]], work: Work) -> list[R]:
        """Return the result that later stages are to use for each step."""


def _files_of(result: Result | ArrayFiles) -> list[str]:
    if isinstance(result, ArrayFiles):
        return list(result.files.values())
    return [image.file_sha256 for image in stored_images(result)]


@cache
def _stored_result() -> TypeAdapter[Result | ArrayFiles]:
    return TypeAdapter(Result | ArrayFiles)
