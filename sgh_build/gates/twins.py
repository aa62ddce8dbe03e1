"""The pixels of rejected images, and which finals are their twins.

An image may have been rejected as a copy of a patient's, so its pixels are kept in `private/`, out of git.
The verdicts are kept in `gates/twins/`, so that each pair is compared once and a clone needs no pixels.
No imaging library is loaded while every verdict is on record.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from sgh_build.errors import BadInput
from sgh_build.files.atomic import write_atomic
from sgh_build.gates import store
from sgh_build.gates.report import Fault
from sgh_build.manifest.study import load_study
from sgh_build.project import Project
from sgh_build.records.lock import Lock
from sgh_build.records.provenance import FinalImage
from sgh_build.records.results import Inspected, Stored, stored_images
from sgh_build.records.storage import read_record, record_bytes
from sgh_build.screens.regions import REGIONS
from sgh_build.values import Model, Sha256

if TYPE_CHECKING:
    from sgh_build.parts.interfaces import Rgb


class Twins(Model):
    """The verdicts on one rejected image, whose pixel digest is the file's name."""

    format: Literal["sgh-build/twins/1"] = Field("sgh-build/twins/1", alias="schema")
    screen: int = Field(description="The version of the `regions` screen that gave them.")
    is_twin: dict[Sha256, bool] = Field(
        description="By the pixel digest of each final that it was compared with."
    )


def rejected_image(project: Project, lock: Lock, pixels: str) -> Path | None:
    """The file that holds some rejected pixels: the kept copy, or else a final or a candidate."""
    return next((path for path in _places(project, lock, pixels) if path.is_file()), None)


def find_twins(
    project: Project, lock: Lock, rejected: Iterable[str], *, recompare: bool
) -> tuple[dict[str, dict[str, bool]], list[Fault]]:
    """For each rejected image, whether each final is its twin, as far as that can be known.

    Without the rejected pixels, only the verdicts on record are. With them and `recompare`, those are worked
    out again, and one that hid a twin is a fault.
    """
    found, faults = {}, []
    for pixels in rejected:
        path, source = _record_path(project, pixels), rejected_image(project, lock, pixels)
        record = read_record(Twins, path) if path.exists() else Twins(screen=REGIONS.version, is_twin={})
        if source is None:
            found[pixels] = record.is_twin
            continue
        known = record.is_twin if record.screen == REGIONS.version else {}
        wanted = {final.image.pixel_sha256 for final in lock.finals} - {pixels, *(() if recompare else known)}
        fresh = _compare(project, lock, source, pixels, wanted) if wanted else {}
        found[pixels] = known | fresh
        if any(known.get(image) is False and fresh.get(image, True) for image in wanted):
            problem = "the pixels do not bear out these verdicts. Delete this file, and run `gates`."
            faults.append(Fault(path=path.relative_to(project.folder).as_posix(), problem=problem))
    return found, faults


def save_twins(project: Project, twins: Mapping[str, Mapping[str, bool]]) -> None:
    for pixels, verdicts in twins.items():
        path = _record_path(project, pixels)
        data = record_bytes(Twins(screen=REGIONS.version, is_twin=dict(sorted(verdicts.items()))))
        if verdicts and is_kept(project, pixels) and not (path.is_file() and path.read_bytes() == data):
            write_atomic(path, data)


def keep_images(project: Project, lock: Lock, rejected: Iterable[str]) -> None:
    """Copy rejected pixels out of the build, which the next one replaces."""
    for pixels in rejected:
        source = None if is_kept(project, pixels) else rejected_image(project, lock, pixels)
        if source and (rgb := read_pixels(source, pixels)) is not None:
            from sgh_build.files.images import encode_png

            store.write_private(project, _kept_name(pixels), encode_png(rgb, None))


def is_kept(project: Project, pixels: str) -> bool:
    return (project.private / _kept_name(pixels)).is_file()


def _compare(project: Project, lock: Lock, source: Path, pixels: str, wanted: set[str]) -> dict[str, bool]:
    """A final gets no verdict if either file has lost the pixels that it should hold."""
    from sgh_build.gates.resemblance import Resemblance

    if (rejected := read_pixels(source, pixels)) is None:
        return {}
    resemblance = Resemblance(rejected, lock.manifest.canvas.um_per_px)
    return {
        image.pixel_sha256: resemblance.is_twin(rgb)
        for image in (final.image for final in lock.finals)
        if image.pixel_sha256 in wanted
        and (rgb := read_pixels(project.build / image.file, image.pixel_sha256)) is not None
    }


def read_pixels(path: Path, pixels: str) -> "Rgb | None":
    """The image in a file, unless the file cannot be read or holds other pixels than these."""
    from sgh_build.files.images import pixel_digest, read_image

    with suppress(BadInput):
        if pixel_digest(rgb := read_image(path).rgb) == pixels:
            return rgb
    return None


def _places(project: Project, lock: Lock, pixels: str) -> Iterator[Path]:
    yield project.private / _kept_name(pixels)
    stored = [image for step in lock.steps.values() for image in stored_images(step)]
    images: list[Stored | FinalImage] = [*stored, *(final.image for final in lock.finals)]
    files = {image.file_sha256 for image in images if image.pixel_sha256 == pixels}
    yield from (project.build / name for name, digest in lock.outputs.items() if digest in files)
    read = {
        label
        for label, step in lock.steps.items()
        if isinstance(step, Inspected) and step.pixel_sha256 == pixels
    }
    if not read:
        return
    with suppress(BadInput):  # `diff` judges a lock that may have no manifest beside it.
        study = load_study(project.manifest)
        for row in study.candidates.values():
            for role, file in (("pixels", row.file), ("overlaid", row.overlaid)):
                if f"candidate {row.id}: {role}" in read:
                    yield study.path(file)


def _kept_name(pixels: str) -> str:
    return f"{store.REJECTIONS}/images/{pixels}.png"


def _record_path(project: Project, pixels: str) -> Path:
    return project.gates / "twins" / f"{pixels}.json"
