"""The words that would give a project away."""

import getpass
import socket
from contextlib import suppress
from pathlib import Path

from sgh_build.catalog import BUILT_IN
from sgh_build.errors import CheckFailed
from sgh_build.gates.store import read_signers
from sgh_build.manifest.study import load_study
from sgh_build.project import Project
from sgh_build.records.lock import Lock
from sgh_build.release.anonymity import leaks
from sgh_build.release.contents import contents_of


def refuse_leaks(project: Project, lock: Lock) -> None:
    """Raise `CheckFailed` if the package would hold an identifier of the project or of this computer."""
    if found := _leaks(lock, _this_computer(project) | _identifiers(project, lock)):
        raise CheckFailed(
            *(f"The package would not be anonymous: {leak}" for leak in found),
            f"Change the `package` block of {project.manifest}, then build again.",
        )


def project_leaks(project: Project, lock: Lock) -> list[str]:
    """For an auditor, whose own computer has nothing to do with the package."""
    return _leaks(lock, _identifiers(project, lock))


def _leaks(lock: Lock, identifiers: dict[str, str]) -> list[str]:
    built_in = {part.name for part in BUILT_IN}
    overlays = (overlay for final in lock.finals for overlay in final.overlays)
    own_sentences = {it.disclosure for it in overlays if it.part is None or it.part.name in built_in}
    return list(leaks(contents_of(lock), identifiers, own_sentences))


def _identifiers(project: Project, lock: Lock) -> dict[str, str]:
    """Each of the project's own identifiers, with what it is."""
    references = load_study(project.manifest).references.values()
    signers = [name for entry in read_signers(project).listed for name in entry.names.split(",")]
    kinds = {
        "a candidate's id": [final.id for final in lock.finals],
        "a reference": [reference.id for reference in references],
        "a path": [*lock.inputs.files, *lock.inputs.tables],
        "a slide's id": [reference.slide for reference in references],
        "an arm's name": list(lock.manifest.arms),
        "a signer": [*signers, *(name.partition("@")[0] for name in signers)],
        "a private word": lock.manifest.package.private_words,
    }
    return {word: kind for kind, words in kinds.items() for word in words}


def _this_computer(project: Project) -> dict[str, str]:
    host = socket.gethostname()
    found = {str(project.folder.resolve()): "a path"} | dict.fromkeys(
        (host, host.partition(".")[0]), "the host"
    )
    with suppress(KeyError, OSError, RuntimeError):  # a container's user may have no name and no home
        found |= {getpass.getuser(): "the user's name", str(Path.home()): "a path"}
    return found
