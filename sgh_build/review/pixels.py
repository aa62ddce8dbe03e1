"""The pixels that a page shows, each checked against the lock as it is read."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.images import MAX_BYTES, decode_image, decode_mask, read_label_map
from sgh_build.base.files.png import pixel_digest
from sgh_build.base.files.reading import read_bytes
from sgh_build.base.files.tables import InputTable, read_table
from sgh_build.base.options import Options
from sgh_build.base.project import REAL, Project
from sgh_build.commands.verify.integrity import current_lock
from sgh_build.gates.rejected_images import read_pixels, rejected_image
from sgh_build.parts.interfaces import LabelMap, Rgb
from sgh_build.pipeline.caching_driver import caching_driver
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.study.loading import Study, heldout_references, load_study
from sgh_build.study.records.lock import Lock
from sgh_build.study.records.provenance import FinalMask, Provenance
from sgh_build.study.records.step_results import GeneratedImage

_HELDOUT = "selection/heldout.csv"


@dataclass(frozen=True)
class PagePixels:
    """Reads a build's images and its references."""

    study: Study
    lock: Lock
    image_set: ImageSet

    def built(self, name: str) -> bytes:
        """Return a file of the build folder. Raise `CheckFailed` if it changed after the build."""
        project = self.study.project
        if name.startswith(REAL) and not (project.build / name).exists():
            raise BadInput(
                f"{project.name_of(name)}: it holds real tissue, so git leaves it out, and it is not here. "
                f"Build again where the references are: {_build_command(project)}"
            )
        data = read_bytes(project.build / name, limit=MAX_BYTES)
        if digest_bytes(data) != self.lock.outputs.get(name):
            raise _changed(project.name_of(name))
        return data

    def final(self, final: Provenance) -> Rgb:
        rgb = decode_image(self.built(final.image.file), final.image.file).rgb
        if pixel_digest(rgb) != final.image.pixel_sha256:
            raise _changed(self.study.project.name_of(final.image.file))
        return rgb

    def mask(self, mask: FinalMask) -> NDArray[Any]:
        classes = decode_mask(self.built(mask.file), mask.file)
        if pixel_digest(classes) != mask.pixel_sha256:
            raise _changed(self.study.project.name_of(mask.file))
        return classes

    def rejected(self, pixels: str) -> Rgb:
        """Return a rejected image, by its pixel digest. It may be a patient's."""
        project = self.study.project
        path = rejected_image(project, self.lock, pixels)
        if path is None or (rgb := read_pixels(path, pixels)) is None:
            raise CheckFailed(
                f"A final is a twin of the rejected image {pixels[:12]}, which is damaged or not here, so it "
                f"cannot be shown beside it. Restore {project.private}, or swap the final out."
            )
        return rgb

    def real(self, reference: str) -> Rgb:
        """Return a reference's pixels, at the canvas's scale."""
        return self.image_set.references[reference].image.pixels()

    def heldout(self, category: str) -> list[str]:
        """Return the ids of a category's held-out references that have a file."""
        return [
            reference.id
            for reference in heldout_references(self.study)
            if reference.category == category and reference.file
        ]

    def heldout_values(self) -> InputTable:
        self.built(_HELDOUT)
        return read_table(self.study.project.build / _HELDOUT, required=("id", "category"))

    def label_map(self, final: Provenance) -> LabelMap | None:
        """Return the label map that a final was made from, if it has one."""
        if name := self.study.candidates[final.id].label_map:
            drawing = self.image_set.context.files([name])[name]
            if drawing is None or drawing.sha256 != self.lock.inputs.files.get(name):
                raise _changed(name)
            return drawing.labels()
        for made in self.lock.steps.values():
            if (
                isinstance(made, GeneratedImage)
                and made.label_map
                and made.image.file_sha256 == final.source.file_sha256
            ):
                name = next(
                    file for file, digest in self.lock.outputs.items() if digest == made.label_map.file_sha256
                )
                self.built(name)
                return read_label_map(self.study.project.build / name)
        return None


@contextmanager
def open_pixels(manifest: Path, options: Options) -> Iterator[PagePixels]:
    """Open a project's current build. Raise if there is none, or if its references have changed."""
    project = Project(manifest)
    lock = current_lock(project)
    if lock is None:
        raise BadInput(f"There is no current build to review. Run: {_build_command(project)}")
    study = load_study(manifest)
    with caching_driver(project.cache, options, project) as driver:
        image_set = ImageSet(BuildContext(study, driver))
        image_set.screening_library()
        if changed := [
            name
            for name, digest in image_set.context.input_files.items()
            if lock.inputs.files.get(name) != digest
        ]:
            raise _changed(*changed)
        yield PagePixels(study, lock, image_set)


def _build_command(project: Project) -> str:
    return shlex.join(["sgh-build", "build", str(project.manifest)])


def _changed(*names: str) -> CheckFailed:
    return CheckFailed(*(f"{name}: it changed after the build. Build again." for name in names))
