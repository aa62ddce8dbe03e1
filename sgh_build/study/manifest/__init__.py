"""The manifest's keys, as models. Their descriptions are the reference page and editors' tooltips."""

import datetime
import re
from collections.abc import Iterable, Sized
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from sgh_build.base.values import Model, Text
from sgh_build.study import catalog
from sgh_build.study.rule import Criteria, Names, Reject, Relaxation, Rule, Swap

MAX_CANVAS_SIDE = 8192
MAX_FINALS_IN_CATEGORY = 10_000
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

    count: int = Field(
        ge=1, le=MAX_FINALS_IN_CATEGORY, description="How many finals (chosen images) it needs."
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
    """A human gate: more signers for one of the six built-in gates, or a gate of your own."""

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


PackageColumn: TypeAlias = Literal[
    "file", "id", "label", "category", "width", "height", "um_per_px", "sha256"
]


# Plain enough to need no escaping in a zip, a bag, a URL or a shell.
_NAME_PATTERN = re.compile(
    r"(?:\w[\w.-]{0,60}/){0,4}(?:\w[\w.-]{0,60})?\{n(?::0[1-9])?\}[\w.-]{0,60}\.png", re.ASCII
)


def _numbered_png(names: str) -> str:
    if not _NAME_PATTERN.fullmatch(names):
        raise ValueError(
            "write a name such as images/image_{n:03}.png: one {n} or {n:03} for the number, .png at the "
            "end, and otherwise only ASCII letters, digits, '_', '-', '.' and '/'."
        )
    return names


def _names_each_image(columns: dict[str, PackageColumn]) -> dict[str, PackageColumn]:
    if not {"file", "id"} & set(columns.values()):
        raise ValueError("no column says which image a row is about. Add one that holds `file` or `id`.")
    return columns


NamePattern: TypeAlias = Annotated[str, AfterValidator(_numbered_png)]
PackageColumns: TypeAlias = Annotated[
    dict[Text, PackageColumn], Field(max_length=20), AfterValidator(_names_each_image)
]


class PackageBlock(Model):
    """The file names and metadata of the anonymised package."""

    names: NamePattern = Field(
        "images/image_{n:03}.png",
        description="The pattern of the images' file names. `{n}` is the image's number, and `{n:03}` "
        "pads it to three digits.",
    )
    columns: PackageColumns = Field(
        {name: name for name in ("file", "label", "width", "height", "um_per_px")},
        description="The headers of `metadata.csv`, each with what it holds. `id` is the file's name without "
        "its folder and ending. Without `label` and `category`, the package is blind.",
    )
    private_words: Names = Field(
        [],
        description="Further words that must not appear anywhere in the package, such as a hospital's name.",
    )
    bag: BagBlock | None = Field(None, description="Give this to write the package as a BagIt bag.")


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
            screen_filters={
                name for name, check in self.selection.filters.items() if catalog.is_screened(check.metric)
            },
        )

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
