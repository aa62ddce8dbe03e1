"""Putting a build in place, so that an interruption at any point leaves the old one or the new one whole."""

import shutil
from pathlib import Path

from sgh_build.building.contents import Contents
from sgh_build.errors import CheckFailed
from sgh_build.files.atomic import write_atomic
from sgh_build.files.digests import digest_bytes
from sgh_build.files.sums import list_files, sums_bytes
from sgh_build.pipeline.driver import Driver
from sgh_build.project import SUMS, Project
from sgh_build.records.results import Stored
from sgh_build.records.storage import record_bytes

# Git must not convert the line ends of files whose bytes are summed.
_GIT_ATTRIBUTES = b"* -text\n"


def publish(project: Project, contents: Contents, driver: Driver) -> bool:
    """Return whether anything had to be written."""
    sums, lock = sums_bytes(contents.lock.outputs), record_bytes(contents.lock)
    wanted = contents.lock.outputs | {SUMS: digest_bytes(sums)}
    old = list_files(project.settled_build) if project.settled_build.exists() else {}
    found = dict(zip(old, driver.digests(list(old.values())), strict=True))
    if found == wanted and driver.digests([project.settled_lock]) == [digest_bytes(lock)]:
        return False
    if not (attributes := project.settled_build.parent / ".gitattributes").exists():
        write_atomic(attributes, _GIT_ATTRIBUTES)
    try:
        for name, content in (contents.files | {SUMS: sums}).items():
            target = project.staged_build / name
            if found.get(name) != wanted[name] or not _linked(old[name], target):
                write_atomic(target, _read(content, driver) if isinstance(content, Stored) else content)
        write_atomic(project.staged_lock, lock)
    finally:
        settle(project)
    return True


def settle(project: Project) -> None:
    """Finish the replacement of a build if its staged lock exists, and otherwise drop what was staged."""
    if project.staged_lock.exists():
        if project.staged_build.exists():
            if project.settled_build.exists():
                project.settled_build.rename(project.staging / "previous")
            project.staged_build.rename(project.settled_build)
        # `build` may be a link to another disk, so the lock is written rather than moved.
        write_atomic(project.settled_lock, project.staged_lock.read_bytes())
        project.staged_lock.unlink()
    if project.staging.exists():
        shutil.rmtree(project.staging)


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
