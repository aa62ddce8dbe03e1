"""The state of all gates, from a lock and checked statements. No file, clock or program is used."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from sgh_build.gates.gate import Gate, gates_of, in_signing_order
from sgh_build.gates.ledger import Ledger
from sgh_build.gates.report import Fault, GateReport, GateState, Signer, State
from sgh_build.gates.requests import blind_evidence, obstacles
from sgh_build.gates.standing import Standing, standings
from sgh_build.manifest.model import Manifest
from sgh_build.records.lock import Lock
from sgh_build.values import counted

_WORST_FIRST: tuple[State, ...] = ("rejected", "stale", "open", "signed")


def judge(manifest: Manifest, lock: Lock | None, ledger: Ledger, now: datetime) -> GateReport:
    found = standings(lock, ledger, now) if lock else []
    asked = [standing for standing in found if standing.is_asked]
    known = gates_of(manifest) | {standing.request.gate.name: standing.request.gate for standing in asked}
    gates = [
        _gate_state(gate, asked, manifest, lock, ledger, now) for gate in in_signing_order(known.values())
    ]
    relied_on = {
        checked.digest for standing in found if not standing.is_signed for checked in standing.answering
    }
    faults = [*ledger.faults, *deletions(ledger), *_counted_twice(found)]
    set_aside: list[Fault] = []
    for checked in ledger.statements:
        if checked.doubt and checked.approves:
            fault = Fault(path=checked.path, problem=f"{checked.doubt.problem}, so it cannot approve.")
            (faults if checked.digest in relied_on else set_aside).append(fault)
    approvals = [approval for standing in found for approval in standing.approvals]
    signers = {approval.signer for approval in approvals}
    signers |= {block.rejection.signer for standing in found for block in standing.standing_blocks}
    report = GateReport(
        all_signed=not faults and all(gate.state == "signed" for gate in gates),
        summary="",
        keys_from=ledger.keys_from,
        built=lock is not None,
        gates=gates,
        signers=sorted(signers, key=lambda signer: (signer.name, signer.fingerprint)),
        people=len({approval.person for approval in approvals}),
        lifted_by_others=list(dict.fromkeys(_lifted_by_others(found))),
        faults=faults,
        set_aside=set_aside,
    )
    return report.model_copy(update={"summary": _summary(report, ledger)})


def deletions(ledger: Ledger) -> Iterator[Fault]:
    for checked in ledger.statements:
        for digest in sorted(checked.answer.after - ledger.present):
            problem = (
                f"it follows the statement {digest[:16]}, which was deleted or altered. Restore that one."
            )
            yield Fault(path=checked.path, problem=problem)


def _gate_state(
    gate: Gate,
    asked: Sequence[Standing],
    manifest: Manifest,
    lock: Lock | None,
    ledger: Ledger,
    now: datetime,
) -> GateState:
    items = [standing.item(ledger) for standing in asked if standing.request.gate.name == gate.name]
    states: list[State] = [item.state for item in items]
    # What was signed for an older build holds, though nothing more can be.
    mend = obstacles(gate, manifest, None if set(states) == {"signed"} else lock)
    if mend or not items:
        states.append("open")
    may_sign = (
        Signer(name=listed.names, fingerprint=listed.key.fingerprint)
        for listed in ledger.signers.valid_for(gate.name, now)
    )
    return GateState(
        gate=gate,
        state=min(states, key=_WORST_FIRST.index),
        items=items,
        obstacles=mend,
        may_sign=list(dict.fromkeys(may_sign)),
        evidence=blind_evidence(gate, lock, ledger.blind),
    )


def _counted_twice(found: Sequence[Standing]) -> Iterator[Fault]:
    """Where a threshold would be met, if only one person's names or keys counted as several people."""
    for standing in found:
        signers, needed = {it.signer for it in standing.approvals}, standing.request.gate.signers
        if len(standing.persons) < needed <= len(signers):
            ((person, _),) = Counter(it.person for it in standing.approvals).most_common(1)
            own = [it for it in standing.approvals if it.person == person]
            names = " and ".join(f"{it.signer.name} ({it.signer.fingerprint})" for it in own)
            problem = f"{names} share a name or a key, so they are one person. It takes {needed} people."
            yield Fault(path=own[-1].path, problem=problem)


def _lifted_by_others(found: Sequence[Standing]) -> Iterator[str]:
    for standing in found:
        for block in standing.blocks:
            if others := " and ".join(block.lifted_by_others):
                name, gate = block.rejection.signer.name, standing.request.gate.name
                yield f"a rejection by {name} at {gate} was lifted by {others}"


def _summary(report: GateReport, ledger: Ledger) -> str:
    counts = Counter(gate.state for gate in report.gates)
    parts = [f"{counts['signed']} of {len(report.gates)} gates signed"]
    parts += [f"{counts[state]} {state}" for state in _WORST_FIRST[:-1] if counts[state]]
    parts += [counted(len(report.faults), "signature fault")] if report.faults else []
    parts += [f"{counted(len(report.set_aside), 'signature')} set aside"] if report.set_aside else []
    clauses = [", ".join(parts)]
    if ledger.statements or ledger.faults:
        clauses.append(f"keys from the {ledger.keys_from}'s own list")
    if report.people:
        clauses.append(f"signed by {counted(report.people, 'person', 'people')}")
    return "; ".join([*clauses, *report.lifted_by_others])
