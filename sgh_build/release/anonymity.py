"""What a package must not hold: the project's identifiers, and image metadata other than the scale."""

import re
import struct
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from typing import get_args

from sgh_build.files.images import png_chunks
from sgh_build.manifest.model import Bag, Canvas, PackageBlock, PackageColumn
from sgh_build.release.contents import Contents, ShippedImage

# A slide called 4 is not given away by CC-BY-4.0.
_TOO_SHORT = re.compile(r" (\d{0,2}|[a-z]) ")

_TELLTALES = {
    "a path": re.compile(r"(?<![\w:/])(~|/[\w.-]+)/[\w.-]+|\b[A-Za-z]:[\\/]|\\\\\w+\\"),
    "an e-mail address": re.compile(r"[\w.+-]@[\w-]+\.\w"),
    "a time": re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d"),
    "an SSH key": re.compile(r"AAAA[A-Za-z0-9+/]{40}|SHA256:[A-Za-z0-9+/]{43}"),
}


def leaks(
    contents: Contents, identifiers: Mapping[str, str], own_sentences: Collection[str] = ()
) -> Iterator[str]:
    """Each place that holds an identifier, or looks like one. `identifiers` gives the kind of each.

    Every name and text of a package follows from `contents`, so its free text is all there is to scan.
    Labels and attribution are declared to ship, and are passed over. So is a word that sgh-build itself
    would have written in that place: an arm may be called `images`. `own_sentences` are those of its
    overlays, as opposed to another package's.
    """
    if contents.is_blind and any(image != ShippedImage(sha256=image.sha256) for image in contents.images):
        yield "the package is blind, yet it says more of an image than its digest."
    sought = [
        (words, text, kind)
        for text, kind in identifiers.items()
        if not _TOO_SHORT.fullmatch(words := _words(text))
    ]
    for place, text, own_wording in _free_text(contents, own_sentences):
        held, own = _words(text), _words(own_wording)
        for words, identifier, kind in sought:
            if words in held and words not in own:
                yield f"'{identifier}', {kind}, is in {place}."
        yield from (
            f"{place} holds {kind}." for kind, telltale in _TELLTALES.items() if telltale.search(text)
        )


def image_problems(data: bytes, canvas: Canvas) -> Iterator[str]:
    """How a PNG differs from one that holds the canvas's pixels, its scale and nothing else."""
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


def _free_text(contents: Contents, own_sentences: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Each place, its text, and the wording that sgh-build itself has for it."""
    yield "the file names", re.sub(r"\{.*\}", " ", contents.names), PackageBlock().names
    for header in contents.columns:
        yield f"the column '{header}'", header, " ".join(get_args(PackageColumn))
    for sentence in contents.overlays:
        yield "an overlay's disclosure", sentence, sentence if sentence in own_sentences else ""
    if contents.bag:
        yield "the bag's title", contents.bag.title, Bag.model_fields["title"].default
        yield "the bag's licence", contents.bag.licence, ""


def _words(text: str) -> str:
    """Whole words between single spaces, whatever their case and whatever separated them."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " " + " ".join(re.findall(r"[^\W_]+", folded)) + " "
