"""Reading a package from its zip or an unpacked folder, and holding it to its own `contents.json`."""

import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import compare_digests, digest_bytes, list_files, name_problem
from sgh_build.base.files.reading import check_size, is_clutter, read_bytes
from sgh_build.gates.result import Fault
from sgh_build.package.archive import MAX_ENTRY_BYTES, NO_DATE, is_as_written, open_zip, read_entry
from sgh_build.study.records.lock import parse_record
from sgh_build.study.shipping import PackageContents
from sgh_build.study.shipping.anonymity import leaks
from sgh_build.study.shipping.encoding import Encoding, shipped_files
from sgh_build.study.shipping.files import MAX_CONTENTS_BYTES, Shipment, shipment_of, texts_folder
from sgh_build.study.shipping.names import CONTENTS, PAYLOAD

_EXTRA = "extra: it is there, but not listed"


@dataclass
class FoundPackage:
    """What a zip or a folder was found to hold. Files go by their names in the package."""

    contents: PackageContents | None = None
    digests: dict[str, str] = field(default_factory=dict)
    pixels: dict[str, str] = field(default_factory=dict)
    """The pixel digest of each image and mask that could be decoded."""
    clutter: list[str] = field(default_factory=list)
    """A zip's entries for folders, and what Finder or Explorer added. They are passed over."""
    faults: list[Fault] = field(default_factory=list)
    root: str = ""
    """The folder that all its files lie in, with a slash. Empty as `package` writes them."""
    repacked: str = ""
    """What shows that a zip is not the one that `package` wrote for these files."""

    def add_faults(self, path: str, *problems: str) -> None:
        self.faults += [Fault(path=path, problem=problem) for problem in problems]


@dataclass(frozen=True)
class _File:
    size: int
    read: Callable[[], bytes]


def examine(path: Path, jobs: int) -> FoundPackage:
    """Read every file of a package, decode its images, and compare all with what `contents.json` gives.

    Raises `BadInput` if `path` is neither a whole zip of a package's size, nor a folder with a package.
    """
    return _examine_folder(path, jobs) if path.is_dir() else _examine_zip(path, jobs)


def _examine_folder(folder: Path, jobs: int) -> FoundPackage:
    beside = texts_folder(Path(f"{folder.resolve()}.zip"))
    places = (CONTENTS, f"*/{CONTENTS}", f"*/{PAYLOAD}{CONTENTS}")
    if not (beside.is_dir() or any(any(folder.glob(place)) for place in places)):
        raise BadInput(
            f"{folder}: this folder has no {CONTENTS}, and no {beside.name} beside it, so it is no unpacked "
            "package. To audit a project, name its manifest."
        )
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    found = FoundPackage(clutter=sorted(filter(is_clutter, names)))
    _examine_files(_files_in(folder), beside, jobs, found)
    return found


def _examine_zip(path: Path, jobs: int) -> FoundPackage:
    found = FoundPackage()
    with open_zip(path) as archive:
        entries = _read_entries(archive, found)
        files = {
            name: _File(entry.file_size, partial(read_entry, archive, entry))
            for name, entry in entries.items()
        }
        _examine_files(files, texts_folder(path), jobs, found)
        if found.root:
            found.repacked = f"its files lie inside the folder {found.root}"
        elif archive.comment or any(map(_has_metadata, entries.values())):
            found.repacked = "it carries dates, comments or file attributes"
        elif not (found.faults or found.clutter or is_as_written(path, entries)):
            found.repacked = "it is laid out otherwise, or holds other bytes too"
    return found


def _files_in(folder: Path) -> dict[str, _File]:
    return {
        name: _File(path.stat().st_size, partial(read_bytes, path, limit=MAX_ENTRY_BYTES))
        for name, path in list_files(folder).items()
    }


def _read_entries(archive: zipfile.ZipFile, found: FoundPackage) -> dict[str, zipfile.ZipInfo]:
    """Return the zip's files by name, and add its bad entries and its clutter to `found`."""
    # Windows PowerShell writes backslashes.
    named = [(entry.orig_filename.replace("\\", "/"), entry) for entry in archive.infolist()]
    counts, entries = Counter(name for name, _ in named), {}
    for name, entry in named:
        if why := name_problem(name.removesuffix("/")):
            found.add_faults(ascii(name), f"this name {why}.")
        elif is_clutter(name) or (name.endswith("/") and not entry.file_size):
            found.clutter.append(name)
        elif name not in entries:
            entries[name] = entry
            if counts[name] > 1:
                found.add_faults(name, f"the zip holds {counts[name]} files of this name.")
    return entries


def _has_metadata(entry: zipfile.ZipInfo) -> bool:
    # A zip of several gigabytes keeps its long offsets in an extra field of this kind.
    is_zip64 = entry.extra.startswith(b"\x01\x00")
    return entry.date_time != NO_DATE or bool(entry.comment or (entry.extra and not is_zip64))


def _examine_files(stored: Mapping[str, _File], beside: Path, jobs: int, found: FoundPackage) -> None:
    texts = _files_in(beside) if beside.is_dir() else {}
    contents = found.contents = _read_contents(stored, texts, beside, found)
    if contents is None:
        return
    table = contents.folder + contents.table
    found.root = _root(stored, contents.folder + CONTENTS) or _root(stored, table)
    files = {}
    for name, file in stored.items():
        if name.startswith(found.root):
            files[name.removeprefix(found.root)] = file
        else:
            found.add_faults(name, _EXTRA)
    shipment = _expected_files(contents, files)
    for name in sorted(shipment.beside & files.keys()):
        found.add_faults(name, f"it belongs in {beside.name}.")
    for name, file in texts.items() if shipment.beside else ():
        if name in shipment.beside:
            files[name] = file
        else:
            found.add_faults(f"{beside.name}/{name}", _EXTRA)
    encodings = shipped_files(contents)
    with ThreadPoolExecutor(jobs) as pool:
        for one in pool.map(lambda name: _examine_file(name, files[name], encodings.get(name)), files):
            found.digests |= one.digests
            found.pixels |= one.pixels
            found.faults += one.faults
    for name, problem in compare_digests(shipment.digests, found.digests):
        if name in found.digests or name not in files:
            found.add_faults(name, problem)


def _examine_file(name: str, file: _File, encoding: Encoding | None) -> FoundPackage:
    found = FoundPackage()
    try:
        data = file.read()
        found.digests[name] = digest_bytes(data)
        if encoding:
            pixels, problems = encoding.inspect(data)
            found.add_faults(name, *problems)
            found.pixels |= {name: pixels} if pixels else {}
    except BadInput as error:
        found.add_faults(name, *error.problems)
    return found


def _root(names: Iterable[str], known: str) -> str:
    """Return the outermost folder that holds the file `known`, with a slash. Empty for the top, or none."""
    folders = (name.removesuffix(known) for name in names if f"/{name}".endswith(f"/{known}"))
    return min(folders, key=len, default="")


def _read_contents(
    files: Mapping[str, _File], texts: Mapping[str, _File], beside: Path, found: FoundPackage
) -> PackageContents | None:
    name = _root(files, CONTENTS) + CONTENTS
    file = files.get(name) or texts.get(name)
    if file is None:
        found.add_faults(
            name,
            f"missing, so this is no package of sgh-build's, or it came without the folder {beside.name}.",
        )
        return None
    try:
        check_size(file.size, "its size", limit=MAX_CONTENTS_BYTES)
        contents = parse_record(PackageContents, file.read(), "unusable")
    except BadInput as error:
        found.add_faults(name, *error.problems)
        return None
    found.add_faults(name, *(f"not anonymous: {leak}" for leak in leaks(contents, {})))
    return contents


def _expected_files(contents: PackageContents, files: Mapping[str, _File]) -> Shipment:
    """Return the files that the package should hold.

    An earlier release's texts cannot be written again, so they are checked against the package's own sums.
    """
    shipment = shipment_of(contents)
    if not contents.is_outdated:
        return shipment
    stored = {}
    for name in shipment.texts.keys() & files.keys():
        with suppress(BadInput):  # It is reported when every file is read.
            stored[name.removeprefix(PAYLOAD)] = files[name].read()
    return shipment_of(contents, stored)
