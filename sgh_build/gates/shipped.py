"""The files that the package gates are signed for."""

from collections.abc import Iterable

from sgh_build.gates.gate import AUTHORITY
from sgh_build.gates.statement import Statement
from sgh_build.records.lock import Lock
from sgh_build.release.bag import PAYLOAD
from sgh_build.release.contents import contents_of, shipped_finals
from sgh_build.release.shipment import shipment_of


def is_older(lock: Lock) -> bool:
    """Whether an earlier release made the lock. This one cannot write the texts of its package."""
    return lock.format != Lock.model_fields["format"].default


def shipped_digests(lock: Lock, statements: Iterable[Statement]) -> dict[str, str]:
    """The digest of each file of a lock's package, by name. Empty if it has no package.

    For an older lock they are those that were last signed for exactly its images.
    """
    if lock.faults or not lock.finals:
        return {}
    if not is_older(lock):
        return shipment_of(contents_of(lock)).digests
    images = _image_digests(lock)
    fitting = [
        statement
        for statement in statements
        if statement.predicate.asked.project == lock.manifest.name
        and {name: digest for name, digest in _files(statement).items() if name.endswith(".png")} == images
    ]
    return _files(max(fitting, key=_lateness)) if fitting else {}


def _image_digests(lock: Lock) -> dict[str, str]:
    package = lock.manifest.package
    folder = PAYLOAD if package.bag else ""
    return {
        folder + package.names.format(n=number): final.image.file_sha256
        for number, final in enumerate(shipped_finals(lock), start=1)
    }


def _files(statement: Statement) -> dict[str, str]:
    return {subject.name: subject.digest.sha256 for subject in statement.subject}


def _lateness(statement: Statement) -> tuple[bool, int]:
    """A release lists every statement before it, so the last one lists the most."""
    return statement.predicate.asked.gate == AUTHORITY, len(statement.predicate.after)
