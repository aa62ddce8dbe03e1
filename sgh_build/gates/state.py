"""Which approvals count, and so whether each gate is signed.

The caller passes in the lock, a ledger of statements whose signatures are checked, and the time. This module
opens no project file, reads no clock and runs no program. It upholds these rules:

- An approval counts only for its own project, and for exactly the claim that was signed. A change of pixels,
  files, label, scale, question or findings makes it stale.
- An approval by a revoked or expired key does not count. It is a fault while its request is unsigned.
- A request is signed once as many different people approve as its gate needs. Each person counts once,
  however many names and keys they have.
- No request is signed while a rejection of it stands. `rejections` says when one does.
- Someone who approved a gate in `different_from` cannot approve this one.
- An approval of `package-authority` must list every approval and rejection of the other requests, so a
  statement that arrives later makes it stale. But for an audit, it must also rest on exactly the approvals
  that count now, since the receipt is made of them.
- A gate with a sample asks only about the finals that `sampling` names, and those that a rejection blocks.
- A package with a card or a sample states how the images were reviewed. So its gates wait for those of the
  images, and their claims change with the bound, or with a reservation on a card.
- A statement that another one follows must still be present. Its deletion is a fault.
- A gate has the worst state of its requests. With no request, or with an obstacle, it is not signed.
- `all_signed` holds only if every gate is signed and there is no fault.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import groupby
from operator import attrgetter

from sgh_build.base.text import counted, listed
from sgh_build.gates.bound import Verdict
from sgh_build.gates.close_calls import why_always_seen
from sgh_build.gates.definition import AUTHORITY, Gate, gates_of, in_signing_order, states_review
from sgh_build.gates.draws import ImageKey
from sgh_build.gates.ledger import CheckedStatement, Ledger
from sgh_build.gates.rejections import BlockingRejection, Rejections
from sgh_build.gates.release import release_of
from sgh_build.gates.requests import Request, blind_evidence, image_requests, obstacles, package_requests
from sgh_build.gates.result import Fault, GateReport, GateState, ItemState, Signer, State
from sgh_build.gates.sampling import SamplePlan
from sgh_build.gates.statement import Claim, Release, SampleTerms
from sgh_build.study.manifest import Manifest
from sgh_build.study.records.image_review import GateReview, ImageReview, Reservation
from sgh_build.study.records.lock import Lock

_TERMS_IN_WORDS = {"um_per_px": "the scale", "label": "the label", "question": "the question"}


_WORST_FIRST: tuple[State, ...] = ("rejected", "stale", "open", "signed")
_ANSWERS: tuple[Verdict, ...] = ("approved", "rejected")


@dataclass(frozen=True)
class RequestState:
    """One request, with the statements that decide whether it is signed."""

    request: Request
    statements: Sequence[CheckedStatement]
    """The project's statements on this gate and these pixels, stale ones included."""
    blocks: Sequence[BlockingRejection]
    """Every rejection that applies to it, lifted or not."""
    must_follow: frozenset[str] = frozenset()
    """The statements that an approval has to come after."""
    barred: frozenset[str] = frozenset()
    """The people who approved a gate in this one's `different_from`."""
    others: Sequence["RequestState"] = ()
    """For `package-authority`, every other request. With a `review`, for package gates those of images."""
    review: ImageReview | None = None
    """For a package with a card or a sample, the review of the images that it states."""
    release: Release | None = None
    """For `package-authority`, what an approval has to state. None where that is not asked."""
    sample: SamplePlan | None = None
    """At a gate with a sample, the state of that sample."""

    @cached_property
    def claim_approvals(self) -> list[CheckedStatement]:
        """The approvals of this very claim, whether they count or not."""
        return [checked for checked in self.statements if checked.approves and checked.answers(self.claim)]

    @cached_property
    def approvals(self) -> list[CheckedStatement]:
        """The approvals that count."""
        return [approval for approval in self.claim_approvals if not self.why_void(approval)]

    @cached_property
    def latest_approvals(self) -> list[CheckedStatement]:
        """The approvals that count, without those that their signer has since replaced."""
        return list(_latest(self.approvals))

    @property
    def deciding_statements(self) -> list[CheckedStatement]:
        """The approvals and rejections of this request. `package-authority` must be signed after them."""
        return [*self.claim_approvals, *(block.rejection for block in self.blocks)]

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
    def is_answered(self) -> bool:
        """Whether any statement bears on it. At a gate with a sample, few requests have one."""
        return bool(self.statements or self.blocks)

    @property
    def is_signed(self) -> bool:
        has_enough = len(self.persons) >= self.request.gate.signers
        return has_enough and not self.standing_blocks and not self.missing_drawer

    @property
    def missing_drawer(self) -> str:
        """The name of whoever drew this image, while their approval is missing. Empty otherwise."""
        draw = self.sample.drawn.get(self.request.slot or 0) if self.sample else None
        return draw.signer.name if draw and draw.person not in self.persons else ""

    @property
    def shown_because(self) -> str:
        """At a gate with a sample, why a signer must see this image. Empty otherwise."""
        return self.sample.shown.get(self.request.slot or 0, "") if self.sample else ""

    @property
    def is_spared(self) -> bool:
        """Whether a sample stands for it, or is still to be drawn."""
        return bool(self.sample) and not self.shown_because and not (self.blocks and self.standing_blocks)

    @property
    def is_asked(self) -> bool:
        """Whether signers are asked it. A dropped gate is asked only where a rejection stands."""
        return not (self.request.gate.dropped or self.is_spared) or bool(self.blocks and self.standing_blocks)

    @property
    def verdict(self) -> Verdict:
        """What a sample makes of it. The rejection of a twin is no answer for this image."""
        if any(
            block.reach == "same" and block.rejection.answer.claim.pixels for block in self.standing_blocks
        ):
            return "rejected"
        return "approved" if self.is_signed else "unanswered"

    def is_open_to(self, person: str) -> bool:
        """Whether an approval by this person could count, or could lift a rejection."""
        return bool(self.liftable_by(person)) or not (self.request.gate.dropped or person in self.barred)

    def liftable_by(self, person: str) -> list[BlockingRejection]:
        """Return the standing rejections that this person's approval would lift, or help to."""
        return [
            block
            for block in self.standing_blocks
            if block.can_be_lifted_by(person) and all(approval.person != person for approval in block.lifting)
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
        if self.release and approval.answer.release != self.release:
            return f"other approvals count than when {name} signed, as when a key is revoked or expires"
        return ""

    def item(self, ledger: Ledger) -> ItemState:
        """Return it as the gates' report gives it."""
        state, why = self._state()
        return ItemState(
            slot=self.request.slot,
            state=state,
            why=why,
            approvals=[approval.signature for approval in self.latest_approvals],
            rejections=[block.to_result(ledger.signers) for block in self.standing_blocks],
            notes=[]
            if self.is_signed
            else [note for note in ledger.notes if note.question == self.claim.digest],
        )

    def _state(self) -> tuple[State, str]:
        if self.is_signed:
            return "signed", ""
        if self.standing_blocks:
            reasons = "; ".join(block.description for block in self.standing_blocks)
            return "rejected", " ".join(reasons.split())
        void = [
            checked for checked in self.statements if checked.approves and checked.person not in self.persons
        ]
        if void:
            return "stale", "; ".join(sorted({self.why_void(approval) for approval in _latest(void)})) + "."
        needed = self.request.gate.signers
        if self.persons and self.missing_drawer:
            return "open", f"{self.missing_drawer} drew the sample, and so must approve too."
        if self.persons:
            return "open", f"{len(self.persons)} of {counted(needed, 'signer')} approved."
        return "open", "nobody has signed."


def judge_gates(
    manifest: Manifest, lock: Lock | None, ledger: Ledger, now: datetime, states: Sequence[RequestState] = ()
) -> GateReport:
    """Return the state of every gate, and every fault. With no lock, every gate is open.

    A caller that has the `request_states` passes them, since those of a data set take seconds.
    """
    found = (states or request_states(lock, ledger, now)) if lock else []
    asked = [state for state in found if state.is_asked]
    known = gates_of(manifest) | {state.request.gate.name: state.request.gate for state in asked}
    answered, samples = [state for state in found if state.is_answered], samples_of(found)
    gates = [
        _gate_state(gate, asked, samples, manifest, lock, ledger, now)
        for gate in in_signing_order(known.values())
    ]
    relied_on = {
        checked.digest for state in asked if not state.is_signed for checked in state.claim_approvals
    }
    faults = [*ledger.faults, *deletions(ledger), *_counted_twice(answered)]
    set_aside: list[Fault] = []
    for checked in ledger.statements:
        if checked.doubt and checked.approves:
            fault = Fault(path=checked.path, problem=f"{checked.doubt.problem}, so it cannot approve.")
            (faults if checked.digest in relied_on else set_aside).append(fault)
    approvals = [approval for state in answered for approval in state.approvals]
    signers = {approval.signer for approval in approvals}
    signers |= {block.rejection.signer for state in answered for block in state.standing_blocks}
    report = GateReport(
        all_signed=not faults and all(gate.state == "signed" for gate in gates),
        summary="",
        keys_from=ledger.keys_from,
        built=lock is not None,
        review=next((state.review for state in found if state.review), None),
        gates=gates,
        signers=sorted(signers, key=lambda signer: (signer.name, signer.fingerprint)),
        people=len({approval.person for approval in approvals}),
        lifted_by_others=list(dict.fromkeys(_lifted_by_others(found))),
        faults=list(dict.fromkeys(faults)),
        set_aside=list(dict.fromkeys(set_aside)),
    )
    return report.model_copy(update={"summary": _summary(report, ledger)})


def request_states(lock: Lock, ledger: Ledger, now: datetime) -> list[RequestState]:
    """Return the state of each request, in signing order, with those of dropped but rejected gates."""
    rejections = Rejections(lock, ledger, now)
    dropped = rejections.dropped_gates(list(gates_of(lock.manifest)))
    plain = _plain_states(image_requests(lock, ledger.blind, dropped), lock, ledger, rejections)
    images, review = _with_samples(_with_barred(plain, plain), lock, ledger, rejections), None
    if states_review(lock.manifest):
        # With no key in doubt, the images stand as they did when they were signed.
        has_doubts = any(checked.doubt for checked in ledger.statements)
        review = image_review(lock, ledger, now) if has_doubts else _review_of(images)
    signed = [checked.answer for checked in ledger.statements]
    package = _plain_states(package_requests(lock, signed, dropped, review), lock, ledger, rejections)
    if any(state.request.gate.different_from for state in plain):
        images = _with_samples(_with_barred(plain, [*plain, *package]), lock, ledger, rejections)
    states = list(images)
    for barred in _with_barred(package, [*plain, *package]):
        state = replace(barred, review=review, others=images if review else ())
        states.append(
            _as_release(state, states, lock, ledger) if state.request.gate.name == AUTHORITY else state
        )
    return states


def samples_of(states: Iterable[RequestState]) -> dict[str, SamplePlan]:
    """Return the sample of each gate that has one, by the gate's name."""
    return {state.request.gate.name: state.sample for state in states if state.sample}


def image_review(lock: Lock, ledger: Ledger, now: datetime) -> ImageReview:
    """Return how a build's images were reviewed, and the reservations of their approvals.

    The result names nobody, and depends on no package gate, so the files that those gates sign can be made
    from it. It takes each key as it was when it signed, so that a release and a later audit find the same.
    """
    as_signed = replace(ledger, statements=[ledger.as_signed(checked) for checked in ledger.statements])
    rejections = Rejections(lock, ledger, now)
    requests = image_requests(lock, (), rejections.dropped_gates(list(gates_of(lock.manifest))))
    plain = _plain_states(requests, lock, as_signed, rejections)
    return _review_of(_with_samples(_with_barred(plain, plain), lock, as_signed, rejections))


def _review_of(images: Sequence[RequestState]) -> ImageReview:
    gates = {state.request.gate.name: state.request.gate for state in images}
    by_gate: dict[str, list[RequestState]] = {name: [] for name in gates}
    for state in images:
        if state.is_answered:
            by_gate[state.request.gate.name].append(state)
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
                question=gates[gate].question,
                signers=gates[gate].signers,
                people=len({person for state in states for person in state.persons}),
                approved=sum(state.is_signed for state in states),
            )
            for gate, states in by_gate.items()
            if not gates[gate].dropped
        ],
        reservations=[
            Reservation(pixels=pixels, gate=gate, text=text) for pixels, gate, text in sorted(reservations)
        ],
        samples=[sample.review for sample in samples_of(images).values() if sample.review],
    )


def _plain_states(
    requests: Sequence[Request], lock: Lock, ledger: Ledger, rejections: Rejections
) -> list[RequestState]:
    """Return the state of each request, without all that depends on the other requests."""
    own = defaultdict(list)
    for checked in ledger.statements:
        if checked.answer.project == lock.manifest.name:
            own[checked.answer.claim.gate_and_pixels].append(checked)
    return [
        RequestState(
            request, own.get(request.claim.gate_and_pixels, ()), list(rejections.applying_to(request.claim))
        )
        for request in requests
    ]


def _with_barred(states: Sequence[RequestState], among: Sequence[RequestState]) -> list[RequestState]:
    """Return the states, each with the people whom their approvals `among` some others bar from it."""
    barring = {gate for state in states for gate in state.request.gate.different_from}
    approvers: defaultdict[str, set[str]] = defaultdict(set)
    for state in among:
        if state.request.gate.name in barring:
            approvers[state.request.gate.name] |= state.persons
    return [
        replace(state, barred=frozenset().union(*(approvers[gate] for gate in others)))
        if (others := state.request.gate.different_from)
        else state
        for state in states
    ]


def _as_release(
    state: RequestState, others: Sequence[RequestState], lock: Lock, ledger: Ledger
) -> RequestState:
    """Return the state of `package-authority`, with what an approval must follow and state."""
    answered = (other for other in others if other.is_answered)
    before = frozenset(checked.digest for other in answered for checked in other.deciding_statements)
    state = replace(state, must_follow=before, others=list(others))
    return state if ledger.is_audit or lock.is_outdated else replace(state, release=release_of(state, lock))


def _with_samples(
    states: Sequence[RequestState], lock: Lock, ledger: Ledger, rejections: Rejections
) -> list[RequestState]:
    """Return the states, with its sample on each of a gate that has one."""
    is_sampled = any(block.sample for block in lock.manifest.gates.values())
    reasons = {final.slot: why for final in lock.finals if is_sampled and (why := why_always_seen(final))}
    found = []
    for _, group in groupby(states, key=lambda state: state.request.gate.name):
        own = list(group)
        if (gate := own[0].request.gate).sample and gate.faulty_at_most:
            finals = {state.request.slot or 0: ImageKey.of(state.claim) for state in own}
            former = _former_finals(own[0], set(finals.values()), ledger, rejections)
            answered = [state for state in (*former, *own) if state.is_answered]
            approvers = {ImageKey.of(state.claim): state.persons for state in answered if state.is_signed}
            terms = SampleTerms(size=gate.sample, faulty_at_most=gate.faulty_at_most)
            plan = SamplePlan(gate, terms, finals, _verdicts(answered), approvers, reasons, ledger)
            own = [replace(state, sample=plan) for state in own]
        found += own
    return found


def _verdicts(states: Sequence[RequestState]) -> dict[ImageKey, Verdict]:
    """Return the answered images. A rejection outweighs an approval of its image under other findings."""
    answered = [(ImageKey.of(state.claim), state.verdict) for state in states]
    return {image: kind for kind in _ANSWERS for image, verdict in answered if verdict == kind}


def _former_finals(
    example: RequestState, finals: Collection[ImageKey], ledger: Ledger, rejections: Rejections
) -> Iterator[RequestState]:
    """Yield the state of each image that was answered at the gate of `example`, and is no final any more."""
    gate, terms = example.request.gate, attrgetter("project", "question", "um_per_px")
    by_claim = defaultdict(list)
    for checked in ledger.statements:
        claim = checked.answer.claim
        is_former = claim.asked.gate == gate.name and claim.pixels and ImageKey.of(claim) not in finals
        if is_former and (not checked.approves or terms(claim.asked) == terms(example.claim.asked)):
            by_claim[claim.digest].append(checked)
    for statements in by_claim.values():
        claim = statements[0].answer.claim
        yield RequestState(
            Request(gate=gate, slot=None, claim=claim, evidence=[]),
            statements if terms(claim.asked) == terms(example.claim.asked) else [],
            [block for block in rejections.applying_to(claim) if block.reach == "same"],
            barred=example.barred,
        )


def shortfalls(found: Sequence[RequestState], digests: Collection[str]) -> Iterator[str]:
    """Yield a sentence for each approval among `digests` that is void or leaves a rejection standing."""
    for state in found:
        place = state.request.place
        for approval in _latest([checked for checked in state.claim_approvals if checked.digest in digests]):
            if why := state.why_void(approval):
                again = (
                    ""
                    if approval.person in state.barred
                    else " It must be signed again, on a new page or with `sign`."
                )
                yield f"{place}: the approval does not count, because {why}.{again}"
            for block in state.standing_blocks:
                if approval.digest not in block.rejection.answer.after:
                    yield f"{place}: {block.why_not_lifted(approval)}"


def deletions(ledger: Ledger) -> Iterator[Fault]:
    """Yield a fault wherever a statement follows one that is no longer present."""
    # The statements of a sitting share their path, and most of them all that they follow.
    for path, after in dict.fromkeys((checked.path, checked.answer.after) for checked in ledger.statements):
        for digest in sorted(after - ledger.present):
            problem = (
                f"it follows the statement {digest[:16]}, which was deleted or altered. Restore that one."
            )
            yield Fault(path=path, problem=problem)


def _latest(statements: Sequence[CheckedStatement]) -> Iterator[CheckedStatement]:
    """Yield the statements that no other statement by the same person follows."""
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
    yield from (
        topic for key, topic in _TERMS_IN_WORDS.items() if getattr(old.asked, key) != getattr(new.asked, key)
    )
    before, now = old.asked.findings, new.asked.findings
    yield from (f"'{topic}'" for topic in now | before if before.get(topic) != now.get(topic))


def _gate_state(
    gate: Gate,
    asked: Sequence[RequestState],
    samples: Mapping[str, SamplePlan],
    manifest: Manifest,
    lock: Lock | None,
    ledger: Ledger,
    now: datetime,
) -> GateState:
    items = [state.item(ledger) for state in asked if state.request.gate.name == gate.name]
    states: list[State] = [item.state for item in items]
    # A build of an earlier release cannot be signed any more, but a gate that is signed stays so.
    problems = obstacles(gate, manifest, None if set(states) == {"signed"} else lock)
    if items and gate.signed_for == "package" and states_review(manifest):
        problems += _review_obstacles(asked, samples, manifest)
    sample = samples.get(gate.name)
    if sample and sample.draw_is_due:
        problems.append("A signer must draw the sample before any image is shown.")
    if problems or not items:
        states.append("open")
    may_sign = (
        Signer(name=line.names, fingerprint=line.key.fingerprint)
        for line in ledger.signers.valid_for(gate.name, now)
    )
    return GateState(
        gate=gate,
        state=min(states, key=_WORST_FIRST.index),
        items=items,
        sample=sample.state() if sample else None,
        obstacles=problems,
        may_sign=list(dict.fromkeys(may_sign)),
        evidence=blind_evidence(gate, lock, ledger.blind),
    )


def _review_obstacles(
    asked: Sequence[RequestState], samples: Mapping[str, SamplePlan], manifest: Manifest
) -> list[str]:
    unsigned = [state.request.gate.name for state in asked if state.request.slot and not state.is_signed]
    undrawn = [name for name, sample in samples.items() if sample.draw_is_due]
    gates, teller = (
        listed(dict.fromkeys([*undrawn, *unsigned])),
        "card" if manifest.package.card else "disclosure",
    )
    return [f"The {teller} states how the images were reviewed, so this waits for {gates}."] if gates else []


def _counted_twice(found: Sequence[RequestState]) -> Iterator[Fault]:
    """Yield a fault wherever a gate has enough signers only if one person counts as several."""
    for state in found:
        signers, needed = {approval.signer for approval in state.approvals}, state.request.gate.signers
        if len(state.persons) < needed <= len(signers):
            ((person, _),) = Counter(approval.person for approval in state.approvals).most_common(1)
            own = [approval for approval in state.approvals if approval.person == person]
            names = " and ".join(
                f"{approval.signer.name} ({approval.signer.fingerprint})" for approval in own
            )
            problem = f"{names} share a name or a key, so they are one person. It takes {needed} people."
            yield Fault(path=own[-1].path, problem=problem)


def _lifted_by_others(found: Sequence[RequestState]) -> Iterator[str]:
    for state in found:
        for block in state.blocks:
            if others := " and ".join(block.lifted_by_others):
                name, gate = block.rejection.signer.name, state.request.gate.name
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
