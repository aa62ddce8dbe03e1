"""`review`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from sgh_build.errors import BadInput, CheckFailed, Problems
from sgh_build.files.digests import digest_json
from sgh_build.gates.gate import gates_of
from sgh_build.gates.review import ledger_for
from sgh_build.gates.state import judge
from sgh_build.manifest.load import unknown
from sgh_build.options import Options
from sgh_build.output import PATIENTS
from sgh_build.package.identifiers import refuse_leaks
from sgh_build.records.lock import Lock
from sgh_build.review.checks import is_copy
from sgh_build.review.finals import Gallery
from sgh_build.review.folder import PAGE, new_folder
from sgh_build.review.html import REVIEW_SCRIPTS, page_html
from sgh_build.review.keys import barred_keys, listed_keys
from sgh_build.review.model import Final, Page, PageGate, Question
from sgh_build.review.questions import gates_on_page, package_on_page, questions_on_page
from sgh_build.review.sources import Sources, open_sources
from sgh_build.values import Model

MAX_FINALS = 500
"""Far more than anyone looks at in full, and about what a browser's storage holds the signatures of."""

_UNRELEASED = "This folder holds images that have not been released. Do not publish it."


class Review(Model):
    """What `review --json` prints."""

    page: str
    images: int
    open_questions: int
    not_ready: dict[str, list[str]]
    warning: str = PATIENTS


def write_review(
    manifest: Path | str, output: Path | str, options: Options | None = None, *, gates: Sequence[str] = ()
) -> Review:
    """Write the folder that a signer opens in a browser, for some gates or by default for all.

    The folder holds real tissue only for the images that have an open question. It replaces an earlier
    review, and refuses to replace anything else.
    """
    options, now = options or Options(), datetime.now(UTC)
    with open_sources(Path(manifest), options) as sources:
        project, lock = sources.study.project, sources.lock
        known = gates_of(lock.manifest)
        Problems(unknown("gate", gate, known) for gate in gates if gate not in known).raise_any()
        if len(lock.finals) > MAX_FINALS:
            raise BadInput(f"A review page holds up to {MAX_FINALS} images. Use `sgh-build sign` for more.")
        ledger = ledger_for(project, lock, now)
        report = judge(lock.manifest, lock, ledger, now)
        shown = [_unless_leaking(it, sources) for it in gates_on_page(report, ledger, gates or list(known))]
        questions = _sendable(list(questions_on_page(lock, ledger, shown)), lock)
        asked = {it.standing.slot for it in questions}
        compared = {it.standing.slot for it in questions if it.is_open} - {None}
        warning = PATIENTS if compared else _UNRELEASED
        with new_folder(project, Path(output), warning) as folder:
            gallery, finals = Gallery(sources, folder, sources.heldout_values()), list[Final]()
            for done, final in enumerate(lock.finals, start=1):
                if final.slot in asked:
                    finals.append(gallery.with_evidence(final, is_compared=final.slot in compared))
                elif None in asked:
                    finals.append(gallery.alone(final))
                if options.progress:
                    options.progress("Writing pictures", done, len(lock.finals))
            on_record = sorted(it.digest for it in ledger.statements)
            page = Page(
                project=lock.manifest.name,
                id=digest_json([[it.id for it in questions], on_record]),
                um_per_px=lock.manifest.canvas.um_per_px,
                # They name real fields.
                faults=lock.faults if compared else [],
                gates=shown,
                keys=list(listed_keys(ledger.signers, shown)),
                barred_keys=barred_keys(ledger.signers, now),
                slots=len(lock.finals),
                questions=questions,
                finals=finals,
                package=package_on_page(lock, report, ledger) if None in asked else None,
                on_record=on_record,
            )
            folder.add(PAGE, page_html(f"Review: {page.project}", page, REVIEW_SCRIPTS, warning))
    return Review(
        page=str(Path(output, PAGE)),
        images=len(finals),
        open_questions=sum(it.is_open for it in questions),
        not_ready={gate.name: gate.waits_for for gate in shown if gate.waits_for},
        warning=warning,
    )


def _sendable(questions: Sequence[Question], lock: Lock) -> list[Question]:
    """A final that failed as a copy is real tissue itself, so it is sent only for an open question."""
    copies = {final.slot for final in lock.finals if is_copy(final)}
    unneeded = copies - {it.standing.slot for it in questions if it.is_open}
    return [it for it in questions if it.standing.slot not in unneeded]


def _unless_leaking(gate: PageGate, sources: Sources) -> PageGate:
    """Nobody is asked to sign for a package that would be refused."""
    if gate.signed_for == "package" and not gate.waits_for:
        try:
            refuse_leaks(sources.study.project, sources.lock)
        except CheckFailed as refusal:
            return gate.model_copy(update={"waits_for": list(refusal.problems)})
    return gate
