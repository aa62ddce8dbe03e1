"""Named arrays as a stretch of a file. Many such stretches can share one file, and a large one is mapped.

A stretch holds the arrays' bytes, then a line of JSON with the type, shape and offset of each. NumPy's own
format takes a file and a slow header for each array, and a data set has a million arrays.
"""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

from sgh_build.base.files.reading import MIB
from sgh_build.parts.interfaces import Arrays

_ALIGNMENT = 64
_LENGTH_BYTES = 8
"""A stretch ends with the length of its JSON."""
_LARGE = 4 * MIB
# Windows can neither replace nor delete a mapped file, which would leave real pixels in a temporary folder.
_MAPS_FILES = sys.platform != "win32"


def write_arrays(file: BinaryIO, arrays: Iterable[tuple[str, NDArray[Any]]]) -> tuple[int, int]:
    """Add some arrays to a file, one at a time, and return the start and the size of their stretch."""
    start, layout = _aligned(file), {}
    for name, value in arrays:
        array = np.asarray(value, order="C")
        layout[name] = dtype_to_descr(array.dtype), array.shape, _aligned(file) - start
        file.write(array.reshape(-1).view(np.uint8).data)
        del value, array  # Freed before the next is made, since each may be large.
    text = json.dumps(layout).encode()
    file.write(text + len(text).to_bytes(_LENGTH_BYTES))
    return start, file.tell() - start


def _aligned(file: BinaryIO) -> int:
    file.write(bytes(-file.tell() % _ALIGNMENT))
    return file.tell()


@dataclass(frozen=True, eq=False)
class ArraysOnDisk(Mapping[str, NDArray[Any]]):
    """What `write_arrays` wrote. It holds no data itself, so that a part can keep any number of these."""

    path: str
    start: int
    size: int

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays())

    def __len__(self) -> int:
        return len(self._arrays())

    def _arrays(self) -> Arrays:
        return (_open_large if self.size >= _LARGE else _open_small)(self.path, self.start, self.size)


def _open(path: str, start: int, size: int) -> Arrays:
    with open(path, "rb") as file:  # noqa: PTH123 (a Path takes longer to make than a small stretch to read)
        if size >= _LARGE and _MAPS_FILES:
            data = np.memmap(file, mode="r", offset=start, shape=size).data
        else:
            file.seek(start)
            data = memoryview(file.read(size))
    length = int.from_bytes(data[-_LENGTH_BYTES:])
    layout = json.loads(bytes(data[-_LENGTH_BYTES - length : -_LENGTH_BYTES]))
    return {
        name: np.frombuffer(data, descr_to_dtype(kind), math.prod(shape), offset).reshape(shape)
        for name, (kind, shape, offset) in layout.items()
    }


# Apart, so that a walk through the references' descriptions does not close an index. A search needs two large
# stretches, its index and its table, and any more would keep the last screen's gigabyte in memory.
_open_small, _open_large = lru_cache(32)(_open), lru_cache(2)(_open)


def close_arrays() -> None:
    """Let go of the files that are open, so that deleting them frees their space."""
    _open_small.cache_clear()
    _open_large.cache_clear()
