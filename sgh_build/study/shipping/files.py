"""Every file of a package by its name in the zip, with the BagIt and RO-Crate files around them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from pydantic import Field, JsonValue

from sgh_build.base.files.checksums import digest_bytes, sums_bytes
from sgh_build.base.project import SUMS
from sgh_build.base.values import Model
from sgh_build.study.manifest import BagBlock
from sgh_build.study.records.lock import Lock, record_bytes
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.shipping import PackageContents, contents_of, shipped_finals, texts
from sgh_build.study.shipping.texts import SYNTHETIC

CONTENTS = "contents.json"

PAYLOAD = "data/"
CRATE = "ro-crate-metadata.json"

_MEDIA_TYPES = {".png": "image/png", ".csv": "text/csv", ".json": "application/json"}


class Crate(Model):
    """A bag's `ro-crate-metadata.json`."""

    context: Literal["https://w3id.org/ro/crate/1.1/context"] = Field(
        "https://w3id.org/ro/crate/1.1/context", alias="@context"
    )
    graph: list[dict[str, JsonValue]] = Field(alias="@graph")


@dataclass(frozen=True)
class Shipment:
    """Every file of a package by name: the digests of its images, and the bytes of its texts."""

    images: Mapping[str, str]
    """In the package's order."""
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


def shipment_of(contents: PackageContents, stored: Mapping[str, bytes] | None = None) -> Shipment:
    """Return every file of the package that `contents` describes.

    `stored` holds texts to take as they are, by their names without a bag's folder.
    """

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
        return _with_sums(plain)
    described = text(CRATE, record_bytes(_crate(contents.bag, [*plain.digests, SUMS])))
    payload = _with_sums(plain.with_texts(described)).inside(PAYLOAD)
    return payload.with_texts(_tag_files(contents.bag, payload.digests))


def finals_by_name(lock: Lock) -> dict[str, Provenance]:
    """Return the final behind each file name. The package itself must not show this."""
    return dict(zip(shipment_of(contents_of(lock)).images, shipped_finals(lock), strict=True))


def _with_sums(shipment: Shipment) -> Shipment:
    return shipment.with_texts({SUMS: sums_bytes(shipment.digests)})


def _crate(bag: BagBlock, names: Iterable[str]) -> Crate:
    """Return the RO-Crate description of these files. It names no person or organisation."""
    parts = sorted(names)
    descriptor = {
        "@id": CRATE,
        "@type": "CreativeWork",
        "conformsTo": {"@id": "https://w3id.org/ro/crate/1.1"},
        "about": {"@id": "./"},
    }
    root = {
        "@id": "./",
        "@type": "Dataset",
        "name": bag.title,
        "description": SYNTHETIC,
        "datePublished": bag.date.isoformat(),
        "license": {"@id": "#licence"},
        "hasPart": [{"@id": name} for name in parts],
    }
    licence = {"@id": "#licence", "@type": "CreativeWork", "name": bag.licence, "description": bag.licence}
    files = [
        {"@id": name, "@type": "File", "name": name, "encodingFormat": _media_type(name)} for name in parts
    ]
    return Crate.model_validate({"@graph": [descriptor, root, licence, *files]})


def _tag_files(bag: BagBlock, payload: Mapping[str, str]) -> dict[str, bytes]:
    """Return BagIt's files beside `data/`, given the digests of those inside it."""
    tags = {
        "bagit.txt": b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n",
        "bag-info.txt": f"Bagging-Date: {bag.date.isoformat()}\n".encode(),
        "manifest-sha256.txt": sums_bytes(payload),
    }
    return tags | {
        "tagmanifest-sha256.txt": sums_bytes({name: digest_bytes(data) for name, data in tags.items()})
    }


def _media_type(name: str) -> str:
    return _MEDIA_TYPES.get(PurePosixPath(name).suffix, "text/plain")
