"""Showing and trimming a project's cache."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import Field

from sgh_build.errors import BadInput
from sgh_build.files.atomic import write_atomic
from sgh_build.options import Progress
from sgh_build.pipeline.driver import Driver
from sgh_build.project import Project
from sgh_build.values import Model


class CacheReport(Model):
    """What `cache --json` prints. Sizes are in bytes."""

    folder: str
    in_use: int = Field(description="What the last build of each manifest in the folder drew on.")
    unused: int
    freed: int


@contextmanager
def building_alone(project: Project, progress: Progress | None) -> Iterator[None]:
    """A second build of one manifest waits, and then finds its work in the cache."""
    lock = FileLock(project.cache / f"{project.manifest.stem}.busy")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if progress:
            progress("Waiting for another build", 0, 1)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def note_use(project: Project, driver: Driver, *, changed: bool) -> None:
    """An unchanged build only adds to the note: it never opens the indexes that the next swap will want."""
    note = project.cache / f"{project.manifest.name}.uses"
    used = {path.relative_to(driver.store.folder).as_posix() for path in driver.stored_files()}
    earlier = _noted(note)
    if changed or not used <= earlier:
        write_atomic(note, json.dumps(sorted(used if changed else used | earlier)).encode())


def trim_cache(manifest: Path | str, *, remove: Literal["unused", "all"] | None = "unused") -> CacheReport:
    """Delete the `unused` results of a project's cache, or `all`. With None, only measure it."""
    project = Project(Path(manifest))
    if not project.manifest.is_file():
        raise BadInput(f"{manifest}: no such file. Name a manifest of the project.")
    cache = project.cache
    with _no_build_running(cache) if remove else ExitStack():
        notes = (note for note in cache.glob("*.uses") if (project.folder / note.stem).exists())
        used = {name for note in notes for name in _noted(note)}
        sizes = {"in_use": 0, "unused": 0, "freed": 0}
        for path in (*cache.glob("results/*"), *cache.glob("files/*")):
            state = "in_use" if path.relative_to(cache).as_posix() in used else "unused"
            size = path.lstat().st_size
            if remove in ("all", state):
                path.unlink()
                state = "freed"
            sizes[state] += size
    return CacheReport(folder=str(cache), **sizes)


def _noted(note: Path) -> set[str]:
    try:
        return set(json.loads(note.read_bytes()))
    except (OSError, ValueError, TypeError):
        return set()


@contextmanager
def _no_build_running(cache: Path) -> Iterator[None]:
    with ExitStack() as held:
        for path in cache.glob("*.busy"):
            try:
                held.enter_context(FileLock(path, blocking=False))
            except Timeout as error:
                raise BadInput(
                    f"{cache}: a build is using this cache. Try again once it has finished."
                ) from error
        yield
