"""How the pipeline calls a part.

Parts see arrays, never manifests or folders. They leave their inputs unchanged, give the same result for
the same input, and are called from several threads or processes at once: each call uses one core, and its
heavy loops release the GIL. Every image arrives at the `um_per_px` that the part was created with, unless
its `Reference.to_canvas` says otherwise.

A class need not inherit from those below. Where it lacks a method that has a default here, the default holds.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from sgh_build.base.patients import group_of

Rgb: TypeAlias = NDArray[np.uint8]
"""Height × width × 3, sRGB, 0 to 255."""

LabelMap: TypeAlias = NDArray[np.uint8]
"""Height × width, each pixel a `Tissue`."""

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
"""Fitted state. It is stored on disk and comes back read-only, and memory-mapped if it is large."""

ManyArrays: TypeAlias = Arrays | Iterator[tuple[str, NDArray[Any]]]
"""`Arrays`, or their names and arrays one by one, where they need not all be in memory at once."""

Details: TypeAlias = Mapping[str, JsonValue]
"""Small facts for the provenance: finite, rounded, and free of paths and times."""

Features: TypeAlias = Mapping[str, float | None]
"""One image's recorded values of a fitted instrument's inputs. None stands for a missing value."""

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
    """Stands for a value that an image does not have.

    Attributes
    ----------
    reason : str
        Why, as a clause such as "no gland was found".
    """

    reason: str


Values: TypeAlias = Mapping[str, float | Missing]
"""An entry for each metric that the part declares. Never NaN."""


@dataclass(frozen=True)
class Reference:
    """A real field.

    Attributes
    ----------
    name : str
        Its id in the study.
    slide : str
        Fields of one slide are related. Empty where the slide is unknown.
    pixels : callable
        Returns its `Rgb`. It decodes on each call, so that few images are in memory at once.
    description : Arrays
        What the part's `describe` made of it.
    to_canvas : float
        The factor that takes its pixels to the canvas's scale, in which a `Match` gives its box. It differs
        from 1 only for a screen that declares `also_as_stored`, which gets a rescaled reference twice.
    patient : str
        Whose tissue it is. Empty where that is unknown, and for a generator, so that naming the patients
        changes no image.
    crop : callable or None
        For a field of a whole slide, it returns one `Box` of `pixels`, much sooner than that gives them all.
    """

    name: str
    slide: str
    pixels: Callable[[], Rgb]
    description: Arrays = field(default_factory=dict)
    to_canvas: float = 1.0
    patient: str = ""
    crop: Callable[[Box], Rgb] | None = None

    @property
    def group(self) -> str:
        """What related fields share: their patient, or else their slide. With neither, a field is alone."""
        return group_of(self.patient, self.slide, self.name)


@dataclass(frozen=True)
class LabelledField:
    """A reference, as a fitted instrument that `sees_all_categories` gets it.

    Attributes
    ----------
    features : Features
        Its values of the instrument's inputs.
    category : str
        Its category.
    group : str
        What related fields share, as in `Reference.group`. It must not go into a fit.
    """

    features: Features
    category: str
    group: str


class HasModels:
    """What every kind of part may add, if its results depend on files of its own."""

    def models(self) -> Mapping[str, str]:
        """Name the models in use. It is called in every build, so it should not load them.

        Returns
        -------
        mapping of str to str
            The digest of each model, by role. When one changes, the part's results are worked out again.

        Raises
        ------
        CannotRun
            If a model is missing.
        """
        return {}


class Instrument(Protocol):
    """The implementation of an `InstrumentPart`."""

    def measure(self, rgb: Rgb, label_map: LabelMap | None = None) -> Values:
        """Measure one image.

        Parameters
        ----------
        rgb : Rgb
            The image.
        label_map : LabelMap or None
            Its label map, if it has one and the part `needs_label_map`.

        Returns
        -------
        Values
            A number or `Missing` for each metric.

        Raises
        ------
        BadInput
            If the image cannot be measured. Every metric is then recorded as missing, with that reason.
        """


class PairwiseInstrument(Protocol):
    """The implementation of a `PairwisePart`."""

    def compare(self, first: Rgb, second: Rgb) -> Values:
        """Measure two images against each other.

        Parameters
        ----------
        first, second : Rgb
            Images of one size. Their order must not matter.

        Returns
        -------
        Values
            A number or `Missing` for each metric.
        """


class FittedInstrument(Protocol):
    """The implementation of a `FittedPart`."""

    def fit(self, train: Sequence[Features], heldout: Sequence[Features]) -> Details:
        """Fit to one category's references.

        Parameters
        ----------
        train, heldout : sequence of Features
            The inputs of each training reference, and of each held-out one.

        Returns
        -------
        Details
            All that `apply` needs. The build stores it.

        Raises
        ------
        BadInput
            If there are too few references.
        """

    def fit_among(
        self, category: str, train: Sequence[LabelledField], heldout: Sequence[LabelledField]
    ) -> Details:
        """Fit one category among all. A part that `sees_all_categories` has this in place of `fit`.

        Parameters
        ----------
        category : str
            The category whose images the fit will judge.
        train, heldout : sequence of LabelledField
            The references of all the study's categories.

        Returns
        -------
        Details
            All that `apply` needs. The build stores it.
        """

    def apply(self, fit: Details, features: Features) -> tuple[Values, Details]:
        """Judge one image by a fit.

        Parameters
        ----------
        fit : Details
            What `fit` returned for the image's category.
        features : Features
            The image's inputs.

        Returns
        -------
        values : Values
            A number or `Missing` for each metric.
        details : Details
            Anything further for the provenance.
        """


class Prepares(HasModels):
    """A part that learns from the references once, and is then applied to each image."""

    def describe(self, rgb: Rgb) -> Arrays:
        """Reduce one reference to what the part needs of it.

        Parameters
        ----------
        rgb : Rgb
            The reference, which may have any size.

        Returns
        -------
        Arrays
            Its `Reference.description`, which is cached by the reference's content.
        """
        return {}

    def prepare(self, references: Sequence[Reference]) -> ManyArrays:
        """Build an index, a library or a calibration.

        Parameters
        ----------
        references : sequence of Reference
            Each with its description.

        Returns
        -------
        ManyArrays
            What `search` or `generate` gets as `prepared`.
        """
        return {}


@dataclass(frozen=True)
class Subject:
    """An image to screen.

    Attributes
    ----------
    pixels : callable
        Returns its `Rgb`.
    donors : tuple of str
        Names of the references that conditioned it.
    itself : str
        Its own name among the references, where images are searched for in one another. That is no match.
    """

    pixels: Callable[[], Rgb]
    donors: tuple[str, ...] = ()
    itself: str = ""


@dataclass(frozen=True)
class Match:
    """A place in an image that resembles a place in a reference.

    Attributes
    ----------
    reference : str
        The reference's name.
    score : float
        How alike they are, in the screen's own terms.
    candidate_box, reference_box : Box
        The two places, at the canvas's scale.
    copy : bool
        Whether the pixels are confirmed as copied.
    fails : bool
        Whether a final with this match fails the build. True for every copy.
    turn : int
        Brings the reference's box to the candidate's view: `rot90` by `turn % 4`, then `fliplr` from 4 up.
    """

    reference: str
    score: float
    candidate_box: Box
    reference_box: Box
    copy: bool
    fails: bool
    turn: int = 0


@dataclass(frozen=True)
class Screened:
    """One screen's result for one image.

    Attributes
    ----------
    values : Values
        A number or `Missing` for each metric.
    matches : tuple of Match
        The hits at or over the screen's threshold.
    screened_share : float
        The share of the image that was searched. Flat areas cannot be.
    nearest : tuple of Match
        Up to three of the closest places below the threshold, for people to look at.
    details : Details
        Anything further for the provenance.
    failure : str
        Why the image fails as a whole, where no match shows it: a clause such as "it is blank".
    """

    values: Values
    matches: tuple[Match, ...]
    screened_share: float
    nearest: tuple[Match, ...] = ()
    details: Details = field(default_factory=dict)
    failure: str = ""


class Screen(Prepares):
    """The implementation of a `ScreenPart`."""

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        """Search the references for what some images took from them.

        Parameters
        ----------
        subjects : sequence of Subject
            Up to 16 images. A result never depends on which others share the call.
        references : sequence of Reference
            All of them, or one group if the screen `splits_by_reference`. Each is read from disk when it is
            asked for, so an index in `prepared` should say which of 100,000 to look at.
        prepared : Arrays
            What `prepare` returned.

        Returns
        -------
        list of Screened
            One for each subject, in their order.
        """
        raise NotImplementedError

    def merge(self, results: Sequence[Screened]) -> Screened:
        """Join one image's results. Only a screen that `splits_by_reference` needs this.

        Parameters
        ----------
        results : sequence of Screened
            One for each group of references.

        Returns
        -------
        Screened
            What one search over all the references would give, however they were grouped.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Generated:
    """A candidate, and what really went into it.

    Attributes
    ----------
    rgb : Rgb
        The image, at the size that was asked for.
    label_map : LabelMap or None
        The label map that it was made to follow.
    donors : tuple of str
        Names of the references that conditioned it.
    provenance : str or None
        Its provenance class, where the generator knows it.
    details : Details
        Anything further for the provenance.
    trained_on : tuple of str
        Names of the references that one of its models was trained on. All must be training references.
    """

    rgb: Rgb
    label_map: LabelMap | None = None
    donors: tuple[str, ...] = ()
    provenance: str | None = None
    details: Details = field(default_factory=dict)
    trained_on: tuple[str, ...] = ()


class Generator(Prepares):
    """The implementation of a `GeneratorPart`. Each point of an arm's grid has its own."""

    def preparation(self) -> Details | None:
        """Say what `describe` and `prepare` depend on, so that grid points can share their work.

        Returns
        -------
        Details or None
            The settings that they depend on. None, the default, stands for all the parameters.
        """
        return None

    def generate(
        self, category: str, width: int, height: int, references: Sequence[Reference], prepared: Arrays
    ) -> Generated:
        """Make one candidate.

        Parameters
        ----------
        category : str
            The category to make an image of.
        width, height : int
            The canvas's size in pixels.
        references : sequence of Reference
            The category's training references, if the part `reads_references`.
        prepared : Arrays
            What `prepare` returned for them.

        Returns
        -------
        Generated
            The image, and what went into it.

        Raises
        ------
        BadInput
            If it cannot make this category or size.
        """
        raise NotImplementedError

    def same_image(self, recorded: Rgb, remade: Rgb) -> bool:
        """Tell `verify` whether an image that was made again counts as the recorded one.

        Parameters
        ----------
        recorded, remade : Rgb
            The build's image, and the new one.

        Returns
        -------
        bool
            By default, whether every pixel is equal.
        """
        return bool(np.array_equal(recorded, remade))


@dataclass(frozen=True)
class Overlaid:
    """An image with an overlay on it.

    Attributes
    ----------
    rgb : Rgb
        The new image, of the same size.
    marks : tuple of Box
        A box around each thing drawn. A final with none fails the build.
    summary : str
        One line for the signer, such as how many were drawn and where.
    details : Details
        The content of the sidecar file.
    """

    rgb: Rgb
    marks: tuple[Box, ...]
    summary: str
    details: Details


class Overlay(Protocol):
    """The implementation of an `OverlayPart`."""

    def draw(self, rgb: Rgb, seed: int) -> Overlaid:
        """Draw on a copy of a final.

        Parameters
        ----------
        rgb : Rgb
            The final.
        seed : int
            Decides all that is random. It follows from the final's pixels.

        Returns
        -------
        Overlaid
            The new image, and what was drawn.
        """
