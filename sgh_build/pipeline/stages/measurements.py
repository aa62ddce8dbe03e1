"""Getting metrics for images, from whichever instruments, fits and screens give them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from sgh_build.base.text import counted
from sgh_build.parts.declaration import FittedPart, InstrumentPart, PairwisePart, Part, ScreenPart
from sgh_build.parts.interfaces import Features, LabelledField
from sgh_build.pipeline.checks.screening import Checker
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.stages.inputs import ImageSet, measure_step
from sgh_build.pipeline.steps import About, content_key
from sgh_build.pipeline.steps.measure import ApplyFit, Compare, Fit
from sgh_build.screens import CHECKS, FAILED_CHECKS
from sgh_build.study import catalog
from sgh_build.study.manifest.tables import ReferenceRow
from sgh_build.study.records.checks import failed
from sgh_build.study.records.step_results import FitRecord, MeasuredValues

Request = tuple[StudyImage, Iterable[str]]
"""An image, and the metrics that are wanted of it."""


def parts_for(metrics: Iterable[str]) -> list[Part]:
    """Return the parts that give some metrics, each once. Unknown names are passed over."""
    return list(
        {found[0].name: found[0] for name in metrics if (found := catalog.find_metric(name))}.values()
    )


def instruments_for(metrics: Iterable[str]) -> list[InstrumentPart]:
    """Return the instruments that give some metrics, or the inputs of the fits that give them."""
    parts = parts_for(metrics)
    parts += parts_for(name for part in parts if isinstance(part, FittedPart) for name in part.inputs)
    return list({part.name: part for part in parts if isinstance(part, InstrumentPart)}.values())


@dataclass
class Measurements:
    """All that has been measured of a study's images."""

    image_set: ImageSet
    results: dict[About, dict[str, MeasuredValues]] = field(default_factory=dict)
    """By image, then by part."""
    fits: dict[tuple[str, str], FitRecord] = field(default_factory=dict)
    """By part and category."""

    @cached_property
    def checker(self) -> Checker:
        return Checker(self.image_set)

    def of(self, subject: StudyImage) -> Mapping[str, MeasuredValues]:
        return dict(sorted(self.results.get(subject.about, {}).items()))

    def values(self, subject: StudyImage) -> dict[str, Decimal | None]:
        return {name: value for result in self.of(subject).values() for name, value in result.values.items()}

    def features(self, subject: StudyImage, metrics: Iterable[str]) -> Features:
        values = self.values(subject)
        return {name: None if (value := values.get(name)) is None else float(value) for name in metrics}

    def why_missing(self) -> list[str]:
        """A sentence for each reason why images lack a value that the rule names."""
        named = self.image_set.context.study.origins.measured
        reasons = Counter(
            (metric, reason)
            for results in self.results.values()
            for result in results.values()
            for metric, reason in result.missing.items()
            if metric in named
        )
        return [
            f"There is no {metric} for {counted(count, 'image')}: {reason.rstrip('.')}."
            for (metric, reason), count in sorted(reasons.items())
        ]

    def take(self, requests: Sequence[Request], title: str = "Measuring") -> None:
        """Measure what is asked for, with all that the same instruments give."""
        context = self.image_set.context
        parts = {
            metrics: (parts_for(metrics), instruments_for(metrics))
            for metrics in {tuple(names) for _, names in requests}
        }
        wanted = [(subject, *parts[tuple(metrics)]) for subject, metrics in requests]
        steps = [
            measure_step(context, part, subject.about, subject.image, subject.label_map)
            for subject, _, instruments in wanted
            for part in instruments
        ]
        for step, result in zip(steps, context.driver.resolve(title, steps), strict=True):
            self._keep(step.about, step.configured.part, result)
        self._apply_fits(
            [
                (subject, part)
                for subject, asked, _ in wanted
                for part in asked
                if isinstance(part, FittedPart)
            ]
        )
        self._screen(
            [
                (subject, part)
                for subject, asked, _ in wanted
                for part in asked
                if isinstance(part, ScreenPart)
            ]
        )
        self._count_failed_checks([subject for subject, asked, _ in wanted if CHECKS in asked])

    def measured_references(
        self, rows: Iterable[ReferenceRow], metrics: Sequence[str]
    ) -> Sequence[StudyImage]:
        """Open and measure some references, or a sample of thousands, and return them."""
        instruments = instruments_for(metrics)
        references = self.image_set.sample(rows, lambda _: instruments)
        self.take([(reference, metrics) for reference in references], "Measuring references")
        return references

    def recount_failed_checks(self, subjects: Iterable[StudyImage]) -> bool:
        """Add the screens that are too slow for a whole pool, and return whether a count has changed."""
        checked = [subject for subject in subjects if CHECKS.name in self.of(subject)]
        before = [self.of(subject)[CHECKS.name] for subject in checked]
        self._count_failed_checks(checked, every_screen=True)
        return before != [self.of(subject)[CHECKS.name] for subject in checked]

    def compare(self, metric: str, pairs: Sequence[tuple[StudyImage, StudyImage]]) -> list[Decimal | None]:
        """Measure a pairwise metric for each pair. The order within a pair does not count."""
        [part] = [part for part in parts_for([metric]) if isinstance(part, PairwisePart)]
        context = self.image_set.context
        steps = [
            Compare(
                about=About("pair", f"{first.about} and {second.about}", first.about.file),
                configured=context.configured(part),
                first=first.image,
                second=second.image,
            )
            for first, second in (sorted(pair, key=lambda subject: str(subject.about)) for pair in pairs)
        ]
        return [result.values.get(metric) for result in context.driver.resolve("Comparing", steps)]

    def _keep(self, about: About, part: Part, result: MeasuredValues) -> None:
        self.results.setdefault(about, {})[part.name] = result

    def _apply_fits(self, requests: Sequence[tuple[StudyImage, FittedPart]]) -> None:
        context = self.image_set.context
        needed = {(part.name, subject.category): part for subject, part in requests}
        fitting = list(self._fit_steps({key: part for key, part in needed.items() if key not in self.fits}))
        for fit, fitted in zip(fitting, context.driver.resolve("Fitting", fitting), strict=True):
            self.fits[fit.configured.part.name, fit.about.name] = fitted
        keys = {key: content_key(self.fits[key].fit) for key in needed}
        steps = [
            ApplyFit(
                about=subject.about,
                configured=context.configured(part),
                fitted=self.fits[part.name, subject.category],
                fitted_key=keys[part.name, subject.category],
                features=self.features(subject, part.inputs),
            )
            for subject, part in requests
        ]
        for step, result in zip(steps, context.driver.resolve("Applying fits", steps), strict=True):
            self._keep(step.about, step.configured.part, result)

    def _fit_steps(self, needed: Mapping[tuple[str, str], FittedPart]) -> Iterator[Fit]:
        if not needed:
            return
        study = self.image_set.context.study

        def categories_for(part: FittedPart, category: str) -> Collection[str]:
            return study.manifest.categories if part.sees_all_categories else [category]

        categories = {name for (_, own), part in needed.items() for name in categories_for(part, own)}
        inputs = tuple(dict.fromkeys(name for part in needed.values() for name in part.inputs))
        references = self.measured_references(
            (row for row in study.references.values() if row.category in categories), inputs
        )
        for (_, category), part in needed.items():
            seen = [image for image in references if image.category in categories_for(part, category)]
            train, heldout = (
                [image for image in seen if study.row_of(image.id).split == split]
                for split in ("train", "heldout")
            )
            yield Fit(
                about=About("category", category),
                configured=self.image_set.context.configured(part),
                train=self._labelled(train, part, by_patient=part.by_patient),
                heldout=self._labelled(heldout, part, by_patient=False),
            )

    def _labelled(
        self, images: Sequence[StudyImage], part: FittedPart, *, by_patient: bool
    ) -> list[LabelledField]:
        features = [self.features(image, part.inputs) for image in images]
        if by_patient and any(image.patient for image in images):
            numbers: dict[str, int] = {}
            features = [
                {**own, "patient": numbers.setdefault(image.group, len(numbers))}
                for image, own in zip(images, features, strict=True)
            ]
        return [
            LabelledField(own, image.category, image.group)
            for image, own in zip(images, features, strict=True)
        ]

    def _screen(self, requests: Sequence[tuple[StudyImage, ScreenPart]]) -> None:
        for (subject, part), record in zip(requests, self.checker.screen(requests), strict=True):
            self._keep(subject.about, part, record.measured)

    def _count_failed_checks(self, subjects: Sequence[StudyImage], *, every_screen: bool = False) -> None:
        study = self.image_set.context.study
        if not subjects:
            return
        known = self.image_set.context.known_copies.references
        self._screen(
            [
                (subject, part)
                for subject in subjects
                for part in self.checker.of_finals
                # A known copy gets every screen, so that the one which found it shows the place again.
                if every_screen or part in catalog.DECIDING_SCREENS or subject.pixel_sha256 in known
                if part.check
                and not study.manifest.reason_to_allow(part.check, study.candidates[subject.id].arm)
            ]
        )
        if every_screen:
            self.checker.masks.search(subjects)
        for subject in subjects:
            count = Decimal(len(failed(self.checker.checks(subject))))
            self._keep(subject.about, CHECKS, MeasuredValues(values={FAILED_CHECKS: count}))
