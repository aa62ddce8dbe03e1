"""`verify`: the bytes are those on record, the numbers come from the pixels, and the choice from the rule."""

from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import get_args

from sgh_build.base.errors import check_choice
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.base.text import slots
from sgh_build.commands.verify.integrity import changes_since, check_integrity, new_real_tissue
from sgh_build.commands.verify.result import Audit, AuditFindings, Check, CheckedCounts, Depth
from sgh_build.gates import GateReport, review_gates
from sgh_build.pipeline.library_versions import versions
from sgh_build.protocol.requirement import protocol_notes
from sgh_build.study.loading import Study, load_study
from sgh_build.study.manifest.tables import CandidateRow, ReferenceRow
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.lock import Lock, read_lock
from sgh_build.study.records.step_results import (
    GeneratedImage,
    ImageInfo,
    MeasuredValues,
    Result,
    ScreenRecord,
    StoredImage,
    TwinsRecord,
    UnreadableImage,
)

_KINDS = (
    "finals",
    "generated candidates",
    "candidate files",
    "reference files",
    "overlays",
    "values",
    "fits",
    "screen results",
    "pictures",
    "reports and tables",
)


def verify_project(
    manifest: AnyPath,
    *,
    depth: Depth = "default",
    signers: AnyPath | None = None,
    options: Options | None = None,
    without_references: bool = False,
) -> Audit:
    """Audit a build. It reads no cache and writes nothing into the project, and reports every fault at once.

    Parameters
    ----------
    manifest : str or os.PathLike
        The study's manifest.
    depth : {"quick", "default", "full"}
        "quick" checks sums, schemas and signatures. "default" also replays the rule, and works out again
        what is recorded of the finals and references. "full" does so for every candidate.
    signers : str or os.PathLike, optional
        The auditor's own list of keys, trusted in place of the author's.
    options : Options, optional
        The workers, the progress callback, and whether the manifest's programs may run.
    without_references : bool, default False
        Open no reference, and take from the lock all that needs one. The audit is then incomplete at best.

    Returns
    -------
    Audit
        The faults, what could not be checked, and the state of the gates.

    Raises
    ------
    BadInput
        If there is no such manifest, or it has not been built.
    """
    check_choice("depth", depth, get_args(Depth))
    auditor = Auditor(
        Project(Path(manifest)),
        options or Options(),
        signers=None if signers is None else Path(signers),
        without_references=without_references,
    )
    return auditor.audit(depth)


class Auditor:
    """Reads a project and hashes its files once, and then audits it at any depth."""

    def __init__(
        self,
        project: Project,
        options: Options,
        *,
        signers: Path | None = None,
        without_references: bool = False,
    ) -> None:
        self._project, self._options, self._signers = project, options, signers
        self._findings = findings = AuditFindings()
        self.study, self.lock = study, lock = _open(project, findings)
        if project.staged_lock.exists():
            findings.fault(
                project.staging.relative_to(project.folder).as_posix(),
                "an interrupted build waits here, and the visible one is not it. "
                f"Run: sgh-build build {project.manifest}",
            )
        self._hashed = check_integrity(
            project, study, lock, options.jobs, findings, without_references=without_references
        )
        if study and lock:
            findings.faults += changes_since(lock, study, self._hashed.unlisted)

    @property
    def is_intact(self) -> bool:
        """Whether the files, the manifest and the tables are those of a build that passed its checks."""
        return not (
            self._findings.faults or self._findings.unchecked or self.lock is None or self.lock.faults
        )

    def audit(self, depth: Depth) -> Audit:
        """Return what has been found so far, with all that a depth adds."""
        study, lock, findings, gates = self.study, self.lock, deepcopy(self._findings), None
        if study and lock:
            if depth != "quick":
                self._retrace(study, lock, depth, findings)
            findings.notes += _limits_of_audit(study, lock)
            gates = self._check_protocol_and_gates(study, lock, depth, findings)
        elif lock and findings.unchecked:
            findings.notes.append(
                "The manifest could not be used, so only the build's sums and schemas were checked."
            )
        if lock:
            for fault in lock.faults:
                findings.fault(self._project.settled_lock.name, fault)
            if findings.faults or findings.unchecked:
                findings.notes += _other_versions(lock)
        return Audit(
            depth=depth,
            faults=list(dict.fromkeys(findings.faults)),
            unchecked=list(dict.fromkeys(findings.unchecked)),
            notes=findings.notes,
            checked=_count_checked(study, lock, findings, bool(self._hashed.withheld)) if lock else {},
            checks=CheckReport.of_lock(lock) if lock else None,
            gates=gates,
            lock=lock,
        )

    def _retrace(self, study: Study, lock: Lock, depth: Depth, findings: AuditFindings) -> None:
        if lock.is_outdated:
            findings.unchecked.append(
                "An earlier release made this build, so only its sums, schemas and signatures were checked. "
                "Build again, or audit it with that release."
            )
        # With other references, nearly every line of every report would differ, and hide the one cause.
        elif not any(new_real_tissue(lock, study, self._hashed.unlisted)):
            from sgh_build.commands.verify.retrace import retrace  # The quick depth loads no imaging library.

            retrace(study, lock, self._hashed, depth, self._options, findings)

    def _check_protocol_and_gates(
        self, study: Study, lock: Lock, depth: Depth, findings: AuditFindings
    ) -> GateReport | None:
        project, signers, is_quick = self._project, self._signers, depth == "quick"
        if name := study.manifest.protocol:
            with findings.from_errors(name):
                findings.notes += protocol_notes(study.path(name), self._options, signers, quick=is_quick)
        gates = None
        with findings.from_errors(project.gates.name):
            gates = review_gates(
                project, study.manifest, lock, signers=signers, at="recorded", recompare=not is_quick
            )
            findings.faults += gates.faults
        return gates


def _open(project: Project, findings: AuditFindings) -> tuple[Study | None, Lock | None]:
    """Read the study and the lock. If there is a build, one that cannot be read is a finding, and None."""
    if not project.manifest.is_file() or not (project.lock.exists() or project.build.exists()):
        return load_study(project.manifest), read_lock(project)
    study = lock = None
    with findings.from_errors(project.manifest.name):
        study = load_study(project.manifest)
    with findings.from_errors(project.settled_lock.name):
        lock = read_lock(project)
    return study, lock


def _other_versions(lock: Lock) -> Iterator[str]:
    here = versions(lock.all_versions)
    for name, version in lock.all_versions.items():
        if here.get(name) != version:
            yield f"The build was made with {name} {version}, and this machine has {here.get(name, 'none')}."


def _limits_of_audit(study: Study, lock: Lock) -> Iterator[str]:
    """Yield the notes on what a passed audit still leaves in doubt."""
    overlaid = [final.slot for final in lock.finals if any(not overlay.part for overlay in final.overlays)]
    if overlaid:
        ships = "ships an image that was" if len(overlaid) == 1 else "ship images that were"
        yield f"{slots(overlaid).capitalize()} {ships} overlaid elsewhere. The values are of the original."
    yield from _in_both_splits(study, lock)


def _in_both_splits(study: Study, lock: Lock) -> Iterator[str]:
    training: dict[str, str] = {}
    for row in sorted(study.references.values(), key=lambda row: row.split != "train"):
        if isinstance(seen := lock.steps.get(f"reference {row.id}: pixels"), ImageInfo):
            if row.split == "train":
                training[seen.pixel_sha256] = row.id
            elif seen.pixel_sha256 in training:
                yield (
                    f"The held-out {row.id} has the same pixels as {training[seen.pixel_sha256]}, a "
                    "training field."
                )


def _count_checked(
    study: Study | None, lock: Lock, findings: AuditFindings, without_references: bool
) -> dict[str, CheckedCounts]:
    counts: dict[str, Counter[str]] = {kind: Counter() for kind in _KINDS}
    for kind, check, count in (*_of_lock(lock, findings), *(_of_tables(study) if study else ())):
        counts[kind]["declared" if without_references and kind == "reference files" else check] += count
    return {kind: CheckedCounts(**found) for kind, found in counts.items() if found.total()}


def _of_lock(lock: Lock, findings: AuditFindings) -> Iterator[tuple[str, Check, int]]:
    def check(label: str, if_redone: Check = "recomputed") -> Check:
        return if_redone if label in findings.redone else "hashed"

    for final in lock.finals:
        if final.recipe:
            yield "finals", check(f"candidate {final.id}: {final.recipe.generator.name}", "regenerated"), 1
        else:
            drawn = [overlay.part.name for overlay in final.overlays if overlay.part]
            yield "finals", check(f"final {final.id}: {drawn[-1] if drawn else 'file'}"), 1
    for label, result in lock.steps.items():
        if kind := _kind(label, result):
            count = len(result.values) if isinstance(result, MeasuredValues) else 1
            yield (
                kind,
                check(label, "regenerated" if isinstance(result, GeneratedImage) else "recomputed"),
                count,
            )
    for name in lock.outputs:
        if not name.endswith(".png"):
            yield "reports and tables", "recomputed" if name in findings.rewritten else "hashed", 1


def _kind(label: str, result: Result) -> str | None:
    about = label.partition(" ")[0]
    match result:
        case ImageInfo() | UnreadableImage():
            return "reference files" if about == "reference" else "candidate files"
        case StoredImage():
            return "pictures" if about == "picture" else None
        case MeasuredValues():
            return "values"
        case ScreenRecord() | TwinsRecord():
            return "screen results"
    return {"made": "generated candidates", "drawn": "overlays", "fitted": "fits"}.get(result.kind)


def _of_tables(study: Study) -> Iterator[tuple[str, Check, int]]:
    rows: tuple[CandidateRow | ReferenceRow, ...] = (*study.candidates.values(), *study.references.values())
    cells = sum(row.declared.get(name) is not None for row in rows for name in study.origins.declared)
    yield "values", "declared", cells + len(study.pairs)
    yield "reference files", "declared", sum(not row.file for row in study.references.values())
