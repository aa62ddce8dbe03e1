"""The cache on disk: results by key, and files by content. Whatever is damaged counts as absent."""

import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import digest_bytes, digest_file
from sgh_build.base.files.png import encode_png, pixel_digest
from sgh_build.base.files.writing import TEMPORARY_PREFIX, atomic_file, keep_out_of_git, write_atomic
from sgh_build.base.values import Model
from sgh_build.parts.interfaces import Arrays, ManyArrays
from sgh_build.pipeline.array_files import ArraysOnDisk, write_arrays
from sgh_build.study.records.step_results import StoredImage

FILES, RESULTS = "files", "results"
DIGESTS = "file-digests"
"""The key of the entry that remembers input files' digests."""
UNREPEATABLE = "made-"
"""Starts the key of an image that its generator may never give again. Such an entry is never deleted."""
BUNDLE = "bundle-"
"""Starts the key of an entry that holds many results, a line each. A file for each would be too slow."""

_DIGEST = re.compile(rb"[0-9a-f]{64}")


class StoredArrays(Model):
    """Fitted state in the store: a stretch of one of its files. It never enters the lock."""

    kind: Literal["arrays"] = "arrays"
    file: str
    start: int
    size: int


@dataclass(frozen=True)
class Store:
    """A folder of entries, each sealed with a digest of its key and content, and the files they name."""

    folder: Path

    def file(self, sha256: str) -> Path:
        return self.folder / FILES / sha256

    def entry(self, key: str) -> Path:
        return self.folder / RESULTS / key

    def read(self, key: str) -> bytes | None:
        try:
            seal, _, data = self.entry(key).read_bytes().partition(b"\n")
        except OSError:
            return None
        return data if seal == _seal(key, data) else None

    def files_named(self, key: str) -> set[Path]:
        """Where each file that an entry draws on would be, whichever release wrote the entry."""
        data = self.read(key) if key != DIGESTS else None
        return set(map(self.file, digests_in(data or b"")))

    def write(self, key: str, data: bytes) -> None:
        write_atomic(self.entry(key), _seal(key, data) + b"\n" + data)

    def bundles(self) -> Iterator[tuple[str, dict[str, bytes]]]:
        """Yield each sound bundle's key with its results by name, the newest last."""
        for path in sorted((self.folder / RESULTS).glob(f"{BUNDLE}*"), key=_time_written):
            lines = (line.partition(b" ") for line in (self.read(path.name) or b"").splitlines())
            yield path.name, {name.decode(): data for name, _, data in lines}

    def add_bundle(self, results: Mapping[str, bytes]) -> str:
        """Store some results, each a line of JSON under a name without spaces, and return the key."""
        data = b"\n".join(name.encode() + b" " + result for name, result in results.items())
        self.write(key := BUNDLE + digest_bytes(data), data)
        return key

    def add(self, data: bytes) -> str:
        with self._adding(sha256 := digest_bytes(data)):
            write_atomic(self.file(sha256), data)
        return sha256

    def add_image(self, pixels: NDArray[np.uint8], um_per_px: float | None) -> StoredImage:
        return StoredImage(
            file_sha256=self.add(encode_png(pixels, um_per_px)), pixel_sha256=pixel_digest(pixels)
        )

    def add_arrays(self, each: Iterable[ManyArrays]) -> list[StoredArrays]:
        """Store several sets of arrays in one file. Each array is written before the next is asked for."""
        keep_out_of_git(self.folder, [FILES, RESULTS])
        unnamed = self.file(TEMPORARY_PREFIX + secrets.token_hex(8))
        try:
            with atomic_file(unnamed) as file:
                stretches = [_write(file, arrays) for arrays in each]
            with self._adding(sha256 := digest_file(unnamed)):
                unnamed.replace(self.file(sha256))
        finally:
            unnamed.unlink(missing_ok=True)
        return [StoredArrays(file=sha256, start=start, size=size) for start, size in stretches]

    def arrays(self, stored: StoredArrays | None) -> Arrays:
        return ArraysOnDisk(str(self.file(stored.file)), stored.start, stored.size) if stored else {}

    @contextmanager
    def _adding(self, sha256: str) -> Iterator[None]:
        keep_out_of_git(self.folder, [FILES, RESULTS])  # Pictures and indexes of the references come here.
        try:
            yield
        except (BadInput, PermissionError):
            # Windows cannot replace a file that another task is reading, and it may be this very content.
            if not self.file(sha256).is_file() or digest_file(self.file(sha256)) != sha256:
                raise


def digests_in(data: bytes) -> set[str]:
    """Return every SHA-256 that is written out in some bytes."""
    return {digest.decode() for digest in set(_DIGEST.findall(data))}


def _write(file: BinaryIO, arrays: ManyArrays) -> tuple[int, int]:
    return write_arrays(file, arrays.items() if isinstance(arrays, Mapping) else arrays)


def _time_written(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return 0


def _seal(key: str, data: bytes) -> bytes:
    return digest_bytes(key.encode() + data).encode()
