"""Writing files and replacing folders, so that a stop at any point loses nothing."""

import glob
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import (
    MAX_BYTES,
    digest_bytes,
    digest_file,
    list_files,
    parse_sums,
    sums_bytes,
)
from sgh_build.base.files.reading import MIB, children, nfc, open_file, read_bytes
from sgh_build.base.project import Project
from sgh_build.base.text import counted, listed

TEMPORARY_PREFIX = ".sgh-partial-"
"""Only a process that was killed outright leaves a file of this name. It is safe to delete."""

PATIENTS = (
    "This folder holds real patients' tissue. Give it only to people who may see that, and never publish it."
)

GITIGNORE = ".gitignore"

_EVERYTHING = b"*"
_HEADING = b"# Added by sgh-build: these may show real tissue."
_MAX_GITIGNORE_BYTES = 64 * MIB


@contextmanager
def atomic_file(path: Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Give a handle whose content replaces `path` when the block ends without an error.

    Without `sync` it does not wait for the disk, so a power cut may leave the file short.
    """
    temporary = path.parent / (_prefix(path) + secrets.token_hex(8))
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"{path}: cannot be written, since it is a folder, pipe or device. Name a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        # Not `tempfile`, whose files only their owner may read.
        with temporary.open("xb") as handle:
            yield handle
            handle.flush()
            if sync:
                os.fsync(handle.fileno())
        temporary.replace(path)
    except OSError as error:
        raise BadInput(
            f"{path}: cannot be written ({error.strerror or error}). "
            "Check the path, its permissions and the free space, then run the command again."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_atomic(path: Path, data: bytes) -> None:
    """Write a whole file, or leave the old one as it was."""
    with atomic_file(path) as handle:
        handle.write(data)


def discard_leftovers(path: Path) -> None:
    """Delete what killed writers of this file left. Nobody else may be writing it."""
    for leftover in path.parent.glob(f"{_prefix(path)}*"):
        leftover.unlink(missing_ok=True)


def _prefix(path: Path) -> str:
    return f"{TEMPORARY_PREFIX}{zlib.crc32(os.fsencode(path.name)):08x}-"


def keep_out_of_git(folder: Path, names: Iterable[str] | None = None) -> None:
    """Make git pass over a folder, which is created if need be. Call it before the first pixel is written.

    Give `names` where the folder may be the user's: if it exists already, only those entries are passed over.
    A `.gitignore` that is there is only added to.
    """
    path = folder / GITIGNORE
    text = read_bytes(path, limit=_MAX_GITIGNORE_BYTES) if os.path.isfile(path) else b""  # noqa: PTH113 (never raises)
    # A line that starts with `!` can undo any before it.
    in_force = set(re.split(rb"(?m)^!.*", text)[-1].splitlines())
    if _EVERYTHING in in_force:
        return
    if names is None or not os.path.lexists(folder):
        wanted = [_EVERYTHING]
    else:
        # Git on macOS compares names with their accents composed.
        spellings = (spelling for name in names for spelling in (name, nfc(name)))
        wanted = [_HEADING, f"/{TEMPORARY_PREFIX}*".encode(), *map(_pattern, spellings)]
    if lines := [line for line in dict.fromkeys(wanted) if line not in in_force]:
        gap = b"\n" if text and not text.endswith(b"\n") else b""
        write_atomic(path, text + gap + b"".join(line + b"\n" for line in lines))


def _pattern(name: str) -> bytes:
    """Return the pattern for this entry alone. A line end cannot be written, so a wildcard stands for it."""
    escaped = re.sub(r"[\\*?\[]| $", r"\\\g<0>", name)
    return os.fsencode("/" + re.sub(r"[\r\n]", "?", escaped))


def set_aside(project: Project, path: Path, name: str) -> Path:
    """Copy a file to `name` below `private/set-aside/`, which git passes over, and return the copy's path.

    The start of its digest is added to the name, so that no copy ever replaces a different one.
    """
    plain = PurePosixPath(name)
    copy = project.private / "set-aside" / plain.with_stem(f"{plain.stem}.{digest_file(path)[:12]}")
    keep_out_of_git(project.private)
    with open_file(path) as source, atomic_file(copy) as handle:
        shutil.copyfileobj(source, handle)
    return copy


@dataclass(frozen=True)
class Staging:
    """Replaces a folder, which no one rename can do.

    The new folder is made as `next` in a staging folder beside its target, and the old one moves there as
    `previous`. Either may hold real pixels, so git passes over the staging folder while it holds any.
    """

    folder: Path
    target: Path

    @property
    def next(self) -> Path:
        return self.folder / "next"

    @property
    def previous(self) -> Path:
        return self.folder / "previous"

    def create(self) -> None:
        keep_out_of_git(self.folder)

    def put_in_place(self) -> None:
        """Make `next` the target. After a stop at any point, calling it again finishes the work."""
        if not self.next.exists():
            return
        try:
            if self.target.exists():
                self.target.rename(self.previous)
            self.next.rename(self.target)
        except OSError as error:
            raise BadInput(
                f"{self.target}: cannot be replaced ({error.strerror}). Nothing is lost. Close any program "
                "that has it open, then run the command again."
            ) from error

    def discard(self) -> None:
        """Delete the staging folder, with its `.gitignore` last."""
        if not self.folder.exists():
            return
        for path in sorted(self.folder.iterdir(), key=lambda path: path.name == GITIGNORE):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        self.folder.rmdir()


@dataclass
class OutputFolder:
    """A folder of pages and pictures. Each is written as it is made, so that few are in memory at once."""

    path: Path
    digests: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, data: bytes) -> str:
        # A review has thousands of pictures, and waiting for each takes longer than making it.
        with atomic_file(self.path / name, sync=not name.endswith(".png")) as handle:
            handle.write(data)
        self.digests[name] = digest_bytes(data)
        return name

    def add_picture(self, png: bytes) -> str:
        """Write a picture, and return its name.

        It is named by content, so that a folder unzipped over an older one cannot show the wrong pixels.
        """
        name = f"images/{digest_bytes(png)[:24]}.png"
        return name if name in self.digests else self.add(name, png)


@contextmanager
def output_folder(project: Project, output: Path, kind: str) -> Iterator[OutputFolder]:
    """Give a folder that takes the place of `output` when the block ends without an error.

    It replaces nothing but an earlier, unchanged folder of the same `kind`.
    """
    target = output.resolve()
    prefix = f".{target.name}.staging-"
    for folder_left in target.parent.glob(f"{glob.escape(prefix)}*"):
        # One without `previous` may belong to a command that is still running.
        if (killed := Staging(folder_left, target)).previous.exists():
            _finish(killed)
    _check_output(project, output, kind)
    staging = Staging(target.parent / (prefix + secrets.token_hex(8)), target)
    folder = OutputFolder(staging.next)
    try:
        staging.create()
        folder.add(GITIGNORE, b"*\n")
        yield folder
        folder.add(_listing(kind), sums_bytes(folder.digests))
        _check_output(project, output, kind)
        staging.put_in_place()
    finally:
        _finish(staging)


def _finish(staging: Staging) -> None:
    """Complete a replacement that stopped between its two renames, and only then delete what is staged."""
    if staging.previous.exists() and not staging.target.exists():
        staging.put_in_place()
    with suppress(OSError):
        staging.discard()


def _listing(kind: str) -> str:
    return f"images/{kind}.sha256"


def _check_output(project: Project, output: Path, kind: str) -> None:
    listing = _listing(kind)
    kept = (project.settled_build.parent, project.gates, project.private, project.cache)
    if any(output.resolve().is_relative_to(folder.resolve()) for folder in kept):
        raise BadInput(f"{output}: sgh-build keeps its own files in that folder. Choose another.")
    if not output.exists():
        return
    if not output.is_dir():
        raise BadInput(f"{output}: this is a file. Name a new folder.")
    if not (output / listing).is_file():
        if any(children(output)):
            raise BadInput(f"{output}: this folder holds files, and is no {kind}. Name a new folder.")
        return
    digests = parse_sums(read_bytes(output / listing, limit=MAX_BYTES), str(output / listing))
    present = list_files(output)
    if foreign := [
        name for name, path in present.items() if name != listing and digests.get(name) != digest_file(path)
    ]:
        raise BadInput(
            f"{output}: a new {kind} would delete {counted(len(foreign), 'file')} that someone added or "
            f"changed: {listed(foreign)}. Move them, or name a new folder."
        )
