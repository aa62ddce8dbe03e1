"""What `sign` shows and asks at the terminal."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.cli.common import heading, say

if TYPE_CHECKING:
    from sgh_build.gates.signing import Reply, SigningSession
    from sgh_build.gates.state import RequestState


def print_list(title: str, lines: Sequence[object]) -> None:
    if lines:
        heading(title)
    for line in lines:
        say(f"  {line}")


def interview(session: "SigningSession", given: Sequence["Reply"]) -> list["Reply"]:
    """Show all that is asked, and take each answer from `given` or else from the keyboard."""
    from sgh_build.package.identifiers import refuse_leaks
    from sgh_build.package.writing import preview

    gate = session.gate
    with ExitStack() as stack:
        folder = None
        if gate.signed_for == "package":
            refuse_leaks(session.project, session.lock)
            folder = stack.enter_context(preview(session.project, session.lock))
        say(f"{gate.name} of {session.lock.manifest.name}, as {session.signer.name}", "bold")
        say(f"Who should answer: {gate.who}\nWhat to look at: {gate.look_at}")
        print_list("The build fails these checks", session.lock.faults)
        replies = []
        for standing in session.asked:
            if folder:
                _show_package(session, standing, folder)
            else:
                _show_image(session, standing)
            replies += _ask(session, standing, given)
        return replies


def _show_image(session: "SigningSession", standing: "RequestState") -> None:
    final = next(it for it in session.lock.finals if it.slot == standing.request.slot)
    image, build = final.image, session.project.build
    heading(f"Slot {final.slot}: {final.label}")
    say(f"  Open {build / image.file} ({image.width}×{image.height} pixels at {image.um_per_px:g} µm/px)")
    if final.overlays:
        say(f"  Without overlays: {build / final.overlays[0].original}")


def _show_package(session: "SigningSession", standing: "RequestState", folder: Path) -> None:
    from sgh_build.gates.definition import AUTHORITY
    from sgh_build.gates.ledger import on_record

    heading(f"These files will ship. Open them in {folder}")
    for subject in standing.request.claim.subject:
        say(f"  {subject.digest.sha256[:16]}  {subject.name}")
    if session.gate.name == AUTHORITY:
        print_list("Signed so far", list(on_record(session.report, session.ledger)))


def _rejections(session: "SigningSession", standing: "RequestState") -> Iterator[str]:
    from sgh_build.gates.rejected_images import rejected_image

    liftable = standing.liftable_by(session.person)
    for block in standing.standing_blocks:
        yield block.told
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


def _ask(session: "SigningSession", standing: "RequestState", given: Sequence["Reply"]) -> list["Reply"]:
    from sgh_build.gates.signing import Reply

    request = standing.request
    print_list(
        "You sign for these findings",
        [f"{topic}: {it}" for topic, it in request.claim.asked.findings.items()],
    )
    print_list("Evidence", request.evidence)
    print_list("Rejected", list(_rejections(session, standing)))
    heading(request.gate.question)
    if reply := next((it for it in given if it.request.claim.digest == request.claim.digest), None):
        say(f"  Your answer: {reply.decision}" + (f", with the note: {reply.note}" if reply.note else ""))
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
