"""Reading a project as it was at a git revision."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sgh_build.errors import BadInput, CannotRun
from sgh_build.manifest.layers import Fetch


@contextmanager
def at_revision(file: Path, revision: str) -> Iterator[Fetch]:
    """Files that git shows as changed come from the revision. All others are read where they lie."""
    root = Path(os.fsdecode(_git(file.parent, "rev-parse", "--show-toplevel")).strip()).resolve()
    commit = (
        _git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    )
    fields = os.fsdecode(_git(root, "diff", "--name-status", "--no-renames", "-z", commit, "--")).split("\0")
    changed = dict(zip(fields[1::2], fields[::2], strict=False))
    _git(root, "cat-file", "-e", f"{commit}:{file.resolve().relative_to(root).as_posix()}")
    with TemporaryDirectory(prefix="sgh-revision-") as scratch:

        def fetch(path: Path) -> Path:
            real = path.resolve()
            name = real.relative_to(root).as_posix() if real.is_relative_to(root) else ""
            if name not in changed:
                return path
            copy = Path(scratch, name)
            if changed[name] != "A" and not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(_git(root, "cat-file", "--filters", f"{commit}:{name}"))
            return copy

        yield fetch


def _git(folder: Path, *arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except FileNotFoundError as error:
        if not folder.is_dir():
            raise BadInput(f"{folder}: no such folder. Check the path.") from error
        raise CannotRun("--rev needs git. Install it, for example with: apt install git") from error
    if done.returncode:
        raise BadInput(f"--rev: git says: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
