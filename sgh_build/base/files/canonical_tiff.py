"""The canonical TIFF: one page of losslessly compressed pixels, with the scale and at most an XMP block.

The header is written here, so that no library's version, name or date reaches the bytes.
"""

import struct
from fractions import Fraction
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from sgh_build.base.files.png import Raster

_START = b"II*\0\x08\0\0\0"
_BYTE, _SHORT, _LONG, _RATIONAL = 1, 3, 4, 5
_SIZES = {_BYTE: 1, _SHORT: 2, _LONG: 4, _RATIONAL: 8}
_DEFLATE, _HORIZONTAL_DIFFERENCES, _CENTIMETRE = 8, 2, 3
_BLACK_IS_ZERO, _RGB = 1, 2
# At the smallest scale, a larger one would take the numerator past 32 bits.
_LARGEST_DENOMINATOR = 4000


def encode_tiff(pixels: NDArray[Any], um_per_px: float, xmp: bytes = b"") -> bytes:
    """Encode H×W×3 uint8, or H×W uint8 or uint16, as a TIFF of one Deflate strip."""
    raster = Raster.of(pixels)
    differences = pixels.astype(pixels.dtype.newbyteorder("<"))
    np.subtract(pixels[:, 1:], pixels[:, :-1], out=differences[:, 1:])
    strip = bytes(imagecodecs.deflate_encode(differences.tobytes(), level=1))
    return _header(raster, um_per_px, xmp, len(strip)) + strip


def is_canonical_tiff(data: bytes, raster: Raster, um_per_px: float, xmp: bytes = b"") -> bool:
    """Return whether all of `data` but its compressed pixels is what `encode_tiff` writes."""
    strip_bytes = len(data) - len(_header(raster, um_per_px, xmp, 0))
    return strip_bytes > 0 and data.startswith(_header(raster, um_per_px, xmp, strip_bytes))


def _header(raster: Raster, um_per_px: float, xmp: bytes, strip_bytes: int) -> bytes:
    """Return everything that comes before the strip."""
    length = len(_directory(_tags(raster, um_per_px, xmp, 0, 0)))
    return _directory(_tags(raster, um_per_px, xmp, length, strip_bytes))


def _tags(
    raster: Raster, um_per_px: float, xmp: bytes, strip_start: int, strip_bytes: int
) -> dict[int, tuple[int, bytes]]:
    """Return the type and the packed values of each tag, by its number in TIFF 6.0."""

    def shorts(*values: int) -> tuple[int, bytes]:
        return _SHORT, struct.pack(f"<{len(values)}H", *values)

    def long(value: int) -> tuple[int, bytes]:
        return _LONG, struct.pack("<I", value)

    per_centimetre = (10_000 / Fraction(str(um_per_px))).limit_denominator(_LARGEST_DENOMINATOR)
    resolution = _RATIONAL, struct.pack("<II", *per_centimetre.as_integer_ratio())
    return {
        256: long(raster.width),
        257: long(raster.height),
        258: shorts(*[raster.bits] * raster.channels),
        259: shorts(_DEFLATE),
        262: shorts(_RGB if raster.channels == 3 else _BLACK_IS_ZERO),
        273: long(strip_start),
        277: shorts(raster.channels),
        278: long(raster.height),  # rows in a strip
        279: long(strip_bytes),
        282: resolution,
        283: resolution,
        296: shorts(_CENTIMETRE),
        317: shorts(_HORIZONTAL_DIFFERENCES),
    } | ({700: (_BYTE, xmp)} if xmp else {})


def _directory(tags: dict[int, tuple[int, bytes]]) -> bytes:
    """Return the file's start and its only directory, followed by the values too long for an entry."""
    entries, overflow = [], b""
    overflow_start = len(_START) + 2 + 12 * len(tags) + 4
    for number, (kind, values) in tags.items():
        field = values
        if len(values) > 4:
            field = struct.pack("<I", overflow_start + len(overflow))
            overflow += values + bytes(len(values) % 2)  # Offsets must be even.
        entries.append(struct.pack("<HHI4s", number, kind, len(values) // _SIZES[kind], field))
    return b"".join([_START, struct.pack("<H", len(tags)), *entries, bytes(4), overflow])
