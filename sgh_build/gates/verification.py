"""Checking every signature of a project, and collecting the results into a ledger. Nothing is written."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import AnyPath, children
from sgh_build.base.project import Project
from sgh_build.gates import store
from sgh_build.gates.definition import EXCEPTION, states_review
from sgh_build.gates.ledger import CheckedStatement, Ledger
from sgh_build.gates.rejected_images import find_twins, lost_rejections, rejected_pixels
from sgh_build.gates.requests import shipped_digests
from sgh_build.gates.result import Fault, GateReport, Signer
from sgh_build.gates.signers import KeyDoubt, Signers
from sgh_build.gates.sshsig import signing_key
from sgh_build.gates.state import judge_gates
from sgh_build.gates.statement import SignedDraft, read_answer
from sgh_build.study.manifest import Manifest
from sgh_build.study.manifest.reading import read_manifest
from sgh_build.study.records.image_review import ImageReview
from sgh_build.study.records.lock import Lock


def review_gates(
    project: Project,
    manifest: Manifest,
    lock: Lock | None,
    *,
    signers: AnyPath | None = None,
    at: Literal["now", "recorded"] = "now",
    recompare: bool = False,
) -> GateReport:
    """Check every signature of a project, and report the state of each gate. Nothing is written.

    Parameters
    ----------
    project : Project
        The project's paths, as `sgh_build.base.project.Project(manifest_path)` gives them.
    manifest : Manifest
        The manifest that defines the gates, usually `lock.manifest`.
    lock : Lock or None
        The build that is signed for. With None, every gate is open.
    signers : str or os.PathLike, optional
        An auditor's own `allowed_signers` file, to trust in place of the project's.
    at : {"now", "recorded"}, default "now"
        When a key must be valid: now, to release a package, or at the time that its statement records, to
        audit one.
    recompare : bool, default False
        Compare the finals with every rejected image again, and report a recorded verdict that hid a twin.

    Returns
    -------
    GateReport
        Each gate's state. A bad signature is among its `faults`, and raises nothing.

    Raises
    ------
    BadInput
        If a list of keys, another record in `gates/` or the manifest's `gates` cannot be read.
    CannotRun
        If a signature needs ssh-keygen to check it, and that is missing or too old.
    """
    now = datetime.now(UTC)
    ledger = read_ledger(project, manifest, Path(signers) if signers else None, now if at == "now" else None)
    if lock:
        ledger = _with_twins(project, lock, ledger, recompare=recompare)
    return judge_gates(manifest, lock, ledger, now)


def package_digests(
    project: Project, lock: Lock, signers: Path | None = None, review: ImageReview | None = None
) -> dict[str, str]:
    """Return the digest that each file of the lock's package must have, by its name in the zip.

    For a lock of an earlier release they are those that were signed, by the project's list of keys or an
    auditor's `signers`. The result is empty if nothing was, or if the build fails its checks. A card or a
    sample states the `review` of the images, which is read from the signatures unless it is given.
    """
    statements = read_ledger(project, lock.manifest, signers, None).statements if lock.is_outdated else []
    if states_review(lock.manifest) and review is None:
        review = review_gates(project, lock.manifest, lock, signers=signers, at="recorded").review
    return shipped_digests(lock, (checked.answer for checked in statements), review)


def ledger_for(project: Project, lock: Lock, now: datetime) -> Ledger:
    """Read a build's ledger, with the verdicts on twins, trusting the project's own list of keys."""
    return _with_twins(project, lock, read_ledger(project, lock.manifest, None, now), recompare=False)


def read_ledger(
    project: Project, manifest: Manifest, auditors_list: Path | None, time: datetime | None
) -> Ledger:
    """Check every statement in the folder, and return the ledger for a manifest, without twins.

    Keys must be valid at `time`, or with no `time` at the one that each statement records.
    """
    name, signers = manifest.name, store.read_signers(project, auditors_list)
    folders = store.statement_folders(project.gates)
    read = [result for folder in folders for result in read_statements(project, folder, signers, time)]
    # A folder that was copied holds the same statement, which counts once.
    sound = {result.digest: result for _, result in read if isinstance(result, CheckedStatement)}
    # An exception is signed for a protocol and answers no gate, but the release lists it like the others.
    foreign = {
        digest: checked
        for digest, checked in sound.items()
        if checked.answer.project != name and checked.answer.gate != EXCEPTION
    }
    rejections = {digest for digest, checked in sound.items() if checked.answer.decision == "reject"}
    neighbours = _manifests_in(project.folder) if foreign else []
    names = {other.name for other in neighbours}
    present = frozenset(digest for digest, _ in read)
    faults = [
        *(result for _, result in read if isinstance(result, Fault)),
        *(
            _other_project_fault(checked, name)
            for checked in foreign.values()
            if checked.answer.project not in names
        ),
        *lost_rejections(project, present),
    ]
    return Ledger(
        signers=signers,
        keys_from="auditor" if auditors_list else "author",
        statements=[
            checked
            for digest, checked in sound.items()
            if not checked.answer.draw
            and (digest not in foreign or digest in rejections or checked.answer.lifts & rejections)
        ],
        draws=[checked for checked in sound.values() if checked.answer.draw],
        # The statements of a sitting share one path, and often one fault.
        faults=list(dict.fromkeys(faults)),
        by_digest=sound,
        present=present,
        is_audit=time is None,
        related=frozenset(
            other.name for other in neighbours if _table_and_arm_names(other) & _table_and_arm_names(manifest)
        ),
        blind=store.read_scores(project, name),
        notes=store.read_notes(project),
    )


def read_statements(
    project: Project, folder: Path, signers: Signers, time: datetime | None
) -> list[tuple[str, CheckedStatement | Fault]]:
    """Return the digest of each statement in a folder, or "" if it cannot be read, and its check's result."""
    name, gate = folder.relative_to(project.folder).as_posix(), folder.parent.name
    try:
        statements = store.read_signed(folder)
    except BadInput as error:
        return [("", Fault(path=name, problem=str(error)))]
    path = f"{name}/{store.STATEMENTS if statements and statements[0].sitting else store.STATEMENT}"
    return [
        (signed.draft.digest, check_statement(signed, gate=gate, path=path, signers=signers, time=time))
        for signed in statements
    ]


def check_statement(
    signed: SignedDraft, *, gate: str, path: str, signers: Signers, time: datetime | None
) -> CheckedStatement | Fault:
    """Check one statement's form, signature and key. Return a fault at `path` if any is wrong.

    `gate` is the gate that it is filed under, which it must agree with. The key must be valid at `time`, or
    with no `time` at the one that the statement records. A revoked or expired key gives no fault here: the
    result has a `doubt`, since its rejections still count.
    """
    try:
        answer = read_answer(signed.draft, signed.sitting)
    except BadInput as error:
        return Fault(path=path, problem=error.problems[0])
    if answer.gate != gate:
        return Fault(path=path, problem=f"it is filed under {gate}, but is a statement for {answer.gate}.")
    data = signed.sitting or signed.draft.statement
    key = _checked_key(data, signed.signature, gate, answer.signer, signers, time or answer.signed_at)
    if isinstance(key, str):
        return Fault(path=path, problem=key)
    return CheckedStatement(path, signed, answer, *key)


@lru_cache(maxsize=64)
def _checked_key(
    data: bytes, signature: bytes, gate: str, name: str, signers: Signers, time: datetime
) -> tuple[Signer, str, KeyDoubt | None] | str:
    """Return a signature's signer, person and doubt, or else its fault. A sitting's is checked once."""
    fingerprint = signing_key(data, signature, gate)
    if fingerprint is None:
        return _why_invalid(data, signature, gate)
    doubt = signers.doubt(name, fingerprint, gate, time)
    if doubt and doubt.kind == "unlisted":
        return f"{doubt.problem}."
    return Signer(name=name, fingerprint=fingerprint), signers.person(fingerprint), doubt


def _why_invalid(data: bytes, signature: bytes, gate: str) -> str:
    as_written = data.replace(b"\r\n", b"\n"), signature.replace(b"\r\n", b"\n")
    if as_written != (data, signature) and signing_key(*as_written, gate):
        return (
            "bad signature: only the line endings differ, converted to CRLF. Convert the files of its folder "
            "back to LF, and keep gates/.gitattributes so that git leaves them alone."
        )
    return "bad signature: the statement was altered, or the signature was made for another one."


def _with_twins(project: Project, lock: Lock, ledger: Ledger, *, recompare: bool) -> Ledger:
    rejected = [] if lock.is_outdated else rejected_pixels(checked.answer for checked in ledger.rejections)
    twins, faults = find_twins(project, lock, rejected, recompare=recompare)
    return replace(ledger, twins=twins, faults=[*ledger.faults, *faults])


def _other_project_fault(checked: CheckedStatement, name: str) -> Fault:
    problem = (
        f"it was signed for the project '{checked.answer.project}', not for '{name}'. "
        "If that was this project's name, keep a manifest of that name in this folder."
    )
    return Fault(path=checked.path, problem=problem)


def _manifests_in(folder: Path) -> list[Manifest]:
    """Return the readable manifests of a folder, which share one `gates/`."""
    manifests = []
    for path in children(folder):
        if path.suffix in (".yaml", ".yml"):
            with suppress(BadInput):
                manifests.append(read_manifest(path).manifest)
    return manifests


def _table_and_arm_names(manifest: Manifest) -> set[str]:
    """Return the names of a manifest's tables and arms, which a renamed copy still has."""
    return {*filter(None, [manifest.references]), *manifest.candidates, *manifest.arms}
