"""What is on record, as the signer of a package is told it at a terminal and on the review page."""

from collections.abc import Iterator

from sgh_build.gates.gate import EXCEPTION
from sgh_build.gates.ledger import Ledger
from sgh_build.gates.report import GateReport, GateState, Signer
from sgh_build.values import counted


def on_record(report: GateReport, ledger: Ledger) -> Iterator[str]:
    """Who approved each gate, then every rejection, exception and signature that was set aside."""
    for state in report.gates:
        for signer in state.approvers:
            who = f"{signer.name} ({signer.fingerprint})"
            yield f"{state.gate.name} was approved by {who}{_extent(state, signer)}."
    blocked: dict[str, list[str]] = {}
    for item in (item for state in report.gates for item in state.items):
        for rejection in item.rejections:
            blocked.setdefault(rejection.digest, []).append(
                f"image {item.slot}" if item.slot else "the package"
            )
    for checked in ledger.statements:
        answer = checked.answer
        if not checked.approves:
            places = ", ".join(blocked.get(checked.digest, ()))
            effect = f"It still blocks {places}." if places else "It blocks nothing now."
            yield f"{answer.gate} was rejected by {answer.signer}. {effect} Their note: {answer.note}"
        elif answer.gate == EXCEPTION:
            yield f"An exception to a protocol's clause was made by {answer.signer}: {answer.note}"
    yield from (f"In its signer's absence, {line}." for line in report.lifted_by_others)
    yield from (f"Set aside: {fault}" for fault in report.set_aside)


def _extent(state: GateState, signer: Signer) -> str:
    if state.gate.signed_for == "package":
        return ""
    approved = sum(any(it.signer == signer for it in item.approvals) for item in state.items)
    return f" for {approved} of {counted(len(state.items), 'image')}"
