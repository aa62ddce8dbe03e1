"""`sign`: what one person is asked at a gate, their typed confirmation, and signing with their key."""

import secrets
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from sgh_build.base import text
from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.project import Project
from sgh_build.base.text import counted, listed
from sgh_build.gates import ssh, store
from sgh_build.gates.definition import AUTHORITY, Gate
from sgh_build.gates.ledger import Ledger
from sgh_build.gates.offers import draw_offers, fill_draw, fill_template, sitting_of, template_for
from sgh_build.gates.rejected_images import keep_rejections, read_pixels
from sgh_build.gates.release import is_proof
from sgh_build.gates.requests import Request, obstacles
from sgh_build.gates.result import Fault, GateReport, Signer
from sgh_build.gates.signers import Signers
from sgh_build.gates.state import RequestState, deletions, judge_gates, request_states, shortfalls
from sgh_build.gates.statement import Decision, Draft, SignedDraft
from sgh_build.gates.verification import check_statement, ledger_for
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.records.lock import Lock


@dataclass(frozen=True)
class Reply:
    """A person's decision on one request, before it is signed."""

    request: Request
    decision: Decision
    note: str = ""
    reservation: str = ""


@dataclass(frozen=True)
class SigningSession:
    """One signer at one gate, with the requests that they are `asked` and the record so far."""

    project: Project
    lock: Lock
    gate: Gate
    key: Path
    signer: Signer
    person: str
    asked: Sequence[RequestState]
    ledger: Ledger
    report: GateReport


def draw_if_due(project: Project, lock: Lock, gate: str, key: Path, tell: Callable[[str], None]) -> None:
    """If a gate's sample is still to be drawn, have the person confirm, then sign and store the draw.

    The other draws that are due and that the key may sign are made with it, so that those gates show the same
    images. `tell` is given each sentence for the person.
    """
    now = datetime.now(UTC)
    if not any(block.sample for block in lock.manifest.gates.values()):
        return
    ledger = ledger_for(project, lock, now)
    states = request_states(lock, ledger, now)
    due = {offer.gate: offer for offer in draw_offers(lock, ledger, now, states)}
    if gate not in due:
        return
    if faults := [*ledger.faults, *deletions(ledger)]:
        raise CheckFailed(
            "No sample can be drawn while the record has faults.", *map(str, dict.fromkeys(faults))
        )
    ssh.require_terminal()
    signer = identify_signer(ledger.signers, gate, key, now, how_to_list=_how_to_list(project, gate))
    person = ledger.signers.person(signer.fingerprint)
    barred = {state.request.gate.name for state in states if person in state.barred}
    if gate in barred:
        raise CheckFailed(
            f"{gate} cannot be drawn by {signer.name}, who approved a gate in its `different_from`."
        )
    own = [
        name
        for name in due
        if name not in barred and not ledger.signers.doubt(signer.name, signer.fingerprint, name, now)
    ]
    for words, names in groupby(own, key=lambda name: due[name].words):
        tell(f"For {listed(names)}: {' '.join(words)}")
    tell("Your computer supplies the randomness. The draw goes on record first, and cannot be made again.")
    tell("You yourself must then answer for the drawn images, at each of these gates.")
    _confirm(f"To sign the draw as {signer.name}", gate)
    random = secrets.token_hex(32)
    for name in own:
        draft = fill_draw(due[name].template, random=random, signer=signer.name, time=now)
        sign_and_store(project, name, [draft], key, ledger.signers, now)
    keep_rejections(project, lock, ledger_for(project, lock, now))
    tell(f"The draw for {listed(own)} is on record.")


def open_session(
    project: Project, lock: Lock, gate: str, key: Path, slots: Sequence[int] = ()
) -> SigningSession:
    """Identify the key's owner and choose what to ask them. Raise if their answers could not count.

    Without `slots`, they are asked about the images that they have not approved as they now are. If there are
    none, they are asked about those whose approvals a receipt cannot prove.
    """
    now = datetime.now(UTC)
    ledger = ledger_for(project, lock, now)
    states = request_states(lock, ledger, now)
    report = judge_gates(lock.manifest, lock, ledger, now, states)
    gates = {state.gate.name: state.gate for state in report.gates}
    if gate not in gates:
        raise BadInput(unknown_name_message("gate", gate, gates))
    signer = identify_signer(ledger.signers, gate, key, now, how_to_list=_how_to_list(project, gate))
    waiting = before_release(report, ledger) if gate == AUTHORITY else []
    own_obstacles = next(state.obstacles for state in report.gates if state.gate.name == gate)
    if problems := obstacles(gates[gate], lock.manifest, lock) or own_obstacles or waiting:
        raise CheckFailed(f"{gate} cannot be signed yet.", *problems)
    person = ledger.signers.person(signer.fingerprint)
    own = [
        state
        for state in states
        if state.request.gate.name == gate and (state.is_asked or (slots and state.is_spared))
    ]
    if not any(state.is_open_to(person) for state in own):
        others = " or ".join(gates[gate].different_from)
        why = (
            f"it takes someone who did not approve {others}"
            if others
            else "the rejection is not theirs to lift"
        )
        raise CheckFailed(f"{gate} cannot be signed by {signer.name}: {why}.")
    asked = _in_slots(own, slots) if slots else _unanswered(own, person) or _not_shown(own, person, lock)
    _check_pixels(project, lock, [state.request for state in asked])
    return SigningSession(project, lock, gates[gate], key, signer, person, asked, ledger, report)


def sign(session: SigningSession, replies: Sequence[Reply]) -> list[str]:
    """Have the person confirm by typing the gate's name, then sign and store their replies.

    Returns a sentence for each approval that does not count or does not lift a rejection.
    """
    ssh.require_terminal()
    project, lock, gate, name = session.project, session.lock, session.gate.name, session.signer.name
    approvals = sum(reply.decision == "approve" for reply in replies)
    what = f"{counted(approvals, 'approval')} and {counted(len(replies) - approvals, 'rejection')}"
    _confirm(f"To sign {what} as {name}", gate)
    _check_pixels(project, lock, [reply.request for reply in replies])
    now, asked = datetime.now(UTC), {state.claim.digest: state for state in session.asked}
    ledger, is_sitting = session.ledger, len(replies) > 1
    drafts = [
        draft_reply(
            reply,
            asked[reply.request.claim.digest],
            lock,
            ledger,
            signer=name,
            person=session.person,
            time=now,
            in_sitting=is_sitting,
        )
        for reply in replies
    ]
    after = [checked.digest for checked in ledger.guarded_by(session.person)]
    after += [
        draft.digest for draft, reply in zip(drafts, replies, strict=True) if reply.decision == "reject"
    ]
    sign_and_store(project, gate, drafts, session.key, ledger.signers, now, after=after)
    # Read again, since a statement may have arrived while they were looking.
    ledger = ledger_for(project, lock, now)
    keep_rejections(project, lock, ledger)
    return list(shortfalls(request_states(lock, ledger, now), {draft.digest for draft in drafts}))


def draft_reply(
    reply: Reply,
    state: RequestState,
    lock: Lock,
    ledger: Ledger,
    *,
    signer: str,
    person: str,
    time: datetime,
    in_sitting: bool = False,
) -> Draft:
    """Return a reply's statement. An approval lifts each rejection that the person can lift.

    It follows the person's rejections, unless it is `in_sitting`, which then lists them once for all.
    """
    lifted = state.liftable_by(person) if reply.decision == "approve" else []
    return fill_template(
        template_for(state, lock, ledger),
        decision=reply.decision,
        note=reply.note,
        reservation=reply.reservation,
        signer=signer,
        time=time,
        after=() if in_sitting else (checked.digest for checked in ledger.guarded_by(person)),
        lifts=(block.rejection.digest for block in lifted),
    )


def sign_and_store(
    project: Project,
    gate: str,
    drafts: Sequence[Draft],
    key: Path,
    signers: Signers,
    now: datetime,
    *,
    after: Sequence[str] = (),
) -> list[Path]:
    """Sign what a person has just confirmed, with one signature, and store it only if that counts.

    Several drafts make a sitting, which follows the statements `after`.
    """
    sitting = sitting_of(drafts, after) if len(drafts) > 1 else None
    [signature] = ssh.sign([sitting or drafts[0].statement], gate, key)
    statements = [SignedDraft(draft, signature, sitting) for draft in drafts]
    for signed in statements:
        result = check_statement(signed, gate=gate, path="", signers=signers, time=now)
        if refusal := result if isinstance(result, Fault) else result.doubt:
            raise CheckFailed(f"{key}: nothing was recorded, because {refusal.problem}")
    return store.add_statements(project, ((gate, signed) for signed in statements))


def identify_signer(signers: Signers, gate: str, key: Path, now: datetime, *, how_to_list: str) -> Signer:
    """Return the name under which a key file may sign a gate. Raise `BadInput` if there is none."""
    fingerprint = ssh.fingerprint_of(key)
    names = [
        name for line in signers.listed if line.key.fingerprint == fingerprint for name in line.plain_names
    ]
    doubts = {name: signers.doubt(name, fingerprint, gate, now) for name in names}
    for name, doubt in doubts.items():
        if doubt is None:
            return Signer(name=name, fingerprint=fingerprint)
    why = next(
        (doubt.problem for doubt in doubts.values() if doubt), f"the key {fingerprint} is not listed by name"
    )
    raise BadInput(f"{key}: {why}. The project's author can list a key with: {how_to_list}")


def before_release(report: GateReport, ledger: Ledger) -> list[str]:
    """Return what must be signed or mended before `package-authority` can be."""
    unsigned = [line for state in report.gates if state.gate.name != AUTHORITY for line in state.refusals]
    return [*unsigned, *map(str, dict.fromkeys((*ledger.faults, *deletions(ledger))))]


def _confirm(purpose: str, gate: str) -> None:
    if input(f"{purpose}, type {gate}: ").strip() != gate:
        raise BadInput(f"That was not '{gate}'. Nothing was signed.")


def _how_to_list(project: Project, gate: str) -> str:
    manifest = shlex.quote(str(project.manifest))
    return f"sgh-build gates add-signer {manifest} --name NAME --key KEY.pub --gate {gate}"


def _check_pixels(project: Project, lock: Lock, requests: Sequence[Request]) -> None:
    """Raise `CheckFailed` unless the files that a signer opens hold the pixels that they sign."""
    slots = {request.slot for request in requests}
    if changed := [
        f"{project.name_of(final.image.file)}: these are not the pixels that would be signed. Build again."
        for final in lock.finals
        if final.slot in slots
        and read_pixels(project.build / final.image.file, final.image.pixel_sha256) is None
    ] + [
        f"{project.name_of(mask.file)}: this is not the mask that would be signed. Build again."
        for final in lock.finals
        for mask in final.masks.values()
        if final.slot in slots and not _holds_mask(project.build / mask.file, mask.pixel_sha256)
    ]:
        raise CheckFailed(*changed)


def _holds_mask(path: Path, pixels: str) -> bool:
    from sgh_build.base.files.images import decode_mask, image_bytes
    from sgh_build.base.files.png import pixel_digest

    with suppress(BadInput):
        return pixel_digest(decode_mask(image_bytes(path), str(path))) == pixels
    return False


def _in_slots(own: Sequence[RequestState], slots: Sequence[int]) -> list[RequestState]:
    by_slot = {slot: state for state in own if (slot := state.request.slot)}
    if not by_slot:
        raise BadInput("This gate is signed for the whole package. Leave out --slot.")
    if unknown := [slot for slot in slots if slot not in by_slot]:
        known = text.slots(list(by_slot)).partition(" ")[2]
        raise BadInput(*(f"There is no slot {slot}. The slots are {known}." for slot in unknown))
    return [by_slot[slot] for slot in sorted(set(slots))]


def _unanswered(own: Sequence[RequestState], person: str) -> list[RequestState]:
    return [
        state
        for state in own
        if state.is_open_to(person)
        and (state.request.slot is None or person not in state.persons or state.liftable_by(person))
    ]


def _not_shown(own: Sequence[RequestState], person: str, lock: Lock) -> list[RequestState]:
    return [
        state
        for state in own
        if not lock.is_outdated
        and any(
            checked.person == person and not is_proof(checked, lock) for checked in state.latest_approvals
        )
    ]
