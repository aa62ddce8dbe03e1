"""`screen`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from sgh_build.base.errors import BadInput, CannotRun, CheckFailed, Problems
from sgh_build.base.files.validation import validate
from sgh_build.base.options import Options
from sgh_build.base.values import Model
from sgh_build.commands.standalone_images import StandaloneImage, check_scale, open_images, scratch_driver
from sgh_build.parts.declaration import ScreenPart, Setup
from sgh_build.pipeline.context import identified
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.steps import About
from sgh_build.pipeline.steps import screen as screening
from sgh_build.pipeline.steps.prepare import ReferenceLibrary
from sgh_build.study import catalog
from sgh_build.study.manifest import same_scale
from sgh_build.study.manifest.reading import unknown
from sgh_build.study.records.step_results import MatchRecord, ScreenRecord

_USUAL_UM_PER_PX = 0.25


class ScreenMatch(MatchRecord):
    candidate: str
    screen: str


class ScreenReport(Model):
    """What `screen --json` prints."""

    passed: bool = Field(description="False if an image fails a screen, or could not be screened at all.")
    matches: list[ScreenMatch] = Field(description="Hits at or over a screen's line.")
    unscreenable: list[str] = Field(description="Images for which no screen gives a value.")
    unreadable: dict[str, str]
    references: int
    um_per_px: float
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


def screen(
    images: Sequence[Path | str],
    against: Sequence[Path | str],
    options: Options | None = None,
    *,
    only: Sequence[str] = (),
    um_per_px: float | None = None,
    against_um_per_px: float | None = None,
    settings: Mapping[str, Mapping[str, object]] | None = None,
) -> ScreenReport:
    """Screen images against real ones. Both may be files or folders.

    `only` names the screens to run, and `settings` gives their parameters by screen. A scale that is not
    given is the one that the files state, or else 0.25 µm/px for the images and theirs for the references.
    """
    check_scale(um_per_px)
    check_scale(against_um_per_px)
    with scratch_driver(options) as driver:
        references, unusable = open_images(driver, against)
        if unusable:
            raise BadInput(
                *(
                    f"{name}: {why} Every reference must be screened against."
                    for name, why in unusable.items()
                )
            )
        subjects, unreadable = open_images(driver, images, hidden=False)
        scale = um_per_px or next(
            (it.seen.um_per_px for it in subjects if it.seen.um_per_px), _USUAL_UM_PER_PX
        )
        tools = [identified(driver, [setup]) for setup in _setups(only, settings or {}, scale)]
        library = ReferenceLibrary(
            tuple(_sample(it, against_um_per_px or it.seen.um_per_px, scale) for it in references)
        )
        requests = [(_sample(it, None, scale), tool, library) for it in subjects for tool in tools]
        records = screening.screen(driver, requests)
    results: dict[str, dict[str, ScreenRecord]] = {it.name: {} for it in subjects}
    for (sample, tool, _), record in zip(requests, records, strict=True):
        results[sample.id][tool.part.name] = record
    matches = [
        ScreenMatch.model_validate(match.model_dump() | {"candidate": name, "screen": screen_name})
        for name, by_screen in results.items()
        for screen_name, record in by_screen.items()
        for match in record.matches
    ]
    unscreenable = [
        name
        for name, found in results.items()
        if not any(
            record.fails or any(value is not None for value in record.measured.values.values())
            for record in found.values()
        )
    ]
    return ScreenReport(
        passed=not (unscreenable or unreadable or _failing(results)),
        matches=matches,
        unscreenable=unscreenable,
        unreadable=unreadable,
        references=len(references),
        um_per_px=scale,
        results=results,
    )


def _failing(results: Mapping[str, Mapping[str, ScreenRecord]]) -> list[str]:
    return [name for name, records in results.items() if any(record.fails for record in records.values())]


def _setups(
    only: Sequence[str], settings: Mapping[str, Mapping[str, object]], um_per_px: float
) -> Iterator[Setup[ScreenPart]]:
    known = {part.name: part for part in catalog.parts(ScreenPart)}
    Problems(unknown("screen", name, known) for name in (*only, *settings) if name not in known).raise_any()
    for name in dict.fromkeys(
        only or [*(part.name for part in catalog.ALWAYS_SCREENED if part.needs_references), *settings]
    ):
        parameters = validate(known[name].parameters, settings.get(name, {}), lambda _: "--set")
        yield Setup.of(known[name], um_per_px, parameters)


def _sample(loose: StandaloneImage, own_scale: float | None, scale: float) -> StudyImage:
    rescaling = (own_scale, scale) if own_scale and not same_scale(own_scale, scale) else None
    return StudyImage(
        about=About("candidate", loose.name),
        category="",
        image=replace(loose.image, rescaling=rescaling),
        pixel_sha256=loose.seen.pixel_sha256,
    )
