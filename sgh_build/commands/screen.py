"""`screen`: searching real images for what other images took from them, without a manifest."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from sgh_build.base.errors import BadInput, CannotRun, CheckFailed, Problems
from sgh_build.base.files.reading import AnyPath, folder_entries
from sgh_build.base.files.validation import validate
from sgh_build.base.options import Options
from sgh_build.base.text import listed
from sgh_build.base.values import Model
from sgh_build.commands.standalone_images import (
    Images,
    StandaloneImage,
    check_scale,
    open_images,
    scratch_driver,
)
from sgh_build.parts.declaration import ScreenPart, Setup
from sgh_build.pipeline.cache_store import RESULTS
from sgh_build.pipeline.caching_driver import CACHE_TAG, caching_driver
from sgh_build.pipeline.context import configure
from sgh_build.pipeline.driver import Driver
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.steps import About
from sgh_build.pipeline.steps.screen import screen as run_screens
from sgh_build.pipeline.whole_slides import WholeSlide, library_of
from sgh_build.screens import LIKENESS
from sgh_build.study import catalog
from sgh_build.study.manifest import same_scale
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.records.step_results import MatchRecord, ScreenRecord, SlideInfo

_USUAL_UM_PER_PX = 0.25


class ScreenMatch(MatchRecord):
    """A match, with the image that it is in and the screen that found it."""

    candidate: str
    screen: str


class ScreenReport(Model):
    """The result of `screen`, which `screen --json` prints."""

    passed: bool = Field(description="False if an image fails a screen, or could not be screened at all.")
    matches: list[ScreenMatch] = Field(
        description="Hits at or over a screen's threshold. Links are among them only if `only` names "
        "`likeness`."
    )
    links: list[ScreenMatch] = Field(
        description="The images that `likeness` links to a patient. A link is no copy, and fails nothing."
    )
    unscreenable: list[str] = Field(description="Images for which no screen gives a value.")
    unreadable: dict[str, str] = Field(description="Why each file that could not be read could not.")
    not_run: list[str] = Field(
        description="The default screens that were left out, as there are too many pairs for them."
    )
    references: int = Field(description="How many real images were searched.")
    um_per_px: float = Field(description="The scale at which the images were screened.")
    results: dict[str, dict[str, ScreenRecord]] = Field(description="By image, then by screen.")

    @property
    def failing(self) -> list[str]:
        """The images that fail a screen."""
        return _failing(self.results)

    @property
    def exit_code(self) -> int:
        if self.failing:
            return CheckFailed.exit_code
        return BadInput.exit_code if self.unreadable else CannotRun.exit_code if self.unscreenable else 0

    def as_rows(self) -> Sequence[Mapping[str, object]]:
        """Return a row for each image: its verdict, the references matched, and the screens' values."""
        rows: list[Mapping[str, object]] = []
        for name, records in self.results.items():
            fails = any(record.fails for record in records.values())
            verdict = "failed" if fails else "not screenable" if name in self.unscreenable else "passed"
            matches = dict.fromkeys(
                match.reference
                for screen_name, record in records.items()
                if screen_name != LIKENESS.name
                for match in record.matches
            )
            values = {
                metric: None if value is None else float(value)
                for record in records.values()
                for metric, value in record.measured.values.items()
            }
            rows.append({"image": name, "verdict": verdict, "matches": listed(matches), **values})
        return rows + [
            {"image": name, "verdict": f"unreadable: {why}"} for name, why in self.unreadable.items()
        ]


def screen(
    images: Images,
    against: Images,
    options: Options | None = None,
    *,
    only: str | Sequence[str] = (),
    um_per_px: float | None = None,
    against_um_per_px: float | None = None,
    settings: Mapping[str, Mapping[str, object]] | None = None,
    cache: AnyPath | None = None,
) -> ScreenReport:
    """Search real images for pixels or layouts that other images took from them, as `sgh-build screen` does.

    Parameters
    ----------
    images : path, array, or a list of them
        The images in question: files, folders, or uint8 arrays of H×W×3 (RGB) or N×H×W×3.
    against : path, array, or a list of them
        The real images, in the same forms, or whole slides. Each sub-folder of a folder is one patient, and
        any other image counts as a patient of its own.
    options : Options, optional
        How to run.
    only : str or list of str, optional
        The screens to run. By default, `windows`, `regions`, `layout`, `likeness` and any that
        `settings` names. Above 30,000 pairs of an image and a real one, `windows` runs only if it is named.
    um_per_px : float, optional
        The images' scale. By default it is the one that their files state, or else 0.25.
    against_um_per_px : float, optional
        The real images' scale. By default it is the one that each file states, or else the images'.
    settings : dict, optional
        Parameters by screen, as in `{"windows": {"stride": 128}}`.
    cache : str or os.PathLike, optional
        A folder that keeps the index of the real images, so that a later call describes only new ones. It
        must be new, empty or a cache, such as a project's `.sgh-cache`. By default, nothing is kept.

    Returns
    -------
    ScreenReport
        The verdict, every match and link, and each screen's values for each image.

    Raises
    ------
    BadInput
        If a path does not exist, a real image cannot be read, or a screen or a setting is unknown.
    CannotRun
        If a screen's model or extra is not installed.
    """
    only = [only] if isinstance(only, str) else only
    check_scale(um_per_px)
    check_scale(against_um_per_px)
    with _cache_driver(Path(cache), options) if cache else scratch_driver(options) as driver:
        references, unusable = open_images(driver, against, array_name="reference array", slides=True)
        if unusable:
            raise BadInput(
                *(
                    f"{name}: {why} Every reference must be screened against."
                    for name, why in unusable.items()
                )
            )
        subjects, unreadable = open_images(driver, images, hidden=False)
        scale = um_per_px or next(
            (image.info.um_per_px for image in subjects if image.info.um_per_px), _USUAL_UM_PER_PX
        )
        side = max((min(image.info.width, image.info.height) for image in subjects), default=1)
        real = [_reference(image, against_um_per_px, scale) for image in references]
        library = library_of(real, side)
        apart = library_of(real, None) if any(isinstance(each, WholeSlide) for each in real) else library
        named, pairs = {*only, *(settings or ())}, len(subjects) * len(library.references)
        setups = {setup.part.name: setup for setup in _setups(only, settings or {}, scale)}
        not_run = [name for name, own in setups.items() if name not in named and not own.part.affords(pairs)]
        configured_parts = [configure(driver, [own]) for name, own in setups.items() if name not in not_run]
        requests = [
            (_at_scale(image, None, scale), configured, apart if configured.part.training_only else library)
            for image in subjects
            for configured in configured_parts
        ]
        records = run_screens(driver, requests)
    results: dict[str, dict[str, ScreenRecord]] = {image.name: {} for image in subjects}
    for (image, configured, _), record in zip(requests, records, strict=True):
        results[image.id][configured.part.name] = record
    hits = [
        ScreenMatch.model_validate(match.model_dump() | {"candidate": name, "screen": screen_name})
        for name, by_screen in results.items()
        for screen_name, record in by_screen.items()
        for match in record.matches
    ]
    unscreenable = _unscreenable(results, [configured.part for configured in configured_parts])
    return ScreenReport(
        passed=not (unscreenable or unreadable or _failing(results)),
        # An empty `matches` is taken for clean, so a link is put there only for those who ask for links.
        matches=[hit for hit in hits if hit.screen != LIKENESS.name or LIKENESS.name in only],
        links=[hit for hit in hits if hit.screen == LIKENESS.name],
        unscreenable=unscreenable,
        unreadable=unreadable,
        not_run=not_run,
        references=len(references),
        um_per_px=scale,
        results=results,
    )


def _unscreenable(
    results: Mapping[str, Mapping[str, ScreenRecord]], parts: Sequence[ScreenPart]
) -> list[str]:
    """Return the images for which no screen gives a value. A likeness cannot stand in for a check."""
    checking = [part for part in parts if part.check]
    without_value = [
        name
        for name, found in results.items()
        if not any(
            record.fails or any(value is not None for value in record.measured.values.values())
            for record in (found[part.name] for part in checking or parts)
        )
    ]
    # Links alone clear no image, so a few blank tiles among the others leave nothing incomplete.
    return without_value if checking or len(without_value) == len(results) else []


def _failing(results: Mapping[str, Mapping[str, ScreenRecord]]) -> list[str]:
    return [name for name, records in results.items() if any(record.fails for record in records.values())]


def _setups(
    only: Sequence[str], settings: Mapping[str, Mapping[str, object]], um_per_px: float
) -> Iterator[Setup[ScreenPart]]:
    known = {part.name: part for part in catalog.parts(ScreenPart)}
    Problems(
        unknown_name_message("screen", name, known) for name in (*only, *settings) if name not in known
    ).raise_any()
    for name in dict.fromkeys(
        only or [*(part.name for part in catalog.ALWAYS_SCREENED if part.needs_references), *settings]
    ):
        parameters = validate(known[name].parameters, settings.get(name, {}), lambda _: "--set")
        yield Setup.of(known[name], um_per_px, parameters)


def _cache_driver(folder: Path, options: Options | None) -> AbstractContextManager[Driver]:
    """Open a cache. Git and backups are told to pass over it, so it must not hold the user's files."""
    is_cache = (folder / CACHE_TAG).exists() or (folder.is_symlink() and (folder / RESULTS).is_dir())
    if not is_cache and folder.exists() and (not folder.is_dir() or folder_entries(folder)):
        raise BadInput(
            f"{folder}: this is neither a cache nor an empty folder. Name a new folder for the cache."
        )
    return caching_driver(folder, options or Options())


def _reference(image: StandaloneImage, own_scale: float | None, scale: float) -> StudyImage | WholeSlide:
    whole = _at_scale(image, own_scale or image.info.um_per_px, scale)
    return WholeSlide(whole, image.info) if isinstance(image.info, SlideInfo) else whole


def _at_scale(image: StandaloneImage, own_scale: float | None, scale: float) -> StudyImage:
    rescaling = (own_scale, scale) if own_scale and not same_scale(own_scale, scale) else None
    file = replace(image.file, rescaling=rescaling)
    return StudyImage.of(About("candidate", image.name), "", file, image.info, patient=image.subfolder)
