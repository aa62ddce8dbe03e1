"""What a rejection blocks, and what lifts it.

The caller passes in the checked statements, the verdicts on twins and the time. This module opens no file,
reads no clock and runs no program. It upholds these rules:

- A rejection blocks its gate, even if the manifest drops that gate or the key is revoked or expires.
- An image's rejection blocks those pixels and their twins, under every manifest in the folder.
- An image that could not be compared counts as a twin, until the person who rejected has approved it.
- A package's rejection blocks its project, and any other that shares an image, a table or an arm with it.
- Only an approval by a valid key that names the rejection in `lifts` can lift it. It must be by the person
  who rejected or, once they have no valid key for the gate, by two other people.
- That approval must be of the blocked claim or of the rejected one. A package's rejection, once lifted, also
  stays lifted for later packages, unless the rejected package comes back.
- The times that statements record decide nothing.

A build of an earlier release kept no rejected pixels, so no twin blocks it. No package is written from such a
build.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property

from sgh_build.base.text import listed
from sgh_build.gates.definition import EXCEPTION, Gate, dropped_gate
from sgh_build.gates.ledger import CheckedStatement, Ledger, TwinSearch
from sgh_build.gates.result import GateReport, Reach, Rejection
from sgh_build.gates.signers import Signers
from sgh_build.gates.statement import Claim
from sgh_build.study.records.lock import Lock

_OTHERS_TO_LIFT = 2

_NEAREST_FIRST: tuple[Reach, ...] = ("same", "twin", "uncompared")
_DESCRIPTIONS: dict[Reach, str] = {
    "same": "{name} wrote: {note}",
    "twin": "it is a twin of an image that {name} rejected. They wrote: {note}",
    "uncompared": "it may be a twin of an image that {name} rejected, whose pixels are not in this copy of "
    "the project. They wrote: {note}",
}


@dataclass(frozen=True)
class BlockingRejection:
    """A rejection that applies to one claim, whether or not it has been lifted."""

    rejection: CheckedStatement
    reach: Reach
    lifting: Sequence[CheckedStatement]
    """The valid approvals that lift it for this claim, or would with one more."""
    signer_has_no_key: bool
    """Whether its signer has no valid key left."""

    @cached_property
    def lifted_by_others(self) -> list[str]:
        """The names of those who lifted it in its signer's place. Empty if nobody did."""
        names = {approval.person: approval.signer.name for approval in self.lifting}
        is_joint = self.rejection.person not in names and len(names) >= _OTHERS_TO_LIFT
        return sorted(names.values()) if is_joint else []

    @property
    def stands(self) -> bool:
        """Whether it still blocks the claim."""
        is_withdrawn = any(approval.person == self.rejection.person for approval in self.lifting)
        return not (is_withdrawn or self.lifted_by_others)

    def can_be_lifted_by(self, person: str) -> bool:
        """Return whether this person's approval can lift it, or help to."""
        return self.signer_has_no_key or person == self.rejection.person

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self.reach].format(
            name=self.rejection.signer.name, note=self.rejection.answer.note
        )

    def why_not_lifted(self, approval: CheckedStatement) -> str:
        """Explain why an approval of the claim did not lift it, and what would."""
        name, rejecter = approval.signer.name, self.rejection.signer.name
        if self.can_be_lifted_by(approval.person) and approval not in self.lifting:
            return (
                f"it stays rejected, because {name} approved on a page that did not show the rejection. "
                "Send them a new page from `sgh-build review`, to approve once more."
            )
        return f"it stays rejected by {rejecter}. {self.way_out}"

    def to_result(self, signers: Signers) -> Rejection:
        """Return it as the gates' report gives it, with the names of those who may lift it."""
        rejection = self.rejection
        names = [
            name
            for line in signers.listed
            if line.may_sign(rejection.answer.gate)
            and self.can_be_lifted_by(signers.person(line.key.fingerprint))
            for name in line.plain_names
        ]
        return Rejection(
            **dict(rejection.signature),
            digest=rejection.digest,
            reach=self.reach,
            pixels=rejection.answer.claim.pixels,
            may_lift=list(dict.fromkeys([rejection.signer.name, *names])),
            way_out=self.way_out,
        )

    @property
    def way_out(self) -> str:
        """The instructions for lifting it."""
        copying = (
            "Copy private/rejections from where the rejection was recorded, to have the images compared. "
        )
        return (copying if self.reach == "uncompared" else "") + self._who_can_lift()

    def _who_can_lift(self) -> str:
        name = self.rejection.signer.name
        if not self.signer_has_no_key:
            return (
                f"Only {name} can lift it, by approving with `sign` or on a review page that shows the "
                "rejection. If they are gone, revoke their keys. Two others can then lift it together."
            )
        so_far = f" {self.lifting[0].signer.name} has." if self.lifting else ""
        return (
            f"{name} has no valid key. It is lifted if they approve with a new key under that name, or if "
            f"two others who are listed for this gate approve with the rejection in view.{so_far}"
        )


@dataclass(frozen=True)
class Rejections:
    """Finds which of a ledger's rejections apply to one build."""

    lock: Lock
    ledger: Ledger
    now: datetime

    def dropped_gates(self, kept: Sequence[str]) -> list[Gate]:
        """Return the gates that are not among `kept`, but whose rejection applies to this build."""
        gates = []
        for name in sorted({gate for gate, pixels in self._reaching if pixels is None} - set(kept)):
            claims = [rejection.answer.claim for rejection, _ in self._reaching[name, None]]
            widest = min(claims, key=lambda claim: claim.pixels is not None)
            gates.append(dropped_gate(name, widest.asked.question, for_image=widest.pixels is not None))
        return gates

    def applying_to(self, claim: Claim) -> Iterator[BlockingRejection]:
        """Yield every rejection that applies to a claim, lifted or not.

        For an image that is no final, those are the rejections of its very pixels.
        """
        for rejection, reach in self._reaching.get(claim.gate_and_pixels, ()):
            if reach == "uncompared" and (rejection.person, claim.digest) in self._approved_claims:
                continue
            signer_has_no_key = not self.ledger.signers.can_sign(rejection.person, claim.asked.gate, self.now)
            lifting = [
                approval
                for approval in self._approvals_lifting[rejection.digest]
                if _lifts_for(approval, rejection, claim)
                # A version 1 statement names every earlier rejection, so it cannot lift another's.
                if approval.person == rejection.person or (signer_has_no_key and approval.answer.has_annex)
            ]
            yield BlockingRejection(rejection, reach, lifting, signer_has_no_key)

    @cached_property
    def _reaching(self) -> dict[tuple[str, str | None], list[tuple[CheckedStatement, Reach]]]:
        """The rejections that apply, by gate and by pixel digest, or None for the package."""
        found: dict[tuple[str, str | None], list[tuple[CheckedStatement, Reach]]] = {}
        for rejection in self.ledger.rejections:
            gate, pixels = rejection.answer.claim.gate_and_pixels
            if gate != EXCEPTION:
                reached = self._reach_of_image(pixels) if pixels else self._reach_of_package(rejection)
                for subject, reach in reached.items():
                    found.setdefault((gate, subject), []).append((rejection, reach))
        return found

    def _reach_of_image(self, rejected: str) -> dict[str | None, Reach]:
        """Return how an image's rejection applies to each image, and through the finals to the package."""
        # An earlier release kept no rejected pixels, and its build must be made again to be packaged.
        is_outdated, unknown = self.lock.is_outdated, TwinSearch()
        search = TwinSearch(self._finals) if is_outdated else self.ledger.twins.get(rejected, unknown)
        reached: dict[str | None, Reach] = dict.fromkeys(self._finals_outside(search.compared), "uncompared")
        reached |= dict.fromkeys(search.twins & self._finals, "twin")
        reached[rejected] = "same"
        if to_finals := {reach for image, reach in reached.items() if image in self._finals}:
            reached[None] = min(to_finals, key=_NEAREST_FIRST.index)
        return reached

    def _reach_of_package(self, rejection: CheckedStatement) -> dict[str | None, Reach]:
        """Return how a package's rejection applies: to this package and all its images, or to nothing."""
        rejected, finals = rejection.answer.claim, self.lock.finals
        is_related = rejected.asked.project in (self.lock.manifest.name, *self.ledger.related)
        # A statement of the first version names only the files, which change with a mark or a format.
        named = {*rejection.answer.images, *rejected.files.values()}
        shares = any({final.image.pixel_sha256, final.image.file_sha256} & named for final in finals)
        return dict.fromkeys([None, *self._finals], "same") if is_related or shares else {}

    @cached_property
    def _finals(self) -> frozenset[str]:
        return frozenset(final.image.pixel_sha256 for final in self.lock.finals)

    @cached_property
    def _finals_outside(self) -> Callable[[frozenset[str]], frozenset[str]]:
        """Most rejected images were compared with the same finals, so each difference is taken once."""
        return cache(self._finals.difference)

    @cached_property
    def _valid_approvals(self) -> list[CheckedStatement]:
        return [checked for checked in self.ledger.statements if checked.approves and not checked.doubt]

    @cached_property
    def _approved_claims(self) -> set[tuple[str, str]]:
        return {(approval.person, approval.answer.claim.digest) for approval in self._valid_approvals}

    @cached_property
    def _approvals_lifting(self) -> defaultdict[str, list[CheckedStatement]]:
        by_rejection = defaultdict(list)
        for approval in self._valid_approvals:
            for digest in approval.answer.lifts:
                by_rejection[digest].append(approval)
        return by_rejection


def _lifts_for(approval: CheckedStatement, rejection: CheckedStatement, claim: Claim) -> bool:
    """Whether an approval that names a rejection lifts it for this claim."""
    rejected = rejection.answer.claim
    if approval.answers(claim) or approval.answers(rejected):
        return True
    # Every swap changes a package, so its rejection stays lifted unless the very same package comes back.
    return (
        rejected.pixels is None
        and (rejected.subject, rejected.asked.findings) != (claim.subject, claim.asked.findings)
        and approval.answer.gate == claim.asked.gate
        and approval.answer.project in (claim.asked.project, rejected.asked.project)
    )


def rejected_slots(report: GateReport) -> dict[int, str]:
    """Return the signers' reasons for each slot whose rejection a swap or a removal would resolve."""
    gates: dict[int, dict[str, list[str]]] = {}
    for state in report.gates:
        for item in state.items:
            # If the rejected pixels are lost, a new image could not be compared with them either.
            rejections = [
                rejection
                for rejection in item.rejections
                if rejection.pixels and rejection.reach != "uncompared"
            ]
            if item.slot and rejections:
                notes = "; ".join(" ".join(rejection.note.split()) for rejection in rejections)
                gates.setdefault(item.slot, {}).setdefault(notes, []).append(state.gate.name)
    return {
        slot: " ".join(f"Rejected at {listed(names)}: {notes}" for notes, names in gates[slot].items())
        for slot in sorted(gates)
    }


def awaited_slots(report: GateReport, slots: Collection[int]) -> dict[str, list[int]]:
    """Return by gate those of some slots that its sample has drawn, and that have no answer there yet."""
    found = {
        state.gate.name: [slot for slot in state.sample.awaited if slot in slots]
        for state in report.gates
        if state.sample
    }
    return {gate: own for gate, own in found.items() if own}
