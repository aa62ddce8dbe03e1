"""Where one request stands, given the statements about it.

- An approval counts for exactly the claim that was signed, and only with a key that is in no doubt.
- A rejection blocks every claim on its gate and pixels, so rewording a label does not shake it off.
  Revoking the key or letting it expire does not either.
- Only the same person lifts a rejection, by an approval that names it in `after`. Clocks decide nothing.
- Each person counts once, however many names and keys they have.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sgh_build.gates.report import ItemState, Signature, Signer, State
from sgh_build.gates.requests import Request
from sgh_build.gates.signers import Doubt
from sgh_build.gates.statement import Claim, Statement
from sgh_build.values import counted

_TOPICS = {"um_per_px": "the scale", "label": "the label", "question": "the question"}


@dataclass(frozen=True, eq=False)
class Checked:
    """A statement whose signature is true, by a key that is listed for its gate."""

    path: str
    digest: str
    statement: Statement
    signer: Signer
    person: str
    doubt: Doubt | None = None

    @property
    def approves(self) -> bool:
        return self.statement.predicate.decision == "approve"

    @cached_property
    def after(self) -> frozenset[str]:
        return frozenset(self.statement.predicate.after)

    def answers(self, claim: Claim) -> bool:
        return self.statement.claim.digest == claim.digest

    @property
    def signature(self) -> Signature:
        answer = self.statement.predicate
        return Signature(
            signer=self.signer,
            note=answer.note,
            signed_at=answer.signed_at,
            path=self.path,
        )


@dataclass(frozen=True)
class Standing:
    request: Request
    statements: Sequence[Checked]
    """All those on the request's gate and pixels, whatever else they claim."""
    must_follow: frozenset[str] = frozenset()
    """The statements that an approval has to come after."""

    @cached_property
    def relevant(self) -> list[Checked]:
        return [it for it in self.statements if it.answers(self.request.claim) or not it.approves]

    @cached_property
    def approvals(self) -> list[Checked]:
        return [it for it in self.relevant if it.approves and not it.doubt and self.must_follow <= it.after]

    @cached_property
    def rejections(self) -> list[Checked]:
        return [it for it in self.statements if not it.approves and not self._is_lifted(it)]

    @property
    def persons(self) -> set[str]:
        return {approval.person for approval in self.approvals}

    @property
    def is_signed(self) -> bool:
        return not self.rejections and len(self.persons) >= self.request.gate.signers

    @property
    def item(self) -> ItemState:
        state, why = self._state()
        return ItemState(
            slot=self.request.slot,
            state=state,
            why=why,
            approvals=[it.signature for it in self.approvals],
            rejections=[it.signature for it in self.rejections],
        )

    def _is_lifted(self, rejection: Checked) -> bool:
        # To approve some other label or package is not to take back a rejection of this very one.
        claim = self.request.claim
        return any(
            it.approves and not it.doubt and it.person == rejection.person and rejection.digest in it.after
            for it in self.statements
            if it.answers(claim) or not rejection.answers(claim)
        )

    def _state(self) -> tuple[State, str]:
        if self.is_signed:
            return "signed", ""
        if self.rejections:
            notes = (f"{it.signer.name} wrote: {it.statement.predicate.note}" for it in self.rejections)
            return "rejected", " ".join("; ".join(notes).split())
        lapsed = [it for it in self.statements if it.approves and it.person not in self.persons]
        if lapsed:
            return "stale", "; ".join(sorted({self._why_lapsed(it) for it in _latest(lapsed)})) + "."
        needed = self.request.gate.signers
        if self.persons:
            return "open", f"{len(self.persons)} of {counted(needed, 'signer')} approved."
        return "open", "nobody has signed."

    def _why_lapsed(self, approval: Checked) -> str:
        if not approval.answers(self.request.claim):
            changes = ", ".join(_changes(approval.statement.claim, self.request.claim))
            return f"{changes} changed since {approval.signer.name} signed"
        if approval.doubt:
            return approval.doubt.problem
        return f"other statements were added since {approval.signer.name} signed"


def _latest(statements: Sequence[Checked]) -> Iterator[Checked]:
    return (
        it for it in statements if not any(it.digest in o.after and o.person == it.person for o in statements)
    )


def _changes(old: Claim, new: Claim) -> Iterator[str]:
    if old.subject != new.subject:
        yield "the files"
    yield from (topic for key, topic in _TOPICS.items() if getattr(old.asked, key) != getattr(new.asked, key))
    before, now = old.asked.findings, new.asked.findings
    yield from (f"'{topic}'" for topic in now | before if before.get(topic) != now.get(topic))
