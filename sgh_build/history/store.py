"""The history file. It is replaced whole by one rename, so a crash leaves the old chain or the new one."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from sgh_build.errors import BadInput, CheckFailed
from sgh_build.files.atomic import write_atomic
from sgh_build.history.chain import flaws, head
from sgh_build.project import Project
from sgh_build.records.history import Chain, Entry
from sgh_build.records.storage import read_record, record_bytes

RESTORE = "Restore it from version control or a backup."
_ENDING = ".history.json"


def history_path(file: Path) -> Path:
    return file.with_name(file.stem + _ENDING)


def read_chain(file: Path) -> Chain | None:
    """The chain of a manifest or protocol, or None if it is not frozen. A broken one raises `CheckFailed`."""
    path = history_path(file)
    return _read(path) if path.exists() else None


def read_entries(file: Path) -> list[Entry]:
    chain = read_chain(file)
    return chain.entries if chain else []


def chains_in(folder: Path) -> Iterator[Chain]:
    """Every sound chain in a folder. A broken one is reported with the file that it belongs to."""
    for path in sorted(folder.glob(f"*{_ENDING}")):
        with suppress(CheckFailed):
            yield _read(path)


def save(file: Path, chain: Chain, *, is_first: bool = False) -> None:
    """Write a chain that is one entry longer than the one on disk, or that `is_first` there."""
    path, cache = history_path(file), Project(file).cache
    cache.mkdir(exist_ok=True)
    with FileLock(cache / f"{path.name}.busy"):
        if head(read_entries(file)) != (None if is_first else chain.entries[-1].previous):
            raise CheckFailed(f"{path}: another command has just added to it. Run this one again.")
        write_atomic(path, record_bytes(chain))


def _read(path: Path) -> Chain:
    try:
        chain = read_record(Chain, path)
    except BadInput as error:
        raise CheckFailed(f"{error.problems[0]} {RESTORE}") from error
    if found := list(flaws(chain)):
        raise CheckFailed(f"{path}: the chain is broken: {', '.join(found)}. {RESTORE}")
    return chain
