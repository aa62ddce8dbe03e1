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
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.commands.diff.compare import DiffSide, SlotHolder, compare
from sgh_build.commands.diff.result import Diff
from sgh_build.commands.select import choose, current_lock, preview_checks
from sgh_build.commands.verify.integrity import changes_since
from sgh_build.gates import requests_of, review_gates
from sgh_build.pipeline.checks.unlisted_references import unlisted_files
from sgh_build.study.loading import Study, load_study
from sgh_build.study.manifest.reading import Fetch, same_path
from sgh_build.study.manifest.value_origins import uses
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.lock import Inputs, Lock, read_lock_file


def diff(
    before: AnyPath,
    after: AnyPath | None = None,
    options: Options | None = None,
    *,
    rev: str | None = None,
) -> Diff:
    """Say what differs in meaning between two manifests or locks, and what follows from it.

    Parameters
    ----------
    before : str or path-like
        A manifest, or a lock (`*.lock.json`).
    after : str or path-like, optional
        Another. With `rev`, it defaults to `before` as it is today.
    options : Options, optional
        Workers, progress, and permission to run the manifest's commands.
    rev : str, optional
        Read `before` as it was at this git revision.

    Returns
    -------
    Diff
        The changed keys, inputs and slots, and which files and signatures they affect.

    Raises
    ------
    BadInput
        If neither `after` nor `rev` is given, or a file or the revision cannot be read.
    CannotRun
        If a model, an extra or a program that is needed is missing.
    """
    if after is None and rev is None:
        raise BadInput("Name two manifests or locks, or one and --rev.")
    first, second, options = Path(before), Path(after or before), options or Options()
    with _at_revision(first, rev) if rev else nullcontext(same_path) as fetch:
        old = _read_side(first, fetch, options)
    return compare(
        replace(old, name=f"{first} at {rev}") if rev else old, _read_side(second, same_path, options)
    )


def _read_side(path: Path, fetch: Fetch, options: Options) -> DiffSide:
    """Read a lock, or a manifest's current lock, or else apply the manifest's rule."""
    if path.name.lower().endswith(".lock.json"):
        return _side_of_lock(path, read_lock_file(fetch(path)))
    study = load_study(path, fetch)
    # This reads no image, but knows only of a build that was made in this folder.
    if fetch is same_path and (lock := current_lock(study, options)):
        return replace(_side_of_lock(path, lock), tables=study.tables)
    names = sorted({*study.image_files(), *unlisted_files(study)})
    files = dict(zip(names, readable_digests(map(study.path, names), options.jobs), strict=True))
    if lock := _lock_of_same_inputs(study, files):
        return replace(_side_of_lock(path, lock), tables=study.tables)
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


def _lock_of_same_inputs(study: Study, files: dict[str, str | None]) -> Lock | None:
    """Return the study's lock, if it has one and nothing has changed since it was built."""
    with suppress(BadInput):
        lock = read_lock_file(study.fetch(study.project.lock))
        if not any(changes_since(lock, study)) and lock.inputs.files.items() <= files.items():
            return lock
    return None


def _side_of_lock(path: Path, lock: Lock) -> DiffSide:
    named = dict.fromkeys(use.name for use in uses(lock.manifest))
    gates = review_gates(Project(path), lock.manifest, lock)
    return DiffSide(
        name=str(path),
        manifest=lock.manifest,
        selection=lock.selection,
        finals={
            final.slot: SlotHolder(
                slot=final.slot,
                id=final.id,
                category=final.category,
                arm=final.arm,
                pixel_sha256=final.image.pixel_sha256,
                provenance=final.provenance,
                donors=() if final.recipe else tuple(final.donors),
                relaxation=final.relaxation.concession.relaxation if final.relaxation else None,
                values={name: final.values[name].value for name in named if name in final.values},
            )
            for final in lock.finals
        },
        checks=CheckReport.of_lock(lock),
        inputs=lock.inputs,
        sources={
            final.id: (
                *(() if final.recipe else (final.source.file,)),
                *(str(overlay.details.get("file")) for overlay in final.overlays if overlay.part is None),
            )
            for final in lock.finals
        },
        outputs=lock.outputs,
        requests=requests_of(lock, review=gates.review),
        gates=gates,
    )


@contextmanager
def _at_revision(file: Path, revision: str) -> Iterator[Fetch]:
    """Yield a function that gives the path of any file as it was at a git revision.

    Files that git shows as changed are copied out of the revision. All others are read in place.
    """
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
        process = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except FileNotFoundError as error:
        if not folder.is_dir():
            raise BadInput(f"{folder}: no such folder. Check the path.") from error
        raise CannotRun("--rev needs git. Install it, for example with: apt install git") from error
    if process.returncode:
        raise BadInput(f"--rev: git says: {process.stderr.decode(errors='replace').strip()}")
    return process.stdout
