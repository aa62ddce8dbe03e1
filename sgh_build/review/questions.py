"""The gates and questions of a page, from the same requests and drafts that `sign` uses."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from sgh_build.files.digests import digest_json
from sgh_build.gates.findings import image_evidence
from sgh_build.gates.gate import AUTHORITY, namespace
from sgh_build.gates.record import on_record
from sgh_build.gates.report import GateReport
from sgh_build.gates.requests import requests_of
from sgh_build.gates.signing import Reply, before_release, draft
from sgh_build.gates.state import Ledger, standings
from sgh_build.gates.statement import Statement
from sgh_build.records.lock import Lock
from sgh_build.release.contents import contents_of
from sgh_build.release.shipment import finals_by_name, shipment_of
from sgh_build.review.model import Package, PageGate, Question

_NO_TIME = datetime.fromtimestamp(0, UTC)


def gates_on_page(report: GateReport, ledger: Ledger, chosen: Sequence[str]) -> list[PageGate]:
    return [
        PageGate(
            **dict(state.gate),
            namespace=namespace(state.gate.name),
            is_last=state.gate.name == AUTHORITY,
            waits_for=state.obstacles
            or (before_release(report, ledger) if state.gate.name == AUTHORITY else []),
        )
        for state in report.gates
        if state.gate.name in chosen
    ]


def questions_on_page(lock: Lock, ledger: Ledger, gates: Sequence[PageGate]) -> Iterator[Question]:
    ready = {gate.name for gate in gates if not gate.waits_for}
    # What every gate of an image shares is shown once, with the image.
    shared = {final.slot: set(image_evidence(final)) for final in lock.finals}
    for standing in standings(requests_of(lock, ledger.blind), ledger.statements):
        request = standing.request
        if request.gate.name in ready:
            # The page fills in these four, and signs the rest as it is.
            drafted = draft(
                Reply(request, "reject"), signer="nobody", time=_NO_TIME, earlier=ledger.statements
            )
            statement = Statement.model_validate_json(drafted)
            yield Question(
                id=_question_id(statement),
                gate=request.gate.name,
                standing=standing.item,
                statement=statement,
                evidence=[it for it in request.evidence if it not in shared.get(request.slot or 0, ())],
            )


def _question_id(statement: Statement) -> str:
    """The release is asked anew after every statement, since an earlier answer to it could not count."""
    claim = statement.claim
    is_last = claim.asked.gate == AUTHORITY
    return digest_json([claim.digest, *statement.predicate.after]) if is_last else claim.digest


def package_on_page(lock: Lock, report: GateReport, ledger: Ledger) -> Package:
    return Package(
        images={name: final.slot for name, final in finals_by_name(lock).items()},
        texts={name: data.decode() for name, data in shipment_of(contents_of(lock)).texts.items()},
        record=list(on_record(report, ledger)),
    )
