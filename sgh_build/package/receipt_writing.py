"""Putting a signed build's receipt together, and writing it beside the zip."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from sgh_build.base.errors import GatesOpen
from sgh_build.base.files.checksums import digest_bytes, digest_file
from sgh_build.base.files.reading import check_size
from sgh_build.base.files.writing import set_aside, write_atomic
from sgh_build.base.project import Project
from sgh_build.base.version import __version__
from sgh_build.commands.verify.result import Audit
from sgh_build.gates.definition import AUTHORITY, namespace
from sgh_build.gates.draws import Role
from sgh_build.gates.ledger import CheckedStatement, Ledger
from sgh_build.gates.release import shown_approvals
from sgh_build.gates.sampling import RecordedDraw
from sgh_build.gates.signers import Signers
from sgh_build.gates.state import RequestState, request_states, samples_of
from sgh_build.gates.statement import sittings_of
from sgh_build.gates.verification import ledger_for
from sgh_build.package.identifiers import refuse_leaking_reservations
from sgh_build.package.receipt import (
    MAX_BYTES,
    ClaimedAudit,
    DrawOpenings,
    Receipt,
    ReceiptEntry,
    receipt_path,
)
from sgh_build.study.records.lock import Lock, record_bytes


def receipt_of(
    project: Project,
    lock: Lock,
    audit: Audit,
    ledger: Ledger | None = None,
    states: Sequence[RequestState] = (),
) -> bytes:
    """Return the receipt of a build that has passed `audit`, and whose gates are all signed.

    The `ledger` is read, and its `request_states` are found, unless the caller has just done so.
    Raises `CheckFailed` if a reservation holds an identifier, and `GatesOpen` if a gate is signed no longer.
    """
    now = datetime.now(UTC)
    ledger = ledger or ledger_for(project, lock, now)
    states = states or request_states(lock, ledger, now)
    refuse_leaking_reservations(project, lock, states)
    authority = next(state for state in states if state.request.gate.name == AUTHORITY)
    samples = samples_of(states).values()
    if any(sample.draw_is_due for sample in samples) or not all(
        state.is_signed or state.is_spared for state in states
    ):
        raise GatesOpen("No package was written: an approval has just ceased to count. Run: sgh-build gates")
    releases = sorted(authority.latest_approvals, key=lambda checked: checked.digest)
    draws = [pair for sample in samples for pair in sample.relied_on]
    statements = [*releases, *(draw.statement for draw, _ in draws), *shown_approvals(authority, lock)]
    receipt = Receipt(
        keys=_key_lines(statements, ledger.signers),
        audit=ClaimedAudit(
            version=__version__,
            depth=audit.depth,
            checked={kind: dict(counts) for kind, counts in audit.checked.items()},
            lifted_by_others=audit.gates.lifted_by_others if audit.gates else [],
        ),
        statements=[
            ReceiptEntry(
                statement=checked.signed.draft.statement.decode(),
                signature=None
                if checked.signed.sitting
                else checked.signed.signature.decode(errors="replace"),
            )
            for checked in statements
        ],
        sittings=sittings_of(checked.signed for checked in statements),
        openings={draw.statement.digest: _openings(draw, size, lock) for draw, size in draws},
    )
    data = record_bytes(receipt)
    check_size(len(data), "The receipt", limit=MAX_BYTES)
    return data


def write_receipt(project: Project, package: Path, receipt: bytes) -> Path:
    """Write a receipt beside its zip, and return its path. A different file of that name is set aside."""
    path = receipt_path(package)
    if path.exists() and digest_file(path) != digest_bytes(receipt):
        set_aside(project, path, path.name)
    write_atomic(path, receipt)
    return path


def _openings(draw: RecordedDraw, size: int, lock: Lock) -> DrawOpenings:
    pixels = {final.slot: final.image.pixel_sha256 for final in lock.finals}

    def opened(slots: Iterable[int], role: Role) -> dict[str, str]:
        # Sorted, since the order of the slots tells of rank and category.
        return dict(sorted((pixels[slot], draw.members[slot].opening(draw.secret, role)) for slot in slots))

    return DrawOpenings(
        members=opened(draw.members, "members"), pool=opened(filter(None, draw.slots[:size]), "pool")
    )


def _key_lines(statements: Sequence[CheckedStatement], signers: Signers) -> list[str]:
    """Return an `allowed_signers` line for each key that signed, with just the gates that it signed."""
    keys = {line.key.fingerprint: line.key for line in signers.listed}
    namespaces: dict[tuple[str, str], set[str]] = {}
    for checked in statements:
        signer = checked.signer.name, checked.signer.fingerprint
        namespaces.setdefault(signer, set()).add(namespace(checked.answer.gate))
    return [
        f'{name} namespaces="{",".join(sorted(own))}" {keys[fingerprint]}'
        for (name, fingerprint), own in sorted(namespaces.items())
    ]
