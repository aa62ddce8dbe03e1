"""The zip around a package: the same files always give the same bytes, and reading has limits of size."""

import io
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import MIB, open_file
from sgh_build.study.manifest import MAX_MASKS
from sgh_build.study.shipping import MAX_IMAGES

NO_DATE = (1980, 1, 1, 0, 0, 0)
"""The earliest date that a zip can state."""

MAX_ENTRIES = (3 + MAX_MASKS) * MAX_IMAGES
"""Leaves room for the texts, and for what an archiver adds."""
MAX_ENTRY_BYTES = 1024 * MIB
MAX_EXPANSION = 4
FREE_EXPANSION_BYTES = 16 * MIB

_UNIX = 3
# What `zipfile` raises on damaged, encrypted or exotic input.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, OverflowError, RuntimeError)


def write_zip(handle: IO[bytes], names: Iterable[str], read: Callable[[str], bytes]) -> None:
    """Write a zip of the named files, sorted, with fixed dates and permissions.

    Nothing is compressed, since PNGs already are and since zlib's output differs between versions.
    """
    with zipfile.ZipFile(handle, "w") as archive:
        for name in sorted(names):
            archive.writestr(_plain_entry(name), read(name))


def is_as_written(path: Path, entries: Mapping[str, zipfile.ZipInfo]) -> bool:
    """Return whether every byte of a zip, outside these files' contents, is what `write_zip` gives for them.

    The contents are passed over, so `read_entry` must have held each to its size and its CRC.
    """
    expected = []
    with open_file(path) as handle:
        for name, found in sorted(entries.items()):
            entry = _plain_entry(name)
            entry.file_size = entry.compress_size = found.file_size
            entry.CRC, entry.header_offset = found.CRC, handle.tell()
            header = entry.FileHeader()
            if handle.read(len(header)) != header:
                return False
            handle.seek(found.file_size, io.SEEK_CUR)
            expected.append(entry)
        directory = _Tail(handle.tell())
        with zipfile.ZipFile(directory, "w") as archive:
            archive.filelist += expected
        return handle.read(len(directory.getvalue()) + 1) == directory.getvalue()


def _plain_entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, NO_DATE)
    entry.create_system = _UNIX
    entry.external_attr = (stat.S_IFREG | 0o644) << 16
    return entry


class _Tail(io.BytesIO):
    """The end of a file, from the offset `start`."""

    def __init__(self, start: int) -> None:
        super().__init__()
        self._start = start

    def tell(self) -> int:
        return self._start + super().tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._start + super().seek(offset - self._start if whence == io.SEEK_SET else offset, whence)


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a zip. Raise `BadInput`, before anything is unpacked, if it is damaged or too large."""
    with open_file(path) as handle:
        try:
            archive = zipfile.ZipFile(handle)
        except _ZIP_ERRORS as error:
            raise BadInput(f"{path}: this is not a whole zip ({error}). Get an unaltered copy.") from error
        with archive:
            sizes = [entry.file_size for entry in archive.infolist()]
            most = MAX_EXPANSION * path.stat().st_size + FREE_EXPANSION_BYTES
            if len(sizes) > MAX_ENTRIES or sum(sizes) > most or max(sizes, default=0) > MAX_ENTRY_BYTES:
                raise BadInput(
                    f"{path}: it unpacks to {len(sizes):,} files and {sum(sizes):,} bytes. The limits are "
                    f"{MAX_ENTRIES:,} files, {MAX_ENTRY_BYTES // MIB:,} MiB for each, and {most:,} bytes "
                    "for a zip of this size. No package is like that, so check that it is the right file."
                )
            yield archive


def read_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    """Read one file of a zip, up to the size that its entry states, whatever it would expand to."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise BadInput("it is compressed in a way that packages never are.")
    try:
        with archive.open(entry) as member:
            return member.read(entry.file_size)
    except _ZIP_ERRORS as error:
        raise BadInput(f"it cannot be unpacked ({error}).") from error
