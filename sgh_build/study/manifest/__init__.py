"""The manifest's keys, as models. Their descriptions are the reference page and editors' tooltips."""

import datetime
import re
from collections.abc import Iterable, Iterator, Sized
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from sgh_build.base.text import listed
from sgh_build.base.values import Model, Number, Text
from sgh_build.study import catalog
from sgh_build.study.rule import MAX_FINALS, Count, Criteria, Names, Reject, Relaxation, Removal, Rule, Swap

MAX_CANVAS_SIDE = 8192
MAX_MASKS = 4
SMALLEST_UM_PER_PX = 0.01
LARGEST_UM_PER_PX = 100

# Scanners of one magnification differ by about 1%.
SCALE_TOLERANCE = 0.02


def same_scale(one: float, other: float) -> bool:
    """Return whether two scales, in micrometres a pixel, are equal within `SCALE_TOLERANCE`."""
    return abs(one / other - 1) <= SCALE_TOLERANCE


def _by_name(mapping: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(mapping.items()))


def _is_empty(value: Sized) -> bool:
    """Keys that are newer than the first release stay out of dumps while empty, so frozen digests hold."""
    return not value


def _newer_key(default: Any, description: str, **limits: Any) -> Any:
    """Declare a key that stays out of dumps while it has its default, so that frozen digests hold."""
    return Field(default, exclude_if=lambda value: value == default, description=description, **limits)


Unordered = AfterValidator(_by_name)
"""For mappings whose order means nothing, so that reordering them changes no output."""

Settings: TypeAlias = Annotated[
    dict[str, JsonValue], BeforeValidator(lambda value: {} if value is None else value), Unordered
]
"""A part's parameters as written. The part's own declaration checks them."""


class Canvas(Model):
    """The size and scale that every final image must have."""

    width: int = Field(ge=1, le=MAX_CANVAS_SIDE, description="The width in pixels.")
    height: int = Field(ge=1, le=MAX_CANVAS_SIDE, description="The height in pixels.")
    um_per_px: float = Field(
        ge=SMALLEST_UM_PER_PX, le=LARGEST_UM_PER_PX, description="The scale, in micrometres a pixel."
    )

    def has_scale(self, um_per_px: float) -> bool:
        return same_scale(um_per_px, self.um_per_px)


class Category(Model):
    """One kind of image to deliver, such as a diagnosis."""

    count: Count = Field(
        description="How many finals (chosen images) it needs, or `all` for every candidate that passes the "
        "filters and that the constraints admit."
    )
    label: Text = Field(description="The label that its images carry in the package.")


class GeneratorBlock(Model):
    """A generator, which makes one candidate for each category and each combination of grid values."""

    kind: Text = Field(description="The name of the generator to run.")
    parameters: Settings = Field(
        {}, description="The generator's parameters that are the same for every candidate."
    )
    grid: Annotated[dict[str, Annotated[Names, Field(min_length=1)]], Unordered] = Field(
        {},
        description="The parameters to vary, each with its list of values. The rule can use them as it "
        "uses a table's columns.",
    )
    categories: Names | None = Field(None, description="The categories to generate. Default: all.")


SourceType: TypeAlias = Literal[
    "trainedAlgorithmicMedia",
    "algorithmicMedia",
    "compositeSynthetic",
    "compositeWithTrainedAlgorithmicMedia",
]
"""The terms of IPTC's Digital Source Type vocabulary that can fit a synthetic image."""


class Arm(Model):
    """An arm: one method of making candidates, such as one model with its settings."""

    provenance: Text = Field(
        description=(
            "What its images take from real tissue: `single-donor` (one real image), `mosaic` (windows of "
            "several), `bag` (random patches of several), `procedural-layout` (the layout is drawn, and "
            "not taken from one), or your own word."
        )
    )
    generator: GeneratorBlock | None = Field(
        None,
        description="The generator that makes its candidates. Without one, list them in a table under "
        "`candidates`.",
    )
    source_type: SourceType | None = _newer_key(
        None,
        "IPTC's term for how its images are made, which their mark states. Default: `algorithmicMedia` for "
        "a generator that uses no model, program or reference, and otherwise `trainedAlgorithmicMedia`.",
    )


class OverlayBlock(Model):
    """An overlay: something that is drawn on top of the finals of some categories, such as organisms."""

    categories: Names = Field(description="The categories whose finals get it.")
    parameters: Settings = Field({}, description="The overlay's parameters.")


class Source(Model):
    """A data set, model or program that the images were made with, and its licence."""

    licence: Text = Field(description="An SPDX identifier, the licence's name, or `unknown`.")
    attribution: Text | None = Field(None, description="The credit that the package must carry.")
    references: bool = Field(False, description="Whether the real reference images come from it.")
    arms: Names = Field([], description="The arms that use it.")


class GateBlock(Model):
    """A human gate: more signers or a sample for one of the six built-in gates, or a gate of your own."""

    signers: int = Field(1, ge=1, le=100, description="How many different people must approve.")
    different_from: Names = Field(
        [], description="Gates whose approvers cannot approve this one.", exclude_if=lambda gates: not gates
    )
    question: Text | None = Field(None, description="The question that a gate of your own asks.")
    signed_for: Literal["image", "package"] | None = Field(
        None,
        description="Whether a gate of your own is signed for each image or once for the package. "
        "Default: each image.",
    )
    who: Text | None = Field(None, description="Who should answer a gate of your own.")
    look_at: Text | None = Field(None, description="What the signer of a gate of your own should look at.")
    sample: int | None = Field(
        None,
        ge=1,
        le=MAX_FINALS,
        description="How many finals, drawn at random, a signer sees at least. Default: every final.",
        exclude_if=lambda size: size is None,
    )
    faulty_at_most: Number | None = Field(
        None,
        gt=0,
        lt=1,
        description="With `sample`, the faulty share that its 95% bound must be within, such as 0.01.",
        exclude_if=lambda share: share is None,
    )


Allowable: TypeAlias = Literal["inherited-layout", "unlike-tissue", "twins", "unscreened-references"]


class Allowance(Model):
    """Permission for finals to fail one check. The signers, the report and the package get the reason."""

    reason: Text = Field(description="Why the failure is acceptable. It ships in the package.")
    arms: Annotated[Names, Field(min_length=1)] | None = Field(
        None, description="The arms whose finals may fail. Default: all."
    )


def _no_copy_allowed(allow: Any) -> Any:
    if isinstance(allow, dict) and "copy" in allow:
        raise ValueError("nothing allows a copy of a patient's pixels. Remove `copy`")
    return allow


class BagBlock(Model):
    """Wraps the package as a BagIt bag with RO-Crate metadata."""

    date: datetime.date = Field(description="The publication date that the crate states.")
    licence: Text = Field(description="The licence of the package itself.")
    title: Text = Field("Synthetic histology images", description="The title that the crate states.")


CAPTION_COLUMN = "caption"
"""The column of the candidates' tables whose cells a card shows beside the images."""

MAX_CARD_TEXT = 20_000
MAX_CAPTION = 1000


class CardText(Model):
    """The author's part of a card."""

    title: Text = Field(max_length=200, description="The name of the entry or the data set.")
    method: Text = Field(
        max_length=MAX_CARD_TEXT, description="How the images were made. Blank lines divide paragraphs."
    )
    intended_use: Text = Field(max_length=MAX_CARD_TEXT, description="What the images are meant for.")
    not_for: Text = Field(max_length=MAX_CARD_TEXT, description="What they must not be used for.")
    licence: Text = Field(max_length=200, description="The licence of the package itself.")


class CardBlock(CardText):
    """Adds a card: the document that tells the recipient what the images are, and what was measured."""

    captions: Annotated[dict[Text, Annotated[Text, Field(max_length=MAX_CAPTION)]], Unordered] = Field(
        {},
        description="Words on single images, by the candidate's id. They take the place of those in the "
        "column `caption` of the candidates' tables.",
    )


PackageColumn: TypeAlias = Literal[
    "file", "name", "id", "label", "category", "width", "height", "um_per_px", "sha256"
]


class ColumnSource(Model):
    """Where a column of the package's table takes its cells from. Give exactly one key."""

    constant: str | None = _newer_key(None, "The text of every cell.", coerce_numbers_to_str=True)
    column: Text | None = _newer_key(
        None, "A column of your own in the candidates' tables, or a grid's axis."
    )
    metric: Text | None = _newer_key(None, "A metric to measure on each final, before any overlay.")
    mask: Text | None = _newer_key(None, "One of `package.masks`. The cell holds the name of its file.")

    @model_validator(mode="after")
    def _check_one_key(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("give exactly one of `constant`, `column`, `metric` and `mask`")
        return self


CATEGORY_FIELD = "{category}"
LABEL_MAP = "label_map"
"""The key in `package.masks` for the label maps of generators and of the column of this name."""

# Plain enough to need no escaping in a zip, a bag, a URL or a shell.
_NAME_PART = r"(?:\w[\w.-]{0,60})"
_NAME_PATTERN = re.compile(
    rf"(?:{_NAME_PART}/){{0,4}}{_NAME_PART}?\{{n(?::0[1-9])?\}}[\w.-]{{0,60}}\.(?:png|tiff?)", re.ASCII
)


def _numbered_image(names: str) -> str:
    if not _NAME_PATTERN.fullmatch(names.replace(CATEGORY_FIELD, "_")):
        raise ValueError(
            "write a name such as images/image_{n:03}.png: one {n} or {n:03} for the number, .png, .tif or "
            ".tiff at the end, and otherwise only {category}, ASCII letters, digits, '_', '-', '.' and '/'."
        )
    return names


def _table_name(name: str) -> str:
    if not re.fullmatch(rf"{_NAME_PART}\.csv", name, re.ASCII):
        raise ValueError(
            "write a name such as labels.csv: ASCII letters, digits, '_', '-' and '.', with .csv at the end."
        )
    return name


def _names_each_image(columns: dict[str, Any]) -> dict[str, Any]:
    if not {"file", "name", "id"} & set(columns.values()):
        raise ValueError(
            "no column says which image a row is about. Add one that holds `file`, `name` or `id`."
        )
    return columns


NamePattern: TypeAlias = Annotated[str, AfterValidator(_numbered_image)]
TableName: TypeAlias = Annotated[str, AfterValidator(_table_name)]
MaskPatterns: TypeAlias = Annotated[dict[Text, NamePattern], Field(max_length=MAX_MASKS), Unordered]
Numbering: TypeAlias = Literal["by-category", "running"]
TextsPlace: TypeAlias = Literal["inside", "beside"]
PackageColumns: TypeAlias = Annotated[
    dict[Text, PackageColumn | ColumnSource], Field(max_length=20), AfterValidator(_names_each_image)
]


def withholds_labels(columns: PackageColumns, blind: bool | None) -> bool:
    """Whether a package is blind: as its `blind` key says, or else if no column gives a label or category."""
    return not has_labels(columns) if blind is None else blind


def has_labels(columns: PackageColumns) -> bool:
    """Return whether a table gives each image's label or category."""
    return bool({"label", "category"} & set(columns.values()))


def column_sources(columns: PackageColumns) -> dict[str, ColumnSource]:
    """Return by header the columns that hold a constant, a candidates' column, a metric or a mask's name."""
    return {header: source for header, source in columns.items() if isinstance(source, ColumnSource)}


_USUAL_COLUMNS: PackageColumns = {name: name for name in ("file", "label", "width", "height", "um_per_px")}


class PackageBlock(Model):
    """The file names and metadata of the package."""

    names: NamePattern = Field(
        "images/image_{n:03}.png",
        description="The pattern of the images' file names. `{n}` is the image's number, `{n:03}` pads it "
        "to three digits (or more, if the largest has more), and `{category}` is its category. `.tif` or "
        "`.tiff` gives lossless TIFF.",
    )
    order: Literal["shuffled", "slot"] = _newer_key(
        "shuffled", "The order in which the images are numbered. `slot` shows how the rule ranked them."
    )
    numbering: Numbering = _newer_key(
        "by-category", "Whether `{n}` starts at 1 in each category, if `names` has `{category}`, or runs on."
    )
    masks: MaskPatterns | None = _newer_key(
        None,
        "The masks that ship beside the images: for `label_map`, or another column of files in the "
        "candidates' tables, the pattern of its file names. `{}` says that none is meant to ship.",
    )
    table: TableName = _newer_key("metadata.csv", "The file name of the table.")
    columns: PackageColumns = Field(
        _USUAL_COLUMNS,
        description="The headers of the table, each with what it holds. `name` is the file's name without "
        "its folder, and `id` is that without its ending. With a card, the default also has `file_name`.",
    )
    blind: bool | None = _newer_key(
        None,
        "Whether the package must not tell its images' categories. Default: true if `columns` has neither "
        "`label` nor `category`.",
    )
    mark: bool = _newer_key(
        True, "Whether each image says in its metadata that it is synthetic, by IPTC's Digital Source Type."
    )
    texts: TextsPlace = _newer_key(
        "inside",
        "With `beside`, the zip holds only the images, the masks and the table, and the other files go into "
        "a folder beside it.",
    )
    max_megabytes: float | None = _newer_key(
        None, "The largest zip that the recipient takes, in millions of bytes. A larger build fails.", gt=0
    )
    private_words: Names = Field(
        [],
        description="Further words that must not appear anywhere in the package, such as a hospital's name.",
    )
    bag: BagBlock | None = Field(None, description="Give this to write the package as a BagIt bag.")
    card: CardBlock | None = _newer_key(None, "Give this to ship a card, as Markdown, HTML and Croissant.")

    @property
    def is_blind(self) -> bool:
        """Whether the package withholds its images' labels and categories."""
        return withholds_labels(self.columns, self.blind)

    @property
    def ships_categories(self) -> bool:
        """Whether the categories' names ship, in a column or in file names."""
        patterns = [self.names, *(self.masks or {}).values()]
        return "category" in self.columns.values() or any(CATEGORY_FIELD in pattern for pattern in patterns)

    @model_validator(mode="before")
    @classmethod
    def _add_file_name(cls, keys: Any) -> Any:
        """Hugging Face's `imagefolder` reads a table only if it has the header `file_name`."""
        if isinstance(keys, dict) and keys.get("card") and "columns" not in keys:
            return keys | {"columns": _USUAL_COLUMNS | {"file_name": "file"}}
        return keys

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if self.bag and self.card and self.bag.licence != self.card.licence:
            raise ValueError("`bag` and `card` give the package different licences. Make them the same")
        if self.bag and self.texts == "beside":
            raise ValueError("a bag holds its texts. Remove `bag`, or `texts: beside`")
        for header, source in column_sources(self.columns).items():
            if source.mask and source.mask not in (self.masks or {}):
                raise ValueError(f"the column '{header}' names the mask '{source.mask}'. Add it to `masks`")
        if self.is_blind and (telling := listed(self._keys_that_tell_categories())):
            why = "`blind` is true" if self.blind else "no column holds `label` or `category`"
            raise ValueError(
                f"the package is blind, since {why}, yet {telling} could give the images' categories away. "
                "Remove that, or set `blind: false` if the recipient may know them"
            )
        return self

    def _keys_that_tell_categories(self) -> Iterator[str]:
        if CATEGORY_FIELD in self.names:
            yield "{category} in `names`"
        if self.order == "slot":
            yield "`order: slot`"
        if self.masks:
            yield "`masks`"
        if self.card and self.card.captions:
            yield "`card.captions`"
        for header, holds in self.columns.items():
            if holds in ("label", "category") or (isinstance(holds, ColumnSource) and holds.constant is None):
                yield f"the column '{header}'"


class Manifest(Model):
    """How synthetic images are made, chosen and released. Paths are relative to the file naming them."""

    format: Literal["sgh-build/1"] = Field(
        alias="schema", description="The version of the manifest's format."
    )
    name: Text = Field(description="The project's name. Signatures hold for every manifest of this name.")
    canvas: Canvas
    categories: dict[str, Category] = Field(
        min_length=1,
        description="The kinds of image to deliver, by name. Each final has a numbered slot, counted from "
        "1 in this order.",
    )
    references: Text | None = Field(
        None,
        description="The path of the table that lists the references: the real images (fields) that "
        "candidates are compared with.",
    )
    reference_folders: Names = Field(
        [],
        exclude_if=_is_empty,
        description="Folders of real tissue. An image or slide in one that no table lists fails a check.",
    )
    candidates: Names = Field(
        [],
        description="The paths of tables, or of a sweep's records, that list candidates made elsewhere.",
    )
    pairs: Text | None = Field(
        None,
        description="The path of a table of values for pairs of candidates: the columns `a` and `b`, and "
        "one for each metric.",
    )
    arms: Annotated[dict[str, Arm], Unordered] = Field(
        {}, description="The methods of making candidates, by name."
    )
    selection: Criteria = Field(default_factory=Criteria)
    rejects: list[Reject] = Field(
        [],
        description="Candidates to leave out. They are added to those of a manifest that this one extends.",
    )
    relaxations: dict[str, Relaxation] = Field(
        {}, description="Bounds that may be loosened, by name. They are tried in order, and never combined."
    )
    swaps: list[Swap] = Field(
        [],
        description="Replacements of single finals. They are applied in order, after those of a manifest "
        "that this one extends.",
    )
    removals: list[Removal] = Field(
        [],
        exclude_if=_is_empty,
        description="Finals to take out of categories with `count: all`. They are added to those of a "
        "manifest that this one extends.",
    )
    allow: Annotated[dict[Allowable, Allowance], BeforeValidator(_no_copy_allowed), Unordered] = Field(
        {}, exclude_if=_is_empty, description="The checks that finals may fail, by the check's name."
    )
    instruments: Annotated[dict[str, Settings], Unordered] = Field(
        {}, description="Parameters for the instruments, which measure images, by the instrument's name."
    )
    screens: Annotated[dict[str, Settings], Unordered] = Field(
        {},
        description="Parameters for the screens, which compare images with the references, by the "
        "screen's name. Naming a screen adds it to the four that always run.",
    )
    overlays: dict[str, OverlayBlock] = Field(
        {}, description="What to draw on the finals, by the overlay's name. They are drawn in order."
    )
    sources: Annotated[dict[str, Source], Unordered] = Field(
        {}, description="The licence and credit of each source, by a name of your choice."
    )
    gates: Annotated[dict[str, GateBlock], Unordered] = Field(
        {}, description="Settings for the human gates, by the gate's name."
    )
    package: PackageBlock = Field(default_factory=PackageBlock)
    protocol: Text | None = Field(None, description="The path of a protocol that must pass before packaging.")

    @property
    def rule(self) -> Rule:
        """The selection rule that this manifest states."""
        return Rule(
            counts={name: category.count for name, category in self.categories.items()},
            criteria=self.selection,
            rejects=self.rejects,
            relaxations=self.relaxations,
            swaps=self.swaps,
            removals=self.removals,
            screen_filters={
                name for name, check in self.selection.filters.items() if catalog.is_screened(check.metric)
            },
        )

    def shipped_name(self, category: str) -> str | None:
        """Return what the package calls a category: its label, or else its name, or None if neither ships."""
        if "label" in self.package.columns.values():
            return self.categories[category].label
        return category if self.package.ships_categories else None

    def reason_to_allow(self, check: str, arm: str) -> str:
        """Return the reason why an arm's finals may fail a check, or "" if they may not."""
        allowance = next((allowance for name, allowance in self.allow.items() if name == check), None)
        return allowance.reason if allowance and (allowance.arms is None or arm in allowance.arms) else ""


def meaning(manifest: Manifest) -> dict[str, Any]:
    """Return the manifest as JSON, with an `order` key that lists the mappings whose order matters."""
    ordered: dict[str, Iterable[str]] = {
        "categories": manifest.categories,
        "filters": manifest.selection.filters,
        "constraints": manifest.selection.constraints,
        "relaxations": manifest.relaxations,
        "overlays": manifest.overlays,
        "package columns": manifest.package.columns,
    }
    return manifest.model_dump(mode="json") | {"order": {name: list(keys) for name, keys in ordered.items()}}
