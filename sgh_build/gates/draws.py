"""How a draw names its images and orders them, so that a stranger can work it out again.

A draw is shown to outsiders, and some of its images may never ship. So it names each by a seal: the digest
of the image's digests and an opening. Whoever has the draw's annex can make every opening, and a receipt
gives only those that it needs.
"""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Self, TypeAlias

from sgh_build.base.files.checksums import digest_bytes
from sgh_build.gates.statement import Claim, Draw

Role: TypeAlias = Literal["members", "pool"]


class ImageKey(NamedTuple):
    """What makes an image the same one for a draw. Its slot and the project's name play no part."""

    subjects: str
    label: str | None

    @classmethod
    def of(cls, claim: Claim) -> Self:
        return cls(subjects_text(claim.files), claim.asked.label)

    def opening(self, secret: str, role: Role) -> str:
        """Return its opening for one of a draw's lists. One list's opening tells nothing of the other."""
        return digest_bytes(f"{secret} {role} {self.subjects} {self.label}".encode())

    def sealed(self, secret: str, role: Role) -> str:
        return seal(self.opening(secret, role), self.subjects)


def subjects_text(subjects: Mapping[str, str]) -> str:
    """Return the digests of an image's pixels and masks as one text, such as `pixels=3f…`."""
    return " ".join(f"{name}={digest}" for name, digest in sorted(subjects.items()))


def seal(opening: str, subjects: str) -> str:
    return digest_bytes(f"{opening} {subjects}".encode())


def seals(images: Iterable[ImageKey], secret: str, role: Role) -> list[str]:
    """Return the seals of some images, sorted, so that their order tells nothing."""
    return sorted({image.sealed(secret, role) for image in images})


def drawn_order(draw: Draw) -> list[str]:
    """Return the seals of a draw's pool in their random order. Draws with one `random` rank them alike."""
    return sorted(set(draw.pool), key=lambda sealed: digest_bytes(f"{draw.random} {sealed}".encode()))
