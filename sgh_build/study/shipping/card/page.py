"""The card as a document, and its table of images. As in `texts`, the wording belongs to the format."""

from collections.abc import Iterator

from sgh_build.base.document import (
    Alarm,
    Block,
    Cell,
    Document,
    Heading,
    Inline,
    Link,
    Notice,
    Paragraph,
    Strong,
    Words,
    bullets,
    table,
)
from sgh_build.base.document.html import as_html
from sgh_build.base.document.markdown import as_markdown
from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.text import counted, listed, percent
from sgh_build.study.records.checks import INHERITED_LAYOUT, UNSCREENED_REFERENCES, CheckName
from sgh_build.study.shipping import PackageContents, ShippedImage, texts
from sgh_build.study.shipping.card import Card, ImageNotes
from sgh_build.study.shipping.card.scorecard import (
    drawn_blocks,
    in_units,
    paragraphs,
    range_in_units,
    remark_in_words,
    scorecard,
)
from sgh_build.study.shipping.names import CARD_PAGE, CARD_TABLE, CONTENTS, CROISSANT, README

IMAGES_SHOWN = 30

_NO_NOTES = ImageNotes()


def card_files(contents: PackageContents, *, links_images: bool) -> dict[str, bytes]:
    """Return the card as Markdown and as HTML, and its table, by file name. No card gives no files.

    With `links_images`, the images' names are links, for a card that lies in one folder with them.
    """
    card = contents.card
    if card is None:
        return {}
    blocks = [*_opening(contents, card)]
    for heading, section in scorecard(contents, card).items():
        blocks += [Heading(heading), *section]
    blocks += [*_images(contents, card, links_images), *_about(contents)]
    document = Document("card", card.title, blocks)
    return {
        README: as_markdown(document),
        CARD_PAGE: as_html(document),
        CARD_TABLE: table_bytes(list(table_columns(contents, card)), _rows(contents, card)),
    }


def table_columns(contents: PackageContents, card: Card) -> dict[str, str]:
    """Return the headers of the card's table, each with what it holds."""
    columns = {"file": "The image's file."}
    if contents.is_blind:
        return columns
    if any(image.group for image in contents.images):
        columns["label"] = "What the image was meant to show. It is no diagnosis."
    columns |= {
        "caption": "The makers' words on the image.",
        "reservations": "What those who approved the image want its recipient to know.",
        "remarks": "Relaxed bounds, swaps, what was drawn, and checks that the image did not pass.",
    }
    terms = card.figures.terms.metrics
    return columns | {
        name: f"{terms[name].meaning} Unit: {terms[name].unit}." for name in card.figures.metrics
    }


def _rows(contents: PackageContents, card: Card) -> Iterator[dict[str, object]]:
    for name, image in contents.named_images.items():
        notes = image.notes or _NO_NOTES
        yield {
            **notes.values,
            "file": name,
            "label": image.group,
            "caption": notes.caption,
            "reservations": " | ".join(map(" ".join, _said_of(image, card, are_reservations=True))),
            "remarks": " | ".join(map(" ".join, _remarks(contents, card, image))),
        }


def _said_of(image: ShippedImage, card: Card, *, are_reservations: bool) -> Iterator[tuple[str, str]]:
    """Yield the kind and the words of an image's reservations, or else of its other remarks."""
    for remark in (card.remarks[place] for place in (image.notes or _NO_NOTES).remarks):
        if (remark.kind == "reservation") == are_reservations:
            yield f"{remark_in_words(remark, card)}:", remark.text


def _remarks(contents: PackageContents, card: Card, image: ShippedImage) -> Iterator[tuple[str, str]]:
    """Yield all that sets an image apart, but for its caption and reservations."""
    yield from _said_of(image, card, are_reservations=False)
    yield from (
        ("Drawn on:", text) for place, text in enumerate(contents.overlays) if place in image.overlays
    )
    for check, outcome in image.checks.items():
        tally = contents.checks.get(check)
        # What holds for every image is said once, above.
        is_general = tally and len(contents.images) in (tally.allowed, tally.not_measurable)
        if check == INHERITED_LAYOUT and outcome == "allowed" and image.layout_percent:
            yield f"{texts.check_title(check)}:", f"{image.layout_percent}% of it traces to real fields."
        elif not is_general:
            words = "found, and allowed by the makers." if outcome == "allowed" else f"{outcome}."
            yield f"{texts.check_title(check)}:", words


def summary(contents: PackageContents) -> str:
    """Return one sentence on what the package holds."""
    canvas = contents.canvas
    groups = sorted({image.group for image in contents.images if image.group})
    images = counted(len(contents.images), "synthetic histology image")
    size = f"{canvas.width:,} × {canvas.height:,} pixels, at {canvas.um_per_px:g} µm a pixel"
    labels = listed(f"“{group}”" for group in groups)
    return f"{images} of {size}{f', labelled {labels}' * bool(groups)}."


def _opening(contents: PackageContents, card: Card) -> Iterator[Block]:
    if card.review is None:
        yield Notice(
            (
                Strong("A draft."),
                "The card that ships adds how the images were reviewed, and any reservation.",
            )
        )
    yield Paragraph((summary(contents), f"Licence: {card.licence}."))
    yield Paragraph(texts.SYNTHETIC)
    yield Heading("In brief")
    yield from bullets(list(_in_brief(contents, card)), rest_in=CONTENTS)
    yield from drawn_blocks(contents)
    if card.exposure:
        yield Paragraph(
            "A field, or reference, is a real image that the makers listed. They declare which patients' "
            "fields may have shaped the images (training), and which did not (held out)."
        )
    yield Heading("Method and use")
    yield Paragraph("This section is in the makers' own words.")
    for heading, text in (
        ("Method", card.method),
        ("Intended use", card.intended_use),
        ("Not for", card.not_for),
    ):
        yield Heading(heading, 3)
        yield from paragraphs(text)


def _in_brief(contents: PackageContents, card: Card) -> Iterator[Words]:
    total = len(contents.images)
    yield from (_check_in_brief(contents, check) for check in contents.checks if _is_told(contents, check))
    linkage = card.exposure.linkage if card.exposure else None
    if linkage and linkage.finals:
        chance: dict[str, Inline] = {
            "above chance": Alarm("The images' share is above chance."),
            "within chance": "The difference may be chance.",
        }
        control = (
            f"So does {percent(linkage.control.share.value)} of held-out tissue." if linkage.control else ""
        )
        yield (
            Strong("Likeness to patients:"),
            f"{linkage.finals.linked:,} of {counted(linkage.finals.images, 'image')} resemble the slides of "
            "a training patient.",
            control,
            chance.get(linkage.outcome, "Whether that is above chance is not measurable."),
        )
    else:
        yield Strong("Likeness to patients:"), "not measurable."
    compared = [comparison for comparison in card.figures.comparisons if comparison.real]
    within, values = sum(each.within for each in compared), sum(each.images for each in compared)
    yield (
        Strong("Likeness to real tissue:"),
        f"{within:,} of {counted(values, 'measured value')} lie within the real range."
        if compared
        else "there are too few held-out patients for a real range.",
        Alarm("As a set, they differ clearly from real tissue.") if card.figures.as_a_set.is_further else "",
    )
    if card.review:
        reservations = sum(remark.images for remark in card.remarks if remark.kind == "reservation")
        approved = min((gate.approved for gate in card.review.gates), default=0)
        yield (
            Strong("Review:"),
            f"{approved:,} of {counted(total, 'image')} approved, by "
            f"{counted(card.review.people, 'person', 'people')} in all,",
            Alarm(f"with {counted(reservations, 'reservation')}.")
            if reservations
            else "without reservation.",
            *_sample_words(contents),
        )


def _sample_words(contents: PackageContents) -> Iterator[str]:
    if contents.samples:
        most = max(sample.most_faulty for sample in contents.samples)
        yield (
            "A random sample stands for the others. With 95% confidence for each question, at most "
            f"{most:,} of the {counted(len(contents.images), 'image')} would be rejected."
        )


def _is_told(contents: PackageContents, check: CheckName) -> bool:
    return check != UNSCREENED_REFERENCES or bool(contents.checks[check].allowed)


def _check_in_brief(contents: PackageContents, check: CheckName) -> Words:
    tally, title = contents.checks[check], Strong(f"{texts.check_title(check)}:")
    if check == UNSCREENED_REFERENCES:
        return title, Alarm("nothing rules out a copy of it.")
    parts = {
        "found in {}, and allowed by the makers.": tally.allowed,
        "none found in {}.": tally.passed,
        "not measurable for {}, so not ruled out.": tally.not_measurable,
    }
    found = [words.format(counted(count, "image")) for words, count in parts.items() if count]
    text = " ".join([*found[:1], *(words.capitalize() for words in found[1:])])
    return title, Alarm(text) if tally.allowed else text


def _images(contents: PackageContents, card: Card, links_images: bool) -> Iterator[Block]:
    yield Heading("The images")
    if contents.is_blind:
        yield Paragraph("The package is blind, so nothing is said of single images.")
        return
    named = contents.named_images
    urgent = sorted(named, key=lambda name: _urgency(contents, card, named[name]))[:IMAGES_SHOWN]
    if len(named) > IMAGES_SHOWN:
        yield Paragraph(
            (
                f"These are {IMAGES_SHOWN} of the {len(named):,} images: first those with a reservation, "
                "then those with another remark or a caption. All are in",
                Link(CARD_TABLE, CARD_TABLE),
            )
        )
    for name in urgent if len(named) > IMAGES_SHOWN else named:
        yield from _image(contents, card, name, links_images)


def _urgency(contents: PackageContents, card: Card, image: ShippedImage) -> tuple[bool, ...]:
    """A sort key: those with a reservation first, then those with another remark, then with a caption."""
    return (
        not any(_said_of(image, card, are_reservations=True)),
        not any(_remarks(contents, card, image)),
        not (image.notes or _NO_NOTES).caption,
    )


def _image(contents: PackageContents, card: Card, name: str, links_images: bool) -> Iterator[Block]:
    image, terms = contents.named_images[name], card.figures.terms.metrics
    notes = image.notes or _NO_NOTES
    yield Heading(name, 3)
    label = Strong(f"{image.group}.") if image.group else ""
    if label or notes.caption or links_images:
        yield Paragraph((label, notes.caption, Link("Open the image", name) if links_images else ""))
    for kind, text in _said_of(image, card, are_reservations=True):
        yield Notice((Strong(kind), text), is_alarm=True)
    yield from bullets(
        [(Strong(kind), text) for kind, text in _remarks(contents, card, image)], rest_in=CARD_TABLE
    )
    rows: list[list[Cell]] = []
    for comparison in card.figures.comparisons:
        if comparison.group in (None, image.group) and comparison.metric in notes.values:
            term, value = terms[comparison.metric], notes.values[comparison.metric]
            side = comparison.real.side(value) if comparison.real else ""
            rows.append(
                [
                    term.title,
                    in_units(value, term),
                    range_in_units(comparison.real, term) or "",
                    side if side in ("", "within") else Alarm(side),
                ]
            )
    yield from table(["measure", "value", "real range", "lies"], rows, rest_in=CARD_TABLE)


def _about(contents: PackageContents) -> Iterator[Block]:
    yield Heading("About this card")
    yield Paragraph(
        "sgh-build wrote it from the records of the build. The method, the use, the captions, the reasons "
        "and the reservations are people's own words. The seven headings from Congruence to Consistency are "
        "those of the FDA's scorecard for synthetic medical data (doi:10.1038/s44172-025-00450-1). The FDA "
        "has not assessed these images."
    )
    yield Paragraph(
        f"{CONTENTS} holds all that it says, and {CROISSANT} gives that as Croissant. To check the files and "
        "the signatures, run sgh-build verify on the zip, with its receipt."
    )
