"""Whether the references' table holds all the real tissue that a study knows of."""

import posixpath
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from sgh_build.base.files.find_images import ARCHIVE_SUFFIXES, COMMON_SUFFIXES, images_below, looks_like_image
from sgh_build.base.files.reading import children, locate, nfc
from sgh_build.base.text import counted, listed
from sgh_build.study.loading import Study

_FILES_NAMED = 200


def unscreened_references(study: Study, unlisted: Sequence[str]) -> str:
    """Return the evidence for the `unscreened-references` check, or "" if it passes.

    `unlisted` is what `unlisted_files` returns.
    """
    return "; ".join([*gaps_in_table(study), *_gaps_on_disk(study, unlisted)])


def unlisted_files(study: Study) -> list[str]:
    """The images, slides and archives among the references that no table lists, relative to the manifest."""
    root = study.project.folder

    @cache
    def resolve_folder(folder: Path) -> Path:
        return folder.resolve()

    def place(name: str) -> tuple[Path, str]:
        folder, file = posixpath.split(name)
        return resolve_folder(locate(root, folder)), nfc(file)

    found = sorted({nfc(name) for name in _files_among_references(study)})
    known = {place(name) for name in study.image_files()} if found else set()
    return [name for name in found if place(name) not in known]


def _files_among_references(study: Study) -> Iterator[str]:
    root = study.project.folder
    for name in study.manifest.reference_folders:
        folder = locate(root, name)
        for path in images_below(folder, also=ARCHIVE_SUFFIXES):
            yield posixpath.join(name, path.relative_to(folder).as_posix())
    if study.manifest.reference_folders:
        return
    # A table may list part of a folder on purpose. But whatever wrote it may have missed the rarer formats.
    for name in {posixpath.dirname(row.file) for row in study.references.values() if row.file}:
        folder = locate(root, name)
        for path in children(folder) if folder.is_dir() else ():
            if path.suffix.lower() not in COMMON_SUFFIXES and looks_like_image(path):
                yield posixpath.join(name, path.name)


def gaps_in_table(study: Study) -> Iterator[str]:
    """Yield the part of that check's evidence that needs no look into the references' folders."""
    rows = study.references.values()
    without_file = [row.id for row in rows if not row.file]
    if not rows:
        yield "the manifest names no references, so nothing rules out a copy"
    elif without_file:
        yield f"no file is named for {counted(len(without_file), 'reference')} ({listed(without_file)})"


def _gaps_on_disk(study: Study, unlisted: Sequence[str]) -> Iterator[str]:
    for folder in study.manifest.reference_folders:
        if not locate(study.project.folder, folder).is_dir():
            yield f"the references' folder {folder} is not there"
    if unlisted:
        files = f"{counted(len(unlisted), 'file')} that may hold real tissue"
        yield f"the references' table lacks {files} ({listed(unlisted, most=_FILES_NAMED)})"
