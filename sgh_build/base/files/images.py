"""Image files to upright 8-bit RGB, with the scale that they state and a record of what was changed."""

import io
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
import tifffile
from numpy.typing import NDArray
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import (
    IMAGEDESCRIPTION,
    RESOLUTION_UNIT,
    X_RESOLUTION,
    Y_RESOLUTION,
    TiffImageFile,
)
from PIL.WebPImagePlugin import WebPImageFile

from sgh_build.base.errors import BadInput
from sgh_build.base.files import png
from sgh_build.base.files.find_images import FOLDER_SUFFIXES, RAW_SUFFIXES, SLIDE_SUFFIXES, suffix_of
from sgh_build.base.files.png import MAX_PIXELS, Pixels, check_pixel_count, on_white
from sgh_build.base.files.reading import MIB, open_file, read_bytes
from sgh_build.base.values import UM_PER_UNIT, plausible_scale

_TIFF_UNITS = {2: "inch", 3: "centimeter"}
_TIFF_DEFAULT_UNIT = 2
_APERIO = re.compile(r"Aperio.*\|MPP = ([0-9]*\.?[0-9]+)", re.DOTALL)
_IMAGEJ_MICRONS = re.compile(r"ImageJ=.*\nunit=(?:microns?|um|µm|\\u00B5m)$", re.DOTALL | re.MULTILINE)

COLOUR_POLICY = "stored values are taken as sRGB; embedded colour profiles and gamma are never applied"
"""For real and synthetic images alike. Applying profiles would tie pixel digests to a library version."""

ALPHA_ON_WHITE = "alpha composited on white"
MAX_BYTES = 1024 * MIB

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LFS_POINTER = b"version https://git-lfs"
_SLIDE = "this is a whole slide. Cut fields from it with `sgh-build references extract`, and use those."
# A slide's label, overview and thumbnail come among its first pages.
_PAGES_COMPARED = 16

# Opened by class, since `PIL.Image.open` has a pixel limit of its own, which it reports as a warning.
_FORMATS: dict[tuple[bytes, ...], type[ImageFile]] = {
    (png.SIGNATURE,): PngImageFile,
    (b"\xff\xd8\xff",): JpegImageFile,
    (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"): Jpeg2KImageFile,
    _TIFF: TiffImageFile,
    (b"RIFF",): WebPImageFile,
    (b"BM",): BmpImageFile,
}
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I;16", "I;16B")
_CONVERTED_MODES = {"1": "L", "P": "RGBA", "PA": "RGBA", "RGBX": "RGB", "YCbCr": "RGB"}
_UPRIGHT: dict[int, Callable[[NDArray[Any]], NDArray[Any]]] = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: np.rot90(pixels, -1),
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: np.rot90,
}
_BRIGHTEST_12_BIT = 4095 >> 8
_SEPARATE_PLANES = 2
_WHITE_IS_ZERO = 0

# libpng remarks on colour profiles and interlacing, which change nothing here, would reach standard error.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@dataclass(frozen=True, eq=False)
class DecodedImage:
    rgb: Pixels
    """H×W×3, C-contiguous."""
    um_per_px: float | None
    """The scale that the file states, if it is plausible for a microscope."""
    conversions: tuple[str, ...]
    """What was done to the stored samples. Empty for plain 8-bit RGB."""


def read_image(path: Path) -> DecodedImage:
    return decode_image(image_bytes(path), str(path))


def image_bytes(path: Path) -> bytes:
    """An image file's content, unless `file_problem` finds one."""
    if problem := file_problem(path):
        raise BadInput(f"{path}: {problem}")
    return read_bytes(path, limit=MAX_BYTES)


def file_problem(path: Path) -> str | None:
    """Why a file is no image to read, as far as its name, size and first bytes tell. Slides are gigabytes."""
    suffix = suffix_of(path.name)
    if suffix in FOLDER_SUFFIXES and path.is_dir():
        return "a Zarr or N5 image is not read. Export its fields as 8-bit RGB PNG."
    try:
        with open_file(path) as file:
            head, size = file.read(len(_LFS_POINTER)), path.stat().st_size
    except BadInput as error:
        return str(error).removeprefix(f"{path}: ")
    if head in (b"", _LFS_POINTER):
        return _not_an_image(head)
    # Many such files would open as their thumbnail or label. Aperio's first page is the scan itself.
    if suffix in SLIDE_SUFFIXES - {".svs"} or (size > MAX_BYTES and head.startswith(_TIFF)):
        return _SLIDE
    if suffix in RAW_SUFFIXES:
        return "a camera's raw file is not read. Export it as an 8-bit RGB PNG."
    return None


def decode_image(data: bytes, name: str) -> DecodedImage:
    """Decode PNG, JPEG, JPEG 2000, TIFF, WebP or BMP, by content. `name` stands for it in messages."""
    with _opened(data, name) as file:
        orientation = _orientation(file)
        conversions = ["palette expanded to RGB"] if file.mode in ("P", "PA") else []
        if "icc_profile" in file.info:
            conversions.append("embedded colour profile not applied")
        samples = np.atleast_3d(_samples(file, data, name))
        if samples.itemsize == 2 or _is_16_bit_tiff(file):
            samples = _high_bytes(samples, name)
            conversions.append("16-bit samples reduced to their high byte")
        if samples.shape[2] in (2, 4):
            if samples[..., -1].min() < 255:
                conversions.append(ALPHA_ON_WHITE)
            samples = on_white(samples)
        if samples.shape[2] == 1:
            samples = samples.repeat(3, axis=2)
            conversions.append("grey expanded to RGB")
        if orientation:
            conversions.append(f"EXIF orientation {orientation} applied")
        return DecodedImage(_upright(samples, file, orientation), stated_scale(file), tuple(conversions))


def read_label_map(path: Path) -> Pixels:
    """H×W class numbers: a grey image's values, or a palette image's indices."""
    with _opened(image_bytes(path), str(path)) as file:
        orientation = _orientation(file)
        labels = np.array(file)
        if file.mode == "RGB" and (labels == labels[..., :1]).all():
            labels = labels[..., 0]
        if labels.ndim != 2 or labels.dtype.kind == "f" or labels.min() < 0 or labels.max() > 255:
            raise BadInput(
                f"{path}: a label map holds one class number from 0 to 255 in each pixel. "
                "Save it as an 8-bit grey or palette PNG."
            )
        return _upright(labels.astype(np.uint8), file, orientation)


@contextmanager
def _opened(data: bytes, name: str) -> Iterator[ImageFile]:
    reader = next((reader for starts, reader in _FORMATS.items() if data.startswith(starts)), None)
    if reader is None:
        raise BadInput(f"{name}: {_not_an_image(data)}")
    try:
        if reader is TiffImageFile:
            _refuse_slide(data, name)
        with reader(io.BytesIO(data)) as file:
            way_out = "Cut it into fields; `sgh-build references extract` does that for whole slides."
            check_pixel_count(*file.size, f"{name}: has", way_out=way_out)
            _refuse_stack(file, name)
            yield file
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # the decoders raise a dozen unrelated types on a damaged file
        if suffix_of(name) in SLIDE_SUFFIXES:
            raise BadInput(f"{name}: {_SLIDE}") from error
        raise BadInput(
            f"{name}: this {reader.format} image is damaged, cut short or of an unusual kind ({error}). "
            "Copy it again, or export it as an 8-bit RGB PNG."
        ) from error


def _not_an_image(data: bytes) -> str:
    if not data:
        return "this file is empty. Copy or make it again."
    if data.startswith(_LFS_POINTER):
        return "this is a Git LFS pointer, not the image. Run: git lfs pull"
    if data.startswith(b"\x89PNG"):
        return "this PNG had its line ends converted like text. Mark it as binary, and copy it again."
    return "this is not a PNG, JPEG, JPEG 2000, TIFF, WebP or BMP image. Export it as an 8-bit RGB PNG."


def _refuse_slide(data: bytes, name: str) -> None:
    """Only a TIFF's first page is read, so it must be the image itself, and no scan of a whole slide."""
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        pages = [
            (page.imagewidth * page.imagelength, page.is_tiled)
            for page in (stored.aspage() for stored in islice(file.pages, _PAGES_COMPARED))
        ]
    size, is_tiled = pages[0]
    larger_are_tiled = [tiled for other, tiled in pages if other > size]
    if any(larger_are_tiled) or (is_tiled and size > MAX_PIXELS):
        raise BadInput(f"{name}: {_SLIDE}")
    # A tiled region of a scan may be smaller than the photograph of its slide that follows.
    if larger_are_tiled and not is_tiled:
        raise BadInput(f"{name}: its first page is only a preview. Export the image as an 8-bit RGB PNG.")


def _refuse_stack(file: ImageFile, name: str) -> None:
    """A smaller second page is a thumbnail or a pyramid's level. One of the same size may be a channel."""
    if not getattr(file, "is_animated", False):
        return
    if isinstance(file, TiffImageFile):
        size = file.size
        file.seek(1)
        is_stack = file.size == size
        file.seek(0)
        if not is_stack:
            return
    raise BadInput(f"{name}: holds several frames or channels as pages. Export one as an 8-bit RGB PNG.")


def _orientation(file: ImageFile) -> int | None:
    # The base class's method, because PNG's own decodes the whole image in search of a late EXIF chunk.
    orientation = PIL.Image.Image.getexif(file).get(Tag.Orientation)
    return orientation if orientation in _UPRIGHT else None


def _upright(pixels: Pixels, file: ImageFile, orientation: int | None) -> Pixels:
    if orientation and not isinstance(file, TiffImageFile):  # Pillow turns a TIFF as it loads it
        pixels = _UPRIGHT[orientation](pixels)
    return np.ascontiguousarray(pixels)


def _samples(file: ImageFile, data: bytes, name: str) -> NDArray[Any]:
    """Grey or RGB, with or without alpha, in 8 or 16 bits."""
    if isinstance(file, PngImageFile):
        return imagecodecs.png_decode(data)
    if _is_misread_by_pillow(file):
        raise BadInput(f"{name}: 16-bit planar or inverted TIFF is not read. Export it as an 8-bit RGB PNG.")
    if file.mode in _PLAIN_MODES:
        return np.array(file)
    if file.mode in _CONVERTED_MODES:
        return np.array(file.convert(_CONVERTED_MODES[file.mode]))
    kind = {"F": "floating-point", "I": "signed or 32-bit"}.get(file.mode, file.mode)
    raise BadInput(f"{name}: {kind} samples have no single meaning as RGB. Export it as an 8-bit RGB PNG.")


def _is_16_bit_tiff(file: ImageFile) -> bool:
    """Pillow has already reduced such a file's colour samples to their high bytes."""
    return isinstance(file, TiffImageFile) and 16 in file.tag_v2.get(Tag.BitsPerSample, ())


def _is_misread_by_pillow(file: ImageFile) -> bool:
    """It decodes these without complaint, to the wrong pixels."""
    if not (isinstance(file, TiffImageFile) and _is_16_bit_tiff(file)):
        return False
    is_planar = file.tag_v2.get(Tag.PlanarConfiguration) == _SEPARATE_PLANES and len(file.getbands()) > 1
    return is_planar or file.tag_v2.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO


def _high_bytes(samples: NDArray[Any], name: str) -> Pixels:
    high = (samples >> 8).astype(np.uint8) if samples.itemsize == 2 else samples
    if high[..., : 3 if high.shape[2] > 2 else 1].max() <= _BRIGHTEST_12_BIT:
        raise BadInput(
            f"{name}: this 16-bit image uses 12 bits or fewer, so it would be read as nearly black. "
            "Export it with 8 bits, or scaled to the full 16."
        )
    return high


def stated_scale(image: ImageFile) -> float | None:
    """Micrometres per pixel, if the file states a value that a microscope could have given."""
    try:
        if isinstance(image, TiffImageFile):
            return _tiff_scale(image)
        across, down = image.info["dpi"]
        return plausible_scale(UM_PER_UNIT["inch"] / float(across), UM_PER_UNIT["inch"] / float(down))
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None  # absent, zero or nonsense: the pixels are still good


def _tiff_scale(image: TiffImageFile) -> float | None:
    tags = image.tag_v2
    description = str(tags.get(IMAGEDESCRIPTION, ""))
    if aperio := _APERIO.match(description):
        return plausible_scale(float(aperio[1]), float(aperio[1]))
    if _IMAGEJ_MICRONS.match(description):
        unit = "micron"
    else:
        unit = _TIFF_UNITS[tags.get(RESOLUTION_UNIT, _TIFF_DEFAULT_UNIT)]
    length = UM_PER_UNIT[unit]
    return plausible_scale(length / float(tags[X_RESOLUTION]), length / float(tags[Y_RESOLUTION]))
