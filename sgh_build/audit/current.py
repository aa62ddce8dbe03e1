"""Whether a lock is still that of its manifest and tables."""

from collections.abc import Iterator

from sgh_build.errors import BadInput
from sgh_build.gates.report import Fault
from sgh_build.history.manifests import history_faults
from sgh_build.manifest.meaning import meaning
from sgh_build.manifest.study import Study, load_study
from sgh_build.pipeline.coverage import unlisted_files, unscreened_references
from sgh_build.pipeline.known_copies import inherited_copies, read_known_copies
from sgh_build.project import Project
from sgh_build.records.checks import COPY, UNSCREENED_REFERENCES, failed
from sgh_build.records.differences import differences
from sgh_build.records.lock import Lock
from sgh_build.records.storage import read_lock
from sgh_build.values import counted


def current_lock(project: Project) -> Lock | None:
    """The project's lock, unless there is none or the manifest or a table has changed since."""
    study = load_study(project.manifest)
    lock = read_lock(project) if project.lock.exists() else None
    return None if lock is None or any(changes_since(lock, study)) else lock


def changes_since(lock: Lock, study: Study) -> Iterator[Fault]:
    yield from history_faults(study, lock.history)
    yield from _known_copy_faults(lock, study)
    yield from new_real_tissue(lock, study)
    for difference in differences(meaning(lock.manifest), meaning(study.manifest)):
        problem = f"not what was built: {difference.tell('in the lock', 'here')}."
        yield Fault(path=study.project.manifest.name, problem=problem)
    for name in sorted(lock.inputs.tables.keys() | study.table_digests.keys()):
        if lock.inputs.tables.get(name) != study.table_digests.get(name):
            yield Fault(
                path=name, problem="not what was built: its cells differ from those that the lock records."
            )


def new_real_tissue(lock: Lock, study: Study) -> Iterator[Fault]:
    """A fault if files have come among the references that the build did not know of."""
    if lock.is_outdated or not lock.finals or not unlisted_files(study):
        return
    recorded = lock.finals[0].checks.get(UNSCREENED_REFERENCES)
    if (now := unscreened_references(study)) != (recorded and recorded.evidence):
        problem = f"not what was built: {now}. Give each its row, and build again."
        yield Fault(path=study.manifest.references or study.project.manifest.name, problem=problem)


def _known_copy_faults(lock: Lock, study: Study) -> Iterator[Fault]:
    name = study.project.known_copies.name
    try:
        known = inherited_copies(study) | read_known_copies(study.path(name))
    except BadInput as error:
        yield Fault(path=name, problem=error.problems[0].rpartition(": ")[2])
        return
    if lost := lock.known_copies.keys() - known.keys():
        problem = f"it has lost {counted(len(lost), 'copy', 'copies')} that the build knew. Build again."
        yield Fault(path=name, problem=problem)
    for final in lock.finals:
        digests = sorted({final.source.pixel_sha256, final.image.pixel_sha256} & known.keys())
        if digests and COPY not in failed(final.checks):
            problem = (
                f"it lists slot {final.slot} ({final.id}) as a copy of {known[digests[0]]}. Build again."
            )
            yield Fault(path=name, problem=problem)
