"""The default and full depths: running the build's own stages, and comparing all that they give."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sgh_build.base.differences import differences, quote
from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.png import png_chunks
from sgh_build.base.options import Options
from sgh_build.base.project import REAL
from sgh_build.base.text import counted, listed
from sgh_build.commands.build.contents import BuildContents, choose_finals, contents_of
from sgh_build.commands.verify.driver import AuditDriver, FreshResultsDriver
from sgh_build.commands.verify.integrity import FileDigests, how_changed, pixel_digests, recorded_unlisted
from sgh_build.commands.verify.result import AuditFindings, Depth
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.checks.known_copies import KnownCopies
from sgh_build.pipeline.checks.unlisted_references import gaps_in_table
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.driver import Driver
from sgh_build.pipeline.stages.run import Files
from sgh_build.pipeline.stages.selection import decide
from sgh_build.pipeline.workers import Workers, start_workers
from sgh_build.report import REPORT, WORDING, is_page
from sgh_build.report.pages import REPORT_DATA_FILE
from sgh_build.study.loading import Study
from sgh_build.study.records.build_folder import MASK_FOLDERS
from sgh_build.study.records.card import CardFigures
from sgh_build.study.records.checks import UNSCREENED_REFERENCES
from sgh_build.study.records.lock import Lock, read_record
from sgh_build.study.records.report_data import ReportData
from sgh_build.study.records.step_results import StoredImage
from sgh_build.study.shipping.encoding import Encoding

_DIFFERENCES_SHOWN = 8
_MISSING = "missing: a build of this study makes it."


def retrace(
    study: Study, lock: Lock, hashed: FileDigests, depth: Depth, options: Options, findings: AuditFindings
) -> None:
    """Run the build's stages again in a scratch folder, and add every disagreement to `findings`."""
    with (
        TemporaryDirectory(prefix="sgh-audit-") as scratch,
        start_workers(options) as workers,
        findings.from_errors(study.project.manifest.name),
    ):
        driver = AuditDriver(
            Store(Path(scratch)),
            workers,
            project=study.project,
            lock=lock,
            hashed=hashed,
            depth=depth,
            options=options,
            findings=findings,
        )
        contents = contents_of(choose_finals(_context(study, lock, hashed, driver)), lock.history)
        _compare_data(study, lock, contents, hashed, findings)
        if REPORT.name not in driver.unavailable:
            _compare_reports(study, lock, contents, hashed, findings)
        _check_images(study, contents, hashed, depth, workers, findings)
        if driver.near_misses:
            _check_choice_is_robust(study, lock, hashed, driver, findings)


@dataclass(kw_only=True)
class _ContextWithoutReferences(BuildContext):
    """Takes from the lock what a build finds by looking into the references' folders."""

    lock: Lock

    def unlisted_images(self) -> list[str]:
        return recorded_unlisted(self.study, self.lock)

    def unscreened_references(self) -> str:
        recorded = (final.checks.get(UNSCREENED_REFERENCES) for final in self.lock.finals)
        evidence = next((check.evidence for check in recorded if check), "")
        # A row without a file shows in the table itself, whatever the lock says.
        return evidence or "; ".join(gaps_in_table(self.study))


def _context(study: Study, lock: Lock, hashed: FileDigests, driver: Driver) -> BuildContext:
    known = KnownCopies(dict(lock.known_copies))
    if hashed.withheld:
        return _ContextWithoutReferences(study, driver, known, hashed.unlisted, lock=lock)
    return BuildContext(study, driver, known, hashed.unlisted)


def _compare_data(
    study: Study, lock: Lock, contents: BuildContents, hashed: FileDigests, findings: AuditFindings
) -> None:
    for part in ("selection", "finals", "faults", "known_copies", "inputs"):
        _compare_lock_part(study, lock, contents.lock, {part: True}, findings)
    for name in sorted(lock.outside_parts.keys() - contents.lock.outside_parts.keys()):
        findings.fault(
            study.project.settled_lock.name, f"it names an outside part that this study does not use: {name}."
        )
    _compare_files(study, contents.data, hashed, findings)


def _compare_reports(
    study: Study, lock: Lock, contents: BuildContents, hashed: FileDigests, findings: AuditFindings
) -> None:
    """Compare the report's data, and its pages too if this release words them as the build's did."""
    _compare_lock_part(study, lock, contents.lock, {"kept_out": True, "exposure": True}, findings)
    for label in sorted(lock.steps.keys() - contents.lock.steps.keys()):
        findings.fault(
            study.project.settled_lock.name, f"it records a step that this study does not have: {label}."
        )
    extra = lock.outputs.keys() - contents.lock.outputs.keys()
    if lock.wording == WORDING:
        _compare_lock_part(study, lock, contents.lock, {"limits": True, "card": True}, findings)
        _compare_files(study, contents.reports, hashed, findings)
    else:
        figures = {"limits": {"__all__": {"topic"}}, "card": CardFigures.model_fields.keys() - {"terms"}}
        _compare_lock_part(study, lock, contents.lock, figures, findings)
        _compare_without_wording(study, contents, hashed, findings)
        extra = {name for name in extra if not is_page(name)}
        if lock.wording < WORDING:
            findings.notes.append(
                "An earlier release worded the report's pages, so they were only held to their sums. "
                f"Their figures were checked in {REPORT_DATA_FILE}. "
                "Build again for pages that are checked too."
            )
        else:
            findings.unchecked.append("A later release worded the report's pages. Audit with that release.")
    for name in sorted(extra):
        findings.fault(
            study.project.name_of(name), "extra: it is listed, but no build of this study makes it."
        )


def _compare_without_wording(
    study: Study, contents: BuildContents, hashed: FileDigests, findings: AuditFindings
) -> None:
    pictures: Files = {name: file for name, file in contents.reports.items() if isinstance(file, StoredImage)}
    _compare_files(study, pictures, hashed, findings)
    path = study.project.name_of(REPORT_DATA_FILE)
    if hashed.digest(REPORT_DATA_FILE) is None:
        findings.fault(path, _MISSING)
        return
    findings.rewritten.add(REPORT_DATA_FILE)
    with findings.from_errors(path):
        stored = read_record(ReportData, hashed.build[REPORT_DATA_FILE])
        found = differences(stored.without_wording(), contents.report.without_wording())
        for difference in islice(found, _DIFFERENCES_SHOWN):
            findings.fault(
                path, f"it does not follow from the data: {difference.tell('here', 'by the data')}."
            )


def _compare_lock_part(
    study: Study, stored: Lock, fresh: Lock, include: dict[str, Any], findings: AuditFindings
) -> None:
    if all(getattr(stored, part) == getattr(fresh, part) for part in include):
        return
    one, other = (lock.model_dump(mode="json", include=include) for lock in (stored, fresh))
    for difference in islice(differences(one, other), _DIFFERENCES_SHOWN):
        findings.fault(
            study.project.settled_lock.name, f"{difference.tell('on record', 'when the build is retraced')}."
        )


def _compare_files(study: Study, files: Files, hashed: FileDigests, findings: AuditFindings) -> None:
    for name, content in files.items():
        path, digest = study.project.name_of(name), hashed.digest(name)
        if hashed.is_left_out(name):
            continue
        if digest is None:
            findings.fault(path, _MISSING)
        elif isinstance(content, StoredImage):
            if digest != content.file_sha256:
                recorded = content.file_sha256, content.pixel_sha256
                how = how_changed(hashed.build[name], *recorded) if findings.has_few_faults else ""
                findings.fault(path, f"it is not the file that the lock's steps made for this place.{how}")
        else:
            findings.rewritten.add(name)
            if digest == digest_bytes(content):
                continue
            if findings.has_few_faults:
                for problem in _text_differences(name, hashed.build[name].read_bytes(), content):
                    findings.fault(path, f"it does not follow from the data: {problem}.")
            else:
                findings.fault(path, "it does not follow from the data.")


def _text_differences(name: str, found: bytes, expected: bytes) -> list[str]:
    if name.endswith(".json"):
        try:
            problems = [
                difference.tell("here", "by the data")
                for difference in differences(json.loads(found), json.loads(expected))
            ]
        except (ValueError, RecursionError):
            problems = []
    else:
        lines = zip_longest(
            found.decode(errors="replace").splitlines(), expected.decode().splitlines(), fillvalue=""
        )
        problems = [
            _line_difference(number, *pair) for number, pair in enumerate(lines, 1) if pair[0] != pair[1]
        ]
    return problems[:_DIFFERENCES_SHOWN] or ["its bytes differ"]


def _line_difference(number: int, found: str, expected: str) -> str:
    same = next((at for at, pair in enumerate(zip(found, expected, strict=False)) if pair[0] != pair[1]), 0)
    start = max(0, same - 30)
    return f"line {number} has {quote(found[start:])}, where the data gives {quote(expected[start:])}"


def _check_images(
    study: Study,
    contents: BuildContents,
    hashed: FileDigests,
    depth: Depth,
    workers: Workers,
    findings: AuditFindings,
) -> None:
    """Check that the build's images hold the pixels on record, by whose digests the steps were compared."""
    in_use = {final.source.pixel_sha256 for final in contents.lock.finals}
    images = {
        name: stored
        for name, stored in contents.files.items()
        if isinstance(stored, StoredImage) and hashed.digest(name)
        if depth == "full" or not name.startswith("candidates/") or stored.pixel_sha256 in in_use
    }
    canvas, finals = study.manifest.canvas, contents.lock.finals
    encodings = {
        name: Encoding.for_name(name, canvas, is_mask=name.removeprefix(REAL).startswith(MASK_FOLDERS))
        for name in images.keys() & contents.data.keys()
    } | {
        final.image.file: Encoding.for_name(final.image.file, canvas, final.image.source_type)
        for final in finals
    }
    tasks = [
        partial(_image_problems, hashed.build[name], stored, encodings.get(name))
        for name, stored in images.items()
    ]
    names = list(images)
    for place, problems in sorted(workers.run("Checking pixels", tasks)):
        for problem in problems:
            findings.fault(study.project.name_of(names[place]), problem)


def _image_problems(path: Path, stored: StoredImage, encoding: Encoding | None) -> list[str]:
    try:
        return list(_flaws(path, stored, encoding))
    except BadInput as error:
        return [str(error).removeprefix(f"{path}: ")]


def _flaws(path: Path, stored: StoredImage, encoding: Encoding | None) -> Iterator[str]:
    """Yield what is wrong with an image or mask, or without an `encoding` with a picture of the report."""
    if stored.pixel_sha256 not in pixel_digests(path):
        yield "its pixels are not those on record."
    if encoding:
        yield from encoding.problems(path.read_bytes())
        return
    chunks = png_chunks(path.read_bytes(), str(path))
    if foreign := sorted({kind for kind, _ in chunks} - {"IHDR", "pHYs", "IDAT", "IEND"}):
        yield f"it carries chunks that no build writes: {', '.join(foreign)}."


def _check_choice_is_robust(
    study: Study, lock: Lock, hashed: FileDigests, driver: AuditDriver, findings: AuditFindings
) -> None:
    findings.notes.append(
        f"Within the tolerance, and not exactly as recorded: {counted(len(driver.near_misses), 'result')}."
    )
    context = _context(study, lock, hashed, FreshResultsDriver(driver))
    again = decide(context, shipping=True).selection
    moved = [f"slot {pick.slot} ({pick.id})" for pick in lock.selection.finals_missing_from(again.finals)]
    if moved or again.faults:
        findings.fault(
            study.project.settled_lock.name,
            "values differ from the record within their tolerance, but enough to change the selection: "
            f"{listed(moved) or again.faults[0]}. They are those of: "
            f"{'; '.join(sorted(driver.near_misses)[:8])}.",
        )
