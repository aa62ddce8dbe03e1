"""`package`: auditing a build, requiring its gates to be signed, and writing the zip and its name map."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import Field

from sgh_build.base.errors import BadInput, CannotRun, CheckFailed, GatesOpen, SghError
from sgh_build.base.files.checksums import digest_bytes, digest_file, list_files
from sgh_build.base.files.reading import AnyPath, locate, read_bytes
from sgh_build.base.files.writing import atomic_file, discard_leftovers, set_aside, write_atomic
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.base.values import Model, Sha256
from sgh_build.commands.build.package_shape import mask_notices, size_faults
from sgh_build.commands.verify import Auditor
from sgh_build.commands.verify.result import Audit
from sgh_build.gates import GateReport, review_gates, write_pending
from sgh_build.gates.state import judge_gates, request_states
from sgh_build.gates.store import write_private
from sgh_build.gates.verification import ledger_for
from sgh_build.package.archive import MAX_ENTRY_BYTES, open_zip, write_zip
from sgh_build.package.identifiers import refuse_leaks
from sgh_build.package.receipt_writing import receipt_of, write_receipt
from sgh_build.protocol.requirement import require_passed
from sgh_build.study.loading import Study
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.image_review import ImageReview
from sgh_build.study.records.lock import Lock, record_bytes
from sgh_build.study.records.name_map import NameMap, map_name
from sgh_build.study.shipping import contents_of
from sgh_build.study.shipping.encoding import shipped_files
from sgh_build.study.shipping.files import Shipment, built_files, finals_by_name, shipment_of, texts_folder
from sgh_build.study.shipping.names import CONTENTS, PAYLOAD, TEXTS


class PackageResult(Model):
    """The package that was written, as `package --json` prints it.

    Attributes
    ----------
    file : str
        The zip's path.
    sha256 : str
        The zip's digest.
    images : int
        How many images it holds.
    receipt : str
        The path of the receipt, which names the signers.
    texts : str or None
        The folder beside the zip that holds its texts, if the zip does not.
    name_map : str
        The path of the private file that says which image is which.
    set_aside : str or None
        Where a different package that had this name was moved to.
    gates : str
        The state of the gates in one line.
    protocol : str or None
        The protocol's result in one line, if the manifest names a protocol.
    checks : CheckReport
        The checks on the finals.
    notices : list of str
        The masks that finals have and that did not ship, and those that some finals lack.
    """

    file: str
    sha256: Sha256
    images: int
    receipt: str
    texts: str | None
    name_map: str
    set_aside: str | None = Field(description="Where the different package that had this name now is.")
    gates: str
    protocol: str | None
    checks: CheckReport
    notices: list[str]


class _ShippedFiles:
    """Reads the files of a lock's package by name, and checks each image and mask against the lock."""

    def __init__(self, project: Project, lock: Lock, review: ImageReview | None) -> None:
        contents = contents_of(lock, review)
        self._project, self._built, self._encodings = project, built_files(lock), shipped_files(contents)
        self.shipment = shipment_of(contents)

    def read(self, name: str) -> bytes:
        if name in self.shipment.texts:
            return self.shipment.texts[name]
        built = self._built[name]
        data = read_bytes(self._project.build / built.file, limit=MAX_ENTRY_BYTES)
        is_recorded = digest_bytes(data) == built.file_sha256
        problems = (
            list(self._encodings[name].problems(data)) if is_recorded else ["it changed after the build."]
        )
        if problems:
            raise CheckFailed(
                *(f"{self._project.name_of(built.file)}: {problem} Build again." for problem in problems)
            )
        return data


def write_package(manifest: AnyPath, output: AnyPath, options: Options | None = None) -> PackageResult:
    """Audit a build, and write its package if every gate is signed.

    A refusal writes no package. The receipt is written beside the zip, as `NAME.receipt.json`. The map from
    its neutral names to the finals goes into `private/`.

    Parameters
    ----------
    manifest : str or os.PathLike
        The manifest of a built project.
    output : str or os.PathLike
        The zip to write. An earlier package of this project under that name is set aside.
    options : Options, optional
        How the audit runs.

    Returns
    -------
    PackageResult
        The zip's path and digest, and the path of its name map.

    Raises
    ------
    BadInput
        If `output` is no `.zip`, lies in one of sgh-build's own folders, or exists and is not a package of
        this project.
    CheckFailed
        If the build or a signature has a fault, or the package would not be anonymous.
    GatesOpen
        If a gate is open, stale or rejected.
    CannotRun
        If the audit is incomplete.
    """
    project, output = Project(Path(manifest)), Path(output)
    _check_output(project, output)
    auditor = Auditor(project, options or Options())
    _refuse_early(auditor, options)
    audit = auditor.audit("default")
    # Hours may have passed, so the signers, the protocol and the gates are read again.
    study, lock = _require_audited(auditor, audit)
    protocol = _require_fit_to_ship(study, lock, options)
    now = datetime.now(UTC)
    ledger = ledger_for(project, lock, now)
    states = request_states(lock, ledger, now)
    gates = _require_signed(project, lock, judge_gates(lock.manifest, lock, ledger, now, states))
    receipt = receipt_of(project, lock, audit, ledger, states)
    _check_size(project, lock, gates.review)
    files = _ShippedFiles(project, lock, gates.review)
    discard_leftovers(output)
    with atomic_file(output) as handle:
        write_zip(handle, files.shipment.zipped, files.read)
        handle.flush()
        digest = digest_file(Path(handle.name))
        _check_texts_folder(output, files.shipment)
        earlier = _keep_earlier(project, output, digest)
        if files.shipment.beside or earlier:
            _write_texts(project, output, files.shipment)
        # Before the zip gets its name, so that no package is ever without its map.
        name_map = _write_name_map(study, lock, output, digest)
        receipt_file = write_receipt(project, output, receipt)
    return PackageResult(
        file=str(output),
        sha256=digest,
        images=len(lock.finals),
        receipt=str(receipt_file),
        texts=str(texts_folder(output)) if files.shipment.beside else None,
        name_map=str(name_map),
        set_aside=str(earlier) if earlier else None,
        gates=gates.summary,
        protocol=protocol,
        checks=CheckReport.of_lock(lock),
        notices=mask_notices(study, lock),
    )


@contextmanager
def preview(project: Project, lock: Lock, review: ImageReview | None) -> Iterator[Path]:
    """Yield a temporary folder with every file that will ship, for a signer to open."""
    files = _ShippedFiles(project, lock, review)
    with TemporaryDirectory(prefix="sgh-preview-") as folder:
        for name in files.shipment.digests:
            write_atomic(Path(folder, name), files.read(name))
        yield Path(folder)


def _check_output(project: Project, output: Path) -> None:
    if output.suffix.lower() != ".zip":
        raise BadInput(f"{output}: a package is a zip. Give it a name that ends in .zip.")
    kept = (project.settled_build.parent, project.gates, project.cache)
    if any(output.resolve().is_relative_to(folder.resolve()) for folder in kept):
        raise BadInput(f"{output}: sgh-build keeps its own files in that folder. Choose another.")
    if output.exists() and not _is_package(project, output):
        raise BadInput(f"{output}: this exists, and is no package. Move it, or choose another name.")


def _refuse_early(auditor: Auditor, options: Options | None) -> None:
    """Raise for all that shows without the long audit, so that nobody waits to hear that gates are open."""
    study, lock, gates = auditor.study, auditor.lock, None
    if study and lock and auditor.is_intact:
        with suppress(SghError):  # The quick audit reports it.
            gates = review_gates(study.project, lock.manifest, lock, at="now")
    if not (study and lock and gates and gates.all_signed and not gates.faults):
        study, lock = _require_audited(auditor, auditor.audit("quick"))
    _require_fit_to_ship(study, lock, options)
    _require_signed(study.project, lock, gates or review_gates(study.project, lock.manifest, lock, at="now"))


def _require_audited(auditor: Auditor, audit: Audit) -> tuple[Study, Lock]:
    """Raise unless an audit has passed. Return the study and the lock that it read."""
    if audit.faults:
        raise CheckFailed(
            "No package was written, because the audit failed.",
            *map(str, audit.faults),
            *(audit.checks.remedies if audit.checks else ()),
        )
    if audit.unchecked or auditor.study is None or auditor.lock is None:
        raise CannotRun("No package was written, because the audit is incomplete.", *audit.unchecked)
    return auditor.study, auditor.lock


def _require_fit_to_ship(study: Study, lock: Lock, options: Options | None) -> str | None:
    """Raise unless the package is anonymous and its protocol has passed. Return the protocol's summary.

    This comes before the gates, since mending a leak makes signatures stale.
    """
    refuse_leaks(study.project, lock, study)
    named = lock.manifest.protocol
    return require_passed(locate(study.project.folder, named), options) if named else None


def _require_signed(project: Project, lock: Lock, report: GateReport) -> GateReport:
    """Return a report on the gates at this time, or raise `GatesOpen` unless all are signed.

    An audit does not show this, since it checks each key at the time that its statement records.
    """
    if report.all_signed:
        return report
    if any(gate.state == "rejected" for gate in report.gates):
        write_pending(project, lock.manifest, lock)  # It keeps a rejection that is first seen here.
    raise GatesOpen(
        f"No package was written: {report.summary}.",
        *report.refusals,
        f"{project.pending_gates} says who must sign, and how.",
    )


def _check_size(project: Project, lock: Lock, review: ImageReview | None) -> None:
    """Raise `CheckFailed` if the review made the card grow past a limit that the build kept."""
    if review:
        sizes = {
            built.file: (project.build / built.file).stat().st_size for built in built_files(lock).values()
        }
        if faults := size_faults(lock, sizes, review):
            raise CheckFailed("No package was written.", *faults)


def _keep_earlier(project: Project, output: Path, digest: str) -> Path | None:
    """Set aside the package that is about to be replaced: it may have been sent, and its build be gone."""
    if not output.exists() or (earlier := digest_file(output)) == digest:
        return None
    if not _has_name_map(project, earlier):
        raise BadInput(
            f"{output}: this zip was not written from this project's folder, or has been changed since. "
            "Move it, or choose another name."
        )
    return set_aside(project, output, output.name)


def _check_texts_folder(output: Path, shipment: Shipment) -> None:
    """Raise `BadInput` if the place for the texts holds anything but a package's texts."""
    folder = texts_folder(output)
    if shipment.beside and folder.exists():
        names = set(list_files(folder)) if folder.is_dir() else {folder.name}
        if not names <= {*shipment.beside, *TEXTS}:
            raise BadInput(f"{folder}: the texts go here, and it holds other files. Move them elsewhere.")


def _write_texts(project: Project, output: Path, shipment: Shipment) -> None:
    """Make the folder beside the zip hold this package's texts. Those of an earlier one are set aside."""
    folder = texts_folder(output)
    wanted = {name: shipment.texts[name] for name in shipment.beside}
    for name in sorted({*wanted, *TEXTS}):
        path = folder / name
        if path.is_file() and (name not in wanted or digest_file(path) != digest_bytes(wanted[name])):
            set_aside(project, path, f"{folder.name}/{name}")
            path.unlink()
        if name in wanted:
            write_atomic(path, wanted[name])


def _is_package(project: Project, path: Path) -> bool:
    try:
        with open_zip(path) as archive:
            has_contents = bool({CONTENTS, PAYLOAD + CONTENTS} & set(archive.namelist()))
        return has_contents or _has_name_map(project, digest_file(path))
    except BadInput:
        return False


def _write_name_map(study: Study, lock: Lock, output: Path, package_sha256: str) -> Path:
    project, record = study.project, NameMap.of(study, finals_by_name(lock), output.name, package_sha256)
    return write_private(project, map_name(project.manifest.stem, package_sha256), record_bytes(record))


def _has_name_map(project: Project, package_sha256: str) -> bool:
    """Whether a manifest of this folder wrote exactly that zip."""
    return any(project.private.glob(map_name("*", package_sha256)))
