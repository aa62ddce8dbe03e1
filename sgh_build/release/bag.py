"""The RO-Crate 1.1 metadata and the BagIt 1.0 (RFC 8493) tag files around a package."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Literal

from pydantic import Field, JsonValue

from sgh_build.files.digests import digest_bytes
from sgh_build.files.sums import sums_bytes
from sgh_build.manifest.model import Bag
from sgh_build.release.texts import SYNTHETIC
from sgh_build.values import Model

PAYLOAD = "data/"
CRATE = "ro-crate-metadata.json"

_MEDIA_TYPES = {".png": "image/png", ".csv": "text/csv", ".json": "application/json"}


class Crate(Model):
    """A bag's `ro-crate-metadata.json`."""

    context: Literal["https://w3id.org/ro/crate/1.1/context"] = Field(
        "https://w3id.org/ro/crate/1.1/context", alias="@context"
    )
    graph: list[dict[str, JsonValue]] = Field(alias="@graph")


def crate(bag: Bag, names: Iterable[str]) -> Crate:
    """Describes the files, and names no person or organisation."""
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
    files = [{"@id": name, "@type": "File", "name": name, "encodingFormat": _media(name)} for name in parts]
    return Crate.model_validate({"@graph": [descriptor, root, licence, *files]})


def tag_files(bag: Bag, payload: Mapping[str, str]) -> dict[str, bytes]:
    """The files beside `data/`, from the digests of those inside it."""
    tags = {
        "bagit.txt": b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n",
        "bag-info.txt": f"Bagging-Date: {bag.date.isoformat()}\n".encode(),
        "manifest-sha256.txt": sums_bytes(payload),
    }
    return tags | {
        "tagmanifest-sha256.txt": sums_bytes({name: digest_bytes(it) for name, it in tags.items()})
    }


def _media(name: str) -> str:
    return _MEDIA_TYPES.get(PurePosixPath(name).suffix, "text/plain")
