"""What a project's `gates/` folder holds once its signatures are checked. `verification` builds it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Protocol, TypeVar

from sgh_build.base.text import counted
from sgh_build.gates.blind_test import BlindScore
from sgh_build.gates.definition import EXCEPTION
from sgh_build.gates.result import Fault, GateReport, GateState, Note, Signature, Signer
from sgh_build.gates.signers import KeyDoubt, Signers
from sgh_build.gates.statement import Answer, Claim, SignedDraft


class _HasAnswer(Protocol):
    @property
    def answer(self) -> Answer: ...


T = TypeVar("T", bound=_HasAnswer)


@dataclass(frozen=True, eq=False)
class CheckedStatement:
    """A statement with a valid signature, by a key that is listed for its gate.

    `person` is the same for all names and keys of one signer. `doubt` is set if the key is revoked or
    expired.
    """

    path: str
    signed: SignedDraft
    answer: Answer
    signer: Signer
    person: str
    doubt: KeyDoubt | None = None

    @property
    def digest(self) -> str:
        return self.signed.draft.digest

    @property
    def approves(self) -> bool:
        return self.answer.decision == "approve"

    def answers(self, claim: Claim) -> bool:
        """Return whether it was signed for exactly this claim."""
        return self.answer.claim == claim

    @property
    def signature(self) -> Signature:
        return Signature(
            signer=self.signer,
            note=self.answer.note,
            reservation=self.answer.reservation,
            signed_at=self.answer.signed_at,
            path=self.path,
        )


@dataclass(frozen=True)
class TwinSearch:
    """The images that one rejected image was compared with, and its twins among them, by pixel digest."""

    compared: frozenset[str] = frozenset()
    twins: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Ledger:
    """The keys, statements and notes from which the state of one project's gates is decided."""

    signers: Signers
    keys_from: Literal["author", "auditor"]
    statements: Sequence[CheckedStatement]
    """The project's own, and of other projects in the folder the rejections and what lifts them."""
    faults: Sequence[Fault]
    """Statements that are damaged, moved, gone or by unlisted keys."""
    by_digest: Mapping[str, CheckedStatement]
    """Every checked statement in the folder, of whichever project."""
    present: frozenset[str]
    """The digest of every statement's file, whether or not it passed the check."""
    is_audit: bool = False
    """Whether each key was judged at the time that its statement records, and not now."""
    related: frozenset[str] = frozenset()
    """The projects in the folder that share a table or an arm with this one."""
    draws: Sequence[CheckedStatement] = ()
    """Every draw in the folder, of whichever project. None is among `statements`."""
    blind: Sequence[BlindScore] = ()
    notes: Sequence[Note] = ()
    twins: Mapping[str, TwinSearch] = field(default_factory=dict)
    """By the pixel digest of each rejected image."""

    @cached_property
    def rejections(self) -> list[CheckedStatement]:
        return [checked for checked in self.statements if not checked.approves]

    @cached_property
    def guarded(self) -> list[CheckedStatement]:
        """The rejections and the draws, which an author could gain by deleting."""
        return [*self.rejections, *self.draws]

    def guarded_by(self, person: str) -> list[CheckedStatement]:
        return [checked for checked in self.guarded if checked.person == person]

    def as_signed(self, checked: CheckedStatement) -> CheckedStatement:
        """Return a statement with no doubt if its key has only expired since it was signed."""
        if checked.doubt is None:
            return checked
        signer, answer = checked.signer, checked.answer
        doubt = self.signers.doubt(signer.name, signer.fingerprint, answer.gate, answer.signed_at)
        return replace(checked, doubt=doubt)

    def with_earlier(self, statements: Iterable[CheckedStatement]) -> list[CheckedStatement]:
        """Return `statements` and all that they follow, which is what restoring them takes."""
        own = {checked.digest: checked for checked in statements}
        return list(
            (own | all_followed((checked.answer for checked in own.values()), self.by_digest)).values()
        )


def all_followed(answers: Iterable[Answer], among: Mapping[str, T]) -> dict[str, T]:
    """Return the statements of `among` that the answers follow, directly or indirectly, by digest."""
    found: dict[str, T] = {}
    # The statements of a sitting follow the same ones, which are walked once.
    waiting = list(dict.fromkeys(answer.after for answer in answers))
    while waiting:
        for digest in sorted(waiting.pop().difference(found)):
            if digest in among:
                found[digest] = among[digest]
                waiting.append(among[digest].answer.after)
    return found


def describe_record(report: GateReport, ledger: Ledger) -> Iterator[str]:
    """Yield sentences on who approved each gate, and on each rejection, exception and void approval."""
    for state in report.gates:
        for signer in state.approvers:
            who = f"{signer.name} ({signer.fingerprint})"
            yield f"{state.gate.name} was approved by {who}{_images_approved(state, signer)}."
        yield from state.reservations
    yield from (f"{title}: {' '.join(lines)}" for title, lines in report.samples)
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


def _images_approved(state: GateState, signer: Signer) -> str:
    if state.gate.signed_for == "package":
        return ""
    approved = sum(any(approval.signer == signer for approval in item.approvals) for item in state.items)
    return f" for {approved:,} of {counted(len(state.items), 'image')}" + " shown" * bool(state.sample)
