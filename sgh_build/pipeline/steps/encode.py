"""The steps that make the PNGs of finals."""

from dataclasses import dataclass

from sgh_build.parts.declaration import OverlayPart
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.steps import PartStep, Step
from sgh_build.study.records.step_results import OverlaidImage, StoredImage


@dataclass(frozen=True, kw_only=True)
class Encode(Step[StoredImage]):
    """The same pixels as a plain RGB PNG that states the scale and nothing else."""

    source: StudyImage
    um_per_px: float
    role: str = "png"

    kind = "encode"
    gives = (StoredImage,)

    @property
    def action(self) -> str:
        return self.role

    def inputs(self) -> object:
        return [self.source.pixel_sha256, self.um_per_px]

    def run(self, store: Store) -> StoredImage:
        return store.add_image(self.source.image.pixels(), self.um_per_px)


@dataclass(frozen=True, kw_only=True)
class Draw(PartStep[OverlaidImage, OverlayPart]):
    """Draw an overlay on a final."""

    source: StudyImage

    kind = "draw"
    gives = (OverlaidImage,)

    def inputs(self) -> object:
        return self.source.pixel_sha256

    def run(self, store: Store) -> OverlaidImage:
        # From the pixels, so that neither its slot nor its name changes what is drawn on a candidate.
        seed = int(self.source.pixel_sha256[:8], 16)
        drawn = self.configured.start(self.configured.part.create).draw(self.source.image.pixels(), seed)
        return OverlaidImage(
            image=store.add_image(drawn.rgb, self.configured.setup.um_per_px),
            seed=seed,
            marks=list(drawn.marks),
            summary=drawn.summary,
            details=dict(drawn.details),
        )
