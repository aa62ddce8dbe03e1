"""The copies that a project keeps of rejections and their pixels, and which finals are their twins.

An image may have been rejected as a copy of a patient's, so its pixels are kept in `private/`, out of git.
The verdicts are kept in `gates/twins/`, so that each pair is compared once and a clone needs no pixels. No
imaging library is loaded while every verdict is on record.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.writing import write_atomic
from sgh_build.base.project import Project
from sgh_build.base.values import Model, Sha256
from sgh_build.gates import store
from sgh_build.gates.ledger import Ledger, TwinSearch
from sgh_build.gates.result import Fault
from sgh_build.gates.statement import Answer
from sgh_build.screens import REGIONS
from sgh_build.study.loading import load_study
from sgh_build.study.records.lock import Lock, read_lock, read_record, record_bytes
from sgh_build.study.records.step_results import ImageInfo, stored_images

if TYPE_CHECKING:
    from sgh_build.parts.interfaces import Rgb

_PIXELS_AT_ONCE = 2**26
"""Bounds the memory for the rejected images that are sought together, and for a group of finals."""
_MOST_ONE_BY_ONE = 100
"""Up to so many finals are each compared with a rejected image. More are searched in groups."""


class TwinVerdicts(Model):
    """The verdicts on one rejected image, whose pixel digest is the file's name."""

    format: Literal["sgh-build/twins/1"] = Field("sgh-build/twins/1", alias="schema")
    screen: int = Field(description="The version of the `regions` screen that gave them.")
    compared: Sha256 = Field(
        description="Names the file in `compared/` that lists the finals that it was compared with."
    )
    twins: list[Sha256] = Field(description="The pixel digests of its twins among those.")


class _ComparedImages(Model):
    """A list that many rejected images share, in a file that is named by its digest."""

    pixels: list[Sha256]


def keep_rejections(project: Project, lock: Lock | None, ledger: Ledger) -> None:
    """Keep a copy of each draw, and of each rejection with its pixels, and record the verdicts on twins."""
    if guarded := ledger.with_earlier(ledger.guarded):
        store.keep_statements(project, ((checked.answer.gate, checked.signed) for checked in guarded))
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
) -> tuple[dict[str, TwinSearch], list[Fault]]:
    """Return each rejected image's twins among the finals, by its pixel digest, and any faults.

    If the rejected pixels are missing, only the recorded verdicts are returned. With `recompare`, the
    recorded verdicts are worked out again, and one that hid a twin is a fault.
    """
    finals = frozenset(final.image.pixel_sha256 for final in lock.finals)
    # Most rejected images were compared with the same finals, so each set is read or worked out once.
    read_list, finals_outside = cache(_read_compared), cache(finals.difference)
    joined = cache(frozenset.union)
    found, sources, wanted = {}, {}, {}
    for pixels in rejected:
        path, source = _record_path(project, pixels), rejected_image(project, lock, pixels)
        record = read_record(TwinVerdicts, path) if path.exists() else None
        found[pixels] = TwinSearch()
        if record and (source is None or record.screen == REGIONS.version):
            compared = read_list(_compared_path(project, record.compared))
            found[pixels] = TwinSearch(compared, frozenset(record.twins))
        images = finals if recompare else finals_outside(found[pixels].compared)
        if source and not images <= {pixels}:
            sources[pixels], wanted[pixels] = source, images
    faults = []
    for pixels, fresh in _compare(project, lock, sources, wanted):
        known = found[pixels]
        found[pixels] = TwinSearch(joined(known.compared, fresh.compared), known.twins | fresh.twins)
        in_doubt = (wanted[pixels] - fresh.compared) | fresh.twins
        if (in_doubt & known.compared) - known.twins - {pixels}:
            name = _record_path(project, pixels).relative_to(project.folder).as_posix()
            problem = "the pixels do not bear out these verdicts. Delete this file, and run `gates`."
            faults.append(Fault(path=name, problem=problem))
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


def _read_compared(path: Path) -> frozenset[str]:
    return frozenset(read_record(_ComparedImages, path).pixels if path.exists() else ())


def _save_twins(project: Project, searches: Mapping[str, TwinSearch]) -> None:
    @cache
    def saved_list(images: frozenset[str]) -> str:
        data = record_bytes(_ComparedImages(pixels=sorted(images)))
        _write_if_changed(_compared_path(project, digest_bytes(data)), data)
        return digest_bytes(data)

    for pixels, search in searches.items():
        if search.compared and _is_kept(project, pixels):
            compared, twins = saved_list(search.compared), sorted(search.twins)
            record = TwinVerdicts(screen=REGIONS.version, compared=compared, twins=twins)
            _write_if_changed(_record_path(project, pixels), record_bytes(record))


def _write_if_changed(path: Path, data: bytes) -> None:
    if not (path.is_file() and path.read_bytes() == data):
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


def _compare(
    project: Project, lock: Lock, sources: Mapping[str, Path], wanted: Mapping[str, frozenset[str]]
) -> Iterator[tuple[str, TwinSearch]]:
    """Compare each rejected image with the finals `wanted` for it. A file with other pixels gives no verdict.

    Each final is read and indexed once for many rejected images.
    """
    if not sources:
        return
    from sgh_build.gates.resemblance import GROUP_SIZE, ImageGroup, Resemblance

    canvas = lock.manifest.canvas
    at_once = max(1, _PIXELS_AT_ONCE // (canvas.width * canvas.height))
    finals = {final.image.pixel_sha256: project.build / final.image.file for final in lock.finals}
    for some in _in_groups(list(sources), at_once):
        rejected = _readable({pixels: sources[pixels] for pixels in some})
        resemblances = {pixels: Resemblance(rgb, canvas.um_per_px) for pixels, rgb in rejected.items()}
        needed = set[str]().union(*{wanted[pixels] for pixels in rejected})
        read, twins = set[str](), {pixels: set[str]() for pixels in some}
        size = min(GROUP_SIZE, at_once) if len(needed) > _MOST_ONE_BY_ONE else 1
        for names in _in_groups(sorted(needed), size):
            images = _readable({name: finals[name] for name in names})
            group = ImageGroup(images, canvas.um_per_px)
            for pixels, resemblance in resemblances.items():
                twins[pixels] |= group.twins(pixels, resemblance, wanted[pixels].intersection(images))
            read.update(images)
        for pixels in some:
            compared = wanted[pixels].intersection(read if pixels in rejected else ())
            yield pixels, TwinSearch(compared, frozenset(twins[pixels]))


def _in_groups(items: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _readable(files: Mapping[str, Path]) -> dict[str, "Rgb"]:
    """Return the images of those files that hold the pixels whose digest they are given under."""
    return {pixels: rgb for pixels, path in files.items() if (rgb := read_pixels(path, pixels)) is not None}


def _possible_files(project: Project, lock: Lock, pixels: str) -> Iterator[Path]:
    """Yield the likeliest first, since the others take a walk over every step of the lock."""
    yield project.private / _kept_name(pixels)
    yield from (
        project.build / final.image.file for final in lock.finals if final.image.pixel_sha256 == pixels
    )
    stored = (image for step in lock.steps.values() for image in stored_images(step))
    files = {image.file_sha256 for image in stored if image.pixel_sha256 == pixels}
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


def _compared_path(project: Project, digest: str) -> Path:
    return project.gates / "twins" / "compared" / f"{digest}.json"
