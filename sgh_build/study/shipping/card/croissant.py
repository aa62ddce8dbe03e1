"""The card as Croissant 1.0, the metadata that data set catalogues and loaders read."""

import json
import re
from typing import Any

from sgh_build.base.document import Document
from sgh_build.base.document.markdown import as_markdown
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.study.shipping import PackageContents, texts
from sgh_build.study.shipping.card import Card
from sgh_build.study.shipping.card.page import summary, table_columns
from sgh_build.study.shipping.card.scorecard import scorecard
from sgh_build.study.shipping.names import CARD_TABLE, media_type

_PLAIN_TERMS = (
    "citeAs column equivalentProperty extract field fileProperty fileObject fileSet format includes "
    "isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated replace "
    "samplingRate separator source subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _PLAIN_TERMS.split()},
}
_FILES, _RECORDS = "image-files", "images"


def croissant(contents: PackageContents, card: Card, card_table: bytes) -> bytes:
    """Return the description of a package whose `card.csv` has these bytes. Its records are the images."""
    image_type = media_type(contents.names)
    dataset = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": card.title,
        "description": f"{summary(contents)} {texts.SYNTHETIC}",
        "license": card.licence,
        "rai:dataCollection": card.method,
        "rai:dataCollectionType": "Synthetic",
        "rai:dataUseCases": card.intended_use,
        "rai:dataLimitations": card.not_for,
        "hasPart": [
            {
                "@type": "sc:CreativeWork",
                "name": heading,
                "encodingFormat": "text/markdown",
                "text": as_markdown(Document("card", heading, blocks)).decode(),
            }
            for heading, blocks in scorecard(contents, card).items()
        ],
        "distribution": [
            {
                "@type": "cr:FileObject",
                "@id": CARD_TABLE,
                "name": CARD_TABLE,
                "contentUrl": CARD_TABLE,
                "encodingFormat": media_type(CARD_TABLE),
                "sha256": digest_bytes(card_table),
            },
            {
                "@type": "cr:FileSet",
                "@id": _FILES,
                "name": _FILES,
                "encodingFormat": image_type,
                "includes": sorted({re.sub(r"\d", "[0-9]", name) for name in contents.named_images}),
            },
        ],
        "recordSet": [
            {
                "@type": "cr:RecordSet",
                "@id": _RECORDS,
                "name": _RECORDS,
                "key": {"@id": f"{_RECORDS}/file"},
                # mlcroissant takes a TIFF's samples to lie between 0 and 1, and would hand out wrong pixels.
                "field": _fields(contents, card, with_pixels=image_type == "image/png"),
            }
        ],
    }
    return (json.dumps(dataset, indent=2, ensure_ascii=False) + "\n").encode()


def _fields(contents: PackageContents, card: Card, *, with_pixels: bool) -> list[dict[str, Any]]:
    fields = [
        _field(
            header,
            description,
            "sc:Float" if header in card.figures.metrics else "sc:Text",
            {"fileObject": {"@id": CARD_TABLE}, "extract": {"column": header}},
        )
        for header, description in table_columns(contents, card).items()
    ]
    if with_pixels:
        files = {"fileSet": {"@id": _FILES}}
        # Joins each file to its row. The transform makes the path text, as the table's cells are.
        path = files | {"extract": {"fileProperty": "fullpath"}, "transform": {"regex": "(.*)"}}
        fields[0] |= {"source": path, "references": fields[0]["source"]}
        fields.append(
            _field("image", "The image.", "sc:ImageObject", files | {"extract": {"fileProperty": "content"}})
        )
    return fields


def _field(name: str, description: str, data_type: str, source: dict[str, Any]) -> dict[str, Any]:
    return {
        "@type": "cr:Field",
        "@id": f"{_RECORDS}/{name}",
        "name": name,
        "description": description,
        "dataType": data_type,
        "source": source,
    }
