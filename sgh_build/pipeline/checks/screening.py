"""Running the screens that the checks rest on, and keeping what they find."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sgh_build.parts.declaration import ScreenPart
from sgh_build.pipeline.checks import Screenings, may_be_real, screen_verdicts, verdict
from sgh_build.pipeline.checks.masks import MaskChecker
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.pipeline.steps import About
from sgh_build.pipeline.steps.prepare import ReferenceLibrary
from sgh_build.pipeline.steps.screen import screen
from sgh_build.study.records.checks import (
    COPY,
    UNLIKE_TISSUE,
    UNSCREENED_REFERENCES,
    CheckResult,
    Checks,
    failed,
)
from sgh_build.study.records.step_results import ScreenRecord


@dataclass
class Checker:
    """Screens a study's candidates and finals against all of its references."""

    image_set: ImageSet
    _screenings: dict[About, dict[str, tuple[ScreenPart, ScreenRecord]]] = field(default_factory=dict)

    def screen(self, requests: Sequence[tuple[StudyImage, ScreenPart]]) -> list[ScreenRecord]:
        """Screen some images. Each copy is written down at once, as the command may end without a build."""
        if not requests:
            return []
        context = self.image_set.context
        parts = {part.name: part for _, part in requests}
        libraries = {name: self._library_for(part) for name, part in parts.items()}
        records = screen(
            context.driver,
            [(image, context.configured(part), libraries[part.name]) for image, part in requests],
        )
        copies: dict[str, str] = {}
        for (image, part), record in zip(requests, records, strict=True):
            self._screenings.setdefault(image.about, {})[part.name] = part, record
            same = self._references_by_digest.get(image.pixel_sha256)
            if source := same or next((match.reference for match in record.matches if match.is_copy), None):
                copies.setdefault(image.pixel_sha256, source)
        context.known_copies.add(copies)
        return records

    def affordable(self, images: int) -> list[ScreenPart]:
        """Return the study's screens, less those that the rule does not name and that cost too much."""
        study = self.image_set.context.study
        return [
            part
            for part in (setup.part for setup in study.setups.screens)
            if part.most_pairs is None
            or part.affords(images * len(self._library_for(part).references))
            or any(metric.name in study.origins.measured for metric in part.metrics)
        ]

    @cached_property
    def of_finals(self) -> list[ScreenPart]:
        """The screens that each final gets. They follow from the most finals that the rule can give."""
        return self.affordable(self._most_finals)

    @cached_property
    def _most_finals(self) -> int:
        study = self.image_set.context.study
        rule, members = study.manifest.rule, Counter(row.category for row in study.candidates.values())
        return sum(rule.most_finals(name, members[name]) for name in rule.counts)

    def screenings(self, image: StudyImage) -> Screenings:
        return list(self._screenings.get(image.about, {}).values())

    def checks(self, image: StudyImage) -> Checks:
        """`copy`, `inherited-layout` and `unlike-tissue`, as far as the image has been screened."""
        study = self.image_set.context.study
        arm = study.candidates[image.id].arm
        checks = screen_verdicts(self.screenings(image), study.manifest, arm, self._copy_by_digest(image))
        return self.masks.applied_to(checks, image)

    @cached_property
    def masks(self) -> MaskChecker:
        return MaskChecker(self.image_set, self._most_finals)

    def is_copy(self, image: StudyImage) -> bool:
        return COPY in failed(self.checks(image))

    def references_check(self, image: StudyImage) -> CheckResult:
        """`unscreened-references`, which differs between images only by what their arms are allowed."""
        study = self.image_set.context.study
        arm = study.candidates[image.id].arm
        return verdict(UNSCREENED_REFERENCES, study.manifest, arm, evidence=self._unscreened)

    def may_be_real(self, image: StudyImage) -> bool:
        return may_be_real(self.checks(image) | {UNSCREENED_REFERENCES: self.references_check(image)})

    @cached_property
    def _unscreened(self) -> str:
        context = self.image_set.context
        return context.unscreened_references()

    def _copy_by_digest(self, image: StudyImage) -> str:
        """Return the evidence of a copy that an image's pixel digest alone gives, or "" for none."""
        context = self.image_set.context
        # An image that no screen has seen is not held against the references, which may not be open.
        if image.about in self._screenings and (same := self._references_by_digest.get(image.pixel_sha256)):
            return f"it is the reference {same}, pixel for pixel"
        if source := context.known_copies.references.get(image.pixel_sha256):
            listing = context.study.project.known_copies.name
            return f"it was confirmed as a copy of {source}, as {listing} records"
        return ""

    def _library_for(self, part: ScreenPart) -> ReferenceLibrary:
        if part.training_only:
            return self.image_set.library_of_split("train")
        if part.check == UNLIKE_TISSUE:
            # Unlisted files may be masks or thumbnails, which must not set the measure of real tissue.
            return self._listed_library
        return self._library

    @cached_property
    def _listed_library(self) -> ReferenceLibrary:
        return self.image_set.library(self.image_set.context.study.references.values())

    @cached_property
    def _library(self) -> ReferenceLibrary:
        return self.image_set.screening_library()

    @cached_property
    def _references_by_digest(self) -> dict[str, str]:
        return {reference.pixel_sha256: reference.id for reference in self._library.references}
