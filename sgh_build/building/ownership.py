"""Making sure that replacing a build folder loses nothing of anyone's."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sgh_build.errors import BadInput
from sgh_build.files.digests import digest_bytes
from sgh_build.files.reading import read_bytes
from sgh_build.files.sums import MAX_BYTES, list_files, parse_sums, sums_bytes
from sgh_build.manifest.study import Study
from sgh_build.project import REAL, SUMS, Project
from sgh_build.records.storage import read_lock


def check_output_folders(study: Study) -> None:
    project = study.project
    if project.settled_build.is_symlink():
        raise BadInput(
            f"{project.settled_build}: a build replaces this folder, so it cannot be a link. Link `build`."
        )
    if inside := _inputs_inside(study):
        raise BadInput(
            *(
                f"{name}: this input lies in a folder that sgh-build replaces. Move it elsewhere."
                for name in inside
            )
        )
    if foreign := _foreign_files(project):
        raise BadInput(
            *(
                f"{project.build / name}: no build made this file, and a new one would delete it. "
                "Move it elsewhere."
                for name in foreign
            )
        )


def _foreign_files(project: Project) -> list[str]:
    unlisted = set(list_files(project.build)) if project.build.exists() else set()
    for listing in (_listed_in_sums, _listed_in_lock):
        if unlisted and (listed := listing(project)):
            # Git leaves `real/` as it was when it checks out another build. What is odd there is set aside.
            unlisted = {name for name in unlisted - {SUMS, *listed} if not name.startswith(REAL)}
    return sorted(unlisted)


def _inputs_inside(study: Study) -> list[str]:
    project = study.project
    ours = [Path(os.path.realpath(it)) for it in (project.settled_build, project.staging, project.cache)]
    names = {*study.tables, *study.image_files()}
    real = {name: Path(os.path.realpath(project.folder / name)) for name in names if "\0" not in name}
    return sorted(name for name, path in real.items() if any(path.is_relative_to(folder) for folder in ours))


def sums_of(outputs: Mapping[str, str]) -> bytes:
    """A build's SHA256SUMS. It leaves out what git does, so that it holds in a clone."""
    return sums_bytes({name: digest for name, digest in outputs.items() if not name.startswith(REAL)})


def last_built(project: Project) -> dict[str, str]:
    """The digest that the last build gave each of its files: by the lock, or without one by the sums."""
    listed = _listed_in_lock(project) or _listed_in_sums(project)
    return listed | {SUMS: digest_bytes(sums_of(listed))}


def _listed_in_sums(project: Project) -> dict[str, str]:
    """Only sums that list a build's own report are a build's."""
    with suppress(BadInput):
        listed = parse_sums(read_bytes(project.build / SUMS, limit=MAX_BYTES), SUMS)
        if "SELECTION.json" in listed:
            return listed
    return {}


def _listed_in_lock(project: Project) -> dict[str, str]:
    with suppress(BadInput):
        return dict(read_lock(project).outputs)
    return {}
