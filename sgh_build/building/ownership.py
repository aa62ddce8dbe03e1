"""Making sure that replacing a build folder loses nothing of anyone's."""

import os
from contextlib import suppress
from pathlib import Path

from sgh_build.errors import BadInput
from sgh_build.files.reading import read_bytes
from sgh_build.files.sums import MAX_BYTES, list_files, parse_sums
from sgh_build.manifest.study import Study
from sgh_build.project import SUMS, Project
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
    present = list_files(project.build).keys() if project.build.exists() else set()
    unlisted = present - _listed_in_sums(project)
    if unlisted and (foreign := sorted(unlisted - _listed_in_lock(project))):
        raise BadInput(
            *(
                f"{project.build / name}: no build made this file, and a new one would delete it. "
                "Move it elsewhere."
                for name in foreign
            )
        )


def _inputs_inside(study: Study) -> list[str]:
    project = study.project
    ours = [Path(os.path.realpath(it)) for it in (project.settled_build, project.staging, project.cache)]
    names = {*study.tables, *study.image_files()}
    real = {name: Path(os.path.realpath(project.folder / name)) for name in names if "\0" not in name}
    return sorted(name for name, path in real.items() if any(path.is_relative_to(folder) for folder in ours))


def _listed_in_sums(project: Project) -> set[str]:
    """Only sums that list a build's own report are a build's."""
    with suppress(BadInput):
        listed = parse_sums(read_bytes(project.build / SUMS, limit=MAX_BYTES), SUMS)
        if "SELECTION.json" in listed:
            return {SUMS, *listed}
    return set()


def _listed_in_lock(project: Project) -> set[str]:
    with suppress(BadInput):
        return {SUMS, *read_lock(project).outputs}
    return set()
