"""Finds what a record means by a donor or a parent, which a script may have named from another folder."""

import posixpath
from collections.abc import Iterable

from sgh_build.files.names import nfc, relative_path


class Finder:
    def __init__(self, files: Iterable[tuple[str, str]]) -> None:
        """`files` holds each id with its path, which may be empty."""
        self._ids: set[str] = set()
        self._whole: dict[str, set[str]] = {}
        self._endings: dict[str, set[str]] = {}
        for name, file in files:
            self._ids.add(name)
            if endings := _endings(file):
                self._whole.setdefault(endings[0], set()).add(name)
                for ending in (*endings, posixpath.splitext(endings[-1])[0]):
                    self._endings.setdefault(ending, set()).add(name)

    def find(self, written: str) -> str | None:
        """The id itself, or that of the one file whose path ends in this one, or which this one ends in."""
        if nfc(written) in self._ids:
            return nfc(written)
        endings = _endings(written)
        tries = [*map(self._whole.get, endings), *map(self._endings.get, endings[:1])]
        found = next(filter(None, tries), set())
        return min(found) if len(found) == 1 else None


def _endings(path: str) -> list[str]:
    """The longest first."""
    parts = [part for part in relative_path(path).split("/") if part not in ("", "..")]
    return ["/".join(parts[start:]) for start in range(len(parts))]
