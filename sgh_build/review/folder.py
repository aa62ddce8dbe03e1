"""The folder that is sent to a signer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sgh_build.output import Folder, output_folder
from sgh_build.project import Project

PAGE = "index.html"

_HOW_TO_OPEN = f"Unzip this whole folder, then open {PAGE} in a web browser. It needs no internet."


@contextmanager
def new_folder(project: Project, output: Path, warning: str) -> Iterator[Folder]:
    with output_folder(project, output, "review") as folder:
        folder.add("READ ME FIRST.txt", f"{_HOW_TO_OPEN}\n\n{warning}\n".encode())
        yield folder
