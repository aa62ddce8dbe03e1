"""Putting a build in place, so that an interruption at any point leaves the old one or the new one whole."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.files.checksums import MAX_BYTES, digest_bytes, list_files, parse_sums, sums_bytes
from sgh_build.base.files.reading import MIB, read_bytes
from sgh_build.base.files.writing import Staging, set_aside, write_atomic
from sgh_build.base.project import REAL, SUMS, Project
from sgh_build.commands.build.contents import BuildContents
from sgh_build.pipeline.driver import Driver
from sgh_build.study.loading import Study
from sgh_build.study.records.lock import MAX_RECORD_BYTES, LockHead, lock_bytes, parse_lock, read_lock_head
from sgh_build.study.records.step_results import StoredImage

# Git must not convert the line ends of files whose bytes are summed.
_GIT_ATTRIBUTES = b"* -text\n"
# Each file waits for the disk, which serves many that wait together in about the time of one.
_MOST_WRITERS, _FILES_FOR_A_WRITER = 16, 200


def check_output_folders(study: Study) -> None:
    """Raise `BadInput` if replacing the build folder would delete anything that no build made."""
    project = study.project
    if project.settled_build.is_symlink():
        raise BadInput(
            f"{project.settled_build}: a build replaces this folder, so it cannot be a link. Link `build`."
        )
    if inside := _inputs_inside(study):
        raise BadInput(
            *(
                f"{name}: this input lies in a folder that sgh-build replaces. Move it elsewhere."
                for name in inside
            )
        )
    if foreign := _foreign_files(project):
        raise BadInput(
            *(
                f"{project.build / name}: no build made this file, and a new one would delete it. "
                "Move it elsewhere."
                for name in foreign
            )
        )


def _foreign_files(project: Project) -> list[str]:
    unlisted = set(list_files(project.build)) if project.build.exists() else set()
    for listing in (_listed_in_sums, _listed_in_lock):
        if unlisted and (listed := listing(project)):
            # Git leaves `real/` as it was when it checks out another build. What is odd there is set aside.
            unlisted = {name for name in unlisted - {SUMS, *listed} if not name.startswith(REAL)}
    return sorted(unlisted)


def _inputs_inside(study: Study) -> list[str]:
    project = study.project
    folders = (project.settled_build, project.staging, project.cache)
    ours = tuple(os.path.normcase(os.path.realpath(folder)) + os.sep for folder in folders)

    @cache
    def is_ours(path: str) -> bool:
        return (os.path.normcase(os.path.realpath(path)) + os.sep).startswith(ours)

    names = [name for name in {*study.tables, *study.image_files()} if "\0" not in name]
    # Resolving takes a system call for each part of a path, so it is done once for a folder.
    return sorted(
        name
        for name, path in zip(names, study.path_texts(names), strict=True)
        if is_ours(path if os.path.islink(path) else os.path.dirname(path))  # noqa: PTH114, PTH120
    )


def sums_of(outputs: Mapping[str, str]) -> bytes:
    """A build's SHA256SUMS. It leaves out what git does, so that it holds in a clone."""
    return sums_bytes({name: digest for name, digest in outputs.items() if not name.startswith(REAL)})


def _last_built(project: Project) -> dict[str, str]:
    """The digest that the last build gave each of its files: by the lock, or without one by the sums."""
    listed = _listed_in_lock(project) or _listed_in_sums(project)
    return listed | {SUMS: digest_bytes(sums_of(listed))}


def _listed_in_sums(project: Project) -> dict[str, str]:
    """Return the digests in the folder's SHA256SUMS, if a build wrote it: it then lists the report."""
    with suppress(BadInput):
        listed = parse_sums(read_bytes(project.build / SUMS, limit=MAX_BYTES), SUMS)
        if "SELECTION.json" in listed:
            return listed
    return {}


def _listed_in_lock(project: Project) -> dict[str, str]:
    with suppress(BadInput):
        return read_lock_head(LockHead, project.lock).outputs
    return {}


@dataclass(frozen=True)
class PublishResult:
    changed: bool
    """Whether anything had to be written."""
    set_aside: list[Path]
    """Copies of the replaced files that were not as the last build left them."""
    lock_sha256: str


def holds_outputs(project: Project, outputs: Mapping[str, str], driver: Driver) -> bool:
    """Return whether the build folder holds exactly the files with these digests, and their sums."""
    files = list_files(project.settled_build)
    found = dict(zip(files, driver.digests(list(files.values())), strict=True))
    return found == {**outputs, SUMS: digest_bytes(sums_of(outputs))}


def publish(project: Project, contents: BuildContents, driver: Driver) -> PublishResult:
    """Make the build folder and the lock hold `contents`."""
    sums, lock = sums_of(contents.lock.outputs), lock_bytes(contents.lock)
    wanted = contents.lock.outputs | {SUMS: digest_bytes(sums)}
    old = list_files(project.settled_build) if project.settled_build.exists() else {}
    found = dict(zip(old, driver.digests(list(old.values())), strict=True))
    lock_sha256 = digest_bytes(lock)
    if found == wanted and driver.digests([project.settled_lock]) == [lock_sha256]:
        return PublishResult(changed=False, set_aside=[], lock_sha256=lock_sha256)
    _check_readable(project, lock, sums)
    as_built = _last_built(project) if old else {}
    copies = [
        set_aside(project, old[name], project.name_of(name))
        for name, digest in found.items()
        if digest is None or digest not in (as_built.get(name), wanted.get(name))
    ]
    if not (attributes := project.settled_build.parent / ".gitattributes").exists():
        write_atomic(attributes, _GIT_ATTRIBUTES)
    staging = Staging(project.staging, project.settled_build)

    def stage(name: str, content: bytes | StoredImage) -> None:
        target = staging.next / name
        if found.get(name) != wanted[name] or not _linked(old[name], target):
            write_atomic(target, _read(content, driver) if isinstance(content, StoredImage) else content)

    files = contents.files | {SUMS: sums}
    try:
        staging.create()
        with ThreadPoolExecutor(min(_MOST_WRITERS, 1 + len(files) // _FILES_FOR_A_WRITER)) as writers:
            list(writers.map(stage, files, files.values()))
        write_atomic(project.staged_lock, lock)
    finally:
        finish_or_discard_staged(project)
    return PublishResult(changed=True, set_aside=copies, lock_sha256=lock_sha256)


def _check_readable(project: Project, lock: bytes, sums: bytes) -> None:
    """Raise `BadInput` if no command could read these again."""
    for path, data, limit in (
        (project.lock, lock, MAX_RECORD_BYTES),
        (project.build / SUMS, sums, MAX_BYTES),
    ):
        if len(data) > limit:
            raise BadInput(
                f"{path}: it would have {len(data):,} bytes, and the limit is {limit // MIB:,} MiB. The last "
                "build stays. Split the study, or give its images shorter names."
            )
    parse_lock(lock, str(project.lock))


def finish_or_discard_staged(project: Project) -> None:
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


def _read(stored: StoredImage, driver: Driver) -> bytes:
    path = driver.image(stored).path
    data = path.read_bytes()
    if digest_bytes(data) != stored.file_sha256:
        raise CheckFailed(f"{path}: changed while it was in use. Run the command again.")
    return data
