"""`sign`: the command, and what it shows and asks at the terminal."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.base.errors import BadInput
from sgh_build.base.project import Project
from sgh_build.cli.common import command_line, heading, manifest_argument, print_list, say
from sgh_build.cli.gates import open_project, print_first, print_samples

if TYPE_CHECKING:
    from sgh_build.gates.signing import Reply, SigningSession
    from sgh_build.gates.state import RequestState
    from sgh_build.study.records.lock import Lock

_PATH = click.Path(path_type=Path)


@click.command()
@manifest_argument
@click.argument("gate", required=False)
@click.option("--key", required=True, type=_PATH, help="Your private key, or its .pub if an agent holds it.")
@click.option("--slot", "slots", type=int, multiple=True, help="Ask only about this image. Repeat it.")
@click.option("--from", "answers", type=_PATH, help="Take the answers from this file of the review page.")
@click.option("--skip-note", metavar="TEXT", help="Leave this note for the author on whatever you skip.")
@click.option(
    "--reservation", metavar="TEXT", help="Approve with these words, which the recipient will read."
)
def sign(
    manifest: Path,
    gate: str | None,
    key: Path,
    slots: tuple[int, ...],
    answers: Path | None,
    skip_note: str | None,
    reservation: str | None,
) -> None:
    """Approve or reject, at a terminal.

    You are asked about each image that you have not yet approved, or about the package. With --from, you are
    shown that file's answers, for GATE or else for each gate in turn. Nothing is signed until you type the
    gate's name. At a gate with a sample, you first sign its draw, and are then asked about the drawn images.

    A note stays in the project. A reservation is published with every approval of this run, so name its
    image with --slot.
    """
    from sgh_build.gates import ssh
    from sgh_build.gates.result import MAX_NOTE
    from sgh_build.gates.statement import MAX_RESERVATION

    if not (gate or answers):
        raise click.UsageError("Name a GATE, or a file of answers with --from.")
    if skip_note is not None and not 0 < len(skip_note.strip()) <= MAX_NOTE:
        raise click.UsageError(f"--skip-note takes 1 to {MAX_NOTE:,} characters.")
    if reservation is not None:
        reservation = " ".join(reservation.split())
        if not (0 < len(reservation) <= MAX_RESERVATION and reservation.isprintable()):
            raise click.UsageError(f"--reservation takes 1 to {MAX_RESERVATION} printable characters.")
        if answers:
            raise click.UsageError("A file of answers holds its own reservations. Leave out --reservation.")
    ssh.require_terminal()
    project, _, lock = open_project(manifest)
    if lock is None:
        raise BadInput(f"There is no current build to sign for. Run: {command_line('build', manifest)}")
    if answers:
        _sign_file(project, lock, answers, gate, key, slots)
    elif gate:
        _sign_gate(project, lock, gate, key, slots, (), (skip_note or "").strip(), reservation or "")


def _sign_file(
    project: Project, lock: "Lock", path: Path, gate: str | None, key: Path, slots: Sequence[int]
) -> None:
    """Sign the answers that a review page saved unsigned, one gate after another."""
    from sgh_build.gates import ssh
    from sgh_build.gates.answer_file import AnswerFile, read_answer_file
    from sgh_build.gates.importing import record_notes, replies_in
    from sgh_build.gates.state import request_states
    from sgh_build.gates.verification import ledger_for

    answers, now = read_answer_file(path), datetime.now(UTC)
    if not isinstance(answers, AnswerFile):
        raise BadInput(f"{path}: a blind test is not signed. Pass it to `gates import`.")
    ledger = ledger_for(project, lock, now)
    requests = [
        state.request for state in request_states(lock, ledger, now) if state.is_asked or state.is_spared
    ]
    given = replies_in(answers, path, requests, lock.manifest.name, gate, slots)
    print_list("Notes for the author", record_notes(project, answers.notes, requests))
    fingerprint = ssh.fingerprint_of(key)
    lines = [line for line in ledger.signers.listed if line.key.fingerprint == fingerprint]
    listed = [name for name in given if any(line.may_sign(name) for line in lines)]
    for name, replies in given.items():
        if listed and name not in listed:
            say(f"Your answers for {name} are left out, since this key is not listed for it.")
        else:
            _sign_gate(
                project,
                lock,
                name,
                key,
                [reply.request.slot for reply in replies if reply.request.slot],
                replies,
            )


def _sign_gate(
    project: Project,
    lock: "Lock",
    gate: str,
    key: Path,
    slots: Sequence[int],
    given: Sequence["Reply"],
    skip_note: str = "",
    reservation: str = "",
) -> None:
    """Ask about one gate and sign. A request that has a reply in `given` is shown, but not asked."""
    from sgh_build.gates import signing, write_pending
    from sgh_build.gates.importing import record_notes
    from sgh_build.gates.result import Note

    signing.draw_if_due(project, lock, gate, key, say)
    session = signing.open_session(project, lock, gate, key, slots)
    if not session.asked:
        images = "every image that is asked" if session.gate.sample else "every image"
        say(f"You have approved {images} for {gate}. To change an answer, name its image with --slot.")
        return
    _refuse_leaking(session, [reservation, *(reply.reservation for reply in given)])
    replies = _collect_replies(session, given)
    if reservation and any(reply.decision == "approve" for reply in replies):
        replies = [replace(reply, reservation=reservation) for reply in replies]
        say(f"With each approval, the recipient will read your reservation: {reservation}", "bold")
    answered = {reply.request.claim.digest for reply in replies}
    skipped = [state.request for state in session.asked if state.claim.digest not in answered]
    if skip_note:
        notes = [
            Note(question=request.claim.digest, signer=session.signer.name, note=skip_note)
            for request in skipped
        ]
        print_list("Notes for the author", record_notes(project, notes, skipped))
    if not replies:
        say("Nothing was signed.")
        return
    print_first("Not enough yet", signing.sign(session, replies))
    report = write_pending(project, lock.manifest, lock)
    print_samples(report)
    say(f"Signed. {report.summary}.")


def _refuse_leaking(session: "SigningSession", reservations: Sequence[str]) -> None:
    """Raise if one of the signer's reservations, or of those that a release would publish, is a leak."""
    from sgh_build.package.identifiers import refuse_leaking_reservations, reservation_leaks

    own = {f"Your reservation '{text}'": text for text in reservations if text}
    if found := reservation_leaks(session.project, session.lock, own):
        raise BadInput(*found, "The recipient would read that, so use other words. Nothing was signed.")
    refuse_leaking_reservations(session.project, session.lock, session.asked[0].others)


def _collect_replies(session: "SigningSession", given: Sequence["Reply"]) -> list["Reply"]:
    """Show all that is asked, and take each answer from `given` or else from the keyboard."""
    from sgh_build.package.identifiers import refuse_leaks
    from sgh_build.package.writing import preview

    gate = session.gate
    with ExitStack() as stack:
        folder = None
        if gate.signed_for == "package":
            refuse_leaks(session.project, session.lock)
            folder = stack.enter_context(preview(session.project, session.lock, session.report.review))
        say(f"{gate.name} of {session.lock.manifest.name}, as {session.signer.name}", "bold")
        say(f"Who should answer: {gate.who}\nWhat to look at: {gate.look_at}")
        print_list("The build fails these checks", session.lock.faults)
        replies, saved = [], {reply.request.claim.digest: reply for reply in given}
        for state in session.asked:
            if folder:
                _show_package(session, state, folder)
            else:
                _show_image(session, state)
            replies += _ask(session, state, saved.get(state.claim.digest))
        return replies


def _show_image(session: "SigningSession", state: "RequestState") -> None:
    final = next(final for final in session.lock.finals if final.slot == state.request.slot)
    image, build = final.image, session.project.build
    heading(f"Slot {final.slot}: {final.label}")
    if state.shown_because:
        say(f"  {state.shown_because}")
    say(f"  Open {build / image.file} ({image.width}×{image.height} pixels at {image.um_per_px:g} µm/px)")
    if final.overlays:
        say(f"  Without overlays: {build / final.overlays[0].original}")
    for name, mask in final.masks.items():
        say(f"  Its mask {name}, which ships and which you sign too: {build / mask.file}")


def _show_package(session: "SigningSession", state: "RequestState", folder: Path) -> None:
    from sgh_build.gates.definition import AUTHORITY
    from sgh_build.gates.ledger import describe_record
    from sgh_build.study.shipping.names import CARD_PAGE

    heading(f"These files will ship. Open them in {folder}")
    for subject in state.request.claim.subject:
        say(f"  {subject.digest.sha256[:16]}  {subject.name}")
    if session.lock.card:
        say(f"Read the card, which the recipient reads first: {next(folder.rglob(CARD_PAGE))}")
    if session.gate.name == AUTHORITY:
        print_list("Signed so far", list(describe_record(session.report, session.ledger)))


def _rejection_lines(session: "SigningSession", state: "RequestState") -> Iterator[str]:
    from sgh_build.gates.rejected_images import rejected_image

    liftable = state.liftable_by(session.person)
    for block in state.standing_blocks:
        yield block.description
        pixels = block.rejection.answer.claim.pixels
        if (
            block.reach == "twin"
            and pixels
            and (file := rejected_image(session.project, session.lock, pixels))
        ):
            yield f"Open the rejected image beside it: {file}"
        if block not in liftable:
            yield f"Your approval would not lift this. {block.way_out}"
        elif block.rejection.person == session.person:
            yield "Your approval lifts this rejection."
        else:
            name = block.rejection.signer.name
            yield f"{name} has no valid key, so your approval and one other person's lift this rejection."


def _earlier_lines(session: "SigningSession", state: "RequestState") -> Iterator[str]:
    from sgh_build.gates.release import can_be_shown

    for checked in state.latest_approvals:
        if checked.person != session.person:
            continue
        if checked.answer.reservation:
            yield f"To keep its reservation, give --reservation again: {checked.answer.reservation}"
        if not can_be_shown(checked, session.lock):
            yield "It counts, but the receipt cannot show it, since its statement holds private words."


def _ask(session: "SigningSession", state: "RequestState", reply: "Reply | None") -> list["Reply"]:
    """Show a request's findings, evidence and question. Return any `reply` given, or else ask for one.

    The result is empty if the request is skipped.
    """
    from sgh_build.gates.release import release_evidence
    from sgh_build.gates.signing import Reply

    request = state.request
    print_list(
        "You sign for these findings",
        [f"{topic}: {finding}" for topic, finding in request.claim.asked.findings.items()],
    )
    print_list("Evidence", [*request.evidence, *release_evidence(state, session.lock)])
    print_list("Your earlier approval, which a new answer replaces", list(_earlier_lines(session, state)))
    print_list("Rejected", list(_rejection_lines(session, state)))
    heading(request.gate.question)
    if reply:
        say(f"  Your answer: {reply.decision}" + (f", with the note: {reply.note}" if reply.note else ""))
        if reply.reservation:
            say(f"  Your reservation, which the recipient will read: {reply.reservation}")
        if reply.decision == "reject" and not reply.note.strip():
            return [Reply(request, "reject", click.prompt("Note, saying why"))]
        return [reply]
    choices = click.Choice(["approve", "reject", "skip"], case_sensitive=False)
    decision = click.prompt("Type approve, reject or skip", type=choices, show_choices=False)
    if decision == "skip":
        return []
    if decision == "reject":
        return [Reply(request, "reject", click.prompt("Note, saying why"))]
    return [Reply(request, "approve", click.prompt("Note, if any", default="", show_default=False))]
