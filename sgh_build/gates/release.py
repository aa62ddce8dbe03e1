"""What outsiders are told of the approvals: by the release's statement, and by the package itself.

A statement is shown to outsiders unless it could give something away. One of the first version names the
project and holds its signer's note, and one that was signed before labels were withheld names its label. The
release vouches for those, and names the others by digest.
"""

from collections.abc import Iterator
from datetime import datetime

from sgh_build.base.text import counted
from sgh_build.gates.ledger import CheckedStatement, Ledger
from sgh_build.gates.state import RequestState, request_states
from sgh_build.gates.statement import GateTerms, Release, VouchedApproval
from sgh_build.study.records.image_review import GateReview, ImageReview, Reservation
from sgh_build.study.records.lock import Lock


def ships_labels(lock: Lock) -> bool:
    return "label" in lock.manifest.package.columns.values()


def can_be_shown(checked: CheckedStatement, lock: Lock) -> bool:
    """Return whether a statement may go into the receipt of this build's package."""
    return checked.answer.has_annex and (ships_labels(lock) or not checked.answer.shows_label)


def shown_approvals(authority: RequestState, lock: Lock) -> list[CheckedStatement]:
    """Return the approvals that the release rests on and that outsiders may read, in the order of digests."""
    approvals = {checked.digest: checked for state in authority.others for checked in state.latest_approvals}
    return [checked for _, checked in sorted(approvals.items()) if can_be_shown(checked, lock)]


def release_of(authority: RequestState, lock: Lock) -> Release:
    """Return what an answer at `package-authority` tells outsiders, given that gate's state."""
    gates = {state.request.gate.name: state.request.gate for state in (*authority.others, authority)}
    vouched = [
        VouchedApproval(gate=checked.answer.gate, pixels=pixels, reservation=checked.answer.reservation)
        for state in authority.others
        for checked in state.latest_approvals
        if (pixels := state.claim.pixels) and not can_be_shown(checked, lock)
    ]
    return Release(
        gates={
            name: GateTerms(**gate.model_dump(include=set(GateTerms.model_fields)))
            for name, gate in gates.items()
        },
        rests_on=[checked.digest for checked in shown_approvals(authority, lock)],
        # Sorted, since the order of the slots tells of rank and category.
        vouches_for=sorted(vouched, key=lambda approval: (approval.gate, approval.pixels)),
    )


def release_evidence(state: RequestState, lock: Lock) -> Iterator[str]:
    """Yield what the signer of a release should know about its receipt. Nothing for another gate."""
    if state.others and (vouched := release_of(state, lock).vouches_for):
        yield (
            f"The receipt cannot show {counted(len(vouched), 'approval')}, whose statements hold private "
            "words. It will say that you alone vouch for them, unless their signers sign again first."
        )


def image_review(lock: Lock, ledger: Ledger, now: datetime) -> ImageReview:
    """Return how a build's images were reviewed, and the reservations of the approvals that count.

    The result names nobody, and depends on no package gate, so the files that those gates sign can be made
    from it.
    """
    by_gate: dict[str, list[RequestState]] = {}
    for state in request_states(lock, ledger, now, images_only=True):
        by_gate.setdefault(state.request.gate.name, []).append(state)
    reservations = {
        (pixels, gate, checked.answer.reservation)
        for gate, states in by_gate.items()
        for state in states
        for checked in state.latest_approvals
        if checked.answer.reservation and (pixels := state.claim.pixels)
    }
    return ImageReview(
        people=len({person for states in by_gate.values() for state in states for person in state.persons}),
        gates=[
            GateReview(
                gate=gate,
                question=states[0].request.gate.question,
                signers=states[0].request.gate.signers,
                people=len({person for state in states for person in state.persons}),
                approved=sum(state.is_signed for state in states),
            )
            for gate, states in by_gate.items()
            if not states[0].request.gate.dropped
        ],
        reservations=[
            Reservation(pixels=pixels, gate=gate, text=text) for pixels, gate, text in sorted(reservations)
        ],
    )
