"""Every file of a package by its name in the zip, with the BagIt and RO-Crate files around them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from sgh_build.base.files.checksums import digest_bytes, sums_bytes
from sgh_build.base.files.reading import MIB
from sgh_build.base.project import SUMS
from sgh_build.base.values import Model
from sgh_build.study.manifest import BagBlock
from sgh_build.study.records.lock import Lock, record_bytes
from sgh_build.study.records.provenance import FinalImage, FinalMask, Provenance
from sgh_build.study.shipping import PackageContents, contents_of, shipped_finals, texts
from sgh_build.study.shipping.names import (
    ATTRIBUTION,
    CARD_TABLE,
    CONTENTS,
    CRATE,
    CROISSANT,
    DISCLOSURE,
    PAYLOAD,
    media_type,
)
from sgh_build.study.shipping.texts import SYNTHETIC

MAX_CONTENTS_BYTES = 64 * MIB

# The bytes of a zip's records, and the limits past which `zipfile` writes their longer forms.
_FILE_HEADER, _DIRECTORY_ENTRY, _END, _LONG_OFFSET, _ZIP64_END = 30, 46, 22, 12, 76
_ZIP64_PAST, _ZIP64_PAST_FILES = 2**31 - 1, 2**16 - 1


class Crate(Model):
    """A bag's `ro-crate-metadata.json`."""

    context: Literal["https://w3id.org/ro/crate/1.1/context"] = Field(
        "https://w3id.org/ro/crate/1.1/context", alias="@context"
    )
    graph: list[dict[str, JsonValue]] = Field(alias="@graph")


@dataclass(frozen=True)
class Shipment:
    """Every file of a package by name: the digests of its images and masks, and the bytes of its texts."""

    images: Mapping[str, str]
    """In the package's order."""
    texts: Mapping[str, bytes]
    masks: Mapping[str, str] = field(default_factory=dict)
    beside: frozenset[str] = frozenset()
    """The texts that lie in `texts_folder`, and not in the zip."""

    @property
    def digests(self) -> dict[str, str]:
        written = {name: digest_bytes(data) for name, data in self.texts.items()}
        return dict(sorted({**self.images, **self.masks, **written}.items()))

    @property
    def zipped(self) -> list[str]:
        """The names of the files in the zip, in its order."""
        return sorted({*self.images, *self.masks, *self.texts} - self.beside)

    def with_texts(self, texts: Mapping[str, bytes]) -> "Shipment":
        return replace(self, texts={**self.texts, **texts})

    def inside(self, folder: str) -> "Shipment":
        return Shipment(
            {folder + name: digest for name, digest in self.images.items()},
            {folder + name: data for name, data in self.texts.items()},
            {folder + name: digest for name, digest in self.masks.items()},
        )


def texts_folder(zip_path: Path) -> Path:
    """Return the folder beside a zip that holds its texts, if the zip itself does not."""
    return zip_path.with_suffix(".texts")


def shipment_of(contents: PackageContents, stored: Mapping[str, bytes] | None = None) -> Shipment:
    """Return every file of the package that `contents` describes.

    `stored` holds texts to take as they are, by their names without a bag's folder.
    """

    def text(name: str, written: bytes) -> dict[str, bytes]:
        return {name: (stored or {}).get(name, written)}

    plain = Shipment(
        {name: image.sha256 for name, image in contents.named_images.items()},
        text(CONTENTS, record_bytes(contents))
        | text(contents.table, texts.metadata(contents))
        | text(DISCLOSURE, texts.disclosure(contents))
        | text(ATTRIBUTION, texts.attribution(contents))
        | _card(contents),
        contents.named_masks,
    )
    if contents.bag is None:
        whole = _with_sums(plain)
        beside = whole.texts.keys() - {contents.table} if contents.texts == "beside" else ()
        return replace(whole, beside=frozenset(beside))
    described = text(CRATE, record_bytes(_crate(contents.bag, [*plain.digests, SUMS])))
    payload = _with_sums(plain.with_texts(described)).inside(PAYLOAD)
    return payload.with_texts(_tag_files(contents.bag, payload.digests))


def finals_by_name(lock: Lock) -> dict[str, Provenance]:
    """Return the final behind each file name. The package itself must not show this."""
    contents = contents_of(lock)
    names = (contents.folder + name for name in contents.named_images)
    return dict(zip(names, shipped_finals(lock), strict=True))


def built_files(lock: Lock) -> dict[str, FinalImage | FinalMask]:
    """Return the file of the build folder behind the name of each image and mask in the zip."""
    contents = contents_of(lock)
    files: dict[str, FinalImage | FinalMask] = {}
    for (name, masks), final in zip(contents.mask_names.items(), shipped_finals(lock), strict=True):
        files[contents.folder + name] = final.image
        files |= {contents.folder + file: final.masks[mask] for mask, file in masks.items()}
    return files


def zip_size(sizes: Mapping[str, int]) -> int:
    """Return the bytes of the zip that `package` writes for files of these sizes, by name."""
    offset = directory = 0
    for name in sorted(sizes):
        directory += _DIRECTORY_ENTRY + len(name.encode()) + _LONG_OFFSET * (offset > _ZIP64_PAST)
        offset += _FILE_HEADER + len(name.encode()) + sizes[name]
    is_zip64 = offset > _ZIP64_PAST or len(sizes) > _ZIP64_PAST_FILES
    return offset + directory + _ZIP64_END * is_zip64 + _END


def _card(contents: PackageContents) -> dict[str, bytes]:
    if contents.card is None:
        return {}
    # Jinja takes long to import, and most packages have no card.
    from sgh_build.study.shipping.card.croissant import croissant
    from sgh_build.study.shipping.card.page import card_files

    files = card_files(contents, links_images=contents.texts == "inside")
    return files | {CROISSANT: croissant(contents, contents.card, files[CARD_TABLE])}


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
        {"@id": name, "@type": "File", "name": name, "encodingFormat": media_type(name)} for name in parts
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
