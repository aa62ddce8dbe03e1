"""The state of all gates, from a lock and checked statements. No file, clock or program is used."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from sgh_build.base.text import counted
from sgh_build.gates.definition import AUTHORITY, Gate, gates_of, in_signing_order
from sgh_build.gates.ledger import CheckedStatement, Ledger
from sgh_build.gates.rejections import BlockingRejection, Rejections
from sgh_build.gates.requests import Request, blind_evidence, obstacles, requests_of
from sgh_build.gates.result import Fault, GateReport, GateState, ItemState, Signer, State
from sgh_build.gates.statement import Claim
from sgh_build.study.manifest import Manifest
from sgh_build.study.records.lock import Lock

# JOINED: Where each request stands, given the statements about it.
#
# - An approval counts for exactly the claim that was signed, and only with a key that is in no doubt.
# - Nothing is signed while a rejection stands.
# - Each person counts once, however many names and keys they have.
# - The release has to follow every statement that bears on the other requests.

_TOPICS = {"um_per_px": "the scale", "label": "the label", "question": "the question"}


@dataclass(frozen=True)
class RequestState:
    request: Request
    statements: Sequence[CheckedStatement]
    """The project's own on the request's gate and pixels, whatever else they claim."""
    blocks: Sequence[BlockingRejection]
    """Every rejection that reaches it, lifted or not."""
    must_follow: frozenset[str] = frozenset()
    """The statements that an approval has to come after."""
    barred: frozenset[str] = frozenset()
    """The people who approved a gate that this one needs other people for."""

    @cached_property
    def answering(self) -> list[CheckedStatement]:
        """The approvals of this very claim, whether they count or not."""
        return [checked for checked in self.statements if checked.approves and checked.answers(self.claim)]

    @cached_property
    def approvals(self) -> list[CheckedStatement]:
        return [approval for approval in self.answering if not self.why_void(approval)]

    @property
    def relevant(self) -> list[CheckedStatement]:
        return [*self.answering, *(block.rejection for block in self.blocks)]

    @cached_property
    def standing_blocks(self) -> list[BlockingRejection]:
        return [block for block in self.blocks if block.stands]

    @property
    def claim(self) -> Claim:
        return self.request.claim

    @property
    def persons(self) -> set[str]:
        return {approval.person for approval in self.approvals}

    @property
    def is_signed(self) -> bool:
        return not self.standing_blocks and len(self.persons) >= self.request.gate.signers

    @property
    def is_asked(self) -> bool:
        """A gate that the manifest has dropped is asked only where a rejection stands."""
        return not self.request.gate.dropped or bool(self.standing_blocks)

    def is_open_to(self, person: str) -> bool:
        """Whether an approval by this person could count, or could lift a rejection."""
        return bool(self.liftable_by(person)) or not (self.request.gate.dropped or person in self.barred)

    def liftable_by(self, person: str) -> list[BlockingRejection]:
        """The standing rejections that this person's approval would lift, or help to."""
        return [
            block
            for block in self.standing_blocks
            if block.is_open_to(person) and all(approval.person != person for approval in block.lifting)
        ]

    def why_void(self, approval: CheckedStatement) -> str:
        """Why an approval on this gate and these pixels does not count. Empty if it does."""
        name = approval.signer.name
        if not approval.answers(self.claim):
            return f"{', '.join(_changes(approval.answer.claim, self.claim))} changed since {name} signed"
        if approval.doubt:
            return approval.doubt.problem
        if approval.person in self.barred:
            others = " or ".join(self.request.gate.different_from)
            return f"{name} also approved {others}, and this gate takes someone else"
        if not self.must_follow <= approval.answer.after:
            return f"other statements were added since {name} signed"
        return ""

    def item(self, ledger: Ledger) -> ItemState:
        state, why = self._state()
        return ItemState(
            slot=self.request.slot,
            state=state,
            why=why,
            approvals=[approval.signature for approval in self.approvals],
            rejections=[block.reported(ledger.signers) for block in self.standing_blocks],
            notes=[]
            if self.is_signed
            else [note for note in ledger.notes if note.question == self.claim.digest],
        )

    def _state(self) -> tuple[State, str]:
        if self.is_signed:
            return "signed", ""
        if self.standing_blocks:
            return "rejected", " ".join("; ".join(block.told for block in self.standing_blocks).split())
        lapsed = [it for it in self.statements if it.approves and it.person not in self.persons]
        if lapsed:
            return "stale", "; ".join(sorted({self.why_void(approval) for approval in _latest(lapsed)})) + "."
        needed = self.request.gate.signers
        if self.persons:
            return "open", f"{len(self.persons)} of {counted(needed, 'signer')} approved."
        return "open", "nobody has signed."


def standings(lock: Lock, ledger: Ledger, now: datetime) -> list[RequestState]:
    """One for each request, in the order of signing. Some may be of gates that the manifest has dropped."""
    own = [checked for checked in ledger.statements if checked.answer.project == lock.manifest.name]
    by_matter = defaultdict(list)
    for checked in own:
        by_matter[checked.answer.claim.matter].append(checked)
    rejections = Rejections(lock, ledger, now)
    requests = requests_of(
        lock,
        ledger.blind,
        signed=[checked.answer for checked in own],
        dropped=rejections.dropped_gates(list(gates_of(lock.manifest))),
    )
    alone = [
        RequestState(request, by_matter[request.claim.matter], list(rejections.blocks(request.claim)))
        for request in requests
    ]
    approvers: defaultdict[str, set[str]] = defaultdict(set)
    before_release: set[str] = set()
    for standing in alone:
        approvers[standing.request.gate.name] |= standing.persons
        if standing.request.gate.name != AUTHORITY:
            before_release |= {checked.digest for checked in standing.relevant}
    return [
        replace(
            standing,
            must_follow=frozenset(before_release if standing.request.gate.name == AUTHORITY else ()),
            barred=frozenset().union(*(approvers[gate] for gate in standing.request.gate.different_from)),
        )
        for standing in alone
    ]


def shortfalls(found: Sequence[RequestState], digests: Collection[str]) -> Iterator[str]:
    """What more is needed, wherever one of these statements approves and yet does not do its part."""
    for standing in found:
        place = standing.request.place
        for approval in _latest([checked for checked in standing.answering if checked.digest in digests]):
            if why := standing.why_void(approval):
                again = (
                    ""
                    if approval.person in standing.barred
                    else " It must be signed again, on a new page or with `sign`."
                )
                yield f"{place}: the approval does not count, because {why}.{again}"
            for block in standing.standing_blocks:
                if approval.digest not in block.rejection.answer.after:
                    yield f"{place}: {block.why_not_lifted(approval)}"


def _latest(statements: Sequence[CheckedStatement]) -> Iterator[CheckedStatement]:
    return (
        checked
        for checked in statements
        if not any(
            checked.digest in later.answer.after for later in statements if later.person == checked.person
        )
    )


def _changes(old: Claim, new: Claim) -> Iterator[str]:
    if old.subject != new.subject:
        yield "the files"
    yield from (topic for key, topic in _TOPICS.items() if getattr(old.asked, key) != getattr(new.asked, key))
    before, now = old.asked.findings, new.asked.findings
    yield from (f"'{topic}'" for topic in now | before if before.get(topic) != now.get(topic))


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
    asked: Sequence[RequestState],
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


def _counted_twice(found: Sequence[RequestState]) -> Iterator[Fault]:
    """Where a threshold would be met, if only one person's names or keys counted as several people."""
    for standing in found:
        signers, needed = {it.signer for it in standing.approvals}, standing.request.gate.signers
        if len(standing.persons) < needed <= len(signers):
            ((person, _),) = Counter(it.person for it in standing.approvals).most_common(1)
            own = [it for it in standing.approvals if it.person == person]
            names = " and ".join(f"{it.signer.name} ({it.signer.fingerprint})" for it in own)
            problem = f"{names} share a name or a key, so they are one person. It takes {needed} people."
            yield Fault(path=own[-1].path, problem=problem)


def _lifted_by_others(found: Sequence[RequestState]) -> Iterator[str]:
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
