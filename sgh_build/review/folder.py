"""The folder that is sent to a signer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sgh_build.output import PATIENTS, Folder, output_folder
from sgh_build.project import Project

__all__ = ["PAGE", "PATIENTS", "Folder", "new_folder"]

PAGE = "index.html"

_NOTICE = f"""Unzip this whole folder, then open {PAGE} in a web browser. It needs no internet.

{PATIENTS}
"""


@contextmanager
def new_folder(project: Project, output: Path) -> Iterator[Folder]:
    with output_folder(project, output, "review") as folder:
        folder.add("READ ME FIRST.txt", _NOTICE.encode())
        yield folder
