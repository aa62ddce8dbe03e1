"""The names of a package's files: numbering them, and whether every system can unpack them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from sgh_build.base.files.reading import WINDOWS_DEVICE, is_clutter
from sgh_build.base.project import SUMS
from sgh_build.study.manifest import CATEGORY_FIELD, Numbering

CONTENTS = "contents.json"
DISCLOSURE = "DISCLOSURE.txt"
ATTRIBUTION = "ATTRIBUTION.txt"
CRATE = "ro-crate-metadata.json"
README = "README.md"
CARD_PAGE = "card.html"
CARD_TABLE = "card.csv"
CROISSANT = "croissant.json"
PAYLOAD = "data/"

TEXTS = (CONTENTS, DISCLOSURE, ATTRIBUTION, SUMS, CRATE, README, CARD_PAGE, CARD_TABLE, CROISSANT)
"""The names that sgh-build keeps for its own files."""

_MEDIA_TYPES = {
    ".png": "image/png",
    ".tif": "image/tiff",
    ".tiff": "image/tiff",
    ".csv": "text/csv",
    ".json": "application/json",
    ".md": "text/markdown",
    ".html": "text/html",
}

_PADDING = re.compile(r"\{n:0([1-9])\}")
_PLAIN_CATEGORY = re.compile(r"\w[\w-]{0,60}", re.ASCII)
# Windows allows 260 characters for a whole path, and the folder to unpack into needs some.
_LONGEST_NAME = 200


def numbers(pattern: str, numbering: Numbering, categories: Sequence[str | None]) -> list[int]:
    """Return the number of each image, given the pattern of their names and their categories in order."""
    by_category = CATEGORY_FIELD in pattern and numbering == "by-category"
    seen: Counter[str | None] = Counter()
    found = []
    for category in categories:
        run = category if by_category else None
        seen[run] += 1
        found.append(seen[run])
    return found


def widened(pattern: str, largest: int) -> str:
    """Return a pattern with its padding, if it has any, widened to the `largest` number, so names sort."""
    return _PADDING.sub(lambda found: f"{{n:0{max(int(found[1]), len(str(largest)))}}}", pattern)


def category_problems(categories: Iterable[str]) -> Iterator[str]:
    """Yield a sentence for each category whose name cannot be part of a file's name."""
    for category in dict.fromkeys(categories):
        if not _PLAIN_CATEGORY.fullmatch(category):
            yield (
                f"the category {category!r} cannot be part of a file's name. Name it with up to 60 ASCII "
                "letters, digits, '_' and '-'. Its `label` may say anything."
            )


def name_problems(names: Iterable[str]) -> Iterator[str]:
    """Yield a sentence for each name that some system would refuse, hide, or mistake for another."""
    # By its case-folded path: each file, and each folder with a slash at its end.
    taken = {name.casefold(): name for name in TEXTS}
    for name in names:
        parts = name.split("/")
        if len(name) > _LONGEST_NAME:
            yield f"{name} is longer than {_LONGEST_NAME} characters. Shorten it."
        if is_clutter(name) or any(WINDOWS_DEVICE.fullmatch(part) or part.endswith(".") for part in parts):
            yield f"{name} is a name that Windows or macOS keeps for itself, or changes. Choose another."
        for depth in range(1, len(parts) + 1):
            path, is_folder = "/".join(parts[:depth]), depth < len(parts)
            entry, other = path + "/" * is_folder, taken.get(path.casefold())
            if other is None:
                taken[path.casefold()] = entry
            elif other != entry:
                yield f"{other} and {entry} are one name on Windows and macOS. Make them differ."
            elif not is_folder:
                yield f"two files would be called {name}. Make their names differ."


def column_cells(name: str) -> dict[str, str]:
    """Return what the table's columns `file`, `name` and `id` hold for a file."""
    path = PurePosixPath(name)
    return {"file": name, "name": path.name, "id": path.stem}


def media_type(name: str) -> str:
    return _MEDIA_TYPES.get(PurePosixPath(name).suffix, "text/plain")
