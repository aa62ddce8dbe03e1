"""The state of all gates, from requests and checked statements. No file, clock or program is used."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sgh_build.gates.blind import BlindScore
from sgh_build.gates.gate import AUTHORITY, Gate, gates_of
from sgh_build.gates.report import Fault, GateReport, GateState, Signer, State
from sgh_build.gates.requests import Request, blind_evidence, obstacles, requests_of
from sgh_build.gates.signers import Signers
from sgh_build.gates.standing import Checked, Standing
from sgh_build.manifest.model import Manifest
from sgh_build.records.lock import Lock
from sgh_build.values import counted

_WORST_FIRST: tuple[State, ...] = ("rejected", "stale", "open", "signed")


@dataclass(frozen=True)
class Ledger:
    """What a project's `gates/` holds, with each signature checked."""

    signers: Signers
    keys_from: Literal["author", "auditor"]
    statements: Sequence[Checked]
    faults: Sequence[Fault]
    """Statements that are damaged, moved or by unlisted keys."""
    present: frozenset[str]
    """The digest of every statement's file, sound or not."""
    blind: Sequence[BlindScore] = ()


def standings(requests: Sequence[Request], statements: Sequence[Checked]) -> list[Standing]:
    """The release has to follow every statement that bears on the other requests."""
    by_matter = defaultdict(list)
    for checked in statements:
        by_matter[checked.statement.claim.matter].append(checked)
    others = [Standing(it, by_matter[it.claim.matter]) for it in requests if it.gate.name != AUTHORITY]
    earlier = frozenset(checked.digest for standing in others for checked in standing.relevant)
    last = [Standing(it, by_matter[it.claim.matter], earlier) for it in requests if it.gate.name == AUTHORITY]
    return [*others, *last]


def judge(manifest: Manifest, lock: Lock | None, ledger: Ledger, now: datetime) -> GateReport:
    signed = [checked.statement for checked in ledger.statements]
    found = standings(requests_of(lock, (), signed) if lock else [], ledger.statements)
    gates = [
        _gate_state(
            gate,
            found,
            obstacles(gate, manifest, None if _is_signed(gate, found) else lock),
            _may_sign(gate, ledger.signers, now),
            blind_evidence(gate, lock, ledger.blind),
        )
        for gate in gates_of(manifest).values()
    ]
    relied_on = {it.digest for standing in found if not standing.is_signed for it in standing.relevant}
    faults = [*ledger.faults, *deletions(ledger), *_counted_twice(found)]
    set_aside: list[Fault] = []
    for checked in ledger.statements:
        if checked.doubt:
            fault = Fault(path=checked.path, problem=f"{checked.doubt.problem}, so it cannot approve.")
            (faults if checked.digest in relied_on else set_aside).append(fault)
    signers = {it.signer for standing in found for it in (*standing.approvals, *standing.rejections)}
    return GateReport(
        all_signed=not faults and all(gate.state == "signed" for gate in gates),
        summary=_summary(gates, ledger, len(faults), len(set_aside)),
        keys_from=ledger.keys_from,
        built=lock is not None,
        gates=gates,
        signers=sorted(signers, key=lambda signer: (signer.name, signer.fingerprint)),
        faults=faults,
        set_aside=set_aside,
    )


def _is_signed(gate: Gate, found: Sequence[Standing]) -> bool:
    own = [standing for standing in found if standing.request.gate.name == gate.name]
    return bool(own) and all(standing.is_signed for standing in own)


def _gate_state(
    gate: Gate, found: Sequence[Standing], mend: list[str], may_sign: list[Signer], evidence: list[str]
) -> GateState:
    items = [standing.item for standing in found if standing.request.gate.name == gate.name]
    states: list[State] = [item.state for item in items]
    if mend or not items:
        states.append("open")
    state = min(states, key=_WORST_FIRST.index)
    return GateState(
        gate=gate, state=state, items=items, obstacles=mend, may_sign=may_sign, evidence=evidence
    )


def _may_sign(gate: Gate, signers: Signers, now: datetime) -> list[Signer]:
    valid = (it for it in signers.listed if it.is_valid(now) and it.key.fingerprint not in signers.revoked)
    named = (Signer(name=it.names, fingerprint=it.key.fingerprint) for it in valid if it.may_sign(gate.name))
    return list(dict.fromkeys(named))


def deletions(ledger: Ledger) -> Iterator[Fault]:
    for checked in ledger.statements:
        for digest in sorted(checked.after - ledger.present):
            problem = (
                f"it follows the statement {digest[:16]}, which was deleted or altered. Restore that one."
            )
            yield Fault(path=checked.path, problem=problem)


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


def _summary(gates: Sequence[GateState], ledger: Ledger, faults: int, set_aside: int) -> str:
    counts = Counter(gate.state for gate in gates)
    parts = [f"{counts['signed']} of {len(gates)} gates signed"]
    parts += [f"{counts[state]} {state}" for state in _WORST_FIRST[:-1] if counts[state]]
    parts += [counted(faults, "signature fault")] if faults else []
    parts += [f"{counted(set_aside, 'signature')} set aside"] if set_aside else []
    has_keys = ledger.statements or ledger.faults
    return ", ".join(parts) + (f"; keys from the {ledger.keys_from}'s own list" if has_keys else "")
