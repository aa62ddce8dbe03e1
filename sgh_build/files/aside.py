"""Keeping a copy of a file that is about to be replaced, and that no command could make again."""

import shutil
from pathlib import Path, PurePosixPath

from sgh_build.files.atomic import atomic_file
from sgh_build.files.digests import digest_file
from sgh_build.files.ignoring import keep_out_of_git
from sgh_build.files.reading import open_file
from sgh_build.project import Project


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
