"""The questions that a build puts to people."""

from collections.abc import Iterable, Sequence

from pydantic import Field

from sgh_build.base.values import Model
from sgh_build.gates.blind_test import BlindScore, final_evidence, gate_evidence
from sgh_build.gates.definition import AUTHORITY, CLINICAL, DISEASE, RIGHTS, Gate, gates_of, in_signing_order
from sgh_build.gates.evidence import image_evidence, label_evidence, package_evidence, without_source
from sgh_build.gates.findings import image_findings, package_findings
from sgh_build.gates.statement import MASK, PIXELS, Answer, Claim, ClaimSubject, ClaimTerms, Digest
from sgh_build.study.manifest import Manifest
from sgh_build.study.records.image_review import ImageReview
from sgh_build.study.records.lock import Lock
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.shipping import contents_of
from sgh_build.study.shipping.files import finals_by_name, shipment_of


class Request(Model):
    """One gate's question about one image, or about the package.

    Attributes
    ----------
    gate : Gate
        The gate, with its question and how many people must approve.
    slot : int or None
        The image's slot, or None for the package.
    claim : Claim
        All that a signature binds: the pixels or files, the question, the label, the scale and the findings.
    evidence : list of str
        What else the signer is shown.
    """

    gate: Gate
    slot: int | None = Field(description="Null for the package.")
    claim: Claim
    evidence: list[str] = Field(description="Shown to the signer, but not bound.")

    @property
    def place(self) -> str:
        """The request in words, such as `clinical-review for slot 3`."""
        return f"{self.gate.name} for {f'slot {self.slot}' if self.slot else 'the package'}"


def requests_of(
    lock: Lock,
    blind: Sequence[BlindScore] = (),
    *,
    signed: Sequence[Answer] = (),
    dropped: Sequence[Gate] = (),
    images_only: bool = False,
    review: ImageReview | None = None,
) -> list[Request]:
    """List the questions that a build puts to people.

    Parameters
    ----------
    lock : Lock
        The build's lock.
    blind : sequence of BlindScore, optional
        Results of blind tests, which are added to the evidence for `clinical-review`.
    signed : sequence of Answer, optional
        The project's statements. Only a build of an earlier release needs them: its package is asked about
        only if it is among them.
    dropped : sequence of Gate, optional
        Gates to ask beside the manifest's, since a rejection outlives its gate.
    images_only : bool, default False
        Leave out the questions about the package.
    review : ImageReview, optional
        How the images were reviewed, as `GateReport.review` has it. A package's card states this, so without
        it the questions about such a package are about its draft.

    Returns
    -------
    list of Request
        In signing order, and within a gate by slot. A build that fails its checks has none for the package.

    Raises
    ------
    BadInput
        If the manifest's `gates` has errors, or the build has more images than a package can hold.
    """
    images = image_requests(lock, blind, dropped)
    return images if images_only else [*images, *package_requests(lock, signed, dropped, review)]


def image_requests(lock: Lock, blind: Sequence[BlindScore], dropped: Sequence[Gate]) -> list[Request]:
    """Return those of `requests_of` that are about an image."""
    shared = [(final, _image_subject(final), list(image_evidence(final))) for final in lock.finals]
    requests = []
    for gate in _gates_for("image", lock, dropped):
        scores, overall = blind if gate.name == CLINICAL else (), blind_evidence(gate, lock, blind)
        for final, subject, evidence in shared:
            more = [*final_evidence(scores, final.image.pixel_sha256), *overall]
            more += label_evidence(final) if gate.name == DISEASE else ()
            claim = _claim(gate, lock.manifest, subject, final.label, image_findings(gate.name, lock, final))
            requests.append(Request(gate=gate, slot=final.slot, claim=claim, evidence=[*evidence, *more]))
    return requests


def package_requests(
    lock: Lock, signed: Sequence[Answer], dropped: Sequence[Gate], review: ImageReview | None
) -> list[Request]:
    """Return those of `requests_of` that are about the package."""
    if not (subject := _subject(shipped_digests(lock, signed, review))):
        return []
    gates, evidence = gates_of(lock.manifest), list(package_evidence(lock))
    return [
        Request(
            gate=gate,
            slot=None,
            claim=_claim(gate, lock.manifest, subject, None, package_findings(gate.name, lock, gates)),
            evidence=evidence,
        )
        for gate in _gates_for("package", lock, dropped)
    ]


def shipped_digests(lock: Lock, signed: Iterable[Answer], review: ImageReview | None) -> dict[str, str]:
    """Return the digest of each file of a lock's package, by name, or {} if it has no package.

    An earlier release's texts cannot be written again. For its lock, the digests are those that were last
    `signed` for exactly its images.
    """
    if lock.faults or not lock.finals:
        return {}
    if not lock.is_outdated:
        return shipment_of(contents_of(lock, review)).digests
    images = _image_digests(lock)
    matching = [
        answer
        for answer in signed
        if answer.project == lock.manifest.name
        # A newer statement is of a newer build, whose lock cannot be passed off as an older one.
        and not answer.has_annex
        and {name: digest for name, digest in answer.claim.files.items() if name.endswith(".png")} == images
    ]
    return max(matching, key=_signing_rank).claim.files if matching else {}


def obstacles(gate: Gate, manifest: Manifest, lock: Lock | None) -> list[str]:
    """Return what the author must mend before this gate can be signed."""
    found = without_source(manifest) if gate.name == RIGHTS else []
    if lock and lock.faults and gate.signed_for == "package":
        found.append("The build fails its checks, so there is no package to sign for.")
    elif lock and lock.is_outdated and gate.signed_for == "package":
        found.append("An earlier release made this build. Build again, then sign for the package.")
    return found


def blind_evidence(gate: Gate, lock: Lock | None, blind: Sequence[BlindScore]) -> list[str]:
    """Return the blind tests' results for `clinical-review`. They inform it, and decide nothing."""
    finals = lock.finals if lock and gate.name == CLINICAL else []
    return list(gate_evidence(blind, [final.image.pixel_sha256 for final in finals]))


def _image_digests(lock: Lock) -> dict[str, str]:
    return {name: final.image.file_sha256 for name, final in finals_by_name(lock).items()}


def _signing_rank(answer: Answer) -> tuple[bool, int]:
    """Sort key that puts the latest last: a `package-authority` statement lists all before it."""
    return answer.gate == AUTHORITY, len(answer.after)


def _gates_for(kind: str, lock: Lock, dropped: Sequence[Gate]) -> list[Gate]:
    gates = in_signing_order([*gates_of(lock.manifest).values(), *dropped])
    return [gate for gate in gates if gate.signed_for == kind]


def _image_subject(final: Provenance) -> list[ClaimSubject]:
    masks = {MASK + name: mask.pixel_sha256 for name, mask in sorted(final.masks.items())}
    return _subject({PIXELS: final.image.pixel_sha256} | masks)


def _subject(digests: dict[str, str]) -> list[ClaimSubject]:
    return [ClaimSubject(name=name, digest=Digest(sha256=digest)) for name, digest in digests.items()]


def _claim(
    gate: Gate, manifest: Manifest, subject: list[ClaimSubject], label: str | None, findings: dict[str, str]
) -> Claim:
    return Claim(
        subject=subject,
        asked=ClaimTerms(
            project=manifest.name,
            gate=gate.name,
            question=gate.question,
            label=label,
            um_per_px=manifest.canvas.um_per_px,
            findings=findings,
        ),
    )
