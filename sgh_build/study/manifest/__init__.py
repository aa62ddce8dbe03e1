"""The manifest's keys."""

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
    return abs(one / other - 1) <= SCALE_TOLERANCE


def _by_name(mapping: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(mapping.items()))


Unordered = AfterValidator(_by_name)
"""For mappings whose order means nothing, so that reordering them changes no output."""

Settings: TypeAlias = Annotated[
    dict[str, JsonValue], BeforeValidator(lambda value: {} if value is None else value), Unordered
]
"""A part's parameters as written. The part's own declaration checks them."""


class Canvas(Model):
    """The size and scale of a final."""

    width: int = Field(ge=1, le=MAX_CANVAS_SIDE, description="In pixels.")
    height: int = Field(ge=1, le=MAX_CANVAS_SIDE, description="In pixels.")
    um_per_px: float = Field(ge=SMALLEST_UM_PER_PX, le=LARGEST_UM_PER_PX, description="Micrometres a pixel.")

    def has_scale(self, um_per_px: float) -> bool:
        return same_scale(um_per_px, self.um_per_px)


class Category(Model):
    """One kind of final."""

    count: int = Field(ge=1, le=MAX_FINALS_IN_CATEGORY, description="How many finals.")
    label: Text = Field(description="What the package calls them.")


class GeneratorBlock(Model):
    """Makes one candidate for each category and each point of the grid."""

    kind: Text = Field(description="The generator's name.")
    parameters: Settings = Field({}, description="The same for every candidate.")
    grid: Annotated[dict[str, Annotated[Names, Field(min_length=1)]], Unordered] = Field(
        {}, description="Parameters, each with the values to run through. They become fields."
    )
    categories: Names | None = Field(None, description="Default: all.")


class Arm(Model):
    """One way of making candidates."""

    provenance: Text = Field(
        description=(
            "What it takes from real fields: single-donor, mosaic, bag, procedural-layout, or your own word."
        )
    )
    generator: GeneratorBlock | None = Field(None, description="Without one, a table lists its candidates.")


class OverlayBlock(Model):
    """Drawn on the finals of some categories."""

    categories: Names = Field(description="Whose finals carry it.")
    parameters: Settings = Field({}, description="The overlay's parameters.")


class Source(Model):
    """A data set, model or program that the images owe something to."""

    licence: Text = Field(description="An SPDX identifier, the licence's name, or `unknown`.")
    attribution: Text | None = Field(None, description="The credit that the package must carry.")
    references: bool = Field(False, description="Whether references come from it.")
    arms: Names = Field([], description="The arms that use it.")


class GateBlock(Model):
    """More signers for one of the six gates, or a gate of your own."""

    signers: int = Field(1, ge=1, le=100, description="How many different people must approve.")
    different_from: Names = Field(
        [], description="Gates whose approvers cannot approve this one.", exclude_if=lambda gates: not gates
    )
    question: Text | None = Field(None, description="What a gate of your own asks.")
    signed_for: Literal["image", "package"] | None = Field(
        None, description="What a gate of your own is signed for. Default: each image."
    )
    who: Text | None = Field(None, description="Who should answer a gate of your own.")
    look_at: Text | None = Field(None, description="What they should look at.")


Allowable: TypeAlias = Literal["inherited-layout", "unlike-tissue", "twins", "unscreened-references"]


class Allowance(Model):
    """Lets finals fail one check. The signers, the report and the package tell of it, with the reason."""

    reason: Text = Field(description="Why that is acceptable. It ships in the package.")
    arms: Annotated[Names, Field(min_length=1)] | None = Field(
        None, description="Whose finals. Default: all."
    )


def _no_copy_allowed(allow: Any) -> Any:
    if isinstance(allow, dict) and "copy" in allow:
        raise ValueError("nothing allows a copy of a patient's pixels. Remove `copy`")
    return allow


def _is_empty(value: Sized) -> bool:
    """A key that came after the first release is not stored while empty, so a frozen digest still holds."""
    return not value


class BagBlock(Model):
    """Wraps the package as a BagIt bag with RO-Crate metadata."""

    date: datetime.date = Field(description="The publication date that the crate states.")
    licence: Text = Field(description="The licence of the package itself.")
    title: Text = Field("Synthetic histology images", description="The crate's name.")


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
    """The shape of the anonymised package."""

    names: NamePattern = Field(
        "images/image_{n:03}.png", description="File names. `{n}` or `{n:03}` is the number."
    )
    columns: PackageColumns = Field(
        {name: name for name in ("file", "label", "width", "height", "um_per_px")},
        description="The headers of `metadata.csv`, each with what it holds. `id` is the file's name without "
        "its folder and ending. Without `label` and `category`, the package is blind.",
    )
    private_words: Names = Field([], description="More words that must appear nowhere in it.")
    bag: BagBlock | None = Field(None, description="Make it a BagIt bag.")


class Manifest(Model):
    """How synthetic images are made, chosen and released. Paths are relative to the file naming them."""

    format: Literal["sgh-build/1"] = Field(alias="schema", description="The format's version.")
    name: Text = Field(description="The project. Signatures hold for every manifest of this name.")
    canvas: Canvas
    categories: dict[str, Category] = Field(min_length=1, description="Their order numbers the slots from 1.")
    references: Text | None = Field(None, description="The table of real fields.")
    reference_folders: Names = Field(
        [],
        exclude_if=_is_empty,
        description="Folders of real tissue. An image or slide in one that no table lists fails a check.",
    )
    candidates: Names = Field([], description="Tables of candidates made elsewhere.")
    pairs: Text | None = Field(None, description="A table of declared pairwise values.")
    arms: Annotated[dict[str, Arm], Unordered] = Field({}, description="By name.")
    selection: Criteria = Field(default_factory=Criteria)
    rejects: list[Reject] = Field([], description="Appended to those of an extended manifest.")
    relaxations: dict[str, Relaxation] = Field({}, description="Tried in order, each on its own.")
    swaps: list[Swap] = Field([], description="Applied in order, after those of an extended manifest.")
    allow: Annotated[dict[Allowable, Allowance], BeforeValidator(_no_copy_allowed), Unordered] = Field(
        {}, exclude_if=_is_empty, description="By check."
    )
    instruments: Annotated[dict[str, Settings], Unordered] = Field(
        {}, description="Parameters, by instrument."
    )
    screens: Annotated[dict[str, Settings], Unordered] = Field(
        {}, description="Parameters, by screen. Naming a screen adds it to the four that always run."
    )
    overlays: dict[str, OverlayBlock] = Field({}, description="By overlay, drawn in order.")
    sources: Annotated[dict[str, Source], Unordered] = Field({}, description="Licences and credit, by name.")
    gates: Annotated[dict[str, GateBlock], Unordered] = Field({}, description="By gate.")
    package: PackageBlock = Field(default_factory=PackageBlock)
    protocol: Text | None = Field(None, description="A protocol file that must pass before packaging.")

    @property
    def rule(self) -> Rule:
        return Rule(
            counts={name: category.count for name, category in self.categories.items()},
            criteria=self.selection,
            rejects=self.rejects,
            relaxations=self.relaxations,
            swaps=self.swaps,
            firm={
                name for name, check in self.selection.filters.items() if catalog.is_screened(check.metric)
            },
        )

    def reason_to_allow(self, check: str, arm: str) -> str:
        """Why an arm's finals may fail a check. Empty if they may not."""
        allowance = next((allowance for name, allowance in self.allow.items() if name == check), None)
        return allowance.reason if allowance and (allowance.arms is None or arm in allowance.arms) else ""


def meaning(manifest: Manifest) -> dict[str, Any]:
    """The manifest as JSON, with the order of those mappings whose order counts spelled out."""
    ordered: dict[str, Iterable[str]] = {
        "categories": manifest.categories,
        "filters": manifest.selection.filters,
        "constraints": manifest.selection.constraints,
        "relaxations": manifest.relaxations,
        "overlays": manifest.overlays,
        "package columns": manifest.package.columns,
    }
    return manifest.model_dump(mode="json") | {"order": {name: list(keys) for name, keys in ordered.items()}}
