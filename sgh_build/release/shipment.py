"""Every file of a package, by its name in the zip."""

from collections.abc import Mapping
from dataclasses import dataclass

from sgh_build.files.digests import digest_bytes
from sgh_build.files.sums import sums_bytes
from sgh_build.project import SUMS
from sgh_build.records.lock import Lock
from sgh_build.records.provenance import Provenance
from sgh_build.records.storage import record_bytes
from sgh_build.release import bag, texts
from sgh_build.release.contents import Contents, contents_of, shipped_finals

CONTENTS = "contents.json"


@dataclass(frozen=True)
class Shipment:
    images: Mapping[str, str]
    """Their digests, in the package's order."""
    texts: Mapping[str, bytes]

    @property
    def digests(self) -> dict[str, str]:
        written = {name: digest_bytes(data) for name, data in self.texts.items()}
        return dict(sorted({**self.images, **written}.items()))

    def with_texts(self, texts: Mapping[str, bytes]) -> "Shipment":
        return Shipment(self.images, {**self.texts, **texts})

    def inside(self, folder: str) -> "Shipment":
        return Shipment(
            {folder + name: digest for name, digest in self.images.items()},
            {folder + name: data for name, data in self.texts.items()},
        )


def shipment_of(contents: Contents, stored: Mapping[str, bytes] | None = None) -> Shipment:
    """`stored` holds texts to take as they are, by their names without a bag's folder."""

    def text(name: str, written: bytes) -> dict[str, bytes]:
        return {name: (stored or {}).get(name, written)}

    plain = Shipment(
        {name: image.sha256 for name, image in contents.named_images.items()},
        text(CONTENTS, record_bytes(contents))
        | text("metadata.csv", texts.metadata(contents))
        | text("DISCLOSURE.txt", texts.disclosure(contents))
        | text("ATTRIBUTION.txt", texts.attribution(contents)),
    )
    if contents.bag is None:
        return _summed(plain)
    described = text(bag.CRATE, record_bytes(bag.crate(contents.bag, [*plain.digests, SUMS])))
    payload = _summed(plain.with_texts(described)).inside(bag.PAYLOAD)
    return payload.with_texts(bag.tag_files(contents.bag, payload.digests))


def finals_by_name(lock: Lock) -> dict[str, Provenance]:
    """The final behind each neutral name. This is what a package must not show."""
    return dict(zip(shipment_of(contents_of(lock)).images, shipped_finals(lock), strict=True))


def _summed(shipment: Shipment) -> Shipment:
    return shipment.with_texts({SUMS: sums_bytes(shipment.digests)})
