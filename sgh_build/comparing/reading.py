"""Reading the two sides, and `diff`."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from sgh_build.audit.current import changes_since
from sgh_build.building.preview import preview_checks
from sgh_build.comparing.diff import compare
from sgh_build.comparing.result import Diff
from sgh_build.comparing.revision import at_revision
from sgh_build.comparing.side import Holder, Side
from sgh_build.errors import BadInput
from sgh_build.files.digests import readable_digests
from sgh_build.gates import requests_of, review_gates
from sgh_build.manifest.layers import Fetch, as_it_is
from sgh_build.manifest.origins import uses
from sgh_build.manifest.study import Study, load_study
from sgh_build.options import Options
from sgh_build.pipeline.choosing import choose
from sgh_build.pipeline.coverage import unlisted_files
from sgh_build.project import Project
from sgh_build.records.check_report import CheckReport
from sgh_build.records.lock import Inputs, Lock
from sgh_build.records.storage import read_record


def diff(
    before: Path | str,
    after: Path | str | None = None,
    options: Options | None = None,
    *,
    rev: str | None = None,
) -> Diff:
    """What differs in meaning between two manifests or locks, and what follows from it.

    With `rev`, `before` is read as it was at that git revision, and `after` defaults to the same file today.
    """
    if after is None and rev is None:
        raise BadInput("Name two manifests or locks, or one and --rev.")
    first, second, options = Path(before), Path(after or before), options or Options()
    with at_revision(first, rev) if rev else nullcontext(as_it_is) as fetch:
        old = _side(first, fetch, options)
    return compare(replace(old, name=f"{first} at {rev}") if rev else old, _side(second, as_it_is, options))


def _side(path: Path, fetch: Fetch, options: Options) -> Side:
    if path.name.lower().endswith(".lock.json"):
        return _of_lock(path, read_record(Lock, fetch(path)))
    study = load_study(path, fetch)
    names = sorted({*study.image_files(), *unlisted_files(study)})
    files = dict(zip(names, readable_digests(map(study.path, names), options.jobs), strict=True))
    if lock := _current_lock(study, files):
        return replace(_of_lock(path, lock), tables=study.tables)
    with choose(study, options) as choice:
        entries = {entry.id: entry for entry in choice.pool.candidates}
        checks = preview_checks(choice)
    rows = [study.candidates[pick.id] for pick in choice.selection.finals]
    return Side(
        name=str(path),
        manifest=study.manifest,
        selection=choice.selection,
        finals={
            pick.slot: Holder(
                **pick.model_dump(),
                arm=study.candidates[pick.id].arm,
                donors=study.candidates[pick.id].donors,
                provenance=str(entries[pick.id].values["provenance"]),
                values={name: entries[pick.id].number(name) for name in study.origins.metrics},
            )
            for pick in choice.selection.finals
        },
        checks=checks,
        inputs=Inputs(tables=study.table_digests, files=files),
        sources={row.id: tuple(filter(None, (row.file, row.overlaid))) for row in rows},
        tables=study.tables,
    )


def _current_lock(study: Study, files: dict[str, str | None]) -> Lock | None:
    with suppress(BadInput):
        lock = read_record(Lock, study.fetch(study.project.lock))
        if not any(changes_since(lock, study)) and lock.inputs.files.items() <= files.items():
            return lock
    return None


def _of_lock(path: Path, lock: Lock) -> Side:
    named = dict.fromkeys(use.name for use in uses(lock.manifest))
    return Side(
        name=str(path),
        manifest=lock.manifest,
        selection=lock.selection,
        finals={
            it.slot: Holder(
                slot=it.slot,
                id=it.id,
                category=it.category,
                arm=it.arm,
                pixel_sha256=it.image.pixel_sha256,
                provenance=it.provenance,
                donors=() if it.recipe else tuple(it.donors),
                relaxation=it.relaxation.concession.relaxation if it.relaxation else None,
                values={name: it.values[name].value for name in named if name in it.values},
            )
            for it in lock.finals
        },
        checks=CheckReport.of_lock(lock),
        inputs=lock.inputs,
        sources={
            it.id: (
                *(() if it.recipe else (it.source.file,)),
                *(str(overlay.details.get("file")) for overlay in it.overlays if overlay.part is None),
            )
            for it in lock.finals
        },
        outputs=lock.outputs,
        requests=requests_of(lock),
        gates=review_gates(Project(path), lock.manifest, lock),
    )
