"""The quick depth: every sum and schema, and whether the lock is still that of its manifest and tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sgh_build.base.differences import differences
from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import (
    MAX_BYTES,
    compare_digests,
    digest_bytes,
    list_files,
    parse_sums,
    readable_digests,
)
from sgh_build.base.files.reading import read_bytes
from sgh_build.base.project import REAL, SUMS, Project
from sgh_build.base.text import counted
from sgh_build.commands.verify.result import AuditFindings
from sgh_build.gates.result import Fault
from sgh_build.pipeline.checks.known_copies import inherited_copies, read_known_copies
from sgh_build.pipeline.checks.unlisted_references import (
    other_files_of,
    unlisted_files,
    unscreened_references,
)
from sgh_build.protocol.history.manifests import history_faults
from sgh_build.study.loading import Study, load_study
from sgh_build.study.manifest import meaning
from sgh_build.study.records.build_folder import record_model
from sgh_build.study.records.checks import COPY, UNSCREENED_REFERENCES, failed
from sgh_build.study.records.lock import MAX_RECORD_BYTES, Lock, read_lock, read_record
from sgh_build.study.records.step_results import ImageInfo, MeasuredValues, stored_images


@dataclass(frozen=True)
class FileDigests:
    """The files as they are now. Nothing about them is taken from a cache."""

    build: Mapping[str, Path]
    digests: dict[Path, str | None]
    """By absolute path."""
    unlisted: list[str]
    """The files among the references that no table lists."""
    withheld: frozenset[Path] = frozenset()
    """The references, in an audit that goes without them. Their digests are the lock's."""

    def digest(self, name: str) -> str | None:
        """Return the digest of a file of the build, or None if it is not there."""
        return self.digests.get(self.build[name]) if name in self.build else None

    def is_left_out(self, name: str) -> bool:
        """Whether a file belongs to the folder of real pixels, and this is a copy without that folder."""
        return name.startswith(REAL) and not self._has_real_folder

    @cached_property
    def _has_real_folder(self) -> bool:
        return any(name.startswith(REAL) for name in self.build)


def check_integrity(
    project: Project,
    study: Study | None,
    lock: Lock | None,
    jobs: int,
    findings: AuditFindings,
    *,
    without_references: bool = False,
) -> FileDigests:
    """Hold every output and input to its recorded digest and schema, and return the digests found."""
    build: dict[str, Path] = {}
    with findings.from_errors(project.name_of("")):
        build = list_files(project.build.absolute())
    withheld = _recorded_references(study, lock) if without_references and study and lock else {}
    # The lock is not trusted to say which files may be opened.
    unlisted = unlisted_files(study) if study and not withheld else []
    named = _named_inputs(study, unlisted) if study else {}
    names = [name for name in lock.inputs.files if name in named] if lock else []
    inputs = dict(zip(names, map(Path, study.path_texts(names)), strict=True)) if study else {}
    paths = [path for path in (*build.values(), *inputs.values()) if path not in withheld]
    digests = dict(zip(paths, readable_digests(paths, jobs), strict=True))
    hashed = FileDigests(build, digests | withheld, unlisted, frozenset(withheld))
    _check_outputs(project, lock, hashed, findings)
    _check_schemas(project, build, findings)
    if lock:
        for name, path in inputs.items():
            _check_input(name, path, hashed.digests[path], lock, named[name], findings)
    if withheld and study and lock:
        files = {row.file for row in study.references.values() if row.file}
        references = counted(len(files) + len(recorded_unlisted(study, lock)), "reference")
        findings.unchecked.append(
            f"Without the {references}, these were taken from the lock: their own "
            "digests and values, every search for their tissue, and each image or picture made from them."
        )
    elif study and lock:
        paths = [inputs[row.file] for row in study.references.values() if row.file in inputs]
        if paths and not any(digests[path] for path in paths):
            findings.notes.append("No reference is here. To audit all the rest, add --without-references.")
    return hashed


def _recorded_references(study: Study, lock: Lock) -> dict[Path, str | None]:
    """Return the lock's digest of each reference's file, with or without a row, and of its masks."""
    from sgh_build.pipeline.whole_slides import OTHER_FILES, companions_of  # A quick audit needs no imaging.

    listed = (name for row in study.references.values() for name in (row.file, *row.masks.values()))
    names = [*listed, *recorded_unlisted(study, lock)]
    for label, found in lock.steps.items():
        if label.endswith(f": {OTHER_FILES}") and isinstance(found, MeasuredValues):
            name = label.removeprefix("reference ").removesuffix(f": {OTHER_FILES}")
            names += companions_of(study.references[name].file if name in study.references else name, found)
    return {study.path(name).absolute(): lock.inputs.files.get(name) for name in names if name}


def recorded_unlisted(study: Study, lock: Lock) -> list[str]:
    """Return the images that the build found among the references, though no table lists them."""
    listed = set(study.image_files())
    return [
        name for name in lock.inputs.files if name not in listed and f"reference {name}: pixels" in lock.steps
    ]


def _named_inputs(study: Study, unlisted: Sequence[str]) -> dict[str, str]:
    """Each input image, with the label of the step that decoded it."""
    named = {name: f"reference {name}: pixels" for name in unlisted} | dict.fromkeys(study.mask_files(), "")
    named |= {row.file: f"reference {row.id}: pixels" for row in study.references.values()}
    named = dict.fromkeys(other_files_of(study, named), "") | named
    for row in study.candidates.values():
        named |= {
            row.label_map: "",
            row.file: f"candidate {row.id}: pixels",
            row.overlaid: f"candidate {row.id}: overlaid",
        }
    return named


def _check_outputs(project: Project, lock: Lock | None, hashed: FileDigests, findings: AuditFindings) -> None:
    found = {name: digest for name in hashed.build if name != SUMS and (digest := hashed.digest(name))}
    lists: dict[str, Mapping[str, str]] = {}
    if lock:
        lists["the lock"] = {
            name: digest for name, digest in lock.outputs.items() if not hashed.is_left_out(name)
        }
        if absent := len(lock.outputs) - len(lists["the lock"]):
            findings.notes.append(
                f"{project.name_of(REAL)} is not here, as in any git clone, so its {counted(absent, 'file')} "
                "with real pixels could not be compared. None of them ships."
            )
    with findings.from_errors(project.name_of(SUMS)):
        lists[SUMS] = parse_sums(read_bytes(project.build / SUMS, limit=MAX_BYTES), str(project.build / SUMS))
    disagreeing: dict[tuple[str, str], list[str]] = {}
    for source, listed in lists.items():
        # The sums leave out what git does, so that `sha256sum -c` passes in a clone.
        own = {name: digest for name, digest in found.items() if source != SUMS or not name.startswith(REAL)}
        for name, problem in compare_digests(listed, own):
            disagreeing.setdefault((name, problem), []).append(source)
    pixels = {
        image.file_sha256: image.pixel_sha256
        for step in (lock.steps.values() if lock else ())
        for image in stored_images(step)
    }
    for (name, problem), sources in sorted(disagreeing.items()):
        expected = lists[sources[0]].get(name)
        how = (
            how_changed(hashed.build[name], expected, pixels.get(expected))
            if expected and name in found and findings.has_few_faults
            else ""
        )
        findings.fault(project.name_of(name), f"{problem} (against {' and '.join(sources)}).{how}")


def _check_input(
    name: str, path: Path, digest: str | None, lock: Lock, label: str, findings: AuditFindings
) -> None:
    expected = lock.inputs.files[name]
    if digest == expected:
        return
    if digest is None:
        findings.fault(name, "missing: the build read this file, and it is not there or cannot be read.")
    elif expected is None:
        findings.fault(name, "new: this file was not there when the build was made.")
    else:
        seen = lock.steps.get(label)
        pixels = seen.pixel_sha256 if isinstance(seen, ImageInfo) else None
        how = how_changed(path, expected, pixels) if findings.has_few_faults else ""
        findings.fault(name, f"changed: expected SHA-256 {expected}, found {digest} (against the lock).{how}")


def how_changed(path: Path, file_sha256: str, pixel_sha256: str | None) -> str:
    """Return a sentence to append on how a file differs from its record, or "" if there is no telling."""
    try:
        if pixel_sha256:
            same = pixel_sha256 in pixel_digests(path)
            return " It was re-encoded: the pixels are the same." if same else " The pixels differ."
        converted = (
            digest_bytes(read_bytes(path, limit=MAX_RECORD_BYTES).replace(b"\r\n", b"\n")) == file_sha256
        )
    except BadInput:
        return " It can no longer be read."
    return " Only its line ends differ: check it out again, with git's conversion off." if converted else ""


def pixel_digests(path: Path) -> Iterable[str]:
    """The digest of a file's pixels as a picture, and then as a mask, as far as it is either."""
    from sgh_build.base.files.images import decode_image, decode_mask, image_bytes
    from sgh_build.base.files.png import pixel_digest

    data = image_bytes(path)
    try:
        rgb = decode_image(data, str(path)).rgb
    except BadInput:  # A mask of 16 bits is too dark to pass for a picture.
        yield pixel_digest(decode_mask(data, str(path)))
        return
    yield pixel_digest(rgb)
    if (rgb == rgb[..., :1]).all():
        yield pixel_digest(decode_mask(data, str(path)))


def _check_schemas(project: Project, build: Mapping[str, Path], findings: AuditFindings) -> None:
    for name, path in build.items():
        if model := record_model(name):
            with findings.from_errors(project.name_of(name)):
                read_record(model, path)


def current_lock(project: Project) -> Lock | None:
    """The project's lock, unless there is none or the manifest or a table has changed since."""
    study = load_study(project.manifest)
    lock = read_lock(project) if project.lock.exists() else None
    return None if lock is None or any(changes_since(lock, study)) else lock


def changes_since(lock: Lock, study: Study, unlisted: Sequence[str] | None = None) -> Iterator[Fault]:
    """Yield each way in which a study is no longer the one that was built.

    A caller that already has the study's `unlisted_files` passes them, to spare a walk of the folders.
    """
    yield from history_faults(study, lock.history)
    yield from _known_copy_faults(lock, study)
    yield from new_real_tissue(lock, study, unlisted_files(study) if unlisted is None else unlisted)
    for difference in differences(meaning(lock.manifest), meaning(study.manifest)):
        problem = f"not what was built: {difference.tell('in the lock', 'here')}."
        yield Fault(path=study.project.manifest.name, problem=problem)
    for name in sorted(lock.inputs.tables.keys() | study.table_digests.keys()):
        if lock.inputs.tables.get(name) != study.table_digests.get(name):
            yield Fault(
                path=name, problem="not what was built: its cells differ from those that the lock records."
            )


def new_real_tissue(lock: Lock, study: Study, unlisted: Sequence[str]) -> Iterator[Fault]:
    """Yield a fault if files have come among the references that the build did not know of."""
    if lock.is_outdated or not lock.finals or not unlisted:
        return
    recorded = lock.finals[0].checks.get(UNSCREENED_REFERENCES)
    if (now := unscreened_references(study, unlisted)) != (recorded and recorded.evidence):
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
