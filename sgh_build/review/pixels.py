"""The pixels that a page shows, each checked against the lock as it is read.

Only the references that a page shows are opened, since a study may have 100,000.
"""

import shlex
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.files.checksums import digest_bytes, digest_file
from sgh_build.base.files.images import MAX_BYTES, decode_image, decode_mask, read_label_map
from sgh_build.base.files.png import pixel_digest
from sgh_build.base.files.reading import read_bytes
from sgh_build.base.files.tables import InputTable, read_table
from sgh_build.base.project import REAL, Project
from sgh_build.commands.verify.integrity import changes_since
from sgh_build.gates.rejected_images import read_pixels, rejected_image
from sgh_build.parts.field_names import split_name
from sgh_build.parts.interfaces import Box, LabelMap, Rgb
from sgh_build.pipeline.images import ImageFile, StudyImage
from sgh_build.pipeline.steps import About
from sgh_build.pipeline.whole_slides import OTHER_FILES, WholeSlide, companions_of
from sgh_build.slides.whole import CELL_PX, stamp_of
from sgh_build.study.loading import Study, heldout_references, load_study
from sgh_build.study.records.lock import Lock, read_lock
from sgh_build.study.records.provenance import FinalMask, Provenance
from sgh_build.study.records.step_results import (
    GeneratedImage,
    ImageInfo,
    MatchRecord,
    MeasuredValues,
    SlideInfo,
)

_HELDOUT = "selection/heldout.csv"


@dataclass(frozen=True)
class PagePixels:
    """Reads a build's images and its references."""

    study: Study
    lock: Lock
    _unchanged: set[str] = field(default_factory=set)
    _stamps: dict[str, str] = field(default_factory=dict)
    """Each slide's, from before its files were checked."""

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
        """Return a reference's pixels at the canvas's scale. A piece of a whole slide stands for it."""
        name, box = (reference, None) if reference in self.study.references else split_name(reference)
        if box is None and (pieces := self._pieces(name)) != [name]:
            box = split_name(pieces[0])[1] if pieces else (0, 0, CELL_PX, CELL_PX)
        return replace(self._checked(name), box=box).pixels()

    def real_place(self, match: MatchRecord) -> tuple[Rgb, Box]:
        """Return pixels that show a match's real place, and the place in them."""
        if match.slide_box is None:
            return self.real(match.reference), match.reference_box
        return self._checked(match.reference).around(match)

    def has_file(self, reference: str) -> bool:
        row = self.study.references.get(reference)
        return bool(row and row.file)

    @cached_property
    def heldout(self) -> dict[str, list[str]]:
        """By category, the held-out references that have a file, with its pieces in place of a slide."""
        found: dict[str, list[str]] = {category: [] for category in self.lock.manifest.categories}
        for reference in heldout_references(self.study):
            if reference.file:
                found[reference.category] += self._pieces(reference.id)
        return found

    def heldout_values(self) -> InputTable:
        self.built(_HELDOUT)
        return read_table(self.study.project.build / _HELDOUT, required=("id", "category"))

    def label_map(self, final: Provenance) -> LabelMap | None:
        """Return the label map that a final was made from, if it has one."""
        if name := self.study.candidates[final.id].label_map:
            self._check_input(name)
            return read_label_map(self.study.path(name))
        if name := self._generated_label_maps.get(final.source.file_sha256, ""):
            self.built(name)
            return read_label_map(self.study.project.build / name)
        return None

    @cached_property
    def _generated_label_maps(self) -> dict[str, str]:
        """Their names in the build, by the digest of the image that was made from each."""
        names = {digest: name for name, digest in self.lock.outputs.items()}
        return {
            made.image.file_sha256: names[made.label_map.file_sha256]
            for made in self.lock.steps.values()
            if isinstance(made, GeneratedImage) and made.label_map and made.label_map.file_sha256 in names
        }

    def _slide(self, reference: str) -> SlideInfo | None:
        found = self.lock.steps.get(f"reference {reference}: tissue map")
        return found if isinstance(found, SlideInfo) else None

    def _pieces(self, reference: str) -> list[str]:
        """Name a slide's pieces of the canvas's size, without opening it. An image is its own only piece."""
        if (info := self._slide(reference)) is None:
            return [reference]
        canvas = self.lock.manifest.canvas
        whole = StudyImage.of(About("reference", reference), "", self._image(reference), info)
        return [piece.id for piece in WholeSlide(whole, info).pieces(canvas.width, canvas.height)]

    def _file_name(self, reference: str) -> str:
        row = self.study.references.get(reference)
        return row.file if row else reference  # An image without a row goes by its path.

    def _image(self, reference: str) -> ImageFile:
        row, name = self.study.references.get(reference), self._file_name(reference)
        found = self._slide(reference) or self.lock.steps.get(f"reference {reference}: pixels")
        stated = found.um_per_px if isinstance(found, ImageInfo | SlideInfo) else None
        scale, canvas = (row and row.um_per_px) or stated, self.lock.manifest.canvas
        rescaling = (scale, canvas.um_per_px) if scale and not canvas.has_scale(scale) else None
        # A slide's digest covers its other files too. Two slides may differ only in those.
        sha256 = found.pixel_sha256 if isinstance(found, SlideInfo) else self.lock.inputs.files.get(name)
        return ImageFile(self.study.path(name), sha256 or "", rescaling)

    def _checked(self, reference: str) -> ImageFile:
        name, others = (
            self._file_name(reference),
            self.lock.steps.get(f"reference {reference}: {OTHER_FILES}"),
        )
        if self._slide(reference) and name not in self._stamps:
            self._stamps[name] = stamp_of(self.study.path(name))
        for file in (name, *(companions_of(name, others) if isinstance(others, MeasuredValues) else ())):
            self._check_input(file)
        return replace(self._image(reference), stamp=self._stamps.get(name, ""))

    def _check_input(self, name: str) -> None:
        if name not in self._unchanged and digest_file(self.study.path(name)) != self.lock.inputs.files.get(
            name
        ):
            raise _changed(name)
        self._unchanged.add(name)


def open_pixels(manifest: Path) -> PagePixels:
    """Open a project's current build. Raise `BadInput` if there is none."""
    project = Project(manifest)
    study, lock = load_study(manifest), read_lock(project) if project.lock.exists() else None
    if lock is None or any(changes_since(lock, study)):
        raise BadInput(f"There is no current build to review. Run: {_build_command(project)}")
    return PagePixels(study, lock)


def _build_command(project: Project) -> str:
    return shlex.join(["sgh-build", "build", str(project.manifest)])


def _changed(name: str) -> CheckFailed:
    return CheckFailed(f"{name}: it changed after the build. Build again.")
