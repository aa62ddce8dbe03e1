"""The gates and questions of a page, from the same offers that `sign` uses."""

from collections.abc import Iterator, Sequence

from sgh_build.gates.findings import image_evidence
from sgh_build.gates.gate import AUTHORITY, namespace
from sgh_build.gates.ledger import Ledger
from sgh_build.gates.offers import Offer
from sgh_build.gates.record import on_record
from sgh_build.gates.report import GateReport
from sgh_build.gates.signing import before_release
from sgh_build.records.lock import Lock
from sgh_build.release.contents import contents_of
from sgh_build.release.shipment import finals_by_name, shipment_of
from sgh_build.review.model import Package, PageGate, Question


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


def questions_on_page(lock: Lock, offered: Sequence[Offer], gates: Sequence[PageGate]) -> Iterator[Question]:
    ready = {gate.name for gate in gates if not gate.waits_for}
    # What every gate of an image shares is shown once, with the image.
    shared = {final.slot: set(image_evidence(final)) for final in lock.finals}
    for offer in offered:
        if offer.gate in ready:
            evidence = [line for line in offer.evidence if line not in shared.get(offer.slot or 0, ())]
            yield Question(**dict(offer) | {"evidence": evidence})


def package_on_page(lock: Lock, report: GateReport, ledger: Ledger) -> Package:
    return Package(
        images={name: final.slot for name, final in finals_by_name(lock).items()},
        texts={name: data.decode() for name, data in shipment_of(contents_of(lock)).texts.items()},
        record=list(on_record(report, ledger)),
    )
