"""The card's measured part, under the seven headings of the FDA's scorecard for synthetic medical data.

As in `texts`, the wording belongs to the package's format.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

from sgh_build.base.document import (
    Alarm,
    Block,
    Cell,
    Heading,
    Notice,
    Paragraph,
    Strong,
    Words,
    bullets,
    left_out,
    table,
)
from sgh_build.base.text import counted, listed, percent
from sgh_build.study.records.card import (
    LEAST_PATIENTS,
    Comparison,
    Estimate,
    MetricTerm,
    RealSpread,
    SetComparison,
)
from sgh_build.study.records.checks import (
    COPY,
    INHERITED_LAYOUT,
    TWINS,
    UNLIKE_TISSUE,
    UNSCREENED_REFERENCES,
    CheckName,
)
from sgh_build.study.shipping import PackageContents, texts
from sgh_build.study.shipping.card import Card, Remark, SourceTerms
from sgh_build.study.shipping.names import CARD_TABLE, CONTENTS
from sgh_build.study.shipping.texts import sample_sentences

_GROUPS_SHOWN = 20
_COVERAGE_FIGURES = ("recall", "coverage")

CLASSES = {
    "single-donor": "each is conditioned on one real image",
    "mosaic": "each is conditioned on windows of several real images",
    "bag": "each is conditioned on random patches of several real images",
    "procedural-layout": "the layout is drawn, and not taken from a real image",
    "undeclared": "the makers did not say",
}
"""What the usual provenance classes mean."""


def in_units(value: float, term: MetricTerm) -> str:
    """Return a metric's value to three figures, or as a whole number. Shares are percentages."""
    if term.unit == "share":
        return f"{value:z.1%}"
    decimals = max(2 - Decimal(str(value)).adjusted(), 0) if value else 0
    return f"{value:z,.{min(decimals, term.decimals)}f}"


def range_in_units(real: RealSpread | None, term: MetricTerm) -> str | None:
    return f"{in_units(real.low, term)} to {in_units(real.high, term)}" if real else None


def paragraphs(text: str) -> Iterator[Block]:
    """Yield an author's text, which blank lines divide into paragraphs."""
    return (Paragraph(" ".join(part.split())) for part in re.split(r"\n\s*\n", text.strip()))


def remark_in_words(remark: Remark, card: Card) -> str:
    """Return what kind of remark it is, to stand before its own words."""
    if remark.kind == "reservation":
        return f"Reservation at {remark.about}"
    if remark.kind == "swap":
        return "Swapped in by hand"
    term = card.figures.terms.metrics.get(remark.about)
    return f"Outside the makers' own bound on {term.title.lower() if term else remark.about}"


def _of(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}"


def _not_measured(why: str) -> Paragraph:
    return Paragraph((Strong("Not measured:"), why))


def _checks(contents: PackageContents, *checks: CheckName) -> Iterator[Block]:
    """Yield each check's result. One that did not pass throughout is set apart."""
    for check in checks:
        tally = contents.checks.get(check)
        if tally and (sentences := " ".join(texts.check_sentences(contents, check, names_images=False))):
            words = (Strong(f"{texts.check_title(check)}."), sentences)
            is_passed = not (tally.allowed or tally.not_measurable)
            yield Paragraph(words) if is_passed else Notice(words, is_alarm=bool(tally.allowed))


def _remarks(contents: PackageContents, card: Card, kind: str) -> list[Block]:
    """Return a list of the remarks of one kind, each with its images, or with their number if it is blind."""
    names: dict[int, list[str]] = {}
    for name, image in contents.named_images.items():
        for place in image.notes.remarks if image.notes else ():
            names.setdefault(place, []).append(name)
    items: list[Words] = [
        (
            Strong(f"{remark_in_words(remark, card)}:"),
            remark.text,
            f"({listed(names.get(place, ()), most=3) or counted(remark.images, 'image')})",
        )
        for place, remark in sorted(enumerate(card.remarks), key=lambda pair: -pair[1].images)
        if remark.kind == kind
    ]
    return bullets(items, rest_in=CONTENTS)


def _set_figures(card: Card, *, of_coverage: bool) -> list[Block]:
    """Return the table of those figures of the set that are about its variety, or else of the others."""
    terms = card.figures.terms.metrics
    own = [
        each for each in card.figures.as_a_set.figures if (each.metric in _COVERAGE_FIGURES) == of_coverage
    ]
    rows: list[list[Cell]] = []
    notes: list[Words] = []
    for figure in own:
        term = terms[figure.metric]
        if figure.finals:
            rows.append(
                [term.title, _with_interval(figure.finals, term), _with_interval(figure.heldout, term)]
            )
        words = term.meaning if figure.finals else f"Not measured, since {figure.missing}."
        notes.append((Strong(f"{term.title}:"), words))
    if not rows:
        return [_not_measured(f"the set against real tissue, since {each.missing}.") for each in own[:1]]
    headers = ["figure", "these images", "real, held out"]
    return [*table(headers, rows, rest_in=CONTENTS), *bullets(notes, rest_in=CONTENTS)]


def _how_sets_compare(found: SetComparison) -> Paragraph:
    features = (
        "a pretrained encoder's features" if found.by_encoder else "measures of nuclei, glands and stain"
    )
    sentences = [
        f"{counted(found.images, 'image')} were compared with the training fields, on {features}.",
        f"So were {counted(found.heldout_fields, 'held-out field')}, to show what real tissue scores."
        if found.heldout_fields
        else "There are too few held-out fields to show what real tissue scores.",
        "Those are not of the same categories as the images." * (not found.is_like_for_like),
        "In brackets is a 95% interval by patient. Images that copy or redraw the training fields can score "
        "better than real tissue does, so read this with Compliance.",
        "The images were chosen on these very features, so the figures are no independent evidence."
        * found.is_chosen_on,
    ]
    return Paragraph(" ".join(filter(None, sentences)))


def _with_interval(estimate: Estimate | None, term: MetricTerm) -> str:
    if estimate is None:
        return "not measured"
    form = "z.0%" if term.unit == "share" else f"z.{min(term.decimals, 2)}f"
    return "{:{form}} ({:{form}} to {:{form}})".format(*estimate, form=form)


def _by_group(comparisons: Sequence[Comparison]) -> dict[str | None, list[Comparison]]:
    groups: dict[str | None, list[Comparison]] = {}
    for comparison in comparisons:
        groups.setdefault(comparison.group, []).append(comparison)
    return groups


def _comparison_row(comparison: Comparison, term: MetricTerm) -> list[Cell]:
    share = _of(comparison.within, comparison.images)
    outside = {"below": comparison.below, "above": comparison.above}
    sides = ", ".join(f"{count:,} {side}" for side, count in outside.items() if count)
    verdict = Alarm(share) if 2 * comparison.within < comparison.images else share
    return [
        term.title,
        None if comparison.mean is None else in_units(comparison.mean, term),
        range_in_units(comparison.real, term) or "",
        (verdict, f"({sides})" if sides else "") if comparison.real else "",
    ]


def _how_ranges_are_made(comparisons: Sequence[Comparison], *, has_groups: bool) -> Paragraph:
    patients = [comparison.real.patients for comparison in comparisons if comparison.real]
    sentences = [
        "A real range is the mean of the held-out fields, plus or minus two standard deviations. Most real "
        f"fields lie within it. Each range rests on at least {min(patients):,} patients, who "
        "weigh the same, and no single field's value is given.",
        "Where a label has too few held-out patients, all labels are taken together."
        * (has_groups and any(comparison.real and not comparison.group for comparison in comparisons)),
        f"A real range is not given where fewer than {LEAST_PATIENTS} held-out patients have different "
        "values, since it would give theirs away." * (len(patients) < len(comparisons)),
    ]
    return Paragraph(" ".join(filter(None, sentences)))


def _real_ranges(contents: PackageContents, card: Card) -> Iterator[Block]:
    figures, terms = card.figures, card.figures.terms.metrics
    if not figures.comparisons:
        yield _not_measured("no instrument gave a value for these images.")
        return
    has_groups = len({image.group for image in contents.images}) > 1
    if any(comparison.real for comparison in figures.comparisons):
        yield _how_ranges_are_made(figures.comparisons, has_groups=has_groups)
    else:
        yield _not_measured(
            f"the real range. It takes {LEAST_PATIENTS} held-out patients whose values differ."
        )
    groups = _by_group([each for each in figures.comparisons if each.real or each.mean is not None])
    for group, comparisons in list(groups.items())[:_GROUPS_SHOWN]:
        if len(groups) > 1:
            yield Heading(group or "All images together", 4)
        rows = [_comparison_row(comparison, terms[comparison.metric]) for comparison in comparisons]
        yield from table(
            ["measure", "mean of the images", "real range", "images within"], rows, rest_in=CONTENTS
        )
    yield from left_out(len(groups), CONTENTS, _GROUPS_SHOWN)
    yield from bullets([_meaning(terms[name]) for name in figures.metrics], rest_in=CONTENTS)
    if chosen_on := [terms[name].title.lower() for name in figures.chosen_on]:
        yield Paragraph(f"The images were chosen on {listed(chosen_on)}, so that is no independent evidence.")
    if figures.with_heldout_donor:
        yield Paragraph(
            f"Held-out patients' fields conditioned {counted(figures.with_heldout_donor, 'image')}, whose "
            "agreement with held-out tissue is no independent evidence."
        )
    if contents.overlays:
        yield Paragraph("All values were measured before anything was drawn on the images.")


def _meaning(term: MetricTerm) -> Words:
    is_evident = term.unit == "share" or term.unit in term.title
    return Strong(f"{term.title}{f' ({term.unit})' * (not is_evident)}:"), term.meaning


def _congruence(contents: PackageContents, card: Card) -> Iterator[Block]:
    found = card.figures.as_a_set
    yield Heading("The set against real tissue", 3)
    if found.is_further:
        yield Notice(
            "The images lie further from the training fields than held-out tissue does.", is_alarm=True
        )
    if found.images:
        yield _how_sets_compare(found)
    yield from _set_figures(card, of_coverage=False)
    yield Heading("Values against the real range", 3)
    yield from _real_ranges(contents, card)


def _coverage(contents: PackageContents, card: Card) -> Iterator[Block]:
    if card.figures.as_a_set.images:
        yield Paragraph("This is the comparison under Congruence, and the same cautions hold.")
    yield from _set_figures(card, of_coverage=True)
    yield from _checks(contents, TWINS)


def _constraint(contents: PackageContents, card: Card) -> Iterator[Block]:
    yield from _checks(contents, UNLIKE_TISSUE)
    yield Heading("Labels", 3)
    if labels := card.figures.labels:
        real = labels.accuracy
        mistaken = _of(real.heldout_fields - real.heldout_recognised, real.heldout_fields)
        caught = _of(real.other_heldout_flagged, real.other_heldout_fields)
        yield Paragraph(
            f"By their measured features, {_of(labels.flagged, labels.images)} images look more like another "
            f"category than like their own. So do {mistaken} held-out fields under their true labels, and "
            f"{caught} under a wrong one. This can follow a laboratory's stain as well as the tissue, and is "
            "no diagnosis."
        )
    else:
        yield _not_measured(
            "whether the images look like their labels. That takes real fields of two or more categories "
            "that can be told apart."
        )
    yield Heading("What was drawn", 3)
    yield from drawn_blocks(contents) or [Paragraph("Nothing is on record as drawn on the images.")]
    yield Heading("Relaxed bounds", 3)
    yield from _remarks(contents, card, "relaxation") or [
        Paragraph("No bound of the makers' rule was relaxed.")
    ]


def drawn_blocks(contents: PackageContents) -> list[Block]:
    """Return a notice for each kind of thing that was drawn on images."""
    counts = Counter(place for image in contents.images for place in image.overlays)
    return [
        Notice(
            (
                Strong(
                    f"Drawn on {'some images' if contents.is_blind else counted(counts[place], 'image')}."
                ),
                text,
            )
        )
        for place, text in enumerate(contents.overlays)
    ]


def _completeness(contents: PackageContents, card: Card) -> Iterator[Block]:
    total, terms = len(contents.images), card.figures.terms.metrics
    groups = Counter(image.group for image in contents.images if image.group)
    if groups:
        yield from table(["label", "images"], sorted(groups.items()), rest_in=CARD_TABLE)
    else:
        yield Paragraph("The package does not give its images' labels.")
    masks = Counter(mask for image in contents.images for mask in image.masks)
    measured: Counter[str] = Counter()
    for comparison in card.figures.comparisons:
        measured[comparison.metric] += comparison.images
    facts = [
        f"{contents.table} has a row for each image, with the columns {listed(contents.columns, most=20)}.",
        *(f"The mask {mask} ships for {_of(masks[mask], total)} images." for mask in contents.masks),
        *(
            f"{terms[name].title} could not be measured in {_of(total - count, total)} images."
            for name, count in measured.items()
            if count < total
        ),
    ]
    yield from bullets(facts, rest_in=CONTENTS)
    yield _not_measured("whether the set holds every finding that its intended use needs.")


def _compliance(contents: PackageContents, card: Card) -> Iterator[Block]:
    yield Heading("Searches for real tissue", 3)
    yield from _checks(contents, COPY, INHERITED_LAYOUT, UNSCREENED_REFERENCES)
    yield Paragraph(texts.scope(contents))
    yield from _screens(contents, card)
    yield Heading("Allowed failures", 3)
    allowed: list[Words] = [
        (Strong(f"{texts.check_title(check)}, {counted(tally.allowed, 'image')}:"), tally.reason)
        for check, tally in contents.checks.items()
        if tally.allowed
    ]
    yield from bullets(allowed, rest_in=CONTENTS) or [Paragraph("No image ships with a failed check.")]
    yield Heading("Patients", 3)
    yield from _patients(card)
    yield Heading("Licences", 3)
    sources = [(Strong(_use_of(source)), f"{source.licence}.", source.attribution) for source in card.sources]
    yield from bullets([(Strong("This package:"), f"{card.licence}."), *sources], rest_in=CONTENTS)
    yield Heading("Marks", 3)
    opening, *terms = texts.mark_sentences(contents)
    yield Paragraph(opening)
    yield from bullets([term.strip() for term in terms], rest_in=CONTENTS)


def _use_of(source: SourceTerms) -> str:
    uses = ["real fields"] * source.gave_references + ["making the images"] * source.made_images
    return f"Used for {listed(uses)}:" if uses else "Also used:"


def _screens(contents: PackageContents, card: Card) -> Iterator[Block]:
    tallies, terms = card.figures.screens, card.figures.terms.screens
    if card.exposure is None:
        return
    rows: list[list[Cell]] = [
        [tally.screen, _of(tally.images, len(contents.images)), tally.references, tally.with_findings]
        if tally.images
        else [tally.screen, "not measurable", None, None]
        for tally in tallies
    ]
    yield from table(
        ["search", "images searched", "real fields", "images with a finding"], rows, rest_in=CONTENTS
    )
    notes: list[Words] = [
        (Strong(f"{name}:"), term.summary, f"Its limits: {term.cannot_show}") for name, term in terms.items()
    ]
    notes += [
        (
            Strong(f"{name}:"),
            f"It did not run, since there are over {most:,} pairs of an image and a real field.",
        )
        for name, most in card.figures.not_run.items()
    ]
    yield from bullets(notes, rest_in=CONTENTS)


def _patients(card: Card) -> Iterator[Block]:
    exposure = card.exposure
    if exposure is None:
        yield _not_measured("what the images give away about patients, since no real field was searched.")
        return
    yield Paragraph(
        "An image is linked to a patient if it resembles that patient's slides more than other patients' "
        "tissue does. Held-out tissue shows what chance gives. The real fields are from "
        f"{counted(exposure.training_patients, 'training patient')} and "
        f"{counted(exposure.heldout_patients, 'held-out patient')}. The finals are this package's images, "
        "and the candidates are all that they were chosen from."
    )
    yield Notice(exposure.linkage.in_words, is_alarm=exposure.linkage.outcome == "above chance")
    rates = [
        exposure.finals.in_words("final", exposure.training_patients),
        exposure.pool.in_words("candidate", exposure.training_patients),
    ]
    yield from bullets([*rates, *exposure.caveats()], rest_in=CONTENTS)


def _comprehension(contents: PackageContents, card: Card) -> Iterator[Block]:
    figures = card.figures
    yield Heading("How the images were chosen", 3)
    images, candidates = counted(len(contents.images), "image"), counted(figures.candidates, "candidate")
    yield Paragraph(
        f"A written rule chose {images} from {candidates}, which came from {counted(figures.arms, 'method')}."
        + " So they are no random sample of what was generated." * (figures.candidates > len(contents.images))
    )
    facts = [
        *(
            f"Real tissue in the making of {counted(count, 'image')}, by the makers' word: "
            f"{CLASSES.get(name, name)}."
            for name, count in card.classes.items()
        ),
        f"Rejected by hand: {counted(figures.rejects, 'candidate')}." * bool(figures.rejects),
        f"Left out, and known to fail a check: {counted(figures.kept_out, 'candidate')}."
        * bool(figures.kept_out),
        f"The rule used {counted(figures.declared_metrics, 'measure')} from the makers' own tables, which no "
        "audit can check." * bool(figures.declared_metrics),
        "The rule or its protocol was fixed or changed after results were known."
        * figures.changed_after_results,
    ]
    yield from bullets(list(filter(None, facts)), rest_in=CONTENTS)
    yield from _remarks(contents, card, "swap") or [Paragraph("No image was swapped in by hand.")]
    yield Heading("How the images were reviewed", 3)
    yield from _review(contents, card)


def _review(contents: PackageContents, card: Card) -> Iterator[Block]:
    if card.review is None:
        yield Paragraph("Not yet. This is filled in from the signatures on the images.")
        return
    yield Paragraph(
        f"{counted(card.review.people, 'person', 'people')} answered these questions, image by image, and "
        "signed each answer. The package's receipt names them. Their qualifications, and their independence "
        "of the makers, are not checked by the software."
    )
    samples = {sample.gate: sample for sample in contents.samples}
    questions: list[Words] = [
        (
            Strong(f"{gate.gate}:"),
            gate.question,
            f"Approved for {_of(gate.approved, len(contents.images))} images, each by at least "
            f"{counted(gate.signers, 'person', 'people')}.",
            *(sample_sentences(samples[gate.gate]) if gate.gate in samples else ()),
        )
        for gate in card.review.gates
    ]
    yield from bullets(questions, rest_in=CONTENTS)
    if reservations := _remarks(contents, card, "reservation"):
        yield Paragraph("Some approvals came with a reservation for the recipient:")
        yield from reservations
    else:
        yield Paragraph("No approval came with a reservation.")


def _consistency(contents: PackageContents, card: Card) -> Iterator[Block]:
    groups = _by_group([each for each in card.figures.comparisons if each.real and each.group])
    if len(groups) > 1:
        yield Paragraph("For each label, the share of its images' values that lie within its own real range:")
        rows: list[list[Cell]] = []
        for group, own in groups.items():
            within, values = sum(each.within for each in own), sum(each.images for each in own)
            rows.append([group, _of(within, values), percent(within / values)])
        yield from table(["label", "values within", "share"], rows, rest_in=CONTENTS)
    across = "sites, scanners, groups of patients or time"
    yield _not_measured(
        f"whether the images are equally good across {'labels, ' * (len(groups) < 2)}{across}."
    )


_Section = Callable[[PackageContents, Card], Iterator[Block]]

_SECTIONS: dict[str, tuple[str, _Section]] = {
    "Congruence": ("Do the images resemble real tissue?", _congruence),
    "Coverage": ("Do they span its variety?", _coverage),
    "Constraint": ("Do they keep to what tissue, and their labels, allow?", _constraint),
    "Completeness": ("Is all there that a user needs?", _completeness),
    "Compliance": ("What do they give away about patients, and on what terms may they be used?", _compliance),
    "Comprehension": ("Can a reader follow how they came to be released?", _comprehension),
    "Consistency": ("Are they equally good throughout?", _consistency),
}


def scorecard(contents: PackageContents, card: Card) -> dict[str, list[Block]]:
    """Return what stands under each of the seven headings."""
    return {
        heading: [Paragraph(Strong(question)), *section(contents, card)]
        for heading, (question, section) in _SECTIONS.items()
    }
