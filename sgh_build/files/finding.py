"""The images in the files and folders that a user names."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from sgh_build.errors import BadInput
from sgh_build.files.image_formats import FOLDER_SUFFIXES, looks_like_image, suffix_of
from sgh_build.files.names import children

# What programs keep for themselves, in lower case: copies, thumbnails and deleted files.
_TOOLS_OWN = frozenset({".cache", ".dvc", ".git", ".hg", ".ipynb_checkpoints", ".svn", ".venv", "@eadir"})
_TOOLS_PREFIXES = (".sgh-", ".snapshot", ".thumbnails", ".trash")


def find_images(
    paths: Iterable[Path], *, hidden: bool = True, suffixes: Collection[str] | None = None
) -> list[Path]:
    """Each named file, and what `images_below` finds in each named folder, each once.

    With `suffixes`, a folder gives only the files with those endings. Raises `BadInput` for a path that does
    not exist, and for a folder that gives nothing.
    """
    found: list[Path] = []
    problems = []
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises on a name that is too long)
            problems.append(f"{path}: no such file or folder. Check the path and its spelling.")
        elif not _is_folder(path):
            found.append(path)
        elif images := [
            image
            for image in images_below(path, hidden=hidden)
            if suffixes is None or image.suffix.lower() in suffixes
        ]:
            found += images
        else:
            wanted = f"file that ends in {', '.join(sorted(suffixes))}" if suffixes else "image"
            problems.append(f"{path}: this folder holds no {wanted}.")
    if problems:
        raise BadInput(*problems)
    return list(dict.fromkeys(found))


def images_below(folder: Path, *, hidden: bool = True, also: tuple[str, ...] = ()) -> list[Path]:
    """Whatever below a folder looks like an image or a slide, readable or not, by sorted name.

    It is empty if there is none, or no such folder. Clutter and what programs keep for themselves (`.git`,
    `.sgh-cache`, a trash folder) are passed over. Other hidden files and folders count unless `hidden` is
    false: a hidden reference is still a patient's tissue, while a hidden candidate was put away on purpose.
    Files with the endings in `also` count too.
    """
    return list(_below(folder, hidden, also, set())) if folder.is_dir() else []


def _below(folder: Path, hidden: bool, also: tuple[str, ...], above: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        return  # a link back to a folder that is being listed
    for path in children(folder):
        name = path.name.lower()
        if name in _TOOLS_OWN or name.startswith(_TOOLS_PREFIXES if hidden else "."):
            continue
        if _is_folder(path):
            yield from _below(path, hidden, also, above | {real})
        elif name.endswith(also) or looks_like_image(path):
            yield path


def _is_folder(path: Path) -> bool:
    return path.is_dir() and suffix_of(path.name) not in FOLDER_SUFFIXES
