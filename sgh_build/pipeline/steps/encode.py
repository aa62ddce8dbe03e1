"""The steps that make the files of finals."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from sgh_build.base.files.png import pixel_digest
from sgh_build.parts.declaration import OverlayPart
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.steps import PartStep, Step
from sgh_build.study.records.step_results import OverlaidImage, StoredImage
from sgh_build.study.shipping.encoding import Encoding


def store_encoded(store: Store, pixels: NDArray[Any], encoding: Encoding) -> StoredImage:
    return StoredImage(file_sha256=store.add(encoding.encode(pixels)), pixel_sha256=pixel_digest(pixels))


@dataclass(frozen=True, kw_only=True)
class Encode(Step[StoredImage]):
    """The same pixels in a file that holds what `encoding` says, and nothing else."""

    source: StudyImage
    encoding: Encoding
    role: str

    kind = "encode"
    gives = (StoredImage,)

    @property
    def action(self) -> str:
        return self.role

    def inputs(self) -> object:
        return [self.source.pixel_sha256, self.encoding.content]

    def run(self, store: Store) -> StoredImage:
        return store_encoded(store, self.source.image.pixels(), self.encoding)


@dataclass(frozen=True, kw_only=True)
class Draw(PartStep[OverlaidImage, OverlayPart]):
    """Draw an overlay on a final."""

    source: StudyImage
    encoding: Encoding

    kind = "draw"
    gives = (OverlaidImage,)

    def inputs(self) -> object:
        return [self.source.pixel_sha256, self.encoding.content]

    def run(self, store: Store) -> OverlaidImage:
        # From the pixels, so that neither its slot nor its name changes what is drawn on a candidate.
        seed = int(self.source.pixel_sha256[:8], 16)
        drawn = self.configured.start(self.configured.part.create).draw(self.source.image.pixels(), seed)
        return OverlaidImage(
            image=store_encoded(store, drawn.rgb, self.encoding),
            seed=seed,
            marks=list(drawn.marks),
            summary=drawn.summary,
            details=dict(drawn.details),
        )
