"""SHA-256 of bytes, files and JSON values, and the SHA256SUMS files that list a folder."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import (
    MIB,
    check_size,
    decode_text,
    folder_entries,
    nfc,
    open_file,
    relative_path,
)

MAX_BYTES = 16 * MIB

_FILES_IN_A_TASK = 32
_LINE = re.compile(r"([0-9a-fA-F]{64}) [ *](.+)")
_DRIVE = re.compile(r"[A-Za-z]:")
_UNPORTABLE = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]")


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_file(path: Path) -> str:
    with open_file(path) as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def digest_files(paths: Iterable[Path], jobs: int) -> list[str]:
    """Return the files' digests in order, or refuse with the name of every file that cannot be read."""
    results = _digests_or_refusals(list(paths), jobs)
    if problems := [text for result in results if isinstance(result, BadInput) for text in result.problems]:
        raise BadInput(*problems)
    return [result for result in results if isinstance(result, str)]


def readable_digests(paths: Iterable[Path], jobs: int) -> list[str | None]:
    """Return the files' digests in order, with None for a file that cannot be read."""
    return [result if isinstance(result, str) else None for result in _digests_or_refusals(list(paths), jobs)]


def _digests_or_refusals(paths: Sequence[Path], jobs: int) -> list[str | BadInput]:
    # A task costs about as much as hashing a tile, so among thousands of files each task takes several.
    size = min(_FILES_IN_A_TASK, 1 + len(paths) // (_FILES_IN_A_TASK * jobs))
    batches = (paths[start : start + size] for start in range(0, len(paths), size))
    with ThreadPoolExecutor(jobs) as pool:
        return list(
            chain.from_iterable(pool.map(lambda batch: list(map(_digest_or_refusal, batch)), batches))
        )


def _digest_or_refusal(path: Path) -> str | BadInput:
    try:
        return digest_file(path)
    except BadInput as refusal:
        return refusal


def canonical_json(value: object) -> bytes:
    """Return JSON with sorted keys, so that equal values give equal bytes and readable diffs."""
    return (json.dumps(value, sort_keys=True, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


def digest_json(value: object) -> str:
    return digest_bytes(canonical_json(value))


def name_problem(name: str) -> str | None:
    """Return why a POSIX name cannot stand for a file inside a folder on every system, or None."""
    parts = name.split("/")
    if name.startswith("/") or ".." in parts or any(_DRIVE.match(part) for part in parts):
        return "leads outside the folder"
    if _UNPORTABLE.search(name):
        return "holds a backslash, a control character or bytes that are not UTF-8"
    if "" in parts or "." in parts:
        return "does not name a file"
    return None


def sums_bytes(digests: Mapping[str, str]) -> bytes:
    """Return digests by name as the sorted lines that `sha256sum -c` reads."""
    if problems := [f"{name!r} {why}. Rename it." for name in digests if (why := name_problem(name))]:
        raise BadInput(*problems)
    return "".join(f"{digests[name]}  {name}\n" for name in sorted(digests)).encode()


def parse_sums(data: bytes, name: str) -> dict[str, str]:
    """Return the digests of a SHA256SUMS file by NFC name. No name can lead outside its folder."""
    check_size(len(data), name, limit=MAX_BYTES)
    way_out = "Get an unaltered copy of this file."
    digests: dict[str, str] = {}
    problems = []
    for number, line in enumerate(re.split(r"\r?\n", decode_text(data, name, way_out=way_out)), start=1):
        if not line.strip():
            continue
        if not (match := _LINE.fullmatch(line)):
            problem = "expected 64 hex digits, two spaces and a file name"
        elif why := name_problem(entry := relative_path(match[2])):
            problem = f"{entry!r} {why}"
        elif entry in digests:
            problem = f"{entry!r} is listed twice"
        else:
            digests[entry] = match[1].lower()
            continue
        problems.append(f"{name}:{number}: {problem}. {way_out}")
    if problems:
        raise BadInput(*problems)
    return digests


def list_files(folder: Path) -> dict[str, Path]:
    """Return every file below `folder` but clutter, by sorted NFC POSIX name."""
    files: dict[str, Path] = {}
    problems = []
    for stored_name, entry in _leaves(folder):
        name, path = nfc(stored_name), Path(entry.path)
        if why := name_problem(name):
            problems.append(f"{str(path)!r}: this name {why}. Rename it.")
        elif not entry.is_file(follow_symlinks=False) and (why := _kind_problem(path, folder)):
            problems.append(f"{path}: {why}. Remove it, or put the file itself in its place.")
        elif name in files:
            problems.append(f"{path}: two files have this name, with accents stored differently. Rename one.")
        else:
            files[name] = path
    if problems:
        raise BadInput(*problems)
    return dict(sorted(files.items()))


def _leaves(folder: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield all below a folder but its folders, each with its POSIX name from there."""
    pending = [("", str(folder))]
    while pending:
        above, path = pending.pop()
        for entry in folder_entries(path):
            if entry.is_dir(follow_symlinks=False):
                pending.append((f"{above}{entry.name}/", entry.path))
            else:
                yield above + entry.name, entry


def _kind_problem(path: Path, folder: Path) -> str | None:
    if path.is_symlink():
        # `os.path`, because `Path` raises on a loop of links in some Python versions.
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
            return "this link leads outside the folder"
        if not os.path.exists(path):  # noqa: PTH110
            return "this link leads nowhere"
    return None if path.is_file() else "this is not a regular file"


def compare_digests(expected: Mapping[str, str], found: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return every changed, missing and extra file as (name, problem), sorted by name."""
    faults = []
    for name in sorted(expected.keys() | found.keys()):
        if name not in found:
            faults.append((name, "missing: it is listed, but not there"))
        elif name not in expected:
            faults.append((name, "extra: it is there, but not listed"))
        elif expected[name] != found[name]:
            faults.append((name, f"changed: expected SHA-256 {expected[name]}, found {found[name]}"))
    return faults
