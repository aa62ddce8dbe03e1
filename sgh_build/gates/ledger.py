"""What a folder's `gates/` holds, as values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol, TypeVar

from sgh_build.gates.blind import BlindScore
from sgh_build.gates.claim import Claim
from sgh_build.gates.report import Fault, Note, Signature, Signer
from sgh_build.gates.signers import Doubt, Signers
from sgh_build.gates.statement import Answer, Signed


@dataclass(frozen=True, eq=False)
class Checked:
    """A statement whose signature is true, by a key that is listed for its gate."""

    path: str
    signed: Signed
    answer: Answer
    signer: Signer
    person: str
    doubt: Doubt | None = None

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
    statements: Sequence[Checked]
    """The project's own, and of other projects in the folder the rejections and what lifts them."""
    faults: Sequence[Fault]
    """Statements that are damaged, moved, gone or by unlisted keys."""
    folder: Mapping[str, Checked]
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
    def rejections(self) -> list[Checked]:
        return [checked for checked in self.statements if not checked.approves]

    def rejections_by(self, person: str) -> list[Checked]:
        return [rejection for rejection in self.rejections if rejection.person == person]

    def with_earlier(self, statements: Iterable[Checked]) -> list[Checked]:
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
