"""Replacing a folder, which no one rename can do, so that a stop at any point loses nothing.

The new folder is made as `next` in a staging folder beside its target, and the old one moves there as
`previous`. Either may hold real pixels, so git passes over the staging folder for as long as it holds any.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from sgh_build.errors import BadInput
from sgh_build.files.ignoring import GITIGNORE, keep_out_of_git


@dataclass(frozen=True)
class Staging:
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
