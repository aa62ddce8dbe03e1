"""`review`."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from sgh_build.base.errors import BadInput, CheckFailed, Problems
from sgh_build.base.files.checksums import digest_json
from sgh_build.base.files.writing import PATIENTS
from sgh_build.base.options import Options
from sgh_build.base.project import REAL
from sgh_build.base.values import Model
from sgh_build.gates.definition import AUTHORITY, namespace
from sgh_build.gates.evidence import image_evidence
from sgh_build.gates.ledger import Ledger, on_record
from sgh_build.gates.offers import Offer, offers, people
from sgh_build.gates.rejected_images import keep_rejections
from sgh_build.gates.result import GateReport
from sgh_build.gates.signing import before_release
from sgh_build.gates.state import judge
from sgh_build.gates.verification import ledger_for
from sgh_build.package.identifiers import refuse_leaks
from sgh_build.review.finals import FinalPictures
from sgh_build.review.html import PAGE, REVIEW_SCRIPTS, new_folder, page_html
from sgh_build.review.page_data import PageFinal, PageGate, PagePackage, Question, ReviewPage, is_copy
from sgh_build.review.pixels import PagePixels, open_sources
from sgh_build.study.manifest.reading import unknown
from sgh_build.study.records.lock import Lock
from sgh_build.study.shipping import contents_of
from sgh_build.study.shipping.files import finals_by_name, shipment_of


def gates_on_page(report: GateReport, ledger: Ledger, chosen: Sequence[str]) -> list[PageGate]:
    return [
        PageGate(
            **dict(state.gate),
            namespace=namespace(state.gate.name),
            is_last=state.gate.name == AUTHORITY,
            waits_for=state.obstacles
            or (before_release(report, ledger) if state.gate.name == AUTHORITY else []),
        )
        for state in report.gates
        if state.gate.name in chosen
    ]


def questions_on_page(lock: Lock, offered: Sequence[Offer], gates: Sequence[PageGate]) -> Iterator[Question]:
    ready = {gate.name for gate in gates if not gate.waits_for}
    # What every gate of an image shares is shown once, with the image.
    shared = {final.slot: set(image_evidence(final)) for final in lock.finals}
    for offer in offered:
        if offer.gate in ready:
            evidence = [line for line in offer.evidence if line not in shared.get(offer.slot or 0, ())]
            yield Question(**dict(offer) | {"evidence": evidence})


def package_on_page(lock: Lock, report: GateReport, ledger: Ledger) -> PagePackage:
    return PagePackage(
        images={name: final.slot for name, final in finals_by_name(lock).items()},
        texts={name: data.decode() for name, data in shipment_of(contents_of(lock)).texts.items()},
        record=list(on_record(report, ledger)),
    )


MAX_FINALS = 500
"""Far more than anyone looks at in full, and about what a browser's storage holds the signatures of."""

_UNRELEASED = "This folder holds images that have not been released. Do not publish it."


class ReviewResult(Model):
    """What `review --json` prints."""

    page: str
    images: int
    open_questions: int
    not_ready: dict[str, list[str]]
    warning: str = PATIENTS


def write_review(
    manifest: Path | str, output: Path | str, options: Options | None = None, *, gates: Sequence[str] = ()
) -> ReviewResult:
    """Write the folder that a signer opens in a browser, for some gates or by default for all.

    The folder holds real tissue only for the images that have an open question. It replaces an earlier
    review, and refuses to replace anything else.
    """
    options, now = options or Options(), datetime.now(UTC)
    with open_sources(Path(manifest), options) as sources:
        project, lock = sources.study.project, sources.lock
        if len(lock.finals) > MAX_FINALS:
            raise BadInput(f"A review page holds up to {MAX_FINALS} images. Use `sgh-build sign` for more.")
        ledger = ledger_for(project, lock, now)
        keep_rejections(project, lock, ledger)
        report = judge(lock.manifest, lock, ledger, now)
        known = [state.gate.name for state in report.gates]
        Problems(unknown("gate", gate, known) for gate in gates if gate not in known).raise_any()
        shown = [_unless_leaking(gate, sources) for gate in gates_on_page(report, ledger, gates or known)]
        questions = _sendable(list(questions_on_page(lock, offers(lock, ledger, now), shown)), lock)
        holds_tissue = any(question.is_open and question.slot for question in questions)
        asks_of_package = any(question.slot is None for question in questions)
        warning = PATIENTS if holds_tissue else _UNRELEASED
        on_record = sorted(ledger.present)
        with new_folder(project, Path(output), warning) as folder:
            gallery = FinalPictures(sources, folder, sources.heldout_values())
            page = ReviewPage(
                project=lock.manifest.name,
                id=digest_json([[question.id for question in questions], on_record]),
                um_per_px=lock.manifest.canvas.um_per_px,
                # They name real fields.
                faults=lock.faults if holds_tissue else [],
                gates=shown,
                people=people(lock, ledger, now, [gate.name for gate in shown]),
                revoked=sorted(ledger.signers.revoked),
                slots=len(lock.finals),
                questions=questions,
                finals=list(_finals(gallery, questions, options)),
                package=package_on_page(lock, report, ledger) if asks_of_package else None,
                on_record=on_record,
            )
            folder.add(PAGE, page_html(f"Review: {page.project}", page, REVIEW_SCRIPTS, warning))
    return ReviewResult(
        page=str(Path(output, PAGE)),
        images=len(page.finals),
        open_questions=sum(question.is_open for question in questions),
        not_ready={gate.name: gate.waits_for for gate in shown if gate.waits_for},
        warning=warning,
    )


def _finals(gallery: FinalPictures, questions: Sequence[Question], options: Options) -> Iterator[PageFinal]:
    """Those that are asked about, by themselves or as part of the package."""
    by_slot: dict[int | None, list[Question]] = {}
    for question in questions:
        by_slot.setdefault(question.slot, []).append(question)
    finals = gallery.sources.lock.finals
    for done, final in enumerate(finals, start=1):
        if final.slot in by_slot:
            yield gallery.with_evidence(final, by_slot[final.slot])
        elif None in by_slot:
            yield gallery.alone(final)
        if options.progress:
            options.progress("Writing pictures", done, len(finals))


def _sendable(questions: Sequence[Question], lock: Lock) -> list[Question]:
    """A final that is or may be a copy counts as real tissue, and is sent only for an open question."""
    copies = {final.slot for final in lock.finals if is_copy(final) or final.image.file.startswith(REAL)}
    unneeded = copies - {question.slot for question in questions if question.is_open}
    return [question for question in questions if question.slot not in unneeded]


def _unless_leaking(gate: PageGate, sources: PagePixels) -> PageGate:
    """Nobody is asked to sign for a package that would be refused."""
    if gate.signed_for == "package" and not gate.waits_for:
        try:
            refuse_leaks(sources.study.project, sources.lock)
        except CheckFailed as refusal:
            return gate.model_copy(update={"waits_for": list(refusal.problems)})
    return gate
