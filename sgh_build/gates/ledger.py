"""What a folder's `gates/` holds, as values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol, TypeVar

from sgh_build.base.text import counted
from sgh_build.gates.blind_test import BlindScore
from sgh_build.gates.definition import EXCEPTION
from sgh_build.gates.result import Fault, GateReport, GateState, Note, Signature, Signer
from sgh_build.gates.signers import SignatureDoubt, Signers
from sgh_build.gates.statement import Answer, Claim, SignedDraft


@dataclass(frozen=True, eq=False)
class CheckedStatement:
    """A statement whose signature is true, by a key that is listed for its gate."""

    path: str
    signed: SignedDraft
    answer: Answer
    signer: Signer
    person: str
    doubt: SignatureDoubt | None = None

    @property
    def digest(self) -> str:
        return self.signed.draft.digest

    @property
    def approves(self) -> bool:
        return self.answer.decision == "approve"

    def answers(self, claim: Claim) -> bool:
        return self.answer.claim.digest == claim.digest

    @property
    def signature(self) -> Signature:
        return Signature(
            signer=self.signer, note=self.answer.note, signed_at=self.answer.signed_at, path=self.path
        )


@dataclass(frozen=True)
class Ledger:
    """All that bears on one project, with each signature checked."""

    signers: Signers
    keys_from: Literal["author", "auditor"]
    statements: Sequence[CheckedStatement]
    """The project's own, and of other projects in the folder the rejections and what lifts them."""
    faults: Sequence[Fault]
    """Statements that are damaged, moved, gone or by unlisted keys."""
    folder: Mapping[str, CheckedStatement]
    """Every sound statement in the folder, by digest."""
    present: frozenset[str]
    """The digest of every statement's file, sound or not."""
    related: frozenset[str] = frozenset()
    """The projects in the folder that share a table or an arm with this one."""
    blind: Sequence[BlindScore] = ()
    notes: Sequence[Note] = ()
    twins: Mapping[str, Mapping[str, bool]] = field(default_factory=dict)
    """For each rejected image, whether a final is its twin, where that is known. Both go by pixel digest."""

    @cached_property
    def rejections(self) -> list[CheckedStatement]:
        return [checked for checked in self.statements if not checked.approves]

    def rejections_by(self, person: str) -> list[CheckedStatement]:
        return [rejection for rejection in self.rejections if rejection.person == person]

    def with_earlier(self, statements: Iterable[CheckedStatement]) -> list[CheckedStatement]:
        """Some statements and all that they follow: what it takes to put them back on record."""
        own = {checked.digest: checked for checked in statements}
        return list((own | all_followed((checked.answer for checked in own.values()), self.folder)).values())


class _HasAnswer(Protocol):
    @property
    def answer(self) -> Answer: ...


T = TypeVar("T", bound=_HasAnswer)


def all_followed(answers: Iterable[Answer], among: Mapping[str, T]) -> dict[str, T]:
    """Of some statements by digest, those that the answers follow, directly or through one another."""
    found: dict[str, T] = {}
    waiting = list(answers)
    while waiting:
        for digest in sorted(waiting.pop().after):
            if digest in among and digest not in found:
                found[digest] = among[digest]
                waiting.append(among[digest].answer)
    return found


def on_record(report: GateReport, ledger: Ledger) -> Iterator[str]:
    """Who approved each gate, then every rejection, exception and signature that was set aside."""
    for state in report.gates:
        for signer in state.approvers:
            who = f"{signer.name} ({signer.fingerprint})"
            yield f"{state.gate.name} was approved by {who}{_extent(state, signer)}."
    blocked: dict[str, list[str]] = {}
    for item in (item for state in report.gates for item in state.items):
        for rejection in item.rejections:
            blocked.setdefault(rejection.digest, []).append(
                f"image {item.slot}" if item.slot else "the package"
            )
    for checked in ledger.statements:
        answer = checked.answer
        if not checked.approves:
            places = ", ".join(blocked.get(checked.digest, ()))
            effect = f"It still blocks {places}." if places else "It blocks nothing now."
            yield f"{answer.gate} was rejected by {answer.signer}. {effect} Their note: {answer.note}"
        elif answer.gate == EXCEPTION:
            yield f"An exception to a protocol's clause was made by {answer.signer}: {answer.note}"
    yield from (f"In its signer's absence, {line}." for line in report.lifted_by_others)
    yield from (f"Set aside: {fault}" for fault in report.set_aside)


def _extent(state: GateState, signer: Signer) -> str:
    if state.gate.signed_for == "package":
        return ""
    approved = sum(any(it.signer == signer for it in item.approvals) for item in state.items)
    return f" for {approved} of {counted(len(state.items), 'image')}"
