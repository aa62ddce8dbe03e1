"""The steps that read masks, compare them with the references, and write those that ship."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from sgh_build.base.errors import SghError
from sgh_build.base.files.png import pixel_digest
from sgh_build.parts.declaration import ScreenPart
from sgh_build.parts.interfaces import Missing
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.driver import Driver, run_in_groups
from sgh_build.pipeline.images import ImageFile, StudyImage
from sgh_build.pipeline.steps import PartStep, Step
from sgh_build.pipeline.steps.encode import store_encoded
from sgh_build.pipeline.steps.measure import recorded
from sgh_build.pipeline.steps.prepare import PreparedLibrary, ReferenceLibrary, prepare_libraries
from sgh_build.screens import masks
from sgh_build.study.records.step_results import MeasuredValues, StoredImage
from sgh_build.study.shipping.encoding import Encoding


@dataclass(frozen=True, kw_only=True)
class DigestMask(Step[MeasuredValues]):
    """Give a mask's `size`, whether it `is_picture`, and a digest of its `form`.

    No flip, turn or renumbering changes the form. A mask of one class has none.
    """

    name: str
    mask: ImageFile

    kind = "digest mask"
    gives = (MeasuredValues,)

    @property
    def action(self) -> str:
        return f"form of mask {self.name}"

    def inputs(self) -> object:
        return self.mask.sha256

    def run(self, store: Store) -> MeasuredValues:
        mask = self.mask.mask()
        form = min(map(pixel_digest, masks.forms(mask))) if mask.min() < mask.max() else None
        size, is_picture = f"{mask.shape[1]}×{mask.shape[0]}", masks.is_picture(mask)
        return MeasuredValues(values={}, details={"size": size, "is_picture": is_picture, "form": form})


@dataclass(frozen=True, kw_only=True)
class TraceMask(PartStep[MeasuredValues, ScreenPart]):
    """Score a mask against its own image and the references. One that it traces to is given as `source`."""

    name: str
    mask: ImageFile
    candidate: StudyImage
    library: ReferenceLibrary
    most_cells: int
    """Beyond so many cells of references, only a shortlist of them is compared."""
    described: PreparedLibrary = field(default_factory=PreparedLibrary)

    kind = "trace mask"
    gives = (MeasuredValues,)
    is_light = False

    @property
    def action(self) -> str:
        return f"source of mask {self.name}"

    def inputs(self) -> object:
        return [self.mask.sha256, self.candidate.pixel_sha256, self.library.key, self.most_cells]

    def run(self, store: Store) -> MeasuredValues:
        mask, too_small = self.mask.mask(), Missing("the mask or the images are too small")
        fit = masks.fit(mask, self.candidate.image.pixels())
        references = self.described.open(store)
        best = masks.trace(mask, references, store.arrays(self.described.prepared), self.most_cells)
        source = references[best.place].name if best and best.score >= masks.THRESHOLD else None
        traced: float | Missing = best.score if best else too_small
        if best and not source and (reason := best.why_inconclusive(fit or 0)):
            traced = Missing(reason)
        values = {masks.FIT: too_small if fit is None else fit, masks.TRACE: traced}
        return recorded(self.configured.part, values, {"source": source})


def trace_masks(
    driver: Driver, title: str, steps: Sequence[TraceMask]
) -> Iterator[tuple[str, MeasuredValues | SghError]]:
    """The `Work` for `TraceMask` steps, which share one library."""
    [library] = prepare_libraries(driver, [(steps[0].configured, steps[0].library)])
    return run_in_groups(driver, title, [replace(step, described=library) for step in steps])


@dataclass(frozen=True, kw_only=True)
class EncodeMask(Step[StoredImage]):
    """The same class numbers in a file that holds what `encoding` says, and nothing else."""

    name: str
    mask: ImageFile
    encoding: Encoding

    kind = "encode mask"
    gives = (StoredImage,)

    @property
    def action(self) -> str:
        return f"file of mask {self.name}"

    def inputs(self) -> object:
        return [self.mask.sha256, self.encoding.content]

    def run(self, store: Store) -> StoredImage:
        return store_encoded(store, self.mask.mask(), self.encoding)
