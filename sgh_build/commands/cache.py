"""Showing and trimming a project's cache."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import Field, TypeAdapter

from sgh_build.base.errors import BadInput, check_choice
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.files.writing import TEMPORARY_PREFIX, write_atomic
from sgh_build.base.options import Progress
from sgh_build.base.project import Project
from sgh_build.base.values import Model, Sha256
from sgh_build.pipeline.cache_store import BUNDLE, DIGESTS, FILES, RESULTS, UNREPEATABLE, Store, digests_in
from sgh_build.pipeline.driver import Driver

STAMP_SUFFIX = ".built"
"""Ends the name of the file by which a manifest's build is known to be unchanged."""

_OWN_NAME = re.compile(rf"({UNREPEATABLE}|{BUNDLE})?[0-9a-f]{{64}}|{DIGESTS}|{re.escape(TEMPORARY_PREFIX)}.*")


class CacheReport(Model):
    """What `cache --json` prints. Sizes are in bytes."""

    folder: str
    in_use: int = Field(description="What the last build of each manifest in the folder drew on.")
    unused: int
    kept: int = Field(description="Unused images of a model or a command, which are never deleted.")
    freed: int


@contextmanager
def building_alone(project: Project, progress: Progress | None) -> Iterator[None]:
    """Hold a manifest's build lock. A second build waits, and then finds its work in the cache."""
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


def record_use(project: Project, driver: Driver, *, changed: bool) -> None:
    """Write down which files of the cache a build used, so that trimming keeps them.

    An unchanged build only adds to the list, since it never opens the indexes that the next swap will need.
    """
    note = project.cache / f"{project.manifest.name}.uses"
    used = {path.relative_to(driver.store.folder).as_posix() for path in driver.stored_files()}
    earlier = _recorded_use(note)
    if changed or not used <= earlier:
        write_atomic(note, json.dumps(sorted(used if changed else used | earlier)).encode())


def drop_replaced_indexes(project: Project, driver: Driver) -> None:
    """Delete the indexes that a build has replaced, unless another manifest uses them. One can take 1 GB."""
    note = project.cache / f"{project.manifest.name}.indexes"
    earlier = _recorded_indexes(note)
    if (current := earlier | driver.indexes) == earlier:
        return
    write_atomic(note, json.dumps(current).encode())
    in_use = (_recorded_indexes(each).values() for each in project.cache.glob("*.indexes"))
    for sha256 in set(chain(*earlier.values())).difference(*chain(*in_use)):
        with suppress(OSError):  # `cache --trim` will find it.
            driver.store.file(sha256).unlink()


def trim_cache(manifest: AnyPath, *, remove: Literal["unused", "all"] | None = "unused") -> CacheReport:
    """Delete results from a project's cache, or only measure it.

    Only what can be made again is deleted: never an image of a model or a command, nor anyone else's file.

    Parameters
    ----------
    manifest : str or os.PathLike
        Any manifest of the project.
    remove : {"unused", "all", None}
        What to delete: the results that no present build uses, all results, or nothing.

    Returns
    -------
    CacheReport
        The bytes in use, unused, kept and freed.

    Raises
    ------
    BadInput
        If there is no such manifest.
    """
    check_choice("remove", remove, ("unused", "all", None))
    project = Project(Path(manifest))
    if not project.manifest.is_file():
        raise BadInput(f"{manifest}: no such file. Name a manifest of the project.")
    cache = project.cache
    with _no_build_running(cache) if remove else ExitStack():
        notes = (note for note in cache.glob("*.uses") if (project.folder / note.stem).exists())
        used = {cache / name for note in notes for name in _recorded_use(note)}
        used |= _files_of_indexes(project, used)
        for stamp in cache.glob(f"*{STAMP_SUFFIX}") if remove == "all" else ():
            if (project.folder / stamp.stem).exists():
                stamp.unlink()  # so that the next build works everything out again
        sizes = {"in_use": 0, "unused": 0, "kept": 0, "freed": 0}
        for path, is_unrepeatable in _own_files(cache):
            state = "in_use" if path in used else "kept" if is_unrepeatable else "unused"
            size = path.lstat().st_size
            if remove in ("all", state) and not is_unrepeatable:
                path.unlink()
                state = "freed"
            sizes[state] += size
    return CacheReport(folder=str(cache), **sizes)


def _files_of_indexes(project: Project, used: set[Path]) -> set[Path]:
    """Return what holds the present indexes, besides what is `used`. A build opens one only to search it."""
    store, digests = Store(project.cache), set[str]()
    for note in project.cache.glob("*.indexes"):
        for table, index in _recorded_indexes(note).values() if (project.folder / note.stem).exists() else ():
            if store.file(table) not in used and store.file(table).exists():
                digests |= {table, index, *digests_in(store.file(table).read_bytes())}
    if not digests:
        return set()
    entries = (entry for entry in project.cache.glob(f"{RESULTS}/*") if entry not in used)
    files = {path for path in project.cache.glob(f"{FILES}/*") if path.name in digests}
    return files | {entry for entry in entries if not files.isdisjoint(store.files_named(entry.name))}


def _own_files(cache: Path) -> list[tuple[Path, bool]]:
    """Each file that sgh-build stored, and whether it belongs to an image that cannot be made again.

    A link may lead to anyone's folder, so behind one a name proves nothing. There, only an entry with a sound
    seal counts, and the files that it names.
    """
    store = Store(cache)
    entries, files = (
        [path for path in cache.glob(f"{folder}/*") if path.is_file() and not path.is_symlink()]
        for folder in (RESULTS, FILES)
    )

    def with_their_files(chosen: Iterable[Path]) -> set[Path]:
        return {path for entry in chosen for path in (entry, *store.files_named(entry.name))}

    unrepeatable = with_their_files(entry for entry in entries if entry.name.startswith(UNREPEATABLE))
    own = [path for path in (*files, *entries) if _OWN_NAME.fullmatch(path.name)]
    if any(folder.is_symlink() for folder in (cache, cache / RESULTS, cache / FILES)):
        sealed = with_their_files(entry for entry in entries if store.read(entry.name) is not None)
        own = [path for path in own if path in sealed or path.name.startswith(TEMPORARY_PREFIX)]
    return [(path, path in unrepeatable) for path in own]


def _recorded_use(note: Path) -> set[str]:
    try:
        return set(json.loads(note.read_bytes()))
    except (OSError, ValueError, TypeError):
        return set()


def _recorded_indexes(note: Path) -> dict[str, tuple[str, str]]:
    try:
        return TypeAdapter(dict[str, tuple[Sha256, Sha256]]).validate_json(note.read_bytes())
    except (OSError, ValueError):
        return {}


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
