"""Where each request stands, given the statements about it.

- An approval counts for exactly the claim that was signed, and only with a key that is in no doubt.
- Nothing is signed while a rejection stands.
- Each person counts once, however many names and keys they have.
- The release has to follow every statement that bears on the other requests.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from sgh_build.gates.claim import Claim
from sgh_build.gates.gate import AUTHORITY, gates_of
from sgh_build.gates.ledger import Checked, Ledger
from sgh_build.gates.rejections import Block, Rejections
from sgh_build.gates.report import ItemState, State
from sgh_build.gates.requests import Request, requests_of
from sgh_build.records.lock import Lock
from sgh_build.values import counted

_TOPICS = {"um_per_px": "the scale", "label": "the label", "question": "the question"}


@dataclass(frozen=True)
class Standing:
    request: Request
    statements: Sequence[Checked]
    """The project's own on the request's gate and pixels, whatever else they claim."""
    blocks: Sequence[Block]
    """Every rejection that reaches it, lifted or not."""
    must_follow: frozenset[str] = frozenset()
    """The statements that an approval has to come after."""
    barred: frozenset[str] = frozenset()
    """The people who approved a gate that this one needs other people for."""

    @cached_property
    def answering(self) -> list[Checked]:
        """The approvals of this very claim, whether they count or not."""
        return [checked for checked in self.statements if checked.approves and checked.answers(self.claim)]

    @cached_property
    def approvals(self) -> list[Checked]:
        return [approval for approval in self.answering if not self.why_void(approval)]

    @property
    def relevant(self) -> list[Checked]:
        return [*self.answering, *(block.rejection for block in self.blocks)]

    @cached_property
    def standing_blocks(self) -> list[Block]:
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

    def liftable_by(self, person: str) -> list[Block]:
        """The standing rejections that this person's approval would lift, or help to."""
        return [
            block
            for block in self.standing_blocks
            if block.is_open_to(person) and all(approval.person != person for approval in block.lifting)
        ]

    def why_void(self, approval: Checked) -> str:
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


def standings(lock: Lock, ledger: Ledger, now: datetime) -> list[Standing]:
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
        Standing(request, by_matter[request.claim.matter], list(rejections.blocks(request.claim)))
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


def shortfalls(found: Sequence[Standing], digests: Collection[str]) -> Iterator[str]:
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


def _latest(statements: Sequence[Checked]) -> Iterator[Checked]:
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
