"""Whether the references' table holds all the real tissue that a study knows of."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from sgh_build.base.files.find_images import (
    ARCHIVE_SUFFIXES,
    COMMON_SUFFIXES,
    WITH_COMPANIONS,
    image_names_below,
    looks_like_image,
)
from sgh_build.base.files.reading import folder_entries, locate, nfc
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
    def resolve_folder(folder: str) -> str:
        return str(locate(root, folder).resolve())

    def place(name: str) -> tuple[str, str]:
        folder, file = posixpath.split(name)
        return resolve_folder(folder), nfc(file)

    listed_names = study.image_files()
    # A file that is spelt otherwise than in its row may still be the same one.
    found = sorted(set(map(nfc, _files_among_references(study))) - listed_names)
    known = set(map(place, [*listed_names, *other_files_of(study, listed_names)])) if found else set()
    return [name for name in found if place(name) not in known]


def other_files_of(study: Study, names: Iterable[str]) -> Iterator[str]:
    """Yield the further files of those among some files that are slides, and are stored as several."""
    for slide in (name for name in names if name.lower().endswith(WITH_COMPANIONS)):
        from sgh_build.slides.companions import companions  # It imports the image libraries.

        yield from (posixpath.join(posixpath.dirname(slide), name) for name in companions(study.path(slide)))


def _files_among_references(study: Study) -> Iterator[str]:
    root = study.project.folder
    for name in study.manifest.reference_folders:
        prefix = posixpath.join(name, "")
        yield from (prefix + below for below in image_names_below(locate(root, name), also=ARCHIVE_SUFFIXES))
    if study.manifest.reference_folders:
        return
    # A table may list part of a folder on purpose. But whatever wrote it may have missed the rarer formats.
    for name in {posixpath.dirname(row.file) for row in study.references.values() if row.file}:
        folder = locate(root, name)
        for entry in folder_entries(folder) if folder.is_dir() else ():
            if not entry.name[1:].lower().endswith(COMMON_SUFFIXES) and looks_like_image(folder / entry.name):
                yield posixpath.join(name, entry.name)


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
