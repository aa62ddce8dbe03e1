"""File names as different systems spell them, and the files that those systems leave behind."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from sgh_build.files.reading import unreadable

_CLUTTER = frozenset({".ds_store", "__macosx", "thumbs.db"})


def nfc(text: str) -> str:
    """One spelling for accents: macOS stores `é` as two code points, and most other systems as one."""
    return unicodedata.normalize("NFC", text)


def relative_path(cell: str) -> str:
    """A path from a table or a manifest in one spelling: `/` between names, NFC, no `./` or doubled `/`."""
    path = nfc(cell).replace("\\", "/")
    if "./" not in path and "//" not in path[1:]:
        return path
    root = path[: len(path) - len(path.lstrip("/"))][:2]
    return root + "/".join(part for part in path.split("/") if part not in ("", "."))


def portable_name(text: str) -> str:
    """A file name for any text, which differs from every other's even where letter case is ignored."""
    plain = re.sub(r"[^a-z0-9_.-]+|^[._-]", "_", text.lower())[:100]
    return plain if plain == text else f"{plain}+{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def locate(folder: Path, relative: str) -> Path:
    """The file at `relative`, however the disk spells its accents. If there is none, where it would be."""
    path = folder / relative
    if relative.isascii() or os.path.lexists(path):
        return path
    found = folder
    for part in Path(relative).parts:
        found = _child(found, part)
    return found


def _child(folder: Path, name: str) -> Path:
    for spelling in (name, unicodedata.normalize("NFD", name)):
        if os.path.lexists(folder / spelling):
            return folder / spelling
    try:
        return min(child for child in folder.iterdir() if nfc(child.name) == nfc(name))
    except (OSError, ValueError):
        return folder / name


def is_clutter(name: str) -> bool:
    """Whether a name, or a POSIX path, is something that Finder or Explorer made unasked."""
    return any(part.startswith("._") or part.lower() in _CLUTTER for part in name.split("/"))


def children(folder: Path) -> Iterator[Path]:
    """A folder's entries in the order of their NFC names, clutter aside."""
    try:
        entries = sorted(folder.iterdir(), key=lambda path: (nfc(path.name), path.name))
    except OSError as error:
        raise unreadable(folder, error) from error
    return (entry for entry in entries if not is_clutter(entry.name))
