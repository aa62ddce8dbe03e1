"""`review`: choosing the questions, images and files that a signer is sent, and writing their page."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from sgh_build.base.errors import BadInput, CheckFailed, Problems
from sgh_build.base.files.checksums import digest_json
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.files.writing import PATIENTS, OutputFolder
from sgh_build.base.options import Options
from sgh_build.base.project import REAL
from sgh_build.base.values import Model
from sgh_build.gates.definition import AUTHORITY, namespace
from sgh_build.gates.evidence import image_evidence
from sgh_build.gates.ledger import Ledger, describe_record
from sgh_build.gates.offers import Offer, listed_signers, offers
from sgh_build.gates.rejected_images import keep_rejections
from sgh_build.gates.result import GateReport
from sgh_build.gates.signing import before_release
from sgh_build.gates.state import RequestState, judge_gates, request_states
from sgh_build.gates.verification import ledger_for
from sgh_build.package.identifiers import refuse_leaking_reservations, refuse_leaks
from sgh_build.review.finals import FinalPictures
from sgh_build.review.folder import PAGE, REVIEW_SCRIPTS, new_folder, page_html
from sgh_build.review.page_data import PageFinal, PageGate, PagePackage, Question, ReviewPage, is_copy
from sgh_build.review.pixels import PagePixels, open_pixels
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.records.lock import Lock
from sgh_build.study.shipping import contents_of
from sgh_build.study.shipping.card.page import card_files
from sgh_build.study.shipping.files import finals_by_name, shipment_of
from sgh_build.study.shipping.names import CARD_PAGE

MAX_FINALS = 500
"""Far more than anyone looks at in full, and about what a browser's storage holds the signatures of."""

_CARD_FOLDER = "card/"
_UNRELEASED = "This folder holds images that have not been released. Do not publish it."


class ReviewResult(Model):
    """The review folder that was written, as `review --json` prints it.

    Attributes
    ----------
    page : str
        The path of the page to open.
    images : int
        How many finals it shows.
    open_questions : int
        How many of its questions are not signed yet.
    not_ready : dict of str to list of str
        For each gate that cannot be signed on this page, the reasons.
    warning : str
        The notice that the folder holds patients' tissue, or unreleased images.
    """

    page: str
    images: int
    open_questions: int
    not_ready: dict[str, list[str]]
    warning: str = PATIENTS


def write_review(
    manifest: AnyPath,
    output: AnyPath,
    options: Options | None = None,
    *,
    gates: str | Sequence[str] = (),
) -> ReviewResult:
    """Write the folder that a signer opens in a browser, to look, answer and sign.

    The folder holds real tissue only for the images that have an open question.

    Parameters
    ----------
    manifest : str or os.PathLike
        The manifest of a built project.
    output : str or os.PathLike
        The folder to write. It replaces an earlier review, and nothing else.
    options : Options, optional
        How the references are read, and where progress is reported.
    gates : str or sequence of str, optional
        The gate or gates to ask about. By default, all.

    Returns
    -------
    ReviewResult
        The page's path, and how much it asks.

    Raises
    ------
    BadInput
        If there is no current build, it has more than 500 finals, a gate is unknown, or `output` holds other
        files.
    CheckFailed
        If a file changed after the build, or a rejected image that must be shown is missing.
    """
    gates = [gates] if isinstance(gates, str) else gates
    options, now = options or Options(), datetime.now(UTC)
    with open_pixels(Path(manifest), options) as sources:
        project, lock = sources.study.project, sources.lock
        if len(lock.finals) > MAX_FINALS:
            raise BadInput(f"A review page holds up to {MAX_FINALS} images. Use `sgh-build sign` for more.")
        ledger = ledger_for(project, lock, now)
        keep_rejections(project, lock, ledger)
        report = judge_gates(lock.manifest, lock, ledger, now)
        known = [state.gate.name for state in report.gates]
        Problems(unknown_name_message("gate", gate, known) for gate in gates if gate not in known).raise_any()
        states = request_states(lock, ledger, now)
        shown = [
            _hold_if_leaking(gate, sources, states) for gate in _gates_on_page(report, ledger, gates or known)
        ]
        questions = _sendable(list(_questions_on_page(lock, offers(lock, ledger, now), shown)), lock)
        holds_tissue = any(question.is_open and question.slot for question in questions)
        asks_of_package = any(question.slot is None for question in questions)
        warning = PATIENTS if holds_tissue else _UNRELEASED
        on_record = sorted(ledger.present)
        with new_folder(project, Path(output), warning) as folder:
            pictures = FinalPictures(sources, folder, sources.heldout_values())
            page = ReviewPage(
                project=lock.manifest.name,
                id=digest_json([[question.id for question in questions], on_record]),
                um_per_px=lock.manifest.canvas.um_per_px,
                # Faults name real fields, so they go only where real fields do.
                faults=lock.faults if holds_tissue else [],
                gates=shown,
                people=listed_signers(lock, ledger, now, [gate.name for gate in shown]),
                revoked=sorted(ledger.signers.revoked),
                slots=len(lock.finals),
                questions=questions,
                finals=list(_finals(pictures, questions, options)),
                package=_package_on_page(lock, report, ledger, folder) if asks_of_package else None,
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


def _gates_on_page(report: GateReport, ledger: Ledger, chosen: Sequence[str]) -> list[PageGate]:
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


def _hold_if_leaking(gate: PageGate, sources: PagePixels, states: Sequence[RequestState]) -> PageGate:
    """Mark a package's gate as not ready if `package` would refuse it as not anonymous."""
    if gate.signed_for == "package" and not gate.waits_for:
        try:
            refuse_leaks(sources.study.project, sources.lock)
            others = (
                other for state in states if state.request.gate.name == gate.name for other in state.others
            )
            refuse_leaking_reservations(sources.study.project, sources.lock, others)
        except CheckFailed as refusal:
            return gate.model_copy(update={"waits_for": list(refusal.problems)})
    return gate


def _questions_on_page(lock: Lock, offered: Sequence[Offer], gates: Sequence[PageGate]) -> Iterator[Question]:
    ready = {gate.name for gate in gates if not gate.waits_for}
    # What every gate of an image shares is shown once, with the image.
    shared = {final.slot: set(image_evidence(final)) for final in lock.finals}
    for offer in offered:
        if offer.gate in ready:
            evidence = [line for line in offer.evidence if line not in shared.get(offer.slot or 0, ())]
            yield Question(**dict(offer) | {"evidence": evidence})


def _sendable(questions: Sequence[Question], lock: Lock) -> list[Question]:
    """Drop the questions about a final that is or may be a copy, unless one of them is open.

    Such a final counts as real tissue, which is sent only where it is needed.
    """
    copies = {final.slot for final in lock.finals if is_copy(final) or final.image.file.startswith(REAL)}
    unneeded = copies - {question.slot for question in questions if question.is_open}
    return [question for question in questions if question.slot not in unneeded]


def _finals(pictures: FinalPictures, questions: Sequence[Question], options: Options) -> Iterator[PageFinal]:
    """Yield the page's data for each final that is asked about, by itself or as part of the package."""
    by_slot: dict[int | None, list[Question]] = {}
    for question in questions:
        by_slot.setdefault(question.slot, []).append(question)
    finals = pictures.sources.lock.finals
    for done, final in enumerate(finals, start=1):
        if final.slot in by_slot:
            yield pictures.with_evidence(final, by_slot[final.slot])
        elif None in by_slot:
            yield pictures.alone(final)
        if options.progress:
            options.progress("Writing pictures", done, len(finals))


def _package_on_page(lock: Lock, report: GateReport, ledger: Ledger, folder: OutputFolder) -> PagePackage:
    contents = contents_of(lock, report.review)
    if contents.card:
        # The images lie elsewhere in this folder, so the card's links to them would lead nowhere.
        for name, data in card_files(contents, links_images=False).items():
            folder.add(_CARD_FOLDER + name, data)
    return PagePackage(
        images={name: final.slot for name, final in finals_by_name(lock).items()},
        card=_CARD_FOLDER + CARD_PAGE if contents.card else None,
        texts={name: data.decode() for name, data in shipment_of(contents).texts.items()},
        record=list(describe_record(report, ledger)),
    )
