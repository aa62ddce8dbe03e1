"""The cache on disk: results by key, and files by content. Whatever is damaged counts as absent."""

import io
import math
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import digest_bytes, digest_file
from sgh_build.base.files.png import encode_png, pixel_digest
from sgh_build.base.files.reading import MIB
from sgh_build.base.files.writing import keep_out_of_git, write_atomic
from sgh_build.base.values import Model
from sgh_build.parts.interfaces import Arrays
from sgh_build.study.records.step_results import StoredImage

FILES, RESULTS = "files", "results"
DIGESTS = "file-digests"
"""The key of the entry that remembers input files' digests."""
UNREPEATABLE = "made-"
"""Starts the key of an image that its generator may never give again. Such an entry is never deleted."""

# NumPy reads a header with `ast`, which raises SystemError in Python 3.11 if two threads are in it at once.
_PARSING = threading.Lock()

_DIGEST = re.compile(rb"[0-9a-f]{64}")
# A mapped file holds a descriptor open, and a study has thousands of small arrays. Windows can
# neither replace nor delete one, which would leave real pixels in a temporary folder.
_MAPPED_FROM = math.inf if sys.platform == "win32" else 4 * MIB


class ArrayFiles(Model):
    """Fitted state in the store: the digest of each array's file. It never enters the lock."""

    kind: Literal["arrays"] = "arrays"
    files: dict[str, str] = {}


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
        return {self.file(digest.decode()) for digest in _DIGEST.findall(data or b"")}

    def write(self, key: str, data: bytes) -> None:
        write_atomic(self.entry(key), _seal(key, data) + b"\n" + data)

    def add(self, data: bytes) -> str:
        sha256 = digest_bytes(data)
        keep_out_of_git(self.folder, [FILES, RESULTS])  # Pictures and indexes of the references come here.
        try:
            write_atomic(self.file(sha256), data)
        except BadInput:
            # Windows cannot replace a file that another task is reading, and it may be this very content.
            if not self.file(sha256).is_file() or digest_file(self.file(sha256)) != sha256:
                raise
        return sha256

    def add_image(self, pixels: NDArray[np.uint8], um_per_px: float | None) -> StoredImage:
        return StoredImage(
            file_sha256=self.add(encode_png(pixels, um_per_px)), pixel_sha256=pixel_digest(pixels)
        )

    def add_arrays(self, arrays: Arrays) -> ArrayFiles:
        files = {}
        for name, array in arrays.items():
            np.save(buffer := io.BytesIO(), array, allow_pickle=False)
            files[name] = self.add(buffer.getvalue())
        return ArrayFiles(files=files)

    def arrays(self, stored: ArrayFiles) -> Arrays:
        return _LazyArrays({name: self.file(sha256) for name, sha256 in stored.files.items()})


def _seal(key: str, data: bytes) -> bytes:
    return digest_bytes(key.encode() + data).encode()


class _LazyArrays(Mapping[str, NDArray[Any]]):
    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._paths = paths

    def __getitem__(self, name: str) -> NDArray[Any]:
        path = self._paths[name]
        mode: Literal["r"] | None = "r" if path.stat().st_size >= _MAPPED_FROM else None
        with _PARSING:
            array = np.asarray(np.load(path, mmap_mode=mode))
        array.flags.writeable = False
        return array

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)
