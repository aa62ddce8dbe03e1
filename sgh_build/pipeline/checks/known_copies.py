"""The project's append-only list of confirmed copies, so that a copy stays one without its reference."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import webencodings

from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.reading import MIB, decode_text, read_bytes
from sgh_build.base.project import Project
from sgh_build.study.loading import Study
from sgh_build.study.records.lock import LockHead, read_lock_head

_MAX_BYTES = 256 * MIB
_HEADER = (
    "# Images that hold a reference's pixels: the digest of their own pixels, and that reference.\n"
    "# sgh-build only ever adds lines. Keep this file with the project, in git too.\n"
)
_ENTRY = re.compile(r"([0-9a-f]{64})\s+(.+)")


@dataclass
class KnownCopies:
    references: dict[str, str] = field(default_factory=dict)
    """By the pixel digest of a copy: the reference that it was first found in."""
    file: Path | None = None
    """Where further copies are written down. An audit has none."""

    @classmethod
    def of(cls, study: Study) -> Self:
        """Read the project's list, and add what its last build and the manifests that it extends know."""
        project = study.project
        known = cls(read_known_copies(project.known_copies), project.known_copies)
        known.add(inherited_copies(study))
        with suppress(BadInput):
            recorded = read_lock_head(LockHead, project.lock).known_copies
            known.add(recorded)
        return known

    def add(self, copies: Mapping[str, str]) -> None:
        new = {
            digest: " ".join(reference.split())
            for digest, reference in sorted(copies.items())
            if digest not in self.references
        }
        if new and self.file:
            _append(self.file, "".join(f"{digest}  {reference}\n" for digest, reference in new.items()))
        self.references |= new


def inherited_copies(study: Study) -> dict[str, str]:
    """Those on the lists beside the manifests that a study extends, which may lie in other folders."""
    lists = dict.fromkeys(Project(manifest).known_copies for manifest in study.extended)
    return {digest: source for path in lists for digest, source in read_known_copies(path).items()}


def read_known_copies(path: Path) -> dict[str, str]:
    """The reference of each copy, by its pixel digest. A project without the file knows of none."""
    if not path.exists():
        return {}
    way_out = "Restore the file from git or a backup."
    text = decode_text(read_bytes(path, limit=_MAX_BYTES), str(path), way_out=way_out)
    copies: dict[str, str] = {}
    problems = Problems()
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if entry := _ENTRY.fullmatch(line):
            copies.setdefault(entry[1], entry[2])
        elif line and not line.startswith("#"):
            problems.append(f"{path}:{number}: expected a digest and a reference's name. {way_out}")
    problems.raise_any()
    return copies


def _append(path: Path, lines: str) -> None:
    """One write in append mode, so that builds of two manifests cannot lose each other's lines."""
    try:
        with path.open("ab+") as file:
            file.seek(0)
            text, saved_as = webencodings.decode(file.read(), "utf-8")  # An editor may have made it UTF-16.
            start = "" if text.endswith("\n") else "\n" if text else _HEADER
            file.write(webencodings.encode(start + lines, saved_as))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise BadInput(f"{path}: a copy was found, and cannot be written down ({error.strerror}).") from error
