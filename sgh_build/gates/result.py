"""The state of a project's gates, as `gates --json` prints it."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal, TypeAlias

from pydantic import Field

from sgh_build.base.text import listed, slots
from sgh_build.base.values import Model, Sha256, Text
from sgh_build.gates.definition import Gate
from sgh_build.gates.statement import SignerName
from sgh_build.study.records.image_review import ImageReview

State: TypeAlias = Literal["signed", "open", "stale", "rejected"]
Reach: TypeAlias = Literal["same", "twin", "uncompared"]

MAX_NOTE = 2000


class Fault(Model):
    """Something wrong with one file."""

    path: str
    problem: str

    def __str__(self) -> str:
        return f"{self.path}: {self.problem}"


class Signer(Model):
    """A name in the list of signers, with the fingerprint of one key."""

    name: str
    fingerprint: str


class Signature(Model):
    """A statement that counts."""

    signer: Signer
    note: str
    reservation: str = Field("", description="The words for the recipient, with an approval.")
    signed_at: datetime
    path: str


class Rejection(Signature):
    """A rejection that blocks."""

    digest: Sha256 = Field(description="Of its statement. An approval must name it, to lift it.")
    reach: Reach = Field(
        description="Whether it is of these pixels or this package, of a twin, or of pixels that are lost."
    )
    pixels: Sha256 | None = Field(description="The rejected image. Null for a package.")
    may_lift: list[str] = Field(description="Its signer, then the others of whom any two can lift it.")
    way_out: str = Field(description="How it can be lifted.")


class Note(Model):
    """What a signer wrote on a question that they left open. It is not signed."""

    question: Sha256 = Field(description="The digest of what was asked.")
    signer: SignerName
    note: Text = Field(max_length=MAX_NOTE)


class ItemState(Model):
    """One gate for one image, or for the package."""

    slot: int | None = Field(description="Null for the package.")
    state: State
    why: str = Field(description="What keeps it from being signed. Empty once it is.")
    approvals: list[Signature] = Field(description="Those that count.")
    rejections: list[Rejection] = Field(description="Those that block.")
    notes: list[Note] = Field(description="Those left in place of an answer, until it is signed.")


class SampleState(Model):
    """How far the sample of a gate has come."""

    draw_is_due: bool = Field(description="Whether a signer must draw before any image is shown.")
    more_needed: int = Field(description="How many more images need an answer, if none of them is rejected.")
    awaited: list[int] = Field(
        description="The drawn slots among those. Each counts as faulty if it is removed without an answer."
    )
    lines: list[str] = Field(description="The same in sentences, with the bound once it is reached.")


class GateState(Model):
    """One gate, with the state of each image or of the package."""

    gate: Gate
    state: State = Field(description="The worst among its items.")
    items: list[ItemState] = Field(
        description="Empty while there is no current build to sign for. With a sample, the images to be seen."
    )
    sample: SampleState | None = Field(None, description="Null without a sample, or without a build.")
    obstacles: list[str] = Field(description="What must be mended or signed before it can be.")
    may_sign: list[Signer] = Field(description="Those whose keys are listed for it, and still valid.")
    evidence: list[str] = Field(description="The results of blind tests, for the clinical gate.")

    @property
    def approvers(self) -> list[Signer]:
        return list(dict.fromkeys(approval.signer for item in self.items for approval in item.approvals))

    @property
    def unsigned(self) -> list[str]:
        """One sentence for each reason that it is not signed, with the slots that share the reason."""
        by_reason: dict[tuple[State, str], list[ItemState]] = {}
        for item in self.items:
            if item.state != "signed":
                by_reason.setdefault((item.state, item.why), []).append(item)
        lines = [f"{state}{_for_slots(items)}: {why}" for (state, why), items in by_reason.items()]
        obstacles = [f"open: {obstacle}" for obstacle in self.obstacles]
        return (
            [*lines, *obstacles]
            if self.items or obstacles
            else ["open: there is no current build to sign for."]
        )

    @property
    def ways_out(self) -> list[str]:
        """What lifts each rejection that blocks it."""
        return list(dict.fromkeys(rejection.way_out for item in self.items for rejection in item.rejections))

    @property
    def notes(self) -> list[str]:
        return [
            f"{note.signer} left it open{_for_slots([item])}: {note.note}"
            for item in self.items
            for note in item.notes
        ]

    @property
    def reservations(self) -> list[str]:
        """A sentence for each signer's reservation, with the slots that it is on."""
        by_text: dict[tuple[str, str], list[ItemState]] = {}
        for item in self.items:
            for approval in item.approvals:
                if approval.reservation:
                    by_text.setdefault((approval.signer.name, approval.reservation), []).append(item)
        return [
            f"{name} approved {self.gate.name}{_for_slots(items)} with the reservation: {text}"
            for (name, text), items in by_text.items()
        ]

    @property
    def refusals(self) -> list[str]:
        """The sentences of `unsigned`, each beginning with the gate's name."""
        return [f"{self.gate.name} is {line}" for line in self.unsigned]


class GateReport(Model):
    """Who has signed what, and what is still open.

    Attributes
    ----------
    all_signed : bool
        Whether every gate is signed, with no fault.
    summary : str
        The state of all gates in one line.
    keys_from : {"author", "auditor"}
        Whose list of keys was trusted.
    built : bool
        Whether there is a current build to sign for.
    gates : list of GateState
        Each gate, in signing order.
    review : ImageReview or None
        How the images were reviewed, as the package states it. None without a card or a sample.
    signers : list of Signer
        Everyone with a signature that counts.
    people : int
        How many different people have an approval that counts.
    lifted_by_others : list of str
        The rejections that two people lifted in their signer's place.
    faults : list of Fault
        Statements that are altered, moved or deleted, or whose key is unlisted, revoked or expired.
    set_aside : list of Fault
        Approvals by revoked or expired keys that nothing rests on.
    """

    format: Literal["sgh-build/gates/1"] = Field("sgh-build/gates/1", alias="schema")
    all_signed: bool = Field(description="Whether every gate is signed, with no fault.")
    summary: str
    keys_from: Literal["author", "auditor"] = Field(description="Whose list of keys was trusted.")
    built: bool = Field(description="Whether there is a current build to sign for.")
    gates: list[GateState]
    review: ImageReview | None = Field(
        None, description="What the package states. Null without a card or a sample."
    )
    signers: list[Signer] = Field(description="Everyone with a signature that counts.")
    people: int = Field(description="How many different people have an approval that counts.")
    lifted_by_others: list[str] = Field(
        description="Rejections that two people lifted in their signer's place."
    )
    faults: list[Fault] = Field(description="Bad, moved, unlisted, revoked or expired signatures; deletions.")
    set_aside: list[Fault] = Field(description="Approvals by revoked or expired keys that nothing rests on.")

    @property
    def refusals(self) -> list[str]:
        """One sentence for each reason that a gate is not signed, with the gates that share the reason."""
        names: dict[str, list[str]] = {}
        for state in self.gates:
            for line in state.unsigned:
                names.setdefault(line, []).append(state.gate.name)
        return [
            f"{listed(gates, most=len(gates))} {'are' if len(gates) > 1 else 'is'} {line}"
            for line, gates in names.items()
        ]

    @property
    def samples(self) -> list[tuple[str, list[str]]]:
        """A title and the sentences for each sample. Gates whose samples stand alike share them."""
        names: dict[tuple[str, ...], list[str]] = {}
        for state in self.gates:
            if state.sample:
                names.setdefault(tuple(state.sample.lines), []).append(state.gate.name)
        return [(f"The sample for {listed(gates)}", list(lines)) for lines, gates in names.items()]

    def as_rows(self) -> Sequence[Mapping[str, object]]:
        """Return a row for each gate, with its state and who may sign it."""
        return [
            {"gate": gate.gate.name, "state": gate.state, "may sign": [key.name for key in gate.may_sign]}
            for gate in self.gates
        ]


def _for_slots(items: list[ItemState]) -> str:
    numbers = [item.slot for item in items if item.slot]
    return f" for {slots(numbers)}" if numbers else ""
