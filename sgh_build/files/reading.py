"""Bytes and text from a user's file, with the system's refusals put into plain words."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from sgh_build.errors import BadInput

MIB = 2**20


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
    """The whole file, or a refusal before any of it is read if it has more than `limit` bytes."""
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
    """UTF-8, with or without a byte-order mark. Other encodings can only be guessed, so they are refused."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}:{line}: this is not UTF-8 text. {way_out}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadInput(f"{name}:{line}: this is not UTF-8 text (it holds null bytes). {way_out}")
    return text
