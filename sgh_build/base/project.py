"""Where things are in a user's folder."""

from dataclasses import dataclass
from pathlib import Path

SUMS = "SHA256SUMS"
REAL = "real/"
"""The part of a build that holds real pixels. It stays out of git, so the sums leave it out too."""


@dataclass(frozen=True)
class Project:
    """The paths that follow from a manifest's own.

    A new build replaces the lock and the build folder, which no one rename can do. It is staged beside
    them, and counts from the moment that its staged lock exists. `lock` and `build` follow that, so a
    reader finds a whole build wherever a writer was stopped.
    """

    manifest: Path

    @property
    def folder(self) -> Path:
        return self.manifest.parent

    @property
    def lock(self) -> Path:
        return self.staged_lock if self.staged_lock.exists() else self.settled_lock

    @property
    def build(self) -> Path:
        is_staged = self.staged_lock.exists() and self.staged_build.exists()
        return self.staged_build if is_staged else self.settled_build

    @property
    def settled_lock(self) -> Path:
        return self.folder / f"{self.manifest.stem}.lock.json"

    @property
    def settled_build(self) -> Path:
        return self.folder / "build" / self.manifest.stem

    @property
    def staging(self) -> Path:
        return self.folder / "build" / f".{self.manifest.stem}.staging"

    @property
    def staged_lock(self) -> Path:
        return self.staging / "lock.json"

    @property
    def staged_build(self) -> Path:
        return self.staging / "next"

    @property
    def gates(self) -> Path:
        return self.folder / "gates"

    @property
    def pending_gates(self) -> Path:
        return self.folder / "PENDING_HUMAN_GATES.md"

    @property
    def known_copies(self) -> Path:
        return self.folder / "KNOWN_COPIES.txt"

    @property
    def private(self) -> Path:
        return self.folder / "private"

    @property
    def cache(self) -> Path:
        return self.folder / ".sgh-cache"

    def name_of(self, build_file: str) -> str:
        """Return the path of a file of the build as reports name it: relative to the project's folder."""
        return f"build/{self.manifest.stem}/{build_file}"
