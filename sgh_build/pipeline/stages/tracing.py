"""Finding the patients that a candidate draws on: those of its donors, and of what a screen traces in it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from sgh_build.pipeline.checks.screening import Checker
from sgh_build.pipeline.images import StudyImage
from sgh_build.study.records.provenance import drawn_on
from sgh_build.study.records.step_results import ScreenRecord


@dataclass
class PatientTracer:
    """Screens are too slow for a whole pool, so it runs them only on the candidates that it is asked to."""

    checker: Checker
    _told: dict[str, frozenset[str]] = field(default_factory=dict)
    _traced: set[str] = field(default_factory=set)

    def references(
        self, name: str, shipped: Mapping[str, ScreenRecord] | None = None
    ) -> dict[str, list[str]]:
        """Return what a candidate draws on as far as it has been screened, in the form of `drawn_on`.

        `shipped` holds the screens of its final, which stand in for those that have not run on the candidate.
        """
        image_set = self.checker.image_set
        donors = (image_set.candidates.get(name) or image_set.context.study.candidates[name]).donors
        own = [
            (part.name, record)
            for image in self._images(name)
            for part, record in self.checker.screenings(image)
        ]
        ran = {screen for screen, _ in own}
        return drawn_on(donors, [*own, *(item for item in (shipped or {}).items() if item[0] not in ran)])

    def patients(self, name: str, shipped: Mapping[str, ScreenRecord] | None = None) -> frozenset[str]:
        """Return the patients of `references`, with any that the candidate's own row names."""
        references = (each for found in self.references(name, shipped).values() for each in found)
        return self.checker.image_set.context.study.patients_of(name, references)

    def known(self, name: str) -> frozenset[str]:
        """Return a candidate's patients without screening it. The answer changes only by `trace`."""
        if name not in self._told:
            self._told[name] = self.patients(name)
        return self._told[name]

    def traced(self, name: str) -> frozenset[str]:
        """Return a candidate's patients once every screen has seen it."""
        if name not in self._traced:
            self.trace([name])
        return self._told[name]

    def trace(self, names: Iterable[str]) -> bool:
        """Run every screen on some candidates, if their files are at hand. Return whether `known` changed."""
        image_set = self.checker.image_set
        study = image_set.context.study
        before = {name: self.known(name) for name in names if name not in self._traced}
        rows = (study.candidates[name] for name in before)
        image_set.open(row for row in rows if row.file and study.path(row.file).exists())
        images = [image for name in before for image in self._images(name)]
        self.checker.screen([(image, part) for image in images for part in self.checker.of_finals])
        self._traced |= before.keys()
        self._told |= {name: self.patients(name) for name in before}
        return any(self._told[name] != patients for name, patients in before.items())

    def _images(self, name: str) -> list[StudyImage]:
        image = self.checker.image_set.candidates.get(name)
        return list(filter(None, [image, image and image.overlaid]))
