"""What outsiders are told of the approvals: by the release's statement, and so by the receipt.

A statement is shown to outsiders unless it could give something away. One of the first version names the
project and holds its signer's note, and one that was signed before labels were withheld names its label. The
release vouches for those, and names the others by digest.

Where a sample stands for a set, only the drawn images' approvals are told. The others would point to the
images that came closest to a patient's tissue.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sgh_build.base.text import counted
from sgh_build.gates.definition import AUTHORITY
from sgh_build.gates.ledger import CheckedStatement
from sgh_build.gates.statement import GateTerms, Release, VouchedApproval
from sgh_build.study.records.lock import Lock

if TYPE_CHECKING:
    from sgh_build.gates.state import RequestState


def ships_labels(lock: Lock) -> bool:
    return "label" in lock.manifest.package.columns.values()


def can_be_shown(checked: CheckedStatement, lock: Lock) -> bool:
    """Return whether a statement may go into the receipt of this build's package."""
    return checked.answer.has_annex and (ships_labels(lock) or not checked.answer.shows_label)


def is_proof(checked: CheckedStatement, lock: Lock) -> bool:
    """Return whether a receipt can show an approval with all that ships: for an image, the label too."""
    lacks_label = checked.answer.claim.pixels and ships_labels(lock) and not checked.answer.shows_label
    return can_be_shown(checked, lock) and not lacks_label


def shown_approvals(authority: "RequestState", lock: Lock) -> list[CheckedStatement]:
    """Return the approvals that the release rests on and that outsiders may read, in the order of digests."""
    approvals = {checked.digest: checked for state in authority.others for checked in _told(state)}
    return [checked for _, checked in sorted(approvals.items()) if can_be_shown(checked, lock)]


def release_of(authority: "RequestState", lock: Lock) -> Release:
    """Return what an answer at `package-authority` tells outsiders, given that gate's state."""
    gates = {state.request.gate.name: state.request.gate for state in (*authority.others, authority)}
    vouched = [
        VouchedApproval(gate=checked.answer.gate, pixels=pixels, reservation=checked.answer.reservation)
        for state in authority.others
        for checked in _told(state)
        if (pixels := state.claim.pixels) and not can_be_shown(checked, lock)
    ]
    samples = {state.request.gate.name: state.sample for state in authority.others if state.sample}
    return Release(
        samples=[released for sample in samples.values() if (released := sample.released())],
        gates={
            name: GateTerms(**gate.model_dump(include=set(GateTerms.model_fields)))
            for name, gate in gates.items()
        },
        rests_on=[checked.digest for checked in shown_approvals(authority, lock)],
        # Sorted, since the order of the slots tells of rank and category.
        vouches_for=sorted(
            vouched, key=lambda approval: (approval.gate, approval.pixels, approval.reservation)
        ),
    )


def release_evidence(state: "RequestState", lock: Lock) -> Iterator[str]:
    """Yield what the signer of a release should know about its receipt. Nothing for another gate."""
    others = state.others if state.request.gate.name == AUTHORITY else ()
    if vouched := sum(not is_proof(checked, lock) for other in others for checked in _told(other)):
        yield (
            f"The receipt cannot prove {counted(vouched, 'approval')}, whose statements hold private words "
            "or lack the label. You alone vouch for them, and the recipient's check may be incomplete, "
            "unless their signers sign again first."
        )


def _told(state: "RequestState") -> list[CheckedStatement]:
    """Return the approvals of a request that outsiders are told of. A reservation is always told."""
    if not state.is_answered:
        return []
    is_untold = state.sample is not None and state.request.slot in state.sample.untold
    return [checked for checked in state.latest_approvals if checked.answer.reservation or not is_untold]
