"""Collecting the identifiers of a project and of this computer, and finding them in what would ship."""

import getpass
import posixpath
import re
import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sgh_build.base.errors import CheckFailed
from sgh_build.base.patients import is_placeholder
from sgh_build.base.project import Project
from sgh_build.base.text import listed
from sgh_build.gates.state import RequestState
from sgh_build.gates.store import read_signers
from sgh_build.study.catalog import BUILT_IN
from sgh_build.study.loading import Study, load_study
from sgh_build.study.manifest.tables import patient_columns
from sgh_build.study.records.lock import Lock
from sgh_build.study.shipping import MAX_IMAGES, contents_of
from sgh_build.study.shipping.anonymity import IdentifierKind, leaks, public_wording, remark_leaks

# A TCGA slide's barcode starts with its patient's.
_TCGA_PATIENT = re.compile(r"TCGA[-_.][A-Z0-9]{2}[-_.][A-Z0-9]{4}(?![A-Z0-9])", re.IGNORECASE)
_IN_RECEIPT = (IdentifierKind.SIGNER, IdentifierKind.ADDRESS)


def leak_warnings(project: Project, lock: Lock, study: Study | None = None) -> list[str]:
    """Return a sentence for each identifier that would ship, naming the manifest key to change.

    `build` shows these, since a change after signing makes signatures stale. The project's `study` is loaded
    unless it is given.
    """
    if not 0 < len(lock.finals) <= MAX_IMAGES:
        return []
    found = _leaks(lock, [*_project_identifiers(project, lock, study), *_computer_identifiers(project)])
    way_out = f"Change that in {project.manifest} and build again, before anyone signs."
    return [*(f"The package would not be anonymous: {leak}" for leak in found), way_out] if found else []


def refuse_leaks(project: Project, lock: Lock, study: Study | None = None) -> None:
    """Raise `CheckFailed` if the package would hold an identifier of the project or of this computer."""
    if warnings := leak_warnings(project, lock, study):
        raise CheckFailed(*warnings)


def project_leaks(project: Project, lock: Lock) -> list[str]:
    """Return a sentence for each of the project's own identifiers that would ship.

    It is for an auditor, so the names of this computer and its user are not searched for.
    """
    return _leaks(lock, _project_identifiers(project, lock))


def reservation_leaks(project: Project, lock: Lock, reservations: Mapping[str, str]) -> list[str]:
    """Return a sentence for each identifier in some reservations, which are given by whose they are."""
    if not reservations:
        return []
    identifiers = [*_project_identifiers(project, lock), *_computer_identifiers(project)]
    identifiers += _file_stems(lock)
    contents = contents_of(lock)
    if contents.is_blind:
        for name, category in lock.manifest.categories.items():
            identifiers += [(name, IdentifierKind.WITHHELD), (category.label, IdentifierKind.WITHHELD)]
    return remark_leaks(reservations, identifiers, public_wording(contents))


def refuse_leaking_reservations(project: Project, lock: Lock, states: Iterable[RequestState]) -> None:
    """Raise `CheckFailed` if a reservation that a receipt or a card would give holds an identifier.

    The question of a dropped gate is searched too, since it is in the receipt and no longer in the manifest.
    """
    places: dict[tuple[str, str], list[str]] = {}
    on_card: set[str] = set()
    dropped: dict[str, str] = {}
    for state in states:
        if (gate := state.request.gate).dropped:
            where = f"The gate {gate.name}, which a rejection keeps in the receipt,"
            dropped[where] = f"{gate.name}: {gate.question}"
        if state.review:
            on_card |= {reservation.text for reservation in state.review.reservations}
        for checked in state.latest_approvals:
            if text := checked.answer.reservation:
                places.setdefault((checked.signer.name, text), []).append(state.request.place)
    reservations = {
        f"The reservation '{text}' of {name} at {listed(own, most=3)}": text
        for (name, text), own in places.items()
    }
    # A card keeps the reservations of keys that have expired since, until those are revoked.
    for text in sorted(on_card - set(reservations.values())):
        reservations[f"The reservation '{text}', whose expired key can only be revoked,"] = text
    if found := reservation_leaks(project, lock, reservations):
        raise CheckFailed(
            *found, "The recipient would read that. Its signer must approve again, in other words."
        )
    if found := reservation_leaks(project, lock, dropped):
        raise CheckFailed(*found, "Add that gate to the manifest again, with another question.")


def _leaks(lock: Lock, identifiers: Sequence[tuple[str, IdentifierKind]]) -> list[str]:
    built_in = {part.name for part in BUILT_IN}
    overlays = (overlay for final in lock.finals for overlay in final.overlays)
    own_sentences = {
        overlay.disclosure for overlay in overlays if overlay.part is None or overlay.part.name in built_in
    }
    # The receipt gives the name and the question of each gate that the manifest adds.
    questions = {
        f"`gates.{name}`, which the receipt shows,": f"{name}: {block.question}"
        for name, block in lock.manifest.gates.items()
        if block.question
    }
    contents = contents_of(lock)
    identifiers = [*identifiers, *(_file_stems(lock) if contents.card else ())]
    # A card gives the questions too, and unlike the receipt it names no signer.
    private = [(text, kind) for text, kind in identifiers if contents.card or kind not in _IN_RECEIPT]
    return [
        *leaks(contents, identifiers, own_sentences, lock.manifest),
        *(remark_leaks(questions, private, public_wording(contents)) if questions else ()),
    ]


def _project_identifiers(
    project: Project, lock: Lock, study: Study | None = None
) -> list[tuple[str, IdentifierKind]]:
    """Each of the project's own identifiers, with what it is."""
    study = study or load_study(project.manifest)
    references = study.references.values()
    signers = [name for entry in read_signers(project).listed for name in entry.names.split(",")]
    kinds = {
        IdentifierKind.CANDIDATE: [*study.candidates, *(final.id for final in lock.finals)],
        IdentifierKind.REFERENCE: [reference.id for reference in references],
        IdentifierKind.PATH: [*lock.inputs.files, *lock.inputs.tables],
        IdentifierKind.SLIDE: _without_placeholders(reference.slide for reference in references),
        IdentifierKind.PATIENT: _without_placeholders(_listed_patients(study)),
        IdentifierKind.ARM: list(lock.manifest.arms),
        IdentifierKind.ADDRESS: [name for name in signers if "@" in name and "*" not in name],
        IdentifierKind.SIGNER: [name.partition("@")[0] for name in signers],
    }
    identifiers = [(text, kind) for kind, texts in kinds.items() for text in texts]
    barcodes = set(_TCGA_PATIENT.findall("\n".join(text for text, _ in identifiers)))
    return [
        *identifiers,
        *((barcode, IdentifierKind.PATIENT) for barcode in barcodes),
        *((word, IdentifierKind.PRIVATE) for word in lock.manifest.package.private_words),
    ]


def _file_stems(lock: Lock) -> list[tuple[str, IdentifierKind]]:
    """People call an image by its file's name, without the folder and the ending."""
    stems = (posixpath.splitext(name.rpartition("/")[2])[0] for name in lock.inputs.files)
    return [(stem, IdentifierKind.FILE) for stem in stems]


def _listed_patients(study: Study) -> Iterator[str]:
    for table in study.tables.values():
        columns = patient_columns(table.columns)
        yield from (
            name.strip() for row in table.rows for column in columns for name in row[column].split("|")
        )


def _without_placeholders(cells: Iterable[str]) -> list[str]:
    return [cell for cell in dict.fromkeys(cells) if not is_placeholder(cell)]


def _computer_identifiers(project: Project) -> list[tuple[str, IdentifierKind]]:
    host = socket.gethostname()
    found = [
        (str(project.folder.resolve()), IdentifierKind.FOLDER),
        (host, IdentifierKind.HOST),
        (host.split(".")[0], IdentifierKind.HOST),
    ]
    with suppress(KeyError, OSError, RuntimeError):  # a container's user may have no name and no home
        found += [(getpass.getuser(), IdentifierKind.USER), (str(Path.home()), IdentifierKind.FOLDER)]
    return found
