"""What a working copy remembers of rejections, in `private/`, where git neither stages nor stashes it."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from sgh_build.errors import BadInput
from sgh_build.gates import store, twins
from sgh_build.gates.ledger import Ledger
from sgh_build.gates.report import Fault
from sgh_build.gates.statement import Answer
from sgh_build.project import Project
from sgh_build.records.lock import Lock
from sgh_build.records.storage import read_lock


def keep_rejections(project: Project, lock: Lock | None, ledger: Ledger) -> None:
    """Keep a copy of each rejection and of its pixels, and record the verdicts on its twins."""
    for checked in ledger.with_earlier(ledger.rejections):
        store.keep_statement(project, checked.answer.gate, checked.signed)
    if lock:
        twins.keep_images(project, lock, rejected_pixels(checked.answer for checked in ledger.rejections))
    twins.save_twins(project, ledger.twins)


def keep_before_building(project: Project) -> None:
    """Keep the last build's rejected pixels, in case their rejection came in through git."""
    rejected = rejected_pixels(answer for _, _, answer in store.unchecked_answers(project.gates))
    if lacking := [pixels for pixels in rejected if not twins.is_kept(project, pixels)]:
        with suppress(BadInput):  # A lock that is missing or damaged must not stop its own replacement.
            twins.keep_images(project, read_lock(project), lacking)


def lost_rejections(project: Project, present: Collection[str]) -> Iterator[Fault]:
    """Those that this copy has seen, and that are no longer among the statements `present`."""
    kept = project.private / store.REJECTIONS
    for folder, digest, answer in store.unchecked_answers(kept):
        if answer.decision == "reject" and digest not in present:
            yield Fault(
                path=f"{project.gates.name}/{folder.relative_to(kept).as_posix()}",
                problem=f"this rejection by {answer.signer} is gone. To restore it, copy the folder "
                f"{project.private.name}/{store.REJECTIONS}/{store.SIGNED} into {project.gates.name}. "
                f"They wrote: {answer.note}",
            )


def rejected_pixels(answers: Iterable[Answer]) -> list[str]:
    return sorted(
        {pixels for answer in answers if answer.decision == "reject" and (pixels := answer.claim.pixels)}
    )
