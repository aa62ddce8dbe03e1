"""TIFF through tifffile: which pages make up the image, and the samples of any part of it.

The messages of its refusals lack the file's name, which `samples.decoding` adds.
"""

import hashlib
import io
import logging
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, product
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage, TiffPages

from sgh_build.base.errors import BadInput
from sgh_build.base.files.png import MAX_PIXELS, Pixels, check_pixel_count
from sgh_build.base.files.reading import MIB
from sgh_build.base.files.samples import (
    EXPORT,
    PALETTE_EXPANDED,
    PROFILE_NOT_APPLIED,
    UPRIGHT,
    Place,
    Samples,
)
from sgh_build.base.files.tiff_metadata import TiffMetadata
from sgh_build.base.values import plausible_scale

JPEG_2000_CODESTREAM = b"\xff\x4f\xff\x51"
STACK = "holds several frames or channels as pages. Export one as 8-bit RGB."
SCENES = "holds several scans, of which only one would be read. Export each scene, or one plane, as a file."

# A slide's levels, label, overview and thumbnail come among its first pages.
_PAGES_READ = 32
_MAX_SAMPLE_BYTES = 1024 * MIB
_MAX_EXTRA_SAMPLES = 3
_LARGEST_PHOTOGRAPH = 16_000_000
"""In pixels. Scanners add photographs of the label and of the whole glass."""

_JPEG = (COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_JPEG_2000 = (33003, 33004, 33005, 34712)
_COLOUR_SAMPLES = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
}
_COLOUR_SPACES = {5: "CMYK", 8: "Lab", 9: "Lab", 10: "Lab", 32803: "a camera's raw mosaic"}
# The tags without which pixels or scale would be misread. tifffile passes over one that it cannot read.
_NEEDED_TAGS = frozenset({258, 270, 273, 279, 320, 324, 325, 338, 339, 347})

logging.getLogger("tifffile").addHandler(logging.NullHandler())


def first_pages(file: TiffFile) -> list[TiffPage]:
    """Return the pages among which the image is looked for."""
    if not (pages := [page.aspage() for page in islice(file.pages, _PAGES_READ)]):
        raise ValueError("it has no list of tags")
    return pages


def pixel_count(page: TiffPage) -> int:
    return page.imagewidth * page.imagelength


class TiffImage:
    """One image in an open TIFF: a page, or three pages of red, green and blue."""

    def __init__(self, planes: Sequence[TiffPage], metadata: TiffMetadata) -> None:
        self.page, self.metadata = planes[0], metadata
        self.width, self.height = self.page.imagewidth, self.page.imagelength
        if any((page.shape, page.dtype) != (self.page.shape, self.page.dtype) for page in planes):
            raise BadInput(f"its channels differ in size or depth. {EXPORT}")
        self._planes = [_PageReader(page) for page in planes]

    @classmethod
    def at(cls, file: TiffFile, page: TiffPage) -> "TiffImage":
        """Return the image that starts at a page, with the pages of its other channels."""
        metadata = TiffMetadata(file, page)
        indices = metadata.channel_pages() if page.samplesperpixel == 1 else []
        if indices and max(indices) >= len(file.pages):
            raise BadInput(f"holds three channels, but no page for each. {EXPORT}")
        return cls([file.pages[index].aspage() for index in indices] or [page], metadata)

    @property
    def is_stack(self) -> bool:
        """Whether the next page is another plane. A smaller one is a thumbnail or a pyramid's level."""
        after = max(plane.page.index for plane in self._planes) + 1
        return not self.page.is_svs and any(
            (page.imagewidth, page.imagelength) == (self.width, self.height)
            and not (page.is_reduced or page.is_mask)
            for page in first_pages(self.page.parent)[after : after + 1]
        )

    @property
    def has_other_scenes(self) -> bool:
        """Whether another page is a scan of its own, rather than a level, a thumbnail or a photograph."""
        own = {plane.page.index for plane in self._planes}
        return not self.page.is_svs and any(
            self._is_scene(page)
            for page in first_pages(self.page.parent)
            if not (page.index in own or page.is_reduced or page.is_mask)
        )

    def _is_scene(self, page: TiffPage) -> bool:
        scale = plausible_scale(*TiffMetadata(page.parent, page).pixel_size())
        has_same_scale = scale is not None and scale == plausible_scale(*self.metadata.pixel_size())
        if self._is_level([page] * len(self._planes)):
            # A level may repeat the tags of the largest page, but OME-XML gives each image its own scale.
            return has_same_scale and page.parent.is_ome
        return has_same_scale or pixel_count(page) > _LARGEST_PHOTOGRAPH

    @property
    def contradicts_its_tag(self) -> bool:
        """Whether its JPEG data are YCbCr where the tag says RGB, or the reverse."""
        space = self._planes[0].jpeg_colour_space
        return space is not None and space != self.page.photometric

    def reduced_levels(self) -> list["TiffImage"]:
        """Return the smaller copies of the image: those in SubIFDs, or else tiled pages marked as such."""
        levels: list[Sequence[TiffPage]]
        if self.page.subifds:
            below = ([page.aspage() for page in TiffPages(plane.page)] for plane in self._planes)
            levels = list(zip(*below, strict=False))
        else:
            later = first_pages(self.page.parent)[self.page.index + 1 :]
            levels = [[page] for page in later if page.is_tiled and (page.is_reduced or page.is_svs)]
        return [TiffImage(planes, self.metadata) for planes in levels if self._is_level(planes)]

    def _is_level(self, planes: Sequence[TiffPage]) -> bool:
        page = planes[0]
        skew = abs(page.imagewidth * self.height - page.imagelength * self.width)
        return (
            page.imagewidth < self.width
            and skew <= self.width + self.height  # each side is rounded by up to a pixel
            and (len(planes), page.samplesperpixel) == (len(self._planes), self.page.samplesperpixel)
            and page.dtype == self.page.dtype
        )

    def digest(self, *, limit: int) -> str | None:
        """Return a digest of its compressed samples, or None if they take more than `limit` bytes."""
        if sum(sum(plane.page.databytecounts) for plane in self._planes) > limit:
            return None
        digest = hashlib.sha256()
        for plane in self._planes:
            for index in range(len(plane.page.dataoffsets)):
                digest.update(plane.segment(index))
        return digest.hexdigest()

    def read(self, rows: range, columns: range) -> Samples:
        """Return the samples of a rectangle within the image. Only its tiles or strips are decoded."""
        page = self.page
        size = len(rows) * len(columns) * len(self._planes) * page.nbytes // pixel_count(page)
        if size > _MAX_SAMPLE_BYTES:
            raise BadInput(
                f"its samples take {size:,} bytes, over the limit of {_MAX_SAMPLE_BYTES:,}. {EXPORT}"
            )
        parts = [plane.read(rows, columns) for plane in self._planes]
        is_one_page = len(parts) == 1
        palette = _palette(page) if is_one_page and page.photometric == PHOTOMETRIC.PALETTE else None
        conversions = {
            PALETTE_EXPANDED: palette is not None,
            PROFILE_NOT_APPLIED: "InterColorProfile" in page.tags,
            "three channel pages joined as RGB": not is_one_page,
        }
        orientation = page.tags.valueof("Orientation")
        return Samples(
            values=parts[0][0] if is_one_page else np.dstack([values for values, _ in parts]),
            bits=self.metadata.bits(),
            palette=palette,
            white_is_zero=is_one_page and page.photometric == PHOTOMETRIC.MINISWHITE,
            is_premultiplied=page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,),
            unscanned=tuple(place for _, places in parts for place in places),
            orientation=int(orientation) if orientation in UPRIGHT else 1,
            um_per_px=plausible_scale(*self.metadata.pixel_size()),
            conversions=tuple(conversion for conversion, applies in conversions.items() if applies),
        )


def stated_colour_space(jpeg: bytes) -> PHOTOMETRIC | None:
    """Return RGB or YCbCr as the header of three-channel JPEG data shows it, or None if it does not."""
    header = JpegImageFile(io.BytesIO(jpeg))
    transform = header.info.get("adobe_transform")
    if transform == 0 or bytes(component[0] for component in header.layer) == b"RGB":
        return PHOTOMETRIC.RGB
    is_subsampled = len({component[1:3] for component in header.layer}) > 1
    return PHOTOMETRIC.YCBCR if transform == 1 or is_subsampled or "jfif" in header.info else None


def _palette(page: TiffPage) -> Pixels:
    if page.colormap is None:
        raise ValueError("its palette is missing")
    # The standard asks for 16 bits, but some programs write 8.
    return np.asarray(page.colormap.T >> (8 if page.colormap.max() > 255 else 0), np.uint8)


class _PageReader:
    """Decodes parts of one page to grey, palette indices or RGB, and alpha if it has any."""

    def __init__(self, page: TiffPage) -> None:
        self.page = page
        self._file = page.parent.filehandle
        self._segment_shape = (
            (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
        )
        _check_tags(page)
        _check_kind(page)
        self._needs_libtiff = _needs_libtiff(page)
        # Image codecs undo subsampling themselves, and tifffile refuses most pages that mention it.
        page.subsampling = (1, 1)
        self._is_raw = not self._needs_libtiff and not page.is_tiled and page.is_final
        self._check_segments()

    def _check_segments(self) -> None:
        page = self.page
        counts = [page.nbytes] if self._is_raw else page.databytecounts
        end = max(offset + count for offset, count in zip(page.dataoffsets, counts, strict=False))
        if end > self._file.size:
            raise ValueError(f"it has {self._file.size:,} bytes of at least {end:,}")
        if self._is_raw or self._needs_libtiff:
            return
        is_whole = min(len(page.dataoffsets), len(counts)) >= np.prod(page.chunked)
        if not is_whole or not (any if page.is_tiled else all)(counts):
            raise ValueError("its list of tiles or strips is incomplete")
        if self._segment_shape[0] * self._segment_shape[1] > MAX_PIXELS:
            raise BadInput(
                f"is stored in pieces of over {MAX_PIXELS:,} pixels. Export it as a TIFF with small tiles."
            )

    def segment(self, index: int) -> bytes:
        """Return a tile or strip as it is stored. It is empty if the file leaves it out."""
        offset, count = self.page.dataoffsets[index], self.page.databytecounts[index]
        self._file.seek(offset)
        return self._file.read(count) if offset else b""

    @cached_property
    def _first_segment(self) -> bytes:
        return next(filter(None, map(self.segment, range(len(self.page.dataoffsets)))))

    @cached_property
    def jpeg_colour_space(self) -> PHOTOMETRIC | None:
        """Of three-channel JPEG data, by their own header. The tag counts only where that leaves it open."""
        page = self.page
        if page.compression not in _JPEG or page.shaped[-1] != 3 or page.bitspersample != 8:
            return None
        stream = (page.jpegheader or b"") + self._first_segment
        stream = page.jpegtables[:-2] + stream[2:] if page.jpegtables else stream
        return stated_colour_space(stream) or PHOTOMETRIC(page.photometric)

    @cached_property
    def _decodes_to_ycbcr(self) -> bool:
        page = self.page
        is_tagged = page.photometric == PHOTOMETRIC.YCBCR
        if page.compression in _JPEG_2000:
            # Bio-Formats uses Aperio's code for YCbCr for its RGB. The codec converts subsampled data itself.
            is_aperio = page.compression == COMPRESSION.APERIO_JP2000_YCBC and page.is_svs
            head = self._first_segment
            is_unconverted = head.startswith(JPEG_2000_CODESTREAM) and (page.shaped[-1] == 1 or head[46] == 1)
            return (is_tagged or is_aperio) and is_unconverted
        if page.compression in _JPEG:
            return is_tagged and page.shaped[-1] != 3
        return is_tagged and not self._needs_libtiff and page.compression not in TIFF.IMAGE_COMPRESSIONS

    def read(self, rows: range, columns: range) -> tuple[NDArray[Any], list[Place]]:
        """Return H×W×C samples, and the places in them for which the file has no tile."""
        if self._needs_libtiff:
            return self._converted_by_libtiff[rows.start : rows.stop, columns.start : columns.stop], []
        page = self.page
        unscanned: list[Place]
        if (len(rows), len(columns)) == (page.imagelength, page.imagewidth) and _is_faster_by_libtiff(page):
            values, unscanned = self._by_libtiff(as_rgba=False), []
        else:
            values, unscanned = self._by_tifffile(rows, columns)
        colours = min(_COLOUR_SAMPLES[PHOTOMETRIC(page.photometric)], page.samplesperpixel)
        if colours == 3 and self._decodes_to_ycbcr:
            ycbcr = PIL.Image.frombytes("YCbCr", (len(columns), len(rows)), values[..., :3].tobytes())
            values[..., :3] = np.asarray(ycbcr.convert("RGB"))
        # A fourth sample that no tag explains is alpha, as OpenCV writes it.
        has_alpha = page.extrasamples[:1] != (EXTRASAMPLE.UNSPECIFIED,)
        return values[..., : colours + has_alpha], unscanned

    def _by_tifffile(self, rows: range, columns: range) -> tuple[NDArray[Any], list[Place]]:
        page, unscanned = self.page, []
        planes = np.zeros((page.shaped[0], len(rows), len(columns), page.shaped[-1]), page.dtype)
        if self._is_raw:
            self._read_raw(planes, rows, columns)
        else:
            for plane, index, source, target in self._segments_under(rows, columns):
                if data := self.segment(index):
                    planes[plane][target] = self._decode(data, index)[source]
                else:
                    unscanned.append(target)
        return planes[0] if len(planes) == 1 else np.dstack(list(planes)), unscanned

    def _read_raw(self, planes: NDArray[Any], rows: range, columns: range) -> None:
        """Read uncompressed rows where they lie, since one strip may hold a whole slide."""
        page, pixel_bytes = self.page, planes.strides[2]
        for number, plane in enumerate(planes):
            runs = [plane] if len(columns) == page.imagewidth else plane
            for row, run in enumerate(runs, number * page.imagelength + rows.start):
                self._file.seek(page.dataoffsets[0] + (row * page.imagewidth + columns.start) * pixel_bytes)
                self._file.read_array(planes.dtype.newbyteorder(page.parent.byteorder), run.size, out=run)

    def _segments_under(self, rows: range, columns: range) -> Iterator[tuple[int, int, Place, Place]]:
        """Yield each segment's plane and index, the part of it to take, and that part's place."""
        height, width = self._segment_shape
        down, across = -(-self.page.imagelength // height), -(-self.page.imagewidth // width)
        for plane, (row, from_rows, to_rows), (column, from_columns, to_columns) in product(
            range(self.page.shaped[0]), _overlaps(rows, height), _overlaps(columns, width)
        ):
            yield (
                plane,
                (plane * down + row) * across + column,
                (from_rows, from_columns),
                (to_rows, to_columns),
            )

    def _decode(self, data: bytes, index: int) -> NDArray[Any]:
        page = self.page
        if page.compression not in _JPEG:
            return np.asarray(page.decode(data, index)[0]).squeeze(axis=0)
        # tifffile would go by the tag wherever the data do not start with a JFIF marker.
        space = self.jpeg_colour_space
        decoded = imagecodecs.jpeg_decode(
            data,
            tables=page.jpegtables,
            header=page.jpegheader,
            colorspace=space and space.name,
            outcolorspace=space and "RGB",
        )
        return np.atleast_3d(decoded)

    def _by_libtiff(self, *, as_rgba: bool) -> NDArray[Any]:
        if self.page.is_subifd:
            raise NotImplementedError("old JPEG or YCbCr in a SubIFD")
        self._file.seek(0)
        return imagecodecs.tiff_decode(self._file.read(), index=self.page.index, asrgb=as_rgba)

    @cached_property
    def _converted_by_libtiff(self) -> Pixels:
        page = self.page
        way_out = "Old JPEG and YCbCr are read only whole. " + EXPORT
        check_pixel_count(page.imagewidth, page.imagelength, "has", way_out=way_out)
        rgba = self._by_libtiff(as_rgba=True)
        # libtiff mirrors by the orientation tag, and never turns. Mirroring again restores the stored order.
        orientation = page.tags.valueof("Orientation")
        return UPRIGHT[(orientation - 1) % 4 + 1 if orientation in UPRIGHT else 1](rgba[..., :3])


def _overlaps(wanted: range, side: int) -> Iterator[tuple[int, slice, slice]]:
    """Along one axis, yield each segment's number, and its overlap in its own pixels and in those wanted."""
    for number in range(wanted.start // side, (wanted.stop - 1) // side + 1):
        origin = number * side
        start, stop = max(wanted.start, origin), min(wanted.stop, origin + side)
        yield number, slice(start - origin, stop - origin), slice(start - wanted.start, stop - wanted.start)


def _needs_libtiff(page: TiffPage) -> bool:
    """tifffile neither assembles old JPEG, nor follows the tags on YCbCr's subsampling and range."""
    if page.compression == COMPRESSION.OJPEG:
        return True
    if page.photometric != PHOTOMETRIC.YCBCR or page.samplesperpixel != 3:
        return False
    if page.compression in TIFF.IMAGE_COMPRESSIONS:
        return page.compression in _JPEG and page.shaped[0] > 1
    reference = page.tags.valueof("ReferenceBlackWhite", (0, 1, 255, 1))
    is_full_range = reference[0] == 0 and reference[2] == 255 * reference[3]
    is_full_size = page.subsampling == (1, 1) or sum(page.databytecounts) >= page.nbytes
    return not (page.compression == COMPRESSION.NONE and is_full_range and is_full_size)


def _is_faster_by_libtiff(page: TiffPage) -> bool:
    """Its LZW, which OpenCV writes by default, is twice as fast. It is handed the whole file."""
    return (
        (page.compression, page.photometric) == (COMPRESSION.LZW, PHOTOMETRIC.RGB)
        and page.bitspersample in (8, 16)
        and page.shaped[-1] >= 3
        and not page.is_subifd
        and all(page.databytecounts)
        and page.parent.filehandle.size <= 2 * page.nbytes
    )


def _check_tags(page: TiffPage) -> None:
    layout, file = page.parent.tiff, page.parent.filehandle
    file.seek(page.offset)
    [count] = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    entries = np.frombuffer(file.read(count * layout.tagsize), f"{layout.byteorder}u2")
    codes = _NEEDED_TAGS.intersection(entries[:: layout.tagsize // 2].tolist())
    if lost := sorted(code for code in codes if code not in page.tags):
        raise ValueError(f"its {TIFF.TAGS[lost[0]]} tag cannot be read")
    if not (pixel_count(page) and page.dataoffsets):
        raise ValueError("its tags describe no pixels")


def _check_kind(page: TiffPage) -> None:
    """Refuse, by name, a sound page that has no single reading as RGB."""
    colours = _COLOUR_SAMPLES.get(page.photometric)  # type: ignore[call-overload]
    is_wide_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.bitspersample != 8
    if colours is None or (is_wide_ycbcr and page.compression not in _JPEG):
        space = _COLOUR_SPACES.get(page.photometric, getattr(page.photometric, "name", page.photometric))
        problem = f"its {page.bitspersample}-bit colour space, {space}, has no single meaning as RGB"
    elif page.compression not in TIFF.DECOMPRESSORS:
        problem = f"its compression, {getattr(page.compression, 'name', page.compression)}, is not read"
    elif page.dtype is None or page.dtype.kind == "c":
        kind = getattr(page.sampleformat, "name", "unsigned")
        problem = f"its samples of {page.bitspersample} bits ({kind}) are not read"
    elif page.imagedepth > 1:
        problem = f"holds a stack of {page.imagedepth} planes"
    elif page.samplesperpixel > (2 if colours == 1 else colours + _MAX_EXTRA_SAMPLES) or (
        page.samplesperpixel == 2 and colours == 3
    ):
        problem = f"its {page.samplesperpixel} channels are not marked as red, green and blue"
    else:
        return
    raise BadInput(f"{problem}. {EXPORT}")
