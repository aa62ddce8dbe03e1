"""Finding the candidates that show the same tissue, without comparing every pair."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.steps.prepare import ReferenceLibrary
from sgh_build.pipeline.steps.screen import Search, search
from sgh_build.screens import REGIONS
from sgh_build.study.records.step_results import MatchRecord, ScreenRecord


@dataclass(frozen=True, kw_only=True)
class SearchTwins(Search):
    """One candidate among some others. It may be searched among several sets in one build."""

    kind = "search-twins"

    @property
    def action(self) -> str:
        return f"twins among {self.library.key[:12]}"


@dataclass
class Twins:
    """The twins that have been found so far among a study's candidates."""

    context: BuildContext
    found: dict[str, dict[str, list[MatchRecord]]] = field(default_factory=dict)
    """By id and its twin's id: their shared places, as seen from the first. It is in both orders."""
    unmeasurable: dict[str, str] = field(default_factory=dict)
    """By id: why the screen could not have found its twin."""
    _apart: set[str] = field(default_factory=set)
    """Candidates of which no two are twins."""
    _searched: set[frozenset[str]] = field(default_factory=set)

    def shared_regions(self, first: str, second: str) -> int:
        """As far as `search` has found them."""
        own = self.found.get(first, {})
        return max(1, len(own[second]), len(self.found[second][first])) if second in own else 0

    def search(self, candidates: Iterable[StudyImage]) -> bool:
        """Search some candidates for one another, and return whether that showed a new pair of twins.

        Many images of one tissue can hide some of their pairs from the index. So only an image without any
        match is taken as settled, and the others are searched again when the set has changed.
        """
        images = {candidate.id: candidate.overlaid or candidate for candidate in candidates}
        if len(images) < 2 or frozenset(images) in self._searched:
            return False
        self._searched.add(frozenset(images))
        pairs_before = self._pairs
        library = ReferenceLibrary(tuple(images[name] for name in sorted(images)))
        self._apart &= images.keys()
        steps = [
            SearchTwins(
                about=image.about,
                configured=self.context.configured(REGIONS),
                subject=image,
                library=library,
                itself=image.id,
            )
            for image in library.references
            if image.id not in self._apart
        ]
        for step, record in zip(steps, self.context.driver.resolve("Twins", steps, search), strict=True):
            self._keep(step.itself, record)
        # Equal pixels are twins even where they are too small or too flat for the screen.
        first_with: dict[str, str] = {}
        for image in library.references:
            if (first := first_with.setdefault(image.pixel_sha256, image.id)) != image.id:
                self._pair(first, image.id, [])
        self._apart = {name for name in images if images.keys().isdisjoint(self.found.get(name, ()))}
        return self._pairs > pairs_before

    @property
    def _pairs(self) -> int:
        return sum(map(len, self.found.values()))

    def _keep(self, name: str, record: ScreenRecord) -> None:
        copies = [match for match in record.matches if match.is_copy]
        for other in dict.fromkeys(match.reference for match in copies):
            self._pair(name, other, [match for match in copies if match.reference == other])
        if record.unmeasurable:
            self.unmeasurable[name] = record.unmeasurable

    def _pair(self, name: str, other: str, matches: list[MatchRecord]) -> None:
        known = self.found.setdefault(name, {})
        known[other] = known.get(other) or matches
        self.found.setdefault(other, {}).setdefault(name, [])
