"""A study's images, and the one place where steps get their pixels."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.images import DecodedImage, decode_image, decode_mask, image_bytes, read_label_map
from sgh_build.base.files.png import rescale
from sgh_build.base.files.reading import MIB
from sgh_build.base.patients import group_of
from sgh_build.parts.interfaces import LabelMap, Rgb
from sgh_build.pipeline.steps import About
from sgh_build.study.records.step_results import GeneratedImage, PartRecord

_MOST_RECENT = 256


@dataclass(frozen=True)
class ImageFile:
    """An image that a worker can open. It is known by its content, wherever it lies."""

    path: Path
    sha256: str
    rescaling: tuple[float, float] | None = None
    """From and to, in µm/px."""

    @property
    def content(self) -> object:
        return [self.sha256, self.rescaling]

    def decode(self) -> DecodedImage:
        image = _RECENT.get(self.sha256)
        if image is None:
            image = decode_image(self._read(), str(self.path))
            image.rgb.flags.writeable = False
            _RECENT.put(self.sha256, image)
        return image

    def pixels(self) -> Rgb:
        """Return the pixels at the canvas's scale. They must not be changed."""
        rgb = self.decode().rgb
        try:
            return rescale(rgb, *self.rescaling) if self.rescaling else rgb
        except BadInput as error:
            raise BadInput(f"{self.path}: {error}") from error

    def labels(self) -> LabelMap:
        return read_label_map(self.path)

    def mask(self) -> NDArray[Any]:
        """Return H×W class numbers, which unlike a label map's may need 16 bits."""
        return decode_mask(self._read(), str(self.path))

    def _read(self) -> bytes:
        data = image_bytes(self.path)
        # Results are filed under the digest, so they must come from the bytes that have it.
        if digest_bytes(data) != self.sha256:
            raise CheckFailed(f"{self.path}: changed while it was in use. Run the command again.")
        return data


class _RecentImages:
    """Lets the steps on one image share a decoding, in bounded memory."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._images: OrderedDict[str, DecodedImage] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, sha256: str) -> DecodedImage | None:
        with self._lock:
            if sha256 in self._images:
                self._images.move_to_end(sha256)
            return self._images.get(sha256)

    def put(self, sha256: str, image: DecodedImage) -> None:
        with self._lock:
            if self._images.setdefault(sha256, image) is image:
                self._bytes += image.rgb.nbytes
            while len(self._images) > (1 if self._bytes > self._limit else _MOST_RECENT):
                self._bytes -= self._images.popitem(last=False)[1].rgb.nbytes


_RECENT = _RecentImages(320 * MIB)


@dataclass(frozen=True, kw_only=True)
class StudyImage:
    """A reference, a candidate or a final."""

    about: About
    category: str
    image: ImageFile
    pixel_sha256: str
    conversions: tuple[str, ...] = ()
    slide: str = ""
    patient: str = ""
    label_map: ImageFile | None = None
    donors: tuple[str, ...] = ()
    overlaid: "StudyImage | None" = None
    """A finished overlay that ships in its place."""
    made: GeneratedImage | None = None
    """For a generated candidate, what its generator gave."""
    generator: PartRecord | None = None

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
