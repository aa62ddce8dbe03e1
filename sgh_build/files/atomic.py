"""Writes that either finish or leave the old file as it was."""

import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sgh_build.errors import BadInput

TEMPORARY_PREFIX = ".sgh-partial-"
"""Only a process that was killed outright leaves a file of this name. It is safe to delete."""


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A handle whose content replaces `path` when the block ends without an error."""
    temporary = path.parent / (_prefix(path) + secrets.token_hex(8))
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"{path}: cannot be written, since it is a folder, pipe or device. Name a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        # Not `tempfile`, whose files only their owner may read.
        with temporary.open("xb") as handle:
            yield handle
            handle.flush()
            os.fsync(handle.fileno())
        temporary.replace(path)
    except OSError as error:
        raise BadInput(
            f"{path}: cannot be written ({error.strerror or error}). "
            "Check the path, its permissions and the free space, then run the command again."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_atomic(path: Path, data: bytes) -> None:
    with atomic_file(path) as handle:
        handle.write(data)


def discard_leftovers(path: Path) -> None:
    """Delete what killed writers of this file left. Nobody else may be writing it."""
    for leftover in path.parent.glob(f"{_prefix(path)}*"):
        leftover.unlink(missing_ok=True)


def _prefix(path: Path) -> str:
    return f"{TEMPORARY_PREFIX}{zlib.crc32(os.fsencode(path.name)):08x}-"
