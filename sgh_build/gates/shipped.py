"""The files that the package gates are signed for."""

from collections.abc import Iterable

from sgh_build.gates.gate import AUTHORITY
from sgh_build.gates.statement import Answer
from sgh_build.records.lock import Lock
from sgh_build.release.bag import PAYLOAD
from sgh_build.release.contents import contents_of, shipped_finals
from sgh_build.release.shipment import shipment_of


def shipped_digests(lock: Lock, signed: Iterable[Answer]) -> dict[str, str]:
    """The digest of each file of a lock's package, by name. Empty if it has no package.

    For an older lock they are those that were last signed for exactly its images.
    """
    if lock.faults or not lock.finals:
        return {}
    if not lock.is_outdated:
        return shipment_of(contents_of(lock)).digests
    images = _image_digests(lock)
    fitting = [
        answer
        for answer in signed
        if answer.project == lock.manifest.name
        # A newer statement is of a newer build, whose lock cannot be passed off as an older one.
        and not answer.has_annex
        and {name: digest for name, digest in answer.claim.files.items() if name.endswith(".png")} == images
    ]
    return max(fitting, key=_lateness).claim.files if fitting else {}


def _image_digests(lock: Lock) -> dict[str, str]:
    package = lock.manifest.package
    folder = PAYLOAD if package.bag else ""
    return {
        folder + package.names.format(n=number): final.image.file_sha256
        for number, final in enumerate(shipped_finals(lock), start=1)
    }


def _lateness(answer: Answer) -> tuple[bool, int]:
    """A release lists every statement before it, so the last one lists the most."""
    return answer.gate == AUTHORITY, len(answer.after)
