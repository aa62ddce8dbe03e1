"""`verify PACKAGE.zip`: checking a package alone, or against the project that it is said to come from."""

import hashlib
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import Field

from sgh_build.base.errors import BadInput, CannotRun, CheckFailed
from sgh_build.base.files.checksums import (
    compare_digests,
    digest_bytes,
    digest_file,
    list_files,
    name_problem,
)
from sgh_build.base.files.reading import AnyPath, check_size, is_clutter, read_bytes
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.base.text import counted, listed
from sgh_build.base.values import Model, Sha256
from sgh_build.commands.verify import verify_project
from sgh_build.commands.verify.result import Depth
from sgh_build.gates import GateReport, package_digests
from sgh_build.gates.result import Fault
from sgh_build.package.archive import NO_DATE, open_zip, read_entry, write_zip
from sgh_build.package.identifiers import project_leaks
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.lock import Lock, parse_record
from sgh_build.study.shipping import PackageContents
from sgh_build.study.shipping.anonymity import leaks
from sgh_build.study.shipping.encoding import Encoding, shipped_files
from sgh_build.study.shipping.files import (
    MAX_CONTENTS_BYTES,
    Shipment,
    finals_by_name,
    shipment_of,
    texts_folder,
)
from sgh_build.study.shipping.names import CONTENTS, PAYLOAD

# What a check does not show, even when it passes.
_WITHOUT_PROJECT = (
    "Who approved it. A package holds no signatures: check it with --project for those.",
    "That it is unaltered. Whoever changes a file can change the sums too.",
    "That it is free of the project's own identifiers, which only the project knows.",
)
_WITHOUT_SIGNERS = "Whose keys these are. The list is the author's: give your own with --signers."
_BY_DEPTH = {
    "quick": ["That the project's numbers come from its pixels: it was audited at the quick depth."],
    "default": ["That the losing candidates are as recorded: --full audits those too."],
}
_ALWAYS = "That nothing is hidden in the images' pixels."


class PackageCheck(Model):
    """The result of checking a package, which `verify PACKAGE.zip --json` prints.

    Attributes
    ----------
    passed : bool
        Whether every check ran and found no fault.
    summary : str
        The result in a sentence or two.
    sha256 : str
        The zip's digest.
    faults : list of Fault
        Each problem, with the file that it is in.
    unchecked : list of str
        The checks of the project that could not run.
    not_shown : list of str
        What this check leaves open, even when it passes.
    checks : CheckReport or None
        The checks on the project's finals. None without a project.
    gates : GateReport or None
        The state of the project's gates. None without a project.
    """

    format: Literal["sgh-build/package-check/1"] = Field("sgh-build/package-check/1", alias="schema")
    passed: bool
    summary: str
    sha256: Sha256 = Field(description="Of the zip.")
    faults: list[Fault]
    unchecked: list[str] = Field(description="Checks of the project that could not run.")
    not_shown: list[str] = Field(description="What this check leaves open, even when it passes.")
    checks: CheckReport | None = Field(description="Of the project's finals. Null without a project.")
    gates: GateReport | None = Field(description="Null without a project.")

    @property
    def exit_code(self) -> int:
        return CheckFailed.exit_code if self.faults else CannotRun.exit_code if self.unchecked else 0


@dataclass
class _ZipContents:
    """What a zip was found to hold."""

    contents: PackageContents | None = None
    digests: dict[str, str] = field(default_factory=dict)
    pixels: dict[str, str] = field(default_factory=dict)
    """The pixel digest of each image that could be decoded."""
    clutter: list[str] = field(default_factory=list)
    """Folders, and what Finder or Explorer added. They are passed over."""
    faults: list[Fault] = field(default_factory=list)

    def add_faults(self, path: str, *problems: str) -> None:
        self.faults += [Fault(path=path, problem=problem) for problem in problems]


def verify_package(
    zip_path: AnyPath,
    project: AnyPath | None = None,
    signers: AnyPath | None = None,
    options: Options | None = None,
    *,
    depth: Depth = "default",
) -> PackageCheck:
    """Check a package's sums, schema, sizes and anonymity, and optionally its project.

    Nothing is unpacked to disk under its own name.

    Parameters
    ----------
    zip_path : str or os.PathLike
        The package.
    project : str or os.PathLike, optional
        The path of a manifest. Its project is audited too, and the zip must be exactly the one that its
        signed build gives.
    signers : str or os.PathLike, optional
        An auditor's own `allowed_signers` file, to trust in place of the project's. It needs `project`.
    options : Options, optional
        How the project's audit runs.
    depth : {"quick", "default", "full"}, default "default"
        How much of the project is worked out again, as in `verify_project`.

    Returns
    -------
    PackageCheck
        Every fault that was found. A package that fails raises nothing.

    Raises
    ------
    BadInput
        If the file is missing, is no whole zip or would unpack to too much, or if `signers` is given without
        `project`.
    """
    if signers and not project:
        raise BadInput("A package holds no signatures, so --signers needs --project as well.")
    zip_path = Path(zip_path)
    opened = _examine(zip_path)
    faults, unchecked, gates, checks = list(opened.faults), [], None, None
    not_shown = [
        *(() if project else _WITHOUT_PROJECT),
        *([_WITHOUT_SIGNERS] if project and not signers else []),
        _ALWAYS,
    ]
    if project:
        audited, keys = Project(Path(project)), Path(signers) if signers else None
        audit = verify_project(audited.manifest, depth=depth, signers=keys, options=options)
        not_shown += _BY_DEPTH.get(depth, [])
        faults, unchecked, gates = [*faults, *audit.faults], audit.unchecked, audit.gates
        checks = audit.checks
        if audit.lock and audit.lock.finals and gates:
            faults += _differences(opened, audit.lock, package_digests(audited, audit.lock, keys))
            faults += [Fault(path=zip_path.name, problem=leak) for leak in project_leaks(audited, audit.lock)]
            faults += [Fault(path="gates", problem=line) for gate in gates.gates for line in gate.refusals]
    elif opened.clutter:
        not_shown.append(f"What was added to it and passed over: {listed(opened.clutter)}.")
    return PackageCheck(
        passed=not faults and not unchecked,
        summary=_summary(opened, len(faults), len(unchecked), gates),
        sha256=digest_file(zip_path),
        faults=faults,
        unchecked=unchecked,
        not_shown=not_shown,
        checks=checks,
        gates=gates,
    )


def _examine(path: Path) -> _ZipContents:
    """Read a zip, and compare its files and bytes with those that its `contents.json` gives."""
    opened = _ZipContents()
    with open_zip(path) as archive:
        entries = _read_entries(archive, opened)
        opened.contents = _read_contents(archive, entries, texts_folder(path), opened)
        shipment = _expected_files(archive, entries, opened.contents) if opened.contents else None
        encodings = shipped_files(opened.contents) if opened.contents else {}
        for name, entry in entries.items():
            try:
                data = read_entry(archive, entry)
                opened.digests[name] = digest_bytes(data)
                if name in encodings:
                    _check_image(name, data, encodings[name], opened)
            except BadInput as error:
                opened.add_faults(name, *error.problems)
        if shipment:
            _add_texts_beside(texts_folder(path), shipment, opened)
            for name, problem in compare_digests(shipment.digests, opened.digests):
                if name in opened.digests or name not in entries:
                    opened.add_faults(name, problem)
        if archive.comment:
            opened.add_faults(path.name, "the zip has a comment.")
        if (
            not opened.faults
            and not opened.clutter
            and _repacked_digest(archive, entries) != digest_file(path)
        ):
            opened.add_faults(
                path.name, "its files are right, but it was packed again or holds other bytes too."
            )
    return opened


def _read_entries(archive: zipfile.ZipFile, opened: _ZipContents) -> dict[str, zipfile.ZipInfo]:
    """Return the zip's files by name, and add its bad entries and its clutter to `opened`."""
    entries = {}
    counts = Counter(entry.orig_filename for entry in archive.infolist())
    for entry in archive.infolist():
        name = entry.orig_filename
        if why := name_problem(name.removesuffix("/")):
            opened.add_faults(ascii(name), f"this name {why}.")
        elif is_clutter(name) or (name.endswith("/") and not entry.file_size):
            opened.clutter.append(name)
        elif name not in entries:
            entries[name] = entry
            opened.add_faults(name, *_entry_problems(entry, counts[name]))
    return entries


def _entry_problems(entry: zipfile.ZipInfo, count: int) -> Iterator[str]:
    if count > 1:
        yield f"the zip holds {count} files of this name."
    # A zip of several gigabytes keeps its long offsets in an extra field of this kind.
    is_zip64 = entry.extra.startswith(b"\x01\x00")
    if entry.date_time != NO_DATE or entry.comment or (entry.extra and not is_zip64):
        yield "its entry in the zip carries a date, a comment or file attributes."


def _add_texts_beside(folder: Path, shipment: Shipment, opened: _ZipContents) -> None:
    """Add the digests of the texts that lie beside a zip. Each file must be on its own side."""
    for name in shipment.beside & opened.digests.keys():
        opened.add_faults(name, f"it is in the zip, and belongs in {folder.name}.")
    for name, path in list_files(folder).items() if shipment.beside and folder.is_dir() else ():
        if name in shipment.beside:
            opened.digests[name] = digest_file(path)
        else:
            opened.add_faults(f"{folder.name}/{name}", "extra: it is there, but not listed")


def _read_contents(
    archive: zipfile.ZipFile, entries: dict[str, zipfile.ZipInfo], beside: Path, opened: _ZipContents
) -> PackageContents | None:
    name = PAYLOAD + CONTENTS if PAYLOAD + CONTENTS in entries else CONTENTS
    if name not in entries and not (beside / name).exists():
        opened.add_faults(
            name,
            f"missing, so this is no package of sgh-build's, or it came without the folder {beside.name}.",
        )
        return None
    try:
        if name in entries:
            check_size(entries[name].file_size, "its size", limit=MAX_CONTENTS_BYTES)
            data = read_entry(archive, entries[name])
        else:
            data = read_bytes(beside / name, limit=MAX_CONTENTS_BYTES)
        contents = parse_record(PackageContents, data, "unusable")
    except BadInput as error:
        opened.add_faults(name, *error.problems)
        return None
    opened.add_faults(name, *(f"not anonymous: {leak}" for leak in leaks(contents, {})))
    return contents


def _expected_files(
    archive: zipfile.ZipFile, entries: dict[str, zipfile.ZipInfo], contents: PackageContents
) -> Shipment:
    """Return the files that the zip should hold.

    An earlier release's texts cannot be written again, so they are checked against the zip's own sums.
    """
    shipment = shipment_of(contents)
    if not contents.is_outdated:
        return shipment
    stored = {}
    for name in shipment.texts.keys() & entries.keys():
        with suppress(BadInput):  # It is reported when every entry is read.
            stored[name.removeprefix(PAYLOAD)] = read_entry(archive, entries[name])
    return shipment_of(contents, stored)


def _check_image(name: str, data: bytes, encoding: Encoding, opened: _ZipContents) -> None:
    opened.add_faults(name, *encoding.problems(data))
    digest = encoding.pixel_digest(data)
    if not encoding.is_mask:
        opened.pixels[name] = digest


def _repacked_digest(archive: zipfile.ZipFile, entries: dict[str, zipfile.ZipInfo]) -> str:
    """Return the digest that the zip would have if `package` had written these files."""
    with tempfile.TemporaryFile() as handle:
        write_zip(handle, entries, lambda name: read_entry(archive, entries[name]))
        handle.seek(0)
        return hashlib.file_digest(handle, "sha256").hexdigest()


def _differences(opened: _ZipContents, lock: Lock, expected: Mapping[str, str]) -> Iterator[Fault]:
    """Yield a fault for each file that differs from the signed build's.

    If there is none, and `_examine` found none, the zip has the bytes that `package` writes.
    """
    if not expected:
        yield Fault(path="gates", problem="this build has no package that anyone signed for.")
        return
    finals = finals_by_name(lock)
    for name, problem in compare_digests(expected, opened.digests):
        if name in finals and name in opened.pixels:
            is_same = opened.pixels[name] == finals[name].image.pixel_sha256
            problem = "the same pixels in another encoding" if is_same else "other pixels"
        yield Fault(path=name, problem=f"not what the signed build gives: {problem}.")
    yield from (Fault(path=name, problem="it was added after packaging.") for name in opened.clutter)


def _summary(opened: _ZipContents, faults: int, unchecked: int, gates: GateReport | None) -> str:
    if faults:
        return f"Failed, with {counted(faults, 'fault')}." + (f" {gates.summary}." if gates else "")
    held = (
        f"{counted(len(opened.pixels), 'image')} and {len(opened.digests) - len(opened.pixels)} other files"
    )
    if gates is None:
        return (
            f"Passed: {held} agree with their sums, schema and sizes. This does not show who approved them."
        )
    verdict = f"Incomplete, with {counted(unchecked, 'check')} not run" if unchecked else "Passed"
    return f"{verdict}: {held} are exactly what the signed build gives. {gates.summary}."
