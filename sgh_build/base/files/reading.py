"""Reading a user's files, whichever system named and saved them."""

import hashlib
import os
import re
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import TypeAlias

import webencodings

from sgh_build.base.errors import BadInput

MIB = 2**20

AnyPath: TypeAlias = str | os.PathLike[str]
"""A path as a caller of the public functions may give it."""

WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
"""The file names that Windows keeps for its devices, with any ending."""

_CLUTTER = frozenset({".ds_store", "__macosx", "desktop.ini", "thumbs.db"})


@contextmanager
def open_file(path: Path) -> Iterator[BufferedReader]:
    """Open a regular file. A pipe or a device is refused, since reading it might never end."""
    if "\0" in str(path):
        raise BadInput(f"{str(path)!r}: a path cannot hold a null character. Correct the path.")
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "a pipe or a device"
            raise BadInput(f"{path}: this is {kind}. Name a file.")
        with path.open("rb") as handle:
            yield handle
    except (FileNotFoundError, NotADirectoryError) as error:
        raise BadInput(f"{path}: no such file. Check the path and its spelling.") from error
    except OSError as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: OSError) -> BadInput:
    return BadInput(f"{path}: cannot be read ({error.strerror}). Check the path and its permissions.")


def read_bytes(path: Path, *, limit: int) -> bytes:
    """Return a whole file. One of more than `limit` bytes is refused before any of it is read."""
    with open_file(path) as handle:
        check_size(path.stat().st_size, str(path), limit=limit)
        return handle.read()


def check_size(size: int, name: str, *, limit: int) -> None:
    if size > limit:
        raise BadInput(
            f"{name}: {size:,} bytes is over the limit of {limit // MIB:,} MiB for this kind of file. "
            "Check that it is the right file, or split it."
        )


def decode_text(data: bytes, name: str, *, way_out: str) -> str:
    """Decode UTF-8, or the UTF-16 that a byte-order mark declares. Other encodings could only be guessed."""
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise BadInput(f"{name}:{line}: this is not {error.encoding.upper()} text. {way_out}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadInput(f"{name}:{line}: this is not UTF-8 text (it holds null bytes). {way_out}")
    return text


def nfc(text: str) -> str:
    """Compose accents: macOS stores `é` as two code points, and most other systems as one."""
    return unicodedata.normalize("NFC", text)


def loose_name(name: str) -> str:
    """Return what names share that differ only in letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", nfc(name)).casefold()


def path_from(folder: Path, path: Path) -> str:
    """Return the POSIX path that leads from `folder` to `path`. It is absolute if no other can."""
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    except ValueError:  # They are on different drives of Windows.
        return path.resolve().as_posix()


def relative_path(cell: str) -> str:
    """Normalise a path from a table or a manifest: `/` between names, NFC, and no `./` or doubled `/`."""
    path = nfc(cell).replace("\\", "/")
    if "./" not in path and "//" not in path[1:]:
        return path
    root = path[: len(path) - len(path.lstrip("/"))][:2]
    return root + "/".join(part for part in path.split("/") if part not in ("", "."))


def portable_name(text: str) -> str:
    """Return a part of a file name for any text. No two texts share one, even if letter case is ignored."""
    plain = re.sub(r"[^a-z0-9_.-]+|^[._-]", "_", text.lower())[:100]
    return plain if plain == text else f"{plain}+{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def portable_stem(text: str) -> str:
    """Return a `portable_name` that may start a file's name, which `con` or `aux.1` may not on Windows."""
    name = portable_name(text)
    return f"_{name}" if WINDOWS_DEVICE.fullmatch(name) else name


def locate(folder: Path, relative: str) -> Path:
    """Return the file at `relative`, however the disk spells its accents, or else where it would be."""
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
    if "/" in name:
        return any(map(is_clutter, name.split("/")))
    return name.startswith("._") or name.lower() in _CLUTTER


def children(folder: Path) -> Iterator[Path]:
    """Yield a folder's entries in the order of their NFC names, clutter aside."""
    return (folder / entry.name for entry in folder_entries(folder))


def folder_entries(folder: AnyPath) -> list[os.DirEntry[str]]:
    """Return what `children` gives as the system lists it, which spares a `Path` and a `stat` for each."""
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not is_clutter(entry.name)]
    except OSError as error:
        raise unreadable(Path(folder), error) from error
    return sorted(entries, key=lambda entry: (nfc(entry.name), entry.name))
