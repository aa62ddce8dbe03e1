"""The driver that makes results and keeps them, for every command but `verify`."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from sgh_build.base.errors import BadInput, CannotRun, SghError
from sgh_build.base.files.checksums import readable_digests
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.files.writing import keep_out_of_git, write_atomic
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.base.values import Model
from sgh_build.pipeline.cache_store import DIGESTS, UNREPEATABLE, Store
from sgh_build.pipeline.driver import Driver, Work, succeeded
from sgh_build.pipeline.steps import Step
from sgh_build.pipeline.steps.generate import Generate
from sgh_build.pipeline.workers import Workers, start_workers
from sgh_build.study.records.lock import read_lock
from sgh_build.study.records.step_results import GeneratedImage, stored_images

R = TypeVar("R", bound=Model)

# A file could change again within one tick of a coarse file system's clock, and keep its times.
_SETTLED_AFTER_NS = 2_500_000_000
CACHE_TAG = "CACHEDIR.TAG"
"""The file that tells backup programs to pass over a folder."""
_TAG_TEXT = b"Signature: 8a477f597d28d172789f06886806bc55\n# sgh-build's cache. See `sgh-build cache`.\n"


class CachingDriver(Driver):
    """Takes each result from the project's cache, or makes it and stores it there."""

    def __init__(self, store: Store, workers: Workers, options: Options, project: Project | None) -> None:
        super().__init__(store, workers)
        self._options = options
        self._project = project
        self._remembered: dict[str, list[object]] = json.loads(store.read(DIGESTS) or "{}")
        self._has_new_digests = False

    def digests(self, paths: Sequence[AnyPath]) -> list[str | None]:
        """Read only the files whose size or times have changed. A rewrite cannot keep its change time."""
        settled_before = time.time_ns() - _SETTLED_AFTER_NS
        here = str(Path.cwd())
        names = [os.path.join(here, path) for path in paths]  # noqa: PTH118 (a `Path` costs more than a `stat`)
        digests: dict[str, str] = {}
        changed: dict[str, list[int]] = {}
        for name in names:
            if status := _status(name):
                if (entry := self._remembered.get(name)) and entry[:-1] == status:
                    digests[name] = str(entry[-1])
                else:
                    changed[name] = status
        for name, digest in zip(
            changed, readable_digests(map(Path, changed), self._options.jobs), strict=True
        ):
            if digest is not None:
                digests[name] = digest
                if max(changed[name][:2]) < settled_before:
                    self._remembered[name] = [*changed[name], digest]
                    self._has_new_digests = True
        return list(map(digests.get, names))

    def stored_files(self) -> Iterator[Path]:
        yield self.store.entry(DIGESTS)
        yield from super().stored_files()

    def save_digests(self) -> None:
        if self._has_new_digests:
            present = {name: entry for name, entry in self._remembered.items() if _status(name)}
            self.store.write(DIGESTS, json.dumps(present).encode())

    def _results_of(self, title: str, steps: Sequence[Step[R]], work: Work) -> list[R]:
        def reuse_or_work(
            driver: Driver, title: str, due: Sequence[Step[R]]
        ) -> Iterator[tuple[str, Model | SghError]]:
            kept = dict(self._images_of_last_build(due))
            yield from kept.items()
            due = [step for step in due if step.key not in kept]
            self._check_commands(due)
            yield from work(driver, title, due)

        return succeeded(self.compute(title, steps, reuse_or_work))

    def _name_of(self, step: Step[Any]) -> str:
        """An image that cannot be made again outlasts an upgrade of the libraries too."""
        return UNREPEATABLE + step.key if _is_unrepeatable(step) else super()._name_of(step)

    def _check_commands(self, due: Sequence[Step[R]]) -> None:
        arms = sorted(
            {
                step.arm
                for step in due
                if isinstance(step, Generate) and step.configured.part.needs == "commands"
            }
        )
        if arms and not self._options.allow_commands:
            raise CannotRun(
                *(
                    f"Arm '{arm}' runs a program that the manifest names. Read its `generator` block, and if "
                    "you trust it, add --allow-commands."
                    for arm in arms
                )
            )

    def _images_of_last_build(self, due: Sequence[Step[R]]) -> Iterator[tuple[str, GeneratedImage]]:
        """A GPU or a user's program may not give the same pixels twice, so the last build's are kept."""
        wanted = {step.key for step in due if _is_unrepeatable(step)}
        if not wanted or self._project is None:
            return
        try:
            lock = read_lock(self._project)
        except BadInput:
            return
        paths = {digest: self._project.build / name for name, digest in lock.outputs.items()}
        for made in lock.steps.values():
            if isinstance(made, GeneratedImage) and made.recipe in wanted:
                files = [image.file_sha256 for image in stored_images(made)]
                if self.digests([paths[digest] for digest in files if digest in paths]) == files:
                    for digest in files:
                        self.store.add(paths[digest].read_bytes())
                    yield made.recipe, made


def _is_unrepeatable(step: Step[Any]) -> bool:
    return isinstance(step, Generate) and step.configured.part.needs != "nothing"


def _status(path: str) -> list[int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return [status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino]


@contextmanager
def caching_driver(cache: Path, options: Options, project: Project | None = None) -> Iterator[CachingDriver]:
    """Open a cache folder and start the workers. With a `project`, its last build's images are reused."""
    # Behind a link may be a folder with the user's own files, which git and backups must not pass over.
    if not cache.is_symlink():
        keep_out_of_git(cache)
        if not (cache / CACHE_TAG).exists():
            write_atomic(cache / CACHE_TAG, _TAG_TEXT)
    with start_workers(options) as workers:
        driver = CachingDriver(Store(cache.absolute()), workers, options, project)
        try:
            yield driver
        finally:
            with suppress(BadInput):  # Only time is lost, and an error on its way out says more.
                driver.save_digests()
