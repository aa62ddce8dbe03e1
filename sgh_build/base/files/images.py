"""Image files to upright 8-bit RGB, with the scale that they state and a record of what was changed."""

import io
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile
from tifffile import TiffFile

from sgh_build.base.errors import BadInput
from sgh_build.base.files import png, tiff
from sgh_build.base.files.find_images import (
    FOLDER_SUFFIXES,
    RAW_SUFFIXES,
    SLIDE_SUFFIXES,
    format_of,
    suffix_of,
)
from sgh_build.base.files.png import MAX_PIXELS, Pixels, check_pixel_count
from sgh_build.base.files.reading import MIB, open_file, read_bytes
from sgh_build.base.files.samples import (
    EXPORT,
    PALETTE_EXPANDED,
    PROFILE_NOT_APPLIED,
    UPRIGHT,
    Samples,
    decoding,
    to_labels,
    to_rgb,
)
from sgh_build.base.values import UM_PER_UNIT, plausible_scale

COLOUR_POLICY = "stored values are taken as sRGB; embedded colour profiles and gamma are never applied"
"""For real and synthetic images alike. Applying profiles would tie pixel digests to a library version."""

MAX_BYTES = 1024 * MIB

_LFS_POINTER = b"version https://git-lfs"
WHOLE_SLIDE = "this is a whole slide. Cut fields from it with `sgh-build references extract`, and use those."
_TOO_LARGE = "Cut it into fields; `sgh-build references extract` does that for slides and large TIFF files."

# Opened by class, since `PIL.Image.open` has a pixel limit of its own, which it reports as a warning.
_PILLOW_FORMATS: dict[str | None, type[ImageFile]] = {
    "PNG": PngImageFile,
    "JPEG": JpegImageFile,
    "JPEG 2000": Jpeg2KImageFile,
    "WebP": WebPImageFile,
    "BMP": BmpImageFile,
}
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I;16")
_CONVERTED_MODES = {"1": "L", "P": "RGBA", "PA": "RGBA"}
_EXIF_UNITS = {2: "inch", 3: "centimeter"}

_PNG_METADATA = (b"iCCP", b"iTXt", b"tEXt", b"zTXt")
_PNG_ORIENTATION_TEXTS = (b"exif\0", b"Raw profile type exif\0", b"XML:com.adobe.xmp\0\0")

# libpng remarks on colour profiles and interlacing, which change nothing here, would reach standard error.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


@dataclass(frozen=True, eq=False)
class DecodedImage:
    rgb: Pixels
    """H×W×3, C-contiguous."""
    um_per_px: float | None
    """The scale that the file states, if it is plausible for a microscope."""
    conversions: tuple[str, ...]
    """What was done to the stored samples. Empty for plain 8-bit RGB."""
    white_is_zero: bool = False
    """Whether it is stored inverted, so that its numbers and its look disagree."""


def read_image(path: Path) -> DecodedImage:
    return decode_image(image_bytes(path), str(path))


def image_bytes(path: Path) -> bytes:
    """An image file's content, unless `file_problem` finds one."""
    if problem := file_problem(path):
        raise BadInput(f"{path}: {problem}")
    return read_bytes(path, limit=MAX_BYTES)


def file_problem(path: Path) -> str | None:
    """Why a file is no image to read, as far as its name, size and first bytes tell. Slides are gigabytes."""
    if problem := placeholder_problem(path):
        return problem
    suffix = suffix_of(path.name)
    # Many such files would open as their thumbnail or label. Aperio's first page is the scan itself.
    if suffix in SLIDE_SUFFIXES - {".svs"} or (path.stat().st_size > MAX_BYTES and is_tiff(path)):
        return WHOLE_SLIDE
    if suffix in RAW_SUFFIXES:
        return f"a camera's raw file is not read. {EXPORT}"
    return None


def placeholder_problem(path: Path) -> str | None:
    """Why a path holds no content to read: it is absent, a folder, empty, or a pointer of Git LFS."""
    if suffix_of(path.name) in FOLDER_SUFFIXES and path.is_dir():
        return "a Zarr or N5 image is not read. Export it as OME-TIFF, or its fields as 8-bit RGB PNG."
    try:
        with open_file(path) as file:
            head = file.read(len(_LFS_POINTER))
    except BadInput as error:
        return str(error).removeprefix(f"{path}: ")
    return _not_an_image(head) if head in (b"", _LFS_POINTER) else None


def is_tiff(path: Path) -> bool:
    with open_file(path) as file:
        return format_of(file.read(4)) == "TIFF"


def decode_image(data: bytes, name: str) -> DecodedImage:
    """Decode PNG, JPEG, JPEG 2000, TIFF, WebP or BMP, by content. `name` stands for it in messages."""
    with decoding(name, f"{format_of(data)} image"):
        samples = _samples(data, keep_indices=False)
        rgb, conversions = to_rgb(samples)
    if samples.orientation != 1:
        conversions += (f"EXIF orientation {samples.orientation} applied",)
    return DecodedImage(_upright(rgb, samples), samples.um_per_px, conversions, samples.white_is_zero)


def read_label_map(path: Path) -> Pixels:
    """H×W class numbers: a grey image's values, or a palette image's indices."""
    return decode_mask(image_bytes(path), str(path), largest=255)


def decode_mask(data: bytes, name: str, *, largest: int = 65_535) -> NDArray[Any]:
    """Return H×W class numbers, as uint16 if any needs it: an instance mask numbers each nucleus."""
    with decoding(name, f"{format_of(data)} image"):
        samples = _samples(data, keep_indices=True)
        return _upright(to_labels(samples, largest), samples)


def _upright(pixels: Pixels, samples: Samples) -> Pixels:
    return np.ascontiguousarray(UPRIGHT[samples.orientation](pixels))


def _samples(data: bytes, *, keep_indices: bool) -> Samples:
    if (kind := format_of(data)) == "TIFF":
        return _tiff_samples(data)
    if reader := _PILLOW_FORMATS.get(kind):
        return _pillow_samples(reader, data, keep_indices=keep_indices)
    raise BadInput(_not_an_image(data))


def _not_an_image(data: bytes) -> str:
    if not data:
        return "this file is empty. Copy or make it again."
    if data.startswith(_LFS_POINTER):
        return "this is a Git LFS pointer, not the image. Run: git lfs pull"
    if data.startswith(b"\x89PNG"):
        return "this PNG had its line ends converted like text. Mark it as binary, and copy it again."
    known = f"{kind} is not read: " if (kind := format_of(data)) else ""
    return (
        f"{known}this is not a PNG, JPEG, JPEG 2000, TIFF, WebP or BMP image. Export it as an 8-bit RGB PNG."
    )


def _tiff_samples(data: bytes) -> Samples:
    """Read the image at the first page, which must be no preview and no scan of a whole slide."""
    with TiffFile(io.BytesIO(data)) as file:
        first, *others = tiff.first_pages(file)
        larger = [page for page in others if tiff.pixel_count(page) > tiff.pixel_count(first)]
        if any(page.is_tiled for page in larger) or (first.is_tiled and tiff.pixel_count(first) > MAX_PIXELS):
            raise BadInput(WHOLE_SLIDE)
        # A tiled region of a scan may be smaller than the photograph of its slide that follows.
        if (larger and not first.is_tiled) or (first.is_reduced and first.is_dng):
            raise BadInput("its first page is only a preview. Export the image as an 8-bit RGB PNG.")
        check_pixel_count(first.imagewidth, first.imagelength, "has", way_out=_TOO_LARGE)
        image = tiff.TiffImage.at(file, first)
        if image.is_stack:
            raise BadInput(tiff.STACK)
        if image.has_other_scenes:
            raise BadInput(tiff.SCENES)
        return image.read(range(image.height), range(image.width))


def _pillow_samples(reader: type[ImageFile], data: bytes, *, keep_indices: bool) -> Samples:
    data, has_profile = _without_bulky_chunks(data) if reader is PngImageFile else (data, False)
    with reader(io.BytesIO(data)) as file:
        check_pixel_count(*file.size, "has", way_out=_TOO_LARGE)
        if getattr(file, "is_animated", False):
            raise BadInput(tiff.STACK)
        if file.mode not in (*_PLAIN_MODES, *_CONVERTED_MODES):
            raise BadInput(f"its colour space, {file.mode}, has no single meaning as RGB. {EXPORT}")
        exif = _exif(file)
        conversions = [PALETTE_EXPANDED] if file.mode in ("P", "PA") else []
        if has_profile or "icc_profile" in file.info:
            conversions.append(PROFILE_NOT_APPLIED)
        is_stored_form = keep_indices and file.mode in ("1", "L", "P")
        values, bits = (np.array(file), None) if is_stored_form else _colours(file, data)
        return Samples(
            values=np.atleast_3d(values),
            bits=bits,
            orientation=int(exif[Tag.Orientation]) if exif.get(Tag.Orientation) in UPRIGHT else 1,
            um_per_px=next(filter(None, _stated_scales(file, exif)), None),
            conversions=tuple(conversions),
        )


def _exif(file: ImageFile) -> PIL.Image.Exif:
    """Return the EXIF tags. Like a viewer, and like Pillow for JPEG, pass over a block that is no EXIF."""
    try:
        # The base class's method, because PNG's own decodes the whole image in search of a late EXIF chunk.
        return PIL.Image.Image.getexif(file)
    except (SyntaxError, ValueError):
        return PIL.Image.Exif()


def _colours(file: ImageFile, data: bytes) -> tuple[NDArray[Any], int | None]:
    """Return grey or RGB, with or without alpha, and the bits in use. Pillow would narrow wide samples."""
    if isinstance(file, PngImageFile):
        return _png_colours(file, data), None
    if isinstance(file, Jpeg2KImageFile) and (bits := _jpeg_2000_bits(data)) > 8:
        return imagecodecs.jpeg2k_decode(data), bits
    return np.array(
        file.convert(_CONVERTED_MODES[file.mode]) if file.mode in _CONVERTED_MODES else file
    ), None


def _png_colours(file: PngImageFile, data: bytes) -> NDArray[Any]:
    """Decode with libpng, or in half the time if the pixels are stored as `png.encode_png` does."""
    start = file.tile[0].offset
    is_one_chunk = data.startswith(b"IEND", start + int.from_bytes(data[start - 8 : start - 4]) + 8)
    if is_one_chunk and file.mode == "RGB" and "transparency" not in file.info:
        with suppress(BadInput):  # libpng decides what damage matters.
            pixels = png.canonical_pixels(png.png_chunks(data), png.Raster(*file.size, 3, 8))
            if pixels is not None:
                return pixels
    return imagecodecs.png_decode(data)


def _jpeg_2000_bits(data: bytes) -> int:
    """Return the depth of the first component, from the codestream's header."""
    return (data[data.index(tiff.JPEG_2000_CODESTREAM) + 42] & 0x7F) + 1


def _without_bulky_chunks(data: bytes) -> tuple[bytes, bool]:
    """Drop a PNG's profile and texts, whose size the decoders limit. Also return whether it had a profile."""
    kept, has_profile = [], False
    start = kept_from = len(png.SIGNATURE)
    while (kind := data[start + 4 : start + 8]).isalpha() and kind != b"IEND":
        end = start + 12 + int.from_bytes(data[start : start + 4])
        may_turn = end - start < MIB and data.startswith(_PNG_ORIENTATION_TEXTS, start + 8)
        if kind in _PNG_METADATA and not may_turn:
            kept.append(data[kept_from:start])
            kept_from, has_profile = end, has_profile or kind == b"iCCP"
        start = end
    return b"".join([png.SIGNATURE, *kept, data[kept_from:]]) if kept else data, has_profile


def _stated_scales(file: ImageFile, exif: PIL.Image.Exif) -> Iterator[float | None]:
    """Yield µm/px by the format's own header and then by EXIF, each if a microscope could have given it."""
    in_exif = exif.get(Tag.XResolution, 0), exif.get(Tag.YResolution, 0)
    exif_unit = _EXIF_UNITS.get(exif.get(Tag.ResolutionUnit, 2), "")
    for resolution, unit in ((file.info.get("dpi", ()), "inch"), (in_exif, exif_unit)):
        with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):  # absent, zero or nonsense
            across, down = (UM_PER_UNIT[unit] / float(pixels) for pixels in resolution)
            yield plausible_scale(across, down)
