"""What a package must not hold: the project's identifiers, and image metadata other than the scale."""

import re
import struct
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, get_args

from sgh_build.base.files.png import png_chunks
from sgh_build.study.manifest import BagBlock, Canvas, Manifest, PackageBlock, PackageColumn
from sgh_build.study.shipping import PackageContents, ShippedImage

# A slide called 4 is not given away by CC-BY-4.0.
_TOO_SHORT = re.compile(r" (\d{0,2}|[a-z]) ")

_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?)"
)
_YEAR, _MM, _DD, _GAP = r"(19|20)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])", "[-_./ ]"
_DATES = (
    rf"{_YEAR}({_MM}{_DD}(\d{{4,6}})?|{_GAP}\d\d?{_GAP}\d\d?)",  # 20260314, 2026-03-14
    rf"({_DD}{_MM}|{_MM}{_DD}|\d\d?{_GAP}\d\d?{_GAP}){_YEAR}",  # 14032026, 3/14/2026
    rf"(?<![a-z])({_DD}{_GAP}{_MM}|{_MM}{_GAP}{_DD}){_GAP}\d\d",  # 14.03.26, and not CD10/20/30
    rf"(?<![a-z]){_MONTH}[-_./, ]*(\d\d?(st|nd|rd|th)?[-_./, ]+)?{_YEAR}",  # March 14, 2026
    rf"(\d\d?|{_YEAR}){_GAP}?{_MONTH}{_GAP}?(19|20)?\d\d",  # 14Mar26, 2026 Mar 14
)
# A SNOMED code names a diagnosis.
_RECORD_NUMBER = re.compile(r"(?<!SNOMED )(?<!SNOMED CT )(?<!\d)\d{5,}|[^\W\d_]\d{4}", re.IGNORECASE)
# Each shape, with the uses in which it is a leak. Credit may give a date, and an address to write to.
_IDENTIFIER_SHAPES = {
    "a path": (
        re.compile(r"(?<![\w:/])(~|/[\w.-]+)/[\w.-]+|\b[A-Za-z]:[\\/]|\\\\\w+\\|\bfile:/"),
        ("name", "label", "prose"),
    ),
    "an SSH key": (
        re.compile(r"AAAA[A-Za-z0-9+/]{40}|SHA256:[A-Za-z0-9+/]{43}"),
        ("name", "label", "prose"),
    ),
    "an e-mail address": (re.compile(r"[\w.+-]@[\w-]+\.\w"), ("name", "label")),
    "a time": (re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d"), ("name",)),
    "a number like a record's": (_RECORD_NUMBER, ("label",)),
    "a date": (re.compile(rf"(?<!\d)({'|'.join(_DATES)})(?!\d)", re.IGNORECASE), ("label",)),
}
_URL = re.compile(r"\b(https?://|ftp://|www\.)\S+")


class IdentifierKind(StrEnum):
    """What an identifier is, as messages say it. A word of several kinds is reported as the first."""

    PRIVATE = "a private word"
    PATIENT = "a patient's id"
    SLIDE = "a slide's id"
    ADDRESS = "a signer's address"
    PATH = "a path"
    SIGNER = "a signer"
    ARM = "an arm's name"
    REFERENCE = "a reference"
    CANDIDATE = "a candidate's id"
    FOLDER = "a folder of this computer"
    USER = "the user's name"
    HOST = "the host"
    WITHHELD = "a category that the package withholds"


@dataclass(frozen=True)
class _ShippedText:
    """A text that ships."""

    key: str
    """The manifest key at which the author can change it."""
    text: str
    use: Literal["name", "label", "prose"] = "name"
    """Labels and prose are written to be read, and share ordinary words with arms, candidates and people."""
    own_wording: str = ""
    """What sgh-build itself would have written there."""


def leaks(
    contents: PackageContents,
    identifiers: Iterable[tuple[str, IdentifierKind]],
    own_sentences: Collection[str] = (),
    manifest: Manifest | None = None,
) -> Iterator[str]:
    """Yield a sentence for each identifier, or text shaped like one, in a package.

    Each sentence names the key to change. A word that sgh-build itself would have written in that place is
    passed over: an arm may be called `images`. `own_sentences` are the disclosures of sgh-build's own
    overlays. Labels and credit are scanned only with the `manifest` that they come from.
    """
    if contents.is_blind and any(image != ShippedImage(sha256=image.sha256) for image in contents.images):
        yield "the package is blind, yet it says more of an image than its digest."
    places, ordinary = list(_name_texts(contents, own_sentences)), set()
    if manifest:
        places += _author_texts(manifest)
        labels = (category.label for category in manifest.categories.values())
        ordinary = {_words(name) for name in (*manifest.arms, *manifest.categories, *labels)}
    yield from _leaks_in(places, identifiers, ordinary)


def remark_leaks(
    remarks: Mapping[str, str], identifiers: Iterable[tuple[str, IdentifierKind]], own_wording: str
) -> list[str]:
    """Return a sentence for each identifier in the texts of a receipt, which are given by where they are.

    Their writers have the references, candidates and arms in view, so none of those is passed over, unless
    it is in `own_wording`.
    """
    places = [_ShippedText(key, text, own_wording=own_wording) for key, text in remarks.items()]
    as_labels = [_ShippedText(key, text, "label") for key, text in remarks.items()]
    return list(dict.fromkeys([*_leaks_in(places, identifiers, ()), *_leaks_in(as_labels, (), ())]))


def _leaks_in(
    places: Iterable[_ShippedText],
    identifiers: Iterable[tuple[str, IdentifierKind]],
    ordinary: Collection[str],
) -> Iterator[str]:
    sought = [(_words(text), text, kind) for text, kind in sorted(set(identifiers), key=_by_kind)]
    for place in places:
        held, own = _words(place.text), _words(place.own_wording)
        found: dict[str, str] = {}
        for words, identifier, kind in sought:
            if words in held and words not in own and _is_leak(words, kind, place, ordinary):
                found.setdefault(words, f"'{identifier}', {kind}")
        without_urls = _URL.sub(" ", place.text)
        shapes = [
            shape
            for shape, (pattern, uses) in _IDENTIFIER_SHAPES.items()
            if place.use in uses and pattern.search(without_urls)
        ]
        yield from (f"{place.key} holds {what}." for what in (*found.values(), *shapes))


def image_problems(data: bytes, canvas: Canvas) -> Iterator[str]:
    """Yield each way in which a PNG holds other than pixels of the canvas's size, and its scale."""
    chunks = png_chunks(data)
    per_metre = round(1e6 / canvas.um_per_px)
    expected = [
        ("IHDR", struct.pack(">IIBBBBB", canvas.width, canvas.height, 8, 2, 0, 0, 0)),
        ("pHYs", struct.pack(">IIB", per_metre, per_metre, 1)),
        ("IEND", b""),
    ]
    problems = [
        f"it is not 8-bit RGB of {canvas.width}×{canvas.height} pixels.",
        "it does not state the scale.",
        "its end holds data.",
    ]
    for (kind, body), problem in zip(expected, problems, strict=True):
        if [held for name, held in chunks if name == kind] != [body]:
            yield problem
    if others := sorted({kind for kind, _ in chunks} - {"IDAT", *dict(expected)}):
        yield f"it holds metadata other than the scale: {', '.join(others)}."


def _by_kind(identifier: tuple[str, IdentifierKind]) -> tuple[int, str]:
    text, kind = identifier
    return list(IdentifierKind).index(kind), text


def _is_leak(words: str, kind: IdentifierKind, place: _ShippedText, ordinary: Collection[str]) -> bool:
    """Return whether an identifier that was found in a text is unlikely to be there by chance."""
    if _TOO_SHORT.fullmatch(words):
        return False
    if place.use == "name" or kind in (IdentifierKind.PRIVATE, IdentifierKind.ADDRESS, IdentifierKind.PATH):
        return True
    if kind not in (IdentifierKind.PATIENT, IdentifierKind.SLIDE):
        return False
    characters = words.replace(" ", "")
    if kind == IdentifierKind.SLIDE and characters.isalpha():
        # Such a slide is often named after its diagnosis or its data set.
        return place.use == "label" and words not in ordinary and len(characters) > 2
    # G2 is a grade, and prose has years, volumes and pages.
    return len(characters) > (2 if place.use == "label" else 4 if characters.isdigit() else 3)


def _name_texts(contents: PackageContents, own_sentences: Collection[str]) -> Iterator[_ShippedText]:
    numberless = re.sub(r"\{.*\}", " ", contents.names)
    yield _ShippedText("`package.names`", numberless, own_wording=PackageBlock().names)
    for header in contents.columns:
        key = f"the header '{header}' in `package.columns`"
        yield _ShippedText(key, header, own_wording=" ".join(get_args(PackageColumn)))
    for sentence in contents.overlays:
        own = sentence if sentence in own_sentences else ""
        yield _ShippedText("the disclosure of one of the `overlays`", sentence, own_wording=own)
    if bag := contents.bag:
        yield _ShippedText(
            "`package.bag.title`", bag.title, own_wording=BagBlock.model_fields["title"].default
        )
        yield _ShippedText("`package.bag.licence`", bag.licence)


def _author_texts(manifest: Manifest) -> Iterator[_ShippedText]:
    """Yield the labels, credit and reasons that the author wrote, as far as they ship."""
    columns = manifest.package.columns.values()
    for name, category in manifest.categories.items():
        if "label" in columns:
            yield _ShippedText(f"`categories.{name}.label`", category.label, "label")
        if "category" in columns:
            yield _ShippedText(
                f"the name of `categories.{name}`, which `package.columns` ships,", name, "label"
            )
    for name, source in manifest.sources.items():
        if source.attribution:
            yield _ShippedText(f"`sources.{name}.attribution`", source.attribution, "prose")
            yield _ShippedText(f"`sources.{name}.licence`", source.licence, "prose")
    for check, allowance in manifest.allow.items():
        yield _ShippedText(f"`allow.{check}.reason`", allowance.reason, "prose")


def _words(text: str) -> str:
    """Return a text's runs of letters and of digits, case-folded, each between single spaces."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " " + " ".join(re.findall(r"\d+|[^\W\d_]+", folded)) + " "
