"""From a sound, signed build to the zip."""

from pathlib import Path

from pydantic import Field

from sgh_build.audit.result import Audit
from sgh_build.audit.verify import verify_project
from sgh_build.errors import BadInput, CannotRun, CheckFailed, GatesOpen
from sgh_build.files.aside import set_aside
from sgh_build.files.atomic import atomic_file, discard_leftovers
from sgh_build.files.digests import digest_file
from sgh_build.files.names import locate
from sgh_build.gates import review_gates, write_pending
from sgh_build.options import Options
from sgh_build.package.archive import open_zip, write_zip
from sgh_build.package.files import ShippedFiles
from sgh_build.package.identifiers import refuse_leaks
from sgh_build.package.names import has_name_map, write_name_map
from sgh_build.project import Project
from sgh_build.protocol.requirement import require_passed
from sgh_build.records.check_report import CheckReport
from sgh_build.records.lock import Lock
from sgh_build.release.bag import PAYLOAD
from sgh_build.release.shipment import CONTENTS
from sgh_build.values import Model, Sha256


class Packaged(Model):
    """What `package --json` prints."""

    file: str
    sha256: Sha256
    images: int
    name_map: str
    set_aside: str | None = Field(description="Where the different package that had this name now is.")
    gates: str
    protocol: str | None
    checks: CheckReport


def write_package(manifest: Path | str, output: Path | str, options: Options | None = None) -> Packaged:
    """Audit the build, and write its package if every gate is signed. A refusal writes nothing.

    Raises `CheckFailed` for a fault in the build or a signature, `GatesOpen` while people must still sign,
    and `CannotRun` if the audit was incomplete.
    """
    project, output = Project(Path(manifest)), Path(output)
    _check_output(project, output)
    # The quick depth comes first, so that nobody waits for an audit to hear that gates are open.
    _releasable(project, verify_project(manifest, depth="quick", options=options), options)
    lock, gates, protocol = _releasable(project, verify_project(manifest, options=options), options)
    files = ShippedFiles(project, lock)
    discard_leftovers(output)
    with atomic_file(output) as handle:
        write_zip(handle, files.names, files.read)
        handle.flush()
        digest = digest_file(Path(handle.name))
        earlier = _keep_earlier(project, output, digest)
        # Before the zip gets its name, so that no package is ever without its map.
        name_map = write_name_map(project, lock, digest)
    return Packaged(
        file=str(output),
        sha256=digest,
        images=len(lock.finals),
        name_map=str(name_map),
        set_aside=str(earlier) if earlier else None,
        gates=gates,
        protocol=protocol,
        checks=CheckReport.of_lock(lock),
    )


def _releasable(project: Project, audit: Audit, options: Options | None) -> tuple[Lock, str, str | None]:
    """The audited lock and the summaries of its gates and protocol, if nothing stands in the way."""
    if audit.faults or audit.lock is None:
        raise CheckFailed(
            "No package was written, because the audit failed.",
            *map(str, audit.faults),
            *(audit.checks.remedies if audit.checks else ()),
        )
    if audit.unchecked:
        raise CannotRun("No package was written, because the audit is incomplete.", *audit.unchecked)
    refuse_leaks(project, audit.lock)  # Before the gates, since mending a leak makes signatures stale.
    named = audit.lock.manifest.protocol
    protocol = require_passed(locate(project.folder, named), options) if named else None
    return audit.lock, _require_signed(project, audit.lock), protocol


def _require_signed(project: Project, lock: Lock) -> str:
    """An audit judges keys at their recorded time. To release, they must be valid now."""
    report = review_gates(project, lock.manifest, lock, at="now")
    if report.all_signed:
        return report.summary
    if any(gate.state == "rejected" for gate in report.gates):
        write_pending(project, lock.manifest, lock)  # It keeps a rejection that is first seen here.
    raise GatesOpen(
        f"No package was written: {report.summary}.",
        *(line for gate in report.gates for line in gate.refusals),
        f"{project.pending_gates} says who must sign, and how.",
    )


def _check_output(project: Project, output: Path) -> None:
    if output.suffix.lower() != ".zip":
        raise BadInput(f"{output}: a package is a zip. Give it a name that ends in .zip.")
    kept = (project.settled_build.parent, project.gates, project.cache)
    if any(output.resolve().is_relative_to(folder.resolve()) for folder in kept):
        raise BadInput(f"{output}: sgh-build keeps its own files in that folder. Choose another.")
    if output.exists() and not _is_package(output):
        raise BadInput(f"{output}: this exists, and is no package. Move it, or choose another name.")


def _keep_earlier(project: Project, output: Path, digest: str) -> Path | None:
    """Set aside the package that is about to be replaced: it may have been sent, and its build be gone."""
    if not output.exists() or (earlier := digest_file(output)) == digest:
        return None
    if not has_name_map(project, earlier):
        raise BadInput(
            f"{output}: this zip was not written from this project's folder, or has been changed since. "
            "Move it, or choose another name."
        )
    return set_aside(project, output, output.name)


def _is_package(path: Path) -> bool:
    try:
        with open_zip(path) as archive:
            return bool({CONTENTS, PAYLOAD + CONTENTS} & set(archive.namelist()))
    except BadInput:
        return False
