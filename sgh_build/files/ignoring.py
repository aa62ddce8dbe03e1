"""Keeping real pixels out of git, by a `.gitignore` in the folder that holds them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from sgh_build.files.atomic import TEMPORARY_PREFIX, write_atomic
from sgh_build.files.names import nfc
from sgh_build.files.reading import MIB, read_bytes

GITIGNORE = ".gitignore"

_EVERYTHING = b"*"
_HEADING = b"# Added by sgh-build: these may show real tissue."
_MAX_BYTES = 64 * MIB


def keep_out_of_git(folder: Path, names: Iterable[str] | None = None) -> None:
    """Make git pass over a folder, which is created if need be. Call it before the first pixel is written.

    Give `names` where the folder may be the user's: if it exists already, only those entries are passed over.
    A `.gitignore` that is there is only added to.
    """
    path = folder / GITIGNORE
    text = read_bytes(path, limit=_MAX_BYTES) if os.path.isfile(path) else b""  # noqa: PTH113 (never raises)
    # A line that starts with `!` can undo any before it.
    in_force = set(re.split(rb"(?m)^!.*", text)[-1].splitlines())
    if _EVERYTHING in in_force:
        return
    if names is None or not os.path.lexists(folder):
        wanted = [_EVERYTHING]
    else:
        # Git on macOS compares names with their accents composed.
        spellings = (spelling for name in names for spelling in (name, nfc(name)))
        wanted = [_HEADING, f"/{TEMPORARY_PREFIX}*".encode(), *map(_pattern, spellings)]
    if lines := [line for line in dict.fromkeys(wanted) if line not in in_force]:
        gap = b"\n" if text and not text.endswith(b"\n") else b""
        write_atomic(path, text + gap + b"".join(line + b"\n" for line in lines))


def _pattern(name: str) -> bytes:
    """Matches this entry of the folder alone. A line end cannot be written, so a wildcard stands for it."""
    escaped = re.sub(r"[\\*?\[]| $", r"\\\g<0>", name)
    return os.fsencode("/" + re.sub(r"[\r\n]", "?", escaped))
