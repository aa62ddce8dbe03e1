"""A part's name, version, parameters and metrics, stated once and without loading its code."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, cast, get_args

from pydantic import BaseModel, ConfigDict

from sgh_build.base.errors import CannotRun

if TYPE_CHECKING:
    from sgh_build.parts import interfaces

P = TypeVar("P", bound="Part")
P_co = TypeVar("P_co", bound="Part", covariant=True)

LOCAL_PATH = "sgh-build:local-path"
"""Marks a parameter that may name a file or a folder: `weights: Annotated[str, LOCAL_PATH]`."""

MODEL_LIBRARIES = ("diffusers", "torch", "transformers")
"""The libraries that the `models` extra installs, and that results depend on."""


class Parameters(BaseModel):
    """Base class of a part's settings. Give each field a description: the docs and schemas show it.

    A field marked `LOCAL_PATH` may name a file or folder, relative to the manifest. The part receives
    the resolved path if that exists, and the text as written (a model's hub name) if not.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


@dataclass(frozen=True, kw_only=True)
class Metric:
    """One number that a part gives for an image, and that a rule may name.

    Attributes
    ----------
    name : str
        What manifests and tables call it. No two metrics share a name.
    family : str
        The group under which it is listed, such as "nuclei".
    unit : str
        Its unit, in words or symbols.
    definition : str
        Exactly how it is computed.
    decimals : int
        A value is rounded to this many places once, when it is recorded.
    tolerance : float
        How far a recorded value may be from one recomputed on another machine, in the metric's unit.
    title : str
        A short heading in plain words. By default, the name with spaces and a capital.
    meaning : str
        A sentence or two for a reader who is no engineer. By default, the definition.
    better : {"higher", "lower"} or None
        The direction that is better. None where a value should resemble real tissue's, or has no good side.
    """

    name: str
    family: str
    unit: str
    definition: str
    decimals: int
    tolerance: float
    title: str = ""
    meaning: str = ""
    better: Literal["higher", "lower"] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", self.title or self.name.replace("_", " ").capitalize())
        object.__setattr__(self, "meaning", self.meaning or self.definition)


@dataclass(frozen=True)
class Distribution:
    """The installed package that an outside part comes from.

    Attributes
    ----------
    name, version : str
        As pip knows them.
    """

    name: str
    version: str


@dataclass(frozen=True, kw_only=True)
class Part:
    """What every kind of part declares.

    Attributes
    ----------
    name : str
        What a manifest calls it. No two parts share a name.
    version : int
        Goes up whenever the same input could give another result.
    summary : str
        What it does, in a sentence.
    implementation : str or None
        `module:Class`, imported on first use and called as `Class(parameters, um_per_px)`. It is None only
        for a built-in part whose work the pipeline does itself, and which is declared for its version.
    parameters : type
        The subclass of `Parameters` that holds its settings.
    metrics : tuple of Metric
        The numbers that it gives.
    libraries : tuple of str
        Distributions whose versions its results depend on. The lock records them, and an upgrade of one
        drops the cached results.
    uses_gpu : bool
        Whether a cluster runs it on the workers that have a GPU.
    extra : str or None
        The extra to install if the implementation cannot be imported. Given without `libraries`, it also
        sets `uses_gpu`, and the extra "models" then stands for `MODEL_LIBRARIES`.
    has_models : bool
        Whether a built-in part is asked for the digests of its models. An outside part always is.
    distribution : Distribution or None
        Where an outside part comes from. It is filled in when the entry point is loaded.
    """

    name: str
    version: int
    summary: str
    implementation: str | None = None
    parameters: type[Parameters] = Parameters
    metrics: tuple[Metric, ...] = ()
    libraries: tuple[str, ...] = ()
    uses_gpu: bool = False
    extra: str | None = None
    has_models: bool = False
    distribution: Distribution | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        # A declaration for 0.1.0 had no other way than `extra` to say that it runs a model.
        if self.extra and not self.libraries:
            object.__setattr__(self, "uses_gpu", True)
            object.__setattr__(self, "libraries", MODEL_LIBRARIES if self.extra == "models" else ())

    @property
    def depends_on(self) -> tuple[str, ...]:
        """The names of its `libraries`, and of its own distribution."""
        return (*self.libraries, self.distribution.name) if self.distribution else self.libraries

    def defines(self, method: str) -> bool:
        """Tell whether the implementation has a method of its own, without creating it.

        Parameters
        ----------
        method : str
            The name of a method in `interfaces`.

        Returns
        -------
        bool
            False if its class lacks the method or only inherits the default. True for a factory function.

        Raises
        ------
        CannotRun
            If the implementation cannot be imported.
        """
        implementation = self._load()
        return not isinstance(implementation, type) or has_own_method(implementation, method)

    def models(self, parameters: Parameters, um_per_px: float) -> Mapping[str, str]:
        """Create the implementation, and return the digest of each of its models, by role."""
        return cast("interfaces.HasModels", self._create(parameters, um_per_px)).models()

    def _load(self) -> Any:
        assert self.implementation is not None
        try:
            return pkgutil.resolve_name(self.implementation)
        except Exception as error:  # Importing another package's module can raise anything.
            if self.distribution:
                way_out = f"Is the '{self.extra}' extra installed?" if self.extra else "Mend or reinstall it."
                raise CannotRun(
                    f"The part '{self.name}' of {self.distribution.name} cannot load {self.implementation} "
                    f"({type(error).__name__}: {error}). {way_out}"
                ) from error
            if self.extra and isinstance(error, ModuleNotFoundError):
                raise missing_extra(self.name, self.extra) from error
            raise

    def _create(self, parameters: Parameters, um_per_px: float) -> Any:
        if self.distribution is None:
            return self._load()(parameters, um_per_px)
        from sgh_build.parts.outside import CheckedImplementation  # It imports NumPy.

        return CheckedImplementation(self, self._load(), parameters, um_per_px)


@dataclass(frozen=True, kw_only=True)
class InstrumentPart(Part):
    """Declares a part that measures one image.

    Attributes
    ----------
    needs_label_map : bool
        Whether it is also given the image's label map, where there is one.
    """

    needs_label_map: bool = False

    def create(self, parameters: Parameters, um_per_px: float) -> "interfaces.Instrument":
        """Return the instrument, set up with these parameters for images of this scale."""
        return cast("interfaces.Instrument", self._create(parameters, um_per_px))


@dataclass(frozen=True, kw_only=True)
class FittedPart(Part):
    """Declares a part that judges an image's recorded values against those of its category's references.

    Attributes
    ----------
    inputs : tuple of str
        The metrics of instruments that it reads.
    by_patient : bool
        Whether, if the references name patients, each training reference's features also hold `patient`: a
        number that one patient's references share.
    sees_all_categories : bool
        Whether each category is fitted by `fit_among`, which gets every category's references.
    """

    inputs: tuple[str, ...]
    by_patient: bool = False
    sees_all_categories: bool = False

    def create(self, parameters: Parameters, um_per_px: float) -> "interfaces.FittedInstrument":
        """Return the instrument, set up with these parameters for images of this scale."""
        return cast("interfaces.FittedInstrument", self._create(parameters, um_per_px))


@dataclass(frozen=True, kw_only=True)
class PairwisePart(Part):
    """Declares a part that measures two images of one size against each other."""

    def create(self, parameters: Parameters, um_per_px: float) -> "interfaces.PairwiseInstrument":
        """Return the instrument, set up with these parameters for images of this scale."""
        return cast("interfaces.PairwiseInstrument", self._create(parameters, um_per_px))


@dataclass(frozen=True, kw_only=True)
class ScreenPart(Part):
    """Declares a part that searches the references for what an image took from them.

    Attributes
    ----------
    covers : str
        What a clean result rules out, in a sentence or two for a signer.
    cannot_show : str
        What a clean result leaves open.
    check : {"copy", "inherited-layout", "unlike-tissue"} or None
        The check that an image fails by failing this screen. With None, its matches are only evidence.
    needs_references : bool
        If False, it also runs in a study that has no references.
    training_only : bool
        Whether the held-out references are kept from it, so that they can be its control.
    also_as_stored : bool
        Whether a reference that is rescaled to the canvas is given a second time, as it is stored.
    splits_by_reference : bool
        Whether the references may be searched in separate groups, and the results merged.
    exact_from : (str, str) or None
        A metric that is exact only from some threshold up, and the parameter that holds the threshold.
    false_alarms : float, str or None
        The share of sound images that it fails, among those that it can judge: a measured rate, or the name
        of the parameter that sets it. None where no rate is known.
    most_pairs : int or None
        For a screen that compares every image with every reference: the number of such pairs above which
        it runs only where it is asked for by name.
    """

    covers: str
    cannot_show: str
    check: Literal["copy", "inherited-layout", "unlike-tissue"] | None = "copy"
    needs_references: bool = True
    training_only: bool = False
    also_as_stored: bool = False
    splits_by_reference: bool = False
    exact_from: tuple[str, str] | None = None
    false_alarms: float | str | None = None
    most_pairs: int | None = None

    def affords(self, pairs: int) -> bool:
        """Tell whether it runs unasked on so many pairs of an image and a reference."""
        return self.most_pairs is None or pairs <= self.most_pairs

    def too_many_pairs(self) -> str:
        """Return the sentence that says why it did not run."""
        return (
            f"The {self.name} screen did not run, since there are over {self.most_pairs:,} pairs of an image "
            "and a reference."
        )

    def false_alarm_rate(self, parameters: Mapping[str, Any]) -> float | None:
        """Return the rate that `false_alarms` states, given the values of the screen's parameters by name."""
        stated = self.false_alarms
        return float(parameters[stated]) if isinstance(stated, str) else stated

    def create(self, parameters: Parameters, um_per_px: float) -> "interfaces.Screen":
        """Return the screen, set up with these parameters for images of this scale."""
        return cast("interfaces.Screen", self._create(parameters, um_per_px))


@dataclass(frozen=True, kw_only=True)
class GeneratorPart(Part):
    """Declares a part that makes an arm's candidates. Every parameter can be an axis of the arm's grid.

    Attributes
    ----------
    needs : {"nothing", "models", "commands"}
        What it takes to make an image again. `verify` makes one that needs models only with `--full`, and
        one that needs commands only with `--allow-commands`. The cache never deletes either.
    reads_references : bool
        Whether it is given its category's training references.
    """

    needs: Literal["nothing", "models", "commands"] = "nothing"
    reads_references: bool = False

    def create(self, parameters: Parameters, um_per_px: float) -> "interfaces.Generator":
        """Return the generator, set up with these parameters for images of this scale."""
        return cast("interfaces.Generator", self._create(parameters, um_per_px))


@dataclass(frozen=True, kw_only=True)
class OverlayPart(Part):
    """Declares a part that draws on a final.

    Attributes
    ----------
    disclosure : str
        The sentence that tells a package's reader what was drawn.
    """

    disclosure: str

    def create(self, parameters: Parameters, um_per_px: float) -> "interfaces.Overlay":
        """Return the overlay, set up with these parameters for images of this scale."""
        return cast("interfaces.Overlay", self._create(parameters, um_per_px))


@dataclass(frozen=True)
class Setup(Generic[P_co]):
    """A part with the settings that a study gives it.

    Attributes
    ----------
    part : Part
        Its declaration.
    parameters : Parameters
        As written, which is how they are recorded.
    local : Parameters
        With paths resolved, which is how the part gets them.
    um_per_px : float
        The scale of the images that it is given.
    """

    part: P_co
    parameters: Parameters
    local: Parameters
    um_per_px: float

    @staticmethod
    def of(part: P, um_per_px: float, parameters: Parameters | None = None) -> "Setup[P]":
        """Return a setup with no paths to resolve, by default with the part's default parameters."""
        parameters = parameters or part.parameters()
        return Setup(part, parameters, parameters, um_per_px)


def map_local_paths(
    parameters: Parameters, change: Callable[[tuple[str | int, ...], str], str]
) -> Parameters:
    """Replace each path that is marked `LOCAL_PATH`, also in lists, mappings and nested parameters.

    Parameters
    ----------
    parameters : Parameters
        A part's settings.
    change : callable
        Takes the keys that lead to a path and the path, and returns the new path.

    Returns
    -------
    Parameters
        A copy with the new paths.
    """

    def walk(value: Any, keys: tuple[str | int, ...], is_marked: bool) -> Any:
        match value:
            case BaseModel():
                update = {
                    name: walk(
                        getattr(value, name), (*keys, name), _has_mark(*info.metadata, info.annotation)
                    )
                    for name, info in type(value).model_fields.items()
                }
                return value.model_copy(update=update)
            case list() | tuple():
                items = [walk(item, (*keys, index), is_marked) for index, item in enumerate(value)]
                return value if items == list(value) else type(value)(items)
            case dict():
                return {key: walk(item, (*keys, key), is_marked) for key, item in value.items()}
            case str() | PurePath() if is_marked:
                return type(value)(change(keys, str(value)))
        return value

    return cast("Parameters", walk(parameters, (), False))


def local_paths(parameters: Parameters) -> dict[str, str]:
    """Return each path that is marked `LOCAL_PATH`, by the keys that lead to it, joined with dots."""
    found: dict[str, str] = {}
    map_local_paths(parameters, lambda keys, path: found.setdefault(".".join(map(str, keys)), path))
    return found


def _has_mark(*annotations: object) -> bool:
    return any(annotation == LOCAL_PATH or _has_mark(*get_args(annotation)) for annotation in annotations)


def has_own_method(implementation: object, method: str) -> bool:
    """Tell whether a class or an instance has a method, other than the default in `interfaces`."""
    found = getattr(implementation, method, None)
    return callable(found) and getattr(found, "__module__", "") != "sgh_build.parts.interfaces"


def missing_extra(feature: str, extra: str) -> CannotRun:
    """Return the error that tells how to install one of sgh-build's extras for a feature."""
    return CannotRun(
        f"{feature} needs the '{extra}' extra. In a checkout of sgh-build, run: pip install '.[{extra}]'"
    )
