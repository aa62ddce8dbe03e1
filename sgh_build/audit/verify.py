"""`verify` for a project."""

from collections.abc import Iterator
from pathlib import Path

from sgh_build.audit.blind_spots import blind_spots
from sgh_build.audit.current import changes_since, new_real_tissue
from sgh_build.audit.integrity import check_integrity
from sgh_build.audit.result import Audit, Depth, Findings
from sgh_build.audit.tally import tally
from sgh_build.gates import review_gates
from sgh_build.manifest.study import Study, load_study
from sgh_build.options import Options
from sgh_build.pipeline.versions import versions
from sgh_build.project import Project
from sgh_build.protocol.requirement import protocol_notes
from sgh_build.records.check_report import CheckReport
from sgh_build.records.lock import Lock
from sgh_build.records.storage import read_lock


def verify_project(
    manifest: Path | str,
    *,
    depth: Depth = "default",
    signers: Path | None = None,
    options: Options | None = None,
) -> Audit:
    """Audit a build. It reads no cache and writes nothing into the project, and reports every fault at once.

    `signers` is the auditor's own list of keys, trusted in place of the author's.
    """
    project, options, findings = Project(Path(manifest)), options or Options(), Findings()
    study, lock = _open(project, findings)
    if project.staged_lock.exists():
        waiting = (
            f"an interrupted build waits here, and the visible one is not it. Run: sgh-build build {manifest}"
        )
        findings.fault(project.staging.relative_to(project.folder).as_posix(), waiting)
    hashed = check_integrity(project, study, lock, options.jobs, findings)
    gates = None
    if study and lock:
        findings.faults += changes_since(lock, study)
        if depth != "quick" and lock.is_outdated:
            findings.unchecked.append(
                "An earlier release made this build, so only its sums, schemas and signatures were checked. "
                "Build again, or audit it with that release."
            )
        # With other references, nearly every line of every report would differ, and hide the one cause.
        elif depth != "quick" and not any(new_real_tissue(lock, study)):
            from sgh_build.audit.retrace import retrace  # The quick depth loads no imaging library.

            retrace(study, lock, hashed, depth, options, findings)
        findings.notes += blind_spots(study, lock)
        if name := study.manifest.protocol:
            with findings.from_errors(name):
                findings.notes += protocol_notes(study.path(name), options, signers, quick=depth == "quick")
        with findings.from_errors(project.gates.name):
            gates = review_gates(
                project, study.manifest, lock, signers=signers, at="recorded", recompare=depth != "quick"
            )
            findings.faults += gates.faults
    if lock:
        for fault in lock.faults:
            findings.fault(project.settled_lock.name, fault)
        if findings.faults or findings.unchecked:
            findings.notes += _other_versions(lock)
    return Audit(
        depth=depth,
        faults=list(dict.fromkeys(findings.faults)),
        unchecked=list(dict.fromkeys(findings.unchecked)),
        notes=findings.notes,
        checked=tally(study, lock, findings) if lock else {},
        checks=CheckReport.of_lock(lock) if lock else None,
        gates=gates,
        lock=lock,
    )


def _open(project: Project, findings: Findings) -> tuple[Study | None, Lock | None]:
    """Once there is a build to audit, a manifest or a lock that cannot be read is a fault among others."""
    if not project.manifest.is_file() or not (project.lock.exists() or project.build.exists()):
        return load_study(project.manifest), read_lock(project)
    study = lock = None
    with findings.from_errors(project.manifest.name):
        study = load_study(project.manifest)
    with findings.from_errors(project.settled_lock.name):
        lock = read_lock(project)
    return study, lock


def _other_versions(lock: Lock) -> Iterator[str]:
    here = versions(models=True)
    for name, version in lock.versions.items():
        if here.get(name) != version:
            yield f"The build was made with {name} {version}, and this machine has {here.get(name, 'none')}."
