"""A person's signing of one gate: what they are asked, then their typed confirmation and their key."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sgh_build.errors import BadInput, CheckFailed
from sgh_build.files.images import pixel_digest, read_image
from sgh_build.gates import keygen, store
from sgh_build.gates.checking import check_statement
from sgh_build.gates.gate import AUTHORITY, Gate, gates_of
from sgh_build.gates.report import Fault, GateReport, Signer
from sgh_build.gates.requests import Request, obstacles, requests_of
from sgh_build.gates.review import read_ledger
from sgh_build.gates.signers import Signers
from sgh_build.gates.standing import Checked, Standing
from sgh_build.gates.state import Ledger, deletions, judge, standings
from sgh_build.gates.statement import SIGNER_NAME, Answer, Decision, Statement
from sgh_build.manifest.load import unknown
from sgh_build.project import Project
from sgh_build.records.lock import Lock
from sgh_build.records.storage import record_bytes
from sgh_build.values import counted


@dataclass(frozen=True)
class Reply:
    request: Request
    decision: Decision
    note: str = ""


@dataclass(frozen=True)
class Sitting:
    """One signer before one gate."""

    project: Project
    lock: Lock
    gate: Gate
    key: Path
    signer: Signer
    asked: Sequence[Standing]
    ledger: Ledger
    report: GateReport


def draft(reply: Reply, *, signer: str, time: datetime, earlier: Iterable[Checked]) -> bytes:
    """The bytes to be signed, whatever signs them. `earlier` is every statement of the project so far."""
    claim = reply.request.claim
    is_last = claim.asked.gate == AUTHORITY
    answer = Answer(
        asked=claim.asked,
        decision=reply.decision,
        note=reply.note,
        signer=signer,
        signed_at=time.replace(microsecond=0),
        after=sorted(it.digest for it in earlier if is_last or it.statement.claim.matter == claim.matter),
    )
    return record_bytes(Statement(subject=claim.subject, predicate=answer))


def open_sitting(project: Project, lock: Lock, gate: str, key: Path, slots: Sequence[int] = ()) -> Sitting:
    """Refuse whatever would make the signer's work count for nothing, before they start on it.

    Without `slots`, they are asked about the images that they have not approved as they now are.
    """
    gates, now = gates_of(lock.manifest), datetime.now(UTC)
    if gate not in gates:
        raise BadInput(unknown("gate", gate, gates))
    ledger = read_ledger(project, lock.manifest.name, None, now)
    how = f"sgh-build gates add-signer {project.manifest} --name NAME --key KEY.pub --gate {gate}"
    signer = identify(ledger.signers, gate, key, now, how_to_list=how)
    report = judge(lock.manifest, lock, ledger, now)
    waiting = before_release(report, ledger) if gate == AUTHORITY else []
    if mend := obstacles(gates[gate], lock.manifest, lock) or waiting:
        raise CheckFailed(f"{gate} cannot be signed yet.", *mend)
    own = [
        it
        for it in standings(requests_of(lock, ledger.blind), ledger.statements)
        if it.request.gate.name == gate
    ]
    asked = _chosen(own, slots) if slots else _unanswered(own, ledger.signers.person(signer.fingerprint))
    _check_pixels(project, lock, [it.request for it in asked])
    return Sitting(project, lock, gates[gate], key, signer, asked, ledger, report)


def sign(sitting: Sitting, replies: Sequence[Reply]) -> list[Path]:
    """Ask at the terminal for the gate's name, sign with the sitting's key, and file the statements."""
    keygen.require_terminal()
    gate, name = sitting.gate.name, sitting.signer.name
    approvals = sum(reply.decision == "approve" for reply in replies)
    what = f"{counted(approvals, 'approval')} and {counted(len(replies) - approvals, 'rejection')}"
    if input(f"To sign {what} as {name}, type {gate}: ").strip() != gate:
        raise BadInput(f"That was not '{gate}'. Nothing was signed.")
    _check_pixels(sitting.project, sitting.lock, [reply.request for reply in replies])
    now = datetime.now(UTC)
    drafts = [draft(reply, signer=name, time=now, earlier=sitting.ledger.statements) for reply in replies]
    return file_signed(sitting.project, gate, drafts, sitting.key, sitting.ledger.signers, now)


def file_signed(
    project: Project, gate: str, drafts: Sequence[bytes], key: Path, signers: Signers, now: datetime
) -> list[Path]:
    """Sign what a person has just confirmed, and file it only if every signature counts."""
    signed = list(zip(drafts, keygen.sign(drafts, gate, key), strict=True))
    for data, signature in signed:
        result = check_statement(data, signature, gate=gate, path="", signers=signers, time=now)
        if refusal := result if isinstance(result, Fault) else result.doubt:
            raise CheckFailed(f"{key}: nothing was recorded, because {refusal.problem}")
    return [store.add_statement(project, gate, data, signature) for data, signature in signed]


def _check_pixels(project: Project, lock: Lock, requests: Sequence[Request]) -> None:
    """The files that a signer opens must hold the pixels that they sign, before they look and after."""
    slots = {request.slot for request in requests}
    if changed := [
        f"{project.name_of(it.image.file)}: these are not the pixels that would be signed. Build again."
        for it in lock.finals
        if it.slot in slots
        and pixel_digest(read_image(project.build / it.image.file).rgb) != it.image.pixel_sha256
    ]:
        raise CheckFailed(*changed)


def identify(signers: Signers, gate: str, key: Path, now: datetime, *, how_to_list: str) -> Signer:
    fingerprint = keygen.fingerprint_of(key)
    names = [
        name for it in signers.listed if it.key.fingerprint == fingerprint for name in it.names.split(",")
    ]
    doubts = {
        name: signers.doubt(name, fingerprint, gate, now) for name in names if re.fullmatch(SIGNER_NAME, name)
    }
    for name, doubt in doubts.items():
        if doubt is None:
            return Signer(name=name, fingerprint=fingerprint)
    why = next((it.problem for it in doubts.values() if it), f"the key {fingerprint} is not listed by name")
    raise BadInput(f"{key}: {why}. The project's author can list a key with: {how_to_list}")


def before_release(report: GateReport, ledger: Ledger) -> list[str]:
    """What `package-authority` still waits for."""
    unsigned = [line for state in report.gates if state.gate.name != AUTHORITY for line in state.refusals]
    return [*unsigned, *map(str, (*ledger.faults, *deletions(ledger)))]


def _chosen(own: Sequence[Standing], slots: Sequence[int]) -> list[Standing]:
    known = {it.request.slot for it in own}
    if None in known:
        raise BadInput("This gate is signed for the whole package. Leave out --slot.")
    if problems := [
        f"There is no slot {it}. The slots are 1 to {len(own)}." for it in slots if it not in known
    ]:
        raise BadInput(*problems)
    return [it for it in own if it.request.slot in slots]


def _unanswered(own: Sequence[Standing], person: str) -> list[Standing]:
    return [
        it
        for it in own
        if it.request.slot is None
        or person not in it.persons
        or any(no.person == person for no in it.rejections)
    ]
