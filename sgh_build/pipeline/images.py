"""A study's images, and the one place where steps get their pixels."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.files.checksums import digest_bytes, readable_digests
from sgh_build.base.files.images import DecodedImage, decode_image, decode_mask, image_bytes
from sgh_build.base.files.png import rescale, resize
from sgh_build.base.files.reading import MIB
from sgh_build.base.patients import group_of
from sgh_build.parts.interfaces import Box, LabelMap, Rgb
from sgh_build.pipeline.steps import About
from sgh_build.slides.whole import read_box, stamp_of
from sgh_build.study.records.step_results import GeneratedImage, ImageInfo, MatchRecord, PartRecord, SlideInfo

_MOST_RECENT = 256
_SURROUNDINGS_PX = 96


@dataclass(frozen=True)
class ImageFile:
    """An image that a worker can open. It is known by its content, wherever it lies."""

    path: Path
    sha256: str
    rescaling: tuple[float, float] | None = None
    """From and to, in µm/px."""
    box: Box | None = None
    """For a field of a whole slide, its place in the slide's own pixels."""
    stamp: str = ""
    """For a whole slide, its `stamp_of` while it had that digest. A hash for each field is too slow."""

    @property
    def content(self) -> object:
        return [self.sha256, self.rescaling, *filter(None, [self.box])]

    @property
    def zoom(self) -> float:
        """The factor that takes its stored pixels to the canvas's scale."""
        return self.rescaling[0] / self.rescaling[1] if self.rescaling else 1.0

    def decode(self) -> DecodedImage:
        return _RECENT.get(self.sha256, lambda: decode_image(self._read(), str(self.path)))

    def pixels(self) -> Rgb:
        """Return the pixels at the canvas's scale. They must not be changed."""
        if self.box:
            return _RECENT.get(str(self.content), partial(self._read_field, self.box)).rgb
        rgb = self.decode().rgb
        try:
            return rescale(rgb, *self.rescaling) if self.rescaling else rgb
        except BadInput as error:
            raise BadInput(f"{self.path}: {error}") from error

    def crop(self, box: Box) -> Rgb:
        """Return a box of `pixels`. Of a slide, only that is read, to within half a pixel."""
        x, y, width, height = box
        if self.box is None or self.zoom > 1:
            return self.pixels()[y : y + height, x : x + width]
        left, top, across, down = (round(length / self.zoom) for length in box)
        place = (self.box[0] + left, self.box[1] + top, across, down)
        return resize(self._read_field(place).rgb, width, height)

    def around(self, match: MatchRecord) -> tuple[Rgb, Box]:
        """Return pixels that show a match's place in this reference, and the place in them."""
        if match.slide_box is None:
            return self.pixels(), match.reference_box
        x, y, width, height = (max(0, length) for length in match.slide_box)
        margin = math.ceil(_SURROUNDINGS_PX / self.zoom)
        left, top = max(0, x - margin), max(0, y - margin)
        near = replace(self, box=(left, top, x - left + width + margin, y - top + height + margin))
        return near.pixels(), (
            round((x - left) * self.zoom),
            round((y - top) * self.zoom),
            *match.reference_box[2:],
        )

    def labels(self) -> LabelMap:
        return decode_mask(self._read(), str(self.path), largest=255)

    def mask(self) -> NDArray[Any]:
        """Return H×W class numbers, which unlike a label map's may need 16 bits."""
        return decode_mask(self._read(), str(self.path))

    @contextmanager
    def unchanged_slide(self) -> Iterator[None]:
        """Raise `CheckFailed` if the slide has lost its stamp by the end of a block that reads it."""
        try:
            yield
        finally:  # A slide that is being written may seem damaged, which must not be filed either.
            if self.stamp and stamp_of(self.path) != self.stamp:
                raise self.changed_error()

    def changed_error(self) -> CheckFailed:
        return CheckFailed(f"{self.path}: changed while it was in use. Run the command again.")

    def _read_field(self, box: Box) -> DecodedImage:
        with self.unchanged_slide():
            return DecodedImage(read_box(self.path, box, self.zoom), None, ())

    def _read(self) -> bytes:
        # Results and faults are filed under the digest, so they must come from the bytes that have it.
        try:
            data = image_bytes(self.path)
        except BadInput as error:
            if readable_digests([self.path], jobs=1) != [self.sha256]:
                raise self.changed_error() from error
            raise
        if digest_bytes(data) != self.sha256:
            raise self.changed_error()
        return data


class _RecentImages:
    """Lets the steps on one image share a decoding, in bounded memory."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._images: OrderedDict[str, DecodedImage] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: str, decode: Callable[[], DecodedImage]) -> DecodedImage:
        with self._lock:
            if key in self._images:
                self._images.move_to_end(key)
                return self._images[key]
        image = decode()
        image.rgb.flags.writeable = False
        with self._lock:
            if self._images.setdefault(key, image) is image:
                self._bytes += image.rgb.nbytes
            while len(self._images) > (1 if self._bytes > self._limit else _MOST_RECENT):
                self._bytes -= self._images.popitem(last=False)[1].rgb.nbytes
        return image


_RECENT = _RecentImages(320 * MIB)


@dataclass(frozen=True, kw_only=True)
class StudyImage:
    """A reference, a candidate or a final."""

    about: About
    category: str
    image: ImageFile
    pixel_sha256: str
    conversions: tuple[str, ...] = ()
    size: tuple[int, int] = (0, 0)
    """An input's width and height, as it is stored."""
    slide: str = ""
    patient: str = ""
    label_map: ImageFile | None = None
    donors: tuple[str, ...] = ()
    overlaid: "StudyImage | None" = None
    """A finished overlay that ships in its place."""
    made: GeneratedImage | None = None
    """For a generated candidate, what its generator gave."""
    generator: PartRecord | None = None

    @classmethod
    def of(
        cls,
        about: About,
        category: str,
        image: ImageFile,
        found: ImageInfo | SlideInfo,
        slide: str = "",
        patient: str = "",
    ) -> Self:
        """Return an input, from what was seen of its file."""
        return cls(
            about=about,
            category=category,
            image=image,
            pixel_sha256=found.pixel_sha256,
            conversions=tuple(found.conversions) if isinstance(found, ImageInfo) else (),
            size=(found.width, found.height),
            slide=slide,
            patient=patient,
        )

    @property
    def id(self) -> str:
        return self.about.name

    @property
    def group(self) -> str:
        """What related references share: their patient, or else their slide, or else nothing."""
        return group_of(self.patient, self.slide, self.id)

    @property
    def content(self) -> object:
        """Its part in the key of any step that uses it as a reference."""
        # Released locks hold keys that were made without a patient.
        patient = [self.patient] if self.patient else []
        return [self.id, self.slide, self.pixel_sha256, self.image.rescaling, *patient]
