"""`review`: choosing the questions, images and files that a signer is sent, and writing their page."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from sgh_build.base import text
from sgh_build.base.errors import BadInput, CheckFailed, Problems
from sgh_build.base.files.checksums import digest_json
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.files.writing import PATIENTS, OutputFolder
from sgh_build.base.options import Options
from sgh_build.base.project import REAL
from sgh_build.base.values import Model
from sgh_build.gates.definition import AUTHORITY, BUILT_IN_GATES, DISEASE, LAYOUT, namespace
from sgh_build.gates.evidence import image_cautions
from sgh_build.gates.ledger import Ledger, describe_record
from sgh_build.gates.offers import DrawOffer, ListedSigner, Offer, draw_offers, listed_signers, offers
from sgh_build.gates.rejected_images import keep_rejections
from sgh_build.gates.result import GateReport, GateState
from sgh_build.gates.signing import before_release
from sgh_build.gates.state import RequestState, judge_gates, request_states
from sgh_build.gates.verification import ledger_for
from sgh_build.package.identifiers import refuse_leaking_reservations, refuse_leaks
from sgh_build.review.finals import MAX_TILE_PX, FinalPictures
from sgh_build.review.folder import PAGE, REVIEW_SCRIPTS, batch_folder, new_folder, page_html
from sgh_build.review.page_data import (
    SHEET_SIZE,
    DetailsPack,
    PageFinal,
    PageGate,
    PagePackage,
    Question,
    ReviewPage,
    Sheets,
    evenly_spaced,
    is_copy,
    is_data_set,
    is_open,
    packed,
    question_details,
)
from sgh_build.review.pixels import PagePixels, open_pixels
from sgh_build.review.values import HeldoutValues
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.records.lock import Lock
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.shipping import contents_of
from sgh_build.study.shipping.card.page import card_files
from sgh_build.study.shipping.files import finals_by_name, shipment_of
from sgh_build.study.shipping.names import CARD_PAGE
from sgh_build.study.shipping.texts import exact_percent

_FINALS_IN_PACK = 50
_IN_SIGHT = {DISEASE: ["original"], LAYOUT: ["traced", "donor", "drawing", "near"]}
"""What a gate needs beside each tile. Every sheet also has a real field, and masks and rejected twins."""
_AFTER_THE_DRAW = "This page only draws the sample, and shows no image."
_NO_IMAGE = "This folder holds no image."
_CARD_FOLDER = "card/"
_UNRELEASED = "This folder holds images that have not been released. Do not publish it."


class ReviewResult(Model):
    """The review folder that was written, as `review --json` prints it.

    Attributes
    ----------
    page : str
        The path of the page to open. With batches, that of the first.
    batches : list of str
        The folder of each batch, to be sent by itself. Empty without `batch`.
    draws : list of str
        The gates whose sample the page draws. With any, it shows no image and asks nothing else.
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
    batches: list[str] = []
    draws: list[str] = []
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
    slots: Sequence[int] = (),
    batch: int | None = None,
) -> ReviewResult:
    """Write the folder that a signer opens in a browser, to look, answer and sign.

    The folder holds real tissue only for the images that have an open question. Of a build with more than
    24 finals, it holds only those images. While a gate's sample is still to be drawn, it holds no image,
    and only lets the signer draw.

    Parameters
    ----------
    manifest : str or os.PathLike
        The manifest of a built project.
    output : str or os.PathLike
        The folder to write. It replaces an earlier review, and nothing else.
    options : Options, optional
        Where progress is reported.
    gates : str or sequence of str, optional
        The gate or gates to ask about. By default, all.
    slots : sequence of int, optional
        Ask only about these finals, whether they are signed or not.
    batch : int, optional
        Split the review into folders inside `output`, each with at most this many finals.

    Returns
    -------
    ReviewResult
        The page's path, and how much it asks.

    Raises
    ------
    BadInput
        If there is no current build, a gate or slot is unknown, `batch` is below 1, or `output` holds other
        files.
    CheckFailed
        If a file changed after the build, or a rejected image that must be shown is missing.
    """
    if batch is not None and batch < 1:
        raise BadInput(f"A batch holds at least 1 image, not {batch}.")
    review = _review_of(open_pixels(Path(manifest)), [gates] if isinstance(gates, str) else gates)
    questions = [] if review.draws else _chosen(review.offers, review.sources.lock, slots)
    parts = _batches(questions, batch) if batch else []
    names = [f"batch-{number:0{len(str(len(parts)))}}" for number in range(1, len(parts) + 1)]
    options, warning = options or Options(), _warning(questions)
    with new_folder(review.sources.study.project, Path(output), warning, has_batches=bool(parts)) as folder:
        shown = set() if parts else _write_page(review, questions, folder, None, options)
        for number, (name, part) in enumerate(zip(names, parts, strict=True), start=1):
            with batch_folder(folder, name, _warning(part)) as inner:
                shown |= _write_page(review, part, inner, (number, len(parts)), options)
    return ReviewResult(
        page=str(Path(output, *names[:1], PAGE)),
        batches=[str(Path(output, name)) for name in names],
        draws=[draw.gate for draw in review.draws],
        images=len(shown),
        open_questions=sum(map(is_open, questions)),
        not_ready={gate.name: gate.waits_for for gate in review.gates if gate.waits_for},
        warning=warning,
    )


@dataclass(frozen=True)
class _Review:
    """What every page of one review shares. While a draw is due, there are no `offers`."""

    sources: PagePixels
    ledger: Ledger
    report: GateReport
    gates: list[PageGate]
    people: list[ListedSigner]
    draws: list[DrawOffer]
    offers: list[Offer]

    @cached_property
    def heldout(self) -> HeldoutValues:
        return HeldoutValues(self.sources.heldout_values())


def _review_of(sources: PagePixels, gates: Sequence[str]) -> _Review:
    project, lock, now = sources.study.project, sources.lock, datetime.now(UTC)
    ledger = ledger_for(project, lock, now)
    keep_rejections(project, lock, ledger)
    states = request_states(lock, ledger, now)
    report = judge_gates(lock.manifest, lock, ledger, now, states)
    known = [state.gate.name for state in report.gates]
    Problems(unknown_name_message("gate", gate, known) for gate in gates if gate not in known).raise_any()
    chosen = [state for state in report.gates if state.gate.name in (gates or known)]
    due = {state.gate.name for state in chosen if state.sample and state.sample.draw_is_due}
    shown = [_hold_if_leaking(_page_gate(state, report, ledger, due), sources, states) for state in chosen]
    ready = {gate.name for gate in shown if not gate.waits_for}
    return _Review(
        sources,
        ledger,
        report,
        gates=shown,
        people=listed_signers(lock, ledger, now, [gate.name for gate in shown], states),
        draws=[draw for draw in draw_offers(lock, ledger, now, states) if draw.gate in due] if due else [],
        offers=[]
        if due
        else offers(lock, ledger, now, lambda state: state.request.gate.name in ready, states),
    )


def _page_gate(state: GateState, report: GateReport, ledger: Ledger, due: Collection[str]) -> PageGate:
    """`due` names the page's gates whose sample must be drawn first."""
    name = state.gate.name
    obstacles = state.obstacles or (before_release(report, ledger) if name == AUTHORITY else [])
    return PageGate(
        **dict(state.gate),
        namespace=namespace(name),
        sample_words=[] if due else list(_sample_words(state)),
        is_last=name == AUTHORITY,
        waits_for=[] if name in due else obstacles or ([_AFTER_THE_DRAW] if due else []),
    )


def _sample_words(state: GateState) -> Iterator[str]:
    if state.sample and state.gate.faulty_at_most is not None:
        yield (
            "You see images that were drawn at random, and any that were swapped in or came near a check's "
            "line. The others ship unseen. If you reject none here, your answers show with 95% confidence "
            f"that at most {exact_percent(state.gate.faulty_at_most)} of all are faulty. If you reject some, "
            "those never ship, and you may be sent more."
        )
        yield from state.sample.lines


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


def _chosen(offered: Sequence[Offer], lock: Lock, slots: Sequence[int]) -> list[Offer]:
    """Return the questions to send, leaving out the signed finals that would be a burden or a risk.

    A final that is or may be a copy counts as real tissue, which is sent only where it is needed.
    """
    if unasked := sorted(set(slots) - {offer.slot for offer in offered}):
        raise BadInput(f"These gates ask nothing about {text.slots(unasked)}. See: sgh-build gates")
    is_slim = is_data_set(lock) and not slots
    unneeded = {
        final.slot for final in lock.finals if is_slim or is_copy(final) or final.image.file.startswith(REAL)
    } - {offer.slot for offer in offered if is_open(offer)}
    wanted = set(slots)
    return [offer for offer in offered if offer.slot not in unneeded and (not slots or offer.slot in wanted)]


def _batches(questions: Sequence[Offer], most: int) -> list[list[Offer]]:
    """Split questions into batches of at most so many finals. Those about the package come last, apart."""
    slots = sorted({question.slot for question in questions if question.slot})
    batch_of = {slot: place // most for place, slot in enumerate(slots)}
    found: dict[int, list[Offer]] = {}
    for question in questions:
        found.setdefault(batch_of[question.slot] if question.slot else len(slots), []).append(question)
    return [found[number] for number in sorted(found)]


def _warning(questions: Sequence[Offer]) -> str:
    if not questions:
        return _NO_IMAGE
    return PATIENTS if any(is_open(question) and question.slot for question in questions) else _UNRELEASED


def _write_page(
    review: _Review,
    questions: Sequence[Offer],
    folder: OutputFolder,
    batch: tuple[int, int] | None,
    options: Options,
) -> set[int]:
    """Write a page with its pictures, and return the slots that it shows."""
    lock, warning, on_record = review.sources.lock, _warning(questions), sorted(review.ledger.present)
    by_slot: dict[int | None, list[Offer]] = {}
    for question in questions:
        by_slot.setdefault(question.slot, []).append(question)
    asked = {question.gate for question in questions} | {draw.gate for draw in review.draws}
    examined = [final for final in lock.finals if final.slot in by_slot]
    pictures = FinalPictures(review.sources, folder, review.heldout)
    finals: dict[int, PageFinal] = {}
    packs = []
    for start in range(0, len(examined), _FINALS_IN_PACK):
        details = {}
        for final in examined[start : start + _FINALS_IN_PACK]:
            finals[final.slot], details[final.slot] = pictures.with_evidence(final, by_slot[final.slot])
            if options.progress:
                options.progress("Writing pictures", len(finals), len(examined))
        packs.append(packed(DetailsPack(finals=details)))
    shipped = _shipped_to_show(lock) if None in by_slot else []
    finals |= {final.slot: pictures.alone(final) for final in shipped if final.slot not in finals}
    page = ReviewPage(
        project=lock.manifest.name,
        id=digest_json([[offer.id for offer in questions or review.draws], on_record]),
        um_per_px=lock.manifest.canvas.um_per_px,
        # Faults name real fields, so they go only where real fields do.
        faults=lock.faults if warning == PATIENTS else [],
        # A gate whose questions are all in other batches would pass for signed.
        gates=[gate for gate in review.gates if gate.waits_for or gate.name in asked],
        people=review.people,
        revoked=sorted(review.ledger.signers.revoked),
        slots=len(lock.finals),
        batch=batch,
        draws=review.draws,
        sheets=_sheets(lock, review.gates),
        questions=[
            Question(id=offer.id, round=offer.round, gate=offer.gate, standing=offer.standing)
            for offer in questions
        ],
        finals=[finals[slot] for slot in sorted(finals)],
        cautions=_shared_cautions(examined),
        packs=packs,
        pack_of={final.slot: place // _FINALS_IN_PACK for place, final in enumerate(examined)},
        package=packed(_package_on_page(review, by_slot[None], shipped, folder)) if None in by_slot else None,
        on_record=on_record,
    )
    title = f"Review: {page.project}" + (f", batch {batch[0]} of {batch[1]}" if batch else "")
    folder.add(PAGE, page_html(title, page, REVIEW_SCRIPTS, warning))
    return set(finals)


def _sheets(lock: Lock, gates: Sequence[PageGate]) -> Sheets | None:
    canvas = lock.manifest.canvas
    if not is_data_set(lock) or max(canvas.width, canvas.height) > MAX_TILE_PX:
        return None
    # Nothing tells what a gate of the author's own needs, so it gets all.
    everything = [kind for kinds in _IN_SIGHT.values() for kind in kinds]
    shows = {
        gate.name: _IN_SIGHT.get(gate.name, []) if gate.name in BUILT_IN_GATES else everything
        for gate in gates
    }
    return Sheets(width=canvas.width, height=canvas.height, shows=shows)


def _shared_cautions(finals: Sequence[Provenance]) -> list[str]:
    shared = list(image_cautions(finals[0])) if len(finals) > 1 else []
    for final in finals[1:]:
        own = set(image_cautions(final))
        shared = [caution for caution in shared if caution in own]
    return shared


def _shipped_to_show(lock: Lock) -> list[Provenance]:
    """Return up to a sheet of finals for the package's signers, first those that its evidence names."""
    named = [final for final in lock.finals if final.swap or final.relaxation]
    by_slot = {final.slot: final for final in [*named, *evenly_spaced(lock.finals, SHEET_SIZE)]}
    return list(by_slot.values())[:SHEET_SIZE]


def _package_on_page(
    review: _Review, questions: Sequence[Offer], shown: Sequence[Provenance], folder: OutputFolder
) -> PagePackage:
    lock, slots = review.sources.lock, {final.slot for final in shown}
    contents = contents_of(lock, review.report.review)
    if contents.card:
        # The images lie elsewhere in this folder, so the card's links to them would lead nowhere.
        for name, data in card_files(contents, links_images=False).items():
            folder.add(_CARD_FOLDER + name, data)
    shipment = shipment_of(contents)
    return PagePackage(
        questions=question_details(questions),
        images={name: final.slot for name, final in finals_by_name(lock).items() if final.slot in slots},
        files=len(shipment.digests),
        card=_CARD_FOLDER + CARD_PAGE if contents.card else None,
        texts={name: data.decode() for name, data in shipment.texts.items()},
        record=list(describe_record(review.report, review.ledger)),
    )
