"""How the pipeline calls a part.

Parts see arrays, never manifests or folders. They leave their inputs unchanged, give the same result for
the same input, and are called from several threads at once: each call uses one core, and its heavy loops
release the GIL. Every image arrives at the `um_per_px` that the part was created with, unless
its `Reference.to_canvas` says otherwise.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

Rgb: TypeAlias = NDArray[np.uint8]
"""Height × width × 3, sRGB, 0 to 255."""

LabelMap: TypeAlias = NDArray[np.uint8]
"""Height × width, each pixel a `Tissue`."""

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
"""Fitted state. It is stored as `.npy` files and comes back memory-mapped and read-only."""

Details: TypeAlias = Mapping[str, JsonValue]
"""Small facts for the provenance: finite, rounded, and free of paths and times."""

Box: TypeAlias = tuple[int, int, int, int]
"""x, y, width and height in pixels."""


class Tissue(IntEnum):
    """The values of a label map."""

    BACKGROUND = 0
    LUMEN = 1
    EPITHELIUM = 2
    STROMA = 3
    VACUOLE = 4
    EPITHELIAL_NUCLEUS = 5
    STROMAL_NUCLEUS = 6


@dataclass(frozen=True)
class Missing:
    """Stands for a value that an image does not have."""

    reason: str


Values: TypeAlias = Mapping[str, float | Missing]
"""An entry for each metric that the part declares. Never NaN."""


@dataclass(frozen=True)
class Reference:
    """A real field. Its pixels are decoded on each call, so that few are in memory at once."""

    name: str
    slide: str
    """Fields of one slide are related. Empty where the slide is unknown."""
    pixels: Callable[[], Rgb]
    description: Arrays = field(default_factory=dict)
    """What the part's `describe` made of it."""
    to_canvas: float = 1.0
    """The factor that takes its pixels to the canvas's scale, in which a `Match` gives its box.

    It differs from 1 only for a screen that asks for references `also_as_stored`. Such a screen gets a
    rescaled reference twice, under one name.
    """

    @property
    def group(self) -> str:
        """What related fields share: their slide. One whose slide is unknown stands alone."""
        return f"slide {self.slide}" if self.slide else f"field {self.name}"


class Instrument(Protocol):
    def measure(self, rgb: Rgb, label_map: LabelMap | None = None) -> Values: ...


class PairwiseInstrument(Protocol):
    def compare(self, first: Rgb, second: Rgb) -> Values: ...


Features: TypeAlias = Mapping[str, float | None]
"""One image's recorded values of a fitted instrument's inputs."""


class FittedInstrument(Protocol):
    def fit(self, train: Sequence[Features], heldout: Sequence[Features]) -> Details:
        """Return all that `apply` needs. The build stores it. Too few fields raise `BadInput`."""

    def apply(self, fit: Details, features: Features) -> tuple[Values, Details]: ...


class Prepares:
    """A part that learns from the references once, and is then applied to each image."""

    def models(self) -> Mapping[str, str]:
        """The digest of each model in use, by role. A missing model raises `CannotRun`.

        Only a part whose declaration `has_models` is asked.
        """
        return {}

    def describe(self, rgb: Rgb) -> Arrays:
        """Reduce one reference, which may have any size. The result is cached by content."""
        return {}

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        """Build an index, a library or a calibration from the described references."""
        return {}


@dataclass(frozen=True)
class Subject:
    """An image to screen."""

    pixels: Callable[[], Rgb]
    donors: tuple[str, ...] = ()
    """Names of the references that conditioned it."""
    itself: str = ""
    """Its own name among the references, where images are searched for in one another. That is no match."""


@dataclass(frozen=True)
class Match:
    """A finding: a hit at or over the screen's line."""

    reference: str
    score: float
    candidate_box: Box
    reference_box: Box
    copy: bool
    """Confirmed copied pixels."""
    fails: bool
    """Whether a final with this finding fails the build. True for every copy."""
    turn: int = 0
    """Brings the reference's box to the candidate's view: `rot90` by `turn % 4`, then `fliplr` from 4 up."""


@dataclass(frozen=True)
class Screened:
    """One screen's result for one image."""

    values: Values
    matches: tuple[Match, ...]
    screened_share: float
    """The share of the image that was searched. Flat areas cannot be."""
    nearest: tuple[Match, ...] = ()
    """Up to three of the closest places below the line, for people to look at."""
    details: Details = field(default_factory=dict)
    failure: str = ""
    """Why the image fails as a whole, where no match shows it: a clause such as `it is blank`."""


class Screen(Prepares):
    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        """Screen up to 16 images. A result never depends on which others share the call."""
        raise NotImplementedError

    def merge(self, results: Sequence[Screened]) -> Screened:
        """Join one image's results over groups of references, if the screen `splits_by_reference`.

        The outcome equals that of one search over all of them, however they were grouped.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Generated:
    """A candidate, and what really went into it."""

    rgb: Rgb
    label_map: LabelMap | None = None
    donors: tuple[str, ...] = ()
    provenance: str | None = None
    """The class that the method earned, where the generator knows it."""
    details: Details = field(default_factory=dict)
    trained_on: tuple[str, ...] = ()
    """Names of the references that one of its models was trained on. All must be training references."""


class Generator(Prepares):
    """Created once for each point of an arm's grid. It is given one category's training references."""

    def preparation(self) -> Details:
        """The parameters that `describe` and `prepare` depend on, so that grid points share their work."""
        return {}

    def generate(
        self, category: str, width: int, height: int, references: Sequence[Reference], prepared: Arrays
    ) -> Generated:
        raise NotImplementedError

    def same_image(self, recorded: Rgb, remade: Rgb) -> bool:
        """Whether a regenerated image counts as the recorded one."""
        return bool(np.array_equal(recorded, remade))


@dataclass(frozen=True)
class Overlaid:
    rgb: Rgb
    marks: tuple[Box, ...]
    """Around each thing drawn. A final with none fails the build."""
    summary: str
    """One line for the signer, such as how many were drawn and where."""
    details: Details
    """The sidecar."""


class Overlay(Protocol):
    def draw(self, rgb: Rgb, seed: int) -> Overlaid: ...
