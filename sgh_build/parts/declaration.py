"""A part's name, version, parameters and metrics, stated once and without loading its code."""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, cast

from pydantic import BaseModel, ConfigDict

from sgh_build.base.errors import CannotRun

if TYPE_CHECKING:
    from sgh_build.parts import interfaces


class Parameters(BaseModel):
    """Base class of a part's settings. Give each field a description: the docs and schemas show it.

    A field marked `LOCAL_PATH` may name a file or folder, relative to the manifest. The part receives
    the resolved path if that exists, and the text as written (a model's hub name) if not.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


LOCAL_PATH = "sgh-build:local-path"
"""Marks a parameter: `model: Annotated[str, LOCAL_PATH]`."""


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


@dataclass(frozen=True, kw_only=True)
class Part:
    """What every kind of part declares."""

    name: str
    version: int
    """Goes up whenever the same input could give another result."""
    summary: str
    implementation: str | None = None
    """`module:Class`, called as `Class(parameters, um_per_px)`. None where the pipeline does the work."""
    parameters: type[Parameters] = Parameters
    metrics: tuple[Metric, ...] = ()
    extra: str | None = None
    """The optional dependencies that the implementation imports."""

    @property
    def has_models(self) -> bool:
        """Whether its results depend on files of its own, whose digests it is then asked for."""
        return self.extra is not None

    def _create(self, parameters: Parameters, um_per_px: float) -> Any:
        assert self.implementation is not None
        try:
            implementation = pkgutil.resolve_name(self.implementation)
        except ModuleNotFoundError as error:
            if self.extra is None:
                raise
            raise missing_extra(self.name, self.extra) from error
        return implementation(parameters, um_per_px)


@dataclass(frozen=True, kw_only=True)
class InstrumentPart(Part):
    """Measures one image."""

    needs_label_map: bool = False

    def create(self, parameters: Parameters, um_per_px: float) -> "interfaces.Instrument":
        return cast("interfaces.Instrument", self._create(parameters, um_per_px))


@dataclass(frozen=True, kw_only=True)
class FittedPart(Part):
    """Judges other instruments' recorded values against those of a category's references."""

    inputs: tuple[str, ...]
    """The metrics that it reads."""

    def create(self, parameters: Parameters, um_per_px: float) -> "interfaces.FittedInstrument":
        return cast("interfaces.FittedInstrument", self._create(parameters, um_per_px))


@dataclass(frozen=True, kw_only=True)
class PairwisePart(Part):
    """Measures two images of one size against each other."""

    def create(self, parameters: Parameters, um_per_px: float) -> "interfaces.PairwiseInstrument":
        return cast("interfaces.PairwiseInstrument", self._create(parameters, um_per_px))


@dataclass(frozen=True, kw_only=True)
class ScreenPart(Part):
    """Searches the references for what an image took from them."""

    covers: str
    """What a clean result rules out, in a sentence or two for a signer."""
    cannot_show: str
    """What a clean result leaves open."""
    check: Literal["copy", "inherited-layout", "unlike-tissue"] = "copy"
    """The check that an image fails by failing this screen."""
    needs_references: bool = True
    """If not, it also runs in a study that has none."""
    also_as_stored: bool = False
    """Whether a reference that is rescaled to the canvas is given a second time, as it is stored."""
    splits_by_reference: bool = False
    """Whether the references may be searched in separate groups, and the results merged."""
    exact_from: tuple[str, str] | None = None
    """A metric that is exact only from some threshold up, and the parameter that holds the threshold."""

    def create(self, parameters: Parameters, um_per_px: float) -> "interfaces.Screen":
        return cast("interfaces.Screen", self._create(parameters, um_per_px))


@dataclass(frozen=True, kw_only=True)
class GeneratorPart(Part):
    """Makes an arm's candidates. Every parameter can be an axis of the arm's grid, `seed` among them."""

    needs: Literal["nothing", "models", "commands"] = "nothing"
    """What it takes to make an image again, which decides the depth at which `verify` does."""
    reads_references: bool = False

    @property
    def has_models(self) -> bool:
        return self.needs != "nothing"

    def create(self, parameters: Parameters, um_per_px: float) -> "interfaces.Generator":
        return cast("interfaces.Generator", self._create(parameters, um_per_px))


@dataclass(frozen=True, kw_only=True)
class OverlayPart(Part):
    """Draws on a final."""

    disclosure: str
    """The sentence that tells a package's reader what was drawn."""

    def create(self, parameters: Parameters, um_per_px: float) -> "interfaces.Overlay":
        return cast("interfaces.Overlay", self._create(parameters, um_per_px))


def missing_extra(feature: str, extra: str) -> CannotRun:
    return CannotRun(
        f"{feature} needs the '{extra}' extra. In a checkout of sgh-build, run: pip install '.[{extra}]'"
    )


P = TypeVar("P", bound=Part)
P_co = TypeVar("P_co", bound=Part, covariant=True)


@dataclass(frozen=True)
class Setup(Generic[P_co]):
    part: P_co
    parameters: Parameters
    """As written, which is how they are recorded."""
    local: Parameters
    """With paths resolved, which is how the part gets them."""
    um_per_px: float

    @staticmethod
    def of(part: P, um_per_px: float, parameters: Parameters | None = None) -> "Setup[P]":
        """With no paths to resolve, and by default with the part's own parameters."""
        parameters = parameters or part.parameters()
        return Setup(part, parameters, parameters, um_per_px)
