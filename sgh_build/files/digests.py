"""SHA-256 of bytes, files and JSON values, as lower-case hex. Files are always read afresh."""

import hashlib
import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sgh_build.errors import BadInput
from sgh_build.files.reading import open_file


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_file(path: Path) -> str:
    with open_file(path) as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def digest_files(paths: Iterable[Path], jobs: int) -> list[str]:
    """The digests in the order given. Every file that cannot be read is named."""
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(_digest_or_refusal, paths))
    if problems := [text for result in results if isinstance(result, BadInput) for text in result.problems]:
        raise BadInput(*problems)
    return [result for result in results if isinstance(result, str)]


def readable_digests(paths: Iterable[Path], jobs: int) -> list[str | None]:
    """The digests in the order given, with None for a file that cannot be read."""
    with ThreadPoolExecutor(jobs) as pool:
        return [result if isinstance(result, str) else None for result in pool.map(_digest_or_refusal, paths)]


def _digest_or_refusal(path: Path) -> str | BadInput:
    try:
        return digest_file(path)
    except BadInput as refusal:
        return refusal


def canonical_json(value: object) -> bytes:
    """The one way that JSON is written, so that equal values give equal bytes and readable diffs."""
    return (json.dumps(value, sort_keys=True, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


def digest_json(value: object) -> str:
    return digest_bytes(canonical_json(value))
