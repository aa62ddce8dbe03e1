"""The canonical PNG, and the operations on pixels whose results are recorded."""

import hashlib
import struct
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from sgh_build.base.errors import BadInput

Pixels = NDArray[np.uint8]

MAX_PIXELS = 80_000_000
"""240 MB as RGB, and nearly ten canvases of 4096×2048."""

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_GREY, _RGB = 0, 2
_FILTER_UP = 2
_METRE = 1
_ZLIB_START = b"\x78"
"""Deflate with the full window. libdeflate would not hold a stream to a smaller one, as other readers do."""
_FIRST_BYTES = 1024
_BAND_ROWS = 16
_HASHED_ROWS = 64


class Raster(NamedTuple):
    """The size and depth of an image."""

    width: int
    height: int
    channels: int
    bits: int

    @classmethod
    def of(cls, pixels: NDArray[Any]) -> "Raster":
        """Describe H×W×3 uint8, or H×W uint8 or uint16. Raise `ValueError` for any other array."""
        is_rgb = pixels.dtype == np.uint8 and pixels.shape[2:] == (3,)
        is_grey = pixels.dtype in (np.uint8, np.uint16) and pixels.ndim == 2
        if not (is_rgb or is_grey) or not pixels.size:
            raise ValueError(
                f"expected H×W×3 uint8, or H×W uint8 or uint16, got {pixels.dtype} of shape {pixels.shape}"
            )
        return cls(pixels.shape[1], pixels.shape[0], 3 if is_rgb else 1, 8 * pixels.itemsize)

    @property
    def png_header(self) -> bytes:
        """The content of the IHDR chunk."""
        colour = _RGB if self.channels == 3 else _GREY
        return struct.pack(">IIBBBBB", self.width, self.height, self.bits, colour, 0, 0, 0)


def check_pixel_count(width: int, height: int, subject: str, *, way_out: str) -> None:
    if width * height > MAX_PIXELS:
        raise BadInput(f"{subject} {width}×{height} pixels, over the limit of {MAX_PIXELS:,}. {way_out}")


def pixel_digest(rgb: NDArray[Any]) -> str:
    """Return the SHA-256 of the shape as text (`2048x4096x3` and a line feed) and the samples row by row."""
    digest = hashlib.sha256(("x".join(map(str, rgb.shape)) + "\n").encode())
    for top in range(0, len(rgb), _HASHED_ROWS):  # A view is copied in pieces that fit the CPU's cache.
        digest.update(np.ascontiguousarray(rgb[top : top + _HASHED_ROWS]).data)
    return digest.hexdigest()


def rescale(rgb: Pixels, from_um_per_px: float, to_um_per_px: float) -> Pixels:
    """Return the same tissue at another scale. Equal scales give back the array itself."""
    factor = from_um_per_px / to_um_per_px
    height, width = (max(1, round(side * factor)) for side in rgb.shape[:2])
    check_pixel_count(
        width,
        height,
        f"Taking an image from {from_um_per_px:g} to {to_um_per_px:g} µm/px would give",
        way_out="Check its um_per_px, or cut it into smaller fields.",
    )
    return resize(rgb, width, height)


def resize(rgb: Pixels, width: int, height: int) -> Pixels:
    """Resample by Lanczos with antialiasing. Pillow does it in integers, so the CPU cannot change a pixel."""
    if rgb.shape[:2] == (height, width):
        return rgb
    return np.array(PIL.Image.fromarray(rgb).resize((width, height), PIL.Image.Resampling.LANCZOS))


def on_white(with_alpha: Pixels) -> Pixels:
    """Composite H×W×(C+1) with straight alpha onto white, the colour of a slide with nothing on it."""
    colour, alpha = with_alpha[..., :-1], with_alpha[..., -1:]
    if alpha.min() == 255:
        return np.ascontiguousarray(colour)
    ink = (255 - colour).astype(np.uint16) * alpha
    return np.asarray(255 - (ink + 127) // 255, np.uint8)


def encode_png(pixels: NDArray[Any], um_per_px: float | None, xmp: bytes = b"") -> bytes:
    """Encode a `Raster` as a PNG with the pixels, the scale and XMP block if given, and nothing else."""
    chunks = [(b"IHDR", Raster.of(pixels).png_header)]
    if um_per_px is not None:
        chunks.append((b"pHYs", scale_chunk(um_per_px)))
    if xmp:
        chunks.append((b"iTXt", xmp_chunk(xmp)))
    samples = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    chunks += [(b"IDAT", _compressed(samples.reshape(len(pixels), -1).view(np.uint8))), (b"IEND", b"")]
    return b"".join([SIGNATURE, *(piece for kind, body in chunks for piece in _framed(kind, body))])


def is_canonical_png(data: bytes, rgb: Pixels) -> bool:
    """Whether `data` is what `encode_png` gives for these pixels, at any scale."""
    return [chunk for chunk in png_chunks(data) if chunk[0] != "pHYs"] == png_chunks(encode_png(rgb, None))


def canonical_pixels(chunks: list[tuple[str, bytes]], raster: Raster) -> Pixels | None:
    """Decode a PNG of this 8-bit `raster`, stored as `encode_png` does. Return None for any other.

    It takes half the time of libpng. The caller must have made sure that no other chunk changes the pixels.
    """
    stored = [chunk for chunk in chunks if chunk[0] in ("IHDR", "IDAT")]
    if len(stored) != 2 or not chunks[0] == stored[0] == ("IHDR", raster.png_header):
        return None
    kind, stream = stored[1]
    if kind != "IDAT" or not stream.startswith(_ZLIB_START) or raster.width * raster.height > MAX_PIXELS:
        return None
    filtered = np.empty((raster.height, 1 + raster.width * raster.channels), np.uint8)
    try:
        # Other writers' files show it at once, by the first row's filter.
        if zlib.decompressobj().decompress(stream[:_FIRST_BYTES], 1) not in (b"", bytes([_FILTER_UP])):
            return None
        size = len(imagecodecs.deflate_decode(stream, out=filtered.reshape(-1).data))
    except (imagecodecs.DeflateError, zlib.error):
        return None
    if size != filtered.size or (filtered[:, 0] != _FILTER_UP).any():
        return None
    rows = _unfiltered(filtered)
    return rows.reshape(raster.height, raster.width, 3) if raster.channels == 3 else rows


def scale_chunk(um_per_px: float) -> bytes:
    """Return the content of the pHYs chunk that states a scale."""
    per_metre = round(1e6 / um_per_px)
    return struct.pack(">IIB", per_metre, per_metre, _METRE)


def xmp_chunk(xmp: bytes) -> bytes:
    """Return the content of the iTXt chunk that holds an XMP block: uncompressed, and with no language."""
    return b"XML:com.adobe.xmp" + bytes(5) + xmp


def _compressed(rows: Pixels) -> bytes:
    """Compress with one filter at libdeflate's fastest level: a tenth of the usual time, 7% more bytes."""
    filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = _FILTER_UP
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    return bytes(imagecodecs.deflate_encode(filtered.tobytes(), level=1))


def _unfiltered(filtered: Pixels) -> Pixels:
    """Sum the rows downward and close them up over their filter bytes, in the same memory.

    It sums within each band of rows, and then across bands. `np.cumsum` is far slower.
    """
    for row in range(1, _BAND_ROWS):
        filtered[row::_BAND_ROWS] += filtered[row - 1 : -1 : _BAND_ROWS]
    rows = filtered.reshape(-1)[: -len(filtered)].reshape(len(filtered), -1)
    for top in range(0, len(rows), _BAND_ROWS):
        rows[top : top + _BAND_ROWS] = filtered[top : top + _BAND_ROWS, 1:] + (rows[top - 1] if top else 0)
    return rows


def _crc(kind: bytes, body: bytes) -> bytes:
    return int(imagecodecs.deflate_crc32(body, imagecodecs.deflate_crc32(kind))).to_bytes(4)


def _framed(kind: bytes, body: bytes) -> Iterator[bytes]:
    yield struct.pack(">I4s", len(body), kind)
    yield body
    yield _crc(kind, body)


def png_chunks(data: bytes, name: str = "the image") -> list[tuple[str, bytes]]:
    """Return each chunk's type and content. Refuse damage, and trailing bytes, which could hide data."""
    if not data.startswith(SIGNATURE):
        raise BadInput(f"{name}: this is not a PNG file. Get an unaltered copy.")
    chunks: list[tuple[str, bytes]] = []
    start = len(SIGNATURE)
    while not chunks or chunks[-1][0] != "IEND":
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if end > len(data):
            raise BadInput(f"{name}: this PNG is cut short. Get a complete copy.")
        kind, body = data[start + 4 : start + 8], data[start + 8 : end - 4]
        if not kind.isalpha() or _crc(kind, body) != data[end - 4 : end]:
            raise BadInput(f"{name}: this PNG is damaged at byte {start:,}. Get an unaltered copy.")
        chunks.append((kind.decode(), body))
        start = end
    if start < len(data):
        raise BadInput(f"{name}: {len(data) - start:,} bytes follow the end of this PNG. Save it again.")
    return chunks
