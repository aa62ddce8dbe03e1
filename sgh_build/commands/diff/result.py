"""The result of `diff`, which `--json` prints."""

from typing import ClassVar, Generic, Literal, TypeVar

from pydantic import Field, JsonValue

from sgh_build.base.values import Model
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.rule.bounds import Limit
from sgh_build.study.rule.explanation import MetricChange
from sgh_build.study.rule.result import Concession, Pick

T = TypeVar("T")


class BeforeAfter(Model, Generic[T]):
    """One value on both sides."""

    before: T
    after: T


class KeyChange(Model):
    """A changed key of the manifest. Null stands for an absent one."""

    key: str
    before: JsonValue
    after: JsonValue


class InputChange(Model):
    """A table or an image file that was added, removed or changed."""

    path: str
    change: str


class SlotChange(Model):
    """A slot whose final is another candidate, or has other pixels or another label."""

    slot: int
    outgoing: Pick | None
    incoming: Pick | None
    provenance: BeforeAfter[str | None]
    metrics: dict[str, MetricChange]
    reason: str


class FileChanges(Model):
    """Which files of the build stay the same, and which change."""

    exact: bool = Field(description="True if both are built. Otherwise only the finals' images are foreseen.")
    identical: list[str]
    changed: list[str] = Field(description="Added and removed files too.")


class GateChange(Model):
    """Which of a gate's signatures carry over. Slots are those of the second side."""

    gate: str
    signed_for: Literal["image", "package"]
    survives: list[int] | bool = Field(
        description="The slots whose signatures would carry over, or if the package's would."
    )
    still_holds: list[int] | bool = Field(description="Those of them that are known to have a signature.")
    sign_again: list[int] | bool
    by_sample: list[int] = Field(
        description="At a gate with a sample, the other new or changed slots. A draw may spare most of them."
    )
    who: list[str] = Field(description="Those who signed what changed, or else who should.")


class Diff(Model):
    """What differs between two manifests or locks, and what follows from it.

    Attributes
    ----------
    names : BeforeAfter
        What the two sides are called.
    same : bool
        Whether nothing differs in meaning.
    manifest, bounds, inputs : list
        The keys, the filters' bounds and the input files that changed.
    slots : list of SlotChange
        The slots that changed, each with the reason.
    untouched : list of int
        The slots that keep their final.
    rests_on, checks, faults : BeforeAfter
        Each side's relaxations in use, its checks, and why its rule gives no result.
    provenance_mix : dict
        The number of finals of each provenance class, on both sides.
    files : FileChanges
        The files of the build that stay the same, and those that change.
    signatures : list of GateChange
        For each gate, what carries over and what must be signed again.
    """

    format: Literal["sgh-build/diff/1"] = Field("sgh-build/diff/1", alias="schema")
    names: BeforeAfter[str]
    same: bool = Field(description="Whether nothing differs in meaning.")
    manifest: list[KeyChange]
    bounds: list[BeforeAfter[Limit | None]]
    inputs: list[InputChange]
    slots: list[SlotChange]
    untouched: list[int] = Field(description="Slots that keep their final.")
    rests_on: BeforeAfter[list[Concession]]
    provenance_mix: dict[str, BeforeAfter[int]]
    checks: BeforeAfter[CheckReport]
    files: FileChanges
    signatures: list[GateChange]
    faults: BeforeAfter[list[str]] = Field(description="Why a side's rule gives no result.")

    rows_field: ClassVar[str] = "slots"
