"""What can be checked of a package with nothing else at hand."""

import hashlib
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sgh_build.errors import BadInput
from sgh_build.files.digests import digest_bytes, digest_file
from sgh_build.files.images import decode_image, pixel_digest
from sgh_build.files.reading import MIB, check_size
from sgh_build.files.sums import compare_digests, is_clutter, name_problem
from sgh_build.gates.report import Fault
from sgh_build.manifest.model import Canvas
from sgh_build.package.archive import NO_DATE, open_zip, read_entry, write_zip
from sgh_build.records.storage import parse_record
from sgh_build.release.anonymity import image_problems, leaks
from sgh_build.release.bag import PAYLOAD
from sgh_build.release.contents import Contents
from sgh_build.release.shipment import CONTENTS, Shipment, shipment_of

MAX_CONTENTS_BYTES = 16 * MIB


@dataclass
class Opened:
    """What a zip was found to hold."""

    contents: Contents | None = None
    digests: dict[str, str] = field(default_factory=dict)
    pixels: dict[str, str] = field(default_factory=dict)
    """The pixel digest of each image that could be decoded."""
    clutter: list[str] = field(default_factory=list)
    """Folders, and what Finder or Explorer added. They are passed over."""
    faults: list[Fault] = field(default_factory=list)

    def fault(self, path: str, *problems: str) -> None:
        self.faults += [Fault(path=path, problem=problem) for problem in problems]


def examine(path: Path) -> Opened:
    """Write every text again from `contents.json`, and hold the zip's files and bytes against that."""
    opened = Opened()
    with open_zip(path) as archive:
        entries = _entries(archive, opened)
        opened.contents = _contents(archive, entries, opened)
        shipment = _expected(archive, entries, opened.contents) if opened.contents else None
        for name, entry in entries.items():
            try:
                data = read_entry(archive, entry)
                opened.digests[name] = digest_bytes(data)
                if opened.contents and shipment and name in shipment.images:
                    _image(name, data, opened.contents.canvas, opened)
            except BadInput as error:
                opened.fault(name, *error.problems)
        if shipment:
            for name, problem in compare_digests(shipment.digests, opened.digests):
                if name in opened.digests or name not in entries:
                    opened.fault(name, problem)
        if archive.comment:
            opened.fault(path.name, "the zip has a comment.")
        if not opened.faults and not opened.clutter and _rewritten(archive, entries) != digest_file(path):
            opened.fault(path.name, "its files are right, but it was packed again or holds other bytes too.")
    return opened


def _expected(archive: zipfile.ZipFile, entries: dict[str, zipfile.ZipInfo], contents: Contents) -> Shipment:
    """An earlier release's texts cannot be written again, so they are held to the zip's own sums."""
    shipment = shipment_of(contents)
    if not contents.is_outdated:
        return shipment
    stored = {}
    for name in shipment.texts.keys() & entries.keys():
        with suppress(BadInput):  # It is reported when every entry is read.
            stored[name.removeprefix(PAYLOAD)] = read_entry(archive, entries[name])
    return shipment_of(contents, stored)


def _entries(archive: zipfile.ZipFile, opened: Opened) -> dict[str, zipfile.ZipInfo]:
    entries = {}
    counts = Counter(entry.orig_filename for entry in archive.infolist())
    for entry in archive.infolist():
        name = entry.orig_filename
        if why := name_problem(name.removesuffix("/")):
            opened.fault(ascii(name), f"this name {why}.")
        elif is_clutter(name) or (name.endswith("/") and not entry.file_size):
            opened.clutter.append(name)
        elif name not in entries:
            entries[name] = entry
            opened.fault(name, *_entry_problems(entry, counts[name]))
    return entries


def _entry_problems(entry: zipfile.ZipInfo, count: int) -> Iterator[str]:
    if count > 1:
        yield f"the zip holds {count} files of this name."
    # A zip of several gigabytes keeps its long offsets in an extra field of this kind.
    is_zip64 = entry.extra.startswith(b"\x01\x00")
    if entry.date_time != NO_DATE or entry.comment or (entry.extra and not is_zip64):
        yield "its entry in the zip carries a date, a comment or file attributes."


def _contents(
    archive: zipfile.ZipFile, entries: dict[str, zipfile.ZipInfo], opened: Opened
) -> Contents | None:
    name = PAYLOAD + CONTENTS if PAYLOAD + CONTENTS in entries else CONTENTS
    if name not in entries:
        opened.fault(name, "missing, so this is no package of sgh-build's.")
        return None
    try:
        check_size(entries[name].file_size, "its size", limit=MAX_CONTENTS_BYTES)
        contents = parse_record(Contents, read_entry(archive, entries[name]), "unusable")
    except BadInput as error:
        opened.fault(name, *error.problems)
        return None
    opened.fault(name, *(f"not anonymous: {leak}" for leak in leaks(contents, {})))
    return contents


def _image(name: str, data: bytes, canvas: Canvas, opened: Opened) -> None:
    opened.fault(name, *image_problems(data, canvas))
    opened.pixels[name] = pixel_digest(decode_image(data, "the image").rgb)


def _rewritten(archive: zipfile.ZipFile, entries: dict[str, zipfile.ZipInfo]) -> str:
    with tempfile.TemporaryFile() as handle:
        write_zip(handle, entries, lambda name: read_entry(archive, entries[name]))
        handle.seek(0)
        return hashlib.file_digest(handle, "sha256").hexdigest()
