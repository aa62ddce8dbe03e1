"""Whether the screens have seen all the real tissue that a study knows of."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from sgh_build.files.images.finding import images_below
from sgh_build.files.names import nfc
from sgh_build.manifest.study import Study
from sgh_build.values import counted, listed

_NAMED = 200


def unscreened_references(study: Study) -> str:
    """The evidence for the `unscreened-references` check, or nothing if every reference is screened."""
    return "; ".join(_gaps(study))


def _gaps(study: Study) -> Iterator[str]:
    rows = study.references.values()
    without_file = [row.id for row in rows if not row.file]
    if not rows:
        yield "the manifest names no references, so nothing rules out a copy"
    elif without_file:
        yield f"no file is named for {counted(len(without_file), 'reference')} ({listed(without_file)})"
    for folder in study.manifest.reference_folders:
        if not study.path(folder).is_dir():
            yield f"the references' folder {folder} is not there"
        elif unlisted := _unlisted(study, folder):
            yield (
                f"{folder} holds {counted(len(unlisted), 'image or slide', 'images or slides')} that the "
                f"references' table does not list ({listed(unlisted, most=_NAMED)})"
            )


def _unlisted(study: Study, folder: str) -> list[str]:
    @cache
    def resolve_folder(parent: Path) -> Path:
        return parent.resolve()

    def place(path: Path) -> Path:
        return resolve_folder(path.parent) / path.name

    known = {place(study.path(name)) for name in study.image_files()}
    root = study.path(folder)
    return [nfc(path.relative_to(root).as_posix()) for path in images_below(root) if place(path) not in known]
