"""`review`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from sgh_build.errors import BadInput, CheckFailed, Problems
from sgh_build.gates.gate import gates_of
from sgh_build.gates.review import read_ledger
from sgh_build.gates.state import judge
from sgh_build.manifest.load import unknown
from sgh_build.options import Options
from sgh_build.output import PATIENTS
from sgh_build.package.identifiers import refuse_leaks
from sgh_build.review.finals import Gallery
from sgh_build.review.folder import PAGE, new_folder
from sgh_build.review.html import REVIEW_SCRIPTS, page_html
from sgh_build.review.model import Page, PageGate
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

    The folder holds real fields, unless its gates are all signed for the package. It replaces an earlier
    review, and refuses to replace anything else.
    """
    options, now = options or Options(), datetime.now(UTC)
    with open_sources(Path(manifest), options) as sources:
        project, lock = sources.study.project, sources.lock
        known = gates_of(lock.manifest)
        Problems(unknown("gate", gate, known) for gate in gates if gate not in known).raise_any()
        if len(lock.finals) > MAX_FINALS:
            raise BadInput(f"A review page holds up to {MAX_FINALS} images. Use `sgh-build sign` for more.")
        ledger = read_ledger(project, lock.manifest.name, None, now)
        report = judge(lock.manifest, lock, ledger, now)
        shown = [_unless_leaking(it, sources) for it in gates_on_page(report, ledger, gates or list(known))]
        questions = list(questions_on_page(lock, ledger, shown))
        asks_of_package = any(it.standing.slot is None for it in questions)
        # Those who answer only for the package are shown no real field, so they are sent none.
        asks_of_images = any(gate.signed_for == "image" for gate in shown)
        warning = PATIENTS if asks_of_images else _UNRELEASED
        with new_folder(project, Path(output), warning) as folder:
            gallery, finals = Gallery(sources, folder, sources.heldout_values()), []
            for final in lock.finals:
                finals.append(gallery.with_evidence(final) if asks_of_images else gallery.alone(final))
                if options.progress:
                    options.progress("Writing pictures", len(finals), len(lock.finals))
            page = Page(
                project=lock.manifest.name,
                um_per_px=lock.manifest.canvas.um_per_px,
                faults=lock.faults,
                gates=shown,
                questions=questions,
                finals=finals,
                package=package_on_page(lock, report, ledger) if asks_of_package else None,
                on_record=sorted(it.digest for it in ledger.statements),
            )
            folder.add(PAGE, page_html(f"Review: {page.project}", page, REVIEW_SCRIPTS, warning))
    return Review(
        page=str(Path(output, PAGE)),
        images=len(finals),
        open_questions=sum(it.standing.state != "signed" for it in questions),
        not_ready={gate.name: gate.waits_for for gate in shown if gate.waits_for},
        warning=warning,
    )


def _unless_leaking(gate: PageGate, sources: Sources) -> PageGate:
    """Nobody is asked to sign for a package that would be refused."""
    if gate.signed_for == "package" and not gate.waits_for:
        try:
            refuse_leaks(sources.study.project, sources.lock)
        except CheckFailed as refusal:
            return gate.model_copy(update={"waits_for": list(refusal.problems)})
    return gate
