"""What every step has: something that it is about, a key, and work to do."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, TypeVar

from sgh_build.base.values import Model
from sgh_build.parts.declaration import Parameters, Part, Setup
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.workers import hold_to_one_core
from sgh_build.study.records.step_results import PartRecord

R_co = TypeVar("R_co", bound=Model, covariant=True)
P_co = TypeVar("P_co", bound=Part, covariant=True)
T = TypeVar("T")

_KEY_JSON = json.JSONEncoder(sort_keys=True)


@dataclass(frozen=True)
class About:
    """What a step concerns, for the lock and for messages."""

    kind: Literal["part", "arm", "reference", "candidate", "category", "pair", "set", "final", "picture"]
    name: str
    file: str = ""
    """The file to point at, relative to the manifest."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


@dataclass(frozen=True)
class ConfiguredPart(Generic[P_co]):
    """A part with its parameters and the digests of its models, by which its results are keyed."""

    setup: Setup[P_co]
    record: PartRecord

    @property
    def part(self) -> P_co:
        return self.setup.part

    @cached_property
    def content(self) -> object:
        return [self.record.model_dump(), self.setup.um_per_px]

    def start(self, create: Callable[[Parameters, float], T]) -> T:
        """Make the part's implementation with its own `create`, held to one core."""
        implementation = create(self.setup.local, self.setup.um_per_px)
        hold_to_one_core(self.part)
        return implementation


@dataclass(frozen=True, kw_only=True)
class Step(Generic[R_co]):
    """One piece of work. Its `key` names the result in the cache, and its `label` names it in the lock."""

    about: About

    kind: ClassVar[str]
    """Tells the keys of different steps apart. Keys are stored, so it stays when the class is renamed."""
    gives: ClassVar[tuple[type[Model], ...]]
    """The types of result that it can have."""
    cacheable: ClassVar[bool] = True
    is_light: ClassVar[bool] = True
    """Whether it holds so little that thousands can be sent to other processes."""

    @property
    def action(self) -> str:
        """What it does, as the lock and messages name it."""
        raise NotImplementedError

    def inputs(self) -> object:
        """Everything that the result depends on, as JSON, and nothing else."""
        raise NotImplementedError

    def run(self, store: Store) -> R_co:
        raise NotImplementedError

    @property
    def uses(self) -> ConfiguredPart[Any] | None:
        """The part that it runs, if any."""
        return None

    @property
    def group(self) -> str:
        """Steps of one group run together, to share a decoding."""
        return self.key

    @property
    def label(self) -> str:
        return f"{self.about}: {self.action}"

    @cached_property
    def key(self) -> str:
        return content_key(self.kind, self.uses and self.uses.content, self.inputs())


@dataclass(frozen=True, kw_only=True)
class PartStep(Step[R_co], Generic[R_co, P_co]):
    """A step that runs a part."""

    configured: ConfiguredPart[P_co]

    @property
    def action(self) -> str:
        return self.configured.part.name

    @property
    def uses(self) -> ConfiguredPart[P_co]:
        return self.configured


def content_key(*inputs: object) -> str:
    """Return the digest of some JSON values."""
    return hashlib.sha256(_KEY_JSON.encode(inputs).encode()).hexdigest()
