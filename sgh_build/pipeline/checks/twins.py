"""Finding the candidates that show the same tissue, without comparing every pair."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sgh_build.base.errors import SghError
from sgh_build.parts.declaration import ScreenPart
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.driver import Driver, succeeded
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.steps import About, PartStep
from sgh_build.pipeline.steps.prepare import ReferenceLibrary
from sgh_build.pipeline.steps.screen import Search, search
from sgh_build.screens import REGIONS, SHARED_REGIONS
from sgh_build.study.records.step_results import MatchRecord, TwinsRecord

_TWINS_NAMED = 4
"""For each candidate in one search: its first twins. A crop of a canvas may overlap dozens of others."""


@dataclass(frozen=True, kw_only=True)
class SearchTwins(PartStep[TwinsRecord, ScreenPart]):
    """Some candidates among some others. Its record holds only findings, so a further search adds little."""

    subjects: ReferenceLibrary
    library: ReferenceLibrary

    kind = "search-twins"
    gives = (TwinsRecord,)

    @property
    def action(self) -> str:
        return f"twins {self.key[:12]}"

    def inputs(self) -> object:
        return [self.subjects.key, self.library.key]


def _search_twins(
    driver: Driver, title: str, steps: Sequence[SearchTwins]
) -> Iterator[tuple[str, TwinsRecord | SghError]]:
    """The `Work` for `SearchTwins` steps."""
    for step in steps:
        searches = [
            Search(
                about=image.about,
                configured=step.configured,
                subject=image,
                library=step.library,
                itself=image.id,
            )
            for image in step.subjects.references
        ]
        outcomes = dict(search(driver, title, searches))
        if error := next((each for each in outcomes.values() if isinstance(each, SghError)), None):
            yield step.key, error
            continue
        places = {image.id: place for place, image in enumerate(step.library.references)}
        matches, unmeasurable = [], []
        for each, record in zip(searches, succeeded([outcomes[each.key] for each in searches]), strict=True):
            copies = [match for match in record.matches if match.is_copy]
            named = sorted({match.reference for match in copies}, key=places.__getitem__)[:_TWINS_NAMED]
            matches += [(each.itself, match) for match in copies if match.reference in named]
            if record.unmeasurable:
                unmeasurable.append((each.itself, record.unmeasurable))
        yield step.key, TwinsRecord(searched=len(searches), matches=matches, unmeasurable=unmeasurable)


def _as_shipped(candidates: Iterable[StudyImage]) -> dict[str, StudyImage]:
    return {candidate.id: candidate.overlaid or candidate for candidate in candidates}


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

    @property
    def pairs(self) -> int:
        """How many pairs of twins have been found."""
        return sum(map(len, self.found.values())) // 2

    def shared_regions(self, first: str, second: str) -> int:
        """As far as `search` has found them."""
        own = self.found.get(first, {})
        return max(1, len(own[second]), len(self.found[second][first])) if second in own else 0

    def search(self, candidates: Iterable[StudyImage]) -> bool:
        """Search some candidates for one another, and return whether that showed a new pair of twins.

        Where many images show one tissue, a search names only a few twins for each. So only an image
        without any match is taken as settled, and the others are searched again when the set has changed.
        Give the candidates in the order in which the rule takes them: each twin is then paired with the
        one that the rule keeps, and the rule can skip them all in its next round.
        """
        images = _as_shipped(candidates)
        if not self._is_first_search(images):
            return False
        pairs_before = self.pairs
        self._look_among(images, images.keys() - self._apart)
        for rivals in self._rivals(images):
            self._pair_equals(rivals)
            self._pair_with_firsts(rivals)
        self._apart = self._without_twins(images)
        return self.pairs > pairs_before

    def check(self, candidates: Iterable[StudyImage]) -> None:
        """Find out which of some candidates have a twin among the others. One twin settles that.

        Call it with the picks before the swaps, and then with the finals: a swap then searches one image.
        """
        images = _as_shipped(candidates)
        if self._is_first_search(images):
            unsettled = self._without_twins(images) - self._apart
            self._look_among(images, unsettled)
            if any(self._has_twin(name, images) for name in unsettled):  # It may have more than it names.
                self._look_among(images, self._without_twins(images) - unsettled)
            self._apart = self._without_twins(images)
        self._pair_equals(images)

    def _is_first_search(self, images: Mapping[str, StudyImage]) -> bool:
        """Note that a set is being searched, and return whether it has pairs and was not searched before."""
        is_first = len(images) > 1 and frozenset(images) not in self._searched
        self._searched.add(frozenset(images))
        return is_first

    def _without_twins(self, images: Mapping[str, StudyImage]) -> set[str]:
        return {name for name in images if not self._has_twin(name, images)}

    def _look_among(self, images: Mapping[str, StudyImage], names: Container[str]) -> None:
        if subjects := [image for name, image in images.items() if name in names]:
            self.unmeasurable.update(self._look(subjects, images.values()).unmeasurable)

    def _pair_equals(self, images: Mapping[str, StudyImage]) -> None:
        """Equal pixels are twins even where they are too small or too flat for the screen."""
        first_with: dict[str, str] = {}
        for name, image in images.items():
            if (first := first_with.setdefault(image.pixel_sha256, name)) != name:
                self._pair(first, name, [])

    def _rivals(self, images: Mapping[str, StudyImage]) -> list[Mapping[str, StudyImage]]:
        """Return the sets in which the rule keeps one of each group of twins: all, or each category's."""
        constraints = self.context.study.manifest.rule.criteria.constraints.values()
        if {each.scope for each in constraints if each.pairwise == SHARED_REGIONS} != {"category"}:
            return [images]
        by_category: dict[str, dict[str, StudyImage]] = {}
        for name, image in images.items():
            by_category.setdefault(image.category, {})[name] = image
        return list(by_category.values())

    def _pair_with_firsts(self, images: Mapping[str, StudyImage]) -> None:
        """Search each cluster of twins against its first members alone, where the others cannot hide them.

        One picture that is there many times takes one search. Overlapping crops of a canvas need many
        firsts, so each further search takes twice as many.
        """
        clusters = [
            [first, *left]
            for first, *others in self._clusters(images)
            if (left := self._left(others, [first]))
        ]
        firsts = 1
        while clusters:
            self._look(
                [images[name] for cluster in clusters for name in cluster],
                [images[name] for cluster in clusters for name in cluster[:firsts]],
            )
            rests = (self._left(cluster[firsts:], cluster[:firsts]) for cluster in clusters)
            clusters, firsts = [rest for rest in rests if len(rest) > 1], 2 * firsts

    def _clusters(self, images: Mapping[str, StudyImage]) -> Iterable[list[str]]:
        """Return the groups of images that are twins, directly or in a chain, each in the images' order."""
        first_of: dict[str, str] = {}
        clusters: dict[str, list[str]] = {}
        for name in images:
            reached = [name]
            while reached:
                if (member := reached.pop()) in images and member not in first_of:
                    first_of[member] = name
                    reached += self.found.get(member, ())
            clusters.setdefault(first_of[name], []).append(name)
        return clusters.values()

    def _left(self, others: Sequence[str], firsts: Sequence[str]) -> list[str]:
        """Return the others that the rule could still take, after it has walked the firsts."""
        kept: set[str] = set()
        for name in firsts:
            if not self._has_twin(name, kept):
                kept.add(name)
        return [name for name in others if not self._has_twin(name, kept)]

    def _has_twin(self, name: str, among: Container[str]) -> bool:
        return any(twin in among for twin in self.found.get(name, ()))

    def _look(self, subjects: Iterable[StudyImage], library: Iterable[StudyImage]) -> TwinsRecord:
        """Search some images among some others, and keep the pairs."""
        step = SearchTwins(
            about=About("set", "of candidates"),
            configured=self.context.configured(REGIONS),
            subjects=ReferenceLibrary(tuple(subjects)),
            library=ReferenceLibrary(tuple(library)),
        )
        [record] = self.context.driver.resolve("Twins", [step], _search_twins)
        by_pair: dict[tuple[str, str], list[MatchRecord]] = {}
        for name, match in record.matches:
            by_pair.setdefault((name, match.reference), []).append(match)
        for (name, other), matches in by_pair.items():
            self._pair(name, other, matches)
        return record

    def _pair(self, name: str, other: str, matches: list[MatchRecord]) -> None:
        known = self.found.setdefault(name, {})
        known[other] = known.get(other) or matches
        self.found.setdefault(other, {}).setdefault(name, [])
