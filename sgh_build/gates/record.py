"""What is on record, as the signer of a package is told it at a terminal and on the review page."""

from collections.abc import Iterator

from sgh_build.gates.gate import EXCEPTION
from sgh_build.gates.report import GateReport
from sgh_build.gates.state import Ledger


def on_record(report: GateReport, ledger: Ledger) -> Iterator[str]:
    """Who approved each gate, then every rejection, exception and signature that was set aside."""
    for state in report.gates:
        for signer in state.approvers:
            yield f"{state.gate.name} was approved by {signer.name} ({signer.fingerprint})."
    for answer in (it.statement.predicate for it in ledger.statements):
        if answer.decision == "reject":
            yield f"{answer.asked.gate} was rejected by {answer.signer}: {answer.note}"
        elif answer.asked.gate == EXCEPTION:
            yield f"An exception to a protocol's clause was made by {answer.signer}: {answer.note}"
    yield from (f"Set aside: {fault}" for fault in report.set_aside)
