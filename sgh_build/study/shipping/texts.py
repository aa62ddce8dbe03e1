"""The table and the texts that ship in a package.

Signatures bind these bytes, and a package is checked by writing them again. So the wording belongs to the
format `sgh-build/package/2`, and changes only with it.
"""

from collections import Counter
from collections.abc import Iterator
from decimal import ROUND_CEILING, Decimal
from typing import NamedTuple

from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.text import counted, listed, show
from sgh_build.study.manifest import ColumnSource, PackageColumn
from sgh_build.study.records.checks import (
    COPY,
    INHERITED_LAYOUT,
    TWINS,
    UNLIKE_TISSUE,
    UNSCREENED_REFERENCES,
    CheckName,
    CheckOutcome,
)
from sgh_build.study.records.image_review import SampleReview
from sgh_build.study.shipping import PackageContents
from sgh_build.study.shipping.marks import MEANINGS
from sgh_build.study.shipping.names import column_cells

SYNTHETIC = (
    "Their makers declare these images to be synthetic: made by software. "
    "Labels are the categories that the images were meant to show. They are not diagnoses, and the images "
    "must not be used to make one."
)
_SCOPE = (
    "The images were compared only with real fields that their makers listed. If a pretrained model helped "
    "to make them, its own training data were not searched. No search reads text that is burnt into an image."
)
_ASSUMED = " Some real fields' scale was not on record, and was assumed to be that of the images."


class _Wording(NamedTuple):
    """The sentences for one check. `{images}` and `{fields}` stand for counts with their nouns."""

    title: str
    passed: str
    not_measurable: str
    allowed: str


_CHECKS: dict[CheckName, _Wording] = {
    COPY: _Wording(
        "Copied pixels",
        "A search of {fields} found no copied pixels in {images}. It can miss a small or heavily "
        "altered piece.",
        "This was not measurable for {images}, so nothing rules out pixels copied from a patient's tissue.",
        "",
    ),
    INHERITED_LAYOUT: _Wording(
        "Redrawn tissue",
        "A search of {fields} found no real field's arrangement in {images}. It can miss small or loosely "
        "redrawn pieces.",
        "This was not measurable for {images}, so nothing rules out a patient's tissue, redrawn with "
        "new pixels.",
        "A real field's arrangement was found in {images}: a patient's tissue, redrawn with new pixels.",
    ),
    UNLIKE_TISSUE: _Wording(
        "Blanks, noise and scale",
        "Neither a blank, nor noise, nor a scale far from that of {fields} was found in {images}.",
        "The scale was not measurable for {images}. None of these was found to be blank or noise.",
        "A blank, noise, or a scale far from that of the real fields was found in {images}.",
    ),
    TWINS: _Wording(
        "The same tissue twice",
        "No tissue that another image of this package shows was found in {images}.",
        "This was not measurable for {images}.",
        "Tissue that another image of this package also shows was found in {images}.",
    ),
    UNSCREENED_REFERENCES: _Wording(
        "Real tissue that was not searched",
        "",
        "",
        "The makers listed no real tissue, or know of some that was not searched. Nothing rules out a "
        "copy of it.",
    ),
}


def metadata(contents: PackageContents) -> bytes:
    """Return the CSV table, with one row for each image."""
    rows = [
        {header: _cell(contents, name, header, holds) for header, holds in contents.columns.items()}
        for name in contents.named_images
    ]
    return table_bytes(list(contents.columns), rows)


def _cell(contents: PackageContents, name: str, header: str, holds: PackageColumn | ColumnSource) -> object:
    image = contents.named_images[name]
    if isinstance(holds, ColumnSource):
        if holds.mask:
            return contents.mask_names[name].get(holds.mask)
        return image.cells.get(header, holds.constant)
    if holds in ("file", "name", "id"):
        return column_cells(name)[holds]
    return getattr(contents.canvas if holds in ("width", "height", "um_per_px") else image, holds)


def disclosure(contents: PackageContents) -> bytes:
    """Return the text that says what the images are, what the checks found, and what was drawn on them."""
    return _paragraphs(
        "Disclosure",
        SYNTHETIC,
        scope(contents),
        *_checks(contents),
        *_samples(contents),
        *_overlays(contents),
        *_masks(contents),
        "\n".join(["Marks", *mark_sentences(contents)]),
    )


def scope(contents: PackageContents) -> str:
    """Return what no search covered."""
    return _SCOPE + _ASSUMED * contents.assumes_scales


def sample_sentences(sample: SampleReview) -> Iterator[str]:
    """Yield that a gate was signed on a sample, what was found in it, and the bound."""
    unseen, images = sum(draw.unseen for draw in sample.draws), counted(sample.images, "image")
    yield f"Of the {images}, {unseen:,} went unreviewed. A random sample stands for them."
    for draw in sample.draws:
        faults = counted(draw.faults, "fault") if draw.faults else "no fault"
        removed = " Images with a fault were removed, and still count." * bool(draw.faults)
        pool = counted(draw.images, "image")
        yield f"A sample of {draw.seen:,} was drawn from {pool}, and had {faults}.{removed}"
    share = (Decimal(sample.most_faulty) / sample.images).quantize(Decimal("0.0001"), ROUND_CEILING)
    yield (
        f"With 95% confidence, a reviewer would reject at most {sample.most_faulty:,} of the {images} "
        f"({exact_percent(share)}). The limit was {exact_percent(sample.faulty_at_most)}."
    )
    if sample.attempts > len(sample.draws):
        yield f"That allows for all {sample.attempts:,} draws that were made, used or not."


def exact_percent(share: Decimal) -> str:
    """Return a share in percent, unrounded, since a limit or a bound must not look better than it is."""
    return f"{show((share * 100).normalize())}%"


def attribution(contents: PackageContents) -> bytes:
    """Return the text that credits the sources."""
    credits = [f"{credit.attribution}\nLicence: {credit.licence}" for credit in contents.credits]
    return _paragraphs("Attribution", *(credits or ["The makers declared no source that asks for credit."]))


def _samples(contents: PackageContents) -> Iterator[str]:
    """Yield a paragraph for each sample. Gates whose samples show the same share one."""
    gates: dict[str, list[str]] = {}
    for sample in contents.samples:
        gates.setdefault("\n".join(sample_sentences(sample)), []).append(sample.gate)
    for sentences, names in gates.items():
        yield f"Review of a sample: {listed(names, most=len(names))}\n{sentences}"


def _overlays(contents: PackageContents) -> Iterator[str]:
    named = contents.named_images
    for place, sentence in enumerate(contents.overlays):
        if contents.is_blind:
            yield f"{sentence}\nThis applies to one or more images. Naming them would give labels away."
        else:
            names = [f"  {name}" for name, image in named.items() if place in image.overlays]
            yield "\n".join([sentence, "This applies to:", *names])


def _masks(contents: PackageContents) -> Iterator[str]:
    if not contents.named_masks:
        return
    files: dict[str, list[str]] = {}
    for masks in contents.mask_names.values():
        for mask, name in masks.items():
            files.setdefault(mask, []).append(name)
    images = counted(len(contents.images), "image")
    lines = [f"  {mask}: {len(names):,} of {images}, such as {names[0]}" for mask, names in files.items()]
    yield "\n".join(
        [
            "Masks",
            "Each pixel of a mask holds a class number. What is said above of redrawn tissue holds for an "
            "image together with its masks. No check shows that a mask is accurate.",
            *lines,
        ]
    )


def mark_sentences(contents: PackageContents) -> Iterator[str]:
    """Yield whether the images are marked, then each term with its count."""
    counts = Counter(term for image in contents.images if (term := contents.source_type or image.source_type))
    if not counts:
        yield "The image files carry no mark. Apart from this text, they can be taken for real scans."
        return
    yield "Each image file states IPTC's Digital Source Type in its metadata."
    yield from (f"  {term} ({MEANINGS[term]}): {counted(counts[term], 'image')}" for term in sorted(counts))
    if contents.is_blind:
        yield "A blind package gives all of its images one term, even if they were made differently."


def check_title(check: CheckName) -> str:
    return _CHECKS[check].title


def check_sentences(contents: PackageContents, check: CheckName, *, names_images: bool) -> Iterator[str]:
    """Yield what a check found, optionally with a line for each image that an outcome sets apart."""
    tally = contents.checks[check]
    wording, fields = _CHECKS[check], counted(tally.references, "real field")
    outcomes: list[tuple[CheckOutcome, int, str]] = [
        ("passed", tally.passed, wording.passed),
        ("not measurable", tally.not_measurable, wording.not_measurable),
        ("allowed", tally.allowed, wording.allowed),
    ]
    for outcome, count, sentence in outcomes:
        if count and sentence:
            yield sentence.format(
                images=f"{count:,} of {counted(len(contents.images), 'image')}", fields=fields
            )
            yield from _image_lines(contents, check, outcome, count) if names_images else ()
    if tally.allowed:
        yield f"The makers allow this, and give the reason: {tally.reason}"


def _checks(contents: PackageContents) -> Iterator[str]:
    for check in contents.checks:
        if lines := list(check_sentences(contents, check, names_images=True)):
            yield "\n".join([check_title(check), *lines])


def _image_lines(contents: PackageContents, check: CheckName, outcome: CheckOutcome, count: int) -> list[str]:
    """Name the images with an outcome, unless all have it. An inherited layout is given with its share."""
    named = {
        name: image for name, image in contents.named_images.items() if image.checks.get(check) == outcome
    }
    if (check, outcome) != (INHERITED_LAYOUT, "allowed"):
        return [f"  {name}" for name in named if count < len(contents.images)]
    if contents.is_blind:
        shares = ", ".join(f"{share}%" for share in contents.layout_percents if share)
        return [f"The shares that trace to real fields, from the smallest to the largest: {shares}."]
    return [
        f"  {name}: "
        + (f"{image.layout_percent}% of it" if image.layout_percent or not image.masks else "its masks")
        for name, image in named.items()
    ]


def _paragraphs(*paragraphs: str) -> bytes:
    return ("\n\n".join(paragraphs) + "\n").encode()
