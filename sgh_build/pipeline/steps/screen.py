"""Screening images against a library of references, in batches."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TypeVar, cast

from sgh_build.base.errors import SghError
from sgh_build.parts.declaration import ScreenPart
from sgh_build.parts.interfaces import Match, Rgb, Screened, Subject
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.driver import Driver, attempt
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.steps import ConfiguredPart, PartStep
from sgh_build.pipeline.steps.measure import all_missing, recorded
from sgh_build.pipeline.steps.prepare import PreparedLibrary, ReferenceLibrary, prepare_libraries
from sgh_build.pipeline.whole_slides import on_slides
from sgh_build.study.records.step_results import MatchRecord, ScreenRecord

S = TypeVar("S", bound=Sequence[object])

_LARGEST_BATCH = 16
_SHARES_FOR_EACH_WORKER = 2
_SCORE_DECIMALS = 4


@dataclass(frozen=True, kw_only=True)
class Search(PartStep[ScreenRecord, ScreenPart]):
    """One screen on one image. It is carried out by `search`, together with others."""

    subject: StudyImage
    library: ReferenceLibrary
    itself: str = ""
    """The subject's id, where the library holds it."""

    kind = "search"
    gives = (ScreenRecord,)

    @property
    def pixels(self) -> Callable[[], Rgb]:
        """Returns what is searched, in a worker."""
        return self.subject.image.pixels

    def inputs(self) -> object:
        return [
            self.subject.pixel_sha256,
            self.subject.image.rescaling,
            self.subject.donors,
            self.library.key,
            self.itself,
        ]


def screen(
    driver: Driver, requests: Sequence[tuple[StudyImage, ConfiguredPart[ScreenPart], ReferenceLibrary]]
) -> list[ScreenRecord]:
    """Screen each image with its screen against its library, and put the results on record."""
    steps = [
        Search(about=subject.about, configured=configured, subject=subject, library=library)
        for subject, configured, library in requests
    ]
    return driver.resolve("Screening", steps, search)


def search(
    driver: Driver, title: str, steps: Sequence[Search]
) -> Iterator[tuple[str, ScreenRecord | SghError]]:
    """The `Work` for `Search` steps: each screen prepares once, and then searches in batches."""
    by_screen: dict[str, list[Search]] = {}
    for step in steps:
        if step.library.references or not step.configured.part.needs_references:
            by_screen.setdefault(step.configured.part.name, []).append(step)
        else:
            needed = "training reference" if step.configured.part.training_only else "reference"
            unscreened = all_missing(step.configured.part, f"no {needed} has a file")
            yield (
                step.key,
                ScreenRecord(measured=unscreened, references=0, screened_share=0, matches=[], nearest=[]),
            )
    requests = [(group[0].configured, group[0].library) for group in by_screen.values()]
    for (name, group), described in zip(by_screen.items(), prepare_libraries(driver, requests), strict=True):
        yield from _search_with(driver, f"{title}: {name}", group, described)


def _search_with(
    driver: Driver, title: str, steps: Sequence[Search], described: PreparedLibrary
) -> Iterator[tuple[str, ScreenRecord | SghError]]:
    configured, workers = steps[0].configured, driver.workers
    if configured.part.splits_by_reference:
        batches = _split(steps, math.ceil(len(steps) / _LARGEST_BATCH))
        shares = _split(described.rows, workers.count * _SHARES_FOR_EACH_WORKER) or [described.rows]
    else:
        batches = _split(steps, workers.count * math.ceil(len(steps) / _LARGEST_BATCH / workers.count))
        shares = [described.rows]
    tasks = [
        partial(
            attempt,
            _search_batch,
            configured,
            [Subject(step.pixels, step.subject.donors, step.itself) for step in batch],
            replace(described, rows=share),
            driver.store,
        )
        for batch in batches
        for share in shares
    ]
    finished: dict[int, dict[int, list[Screened] | SghError]] = {}
    for place, outcome in workers.run(title, tasks, uses_gpu=configured.part.uses_gpu, images=len(steps)):
        batch, share = divmod(place, len(shares))
        finished.setdefault(batch, {})[share] = outcome
        if len(finished[batch]) == len(shares):
            yield from _joined(batches[batch], [found for _, found in sorted(finished.pop(batch).items())])


def _split(items: S, count: int) -> list[S]:
    count = min(count, len(items))
    ends = [len(items) * part // count for part in range(1, count + 1)]
    return [cast(S, items[start:end]) for start, end in pairwise([0, *ends])]


def _search_batch(
    configured: ConfiguredPart[ScreenPart],
    subjects: Sequence[Subject],
    described: PreparedLibrary,
    store: Store,
) -> list[Screened]:
    prepared = store.arrays(described.prepared)
    return configured.start(configured.part.create).search(subjects, described.open(store), prepared)


def _joined(
    steps: Sequence[Search], shares: Sequence[list[Screened] | SghError]
) -> Iterator[tuple[str, ScreenRecord | SghError]]:
    error = next((share for share in shares if isinstance(share, SghError)), None)
    for place, step in enumerate(steps):
        if error:
            yield step.key, error
            continue
        results = [share[place] for share in shares if isinstance(share, list)]
        result = (
            step.configured.start(step.configured.part.create).merge(results)
            if len(results) > 1
            else results[0]
        )
        record = ScreenRecord(
            measured=recorded(step.configured.part, result.values, result.details),
            references=len(step.library.references),
            screened_share=round(result.screened_share, _SCORE_DECIMALS),
            matches=_match_records(result.matches, step.library),
            nearest=_match_records(result.nearest, step.library),
            failure=result.failure,
        )
        yield step.key, record


def _match_records(matches: Sequence[Match], library: ReferenceLibrary) -> list[MatchRecord]:
    records = (
        MatchRecord.model_validate(vars(match) | {"score": round(float(match.score), _SCORE_DECIMALS)})
        for match in matches
    )
    return on_slides(records, lambda name: library.by_name[name])
