"""A study and a driver, with the parts and input files that its stages share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sgh_build.parts.declaration import GeneratorPart, Part, ScreenPart, Setup
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.checks.known_copies import KnownCopies
from sgh_build.pipeline.driver import Driver
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.steps import About, Step, Tool
from sgh_build.study.loading import Study
from sgh_build.study.records.step_results import PartRecord

P = TypeVar("P", bound=Part)


@dataclass(frozen=True, kw_only=True)
class Identify(Step[PartRecord]):
    """A part's version, parameters and models. An arm has a setup for each point of its grid."""

    setups: Sequence[Setup[Part]]

    kind = "identify"
    gives = (PartRecord,)
    cacheable = False  # A model's files can change under the same name.

    @property
    def action(self) -> str:
        return "version"

    def inputs(self) -> object:
        return [self.label, [setup.local.model_dump(mode="json") for setup in self.setups]]

    @property
    def part(self) -> Part:
        return self.setups[0].part

    def declared(self) -> PartRecord:
        """The record as far as it is known without loading anything: all but the models."""
        first, *others = (setup.parameters.model_dump(mode="json") for setup in self.setups)
        shared = {name: value for name, value in first.items() if all(it[name] == value for it in others)}
        return PartRecord(name=self.part.name, version=self.part.version, parameters=shared, models={})

    def run(self, store: Store) -> PartRecord:
        digests: dict[str, set[str]] = {}
        if isinstance(self.part, ScreenPart | GeneratorPart) and self.part.has_models:
            for setup in self.setups:
                for role, digest in self.part.create(setup.local, setup.um_per_px).models().items():
                    digests.setdefault(role, set()).add(digest)
        models = {role: ",".join(sorted(found)) for role, found in sorted(digests.items())}
        return self.declared().model_copy(update={"models": models})


def identified(driver: Driver, setups: Sequence[Setup[P]], about: About | None = None) -> Tool[P]:
    step = Identify(about=about or About("part", setups[0].part.name), setups=setups)
    [record] = driver.resolve("Loading models", [step])
    return Tool(setups[0], record)


@dataclass
class BuildContext:
    study: Study
    driver: Driver
    known_copies: KnownCopies = field(default_factory=KnownCopies)
    input_files: dict[str, str | None] = field(default_factory=dict)
    """The digest of every file that was asked for, by its name in the study."""
    tools: dict[str, Tool[Any]] = field(default_factory=dict)
    """By the label of what they are for."""

    def tool(self, part: P) -> Tool[P]:
        """An instrument, a screen or an overlay, with the manifest's parameters."""
        return self._identified(About("part", part.name), [self.study.setups.of(part)])

    def generator(self, arm: str, setup: Setup[GeneratorPart]) -> Tool[GeneratorPart]:
        """One point of an arm's grid."""
        shared = self._identified(About("arm", arm), [point.setup for point in self.study.setups.grids[arm]])
        return Tool(
            setup, shared.record.model_copy(update={"parameters": setup.parameters.model_dump(mode="json")})
        )

    def files(self, names: Iterable[str]) -> dict[str, ImageFile | None]:
        """Input images by name, with None for one that cannot be read."""
        paths = {name: self.study.path(name).absolute() for name in names if name}
        new = [name for name in paths if name not in self.input_files]
        self.input_files.update(zip(new, self.driver.digests([paths[name] for name in new]), strict=True))
        return {
            name: ImageFile(path, digest) if (digest := self.input_files[name]) else None
            for name, path in paths.items()
        }

    def _identified(self, about: About, setups: Sequence[Setup[Any]]) -> Tool[Any]:
        if str(about) not in self.tools:
            self.tools[str(about)] = identified(self.driver, setups, about)
        return self.tools[str(about)]
