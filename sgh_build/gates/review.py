"""Reading a project's signatures, and judging its gates. Nothing is written."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from sgh_build.errors import BadInput
from sgh_build.files.digests import digest_bytes
from sgh_build.files.names import children
from sgh_build.files.reading import read_bytes
from sgh_build.gates import store
from sgh_build.gates.blind_files import read_scores
from sgh_build.gates.checking import check_statement
from sgh_build.gates.gate import EXCEPTION
from sgh_build.gates.report import Fault, GateReport
from sgh_build.gates.shipped import is_older, shipped_digests
from sgh_build.gates.signers import Signers
from sgh_build.gates.standing import Checked
from sgh_build.gates.state import Ledger, judge
from sgh_build.manifest.load import read_manifest
from sgh_build.manifest.model import Manifest
from sgh_build.project import Project
from sgh_build.records.lock import Lock


def review_gates(
    project: Project,
    manifest: Manifest,
    lock: Lock | None,
    *,
    signers: Path | None = None,
    at: Literal["now", "recorded"] = "now",
) -> GateReport:
    """Check every signature, and say where each gate stands for `lock`. With no lock, every gate is open.

    `signers` is an auditor's own list, used in place of the project's. `at` is when a key must be valid:
    now, to release a package, or at the time that its statement records, to audit one.
    """
    now = datetime.now(UTC)
    ledger = read_ledger(project, manifest.name, signers, now if at == "now" else None)
    return judge(manifest, lock, ledger, now)


def package_digests(project: Project, lock: Lock, signers: Path | None = None) -> dict[str, str]:
    """The digest that each file of the lock's package must have, by its name in the zip.

    For a lock of an earlier release they are those that were signed, by the project's list of keys or an
    auditor's `signers`. Empty if nothing was, or if the build fails its checks.
    """
    statements = read_ledger(project, lock.manifest.name, signers, None).statements if is_older(lock) else []
    return shipped_digests(lock, (checked.statement for checked in statements))


def read_ledger(project: Project, name: str, auditors_list: Path | None, time: datetime | None) -> Ledger:
    signers = store.read_signers(project, auditors_list)
    with ThreadPoolExecutor() as pool:
        read = list(
            pool.map(lambda it: read_statement(project, it, signers, time), store.statement_folders(project))
        )
    faults = [result for _, result in read if isinstance(result, Fault)]
    # A folder that was copied holds the same statement, which counts once.
    by_digest = {result.digest: result for _, result in read if isinstance(result, Checked)}
    # An exception is signed for a protocol and answers no gate, but the release lists it like the others.
    own = [it for it in by_digest.values() if _project_of(it) == name or _is_exception(it)]
    foreign = [it for it in by_digest.values() if _project_of(it) != name and not _is_exception(it)]
    neighbours = _projects_in(project.folder) if foreign else set()
    faults += [
        Fault(path=it.path, problem=f"it was signed for the project '{_project_of(it)}', not for '{name}'.")
        for it in foreign
        if _project_of(it) not in neighbours
    ]
    present = frozenset(digest for digest, _ in read)
    return Ledger(
        signers, "auditor" if auditors_list else "author", own, faults, present, read_scores(project, name)
    )


def read_statement(
    project: Project, folder: Path, signers: Signers, time: datetime | None
) -> tuple[str, Checked | Fault]:
    name, wanted = folder.relative_to(project.folder).as_posix(), [store.STATEMENT, store.SIGNATURE]
    try:
        if not folder.is_dir() or [file.name for file in children(folder)] != wanted:
            return "", Fault(path=name, problem=f"expected a folder of just {' and '.join(wanted)}.")
        data, signature = (read_bytes(folder / file, limit=store.MAX_STATEMENT_BYTES) for file in wanted)
    except BadInput as error:
        return "", Fault(path=name, problem=str(error))
    path, gate = f"{name}/{store.STATEMENT}", folder.parent.name
    return digest_bytes(data), check_statement(
        data, signature, gate=gate, path=path, signers=signers, time=time
    )


def _is_exception(checked: Checked) -> bool:
    return checked.statement.predicate.asked.gate == EXCEPTION


def _project_of(checked: Checked) -> str:
    return checked.statement.predicate.asked.project


def _projects_in(folder: Path) -> set[str]:
    """The names of the manifests in a folder, which all keep their statements in one `gates/`."""
    names = set()
    for path in children(folder):
        if path.suffix in (".yaml", ".yml"):
            with suppress(BadInput):
                names.add(read_manifest(path).manifest.name)
    return names
