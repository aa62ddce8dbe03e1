"""What a package must not hold: the project's identifiers, and texts that are shaped like one."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, get_args

from sgh_build.base.text import first_and_rest
from sgh_build.study.manifest import BagBlock, CardText, Manifest, PackageBlock, PackageColumn, column_sources
from sgh_build.study.shipping import PackageContents, ShippedImage
from sgh_build.study.shipping.card import Card
from sgh_build.study.shipping.card.scorecard import CLASSES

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
        ("name", "label", "prose", "card", "constant", "cell", "seed"),
    ),
    "an SSH key": (
        re.compile(r"AAAA[A-Za-z0-9+/]{40}|SHA256:[A-Za-z0-9+/]{43}"),
        ("name", "label", "prose", "card", "constant", "cell", "seed"),
    ),
    "an e-mail address": (
        re.compile(r"[\w.+-]@[\w-]+\.\w"),
        ("name", "label", "card", "constant", "cell", "seed"),
    ),
    "a time": (re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d"), ("name", "constant", "cell", "seed")),
    "a number like a record's": (_RECORD_NUMBER, ("label", "cell")),
    "a date": (
        re.compile(rf"(?<!\d)({'|'.join(_DATES)})(?!\d)", re.IGNORECASE),
        ("label", "constant", "cell"),
    ),
}
_URL = re.compile(r"\b(https?://|ftp://|www\.)\S+")
# The digits of 0.104 are not slide 104. A spreadsheet's 104.0 may be.
_FRACTION = re.compile(r"[+-]?\d{0,4}\.(?!0*$)\d+([eE][+-]?\d+)?")
# Such a column's cells may be too short to be found, or be in no table of references.
_PERSONAL_COLUMN = re.compile(
    r" (patient|slide|donor|case|specimen|accession|mrn)s?(id)? (id |no |number )?$"
)
_LONG_NUMBER = re.compile("[0-9]{3,}")
_FINDINGS_SHOWN = 5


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
    FILE = "an image's file name"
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
    use: Literal["name", "label", "prose", "card", "constant", "cell", "seed"] = "name"
    """Labels and prose are written to be read, and share ordinary words with arms, candidates and people.
    A card's account of the method may name none of those, though its numbers are taken as those of prose."""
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
    places, ordinary = [*_name_texts(contents, own_sentences), *_cell_texts(contents)], set()
    if manifest:
        places += _author_texts(manifest)
        labels = (category.label for category in manifest.categories.values())
        ordinary = {_words(name) for name in (*manifest.arms, *manifest.categories, *labels)}
    if contents.card:
        places += _card_texts(contents, contents.card)
    yield from _leaks_in(places, identifiers, ordinary)
    for header, source in column_sources(contents.columns).items():
        if source.column and _PERSONAL_COLUMN.search(_words(source.column)):
            yield f"`package.columns.{header}` passes on '{source.column}', a column of identifiers."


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
    places = list(places)
    sought = _Sought(_without_absent_numbers(identifiers, places))
    by_key: dict[str, dict[str, None]] = {}
    for place in places:
        by_key.setdefault(place.key, {}).update(dict.fromkeys(_identifiers_in(place, sought, ordinary)))
    for key, found in by_key.items():
        shown, rest = first_and_rest(list(found), _FINDINGS_SHOWN)
        yield from (f"{key} holds {what}." for what in shown)
        if rest:
            yield f"{rest} in {key}."


def _without_absent_numbers(
    identifiers: Iterable[tuple[str, IdentifierKind]], places: Iterable[_ShippedText]
) -> Iterator[tuple[str, IdentifierKind]]:
    """Drop identifiers with a number that no place holds. That spares splitting a data set's into words."""
    words = {word for place in places for word in _words(place.text).split()}
    for text, kind in identifiers:
        if not (text.isascii() and (number := _LONG_NUMBER.search(text)) and number[0] not in words):
            yield text, kind


class _Sought:
    """Finds identifiers in a text, in a time that does not grow with their number."""

    def __init__(self, identifiers: Iterable[tuple[str, IdentifierKind]]) -> None:
        self._by_words: dict[str, list[tuple[str, IdentifierKind]]] = {}
        for text, kind in set(identifiers):
            self._by_words.setdefault(_words(text), []).append((text, kind))
        self._lengths = {len(words.split()) for words in self._by_words} - {0}

    def within(self, text: str) -> list[tuple[str, IdentifierKind]]:
        """Return the identifiers whose words occur in a text in a row, in order of kind."""
        words = _words(text).split()
        runs = {
            f" {' '.join(words[start : start + length])} "
            for length in self._lengths
            for start in range(len(words) - length + 1)
        }
        return sorted((found for run in runs for found in self._by_words.get(run, ())), key=_by_kind)


def _identifiers_in(place: _ShippedText, sought: _Sought, ordinary: Collection[str]) -> Iterator[str]:
    own, found = _words(place.own_wording), set()
    for identifier, kind in sought.within(place.text):
        words = _words(identifier)
        if words not in own and words not in found and _is_leak(words, kind, place, ordinary):
            found.add(words)
            yield f"'{identifier}', {kind}"
    without_urls = _URL.sub(" ", place.text)
    for shape, (pattern, uses) in _IDENTIFIER_SHAPES.items():
        if place.use in uses and pattern.search(without_urls):
            yield shape


def _by_kind(identifier: tuple[str, IdentifierKind]) -> tuple[int, str]:
    text, kind = identifier
    return list(IdentifierKind).index(kind), text


def _is_leak(words: str, kind: IdentifierKind, place: _ShippedText, ordinary: Collection[str]) -> bool:
    """Return whether an identifier that was found in a text is unlikely to be there by chance."""
    if _TOO_SHORT.fullmatch(words):
        return False
    if place.use not in ("label", "prose") and not (place.use == "card" and words.strip().isdigit()):
        return True
    if kind in (IdentifierKind.PRIVATE, IdentifierKind.ADDRESS, IdentifierKind.PATH):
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
    yield _ShippedText("`package.names`", _without_fields(contents.names), own_wording=PackageBlock().names)
    yield _ShippedText("`package.table`", contents.table, own_wording=PackageBlock().table)
    for mask, names in contents.masks.items():
        for text in (mask, _without_fields(names)):
            yield _ShippedText(f"`package.masks.{mask}`", text, own_wording="masks/mask label_map.png")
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


def _without_fields(pattern: str) -> str:
    return re.sub(r"\{.*?\}", " ", pattern)


def _cell_texts(contents: PackageContents) -> Iterator[_ShippedText]:
    """Yield what the table takes from the manifest and the candidates. Measured values name nobody."""
    for header, source in column_sources(contents.columns).items():
        key = f"`package.columns.{header}`"
        if source.constant:
            yield _ShippedText(key, source.constant, "constant")
        if source.column:
            yield _ShippedText(key, source.column)
            is_seed = "seed" in source.column.casefold()
            for cell in sorted({image.cells.get(header, "") for image in contents.images}):
                if not _FRACTION.fullmatch(cell):
                    use: Literal["seed", "cell"] = "seed" if is_seed and cell.isdecimal() else "cell"
                    yield _ShippedText(f"the column '{source.column}', which {key} passes on,", cell, use)


def public_wording(contents: PackageContents) -> str:
    """Return words that give nothing away, though an arm or a reference may be named by one of them."""
    return " ".join(
        ["generated synthetic images image", *sorted({image.group or "" for image in contents.images})]
    )


def _card_texts(contents: PackageContents, card: Card) -> Iterator[_ShippedText]:
    """Yield every text of a card that a person wrote. None may name a candidate, an arm or a reference.

    What is said of single images is also searched for dates and record numbers, as labels are.
    """
    # A method may name the models and data sets that the package credits anyway.
    own = " ".join([public_wording(contents), *(credit.attribution for credit in contents.credits)])
    for key in CardText.model_fields:
        yield _ShippedText(f"`package.card.{key}`", getattr(card, key), "card", own)
    for check, tally in contents.checks.items():
        yield _ShippedText(f"`allow.{check}.reason`", tally.reason, "card", own)
    for source in card.sources:
        yield _ShippedText("a licence in `sources`, which the card gives,", source.licence, "prose")
    for name in card.classes.keys() - CLASSES.keys():
        yield _ShippedText("a `provenance` in `arms`, which the card gives,", name, own_wording=own)
    of_images = [
        ("a caption, in `package.card.captions` or the column `caption`,", caption)
        for caption in sorted({image.notes.caption for image in contents.images if image.notes})
    ]
    for remark in card.remarks:
        if remark.kind == "reservation":
            of_images.append(("a signer's reservation", remark.text))
            continue
        of_images.append((f"a `reason` in `{remark.kind}s`, which the card gives,", remark.text))
        if remark.about not in card.figures.terms.metrics:
            yield _ShippedText("the metric of a relaxed filter, which the card gives,", remark.about, "prose")
    for key, text in of_images:
        yield from (_ShippedText(key, text, own_wording=own), _ShippedText(key, text, "label"))


def _author_texts(manifest: Manifest) -> Iterator[_ShippedText]:
    """Yield the labels, credit and reasons that the author wrote, as far as they ship."""
    columns = manifest.package.columns.values()
    for name, category in manifest.categories.items():
        if "label" in columns:
            yield _ShippedText(f"`categories.{name}.label`", category.label, "label")
        if manifest.package.ships_categories:
            by = "`package.columns`" if "category" in columns else "a file's name"
            yield _ShippedText(f"the name of `categories.{name}`, which {by} ships,", name, "label")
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
