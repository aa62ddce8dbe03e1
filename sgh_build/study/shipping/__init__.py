"""What a package holds, worked out from a lock.

This module builds `PackageContents`, and whatever is not in it cannot reach a file of the package. `texts`
writes the text files from it, `files` lists every file, and `anonymity` searches it for identifiers. `names`
holds the rules for file names, `encoding` those for the bytes of images and masks, and `marks` their mark.
`card` holds the document for the recipient.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby
from typing import Annotated, Final, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import digest_bytes, digest_json
from sgh_build.base.text import show
from sgh_build.base.values import Model, Sha256
from sgh_build.study.catalog import DECIDING_SCREENS
from sgh_build.study.manifest import (
    CATEGORY_FIELD,
    BagBlock,
    Canvas,
    ColumnSource,
    MaskPatterns,
    NamePattern,
    Numbering,
    PackageBlock,
    PackageColumns,
    SourceType,
    TableName,
    TextsPlace,
    column_sources,
    withholds_labels,
)
from sgh_build.study.records.checks import CheckName, CheckOutcome
from sgh_build.study.records.image_review import ImageReview, SampleReview
from sgh_build.study.records.lock import Lock
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.shipping.card import Card, ImageNotes, card_of
from sgh_build.study.shipping.names import PAYLOAD, category_problems, name_problems, numbers, widened

MAX_IMAGES = 20_000
MAX_OVERLAYS = 32

_FORMAT: Final = "sgh-build/package/2"

_ATTEMPTS = 64
"""At worst one shuffle in three is free of flaws, so this many all but never miss one."""


Percent: TypeAlias = Annotated[int, Field(ge=0, le=100)]


def _is_none(value: object) -> bool:
    return value is None


class ShippedImage(Model):
    """One image. A blind package gives its digest alone, since the rest can betray its category."""

    sha256: Sha256
    label: str | None = None
    category: str | None = None
    overlays: list[int] = Field(
        [], max_length=MAX_OVERLAYS, description="Places in the package's list of overlays, from 0."
    )
    layout_percent: Percent | None = Field(None, description="How much of its layout traces to real fields.")
    checks: dict[CheckName, CheckOutcome] = Field(
        {}, description="The outcome of each check that it did not pass."
    )
    source_type: SourceType | None = Field(None, description="The term of its mark, where the images differ.")
    masks: dict[str, Sha256] = Field({}, description="The digest of each mask's file.")
    cells: dict[str, str] = Field({}, description="By header: the candidate's cells and measured values.")
    notes: ImageNotes | None = Field(None, exclude_if=_is_none, description="Left out without a card.")

    @property
    def group(self) -> str | None:
        """Its label, or else its category, as far as they ship."""
        return self.label or self.category


class CheckTally(Model):
    """How many images had each outcome of one check."""

    passed: int = Field(ge=0)
    not_measurable: int = Field(ge=0)
    allowed: int = Field(ge=0)
    reason: str = Field(description="The makers' reason for allowing a failure. Empty if none ships.")
    references: int = Field(ge=0, description="The fewest real fields that an image was compared with.")


class Credit(Model):
    """What one source asks for."""

    attribution: str
    licence: str


class PackageContents(Model):
    """A package's `contents.json`. Every other file but the images follows from it."""

    format: Literal["sgh-build/package/1", "sgh-build/package/2"] = Field(_FORMAT, alias="schema")
    canvas: Canvas
    names: NamePattern = Field(description="The images' file names, numbered from 1.")
    numbering: Numbering = "by-category"
    masks: MaskPatterns = Field(
        {}, description="The file names of each kind of mask, numbered as the images."
    )
    table: TableName = "metadata.csv"
    columns: PackageColumns = Field(description="The headers of the table, each with what it holds.")
    blind: bool | None = Field(None, description="Null where the columns tell: without labels, it is blind.")
    texts: TextsPlace = Field("inside", description="Whether this file and the texts are in the zip.")
    source_type: SourceType | None = Field(None, description="The term of the mark, if all images share it.")
    images: list[ShippedImage] = Field(min_length=1, max_length=MAX_IMAGES)
    overlays: list[str] = Field(
        max_length=MAX_OVERLAYS, description="A sentence on each kind of thing that was drawn on images."
    )
    layout_percents: list[Percent] = Field(
        description="The measured shares, sorted, and so tied to no image."
    )
    checks: dict[CheckName, CheckTally] = Field({}, description="Empty in version 1.")
    assumes_scales: bool = Field(False, description="Whether any real field's scale was only assumed.")
    samples: list[SampleReview] = Field(
        [],
        exclude_if=lambda samples: not samples,
        description="Left out if every image was seen at every gate.",
    )
    credits: list[Credit]
    bag: BagBlock | None
    card: Card | None = Field(None, exclude_if=_is_none, description="Left out if there is none.")

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier release wrote it, whose texts this one cannot write again."""
        return self.format != _FORMAT

    @property
    def is_blind(self) -> bool:
        """Whether the package withholds its images' labels and categories."""
        return withholds_labels(self.columns, self.blind)

    @property
    def folder(self) -> str:
        """What comes before each name in the zip: a bag's `data/`, or nothing."""
        return PAYLOAD if self.bag else ""

    @cached_property
    def named_images(self) -> dict[str, ShippedImage]:
        """The images by their file names, in the package's order."""
        return dict(zip(self._file_names(self.names), self.images, strict=True))

    @cached_property
    def mask_names(self) -> dict[str, dict[str, str]]:
        """By an image's file name, the file name of each of its masks."""
        names = {mask: self._file_names(pattern) for mask, pattern in self.masks.items()}
        return {
            name: {mask: names[mask][place] for mask in image.masks}
            for place, (name, image) in enumerate(self.named_images.items())
        }

    @property
    def named_masks(self) -> dict[str, str]:
        """The digest of each mask, by its file name."""
        return {
            file: self.named_images[name].masks[mask]
            for name, files in self.mask_names.items()
            for mask, file in files.items()
        }

    def _file_names(self, pattern: str) -> list[str]:
        categories = [image.category for image in self.images]
        numbered = zip(numbers(self.names, self.numbering, categories), categories, strict=True)
        return [pattern.format(n=number, category=category) for number, category in numbered]

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        """A package may come from anyone, so its names must neither leave the folder nor hide an image."""
        patterns = [self.names, *self.masks.values()]
        if any(mask not in self.masks for image in self.images for mask in image.masks):
            raise ValueError("an image has a mask that `masks` does not list")
        if self.masks or CATEGORY_FIELD in self.names:
            named = self.images if any(CATEGORY_FIELD in pattern for pattern in patterns) else []
            names = (name for pattern in patterns for name in self._file_names(pattern))
            for problem in chain(
                category_problems(image.category or "" for image in named), name_problems(names)
            ):
                raise ValueError(problem.removesuffix("."))
        return self

    @model_validator(mode="after")
    def _check_notes(self) -> Self:
        remarks = range(len(self.card.remarks) if self.card else 0)
        for notes in filter(None, (image.notes for image in self.images)):
            if self.card is None or any(place not in remarks for place in notes.remarks):
                raise ValueError("an image has notes that `card` does not list")
        if self.card and self.is_outdated:
            raise ValueError(f"{self.format} has no card")
        return self


def contents_of(lock: Lock, review: ImageReview | None = None) -> PackageContents:
    """Return the `contents.json` of a lock's package. Raise `BadInput` if it has too many images.

    Only a card and the words on a sample depend on the `review` of the images. Without one, they are a draft.
    """
    if len(lock.finals) > MAX_IMAGES:
        raise BadInput(f"A package holds up to {MAX_IMAGES:,} images. Lower the categories' counts.")
    manifest, finals = lock.manifest, shipped_finals(lock)
    overlays = sorted({overlay.disclosure for final in finals for overlay in final.overlays})
    credits = {
        (source.attribution, source.licence) for source in manifest.sources.values() if source.attribution
    }
    package, source_types = manifest.package, {final.image.source_type for final in finals}
    shared_type = source_types.pop() if len(source_types) == 1 else None
    card, notes = card_of(lock, finals, review)
    # The first release never widened a pattern, and its packages' names were signed.
    numbered = [] if lock.is_outdated else [final.category for final in finals]
    largest = max(numbers(package.names, package.numbering, numbered), default=0)
    return PackageContents(
        canvas=manifest.canvas,
        names=widened(package.names, largest),
        numbering=package.numbering,
        masks={mask: widened(pattern, largest) for mask, pattern in (package.masks or {}).items()},
        table=package.table,
        columns=package.columns,
        blind=package.blind,
        texts=package.texts,
        source_type=shared_type,
        images=[
            _shipped_image(final, package, overlays, shared_type, own)
            for final, own in zip(finals, notes, strict=True)
        ],
        overlays=overlays,
        layout_percents=sorted(share for final in finals if (share := layout_percent(final)) is not None),
        checks={check: _tally(check, finals) for check in (finals[0].checks if finals else ())},
        assumes_scales=any(final.assumed_scales for final in finals),
        samples=review.samples if review else [],
        credits=[Credit(attribution=text, licence=licence) for text, licence in sorted(credits)],
        bag=package.bag,
        card=card,
    )


def shipped_finals(lock: Lock) -> list[Provenance]:
    """Return the finals in the order of the package's images."""
    package = lock.manifest.package
    if package.order == "slot":
        return list(lock.finals)
    finals = neutral_order(lock.manifest.name, lock.finals)
    if CATEGORY_FIELD in package.names and package.numbering == "by-category":
        finals.sort(key=lambda final: final.category)
    return finals


def layout_percent(final: Provenance) -> int | None:
    """Return the whole percent of a final's layout that traces to real fields, if measurable."""
    screen = final.screens.get("layout")
    share = screen.measured.values.get("layout_inheritance") if screen else None
    return None if share is None else max(round(share * 100), int(share > 0))


def neutral_order(project: str, finals: Sequence[Provenance]) -> list[Provenance]:
    """Shuffle `finals`, which come in slot order, so that neither their rank nor category shows.

    The shuffles are drawn from the project's name and the set of ids, which a package does not hold. They
    take nothing from slots or categories, so even a right guess of those names does not undo them.
    """
    flawed = []
    for order in _shuffles(digest_json([project, sorted(final.id for final in finals)]), finals):
        if not any(_flaws(order)):
            return order
        flawed.append(order)
    return min(flawed, key=_flaws)


def _shuffles(key: str, finals: Sequence[Provenance]) -> Iterator[list[Provenance]]:
    for attempt in range(_ATTEMPTS):
        draws = {
            final.slot: digest_bytes(f"{key} {attempt} {final.image.pixel_sha256}".encode())
            for final in finals
        }
        yield sorted(finals, key=lambda final: draws[final.slot])


def _flaws(order: Sequence[Provenance]) -> tuple[bool, bool, bool]:
    """Return whether an order is, worst first: by slot, grouped by category, or by slot backwards."""
    slots = [final.slot for final in order]
    categories = len({final.category for final in order})
    runs = len(list(groupby(final.category for final in order)))
    is_grouped = 1 < categories < len(order) and runs == categories
    return slots == sorted(slots), is_grouped, slots == sorted(slots, reverse=True)


def _tally(check: CheckName, finals: list[Provenance]) -> CheckTally:
    results = [final.checks[check] for final in finals]
    outcomes = Counter(result.outcome for result in results)
    screens = [part.name for part in DECIDING_SCREENS if part.check == check]
    searched = (
        final.screens[name].searched_references
        for final in finals
        for name in screens
        if final.checks[check].outcome != "not measurable"
    )
    return CheckTally(
        passed=outcomes["passed"],
        not_measurable=outcomes["not measurable"],
        allowed=outcomes["allowed"],
        reason=max(result.reason for result in results),
        references=min(searched, default=0),
    )


def _shipped_image(
    final: Provenance,
    package: PackageBlock,
    overlays: list[str],
    shared_type: SourceType | None,
    notes: ImageNotes | None,
) -> ShippedImage:
    if package.is_blind:
        return ShippedImage(sha256=final.image.file_sha256)
    return ShippedImage(
        sha256=final.image.file_sha256,
        label=final.label if "label" in package.columns.values() else None,
        category=final.category if package.ships_categories else None,
        overlays=sorted({overlays.index(overlay.disclosure) for overlay in final.overlays}),
        layout_percent=layout_percent(final),
        checks={name: result.outcome for name, result in final.checks.items() if result.outcome != "passed"},
        source_type=None if shared_type else final.image.source_type,
        masks={name: mask.file_sha256 for name, mask in final.masks.items()},
        cells={
            header: _cell(final, source)
            for header, source in column_sources(package.columns).items()
            if source.column or source.metric
        },
        notes=notes,
    )


def _cell(final: Provenance, source: ColumnSource) -> str:
    if source.column:
        return final.fields.get(source.column, "")
    reading = final.values.get(source.metric or "")
    # As the lock holds it, so that a fresh build and a stored one give the same bytes.
    return "" if reading is None or reading.value is None else show(reading.value.normalize())
