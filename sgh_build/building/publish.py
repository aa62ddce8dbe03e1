"""Putting a build in place, so that an interruption at any point leaves the old one or the new one whole."""

from dataclasses import dataclass
from pathlib import Path

from sgh_build.building.contents import Contents
from sgh_build.building.ownership import last_built, sums_of
from sgh_build.errors import CheckFailed
from sgh_build.files.aside import set_aside
from sgh_build.files.atomic import write_atomic
from sgh_build.files.digests import digest_bytes
from sgh_build.files.staging import Staging
from sgh_build.files.sums import list_files
from sgh_build.pipeline.driver import Driver
from sgh_build.project import SUMS, Project
from sgh_build.records.results import Stored
from sgh_build.records.storage import record_bytes

# Git must not convert the line ends of files whose bytes are summed.
_GIT_ATTRIBUTES = b"* -text\n"


@dataclass(frozen=True)
class Published:
    changed: bool
    """Whether anything had to be written."""
    set_aside: list[Path]
    """Copies of the replaced files that were not as the last build left them."""


def publish(project: Project, contents: Contents, driver: Driver) -> Published:
    """Make the build folder and the lock hold `contents`."""
    sums, lock = sums_of(contents.lock.outputs), record_bytes(contents.lock)
    wanted = contents.lock.outputs | {SUMS: digest_bytes(sums)}
    old = list_files(project.settled_build) if project.settled_build.exists() else {}
    found = dict(zip(old, driver.digests(list(old.values())), strict=True))
    if found == wanted and driver.digests([project.settled_lock]) == [digest_bytes(lock)]:
        return Published(changed=False, set_aside=[])
    as_built = last_built(project) if old else {}
    copies = [
        set_aside(project, old[name], project.name_of(name))
        for name, digest in found.items()
        if digest is None or digest not in (as_built.get(name), wanted.get(name))
    ]
    if not (attributes := project.settled_build.parent / ".gitattributes").exists():
        write_atomic(attributes, _GIT_ATTRIBUTES)
    staging = Staging(project.staging, project.settled_build)
    try:
        staging.create()
        for name, content in (contents.files | {SUMS: sums}).items():
            target = staging.next / name
            if found.get(name) != wanted[name] or not _linked(old[name], target):
                write_atomic(target, _read(content, driver) if isinstance(content, Stored) else content)
        write_atomic(project.staged_lock, lock)
    finally:
        settle(project)
    return Published(changed=True, set_aside=copies)


def settle(project: Project) -> None:
    """Finish the replacement of a build if its staged lock exists, and otherwise drop what was staged."""
    staging = Staging(project.staging, project.settled_build)
    if project.staged_lock.exists():
        staging.put_in_place()
        # `build` may be a link to another disk, so the lock is written rather than moved.
        write_atomic(project.settled_lock, project.staged_lock.read_bytes())
        project.staged_lock.unlink()
    staging.discard()


def _linked(source: Path, target: Path) -> bool:
    """An unchanged file is carried over without a copy, where the file system allows."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source.resolve())
    except OSError:
        return False
    return True


def _read(stored: Stored, driver: Driver) -> bytes:
    path = driver.image(stored).path
    data = path.read_bytes()
    if digest_bytes(data) != stored.file_sha256:
        raise CheckFailed(f"{path}: changed while it was in use. Run the command again.")
    return data
