"""An image that has been opened and found fit for use."""

from dataclasses import dataclass

from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.step import About
from sgh_build.records.results import Made, PartRecord


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A reference, a candidate or a final."""

    about: About
    category: str
    image: ImageFile
    pixel_sha256: str
    conversions: tuple[str, ...] = ()
    slide: str = ""
    label_map: ImageFile | None = None
    donors: tuple[str, ...] = ()
    overlaid: "Sample | None" = None
    """A finished overlay that ships in its place."""
    made: Made | None = None
    generator: PartRecord | None = None

    @property
    def id(self) -> str:
        return self.about.name

    @property
    def content(self) -> object:
        """What a result that depends on it as a reference is keyed by."""
        return [self.id, self.slide, self.pixel_sha256, self.image.rescaling]
