"""Checking a package: alone, or against the project that it is said to come from."""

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
from sgh_build.base.files.checksums import compare_digests, digest_bytes, digest_file, name_problem
from sgh_build.base.files.images import decode_image
from sgh_build.base.files.png import pixel_digest
from sgh_build.base.files.reading import MIB, check_size, is_clutter
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.base.text import counted
from sgh_build.base.values import Model, Sha256
from sgh_build.commands.verify import verify_project
from sgh_build.commands.verify.result import Depth
from sgh_build.gates import GateReport, package_digests
from sgh_build.gates.result import Fault
from sgh_build.package.archive import NO_DATE, open_zip, read_entry, write_zip
from sgh_build.package.identifiers import project_leaks
from sgh_build.study.manifest import Canvas
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.lock import Lock, parse_record
from sgh_build.study.shipping import PackageContents
from sgh_build.study.shipping.anonymity import image_problems, leaks
from sgh_build.study.shipping.files import CONTENTS, PAYLOAD, Shipment, finals_by_name, shipment_of

MAX_CONTENTS_BYTES = 16 * MIB


@dataclass
class ZipContents:
    """What a zip was found to hold."""

    contents: PackageContents | None = None
    digests: dict[str, str] = field(default_factory=dict)
    pixels: dict[str, str] = field(default_factory=dict)
    """The pixel digest of each image that could be decoded."""
    clutter: list[str] = field(default_factory=list)
    """Folders, and what Finder or Explorer added. They are passed over."""
    faults: list[Fault] = field(default_factory=list)

    def fault(self, path: str, *problems: str) -> None:
        self.faults += [Fault(path=path, problem=problem) for problem in problems]


def examine(path: Path) -> ZipContents:
    """Write every text again from `contents.json`, and hold the zip's files and bytes against that."""
    opened = ZipContents()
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


def _expected(
    archive: zipfile.ZipFile, entries: dict[str, zipfile.ZipInfo], contents: PackageContents
) -> Shipment:
    """An earlier release's texts cannot be written again, so they are held to the zip's own sums."""
    shipment = shipment_of(contents)
    if not contents.is_outdated:
        return shipment
    stored = {}
    for name in shipment.texts.keys() & entries.keys():
        with suppress(BadInput):  # It is reported when every entry is read.
            stored[name.removeprefix(PAYLOAD)] = read_entry(archive, entries[name])
    return shipment_of(contents, stored)


def _entries(archive: zipfile.ZipFile, opened: ZipContents) -> dict[str, zipfile.ZipInfo]:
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
    archive: zipfile.ZipFile, entries: dict[str, zipfile.ZipInfo], opened: ZipContents
) -> PackageContents | None:
    name = PAYLOAD + CONTENTS if PAYLOAD + CONTENTS in entries else CONTENTS
    if name not in entries:
        opened.fault(name, "missing, so this is no package of sgh-build's.")
        return None
    try:
        check_size(entries[name].file_size, "its size", limit=MAX_CONTENTS_BYTES)
        contents = parse_record(PackageContents, read_entry(archive, entries[name]), "unusable")
    except BadInput as error:
        opened.fault(name, *error.problems)
        return None
    opened.fault(name, *(f"not anonymous: {leak}" for leak in leaks(contents, {})))
    return contents


def _image(name: str, data: bytes, canvas: Canvas, opened: ZipContents) -> None:
    opened.fault(name, *image_problems(data, canvas))
    opened.pixels[name] = pixel_digest(decode_image(data, "the image").rgb)


def _rewritten(archive: zipfile.ZipFile, entries: dict[str, zipfile.ZipInfo]) -> str:
    with tempfile.TemporaryFile() as handle:
        write_zip(handle, entries, lambda name: read_entry(archive, entries[name]))
        handle.seek(0)
        return hashlib.file_digest(handle, "sha256").hexdigest()


_ALONE = (
    "Who approved it. A package holds no signatures: check it with --project for those.",
    "That it is unaltered. Whoever changes a file can change the sums too.",
    "That it is free of the project's own identifiers, which only the project knows.",
)
_ALWAYS = "That nothing is hidden in the images' pixels."
_SHALLOW = {
    "quick": ["That the project's numbers come from its pixels: it was audited at the quick depth."],
    "default": ["That the losing candidates are as recorded: --full audits those too."],
}
_AUTHORS_KEYS = "Whose keys these are. The list is the author's: give your own with --signers."


class PackageCheck(Model):
    """What `verify PACKAGE.zip --json` prints."""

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


def verify_package(
    zip_path: Path | str,
    project: Path | str | None = None,
    signers: Path | None = None,
    options: Options | None = None,
    *,
    depth: Depth = "default",
) -> PackageCheck:
    """Check a zip's sums, schema, sizes and anonymity. Nothing is unpacked to disk under its own name.

    With `project`, a manifest's path, that project is audited too, at `depth`, and the zip must be exactly
    the one that its signed build gives. `signers` is then the auditor's own list of keys.
    """
    if signers and not project:
        raise BadInput("A package holds no signatures, so --signers needs --project as well.")
    zip_path = Path(zip_path)
    opened = examine(zip_path)
    faults, unchecked, gates, checks = list(opened.faults), [], None, None
    not_shown = [*(() if project else _ALONE), *([_AUTHORS_KEYS] if project and not signers else []), _ALWAYS]
    if project:
        audit = verify_project(project, depth=depth, signers=signers, options=options)
        not_shown += _SHALLOW.get(depth, [])
        faults, unchecked, gates = [*faults, *audit.faults], audit.unchecked, audit.gates
        checks = audit.checks
        if audit.lock and audit.lock.finals and gates:
            faults += _differences(
                opened, audit.lock, package_digests(Project(Path(project)), audit.lock, signers)
            )
            faults += [
                Fault(path=zip_path.name, problem=it)
                for it in project_leaks(Project(Path(project)), audit.lock)
            ]
            faults += [Fault(path="gates", problem=line) for gate in gates.gates for line in gate.refusals]
    elif opened.clutter:
        not_shown.append(f"What was added to it and passed over: {', '.join(opened.clutter[:5])}.")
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


def _differences(opened: ZipContents, lock: Lock, expected: Mapping[str, str]) -> Iterator[Fault]:
    """With none, and a zip that was written the one way, its bytes are those that `package` writes."""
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


def _summary(opened: ZipContents, faults: int, unchecked: int, gates: GateReport | None) -> str:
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
