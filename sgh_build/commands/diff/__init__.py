"""`diff`: reading two manifests, locks or git revisions, and comparing them."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from sgh_build.base.errors import BadInput, CannotRun
from sgh_build.base.files.checksums import readable_digests
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.commands.diff.compare import DiffSide, SlotHolder, compare
from sgh_build.commands.diff.result import Diff
from sgh_build.commands.select import choose, preview_checks
from sgh_build.commands.verify.integrity import changes_since
from sgh_build.gates import requests_of, review_gates
from sgh_build.pipeline.checks.unlisted_references import unlisted_files
from sgh_build.study.loading import Study, load_study
from sgh_build.study.manifest.reading import Fetch, as_it_is
from sgh_build.study.manifest.value_origins import uses
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.lock import Inputs, Lock, read_record


@contextmanager
def at_revision(file: Path, revision: str) -> Iterator[Fetch]:
    """Files that git shows as changed come from the revision. All others are read where they lie."""
    root = Path(os.fsdecode(_git(file.parent, "rev-parse", "--show-toplevel")).strip()).resolve()
    commit = (
        _git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    )
    fields = os.fsdecode(_git(root, "diff", "--name-status", "--no-renames", "-z", commit, "--")).split("\0")
    changed = dict(zip(fields[1::2], fields[::2], strict=False))
    _git(root, "cat-file", "-e", f"{commit}:{file.resolve().relative_to(root).as_posix()}")
    with TemporaryDirectory(prefix="sgh-revision-") as scratch:

        def fetch(path: Path) -> Path:
            real = path.resolve()
            name = real.relative_to(root).as_posix() if real.is_relative_to(root) else ""
            if name not in changed:
                return path
            copy = Path(scratch, name)
            if changed[name] != "A" and not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(_git(root, "cat-file", "--filters", f"{commit}:{name}"))
            return copy

        yield fetch


def _git(folder: Path, *arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except FileNotFoundError as error:
        if not folder.is_dir():
            raise BadInput(f"{folder}: no such folder. Check the path.") from error
        raise CannotRun("--rev needs git. Install it, for example with: apt install git") from error
    if done.returncode:
        raise BadInput(f"--rev: git says: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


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


def _side(path: Path, fetch: Fetch, options: Options) -> DiffSide:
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
    return DiffSide(
        name=str(path),
        manifest=study.manifest,
        selection=choice.selection,
        finals={
            pick.slot: SlotHolder(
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


def _of_lock(path: Path, lock: Lock) -> DiffSide:
    named = dict.fromkeys(use.name for use in uses(lock.manifest))
    return DiffSide(
        name=str(path),
        manifest=lock.manifest,
        selection=lock.selection,
        finals={
            it.slot: SlotHolder(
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
