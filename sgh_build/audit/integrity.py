"""The quick depth: every sum and every schema."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sgh_build.audit.result import Findings
from sgh_build.errors import BadInput
from sgh_build.files.digests import digest_bytes, readable_digests
from sgh_build.files.reading import read_bytes
from sgh_build.files.sums import MAX_BYTES, compare_digests, list_files, parse_sums
from sgh_build.manifest.study import Study
from sgh_build.pipeline.coverage import unlisted_files
from sgh_build.project import REAL, SUMS, Project
from sgh_build.records.folder import record_model
from sgh_build.records.lock import Lock
from sgh_build.records.results import Inspected, stored_images
from sgh_build.records.storage import MAX_RECORD_BYTES, read_record
from sgh_build.values import counted


@dataclass(frozen=True)
class Hashed:
    """The files as they are now. Nothing about them is taken from a cache."""

    build: Mapping[str, Path]
    digests: dict[Path, str | None]
    """By absolute path."""

    def digest(self, name: str) -> str | None:
        """Of a file of the build."""
        return self.digests.get(self.build[name]) if name in self.build else None

    def is_left_out(self, name: str) -> bool:
        """Whether a file belongs to the folder of real pixels, and this is a copy without that folder."""
        return name.startswith(REAL) and not self._has_real_folder

    @cached_property
    def _has_real_folder(self) -> bool:
        return any(name.startswith(REAL) for name in self.build)


def check_integrity(
    project: Project, study: Study | None, lock: Lock | None, jobs: int, findings: Findings
) -> Hashed:
    build: dict[str, Path] = {}
    with findings.from_errors(project.name_of("")):
        build = list_files(project.build.absolute())
    # The lock is not trusted to say which files may be opened.
    named = _named_inputs(study) if study else {}
    inputs = (
        {name: study.path(name).absolute() for name in lock.inputs.files if name in named}
        if study and lock
        else {}
    )
    paths = [*build.values(), *inputs.values()]
    hashed = Hashed(build, dict(zip(paths, readable_digests(paths, jobs), strict=True)))
    _check_outputs(project, lock, hashed, findings)
    _check_schemas(project, build, findings)
    if lock:
        for name, path in inputs.items():
            _check_input(name, path, hashed.digests[path], lock, named[name], findings)
    return hashed


def _named_inputs(study: Study) -> dict[str, str]:
    """Each input image, with the label of the step that decoded it."""
    named = {name: f"reference {name}: pixels" for name in unlisted_files(study)}
    named |= {row.file: f"reference {row.id}: pixels" for row in study.references.values()}
    for row in study.candidates.values():
        named |= {
            row.label_map: "",
            row.file: f"candidate {row.id}: pixels",
            row.overlaid: f"candidate {row.id}: overlaid",
        }
    return named


def _check_outputs(project: Project, lock: Lock | None, hashed: Hashed, findings: Findings) -> None:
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
        it.file_sha256: it.pixel_sha256
        for step in (lock.steps.values() if lock else ())
        for it in stored_images(step)
    }
    for (name, problem), sources in sorted(disagreeing.items()):
        expected = lists[sources[0]].get(name)
        how = (
            how_changed(hashed.build[name], expected, pixels.get(expected))
            if expected and name in found
            else ""
        )
        findings.fault(project.name_of(name), f"{problem} (against {' and '.join(sources)}).{how}")


def _check_input(
    name: str, path: Path, digest: str | None, lock: Lock, label: str, findings: Findings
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
        how = how_changed(path, expected, seen.pixel_sha256 if isinstance(seen, Inspected) else None)
        findings.fault(name, f"changed: expected SHA-256 {expected}, found {digest} (against the lock).{how}")


def how_changed(path: Path, file_sha256: str, pixel_sha256: str | None) -> str:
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
    """The digest of a file's pixels as a picture, and then as a label map."""
    from sgh_build.files.images import pixel_digest, read_image

    rgb = read_image(path).rgb
    yield pixel_digest(rgb)
    if (rgb == rgb[..., :1]).all():
        yield pixel_digest(rgb[..., 0])


def _check_schemas(project: Project, build: Mapping[str, Path], findings: Findings) -> None:
    for name, path in build.items():
        if model := record_model(name):
            with findings.from_errors(project.name_of(name)):
                read_record(model, path)
