"""Measuring a sweep with the build's instruments, screens and cache."""

import base64
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from sgh_build.base.errors import BadInput, CannotRun, SghError
from sgh_build.base.files.png import Pixels, resize
from sgh_build.base.text import counted
from sgh_build.commands.evaluate.comparisons import nearest_neighbours
from sgh_build.commands.evaluate.metrics import CONTROL_IOU, DONOR_IOU, NEAREST_SSIM, TURNED
from sgh_build.commands.evaluate.result import LeftOut, Section, SweepFinding, SweepRow, Values
from sgh_build.commands.evaluate.sweep import Sweep, empty_sweep, numbers
from sgh_build.instruments import ENVELOPE, LABEL, LUMEN_LAYOUT, MIN_TRAINING_FIELDS
from sgh_build.parts.declaration import FittedPart, InstrumentPart, ScreenPart
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.checks import clearest_match
from sgh_build.pipeline.checks.twins import Twins
from sgh_build.pipeline.driver import succeeded
from sgh_build.pipeline.images import ImageFile, StudyImage
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.pipeline.stages.measurements import Measurements, instruments_for, parts_for
from sgh_build.pipeline.stages.realism import compare_with_real
from sgh_build.pipeline.steps import About, PartStep, Step
from sgh_build.pipeline.steps.measure import all_missing, recorded
from sgh_build.screens import EMBEDDING
from sgh_build.study.catalog import DECIDING_SCREENS
from sgh_build.study.loading import Study, excluded_for_scale
from sgh_build.study.records.checks import failed
from sgh_build.study.records.step_results import MeasuredValues, ScreenRecord, StoredImage

_THUMBNAIL_PX = 32
_REPAINT_UM = 1.5
_REPAINT_TINT = (-8, 4, 6)
_REPAINT_GRAIN = 6

_EXPLAINED_IF_MISSING: dict[str, Section] = {
    "ring_fraction": "features",
    "label_margin": "features",
    "layout_iou": "layout",
}


def measure_sweep(image_set: ImageSet) -> Sweep:
    """Measure and screen every candidate, and measure the real fields of their categories.

    What cannot be measured is noted in the sweep. The usable images stay open in `image_set`.
    """
    return _SweepMeasurer(image_set, Measurements(image_set), empty_sweep(image_set.context.study)).run()


@dataclass
class _SweepMeasurer:
    image_set: ImageSet
    measurements: Measurements
    sweep: Sweep
    added: dict[About, Values] = field(default_factory=dict)
    """Values that `measurements` does not hold."""
    nearest: dict[About, str] = field(default_factory=dict)
    twins: dict[str, str] = field(default_factory=dict)
    findings: dict[About, dict[str, SweepFinding]] = field(default_factory=dict)
    not_measurable: dict[About, list[str]] = field(default_factory=dict)

    @property
    def study(self) -> Study:
        return self.image_set.context.study

    def run(self) -> Sweep:
        parts = instruments_for(self.sweep.metrics)
        instruments = [instrument for instrument in parts if not instrument.needs_label_map]
        wanted = (row for row in self.study.references.values() if row.category in self.sweep.categories)
        real = self.image_set.sample(wanted, lambda _: instruments)
        self._note_samples()
        self._generate()
        self.image_set.excluded |= excluded_for_scale(self.study)
        self.image_set.open(self.study.candidates.values(), lambda _: instruments)
        images = list(self._usable())
        heldout = [field for field in real if self.study.row_of(field.id).split == "heldout"]

        metrics = tuple(part.metrics[0].name for part in instruments)
        with_map = (
            *metrics,
            "layout_iou",
            *(instrument.metrics[0].name for instrument in parts if instrument.needs_label_map),
        )
        self.measurements.take(
            [(sample, with_map if sample.label_map else metrics) for sample in (*real, *images)]
        )
        self._apply_fits(images, real)
        self._measure_overlaps(images, heldout)
        self._compare_neighbours(images, heldout)
        self._find_twins(images)
        self._screen(images)
        self._compare_with_real(images)

        self.sweep.real = [self._real_row(field) for field in real]
        self.sweep.images = [self._row(image) for image in images]
        self._explain_missing(images)
        return self.sweep

    def _note_samples(self) -> None:
        for (category, split), (taken, total) in sorted(self.image_set.sampled.items()):
            self.sweep.not_measured.append(
                (
                    "features",
                    f"Of {total:,} references of {category} with the split `{split}`, a fixed random sample "
                    f"of {taken:,} was measured. The screens search them all.",
                )
            )

    def _generate(self) -> None:
        """Generate arm by arm, so that the others go on if one cannot be made."""
        for arm in self.study.setups.grids:
            rows = [row for row in self.study.candidates.values() if row.arm == arm and row.generator]
            try:
                self.image_set.open(rows)
            except SghError as error:
                self.image_set.excluded |= dict.fromkeys((row.id for row in rows), error.problems[0])
                if isinstance(error, CannotRun):
                    self.sweep.could_not_run.append(f"Arm {arm}: {error.problems[0]}")

    def _usable(self) -> Iterator[StudyImage]:
        """Yield the candidates that could be opened, and note the others as left out."""
        for name in self.study.candidates:
            if name in self.image_set.candidates:
                yield self.image_set.candidates[name]
            else:
                problem = self.image_set.excluded.get(name, "its row names no file.")
                self.sweep.left_out.append(LeftOut(name=name, problem=problem.removeprefix(f"{name}: ")))

    def _apply_fits(self, images: Sequence[StudyImage], real: Sequence[StudyImage]) -> None:
        train = Counter(field.category for field in real if self.study.row_of(field.id).split == "train")
        present = {image.category for image in images}
        for part in (part for part in parts_for(self.sweep.metrics) if isinstance(part, FittedPart)):
            metrics = [part.metrics[0].name]
            for category in (category for category in self.sweep.categories if category in present):
                if part is LABEL and len(self.sweep.categories) == 1:
                    continue
                lack = f"No {metrics[0]} for {category}:"
                # A refusal is not cached, and this one would load scikit-learn on every run.
                if part is ENVELOPE and train[category] < MIN_TRAINING_FIELDS:
                    have = counted(train[category], "training reference")
                    self.sweep.not_measured.append(
                        ("features", f"{lack} it has {have}, of {MIN_TRAINING_FIELDS}.")
                    )
                    continue
                try:
                    self.measurements.take(
                        [(sample, metrics) for sample in (*real, *images) if sample.category == category]
                    )
                except BadInput as error:
                    self.sweep.not_measured.append(("features", f"{lack} {error}"))

    def _measure_overlaps(self, images: Sequence[StudyImage], heldout: Sequence[StudyImage]) -> None:
        """Measure overlaps with the turned label map, with the one donor, and for the positive control."""
        drawn = [(image, image.label_map) for image in images if image.label_map]
        # A donor need not be among the references that were sampled.
        donors = {image.donors[0] for image in images if len(image.donors) == 1}
        self.image_set.library(
            row
            for row in self.study.references.values()
            if row.id in donors and row.category in self.sweep.categories
        )
        donated = [
            (image, donor)
            for image in images
            if len(image.donors) == 1 and (donor := self.image_set.references.get(image.donors[0]))
        ]
        controls = heldout if drawn or donated else []
        maps = self._trace_label_maps([*(donor for _, donor in donated), *controls])
        # The instruments have measured layout_iou itself, so only its turned form is added.
        wanted = [("layout_iou", True, sample, labels) for sample, labels in drawn]
        for turned in (False, True):
            wanted += [(DONOR_IOU.name, turned, sample, maps[donor.id]) for sample, donor in donated]
            wanted += [(CONTROL_IOU.name, turned, sample, maps[sample.id]) for sample in controls]
        steps = [
            _MeasureOverlap(
                about=sample.about,
                configured=self.image_set.context.configured(LUMEN_LAYOUT),
                image=sample.image,
                label_map=labels,
                turned=turned,
                repainted=name == CONTROL_IOU.name,
            )
            for name, turned, sample, labels in wanted
        ]
        results = succeeded(self.image_set.context.driver.compute("Comparing layouts", steps))
        for (name, turned, sample, _), result in zip(wanted, results, strict=True):
            metric = TURNED[name].name if turned else name
            self._add_values(sample, numbers({metric: result.values["layout_iou"]}))

    def _trace_label_maps(self, fields: Sequence[StudyImage]) -> dict[str, ImageFile]:
        context = self.image_set.context
        steps = {
            field.id: _TraceLabelMap(
                about=field.about, configured=context.configured(LUMEN_LAYOUT), image=field.image
            )
            for field in fields
        }
        results = succeeded(context.driver.compute("Tracing real fields", list(steps.values())))
        return dict(zip(steps, map(context.driver.image, results), strict=True))

    def _compare_neighbours(self, images: Sequence[StudyImage], heldout: Sequence[StudyImage]) -> None:
        """Measure the SSIM of each image with its nearest in the arm. All pairs would be too many."""
        samples = [*images, *heldout]
        steps = [_Thumbnail(about=sample.about, image=sample.image) for sample in samples]
        thumbnails = succeeded(self.image_set.context.driver.compute("Shrinking", steps))
        groups: dict[str, list[int]] = {}
        for place, sample in enumerate(samples):
            arm = self.study.candidates[sample.id].arm if place < len(images) else ""
            groups.setdefault(arm, []).append(place)
        pairs = []
        for places in (group for group in groups.values() if len(group) > 1):
            nearest = nearest_neighbours(np.array([_Thumbnail.pixels(thumbnails[place]) for place in places]))
            pairs += [
                (samples[place], samples[places[other]]) for place, other in zip(places, nearest, strict=True)
            ]
        for (sample, other), ssim in zip(pairs, self.measurements.compare("ssim", pairs), strict=True):
            self.nearest[sample.about] = other.id
            self._add_values(sample, numbers({NEAREST_SSIM.name: ssim}))

    def _find_twins(self, images: Sequence[StudyImage]) -> None:
        """Search each arm for the same picture shifted or turned, which SSIM would miss."""
        for arm in dict.fromkeys(self.study.candidates[image.id].arm for image in images):
            twins = Twins(self.image_set.context)
            twins.search(image for image in images if self.study.candidates[image.id].arm == arm)
            self.twins |= {name: min(others) for name, others in twins.found.items()}

    def _screen(self, images: Sequence[StudyImage]) -> None:
        if not any(row.file for row in self.study.references.values()):
            self.sweep.not_measured.append(("screens", "No reference has a file, so nothing was screened."))
            return
        # A link to a patient is no finding, and says nothing of which arm is better.
        for part in (setup.part for setup in self.study.setups.screens if setup.part.check):
            try:
                if part not in self.measurements.checker.affordable(len(images)):
                    self.sweep.not_measured.append(("screens", part.too_many_pairs()))
                    continue
                records = self.measurements.checker.screen([(image, part) for image in images])
            except (CannotRun, BadInput) as error:
                self.sweep.could_not_run.append(f"The {part.name} screen could not run: {error}")
                self.sweep.not_measured.append(("screens", self.sweep.could_not_run[-1]))
                continue
            self.sweep.screens.append(part.name)
            for sample, record in zip(images, records, strict=True):
                self._add_values(sample, numbers(record.measured.values))
                if finding := self._finding(sample, part, record):
                    self.findings.setdefault(sample.about, {})[part.name] = finding
                elif record.unmeasurable and (part in DECIDING_SCREENS or not record.screened_share):
                    self.not_measurable.setdefault(sample.about, []).append(part.name)

    def _compare_with_real(self, images: Sequence[StudyImage]) -> None:
        arms: dict[str, list[StudyImage]] = {}
        for image in images:
            arms.setdefault(self.study.candidates[image.id].arm, []).append(image)
        self.sweep.realism = compare_with_real(
            self.measurements, arms, use_encoder=EMBEDDING.name in self.sweep.screens
        )

    def _finding(self, sample: StudyImage, part: ScreenPart, record: ScreenRecord) -> SweepFinding | None:
        """Sum up what a screen found. A known copy counts for the screen that decides that check."""
        assert part.check is not None
        evidence = failed(self.measurements.checker.checks(sample)).get(part.check, "")
        fails = bool(evidence) and (
            record.fails or (part in DECIDING_SCREENS and self._is_known_copy(sample))
        )
        if not (fails or record.matches or record.failure):
            return None
        return SweepFinding(
            hits=len(record.matches),
            fails=fails,
            copied=any(match.is_copy for match in record.matches),
            references=sorted({match.reference for match in record.matches}),
            evidence=evidence if fails else "",
            match=clearest_match([(part, record)], part.check) if fails else None,
        )

    def _is_known_copy(self, sample: StudyImage) -> bool:
        return sample.pixel_sha256 in self.image_set.context.known_copies.references

    def _explain_missing(self, images: Sequence[StudyImage]) -> None:
        for metric, section in _EXPLAINED_IF_MISSING.items():
            reasons = Counter(
                result.missing[metric]
                for image in images
                for result in self.measurements.results[image.about].values()
                if metric in result.missing
            )
            for reason, count in sorted(reasons.items()):
                self.sweep.not_measured.append(
                    (section, f"No {metric} for {counted(count, 'image')}: {reason}")
                )

    def _add_values(self, sample: StudyImage, values: Values) -> None:
        self.added.setdefault(sample.about, {}).update(values)

    def _values(self, sample: StudyImage) -> Values:
        return numbers(self.measurements.values(sample)) | self.added.get(sample.about, {})

    def _real_row(self, sample: StudyImage) -> SweepRow:
        return SweepRow(
            id=sample.id,
            category=sample.category,
            split=self.study.row_of(sample.id).split,
            file=sample.about.file,
            slide=sample.slide,
            patient=sample.patient,
            values=self._values(sample),
            nearest=self.nearest.get(sample.about, ""),
        )

    def _row(self, sample: StudyImage) -> SweepRow:
        candidate = self.study.candidates[sample.id]
        donors = [self.study.references[donor] for donor in sample.donors]
        slides, patients = {donor.slide for donor in donors}, {donor.patient for donor in donors}
        return SweepRow(
            id=sample.id,
            category=sample.category,
            arm=candidate.arm,
            file=candidate.file,
            slide=min(slides) if len(slides) == 1 else "",
            patient=min(patients) if len(patients) == 1 else "",
            donors=list(sample.donors),
            label_map=sample.label_map.sha256 if sample.label_map else "",
            fields=_cut_of(sample) | {name: cell for name, cell in candidate.fields.items() if cell},
            values=self._values(sample),
            nearest=self.nearest.get(sample.about, ""),
            twin=self.twins.get(sample.id, ""),
            findings=self.findings.get(sample.about, {}),
            not_measurable=self.not_measurable.get(sample.about, []),
        )


def _cut_of(sample: StudyImage) -> dict[str, str]:
    """Return the cut that the generator recorded, which it does even if the cut is no axis of the grid."""
    cut = sample.made.details.get("cut") if sample.made else None
    return {"cut": cut} if isinstance(cut, str) else {}


@dataclass(frozen=True, kw_only=True)
class _Thumbnail(Step[MeasuredValues]):
    """A tiny copy of the green channel, where both stains show, for finding images that look alike."""

    image: ImageFile

    kind = "thumbnail"
    gives = (MeasuredValues,)

    @property
    def action(self) -> str:
        return "thumbnail"

    @property
    def group(self) -> str:
        return self.image.sha256

    def inputs(self) -> object:
        return [self.image.content, _THUMBNAIL_PX]

    def run(self, store: Store) -> MeasuredValues:
        small = resize(np.ascontiguousarray(self.image.pixels()[..., 1]), _THUMBNAIL_PX, _THUMBNAIL_PX)
        return MeasuredValues(values={}, details={"pixels": base64.b64encode(small.tobytes()).decode()})

    @staticmethod
    def pixels(result: MeasuredValues) -> Pixels:
        return np.frombuffer(base64.b64decode(str(result.details["pixels"])), np.uint8)


@dataclass(frozen=True, kw_only=True)
class _TraceLabelMap(PartStep[StoredImage, InstrumentPart]):
    """The label map that the instruments find in a real field."""

    image: ImageFile

    kind = "trace"
    gives = (StoredImage,)

    def inputs(self) -> object:
        return self.image.content

    def run(self, store: Store) -> StoredImage:
        from sgh_build.instruments.segmentation import segment

        self.configured.start(self.configured.part.create)  # Holds the libraries to one core.
        return store.add_image(
            segment(self.image.pixels(), self.configured.setup.um_per_px).label_map(), None
        )


@dataclass(frozen=True, kw_only=True)
class _MeasureOverlap(PartStep[MeasuredValues, InstrumentPart]):
    """The overlap of lumina with a label map. The map may be turned, and the image repainted."""

    image: ImageFile
    label_map: ImageFile
    turned: bool
    repainted: bool

    kind = "overlap"
    gives = (MeasuredValues,)

    @property
    def group(self) -> str:
        return self.image.sha256

    def inputs(self) -> object:
        repainting = self.repainted and [_REPAINT_UM, _REPAINT_TINT, _REPAINT_GRAIN]
        return [self.image.content, self.label_map.content, self.turned, repainting]

    def run(self, store: Store) -> MeasuredValues:
        part, rgb = self.configured.part, self.image.pixels()
        try:
            labels = self.label_map.labels()
        except BadInput:
            return all_missing(part, "the label map cannot be read")
        if self.turned:  # By half, which keeps the shape of any canvas and the area of the lumina.
            labels = np.ascontiguousarray(labels[::-1, ::-1])
        if self.repainted:
            rgb = _repainted(rgb, self.configured.setup.um_per_px)
        return recorded(part, self.configured.start(part.create).measure(rgb, labels))


def _repainted(rgb: Pixels, um_per_px: float) -> Pixels:
    """Return the same layout with other fine detail, tint and grain, as a faithful generator would."""
    height, width = rgb.shape[:2]
    coarse = (max(1, min(side, round(side * um_per_px / _REPAINT_UM))) for side in (width, height))
    soft = resize(resize(rgb, *coarse), width, height).astype(np.int16)
    grain = np.random.RandomState(0).randint(
        -_REPAINT_GRAIN, _REPAINT_GRAIN + 1, (height, width, 1), np.int16
    )
    return np.asarray(np.clip(soft + grain + np.array(_REPAINT_TINT, np.int16), 0, 255), np.uint8)
