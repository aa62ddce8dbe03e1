"""The images in the files and folders that a user names."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from sgh_build.errors import BadInput
from sgh_build.files.names import children

IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".webp", ".bmp")


def find_images(paths: Iterable[Path], *, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Each named file, and the images below each named folder by sorted name, each once.

    Inside a folder, hidden entries, clutter and files with other endings are passed over.
    """
    found: list[Path] = []
    problems = []
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises on a name that is too long)
            problems.append(f"{path}: no such file or folder. Check the path and its spelling.")
        elif not path.is_dir():
            found.append(path)
        elif images := list(_below(path, suffixes, set())):
            found += images
        else:
            problems.append(f"{path}: this folder holds no file that ends in {', '.join(suffixes)}.")
    if problems:
        raise BadInput(*problems)
    return list(dict.fromkeys(found))


def _below(folder: Path, suffixes: Collection[str], above: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        return  # a link back to a folder that is being listed
    for path in children(folder):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _below(path, suffixes, above | {real})
        elif path.suffix.lower() in suffixes:
            yield path
