"""A study and a driver, with the parts and input files that its stages share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from sgh_build.base.errors import CannotRun
from sgh_build.base.files.images import file_problem
from sgh_build.base.files.reading import children, nfc
from sgh_build.parts.declaration import GeneratorPart, Part, Setup, local_paths
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.checks.known_copies import KnownCopies
from sgh_build.pipeline.checks.unlisted_references import unlisted_files, unscreened_references
from sgh_build.pipeline.driver import Driver
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.steps import About, ConfiguredPart, Step, content_key
from sgh_build.slides.whole import is_whole_slide
from sgh_build.study.loading import Study
from sgh_build.study.records.step_results import PartRecord

P = TypeVar("P", bound=Part)

_VOLATILE_FOLDERS = ("__pycache__", ".git")


@dataclass(frozen=True, kw_only=True)
class Identify(Step[PartRecord]):
    """A part's version, parameters and models. An arm has a setup for each point of its grid."""

    setups: Sequence[Setup[Part]]
    files: Mapping[str, str]
    """The digests of the files and folders that an outside part's parameters name."""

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
        shared = {
            name: value for name, value in first.items() if all(other[name] == value for other in others)
        }
        return PartRecord(name=self.part.name, version=self.part.version, parameters=shared, models={})

    def run(self, store: Store) -> PartRecord:
        models = dict(self.files)
        if self.part.has_models or (self.part.distribution and self.part.defines("models")):
            found = [self.part.models(setup.local, setup.um_per_px) for setup in self.setups]
            points = [setup.parameters.model_dump(mode="json") for setup in self.setups]
            for role in {role for digests in found for role in digests}:
                models |= _by_grid_point(role, points, [digests.get(role) for digests in found])
        return self.declared().model_copy(update={"models": dict(sorted(models.items()))})


def _by_grid_point(
    role: str, points: Sequence[Mapping[str, object]], digests: Sequence[str | None]
) -> dict[str, str]:
    """Return a role's digest. If a grid uses several, each is filed under the parameters that choose it.

    Other parameters are left out, so that a further seed changes no record and remakes no image.
    """
    if len(distinct := set(filter(None, digests))) == 1:
        return {role: distinct.pop()}

    def settings(names: Sequence[str]) -> list[str]:
        return [", ".join(f"{name}={point[name]}" for name in names) for point in points]

    choosing = list(points[0])
    for name in points[0]:
        others = settings([other for other in choosing if other != name])
        if len(set(zip(others, digests, strict=True))) == len(set(others)):
            choosing.remove(name)
    pairs = zip(settings(choosing), digests, strict=True)
    return {f"{role} ({setting})": digest for setting, digest in pairs if digest}


def configure(driver: Driver, setups: Sequence[Setup[P]], about: About | None = None) -> ConfiguredPart[P]:
    """Record a part's version, parameters and models, and return it ready for steps to use."""
    part = setups[0].part
    # A built-in part's `models` covers what it reads, and may leave out other files of a folder.
    paths = (
        {role: path for setup in setups for role, path in _named_paths(setup)} if part.distribution else {}
    )
    files = {role: _digest_of(path, driver) for role, path in paths.items() if path.exists()}
    step = Identify(about=about or About("part", part.name), setups=setups, files=files)
    [record] = driver.resolve("Loading models", [step])
    return ConfiguredPart(setups[0], record)


def _named_paths(setup: Setup[Part]) -> Iterator[tuple[str, Path]]:
    """Yield each path in the parameters, with a role such as `weights=net.pt`."""
    written = local_paths(setup.parameters)
    for name, path in local_paths(setup.local).items():
        if path:
            yield f"{name}={written[name]}", Path(path).absolute()


def _digest_of(path: Path, driver: Driver) -> str:
    """Return a file's digest, or one over the names and contents of all the files in a folder."""
    files = sorted(_files_below(path)) if path.is_dir() else [path]
    digests = dict(zip(files, driver.digests(files), strict=True))
    if unreadable := [file for file, digest in digests.items() if digest is None]:
        raise CannotRun(f"{unreadable[0]}: a part's parameter names it, and it cannot be read.")
    by_name = {nfc(file.relative_to(path).as_posix()): digest for file, digest in digests.items()}
    return digests.get(path) or content_key(by_name)


def _files_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, as the part would follow them, but not in a circle."""
    if (real := folder.resolve()) not in above:
        for path in children(folder):
            if not path.is_dir():
                yield path
            elif path.name not in _VOLATILE_FOLDERS:
                yield from _files_below(path, (*above, real))


@dataclass
class BuildContext:
    """What the stages of one run share."""

    study: Study
    driver: Driver
    known_copies: KnownCopies = field(default_factory=KnownCopies)
    unlisted: list[str] | None = None
    """What `unlisted_files` returns, once it is known."""
    input_files: dict[str, str | None] = field(default_factory=dict)
    """The digest of every file that was asked for, by its name in the study."""
    configured_parts: dict[str, ConfiguredPart[Any]] = field(default_factory=dict)
    """By the label of what they are for."""

    def unlisted_files(self) -> list[str]:
        """Return the files among the references that no table lists. The folders are walked only once."""
        if self.unlisted is None:
            self.unlisted = unlisted_files(self.study)
        return self.unlisted

    def unlisted_images(self) -> list[str]:
        """Return those of the unlisted files that can be opened as images or as whole slides."""
        paths = {name: self.study.path(name) for name in self.unlisted_files()}
        return [name for name, path in paths.items() if is_whole_slide(path) or not file_problem(path)]

    def unscreened_references(self) -> str:
        """Return the evidence for the check of that name, or "" if it passes."""
        return unscreened_references(self.study, self.unlisted_files())

    def configured(self, part: P) -> ConfiguredPart[P]:
        """Return an instrument, a screen or an overlay, with the manifest's parameters."""
        return self._configure_once(About("part", part.name), lambda: [self.study.setups.of(part)])

    def generator(self, arm: str, setup: Setup[GeneratorPart]) -> ConfiguredPart[GeneratorPart]:
        """Return an arm's generator, with the parameters of one point of its grid."""
        grid = self.study.setups.grids[arm]
        shared = self._configure_once(About("arm", arm), lambda: [point.setup for point in grid])
        return ConfiguredPart(
            setup, shared.record.model_copy(update={"parameters": setup.parameters.model_dump(mode="json")})
        )

    def files(self, names: Iterable[str]) -> dict[str, ImageFile | None]:
        """Return input images by name, with None for one that cannot be read."""
        paths = {name: self.study.path(name).absolute() for name in names if name}
        new = [name for name in paths if name not in self.input_files]
        self.input_files.update(zip(new, self.driver.digests([paths[name] for name in new]), strict=True))
        return {
            name: ImageFile(path, digest) if (digest := self.input_files[name]) else None
            for name, path in paths.items()
        }

    def _configure_once(
        self, about: About, setups: Callable[[], Sequence[Setup[Any]]]
    ) -> ConfiguredPart[Any]:
        if str(about) not in self.configured_parts:
            self.configured_parts[str(about)] = configure(self.driver, setups(), about)
        return self.configured_parts[str(about)]
