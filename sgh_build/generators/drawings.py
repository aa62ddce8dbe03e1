"""The user's own drawings, which a diffusion arm takes in place of the cartoon."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sgh_build.base.errors import BadInput, CannotRun
from sgh_build.base.files.checksums import digest_file
from sgh_build.base.files.find_images import COMMON_SUFFIXES
from sgh_build.base.files.reading import children, nfc
from sgh_build.base.text import listed
from sgh_build.generators import DiffusionParameters

_LABELS = ".labels"
"""Ends the name of a label map, ahead of its suffix."""
_ROLE = "drawing "


@dataclass(frozen=True)
class Drawing:
    """A picture to repaint, a label map to follow, or both."""

    name: str
    picture: Path | None
    label_map: Path | None


def drawing_for(category: str, parameters: DiffusionParameters) -> Drawing:
    """Return the drawing that one point of a grid takes for a category.

    Raises `BadInput` if there is none or it lacks a file that the arm needs, and `CannotRun` if a path under
    `drawings` does not exist.
    """
    drawings = _drawings_in(_paths_by_category(parameters).get(category, []))
    if not drawings:
        raise BadInput(
            f"`drawings` has none for the category '{category}'. Add some, in a sub-folder or under a key of "
            "that name, or narrow the arm's `categories`."
        )
    drawing = _chosen(drawings, parameters)
    if drawing is None:
        raise BadInput(
            f"The category '{category}' has no drawing '{parameters.drawing}'. It has {listed(drawings)}."
        )
    lacks = f"The drawing '{drawing.name}' of '{category}' has no"
    if parameters.repaints and not drawing.picture:
        raise BadInput(f"{lacks} picture for `repaints` to work over. Add {drawing.name}.png.")
    if parameters.follows_label_map and not drawing.label_map:
        raise BadInput(
            f"{lacks} label map, which {parameters.tokens} needs. Add {drawing.name}{_LABELS}.png."
        )
    return drawing


def drawing_digests(parameters: DiffusionParameters) -> dict[str, str]:
    """Return the digest of each file that one point of a grid takes for any category, by role."""
    digests = {}
    for category, paths in _paths_by_category(parameters).items():
        if drawing := _chosen(_drawings_in(paths), parameters):
            for file in filter(None, (drawing.picture, drawing.label_map)):
                digests[_role_prefix(category, parameters) + nfc(file.name)] = digest_file(file)
    return digests


def without_other_drawings(
    digests: Mapping[str, str], category: str, parameters: DiffusionParameters
) -> dict[str, str]:
    """Return an arm's digests, less those of the drawings that this category and grid point do not take."""
    own = _role_prefix(category, parameters)
    return {role: digest for role, digest in digests.items() if role.startswith(own) or not is_drawing(role)}


def is_drawing(role: str) -> bool:
    """Return whether one of an arm's digests is a drawing's, and not a model's."""
    return role.startswith(_ROLE)


def _role_prefix(category: str, parameters: DiffusionParameters) -> str:
    """A role says what took the file, so that an audit can tell each candidate's without the files."""
    return f"{_ROLE}{category}/{parameters.drawing or f'seed {parameters.seed}'}: "


def _paths_by_category(parameters: DiffusionParameters) -> dict[str, list[Path]]:
    given = parameters.drawings or {}
    if isinstance(given, str):
        if not _existing(given).is_dir():
            raise BadInput(
                f"`drawings` is the file {given}. Name a folder with a sub-folder for each category, or "
                "write `drawings: {CATEGORY: FILE}`."
            )
        return {nfc(path.name): [path] for path in _visible(Path(given)) if path.is_dir()}
    return {
        category: [*map(_existing, [paths] if isinstance(paths, str) else paths)]
        for category, paths in given.items()
    }


def _existing(written: str) -> Path:
    if not Path(written).exists():
        raise CannotRun(f"`drawings` names {written}, which is missing. Restore it, or correct the path.")
    return Path(written)


def _visible(folder: Path) -> Iterator[Path]:
    return (path for path in children(folder) if not path.name.startswith("."))


def _drawings_in(paths: list[Path]) -> dict[str, Drawing]:
    """Pair pictures with label maps, in order of name. Naming one file of a drawing brings in the other."""
    files: dict[tuple[str, bool], Path] = {}
    for file in (file for path in paths for file in _images_of(path)):
        name, is_label_map = _name_of(file), file.stem.endswith(_LABELS)
        if (other := files.setdefault((name, is_label_map), file)) != file:
            raise BadInput(f"{other} and {file} are both the drawing '{name}'. Rename one.")
    return {
        name: Drawing(name, files.get((name, False)), files.get((name, True))) for name, _ in sorted(files)
    }


def _images_of(path: Path) -> list[Path]:
    if path.is_dir():
        return [file for file in _visible(path) if file.suffix.lower() in COMMON_SUFFIXES]
    return [path, *(file for file in _images_of(path.parent) if _name_of(file) == _name_of(path))]


def _name_of(file: Path) -> str:
    return nfc(file.stem).removesuffix(_LABELS)


def _chosen(drawings: Mapping[str, Drawing], parameters: DiffusionParameters) -> Drawing | None:
    if parameters.drawing is not None:
        return drawings.get(nfc(parameters.drawing))
    return list(drawings.values())[parameters.seed % len(drawings)] if drawings else None
