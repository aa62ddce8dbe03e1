"""A slide's levels behind one interface: OpenSlide for scanners' formats, and tifffile for other TIFF."""

import mmap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Protocol

import numpy as np
import openslide
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from sgh_build.base.errors import BadInput
from sgh_build.base.files.find_images import format_of, suffix_of
from sgh_build.base.files.images import is_tiff, placeholder_problem
from sgh_build.base.files.png import Pixels, on_white
from sgh_build.base.files.reading import MIB, open_file
from sgh_build.base.files.samples import decoding, to_rgb, white_level
from sgh_build.base.files.tiff import STACK, TiffImage, first_pages, pixel_count, stated_colour_space
from sgh_build.slides.companions import missing_companions

_PLAIN_TIFF_VENDORS = (None, "generic-tiff", "aperio")
"""OpenSlide's names for files whose largest page is the whole slide. Others place their tiles or regions."""
_OPENSLIDE_CODECS = (
    COMPRESSION.NONE,
    COMPRESSION.LZW,
    COMPRESSION.JPEG,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
    COMPRESSION.PACKBITS,
)
_APERIO_CODECS = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB)
_FALSE_COLOURS = (
    "its JPEG tiles are in another colour space than its tag says (YCbCr and RGB), so OpenSlide would give "
    "false colours. Export it as OME-TIFF."
)
# Tags as they are stored beside compressed frames: little-endian, with their types.
_DICOM_RGB = b"\x28\0\x04\0CS\x04\0RGB"
_DICOM_FRAMES = b"\xe0\x7f\x10\0OB\0\0\xff\xff\xff\xff"
_FINGERPRINT_BYTES = 64 * MIB
_WINDOWS_ACROSS, _WINDOW = 4, 512
"""The range of wide samples is judged in a grid of windows of this side, on the smallest level."""


class Pyramid(Protocol):
    size: tuple[int, int]
    """Width and height of the largest level."""
    downsamples: Sequence[float]
    """Of each level, from the largest."""
    pixel_size: tuple[float, float]
    """In µm across and down, as stated. NaN if it is not."""
    objective_power: float
    has_colour_profile: bool
    plain: TiffImage | None
    """The image that is read, if it is a TIFF's largest page. The file may hold others."""

    def fingerprint(self) -> str | None:
        """Return what is equal for two copies of one scan, or None if that would take long."""

    def read(self, x: int, y: int, level: int, size: tuple[int, int]) -> Pixels:
        """Return RGB of `size` pixels of a level, from a corner in pixels of the largest level."""


class _OpenSlidePyramid:
    def __init__(self, path: Path, handle: openslide.OpenSlide, plain: TiffImage | None) -> None:
        self._path, self._handle, self.plain = path, handle, plain
        self.size = handle.dimensions
        self.downsamples: Sequence[float] = handle.level_downsamples
        across, down, self.objective_power = (
            float(handle.properties.get(f"openslide.{name}", "nan"))  # OpenSlide has parsed these
            for name in ("mpp-x", "mpp-y", "objective-power")
        )
        # OpenSlide reads neither OME-XML nor ImageJ's units.
        self.pixel_size = plain.metadata.pixel_size() if plain else (across, down)
        self.has_colour_profile = "openslide.icc-size" in handle.properties

    def fingerprint(self) -> str | None:
        return self._handle.properties.get(openslide.PROPERTY_NAME_QUICKHASH1)

    def read(self, x: int, y: int, level: int, size: tuple[int, int]) -> Pixels:
        try:
            # What was never scanned is transparent, and must read as empty glass.
            return on_white(np.asarray(self._handle.read_region((x, y), level, size)))
        except openslide.OpenSlideError as error:
            problem = f"{self._path}: this slide is damaged or cut short ({error}). Copy it again."
            raise BadInput(*missing_companions(self._path) or [problem]) from error


class _TiffPyramid:
    def __init__(self, path: Path, image: TiffImage) -> None:
        self._path = path
        self.plain: TiffImage | None = image
        self._levels = sorted([image, *image.reduced_levels()], key=lambda level: -level.width)
        self.size = image.width, image.height
        self.downsamples: Sequence[float] = [
            (image.width / level.width + image.height / level.height) / 2 for level in self._levels
        ]
        self.pixel_size = image.metadata.pixel_size()
        self.objective_power = image.metadata.objective_power()
        self.has_colour_profile = "InterColorProfile" in image.page.tags

    def fingerprint(self) -> str | None:
        return self._levels[-1].digest(limit=_FINGERPRINT_BYTES)

    @cached_property
    def _white(self) -> float | None:
        """One value for the whole slide, so that a dark field is not taken for one with fewer bits."""
        level = self._levels[-1]
        if level.page.dtype == np.uint8:
            return None
        windows = [level.read(*place) for place in product(_windows(level.height), _windows(level.width))]
        return white_level(replace(windows[0], values=np.concatenate([part.values for part in windows])))

    def read(self, x: int, y: int, level: int, size: tuple[int, int]) -> Pixels:
        image, (width, height) = self._levels[level], size
        # A level's sides are rounded, so a box at the slide's edge may overhang it by a pixel.
        left = min(round(x / self.downsamples[level]), image.width - 1)
        top = min(round(y / self.downsamples[level]), image.height - 1)
        rows, columns = range(image.height)[top : top + height], range(image.width)[left : left + width]
        with decoding(self._path, "slide"):
            rgb, _ = to_rgb(image.read(rows, columns), self._white)
        return np.pad(rgb, ((0, height - len(rows)), (0, width - len(columns)), (0, 0)), "edge")


def _windows(side: int) -> list[range]:
    length = min(_WINDOW, -(-side // _WINDOWS_ACROSS))
    starts = ((side - length) * number // (_WINDOWS_ACROSS - 1) for number in range(_WINDOWS_ACROSS))
    return [range(start, start + length) for start in starts]


@contextmanager
def open_pyramid(path: Path) -> Iterator[Pyramid]:
    """Open a slide with the library that reads it truly. Raises `BadInput` with the cause if none does."""
    if problem := placeholder_problem(path):
        raise BadInput(f"{path}: {problem}")
    with ExitStack() as stack:
        yield _pyramid(path, stack)


def _pyramid(path: Path, stack: ExitStack) -> Pyramid:
    vendor = openslide.OpenSlide.detect_format(path)
    # An Olympus .vsi is a TIFF of previews. Hamamatsu's offsets overflow, and only look cut short.
    if is_tiff(path) and vendor != "hamamatsu" and suffix_of(path.name) != ".vsi":
        with decoding(path, "slide"):
            if image := _scan(stack.enter_context(TiffFile(path)), vendor):
                if _suits_openslide(image, vendor):
                    with suppress(openslide.OpenSlideError):  # It gives up over any odd page, even a label.
                        return _OpenSlidePyramid(path, stack.enter_context(openslide.OpenSlide(path)), image)
                return _TiffPyramid(path, image)
    handle = stack.enter_context(_open_slide(path, vendor))
    if vendor == "dicom":
        with decoding(path, "slide"):
            _check_dicom_colours(path)
    return _OpenSlidePyramid(path, handle, None)


def _check_dicom_colours(path: Path) -> None:
    """Bio-Formats tags YCbCr frames as RGB in DICOM too."""
    with open_file(path) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        frames = data.find(_DICOM_FRAMES)
        if frames < 0 or data.find(_DICOM_RGB, 0, frames) < 0:
            return
        # The first item lists offsets, and the second is a frame. Each starts with its tag and its length.
        offsets = frames + len(_DICOM_FRAMES) + 8
        start = offsets + int.from_bytes(data[offsets - 4 : offsets], "little") + 8
        frame = data[start : start + MIB]
    if format_of(frame) == "JPEG" and stated_colour_space(frame) == PHOTOMETRIC.YCBCR:
        raise BadInput(_FALSE_COLOURS)


def _scan(file: TiffFile, vendor: str | None) -> TiffImage | None:
    """Check the largest page, and return its image if that is the whole slide."""
    image = TiffImage.at(file, max(first_pages(file), key=lambda page: (page.is_tiled, pixel_count(page))))
    if vendor not in _PLAIN_TIFF_VENDORS:
        if image.contradicts_its_tag:
            raise BadInput(_FALSE_COLOURS)
        return None
    # Pages of RGB are planes of focus, and the first will do. A grey one may be a single channel.
    if image.page.samplesperpixel == 1 and image.is_stack:
        raise BadInput(STACK)
    return image


def _suits_openslide(image: TiffImage, vendor: str | None) -> bool:
    """Whether OpenSlide reads this TIFF's true colours, and finds its levels."""
    page = image.page
    is_rgb = page.photometric == PHOTOMETRIC.RGB and EXTRASAMPLE.UNSPECIFIED not in page.extrasamples
    is_jpeg = page.compression == COMPRESSION.JPEG and page.samplesperpixel == 3
    return (
        vendor is not None
        and page.index == 0
        and not page.subifds
        and page.compression in _OPENSLIDE_CODECS + (_APERIO_CODECS if vendor == "aperio" else ())
        and (is_rgb or is_jpeg)
        and page.dtype == np.uint8
        and (page.bitspersample, page.shaped[0]) == (8, 1)
        and page.tags.valueof("Orientation", 1) == 1
        and not image.contradicts_its_tag
    )


def _open_slide(path: Path, vendor: str | None) -> openslide.OpenSlide:
    try:
        return openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        problem = (
            f"OpenSlide knows this as a slide of the kind '{vendor}', but cannot open it ({error}). If its "
            "scanner's viewer opens it, export it as OME-TIFF. If not, copy it again."
            if vendor
            else "OpenSlide does not know this as a whole slide. Export it as OME-TIFF, with its scanner's "
            "software or QuPath, or, if it is a single field, list it in the references table as it is."
        )
        raise BadInput(*missing_companions(path) or [f"{path}: {problem}"]) from error
