"""The copies that a project keeps of rejections and their pixels, and which finals are their twins.

An image may have been rejected as a copy of a patient's, so its pixels are kept in `private/`, out of git.
The verdicts are kept in `gates/twins/`, so that each pair is compared once and a clone needs no pixels. No
imaging library is loaded while every verdict is on record.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from sgh_build.base.errors import BadInput
from sgh_build.base.files.writing import write_atomic
from sgh_build.base.project import Project
from sgh_build.base.values import Model, Sha256
from sgh_build.gates import store
from sgh_build.gates.ledger import Ledger
from sgh_build.gates.result import Fault
from sgh_build.gates.statement import Answer
from sgh_build.screens import REGIONS
from sgh_build.study.loading import load_study
from sgh_build.study.records.lock import Lock, read_lock, read_record, record_bytes
from sgh_build.study.records.provenance import FinalImage
from sgh_build.study.records.step_results import ImageInfo, StoredImage, stored_images

if TYPE_CHECKING:
    from sgh_build.parts.interfaces import Rgb


class TwinVerdicts(Model):
    """The verdicts on one rejected image, whose pixel digest is the file's name."""

    format: Literal["sgh-build/twins/1"] = Field("sgh-build/twins/1", alias="schema")
    screen: int = Field(description="The version of the `regions` screen that gave them.")
    is_twin: dict[Sha256, bool] = Field(
        description="By the pixel digest of each final that it was compared with."
    )


def keep_rejections(project: Project, lock: Lock | None, ledger: Ledger) -> None:
    """Keep a copy of each draw, and of each rejection with its pixels, and record the verdicts on twins."""
    for checked in ledger.with_earlier(ledger.guarded):
        store.keep_statement(project, checked.answer.gate, checked.signed)
    if lock:
        _keep_images(project, lock, rejected_pixels(checked.answer for checked in ledger.rejections))
    _save_twins(project, ledger.twins)


def keep_rejected_images(project: Project) -> None:
    """Keep the last build's rejected pixels, in case their rejection came in through git."""
    answers = store.unchecked_answers(project.gates, mentioning='"reject"')
    rejected = rejected_pixels(answer for _, _, answer in answers)
    if unkept := [pixels for pixels in rejected if not _is_kept(project, pixels)]:
        with suppress(BadInput):  # A lock that is missing or damaged must not stop its own replacement.
            _keep_images(project, read_lock(project), unkept)


def lost_rejections(project: Project, present: Collection[str]) -> Iterator[Fault]:
    """Yield a fault for each rejection or draw that is kept in `private/` but is not among `present`."""
    kept = project.private / store.REJECTIONS
    for folder, digest, answer in store.unchecked_answers(kept):
        if answer.decision != "approve" and digest not in present:
            kind, note = ("draw", "") if answer.draw else ("rejection", f" They wrote: {answer.note}")
            yield Fault(
                path=f"{project.gates.name}/{folder.relative_to(kept).as_posix()}",
                problem=f"this {kind} by {answer.signer} is gone. To restore it, copy the folder "
                f"{project.private.name}/{store.REJECTIONS}/{store.SIGNED} into {project.gates.name}.{note}",
            )


def find_twins(
    project: Project, lock: Lock, rejected: Iterable[str], *, recompare: bool
) -> tuple[dict[str, dict[str, bool]], list[Fault]]:
    """Return whether each final is a twin of each rejected image, by pixel digest, and any faults.

    If the rejected pixels are missing, only the recorded verdicts are returned. With `recompare`, the
    recorded verdicts are worked out again, and one that hid a twin is a fault.
    """
    found, faults = {}, []
    for pixels in rejected:
        path, source = _record_path(project, pixels), rejected_image(project, lock, pixels)
        record = (
            read_record(TwinVerdicts, path)
            if path.exists()
            else TwinVerdicts(screen=REGIONS.version, is_twin={})
        )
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


def rejected_pixels(answers: Iterable[Answer]) -> list[str]:
    """Return the sorted pixel digests of the images that `answers` reject."""
    return sorted(
        {pixels for answer in answers if answer.decision == "reject" and (pixels := answer.claim.pixels)}
    )


def rejected_image(project: Project, lock: Lock, pixels: str) -> Path | None:
    """Return a file that should hold these rejected pixels: the kept copy, a final or a candidate."""
    return next((path for path in _possible_files(project, lock, pixels) if path.is_file()), None)


def read_pixels(path: Path, pixels: str) -> "Rgb | None":
    """Return the image in a file, or None if it is unreadable or its pixel digest is not `pixels`."""
    from sgh_build.base.files.images import read_image
    from sgh_build.base.files.png import pixel_digest

    with suppress(BadInput):
        if pixel_digest(rgb := read_image(path).rgb) == pixels:
            return rgb
    return None


def _save_twins(project: Project, twins: Mapping[str, Mapping[str, bool]]) -> None:
    for pixels, verdicts in twins.items():
        path = _record_path(project, pixels)
        data = record_bytes(TwinVerdicts(screen=REGIONS.version, is_twin=dict(sorted(verdicts.items()))))
        if verdicts and _is_kept(project, pixels) and not (path.is_file() and path.read_bytes() == data):
            write_atomic(path, data)


def _keep_images(project: Project, lock: Lock, rejected: Iterable[str]) -> None:
    """Copy rejected pixels out of the build, which the next one replaces."""
    for pixels in rejected:
        source = None if _is_kept(project, pixels) else rejected_image(project, lock, pixels)
        if source and (rgb := read_pixels(source, pixels)) is not None:
            from sgh_build.base.files.png import encode_png

            store.write_private(project, _kept_name(pixels), encode_png(rgb, None))


def _is_kept(project: Project, pixels: str) -> bool:
    return (project.private / _kept_name(pixels)).is_file()


def _compare(project: Project, lock: Lock, source: Path, pixels: str, wanted: set[str]) -> dict[str, bool]:
    """Compare the `wanted` finals with a rejected image. A file with other pixels gives no verdict."""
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


def _possible_files(project: Project, lock: Lock, pixels: str) -> Iterator[Path]:
    yield project.private / _kept_name(pixels)
    stored = [image for step in lock.steps.values() for image in stored_images(step)]
    images: list[StoredImage | FinalImage] = [*stored, *(final.image for final in lock.finals)]
    files = {image.file_sha256 for image in images if image.pixel_sha256 == pixels}
    yield from (project.build / name for name, digest in lock.outputs.items() if digest in files)
    read = {
        label
        for label, step in lock.steps.items()
        if isinstance(step, ImageInfo) and step.pixel_sha256 == pixels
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
