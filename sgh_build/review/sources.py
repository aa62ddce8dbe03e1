"""The pixels that a page shows, each checked against the lock as it is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sgh_build.audit.current import current_lock
from sgh_build.errors import BadInput, CheckFailed
from sgh_build.files.digests import digest_bytes
from sgh_build.files.images import decode_image, pixel_digest, read_label_map
from sgh_build.files.images.decoding import MAX_BYTES
from sgh_build.files.reading import read_bytes
from sgh_build.files.tables import Table, read_table
from sgh_build.gates.twins import read_pixels, rejected_image
from sgh_build.manifest.pool import heldout_references
from sgh_build.manifest.study import Study, load_study
from sgh_build.options import Options
from sgh_build.parts.interfaces import LabelMap, Rgb
from sgh_build.pipeline.bench import Bench
from sgh_build.pipeline.caching import caching_driver
from sgh_build.pipeline.opening import Shelf
from sgh_build.project import REAL, Project
from sgh_build.records.lock import Lock
from sgh_build.records.provenance import Provenance
from sgh_build.records.results import Made

_HELDOUT = "selection/heldout.csv"


@dataclass(frozen=True)
class Sources:
    study: Study
    lock: Lock
    shelf: Shelf

    def built(self, name: str) -> bytes:
        """A file of the build folder."""
        project = self.study.project
        if name.startswith(REAL) and not (project.build / name).exists():
            raise BadInput(
                f"{project.name_of(name)}: it holds real tissue, so git leaves it out, and it is not here. "
                f"Build again where the references are: sgh-build build {project.manifest}"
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

    def rejected(self, pixels: str) -> Rgb:
        """A rejected image, by its pixel digest. It may be a patient's."""
        project = self.study.project
        path = rejected_image(project, self.lock, pixels)
        if path is None or (rgb := read_pixels(path, pixels)) is None:
            raise CheckFailed(
                f"A final is a twin of the rejected image {pixels[:12]}, which is damaged or not here, so it "
                f"cannot be shown beside it. Restore {project.private}, or swap the final out."
            )
        return rgb

    def real(self, reference: str) -> Rgb:
        """At the canvas's scale."""
        return self.shelf.references[reference].image.pixels()

    def heldout(self, category: str) -> list[str]:
        """The ids of those that have pixels."""
        return [it.id for it in heldout_references(self.study) if it.category == category and it.file]

    def heldout_values(self) -> Table:
        self.built(_HELDOUT)
        return read_table(self.study.project.build / _HELDOUT, required=("id", "category"))

    def label_map(self, final: Provenance) -> LabelMap | None:
        """The drawing that a final was made from."""
        if name := self.study.candidates[final.id].label_map:
            drawing = self.shelf.bench.files([name])[name]
            if drawing is None or drawing.sha256 != self.lock.inputs.files.get(name):
                raise _changed(name)
            return drawing.labels()
        for made in self.lock.steps.values():
            if (
                isinstance(made, Made)
                and made.label_map
                and made.image.file_sha256 == final.source.file_sha256
            ):
                name = next(
                    it for it, digest in self.lock.outputs.items() if digest == made.label_map.file_sha256
                )
                self.built(name)
                return read_label_map(self.study.project.build / name)
        return None


@contextmanager
def open_sources(manifest: Path, options: Options) -> Iterator[Sources]:
    project = Project(manifest)
    lock = current_lock(project)
    if lock is None:
        raise BadInput(f"There is no current build to review. Run: sgh-build build {manifest}")
    study = load_study(manifest)
    with caching_driver(project.cache, options, project) as driver:
        shelf = Shelf(Bench(study, driver))
        shelf.screening_library()
        if changed := [
            it for it, digest in shelf.bench.input_files.items() if lock.inputs.files.get(it) != digest
        ]:
            raise _changed(*changed)
        yield Sources(study, lock, shelf)


def _changed(*names: str) -> CheckFailed:
    return CheckFailed(*(f"{name}: it changed after the build. Build again." for name in names))
