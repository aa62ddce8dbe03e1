"""Holding a package's files to its receipt. The caller reads the files, and this module decides.

It upholds these rules:

- Every statement is an approval or a draw with a good signature, by a key that the list allows for its name
  and gate at the time that it records.
- The release, which is the statement at `package-authority`, names exactly the package's files.
- The receipt holds exactly the statements that the release rests on.
- The release names at least the six built-in gates. At each, as many different people approve as it needs:
  the files, or for every image its decoded pixels and masks, its label and its scale.
- At a gate that was signed on a sample, an image may belong to a draw instead. `receipt_sample` works the
  draw and the bound out again, and the package must give the same figures as the release.
- Every text follows from `contents.json`, so the table gives the labels that were approved.
- A card gives the release's own terms for each image gate, and every reservation that an image was approved
  with.
- An approval that the release only vouches for, or whose statement withholds the label, is no fault. It
  proves nothing either: an image that needs one is reported as unproven.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from pydantic import Field

from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import compare_digests
from sgh_build.base.text import counted, listed
from sgh_build.base.values import Model
from sgh_build.gates.definition import AUTHORITY, BUILT_IN_GATES, NAME, PACKAGE_GATES
from sgh_build.gates.draws import subjects_text
from sgh_build.gates.findings import CHECKS_ALLOWED
from sgh_build.gates.result import Fault, Signer
from sgh_build.gates.signers import Signers, parse_signers
from sgh_build.gates.sshsig import signing_key
from sgh_build.gates.statement import (
    MASK,
    PIXELS,
    Draft,
    GateTerms,
    Predicate,
    Release,
    SignedDraft,
    Statement,
    with_signatures,
)
from sgh_build.package.examine import FoundPackage
from sgh_build.package.receipt import ClaimedAudit, DrawOpenings, Receipt
from sgh_build.package.receipt_sample import SampleCheck, ShownSample
from sgh_build.study.records.lock import parse_record
from sgh_build.study.shipping import PackageContents
from sgh_build.study.shipping.card import Card

_RECEIPT = "the receipt"
_PACKAGE = ""
"""Stands in the place of an image's name."""


class Approver(Model):
    """One signer at one gate."""

    signer: Signer
    check_number: str = Field(description="The key as digits, as the review page shows them to its owner.")
    images: list[str] = Field(description="The images that they approved. Empty for the package.")


class ShownGate(GateTerms):
    """One gate, with who approved what."""

    name: str
    approvers: list[Approver]
    vouched_for: list[str] = Field(description="Images with an approval that only the release vouches for.")
    sample: ShownSample | None = Field(description="Null if every image was approved.")


class ShownReservation(Model):
    """Words for the recipient, with which someone approved."""

    gate: str
    signer: str | None = Field(description="Null if only the release vouches for the approval.")
    images: list[str] = Field(description="Empty for the package.")
    text: str


class ReceiptReport(Model):
    """What a receipt shows, once it is found to fit the files.

    Attributes
    ----------
    keys_from : {"author", "recipient"}
        Whose list of keys was trusted. The author's, which is in the receipt, authenticates nothing.
    images : int
        How many images the package holds.
    released_by : list of Signer
        Who approved `package-authority`.
    gates : list of ShownGate
        Each gate's question, and who approved which image.
    reservations : list of ShownReservation
        What the signers want the recipient to know.
    checks_allowed : str
        The checks whose failure the author allows, or "none", as the release states them.
    labels_vouched_for : list of str
        The images with an approval whose statement does not give the label.
    unproven : list of str
        The images that have enough approvals only by the authority's word, for an approval or its label.
    audit : ClaimedAudit
        The audit that came before the package, by the author's own claim.
    """

    keys_from: Literal["author", "recipient"]
    images: int
    released_by: list[Signer]
    gates: list[ShownGate]
    reservations: list[ShownReservation]
    checks_allowed: str
    labels_vouched_for: list[str]
    unproven: list[str]
    audit: ClaimedAudit


@dataclass(frozen=True)
class _Approval:
    """A statement with a good signature."""

    digest: str
    subjects: Mapping[str, str]
    predicate: Predicate
    signer: Signer
    person: str

    @property
    def gate(self) -> str:
        return self.predicate.asked.gate


def check_receipt(
    receipt: Receipt, package: FoundPackage, signers: Signers | None
) -> tuple[ReceiptReport | None, list[Fault]]:
    """Return what a receipt shows about a package, or else None and every fault.

    Without the recipient's own `signers`, the keys are those that the receipt lists.
    """
    keys = signers or parse_signers("\n".join(receipt.keys), "the receipt's keys", "", "")
    approvals, problems = _read_approvals(receipt, keys)
    faults = [Fault(path=_RECEIPT, problem=problem) for problem in problems]
    releases = [
        approval for approval in approvals if approval.gate == AUTHORITY and not approval.predicate.draw
    ]
    last = max(releases, key=lambda approval: approval.subjects == package.digests, default=None)
    if last is None or last.predicate.release is None:
        return None, [*faults, Fault(path=_RECEIPT, problem=f"it holds no valid statement at {AUTHORITY}.")]
    if package.contents is None:
        return None, faults
    if changed := _changed_files(last, package):
        return None, [*faults, *changed]
    if package.contents.is_outdated:
        # Its texts are taken as they are, so its table could give labels that nobody approved.
        return None, [*faults, Fault(path=_RECEIPT, problem="a package of version 1 never has one.")]
    record = _Record(
        last, last.predicate.release, approvals, package.contents, package.pixels, receipt.openings
    )
    faults += [Fault(path=_RECEIPT, problem=problem) for problem in record.problems()]
    if faults:
        return None, faults
    gates = [record.shown_gate(name, keys) for name in record.release.gates]
    return ReceiptReport(
        keys_from="recipient" if signers else "author",
        images=len(package.contents.images),
        released_by=list(dict.fromkeys(approval.signer for approval in releases)),
        gates=[gate for gate in gates if gate.approvers or gate.vouched_for],
        reservations=record.reservations(),
        checks_allowed=last.predicate.asked.findings.get(CHECKS_ALLOWED, "not stated"),
        labels_vouched_for=record.without_label(),
        unproven=record.unproven(),
        audit=receipt.audit,
    ), []


def _read_approvals(receipt: Receipt, keys: Signers) -> tuple[list[_Approval], list[str]]:
    """Return the approvals with a good signature, and what is wrong with any statement or key."""
    doubt_of, person_of, key_of = cache(keys.doubt), cache(keys.person), cache(signing_key)
    approvals: dict[str, _Approval] = {}
    numbers: defaultdict[str, list[int]] = defaultdict(list)
    drafts = ((Draft(entry.statement.encode(), None), entry.signature) for entry in receipt.statements)
    try:
        statements = with_signatures(drafts, receipt.sittings)
    except BadInput as error:
        return [], [error.problems[0]]
    for number, signed in enumerate(statements, start=1):
        digest = signed.draft.digest
        try:
            subjects, predicate, fingerprint = _read_statement(signed, key_of)
        except BadInput as error:
            numbers[error.problems[0]].append(number)
            continue
        if doubt := doubt_of(predicate.signer, fingerprint, predicate.asked.gate, predicate.signed_at):
            numbers[f"{doubt.problem}."].append(number)
        if digest in approvals:
            numbers["it is there twice."].append(number)
        signer = Signer(name=predicate.signer, fingerprint=fingerprint)
        person = fingerprint if doubt else person_of(fingerprint)
        approvals[digest] = _Approval(digest, subjects, predicate, signer, person)
    problems = [f"statement {listed(own, most=3)}: {problem}" for problem, own in numbers.items()]
    return list(approvals.values()), problems


def _read_statement(
    signed: SignedDraft, key_of: Callable[[bytes, bytes, str], str | None]
) -> tuple[dict[str, str], Predicate, str]:
    """Return an approval's digests by name, its predicate and the key that signed it, or raise `BadInput`."""
    statement = parse_record(Statement, signed.draft.statement, "not a statement")
    predicate = statement.predicate
    if not isinstance(predicate, Predicate) or predicate.decision == "reject":
        raise BadInput("it is no approval of the kind that a receipt holds.")
    if not NAME.fullmatch(predicate.asked.gate):
        raise BadInput("no gate can have this name.")
    data = signed.sitting or signed.draft.statement
    fingerprint = key_of(data, signed.signature, predicate.asked.gate) if signed.signature else None
    if fingerprint is None:
        raise BadInput("bad signature: the statement was altered, or the signature was made for another one.")
    subjects = {subject.name: subject.digest.sha256 for subject in statement.subject}
    if len(subjects) < len(statement.subject):
        raise BadInput("it names one subject twice.")
    return subjects, predicate, fingerprint


def _changed_files(release: _Approval, package: FoundPackage) -> list[Fault]:
    images = {package.digests[name] for name in package.pixels}
    if images and images.isdisjoint(release.subjects.values()):
        return [Fault(path=_RECEIPT, problem="it is for another package: it names none of these images.")]
    return [
        Fault(path=name, problem=f"not what was released: {problem}.")
        for name, problem in compare_digests(release.subjects, package.digests)
    ]


@dataclass(frozen=True)
class _Record:
    """The approvals of a receipt, sorted by the gate and the image that they are for."""

    last: _Approval
    """The statement at `package-authority` that names the package's files."""
    release: Release
    approvals: Sequence[_Approval]
    contents: PackageContents
    pixels: Mapping[str, str]
    openings: Mapping[str, DrawOpenings]

    def problems(self) -> Iterator[str]:
        """Yield each statement that is missing or does not belong, and each gate that is short of people."""
        if lacking := [gate for gate in BUILT_IN_GATES if gate not in self.release.gates]:
            yield f"its release leaves out {listed(lacking)}."
        named = {
            *self.release.rests_on,
            *(draw for sample in self.release.samples for draw in sample.statements),
        }
        if dropped := named - {approval.digest for approval in self.approvals}:
            yield f"it lacks {counted(len(dropped), 'statement')} that the release rests on."
        if foreign := [approval for approval in self.approvals if not self._belongs(approval, named)]:
            gates = listed(dict.fromkeys(approval.gate for approval in foreign))
            yield f"it holds {counted(len(foreign), 'statement')} of another release, at {gates}."
        for gate, terms in self.release.gates.items():
            if gate in BUILT_IN_GATES and (terms.signed_for == "package") != (gate in PACKAGE_GATES):
                yield f"its release has {gate} signed for the {terms.signed_for}, which it never is."
            elif short := [name or "the package" for name in self._short(gate, on_trust=True)]:
                people = counted(self._needed(gate), "person", "different people")
                yield f"{gate} needs the approval of {people}, and lacks it for {listed(short)}."
        for gate, sample in self._samples.items():
            yield from (f"the sample for {gate} {problem}" for problem in sample.problems())
        if self.contents.samples != [sample.released.review for sample in self._samples.values()]:
            yield "the package tells of other samples than the release."
        if self.contents.card:
            yield from self._card_problems(self.contents.card)

    def unproven(self) -> list[str]:
        """Return the images that are short of people at some gate, but for the authority's word."""
        short = {name for gate in self.release.gates for name in self._short(gate, on_trust=False)}
        return [name for name in self._labels if name in short]

    def shown_gate(self, gate: str, keys: Signers) -> ShownGate:
        numbers = {line.key.fingerprint: line.key.check_number for line in keys.listed}
        images: dict[Signer, dict[str, None]] = {}
        for name, own in self._approvals[gate].items():
            for approval in own:
                images.setdefault(approval.signer, {})[name] = None
        return ShownGate(
            **dict(self.release.gates[gate]),
            name=gate,
            approvers=[
                Approver(
                    signer=signer, check_number=numbers[signer.fingerprint], images=list(filter(None, own))
                )
                for signer, own in images.items()
            ],
            vouched_for=[name for name in self._approvals[gate] if self._vouched(gate, name)],
            sample=self._samples[gate].shown() if gate in self._samples else None,
        )

    def reservations(self) -> list[ShownReservation]:
        images: dict[tuple[str, str | None, str], dict[str, None]] = {}
        for gate, by_name in self._approvals.items():
            for name, own in by_name.items():
                signed = [(approval.signer.name, approval.predicate.reservation) for approval in own]
                for signer, text in (*signed, *((None, text) for text in self._vouched(gate, name))):
                    if text:
                        images.setdefault((gate, signer, text), {})[name] = None
        return [
            ShownReservation(gate=gate, signer=signer, images=list(filter(None, own)), text=text)
            for (gate, signer, text), own in images.items()
        ]

    def without_label(self) -> list[str]:
        """Return the labelled images with an approval that was signed while labels were withheld."""
        return [
            name
            for name, label in self._labels.items()
            if any(
                approval.predicate.asked.label != label
                for by_name in self._approvals.values()
                for approval in by_name.get(name, ())
            )
        ]

    def _card_problems(self, card: Card) -> Iterator[str]:
        stated = card.review.gates if card.review else []
        if {gate.gate: (gate.question, gate.signers) for gate in stated} != {
            gate: (terms.question, terms.signers)
            for gate, terms in self.release.gates.items()
            if terms.signed_for == "image" and self._needed(gate)
        }:
            yield "the card gives other gates, questions or numbers of signers than the release."
        remarks = [(remark.kind, remark.about, remark.text) for remark in card.remarks]
        # A blind package ties no remark to an image.
        of_any = set(remarks if self.contents.is_blind else ())
        told = {
            self.contents.folder + name: {remarks[at] for at in image.notes.remarks}
            if image.notes
            else of_any
            for name, image in self.contents.named_images.items()
        }
        for one in self.reservations():
            if untold := [
                name for name in one.images if ("reservation", one.gate, one.text) not in told[name]
            ]:
                yield f"the card leaves out a reservation at {one.gate} for {listed(untold)}: {one.text}"

    def _needed(self, gate: str) -> int:
        return max(self.release.gates[gate].signers, gate in BUILT_IN_GATES)

    def _short(self, gate: str, *, on_trust: bool) -> Iterator[str]:
        """Yield those of `_unapproved` that no sample stands for."""
        spared = self._samples[gate].spared if gate in self._samples else set()
        return (name for name in self._unapproved(gate, on_trust=on_trust) if name not in spared)

    def _unapproved(self, gate: str, *, on_trust: bool) -> Iterator[str]:
        """Yield each image, or `_PACKAGE`, that too few people approved at a gate.

        With `on_trust`, the approvals and labels that only the release vouches for count too.
        """
        others, needed = self.release.gates[gate].different_from, self._needed(gate)
        barred = {approval.person for other in others for approval in self._by_gate[other]}
        for name, own in self._approvals[gate].items():
            label, vouched = self._labels.get(name), self._vouched(gate, name) if on_trust else ()
            people = {one.person for one in own if on_trust or one.predicate.asked.label == label}
            if len(people - barred) + len(vouched) < needed:
                yield name

    def _belongs(self, approval: _Approval, named: set[str]) -> bool:
        if approval.gate != AUTHORITY:
            return approval.digest in named
        own, last = approval.predicate, self.last.predicate
        return (approval.subjects, own.asked, own.release) == (self.last.subjects, last.asked, last.release)

    def _vouched(self, gate: str, name: str) -> list[str]:
        """Return the reservation, often empty, of each approval of an image that the release vouches for."""
        return self._vouched_by_pixels.get((gate, self.pixels.get(name, "")), [])

    @cached_property
    def _vouched_by_pixels(self) -> dict[tuple[str, str], list[str]]:
        found: dict[tuple[str, str], list[str]] = {}
        for vouched in self.release.vouches_for:
            found.setdefault((vouched.gate, vouched.pixels), []).append(vouched.reservation)
        return found

    @cached_property
    def _labels(self) -> dict[str, str | None]:
        return {
            self.contents.folder + name: image.label for name, image in self.contents.named_images.items()
        }

    @cached_property
    def _by_gate(self) -> defaultdict[str, list[_Approval]]:
        found = defaultdict(list)
        for approval in self.approvals:
            if not approval.predicate.draw:
                found[approval.gate].append(approval)
        return found

    @cached_property
    def _samples(self) -> dict[str, SampleCheck]:
        """The check of each sample that the release states for a gate of images."""
        draws = {
            one.digest: (one.predicate, one.signer, one.person)
            for one in self.approvals
            if one.predicate.draw
        }
        images = {
            name: (self.pixels.get(name, ""), subjects_text(dict(own)))
            for name, own in self._subjects.items()
        }
        found = {}
        for released in self.release.samples:
            gate = released.review.gate
            if (terms := self.release.gates.get(gate)) and terms.signed_for == "image":
                approved = {
                    name: None
                    if self._vouched(gate, name)
                    else {one.person for one in self._approvals[gate][name]}
                    for name in images.keys() - self._unapproved(gate, on_trust=True)
                }
                found[gate] = SampleCheck(released, terms.question, draws, self.openings, images, approved)
        return found

    @cached_property
    def _subjects(self) -> dict[str, frozenset[tuple[str, str]]]:
        """By each image's name, the digests of its pixels and masks, as a statement names them."""
        folder = self.contents.folder
        return {
            folder + name: frozenset(
                (subject, self.pixels.get(folder + file, ""))
                for subject, file in ((PIXELS, name), *((MASK + key, file) for key, file in masks.items()))
            )
            for name, masks in self.contents.mask_names.items()
        }

    @cached_property
    def _approvals(self) -> dict[str, dict[str, list[_Approval]]]:
        """For each gate and each image's name, or `_PACKAGE`, the approvals of exactly what ships."""
        images, scale = self._subjects, self.contents.canvas.um_per_px
        package = {_PACKAGE: frozenset(self.last.subjects.items())}
        found = {}
        for gate, terms in self.release.gates.items():
            by_subjects = defaultdict(list)
            for approval in self._by_gate[gate]:
                if (approval.predicate.asked.question, approval.predicate.asked.um_per_px) == (
                    terms.question,
                    scale,
                ):
                    by_subjects[frozenset(approval.subjects.items())].append(approval)
            found[gate] = {
                name: [
                    approval
                    for approval in by_subjects[subjects]
                    if approval.predicate.asked.label in (None, self._labels.get(name))
                ]
                for name, subjects in (images if terms.signed_for == "image" else package).items()
            }
        return found
