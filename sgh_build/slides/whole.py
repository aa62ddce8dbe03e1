"""A whole slide as a reference: where its tissue lies, the fields that cover it, and their pixels.

Only reading a slide needs the `slides` extra, so an audit without the references runs without it.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffFile

from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.find_images import SLIDE_SUFFIXES, TIFF_SUFFIXES, WITH_COMPANIONS, suffix_of
from sgh_build.base.files.images import MAX_BYTES, placeholder_problem
from sgh_build.base.files.png import MAX_PIXELS, Pixels, check_pixel_count
from sgh_build.base.files.samples import decoding
from sgh_build.base.files.tiff import first_pages, pixel_count
from sgh_build.parts.declaration import missing_extra
from sgh_build.parts.interfaces import Box
from sgh_build.slides.companions import companions

if TYPE_CHECKING:
    from sgh_build.slides.reading import Slide

CELL_PX = 512
"""The side of a square of a tissue map, in the slide's own pixels."""
GLASS, SOME, DENSE = ".+#"
"""The marks of a tissue map."""

_SPOT_PX = 32
"""A square is judged by the mean colours of its spots."""
_LEAST_CONTRAST = 6
_DARKEST_GLASS = 215
_DENSE_SHARE = 0.75
_LEAST_CHROMA = 12
"""Tells stain from the grey of dirt and the black of a scanner's border."""
_MOST_PIXELS = 300_000**2


def may_be_slide(name: str) -> bool:
    """Whether a file's name is one that a slide can have."""
    return suffix_of(name) in SLIDE_SUFFIXES | TIFF_SUFFIXES


def is_whole_slide(path: Path) -> bool:
    """Whether a file is a slide that cannot be read as one image. Only its header is read."""
    if not may_be_slide(path.name) or placeholder_problem(path):
        return False
    if suffix_of(path.name) in SLIDE_SUFFIXES - {".svs"}:
        return True
    with suppress(BadInput), decoding(path, "slide"), TiffFile(path) as file:
        return file.filehandle.size > MAX_BYTES or max(map(pixel_count, first_pages(file))) > MAX_PIXELS
    return False


def stamp_of(path: Path) -> str:
    """Return a digest of the sizes and times of a slide's files. Writing to any of them changes it."""
    statuses = []
    with suppress(BadInput, OSError):  # A file that has gone changes the stamp too.
        others = companions(path) if path.suffix.lower() in WITH_COMPANIONS else []
        for file in (path, *(path.parent / name for name in others)):
            status = file.stat()
            statuses.append((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return digest_bytes(str(statuses).encode())


def _open(path: Path) -> AbstractContextManager["Slide"]:
    try:
        from sgh_build.slides.reading import open_slide
    except ModuleNotFoundError as error:
        raise missing_extra(f"Reading the whole slide {path.name}", "slides") from error
    return open_slide(path)


def read_box(path: Path, box: Box, zoom: float) -> Pixels:
    """Return as much of a box as lies on a slide, resized by `zoom`."""
    with _open(path) as slide:
        from sgh_build.slides.reading import SlideBox

        x, y = min(box[0], slide.width - 1), min(box[1], slide.height - 1)
        width, height = min(box[2], slide.width - x), min(box[3], slide.height - y)
        size = max(1, round(width * zoom)), max(1, round(height * zoom))
        way_out = "Check its um_per_px, or cut it into smaller fields."
        check_pixel_count(*size, f"{path}: enlarged {zoom:.3g} times, a field would have", way_out=way_out)
        return slide.field(SlideBox(x, y, width, height), *size)


def survey(path: Path) -> tuple[tuple[int, int], float | None, list[str]]:
    """Return a slide's size, its scale if it states one that can be believed, and its tissue map.

    Raises `BadInput` unless all of it can be searched, and it shows some tissue.
    """
    with _open(path) as slide:
        slide.check_complete()
        size, um_per_px = (slide.width, slide.height), None
        if min(size) < _SPOT_PX or slide.width * slide.height > _MOST_PIXELS:
            raise BadInput(
                f"{path}: this slide has {slide.width:,}×{slide.height:,} pixels. It needs sides of "
                f"{_SPOT_PX} or more, and at most {_MOST_PIXELS:,} in all."
            )
        with suppress(BadInput):
            um_per_px = slide.scale(None).um_per_px
        spots = slide.overview(_SPOT_PX)
    side = CELL_PX // _SPOT_PX
    rows, columns = (range(0, -(-length // _SPOT_PX), side) for length in size[::-1])
    # What is too narrow for a spot, at the far edges, is taken to be like the spots beside it.
    strips = (spots[min(top, len(spots) - 1) :][:side] for top in rows)
    tissue = [_marks(strip, len(columns), side) for strip in strips]
    if not any(tissue):
        raise BadInput(
            f"{path}: this slide shows only bare glass, so nothing would be searched. If its viewer shows "
            "tissue, export it again. If not, move it away from the references."
        )
    return size, um_per_px, tissue


def _marks(strip: Pixels, squares: int, side: int) -> str:
    """Mark a row of squares. In doubt one holds tissue, whatever its stain: glass only costs time."""
    padded = np.pad(strip, ((0, 0), (0, squares * side - strip.shape[1]), (0, 0)), "edge")
    spots = padded.reshape(len(strip), squares, side, 3).swapaxes(0, 1).reshape(squares, -1, 3)
    contrast, is_dark = np.ptp(spots, axis=1).max(axis=1), spots.min(axis=2) < _DARKEST_GLASS
    holds_any = (contrast >= _LEAST_CONTRAST) | ((contrast > 0) & is_dark.any(axis=1))
    is_stained = is_dark & (np.ptp(spots, axis=2) >= _LEAST_CHROMA)
    marks = np.where(holds_any, np.where(is_stained.mean(axis=1) >= _DENSE_SHARE, DENSE, SOME), GLASS)
    return "".join(marks).rstrip(GLASS)


class TissueMap:
    """Places fields on a slide of this size, with this map. Lengths are in the slide's own pixels."""

    def __init__(self, size: tuple[int, int], rows: Sequence[str]) -> None:
        self._size = size
        # A row leaves out the glass at its end, which must count against a box that reaches into it.
        self._marks = np.full([-(-length // CELL_PX) for length in size[::-1]], GLASS)
        for marks, row in zip(self._marks, rows, strict=False):
            marks[: len(row)] = list(row[: len(marks)])

    def covering(self, side: int, overlap: int) -> Iterator[Box]:
        """Yield squares that hold all the tissue. Any square of `overlap` lies wholly in one of them."""
        width, height = (min(side, length) for length in self._size)
        lefts, tops = (
            [*range(0, length - side, side - overlap), max(0, length - side)] for length in self._size
        )
        boxes = ((x, y, width, height) for y, x in product(tops, lefts))
        return (box for box in boxes if (self._under(box) != GLASS).any())

    def within(self, width: int, height: int) -> Iterator[Box]:
        """Yield boxes that do not overlap, and lie mostly in dense tissue. Each square starts at most one."""
        width, height = min(width, self._size[0]), min(height, self._size[1])
        lefts = range(0, self._size[0] - width + 1, max(width, CELL_PX))
        tops = range(0, self._size[1] - height + 1, max(height, CELL_PX))
        boxes = ((x, y, width, height) for y, x in product(tops, lefts))
        return (box for box in boxes if (self._under(box) == DENSE).mean() > 0.5)

    def _under(self, box: Box) -> NDArray[np.str_]:
        x, y, width, height = box
        return self._marks[
            y // CELL_PX : -(-(y + height) // CELL_PX), x // CELL_PX : -(-(x + width) // CELL_PX)
        ]
