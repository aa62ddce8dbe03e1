"""A folder of pages and pictures. It appears whole, and replaces nothing but an earlier one of its kind."""

import glob
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sgh_build.errors import BadInput
from sgh_build.files.atomic import write_atomic
from sgh_build.files.digests import digest_bytes, digest_file
from sgh_build.files.ignoring import GITIGNORE
from sgh_build.files.reading import read_bytes
from sgh_build.files.staging import Staging
from sgh_build.files.sums import MAX_BYTES, list_files, parse_sums, sums_bytes
from sgh_build.project import Project
from sgh_build.values import counted

PATIENTS = (
    "This folder holds real patients' tissue. Give it only to people who may see that, and never publish it."
)


@dataclass
class Folder:
    """Files are written as they are made, so that few pictures are in memory at once."""

    path: Path
    digests: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, data: bytes) -> str:
        write_atomic(self.path / name, data)
        self.digests[name] = digest_bytes(data)
        return name

    def add_picture(self, png: bytes) -> str:
        """Named by content, so that a folder unzipped over an older one cannot show the wrong pixels."""
        name = f"images/{digest_bytes(png)[:24]}.png"
        return name if name in self.digests else self.add(name, png)


@contextmanager
def output_folder(project: Project, output: Path, kind: str) -> Iterator[Folder]:
    """A folder that takes the place of `output` when the block ends without an error."""
    target = output.resolve()
    prefix = f".{target.name}.staging-"
    for folder_left in target.parent.glob(f"{glob.escape(prefix)}*"):
        # One without `previous` may belong to a command that is still running.
        if (killed := Staging(folder_left, target)).previous.exists():
            _finish(killed)
    _check_output(project, output, kind)
    staging = Staging(target.parent / (prefix + secrets.token_hex(8)), target)
    folder = Folder(staging.next)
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
        if any(output.iterdir()):
            raise BadInput(f"{output}: this folder holds files, and is no {kind}. Name a new folder.")
        return
    listed = parse_sums(read_bytes(output / listing, limit=MAX_BYTES), str(output / listing))
    present = list_files(output)
    if foreign := [it for it in present if it != listing and listed.get(it) != digest_file(present[it])]:
        raise BadInput(
            f"{output}: a new {kind} would delete {counted(len(foreign), 'file')} that someone added or "
            f"changed: {', '.join(foreign)}. Move them, or name a new folder."
        )
